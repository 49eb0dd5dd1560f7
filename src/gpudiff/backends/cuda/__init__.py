"""The CUDA backend: CuPy arrays, with fused kernels for the hot primitives."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from gpudiff._core.arrays import Array
from gpudiff.backends.cuda import checks, ranks, scan, scan_check, screen, screen_check, tiles
from gpudiff.backends.cuda.cards import free_memory
from gpudiff.backends.portable import Backend, Capacity
from gpudiff.backends.scan import Fold, Walks
from gpudiff.backends.screen import Draws, Stints
from gpudiff.backends.sparse import add_up_on_card
from gpudiff.backends.tiles import Hits, PairBatch, PairBlock

# Several times what a block needs: CuPy cannot recover if memory runs out inside a sort.
_BYTES_PER_ENTRY = 512
_MOST_ENTRIES = 2**25  # One pass over as many takes an H100 far longer than its launch.
# Every task sorts or ranks its block again, so it should run for a good part of a second.
_STEPS, _MOST_PRODUCTS = 2**41, 2**38
_PRODUCTS_PER_BYTE = 8  # A smaller card takes smaller blocks of pairs.
_LEAST_MEMORY = 2**24  # With less, try anyway, and let the allocation say what is missing.

_faults: dict[tuple[int, str, object], str] = {}
"""What was wrong with each kernel that this process has checked on each card, if anything."""


class CupyBackend(Backend):
    """The portable code on one card, in batches sized from its free memory."""

    max_threads = 1

    def __init__(self, card: int) -> None:
        import array_api_compat.cupy

        super().__init__(array_api_compat.cupy, f"cuda:{card}")
        self.card = card
        # Rounded down to a power of two, so that blocks seldom change between runs.
        memory = 2 ** (max(free_memory(card), _LEAST_MEMORY).bit_length() - 1)
        entries = min(memory // _BYTES_PER_ENTRY, _MOST_ENTRIES)
        self.batch_entries = entries
        products = min(_PRODUCTS_PER_BYTE * memory, _MOST_PRODUCTS)
        self.capacity = Capacity(entries, entries, steps=_STEPS, products=products)
        self._stream = _shared_stream(self.xp.cuda, card)

    @contextmanager
    def activate(self) -> Iterator[None]:
        with super().activate(), self.xp.cuda.Device(self.card), self._stream:
            yield

    def asarray(self, x: Array, dtype: Any = None) -> Array:
        xp = self.xp
        # A DataFrame's values lie by column, and the card transposes far faster than the host.
        by_column = isinstance(x, np.ndarray) and x.ndim == 2 and 0 < x.strides[0] < x.strides[1]
        return xp.ascontiguousarray(xp.asarray(x.T).T if by_column else xp.asarray(x), dtype=dtype)

    def bincount(self, x: Array, length: int, weights: Array = None) -> Array:
        return add_up_on_card(x, length, weights)


class CudaBackend(CupyBackend):
    """Each primitive runs its kernel, once that has matched the portable code on this card."""

    def __init__(self, card: int) -> None:
        super().__init__(card)
        self._declined: set[str] = set()

    def null_scores(self, fold: Fold, walks: Walks, features: Array, permutations: slice) -> Array:
        if self._trusts_scan(fold, walks):
            return scan.null_scores(self, fold, walks, features, permutations)
        return super().null_scores(fold, walks, features, permutations)

    def exceedances(
        self, fold: Fold, walks: Walks, features: Array, permutations: slice, thresholds: Array
    ) -> Array:
        if self._trusts_scan(fold, walks):
            return scan.exceedances(self, fold, walks, features, permutations, thresholds)
        return super().exceedances(fold, walks, features, permutations, thresholds)

    def drawn_scores(self, fold: Fold, draws: Draws, count: int) -> Array:
        if self._trusts_screen(fold, draws):
            return screen.drawn_scores(self, fold, draws, count)
        return super().drawn_scores(fold, draws, count)

    def drawn_exceedances(self, fold: Fold, draws: Draws, stints: Stints) -> Array:
        if self._trusts_screen(fold, draws):
            return screen.drawn_exceedances(self, fold, draws, stints)
        return super().drawn_exceedances(fold, draws, stints)

    def rank_groups(self, pooled: Array, features: Array, samples: Array) -> Array:
        if self._trusts("ranking", (), lambda: checks.ranks_agree(self)):
            return ranks.rank_groups(self, pooled, features, samples)
        return super().rank_groups(pooled, features, samples)

    def count_batch(self, batch: PairBatch, n_bins: int) -> Array:
        if self._trusts_pairs(batch, n_bins):
            return tiles.count_batch(self, batch, n_bins)
        return super().count_batch(batch, n_bins)

    def pick_pairs(self, block: PairBlock, wanted: Array) -> Iterator[Hits]:
        if self._trusts_pairs(block, wanted.shape[0]):
            return tiles.pick_pairs(self, block, wanted)
        return super().pick_pairs(block, wanted)

    def _trusts_scan(self, fold: Fold, walks: Walks) -> bool:
        variant = scan_check.variant_of(fold, walks)
        return self._trusts("scan", variant, lambda: scan_check.scan_agrees(self, *variant))

    def _trusts_screen(self, fold: Fold, draws: Draws) -> bool:
        variant = screen.variant_of(fold, draws)
        return self._trusts("screen", variant, lambda: screen_check.screen_agrees(self, *variant))

    def _trusts_pairs(self, pairs: PairBlock | PairBatch, n_bins: int) -> bool:
        variant = pairs.formula, len(pairs.lefts)
        return self._trusts("pair", variant, lambda: checks.pairs_agree(self, pairs, n_bins))

    def _trusts(self, kernel: str, variant: object, agrees: Callable[[], bool]) -> bool:
        """Check a kernel on its first use. A failure goes in a warning and in the device's name."""
        key = self.card, kernel, variant
        if key not in _faults:
            try:
                _faults[key] = "" if agrees() else "its answers differ from the portable code's"
            except MemoryError:
                raise
            except Exception as error:
                _faults[key] = f"{type(error).__name__}: {error}"
        if _faults[key] and kernel not in self._declined:
            self._declined.add(kernel)
            self.name = f"cuda:{self.card} (portable {', '.join(sorted(self._declined))} code)"
            warnings.warn(
                f"The {kernel} kernel failed its check on cuda:{self.card}, so the slower portable "
                f"code runs there instead. The results are not affected. Cause: {_faults[key]}",
                RuntimeWarning,
                stacklevel=2,
            )
        return not _faults[key]


def _shared_stream(cuda: Any, card: int) -> Any:
    """The caller's stream, on which the worker thread must queue too, behind the caller's data."""
    with cuda.Device(card):
        stream = cuda.get_current_stream()
        if stream != cuda.Stream.ptds:
            return stream
        stream.synchronize()  # It is a different stream in each thread.
        return cuda.Stream()
