"""Ranks within a permuted group, by counting: the pooled order is already known."""

import numpy as np

from gpudiff._core.arrays import Array
from gpudiff.backends.cpu.lanes import kernel
from gpudiff.backends.ranks import PADDING

_NAN = np.float32("nan")


def rerank(ranks: Array, samples: Array) -> Array:
    """Rank a subset of the samples, given float32 mid-ranks over all of them."""
    out = np.empty((len(ranks), len(samples)), dtype=np.float32)
    _rerank(ranks, samples.astype(np.uint32), np.empty(ranks.shape[1] + 1, dtype=np.int32), out)
    return out


@kernel
def _rerank(ranks: Array, samples: Array, at_most: Array, out: Array) -> None:
    # Distinct mid-ranks are at least 1 apart, so their whole parts are distinct too.
    for row in range(len(ranks)):
        for level in range(len(at_most)):
            at_most[level] = 0
        for i in range(len(samples)):
            rank = out[row, i] = ranks[row, samples[i]]
            if rank > 0:
                at_most[np.uint32(rank)] += 1
        total = 0
        for level in range(len(at_most)):
            total += at_most[level]
            at_most[level] = total
        for i in range(len(samples)):
            rank = out[row, i]
            if rank > 0:
                out[row, i] = (at_most[np.uint32(rank - 1)] + at_most[np.uint32(rank)] + 1) / 2


def rank_groups(pooled: Array, features: Array, samples: Array) -> Array:
    """Rank each labelling's features among its samples, as `backends.ranks` defines."""
    out = np.empty((*features.shape, samples.shape[1]), dtype=np.float32)
    levels = np.empty(samples.shape[1], dtype=np.uint32)
    at_most = np.empty(pooled.shape[1] + 1, dtype=np.int32)
    _rank_groups(pooled, features, samples, levels, at_most, out)
    return out


@kernel
def _rank_groups(
    pooled: Array, features: Array, samples: Array, levels: Array, at_most: Array, out: Array
) -> None:
    # Distinct mid-ranks are at least 1 apart, so their whole parts are distinct too. Level 0 takes
    # what is missing. Unsigned indices spare numba's check for negative ones.
    for labelling in range(len(features)):
        for row in range(features.shape[1]):
            feature = np.uint32(features[labelling, row])
            for level in range(len(at_most)):
                at_most[level] = 0
            for i in range(len(levels)):
                sample = samples[labelling, i]
                rank = pooled[feature, np.uint32(max(sample, 0))]
                levels[i] = np.int32(rank if (rank > 0) & (sample != PADDING) else np.float32(0))
                at_most[levels[i]] += 1
            total = at_most[0] = np.int32(0)
            for level in range(len(at_most)):
                total = np.int32(total + at_most[level])
                at_most[level] = total
            for i in range(len(levels)):
                own = levels[i]
                twice = at_most[np.uint32(own - (own > 0))] + at_most[own] - total
                out[labelling, row, i] = np.float32(twice) * np.float32(0.5) if own else _NAN
