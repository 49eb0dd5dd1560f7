"""P-values beyond the permutations, for the tests that a screen has called."""

import numpy as np

from gpudiff._core.arrays import Array, search_rows, take_rows
from gpudiff._core.fdr import Floats
from gpudiff._core.runtime import Runtime
from gpudiff.backends import Backend
from gpudiff.expression.linear import step_values
from gpudiff.expression.saddlepoint import Sum
from gpudiff.expression.screen.batches import TIE_TOLERANCE, Batch, Pairings, as_ordered, pairings
from gpudiff.expression.screen.plan import Screen
from gpudiff.expression.screen.stints import cut
from gpudiff.expression.statistics import STATISTICS
from gpudiff.expression.tail import ANCHORING_PERMUTATIONS, Observed, extrapolate
from gpudiff.study import Matrix
from gpudiff.study.labellings import count_ways
from gpudiff.study.matrix import Indices


def estimate_pvalues(screen: Screen, tests: Indices, runtime: Runtime) -> Floats:
    """Estimate the p-values of some tests, given in increasing order."""
    capacity, features = runtime.workers.capacity, tests // len(screen.groups)
    sizes = np.maximum(screen.widths(tests), ANCHORING_PERMUTATIONS)
    parts = cut(np.maximum(screen.reading(capacity, features), sizes / capacity.entries))
    screen.matrix.expect(np.unique(features))
    tasks = ((tests[part], screen.carry(features[part])) for part in parts)
    return np.concatenate([*runtime.map(_estimate, screen.shared, tasks, "Far tails", len(parts))])


def _estimate(screen: Screen, backend: Backend, task: tuple[Indices, Matrix | None]) -> Floats:
    statistic, parts = STATISTICS[screen.statistic], []
    for paired in pairings(screen, backend, *task):
        parts.append(pvalues := np.empty(len(paired.groups)))
        for batch in paired.batches(backend, whole=np.arange(len(pvalues))):
            null = batch.first_scores(ANCHORING_PERMUTATIONS)
            pvalues[batch.places] = extrapolate(
                _observed(paired, batch), statistic, batch.thresholds, null, TIE_TOLERANCE
            )
    return np.concatenate(parts)


def _observed(paired: Pairings, batch: Batch) -> Observed:
    """Regroup a batch's steps by stratum, as slots whose level is 1 in the group and else 0."""
    backend, xp, pools = batch.backend, batch.backend.xp, batch.draws.pools
    sizes, quotas = paired.sizes[batch.places], paired.quotas[batch.places]
    counts, rows = np.stack([sizes - quotas, quotas], axis=2), as_ordered(pools)
    coefficients = xp.astype(batch.draws.coefficients, xp.float64)
    strata = xp.where(pools.masses > 0, pools.strata, sizes.shape[1] - 1)
    order = xp.argsort(strata, axis=1, stable=True)
    strata = take_rows(strata, order)
    edges = search_rows(strata, xp.arange(-1, sizes.shape[1])[None, :])
    levels = backend.asarray(np.tile([0.0, 1.0], (len(sizes), 1)))
    masses, slots = take_rows(rows.sizes, order), backend.asarray(counts, xp.float64)

    def near(sums: Array) -> Sum:
        values = step_values(STATISTICS[paired.screen.statistic], coefficients, sums)
        return Sum(take_rows(values, order), masses, strata, edges, levels, slots).centred()

    mixed = counts.all(axis=2)  # A stratum with one side only has no weights.
    raised = backend.asarray(np.vecdot(quotas, mixed) / np.vecdot(sizes, mixed))
    highest, lengths = backend.asarray(paired.squares[batch.places]), xp.ones_like(raised)
    return Observed(rows, pools.sums, near, lengths, raised, highest, count_ways(counts))
