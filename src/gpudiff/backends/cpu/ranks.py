"""Ranks within a permuted group, by counting: the pooled order is already known."""

import numpy as np

from gpudiff._core.arrays import Array
from gpudiff.backends.cpu.lanes import kernel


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
