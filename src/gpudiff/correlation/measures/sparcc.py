"""SparCC: correlations of the abundances behind compositional counts (Friedman and Alm 2012).

With t_ij the variance of log(x_i / x_j) and w_i the variance of the i-th log abundance,
r_ij = (w_i + w_j - t_ij) / (2 sqrt(w_i w_j)). The w come from assuming that each feature's
correlations sum to 0, once the most strongly correlated pairs are set aside. Among few
features of unequal variance that fails, and a weighted estimate takes its place.
"""

from array_api_compat import array_namespace

from gpudiff._core.arrays import Array, take_rows
from gpudiff.errors import InputError

MIN_FEATURES, MAX_FEATURES = 4, 3000
_EXCLUSIONS, _STRONG = 10, 0.1  # The paper's: how many pairs are set aside, and above what |r|.
_BEYOND_CHANCE = 3  # Standard errors of r.
_LEAST_SHARE = 0.9  # Of the weighted estimate, among few features. Less would inflate some r.
_LEAST_SLACK = 0.2  # With too few pairs left, the equations would no longer settle the variances.
_CLEAR = 2  # How many times its error a variance must be.
_REWEIGHTINGS = 6  # More change no r by as much as its noise.
_TINY = 1e-4  # Of the mean variance: keeps a variance positive.


def log_counts(counts: Array) -> Array:
    """Take the logs of the counts plus one."""
    xp = array_namespace(counts)
    if not xp.all((counts >= 0) & (counts == xp.floor(counts))):
        raise InputError(
            "correlation='sparcc' needs raw counts: whole numbers, none negative or missing."
        )
    return xp.log1p(counts)


def factors(centred: Array) -> tuple[Array, Array]:
    """Return arrays whose product, left by right transposed, holds the correlations.

    `centred` is (labellings, features, samples).
    """
    xp = array_namespace(centred)
    # Log ratios do not change when each sample's mean is removed, and float32 gains by it.
    logs = centred - xp.mean(centred, axis=1, keepdims=True)
    variances = xp.vecdot(logs, logs)
    ratios = variances[:, :, None] + variances[:, None, :] - 2 * logs @ logs.mT
    # Where the pairs set aside can take in every feature, chance ones would bias every variance.
    few, chance = logs.shape[1] <= 2 * _EXCLUSIONS, _BEYOND_CHANCE / logs.shape[2] ** 0.5
    basis, trusted = _basis_variances(ratios, max(_STRONG, chance * few))
    weighted = _weighted_variances(logs)
    basis = xp.where(trusted, xp.maximum(basis, _LEAST_SHARE * few * weighted), weighted)
    excess, scale = (basis - variances)[..., None] / 2, xp.sqrt(basis)[..., None]
    return (
        xp.concat([logs, excess, xp.ones_like(excess)], axis=2) / scale,
        xp.concat([logs, xp.ones_like(excess), excess], axis=2) / scale,
    )


def _basis_variances(ratios: Array, strong: float) -> tuple[Array, Array]:
    """Solve sum_j (w_i + w_j) = sum_j t_ij, over each feature's pairs that are not set aside.

    Also say whether the solution can be trusted: every |r| is under 1, and every w stands clear
    of the variance of the features' mean, which is the size of its error.
    """
    xp = array_namespace(ratios)
    count, size, _ = ratios.shape
    places = xp.arange(size)
    totals = xp.sum(ratios, axis=2, dtype=xp.float64)
    floor = _TINY * xp.mean(totals, axis=1, keepdims=True) / size
    open_ = (places[:, None] < places) & xp.ones(ratios.shape, dtype=xp.bool)
    updates: list[Array] = []

    def solve(x: Array) -> Array:
        """Each exclusion changes the equations by rank one (Sherman-Morrison)."""
        plain = (x - xp.sum(x, axis=1, keepdims=True) / (2 * size - 2)) / (size - 2)
        return plain + sum(update * xp.vecdot(update, x)[:, None] for update in updates)

    while True:
        basis = xp.astype(xp.maximum(solve(totals), floor), ratios.dtype)
        inverse = 1 / xp.sqrt(2 * basis)
        strengths = xp.abs(basis[:, :, None] + basis[:, None, :] - ratios)
        strengths *= inverse[:, :, None] * inverse[:, None, :]
        if len(updates) == _EXCLUSIONS:
            break
        strengths = xp.reshape(xp.where(open_, strengths, 0.0), (count, -1))
        best = xp.argmax(strengths, axis=1, keepdims=True)
        first, second = places == best // size, places == best % size
        both = xp.astype(first | second, xp.float64)
        direction = solve(both)
        slack = 1 - xp.vecdot(direction, both)[:, None]
        going = (take_rows(strengths, best) > strong) & (slack >= _LEAST_SLACK)
        open_ &= ~((first & going)[:, :, None] & second[:, None, :])
        updates.append(xp.where(going, direction / xp.sqrt(slack), 0.0))
        ratio = take_rows(xp.reshape(ratios, (count, -1)), best)
        totals = totals - xp.where(going, both * xp.astype(ratio, xp.float64), 0.0)
    possible = xp.all((strengths < 1) | (places[:, None] == places), axis=(1, 2))
    clear = xp.min(basis, axis=1) > _CLEAR * xp.mean(basis, axis=1) / size
    return basis, (possible & clear)[:, None]


def _weighted_variances(logs: Array) -> Array:
    """Measure each feature against the others' mean, in which steady features weigh the most.

    The variance about that mean is the feature's own plus the mean's, and at least half of it is
    taken to be the feature's, so that no r divides by almost nothing.
    """
    xp = array_namespace(logs)
    basis = xp.vecdot(logs, logs)
    floor = _TINY * xp.mean(basis, axis=1, keepdims=True)
    for _ in range(_REWEIGHTINGS):
        weights = 1 / xp.maximum(basis, floor)
        total = xp.sum(weights, axis=1, keepdims=True)
        deviations = logs - (weights / total)[:, None, :] @ logs
        about_others = xp.vecdot(deviations, deviations) / (1 - weights / total) ** 2
        basis = xp.maximum(about_others - 1 / (total - weights), about_others / 2)
    return xp.maximum(basis, floor)
