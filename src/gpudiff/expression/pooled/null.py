"""The pooled null: each feature's ratio against those of the features under other labellings."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gpudiff._core.arrays import Array, spans
from gpudiff._core.fdr import Floats, monotone
from gpudiff._core.runtime import Runtime
from gpudiff.backends import Backend, to_host
from gpudiff.expression.pooled.job import Job, Source, split_features
from gpudiff.expression.pooled.layout import Layout
from gpudiff.expression.pooled.prior import Prior, fit_prior
from gpudiff.expression.pooled.ratios import Ratios, unit_variances
from gpudiff.expression.pooled.summaries import Summaries
from gpudiff.study import Study
from gpudiff.study.matrix import Indices
from gpudiff.study.weights import Model

# Enough for every labelling of 6 against 6, and for a lone true feature to reach q = 0.001.
LABELLINGS = 1000
_TIE = 1e-7
Counts = NDArray[np.int64]


def pooled_test(
    study: Study,
    seed: int,
    runtime: Runtime,
    permutations: int | None = None,
    features: Indices | None = None,
) -> pd.DataFrame:
    """Return each feature's `pvalue`, its `ratio`, and the `permutations` that it gave the pool.

    `permutations` limits the labellings. The table is indexed by position, and holds `features`,
    or else all. One with nothing to test gets NaN, and stays out of the pool.
    """
    matrix = study.matrix
    layout = Layout.of(study.design, Model.of(study.design), seed, permutations or LABELLINGS)
    features = np.arange(len(matrix.features)) if features is None else features
    blocks = list(split_features(matrix, features, layout, runtime.workers.capacity))
    # A source on disk stays here, and tasks carry its rows.
    job = Job(layout, matrix.load(np.arange(1)) if matrix.on_disk else matrix)
    held: list[Summaries] = []

    def each_block(work: Callable[..., Any], label: str, *more: list[Any]) -> Iterator[Any]:
        sources = held or (matrix.load(x) if matrix.on_disk else x for x in blocks)
        return runtime.map(work, job, zip(sources, *more, strict=True), label, len(blocks))

    if len(layout.labels) < len(layout.of_sample):  # Cells are read once.
        summaries, estimates = zip(*each_block(_summarise, "Summarising units"), strict=True)
        held += summaries
        if layout.ranked:
            # Each feature's own estimate is so noisy that small units would make false calls.
            typical = pd.DataFrame(np.concatenate(estimates)).median()
            job = replace(job, unit_variance=typical.fillna(0).clip(lower=0).to_numpy())

    fits = zip(*each_block(_fit, "Measuring variances"), strict=True)
    variances, freedom, level = map(np.concatenate, fits)
    fitted = [fit_prior(part, freedom, level, not layout.ranked) for part in variances.T]
    bounds = np.cumsum([len(block) for block in blocks])[:-1]
    priors = [*zip(*(prior.split(bounds) for prior in fitted), strict=True)]

    ratios = np.concatenate([*each_block(_score, "Scoring features", priors)])
    levels, places = np.unique(ratios, return_inverse=True)
    reached, own = np.zeros(len(levels), np.int64), []
    thresholds = [_with_ties(levels)] * len(blocks)
    for counts, *of_block in each_block(_count, "Pooling the null", priors, thresholds):
        reached += counts
        own.append(of_block)
    exceedances, used = np.concatenate(own, axis=1)
    pvalues = _pvalues(ratios, levels, reached, exceedances, used)[places]
    columns = {"pvalue": pvalues, "ratio": ratios, "permutations": used}
    table = pd.DataFrame(columns, np.concatenate(blocks))
    table.loc[ratios < 0, ["pvalue", "ratio"]] = np.nan
    return table.sort_index()


def _pvalues(
    ratios: Floats, levels: Floats, reached: Counts, exceedances: Counts, used: Counts
) -> Floats:
    """Return the p-value at each level, from the pool of the features that are no higher.

    True features have another null, and would bend that of the rest. Benjamini-Hochberg calls all
    that lie above a level that passes, so a feature takes the least p-value at or below its own.
    """
    order = np.argsort(ratios)
    n_lower = np.searchsorted(_with_ties(ratios[order]), levels, side="right")
    exceeding, size = (np.r_[0, np.cumsum(x[order])][n_lower] for x in (exceedances, used))
    pvalues = (1 + reached - (exceedances.sum() - exceeding)) / (1 + size)
    return monotone(pvalues[::-1])[::-1]


def _with_ties(ratios: Array) -> Array:
    """The least that counts as reaching each ratio, despite rounding."""
    return ratios * (1 - _TIE) - _TIE


def _summarise(job: Job, backend: Backend, task: tuple[Source]) -> tuple[Summaries, Floats]:
    summaries = job.summaries(task[0], backend)
    estimates = unit_variances(summaries, job.layout, backend)
    return Summaries(*map(to_host, vars(summaries).values())), to_host(estimates)


def _fit(job: Job, backend: Backend, task: tuple[Source]) -> tuple[Floats, Floats, Floats]:
    summaries = job.summaries(task[0], backend)
    ratios = Ratios(summaries, job.layout, job.unit_variance, backend)
    level = np.where(to_host(ratios.tested), to_host(summaries.level), np.nan)
    return to_host(ratios.variances), to_host(ratios.freedom), level


def _score(job: Job, backend: Backend, task: tuple[Source, list[Prior]]) -> Floats:
    ratios = job.ratios(task[0], backend)
    return to_host(ratios.scores(ratios.real, task[1]))[:, 0]


def _count(
    job: Job, backend: Backend, task: tuple[Source, list[Prior], Floats]
) -> tuple[Counts, ...]:
    """Of the null scores that reach their own feature's, count those at or above each threshold.

    Each feature's number of them comes too, and its number of labellings.
    """
    xp, layout, priors = backend.xp, job.layout, task[1]
    ratios, thresholds = job.ratios(task[0], backend), backend.asarray(task[2])
    own = _with_ties(ratios.scores(ratios.real, priors))
    (n_slots, n_columns), n_contrasts = layout.nuisance.shape, layout.coding.shape[1]
    entries = n_contrasts * max(own.shape[0] * max(n_columns, n_contrasts), n_slots)
    # Every batch looks up every threshold, so it must not be small beside them.
    budget = min(max(backend.batch_entries, 4 * len(task[2])), backend.capacity.max_entries)
    reached = xp.zeros(thresholds.shape, dtype=xp.int64)
    exceedances = used = xp.zeros(own.shape[0], dtype=xp.int64)
    for batch in spans(len(layout.others), max(1, budget // entries)):
        predictors = ratios.predictors(layout.others[batch])
        scores = ratios.scores(predictors, priors)
        usable = (scores >= 0) & ~ratios.repeats_real(predictors)
        exceeds = usable & (scores >= own)
        pool = xp.sort(scores[exceeds], stable=False)
        reached = reached + (pool.shape[0] - xp.searchsorted(pool, thresholds))
        exceedances = exceedances + xp.count_nonzero(exceeds, axis=1)
        used = used + xp.count_nonzero(usable, axis=1)
    return to_host(reached), to_host(exceedances), to_host(used)
