"""Permutation p-values, from a fixed count or sequentially (Besag and Clifford 1991).

Features retire only at fixed checkpoints, so a table depends on neither batches nor workers.
"""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from array_api_compat import array_namespace
from numpy.typing import NDArray

from gpudiff._core.arrays import Array, spans
from gpudiff._core.fdr import Floats, benjamini_hochberg, hopeless
from gpudiff._core.runtime import Runtime
from gpudiff.backends import Backend, to_host
from gpudiff.backends.shuffle import MAX_PERMUTATIONS
from gpudiff.expression.blocks import Block
from gpudiff.expression.description import describe, one_value_dominates
from gpudiff.expression.own_draws import OwnDraws
from gpudiff.expression.pooled.units import UnitBlock
from gpudiff.expression.scan import KNOTS, LABEL_COST, Scan
from gpudiff.expression.tail import estimate_pvalues, with_far_tails
from gpudiff.study.matrix import Indices, Matrix

ENOUGH_EXCEEDANCES = 20
"""These give a p-value to about 22%."""
SAFETY = 10
"""A feature is safely called once its q-value is this many times smaller than alpha."""
_FIRST_CHECKPOINT = 128  # Five null features in six retire here.
_SURVEY_CHECKPOINT = 1024  # One null feature in 50 outlasts these, and must be read again.
_WHOLE_BATCH = 256  # A multiple of this many permutations leaves no device's lane idle.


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
    """The state of some features' tests, on the host or on a device."""

    exceedances: Array
    permutations: Array
    enumerated: Array

    def add(self, going: Array, exceedances: Array, reached: int) -> None:
        xp = array_namespace(going)
        self.exceedances = self.exceedances + xp.where(going, exceedances, 0)
        done = xp.where(self.enumerated > 0, xp.minimum(self.enumerated, reached), reached)
        self.permutations = xp.where(going, done, self.permutations)

    def unfinished(self, schedule: Schedule) -> Array:
        """Flag the features that need more permutations, going by their own counts alone."""
        undecided = (self.exceedances < ENOUGH_EXCEEDANCES) | (schedule.fixed is not None)
        listed = self.enumerated > 0
        return (listed & (self.permutations < self.enumerated)) | (~listed & undecided)

    def pvalues(self) -> Floats:
        """The real labelling counts too. An enumeration already holds it."""
        extra = self.enumerated == 0
        pvalues = np.maximum(self.exceedances + extra, 1) / np.maximum(self.permutations + extra, 1)
        return np.where(self.permutations > 0, pvalues, np.nan)


def run_tests(scan: Scan, schedule: Schedule, runtime: Runtime) -> pd.DataFrame:
    """Score, describe and test every feature. `untested` holds places in `blocks.UNTESTED`."""
    features = np.arange(len(scan.study.matrix.features))
    blocks = scan.blocks(features, runtime.workers.capacity, schedule.median_over)
    tasks = ((scan.carry(block), schedule) for block in blocks)
    columns: dict[str, NDArray[Any]] = {}
    parts = runtime.map(_survey, scan.shared, tasks, "Scoring features", len(blocks))
    for block, part in zip(blocks, parts, strict=True):
        for name, values in part.items():
            if name not in columns:
                columns[name] = np.empty(len(features), values.dtype)
            columns[name][block] = values
    tally = Tally(*(columns.pop(name) for name in Tally.__annotations__))
    own_draws = OwnDraws.of(scan, columns) if schedule.fixed is None else None
    _continue(scan, schedule, runtime, tally, columns["untested"] == 0, own_draws)
    pvalues, estimated = tally.pvalues(), np.zeros(len(features), dtype=bool)
    if schedule.fixed is None:
        called = benjamini_hochberg(pvalues) <= schedule.alpha
        counts = tally.exceedances, tally.permutations
        estimate = partial(estimate_pvalues, scan, runtime=runtime)
        drawn = tally.enumerated == 0
        pvalues, estimated = with_far_tails(estimate, pvalues, *counts, called & drawn)
    tested = {"pvalue": pvalues, "estimated": estimated, "permutations": tally.permutations}
    return pd.DataFrame(columns | tested)


def _block(scan: Scan, backend: Backend, features: Indices | Matrix) -> Block:
    return (UnitBlock if scan.by_unit else Block)(scan, backend, features)


