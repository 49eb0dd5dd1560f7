"""Refuse raw counts whose sequencing depth differs between the groups."""

import numpy as np

from gpudiff._core.arrays import spans, zero_missing
from gpudiff._core.runtime import Runtime
from gpudiff.backends import Backend, to_host
from gpudiff.errors import InputError
from gpudiff.study import Inputs, Study
from gpudiff.study.covariates import centre_within

_MIN_FEATURES = 100


def allow_for_depth(
    study: Study, inputs: Inputs, analysis: str, runtime: Runtime
) -> tuple[Study, list[str]]:
    """Return the study as it should be tested, and notes on what was done to it."""
    plain = study.design.levels is None and study.reference is None
    if inputs.check_depth and analysis == "expression" and plain:
        check_equal_depth(study, runtime.backend)
    return study, []


def check_equal_depth(study: Study, backend: Backend) -> None:
    """Raise if the typical feature's counts are higher in one group, beyond the samples' scatter.

    The typical feature, not the total, keeps a few truly changed features from looking like depth.
    """
    if (sums := _count_sums(study, backend)) is None:
        return
    by_group, by_sample = sums
    design = study.design
    logs = centre_within(np.log1p(by_sample)[:, None], design.strata)[:, 0]
    levels = [logs[design.members(group)] for group in range(len(design.names))]
    low, high = np.argsort([level.mean() for level in levels], kind="stable")[[0, -1]]
    means = by_group[:, [low, high]] / design.sizes[[low, high]]
    means = means[means.mean(axis=1) * design.sizes[[low, high]].min() >= 5]
    if len(means) == 0:
        return
    ratio = np.median(means[:, 1] / np.maximum(means[:, 0], 1e-9))
    sign_test = np.sign(means[:, 1] - means[:, 0]).sum() / len(means) ** 0.5
    error = sum(levels[g].var(ddof=1) / len(levels[g]) for g in (low, high)) ** 0.5
    gap = levels[high].mean() - levels[low].mean()
    # The more clearly the totals differ, the smaller the ratio that makes every feature differ.
    tolerated = 1.03 if gap > 4 * error else 1.15 if gap > 2 * error else 1.5
    if sign_test > 3 and ratio > tolerated:
        raise InputError(
            "These look like raw counts, and sequencing depth differs between the groups: the "
            f"typical feature is {ratio:.3g} times as high in {str(design.names[high])!r} as in "
            f"{str(design.names[low])!r}, which would make every feature look different. "
            "Normalise with --cpm (gpudiff.preparation.cpm), or, if you mean to test these values, "
            "go on with --no-check-depth (check_depth=False)."
        )


def _count_sums(study: Study, backend: Backend) -> tuple[np.ndarray, np.ndarray] | None:
    """Total the counts by (feature, group) and by sample, or return None if they are not counts."""
    matrix, design = study.matrix, study.design
    n_features, n_samples = len(matrix.features), len(matrix.samples)
    if n_features < _MIN_FEATURES:
        return None
    indicators = np.eye(len(design.names))[design.labels]
    width = matrix.source.nnz // n_features + 1 if matrix.sparse else n_samples
    by_group, by_sample = [], np.zeros(n_samples)
    # A small first block settles most matrices, which are not counts.
    for block in slice(0, 1), *spans(n_features, max(1, backend.capacity.max_entries // width), 1):
        rows = np.arange(block.start, block.stop)
        if matrix.sparse:
            values = matrix.compressed(rows)
            values.data = zero_missing(values.data)
            xp, stored, groups = np, values.data, indicators
        else:
            values = stored = zero_missing(matrix.dense(rows, backend))
            xp, groups = backend.xp, backend.asarray(indicators)
        if not xp.all((stored >= 0) & (stored == xp.floor(stored))):
            return None
        by_group.append(to_host(values @ groups))
        by_sample += to_host(xp.sum(values, axis=0)).ravel()
    return np.concatenate(by_group), by_sample
