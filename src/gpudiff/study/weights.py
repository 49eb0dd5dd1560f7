"""A design as contrasts: numbers for its groups, and what to regress out of them."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gpudiff._core.arrays import take_rows
from gpudiff._core.memory import check_fits
from gpudiff.backends import Backend
from gpudiff.backends.weights import Weighing
from gpudiff.errors import InputError
from gpudiff.study.covariates import CONFOUNDED, adjusting_covariates, centre_within
from gpudiff.study.design import Codes, Design
from gpudiff.study.labellings import Patterns, Slots
from gpudiff.study.regression import Nuisance, Regression

TREND_LEVELS = 32
"""Each level takes a pass over the slots to draw, and this many keep 99% of a trend's variance."""
BIN_SIZE = 40
"""Wider bins leave false calls where a rare group follows a covariate. Narrower lose power."""
_BYTES_PER_COVARIATE_VALUE = 96


@dataclass(frozen=True)
class Model:
    """What a test permutes, and how it weighs a labelling."""

    slots: Slots
    """Their strata include the bins of the covariates."""
    nuisance: Nuisance
    """What the test regresses out."""
    unbinned: Nuisance
    """What the linear model regresses out: the same, without the bins."""
    predictor: NDArray[np.float64] | None
    """Each sample's number in the linear model, unless there are several groups."""
    levels: NDArray[np.float64] | None
    """For a trend, the groups' numbers, in the order `slots.drawn`."""

    @classmethod
    def of(cls, design: Design) -> "Model":
        """Refuses a design that leaves nothing to permute."""
        predictor = None
        if design.levels is not None:
            predictor = design.levels[design.labels]
            design = with_few_levels(design)
        elif len(design.names) == 2:
            predictor = design.labels.astype(np.float64)
        slots = Slots.of(design)
        nuisance = unbinned = _nuisance(design, slots)
        if design.covariates is not None and len(unbinned.covariates):
            binned = slots.restratified(_bins(design, slots, unbinned))
            if binned.ways == 1:
                raise InputError(CONFOUNDED)
            if len(binned.counts) > len(slots.counts):
                slots, nuisance = binned, replace(unbinned, strata=binned.strata[binned.of_sample])
        if design.units is not None and design.strata is not None and len(unbinned.covariates):
            # Units swap only if they span the same strata, which is no term of the linear model.
            unbinned = _nuisance(design, Slots.of(replace(design, strata=None)))
        levels = None if design.levels is None else design.levels[slots.drawn]
        return cls(slots, nuisance, unbinned, predictor, levels)

    @cached_property
    def groups(self) -> Codes:
        """(contrasts, terms): the groups that each contrast weighs, by their place in the draw."""
        everyone = range(self.slots.n_groups)
        return np.array([*combinations(everyone, 2)] if self.levels is None else [everyone])

    @cached_property
    def labels(self) -> Codes:
        """Each sample's group, by its place in the draw."""
        return np.argsort(self.slots.drawn)[self.slots.labels][self.slots.of_sample]

    @cached_property
    def sides(self) -> Codes:
        """Each sample's side in the table: its group, or its half of a trend."""
        if self.predictor is None:
            return 0 * self.labels
        return (self.predictor > self.predictor.mean()).astype(np.intp)

    @property
    def smallest_pvalue(self) -> float:
        """Along a trend, only the mirror image can tie with the real labelling."""
        return self.slots.smallest_pvalue if self.levels is None else 2 / self.slots.ways

    def numbers(self, counts: Codes) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """Give (patterns, strata, groups) slots their (patterns, contrasts, terms) numbers.

        These add up to zero over the slots. Also return, for each pattern and contrast, how much
        the numbers rise for one unit of the predictor.
        """
        totals = counts.sum(axis=1).astype(np.float64)
        if self.levels is None:
            sizes = totals[:, self.groups]
            return sizes[:, :, ::-1] * [-1, 1], sizes.sum(axis=2)
        spread = np.ptp(self.levels)
        levels = (self.levels - self.levels.min()) / spread
        means = totals @ levels / np.maximum(totals.sum(axis=1), 1)
        return (levels - means[:, None])[:, None, :], np.full((len(totals), 1), 1 / spread)

    def patterns(self, present: NDArray[np.bool_] | None, shared: bool = False) -> Patterns:
        """Features with different samples can share weights only if there are no covariates."""
        return self.slots.patterns(present, len(self.nuisance.covariates) > 0, shared)

    def weighing(
        self, patterns: Patterns, regression: Regression, seed: int, limit: int, backend: Backend
    ) -> Weighing:
        """Lay out a block's patterns for a backend, to be enumerated where `limit` covers them."""
        xp, n_rows = backend.xp, len(self.labels)
        basis = regression.basis_of(patterns.examples)
        if n_columns := basis.shape[1]:
            samples = backend.asarray(np.repeat(patterns.samples_by_row(), n_columns, axis=0))
            basis = xp.reshape(take_rows(xp.reshape(basis, (-1, n_rows)), samples), basis.shape)
        numbers, _ = self.numbers(patterns.counts)
        edges = np.pad(np.cumsum(patterns.stratum_sizes, axis=1), [(0, 0), (1, 0)])
        slots = np.minimum(_owners(patterns.sizes, n_rows), patterns.sizes.shape[1] - 1)
        return Weighing(
            patterns.shuffle(seed, limit, backend),
            backend.asarray(slots, xp.int32),
            backend.asarray(_owners(patterns.stratum_sizes, n_rows), xp.int32),
            backend.asarray(edges, xp.int32),
            backend.asarray(self.groups, xp.float32),
            backend.asarray(numbers, xp.float32),
            xp.astype(basis, xp.float32),
            xp.ones(numbers.shape[:2], dtype=xp.float32),
        )


