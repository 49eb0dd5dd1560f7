"""Each accepted kind of container, viewed as a `Matrix`."""

import sys
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gpudiff.backends.sparse import CardRows
from gpudiff.errors import InputError, some_of
from gpudiff.study.backed import BandedRows, SpilledRows
from gpudiff.study.matrix import Matrix, is_sparse


def is_anndata(data: object) -> bool:
    """Recognise AnnData without importing it."""
    return "anndata" in sys.modules and isinstance(data, sys.modules["anndata"].AnnData)


def frame_matrix(frame: pd.DataFrame) -> Matrix:
    """View a DataFrame that has features in rows."""
    if all(dtype.kind in "biuf" for dtype in set(frame.dtypes)):
        plain = all(
            isinstance(dtype, np.dtype) and dtype.kind != "b" for dtype in set(frame.dtypes)
        )
        values = frame.to_numpy() if plain else frame.to_numpy(np.float64, na_value=np.nan)
    else:
        values = np.column_stack([_numbers(column) for _, column in frame.items()])
    return array_matrix(values, frame.index, frame.columns)


def anndata_matrix(data: Any, layer: str | None) -> Matrix:
    """View an AnnData's X, or one of its layers."""
    if layer is not None and layer not in data.layers:
        raise InputError(
            f"There is no layer {layer!r}. The layers are: {some_of(data.layers, 20)}."
        )
    values = data.X if layer is None else data.layers[layer]
    if values is None:
        raise InputError(f"The AnnData has no X. Its layers are: {some_of(data.layers, 20)}.")
    return array_matrix(values, data.var_names, data.obs_names, transposed=True)


def array_matrix(
    values: Any,
    features: "pd.Index[Any] | None" = None,
    samples: "pd.Index[Any] | None" = None,
    transposed: bool = False,
) -> Matrix:
    """View a NumPy, CuPy, Zarr, HDF5, Dask or sparse array. Unnamed axes are numbered from 0."""
    if len(getattr(values, "shape", ())) != 2 or not hasattr(values, "dtype"):
        shape = f" of shape {values.shape}" if hasattr(values, "shape") else ""
        raise InputError(
            "data must be a DataFrame, AnnData or a 2-D array with features in rows, "
            f"not {type(values).__name__}{shape}."
        )
    if isinstance(values, np.ndarray) and values.dtype.kind in "OUS":
        return frame_matrix(pd.DataFrame(values.T if transposed else values, features, samples))
    if getattr(values.dtype, "kind", None) not in ("b", "i", "u", "f"):
        raise InputError(f"data must hold real numbers, not {values.dtype}.")
    if isinstance(values, np.ma.MaskedArray):
        values = np.ma.filled(values.astype(np.float64), np.nan)
    if type(values).__module__.startswith("cupyx.scipy.sparse"):
        values, transposed = CardRows.of_cupy(values, transposed), False
    elif is_sparse(values):
        values, transposed = (values.T if transposed else values).tocsr(), False
    elif hasattr(values, "to_memory"):  # AnnData's sparse matrix on disk
        values, transposed = SpilledRows.of_file(values, transposed), False
    elif is_sparse(getattr(values, "_meta", None)):  # Dask names its chunks' kind so.
        values, transposed = SpilledRows.of_dask(values, transposed), False
    elif isinstance(values, np.memmap) or hasattr(values, "chunks"):
        values, transposed = BandedRows(values, transposed), False
    n_features, n_samples = values.shape[::-1] if transposed else values.shape
    if n_features == 0:
        raise InputError("data has no features.")
    return Matrix(
        values,
        pd.RangeIndex(n_features) if features is None else features.to_flat_index(),
        pd.RangeIndex(n_samples) if samples is None else samples,
        np.arange(n_samples),
        transposed,
    )


def _numbers(column: "pd.Series[Any]") -> NDArray[np.float64]:
    numbers = pd.to_numeric(column.astype(object), errors="coerce")
    bad = column.notna() if column.dtype.kind in "cmM" else numbers.isna() & column.notna()
    if bad.any():
        raise InputError(
            f"Feature {str(column.index[bad][0])!r} in sample {str(column.name)!r} is "
            f"{str(column[bad].iloc[0])!r}, which is not a real number. Use NaN if it is missing."
        )
    return numbers.to_numpy(np.float64, na_value=np.nan)
