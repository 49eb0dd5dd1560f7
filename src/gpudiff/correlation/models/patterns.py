"""Name a pair's class in each group from its two correlations, so that they always agree."""

import numpy as np

from gpudiff._core.arrays import Array, Namespace
from gpudiff.correlation.models.mixture import pattern_code

# An r within two standard errors of 0 is `none`. So is any under the first of these, and none over
# the second: Cohen's small and medium correlations.
_NONE_BETWEEN = 0.1, 0.3


def read_patterns(
    xp: Namespace, r_1: Array, r_2: Array, differs: Array, noise: tuple[float, float]
) -> Array:
    """Return each pair's pattern code. `differs` says whether its posterior is over one half."""
    limit_1, limit_2 = np.clip(2 * np.array(noise), *_NONE_BETWEEN).tolist()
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
    alike = ~differs & (xp.abs(r_1 - r_2) < limit)
    shared = sign_1 * xp.astype(xp.abs(r_1 + r_2) >= 2 * limit, xp.int32)
    return xp.where(alike, pattern_code(shared, shared), pattern_code(first, second))
