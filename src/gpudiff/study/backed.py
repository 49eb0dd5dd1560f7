"""Read features from a matrix on disk, without holding it in memory."""

import mmap
import tempfile
import threading
from collections.abc import Iterable
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from gpudiff._core.arrays import spans
from gpudiff.study.design import Codes

_CHUNK_ENTRIES = 2**23
_MOST_ENTRIES_HELD = 2**25
_READING = threading.Lock()


class BandedRows:
    """A memory map, or a Zarr, HDF5 or Dask array, read in bands of whole chunks.

    Blocks of features are smaller than chunks, and would each unpack the same ones again.
    """

    def __init__(self, array: Any, transposed: bool) -> None:
        self._array, self._transposed = array, transposed
        self.shape, self.dtype = array.shape[:: -1 if transposed else 1], array.dtype
        width = max(1, self.shape[1])
        chunk = int(np.max((getattr(array, "chunks", None) or (1, 1))[transposed]))
        height = max(1, _CHUNK_ENTRIES // width // chunk) * chunk
        self._height = min(height, max(1, _MOST_ENTRIES_HELD // width))
        self._band = self._held = np.empty(0, np.intp), np.empty((0, width), self.dtype)

    def hold(self, rows: Codes) -> None:
        """Keep these rows in memory, if they are few enough."""
        if len(rows) * self.shape[1] <= _MOST_ENTRIES_HELD:
            self._held = rows, self[rows]

    def __getitem__(self, rows: Codes) -> NDArray[Any]:
        with _READING:
            numbers, values = self._held
            if np.isin(rows, numbers).all():
                return values[np.searchsorted(numbers, rows)]
            parts = np.split(rows, np.flatnonzero(np.diff(rows // self._height)) + 1)
            return np.concatenate([self._from_band(part) for part in parts])

    def _from_band(self, rows: Codes) -> NDArray[Any]:
        start = int(rows[0]) // self._height * self._height
        if start not in self._band[0][:1]:
            band = slice(start, start + self._height)
            values = np.array(self._array[:, band].T if self._transposed else self._array[band])
            self._band = np.array([start]), values
            mapped = isinstance(self._array, np.memmap) and self._array.mode != "c"
            if mapped and hasattr(self._array.base, "madvise"):
                # Otherwise every page that was read counts as this process's memory.
                self._array.base.madvise(mmap.MADV_DONTNEED)
        return self._band[1][rows - start]


class SpilledRows:
    """The matrix by feature, in a temporary file. It offers what `Matrix` needs of a CSR matrix.

    A file by cell would have to be read whole for each block of features, so it is read once, and
    each chunk of cells is written out by feature. A block then takes a slice of every chunk.
    """

    def __init__(self, bands: Iterable[Any], shape: tuple[int, int], dtype: Any) -> None:
        """``bands`` are sparse, with features in rows, and cut the matrix along one axis."""
        self.shape, self.dtype = shape, dtype
        self._record = np.dtype([("cell", np.int32), ("value", self.dtype)])
        self._file = tempfile.TemporaryFile()  # noqa: SIM115 (it lives as long as this object)
        lengths, first_cell = [], 0
        self.has_nan = False
        for band in bands:
            chunk = band.tocsr()
            records = np.empty(chunk.nnz, self._record)
            records["cell"], records["value"] = chunk.indices + first_cell, chunk.data
            self._file.write(records.data)
            self.has_nan |= bool(np.isnan(chunk.data).any())
            lengths.append(np.diff(chunk.indptr))
            first_cell = (first_cell + chunk.shape[1]) % shape[1]
        self._lengths = np.concatenate(lengths).reshape(-1, shape[0])
        """(chunks, features)."""
        self._starts = np.cumsum(self._lengths).reshape(self._lengths.shape) - self._lengths
        self.indptr = np.r_[0, np.cumsum(self._lengths.sum(axis=0))]
        self.nnz = int(self.indptr[-1])

    @classmethod
    def of_file(cls, matrix: Any, transposed: bool) -> Self:
        """Read AnnData's sparse matrix in HDF5 or Zarr, along the axis that it is stored by."""
        by_row = matrix.format == "csr"
        n_major = matrix.shape[0 if by_row else 1]
        size = max(1, _CHUNK_ENTRIES * n_major // max(1, matrix.group["data"].shape[0]))
        bands = (matrix[part] if by_row else matrix[:, part] for part in spans(n_major, size))
        return cls._of_bands(bands, matrix, transposed)

    @classmethod
    def of_dask(cls, array: Any, transposed: bool) -> Self:
        """Compute a Dask array of sparse chunks, along the axis that has more of them."""
        by_row = array.numblocks[0] >= array.numblocks[1]
        blocks = range(max(array.numblocks))
        bands = (array.blocks[i] if by_row else array.blocks[:, i] for i in blocks)
        return cls._of_bands((band.compute() for band in bands), array, transposed)

    @classmethod
    def _of_bands(cls, bands: Iterable[Any], whole: Any, transposed: bool) -> Self:
        if transposed:
            return cls((band.T for band in bands), whole.shape[::-1], whole.dtype)
        return cls(bands, whole.shape, whole.dtype)

    def __getitem__(self, rows: Codes) -> Any:
        from scipy import sparse

        indptr = np.r_[0, np.cumsum(np.diff(self.indptr)[rows])]
        records = np.empty(indptr[-1], self._record)
        space, size, filled = records.view(np.uint8).data, self._record.itemsize, 0
        pieces = (x[:, rows].T.ravel().tolist() for x in (self._starts, self._lengths))
        with _READING:
            for start, length in zip(*pieces, strict=True):
                self._file.seek(start * size)
                filled += self._file.readinto(space[filled : filled + length * size])
        values, cells = (np.ascontiguousarray(records[name]) for name in ("value", "cell"))
        return sparse.csr_array((values, cells, indptr), shape=(len(rows), self.shape[1]))
