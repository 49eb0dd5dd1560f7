"""Read a block of features once, and list each one's values group by group."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from array_api_compat import array_namespace
from numpy.typing import NDArray

from gpudiff._core.arrays import Array, look_up, spans
from gpudiff.backends import Backend, to_host
from gpudiff.backends.screen_pools import Entries
from gpudiff.backends.sparse import for_each_stored, sparse_side
from gpudiff.expression.screen.plan import Screen
from gpudiff.study import Matrix
from gpudiff.study.design import Codes
from gpudiff.study.matrix import Indices


@dataclass(frozen=True)
class Listing:
    """Some features' entries on a device, and their counts on the host.

    A feature with no negative value leaves out its zeros. Any other lists all its values.
    """

    rows: slice
    """Which of the block's features these are."""
    entries: Entries
    listed: Codes
    """(features, all groups): the entries. Against the rest, a feature's groups are mingled."""
    detected: Codes
    """Like `listed`, for those that are not zero."""
    totals: NDArray[np.float64]
    """Like `listed`, for the sums of the values."""
    missing: Codes | None
    """(features, all groups, strata), or None if no value is missing."""


def listings(
    screen: Screen, matrix: Matrix, rows: Indices, used: NDArray[np.bool_] | None, backend: Backend
) -> Iterator[Listing]:
    """List some features. If given, only the `used` (features, all groups) are listed."""
    if matrix.sparse:
        block = matrix.compressed(rows, backend)
        if not sparse_side(backend).xp.any(block.data < 0):
            block.eliminate_zeros()
            features = for_each_stored(np.arange(len(rows), dtype=np.int32), block)
            values, features, samples = map(backend.asarray, (block.data, features, block.indices))
            yield _listing(screen, slice(0, len(rows)), values, features, samples, used, backend)
            return
    xp, n_samples = backend.xp, len(screen.labels)
    for part in spans(len(rows), max(1, backend.capacity.max_entries // n_samples)):
        values = matrix.dense(rows[part], backend)
        kept = (values != 0) | xp.any(values < 0, axis=1, keepdims=True)
        places = xp.nonzero(xp.reshape(kept, (-1,)))[0]
        features = places // n_samples
        samples, values = places - features * n_samples, look_up(xp.reshape(values, (-1,)), places)
        yield _listing(screen, part, values, xp.astype(features, xp.int32), samples, used, backend)


def _listing(
    screen: Screen,
    rows: slice,
    values: Array,
    features: Array,
    samples: Array,
    used: NDArray[np.bool_] | None,
    backend: Backend,
) -> Listing:
    xp = backend.xp
    shape = rows.stop - rows.start, *screen.sizes.shape
    n_runs, n_strata = shape[0] * shape[1], shape[2]
    labels, strata = backend.asarray(screen.labels), backend.asarray(screen.strata)
    runs = features * shape[1] + look_up(labels, samples)

    def keep(wanted: Array) -> list[Array]:
        places = xp.nonzero(wanted)[0]
        return [look_up(x, places) for x in (values, runs, samples)]

    if used is not None and not screen.against_rest:
        values, runs, samples = keep(look_up(backend.asarray(used[rows].ravel()), runs))
    missing = None
    if xp.any(absent := xp.isnan(values)):
        places = runs[absent] * n_strata + look_up(strata, samples[absent])
        missing = to_host(backend.bincount(places, n_runs * n_strata)).reshape(shape)
        values, runs, samples = keep(~absent)
    listed = detected = to_host(backend.bincount(runs, n_runs)).reshape(shape[:2])
    totals = to_host(backend.bincount(runs, n_runs, values)).reshape(shape[:2])
    if xp.any(zero := values == 0):
        detected = listed - to_host(backend.bincount(runs[zero], n_runs)).reshape(shape[:2])

    keys = runs // shape[1] if screen.against_rest else runs
    if n_strata == 1:
        order, values = _sorted_within(keys, n_runs, values)
    else:  # Each test centres the values in its own way, and sorts them itself.
        order = _packed_order(keys)
        values = look_up(values, order)
    samples = look_up(samples, order)
    entries = Entries(values, look_up(strata, samples), look_up(labels, samples))
    return Listing(rows, entries, listed, detected, totals, missing)


def _sorted_within(keys: Array, n_keys: int, values: Array) -> tuple[Array, Array]:
    """Order entries by key, then largest first. Return the order, and the values in it."""
    xp, n = array_namespace(values), values.shape[0]
    if n == 0:
        return xp.arange(0), values
    # The values are rounded to the levels that fit beside the keys, which seldom confuses two.
    n_levels, highest = min(2**62 // (n_keys << n.bit_length()), 2**52), xp.max(values)
    drops = (highest - values) / (float(highest - xp.min(values)) or 1.0)
    keys = xp.astype(keys, xp.int64)
    levels = keys * n_levels + xp.astype(drops * (n_levels - 1), xp.int64)
    order = _packed_order(levels)
    ordered = look_up(values, order)
    rises = xp.nonzero(ordered[1:] > ordered[:-1])[0]
    if xp.any(look_up(keys, look_up(order, rises)) == look_up(keys, look_up(order, rises + 1))):
        order = xp.argsort(-values, stable=False)
        order = look_up(order, _packed_order(look_up(keys, order)))
        ordered = look_up(values, order)
    return order, ordered


def _packed_order(keys: Array) -> Array:
    """A stable argsort. Sorting keys that carry their own places is several times as fast."""
    xp, bits = array_namespace(keys), keys.shape[0].bit_length()
    packed = xp.astype(keys, xp.int64, copy=False) << bits | xp.arange(
        keys.shape[0], dtype=xp.int64
    )
    return xp.sort(packed, stable=False) & (1 << bits) - 1
