"""Sort a block of features once, from the largest value down.

A sparse row lists only its stored values, and one step for each stratum's zeros on each side.
A stratum's weights add up to zero, so its zeros weigh minus what its stored values do: those are
listed again beside the zeros, as *echoes* with a sign of -1. In non-negative data with no strata
the zeros come last, where a walk never needs their weight, and there are no echoes.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from array_api_compat import array_namespace
from numpy.typing import NDArray

from gpudiff._core.arrays import Array, look_up, take_rows, tie_bounds
from gpudiff.backends import Backend
from gpudiff.backends.screen_pools import RESIDUAL_BITS
from gpudiff.backends.sparse import for_each_stored, padded, sparse_side
from gpudiff.study.regression import Regression
from gpudiff.study.weights import Model


@dataclass(frozen=True)
class Ordered:
    """Sorted rows."""

    values: Array
    """(features, steps) float64, padded with NaN."""
    samples: Array
    """(features, steps): the sample at each step. For a run of zeros, one sample like them."""
    lengths: Array
    sizes: Array | None = None
    """(features, steps) float64: the samples that each step stands for, unless it is always 1."""
    signs: Array | None = None
    """(features, steps) float32: -1 for an echo and 0 for zeros, unless there are no echoes."""

    @property
    def xp(self) -> Any:
        return array_namespace(self.values)

    @cached_property
    def padded(self) -> bool:
        return not bool(self.xp.all(self.lengths == self.values.shape[1]))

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
    def passed(self) -> Array:
        """(features or 1, steps + 1): the share of a feature's samples before each step."""
        xp = self.xp
        if self.sizes is not None:
            passed = xp.cumulative_sum(self.sizes, axis=1, include_initial=True)
        else:
            lengths = self.lengths[:, None] if self.padded else self.lengths[:1, None]
            steps = xp.arange(self.values.shape[1] + 1, dtype=xp.int32)
            passed = xp.astype(xp.minimum(steps, lengths), xp.float64)
        return passed / xp.maximum(passed[:, -1:], 1.0)

    @cached_property
    def masses(self) -> Array:
        """The share of a feature's samples that each step stands for."""
        return self.passed[:, 1:] - self.passed[:, :-1]

    @cached_property
    def runs(self) -> tuple[Array, Array]:
        """The shares of a feature's samples above each step's value, and at or above it."""
        start, stop = tie_bounds(self.values)
        return take_rows(self.passed, start), take_rows(self.passed, stop)

    def of_rows(self, rows: Array) -> "Ordered":
        """Some of the features."""
        fields = self.values, self.samples, self.lengths, self.sizes, self.signs
        return Ordered(*(x if x is None else look_up(x, rows) for x in fields))

    def drops(self, x: Array) -> Array:
        """Subtract the next step's entry from each entry of x, giving 0 from the last step on."""
        xp = self.xp
        drops = xp.asarray(x, copy=True)
        drops[:, :-1, ...] -= x[:, 1:, ...]
        drops[:, -1, ...] = 0
        if not self.padded:
            return drops
        inside = xp.arange(1, x.shape[1] + 1, dtype=xp.int32) < self.lengths[:, None]
        return xp.where(inside if x.ndim == 2 else inside[:, :, None], drops, 0.0)

    def running_sums(self, weights: Array) -> Array:
        """Add up (features or 1, samples) weights along each walk."""
        steps = take_rows(weights, self.samples)
        return self.xp.cumulative_sum(steps if self.signs is None else steps * self.signs, axis=1)


def order_dense(
    values: Array,
    present: NDArray[np.bool_] | None,
    regression: Regression | None,
    backend: Backend,
) -> Ordered:
    """Sort float64 rows, or their residuals. `present` says where they are not NaN."""
    xp = backend.xp
    if regression is not None:
        missing = xp.isnan(values)
        values = values - xp.min(xp.where(missing, xp.inf, values), axis=1, keepdims=True)
        ranges = xp.max(xp.where(missing, 0.0, values), axis=1, keepdims=True)
        values = _rounded(regression.residuals(values), ranges)
    if present is None:
        keys, lengths = -values, np.full(values.shape[0], values.shape[1])
    else:  # NaN would take NumPy's argsort off its vectorised path.
        keys, lengths = xp.where(xp.isnan(values), xp.inf, -values), present.sum(axis=1)
    samples = xp.argsort(keys, axis=1, stable=False)
    return Ordered(take_rows(values, samples), samples, backend.asarray(lengths, xp.int32))


