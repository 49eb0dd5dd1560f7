"""Keep a feature's ties in the null when one group has far more of them, as with zeros.

A few non-zero values give r a heavy tail. Mixing the groups would thin out the sparser one's zeros,
and the null would lose that tail. So a permuted group takes the real group's values instead, in the
order of its samples' quantiles within their own real groups.
"""

from collections.abc import Iterator

import numpy as np
from array_api_compat import array_namespace
from numpy.typing import NDArray

from gpudiff._core.arrays import (
    Array,
    count_present,
    midranks,
    row_means,
    row_medians,
    take_rows,
    zero_missing,
)
from gpudiff.backends import Backend, to_host
from gpudiff.backends.shuffle import mix, uniform
from gpudiff.correlation.pairs.grouping import join_groups, split_groups
from gpudiff.study.matrix import Indices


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


def with_real_values(
    values: Array, features: Indices, real: Indices, labels: NDArray[np.int8], backend: Backend
) -> Array:
    """Give each permuted group of some aligned rows the values of the real group of that name."""
    xp = backend.xp
    keys = mix(backend.asarray(features, xp.uint32) + 1)[:, None]
    jitter = uniform(xp, keys, mix(xp.arange(len(real), dtype=xp.uint32)))
    owns = split_groups(values, real, backend)
    # Ties are broken at random, and differently in each feature.
    quantiles = [
        _quantiles(xp.astype(midranks(own), xp.float64) + noise / 2) + noise * 1e-9
        for own, noise in zip(owns, split_groups(jitter, real, backend), strict=True)
    ]
    permuted = split_groups(join_groups(quantiles, real, backend), labels, backend)
    groups = []
    for own, wanted in zip(owns, map(_quantiles, permuted), strict=True):
        places = zero_missing(wanted * xp.astype(count_present(own), xp.float64)[:, None])
        taken = take_rows(xp.sort(own, axis=1, stable=False), xp.astype(places, xp.int64))
        groups.append(xp.where(xp.isnan(wanted), xp.nan, taken))
    return join_groups(groups, labels, backend)


def _quantiles(x: Array) -> Array:
    xp = array_namespace(x)
    return (midranks(x) - 0.5) / xp.astype(count_present(x), xp.float64)[:, None]
