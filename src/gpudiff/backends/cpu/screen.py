"""A screen's permutations on a CPU, with one permutation in each vector lane."""

from functools import cache
from typing import Any

import numpy as np

from gpudiff._core.arrays import Array
from gpudiff.backends import screen
from gpudiff.backends.cpu.emit import VectorTracer
from gpudiff.backends.cpu.lanes import Formulas, apply, gather, kernel, load, store
from gpudiff.backends.cpu.scan import aligned, walk_width
from gpudiff.backends.programs import fold_programs, trace_floats
from gpudiff.backends.scan import Fold
from gpudiff.backends.screen import LEAST_PERMUTATIONS, SIGN_BIT, Draws, Stints


def drawn_scores(fold: Fold, draws: Draws, count: int) -> Array:
    """Score every test under its first permutations, as the portable code does."""
    formulas = _formulas(fold, min(walk_width(fold), LEAST_PERMUTATIONS))
    scores = np.empty((len(draws.seeds), count + -count % formulas.width), dtype=np.float32)
    _score_all(formulas, *_arguments(formulas, draws), scores)
    return scores[:, :count]


def drawn_exceedances(fold: Fold, draws: Draws, stints: Stints) -> Array:
    """Run each stint until it ends or has enough exceedances, as the portable code does."""
    formulas = _formulas(fold, walk_width(fold))
    out = np.empty((2, len(stints.tests)), dtype=np.int64)
    scores = np.empty(formulas.width, dtype=np.float32)
    _count(formulas, *_arguments(formulas, draws), tuple(vars(stints).values()), scores, out)
    return out


def _arguments(formulas: Formulas, draws: Draws) -> tuple[Any, ...]:
    pools = draws.pools
    steps = pools.expected, pools.masses, pools.opens, pools.strata, draws.coefficients
    tables = draws.salts, draws.first_salts, draws.shares
    # The quotas are raised here, since LLVM would move the addition into the walk's loop.
    walks = *steps, pools.lengths, draws.quotas + SIGN_BIT, draws.seeds, *tables
    wants = aligned(draws.quotas.shape[1], formulas.width).view(np.uint32)
    return walks, np.arange(formulas.width, dtype=np.uint32), wants


@cache
def _formulas(fold: Fold, width: int) -> Formulas:
    """What is wanted is an integer, to which a comparison's mask adds in one instruction."""

    def key(xp: Any, seed: Array, first: Array, lane: Array) -> Array:
        return screen.permutation_key(xp, seed, first + lane)

    def offer(xp: Any, key: Array, salt: Array, share: Array, raised: Array) -> Array:
        return xp.where(screen.joins(xp, key, salt, share, raised), raised - 1, raised)

    def running(xp: Any, picked: Array, expected: Array) -> Array:
        return xp.astype(xp.astype(picked, xp.int32), xp.float32) - expected

    return Formulas(
        width,
        {"channels": fold.channels},
        **fold_programs(VectorTracer, fold),
        key=VectorTracer().trace(key, ["uint32"] * 3),
        offer=VectorTracer().trace(offer, ["uint32"] * 4),
        running=VectorTracer().trace(running, ["uint32", "float32"]),
        whole=VectorTracer().trace(lambda xp, x: x, ["uint32"]),
        add_fall=VectorTracer().trace(
            lambda xp, total, old, new: total + (old - new), ["uint32"] * 3
        ),
        totals=trace_floats(VectorTracer, lambda xp, x: (x,) * fold.channels, 1),
    )


@kernel
def _walk(formulas: Formulas, walks: Any, lanes: Array, wants: Array, test: int, first: int) -> Any:
    """Score one test under a vector of permutations. `wants` is scratch, a row for each stratum."""
    expected, masses, opens, strata, coefficients, lengths, quotas, seeds = walks[:8]
    salts, first_salts, shares = walks[8:]
    width, channels = len(lanes), coefficients.shape[2]
    row = test * opens.shape[1]
    key = apply(formulas, "key", (seeds[test], first, load(formulas, lanes, 0)))
    picked, totals = apply(formulas, "whole", (0,)), apply(formulas, "totals", (0,))
    # The last step adds nothing. Unsigned indices spare numba's check for negative ones.
    own, steps = np.uintp(test), np.uintp(max(lengths[test] - 1, 0))
    if len(wants) == 1:  # What is wanted can then stay in registers.
        wanted = quota = apply(formulas, "whole", (quotas[own, 0],))
        for step in range(steps):
            open_ = np.uintp(opens[own, step])
            wanted = apply(formulas, "offer", (key, salts[open_], shares[open_], wanted))
            picked = apply(formulas, "add_fall", (0, quota, wanted))
            factors = gather(
                formulas, "channels", coefficients, (row + np.intp(step)) * channels, 1
            )
            running = apply(formulas, "running", (picked, expected[own, step]))
            totals = apply(formulas, "step", (running, totals, factors))
        return apply(formulas, "finish", (1, totals))
    for each in range(len(wants)):
        store(wants, each * width, apply(formulas, "whole", (quotas[own, each],)))
    for step in range(steps):
        stratum, open_ = strata[own, step], np.uintp(opens[own, step])
        before = load(formulas, wants, stratum * width)
        if masses[own, step] > 1:
            wanted = apply(formulas, "whole", (SIGN_BIT,))
        else:
            salt = salts[np.uintp(first_salts[np.uintp(stratum)]) + open_]
            wanted = apply(formulas, "offer", (key, salt, shares[open_], before))
        store(wants, stratum * width, wanted)
        picked = apply(formulas, "add_fall", (picked, before, wanted))
        factors = gather(formulas, "channels", coefficients, (row + np.intp(step)) * channels, 1)
        running = apply(formulas, "running", (picked, expected[own, step]))
        totals = apply(formulas, "step", (running, totals, factors))
    return apply(formulas, "finish", (1, totals))


@kernel
def _score_all(formulas: Formulas, walks: Any, lanes: Array, wants: Array, scores: Array) -> None:
    n_tests, count = scores.shape
    for test in range(n_tests):
        for first in range(0, count, len(lanes)):
            store(scores, test * count + first, _walk(formulas, walks, lanes, wants, test, first))


@kernel
def _count(
    formulas: Formulas,
    walks: Any,
    lanes: Array,
    wants: Array,
    stints: Any,
    scores: Array,
    out: Array,
) -> None:
    tests, starts, stops, needed, thresholds = stints
    for stint in range(len(tests)):
        found, reached, bar = 0, starts[stint], thresholds[stint]
        while found < needed[stint] and reached < stops[stint]:
            store(scores, 0, _walk(formulas, walks, lanes, wants, tests[stint], reached))
            used, hits = min(len(lanes), stops[stint] - reached), 0
            for lane in range(used):
                hits += scores[lane] >= bar
            # Give back the permutations after the one that brought enough.
            while found + hits - (scores[used - 1] >= bar) >= needed[stint]:
                used -= 1
                hits -= scores[used] >= bar
            found += hits
            reached += used
        out[0, stint], out[1, stint] = found, reached
