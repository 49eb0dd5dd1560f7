"""The backend interface, implemented in array-API code. Tuned backends override its primitives."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any

import array_api_compat.numpy
import numpy as np
from array_api_compat import is_cupy_array
from numpy.typing import NDArray

from gpudiff._core.arrays import Array, Namespace, spans
from gpudiff.backends import quantiles, ranks, scan, screen, screen_pools, tiles
from gpudiff.backends.scan import Fold, Walks
from gpudiff.backends.screen import Draws, Stints
from gpudiff.backends.screen_pools import Entries, Pools, Tests
from gpudiff.backends.tiles import Hits, PairBatch, PairBlock


@dataclass(frozen=True)
class Capacity:
    """How much to hand a device at once: enough to keep it busy, little enough to interrupt."""

    entries: int = 2**17
    """Matrix entries in a block of features, where samples are few."""
    max_entries: int = 2**21
    """The same, where samples are many."""
    steps: int = 2**32
    """Entries x permutations in one task."""
    products: int = 2**33
    """Pairs x samples in one task."""

    def shrunk(self) -> "Capacity":
        """A quarter of the memory. A block of pairs takes it by its side, not its area."""
        return Capacity(self.entries // 4, self.max_entries // 4, self.steps, self.products // 16)


class Backend:
    """The hot primitives on one device, whose arrays come from `xp`."""

    capacity = Capacity()
    batch_entries = 2**18
    """The size of the portable code's temporaries."""
    max_threads: int | None = None
    """How many threads can usefully share the device, if not one for each core."""

    def __init__(self, xp: Namespace, name: str) -> None:
        self.xp = xp
        self.name = name

    @staticmethod
    def on_host() -> "Backend":
        """The portable code on NumPy."""
        return Backend(array_api_compat.numpy, "cpu (portable)")

    @contextmanager
    def activate(self) -> Iterator[None]:
        """Set up the calling thread. Formulas mask their own NaN, so NumPy need not warn."""
        with np.errstate(all="ignore"):
            yield

    def shrink(self) -> None:
        """Take less at once, after running out of memory."""
        self.capacity = self.capacity.shrunk()
        self.batch_entries = max(1, self.batch_entries // 4)

    def asarray(self, x: Array, dtype: Any = None) -> Array:
        """Put an array on the device, in C order."""
        return self.xp.asarray(np.ascontiguousarray(to_host(x)), dtype=dtype)

    def bincount(self, x: Array, length: int, weights: Array = None) -> Array:
        """Count each of 0..length - 1, as int64, or add up their float64 weights."""
        weights = None if weights is None else to_host(weights)
        return self.asarray(np.bincount(to_host(x), weights, minlength=length))

    def null_scores(self, fold: Fold, walks: Walks, features: Array, permutations: slice) -> Array:
        """Score the features under each permutation, as `scan.null_scores` defines."""
        return scan.null_scores(fold, walks, features, permutations, self.batch_entries)

    def exceedances(
        self, fold: Fold, walks: Walks, features: Array, permutations: slice, thresholds: Array
    ) -> Array:
        """Count the permuted scores at or above each of the features' float32 thresholds.

        A feature whose threshold is infinite has retired, and costs nothing.
        """
        xp = self.xp
        counts = xp.zeros(features.shape, dtype=xp.int64)
        going = thresholds < xp.inf
        features, thresholds = features[going], thresholds[going]
        if features.shape[0] == 0:
            return counts
        found = xp.zeros(features.shape, dtype=xp.int64)
        width = max(1, self.batch_entries // (features.shape[0] * 128)) * 128
        for batch in spans(permutations.stop, width, permutations.start):
            scores = self.null_scores(fold, walks, features, batch)
            found += xp.count_nonzero(scores >= thresholds[:, None], axis=1)
        counts[going] = found
        return counts

    def split_moments(
        self, values: Array, samples: Array, sizes: Array | None, lengths: Array, sides: Array
    ) -> Array:
        """Summarise two sides of sorted rows, as `quantiles.split_moments` defines."""
        return quantiles.split_moments(values, samples, sizes, lengths, sides)

    def pool(self, entries: Entries, tests: Tests) -> Pools:
        """Sort each of a screen's groups together with its reference."""
        return screen_pools.pool(entries, tests)

    def drawn_scores(self, fold: Fold, draws: Draws, count: int) -> Array:
        """Score a screen's tests under their first permutations."""
        return screen.drawn_scores(fold, draws, count, self.batch_entries)

    def drawn_exceedances(self, fold: Fold, draws: Draws, stints: Stints) -> Array:
        """Permute a screen's tests, as `screen.drawn_exceedances` defines."""
        return screen.drawn_exceedances(fold, draws, stints, self.batch_entries)

    def rank_groups(self, pooled: Array, features: Array, samples: Array) -> Array:
        """Rank features within a batch of permuted groups, as `ranks.rank_groups` defines."""
        return ranks.rank_groups(pooled, features, samples)

    def count_batch(self, batch: PairBatch, n_bins: int) -> Array:
        """Like `count_pairs`, for a batch of labellings: (labellings, bins) int64."""
        counts = [self.count_pairs(block, n_bins) for block in batch.blocks()]
        return self.xp.astype(self.xp.stack(counts), self.xp.int64, copy=False)

    def count_pairs(self, block: PairBlock, n_bins: int) -> Array:
        """Count the block's pairs in each bin. The count of bin 0, the untested, is arbitrary."""
        counts = self.xp.zeros(n_bins, dtype=self.xp.int64)
        for rows, columns in block.tiles(self._tile_side, self._tile_side):
            counts += self.bincount(tiles.tile_bins(block, rows, columns)[1], n_bins)
        return counts

    def pick_pairs(self, block: PairBlock, wanted: Array) -> Iterator[Hits]:
        """Yield the block's pairs whose bin is wanted, in pieces of bounded size and any order."""
        return tiles.pick(block, wanted, self._tile_side)

    @property
    def _tile_side(self) -> int:
        return int(self.batch_entries**0.5)


def to_host(x: Array) -> NDArray[Any]:
    """Copy an array to the host, if it is not there."""
    return np.asarray(x.get() if is_cupy_array(x) else x)


def on_own_device(x: Array) -> AbstractContextManager[object]:
    """Switch to a CuPy array's card, since no other may be able to index it."""
    return x.device if is_cupy_array(x) else nullcontext()
