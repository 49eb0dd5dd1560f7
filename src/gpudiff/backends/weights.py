"""From a labelling to one weight for each sample, which add up to zero. Every design is one such.

A contrast gives each group a number. The strata and the covariates are regressed out of those
numbers again under each labelling (Dekker et al. 2007).
"""

from dataclasses import dataclass

from array_api_compat import array_namespace

from gpudiff._core.arrays import Array, Namespace, look_up
from gpudiff.backends.shuffle import Shuffle


@dataclass(frozen=True)
class Weighing:
    """How to weigh each pattern of missing values. Its samples, the *rows*, are in slot order."""

    shuffle: Shuffle
    slots: Array
    """(patterns, rows) int32: the slot that gives each row its label."""
    strata: Array
    """(patterns, rows) int32: each row's stratum, or their number past the pattern's last row."""
    edges: Array
    """(patterns, strata + 1) int32: the rows at which the strata start and stop."""
    groups: Array
    """(contrasts, terms) float32: the groups to which a contrast gives a number other than 0."""
    numbers: Array
    """(patterns, contrasts, terms) float32. Where these are whole, running sums are exact."""
    basis: Array
    """(patterns, covariates, rows) float32: orthonormal, and centred within the strata."""
    scales: Array
    """(patterns, contrasts) float32: multiplies a contrast's score before the largest is taken."""

    @property
    def n_contrasts(self) -> int:
        return int(self.groups.shape[0])


def place(xp: Namespace, label: Array, group: Array, number: Array, so_far: Array) -> Array:
    """Apply one term of a contrast to a label."""
    return xp.where(label == group, number, so_far)


def weigh(weighing: Weighing, labels: Array, contrast: int) -> tuple[Array, Array]:
    """Turn (patterns, slots, labellings) labels into weights by row, and their sums of squares."""
    xp = array_namespace(labels)
    labels = _by_pattern(labels, weighing.slots)
    weights = xp.zeros(labels.shape, dtype=xp.float32)
    for term in range(weighing.groups.shape[1]):
        number = weighing.numbers[:, contrast, term, None, None]
        weights = place(xp, labels, weighing.groups[contrast, term], number, weights)

    passed = xp.cumulative_sum(weights, axis=1, dtype=xp.float64, include_initial=True)
    totals = xp.diff(_by_pattern(passed, weighing.edges), axis=1)
    sizes = xp.astype(xp.maximum(xp.diff(weighing.edges, axis=1), 1), xp.float64)
    means = xp.astype(totals / sizes[:, :, None], xp.float32)
    last = means.shape[1] - 1
    centred = weights - _by_pattern(means, xp.minimum(weighing.strata, last))
    weights = xp.where(weighing.strata[:, :, None] <= last, centred, 0.0)

    if weighing.basis.shape[1]:
        weights = weights - weighing.basis.mT @ (weighing.basis @ weights)
    return weights, xp.astype(xp.sum(weights * weights, axis=1, dtype=xp.float64), xp.float32)


def _by_pattern(x: Array, places: Array) -> Array:
    """Return ``x[p, places[p, i], :]``."""
    xp = array_namespace(x)
    offsets = xp.arange(x.shape[0], dtype=xp.int32)[:, None] * x.shape[1]
    return look_up(xp.reshape(x, (-1, x.shape[2])), places + offsets)
