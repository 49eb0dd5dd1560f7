"""Products with a mask of missing values, at a cost that follows how many are missing.

A row of a mask is nearly all ones. So its product with another factor is that factor's total over
the samples, less the few samples that the row lacks.
"""

import math
from typing import Any

import numpy as np
from numba import types

from gpudiff._core.arrays import Array
from gpudiff.backends.cpu.emit import VectorTracer, vector_type
from gpudiff.backends.cpu.lanes import (
    REGISTER_LANES,
    Formulas,
    Lanes,
    apply,
    intrinsic,
    kernel,
    load,
    store,
)
from gpudiff.backends.programs import trace_floats
from gpudiff.backends.tiles import PairBlock

PANEL = 8 * REGISTER_LANES
"""Features that are summed at once, in registers. Tiles start at multiples of it."""
_LINE = 64
_STRIP = REGISTER_LANES
_SHUFFLES = _STRIP.bit_length() - 1
_PANEL_FORMULAS = Formulas(PANEL, {}, less=trace_floats(VectorTracer, lambda xp, a, b: a - b, 2))
_STRIP_FORMULAS = Formulas(_STRIP, {})


class MaskedProducts:
    """Those of a block's products that have a mask for a factor."""

    def __init__(self, block: PairBlock) -> None:
        self.products = [p for p, sides in enumerate(block.masks) if any(sides)]
        self._scratch = aligned_zeros(2, _STRIP, PANEL)
        turned = [not block.masks[p][0] for p in self.products]
        sides = [(block.lefts[p], block.rights[p]) for p in self.products]
        masks = [both[flip] for both, flip in zip(sides, turned, strict=True)]
        others = [both[not flip] for both, flip in zip(sides, turned, strict=True)]
        lists, list_of = _once_each(_list_missing, masks)
        tables, table_of = _once_each(_panels, others)
        self._lists = np.concatenate(lists)
        self._tables = np.concatenate(tables, out=aligned_zeros(sum(map(len, tables))))
        depths = [x.shape[1] for x in masks]
        self._plan = np.array([self.products, turned, depths, list_of, table_of], dtype=np.intp).T

    def fill(self, products: Array, rows: slice, columns: slice) -> None:
        """Write a tile's products, which must have room for whole panels each way."""
        bounds = rows.start, rows.stop, columns.start, columns.stop
        arrays = self._plan, self._lists, self._tables, self._scratch, products
        _fill(_PANEL_FORMULAS, _STRIP_FORMULAS, *arrays, bounds)


def aligned_zeros(*shape: int) -> Array:
    """A float32 array on a cache line's edge: a vector across two lines takes twice as long."""
    size = math.prod(shape)
    room = np.zeros(size + _LINE // 4, dtype=np.float32)
    return room[-room.ctypes.data % _LINE // 4 :][:size].reshape(shape)


def _once_each(prepare: Any, factors: list[Array]) -> tuple[list[Array], list[int]]:
    """Prepare each distinct factor, and say where each one's entries will start once joined."""
    prepared: list[Array] = []
    starts: dict[tuple[int, int], int] = {}
    keys = [(factor.ctypes.data, len(factor)) for factor in factors]
    for key, factor in zip(keys, factors, strict=True):
        if key not in starts:
            starts[key] = sum(map(len, prepared))
            prepared.append(prepare(factor))
    return prepared, [starts[key] for key in keys]


def _list_missing(mask: Array) -> Array:
    """Where each row's list starts, then the lists: each lacking sample's offset in a panel."""
    rows, samples = np.divmod(np.flatnonzero(mask == 0), mask.shape[1])
    starts = np.searchsorted(rows, np.arange(len(mask) + 1)) + len(mask) + 1
    return np.concatenate([starts, samples * PANEL])


def _panels(factor: Array) -> Array:
    """Lay a factor out as (panels, samples and then their total, features of a panel)."""
    out = np.zeros((-(-len(factor) // PANEL), factor.shape[1] + 1, PANEL), dtype=np.float32)
    whole = len(factor) // PANEL
    out[:whole, :-1] = factor[: whole * PANEL].reshape(whole, PANEL, factor.shape[1]).mT
    out[whole:, :-1, : len(factor) % PANEL] = factor[whole * PANEL :].T
    np.sum(out[:, :-1], axis=1, out=out[:, -1])
    return out.ravel()


@kernel
def _fill(
    panel_formulas: Formulas,
    strip_formulas: Formulas,
    plan: Array,
    lists: Array,
    tables: Array,
    scratch: Array,
    products: Array,
    bounds: Any,
) -> None:
    _, height, width = products.shape
    for k in range(len(plan)):
        product, turned, depth, own_lists, own_table = plan[k]
        first, last, near, far = bounds[2:] + bounds[:2] if turned else bounds
        for panel in range(near, far, PANEL):
            table = own_table + panel * (depth + 1)
            corner = product * height * width + (panel - near) * (width if turned else 1)
            for i in range(last - first):
                sums = load(panel_formulas, tables, table + depth * PANEL)
                row = np.uintp(own_lists + first + i)
                for entry in range(lists[row], lists[row + np.uintp(1)]):
                    lacking = load(
                        panel_formulas, tables, table + lists[np.uintp(own_lists + entry)]
                    )
                    sums = apply(panel_formulas, "less", (sums, lacking))
                if not turned:
                    store(products, corner + i * width, sums)
                    continue
                store(scratch, i % _STRIP * PANEL, sums)
                if i % _STRIP == _STRIP - 1 or i == last - first - 1:
                    _transpose(strip_formulas, scratch, products, corner + i - i % _STRIP, width)


@intrinsic
def _interleave(_: Any, first: Lanes, second: Lanes) -> Any:
    """Take lanes from two vectors in turn: their first halves, then their second."""
    result = types.UniTuple(first, 2)

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        orders = np.arange(2 * first.width).reshape(2, -1).T.reshape(2, -1).tolist()
        places = vector_type("int32", first.width)
        halves = [builder.shuffle_vector(*values, places(order)) for order in orders]
        return context.make_tuple(builder, result, halves)

    return result(first, second), generate


@kernel
def _transpose(
    formulas: Formulas, scratch: Array, products: Array, corner: int, width: int
) -> None:
    """Write a strip's rows as columns, by perfect shuffles between the halves of the scratch."""
    size = _STRIP * PANEL
    for turn in range(_SHUFFLES):
        source, last = turn % 2 * size, turn == _SHUFFLES - 1
        target, start, step = (
            (products, corner, width) if last else (scratch, size - source, _STRIP)
        )
        for i in range(PANEL // 2):
            first = source + i * _STRIP
            low, high = _interleave(
                load(formulas, scratch, first), load(formulas, scratch, first + size // 2)
            )
            store(target, start + 2 * i * step, low)
            store(target, start + (2 * i + 1) * step, high)
