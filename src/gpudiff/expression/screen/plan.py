"""What a worker needs to know about a screen."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gpudiff.backends import Capacity
from gpudiff.backends.screen import open_shares
from gpudiff.backends.shuffle import mix
from gpudiff.study import Matrix, Study
from gpudiff.study.design import REST, Codes, Design
from gpudiff.study.labellings import count_ways
from gpudiff.study.matrix import Indices
from gpudiff.study.opening import ranks_by_name


def labellings_by_group(study: Study) -> NDArray[np.float64]:
    """Count the labellings of each group and the reference."""
    sizes = _sizes(study.design, _strata(study.design))
    others = sizes.sum(axis=0) - sizes if study.reference == REST else sizes[:1] + 0 * sizes
    return count_ways(np.stack([others, sizes], axis=2))


@dataclass(frozen=True)
class Screen:
    """Some groups of a study, each against the reference. Test i is feature i // len(groups)'s."""

    matrix: Matrix
    labels: NDArray[np.int32]
    strata: NDArray[np.int32]
    sizes: Codes
    """(all groups, strata)."""
    groups: Codes
    """Those to test."""
    against_rest: bool
    """If not, the reference is group 0."""
    statistic: str
    feature_seeds: NDArray[np.uint32]
    group_seeds: NDArray[np.uint32]
    """One for each of `groups`."""
    salts: NDArray[np.uint32]

    @classmethod
    def plan(cls, study: Study, groups: Codes, statistic: str, seed: int) -> "Screen":
        design = study.design
        strata, n_groups = _strata(design), len(design.names)
        rng = np.random.default_rng(seed)
        seeds = np.zeros(n_groups, dtype=np.uint32)
        drawn = rng.integers(2**32, size=n_groups, dtype=np.uint32)
        seeds[design.labels] = drawn[_numbered_in_order(design.labels, design)]
        return cls(
            study.matrix,
            design.labels.astype(np.int32),
            strata.astype(np.int32),
            _sizes(design, strata),
            groups,
            study.reference == REST,
            statistic,
            ranks_by_name(study.matrix.features).astype(np.uint32),
            seeds[groups],
            rng.integers(2**32, size=len(strata) + 1, dtype=np.uint32) | np.uint32(1),
        )

    @property
    def n_tests(self) -> int:
        return len(self.matrix.features) * len(self.groups)

    @property
    def by_gaps(self) -> bool:
        """Whether the statistic is the EMD, whose coefficients and score come with the pools."""
        return self.statistic == "emd"

    @cached_property
    def shared(self) -> "Screen":
        """What to send to the workers. A source on disk stays here, and tasks carry its rows."""
        if not self.matrix.on_disk:
            return self
        return replace(self, matrix=self.matrix.load(np.arange(1)))

    def carry(self, features: Indices) -> Matrix | None:
        """What a task on these features must bring with it."""
        return self.matrix.load(np.unique(features)) if self.matrix.on_disk else None

    @cached_property
    def tables(self) -> list[NDArray[np.integer]]:
        """The last three fields of `Draws`, which all tests share."""
        totals = self.sizes.sum(axis=0)
        first_salts = (np.cumsum(totals) - totals).astype(np.int32)
        return [self.salts, first_salts, open_shares(len(self.labels))]

    @cached_property
    def stored(self) -> Codes:
        """The most entries that reading each feature can bring."""
        matrix = self.matrix
        if matrix.sparse:
            return np.diff(matrix.source.indptr).astype(np.intp)
        return np.full(len(matrix.features), len(matrix.samples))

    @cached_property
    def pool_shares(self) -> NDArray[np.float64]:
        """The share of the samples that each of `groups` is tested among."""
        totals = self.sizes.sum(axis=1)
        pooled = totals.sum() if self.against_rest else totals[0] + totals[self.groups]
        return np.broadcast_to(pooled / totals.sum(), self.groups.shape)

    def widths(self, tests: Indices) -> NDArray[np.float64]:
        """About how many steps some tests' walks take."""
        features, places = np.divmod(tests, len(self.groups))
        return self.stored[features] * self.pool_shares[places] + self.sizes.shape[1]

    def reading(self, capacity: Capacity, features: Indices) -> NDArray[np.float64]:
        """The share of a task's memory that each of some features takes. A repeat takes none."""
        # Sparse entries are listed, not padded, so twice as many fit.
        entries = 2 * capacity.entries if self.matrix.sparse else capacity.max_entries
        shares = np.maximum(self.stored[features] / entries, self.sizes.size / capacity.entries)
        return np.where(np.diff(features, prepend=-1) > 0, shares, 0)

    def seeds(self, features: Indices, places: Indices) -> NDArray[np.uint32]:
        """One seed for each test, given its feature and its place in `groups`."""
        seeds: NDArray[np.uint32] = mix(self.feature_seeds[features] + self.group_seeds[places])
        return seeds


def _strata(design: Design) -> Codes:
    return 0 * design.labels if design.strata is None else _numbered_in_order(design.strata, design)


def _sizes(design: Design, strata: Codes) -> Codes:
    shape = len(design.names), int(strata.max()) + 1
    return np.bincount(design.labels * shape[1] + strata, minlength=math.prod(shape)).reshape(shape)


def _numbered_in_order(codes: Codes, design: Design) -> Codes:
    """Number codes as they first appear, so that the order of the input changes no draw."""
    order = design.order
    numbers = np.empty_like(codes)
    numbers[order] = pd.factorize(codes[order])[0]
    return numbers
