"""The work on one block of features: sort it, score it, and count its permuted scores.

A task carries no state, so any thread or Dask worker can take it and memory follows the block.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations

import numpy as np
from array_api_compat import array_namespace
from numpy.typing import NDArray

from gpudiff._core.arrays import Array, residuals, row_medians, take_rows
from gpudiff.backends import Backend, Capacity, to_host
from gpudiff.backends.scan import Fold, Walks, running_sums, weigh
from gpudiff.expression.covariates import condition_on_covariates
from gpudiff.expression.ordering import Ordered, order_dense, order_sparse
from gpudiff.expression.statistics import STATISTICS, binned
from gpudiff.study import Matrix, Study
from gpudiff.study.labellings import Slots
from gpudiff.study.matrix import Indices

NOTES = (
    "",
    "constant",
    "fewer than two values in a group",
    "its missing values leave nothing to permute",
)


@dataclass(frozen=True)
class Scan:
    """Everything that a worker needs to test any block of features."""

    study: Study
    slots: Slots
    statistic: str
    bin_width: float | None
    seed: int
    enumerate_up_to: int
    covariates: NDArray[np.float64] | None
    null_variance: float
    sparse: bool
    """Whether zeros can be skipped. Residuals have none, and gaps need a row's every sample."""

    @classmethod
    def plan(
        cls, study: Study, statistic: str, bin_width: float | None, seed: int, enumerate_up_to: int
    ) -> "Scan":
        design = study.design
        covariates, slots, variance = condition_on_covariates(design, Slots.of(design), seed)
        sparse = study.matrix.sparse and covariates is None and not study.matrix.stores_nan()
        arguments = statistic, bin_width, seed, enumerate_up_to
        return cls(study, slots, *arguments, covariates, variance, sparse)

    @cached_property
    def shared(self) -> "Scan":
        """What to send to the workers. A source on disk stays here, and tasks carry its rows."""
        matrix = self.study.matrix
        if not matrix.on_disk:
            return self
        return replace(self, study=replace(self.study, matrix=matrix.load(np.arange(1))))

    def carry(self, features: Indices) -> Indices | Matrix:
        """What a task needs to make a `Block` of these features."""
        return self.study.matrix.load(features) if self.study.matrix.on_disk else features

    @property
    def effort(self) -> int:
        """The walks that one permutation of one feature takes."""
        return math.comb(self.slots.n_groups, 2) * STATISTICS[self.statistic].fold.channels

    def widths(self, features: Indices) -> Indices:
        """The most steps that each feature's walk can have."""
        matrix = self.study.matrix
        if self.sparse:
            return np.minimum(np.diff(matrix.source.indptr)[features] + 1, len(matrix.samples))
        return np.full(len(features), len(matrix.samples))

    def blocks(self, features: Indices, capacity: Capacity, longest: int = 0) -> list[Indices]:
        """Split features into blocks of similar widths, counting a width as at least `longest`."""
        # Each block draws its own labels, so it must be large beside one row.
        n_samples = len(self.study.matrix.samples)
        entries = min(max(capacity.entries, 256 * n_samples), capacity.max_entries)
        entries = min(entries, capacity.max_entries // STATISTICS[self.statistic].fold.channels)
        entries = min(entries, capacity.steps // (max(longest, 1024) * self.effort))
        widths = self.widths(features)
        order = np.argsort(-widths, kind="stable")
        blocks, start = [], 0
        while start < len(features):
            size = min(entries // widths[order[start]], capacity.max_entries // max(longest, 1))
            blocks.append(np.sort(features[order[start : start + max(1, size)]]))
            start += len(blocks[-1])
        return blocks


class Block:
    """Some features, sorted and scored on a device. Per-feature results are on the host."""

    def __init__(self, scan: Scan, backend: Backend, features: Indices | Matrix) -> None:
        matrix = scan.study.matrix
        if isinstance(features, Matrix):
            matrix, features = features, np.arange(len(features.features))
        self.backend = backend
        xp = backend.xp
        statistic = STATISTICS[scan.statistic]
        self.rows = rows = _order(scan, matrix, features, backend)
        measured = rows if scan.bin_width is None else binned(rows, scan.bin_width)
        coefficients = statistic.coefficients(measured)

        patterns = scan.slots.patterns(rows.present)
        pattern = np.broadcast_to(patterns.of_feature, len(features))
        self.walks = Walks(
            take_rows(backend.asarray(patterns.slots, xp.int32), rows.samples),
            xp.astype(coefficients, xp.float32),
            rows.lengths,
            rows.pivots,
            backend.asarray(pattern, xp.int32),
            patterns.shuffle(scan.seed, scan.enumerate_up_to, backend),
        )
        self.enumerated = patterns.enumerated(scan.enumerate_up_to)[pattern]
        """Each feature's number of labellings, or 0 if they are drawn at random."""
        too_few = (to_host(rows.counts) > 0).sum(axis=1) < 2
        constant = to_host(rows.values[:, 0] == rows.lowest[:, 0])
        self.notes = np.select([too_few, constant, patterns.ways[pattern] == 1], [2, 1, 3])

        self.plain_fold = statistic.fold
        self.fold = statistic.fold if scan.slots.n_groups == 2 else statistic.balanced_fold
        observed = to_host(_observed(self.fold, rows, coefficients))
        units = to_host(measured.ranges)[:, 0] if statistic.in_data_units else np.ones(len(pattern))
        self.scores = observed * units
        # A feature with fewer samples loses a greater share of its variance to the covariates.
        n_samples = len(scan.slots.of_sample)
        power = n_samples / np.maximum(to_host(rows.counts).sum(axis=1), 1)
        widening = scan.null_variance ** (power if statistic.squared else power / 2)
        self._null_units = units * widening
        # A permuted score that ties with the real one must count, despite float32.
        tolerance = 2e-6 * max(1, n_samples / 64) ** 0.5
        self._thresholds = (observed / widening * (1 - tolerance) - 1e-12).astype(np.float32)

    def exceedances(self, which: Indices, permutations: slice) -> NDArray[np.int64]:
        """Count the permutations that score at least as high as the real labels."""
        backend = self.backend
        features, thresholds = backend.asarray(which), backend.asarray(self._thresholds[which])
        return to_host(
            backend.exceedances(self.fold, self.walks, features, permutations, thresholds)
        )

    def null(
        self, which: Indices, count: int, used: int
    ) -> tuple["Null", NDArray[np.int64] | None]:
        """Score `count` permutations, of which the first `used` must be a fair sample.

        Their exceedances come too, if the test uses the same permutations and scores.
        """
        backend, xp, shuffle = self.backend, self.backend.xp, self.walks.shuffle
        # An enumeration runs in order, so its first part would not be a fair sample.
        ways = xp.where(shuffle.ways > min(count, used), 0.0, shuffle.ways)
        walks = replace(self.walks, shuffle=replace(shuffle, ways=ways))
        scores = backend.null_scores(
            self.plain_fold, walks, backend.asarray(which), slice(0, count)
        )
        null = Null(scores, self._null_units[which])
        if self.fold is not self.plain_fold or xp.any(ways != shuffle.ways):
            return null, None
        thresholds = backend.asarray(self._thresholds[which])[:, None]
        return null, to_host(xp.count_nonzero(scores >= thresholds, axis=1))


@dataclass(frozen=True)
class Null:
    """Permuted scores on the device, which `units` turns into those of the table."""

    scores: Array
    units: NDArray[np.float64]

    def medians(self, first: int) -> NDArray[np.float64]:
        xp = array_namespace(self.scores)
        scores = self.scores[:, : min(first, self.scores.shape[1])]
        medians = row_medians(xp.where(scores < 0, xp.nan, scores))
        return self.units * to_host(medians)[:, 0]


def _order(scan: Scan, matrix: Matrix, features: Indices, backend: Backend) -> Ordered:
    design = scan.study.design
    if scan.sparse:
        return order_sparse(matrix.compressed(features), design, backend)
    values = matrix.dense(features, backend)
    if scan.covariates is not None:
        values = residuals(values, backend.asarray(scan.covariates))
    return order_dense(values, design, backend)


def _observed(fold: Fold, rows: Ordered, coefficients: Array) -> Array:
    """Score the real labels in float64, taking the largest over the pairs of groups."""
    xp = rows.xp
    best = xp.zeros(rows.lengths.shape, dtype=xp.float64)
    for first, second in combinations(range(rows.counts.shape[1]), 2):
        n1, n2 = rows.counts[:, first, None], rows.counts[:, second, None]
        by_label = weigh(xp, xp.arange(-1, rows.counts.shape[1]), first, second, n1, n2)
        weights = take_rows(by_label, rows.labels + 1)[:, :, None]
        sums = running_sums(weights, rows.lengths, rows.pivots)
        scores = fold.score(sums, coefficients[:, :, None, :], n1, n2)[:, 0]
        best = xp.where(scores > best, scores, best)
    return best
