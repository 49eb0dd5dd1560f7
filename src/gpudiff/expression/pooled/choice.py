"""Which null a design gets, and the notes that say so. Nothing here reads the data."""

import math

import numpy as np
import pandas as pd

from gpudiff._core.notes import Wording
from gpudiff.errors import InputError
from gpudiff.expression.pooled.layout import Layout, ranks_cells
from gpudiff.study import Study
from gpudiff.study.weights import Model

NULLS = ("auto", "own", "pooled")
# With fewer, the pool is too small to call anything, and the variances' prior is a guess.
ENOUGH_FEATURES = 50
# The usual rate, not the run's own, so that alpha changes no p-value.
_USUAL_ALPHA = 0.05
# From 8 against 8, a rank statistic's own null can find shapes, which a ratio of means cannot.
_FINE_ENOUGH_FOR_RANKS = 2e-4

_POOLED_TEXT = (
    "P-values come from a null pooled over features{cause}. They test {tested} against a variance "
    "that is moderated across features, and assume that features share that ratio's null. The "
    "score only describes the difference."
)
_POOLED = Wording(
    "pooled_null",
    _POOLED_TEXT + " null='own' tests each feature on its own.",
    command=_POOLED_TEXT + " --null own tests each feature on its own.",
    page=_POOLED_TEXT,
)
_SMALL_POOL = Wording(
    "small_pool",
    "The pool holds only {n:#labelling} of each feature, so by itself the test cannot reach "
    "alpha = {alpha:g} unless about {needed:,} features differ clearly. "
    "No call does not mean no difference.",
)


def uses_pooled_null(null: str, study: Study, model: Model, by_ranks: bool) -> bool:
    """Under "auto", pool where a lone true feature could not be called on its own labellings.

    `by_ranks` says that a rank statistic was asked for.
    """
    if null != "auto":
        return null == "pooled"
    n_features, smallest = len(study.matrix.features), model.smallest_pvalue
    if n_features < ENOUGH_FEATURES or smallest * n_features <= _USUAL_ALPHA:
        return False
    if by_ranks and smallest < _FINE_ENOUGH_FOR_RANKS:
        return False
    if model.levels is None and np.bincount(model.slots.labels).min() < 2:
        return False  # One donor's quirks cannot be told from its group's.
    try:
        Layout.of(study.design, model, seed=0, count=1)
    except InputError:
        return False
    return True


def pooled_notes(table: pd.DataFrame, model: Model, null: str, alpha: float) -> list[str]:
    """Say that a table's null was pooled, and when finding nothing says little."""
    cause = f", since the design has only {model.slots.ways:,.0f} labellings"
    tested = "the units' mean ranks and spreads" if ranks_cells(model) else "the means"
    notes: list[str] = [_POOLED(cause=cause * (null == "auto"), tested=f"a difference in {tested}")]
    count = int(table["permutations"].max())
    if 0 < count * alpha < 1 and not (table["qvalue"] <= alpha).any():
        notes.append(_SMALL_POOL(n=count, alpha=alpha, needed=math.ceil(1 / (alpha * count))))
    return notes
