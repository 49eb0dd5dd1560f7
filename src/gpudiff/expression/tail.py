"""P-values far beyond the permutations, for features that counting has already called.

Near any one labelling a score is a weighted sum over the samples, whose tail has a saddlepoint
exponent. That says how fast the tail falls. Permutations say where it starts.
"""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from gpudiff._core.arrays import Array, look_up, search_rows, take_rows
from gpudiff._core.runtime import Runtime
from gpudiff.backends import Backend, to_host
from gpudiff.expression.blocks import Block
from gpudiff.expression.saddlepoint import Sum, exponent
from gpudiff.expression.scan import Scan
from gpudiff.study.matrix import Indices, Matrix
from gpudiff.study.weights import merge_levels

SMALLEST_PVALUE = 1e-300
# The tail starts at the score that one permutation in this many reaches.
_ANCHOR = 64
# Each level costs an exponential for every slot, and a trend's tail changes little beyond five.
_MOST_LEVELS = 5


def estimate_pvalues(scan: Scan, features: Indices, runtime: Runtime) -> NDArray[np.float64]:
    """Estimate the p-values of some features, given in increasing order."""
    if scan.study.design.units is not None:  # A unit's sum needs each of its samples.
        scan = replace(scan, sparse=False)
    blocks = scan.blocks(features, runtime.workers.capacity, _permutations(scan))
    scan.study.matrix.expect(features)
    parts = runtime.map(_estimate, scan.shared, map(scan.carry, blocks), "Far tails", len(blocks))
    pvalues = np.empty(len(features))
    for block, part in zip(blocks, parts, strict=True):
        pvalues[np.searchsorted(features, block)] = part
    return pvalues


def _permutations(scan: Scan) -> int:
    """More where they are cheap, since their noise is most of what a seed changes."""
    return 4096 if len(scan.model.labels) * scan.effort <= 256 else 1024


