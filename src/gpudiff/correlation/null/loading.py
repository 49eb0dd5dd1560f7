"""Prepare the matrix once, so that its samples can swap groups, and find what is untestable."""

from dataclasses import dataclass

import numpy as np
from array_api_compat import array_namespace
from numpy.typing import NDArray

from gpudiff._core.arrays import (
    Array,
    count_present,
    midranks,
    residuals,
    row_means,
    row_medians,
    spans,
)
from gpudiff._core.memory import check_fits
from gpudiff._core.runtime import Runtime
from gpudiff.backends import Backend, to_host
from gpudiff.backends.shuffle import EXACT_IN_FLOAT32
from gpudiff.correlation.measures import MEASURES, Measure, sparcc, ties
from gpudiff.correlation.null.pool import Pool
from gpudiff.correlation.null.shifts import Shifts
from gpudiff.correlation.pairs.formulas import MIN_SAMPLES
from gpudiff.errors import InputError
from gpudiff.preparation.depth.correlation import too_rare
from gpudiff.study import Design, Matrix, Study
from gpudiff.study.covariates import adjusting_covariates
from gpudiff.study.labellings import Slots
from gpudiff.study.matrix import Indices
from gpudiff.study.opening import ranks_by_name

_BYTES_PER_VALUE = 16  # The pool, its blocks, and the real groups' margins, all in float32.


@dataclass(frozen=True)
class _Job:
    matrices: list[Matrix]
    design: Design
    groups: Indices
    shifts: Shifts
    measure: str


