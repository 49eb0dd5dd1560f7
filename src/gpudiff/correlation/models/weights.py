"""The weights of a mixture whose components are fixed, for a batch of histograms at once."""

from array_api_compat import array_namespace

from gpudiff._core.arrays import Array, spans

_MAX_STEPS = 200
_CELLS_AT_ONCE = 4096


def fit_weights(likelihoods: Array, counts: Array, tolerance: float) -> Array:
    """Return EM's limit, with a pseudo-count of one, as (histograms, components).

    `likelihoods` is (cells, components) and `counts` is (histograms, cells). The problem is convex.
    EM needs thousands of steps when the pairs are many, so this takes primal-dual Newton steps
    on the same E-step sums, lowering the pseudo-count to one on the way. It stops once no
    step changes a weight by more than `tolerance` of itself.
    """
    xp = array_namespace(likelihoods)
    size = likelihoods.shape[1]
    total = xp.sum(counts, axis=1, keepdims=True) + size
    weights = xp.full((counts.shape[0], size), 1 / size, dtype=xp.float64)
    duals = total + 0 * weights
    for _ in range(_MAX_STEPS):
        pseudo = xp.maximum(0.2 * xp.mean(weights * duals, axis=1, keepdims=True), 1.0)
        mixed = weights @ likelihoods.T
        ratios = counts / mixed
        gradient = weights * (ratios @ likelihoods - total) + pseudo
        slopes = ratios / mixed
        curvature = sum(
            (likelihoods[part, :].T * slopes[:, None, part]) @ likelihoods[part, :]
            for part in spans(likelihoods.shape[0], _CELLS_AT_ONCE)
        )
        curvature = curvature * weights[:, :, None] * weights[:, None, :]
        curvature = curvature + (weights * duals)[:, :, None] * xp.eye(size, dtype=xp.float64)
        change = xp.linalg.solve(curvature, gradient[:, :, None])[:, :, 0]
        dual_change = pseudo / (weights * duals) - 1 - change
        weights, duals = weights * _factor(change), duals * _factor(dual_change)
        if xp.all((pseudo == 1) & (xp.abs(change) < tolerance)):
            break
    return weights / xp.sum(weights, axis=1, keepdims=True)


def _factor(change: Array) -> Array:
    """Shorten a relative step, so that no entry falls by more than nine tenths."""
    xp = array_namespace(change)
    return 1 + change / xp.maximum(xp.max(-change, axis=1, keepdims=True) / 0.9, 1.0)
