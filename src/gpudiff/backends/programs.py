"""The steps of the tuned loops, traced from the formulas that the portable code runs."""

from collections.abc import Callable
from itertools import accumulate, pairwise
from typing import Any

from gpudiff._core.arrays import Array, Namespace
from gpudiff.backends import shuffle, weights
from gpudiff.backends.scan import Fold
from gpudiff.backends.tiles import BinFormula
from gpudiff.backends.tracing import Program, Tracer


def label_programs(tracer: type[Tracer]) -> dict[str, Program]:
    """Trace the steps that go from a permutation's key to its slots' weights."""
    return {
        "uniform": tracer().trace(shuffle.uniform, ["uint32"] * 2),
        "draw": trace_floats(tracer, shuffle.draw, 5),
        "unrank": trace_floats(tracer, shuffle.unrank, 6),
        "place": trace_floats(tracer, weights.place, 4),
    }


def fold_programs(tracer: type[Tracer], fold: Fold) -> dict[str, Program]:
    """Trace a statistic. Totals, parts and coefficients are one value for each channel."""
    n = fold.channels

    def merge(xp: Namespace, *totals_then_parts: Array) -> tuple[Array, ...]:
        both = zip(totals_then_parts[:n], totals_then_parts[n:], strict=True)
        return tuple(fold.merge(xp, total, part) for total, part in both)

    def step(xp: Namespace, running: Array, *totals_then_coefficients: Array) -> tuple[Array, ...]:
        parts = (fold.term(xp, running, a) for a in totals_then_coefficients[n:])
        return merge(xp, *totals_then_coefficients[:n], *parts)

    return {
        "merge": trace_floats(tracer, merge, 2 * n),
        "step": trace_floats(tracer, step, 1 + 2 * n),
        "finish": trace_floats(
            tracer, lambda xp, squares, *totals: fold.finish(xp, totals, squares), 1 + n
        ),
    }


def bin_program(
    tracer: type[Tracer], formula: BinFormula, n_products: int, n_terms: int, n_constants: int
) -> Program:
    """Trace a pair's bin, from its products, row terms, column terms and the constants."""
    edges = [0, *accumulate([n_products, n_terms, n_terms, n_constants])]

    def flat(xp: Namespace, *inputs: Array) -> Array:
        return formula(xp, *(inputs[start:stop] for start, stop in pairwise(edges)))

    return trace_floats(tracer, flat, edges[-1])


def trace_floats(tracer: type[Tracer], formula: Callable[..., Any], n_inputs: int) -> Program:
    """Trace a formula whose inputs are all float32."""
    return tracer().trace(formula, ["float32"] * n_inputs)
