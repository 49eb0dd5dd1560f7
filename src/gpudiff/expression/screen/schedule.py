"""How far each of a screen's tests is permuted (Besag and Clifford 1991).

A test ends with the permutation that brings enough exceedances: the fewer, the further it is from
a call. One that has too few goes on until it would be called with room to spare. No step depends
on the batches or the workers, so one seed gives one table.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from gpudiff._core.fdr import Floats, hopeless
from gpudiff._core.runtime import Runtime
from gpudiff.backends.screen import LEAST_PERMUTATIONS
from gpudiff.backends.shuffle import MAX_PERMUTATIONS
from gpudiff.expression.screen.plan import Screen
from gpudiff.expression.screen.stints import run_stints
from gpudiff.study.design import Codes
from gpudiff.study.matrix import Indices


class Precision(NamedTuple):
    """How closely a table's tests are known."""

    first: int
    """The permutations that give a test's null median."""
    enough: int
    """The exceedances that end it during the survey."""
    fewest: int
    """Those that do so later. A null table's cost grows with this times the log of its size."""
    most: int
    """The most that it needs while there is no call. Each call adds one, and makes them cheaper."""
    margin: int
    """How many times smaller than alpha a call's q-value becomes."""


_ENOUGH = 16, 8, 4, 3, 2, 1
"""The exceedances that may end a test. The first gives a p-value to 25%."""
_FINE = Precision(first=96, enough=_ENOUGH[0], fewest=3, most=_ENOUGH[0], margin=5)
_COARSE = Precision(first=LEAST_PERMUTATIONS, enough=4, fewest=1, most=2, margin=2)
_FEW_TESTS = 2**16  # So many take about a second at the finer precision.
_SURVEYED = 960  # Few null tests outlast these, and those that do must be read again.
_OUT_OF_REACH = 2  # A p-value this many times alpha is final.
_BRIEF_STINT = 1 / 32  # Of a device's capacity. A longer one at most doubles a test's permutations.
_LEAST_GROWTH, _MOST_GROWTH = 1.25, 16
"""A round must be worth its reading, and must not run far past what a call needs."""


@dataclass(frozen=True)
class Schedule:
    """How many permutations to run."""

    fixed: int | None
    """None for the sequential scheme."""
    alpha: float
    n_tests: int
    """In the whole run, which may have other subsets."""

    @property
    def precision(self) -> Precision:
        if self.fixed is not None:
            return _FINE._replace(first=min(_FINE.first, self.fixed), enough=self.fixed + 1)
        return _FINE if self.n_tests <= _FEW_TESTS else _COARSE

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
    ended: NDArray[np.bool_]
    """Whether the last permutation was the last because it exceeded the real labelling."""

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        return cls(*map(np.concatenate, zip(*(vars(x).values() for x in parts), strict=True)))

    def __getitem__(self, which: NDArray[np.bool_] | Indices) -> Self:
        return type(self)(*(field[which] for field in vars(self).values()))

    def pvalues(self) -> Floats:
        """The real labelling counts too, unless the test ended at an exceedance."""
        pvalues = (self.exceedances + ~self.ended) / (self.permutations + ~self.ended)
        return np.where(self.permutations > 0, pvalues, np.nan)

    def still_open(self, schedule: Schedule) -> Self:
        """The tests that may yet be permuted further."""
        near = self.pvalues() <= _OUT_OF_REACH * schedule.alpha
        few = (self.exceedances < schedule.precision.fewest) & (self.permutations > 0)
        return self[(near | few) & (schedule.fixed is None)]


def finish(
    screen: Screen, schedule: Schedule, runtime: Runtime, tally: Tally, n_tested: Codes
) -> None:
    """Permute the tally's tests until each has enough exceedances or would be called.

    `n_tested` counts each group's features that could be tested.
    """
    while len((found := _next_round(schedule, tally, n_tested, screen.n_tests))[0]):
        which, stops, enough = found
        while len(which):
            needed = enough - tally.exceedances[which]
            tests, starts = tally.tests[which], tally.permutations[which]
            # The pieces of a long stint run side by side, so those past its end would be wasted.
            briefly = runtime.workers.capacity.steps * _BRIEF_STINT // screen.widths(tests)
            reach = np.minimum(stops, starts + np.maximum(starts, briefly.astype(np.int64)))
            stints = np.stack([tests, starts, reach, needed])
            exceedances, ends = run_stints(screen, runtime, stints)
            tally.exceedances[which] += exceedances
            tally.permutations[which], tally.ended[which] = ends, exceedances == needed
            behind = (exceedances < needed) & (ends < stops)
            which, stops, enough = which[behind], stops[behind], enough[behind]


def called(pvalues: Floats, per_call: float) -> NDArray[np.bool_]:
    """Benjamini-Hochberg's calls, given a table's smallest p-values and alpha over its tests."""
    cuts = per_call * np.arange(1, len(pvalues) + 1)
    return pvalues <= cuts[np.sort(pvalues) <= cuts].max(initial=0)


def _next_round(
    schedule: Schedule, tally: Tally, n_tested: Codes, n_rows: int
) -> tuple[Indices, Codes, Codes]:
    """Choose the tests that need more permutations, how far each goes, and what would end it."""
    pvalues, per_call = tally.pvalues(), schedule.alpha / max(1, n_tested.sum())
    n_calls = np.count_nonzero(called(pvalues, per_call))
    excess = pvalues / (per_call * (n_calls + 1))
    enough = np.full(len(pvalues), _ENOUGH[0])
    for count in _ENOUGH[1 : _ENOUGH.index(schedule.precision.fewest) + 1]:
        enough[hopeless(np.array(count), excess)] = count
    enough = np.minimum(enough, schedule.precision.most + n_calls)

    # Once all of these are under a share of alpha, Benjamini-Hochberg calls them all.
    short = np.flatnonzero(tally.exceedances < enough)
    groups = tally.tests[short] % len(n_tested)
    in_run = len(short) / max(1, n_tested.sum() + schedule.n_tests - n_rows)
    in_group = np.bincount(groups)[groups] / n_tested[groups]
    goal = schedule.alpha * np.minimum(
        in_run / schedule.precision.margin, in_group / _COARSE.margin
    )
    found, done = tally.exceedances[short], tally.permutations[short]
    going = (pvalues[short] > goal) & (done < MAX_PERMUTATIONS)
    # A test that has had exceedances will have more.
    stops = np.minimum(2 * found + 1, enough[short]) / goal
    stops = stops.clip(_LEAST_GROWTH * done, _MOST_GROWTH * done).clip(None, MAX_PERMUTATIONS)
    return short[going], np.ceil(stops[going]).astype(np.int64), enough[short[going]]
