"""One view of every accepted kind of matrix: features in rows, read a block at a time."""

import sys
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gpudiff._core.arrays import Array, spans
from gpudiff.backends import Backend, on_own_device, to_host
from gpudiff.backends.sparse import moved_rows, sparse_side
from gpudiff.errors import InputError
from gpudiff.study.backed import BandedRows, SpilledRows
from gpudiff.study.normalisation import Normalisation

Indices = NDArray[np.intp]


@dataclass(frozen=True)
class Matrix:
    """Some samples of a matrix. The source is neither copied nor modified."""

    source: Any
    """A NumPy or CuPy array, CSR rows on the host or a card, or rows on disk."""
    features: "pd.Index[Any]"
    samples: "pd.Index[Any]"
    columns: Indices
    """Each sample's place in the source."""
    transposed: bool = False
    """Whether the source has samples in rows."""
    normalisation: Normalisation | None = None
    """Applied to whatever is read. It can turn a stored value into 0, but never the reverse."""

    @property
    def sparse(self) -> bool:
        return hasattr(self.source, "indptr")

    @property
    def on_disk(self) -> bool:
        return isinstance(self.source, BandedRows | SpilledRows)

    def load(self, rows: Indices) -> "Matrix":
        """Bring some features of a source on disk into memory."""
        normalisation = self.normalisation and self.normalisation.of_features(rows)
        source, features = self.source[rows], self.features[rows]
        return replace(self, source=source, features=features, normalisation=normalisation)

    def expect(self, rows: Indices) -> None:
        """Say that only these features will be read from now on, so that they may be held."""
        if isinstance(self.source, BandedRows):
            self.source.hold(rows)

    def stores_nan(self) -> bool:
        """Whether a sparse source, or an array in the host's memory, has a missing value."""
        if isinstance(self.source, np.ndarray):
            return bool(np.isnan(self.source.min()))
        if not is_sparse(self.source):
            return bool(self.source.has_nan)
        stored = self.source.data
        return any(np.isnan(stored[part]).any() for part in spans(len(stored), 2**22))

    def select(self, samples: Indices) -> "Matrix":
        """Keep some samples, by position. A sample may repeat."""
        normalisation = self.normalisation and self.normalisation.of_samples(samples)
        names, columns = self.samples[samples], self.columns[samples]
        return replace(self, samples=names, columns=columns, normalisation=normalisation)

    def dense(self, rows: Indices, backend: Backend) -> Array:
        """Read features, in increasing order, as float64 on the backend's device."""
        normalisation = self.normalisation
        if self.sparse:
            block = backend.asarray(self.compressed(rows, backend).toarray())
        else:
            block = self._as_stored(rows, backend)
            block = normalisation.dense(block, rows, backend) if normalisation else block
        return normalisation.residuals(block, backend) if normalisation else block

    def _as_stored(self, rows: Indices, backend: Backend) -> Array:
        xp = backend.xp
        which = rows if self.on_disk else _as_slice(rows)
        with on_own_device(self.source):
            block = self.source[:, which].T if self.transposed else self.source[which]
        block = backend.asarray(block)
        if not np.array_equal(self.columns, np.arange(block.shape[1])):
            block = xp.take(block, backend.asarray(self.columns), axis=1)
        block = xp.astype(block, xp.float64, copy=False)
        if xp.any(infinite := xp.isinf(block)):
            row, column = (int(to_host(axis)[0]) for axis in xp.nonzero(infinite))
            raise self._infinite(rows[row], column)
        return block

    def compressed(self, rows: Indices, backend: Backend | None = None) -> Any:
        """Read features of a sparse source as float64 CSR rows: on a GPU's card, else the host."""
        side = sparse_side(backend or Backend.on_host())
        block = moved_rows(self.source[rows], side)
        if not np.array_equal(self.columns, np.arange(block.shape[1])):
            block = block[:, self.columns]
        block = block.astype(np.float64)
        block.sum_duplicates()
        if side.xp.any(infinite := side.xp.isinf(block.data)):
            place = int(side.xp.argmax(infinite))
            row = np.searchsorted(block.indptr, place, side="right") - 1
            raise self._infinite(rows[row], int(block.indices[place]))
        return self.normalisation.compressed(block, rows, side) if self.normalisation else block

    def _infinite(self, row: int, column: int) -> InputError:
        return InputError(
            f"Feature {str(self.features[row])!r} is infinite in sample "
            f"{str(self.samples[column])!r}. If it is the log of 0, add an offset before the log; "
            "if it is missing, make it NaN."
        )


def is_sparse(data: object) -> bool:
    """Recognise SciPy's sparse matrices without the cost of importing SciPy."""
    return "scipy.sparse" in sys.modules and bool(sys.modules["scipy.sparse"].issparse(data))


def _as_slice(rows: Indices) -> Indices | slice:
    """Consecutive rows need no copy."""
    consecutive = len(rows) and rows[-1] - rows[0] == len(rows) - 1
    return slice(int(rows[0]), int(rows[-1]) + 1) if consecutive else rows
