"""Score the features, and the sets or the search, under every labelling."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gpudiff._core.memory import check_fits
from gpudiff._core.runtime import Runtime
from gpudiff.backends import Backend, to_host
from gpudiff.correlation.null.labellings import Labellings, over_labellings
from gpudiff.correlation.null.pool import Labels, Pool
from gpudiff.modules import search
from gpudiff.modules.features import every_rewiring, forms_pairs, rooted
from gpudiff.modules.rows import Rows
from gpudiff.modules.sets import Members, Scorer, Singles

_MOST, _FEWEST = 50, 10
"""Times 1 / alpha, the labellings of "auto". At 50, a p-value near alpha is within a seventh."""
_BUDGET = 2**41  # Multiplications: about a minute on one core.
_RANKING = 200  # What ranking and moving one value cost, in multiplications.
_BLOCKS_PER_BATCH = 4  # A search makes many small calls, which a larger batch shares.
_BYTES_PER_SCORE = 12  # In float32: as it is, standardised, and sorted.


@dataclass(frozen=True)
class Job:
    """All that a worker needs to score a batch of labellings."""

    pool: Pool
    layers: list[slice]
    """Each layer's rows of the pool."""
    weights: list[Singles]
    scorers: list[Scorer]
    ladders: list[search.Ladder]
    """Empty if the sets are given."""


def rows_under(
    pool: Pool, layers: Sequence[slice], labels: Labels | None, backend: Backend
) -> Rows:
    """Return the features' rows under some labellings, or under the real one."""
    return Rows.of(pool.rows(labels, None, backend), layers, pool.design.sizes, backend)


def automatic_count(
    sizes: Sequence[int], sets: Sequence[Members], n_samples: int, alpha: float
) -> int:
    """Choose the number of labellings from the work that one takes."""

    def work(first: int, last: int) -> int:
        products = first * last if forms_pairs(first, last, n_samples) else 2 * first * n_samples
        return (products + _RANKING * (first + last)) * n_samples

    each = work(sizes[0], sizes[-1]) + sum(work(len(x[0]), len(x[-1])) for x in sets)
    return math.ceil(min(max(_BUDGET / each, _FEWEST / alpha), _MOST / alpha))


def score_labellings(job: Job, labellings: Labellings, runtime: Runtime) -> tuple[Singles, Singles]:
    """Return the features' scores and the rest, each as (scores, labellings), the real one first.

    The rest are two for each set, in the scorers' order, or one for each rung and direction.
    """
    n_features, n_samples = job.pool.values.shape
    (real,) = runtime.local.map(_score, job, [None], "Scoring", 1)
    check_fits(
        _BYTES_PER_SCORE * real.size * (labellings.count + 1),
        f"Keeping {real.size:,} scores under {labellings.count:,} permutations",
        "Use fewer permutations.",
    )
    # The real labelling has its own column, so it must not come again from a list of them all.
    scores = np.empty((real.size, labellings.count + (not labellings.enumerated)), np.float32)
    scores[:, 0], filled = real[0], 1
    capacity, n_groups = runtime.workers.capacity, len(job.pool.design.names)
    entries = n_features * max(n_samples, search.n_chains(n_features, n_groups))
    size = max(1, min(_BLOCKS_PER_BATCH * capacity.entries, capacity.max_entries) // entries)
    parts = over_labellings(_score, job, labellings, size, runtime, "Permuting")
    for labels, part in zip(labellings.batches(size), parts, strict=True):
        kept = part[(labels != job.pool.design.labels).any(axis=1) | (not labellings.enumerated)]
        scores[:, filled : filled + len(kept)] = kept.T
        filled += len(kept)
    return scores[:n_features], scores[n_features:]


def _score(job: Job, backend: Backend, labels: Labels | None) -> Singles:
    xp, rows = backend.xp, rows_under(job.pool, job.layers, labels, backend)
    rewiring = every_rewiring(rows, [*map(backend.asarray, job.weights)])
    scores = [*map(rooted, rewiring)]
    scores += [xp.reshape(scorer.scores(rows), (scores[0].shape[0], -1)) for scorer in job.scorers]
    if job.ladders:
        scores.append(search.best_scores(rows, rewiring, job.ladders))
    return to_host(xp.concat(scores, axis=1))
