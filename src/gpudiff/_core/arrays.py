"""Row-wise operations that the array API lacks. NaN marks a missing value throughout."""

from collections.abc import Iterator
from typing import Any, TypeAlias

from array_api_compat import array_namespace

Array: TypeAlias = Any
Namespace: TypeAlias = Any


def spans(stop: int, size: int, start: int = 0) -> Iterator[slice]:
    """Cut start..stop into slices of at most `size`."""
    return (slice(first, min(first + size, stop)) for first in range(start, stop, size))


def take_rows(x: Array, indices: Array) -> Array:
    """Return ``x[i, indices[i, j]]``, several times faster than ``take_along_axis``.

    Either argument may have one row that serves for all.
    """
    xp = array_namespace(x)
    if x.shape[0] == 1:
        return look_up(x[0, :], indices)
    if indices.shape[0] == 1:
        return xp.take(x, indices[0, :], axis=1)
    offsets = xp.arange(x.shape[0], dtype=xp.int64)[:, None] * x.shape[1]
    return look_up(xp.reshape(x, (-1,)), indices + offsets)


def look_up(table: Array, indices: Array) -> Array:
    """Return ``table[indices]``, for indices of any shape."""
    xp = array_namespace(table)
    found = xp.take(table, xp.reshape(indices, (-1,)), axis=0)
    return xp.reshape(found, (*indices.shape, *table.shape[1:]))


def search_rows(ordered: Array, values: Array) -> Array:
    """Count each sorted row's entries that are at most each of its values. All are -1 or more."""
    xp = array_namespace(ordered)
    ordered, values = xp.astype(ordered, xp.float64), xp.astype(values, xp.float64)
    rows = xp.arange(ordered.shape[0], dtype=xp.int64)[:, None]
    offsets = xp.astype(rows, xp.float64) * (xp.maximum(xp.max(ordered), xp.max(values)) + 2)
    flat = (xp.reshape(x + offsets, (-1,)) for x in (ordered, values))
    found = xp.reshape(xp.searchsorted(*flat, side="right"), (ordered.shape[0], -1))
    return found - rows * ordered.shape[1]


def count_present(x: Array) -> Array:
    """Count each row's values."""
    xp = array_namespace(x)
    if not xp.any(missing := xp.isnan(x)):
        return xp.full(x.shape[:1], x.shape[1], dtype=xp.int64)
    return x.shape[1] - xp.count_nonzero(missing, axis=1)


def zero_missing(x: Array) -> Array:
    """Replace missing values with 0."""
    xp = array_namespace(x)
    missing = xp.isnan(x)
    return xp.where(missing, 0.0, x) if xp.any(missing) else x


def row_means(x: Array) -> Array:
    """Return each row's mean as a column: exact for a constant float32 row, 0 for an empty one."""
    xp = array_namespace(x)
    sums = xp.sum(x, axis=1, dtype=xp.float64)
    if not xp.any(xp.isnan(sums)):
        return xp.astype(sums / x.shape[1], x.dtype)[:, None]
    counts = xp.astype(xp.maximum(count_present(x), 1), xp.float64)
    return xp.astype(xp.sum(zero_missing(x), axis=1, dtype=xp.float64) / counts, x.dtype)[:, None]


def row_medians(x: Array) -> Array:
    """Return each row's median as a column."""
    xp = array_namespace(x)
    ordered = xp.sort(x, axis=1, stable=False)
    counts = xp.maximum(count_present(x), 1)[:, None]
    return (take_rows(ordered, (counts - 1) // 2) + take_rows(ordered, counts // 2)) / 2


def tie_bounds(ordered: Array) -> tuple[Array, Array]:
    """For each entry of sorted rows, find where its run of ties starts and stops."""
    xp = array_namespace(ordered)
    n_rows, length = ordered.shape
    first = xp.ones((n_rows, 1), dtype=xp.bool)
    opens = xp.reshape(xp.concat([first, ordered[:, 1:] != ordered[:, :-1]], axis=1), (-1,))
    edges = xp.concat([xp.nonzero(opens)[0], xp.asarray([n_rows * length], dtype=xp.int64)])
    run = xp.reshape(xp.cumulative_sum(xp.astype(opens, xp.int64)), ordered.shape)
    offsets = xp.arange(n_rows, dtype=xp.int64)[:, None] * length
    return look_up(edges, run - 1) - offsets, look_up(edges, run) - offsets


def midranks(x: Array) -> Array:
    """Rank each row's values from 1, with ties sharing their mean rank."""
    xp = array_namespace(x)
    order = xp.argsort(x, axis=1, stable=False)
    start, stop = tie_bounds(take_rows(x, order))
    ranks = xp.astype(start + stop + 1, x.dtype) / 2
    inverse = xp.argsort(xp.astype(order, xp.int32), axis=1, stable=False)
    return xp.where(xp.isnan(x), x, take_rows(ranks, inverse))


def residuals(x: Array, predictors: Array) -> Array:
    """Regress each row on a constant and the (samples x q) predictors, over the samples it has.

    Both may have a first axis of labellings.
    """
    xp = array_namespace(x)
    constant = xp.ones((*predictors.shape[:-1], 1), dtype=xp.float64)
    basis = xp.concat([constant, predictors], axis=-1)
    n_samples, size = basis.shape[-2:]
    missing = xp.isnan(x)
    if xp.any(missing):
        pairs = xp.reshape(basis[..., None] * basis[..., None, :], (*basis.shape[:-1], -1))
        gram = xp.reshape(xp.astype(~missing, xp.float64) @ pairs, (*x.shape[:-1], size, size))
    else:
        gram = (basis.mT @ basis)[..., None, :, :]
    # The ridge settles predictors that do not vary among a row's samples.
    gram = gram + xp.eye(size, dtype=xp.float64) * (1e-12 * n_samples)
    centred = xp.reshape(xp.astype(x, xp.float64), (-1, n_samples))
    centred = xp.reshape(centred - row_means(centred), x.shape)
    filled = zero_missing(centred)
    slopes = (xp.linalg.inv(gram) @ (filled @ basis)[..., None])[..., 0]
    rest = centred - slopes @ basis.mT
    # A row that the predictors explain must become constant, not rounding noise.
    rounding = 1e-16 if x.dtype == xp.float64 else 1e-12
    varies = xp.sum(zero_missing(rest) ** 2, axis=-1) > rounding * xp.sum(filled**2, axis=-1)
    return xp.astype(rest * xp.astype(varies, xp.float64)[..., None], x.dtype)
