"""Ranks within a permuted group, by counting: the pooled order is already known."""

import numpy as np

from gpudiff._core.arrays import Array
from gpudiff.backends.cpu.lanes import Formulas, kernel, prefetch
from gpudiff.backends.ranks import PADDING

# A sample's rows lie all over the pool, and waiting for each would take four fifths of the time.
_ROWS_AHEAD, _FETCHED = 4, 16
_FORMULAS = Formulas(_FETCHED, {"prefetch": 1})


def rank_groups(pooled: Array, features: Array, samples: Array) -> Array:
    """Rank each labelling's features among its samples, as `backends.ranks` defines."""
    out = np.empty((*features.shape, samples.shape[1]), dtype=np.float32)
    at_most = np.empty(pooled.shape[1] + 1, dtype=np.int32)
    sizes = np.count_nonzero(samples != PADDING, axis=1)
    _rank_groups(
        _FORMULAS, pooled, features.view(np.uint32), samples.view(np.uint32), sizes, at_most, out
    )
    return out


@kernel
def _rank_groups(
    formulas: Formulas,
    pooled: Array,
    features: Array,
    samples: Array,
    sizes: Array,
    at_most: Array,
    out: Array,
) -> None:
    # Distinct mid-ranks are at least 1 apart, so their whole parts are distinct too. Unsigned
    # indices spare numba's check for negative ones.
    for b in range(len(features)):
        size = np.uintp(sizes[b])
        for row in range(features.shape[1]):
            feature, ahead = (
                features[b, row],
                features[b, min(row + _ROWS_AHEAD, features.shape[1] - 1)],
            )
            for start in range(0, pooled.shape[1] + _FETCHED - 1, _FETCHED):
                prefetch(formulas, pooled, ahead * pooled.shape[1] + start)
            for level in range(len(at_most)):
                at_most[level] = 0
            for i in range(size):
                rank = out[b, row, i] = pooled[feature, samples[b, i]]
                if rank > 0:
                    at_most[np.uint32(rank)] += 1
            total = 0
            for level in range(len(at_most)):
                total += at_most[level]
                at_most[level] = total
            for i in range(size):
                rank = out[b, row, i]
                if rank > 0:
                    twice = at_most[np.uint32(rank - 1)] + at_most[np.uint32(rank)] - total
                    out[b, row, i] = twice / 2
            for i in range(size, np.uintp(samples.shape[1])):
                out[b, row, i] = np.nan
