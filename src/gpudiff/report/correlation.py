"""What the report of `differential_correlation` shows."""

from dataclasses import replace
from typing import Any

import pandas as pd

from gpudiff import plots
from gpudiff.correlation import CorrelationResult
from gpudiff.correlation.edges import all_edges
from gpudiff.correlation.measures import MEASURES
from gpudiff.correlation.models import METHODS
from gpudiff.correlation.models.mixture import KINDS
from gpudiff.plots.correlation import listed_correlations
from gpudiff.plots.parts import best_part
from gpudiff.report import overview
from gpudiff.report.encodings import SAMPLES
from gpudiff.report.figures import SQUARE, draw
from gpudiff.report.packing import rounded
from gpudiff.report.sources import Sources
from gpudiff.report.tables import PageTable, page_table
from gpudiff.report.values import read_values

_ENDS = ["feature_a", "feature_b"]
_BEST_PAIRS = 50_000
_HUB_PAIRS = 30_000
"""Beyond the best pairs, the page holds this many more to complete the largest hubs."""


def content(given: CorrelationResult, sources: Sources) -> overview.Content:
    """Return the page's tables, the variables of its template and the data of its script."""
    result = given.distinct
    hubs, alpha = result.hubs, result.alpha
    pairs = page_table("pair", _without_chance_kinds(_pairs_to_hold(result), alpha), alpha)
    kinds = {str(kind): n // 2 for kind, n in hubs.filter(KINDS).sum().items()}
    unseen = [kind for kind, n in kinds.items() if not n]
    n_held = int((pairs.frame["qvalue"] <= alpha).sum())
    complete = n_held == result.n_significant
    absent = _absent(result, pairs.frame, complete, sources)
    measure = MEASURES[result.record["arguments"]["correlation"]]
    values = read_values(result, pairs.frame, _ENDS, SAMPLES, sources.has_values)
    pictures = plots.correlation_density, plots.class_matrix, plots.triangle_heatmap
    part, pictured = best_part(result, pairs.frame) if len(pairs.frame) else (result, "")
    # Each pair is counted at both of its ends.
    significant = overview.count_by_part(hubs, hubs["n_pairs"] / 2)
    tables: dict[str, PageTable] = {
        "main": replace(pairs, n_rows=result.n_pairs, absent=absent),
        "hubs": page_table("hub", hubs, alpha, hidden=unseen, absent=_no_hubs(result, sources)),
        "skipped": page_table("feature", result.skipped, alpha),
        "comparisons": overview.comparisons(result, significant=significant),
    }
    variables = {
        "measure": measure,
        "method": METHODS[result.record["arguments"]["method"]],
        "has_qvalues": result.record["permutations"] > 0
        or result.record["arguments"]["fdr"] == "posterior",
        "best": pairs.frame.head(1).to_dict("records"),
        "best_hubs": overview.leaders(hubs, "feature"),
        "kinds": {kind: n for kind, n in kinds.items() if n},
        "n_held": n_held,
        "other_pairs": _where_the_rest_are(complete, sources),
        "pictures": {plot.__name__: draw(plot, SQUARE, part) for plot in pictures},
        "pictured": pictured,
        "values": values,
    }
    data = {
        "values": values,
        "volcano": overview.volcano(result, pairs.frame),
        "correlations": rounded(listed_correlations(pairs.frame)),
        "robust": measure.robust,
        "otherPairs": _where_the_rest_are(complete, sources),
    }
    return overview.Content("correlation", tables, variables, data)


def _pairs_to_hold(result: CorrelationResult) -> pd.DataFrame:
    """Take the best pairs, whatever `top` was, and every pair of the largest hubs."""
    table, hubs = result.table, result.hubs
    whole = hubs.loc[hubs["n_pairs"].cumsum() <= _HUB_PAIRS, "feature"]
    held = table.head(0)
    for piece in all_edges(result):
        held = _ranked(pd.concat([held, piece]) if len(held) else piece)
        at_hub = held[_ENDS].isin(whole.tolist()).any(axis=1)
        held = held[at_hub | (held.index < _BEST_PAIRS)]
    rest = table[~(table["qvalue"] <= result.alpha)].head(max(0, _BEST_PAIRS - len(held)))
    return pd.concat([x for x in (held, rest) if len(x)] or [held], ignore_index=True)


def _without_chance_kinds(pairs: pd.DataFrame, alpha: float) -> pd.DataFrame:
    """Name no kind of change for a pair that was tested and not found to change."""
    kinds = pairs.filter(["pattern", "kind"]).mask(pairs["qvalue"] > alpha, axis=0)
    return pairs.assign(**{str(name): column for name, column in kinds.items()})


def _ranked(pairs: pd.DataFrame) -> pd.DataFrame:
    return pairs.sort_values(["qvalue", "score"], ascending=[True, False], ignore_index=True)


def _where_the_rest_are(complete: bool, sources: Sources) -> str:
    if complete:
        return "The page has every significant pair."
    if file := sources.files.get("significant_pairs"):
        return f"Every significant pair is in {file}."
    return "To list every significant pair, repeat the analysis with --significant-pairs."


def _absent(
    result: CorrelationResult, pairs: pd.DataFrame, complete: bool, sources: Sources
) -> dict[str, list[str]]:
    """Give a reason for each feature that is in no pair on the page."""
    listed = pd.unique(pairs[_ENDS].to_numpy(object).ravel())
    hubs = result.hubs.loc[~result.hubs["feature"].isin(listed), "feature"]
    beyond = f"its significant pairs are not on this page. {_where_the_rest_are(complete, sources)}"
    reasons = pd.Series(beyond.removesuffix("."), pd.Index(hubs.unique()))
    return sources.absent(reasons, *_without_pairs(result, [*listed, *hubs]))


def _no_hubs(result: CorrelationResult, sources: Sources) -> dict[str, list[str]]:
    return sources.absent(*_without_pairs(result, result.hubs["feature"].tolist()))


def _without_pairs(result: CorrelationResult, listed: list[Any]) -> list["pd.Series[str]"]:
    skipped = result.skipped.drop_duplicates("feature").set_index("feature")["reason"]
    matrices = filter(None, (result._study.matrix, result._study.other))
    names = pd.concat(matrix.features.to_series() for matrix in matrices).drop_duplicates()
    quiet = names[~names.isin([*listed, *skipped.index])].index
    return [
        "not tested: " + skipped[~skipped.index.isin(listed)].astype(str),
        pd.Series("in no significant pair", quiet),
    ]
