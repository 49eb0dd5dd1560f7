"""The tests that need no mixture: Fisher's z and the linear model's interaction."""

from abc import abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from gpudiff._core.arrays import Array, Namespace
from gpudiff._core.fdr import Floats
from gpudiff.correlation.models.method import Columns, Evidence, Method
from gpudiff.correlation.pairs.formulas import (
    Constants,
    Moments,
    bounded,
    fisher_z,
    is_tested,
    tail_variance,
    total,
    z_variance,
)
from gpudiff.correlation.pairs.grid import Histogram, Integers, add_up

_LEVELS, _NULL_LEVELS = 2**16, 2**14
_MIDDLE = 8.0  # Half of the bins lie below this score.


def fisher(xp: Namespace, groups: Sequence[Moments], constants: Constants) -> Array:
    """|z2 - z1| over its standard deviation. For more groups, the root of Cochran's Q."""
    variances = [z_variance(group.n, constants) for group in groups]
    if len(groups) == 2:  # The same, with one logarithm.
        r1, r2 = (bounded(xp, group.r) for group in groups)
        ratio = (1 + r2) * (1 - r1) / ((1 - r2) * (1 + r1))
        return xp.abs(xp.log(ratio)) * (0.5 / xp.sqrt(total(variances)))
    weighted = [(1 / v, fisher_z(xp, group.r)) for v, group in zip(variances, groups, strict=True)]
    mean = total(w * z for w, z in weighted) / total(w for w, _ in weighted)
    return xp.sqrt(total(w * (z - mean) * (z - mean) for w, z in weighted))


@dataclass(frozen=True)
class Levels:
    """Bins that are narrow intervals of a test's score."""

    test: type["ClassicalTest"]
    n_levels: int

    @property
    def count(self) -> int:
        return self.n_levels + 1

    def locate(
        self, xp: Namespace, groups: Sequence[Moments], constants: Constants, gaps: bool
    ) -> Array:
        score = self.test.score(xp, groups, constants, gaps)
        position = xp.minimum(score / (score + _MIDDLE) * self.n_levels, self.n_levels - 1.0)
        usable = is_tested(groups) & (score >= 0)
        return xp.astype(xp.where(usable, position, -1.0), xp.int32) + 1

    def lowest(self, bins: Integers) -> Floats:
        """The lowest score in each bin."""
        position = (bins - 1) / self.n_levels
        with np.errstate(divide="ignore"):
            return _MIDDLE * position / (1 - position)


class ClassicalTest(Method):
    """A statistic of each pair alone."""

    @staticmethod
    @abstractmethod
    def score(xp: Namespace, groups: Sequence[Moments], constants: Constants, gaps: bool) -> Array:
        """The formula that ranks the pairs."""

    @staticmethod
    @abstractmethod
    def pvalues(groups: Sequence[Moments], constants: Constants) -> Array:
        """The textbook p-values, which assume normal data and independent samples."""

    @classmethod
    def bins_for(cls, constants: Constants) -> Levels:
        return Levels(cls, _LEVELS)

    @classmethod
    def fit(cls, evidence: Evidence) -> Self:
        return cls()

    def scores(self, bins: Integers) -> Floats:
        return Levels(type(self), _LEVELS).lowest(bins)

    @property
    def null_bins(self) -> Levels:
        return Levels(type(self), _NULL_LEVELS)

    def null_histogram(self, observed: Histogram) -> Histogram:
        merged = (observed.bins - 1) // (_LEVELS // _NULL_LEVELS) + 1
        return Histogram.of(add_up(merged, observed.counts))

    def null_scores(self) -> Floats:
        return self.null_bins.lowest(np.arange(1, self.null_bins.count))

    def columns(self, groups: Sequence[Moments], constants: Constants, bins: Integers) -> Columns:
        # Rounding must not move a pair past its bin's edge, and so out of order.
        edges = self.scores(bins), np.nextafter(self.scores(bins + 1), 0)
        return {
            "score": np.clip(self.score(np, groups, constants, True), *edges),
            "pvalue": np.maximum(self.pvalues(groups, constants), np.finfo(np.float64).tiny),
        }


class FisherTest(ClassicalTest):
    """Fisher's z test, for two groups or more."""

    description = "Fisher's z test of equal correlations, as described by Siska et al. (2016)"
    several_groups = True

    @staticmethod
    def score(xp: Namespace, groups: Sequence[Moments], constants: Constants, gaps: bool) -> Array:
        """With gaps, a pair's statistic means less for the heavier tails of its fewer samples."""

        def excess(sizes: Iterable[Array]) -> Array:
            sizes = list(sizes)
            tails = total(tail_variance(n, constants) for n in sizes)
            return tails / total(z_variance(n, constants) for n in sizes)

        score = fisher(xp, groups, constants)
        if not gaps:
            return score
        return score * xp.sqrt(excess(constants.sizes) / excess(group.n for group in groups))

    @staticmethod
    def pvalues(groups: Sequence[Moments], constants: Constants) -> Array:
        from scipy.special import chdtrc

        return chdtrc(len(groups) - 1, fisher(np, groups, constants) ** 2)


class InteractionTest(ClassicalTest):
    """The difference in slopes, in ``b ~ a * group``."""

    description = (
        "the interaction with group in a linear regression of the second feature on the first, "
        "as described by Siska et al. (2016)"
    )
    measure = "pearson"
    directed = True

    @staticmethod
    def score(xp: Namespace, groups: Sequence[Moments], constants: Constants, gaps: bool) -> Array:
        """The absolute t."""
        (a1, b1), (a2, b2) = ((group.spread_a, group.spread_b) for group in groups)
        r1, r2 = (bounded(xp, group.r) for group in groups)
        # The slopes are r sqrt(b / a). Both sides of the ratio are multiplied by sqrt(a1 a2).
        difference = r2 * xp.sqrt(b2 * a1) - r1 * xp.sqrt(b1 * a2)
        unexplained = b1 * (1 - r1) * (1 + r1) + b2 * (1 - r2) * (1 + r2)
        variance = unexplained * ((a1 + a2) / _freedom(groups, constants))
        return xp.abs(difference) / xp.sqrt(variance)

    @staticmethod
    def pvalues(groups: Sequence[Moments], constants: Constants) -> Array:
        from scipy.special import stdtr

        t = InteractionTest.score(np, groups, constants, False)
        return 2 * stdtr(_freedom(groups, constants), -t)


def _freedom(groups: Sequence[Moments], constants: Constants) -> Array:
    return total(group.n for group in groups) - 4 - 2 * constants.covariates