def pool_samples(
    study: Study,
    measure: str,
    seed: int,
    runtime: Runtime,
    needed: Indices | None = None,
    by_name: bool = True,
) -> Pool:
    """Read and prepare some features, numbered through `data` and then `other`, or all of them.

    The samples, the groups and (if `by_name`) the features are put in orders that the input's
    cannot change, so that neither can it change any later step.
    """
    _check_request(study, measure)
    compositional = MEASURES[measure].compositional is not None
    rare = {} if compositional else too_rare(study, runtime.backend)
    groups = Slots.of(study.design).drawn
    study = study.select(study.design.order, groups.tolist())
    matrices = [m for m in (study.matrix, study.other) if m is not None]
    offset, n_samples = len(study.matrix.features), len(study.matrix.samples)
    if needed is None or compositional:
        needed = np.arange(sum(len(matrix.features) for matrix in matrices))
    skipped = {number: rare[number] for number in needed.tolist() if number in rare}
    if len(needed := np.setdiff1d(needed, list(skipped)).astype(np.intp)) == 0:
        raise nothing_to_test(skipped)
    check_fits(
        _BYTES_PER_VALUE * len(needed) * n_samples,
        f"Correlating {len(needed):,} features in {n_samples:,} samples",
        "Keep fewer features, such as the most variable.",
    )
    size = max(1, runtime.backend.capacity.entries // n_samples)
    tasks = [
        (which, rows[part])
        for which, rows in enumerate([needed[needed < offset], needed[needed >= offset] - offset])
        for part in spans(len(rows), size)
    ]
    slots = Slots.of(study.design)
    job = _Job(matrices, study.design, groups, Shifts.of(slots, seed), measure)
    parts = list(runtime.local.map(_prepare_block, job, tasks, "Preparing features", len(tasks)))
    blocks, *flags = zip(*parts, strict=True)
    kept, tied, uneven, reasons = map(np.concatenate, flags)
    if compositional and kept.sum() < sparcc.MIN_FEATURES:
        raise InputError(f"SparCC needs {sparcc.MIN_FEATURES} features that vary in every group.")
    skipped |= zip(needed[reasons != ""].tolist(), reasons[reasons != ""], strict=True)
    skipped = dict(sorted(skipped.items()))
    xp, order = runtime.backend.xp, np.arange(kept.sum())
    if by_name:
        ranks = [ranks_by_name(m.features) + i * offset for i, m in enumerate(matrices)]
        order = np.argsort(np.concatenate(ranks)[needed[kept]])
    values = xp.take(xp.concat(blocks), runtime.backend.asarray(order), axis=0)
    features, tied, uneven = (x[kept][order] for x in (needed, tied, uneven))
    return Pool(values, features, tied, uneven, skipped, study.design, groups, slots, measure)


def nothing_to_test(skipped: dict[int, str]) -> InputError:
    """The error for a study that leaves no pair."""
    reason = next(iter(skipped.values()), "too few samples shared with the others")
    return InputError(f"No pair can be tested. The first unusable feature's reason: {reason}.")


def _check_request(study: Study, measure: str) -> None:
    design = study.design
    if len(design.labels) > (limit := EXACT_IN_FLOAT32 // 2):  # Mid-ranks come in halves.
        raise InputError(f"There are {len(design.labels):,} samples, and the limit is {limit:,}.")
    if design.covariates is not None:
        needed = MIN_SAMPLES + design.covariates.shape[1]
        if design.sizes.min() < needed:
            raise InputError(
                f"With these covariates each group needs {needed} samples, and "
                f"{str(design.names[design.sizes.argmin()])!r} has {design.sizes.min()}."
            )
        adjusting_covariates(design, None)  # It refuses covariates that determine the group.
    if not MEASURES[measure].compositional:
        return
    if study.other is not None:
        raise InputError(
            "SparCC treats one matrix as one composition, so it cannot take other. If the two "
            "share their totals, stack them and choose the pairs with pairs."
        )
    if (n_features := len(study.matrix.features)) > sparcc.MAX_FEATURES:
        raise InputError(
            f"SparCC needs the whole correlation matrix, so its limit is {sparcc.MAX_FEATURES:,} "
            f"features, and data has {n_features:,}. Drop the rarest features."
        )


def _prepare_block(job: _Job, backend: Backend, task: tuple[int, Indices]) -> tuple[Array, ...]:
    """Return the kept rows, and each row's kept, tied and uneven flags and reason to skip."""
    xp, design, measure = backend.xp, job.design, MEASURES[job.measure]
    values = job.matrices[task[0]].dense(task[1], backend)
    members = [design.members(group) for group in range(len(design.names))]
    raw = [xp.take(values, backend.asarray(samples), axis=1) for samples in members]
    if measure.compositional:
        values = sparcc.log_counts(values)
    unexplained, tied = None, np.zeros(values.shape[0], dtype=bool)
    if measure.follows_tails or (measure.robust and design.covariates is not None):
        tied = np.any([ties.are_heavy(x) for x in raw], axis=0)
    if design.covariates is not None:
        covariates = (backend.asarray(design.covariates[samples]) for samples in members)
        unexplained = [residuals(*both) for both in zip(raw, covariates, strict=True)]
        # Each labelling fits its own groups' slopes. This only keeps the shift clear of them.
        indicators = np.eye(len(members))[design.labels, 1:]
        adjusted = residuals(values, backend.asarray(np.c_[design.covariates, indicators]))
        values = xp.where(backend.asarray(tied & measure.robust)[:, None], values, adjusted)
    reasons = _reasons_to_skip(raw, unexplained, job)
    kept, uneven = reasons == "", np.zeros_like(tied)
    if not measure.compositional:
        uneven = ties.are_uneven(raw) & kept
        kept |= _constant_by_chance(raw, _fewest_values(design))
    values = job.shifts.apply(values, measure.robust, backend)
    if not kept.all():
        values = xp.take(values, backend.asarray(np.flatnonzero(kept)), axis=0)
    if kept.any():
        values = _for_float32(values, measure, design)
    return xp.astype(values, xp.float32), kept, tied, uneven, reasons


def _for_float32(values: Array, measure: Measure, design: Design) -> Array:
    xp = array_namespace(values)
    if measure.ranked and design.covariates is None:
        return midranks(values)
    return values if measure.compositional else values / row_means(xp.abs(values))


def _fewest_values(design: Design) -> int:
    return MIN_SAMPLES + (0 if design.covariates is None else design.covariates.shape[1])


def _reasons_to_skip(
    raw: list[Array], unexplained: list[Array] | None, job: _Job
) -> NDArray[np.object_]:
    """Say why each feature cannot be tested, if so, naming the user's first such group."""
    minimum = _fewest_values(job.design)
    reasons = np.full(raw[0].shape[0], "", dtype=object)
    for group in np.argsort(-job.groups):
        name = f"group {str(job.design.names[group])!r}"
        if unexplained is not None:
            reasons[~_varies(unexplained[group])] = f"explained by the covariates in {name}"
        reasons[~_varies(raw[group])] = f"constant in {name}"
        few = to_host(count_present(raw[group])) < minimum
        reasons[few] = f"fewer than {minimum} values in {name}"
    return reasons


def _constant_by_chance(raw: list[Array], minimum: int) -> NDArray[np.bool_]:
    """Find the mostly zero features that happen to be all zero in a group.

    Permuted labels must be able to test them, as the real ones test their like, or the null would
    lack such pairs.
    """
    found = np.zeros(raw[0].shape[0], dtype=bool)
    for own, rest in ties.each_with_rest(raw):
        if (constant := ~_varies(own)).any():
            alike = (row_medians(rest) == row_medians(own))[:, 0]
            enough = count_present(own) >= minimum
            found |= constant & to_host(alike & enough) & _varies(rest)
    return found


def _varies(x: Array) -> NDArray[np.bool_]:
    xp = array_namespace(x)
    missing = xp.isnan(x)
    highs, lows = (
        (xp.where(missing, v, x) for v in (-xp.inf, xp.inf)) if xp.any(missing) else (x, x)
    )
    return to_host(xp.max(highs, axis=1) > xp.min(lows, axis=1))