def merge_levels(values: NDArray[np.float64], most: int) -> Codes:
    """Put numbers in at most `most` ordered classes, which keep nearly all of their variance.

    Equal steps would crowd skewed numbers into one class, and quantiles would blur their tail,
    so the steps are equal in the mean of the two scales.
    """
    distinct, places, counts = np.unique(values, return_inverse=True, return_counts=True)
    if len(distinct) <= most:
        return places
    quantiles = (np.cumsum(counts) - counts / 2) / len(values)
    halfway = (quantiles + (distinct - distinct[0]) / np.ptp(distinct)) / 2
    return np.unique((halfway * most).astype(np.intp), return_inverse=True)[1][places]


def with_few_levels(design: Design) -> Design:
    """Merge a trend's numbers, after their strata's means, which could swamp the rest."""
    if design.levels is None or len(design.names) <= TREND_LEVELS:
        return design
    predictor = design.levels[design.labels]
    if design.units is None:
        predictor = centre_within(predictor[:, None], design.strata)[:, 0]
    scale = np.ptp(predictor) or 1.0
    labels = merge_levels((predictor / scale).round(9), TREND_LEVELS)
    levels = np.bincount(labels, predictor) / np.bincount(labels)
    return replace(design, names=tuple(levels), labels=labels, levels=levels)


def _nuisance(design: Design, slots: Slots) -> Nuisance:
    """Strata that cut across units cannot be centred slot by slot, so they join the covariates."""
    strata = slots.strata[slots.of_sample]
    columns = [] if design.covariates is None else [design.covariates]
    n_columns = sum(x.shape[1] for x in columns)
    crossed = design.strata is not None and (
        len(np.unique(strata * (design.strata.max() + 1) + design.strata)) > len(slots.counts)
    )
    if design.strata is not None and crossed:
        n_columns += int(design.strata.max())
    check_fits(
        _BYTES_PER_COVARIATE_VALUE * n_columns * len(strata),
        f"A regression of {len(strata):,} samples on {n_columns:,} columns",
        "Use fewer covariates, or give those with many categories as strata.",
    )
    if design.strata is not None and crossed:
        columns.append(pd.get_dummies(design.strata, drop_first=True).to_numpy(np.float64))
    design = replace(design, covariates=np.hstack(columns) if columns else None)
    covariates = adjusting_covariates(design, strata)
    return Nuisance(strata, np.empty((0, len(strata))) if covariates is None else covariates.T)


def _bins(design: Design, slots: Slots, nuisance: Nuisance) -> Codes:
    """Cut each stratum into bins of slots whose covariates predict the group about equally well.

    A straight line does not remove a covariate from counts or spreads. Labels that move only
    within such a bin need not assume that it does.
    """
    if design.levels is None:
        predictors = np.eye(slots.n_groups)[design.labels][:, slots.drawn]
    else:
        predictors = design.levels[design.labels][:, None] / np.ptp(design.levels)
    basis = nuisance.complete_basis[0]
    fitted = basis.T @ (basis @ predictors)
    by_slot = np.stack([np.bincount(slots.of_sample, x) / slots.sizes for x in fitted.T], axis=1)
    bins = np.empty_like(slots.strata)
    pending = np.split(np.arange(len(bins)), np.flatnonzero(np.diff(slots.strata)) + 1)
    while pending:
        members = pending.pop()
        bins[members] = members.min()
        pending += _cut_in_two(members, by_slot[members])
    return np.unique(bins, return_inverse=True)[1]


def _cut_in_two(members: Codes, fitted: NDArray[np.float64]) -> list[Codes]:
    """Cut along the group whose fitted values vary most, and never between equal values."""
    n_bins = round(len(members) / BIN_SIZE)
    if n_bins < 2:
        return []
    values = fitted[:, fitted.std(axis=0).round(9).argmax()].round(9)
    order = np.argsort(values, kind="stable")
    cuts = np.flatnonzero(np.diff(values[order])) + 1
    if len(cuts) == 0:
        return []
    cut = cuts[np.abs(cuts - len(members) * (n_bins // 2) / n_bins).argmin()]
    return np.split(members[order], [cut])


def _owners(sizes: NDArray[np.integer], n_rows: int) -> NDArray[np.integer]:
    """Number each pattern's rows by the part that holds them, and the spare rows one higher."""
    with_spare = np.hstack([sizes, n_rows - sizes.sum(axis=1, keepdims=True)])
    parts = np.tile(np.arange(with_spare.shape[1], dtype=np.int32), len(sizes))
    return np.repeat(parts, with_spare.ravel()).reshape(len(sizes), n_rows)
