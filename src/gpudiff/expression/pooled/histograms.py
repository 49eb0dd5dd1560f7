"""Each unit's histogram of a feature, on bins that hold equal shares of all the non-zero values.

The counts are whole numbers, so neither the cells' order nor sparse storage changes them.
"""

from typing import Any

import numpy as np
from array_api_compat import array_namespace

from gpudiff._core.arrays import Array, count_present, look_up, take_rows
from gpudiff.backends import Backend
from gpudiff.backends.sparse import padded
from gpudiff.study.design import Codes

# Ranks this coarse keep 99.9% of their variance.
BINS = 32
_ZERO_EDGES = (-float(np.finfo(np.float64).tiny), 0.0)


def bin_edges(values: Array) -> Array:
    """Return each row's upper edges, in order. Zeros, and any long run of ties, get a bin alone."""
    xp = array_namespace(values)
    nonzero = xp.where(values == 0, xp.nan, values)
    n_parts = BINS - len(_ZERO_EDGES)
    places = (
        count_present(nonzero)[:, None] * xp.arange(1, n_parts, dtype=xp.int64) - 1
    ) // n_parts
    # NaN would take NumPy's sort off its vectorised path.
    ordered = xp.sort(xp.where(xp.isnan(nonzero), xp.inf, nonzero), axis=1, stable=False)
    edges = take_rows(ordered, xp.maximum(places, 0))
    repeated = edges == xp.roll(edges, -1, axis=1)
    repeated[:, -1] = False
    edges = xp.where(repeated, xp.nextafter(edges, -xp.inf), edges)
    zero = xp.broadcast_to(xp.asarray(_ZERO_EDGES, dtype=xp.float64), (values.shape[0], 2))
    return xp.sort(xp.concat([edges, zero], axis=1), axis=1)


def find_bins(values: Array, edges: Array) -> Array:
    """Return each value's bin as int8, or `BINS` for a missing one."""
    xp = array_namespace(values)
    bins = xp.astype(xp.isnan(values), xp.int8) * BINS
    for edge in range(BINS - 1):
        bins += xp.astype(values > edges[:, edge, None], xp.int8)
    return bins


def count_bins(bins: Array, slots: Array, n_slots: int, backend: Backend) -> Array:
    """Count the values in each (feature, slot, bin), as float64."""
    xp, n_features = backend.xp, bins.shape[0]
    places = (xp.arange(n_features, dtype=xp.int64)[:, None] * n_slots + slots) * (BINS + 1) + bins
    counts = backend.bincount(xp.reshape(places, (-1,)), n_features * n_slots * (BINS + 1))
    return xp.astype(xp.reshape(counts, (n_features, n_slots, BINS + 1))[..., :BINS], xp.float64)


def sparse_histograms(rows: Any, of_sample: Codes, backend: Backend) -> Array:
    """Count the rows of a CSR matrix, at a cost that follows its stored values."""
    xp, sizes = backend.xp, np.bincount(of_sample)
    _, values, cells = padded(rows, 0.0)
    values = backend.asarray(values)
    slots = look_up(backend.asarray(of_sample), backend.asarray(cells))
    edges = bin_edges(values)
    counts = count_bins(find_bins(values, edges), slots, len(sizes), backend)
    # The padding was counted as zeros, which this takes back as it adds the true ones.
    seen = xp.sum(counts, axis=2)
    if xp.any(xp.isnan(values)):
        gaps = xp.astype(~xp.isnan(values), xp.int8)
        seen = seen + count_bins(gaps, slots, len(sizes), backend)[..., 0]
    zero_bin = xp.count_nonzero(edges < 0, axis=1)[:, None, None]
    unseen = (backend.asarray(sizes, xp.float64) - seen)[..., None]
    return counts + xp.where(xp.arange(BINS, dtype=zero_bin.dtype) == zero_bin, unseen, 0.0)
