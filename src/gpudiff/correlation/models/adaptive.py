"""The default mixture: Discordant's classes, with shapes that cannot drift.

The noise in z is known. The true (z1, z2) comes from one of a fixed set of normal components, and
only their weights are fitted (adaptive shrinkage: Stephens 2017, Urbut et al. 2019).
"""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gpudiff._core.arrays import Array, Namespace, look_up
from gpudiff._core.fdr import Floats
from gpudiff.backends import Backend, to_host
from gpudiff.correlation.models.method import Evidence
from gpudiff.correlation.models.mixture import Mixture, class_matrix
from gpudiff.correlation.models.patterns import read_patterns
from gpudiff.correlation.models.weights import fit_weights
from gpudiff.correlation.pairs.formulas import z_noise
from gpudiff.correlation.pairs.grid import Grid, Integers

_NONE = 0.1  # A true z within this of 0 is in the class `none`.
_REFIT_TOLERANCE = 0.1  # A refit's weights need only be as good as its sample of pairs.
_NEGLIGIBLE = -60  # The log of a relative density. Times any weight, it is still a normal float32.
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

    description = (
        "the posterior odds of a difference under a mixture model of the Fisher-transformed "
        "correlations, with the classes of the Discordant method (Siska et al. 2016) and "
        "components of fixed shape fitted by adaptive shrinkage (Stephens 2017)"
    )

    weights: Floats

    @classmethod
    def fit(cls, evidence: Evidence) -> "AdaptiveMixture":
        grid, backend = cls.bins_for(evidence.constants), evidence.backend
        # However many the samples, the grid resolves no more than this.
        noise_1, noise_2 = (max(x, 2 * grid.finest) for x in z_noise(evidence.constants))
        blank = cls(grid, evidence.histogram, (noise_1, noise_2), np.empty(0))
        counts = grid.coarse(evidence.histogram, blank._fit_factor).reshape(1, -1)
        return replace(
            blank, weights=to_host(blank._fit(backend.asarray(counts), 1e-6, backend))[0]
        )

    def stripped(self) -> "AdaptiveMixture":
        return replace(self)

    def swapped(self) -> "AdaptiveMixture":
        other = {"group_1_only": "group_2_only", "group_2_only": "group_1_only"}
        mirrored = pd.MultiIndex.from_frame(COMPONENTS.replace({"family": other}))
        weights = self.weights[pd.MultiIndex.from_frame(COMPONENTS).get_indexer(mirrored)]
        histogram = self.grid.transposed(self.histogram)
        return AdaptiveMixture(self.grid, histogram, self.noise[::-1], weights)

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

    def refitted_scores(self, counts: Array, scale: float, bins: Array, backend: Backend) -> Array:
        xp, merge = backend.xp, self._fit_factor // self.null_factor
        side = self.grid.side // self._fit_factor
        square = xp.reshape(counts, (-1, side, merge, side * merge))
        square = xp.reshape(xp.sum(square, axis=2), (-1, side * side, merge))
        merged = sum(square[:, :, i] for i in range(merge))
        # A lone sampled pair is evidence of one pair. Scaled up, it would pass for a cluster.
        merged = xp.maximum(merged - (scale - 1), xp.minimum(merged, 1.0))
        weights = xp.astype(self._fit(merged, _REFIT_TOLERANCE, backend), xp.float32)
        densities = (look_up(backend.asarray(x), bins) for x in self._null_densities)
        return _log_odds(xp, weights, *densities)

    def hints(self, bins: Integers) -> NDArray[np.integer]:
        """Whether the pairs probably differ."""
        return (self.scores(bins) > 0).astype(np.int8)

    def patterns(self, xp: Namespace, hints: Array, r_1: Array, r_2: Array) -> Array:
        return read_patterns(xp, r_1, r_2, hints > 0, self.noise)

    def _scores(self, grid: Grid, bins: Integers) -> Floats:
        scores: Floats = _log_odds(np, self.weights[None], *self._densities(grid, bins))[0]
        return scores

    def null_scores(self) -> Floats:
        scores: Floats = _log_odds(np, self.weights[None], *self._null_densities)[0]
        return scores

    @cached_property
    def _null_densities(self) -> list[NDArray[np.float32]]:
        densities = self._densities(self.null_bins, np.arange(1, self.null_bins.count))
        return [np.ascontiguousarray(x, dtype=np.float32) for x in densities]

    def _densities(self, grid: Grid, bins: Integers) -> tuple[Floats, Floats, Floats]:
        """Return the `same` components' densities and the others', and the log of their scales.

        Each side is scaled by its own largest term, so that the odds never saturate.
        """
        logs = _log_likelihoods(*grid.centres(bins), self.noise)
        n_same = int((COMPONENTS["family"] == "same").sum())
        same, same_scale = _relative(logs[:, :n_same])
        other, other_scale = _relative(logs[:, n_same:])
        return same, other, other_scale - same_scale

    @property
    def _fit_factor(self) -> int:
        """The weights are fitted on bins merged to about half of the noise."""
        factor = 2 ** int(np.clip(np.log2(min(self.noise) / 1.5 / self.grid.finest), 0, 4))
        return max(int(factor), self.null_factor)

    @cached_property
    def _fit_densities(self) -> Floats:
        grid = self.grid.merged(self._fit_factor)
        rounding = (self._fit_factor * self.grid.finest) ** 2 / 12  # Sheppard's correction.
        blurred = (self.noise[0] ** 2 + rounding) ** 0.5, (self.noise[1] ** 2 + rounding) ** 0.5
        logs = _log_likelihoods(*grid.centres(np.arange(1, grid.count)), blurred)
        return np.ascontiguousarray(_relative(logs)[0])

    def _fit(self, counts: Array, tolerance: float, backend: Backend) -> Array:
        """Fit weights to each row of counts on the merged bins."""
        xp = backend.xp
        held = xp.nonzero(xp.any(counts > 0, axis=0))[0]
        densities = look_up(backend.asarray(self._fit_densities), held)
        return fit_weights(densities, xp.take(counts, held, axis=1), tolerance)


def _log_odds(xp: Namespace, weights: Array, same: Array, other: Array, scales: Array) -> Array:
    """Score bins under each row of weights."""
    n_same = same.shape[1]
    return xp.log((weights[:, n_same:] @ other.T) / (weights[:, :n_same] @ same.T)) + scales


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
    return np.exp(np.maximum(relative, _NEGLIGIBLE, out=relative), out=relative), largest
