"""How far each of a screen's tests is permuted (Besag and Clifford 1991).

A test ends with the permutation that brings enough exceedances. Those that have fewer go on until
their p-values are small enough to be called with room to spare. No step depends on the batches or
the workers, so one seed gives one table.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from gpudiff._core.fdr import Floats
from gpudiff._core.runtime import Runtime
from gpudiff.backends import Backend
from gpudiff.backends.shuffle import MAX_PERMUTATIONS
from gpudiff.expression.screen.batches import pairings
from gpudiff.expression.screen.plan import Screen
from gpudiff.study import Matrix
from gpudiff.study.design import Codes
from gpudiff.study.matrix import Indices

FIRST_PERMUTATIONS = 96
"""Every test has these, and they give its null median."""
_ENOUGH, _ENOUGH_FAR_FROM_CALLS = 16, 5
"""These give a p-value to 25% and to 45%. A null table's cost grows with the second."""
_FEW_TESTS = 2**16  # In a run with no more, every p-value has the finer precision.
_NEAR = 2  # A p-value within this factor of the cut for calls is near it.
_SURVEYED = 960  # One null test in 200 outlasts these, and must be read again.
_TABLE_MARGIN, _OTHER_MARGIN = 5, 2
"""How far under alpha a call's q-value goes: over its subset's table, and over a group or a run."""
_LEAST_GROWTH, _MOST_GROWTH = 1.25, 16
"""A round must be worth its reading, and must not run far past the exceedances that end a test."""


@dataclass(frozen=True)
class Schedule:
    """How many permutations to run."""

    fixed: int | None
    """None for the sequential scheme."""
    alpha: float
    n_tests: int
    """In the whole run, which may have other subsets."""

    @property
    def enough(self) -> int:
        """The exceedances that end a test, unless it is near the calls."""
        if self.fixed is not None:
            return self.fixed + 1
        return _ENOUGH if self.n_tests <= _FEW_TESTS else _ENOUGH_FAR_FROM_CALLS

    @property
    def surveyed(self) -> int:
        """How far the first visit to a block goes, since it needs nothing from other blocks."""
        return _SURVEYED if self.fixed is None else self.fixed


@dataclass
class Tally:
    """The state of some tests, which are in increasing order."""

    tests: Indices
    exceedances: Codes
    permutations: Codes
    enough: Codes

    def pvalues(self) -> Floats:
        """The real labelling counts too, unless the last permutation was chosen to exceed it."""
        extra = (self.exceedances < self.enough) | (self.permutations <= FIRST_PERMUTATIONS)
        pvalues = (self.exceedances + extra) / (self.permutations + extra)
        return np.where(self.permutations > 0, pvalues, np.nan)

    def open_rows(self, schedule: Schedule) -> Codes:
        """Stack the fields of the tests that may yet be permuted further."""
        going = (self.exceedances < self.enough) | (self.pvalues() <= _NEAR * schedule.alpha)
        going &= (self.permutations > 0) & (schedule.fixed is None)
        return np.stack([x[going] for x in vars(self).values()])


def finish(screen: Screen, schedule: Schedule, runtime: Runtime, tally: Tally) -> None:
    """Permute the tally's tests until each has enough exceedances or would be called."""
    while len((found := _next_round(screen, schedule, tally))[0]):
        which, stops = found
        while len(which):
            _permute(screen, runtime, tally, which, stops)
            behind = (tally.exceedances < tally.enough)[which] & (tally.permutations[which] < stops)
            which, stops = which[behind], stops[behind]