def _survey(
    scan: Scan, backend: Backend, task: tuple[Indices | Matrix, Schedule]
) -> dict[str, NDArray[np.generic]]:
    """Score and describe a block, and run its first permutations with no word from the host."""
    features, schedule = task
    block, xp = _block(scan, backend, features), backend.xp
    ways = backend.asarray(block.enumerated)
    tally, going = Tally(xp.zeros_like(ways), xp.zeros_like(ways), ways), block.thresholds < xp.inf
    medians, done = np.full(len(block.scores), np.nan), 0
    if schedule.surveyed:
        first = min(schedule.surveyed, max(_FIRST_CHECKPOINT, schedule.median_over))
        null, exceedances = block.null(first, schedule.median_over)
        if exceedances is not None:
            tally.add(going, exceedances, done := first)
    while done < schedule.surveyed:
        going = going & tally.unfinished(schedule)
        stop = max(2 * done, _FIRST_CHECKPOINT) if schedule.fixed is None else schedule.surveyed
        tally.add(going, block.exceedances(slice(done, stop), going), done := stop)
    if schedule.surveyed:
        medians = null.medians(schedule.median_over)
    measured = {"score": block.scores, "null_median": medians}
    return {
        **{name: np.where(block.untested, np.nan, x) for name, x in measured.items()},
        **({} if scan.model.predictor is None else describe(block)),
        **{name: to_host(x) for name, x in vars(tally).items()},
        "untested": block.untested,
        "leading": block.leading,
        "dominated": one_value_dominates(block),
    }


def _continue(
    scan: Scan,
    schedule: Schedule,
    runtime: Runtime,
    tally: Tally,
    going: NDArray[np.bool_],
    own_draws: OwnDraws | None,
) -> None:
    """Run the remaining permutations, doubling their number at each checkpoint."""
    limit = schedule.fixed
    if limit is None:  # Enough for a lone true feature to be safely called.
        limit = math.ceil(min(SAFETY * going.sum() / schedule.alpha, MAX_PERMUTATIONS))
    done, drawn = schedule.surveyed, tally.enumerated == 0
    while True:
        going = going & tally.unfinished(schedule)
        if done >= limit:
            going &= ~drawn & (limit > 0)
        elif schedule.fixed is None:
            going &= ~(drawn & _settled(tally, schedule.alpha))
        if not going.any():
            return
        stop = schedule.fixed or (min(2 * done, limit) if done < limit else 2 * done)
        if own_draws and drawn[going].all() and own_draws.are_quicker(going):
            found = own_draws.exceedances(runtime, going, slice(done, stop))
        else:
            found = _permute(scan, runtime, going, slice(done, stop))
        tally.add(going, found, done := stop)


def _settled(tally: Tally, alpha: float) -> NDArray[np.bool_]:
    """Flag the features that are safely called, and those that surely will not be."""
    excess = benjamini_hochberg(tally.pvalues()) / alpha
    return (excess < 1 / SAFETY) | hopeless(tally.exceedances, excess)


def _permute(
    scan: Scan, runtime: Runtime, going: NDArray[np.bool_], permutations: slice
) -> NDArray[np.int64]:
    """Spread one round over the workers, by features and, where those are few, by permutations."""
    workers, features = runtime.workers, np.flatnonzero(going)
    blocks = scan.blocks(features, workers.capacity)
    count = permutations.stop - permutations.start
    labelling = LABEL_COST * len(scan.model.labels) * (scan.model.slots.n_groups - 1)
    rounds = []
    for block in blocks:
        steps = int(scan.widths(block).sum()) * scan.effort + labelling
        if scan.by_unit:
            steps = (len(block) * scan.effort + 1) * KNOTS * len(scan.model.slots.labels)
        size = min(workers.capacity.steps // steps, count // math.ceil(workers.count / len(blocks)))
        size = math.ceil(max(size, 1) / _WHOLE_BATCH) * _WHOLE_BATCH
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
    exceedances = np.zeros(len(going), dtype=np.int64)
    for block, part in zip(owners, found, strict=True):
        exceedances[block] += part
    return exceedances


def _count(scan: Scan, backend: Backend, task: tuple[Indices | Matrix, slice]) -> NDArray[np.int64]:
    features, permutations = task
    return to_host(_block(scan, backend, features).exceedances(permutations))
