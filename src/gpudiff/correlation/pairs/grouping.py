"""Split a block's columns by a labelling of the two groups, and put them back."""

import numpy as np
from numpy.typing import NDArray

from gpudiff._core.arrays import Array
from gpudiff.backends import Backend


def split_groups(values: Array, labels: NDArray[np.integer], backend: Backend) -> list[Array]:
    """Return each group's columns."""
    members = (backend.asarray(np.flatnonzero(labels == group)) for group in (0, 1))
    return [backend.xp.take(values, samples, axis=1) for samples in members]


def join_groups(groups: list[Array], labels: NDArray[np.integer], backend: Backend) -> Array:
    """Undo `split_groups`."""
    places = backend.asarray(np.argsort(np.argsort(labels, kind="stable")))
    return backend.xp.take(backend.xp.concat(groups, axis=1), places, axis=1)
