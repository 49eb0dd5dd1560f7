"""The first visit to a block of features: score, describe and start to permute every test."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpudiff.backends import Backend, to_host
from gpudiff.backends.screen_pools import SUMMARIES
from gpudiff.expression.blocks import UNTESTED
from gpudiff.expression.description import SIDE_COLUMNS, dominated_rows
from gpudiff.expression.screen.batches import Batch, Pairings, as_ordered, pairings
from gpudiff.expression.screen.plan import Screen
from gpudiff.expression.screen.schedule import Schedule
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
    in_data_units, n_tests = STATISTICS[paired.screen.statistic].in_data_units, len(paired.groups)
    n_2 = paired.quotas.sum(axis=1)
    n_1 = paired.sizes.sum(axis=1) - n_2
    summaries, scores = np.empty((n_tests, len(SUMMARIES))), np.full((2, n_tests), np.nan)
    too_few, stuck = np.minimum(n_1, n_2) < 2, paired.squares == 0
    exceedances, permutations = np.zeros((2, n_tests), dtype=np.int64)
    extent, end, _, *moments = summaries.T
    for batch in paired.batches(backend):
        at = batch.places
        summaries[at], scores[0, at] = to_host(batch.draws.pools.summaries), to_host(batch.observed)
        if schedule.surveyed:
            tested = (extent[at] > 0) & ~(too_few[at] | stuck[at])
            scores[1, at], exceedances[at], permutations[at] = _start(batch, tested, schedule)
    notes = np.select([too_few, extent == 0, stuck], [2, 1, 3]).astype(np.int8)
    dominated = np.zeros(n_tests, dtype=bool)
    if in_data_units:  # Only a lone sample beyond a gap of half the range can dominate.
        for batch in paired.batches(backend, whole=np.flatnonzero((end > 0.5) & (notes == 0))):
            dominated[batch.places] = dominated_rows(as_ordered(batch.draws.pools))

    scores *= (extent if in_data_units else 1) / paired.squares
    # The linear model's coefficient. Without strata, it is the difference of the means.
    shift = (moments[1] - moments[0]) * n_1 * n_2 / (n_1 + n_2) / paired.squares
    measured = {"score": scores[0], "null_median": scores[1], "mean_difference": shift * extent}
    measured |= split_distance(shift, moments)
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
        "note": np.where(dominated, np.int8(NOTES.index(DOMINATED)), notes),
    }


def _start(batch: Batch, tested: NDArray[np.bool_], schedule: Schedule) -> tuple[NDArray[Any], ...]:
    """Return a batch's null medians, and its exceedances and permutations after the survey."""
    xp, first = batch.backend.xp, schedule.precision.first
    scores = batch.first_scores(first)
    exceedances = to_host(xp.count_nonzero(scores >= batch.thresholds[:, None], axis=1)).copy()
    permutations = first * tested
    going = np.flatnonzero(tested & (exceedances < schedule.precision.enough))
    if len(going) and first < schedule.surveyed:
        starts, stops = (np.full(len(going), x) for x in (first, schedule.surveyed))
        found, permutations[going] = batch.permute(
            going, starts, stops, schedule.precision.enough - exceedances[going]
        )
        exceedances[going] += found
    middle = xp.sort(scores, axis=1, stable=False)[:, (first - 1) // 2 : first // 2 + 1]
    return to_host(middle[:, 0] + middle[:, -1]) / 2, exceedances, permutations
