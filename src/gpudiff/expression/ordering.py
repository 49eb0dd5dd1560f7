"""Sort a block of features once, from the largest value down.

A sparse row lists only its stored values, and one entry, the pivot, for all its other zeros.
Going downwards puts that entry last in non-negative data, where a walk never needs its weight.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from array_api_compat import array_namespace
from numpy.typing import NDArray

from gpudiff._core.arrays import Array, look_up, take_rows, tie_bounds
from gpudiff.backends import Backend, to_host
from gpudiff.study import Design


@dataclass(frozen=True)
class Ordered:
    """Sorted rows. A per-feature array has one row where all the features agree."""

    values: Array
    """(features, steps) float64, padded with NaN."""
    samples: Array
    """(features, steps): the sample at each step."""
    labels: Array
    """(features, steps): its group, or -1 for padding and the pivot."""
    lengths: Array
    pivots: Array
    """The pivot's step, or the length where there is none."""
    counts: Array
    """(features or 1, groups) float64: the samples in each group."""
    zeros: Array
    """Like `counts`, for the samples that the pivot stands for."""
    present: NDArray[np.bool_] | None
    """(features, samples), on the host; None if no value is missing."""

    @property
    def xp(self) -> Any:
        return array_namespace(self.values)

    @cached_property
    def lowest(self) -> Array:
        """Each feature's smallest value, as a column."""
        return take_rows(self.values, self.xp.maximum(self.lengths - 1, 0)[:, None])

    @cached_property
    def ranges(self) -> Array:
        """Each feature's range as a column, or 1 if it has none."""
        ranges = self.values[:, :1] - self.lowest
        return self.xp.where(ranges > 0, ranges, 1.0)

    @cached_property
    def gaps(self) -> Array:
        """The drop from each step to the next, or 0 at the end."""
        return self.drops(self.values)

    @cached_property
    def masses(self) -> Array:
        """The share of a feature's samples that each step stands for."""
        xp = self.xp
        steps = xp.arange(self.values.shape[1], dtype=xp.int32)
        return self._share_before(steps + 1) - self._share_before(steps)

    @cached_property
    def runs(self) -> tuple[Array, Array]:
        """The shares of a feature's samples above each step's value, and at or above it."""
        start, stop = tie_bounds(self.values)
        return self._share_before(start), self._share_before(stop)

    def drops(self, x: Array) -> Array:
        """Subtract the next step's entry from each entry of x, giving 0 from the last step on."""
        xp = self.xp
        drops = xp.asarray(x, copy=True)
        drops[:, :-1, ...] -= x[:, 1:, ...]
        drops[:, -1, ...] = 0
        if xp.all(self.lengths == x.shape[1]):
            return drops
        inside = xp.arange(1, x.shape[1] + 1, dtype=xp.int32) < self.lengths[:, None]
        return xp.where(inside if x.ndim == 2 else inside[:, :, None], drops, 0.0)

    def _share_before(self, steps: Array) -> Array:
        xp = self.xp
        if not xp.all(self.pivots == self.values.shape[1]):
            steps = xp.minimum(steps, self.lengths[:, None])
            beyond = xp.sum(self.zeros, axis=1)[:, None] - 1
            steps = xp.astype(steps, xp.float64) + xp.where(
                steps > self.pivots[:, None], beyond, 0.0
            )
        totals = xp.maximum(xp.sum(self.counts, axis=1), 1.0)[:, None]
        return xp.astype(steps, xp.float64) / totals


def order_dense(values: Array, design: Design, backend: Backend) -> Ordered:
    """Sort float64 rows. A group left with one value sits out that feature's test."""
    xp = backend.xp
    present = None
    counts = design.sizes[None]
    if xp.any(missing := xp.isnan(values)):
        present = ~to_host(missing)
        counts = np.stack(
            [present[:, design.members(g)].sum(1) for g in range(counts.size)], axis=1
        )
        if (counts == 1).any():
            present &= (counts > 1)[:, design.labels]
            counts[counts == 1] = 0
            values = xp.where(backend.asarray(present), values, xp.nan)
        # NaN would take NumPy's argsort off its vectorised path.
        samples = xp.argsort(xp.where(xp.isnan(values), xp.inf, -values), axis=1, stable=False)
    else:
        samples = xp.argsort(-values, axis=1, stable=False)
    values = take_rows(values, samples)
    labels = look_up(backend.asarray(design.labels, xp.int8), samples)
    if present is not None:
        labels = xp.where(xp.isnan(values), -1, labels)
    lengths = backend.asarray(np.broadcast_to(counts.sum(axis=1), values.shape[:1]), xp.int32)
    counts = backend.asarray(counts, xp.float64)
    return Ordered(values, samples, labels, lengths, lengths, counts, 0 * counts, present)


def order_sparse(rows: Any, design: Design, backend: Backend) -> Ordered:
    """Sort the rows of a CSR matrix that has no missing values."""
    xp = backend.xp
    stored = np.diff(rows.indptr)
    n_samples, has_zeros = rows.shape[1], stored < rows.shape[1]
    listed = np.arange(stored.max() + 1) < stored[:, None]
    values, samples = np.full(listed.shape, -np.inf), np.full(listed.shape, n_samples, np.int32)
    values[listed], samples[listed] = rows.data, rows.indices
    values[has_zeros, -1] = 0

    values, samples = backend.asarray(values), backend.asarray(samples)
    order = xp.argsort(-values, axis=1, stable=False)
    values, samples = take_rows(values, order), take_rows(samples, order)
    labels = look_up(backend.asarray(np.append(design.labels, -1), xp.int8), samples)
    counts = backend.asarray(design.sizes[None], xp.float64)
    in_group = [xp.count_nonzero(labels == g, axis=1) for g in range(counts.shape[1])]
    return Ordered(
        xp.where(xp.isinf(values), xp.nan, values),
        xp.where(samples == n_samples, 0, samples),
        labels,
        backend.asarray(stored + has_zeros, xp.int32),
        # The first step with no sample is the pivot, or else the first of the padding.
        xp.astype(xp.argmin(labels, axis=1), xp.int32),
        counts,
        counts - xp.astype(xp.stack(in_group, axis=1), xp.float64),
        None,
    )
