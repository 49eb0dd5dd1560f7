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
_SQUARINGS = 5
# With a power of two for a side, the busy middle of every row would share the same cache sets.
_SIDE, _FINER_SIDE = 544, 1056
_FINER_BELOW = 0.04  # The noise in z of about 650 samples.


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
    def for_noise(noise: float) -> "Grid":
        """Choose a grid whose bins are far narrower than the noise in z."""
        return Grid(_SIDE if noise > _FINER_BELOW else _FINER_SIDE)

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
        def place(signed: Array) -> Array:
            short_of_one = _one_less_tanh(xp.abs(signed)) if gaps else 1 - xp.abs(signed)
            root = xp.sqrt(xp.maximum(short_of_one, 1 - LARGEST_R))
            return xp.astype(xp.where(signed < 0, root, 2 - root) * (self.side / 2), xp.int32)

        both = _as_if_complete(xp, groups, constants) if gaps else (group.r for group in groups)
        row, column = map(place, both)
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


def _as_if_complete(
    xp: Namespace, groups: Sequence[Moments], constants: Constants
) -> tuple[Array, Array]:
    """Give a pair that lacks samples the z1 - z2 that would be as surprising in a complete pair.

    Its precision-weighted mean stays, since under the null that is independent of the difference.
    """
    z1, z2 = (fisher_z(xp, group.r) for group in groups)
    own_1, own_2 = (tail_variance(group.n, constants) for group in groups)
    full_1, full_2 = (tail_variance(n, constants) for n in constants.sizes)
    precision = 1 / (own_1 + own_2)
    mean = z1 + (z2 - z1) * own_1 * precision
    step = (z2 - z1) * xp.sqrt(precision * (1 / (full_1 + full_2)))
    return mean - step * full_1, mean + step * full_2


def _one_less_tanh(z: Array) -> Array:
    """2 / (1 + exp(2 z)) for z >= 0, well within a bin. Traced formulas have no exponential."""
    small = z * 2.0 ** (1 - _SQUARINGS)
    power = 1 + small * (1 + small * (0.5 + small * (1 / 6)))
    for _ in range(_SQUARINGS):
        power = power * power
    return 2 / (1 + power)
