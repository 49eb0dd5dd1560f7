"""Permutation p-values, from a fixed count or sequentially (Besag and Clifford 1991).

Features retire only at fixed checkpoints, so a table depends on neither batches nor workers.
"""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gpudiff._core.arrays import spans
from gpudiff._core.fdr import Floats, benjamini_hochberg
from gpudiff._core.runtime import Runtime
from gpudiff.backends import Backend, to_host
from gpudiff.backends.shuffle import MAX_PERMUTATIONS
from gpudiff.expression import shares
from gpudiff.expression.blocks import Block, Scan
from gpudiff.study.matrix import Indices, Matrix

ENOUGH_EXCEEDANCES = 20
_FIRST_CHECKPOINT = 128
_SURVEY_CHECKPOINT = 1024
_LABEL_COST = 8  # Labelling a sample takes about as long as this many steps of a walk.


@dataclass(frozen=True)
class Schedule:
    """How many permutations to run."""

    fixed: int | None
    """None for the sequential scheme."""
    median_over: int
    alpha: float

    @property
    def surveyed(self) -> int:
        """How far the first visit to a block goes, since it needs nothing from other blocks."""
        most = max(_SURVEY_CHECKPOINT, self.median_over)
        return most if self.fixed is None else min(self.fixed, most)


@dataclass
class Tally:
    """The state of some features' tests."""

    exceedances: NDArray[np.int64]
    permutations: NDArray[np.int64]
    enumerated: NDArray[np.int64]

    def add(self, which: Indices, exceedances: NDArray[np.int64], reached: int) -> None:
        self.exceedances[which] += exceedances
        ways = self.enumerated[which]
        self.permutations[which] = np.where(ways > 0, np.minimum(ways, reached), reached)

    def unfinished(self, which: Indices, schedule: Schedule) -> Indices:
        """Keep the features that need more permutations, going by their own counts alone."""
        ways = self.enumerated[which]
        undecided = (self.exceedances[which] < ENOUGH_EXCEEDANCES) | (schedule.fixed is not None)
        return which[np.where(ways > 0, self.permutations[which] < ways, undecided)]

    def pvalues(self) -> Floats:
        """The real labelling counts too. An enumeration already holds it."""
        extra = self.enumerated == 0
        pvalues = np.maximum(self.exceedances + extra, 1) / np.maximum(self.permutations + extra, 1)
        return np.where(self.permutations > 0, pvalues, np.nan)


def run_tests(scan: Scan, schedule: Schedule, runtime: Runtime) -> pd.DataFrame:
    """Score and test every feature. `note` holds positions in `blocks.NOTES`."""
    features = np.arange(len(scan.study.matrix.features))
    blocks = scan.blocks(features, runtime.workers.capacity, schedule.median_over)
    tasks = ((scan.carry(block), schedule) for block in blocks)
    columns: dict[str, NDArray[np.generic]] = {}
    parts = runtime.map(_survey, scan.shared, tasks, "Scoring features", len(blocks))
    for block, part in zip(blocks, parts, strict=True):
        for name, values in part.items():
            if name not in columns:
                columns[name] = np.empty(len(features), values.dtype)
            columns[name][block] = values
    table = pd.DataFrame(columns)
    tally = Tally(*(table.pop(name).to_numpy(copy=True) for name in Tally.__annotations__))
    _continue(scan, schedule, runtime, tally, features[table["note"] == 0])
    return table.assign(pvalue=tally.pvalues(), permutations=tally.permutations)


def _survey(
    scan: Scan, backend: Backend, task: tuple[Indices | Matrix, Schedule]
) -> dict[str, NDArray[np.generic]]:
    """Score and describe a block, and run its first permutations."""
    features, schedule = task
    block = Block(scan, backend, features)
    tally = Tally(0 * block.enumerated, 0 * block.enumerated, block.enumerated)
    medians = np.full(len(block.notes), np.nan)
    active, done = np.flatnonzero(block.notes == 0), 0
    if len(active) and schedule.surveyed:
        first = min(schedule.surveyed, max(_FIRST_CHECKPOINT, schedule.median_over))
        null, exceedances = block.null(active, first, schedule.median_over)
        medians[active] = null.medians(schedule.median_over)
        if exceedances is not None:
            tally.add(active, exceedances, done := first)
    while done < schedule.surveyed and len(active := tally.unfinished(active, schedule)):
        stop = max(2 * done, _FIRST_CHECKPOINT) if schedule.fixed is None else schedule.surveyed
        tally.add(active, block.exceedances(active, slice(done, stop)), done := stop)
    described = shares.describe(block.rows) if scan.slots.n_groups == 2 else {}
    measured = {"score": block.scores} | {name: to_host(x) for name, x in described.items()}
    return {
        **{name: np.where(block.notes == 0, x, np.nan) for name, x in measured.items()},
        **vars(tally),
        "null_median": medians,
        "note": block.notes,
    }


def _continue(
    scan: Scan, schedule: Schedule, runtime: Runtime, tally: Tally, active: Indices
) -> None:
    """Run the remaining permutations, doubling their number at each checkpoint."""
    limit = schedule.fixed
    if limit is None:
        # Enough for a lone true feature to reach a tenth of alpha.
        limit = math.ceil(min(10 * len(active) / schedule.alpha, MAX_PERMUTATIONS))
    done = schedule.surveyed
    smallest_settled = 0.0
    while len(active := tally.unfinished(active, schedule)):
        drawn = tally.enumerated[active] == 0
        if done >= limit:
            active = active[~drawn]
        elif schedule.fixed is None:
            pvalues = tally.pvalues()
            settled = drawn & (benjamini_hochberg(pvalues)[active] < schedule.alpha / 10)
            if settled.any() and not smallest_settled:
                smallest_settled = pvalues[active[settled]].min()
            # A doubling can halve a p-value, which must not overtake those that settled first.
            active = active[~(settled | (drawn & (pvalues[active] < 2 * smallest_settled)))]
        if len(active) == 0:
            break
        stop = schedule.fixed or (min(2 * done, limit) if done < limit else 2 * done)
        _permute(scan, runtime, tally, active, slice(done, stop))
        done = stop


def _permute(
    scan: Scan, runtime: Runtime, tally: Tally, features: Indices, permutations: slice
) -> None:
    """Spread one round over the workers, by features and, where those are few, by permutations."""
    workers = runtime.workers
    blocks = scan.blocks(features, workers.capacity)
    count = permutations.stop - permutations.start
    rounds = []
    for block in blocks:
        steps = int(scan.widths(block).sum()) * scan.effort + _LABEL_COST * len(scan.slots.labels)
        size = min(workers.capacity.steps // steps, count // math.ceil(workers.count / len(blocks)))
        size = math.ceil(max(size, 1) / 256) * 256
        rounds.append(range(permutations.start, permutations.stop, size))
    scan.study.matrix.expect(features)
    tasks = (
        (carried, part)
        for carried, starts in zip(map(scan.carry, blocks), rounds, strict=True)
        for part in spans(starts.stop, starts.step, starts.start)
    )
    owners = (block for block, starts in zip(blocks, rounds, strict=True) for _ in starts)
    label = f"Permutations to {permutations.stop:,}"
    found = runtime.map(_count, scan.shared, tasks, label, sum(map(len, rounds)))
    for block, exceedances in zip(owners, found, strict=True):
        tally.add(block, exceedances, permutations.stop)


def _count(scan: Scan, backend: Backend, task: tuple[Indices | Matrix, slice]) -> NDArray[np.int64]:
    features, permutations = task
    block = Block(scan, backend, features)
    return block.exceedances(np.arange(len(block.notes)), permutations)
