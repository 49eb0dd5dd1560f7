"""The pair pass on a CPU: BLAS fills a cache-sized tile, and one loop takes it to bins."""

from collections.abc import Iterator
from functools import cache
from typing import Any

import numpy as np

from gpudiff._core.arrays import Array, spans
from gpudiff.backends.cpu.emit import VectorTracer
from gpudiff.backends.cpu.lanes import (
    REGISTER_LANES,
    Formulas,
    apply,
    gather,
    kernel,
    load_many,
    store,
)
from gpudiff.backends.cpu.masks import PANEL, MaskedProducts, aligned_zeros
from gpudiff.backends.programs import bin_program
from gpudiff.backends.tiles import TILE_MULTIPLE, BinFormula, Hits, PairBlock

_SIDE = TILE_MULTIPLE
_BAND = 128  # The rows of a tile with many products, and of a strip along the diagonal.
_PIECE = 2**15  # Hits that are worth holding before they are handed on.
_LANES = 2 * REGISTER_LANES
_NO_COUNTS, _NONE_WANTED = np.empty(0, dtype=np.uint32), np.empty(0, dtype=np.bool_)


def count_pairs(block: PairBlock, n_bins: int) -> Array:
    """Count the block's pairs in each bin."""
    counts = np.zeros(n_bins, dtype=np.uint32)
    for _ in _sweep(block, counts, _NONE_WANTED):
        pass
    return counts


def pick_pairs(block: PairBlock, wanted: Array) -> Iterator[Hits]:
    """Yield the block's pairs whose bin is wanted."""
    return _sweep(block, _NO_COUNTS, wanted)


def _sweep(block: PairBlock, counts: Array, wanted: Array) -> Iterator[Hits]:
    """Count or pick. One compiled loop does both, so a pair's bin is the same in each pass."""
    n_products = len(block.lefts)
    formulas = _formulas(block.formula, n_products, len(block.row_terms), len(block.constants))
    n_rows, n_columns = block.row_terms.shape[1], block.column_terms.shape[1]
    masked = MaskedProducts(block) if any(map(any, block.masks)) else None
    dense = [p for p in range(n_products) if masked is None or p not in masked.products]
    height = _SIDE if masked is None else _BAND
    width = min(_SIDE, n_columns + -n_columns % PANEL)
    products = aligned_zeros(n_products, min(height, n_rows + -n_rows % PANEL), width)
    column_terms = np.zeros((len(block.column_terms), n_columns + _LANES), dtype=np.float32)
    column_terms[:, :n_columns] = block.column_terms
    bins = np.empty(width, dtype=np.int32)
    hits = np.empty((3, products[0].size if len(wanted) else 0), dtype=np.int32)
    pieces: list[Hits] = []
    n_held = 0
    for rows, columns in _tiles(block, height):
        for p in dense:
            out = products[p, : rows.stop - rows.start, : columns.stop - columns.start]
            np.matmul(block.lefts[p][rows], block.rights[p][columns].T, out=out)
        if masked is not None:
            masked.fill(products, rows, columns)
        bounds = rows.start, rows.stop, columns.start, columns.stop
        terms = block.row_terms, column_terms, block.constants
        if n_hits := _reduce(
            formulas, products, *terms, bounds, block.upper, bins, counts, wanted, hits
        ):
            i, j, found = hits[:, :n_hits]
            pieces.append(Hits(i + rows.start, j + columns.start, found.copy(), products[:, i, j]))
            n_held += n_hits
        if n_held >= _PIECE:
            yield _joined(pieces)
            pieces, n_held = [], 0
    if pieces:
        yield _joined(pieces)


def _tiles(block: PairBlock, height: int) -> Iterator[tuple[slice, slice]]:
    """Cover the pairs. Squares on the diagonal go in strips, to skip most of what is below it."""
    for rows, columns in block.tiles(_SIDE, _SIDE):
        diagonal = block.upper and rows == columns
        for strip in spans(rows.stop, _BAND if diagonal else height, rows.start):
            yield strip, slice(strip.start, columns.stop) if diagonal else columns


def _joined(pieces: list[Hits]) -> Hits:
    return Hits(*(np.concatenate(field, axis=-1) for field in zip(*pieces, strict=True)))


@cache
def _formulas(formula: BinFormula, n_products: int, n_terms: int, n_constants: int) -> Formulas:
    return Formulas(
        _LANES,
        {"products": n_products, "terms": n_terms, "constants": n_constants},
        bin=bin_program(VectorTracer, formula, n_products, n_terms, n_constants),
    )


@kernel
def _reduce(
    formulas: Formulas,
    products: Array,
    row_terms: Array,
    column_terms: Array,
    constants: Array,
    bounds: Any,
    upper: bool,
    bins: Array,
    counts: Array,
    wanted: Array,
    hits: Array,
) -> int:
    top, bottom, left, right = bounds
    _, height, width = products.shape
    shared = gather(formulas, "constants", constants, 0, 1)
    n_hits = 0
    for i in range(bottom - top):
        first = max(0, top + i + 1 - left) if upper else 0
        mine = gather(formulas, "terms", row_terms, top + i, row_terms.shape[1])
        for j in range(first - first % _LANES, right - left, _LANES):
            values = load_many(formulas, "products", products, i * width + j, height * width)
            theirs = load_many(formulas, "terms", column_terms, left + j, column_terms.shape[1])
            store(bins, j, apply(formulas, "bin", (values, mine, theirs, shared)))
        # Unsigned indices spare numba's check for negative ones.
        if len(counts):
            for k in range(np.uintp(first), np.uintp(right - left)):
                counts[np.uint32(bins[k])] += 1
        else:
            for k in range(np.uintp(first), np.uintp(right - left)):
                if wanted[np.uint32(bins[k])]:
                    hits[0, n_hits], hits[1, n_hits], hits[2, n_hits] = i, k, bins[k]
                    n_hits += 1
    return n_hits
