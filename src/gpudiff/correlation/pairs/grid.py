"""The fine grid of (z1, z2). Its counts are all that fitting a mixture needs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpudiff._core.arrays import Array, Namespace
from gpudiff._core.fdr import Floats
from gpudiff.correlation.pairs.formulas import (
    LARGEST_R,
    Constants,
    Moments,
    fisher_z,
    is_tested,
    tail_variance,
)

Integers = NDArray[np.int64]
_STRETCH = 1.32  # Brings z / (2 + |z|) almost to 1 at the largest z.


class Histogram(NamedTuple):
    """The bins that hold any pair, in increasing order, and their counts."""

    bins: Integers
    counts: Integers

    @classmethod
    def of(cls, counts: NDArray[Any]) -> "Histogram":
        """Take the counts of all the bins, of which bin 0 holds no pairs."""
        bins = np.flatnonzero(counts[1:] > 0) + 1
        return cls(bins, counts[bins].astype(np.int64))


def add_up(places: NDArray[np.integer], weights: NDArray[Any], length: int = 0) -> Floats:
    """Total the weights at each place."""
    return np.bincount(places, weights, length).astype(np.float64, copy=False)


@dataclass(frozen=True)
class Grid:
    """Each axis is evenly spaced in sqrt(1 - |r|): close to even in z, and needing no logarithm."""

    side: int

    @staticmethod
    def for_noise(noise: float, gaps: bool) -> "Grid":
        """Choose a grid whose bins are far narrower than the noise in z."""
        # With a power of two, the busy middle of every row would share the same cache sets.
        return (GapGrid if gaps else Grid)(544 if noise > 0.04 else 1056)

    @property
    def count(self) -> int:
        return self.side**2 + 1

    @property
    def finest(self) -> float:
        """The width in z of the bins next to 0."""
        return 2 * float(self._z(np.array(1 / self.side)))

    def locate(
        self, xp: Namespace, groups: Sequence[Moments], constants: Constants, gaps: bool
    ) -> Array:
        row, column = (
            xp.astype(place * (self.side / 2), xp.int32)
            for place in self._places(xp, groups, constants, gaps)
        )
        return xp.where(is_tested(groups), row * self.side + column + 1, 0)

    def merged(self, factor: int) -> "Grid":
        """The grid in which `factor` x `factor` bins are one."""
        return replace(self, side=self.side // factor)

    def merge(self, bins: Integers, factor: int) -> Integers:
        """Renumber bins for the merged grid."""
        rows, columns = self.indices(bins)
        return rows // factor * (self.side // factor) + columns // factor + 1

    def transposed(self, histogram: Histogram) -> Histogram:
        """Swap the two groups."""
        rows, columns = self.indices(histogram.bins)
        bins = columns * self.side + rows + 1
        return Histogram(np.sort(bins), histogram.counts[np.argsort(bins)])

    def axis(self, factor: int = 1) -> Floats:
        """The z at the centre of each run of `factor` bins."""
        return self._z((np.arange(self.side // factor) + 0.5) * factor * 2 / self.side - 1)

    def _places(
        self, xp: Namespace, groups: Sequence[Moments], constants: Constants, gaps: bool
    ) -> list[Array]:
        """The pair's place along each axis, between 0 and 2."""
        roots = [xp.sqrt(xp.maximum(1 - xp.abs(g.r), 1 - LARGEST_R)) for g in groups]
        return [xp.where(g.r < 0, x, 2 - x) for g, x in zip(groups, roots, strict=True)]

    def _z(self, offset: Floats) -> Floats:
        """The z at a place less one."""
        return np.sign(offset) * np.arctanh(1 - (1 - np.abs(offset)) ** 2)

    def indices(self, bins: Integers) -> tuple[Integers, Integers]:
        """Each bin's place along the two axes."""
        return np.divmod(bins - 1, self.side)

    def centres(self, bins: Integers) -> tuple[Floats, Floats]:
        """Each bin's (z1, z2)."""
        axis, (rows, columns) = self.axis(), self.indices(bins)
        return axis[rows], axis[columns]

    def coarse(self, histogram: Histogram, factor: int) -> Floats:
        """Merge `factor` x `factor` bins into a square matrix of counts."""
        side, merged = self.side // factor, self.merge(histogram.bins, factor) - 1
        return add_up(merged, histogram.counts, side * side).reshape(side, side)

    def margins(self, histogram: Histogram) -> list[Floats]:
        """Each group's own counts along `axis`."""
        return [add_up(i, histogram.counts, self.side) for i in self.indices(histogram.bins)]


@dataclass(frozen=True)
class GapGrid(Grid):
    """The grid for data with missing values, evenly spaced in z / (2 + |z|).

    A pair that lacks samples gets the z1 - z2 that would be as surprising in a complete pair. Its
    precision-weighted mean stays, since under the null that is independent of the difference.
    """

    def _places(
        self, xp: Namespace, groups: Sequence[Moments], constants: Constants, gaps: bool
    ) -> list[Array]:
        z1, z2 = (fisher_z(xp, group.r) for group in groups)
        if gaps:
            own_1, own_2 = (tail_variance(group.n, constants) for group in groups)
            full_1, full_2 = (tail_variance(n, constants) for n in constants.sizes)
            precision = 1 / (own_1 + own_2)
            mean = z1 + (z2 - z1) * own_1 * precision
            step = (z2 - z1) * xp.sqrt(precision * (1 / (full_1 + full_2)))
            z1, z2 = mean - step * full_1, mean + step * full_2
        return [
            1 + xp.maximum(xp.minimum(z / (2 + xp.abs(z)) * _STRETCH, 0.999), -0.999)
            for z in (z1, z2)
        ]

    def _z(self, offset: Floats) -> Floats:
        return 2 * offset / (_STRETCH - np.abs(offset))
