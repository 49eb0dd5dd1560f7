"""SparCC: correlations of the abundances behind compositional counts (Friedman and Alm 2012).

With t_ij the variance of log(x_i / x_j) and w_i the variance of the i-th log abundance,
r_ij = (w_i + w_j - t_ij) / (2 sqrt(w_i w_j)). The w come from assuming that each feature's
correlations sum to 0, once the most strongly correlated pairs are set aside.
"""

from array_api_compat import array_namespace

from gpudiff._core.arrays import Array
from gpudiff.errors import InputError

MIN_FEATURES, MAX_FEATURES = 4, 3000
_EXCLUSIONS = 10
_STRONG = 0.1


def log_counts(counts: Array) -> Array:
    """Take the logs of the counts plus one."""
    xp = array_namespace(counts)
    if not xp.all((counts >= 0) & (counts == xp.floor(counts))):
        raise InputError(
            "correlation='sparcc' needs raw counts: whole numbers, none negative or missing."
        )
    return xp.log1p(counts)


def factors(centred: Array) -> tuple[Array, Array]:
    """Return matrices whose product, left by right transposed, holds the correlations."""
    xp = array_namespace(centred)
    # Log ratios do not change when each sample's mean is removed, and float32 gains by it.
    logs = (centred - xp.mean(centred, axis=0)) / (centred.shape[1] - 1) ** 0.5
    variances = xp.vecdot(logs, logs)
    ratios = variances[:, None] + variances - 2 * logs @ logs.T
    basis = _basis_variances(ratios)
    excess, ones = (basis - variances)[:, None] / 2, xp.ones((logs.shape[0], 1), dtype=logs.dtype)
    scale = xp.sqrt(basis)[:, None]
    return (
        xp.concat([logs, excess, ones], axis=1) / scale,
        xp.concat([logs, ones, excess], axis=1) / scale,
    )


def _basis_variances(ratios: Array) -> Array:
    """Solve sum_j (w_i + w_j) = sum_j t_ij, over each feature's pairs that are not set aside."""
    xp = array_namespace(ratios)
    size = ratios.shape[0]
    totals = xp.sum(ratios, axis=1, dtype=xp.float64)
    floor = 1e-4 * float(xp.mean(totals)) / size
    excluded: list[tuple[int, int]] = []
    updates: list[Array] = []

    def solve(x: Array) -> Array:
        """Each exclusion changes the equations by rank one (Sherman-Morrison)."""
        plain = (x - xp.sum(x) / (2 * size - 2)) / (size - 2)
        return plain + sum(update * xp.vecdot(update, x) for update in updates)

    while True:
        basis = xp.astype(xp.maximum(solve(totals), floor), ratios.dtype)
        if len(excluded) == _EXCLUSIONS:
            return basis
        inverse = 1 / xp.sqrt(2 * basis)
        strengths = xp.abs(basis[:, None] + basis - ratios) * inverse[:, None] * inverse
        strengths = xp.triu(strengths, k=1)
        for i, j in excluded:
            strengths[i, j] = 0
        i, j = divmod(int(xp.argmax(strengths)), size)
        both = xp.zeros(size, dtype=xp.float64)
        both[i] = both[j] = 1
        direction = solve(both)
        slack = 1 - float(xp.vecdot(direction, both))
        # With too few pairs left, the equations would no longer settle the variances.
        if float(strengths[i, j]) <= _STRONG or slack < 0.2:
            return basis
        excluded.append((i, j))
        updates.append(direction / slack**0.5)
        totals = totals - both * float(ratios[i, j])
