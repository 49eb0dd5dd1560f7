"""From each labelling's counts in bins to its count of pairs at or above each real score."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from gpudiff._core.arrays import Array, Namespace, look_up
from gpudiff._core.fdr import Floats
from gpudiff.backends import Backend, to_host
from gpudiff.correlation.models.method import Method
from gpudiff.correlation.pairs.grid import Histogram, Integers, add_up

_LEVELS_PER_UNIT = 4096  # Near a score of 1, thresholds are 0.0003 apart.
_N_LEVELS = 2**17  # Enough for scores of up to four million.
_SMALLEST_CAP = 20
_SAMPLED_UNDER_CAP = 3  # A lower cap would cut off counts that only sampling made large.


@dataclass(frozen=True)
class Thresholds:
    """The scores of the real pairs, from the highest down."""

    method: Method
    called: Floats
    """The real pairs at or above each threshold."""
    of_level: Integers
    """The first threshold that each level of score reaches."""
    best_first: Integers
    """The null's bins, less one, by their score under the real fit."""
    n_bins: Integers
    """How many of those reach each threshold."""

    @classmethod
    def of(cls, method: Method, observed: Histogram) -> "Thresholds":
        real, levels = method.null_histogram(observed), _levels(np, method.null_scores())
        distinct, places = np.unique(levels[real.bins - 1], return_inverse=True)
        return cls(
            method,
            np.cumsum(add_up(places, real.counts)),
            np.searchsorted(distinct, np.arange(_N_LEVELS)),
            np.argsort(levels, kind="stable"),
            np.searchsorted(np.sort(levels), distinct, side="right"),
        )

    def reached(self, counts: Array, weights: Floats, scale: float, backend: Backend) -> Floats:
        """Weigh the labellings' counts at each threshold, as (estimates, fits, thresholds).

        A model flatters the labelling that it was fitted to, so where the method allows there are
        two fits: the real one, and each labelling's own. Now and then one of those scores a whole
        cloud of pairs highly, so its count is capped: alone, it could otherwise veto every call.
        """
        xp, counts = backend.xp, counts[:, 1:]
        rescaling = make_up_for_untested(xp, counts, float(self.called[-1]))
        mixing = backend.asarray(weights)
        pooled = (mixing * rescaling.T) @ counts
        running = xp.cumulative_sum(
            xp.take(pooled, backend.asarray(self.best_first), axis=1), axis=1
        )
        # A labelling that can test no pair says nothing against chance: it ties with the real one.
        blind = mixing @ xp.astype(xp.sum(counts, axis=1, keepdims=True) == 0, xp.float64)
        held = xp.take(running, backend.asarray(self.n_bins - 1), axis=1)
        fits = [held + blind * backend.asarray(self.called)]
        bins = xp.nonzero(xp.any(pooled > 0, axis=0))[0]
        scores = self.method.refitted_scores(counts, scale, bins, backend)
        if scores is not None:
            own = self._at_or_above(scores, xp.take(counts, bins, axis=1), backend) * rescaling
            cap = refit_cap(self.called, scale)
            fits.append(mixing @ xp.minimum(own, backend.asarray(cap)))
        return to_host(xp.stack(fits, axis=1))

    def share_tested(self, counts: Array, xp: Namespace) -> float:
        """A labelling that can test only some of its pairs is only that much of a pass."""
        return float(xp.mean(1 / make_up_for_untested(xp, counts[:, 1:], float(self.called[-1]))))

    def _at_or_above(self, scores: Array, counts: Array, backend: Backend) -> Array:
        """Add up each row's counts, of which each has a score of its own."""
        xp, (n_rows, _), width = backend.xp, scores.shape, len(self.called) + 1
        first = look_up(backend.asarray(self.of_level, xp.int32), _levels(xp, scores))
        places = first + xp.arange(n_rows, dtype=xp.int32)[:, None] * width
        totals = backend.bincount(
            xp.reshape(places, (-1,)), n_rows * width, xp.reshape(counts, (-1,))
        )
        return xp.cumulative_sum(xp.reshape(totals, (n_rows, width))[:, :-1], axis=1)


def make_up_for_untested(xp: Namespace, counts: Array, n_real: float) -> Array:
    """A factor for each labelling: one that can test fewer pairs must not thin the null."""
    return xp.maximum(n_real / xp.maximum(xp.sum(counts, axis=1, keepdims=True), 1.0), 1.0)


def refit_cap(called: Floats, scale: float) -> Floats:
    """The most that a labelling counts under its own fit, where a sampled pair counts `scale`."""
    return np.maximum(called / 2, max(_SMALLEST_CAP, _SAMPLED_UNDER_CAP * scale))


def _levels(xp: Namespace, scores: Array) -> NDArray[np.int64]:
    """Number finely spaced levels, from the highest score down."""
    levels = _N_LEVELS / 2 - xp.asinh(scores) * _LEVELS_PER_UNIT
    whole: NDArray[np.int64] = xp.astype(
        xp.minimum(xp.maximum(levels, 0.0), _N_LEVELS - 1.0), xp.int64
    )
    return whole
