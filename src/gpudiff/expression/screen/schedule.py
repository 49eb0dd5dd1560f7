"""How far each of a screen's tests is permuted (Besag and Clifford 1991).

A test ends with the permutation that brings enough exceedances. Those that have fewer go on until
their p-values are small enough to be called with room to spare. No step depends on the batches or
the workers, so one seed gives one table.
"""

from dataclasses import dataclass

import numpy as np

from gpudiff._core.fdr import Floats
from gpudiff._core.runtime import Runtime
from gpudiff.backends.shuffle import MAX_PERMUTATIONS
from gpudiff.expression.screen.plan import Screen
from gpudiff.expression.screen.stints import run_stints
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
            needed = (tally.enough - tally.exceedances)[which]
            stints = np.stack([tally.tests[which], tally.permutations[which], stops, needed])
            exceedances, tally.permutations[which] = run_stints(screen, runtime, stints)
            tally.exceedances[which] += exceedances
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
