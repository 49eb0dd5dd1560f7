"""The work on one block of features: sort it, score it, and count its permuted scores.

A task carries no state, so any thread or Dask worker can take it and memory follows the block.
"""

from dataclasses import dataclass, replace

import numpy as np
from array_api_compat import array_namespace
from numpy.typing import NDArray

from gpudiff._core.arrays import Array, row_medians, take_rows, zero_missing
from gpudiff.backends import Backend, to_host
from gpudiff.backends.scan import Walks
from gpudiff.expression.ordering import order_dense, order_sparse
from gpudiff.expression.scan import Scan
from gpudiff.expression.statistics import STATISTICS, binned
from gpudiff.study import Design, Matrix
from gpudiff.study.matrix import Indices
from gpudiff.study.regression import Regression

UNTESTED = (
    "",
    "constant",
    "fewer than two values in a group",
    "its missing values leave nothing to permute",
)
# Weights that keep less of their sum of squares than this are rounding noise.
CONFOUNDED_SHARE = 1e-9
# A float32 score's relative error grows with its walk, until the running sums restart.
_ROUNDING_PER_SAMPLE, _TOLERANCES = 1e-7, (2e-6, 5e-4)
_NO_DIFFERENCE = 1e-12  # A real score that is only rounding must tie with a permuted 0.


def lowest_tie(observed: Array, tolerance: float) -> Array:
    """The least permuted score that counts as reaching each real one."""
    return observed * (1 - tolerance) - _NO_DIFFERENCE