def _next_round(screen: Screen, schedule: Schedule, tally: Tally) -> tuple[Indices, Codes]:
    """Choose the tests that need more permutations, and how far each goes."""
    n_features, n_groups = len(screen.matrix.features), len(screen.groups)
    pvalues, per_call = tally.pvalues(), schedule.alpha / (n_features * n_groups)
    passing = np.flatnonzero(np.sort(pvalues) <= per_call * np.arange(1, len(pvalues) + 1))
    tally.enough[pvalues <= _NEAR * per_call * (passing.max(initial=0) + 1)] = _ENOUGH

    # Once all of these are under a share of alpha, Benjamini-Hochberg calls them all.
    short = np.flatnonzero(tally.exceedances < tally.enough)
    places = tally.tests[short] % n_groups
    in_group = schedule.alpha / _OTHER_MARGIN * np.bincount(places)[places] / n_features
    in_table = min(per_call / _TABLE_MARGIN, schedule.alpha / _OTHER_MARGIN / schedule.n_tests)
    goal = np.minimum(in_group, in_table * len(short))
    found, done = tally.exceedances[short], tally.permutations[short]
    going = ((found + 1) / (done + 1) > goal) & (done < MAX_PERMUTATIONS)
    # A test that has had exceedances will have more.
    stops = np.minimum(2 * found + 1, tally.enough[short]) / goal
    stops = stops.clip(_LEAST_GROWTH * done, _MOST_GROWTH * done).clip(None, MAX_PERMUTATIONS)
    return short[going], np.ceil(stops[going]).astype(np.int64)


def cut(shares: NDArray[np.floating]) -> list[slice]:
    """Cut a list into tasks, given the share of a task that each item takes."""
    starts = np.flatnonzero(np.diff(np.floor(np.cumsum(shares) - shares), prepend=-1)).tolist()
    return [slice(*ends) for ends in zip(starts, [*starts[1:], len(shares)], strict=True)]


def _permute(screen: Screen, runtime: Runtime, tally: Tally, which: Indices, stops: Codes) -> None:
    """Spread one round over the workers, by tests and, where those run long, by permutations."""
    workers, starts = runtime.workers, tally.permutations[which]
    features, places = np.divmod(tally.tests[which], len(screen.groups))
    widths = screen.stored[features] * screen.pool_shares[places] + screen.sizes.shape[1]
    steps = widths * (stops - starts)
    most = min(
        workers.capacity.steps, max(steps.sum() / workers.count, workers.capacity.steps / 64)
    )
    pieces = np.ceil(steps / most).astype(np.intp)
    owner = np.repeat(np.arange(len(which)), pieces)
    first_piece = (np.cumsum(pieces) - pieces)[owner]
    piece = np.arange(len(owner)) - first_piece
    edges = [
        starts[owner] + (stops - starts)[owner] * x // pieces[owner] for x in (piece, piece + 1)
    ]
    needed = (tally.enough - tally.exceedances)[which][owner]
    stints = np.stack([tally.tests[which][owner], *edges, needed])

    reading = screen.reading(workers.capacity)[features[owner]]
    reading *= np.diff(features[owner], prepend=-1) > 0
    parts = cut(np.maximum(reading, (steps / pieces / most)[owner]))
    screen.matrix.expect(np.unique(features))
    tasks = ((stints[:, part], screen.carry(np.unique(features[owner[part]]))) for part in parts)
    label = f"Permutations to {stops.max():,}"
    found, ends = np.hstack([*runtime.map(_run_stints, screen.shared, tasks, label, len(parts))])

    # A piece that was not told of the earlier ones' exceedances may have run too far. It is redone.
    before = np.cumsum(found) - found
    before -= before[first_piece]
    kept = (before == 0) | (before + found < needed)
    np.add.at(tally.exceedances, which[owner[kept]], found[kept])
    np.maximum.at(tally.permutations, which[owner[kept]], ends[kept])


def _run_stints(screen: Screen, backend: Backend, task: tuple[Codes, Matrix | None]) -> Codes:
    """Run (test, start, stop, needed) stints, and return their (exceedances, ends)."""
    stints, carried = task
    tests, test_of_stint = np.unique(stints[0], return_inverse=True)
    results, seen = np.empty((2, stints.shape[1]), dtype=np.int64), 0
    for paired in pairings(screen, backend, tests, carried):
        for batch in paired.batches(backend):
            in_batch = np.full(len(tests), -1)
            in_batch[seen + batch.places] = np.arange(len(batch.places))
            own = np.flatnonzero(in_batch[test_of_stint] >= 0)
            results[:, own] = batch.permute(in_batch[test_of_stint[own]], *stints[1:, own])
        seen += len(paired.groups)
    return results
