"""The tuned CPU backend: NumPy arrays, with numba loops for the hot primitives."""

from collections.abc import Iterator

import array_api_compat.numpy
import numpy as np

from gpudiff._core.arrays import Array
from gpudiff.backends.cpu import quantiles, ranks, scan, screen, screen_pools, tiles
from gpudiff.backends.portable import Backend
from gpudiff.backends.scan import Fold, Walks
from gpudiff.backends.screen import Draws, Stints
from gpudiff.backends.screen_pools import Entries, Pools, Tests
from gpudiff.backends.tiles import Hits, PairBlock

_LARGEST_REUSED = 30 * 2**20  # Just under the 32 MiB past which glibc ignores a freed array.


class CpuBackend(Backend):
    """Each primitive runs on the calling thread and releases the GIL."""

    def __init__(self) -> None:
        super().__init__(array_api_compat.numpy, "cpu")
        # Once it has freed one large array, glibc keeps smaller ones for reuse. Until then it hands
        # each block's temporaries back to the system, and page faults take a fifth of a scan.
        np.empty(_LARGEST_REUSED, dtype=np.uint8)

    def null_scores(self, fold: Fold, walks: Walks, features: Array, permutations: slice) -> Array:
        return scan.null_scores(fold, walks, features, permutations)

    def exceedances(
        self, fold: Fold, walks: Walks, features: Array, permutations: slice, thresholds: Array
    ) -> Array:
        return scan.exceedances(fold, walks, features, permutations, thresholds)

    def split_moments(
        self, values: Array, samples: Array, sizes: Array | None, lengths: Array, sides: Array
    ) -> Array:
        return quantiles.split_moments(values, samples, sizes, lengths, sides)

    def pool(self, entries: Entries, tests: Tests) -> Pools:
        return screen_pools.pool(entries, tests)

    def drawn_scores(self, fold: Fold, draws: Draws, count: int) -> Array:
        return screen.drawn_scores(fold, draws, count)

    def drawn_exceedances(self, fold: Fold, draws: Draws, stints: Stints) -> Array:
        return screen.drawn_exceedances(fold, draws, stints)

    def rank_groups(self, pooled: Array, features: Array, samples: Array) -> Array:
        return ranks.rank_groups(pooled, features, samples)

    def count_pairs(self, block: PairBlock, n_bins: int) -> Array:
        return tiles.count_pairs(block, n_bins)

    def pick_pairs(self, block: PairBlock, wanted: Array) -> Iterator[Hits]:
        return tiles.pick_pairs(block, wanted)
