"""Labels and weights on a CPU, with one permutation in each vector lane."""

from functools import cache
from typing import Any

from gpudiff._core.arrays import Array
from gpudiff.backends.cpu.emit import VectorTracer
from gpudiff.backends.cpu.lanes import Formulas, apply, kernel, load, store
from gpudiff.backends.programs import label_programs, trace_floats

STRETCH = 512
"""Sums restart after this many terms, so float32 stays accurate over a million samples."""


@cache
def weighing_formulas(width: int) -> Formulas:
    """The programs that `label` and `weigh` run."""
    return Formulas(
        width,
        {},
        **label_programs(VectorTracer),
        same=trace_floats(VectorTracer, lambda xp, x: x, 1),
        add=trace_floats(VectorTracer, lambda xp, x, y: x + y, 2),
        subtract=trace_floats(VectorTracer, lambda xp, x, y: x - y, 2),
        divide=trace_floats(VectorTracer, lambda xp, x, y: x / y, 2),
        add_product=trace_floats(VectorTracer, lambda xp, x, y, z: x + y * z, 3),
    )


@kernel
def label(
    formulas: Formulas,
    shuffle: Any,
    pattern: int,
    key: Any,
    rank: Any,
    chances: Array,
    labels: Array,
) -> None:
    """Label one pattern's slots, as `shuffle.labellings` does."""
    quotas, pools, all_ways, salts = shuffle
    width = labels.shape[1]
    zero = apply(formulas, "same", (0,))
    ways = apply(formulas, "same", (all_ways[pattern],))
    listed = all_ways[pattern] > 0
    for group in range(quotas.shape[1]):
        wanted = open_ = zero
        for slot in range(quotas.shape[2]):
            own = load(formulas, labels, slot * width) if group else zero
            wanted = apply(formulas, "add", (wanted, quotas[pattern, group, slot]))
            open_ = apply(formulas, "add", (open_, pools[pattern, group, slot]))
            before = (group, own, wanted, open_)
            if listed:
                rank, ways, own, wanted, open_ = apply(formulas, "unrank", (rank, ways, before))
            elif group == 0:
                if len(chances):
                    chance = load(formulas, chances, slot * width)
                else:
                    chance = apply(formulas, "uniform", (key, salts[0, slot]))
                # With constants for the group and label, half of the formula folds away.
                own, wanted, open_ = apply(formulas, "draw", (chance, 0, zero, wanted, open_))
            else:
                chance = apply(formulas, "uniform", (key, salts[group, slot]))
                own, wanted, open_ = apply(formulas, "draw", (chance, before))
            store(labels, slot * width, own)


@kernel
def weigh(
    formulas: Formulas,
    weighing: Any,
    centred: bool,
    pattern: int,
    contrast: int,
    labels: Array,
    weights: Array,
) -> Any:
    """Weigh one pattern's rows, as `weights.weigh` does, and return their sum of squares.

    `centred` promises that the contrast's numbers add up to zero in every labelling.
    """
    slots, edges, groups, numbers, basis = weighing
    width, n_rows = weights.shape[1], edges[pattern, -1]
    zero = squares = apply(formulas, "same", (0,))
    first = groups[contrast, 0], numbers[pattern, contrast, 0]
    second = groups[contrast, 1], numbers[pattern, contrast, 1]
    for start in range(0, n_rows, STRETCH):
        part = zero
        for row in range(start, min(start + STRETCH, n_rows)):
            own = load(formulas, labels, slots[pattern, row] * width)
            x = apply(
                formulas, "place", (own, second, apply(formulas, "place", (own, first, zero)))
            )
            for term in range(2, groups.shape[1]):
                later = groups[contrast, term], numbers[pattern, contrast, term]
                x = apply(formulas, "place", (own, later, x))
            store(weights, row * width, x)
            part = apply(formulas, "add_product", (part, x, x))
        squares = apply(formulas, "add", (squares, part))
    if centred:
        return squares

    for stratum in range(edges.shape[1] - 1):
        _centre(formulas, weights, edges[pattern, stratum], edges[pattern, stratum + 1])
    for column in range(basis.shape[1]):
        slope = zero
        for row in range(n_rows):
            x = load(formulas, weights, row * width)
            slope = apply(formulas, "add_product", (slope, basis[pattern, column, row], x))
        slope = apply(formulas, "subtract", (zero, slope))
        for row in range(n_rows):
            x = load(formulas, weights, row * width)
            x = apply(formulas, "add_product", (x, basis[pattern, column, row], slope))
            store(weights, row * width, x)
    squares = zero
    for start in range(0, n_rows, STRETCH):
        part = zero
        for row in range(start, min(start + STRETCH, n_rows)):
            x = load(formulas, weights, row * width)
            part = apply(formulas, "add_product", (part, x, x))
        squares = apply(formulas, "add", (squares, part))
    return squares


@kernel
def _centre(formulas: Formulas, weights: Array, first: int, last: int) -> None:
    width = weights.shape[1]
    zero = total = apply(formulas, "same", (0,))
    for start in range(first, last, STRETCH):
        part = zero
        for row in range(start, min(start + STRETCH, last)):
            part = apply(formulas, "add", (part, load(formulas, weights, row * width)))
        total = apply(formulas, "add", (total, part))
    mean = apply(formulas, "divide", (total, last - first))
    for row in range(first, last):
        x = apply(formulas, "subtract", (load(formulas, weights, row * width), mean))
        store(weights, row * width, x)
