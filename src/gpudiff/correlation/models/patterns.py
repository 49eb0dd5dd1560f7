"""Name a pair's class in each group from its two correlations, so that they always agree."""

import numpy as np

from gpudiff._core.arrays import Array, Namespace
from gpudiff.correlation.models.mixture import pattern_code
from gpudiff.correlation.pairs.formulas import fisher_z

_ERRORS = 2  # An r, or a difference, within this many standard errors of 0 may be none.
# Any r under the first of these is `none`, and none over the second: Cohen's small and medium.
_NONE_BETWEEN = 0.1, 0.3


def read_patterns(
    xp: Namespace, r_1: Array, r_2: Array, differs: Array, noise: tuple[float, float]
) -> Array:
    """Return each pair's pattern code. `differs` says whether its posterior is over one half."""
    limit_1, limit_2 = np.clip(_ERRORS * np.array(noise), *_NONE_BETWEEN).tolist()
    limit = max(limit_1, limit_2)
    size_1, size_2 = xp.abs(r_1), xp.abs(r_2)
    sign_1, sign_2 = (xp.astype(xp.sign(r), xp.int32) for r in (r_1, r_2))
    neither, crossed = (size_1 < limit_1) & (size_2 < limit_2), sign_1 != sign_2

    def changed(size: Array, sign: Array, own_limit: float, other: Array, clear: Array) -> Array:
        """One group's class, in a pair whose correlations differ."""
        leads, opposes = size >= other, crossed & (2 * size >= other)
        signed = (size >= own_limit) | leads | (neither & opposes)
        stronger = (size > other) & ~crossed & clear
        return sign * (xp.astype(signed, xp.int32) + xp.astype(stronger, xp.int32))

    first = changed(size_1, sign_1, limit_1, size_2, size_2 >= limit_2)
    second = changed(size_2, sign_2, limit_2, size_1, size_1 >= limit_1)
    # Where most pairs differ, even equal correlations have a high posterior.
    apart = xp.abs(fisher_z(xp, r_1) - fisher_z(xp, r_2)) > _ERRORS * float(np.hypot(*noise))
    # Across the limit, only close correlations can share a class.
    gap, across = xp.abs(r_1 - r_2), (size_1 < limit) != (size_2 < limit)
    alike = ~(differs & apart) & (xp.where(across, 2 * gap, gap) < limit)
    shared = sign_1 * xp.astype(xp.abs(r_1 + r_2) >= 2 * limit, xp.int32)
    return xp.where(alike, pattern_code(shared, shared), pattern_code(first, second))
