"""Give the groups the same gaps, in the features that one of them lacks far more often.

A missing value counts as the group's mean, which weakens a feature's correlations. That is the same
under every labelling unless the gaps follow the groups: then it would pass for rewiring.
"""

from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gpudiff.backends import Backend, to_host
from gpudiff.correlation.null.labellings import Labellings
from gpudiff.correlation.null.pool import Pool
from gpudiff.modules.significance import standardised
from gpudiff.study.matrix import Indices

_TRIALS = 200  # Labellings: enough for a standard deviation.
_UNEVEN = 2  # Standard deviations. The permuted labellings hold smaller differences themselves.


def with_even_gaps(pool: Pool, backend: Backend) -> tuple[Pool, int]:
    """Return the pool, and the number of features that lost values.

    In those, a sample also lacks what its counterparts in the other groups lack. So the gaps that
    features share, as in a failed run, stay shared.
    """
    if not pool.gaps:
        return pool, 0
    xp = backend.xp
    missing = to_host(xp.isnan(pool.values))
    uneven = np.flatnonzero(pool.incomplete)
    uneven = uneven[_follow_groups(missing[uneven], pool)]
    missing[uneven] = np.any([missing[np.ix_(uneven, x)] for x in _counterparts(pool)], axis=0)
    values = xp.where(backend.asarray(missing), xp.nan, pool.values)
    return replace(pool, values=values), len(uneven)


def _follow_groups(missing: NDArray[np.bool_], pool: Pool) -> NDArray[np.bool_]:
    trials = Labellings.plan(pool.slots, 0, _TRIALS)
    labels = np.r_[pool.design.labels[None], trials.labels(slice(0, trials.count))]
    gaps, uneven = missing.astype(np.float32), np.zeros(len(missing), dtype=bool)
    for group in range(len(pool.design.names)):
        members = (labels == group).T.astype(np.float32)
        uneven |= standardised(gaps @ members / members.sum(axis=0))[:, 0] > _UNEVEN
    return uneven


def _counterparts(pool: Pool) -> list[Indices]:
    """For each group, match every sample with one of that group's in its stratum, or itself."""
    labels, strata = pool.design.labels, pool.slots.strata[pool.slots.of_sample]
    n_groups = len(pool.design.names)
    blocks = strata * n_groups + labels
    sizes = np.bincount(blocks, minlength=(strata.max() + 1) * n_groups)
    starts, order = np.cumsum(sizes) - sizes, np.argsort(blocks, kind="stable")
    place = pd.Series(blocks).groupby(blocks).cumcount().to_numpy()
    matches = []
    for group in range(n_groups):
        wanted = strata * n_groups + group
        wanted = np.where(sizes[wanted] > 0, wanted, blocks)
        matches.append(order[starts[wanted] + place % sizes[wanted]])
    return matches
