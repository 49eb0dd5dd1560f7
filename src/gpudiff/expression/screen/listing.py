"""Read a block of features once, and list each one's values group by group."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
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
    runs = features * shape[1] + look_up(backend.asarray(screen.labels), samples)
    strata = backend.asarray(screen.strata)

    def keep(wanted: Array) -> list[Array]:
        places = xp.nonzero(wanted)[0]
        return [look_up(x, places) for x in (values, runs, samples)]

    if used is not None and not screen.against_rest:
        values, runs, samples = keep(look_up(backend.asarray(used[rows].ravel()), runs))
    missing = None
    if xp.any(absent := xp.isnan(values)):
        cells = runs[absent] * n_strata + look_up(strata, samples[absent])
        missing = to_host(backend.bincount(cells, n_runs * n_strata)).reshape(shape)
        values, runs, samples = keep(~absent)
    listed = detected = to_host(backend.bincount(runs, n_runs)).reshape(shape[:2])
    totals = to_host(backend.bincount(runs, n_runs, values)).reshape(shape[:2])
    if xp.any(zero := values == 0):
        detected = listed - to_host(backend.bincount(runs[zero], n_runs)).reshape(shape[:2])

    # NumPy sorts 16-bit keys by radix, ten times as fast as wider ones.
    keys = runs // shape[1] if screen.against_rest else runs
    keys = xp.astype(keys, xp.uint16 if n_runs <= 2**16 else xp.int32)
    if n_strata == 1:
        order = xp.argsort(-values, stable=False)
        order = look_up(order, xp.argsort(look_up(keys, order), stable=True))
    else:  # Each test centres the values in its own way, and sorts them itself.
        order = xp.argsort(keys, stable=True)
    samples = look_up(samples, order)
    groups = look_up(backend.asarray(screen.labels), samples)
    entries = Entries(look_up(values, order), look_up(strata, samples), groups)
    return Listing(rows, entries, listed, detected, totals, missing)
