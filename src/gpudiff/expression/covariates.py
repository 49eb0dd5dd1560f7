"""Permute labels given the covariates, so that each feature's residuals are sorted only once.

Regressing out a covariate that follows the group also removes part of the noise in the groups'
difference. Freely permuted labels would keep that noise, and the test would lose its power.
So labels swap only among slots whose covariates predict the group about equally well.
"""

from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from gpudiff.errors import InputError
from gpudiff.study import Design
from gpudiff.study.covariates import CONFOUNDED, adjusting_covariates, centre_within
from gpudiff.study.design import Codes
from gpudiff.study.labellings import Slots, permuted_labels

_SMALLEST_BLOCK = 5
_TRIAL_PERMUTATIONS = 256


def condition_on_covariates(
    design: Design, slots: Slots, seed: int
) -> tuple[NDArray[np.float64] | None, Slots, float]:
    """Return the covariates to regress out, the finer strata, and the null's variance factor.

    The blocks match only the part of the covariates that predicts the group. A permuted labelling
    loses a little more variance to the other parts than the real one, and the factor restores it.
    """
    strata = slots.strata[slots.of_sample]
    covariates = adjusting_covariates(design, strata if design.units is None else design.strata)
    if covariates is None:
        return None, slots, 1.0
    basis = covariates / len(covariates) ** 0.5
    indicators = np.eye(slots.n_groups)[design.labels]
    propensities = basis @ (basis.T @ indicators)
    by_slot = np.stack([np.bincount(slots.of_sample, p) / slots.sizes for p in propensities.T], 1)
    blocks = np.empty_like(slots.strata)
    pending = np.split(np.arange(len(blocks)), np.flatnonzero(np.diff(slots.strata)) + 1)
    # Whatever propensity a block leaves unmatched must stay too small for this many slots to show.
    narrow = 0.25 / len(blocks) ** 0.5
    while pending:
        members = pending.pop()
        blocks[members] = members.min()
        pending += _split(members, by_slot[members], narrow)
    finer = slots.restratified(blocks)
    if finer.ways == 1:
        raise InputError(CONFOUNDED)

    def variances(labels: NDArray[np.integer]) -> NDArray[np.float64]:
        """What the covariates leave of each pair of groups' difference, as (pairs, labellings)."""
        shares = [(labels == g) / (labels == g).sum(axis=0) for g in range(slots.n_groups)]
        contrasts = (centre_within(b - a, strata) for a, b in combinations(shares, 2))
        return np.array([1 - ((basis.T @ w) ** 2).sum(0) / (w**2).sum(0) for w in contrasts])

    # With many samples the trials all but agree, and a few are enough.
    n_trials = min(_TRIAL_PERMUTATIONS, max(4, 2**20 // len(strata)))
    trials = permuted_labels(finer, seed, 0, slice(0, n_trials)).T
    ratios = variances(design.labels[:, None])[:, 0] / variances(trials).mean(axis=1)
    return covariates, finer, max(1.0, *np.nan_to_num(ratios).tolist())


def _split(members: Codes, propensities: NDArray[np.float64], narrow: float) -> list[Codes]:
    """Cut a block in two where that best narrows its propensities, unless they are narrow."""
    values = propensities[:, propensities.std(axis=0).argmax()]
    size = len(values)
    if values.std() < narrow or size < 2 * _SMALLEST_BLOCK:
        return []
    order = np.argsort(values, kind="stable")
    values = values[order] - values.mean()
    cuts = np.arange(_SMALLEST_BLOCK, size - _SMALLEST_BLOCK + 1)
    cuts = cuts[values[cuts] - values[cuts - 1] > 1e-9]
    if len(cuts) == 0:
        return []
    cut = cuts[np.argmax(np.cumsum(values)[cuts - 1] ** 2 / (cuts * (size - cuts)))]
    return np.split(members[order], [cut])
