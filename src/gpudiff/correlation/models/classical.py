"""The tests that need no mixture: Fisher's z and the linear model's interaction."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpudiff._core.arrays import Array, Namespace
from gpudiff._core.fdr import Floats
from gpudiff.correlation.pairs.formulas import (
    Constants,
    Moments,
    bounded,
    is_tested,
    tail_variance,
    z_variance,
)
from gpudiff.correlation.pairs.grid import Integers

_LEVELS = 2**16
_MIDDLE = 8.0  # Half of the cells lie below this score.


def fisher(xp: Namespace, first: Moments, second: Moments, constants: Constants) -> Array:
    """|z2 - z1| over its standard deviation."""
    variance = z_variance(first.n, constants) + z_variance(second.n, constants)
    r1, r2 = bounded(xp, first.r), bounded(xp, second.r)
    return xp.abs(xp.log((1 + r2) * (1 - r1) / ((1 - r2) * (1 + r1)))) * (0.5 / xp.sqrt(variance))


def interaction(xp: Namespace, first: Moments, second: Moments, constants: Constants) -> Array:
    """|t| for the difference in slopes, in ``b ~ a * group``."""
    (a1, a2), (b1, b2) = (first.spread_a, second.spread_a), (first.spread_b, second.spread_b)
    r1, r2 = bounded(xp, first.r), bounded(xp, second.r)
    # The slopes are r sqrt(b / a). Both sides of the ratio are multiplied by sqrt(a1 a2).
    difference = r2 * xp.sqrt(b2 * a1) - r1 * xp.sqrt(b1 * a2)
    unexplained = b1 * (1 - r1) * (1 + r1) + b2 * (1 - r2) * (1 + r2)
    variance = unexplained * ((a1 + a2) / _freedom(first, second, constants))
    return xp.abs(difference) / xp.sqrt(variance)


def _freedom(first: Moments, second: Moments, constants: Constants) -> Array:
    return first.n + second.n - 4 - 2 * constants.covariates


def _fisher_discount(xp: Namespace, first: Moments, second: Moments, constants: Constants) -> Array:
    """How much less a pair's statistic means for the heavier tails of its fewer samples."""

    def excess(n1: Array, n2: Array) -> Array:
        tails = tail_variance(n1, constants) + tail_variance(n2, constants)
        return tails / (z_variance(n1, constants) + z_variance(n2, constants))

    return xp.sqrt(excess(constants.size_1, constants.size_2) / excess(first.n, second.n))


@dataclass(frozen=True)
class ClassicalTest:
    """A statistic of each pair alone. Its cells are narrow intervals of the score."""

    statistic: Callable[[Namespace, Moments, Moments, Constants], Array]
    freedom: Callable[[Moments, Moments, Constants], Array] | None = None
    """The degrees of freedom of a t statistic; None for a normal one."""
    discount: Callable[[Namespace, Moments, Moments, Constants], Array] | None = None

    @property
    def count(self) -> int:
        return _LEVELS + 1

    def score(
        self, xp: Namespace, first: Moments, second: Moments, constants: Constants, gaps: bool
    ) -> Array:
        score = self.statistic(xp, first, second, constants)
        return (
            score * self.discount(xp, first, second, constants) if gaps and self.discount else score
        )

    def locate(
        self, xp: Namespace, first: Moments, second: Moments, constants: Constants, gaps: bool
    ) -> Array:
        score = self.score(xp, first, second, constants, gaps)
        position = xp.minimum(score / (score + _MIDDLE) * _LEVELS, _LEVELS - 1.0)
        usable = is_tested(first, second) & (score >= 0)
        return xp.astype(xp.where(usable, position + 1, 0.0), xp.int32)

    def scores(self, cells: Integers) -> Floats:
        """The lowest score in each cell."""
        position = (cells - 1) / _LEVELS
        with np.errstate(divide="ignore"):
            return _MIDDLE * position / (1 - position)

    def pvalues(self, first: Moments, second: Moments, constants: Constants) -> Any:
        """The textbook two-sided p-values, which assume normal data and independent samples."""
        from scipy.special import ndtr, stdtr

        statistic = self.statistic(np, first, second, constants)
        if self.freedom is None:
            tail = ndtr(-statistic)
        else:
            tail = stdtr(self.freedom(first, second, constants), -statistic)
        return np.maximum(2 * tail, np.finfo(np.float64).tiny)


TESTS = {
    "fisher": ClassicalTest(fisher, discount=_fisher_discount),
    "interaction": ClassicalTest(interaction, _freedom),
}
