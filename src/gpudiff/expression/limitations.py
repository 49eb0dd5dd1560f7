"""What one table of features left out, and when finding nothing in it says little."""

import math

import pandas as pd

from gpudiff._core.notes import Wording
from gpudiff.expression.pooled import pooled_notes
from gpudiff.expression.scan import Scan
from gpudiff.expression.tables import DOMINATED, Settings

NO_PERMUTATIONS = Wording(
    "no_permutations",
    "With permutations=0 there are no p-values, so nothing can be called.",
    page="Without permutations there are no p-values, so nothing can be called.",
)
_UNTESTED = Wording("untested_features", "Did not test {n:#feature}: {reason}.")
_DOMINATED = Wording(
    "dominated",
    "In {n:#feature}, one extreme value makes up most of the null and can hide a difference. "
    "Their notes say so. Logs of skewed values, or a rank statistic such as cvm, would help.",
)
_OUT_OF_REACH = (
    ", so the smallest possible p-value is {smallest:.2g} and the test cannot reach "
    "alpha = {alpha:g}{unless}. No call does not mean no difference: more "
)
_FEW_LABELLINGS = Wording(
    "few_labellings",
    "This design has only {n:,.0f} labellings" + _OUT_OF_REACH + "samples or units are needed.",
)
_FEW_PERMUTATIONS = Wording(
    "few_permutations",
    "There were only {n:#permutation}" + _OUT_OF_REACH + "permutations are needed.",
)
_UNLESS = Wording("unless_shared", " unless {n:,} features share that value")


def limitations(table: pd.DataFrame, scan: Scan, settings: Settings) -> list[str]:
    """Return the notes on one table."""
    reasons = table["note"][table["score"].isna()].value_counts()
    notes: list[str] = [_UNTESTED(n=n, reason=reason) for reason, n in reasons.items()]
    if n_dominated := int((table["note"] == DOMINATED).sum()):
        notes.append(_DOMINATED(n=n_dominated))
    n_tested, alpha, count = len(table) - reasons.sum(), settings.alpha, settings.permutations
    if count == 0:
        return [*notes, NO_PERMUTATIONS()]
    if scan.pooled:
        return notes + pooled_notes(table, scan.model, settings.null, alpha)
    wording, n, smallest = _FEW_LABELLINGS, scan.model.slots.ways, scan.model.smallest_pvalue
    if count is not None and count < n and 1 / (count + 1) > smallest:
        wording, n, smallest = _FEW_PERMUTATIONS, count, 1 / (count + 1)
    if settings.fdr == "median" or smallest * n_tested <= alpha or (table["qvalue"] <= alpha).any():
        return notes
    unless = "" if smallest > alpha else _UNLESS(n=math.ceil(smallest * n_tested / alpha))
    return [*notes, wording(n=n, smallest=smallest, alpha=alpha, unless=unless)]