class Block:
    """Some features, sorted and scored on a device. Per-feature results are on the host.

    With `shared`, features keep one labelling of all the samples whichever of them they lack.
    """

    def __init__(
        self, scan: Scan, backend: Backend, features: Indices | Matrix, shared: bool = False
    ) -> None:
        matrix, model, xp = scan.study.matrix, scan.model, backend.xp
        if isinstance(features, Matrix):
            matrix, features = features, np.arange(len(features.features))
        self.model, self.backend = model, backend
        self.statistic = statistic = STATISTICS[scan.statistic]

        self.present: NDArray[np.bool_] | None = None
        """(features, samples): the values that the test uses, unless it uses all."""
        if scan.sparse:
            self.values = matrix.compressed(features, backend)
        else:
            values = matrix.dense(features, backend)
            self.values, self.present = _usable(values, scan.study.design, backend)
        self.regression = Regression(model.nuisance, self.present, backend)
        if scan.sparse:
            self.rows = order_sparse(self.values, model, backend)
        else:
            adjusting = None if model.nuisance.only_the_mean else self.regression
            self.rows = order_dense(self.values, self.present, adjusting, backend)
        rows = self.rows
        self.measured = rows if scan.bin_width is None else binned(rows, scan.bin_width)
        self.coefficients = statistic.coefficients(self.measured)

        self.patterns = patterns = model.patterns(self.present, shared)
        self.pattern = np.broadcast_to(patterns.of_feature, len(features))
        limit = scan.enumerate_up_to
        self.walks = Walks(
            take_rows(backend.asarray(patterns.rows, xp.int32), rows.samples),
            rows.signs,
            xp.astype(self.coefficients, xp.float32),
            rows.lengths,
            backend.asarray(self.pattern, xp.int32),
            model.weighing(patterns, self.regression, scan.seed, limit, backend),
        )
        self.enumerated = patterns.enumerated(limit)[self.pattern]
        """Each feature's number of labellings, or 0 if they are drawn at random."""

        scores, self._to_table = self._score_real_labels()
        self.leading = scores.argmax(axis=1)
        """Each feature's highest-scoring contrast."""
        self.observed = scores.max(axis=1)
        """What the test compares: the score with weights of unit length, in units of the range."""
        ranges = to_host(self.measured.ranges)[:, 0]
        self._units = ranges if statistic.in_data_units else np.ones(len(ranges))
        self.scores = (scores * self._to_table).max(axis=1) * self._units

        too_few = (patterns.counts.sum(axis=1) > 0).sum(axis=1)[self.pattern] < 2
        constant = to_host(rows.values[:, 0] == rows.lowest[:, 0])
        self.untested = np.select([too_few, constant, self.observed < 0], [2, 1, 3])
        """Why each feature cannot be tested, as a place in `UNTESTED`."""
        self.tolerance = float(np.clip(_ROUNDING_PER_SAMPLE * len(model.labels), *_TOLERANCES))
        """A permuted score that ties with the real one must count, despite float32."""
        thresholds = np.where(self.untested, np.inf, lowest_tie(self.observed, self.tolerance))
        self.thresholds = backend.asarray(thresholds, xp.float32)
        self._features = xp.arange(len(features), dtype=xp.int64)

    def real_weights(self, contrast: int | Indices) -> tuple[Array, NDArray[np.float64]]:
        """Return (features or 1, samples) weights, and their sums of squares before regression."""
        model, xp = self.model, self.backend.xp
        numbers = model.numbers(self.patterns.counts)[0][self.patterns.of_feature, contrast]
        by_group = np.zeros((len(numbers), model.slots.n_groups))
        np.put_along_axis(by_group, np.atleast_2d(model.groups[contrast]), numbers, axis=1)
        labels = self.backend.asarray(model.labels)
        weights = self.regression.residuals(xp.take(self.backend.asarray(by_group), labels, axis=1))
        return zero_missing(weights), by_group**2 @ np.bincount(
            model.labels, None, by_group.shape[1]
        )

    def exceedances(self, permutations: slice, going: Array | None = None) -> Array:
        """Count the permutations that score at least as high as the real labels, on the device."""
        xp = self.backend.xp
        thresholds = self.thresholds if going is None else xp.where(going, self.thresholds, xp.inf)
        arguments = self.walks, self._features, permutations, thresholds
        return self.backend.exceedances(self.statistic.fold, *arguments)

    def permuted(self, count: int, walks: Walks | None = None) -> Array:
        """Score the first permutations, on the scale of `observed`."""
        arguments = walks or self.walks, self._features, slice(0, count)
        return self.backend.null_scores(self.statistic.fold, *arguments)

    def null(self, count: int, used: int) -> tuple["Null", Array | None]:
        """Score `count` permutations as the table does. The first `used` must be a fair sample.

        Their exceedances come too, if the test uses the same permutations and scores.
        """
        xp, weighing = self.backend.xp, self.walks.weighing
        units = self._units * self._to_table[:, 0]
        # An enumeration runs in order, so its first part would not be a fair sample.
        if unfair := bool((self.enumerated > min(count, used)).any()):
            ways = xp.where(weighing.shuffle.ways > min(count, used), 0.0, weighing.shuffle.ways)
            weighing = replace(weighing, shuffle=replace(weighing.shuffle, ways=ways))
        if several := weighing.n_contrasts > 1:
            scales = self.backend.asarray(self._to_table[self.patterns.examples], xp.float32)
            weighing, units = replace(weighing, scales=scales), self._units
        scores = self.permuted(count, replace(self.walks, weighing=weighing))
        if unfair or several:
            return Null(scores, units), None
        return Null(scores, units), xp.count_nonzero(scores >= self.thresholds[:, None], axis=1)

    def _score_real_labels(self) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """Return (features, contrasts) scores, or -1, and their factors for a unit of predictor."""
        xp, fold = self.backend.xp, self.statistic.fold
        _, rises = self.model.numbers(self.patterns.counts)
        scores, factors = np.ones((2, len(self.pattern), rises.shape[1]))
        for contrast, rise in enumerate(rises[self.patterns.of_feature].T):
            weights, before = self.real_weights(contrast)
            squares = xp.vecdot(weights, weights)
            found = fold.score(self.rows.running_sums(weights), self.coefficients, squares)
            squares = to_host(squares)
            usable = squares > CONFOUNDED_SHARE * before
            scores[:, contrast] = np.where(usable, to_host(found), -1)
            if not self.statistic.squared:
                factors[:, contrast] = np.where(usable, rise / np.sqrt(squares), 0)
        return scores, factors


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


def _usable(
    values: Array, design: Design, backend: Backend
) -> tuple[Array, NDArray[np.bool_] | None]:
    """Find the values that are present. A group left with one sits out that feature's test."""
    xp = backend.xp
    if not xp.any(missing := xp.isnan(values)):
        return values, None
    present = ~to_host(missing)
    if design.levels is None:
        groups = range(len(design.names))
        counts = np.stack([present[:, design.members(g)].sum(axis=1) for g in groups], axis=1)
        if (counts == 1).any():
            present &= (counts > 1)[:, design.labels]
            values = xp.where(backend.asarray(present), values, xp.nan)
    return values, present
