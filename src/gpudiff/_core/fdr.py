"""Estimators of the false discovery rate. Untested entries are NaN and are not counted."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
_HOPELESS = 5.0  # Retires a feature on the edge of a call under one time in a thousand.


def benjamini_hochberg(pvalues: Floats) -> Floats:
    """Return the Benjamini-Hochberg q-values."""
    tested = np.flatnonzero(~np.isnan(pvalues))
    best_first = tested[np.argsort(pvalues[tested])]
    rates = pvalues[best_first] * len(tested) / np.arange(1, len(tested) + 1)
    qvalues = np.full(len(pvalues), np.nan)
    qvalues[best_first] = monotone(rates)
    return qvalues


def monotone(rates: Floats) -> Floats:
    """Give each threshold, strictest first, the lowest rate of any threshold that admits it."""
    return np.minimum(np.minimum.accumulate(rates[::-1])[::-1], 1)


def hopeless(exceedances: NDArray[np.integer], excess: Floats) -> NDArray[np.bool_]:
    """Flag the tests that surely will not be called. They are `excess` times too far from it."""
    # Chernoff's bound on so many exceedances, for a test that is truly on the edge of a call.
    surprise = exceedances * (np.log(excess) - 1 + 1 / excess)
    return (excess > 1) & (surprise > _HOPELESS)


def median_qvalues(scores: Floats, null_medians: Floats, step: float | None = None) -> Floats:
    """Return EMDomics' published q-values, which are not an FDR.

    At each threshold the null medians above it are divided by the scores above it. Thresholds are
    the multiples of `step`, or else the scores themselves.
    """
    tested = ~np.isnan(scores)
    observed, null = np.sort(scores[tested]), np.sort(null_medians[tested])
    # The rate is lowest at a threshold just under a score, so only those are tried.
    thresholds = observed if step is None else np.minimum(observed // step * step, observed)
    n_null = len(null) - np.searchsorted(null, thresholds)
    n_observed = len(observed) - np.searchsorted(observed, thresholds)
    by_rank = monotone((n_null / n_observed)[::-1])[::-1]
    qvalues = np.full(len(scores), np.nan)
    qvalues[tested] = by_rank[np.searchsorted(observed, scores[tested], side="right") - 1]
    return qvalues
