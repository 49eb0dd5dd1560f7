"""Each bin's q-value, from permuted labels or from the posterior."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpudiff._core.fdr import Floats, monotone
from gpudiff.correlation.models.mixture import posterior
from gpudiff.correlation.pairs.grid import Histogram, add_up

_CONFIDENCE = 0.95
_SETTLED = 0.1  # The widest that the range of the calls may be, over their number, to stop early.


class Estimates(NamedTuple):
    """What a batch of labellings adds to the null."""

    reached: Floats
    """(estimates, fits, thresholds): each independent estimate of a pass's null pairs."""
    n_labellings: int
    passes: float


@dataclass(frozen=True)
class NullCounts:
    """How many pairs reach each threshold: the real ones, and those of the null so far."""

    called: Floats
    enumerated: bool
    n_estimates: int = 0
    n_labellings: int = 0
    passes: float = 0
    """How many times over the pairs were counted."""
    sums: Floats | float = 0
    squares: Floats | float = 0

    def adding(self, more: Estimates) -> "NullCounts":
        return replace(
            self,
            n_estimates=self.n_estimates + len(more.reached),
            n_labellings=self.n_labellings + more.n_labellings,
            passes=self.passes + more.passes,
            sums=self.sums + more.reached.sum(axis=0),
            squares=self.squares + (more.reached**2).sum(axis=0),
        )

    def expected(self, side: int = 0, plus: float = 1) -> Floats:
        """The null pairs in a pass, or the low (-1) or high (1) end of their 95% interval.

        The larger count of the two fits is taken. Unless an enumeration holds it already, the real
        labelling is one more, with `plus` pairs. They weigh as one more pass: a lone pair has to
        outrank whole passes, however many labellings share them.
        """
        means = np.asarray(self.sums / self.n_estimates)
        if side and not self.enumerated:
            from scipy.special import stdtrit

            freedom = self.n_estimates - 1
            variances = np.maximum(self.squares / self.n_estimates - means**2, 0) / freedom
            means = means + side * stdtrit(freedom, (1 + _CONFIDENCE) / 2) * np.sqrt(variances)
        found = np.maximum.accumulate(np.maximum(means.max(axis=0), 0))
        if self.enumerated:
            return np.asarray(np.maximum(found, plus / self.passes))
        share = self.n_labellings / (self.n_labellings + 1)
        return np.asarray(found * share + plus / (self.passes + 1))

    def is_settled(self, alpha: float, n_contrasts: int) -> bool:
        """Whether neither chance nor any number of further passes would move the calls much."""
        return self._call_alike(self.expected(1, n_contrasts), self.expected(-1, 0), alpha)

    def has_enough_passes(self, alpha: float, n_contrasts: int) -> bool:
        """Whether the real labelling's own pair holds back few of the calls."""
        return self._call_alike(self.expected(0, n_contrasts), self.expected(0, 0), alpha)

    def _call_alike(self, high: Floats, low: Floats, alpha: float) -> bool:
        fewest, most = (
            self.called[monotone(expected / self.called) <= alpha].max(initial=0)
            for expected in (high, low)
        )
        return bool(most - fewest <= _SETTLED * fewest)


class Scored(NamedTuple):
    """One comparison's bins, as a table's q-values need them."""

    observed: Histogram
    scores: Floats
    null: NullCounts | None


def permutation_qvalues(parts: Sequence[Scored], side: int = 0) -> list[Floats]:
    """Give each part's bins a q-value over all the parts.

    A threshold's p-value is the share of null pairs that reach it, and Benjamini-Hochberg adjusts
    those. The null's bins are wider, so a pair's q-value is read off at its rank.
    """
    nulls = [part.null for part in parts if part.null is not None]
    if not nulls:
        return [np.full(len(part.scores), np.nan) for part in parts]
    pvalues = np.concatenate([null.expected(side) / null.called[-1] for null in nulls])
    counts = np.concatenate([np.diff(null.called, prepend=0) for null in nulls])
    distinct, places = np.unique(pvalues, return_inverse=True)
    qvalues = monotone(distinct * counts.sum() / np.cumsum(add_up(places, counts)))[places]
    pieces = _split(qvalues, [null.called for null in nulls])
    return [
        np.interp(_at_or_above(part.scores, part.observed.counts), null.called, own)
        for part, null, own in zip(parts, nulls, pieces, strict=True)
    ]


def posterior_qvalues(parts: Sequence[Scored]) -> list[Floats]:
    """The published estimate: the mean of 1 - posterior over the pairs that score as high."""
    scores = np.concatenate([part.scores for part in parts])
    counts = np.concatenate([part.observed.counts for part in parts]).astype(np.float64)
    rates = _at_or_above(scores, counts * posterior(-scores)) / _at_or_above(scores, counts)
    return _split(rates, [part.scores for part in parts])


def ranges_of_calls(parts: Sequence[Scored], alpha: float) -> list[tuple[int, int] | None]:
    """Each part's 95% Monte Carlo interval for its number of calls, if the nulls can tell it."""
    if any(part.null is None or part.null.n_estimates < 2 for part in parts):
        return [None] * len(parts)
    ends = zip(parts, permutation_qvalues(parts, 1), permutation_qvalues(parts, -1), strict=True)
    return [
        (int(part.observed.counts @ (high <= alpha)), int(part.observed.counts @ (low <= alpha)))
        for part, high, low in ends
    ]


def _at_or_above(scores: Floats, amounts: NDArray[Any]) -> Floats:
    """For each bin, add up the amounts of the bins that score as high."""
    _, places = np.unique(-scores, return_inverse=True)
    return np.cumsum(add_up(places, amounts))[places]


def _split(joined: Floats, like: list[Floats]) -> list[Floats]:
    return np.split(joined, np.cumsum([len(x) for x in like])[:-1])
