"""What the report of `differential_expression` shows."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from gpudiff import plots
from gpudiff.errors import InputError
from gpudiff.expression import ExpressionResult
from gpudiff.plots.expression import statistic_of
from gpudiff.plots.parts import best_part
from gpudiff.plots.style import SPARSE_ZEROS
from gpudiff.report import overview
from gpudiff.report.encodings import DISTRIBUTIONS
from gpudiff.report.figures import MEDIUM, SQUARE, draw
from gpudiff.report.sources import Sources
from gpudiff.report.tables import MOST_ROWS, PageTable, page_table
from gpudiff.report.values import read_values

_SHARES = ["location", "spread", "shape"]
_SHOWN_IF_THEY_VARY = ["permutations", "pvalue_from", "n_1", "n_2", "detected_1", "detected_2"]
_PICTURES: list[Callable[..., object]] = [
    plots.observed_vs_null,
    plots.pvalue_histogram,
    plots.score_vs_difference,
    plots.null_distribution,
]
_STABLE = 0.5
"""The share of resamples that must call a feature for the findings to count it as stable."""


def content(given: ExpressionResult, sources: Sources) -> overview.Content:
    """Return the page's tables, the variables of its template and the data of its script."""
    result = given.distinct
    table = _with_changes(result)
    if sources.stability is not None:
        table.insert(
            [*table].index("qvalue") + 1, "stability", _stability(given, sources.stability)
        )
    tested, significant = table["score"].notna(), table["qvalue"] <= result.alpha
    called, features = table[significant], _features(table, result.alpha, sources)
    values = read_values(result, features.frame, ["feature"], DISTRIBUTIONS, sources.has_values)
    counts = {"tested": tested, "significant": significant}
    part, pictured = best_part(result, table)
    tables = {
        "main": features,
        "pairwise": _pairwise(result, called),
        "comparisons": overview.comparisons(
            result, **{name: overview.count_by_part(table, x) for name, x in counts.items()}
        ),
    }
    variables = {
        "statistic": statistic_of(result),
        "has_qvalues": table["qvalue"].notna().any(),
        "n_tested": int(tested.sum()),
        "n_called_features": called["feature"].nunique(),
        "best": (called if len(called) else table[tested]).head(5).to_dict("records"),
        "n_small_pvalues": int((table["pvalue"] <= 0.05).sum()),
        "changes": called["change"].value_counts().to_dict(),
        "n_stable": int((called["stability"] >= _STABLE).sum()) if "stability" in table else None,
        "pvalues_from": table["pvalue_from"].dropna().unique().tolist(),
        "most_permutations": int(
            table["permutations"].where(table["pvalue_from"] != "pooled", 0).max()
        ),
        "pictures": {plot.__name__: draw(plot, MEDIUM, result) for plot in _PICTURES}
        | {"leaders_heatmap": draw(plots.leaders_heatmap, SQUARE, part)},
        "pictured": pictured,
        "values": values,
    }
    data = {
        "values": values,
        "volcano": overview.volcano(result, features.frame),
        "sparseZeros": SPARSE_ZEROS,
    }
    return overview.Content("expression", tables, variables, data)


def _with_changes(result: ExpressionResult) -> pd.DataFrame:
    """Name each call's main change. Blank the others' shares, which describe only noise."""
    table, arguments = result.table.copy(), result.record["arguments"]
    called = table["qvalue"] <= result.alpha
    table.loc[~called, _SHARES] = np.nan
    if arguments["trend"]:
        down, up = "falling", "rising"
    else:
        down, up = ("level", "level") if "pair" in table else ("lower", "higher")
    largest = table[_SHARES].fillna(0).to_numpy().argmax(axis=1)
    codes = np.where(largest > 0, largest + 1, table["mean_difference"] > 0)
    changes = np.array([down, up, *_SHARES[1:]], dtype=object)[codes]
    table.insert(
        [*table].index("feature") + 1, "change", pd.Series(changes, table.index).where(called)
    )
    return table[[*table.columns.drop("note"), "note"]]


def _stability(given: ExpressionResult, stability: pd.DataFrame) -> "pd.Series[float]":
    """Return the share of resamples that called each row of the table."""
    table = given.table if "occurrence" in stability else given.distinct.table
    keys = list(table.filter(["subset", "group", "feature", "occurrence"]))
    if {*keys} <= {*stability} and not stability.duplicated(keys).any():
        called = table[keys].merge(stability[[*keys, "called"]], "left")["called"]
        if called.notna().any():
            return called
    raise InputError("stability must be what this result's stability() returned.")


def _features(table: pd.DataFrame, alpha: float, sources: Sources) -> PageTable:
    """The table, and a reason for each feature that has no row on the page."""
    hidden = [x for x in table.columns.intersection(_SHOWN_IF_THEY_VARY) if table[x].nunique() < 2]
    held = page_table(
        "row" if {"subset", "group"} & {*table} else "feature", table, alpha, MOST_ROWS
    )
    rest = table.iloc[len(held.frame) :].drop_duplicates("feature")
    rest = rest[~rest["feature"].isin(held.frame["feature"])].set_index("feature")
    verdicts = np.where(rest["qvalue"] <= alpha, "significant", "not significant")
    reasons = pd.Series(verdicts, rest.index, object) + (
        f", and ranked below the rows on this page. It is in {sources.whole_table}"
    )
    reasons = reasons.where(rest["score"].notna(), "not tested: " + rest["note"].astype(str))
    return PageTable(held.noun, held.frame, held.n_rows, alpha, hidden, sources.absent(reasons))


def _pairwise(result: ExpressionResult, called: pd.DataFrame) -> PageTable:
    rows = [
        {
            "group_1": str(first),
            "group_2": str(second),
            "largest_for": int((called["pair"] == f"{first} vs {second}").sum()),
            "significant_alone": int((table["qvalue"] <= result.alpha).sum()),
            "smallest_pvalue": table["pvalue"].min(),
        }
        for (first, second), table in result.pairwise.items()
    ]
    return page_table("pair of groups", pd.DataFrame(rows), result.alpha)
