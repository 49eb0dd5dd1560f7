"""P-values from scores under the real labelling, in column 0, and under permuted ones."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpudiff._core.arrays import spans
from gpudiff._core.fdr import Floats, monotone

_TIE = 1e-3  # Standard deviations. Float32 rounding must not part a labelling from its mirror.
_ROUNDING = 1e-6  # A float32 score near 1, or of 0, that varies less is a constant.
_BLOCK = 2**20  # Bounds the float64 temporaries.


def _location_and_scale(scores: NDArray[np.floating[Any]]) -> tuple[Floats, Floats]:
    """The real labelling counts like any other, which keeps them all exchangeable."""
    mean, sd = scores.mean(axis=1, dtype=float), scores.std(axis=1, dtype=float)
    return mean, np.where(sd > _ROUNDING * (1 + np.abs(mean)), sd, np.inf)


def standardised(scores: NDArray[np.floating[Any]]) -> NDArray[np.float32]:
    """Give each row of (tests, labellings) a mean of 0 and a standard deviation of 1."""
    standard = np.empty(scores.shape, dtype=np.float32)
    for rows in spans(len(scores), max(1, _BLOCK // scores.shape[1])):
        mean, sd = _location_and_scale(scores[rows])
        standard[rows] = (scores[rows] - mean[:, None]) / sd[:, None]
    return standard


def pooled_pvalues(standard: NDArray[np.float32]) -> Floats:
    """The share of all the rows' standardised scores that reach each row's real one."""
    null = np.sort(standard, axis=None)
    return 1 - np.searchsorted(null, standard[:, 0] - np.float32(_TIE)) / null.size


@dataclass(frozen=True)
class SearchNull:
    """The best score that the whole search reaches under each labelling."""

    mean: Floats
    """For each size and direction."""
    sd: Floats
    best: Floats

    @classmethod
    def of(cls, scores: NDArray[np.float32]) -> "SearchNull":
        return cls(*_location_and_scale(scores), standardised(scores).max(axis=0).astype(float))

    def standardise(self, scores: NDArray[np.float32]) -> Floats:
        return (scores - self.mean) / self.sd

    def pvalue(self, score: float) -> float:
        return float(1 + np.count_nonzero(self.best[1:] >= score - _TIE)) / len(self.best)


def search_qvalues(searches: list[Floats]) -> Floats:
    """Correct each search's p-values for the number of searches (Benjamini and Bogomolov 2014).

    They already allow for their own search, so with only one the q-value is the p-value.
    """
    best, pvalues = np.sort([x.min(initial=1) for x in searches]), np.concatenate(searches)
    order = np.argsort(pvalues)
    n_selected = np.searchsorted(best, pvalues[order], side="right")
    qvalues = np.empty(len(pvalues))
    qvalues[order] = monotone(pvalues[order] * (len(best) / n_selected))
    return qvalues
