"""Remove the groups' differences in level, which would leak into the permuted correlations.

Between whole units, such as donors, that also removes one of the few dimensions of their noise, and
the null would be too narrow. So there the difference under an unrelated labelling is put in its
place. No correlation within a real group changes.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from gpudiff._core.arrays import Array, row_means, row_medians, zero_missing
from gpudiff.backends import Backend
from gpudiff.study.design import Codes
from gpudiff.study.labellings import Slots, permuted_labels

_TRIALS = 16  # Labellings among which the least like the real one is sought.


@dataclass(frozen=True)
class Shifts:
    """The real labelling and, between whole units, an unrelated one that the design allows."""

    labels: Codes
    strata: Codes
    unrelated: NDArray[np.int8] | None

    @classmethod
    def of(cls, slots: Slots, seed: int) -> "Shifts":
        labels, strata = slots.labels[slots.of_sample], slots.strata[slots.of_sample]
        if len(slots.labels) == len(labels):
            return cls(labels, strata, None)
        trials = permuted_labels(slots, seed + 1, 0, slice(0, _TRIALS))
        tables = [np.histogram2d(labels, trial, slots.n_groups)[0] for trial in trials]
        agreement = [(x**2 / np.outer(x.sum(axis=1), x.sum(axis=0))).sum() for x in tables]
        return cls(labels, strata, trials[np.argmin(agreement)])

    def apply(self, values: Array, robust: bool, backend: Backend) -> Array:
        """Shift the groups in each row, going by medians if `robust`, and centre the row."""
        xp, n_groups = backend.xp, int(self.labels.max()) + 1
        stratified = bool(self.strata.any())
        shifted = values
        for group in range(1, n_groups):
            own, sides = (
                backend.asarray(self.labels == group, xp.float64),
                _sides(self.labels, group),
            )
            before = shifted
            if robust and stratified:
                # Medians within uneven strata are right only once the groups are close.
                shifted = shifted - own * self._difference(shifted, sides, False, backend)
            shifted = shifted - own * self._difference(shifted, sides, robust, backend)
            if self.unrelated is not None:
                by_chance = _sides(self.unrelated, group)
                shifted = shifted + own * self._difference(shifted, by_chance, robust, backend)
            if robust and stratified:
                # Equal medians mean a run of ties, such as zeros, which a shift would split.
                shifted = xp.where(_contrast(before, sides, True, backend) == 0, before, shifted)
        return shifted - (row_medians if robust else row_means)(shifted)

    def _difference(
        self, values: Array, labels: NDArray[np.integer], robust: bool, backend: Backend
    ) -> Array:
        """The level of side 1 less that of side 0, within strata, as a column."""
        xp = backend.xp
        if not self.strata.any():
            return zero_missing(_contrast(values, labels, robust, backend))
        order = np.argsort(self.strata, kind="stable")
        _, starts, stratum = np.unique(self.strata[order], return_index=True, return_inverse=True)
        edges = backend.asarray(np.r_[starts, len(order)])
        of_sample, by_stratum = backend.asarray(stratum[np.argsort(order)]), backend.asarray(order)

        def sums(x: Array) -> Array:
            running = xp.cumulative_sum(
                xp.take(x, by_stratum, axis=1), axis=1, include_initial=True
            )
            return xp.diff(xp.take(running, edges, axis=1), axis=1)

        values = xp.where(backend.asarray(labels < 0), xp.nan, values)
        missing = xp.isnan(values)
        sizes = xp.maximum(sums(xp.astype(~missing, xp.float64)), 1.0)

        def within(x: Array) -> Array:
            return x - xp.take(sums(zero_missing(x)) / sizes, of_sample, axis=1)

        indicator = xp.where(missing, xp.nan, backend.asarray(labels, xp.float64))
        kept = _contrast(within(indicator), labels, False, backend)
        difference = _contrast(within(values), labels, robust, backend) / kept
        return zero_missing(xp.where(kept > 1e-9, difference, 0.0))


def _sides(labels: NDArray[np.integer], group: int) -> NDArray[np.integer]:
    """Set a group (1) against the earlier ones (0), leaving out the later ones (-1)."""
    return np.where(labels > group, -1, labels == group)


def _contrast(values: Array, labels: NDArray[np.integer], robust: bool, backend: Backend) -> Array:
    level = row_medians if robust else row_means
    members = (backend.asarray(np.flatnonzero(labels == side)) for side in (0, 1))
    first, second = (level(backend.xp.take(values, samples, axis=1)) for samples in members)
    return second - first
