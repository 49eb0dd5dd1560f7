"""Spend labellings on the null until the number of calls is settled, or the budget is spent."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

from gpudiff._core.arrays import Array, spans
from gpudiff._core.runtime import Runtime
from gpudiff.backends import Backend, to_host
from gpudiff.correlation.models.method import Method
from gpudiff.correlation.null.labellings import Labellings
from gpudiff.correlation.null.pool import Labels
from gpudiff.correlation.null.sampling import Batch, SampledPasses, WholePasses
from gpudiff.correlation.null.significance import Estimates, NullCounts
from gpudiff.correlation.null.thresholds import Thresholds
from gpudiff.correlation.pairs.formulas import total
from gpudiff.correlation.pairs.grid import Histogram
from gpudiff.correlation.pairs.passes import Pairs
from gpudiff.correlation.pairs.regions import Region

_BUDGET = 20  # Batches, at alpha = 0.05 or more. A lone pair needs 1 / alpha passes.
_MOST_PASSES = 512  # The same, where the pairs are so few that a batch is many passes.
_USUAL_ALPHA = 0.05
_LOOK_EVERY = 4  # Batches between looks at whether the answer is settled.
_LONGEST_TASK = 4  # Times a device's capacity: about a second.


class Goal(NamedTuple):
    """What "auto" works towards."""

    alpha: float
    n_contrasts: int
    """How many share the table, and so the false discovery rate."""


@dataclass(frozen=True)
class _Job:
    pairs: Pairs
    thresholds: Thresholds


def count_null(
    pairs: Pairs,
    method: Method,
    observed: Histogram,
    permutations: int | None,
    goal: Goal,
    seed: int,
    runtime: Runtime,
) -> NullCounts:
    """Estimate how many pairs reach each real score when the labels mean nothing."""
    job = _Job(replace(pairs, bins=method.null_bins), Thresholds.of(method, observed))
    plan = _plan(job.pairs, permutations, goal.alpha, seed)
    enumerated = isinstance(plan, WholePasses) and plan.labellings.enumerated
    null = NullCounts(job.thresholds.called, enumerated)
    may_stop = isinstance(plan, SampledPasses)
    # Pairs that lack values cost more, and get the rest of the batches only if a call needs them.
    affordable = _budget(goal.alpha) / pairs.cost
    # Workers may run ahead of a look, but what they add past a stop is dropped.
    at_once = max(_LOOK_EVERY, runtime.workers.count) if may_stop else plan.count
    for numbers in spans(plan.count, at_once):
        for estimates in _estimates(job, plan, numbers, runtime):
            null = null.adding(estimates)
            if may_stop and null.n_estimates % _LOOK_EVERY == 0:
                spent = null.n_estimates >= affordable and null.has_enough_passes(*goal)
                if spent or null.is_settled(*goal):
                    return null
    return null


def _budget(alpha: float) -> int:
    return math.ceil(_BUDGET * max(1, _USUAL_ALPHA / alpha))


def _plan(
    pairs: Pairs, permutations: int | None, alpha: float, seed: int
) -> WholePasses | SampledPasses:
    slots = pairs.pool.slots
    if permutations is not None:
        return WholePasses(pairs, Labellings.plan(slots, seed, permutations))
    count = _budget(alpha)
    sampled = SampledPasses.plan(pairs, seed, count, _MOST_PASSES * count // _BUDGET)
    every = Labellings.plan(slots, seed, math.ceil(sampled.count * sampled.size * sampled.share))
    return WholePasses(pairs, every) if every.enumerated else sampled


def _estimates(
    job: _Job, plan: WholePasses | SampledPasses, numbers: slice, runtime: Runtime
) -> Iterator[Estimates]:
    """Reduce some batches: each in one task, or in blocks if that would leave workers idle."""
    workers, count = runtime.workers, numbers.stop - numbers.start
    batches = plan.batches(numbers, runtime.backend)
    longest = _LONGEST_TASK * workers.capacity.products * min(1, count / workers.count)
    if plan.work <= longest:
        label = f"Permuting pairs, batches {numbers.start + 1}-{numbers.stop} of {plan.count}"
        yield from runtime.map(_reduce_batch, job, batches, label, count)
        return
    xp = runtime.backend.xp
    count_block = _count_block if workers is runtime.local.workers else _count_for_client
    for number, batch in enumerate(batches, numbers.start + 1):
        side = job.pairs.block_side(runtime, batch.passes)
        tasks = [
            (row, scale, block)
            for row in spans(len(batch.labels), 1)
            for region, scale in zip(batch.regions, batch.scales, strict=True)
            for block in region.of_labellings(row).blocks(side)
        ]
        label = f"Permuting pairs, batch {number} of {plan.count}"
        blocks = ((batch.labels[row], block) for row, _, block in tasks)
        counts = xp.zeros((len(batch.labels), job.pairs.bins.count), dtype=xp.float64)
        parts = runtime.map(count_block, job, blocks, label, len(tasks))
        for (row, scale, _), part in zip(tasks, parts, strict=True):
            counts[row, :] += scale * runtime.backend.asarray(part, xp.float64)
        yield _reduced(job, batch, counts, runtime.backend)


def _count_block(job: _Job, backend: Backend, task: tuple[Labels, Region]) -> Array:
    return job.pairs.count(*task, backend)


def _count_for_client(job: _Job, backend: Backend, task: tuple[Labels, Region]) -> Array:
    return to_host(_count_block(job, backend, task))


def _reduce_batch(job: _Job, backend: Backend, batch: Batch) -> Estimates:
    xp = backend.xp
    counts = total(
        xp.astype(job.pairs.count(batch.labels, region, backend), xp.float64) * scale
        for region, scale in zip(batch.regions, batch.scales, strict=True)
    )
    return _reduced(job, batch, counts, backend)


def _reduced(job: _Job, batch: Batch, counts: Array, backend: Backend) -> Estimates:
    reached = job.thresholds.reached(counts, batch.weights, max(batch.scales), backend)
    passes = batch.passes * job.thresholds.share_tested(counts, backend.xp)
    return Estimates(reached, len(batch.labels), passes)
