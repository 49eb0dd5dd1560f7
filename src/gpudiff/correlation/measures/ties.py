"""Find the features whose ties, such as zeros, need care in the null."""

from collections.abc import Iterator

import numpy as np
from array_api_compat import array_namespace
from numpy.typing import NDArray

from gpudiff._core.arrays import Array, count_present, midranks, row_means, row_medians
from gpudiff.backends import to_host


def are_heavy(x: Array) -> NDArray[np.bool_]:
    """Whether ties take over 1% of the ranks' variance, as a run of a fifth of the values does."""
    xp = array_namespace(x)
    ranks, n = midranks(x), xp.astype(count_present(x), xp.float64)
    return to_host(12 * row_means((ranks - row_means(ranks)) ** 2)[:, 0] < 0.99 * (n * n - 1))


def are_uneven(groups: list[Array]) -> NDArray[np.bool_]:
    """Whether one value fills most of a group, and two standard errors less of the others."""
    xp = array_namespace(groups[0])
    uneven = np.zeros(groups[0].shape[0], dtype=bool)
    for sides in each_with_rest(groups):
        mode = row_medians(sides[0])
        sizes = [np.maximum(to_host(count_present(x)), 1) for x in sides]
        counts = [to_host(xp.count_nonzero(x == mode, axis=1)) for x in sides]
        shares, pooled = np.divide(counts, sizes), sum(counts) / sum(sizes)
        error = np.sqrt(pooled * (1 - pooled) * (1 / sizes[0] + 1 / sizes[1]))
        uneven |= (shares[0] > 0.5) & (shares[0] - shares[1] > 2 * error)
    return uneven


def each_with_rest(groups: list[Array]) -> Iterator[tuple[Array, Array]]:
    """Yield each group's columns, and those of all the others."""
    xp = array_namespace(groups[0])
    for i, own in enumerate(groups):
        yield own, xp.concat(groups[:i] + groups[i + 1 :], axis=1)
