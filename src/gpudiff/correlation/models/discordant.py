"""The published mixture (Siska et al. 2016), with the answers of its authors' R package.

Each group's z has three or five normal classes, and a class matrix joins them. Plain EM drives
the off-diagonal to 0 on real data. The package's M step instead uses the sum of all the
responsibilities so far, and it reports their average.
"""

from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gpudiff._core.arrays import Array, Namespace
from gpudiff._core.fdr import Floats
from gpudiff.correlation.models.method import Evidence
from gpudiff.correlation.models.mixture import (
    Mixture,
    class_matrix,
    log_normal,
    normal_moments,
    pattern_code,
)
from gpudiff.correlation.pairs.formulas import z_noise
from gpudiff.correlation.pairs.grid import Grid, Integers

# The 1,000 steps' responsibilities are averaged through the middle step of each of these spans.
_SPANS = list(pairwise([0, 4, 12, 30, 65, 130, 240, 420, 680, 1000]))


class _Step(NamedTuple):
    shares: Floats
    moments: tuple[tuple[Floats, Floats], ...]
    """Each group's class means and variances."""

    def densities(self, group: int, z: Floats) -> Floats:
        """Each class's density, over the largest at that z."""
        logs = log_normal(z, *self.moments[group])
        return np.exp(np.maximum(logs - logs.max(axis=1, keepdims=True), -300))


@dataclass(frozen=True, repr=False, eq=False)
class DiscordantMixture(Mixture):
    """The published model."""

    description = (
        "the posterior odds of a difference under the Discordant mixture model (Siska et al. 2016)"
    )

    steps: list[_Step]
    """The middle step of each span, then the last."""

    @classmethod
    def fit(cls, evidence: Evidence) -> "DiscordantMixture":
        """Run the averaged EM from hard classes, one standard deviation of z wide."""
        histogram, components = evidence.histogram, evidence.components
        grid, (noise_1, noise_2) = cls.bins_for(evidence.constants), z_noise(evidence.constants)
        z, margins = grid.axis(), grid.margins(histogram)
        spreads = [max(float(np.cov(z, aweights=n, ddof=0)) ** 0.5, grid.finest) for n in margins]
        starts = [_hard_classes(grid, spread, components) for spread in spreads]
        masses = starts[0].T @ grid.coarse(histogram, 1) @ starts[1]
        totals = [np.stack([n, n * z, n * z**2]) @ x for n, x in zip(margins, starts, strict=True)]

        factor = 2 ** int(np.clip(np.log2(min(spreads) / 32 / grid.finest), 0, 3))
        counts = grid.coarse(histogram, factor)
        rows, columns = counts.any(axis=1), counts.any(axis=0)
        counts, axes = (
            counts[rows][:, columns],
            [grid.axis(factor)[rows], grid.axis(factor)[columns]],
        )
        powers = [np.stack([z**0, z, z**2]) for z in axes]
        steps: list[_Step] = []
        done = 0
        while done < _SPANS[-1][1]:
            moments = tuple(normal_moments(n, z, zz, grid.finest) for n, z, zz in totals)
            step = _Step(masses / masses.sum(), moments)
            if len(steps) < len(_SPANS) and done >= np.mean(_SPANS[len(steps)]):
                steps.append(step)
            # A step moves the totals by about 1 / done, so several late ones are as good as equal.
            repeats = 1 + done // 60
            done += repeats
            first, second = step.densities(0, axes[0]), step.densities(1, axes[1])
            toward_second = first @ step.shares
            ratios = counts / (toward_second @ (second.T / repeats) + 1e-290)
            across = ratios @ second
            masses = masses + step.shares * (first.T @ across)
            totals[0] += powers[0] @ (first * (across @ step.shares.T))
            totals[1] += powers[1] @ (second * (ratios.T @ toward_second))
        return cls(grid, histogram, (noise_1, noise_2), [*steps, step])

    def swapped(self) -> "DiscordantMixture":
        steps = [_Step(step.shares.T, step.moments[::-1]) for step in self.steps]
        histogram = self.grid.transposed(self.histogram)
        return DiscordantMixture(self.grid, histogram, self.noise[::-1], steps)

    @property
    def proportions(self) -> pd.DataFrame:
        return class_matrix(self.steps[-1].shares)

    @property
    def parameters(self) -> pd.DataFrame:
        """Each class's mean and standard deviation of z in each group."""
        columns: dict[str, Floats] = {}
        for group, (means, variances) in enumerate(self.steps[-1].moments, 1):
            columns |= {f"mean_{group}": means, f"sd_{group}": np.sqrt(variances)}
        return pd.DataFrame(columns, self.proportions.index.rename("class"))

    def _scores(self, grid: Grid, bins: Integers) -> Floats:
        responsibilities = self._responsibilities(grid, bins)
        same = np.eye(responsibilities.shape[1])
        sides = responsibilities.reshape(len(bins), -1) @ np.c_[1 - same.ravel(), same.ravel()]
        logs = np.log(np.maximum(sides, 1e-300))
        return logs[:, 0] - logs[:, 1]

    def hints(self, bins: Integers) -> NDArray[np.integer]:
        """The likeliest pair of classes, which is the pattern."""
        responsibilities = self._responsibilities(self.grid, bins)
        size = responsibilities.shape[1]
        first, second = np.divmod(responsibilities.reshape(len(bins), -1).argmax(axis=1), size)
        return np.asarray(pattern_code(first - size // 2, second - size // 2))

    def patterns(self, xp: Namespace, hints: Array, r_1: Array, r_2: Array) -> Array:
        return hints

    def _responsibilities(self, grid: Grid, bins: Integers) -> Floats:
        """Average (bins, class in group 1, class in group 2) over the steps."""
        axis, (rows, columns) = grid.axis(), grid.indices(bins)
        total = np.zeros((len(bins), *self.steps[0].shares.shape))
        for step, (start, stop) in zip(self.steps, _SPANS, strict=False):
            first, second = step.densities(0, axis)[rows], step.densities(1, axis)[columns]
            mixed = np.maximum(np.vecdot(first @ step.shares, second), 1e-290)
            first *= ((stop - start) / mixed)[:, None]
            total += first[:, :, None] * second[:, None, :] * step.shares
        return total / _SPANS[-1][1]


def _hard_classes(grid: Grid, spread: float, components: int) -> Floats:
    """The share of each bin along an axis that starts in each class."""
    limit = components // 2
    borders = spread * np.r_[-np.inf, -limit:0, 1 : limit + 1, np.inf]
    z = grid.axis()
    below = np.clip((borders - z[:, None]) / np.gradient(z)[:, None] + 0.5, 0, 1)
    return np.diff(below, axis=1)
