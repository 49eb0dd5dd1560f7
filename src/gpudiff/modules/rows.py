"""Features as rows whose products are their correlations, under a batch of labellings.

With U the rows and w a weight for each column, any weighted sum of the groups' correlation matrices
is U diag(w) U'. Multiplying a vector by it costs features x samples, and forms no pair.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np
from array_api_compat import array_namespace
from numpy.typing import NDArray

from gpudiff._core.arrays import Array, look_up
from gpudiff.backends import Backend
from gpudiff.correlation.null.pool import GroupRows

Weights = NDArray[np.float64]


class Eigengenes(NamedTuple):
    """Weighted sums of one layer's rows."""

    entries: Array
    """(batch, count, features): the weights. None lets a feature's load count itself."""
    left: Array
    """(batch, count, columns)."""
    right: Array


@dataclass(frozen=True)
class Layer:
    """One matrix's features, as (batch, features, columns) with the groups side by side."""

    left: Array
    right: Array
    """The same array, unless the measure has two factors."""
    own: Array
    """(batch, features, groups): a feature's correlation with itself, 1 or, if constant, 0."""

    @property
    def size(self) -> int:
        return int(self.left.shape[1])

    def combined(self, entries: Array) -> Eigengenes:
        """Add up the rows with (batch, count, features) weights."""
        left = entries @ self.left
        return Eigengenes(entries, left, left if self.right is self.left else entries @ self.right)

    def take(self, features: Array) -> "Layer":
        """Keep (batch or 1, ..., k) features. The axes before the last become the new batch."""
        xp, count = array_namespace(self.left), features.shape[-1]
        starts = xp.arange(self.left.shape[0], dtype=xp.int64) * self.size
        places = features + xp.reshape(starts, (-1,) + (1,) * (features.ndim - 1))
        places = xp.reshape(places, (-1, count))

        def rows(x: Array) -> Array:
            return look_up(xp.reshape(x, (-1, x.shape[2])), places)

        left = rows(self.left)
        return Layer(left, left if self.right is self.left else rows(self.right), rows(self.own))


class Directions(NamedTuple):
    """The ways in which correlations can differ: higher in some groups than in the others.

    The second half are the first half reversed.
    """

    high: Weights
    """(directions, groups): weights that add up to 1."""
    low: Weights

    @classmethod
    def between(cls, sizes: NDArray[np.intp]) -> "Directions":
        """Each group against the rest. With two groups, one such contrast is all there is."""
        alone = np.eye(len(sizes))[: 1 if len(sizes) == 2 else None]
        rest = (1 - alone) * sizes
        rest /= rest.sum(axis=1, keepdims=True)
        return cls(np.r_[alone, rest], np.r_[rest, alone])


@dataclass(frozen=True)
class Rows:
    """One layer, whose features pair with each other, or two, which pair only across."""

    layers: tuple[Layer, ...]
    columns: tuple[slice, ...]
    """Each group's."""
    sizes: NDArray[np.intp]
    """The samples in each real group."""
    backend: Backend

    @classmethod
    def of(
        cls, groups: Sequence[GroupRows], layers: Sequence[slice], sizes: Array, backend: Backend
    ) -> "Rows":
        """Put the groups side by side, and cut their features into layers."""
        xp = backend.xp

        def layer(rows: slice) -> Layer:
            left = right = xp.concat([group.unit[:, rows, :] for group in groups], axis=2)
            if groups[0].right is not groups[0].unit:
                right = xp.concat([group.right[:, rows, :] for group in groups], axis=2)
            varies = xp.stack([group.spreads[:, rows] > 0 for group in groups], axis=2)
            return Layer(left, right, xp.astype(varies, xp.float32))

        edges = accumulate((group.unit.shape[2] for group in groups), initial=0)
        columns = tuple(slice(*ends) for ends in pairwise(edges))
        return cls(tuple(map(layer, layers)), columns, sizes, backend)

    @property
    def single(self) -> bool:
        return len(self.layers) == 1

    @property
    def width(self) -> int:
        return int(self.columns[-1].stop)

    @property
    def shares(self) -> Weights:
        """Each group's share of the samples."""
        return self.sizes / self.sizes.sum()

    @cached_property
    def directions(self) -> Directions:
        return Directions.between(self.sizes)

    def partner(self, layer: int) -> int:
        """The layer that this one's features pair with."""
        return len(self.layers) - 1 - layer

    def take(self, features: Sequence[Array]) -> "Rows":
        """Keep some features of each layer, as `Layer.take` does."""
        layers = (layer.take(x) for layer, x in zip(self.layers, features, strict=True))
        return replace(self, layers=tuple(layers))

    def narrowed(self, layer: int, features: Array) -> "Rows":
        """Keep some features of one layer."""
        layers = (x.take(features) if i == layer else x for i, x in enumerate(self.layers))
        return replace(self, layers=tuple(layers))

    def by_column(self, weights: Weights) -> Array:
        """Spread (..., groups) weights over the groups' columns."""
        widths = [columns.stop - columns.start for columns in self.columns]
        return self.floats(np.repeat(weights, widths, axis=-1))

    def floats(self, x: Array) -> Array:
        return self.backend.asarray(x, self.backend.xp.float32)

    def loads(self, layer: int, partners: Eigengenes, weights: Weights) -> Array:
        """Sum each feature's correlations with the others, times their entries in some eigengenes.

        `weights` is (count, groups), and mixes the groups. The result is (batch, count, features).
        """
        own = self.layers[layer]
        loads = (partners.right * self.by_column(weights)) @ own.left.mT
        if self.single and partners.entries is not None:
            loads -= partners.entries * (self.floats(weights) @ own.own.mT)
        return loads

    def totals(self, eigengenes: Sequence[Eigengenes]) -> Array:
        """Sum v_i r_ij v_j over i != j, given each layer's v, as (batch, count, groups)."""
        first, last = eigengenes[0], eigengenes[-1]
        totals = (first.left * last.right) @ self.by_column(np.eye(len(self.columns))).mT
        if self.single:
            totals -= (first.entries * first.entries) @ self.layers[0].own
        return totals

    def eigengenes(self, entries: Sequence[Array]) -> list[Eigengenes]:
        """Combine each layer's features, as `Layer.combined` does."""
        return [layer.combined(x) for layer, x in zip(self.layers, entries, strict=True)]


def mixed(weights: Weights, values: Sequence[Array]) -> Array:
    """Add up the groups' arrays, with no arithmetic for a weight of 0 or 1."""
    terms = zip(weights.tolist(), values, strict=True)
    first, *others = (x if weight == 1 else weight * x for weight, x in terms if weight)
    return sum(others, first)
