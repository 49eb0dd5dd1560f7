"""The default mixture: Discordant's classes, with shapes that cannot drift.

The noise in z is known. The true (z1, z2) comes from one of a fixed set of normal components, and
only their weights are fitted (adaptive shrinkage: Stephens 2017, Urbut et al. 2019).
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gpudiff._core.fdr import Floats
from gpudiff.backends import Backend, to_host
from gpudiff.correlation.models.mixture import Mixture, class_matrix, pattern_code
from gpudiff.correlation.models.weights import fit_weights
from gpudiff.correlation.pairs.grid import Grid, Histogram, Integers

_NONE = 0.1
_SCALES = (0.1, 0.2, 0.4, 0.8, 1.6)
# Each family is a set of directions in (z1, z2), along which the truth varies independently.
_FAMILIES = {
    "same": [(1, 1)],
    "group_1_only": [(1, 0)],
    "group_2_only": [(0, 1)],
    "opposite": [(1, -1)],
    "independent": [(1, 0), (0, 1)],
}
_CENTRED = [(family, 0.0, scale) for family in _FAMILIES for scale in _SCALES]
# Real correlations lean positive, so most of those that one group lacks are positive too.
_POSITIVE = [(f"group_{g}_only", 0.8 * scale, 0.6 * scale) for g in (1, 2) for scale in _SCALES]
COMPONENTS = pd.DataFrame(
    [("same", 0.0, 0.0), *_CENTRED, *_POSITIVE], columns=["family", "mean", "scale"]
)


@dataclass(frozen=True, repr=False, eq=False)
class AdaptiveMixture(Mixture):
    """The default model."""

    noise: tuple[float, float]
    """The standard deviation of z in each group."""
    weights: Floats

    @classmethod
    def fit(
        cls, grid: Grid, histogram: Histogram, noise: tuple[float, float], backend: Backend
    ) -> "AdaptiveMixture":
        # However many the samples, the grid resolves no more than this.
        noise = max(noise[0], 2 * grid.finest), max(noise[1], 2 * grid.finest)
        return cls(grid, histogram, noise, _fit(grid, [histogram], noise, backend)[0])

    @property
    def parameters(self) -> pd.DataFrame:
        """Each component's family, the mean and scale of its true z, and its weight."""
        return COMPONENTS.assign(weight=self.weights)

    @cached_property
    def proportions(self) -> pd.DataFrame:
        """Add up the pairs' posterior classes. A true z within 0.1 of 0 is `none`."""
        from scipy.special import ndtr

        counts = self.grid.coarse(self.histogram, 4)
        z = self.grid.axis(4)[np.array(np.nonzero(counts))]
        masses = _relative(_log_likelihoods(z[0], z[1], self.noise))[0] * self.weights
        masses *= (counts[counts > 0] / counts.sum() / masses.sum(axis=1))[:, None]
        shares = np.zeros((3, 3))
        for (family, mean, scale), mass in zip(COMPONENTS.to_numpy(), masses.T, strict=True):
            directions = np.array(_FAMILIES[family]) * (scale > 0)
            pulls, prior = directions / np.square(self.noise), 1 / max(scale, 1e-6) ** 2
            precisions = (prior + np.vecdot(pulls, directions))[:, None]
            centres = (prior * mean + pulls @ z) / precisions
            above, below = (ndtr((sign * centres - _NONE) * precisions**0.5) for sign in (1, -1))
            chances = {1: above, 0: 1 - above - below, -1: below}
            for signs in product(chances, repeat=len(directions)):
                chance = np.prod([chances[sign][i] for i, sign in enumerate(signs)], axis=0)
                shares[tuple(signs @ directions + 1)] += mass @ chance
        return class_matrix(shares)

    def scores(self, cells: Integers) -> Floats:
        return self._log_odds(cells, self.weights[None])[0]

    def held_and_refitted(
        self, cells: Integers, histograms: Sequence[Histogram], backend: Backend
    ) -> tuple[Floats, Floats]:
        """Score the cells under this model, and as (histograms, cells) under each one's own."""
        refitted = _fit(self.grid, histograms, self.noise, backend)
        scores = self._log_odds(cells, np.vstack([self.weights, refitted]))
        return scores[0], scores[1:]

    def patterns(self, cells: Integers) -> NDArray[np.integer]:
        """Take the likeliest family that does not contradict the pair's own correlations."""
        z1, z2 = self.grid.centres(cells)
        membership = pd.get_dummies(COMPONENTS["family"])[list(_FAMILIES)].to_numpy(np.float64)
        masses = _relative(_log_likelihoods(z1, z2, self.noise))[0] @ (
            membership * self.weights[:, None]
        )
        # A pair that probably differs is never `same`, though no one change may be likelier.
        masses[:, 0] *= masses[:, 0] > masses[:, 1:].sum(axis=1)
        precisions = np.array(self.noise) ** -2
        clear = np.abs(z1 * precisions[0] + z2 * precisions[1]) > 2 * precisions.sum() ** 0.5
        codes = np.empty((len(cells), 2, 2, 2), dtype=np.int8)
        for positive_1, positive_2, first_larger in product((0, 1), repeat=3):
            sign_1, sign_2 = 2 * positive_1 - 1, 2 * positive_2 - 1
            agree = sign_1 == sign_2
            shared = sign_1 * agree * clear
            by_family = [
                pattern_code(shared, shared),
                pattern_code(sign_1, 0),
                pattern_code(0, sign_2),
                pattern_code(sign_1, sign_2),
                pattern_code(
                    sign_1 * (1 + agree * first_larger), sign_2 * (2 - first_larger if agree else 1)
                ),
            ]
            allowed = np.array([1, first_larger, 1 - first_larger, not agree, 1])
            likeliest = np.argmax(masses * allowed, axis=1)
            codes[:, positive_1, positive_2, first_larger] = np.choose(likeliest, by_family)
        return codes

    def _log_odds(self, cells: Integers, weights: Floats) -> Floats:
        """Each side is scaled by its own largest term, so that the odds never saturate."""
        logs = _log_likelihoods(*self.grid.centres(cells), self.noise)
        n_same = int((COMPONENTS["family"] == "same").sum())
        (same, same_scale), (other, other_scale) = (
            _relative(logs[:, :n_same]),
            _relative(logs[:, n_same:]),
        )
        odds = (weights[:, n_same:] @ other.T) / (weights[:, :n_same] @ same.T)
        return np.log(odds) + (other_scale - same_scale)


