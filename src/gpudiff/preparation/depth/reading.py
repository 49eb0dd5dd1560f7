"""Read a matrix as counts, in blocks that are alike if sparse or dense. Only sums leave a GPU."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpudiff._core.arrays import Array, spans
from gpudiff._core.fdr import Floats
from gpudiff.backends import Backend, to_host
from gpudiff.backends.shuffle import mix
from gpudiff.backends.sparse import for_each_stored, holding, sparse_side
from gpudiff.study.matrix import Indices, Matrix
from gpudiff.study.normalisation import unlogged
from gpudiff.study.opening import ranks_by_name

_BLOCK_ENTRIES = 2**20
"""The dozen temporaries of a block then take about 100 MB."""


@dataclass(frozen=True)
class Block:
    """Some features: `stored` is the whole block, or the data of the CSR matrix `layout`."""

    stored: Array
    layout: Any
    backend: Backend

    def holding(self, stored: Array) -> "Block":
        """The same block, with other values in place of those stored."""
        return replace(self, stored=self.backend.xp.astype(stored, self.stored.dtype, copy=False))

    def over(self, divisors: Floats) -> "Block":
        """Divide each sample by its own number."""
        if self.layout is None:
            return self.holding(self.stored / self.backend.asarray(divisors))
        return self.holding(self.stored / self.backend.asarray(divisors)[self.layout.indices])

    def split(self) -> tuple["Block", "Block | None"]:
        """Return the values with 0 for the missing, and 1 for each of those, if there are any."""
        xp = self.backend.xp
        if not xp.any(missing := xp.isnan(self.stored)):
            return self, None
        return self.holding(xp.where(missing, 0.0, self.stored)), self.holding(missing)

    def dot_samples(self, weights: Floats) -> Floats:
        """Each feature's weighted sum."""
        return to_host(self._matrix @ self.backend.asarray(weights))

    def dot_features(self, weights: Floats) -> Floats:
        """Each sample's weighted sum."""
        return to_host(self.backend.asarray(weights) @ self._matrix)

    def sample_totals(self) -> Floats:
        return self.dot_features(np.ones(self._shape[0]))

    def class_sums(self, classes: Indices) -> Floats:
        """Add up (features, classes). A screen's indicator matrix would be too large to make."""
        backend, sizes = self.backend, np.bincount(classes)
        if self.layout is not None:
            height = self.layout.shape[0]
            starts = for_each_stored(np.arange(height) * len(sizes), self.layout)
            places = starts + backend.asarray(classes)[self.layout.indices]
            sums = to_host(backend.bincount(places, height * len(sizes), self.stored))
            return sums.astype(np.float64, copy=False).reshape(height, -1)
        xp, order = backend.xp, backend.asarray(np.argsort(classes, kind="stable"))
        running = xp.cumulative_sum(xp.take(self.stored, order, axis=1), axis=1)
        ends = xp.take(running, backend.asarray(np.cumsum(sizes) - 1), axis=1)
        return np.diff(to_host(ends), axis=1, prepend=0)

    def least_above(self, bound: float) -> Floats:
        """Each sample's smallest stored value above `bound`, or infinity."""
        xp = self.backend.xp
        above = xp.where(self.stored > bound, self.stored, xp.inf)
        if self.layout is None:
            return to_host(xp.min(above, axis=0))
        least = xp.full(self.layout.shape[1], xp.inf)
        xp.minimum.at(least, self.layout.indices, above)  # Both NumPy and CuPy have it.
        return to_host(least)

    def negative_features(self) -> NDArray[np.bool_]:
        """Whether each feature has a value below 0."""
        return self.holding(self.stored < 0).dot_samples(np.ones(self._shape[1])) > 0

    @property
    def _shape(self) -> Any:
        return (self.stored if self.layout is None else self.layout).shape

    @property
    def _matrix(self) -> Any:
        return self.stored if self.layout is None else holding(self.layout, self.stored)


@dataclass(frozen=True)
class Reading:
    """A matrix, and how to see counts in its values."""

    matrix: Matrix
    backend: Backend
    log: float = 0
    """The natural log of the base of the values' log(1 + x), or 0 if they are not logged."""
    steps: Floats | None = None
    """What one count is worth in each sample, if not 1."""
    detection: bool = False
    """Whether to see 0 for no reads, which is 0 or a centred feature's least, and otherwise 1."""
    floors: Floats | None = None
    """For detection, each sample's value for no reads, if it is neither of those."""

    def blocks(self, rows: Indices) -> Iterator[Block]:
        """Read features, in increasing order."""
        for part in spans(len(rows), features_at_once(self.matrix, self.backend)):
            block = self._read(rows[part])
            block = block.holding(unlogged(block.stored, self.log))
            yield block if self.steps is None else block.over(self.steps)

    def least_above(self, bound: float, rows: Indices) -> Floats:
        """Each sample's smallest value above `bound` among these features, or infinity."""
        return reduce(np.minimum, (block.least_above(bound) for block in self.blocks(rows)))

    def _read(self, rows: Indices) -> Block:
        if self.matrix.sparse:
            layout = self.matrix.compressed(rows, self.backend)
            block = Block(layout.data, layout, sparse_side(self.backend))
        else:
            block = Block(self.matrix.dense(rows, self.backend), None, self.backend)
        if not self.detection:
            return block
        xp, values = block.backend.xp, block.stored
        floor = 0.0
        if self.floors is not None:
            floor = block.backend.asarray(self.floors)
        elif block.layout is None:
            floor = xp.min(xp.where(values < 0, values, 0.0), axis=1, keepdims=True)
        return block.holding(xp.where(xp.isnan(values), values, xp.sign(values - floor)))


def drawn_by_name(matrix: Matrix, rows: Indices, most: int) -> Indices:
    """Draw some of these features, blind to their values and their order."""
    if len(rows) <= most:
        return rows
    keys = mix(ranks_by_name(matrix.features[rows]).astype(np.uint32))
    return rows[np.sort(np.argsort(keys)[:most])]


def features_at_once(matrix: Matrix, backend: Backend) -> int:
    """How many features make a block."""
    width = matrix.source.nnz // len(matrix.features) if matrix.sparse else len(matrix.samples)
    return max(1, min(_BLOCK_ENTRIES, backend.capacity.max_entries) // max(1, int(width)))