def order_sparse(rows: Any, model: Model, backend: Backend) -> Ordered:
    """Sort CSR rows with no missing values, after their strata's means."""
    xp, n_strata = backend.xp, len(model.nuisance.sizes)
    *steps, zeros, n_listed, echoing = _unsorted_steps(rows, model, sparse_side(backend))
    values, samples = map(backend.asarray, steps)
    lengths = xp.astype(xp.count_nonzero(values > -xp.inf, axis=1), xp.int32)
    order = xp.argsort(-values, axis=1, stable=False)[:, : int(xp.max(lengths))]
    values = take_rows(values, order)
    inside, run = values > -xp.inf, order - (samples.shape[1] - 2 * n_strata)
    own = xp.astype(inside & (order < n_listed), xp.float64)
    zeros = backend.asarray(zeros, xp.float64)
    sizes = xp.where(run < 0, own, take_rows(zeros, xp.maximum(run, 0)))
    signs = (
        xp.astype(xp.where(inside & (run < 0), 2 * own - 1, 0.0), xp.float32) if echoing else None
    )
    return Ordered(
        xp.where(inside, values, xp.nan), take_rows(samples, order), lengths, sizes, signs
    )


def _unsorted_steps(
    rows: Any, model: Model, backend: Backend
) -> tuple[Array, Array, Array, int, bool]:
    """List the stored values, any echoes, and the runs of zeros, padded with minus infinity.

    Return their values and samples, the runs' sizes, the first part's width, and whether it echoes.
    """
    xp, strata = backend.xp, backend.asarray(model.nuisance.strata)
    n_features, n_strata = rows.shape[0], len(model.nuisance.sizes)
    listed, values, samples = padded(rows, -np.inf)

    runs = 2 * model.nuisance.strata + model.sides
    stand_ins = np.zeros(2 * n_strata, np.int32)
    stand_ins[runs] = np.arange(len(runs))
    keys = for_each_stored(2 * n_strata * np.arange(n_features), rows)
    keys += backend.asarray(runs)[rows.indices]

    def by_run(weights: Array = None) -> Array:
        return backend.bincount(keys, 2 * n_strata * n_features, weights).reshape(n_features, -1, 2)

    zeros = backend.asarray(np.bincount(runs, minlength=2 * n_strata).reshape(-1, 2)) - by_run()
    has_zeros, levels = xp.any(zeros, axis=2), xp.zeros((n_features, n_strata))
    if n_strata > 1:
        floors = xp.where(xp.any(has_zeros, axis=1, keepdims=True), 0.0, xp.inf)
        lowest = xp.minimum(xp.min(xp.where(listed, values, xp.inf), axis=1, keepdims=True), floors)
        ranges = xp.maximum(xp.max(values, axis=1, keepdims=True), -floors) - lowest
        levels = -xp.sum(by_run(rows.data), axis=2) / backend.asarray(model.nuisance.sizes)
        values = _rounded(values + take_rows(levels, strata[samples]), ranges)
        levels = _rounded(levels, ranges)
    parts = [(values, samples)]
    if echoing := n_strata > 1 or bool(xp.any(rows.data < 0)):
        echoes = take_rows(xp.where(has_zeros, levels, -xp.inf), strata[samples])
        parts.append((xp.where(listed, echoes, -xp.inf), samples))
    levels = xp.where(zeros > 0, levels[:, :, None], -xp.inf).reshape(n_features, -1)
    parts.append((levels, xp.broadcast_to(backend.asarray(stand_ins), levels.shape)))
    values, samples = (xp.concat(each, axis=1) for each in zip(*parts, strict=True))
    return values, samples, zeros.reshape(n_features, -1), listed.shape[1], echoing


def _rounded(residuals: Array, ranges: Array) -> Array:
    xp = array_namespace(residuals)
    steps = 2.0 ** (xp.ceil(xp.log2(xp.where(ranges > 0, ranges, 1.0))) - RESIDUAL_BITS)
    return xp.round(residuals / steps) * steps
