"""A block's score near one labelling, as a weighted sum over the slots."""

from dataclasses import replace

import numpy as np
from array_api_compat import array_namespace
from numpy.typing import NDArray

from gpudiff._core.arrays import Array, look_up, search_rows, take_rows
from gpudiff.backends import to_host
from gpudiff.expression.blocks import Block
from gpudiff.expression.saddlepoint import Sum
from gpudiff.expression.statistics import Statistic
from gpudiff.study.design import Codes
from gpudiff.study.weights import merge_levels

# Each level costs an exponential for every slot, and a trend's tail changes little beyond five.
_MOST_LEVELS = 5


def step_values(statistic: Statistic, coefficients: Array, sums: Array) -> Array:
    """What each step's weight adds to the score near these running sums, or to its root."""
    xp = array_namespace(sums)
    slopes = statistic.slopes(xp, sums, coefficients)
    score = statistic.fold.score(sums, coefficients, xp.ones(1, dtype=xp.float64))
    scale = (xp.sqrt(score) if statistic.squared else score) / xp.vecdot(slopes, sums)
    # A weight moves every running sum from its own step on.
    return (slopes - xp.cumulative_sum(slopes, axis=1)) * scale[:, None]


class Linearised:
    """A block's steps, regrouped as each stratum's slots. `weights` are the real labelling's."""

    def __init__(self, block: Block, weights: Array) -> None:
        rows, backend, xp, model = block.rows, block.backend, block.backend.xp, block.model
        self._block, self._by_unit = block, len(model.slots.labels) < len(model.labels)
        sizes = xp.astype(rows.masses > 0, xp.float64) if rows.sizes is None else rows.sizes
        sizes = xp.broadcast_to(sizes, rows.values.shape)
        self._order, self._edges = None, look_up(block.walks.weighing.edges, block.walks.patterns)
        if self._by_unit or len(model.nuisance.sizes) > 1:
            places = xp.where(sizes > 0, block.walks.rows, len(model.labels))
            self._order = xp.argsort(places, axis=1)
            self._edges = search_rows(self._in_order(places), self._edges - 1)
        self._sizes = self._in_order(sizes)

        numbers, counts = _levels(block)
        spans = np.ptp(numbers, axis=1, keepdims=True)
        numbers = (numbers - numbers[:, :1]) / spans
        if self._by_unit:  # A sum of squares is over the samples, not the slots.
            squares = to_host(xp.vecdot(weights, weights)) / spans[:, 0] ** 2
        else:
            between = np.vecdot(counts, numbers[:, None]) ** 2 / np.maximum(counts.sum(axis=2), 1)
            squares = np.vecdot(counts.sum(axis=1), numbers**2) - between.sum(axis=1)
        self.lengths = backend.asarray(np.sqrt(squares))
        """What a score of unit weights must be multiplied by, to be on the scale of the sums."""
        self._levels, self._counts = backend.asarray(numbers), backend.asarray(counts, xp.float64)

    def near(self, sums: Array) -> Sum:
        """Return the score near these running sums, or its root if it is a squared one."""
        values = step_values(self._block.statistic, self._block.coefficients, sums)
        total = self._laid_out(self._in_order(values), self._sizes, self._edges).centred()
        return self._of_units(total) if self._by_unit else total

    def _of_units(self, samples: Sum) -> Sum:
        block, backend = self._block, self._block.backend
        sizes, slots = block.patterns.sizes[block.pattern], block.patterns.counts[block.pattern]
        ends, edges = (
            backend.asarray(np.pad(x.cumsum(axis=1), [(0, 0), (1, 0)]))
            for x in (sizes, slots.sum(axis=2))
        )
        values = replace(samples, edges=ends).by_stratum(samples.values)
        return self._laid_out(values, backend.asarray(sizes > 0, backend.xp.float64), edges)

    def _laid_out(self, values: Array, sizes: Array, edges: Array) -> Sum:
        xp, strata = self._block.backend.xp, edges[:, :1]
        if edges.shape[1] > 2:
            strata = search_rows(edges[:, 1:-1], xp.arange(values.shape[1])[None, :])
        return Sum(values, sizes, strata, edges, self._levels, self._counts)

    def _in_order(self, x: Array) -> Array:
        return x if self._order is None else take_rows(x, self._order)


def _levels(block: Block) -> tuple[NDArray[np.float64], Codes]:
    """Return the numbers of each feature's leading contrast, and their slots in each stratum."""
    model, everyone = block.model, block.patterns.counts[block.pattern]
    numbers = model.numbers(block.patterns.counts)[0][block.pattern, block.leading]
    counts = np.take_along_axis(everyone, model.groups[block.leading][:, None, :], axis=2)
    if counts.shape[2] < everyone.shape[2]:  # The groups that the contrast leaves out.
        others = everyone.sum(axis=2) - counts.sum(axis=2)
        return np.c_[numbers, np.zeros(len(numbers))], np.dstack([counts, others])
    if model.levels is None:
        return numbers, counts
    classes = np.zeros(len(model.levels), dtype=np.intp)
    classes[model.labels] = merge_levels(model.levels[model.labels], _MOST_LEVELS)
    merging, totals = np.eye(classes.max() + 1, dtype=np.intp)[classes], counts.sum(axis=1)
    return (numbers * totals) @ merging / np.maximum(totals @ merging, 1), counts @ merging
