"""The pair pass on a GPU: one kernel goes from the factors to counts, or to the wanted pairs."""

from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any

import numpy as np

from gpudiff._core.arrays import Array, spans
from gpudiff.backends.cuda.emit import device_function
from gpudiff.backends.cuda.kernel import Kernel, blocks_for
from gpudiff.backends.portable import Backend
from gpudiff.backends.programs import cell_program
from gpudiff.backends.tiles import CellFormula, Hits, PairBlock
from gpudiff.backends.tracing import Tracer

_SIDE = 16
_COLUMNS = 4
_BAND = _SIDE * _COLUMNS  # No block of threads is taller or wider.
_COPIES = 8


def kernel_for(block: PairBlock) -> Kernel:
    """The kernel of a block's formula."""
    sizes = len(block.lefts), block.row_terms.shape[0], block.constants.shape[0]
    return pair_kernel(block.formula, *sizes)


@cache
def pair_kernel(formula: CellFormula, n_products: int, n_terms: int, n_constants: int) -> Kernel:
    """The kernel of a formula with this many inputs."""
    program = cell_program(Tracer, formula, n_products, n_terms, n_constants)
    return Kernel.load(
        "sweep_pairs",
        [device_function("locate", program, n_products, n_terms, n_terms, n_constants)],
        SIDE=_SIDE,
        ROWS=_rows_per_thread(n_products),
        COLUMNS=_COLUMNS,
        COPIES=_COPIES,
        PRODUCTS=n_products,
        TERMS=n_terms,
        CONSTANTS=n_constants,
    )


def count_pairs(backend: Backend, block: PairBlock, n_cells: int) -> Array:
    """Count the block's pairs in each cell but the untested."""
    xp = backend.xp
    counts = xp.zeros((_COPIES, n_cells), dtype=xp.uint64)
    unused = dict.fromkeys(["wanted", "n_hits", "hits", "hit_products"])
    rows = slice(0, block.row_terms.shape[1])
    _Sweep(backend, block, n_cells).run(rows, counts=counts, room=0, **unused)
    return xp.astype(xp.sum(counts, axis=0), xp.int64)


def pick_pairs(backend: Backend, block: PairBlock, wanted: Array) -> Iterator[Hits]:
    """Yield the wanted pairs in row order. Rows that hold too many are swept again in bands."""
    xp, sweep = backend.xp, _Sweep(backend, block, wanted.shape[0])
    n_rows, n_columns = block.row_terms.shape[1], block.column_terms.shape[1]
    room = min(max(backend.batch_entries // 16, _BAND * n_columns), n_rows * n_columns)
    hits = xp.empty((3, room), dtype=xp.int32)
    products = xp.empty((len(block.lefts), room), dtype=xp.float32)
    buffers = {"wanted": wanted, "room": room, "hits": hits, "hit_products": products}
    pending = [slice(0, n_rows)]
    while pending:
        rows, n_hits = pending.pop(), xp.zeros(1, dtype=xp.uint64)
        sweep.run(rows, counts=None, n_hits=n_hits, **buffers)
        if (count := int(n_hits[0])) > room:
            height = max(1, (rows.stop - rows.start) * room // (2 * count) // _BAND) * _BAND
            pending += [*spans(rows.stop, height, rows.start)][::-1]
        elif count:
            # Threads append in any order, and one seed must give one output.
            order = xp.argsort(xp.astype(hits[0, :count], xp.int64) * n_columns + hits[1, :count])
            row, column, cell = xp.unstack(xp.take(hits, order, axis=1))
            yield Hits(row, column, cell, xp.take(products, order, axis=1))


class _Sweep:
    """A block, laid out for the kernel."""

    def __init__(self, backend: Backend, block: PairBlock, n_cells: int) -> None:
        self._backend, self._block = backend, block
        lefts = _by_sample(backend, block.lefts, block.row_terms)
        rights = _by_sample(backend, block.rights, block.column_terms)
        self._arguments = {
            "lefts": lefts,
            "rights": rights,
            "depths": backend.asarray(np.array([x.shape[1] for x in block.lefts], dtype=np.int32)),
            "constants": block.constants,
            "left_stride": lefts.shape[1],
            "right_stride": rights.shape[1],
            "n_columns": block.column_terms.shape[1],
            "upper": block.upper,
            "n_cells": n_cells,
        }

    def run(self, rows: slice, **outputs: Any) -> None:
        """Sweep some rows. The first must be a multiple of `_BAND`, to keep the loads aligned."""
        block = self._block
        height = _SIDE * _rows_per_thread(len(block.lefts))
        across = blocks_for(block.column_terms.shape[1], _BAND)
        grid = across, blocks_for(rows.stop - rows.start, height)
        kernel_for(block).launch(
            self._backend, grid, top=rows.start, bottom=rows.stop, **self._arguments, **outputs
        )


def _rows_per_thread(n_products: int) -> int:
    """Every product of a thread's pairs must stay in a register."""
    return 4 if n_products <= 4 else 2


def _by_sample(backend: Backend, factors: Sequence[Array], terms: Array) -> Array:
    """Stack the transposed factors on the terms, so that neighbouring threads read neighbours."""
    xp, n_features = backend.xp, terms.shape[1]
    parts = [*(factor.T for factor in factors), terms]
    shape = sum(part.shape[0] for part in parts), n_features + -n_features % _BAND
    stacked, start = xp.zeros(shape, dtype=xp.float32), 0
    for part in parts:
        stacked[start : start + part.shape[0], :n_features] = part
        start += part.shape[0]
    return stacked
