"""The first visit to a block of features: score, describe and start to permute every test."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpudiff._core.arrays import look_up, row_medians, take_rows
from gpudiff.backends import Backend, to_host
from gpudiff.backends.screen_pools import Pools
from gpudiff.expression.blocks import UNTESTED
from gpudiff.expression.description import SIDE_COLUMNS, dominated_rows
from gpudiff.expression.ordering import Ordered
from gpudiff.expression.screen.batches import Batch, Pairings, pairings
from gpudiff.expression.screen.plan import Screen
from gpudiff.expression.screen.schedule import FIRST_PERMUTATIONS, Schedule
from gpudiff.expression.shares import split_distance
from gpudiff.expression.statistics import STATISTICS
from gpudiff.expression.tables import DOMINATED
from gpudiff.study import Matrix

Columns = dict[str, NDArray[Any]]
NOTES = (*UNTESTED, DOMINATED)


def survey(
    screen: Screen, backend: Backend, task: tuple[slice, Matrix | None, Schedule]
) -> Columns:
    """Return some consecutive tests' columns, and their ``exceedances`` so far."""
    tests, carried, schedule = task
    found = pairings(screen, backend, np.arange(tests.start, tests.stop), carried)
    parts = [_columns(paired, backend, schedule) for paired in found]
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def _columns(paired: Pairings, backend: Backend, schedule: Schedule) -> Columns:
    statistic, n_tests = STATISTICS[paired.screen.statistic], len(paired.groups)
    n_2 = paired.quotas.sum(axis=1)
    n_1 = paired.sizes.sum(axis=1) - n_2
    squares = np.vecdot(paired.quotas, 1 - paired.quotas / np.maximum(paired.sizes, 1))
    summaries, scores = np.empty((n_tests, 7)), np.full((2, n_tests), np.nan)
    notes, too_few = np.zeros(n_tests, dtype=np.int8), np.minimum(n_1, n_2) < 2
    exceedances, permutations = np.zeros((2, n_tests), dtype=np.int64)
    dominated = np.zeros(n_tests, dtype=bool)
    for batch in paired.batches(backend):
        at, pools = batch.places, batch.draws.pools
        summaries[at], scores[0, at] = to_host(pools.summaries), to_host(batch.observed)
        varies = to_host(pools.values[:, 0] > pools.summaries[:, 0])
        notes[at] = why = np.where(too_few[at], 2, np.where(varies, 3 * (squares[at] == 0), 1))
        if statistic.in_data_units:
            dominated[at] = _dominated(pools, backend)
        if schedule.surveyed:
            scores[1, at], exceedances[at], permutations[at] = _start(batch, why == 0, schedule)

    _, extent, mean_1, mean_2, square_1, square_2, product = summaries.T
    scores *= (extent if statistic.in_data_units else 1) / squares
    # The linear model's coefficient. Without strata, it is the difference of the means.
    shift = (mean_2 - mean_1) * n_1 * n_2 / (n_1 + n_2) / squares
    sds = np.sqrt(np.maximum([square_1 - mean_1**2, square_2 - mean_2**2], 0))
    measured = {"score": scores[0], "null_median": scores[1], "mean_difference": shift * extent}
    measured |= split_distance(shift, sds[0], sds[1], product - mean_1 * mean_2)
    # A side with one value sits out, as it does in a single contrast.
    sizes = np.where(np.stack([n_1, n_2]) > 1, [n_1, n_2], 0)
    totals, detected = (paired.by_side(x) for x in (paired.listing.totals, paired.listing.detected))
    sides = [
        *sizes,
        *np.where(sizes, totals / sizes, np.nan),
        *np.where(sizes, detected / sizes, np.nan),
    ]
    return {
        **{name: np.where(notes == 0, x, np.nan) for name, x in measured.items()},
        **dict(zip(SIDE_COLUMNS, sides, strict=True)),
        "exceedances": exceedances,
        "permutations": permutations,
        "note": np.where(dominated & (notes == 0), np.int8(NOTES.index(DOMINATED)), notes),
    }


def _dominated(pools: Pools, backend: Backend) -> NDArray[np.bool_]:
    """Look only where an end of the walk is one sample, beyond a gap of half the range."""
    xp, last = backend.xp, pools.lengths[:, None] - 1
    ends = xp.concat([0 * last, xp.maximum(last, 1)], axis=1)
    ends = xp.minimum(ends, pools.gaps.shape[1] - 1)
    wide = take_rows(pools.gaps, xp.maximum(ends - 1, 0)) > pools.summaries[:, 1:2] / 2
    found = to_host(xp.any(wide & (take_rows(pools.masses, ends) == 1), axis=1)).copy()
    if found.any():
        rows = backend.asarray(np.flatnonzero(found))
        values, lengths, masses = (
            look_up(x, rows) for x in (pools.values, pools.lengths, pools.masses)
        )
        found[found] = dominated_rows(Ordered(values, None, lengths, xp.astype(masses, xp.float64)))
    return found


def _start(batch: Batch, tested: NDArray[np.bool_], schedule: Schedule) -> tuple[NDArray[Any], ...]:
    """Return a batch's null medians, and its exceedances and permutations after the survey."""
    xp, first = batch.backend.xp, min(FIRST_PERMUTATIONS, schedule.surveyed)
    scores = batch.first_scores(first)
    exceedances = to_host(xp.count_nonzero(scores >= batch.thresholds[:, None], axis=1)).copy()
    permutations = first * tested
    going = np.flatnonzero(tested & (exceedances < schedule.enough))
    if len(going) and first < schedule.surveyed:
        starts, stops = (np.full(len(going), x) for x in (first, schedule.surveyed))
        found, permutations[going] = batch.permute(
            going, starts, stops, schedule.enough - exceedances[going]
        )
        exceedances[going] += found
    return to_host(row_medians(scores))[:, 0], exceedances, permutations
