"""What the report of `differential_modules` shows."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from gpudiff._core.arrays import spans
from gpudiff.correlation.measures import MEASURES
from gpudiff.modules import ModuleResult
from gpudiff.plots.names import shorten_all
from gpudiff.report import overview
from gpudiff.report.sources import Sources
from gpudiff.report.tables import page_table, texts
from gpudiff.report.values import parts_of

_MEMBERS_DRAWN = 24
_MODULES_DRAWN, _PARTS_DRAWN = 1000, 100
_MODULES_AT_ONCE = 25
"""Modules are correlated together, since each reading of the matrix has a cost of its own."""
_NO_CORRELATION = -128
_NAME_LETTERS = 14


def content(given: ModuleResult, sources: Sources) -> overview.Content:
    """Return the page's tables, the variables of its template and the data of its script."""
    result = given.distinct
    table, features, alpha = result.table, result.features, result.alpha
    keys = list(table.filter(["subset", "group", "module"]))
    members = result.membership
    lists = members.groupby(keys, observed=True)["feature"].agg(_joined)
    skipped = "not tested: " + result.skipped.set_index("feature")["reason"].astype(str)
    loose = features.loc[~features["feature"].isin(members["feature"]), "feature"].unique()
    modules = page_table(
        "module",
        table.merge(lists.rename("members").reset_index(), "left"),
        alpha,
        hidden=["members"],
        absent=sources.absent(skipped, pd.Series("in no module", loose)),
    )
    rewired = features["qvalue"] <= alpha
    tables = {
        "main": modules,
        "features": page_table("feature", features, alpha, absent=sources.absent(skipped)),
        "skipped": page_table("feature", result.skipped, alpha),
        "comparisons": overview.comparisons(
            result,
            significant=overview.count_by_part(table, table["qvalue"] <= alpha),
            rewired_features=overview.count_by_part(features, rewired),
        ),
    }
    variables = {
        "measure": MEASURES[result.record["arguments"]["correlation"]],
        "has_qvalues": True,
        "best": table.head(1).to_dict("records"),
        "n_rewired": int(rewired.sum()),
        "best_features": overview.leaders(features[rewired], "feature"),
        "pictures": {},
    }
    data = {
        "volcano": overview.volcano(result, modules.frame),
        "heatmaps": _heatmaps(
            result, modules.frame.head(_MODULES_DRAWN * sources.has_values), members
        ),
    }
    return overview.Content("modules", tables, variables, data)


def _joined(names: "pd.Series[Any]") -> str:
    return "; ".join(name.replace("; ", ";") for name in texts(names))


def _heatmaps(result: ModuleResult, table: pd.DataFrame, members: pd.DataFrame) -> list[Any]:
    """For each row, its leading members' correlations in each group, or None past the budget."""
    owners = list(members.filter(["subset", "group", "module", "matrix"]))
    leading = members.groupby(owners, observed=True).head(_MEMBERS_DRAWN)
    parts, contrasts = parts_of(table)
    member_parts, member_contrasts = parts_of(leading)
    heatmaps: list[Any] = [None] * len(table)
    for number, (subset, group) in enumerate(contrasts[:_PARTS_DRAWN] if len(table) else ()):
        part, rows = result.part(group, subset=subset), np.flatnonzero(parts == number)
        own = leading[member_parts == member_contrasts.index(contrasts[number])]
        for span in spans(len(rows), _MODULES_AT_ONCE):
            names = table["module"].iloc[rows[span]]
            together = own[own["module"].isin(names)]
            union = together.drop_duplicates(list(own.filter(["feature", "matrix"])))
            correlations = replace(part, membership=union.assign(module="")).correlations("", None)
            for row, name in zip(rows[span], names, strict=True):
                heatmaps[row] = _heatmap(together[together["module"] == name], correlations)
    return heatmaps


def _heatmap(members: pd.DataFrame, correlations: dict[Any, pd.DataFrame]) -> dict[str, Any]:
    members = members.sort_values("sign", ascending=False, kind="stable")
    sides = [members] * 2
    if "matrix" in members:
        sides = [members[members["matrix"] == side] for side in ("data", "other")]
    rows, columns = (side["feature"].tolist() for side in sides)
    percents = np.rint([100 * r.loc[rows, columns].to_numpy() for r in correlations.values()])
    return {
        "rows": shorten_all(rows, _NAME_LETTERS),
        "columns": shorten_all(columns, _NAME_LETTERS),
        "groups": shorten_all(correlations),
        "percents": np.nan_to_num(percents, nan=_NO_CORRELATION).astype(np.int8),
    }
