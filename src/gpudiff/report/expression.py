"""What the report of `differential_expression` shows."""

from dataclasses import replace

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
from gpudiff.report.values import parts_of, read_values

_SHARES = ["location", "spread", "shape"]
_BETWEEN_GROUPS, _ALONG_A_TREND = ("lower", "higher"), ("falling", "rising")
_STABLE = 0.5
"""The share of resamples that must call a feature for the findings to count it as stable."""


def content(given: ExpressionResult, sources: Sources) -> overview.Content:
    """Return the page's tables, the variables of its template and the data of its script."""
    result = given.distinct
    table = result.table
    tested, significant = table["score"].notna(), table["qvalue"] <= result.alpha
    stability = None if sources.stability is None else _stability(given, sources.stability)
    # A screen's table has millions of rows, so only those that are needed get copied.
    called = _described(result, table[significant], stability)
    features = _features(result, _described(result, table.head(MOST_ROWS), stability), sources)
    values = read_values(result, features.frame, ["feature"], DISTRIBUTIONS, sources.has_values)
    counts = {"tested": tested, "significant": significant}
    part, pictured = best_part(result, table)
    pvalues_from = table["pvalue_from"].dropna().unique().tolist()
    pictures = [plots.pvalue_histogram, plots.score_vs_difference]
    if pvalues_from != ["pooled"]:  # A feature's own few permutations would belie its call.
        pictures += [plots.observed_vs_null, plots.null_distribution]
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
        "best": overview.leaders(
            called if len(called) else features.frame.dropna(subset="score"), "feature"
        ),
        "n_small_pvalues": int((table["pvalue"] <= 0.05).sum()),
        "changes": [*called["change"].value_counts().items()],
        "directions": [*called.get("direction", pd.Series()).value_counts().items()],
        "n_stable": int((called["stability"] >= _STABLE).sum()) if "stability" in called else None,
        "pvalues_from": pvalues_from,
        "most_permutations": int(
            table["permutations"].where(table["pvalue_from"] != "pooled", 0).max()
        ),
        "pictures": {plot.__name__: draw(plot, MEDIUM, result) for plot in pictures}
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


def _described(
    result: ExpressionResult, rows: pd.DataFrame, stability: "pd.Series[float] | None"
) -> pd.DataFrame:
    """Name each call's main change and direction. Blank the others' shares, which are noise."""
    table = rows.copy()
    if stability is not None:
        table.insert([*table].index("qvalue") + 1, "stability", stability[rows.index])
    called = table["qvalue"] <= result.alpha
    table.loc[~called, _SHARES] = np.nan
    changes = table[_SHARES].fillna(0).idxmax(axis=1)
    table.insert([*table].index("feature") + 1, "change", changes.where(called))
    if "pair" not in table:
        down, up = _ALONG_A_TREND if result.record["arguments"]["trend"] else _BETWEEN_GROUPS
        signs = np.sign(table["mean_difference"].where(called))
        table["direction"] = pd.Series(signs, table.index).map({-1: down, 1: up})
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


def _features(result: ExpressionResult, head: pd.DataFrame, sources: Sources) -> PageTable:
    """The table, and a reason for each feature that has no row on the page."""
    alpha, noun = result.alpha, "row" if result.contrasts else "feature"
    table = result.table
    held = replace(page_table(noun, head, alpha), n_rows=len(table))
    rest = table.iloc[len(held.frame) :].drop_duplicates("feature")
    rest = rest[~rest["feature"].isin(held.frame["feature"])].set_index("feature")
    verdicts = np.where(rest["qvalue"] <= alpha, "significant", "not significant")
    reasons = pd.Series(verdicts, rest.index, object) + (
        f", and ranked below the rows on this page. It is in {sources.whole_table}"
    )
    reasons = reasons.where(rest["score"].notna(), "not tested: " + rest["note"].astype(str))
    if result.contrasts and len(held.frame) < len(table):
        held = replace(held, left_off=f"Rows that rank lower are in {sources.whole_table}.")
    return replace(held, hidden=_only_saved(held.frame), absent=sources.absent(reasons))


def _only_saved(table: pd.DataFrame) -> list[str]:
    """The columns that would tell a reader nothing new, and crowd out those that do."""
    sizes = table.filter(["n_1", "n_2"]).groupby(parts_of(table)[0]).nunique().max()
    others = table.filter(["pvalue_from", "detected_1", "detected_2"]).nunique()
    constant = [str(name) for name, n in (*sizes.items(), *others.items()) if n < 2]
    return [*table.filter(["permutations", "direction"]), *constant]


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
