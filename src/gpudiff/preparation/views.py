"""Take values out of a user's matrix, and hand new ones back in the same kind of container."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gpudiff._core.arrays import Array, spans
from gpudiff.backends import Backend, card_of, select_backend
from gpudiff.backends.sparse import CardRows
from gpudiff.errors import InputError
from gpudiff.study.matrix import Matrix
from gpudiff.study.sources import anndata_matrix, array_matrix, frame_matrix, is_anndata

BLOCK_VALUES = 2**19


def view(data: Any, layer: str | None) -> Matrix:
    """View any accepted matrix with features in rows."""
    if is_anndata(data):
        matrix = anndata_matrix(data, layer)
    elif layer is not None:
        raise InputError("layer applies only to AnnData.")
    else:
        matrix = frame_matrix(data) if isinstance(data, pd.DataFrame) else array_matrix(data)
    if len(matrix.samples) == 0:
        raise InputError("data has no samples.")
    return matrix


@contextmanager
def at_home(matrix: Matrix) -> Iterator[Backend]:
    """Work where the values are: on a CuPy array's own card, or else on the host."""
    source = matrix.source
    backend = Backend.on_host() if card_of(source) is None else select_backend("auto", source)
    with backend.activate():
        yield backend


def dense_blocks(matrix: Matrix, backend: Backend) -> Iterator[Array]:
    """Read the features in order, a few at a time. A block may be a view of the input."""
    rows = np.arange(len(matrix.features))
    for span in spans(len(rows), max(1, BLOCK_VALUES // len(matrix.samples))):
        yield matrix.dense(rows[span], backend)


def copy_values(matrix: Matrix, backend: Backend) -> Any:
    """Copy all values as float64: CSR for a sparse matrix, else the backend's array."""
    rows = np.arange(len(matrix.features))
    if matrix.sparse:
        return matrix.compressed(rows, backend)
    return backend.xp.asarray(matrix.dense(rows, backend), copy=True)


def with_values(data: Any, values: Any, layer: str | None) -> Any:
    """Return a container like `data` that holds `values`, which have features in rows."""
    if isinstance(data, pd.DataFrame):
        return pd.DataFrame(values, data.index, data.columns, copy=False)
    values = values.to_cupy() if isinstance(values, CardRows) else values
    if not is_anndata(data):
        return values.asformat(data.format) if _has_format(data) else values
    copy = data.to_memory(copy=True)
    old = copy.X if layer is None else copy.layers[layer]
    values = values.T.asformat(old.format) if _has_format(old) else values.T
    if layer is None:
        copy.X = values
    else:
        copy.layers[layer] = values
    return copy


def with_features(data: Any, matrix: Matrix, kept: NDArray[np.bool_]) -> Any:
    """Copy the features of `data` that are flagged in `kept`, with every sample."""
    if isinstance(data, pd.DataFrame):
        in_rows = matrix.features.equals(data.index.to_flat_index())
        return data.take(np.flatnonzero(kept), axis=0 if in_rows else 1).copy()
    with at_home(matrix):
        if is_anndata(data):
            return data[:, kept].to_memory(copy=True)
        if _has_format(data):
            return data.tocsr()[np.flatnonzero(kept)].asformat(data.format)
        return data[np.flatnonzero(kept)]


def _has_format(data: Any) -> bool:
    """Recognise SciPy's sparse matrices and CuPy's."""
    return hasattr(data, "asformat")
