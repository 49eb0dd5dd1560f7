"""One pair's arithmetic, from its matrix products to its bin. Tuned loops trace these."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import reduce
from operator import add
from typing import NamedTuple, Protocol

from gpudiff._core.arrays import Array, Namespace

MIN_SAMPLES = 5
LARGEST_R = 1 - 1e-5  # Closer to 1, float32 rounding would pass for a difference.
_ROUNDING = 2e-6  # A unit row with less of its variance in the shared samples is constant there.


class Constants(NamedTuple):
    """What all pairs share under one labelling."""

    sizes: Sequence[Array]
    """Each group's samples."""
    covariates: Array
    noise: Array
    """The measure's standard deviation of z, over Pearson's."""

    @classmethod
    def unpacked(cls, flat: Sequence[Array]) -> "Constants":
        return cls(flat[:-2], *flat[-2:])

    @property
    def flat(self) -> list[Array]:
        """The numbers in a row, as a backend takes them."""
        return [*self.sizes, self.covariates, self.noise]


class Moments(NamedTuple):
    """A pair in one group."""

    r: Array
    """NaN if the pair cannot be tested."""
    n: Array
    spread_a: Array
    """The first feature's sum of squares."""
    spread_b: Array


class Bins(Protocol):
    """A way of sorting pairs into bins, numbered from 1. It must be hashable."""

    @property
    def count(self) -> int:
        """The number of bins, including bin 0 for the untested."""

    def locate(
        self, xp: Namespace, groups: Sequence[Moments], constants: Constants, gaps: bool
    ) -> Array:
        """Return the pair's bin as int32, or 0 if any r is NaN."""


@dataclass(frozen=True)
class PairFormula:
    """The whole formula, as a backend takes it.

    For rows x of unit length and masks m, each group has the product xx. With gaps, it is followed
    by mm, x^2 m and m x^2, and where a pair is recentred by xm and mx.
    """

    bins: Bins
    gaps: bool

    def __call__(
        self,
        xp: Namespace,
        products: Sequence[Array],
        row_terms: Sequence[Array],
        column_terms: Sequence[Array],
        constants: Sequence[Array],
    ) -> Array:
        shared = Constants.unpacked(constants)
        groups = self.moments(xp, products, row_terms, column_terms, shared)
        return self.bins.locate(xp, groups, shared, self.gaps)

    def moments(
        self,
        xp: Namespace,
        products: Sequence[Array],
        row_terms: Sequence[Array],
        column_terms: Sequence[Array],
        constants: Constants,
    ) -> list[Moments]:
        """Return the pair's moments in each group."""
        each, minimum = len(products) // len(row_terms), MIN_SAMPLES + constants.covariates
        groups = []
        for group, spreads in enumerate(zip(row_terms, column_terms, strict=True)):
            own = products[group * each :][:each]
            if self.gaps:
                groups.append(on_shared_samples(xp, own, *spreads, minimum))
            else:
                r = xp.where(xp.minimum(*spreads) > 0, own[0], float("nan"))
                groups.append(Moments(r, constants.sizes[group], *spreads))
        return groups


def on_shared_samples(
    xp: Namespace, products: Sequence[Array], spread_a: Array, spread_b: Array, minimum: Array
) -> Moments:
    """Return a pair's moments over the samples that both features have."""
    cross, n, squares_a, squares_b, *sums = products
    left_a, left_b = squares_a, squares_b
    if sums:
        share = 1 / n
        mean_a = sums[0] * share
        cross = cross - mean_a * sums[1]
        left_a, left_b = squares_a - mean_a * sums[0], squares_b - sums[1] * share * sums[1]
    usable = (n >= minimum) & (xp.minimum(left_a, left_b) > _ROUNDING)
    r = xp.where(usable, cross / xp.sqrt(left_a * left_b), float("nan"))
    return Moments(r, n, spread_a * left_a, spread_b * left_b)


def bounded(xp: Namespace, r: Array) -> Array:
    """Keep r short of -1 and 1, so that every score is finite."""
    return xp.maximum(xp.minimum(r, LARGEST_R), -LARGEST_R)


def fisher_z(xp: Namespace, r: Array) -> Array:
    """Fisher's transformation, atanh(r)."""
    r = bounded(xp, r)
    return 0.5 * xp.log((1 + r) / (1 - r))


def z_variance(n: Array, constants: Constants) -> Array:
    """The sampling variance of z."""
    return constants.noise * constants.noise / (n - 3 - constants.covariates)


def z_noise(constants: Constants) -> tuple[float, ...]:
    """The standard deviation of a complete pair's z in each group."""
    return tuple(float(z_variance(n, constants)) ** 0.5 for n in constants.sizes)


def tail_variance(n: Array, constants: Constants) -> Array:
    """The variance of a normal whose tail matches z's at about five standard deviations.

    With few samples z has heavy tails, and among many pairs it is the tails that lead the table.
    """
    variance = z_variance(n, constants)
    return variance * (1 + 4 * variance)


def is_tested(groups: Sequence[Moments]) -> Array:
    """Whether no r is NaN."""
    both = total(group.r for group in groups)
    return both == both


def total(terms: Iterable[Array]) -> Array:
    """Like `sum`, with no step spent on adding 0."""
    return reduce(add, terms)
