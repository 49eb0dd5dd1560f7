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
from gpudiff.correlation.measures import MEASURES, Measure, sparcc, ties
from gpudiff.correlation.null.shifts import Shifts
from gpudiff.correlation.pairs.formulas import MIN_SAMPLES
from gpudiff.correlation.pairs.grouping import split_groups
from gpudiff.study import Design, Matrix, Study
from gpudiff.study.matrix import Indices


@dataclass(frozen=True)
class Aligned:
    """The features that take part, ready for any labelling."""

    values: Array
    """(features, samples) float32. For a ranked measure without covariates, the pooled ranks."""
    features: Indices
    """Each row's number, through `data` and then `other`."""
    tied: NDArray[np.bool_]
    """Whether a row has so many ties that covariates must come out after its transform."""
    uneven: NDArray[np.bool_]
    """Whether a row has far more ties in one group."""
    skipped: dict[int, str]
    gaps: bool


@dataclass(frozen=True)
class _Job:
    matrices: list[Matrix]
    design: Design
    shifts: Shifts
    measure: str


def align(study: Study, shifts: Shifts, measure: str, needed: Indices, runtime: Runtime) -> Aligned:
    """Read and prepare the needed features."""
    n_samples = len(study.matrix.samples)
    check_fits(
        8 * len(needed) * n_samples,
        f"Correlating {len(needed):,} features in {n_samples:,} samples",
        "Keep fewer features, such as the most variable.",
    )
    matrices = [m for m in (study.matrix, study.other) if m is not None]
    offset = len(study.matrix.features)
    size = max(1, runtime.backend.capacity.entries // n_samples)
    tasks = [
        (which, rows[part])
        for which, rows in enumerate([needed[needed < offset], needed[needed >= offset] - offset])
        for part in spans(len(rows), size)
    ]
    job = _Job(matrices, study.design, shifts, measure)
    parts = list(runtime.local.map(_align_block, job, tasks, "Preparing features", len(tasks)))
    values, *flags = zip(*parts, strict=True)
    kept, tied, uneven, reasons = map(np.concatenate, flags)
    xp = runtime.backend.xp
    gaps = any(xp.any(xp.isnan(block)) for block in values)
    skipped = dict(zip(needed[reasons != ""].tolist(), reasons[reasons != ""], strict=True))
    return Aligned(xp.concat(values), needed[kept], tied[kept], uneven[kept], skipped, gaps)


def _align_block(job: _Job, backend: Backend, task: tuple[int, Indices]) -> tuple[Array, ...]:
    """Return the kept rows, and each row's kept, tied and uneven flags and reason to skip."""
    xp, design, measure = backend.xp, job.design, MEASURES[job.measure]
    values = job.matrices[task[0]].dense(task[1], backend)
    raw = split_groups(values, design.labels, backend)
    if measure.compositional:
        values = sparcc.log_counts(values)
    unexplained, tied = None, np.zeros(values.shape[0], dtype=bool)
    if design.covariates is not None:
        covariates = (backend.asarray(design.covariates[design.members(g)]) for g in (0, 1))
        unexplained = [residuals(*both) for both in zip(raw, covariates, strict=True)]
        # Each labelling fits its own groups' slopes. This only keeps the shift clear of them.
        adjusted = residuals(values, backend.asarray(np.c_[design.covariates, design.labels]))
        if measure.robust:
            tied = ties.are_heavy(raw[0]) | ties.are_heavy(raw[1])
        values = xp.where(backend.asarray(tied)[:, None], values, adjusted)
    reasons, kept = _screen(raw, unexplained, design, keep_sparse=not measure.compositional)
    values = job.shifts.apply(values, measure.robust, backend)
    if not kept.all():
        values = xp.take(values, backend.asarray(np.flatnonzero(kept)), axis=0)
    if kept.any():
        values = _for_float32(values, measure, design)
    uneven = ties.are_uneven(raw) & (reasons == "") & (not measure.compositional)
    return xp.astype(values, xp.float32), kept, tied, uneven, reasons


def _for_float32(values: Array, measure: Measure, design: Design) -> Array:
    xp = array_namespace(values)
    if measure.ranked and design.covariates is None:
        return midranks(values)
    return values if measure.compositional else values / row_means(xp.abs(values))


def _screen(
    raw: list[Array], unexplained: list[Array] | None, design: Design, keep_sparse: bool
) -> tuple[NDArray[np.object_], NDArray[np.bool_]]:
    """Return why each feature cannot be tested, if so, and whether it stays in the matrix."""
    minimum = MIN_SAMPLES + (0 if design.covariates is None else design.covariates.shape[1])
    reasons = np.full(raw[0].shape[0], "", dtype=object)
    stays = np.zeros(len(reasons), dtype=bool)
    for group in 1, 0:
        name = f"group {str(design.names[group])!r}"
        if unexplained is not None:
            reasons[~_varies(unexplained[group])] = f"explained by the covariates in {name}"
        constant = ~_varies(raw[group])
        reasons[constant] = f"constant in {name}"
        few = to_host(count_present(raw[group])) < minimum
        reasons[few] = f"fewer than {minimum} values in {name}"
        if keep_sparse and constant.any():
            # A mostly zero feature is constant in a group by chance. Permuted labels must be able
            # to test it, as the real ones test its like, or the null would lack such pairs.
            rest = raw[1 - group]
            alike = to_host(row_medians(rest) == row_medians(raw[group]))[:, 0]
            stays |= constant & ~few & alike & _varies(rest)
    return reasons, stays | (reasons == "")


def _varies(x: Array) -> NDArray[np.bool_]:
    xp = array_namespace(x)
    missing = xp.isnan(x)
    highs, lows = (
        (xp.where(missing, v, x) for v in (-xp.inf, xp.inf)) if xp.any(missing) else (x, x)
    )
    return to_host(xp.max(highs, axis=1) > xp.min(lows, axis=1))
