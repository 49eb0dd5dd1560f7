"""The weights of a mixture whose components are fixed, for a batch of histograms at once."""

import numpy as np
from array_api_compat import array_namespace

from gpudiff._core.arrays import Array

_MAX_STEPS = 200
_TIGHTENING = 0.2  # The share of the pseudo-count that each step keeps.
# The curvature only steers, so float32 will do: with no product too small to be a normal number,
# and a ridge larger than its rounding.
_SMALLEST, _RIDGE = 1e-15, 1e-6


def fit_weights(likelihoods: Array, counts: Array, tolerance: float) -> Array:
    """Return EM's limit, with a pseudo-count of one, as (histograms, components).

    `likelihoods` is (bins, components) and `counts` is (histograms, bins). The problem is convex.
    EM needs thousands of steps when the pairs are many, so this takes primal-dual Newton steps
    on the same E-step sums, lowering the pseudo-count to one on the way. It stops once no
    step changes a weight by more than `tolerance` of itself.
    """
    xp = array_namespace(likelihoods)
    size = likelihoods.shape[1]
    total = xp.sum(counts, axis=1, keepdims=True) + size
    weights = xp.full((counts.shape[0], size), 1 / size, dtype=xp.float64)
    duals = total + 0 * weights
    curvature_of = _Curvature(likelihoods)
    identity = xp.eye(size, dtype=xp.float64)
    for _ in range(_MAX_STEPS):
        pseudo = xp.maximum(_TIGHTENING * xp.mean(weights * duals, axis=1, keepdims=True), 1.0)
        mixed = weights @ likelihoods.T
        ratios = counts / mixed
        gradient = weights * (ratios @ likelihoods - total) + pseudo
        curvature = curvature_of(ratios / mixed) * weights[:, :, None] * weights[:, None, :]
        curvature += ((weights * duals)[:, :, None] + _RIDGE * curvature) * identity
        change = xp.linalg.solve(curvature, gradient[:, :, None])[:, :, 0]
        dual_change = pseudo / (weights * duals) - 1 - change
        weights, duals = weights * _factor(change), duals * _factor(dual_change)
        if xp.all((pseudo == 1) & (xp.abs(change) < tolerance)):
            break
    return weights / xp.sum(weights, axis=1, keepdims=True)


class _Curvature:
    """Weighted sums of the bins' outer products, as one matrix product for all the histograms."""

    def __init__(self, likelihoods: Array) -> None:
        xp, size = array_namespace(likelihoods), likelihoods.shape[1]
        rows = xp.astype(xp.maximum(likelihoods, _SMALLEST), xp.float32).T
        first, second = np.triu_indices(size)
        places = np.zeros((size, size), dtype=np.intp)
        places[first, second] = places[second, first] = np.arange(len(first))
        self._places, self._size = xp.asarray(places.ravel()), size
        self._outer = xp.take(rows, xp.asarray(first), axis=0)
        self._outer *= xp.take(rows, xp.asarray(second), axis=0)

    def __call__(self, slopes: Array) -> Array:
        xp = array_namespace(slopes)
        halves = xp.astype(xp.astype(slopes, xp.float32) @ self._outer.T, xp.float64)
        return xp.reshape(xp.take(halves, self._places, axis=1), (-1, self._size, self._size))


def _factor(change: Array) -> Array:
    """Shorten a relative step, so that no entry falls by more than nine tenths."""
    xp = array_namespace(change)
    return 1 + change / xp.maximum(xp.max(-change, axis=1, keepdims=True) / 0.9, 1.0)