def _fit(
    grid: Grid, histograms: Sequence[Histogram], noise: tuple[float, float], backend: Backend
) -> Floats:
    """Fit each histogram's weights, on cells merged to about half of the noise."""
    factor = 2 ** int(np.clip(np.log2(min(noise) / 1.5 / grid.finest), 1, 4))
    counts = np.stack([grid.coarse(histogram, factor) for histogram in histograms])
    rows, columns = np.nonzero(counts.any(axis=0))
    axis = grid.axis(factor)
    rounding = (factor * grid.finest) ** 2 / 12  # Sheppard's correction.
    blurred = (noise[0] ** 2 + rounding) ** 0.5, (noise[1] ** 2 + rounding) ** 0.5
    likelihoods, _ = _relative(_log_likelihoods(axis[rows], axis[columns], blurred))
    weights = fit_weights(backend.asarray(likelihoods), backend.asarray(counts[:, rows, columns]))
    return to_host(weights)


def _log_likelihoods(z1: Floats, z2: Floats, noise: tuple[float, float]) -> Floats:
    """The log density of each point under each component, less a constant."""
    directions = [np.array(_FAMILIES[family], dtype=np.float64) for family in COMPONENTS["family"]]
    means = np.array([d.sum(axis=0) for d in directions]) * COMPONENTS["mean"].to_numpy()[:, None]
    spreads = (
        np.array([d.T @ d for d in directions]) * COMPONENTS["scale"].to_numpy()[:, None, None] ** 2
    )
    precisions = np.linalg.inv(spreads + np.diag(noise) ** 2)
    pulls = (precisions @ means[:, :, None])[:, :, 0]
    constants = (np.log(np.linalg.det(precisions)) - np.vecdot(pulls, means)) / 2
    coefficients = np.c_[-precisions.reshape(-1, 4) / 2, pulls, constants]
    terms = np.stack([z1 * z1, z1 * z2, z1 * z2, z2 * z2, z1, z2, np.ones_like(z1)])
    # Column order makes the maxima over components fast.
    logs: Floats = (coefficients @ terms).T
    return logs


def _relative(logs: Floats) -> tuple[Floats, Floats]:
    """Return each row's densities over its largest, and that one's log."""
    largest = logs.max(axis=1)
    relative = logs - largest[:, None]
    return np.exp(np.maximum(relative, -200, out=relative), out=relative), largest