def _estimate(scan: Scan, backend: Backend, features: Indices | Matrix) -> NDArray[np.float64]:
    block, count, xp = Block(scan, backend, features), _permutations(scan), backend.xp
    null = xp.sort(block.permuted(count), axis=1, stable=False)
    start = null[:, count - count // _ANCHOR]
    counted = to_host(xp.count_nonzero(null >= start[:, None] * (1 - 1e-5), axis=1)) / count

    weights, _ = block.real_weights(block.leading if len(block.model.groups) > 1 else 0)
    above = block.rows.passed[:, 1:]
    # The likeliest way to a high score is a shift either way. A change of shape has its own way.
    shift = _Slots(block).sum_near(xp.minimum(above, 1 - above))
    own = _Slots(block).sum_near(block.rows.running_sums(weights))

    def log_tail(near: tuple[Sum, Array], score: Array, sign: int = 1) -> NDArray[np.float64]:
        total, factor = near
        score = xp.astype(score, xp.float64)
        root = xp.sqrt(score) if block.statistic.squared else score
        return -to_host(exponent(replace(total, values=sign * total.values), root * factor))

    def both_ways(score: Array) -> NDArray[np.float64]:
        return np.logaddexp(log_tail(shift, score), log_tail(shift, score, -1))

    fall = np.maximum(both_ways(block.thresholds), log_tail(own, block.thresholds)) - both_ways(
        start
    )
    smallest = np.maximum(1 / block.patterns.ways[block.pattern], SMALLEST_PVALUE)
    return np.maximum(counted * np.exp(np.minimum(fall, 0)), smallest)


class _Slots:
    """A block's steps, regrouped as the slots of each stratum, with the levels that they draw."""

    def __init__(self, block: Block) -> None:
        self._block, rows, backend, xp = block, block.rows, block.backend, block.backend.xp
        patterns, n_features = block.patterns, len(block.pattern)
        sizes = xp.astype(rows.masses > 0, xp.float64) if rows.sizes is None else rows.sizes
        self._sizes = xp.broadcast_to(sizes, rows.values.shape)
        places = xp.where(self._sizes > 0, block.walks.rows, len(block.model.labels))
        n_strata = patterns.counts.shape[1]
        self._units = len(block.model.slots.labels) < len(block.model.labels)
        self._order = xp.argsort(places, axis=1) if self._units or n_strata > 1 else None
        edges = look_up(block.walks.weighing.edges, block.walks.patterns)
        self._edges = search_rows(self._in_order(places), edges - 1)
        self._sizes = self._in_order(self._sizes)
        numbers = block.model.numbers(patterns.counts)[0][block.pattern, block.leading]
        groups, everyone = block.model.groups[block.leading], patterns.counts[block.pattern]
        counts = np.take_along_axis(everyone, groups[:, None, :], axis=2)
        if counts.shape[2] < everyone.shape[2]:  # The groups that the contrast leaves out.
            others = everyone.sum(axis=2) - counts.sum(axis=2)
            counts, numbers = np.dstack([counts, others]), np.c_[numbers, np.zeros(n_features)]
        if block.model.levels is not None:
            classes = np.zeros(len(block.model.levels), dtype=np.intp)
            labels = block.model.labels
            classes[labels] = merge_levels(block.model.levels[labels], _MOST_LEVELS)
            merging, totals = np.eye(classes.max() + 1)[classes], counts.sum(axis=1)
            numbers = (numbers * totals) @ merging / np.maximum(totals @ merging, 1)
            counts = (counts @ merging).astype(np.intp)
        spans = np.ptp(numbers, axis=1, keepdims=True)
        numbers = numbers / spans
        totals = np.vecdot(counts, numbers[:, None, :])
        between = (totals**2 / np.maximum(counts.sum(axis=2), 1)).sum(axis=1)
        squares = np.vecdot(counts.sum(axis=1), numbers**2) - between
        if self._units:  # Sums of squares are over the samples, not the slots.
            weights, _ = block.real_weights(block.leading if len(block.model.groups) > 1 else 0)
            squares = to_host(xp.vecdot(weights, weights)) / spans[:, 0] ** 2
        self._length = backend.asarray(np.sqrt(squares))
        self._levels = backend.asarray(numbers)
        self._counts = backend.asarray(counts, xp.float64)

    def sum_near(self, sums: Array) -> tuple[Sum, Array]:
        """Return the score near these running sums, and what turns its root into their total."""
        block, xp = self._block, self._block.backend.xp
        statistic, coefficients = block.statistic, block.coefficients
        slopes = statistic.slopes(xp, sums, coefficients)
        score = statistic.fold.score(sums, coefficients, xp.ones(1, dtype=xp.float64))
        scale = (xp.sqrt(score) if statistic.squared else score) / xp.vecdot(slopes, sums)
        values = self._in_order(slopes - xp.cumulative_sum(slopes, axis=1)) * scale[:, None]
        total = self._laid_out(values, self._sizes, self._edges)
        means = total.by_stratum(values * total.sizes) / xp.maximum(
            total.by_stratum(total.sizes), 1.0
        )
        total = replace(
            total, values=xp.where(total.sizes > 0, values - total.by_entry(means), 0.0)
        )
        if self._units:
            total = self._by_unit(total)
        spread = xp.sqrt(xp.vecdot(total.values * total.sizes, total.values))
        return replace(total, values=total.values / spread[:, None]), self._length / spread

    def _by_unit(self, samples: Sum) -> Sum:
        block, backend, xp = self._block, self._block.backend, self._block.backend.xp
        sizes, slots = block.patterns.sizes[block.pattern], block.patterns.counts[block.pattern]
        ends, edges = (
            backend.asarray(np.pad(x.cumsum(axis=1), [(0, 0), (1, 0)]))
            for x in (sizes, slots.sum(axis=2))
        )
        values = replace(samples, edges=ends).by_stratum(samples.values)
        return self._laid_out(values, backend.asarray(sizes > 0, xp.float64), edges)

    def _laid_out(self, values: Array, sizes: Array, edges: Array) -> Sum:
        xp = self._block.backend.xp
        entries = xp.broadcast_to(xp.arange(values.shape[1], dtype=edges.dtype), values.shape)
        several = edges.shape[1] > 2
        strata = search_rows(edges[:, 1:-1], entries) if several else edges[:, :1]
        return Sum(values, sizes, strata, edges, self._levels, self._counts)

    def _in_order(self, x: Array) -> Array:
        return x if self._order is None else take_rows(x, self._order)
