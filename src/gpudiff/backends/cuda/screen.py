"""A screen's permutations on a GPU: one kernel draws each group along its test's own walk."""

from functools import cache

import numpy as np

from gpudiff._core.arrays import Array, look_up, take_rows
from gpudiff.backends.cuda.emit import device_function, fold_functions
from gpudiff.backends.cuda.kernel import STEPS_PER_LAUNCH, THREADS, Kernel, blocks_for
from gpudiff.backends.portable import Backend
from gpudiff.backends.scan import Fold
from gpudiff.backends.screen import Draws, Stints, permutation_key, pick
from gpudiff.backends.tracing import Tracer

_LANES = 8
_RESIDENT_THREADS = 2**18  # About as many as an H100 runs at once.
_FIRST_WIDTH = 16  # Threads for each stint in the first round. Later rounds double it.
_BITS = np.arange(2**_LANES)[:, None] >> np.arange(_LANES) & 1
_FLAGS_THROUGH = np.cumsum(_BITS, axis=1, dtype=np.uint8)
"""(byte, lane): the flags that are set, up to and with that lane."""


def variant_of(fold: Fold, draws: Draws) -> tuple[Fold, bool]:
    """What decides which kernel a screen runs."""
    return fold, draws.quotas.shape[1] > 1


@cache
def draw_kernel(fold: Fold, stratified: bool) -> Kernel:
    """The kernel of one statistic. With one stratum, what is wanted stays in registers."""
    picking = Tracer().trace(pick, [*["uint32"] * 4, "float32"])
    functions = [
        device_function("permutation_key", Tracer().trace(permutation_key, ["uint32"] * 2)),
        device_function("wanted_after", picking._replace(outputs=picking.outputs[:1])),
        device_function("picked_after", picking._replace(outputs=picking.outputs[1:])),
        *fold_functions(fold),
    ]
    constants = {"LANES": _LANES, "CHANNELS": fold.channels, "STRATIFIED": stratified}
    return Kernel.load("draw_groups", functions, fuse=True, **constants)


def drawn_scores(backend: Backend, fold: Fold, draws: Draws, count: int) -> Array:
    """Score every test under its first permutations, as the portable code does."""
    xp, n_tests, width = backend.xp, draws.seeds.shape[0], blocks_for(count, _LANES)
    scores = xp.empty((n_tests, width * _LANES), dtype=xp.float32)
    starts = xp.zeros(n_tests, dtype=xp.int64)
    entries = {"tests": xp.arange(n_tests), "starts": starts, "stops": starts + count}
    _launch(backend, fold, draws, width, **entries, thresholds=None, scores=scores, flags=None)
    return scores[:, :count]


def drawn_exceedances(backend: Backend, fold: Fold, draws: Draws, stints: Stints) -> Array:
    """Run each stint until it ends or has enough exceedances, as the portable code does.

    Rounds double in length, so a long stint fills the card and a short one wastes little.
    """
    xp, n_steps = backend.xp, draws.pools.masses.shape[1]
    most_threads = min(backend.batch_entries, STEPS_PER_LAUNCH // (n_steps * _LANES))
    found, reached, width = xp.zeros_like(stints.starts), stints.starts.copy(), _FIRST_WIDTH
    while (going := xp.nonzero((found < stints.needed) & (reached < stints.stops))[0]).size:
        tests, starts, stops, thresholds = (
            x[going] for x in (stints.tests, reached, stints.stops, stints.thresholds)
        )
        longest = blocks_for(int(xp.max(stops - starts)), _LANES)
        width = max(width, _RESIDENT_THREADS // going.size)
        width = max(1, min(width, longest, most_threads // going.size))
        flags = xp.zeros((going.size, width), dtype=xp.uint8)
        entries = {"tests": tests, "starts": starts, "stops": stops, "thresholds": thresholds}
        _launch(backend, fold, draws, width, **entries, scores=None, flags=flags)
        count, used = _until_enough(backend, flags, (stints.needed - found)[going])
        found[going] += count
        reached[going] = xp.minimum(starts + used, stops)
        width *= 2
    return xp.stack([found, reached])


def _until_enough(backend: Backend, flags: Array, needed: Array) -> tuple[Array, Array]:
    """Read each row's bits until `needed` are set. Return those that were set, and those read."""
    xp, through = backend.xp, backend.asarray(_FLAGS_THROUGH)
    totals = xp.cumulative_sum(look_up(through[:, -1], flags), axis=1, dtype=xp.int32)
    byte = xp.count_nonzero(totals[:, :-1] < needed[:, None], axis=1)[:, None]
    in_byte = look_up(through, take_rows(flags, byte)[:, 0])
    running = take_rows(totals, byte) - in_byte[:, -1:] + in_byte
    lanes = xp.count_nonzero(running[:, :-1] < needed[:, None], axis=1) + 1
    return xp.minimum(totals[:, -1], needed), byte[:, 0] * _LANES + lanes


def _launch(backend: Backend, fold: Fold, draws: Draws, width: int, **arrays: Array) -> None:
    xp, pools, n_strata = backend.xp, draws.pools, draws.quotas.shape[1]
    n_entries, scratch = arrays["tests"].shape[0], None
    n_blocks = blocks_for(n_entries * width)
    if n_strata > 1:  # Fewer threads then take several turns each, so that their scratch is small.
        fitting = min(_RESIDENT_THREADS, backend.batch_entries // n_strata + 1)
        n_blocks = min(n_blocks, blocks_for(fitting))
        scratch = xp.empty((n_strata, n_blocks * THREADS, _LANES), dtype=xp.uint32)
    draw_kernel(*variant_of(fold, draws)).launch(
        backend,
        (n_blocks,),
        expected=pools.expected,
        masses=pools.masses,
        opens=pools.opens,
        strata=pools.strata,
        coefficients=draws.coefficients,
        lengths=pools.lengths,
        quotas=draws.quotas,
        seeds=draws.seeds,
        salts=draws.salts,
        first_salts=draws.first_salts,
        shares=draws.shares,
        n_entries=n_entries,
        width=width,
        n_steps=pools.masses.shape[1],
        n_strata=n_strata,
        scratch=scratch,
        **arrays,
    )
