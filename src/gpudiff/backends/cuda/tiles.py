"""The pair pass on a GPU: one kernel goes from the factors to counts, or to the wanted pairs."""

from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any

import numpy as np

from gpudiff._core.arrays import Array, spans
from gpudiff.backends.cuda.emit import device_function
from gpudiff.backends.cuda.kernel import MOST_GRID_ROWS, Kernel, blocks_for
from gpudiff.backends.portable import Backend
from gpudiff.backends.programs import bin_program
from gpudiff.backends.tiles import BinFormula, Hits, PairBatch, PairBlock
from gpudiff.backends.tracing import Tracer

_SIDE = 16  # A block of threads is a square.
_PAIRS_PER_THREAD = (4, 4), (2, 4), (2, 2), (1, 2), (1, 1)
_PRODUCT_REGISTERS = 96  # Of a thread's 255, leaving the rest for the formula.
_BAND = _SIDE * 4  # No tile is taller or wider.
_TABLE = 2**13  # 32 KiB of counts, so that two blocks fit in a T4's multiprocessor.
_COUNT_BITS = 22
# A block takes enough tiles to repay clearing its table, and too few to overflow a count.
_FEWEST_TILES, _MOST_TILES = 4, (2**_COUNT_BITS - 1) // _BAND**2
_BLOCKS = 2**12  # Several rounds of an H100's 132 multiprocessors, so that they finish together.
_ENTRIES_PER_HIT = 16  # Wanted pairs get this fraction of a temporary array's entries.


def kernel_for(pairs: PairBlock | PairBatch) -> Kernel:
    """The kernel of a block's formula."""
    sizes = len(pairs.lefts), pairs.row_terms.shape[-2], pairs.constants.shape[-1]
    return _pair_kernel(pairs.formula, *sizes)


@cache
def _pair_kernel(formula: BinFormula, n_products: int, n_terms: int, n_constants: int) -> Kernel:
    program = bin_program(Tracer, formula, n_products, n_terms, n_constants)
    rows, columns = _pairs_per_thread(n_products)
    return Kernel.load(
        "sweep_pairs",
        [device_function("locate", program, n_products, n_terms, n_terms, n_constants)],
        SIDE=_SIDE,
        ROWS=rows,
        COLUMNS=columns,
        TABLE=_TABLE,
        COUNT_BITS=_COUNT_BITS,
        PRODUCTS=n_products,
        TERMS=n_terms,
        CONSTANTS=n_constants,
    )


def count_batch(backend: Backend, batch: PairBatch, n_bins: int) -> Array:
    """Count each labelling's pairs in each bin but the untested."""
    xp, sweep = backend.xp, _Sweep(backend, batch, n_bins)
    counts = xp.zeros((batch.constants.shape[0], n_bins), dtype=xp.uint64)
    unused = dict.fromkeys(["wanted", "n_hits", "hits", "hit_products"])
    rows = slice(0, batch.row_terms.shape[-1])
    for labellings in spans(counts.shape[0], MOST_GRID_ROWS):
        sweep.run(labellings, rows, counts=counts[labellings], room=0, **unused)
    return xp.astype(counts, xp.int64)


def pick_pairs(backend: Backend, block: PairBlock, wanted: Array) -> Iterator[Hits]:
    """Yield the wanted pairs in row order. Rows that hold too many are swept again in bands."""
    xp, sweep = backend.xp, _Sweep(backend, block, wanted.shape[0])
    n_rows, n_columns = block.row_terms.shape[1], block.column_terms.shape[1]
    room = max(backend.batch_entries // _ENTRIES_PER_HIT, _BAND * n_columns)
    room = min(room, n_rows * n_columns)
    hits = xp.empty((3, room), dtype=xp.int32)
    products = xp.empty((len(block.lefts), room), dtype=xp.float32)
    buffers = {"wanted": wanted, "room": room, "hits": hits, "hit_products": products}
    pending = [slice(0, n_rows)]
    while pending:
        rows, n_hits = pending.pop(), xp.zeros(1, dtype=xp.uint64)
        sweep.run(slice(0, 1), rows, counts=None, n_hits=n_hits, **buffers)
        if (count := int(n_hits[0])) > room:
            height = max(1, (rows.stop - rows.start) * room // (2 * count) // _BAND) * _BAND
            pending += [*spans(rows.stop, height, rows.start)][::-1]
        elif count:
            # Threads append in any order, and one seed must give one output.
            order = xp.argsort(xp.astype(hits[0, :count], xp.int64) * n_columns + hits[1, :count])
            rows_hit, columns, bins = xp.unstack(xp.take(hits, order, axis=1))
            yield Hits(rows_hit, columns, bins, xp.take(products, order, axis=1))


class _Sweep:
    """A batch of labellings, or the block of one, laid out for the kernel."""

    def __init__(self, backend: Backend, pairs: PairBlock | PairBatch, n_bins: int) -> None:
        self._backend, self._pairs, self._n_bins = backend, pairs, n_bins
        self._lefts = _by_sample(backend, pairs.lefts, pairs.row_terms)
        self._rights = _by_sample(backend, pairs.rights, pairs.column_terms)
        self._constants = backend.xp.reshape(pairs.constants, (self._lefts.shape[0], -1))
        self._depths = backend.asarray(np.array([x.shape[-1] for x in pairs.lefts], np.int32))

    def run(self, labellings: slice, rows: slice, **outputs: Any) -> None:
        """Sweep some rows. The first must be a multiple of `_BAND`, to keep the loads aligned."""
        pairs, n_labellings = self._pairs, labellings.stop - labellings.start
        n_columns = pairs.column_terms.shape[-1]
        height, width = (_SIDE * n for n in _pairs_per_thread(len(pairs.lefts)))
        across = blocks_for(n_columns, width)
        n_tiles = across * blocks_for(rows.stop - rows.start, height)
        tiles_each = min(max(n_tiles * n_labellings // _BLOCKS, _FEWEST_TILES), _MOST_TILES)
        kernel_for(pairs).launch(
            self._backend,
            (blocks_for(n_tiles, tiles_each), n_labellings),
            lefts=self._lefts[labellings],
            rights=self._rights[labellings],
            depths=self._depths,
            constants=self._constants[labellings],
            n_lines=self._lefts.shape[1],
            left_stride=self._lefts.shape[2],
            right_stride=self._rights.shape[2],
            top=rows.start,
            bottom=rows.stop,
            n_columns=n_columns,
            upper=pairs.upper,
            tiles_across=across,
            n_tiles=n_tiles,
            n_bins=self._n_bins,
            **outputs,
        )


def _pairs_per_thread(n_products: int) -> tuple[int, int]:
    """Every product of a thread's pairs should stay in a register."""
    fitting = (x for x in _PAIRS_PER_THREAD if x[0] * x[1] * n_products <= _PRODUCT_REGISTERS)
    return next(fitting, _PAIRS_PER_THREAD[-1])


def _by_sample(backend: Backend, factors: Sequence[Array], terms: Array) -> Array:
    """Stack the transposed factors on the terms, so that neighbouring threads read neighbours."""
    xp, n_features = backend.xp, terms.shape[-1]
    n_labellings = terms.shape[0] if terms.ndim == 3 else 1
    parts = [*(xp.matrix_transpose(factor) for factor in factors), terms]
    n_lines = sum(part.shape[-2] for part in parts)
    stacked = xp.zeros((n_labellings, n_lines, n_features + -n_features % _BAND), dtype=xp.float32)
    start = 0
    for part in parts:
        stacked[:, start : start + part.shape[-2], :n_features] = part
        start += part.shape[-2]
    return stacked
