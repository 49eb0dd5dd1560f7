"""What the two mixtures share: their classes, and the fitted model that a result shows."""

from abc import abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gpudiff._core.arrays import Array, Namespace
from gpudiff._core.fdr import Floats
from gpudiff.correlation.models.method import Method
from gpudiff.correlation.pairs.formulas import Constants, z_noise
from gpudiff.correlation.pairs.grid import Grid, Histogram, Integers, add_up

CLASSES = {-2: "strong_neg", -1: "neg", 0: "none", 1: "pos", 2: "strong_pos"}
KINDS = ("same", "disrupted", "cross", "strength")
PATTERNS = [f"{first}/{second}" for first in CLASSES.values() for second in CLASSES.values()]
_NULL_FACTORS = (2, 4)  # Beyond 4, the bins near |r| = 1 would be wider than the noise.
_BIC_STEPS, _BIC_GAIN = 500, 0.002  # All the steps at that gain would add 1 to the log-likelihood.
_LARGEST_NULL_SIDE = 272  # Each labelling of a batch has its own counts.


def pattern_code(first: Array, second: Array) -> Array:
    """The place in `PATTERNS` of a class in each group."""
    return (first + 2) * len(CLASSES) + second + 2


def _kind(first: int, second: int) -> str:
    if first == second:
        return "same"
    if first * second == 0:
        return "disrupted"
    return "cross" if first * second < 0 else "strength"


KIND_OF_PATTERN = np.array([KINDS.index(_kind(a, b)) for a in CLASSES for b in CLASSES])


@dataclass(frozen=True, repr=False, eq=False)
class Mixture(Method):
    """A mixture fitted to every pair's Fisher z in the two groups."""

    grid: Grid
    histogram: Histogram
    noise: tuple[float, float]
    """The standard deviation of z in each group."""

    @classmethod
    def bins_for(cls, constants: Constants) -> Grid:
        return Grid.for_noise(min(z_noise(constants)))

    @cached_property
    def null_factor(self) -> int:
        """How many bins along each axis the null takes as one: under a third of the noise."""
        wide = 3 * _NULL_FACTORS[1] * self.grid.finest <= min(self.noise)
        return _NULL_FACTORS[wide or self.grid.side > _NULL_FACTORS[0] * _LARGEST_NULL_SIDE]

    @property
    def null_bins(self) -> Grid:
        return self.grid.merged(self.null_factor)

    def null_histogram(self, observed: Histogram) -> Histogram:
        merged = self.grid.merge(observed.bins, self.null_factor)
        return Histogram.of(add_up(merged, observed.counts))

    def null_scores(self) -> Floats:
        return self._scores(self.null_bins, np.arange(1, self.null_bins.count))

    def scores(self, bins: Integers) -> Floats:
        """The log-odds that the pairs in each bin differ."""
        return self._scores(self.grid, bins)

    @property
    @abstractmethod
    def proportions(self) -> pd.DataFrame:
        """The class matrix: the share of pairs in each class of group 1 (rows) and group 2."""

    @property
    @abstractmethod
    def parameters(self) -> pd.DataFrame:
        """The fitted components."""

    @abstractmethod
    def swapped(self) -> Self:
        """The same model, with the two groups in the other order."""

    @abstractmethod
    def hints(self, bins: Integers) -> NDArray[np.integer]:
        """What `patterns` needs to know of each bin, as a small number."""

    @abstractmethod
    def patterns(self, xp: Namespace, hints: Array, r_1: Array, r_2: Array) -> Array:
        """Each pair's pattern code."""

    @abstractmethod
    def _scores(self, grid: Grid, bins: Integers) -> Floats:
        """Score the centres of any grid's bins."""

    @cached_property
    def bic(self) -> pd.DataFrame:
        """The BIC of one to five normal components, fitted to each group's z. Lower is better."""
        margins = dict(zip(("group_1", "group_2"), self.grid.margins(self.histogram), strict=True))
        sizes = pd.RangeIndex(1, 6, name="components")
        columns = {name: [_bic(self.grid, n, k) for k in sizes] for name, n in margins.items()}
        return pd.DataFrame(columns, sizes)

    def __repr__(self) -> str:
        shares = self.proportions.to_string(float_format="{:.3f}".format)
        return f"{type(self).__name__}, with class proportions:\n{shares}"


def posterior(log_odds: Floats) -> Floats:
    """Turn a mixture's scores into probabilities."""
    return np.exp(-np.logaddexp(0, -log_odds))


def swap_patterns(codes: Integers) -> Integers:
    """Renumber patterns for the groups in the other order."""
    first, second = np.divmod(codes, len(CLASSES))
    return second * len(CLASSES) + first


def class_matrix(shares: Floats) -> pd.DataFrame:
    """Name the axes of a 3 x 3 or 5 x 5 matrix that runs from negative to positive."""
    names = [CLASSES[i - len(shares) // 2] for i in range(len(shares))]
    return pd.DataFrame(shares, pd.Index(names, name="group_1"), pd.Index(names, name="group_2"))


def normal_moments(
    masses: Floats, sums: Floats, squares: Floats, floor: float
) -> tuple[Floats, Floats]:
    """The M step: each component's mean and variance, from its weighted totals."""
    masses = np.maximum(masses, 1e-300)
    means = sums / masses
    return means, np.maximum(squares / masses - means**2, floor**2)


def log_normal(z: Floats, means: Floats, variances: Floats) -> Floats:
    """The log density of each z (rows) under each component."""
    return -0.5 * ((z[:, None] - means) ** 2 / variances + np.log(2 * np.pi * variances))


def _bic(grid: Grid, counts: Floats, n_components: int) -> float:
    z, counts = grid.axis()[counts > 0], counts[counts > 0]
    total = counts.sum()
    start = np.minimum((np.cumsum(counts) - counts / 2) / total * n_components, n_components - 1)
    weighted = np.eye(n_components)[start.astype(int)] * counts[:, None]
    likelihood = -np.inf
    for _ in range(_BIC_STEPS):
        masses = weighted.sum(axis=0)
        moments = normal_moments(masses, z @ weighted, z**2 @ weighted, grid.finest)
        densities = np.exp(log_normal(z, *moments)) * masses / total
        mixed = np.maximum(densities.sum(axis=1), 1e-300)
        weighted = densities * (counts / mixed)[:, None]
        before, likelihood = likelihood, counts @ np.log(mixed)
        if likelihood - before < _BIC_GAIN:
            break
    return float((3 * n_components - 1) * np.log(total) - 2 * likelihood)
