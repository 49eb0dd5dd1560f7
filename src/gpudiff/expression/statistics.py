"""The statistics. To add one, describe it here and list it in `STATISTICS`.

Walk a feature's values from the largest down, and let c be the sum of the weights passed so far:
for two plain groups, the difference between their CDFs. Each statistic combines c with coefficients
that depend only on the pooled values, so a permutation needs no new sort.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from statistics import NormalDist

import numpy as np

from gpudiff._core.arrays import Array, Namespace, look_up, zero_missing
from gpudiff.backends.scan import Fold
from gpudiff.expression.ordering import Ordered


@dataclass(frozen=True)
class Statistic:
    """A distance between two groups' distributions."""

    label: str
    """Its name on a plot's axis."""
    description: str
    """Ends a report's sentence, "Distributions were compared by ..."."""
    coefficients: Callable[[Ordered], Array]
    """Sorted rows -> (features, steps, channels) float64."""
    fold: Fold
    slopes: Callable[[Namespace, Array, Array], Array]
    """(xp, c, coefficients) -> how fast the score rises with each step's c, up to a factor."""
    squared: bool = False
    """Whether it grows as c squared. Any other is reported for one unit of the predictor."""
    in_data_units: bool = False
    """Whether its coefficients are in units of the feature's range."""


def _absolute_term(xp: Namespace, c: Array, coefficient: Array) -> Array:
    return coefficient * xp.abs(c)


def _distance(xp: Namespace, totals: Sequence[Array], squares: Array) -> Array:
    return totals[0] / xp.sqrt(squares)


def _signs_everywhere(xp: Namespace, c: Array, coefficients: Array) -> Array:
    return xp.sign(c) * coefficients[:, :, 0]


def _sign_at_the_largest(xp: Namespace, c: Array, coefficients: Array) -> Array:
    largest = xp.argmax(xp.abs(c) * coefficients[:, :, 0], axis=1)[:, None]
    return xp.where(xp.arange(c.shape[1], dtype=largest.dtype) == largest, xp.sign(c), 0.0)


def _gaps(rows: Ordered) -> Array:
    """The earth mover's distance is the area between the CDFs: the sum of gap x |c|."""
    return (rows.gaps / rows.ranges)[:, :, None]


def _run_ends(rows: Ordered) -> Array:
    """Kolmogorov-Smirnov is the largest |c|, read only where a run of ties ends."""
    return rows.xp.astype(rows.gaps > 0, rows.xp.float64)[:, :, None]


def _next_run_shares(rows: Ordered) -> Array:
    """Cramer-von Mises is n1 n2 / n times the mean of c squared at the pooled samples."""
    xp = rows.xp
    above, through = rows.runs
    return xp.where(rows.gaps > 0, xp.roll(through - above, -1, axis=1), 0.0)[:, :, None]


def _cramer_von_mises(xp: Namespace, totals: Sequence[Array], squares: Array) -> Array:
    return totals[0] / squares


_QUANTILE_STEPS = 2**16  # A table this fine puts a score within 0.1% of its definition.
_OMNIBUS_WEIGHTS = (1, 1, 0.5, 0.5)  # Shifts and spreads are commoner than mixtures.
_RIDGE = 1e-9
_BIN_EDGE = 1e-7  # R's histograms put a value this near to an edge in the lower bin.


@cache
def _rank_functions() -> Array:
    """Tabulate the normal score u, u^2, sin(1.5 pi t) and cos(2 pi t), for ranks t in (-1, 1)."""
    steps = np.arange(_QUANTILE_STEPS + 1)
    quantiles = np.clip(steps, 0.25, _QUANTILE_STEPS - 0.25) / _QUANTILE_STEPS
    u, t = np.array([*map(NormalDist().inv_cdf, quantiles.tolist())]), 2 * quantiles - 1
    return np.stack([u, u**2, np.sin(1.5 * np.pi * t), np.cos(2 * np.pi * t)], axis=1)


def _orthonormal_drops(rows: Ordered) -> Array:
    """Omnibus compares the groups' means of four orthonormal functions of the ranks.

    Summed by parts, a difference of means is the sum of c times the function's drops.
    """
    xp = rows.xp
    above, through = rows.runs
    quantiles = xp.astype(xp.round((above + through) * (_QUANTILE_STEPS / 2)), xp.int32)
    functions = look_up(xp.asarray(_rank_functions()), quantiles)
    weighted = (functions * rows.masses[:, :, None]).mT
    means = rows.masses[:, None, :] @ functions
    covariance = weighted @ functions - means.mT @ means
    # With few distinct values the functions are dependent, and the ridge silences the extra ones.
    lower = xp.linalg.cholesky(zero_missing(covariance) + _RIDGE * xp.eye(4, dtype=xp.float64))
    weights = xp.sqrt(xp.asarray(_OMNIBUS_WEIGHTS, dtype=xp.float64))
    return rows.drops(functions) @ (xp.linalg.inv(lower).mT * weights)


def _sum_of_squares(xp: Namespace, totals: Sequence[Array], squares: Array) -> Array:
    return sum(total * total for total in totals) / squares


STATISTICS = {
    "emd": Statistic(
        "EMD",
        "the earth mover's distance",
        _gaps,
        Fold(_absolute_term, _distance),
        _signs_everywhere,
        in_data_units=True,
    ),
    "ks": Statistic(
        "KS",
        "the Kolmogorov-Smirnov statistic",
        _run_ends,
        Fold(_absolute_term, _distance, largest=True),
        _sign_at_the_largest,
    ),
    "cvm": Statistic(
        "CvM",
        "the Cramér-von Mises statistic",
        _next_run_shares,
        Fold(lambda xp, c, share: share * c * c, _cramer_von_mises),
        lambda xp, c, shares: c * shares[:, :, 0],
        squared=True,
    ),
    "omnibus": Statistic(
        "Omnibus",
        "gpudiff's omnibus statistic, a weighted sum of squared group differences in four "
        "orthonormal functions of the ranks",
        _orthonormal_drops,
        Fold(lambda xp, c, drop: drop * c, _sum_of_squares, channels=4),
        lambda xp, c, drops: (drops @ (c[:, None, :] @ drops).mT)[:, :, 0],
        squared=True,
    ),
}


def binned(rows: Ordered, width: float) -> Ordered:
    """Move each value to its bin of the paper's histogram, which starts at floor(minimum)."""
    xp = rows.xp
    bins = xp.maximum(xp.ceil((rows.values - xp.floor(rows.lowest)) / width - _BIN_EDGE), 1.0)
    return replace(rows, values=bins * width)
