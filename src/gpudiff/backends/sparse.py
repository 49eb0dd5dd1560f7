"""Sparse rows on either device: SciPy's CSR matrix on the host, and its like on a card.

On both, `data` and `indices` lie on the device, and `indptr` lies on the host, which plans blocks.
"""

from typing import Any

import numpy as np
from array_api_compat import array_namespace, is_cupy_namespace
from numpy.typing import NDArray

from gpudiff._core.arrays import Array
from gpudiff.backends.portable import Backend, to_host


class CardRows:
    """The part of SciPy's CSR matrix that gpudiff uses, in plain CuPy array code.

    CuPy's own keeps `indptr` on the card, and has neither integer values nor 64-bit offsets.
    """

    __array_ufunc__ = None  # So that ``array @ rows`` comes here.

    def __init__(self, parts: tuple[Array, Array, NDArray[Any]], shape: tuple[int, int]) -> None:
        self.data, self.indices, self.indptr = parts
        self.shape = shape

    @classmethod
    def of_cupy(cls, matrix: Any, transposed: bool) -> "CardRows":
        """View any of CuPy's sparse matrices, or its transpose, without leaving its card."""
        with matrix.data.device:
            rows = (matrix.T if transposed else matrix).tocsr()
            return cls((rows.data, rows.indices, to_host(rows.indptr)), rows.shape)

    def to_cupy(self) -> Any:
        """View the rows as CuPy's CSR matrix."""
        from cupyx.scipy.sparse import csr_matrix

        return csr_matrix((self.data, self.indices, self.xp.asarray(self.indptr)), self.shape)

    @property
    def xp(self) -> Any:
        return array_namespace(self.data)

    @property
    def dtype(self) -> Any:
        return self.data.dtype

    @property
    def nnz(self) -> int:
        return int(self.indptr[-1])

    @property
    def has_nan(self) -> bool:
        with self.data.device:
            return bool(self.xp.any(self.xp.isnan(self.data)))

    def __getitem__(self, key: Any) -> "CardRows":
        """Copy ``[rows]`` or ``[:, columns]``, given on the host. A column may repeat."""
        with self.data.device:
            return self._columns(key[1]) if isinstance(key, tuple) else self._rows(key)

    def __matmul__(self, weights: Array) -> Array:
        """Multiply by a vector, or by a matrix of a few columns."""
        if weights.ndim == 2:
            return self.xp.stack([self @ column for column in weights.T], axis=1)
        return add_up_on_card(self._owners(), self.shape[0], self.data * weights[self.indices])

    def __rmatmul__(self, weights: Array) -> Array:
        return add_up_on_card(self.indices, self.shape[1], self.data * weights[self._owners()])

    def astype(self, dtype: Any) -> "CardRows":
        return CardRows((self.data.astype(dtype), self.indices, self.indptr), self.shape)

    def sum_duplicates(self) -> None:
        """Sort each row by column, and add up the values that share one."""
        xp, (height, width) = self.xp, self.shape
        places = self._owners() * width + self.indices
        if xp.all(places[1:] > places[:-1]):
            return
        places, merged = xp.unique_inverse(places)
        self.data = add_up_on_card(merged, places.shape[0], self.data)
        self.indices = (places % width).astype(self.indices.dtype)
        self.indptr = to_host(xp.searchsorted(places, xp.arange(height + 1) * width))

    def eliminate_zeros(self) -> None:
        (kept,) = self.xp.nonzero(self.data)
        self.data, self.indices = self.data[kept], self.indices[kept]
        self.indptr = to_host(self.xp.searchsorted(kept, self.xp.asarray(self.indptr, dtype="i8")))

    def toarray(self) -> Array:
        """Fill in the zeros, of rows that have no duplicates."""
        dense = self.xp.zeros(self.shape, dtype=self.dtype)
        dense[self._owners(), self.indices] = self.data
        return dense

    def _rows(self, rows: NDArray[np.intp]) -> "CardRows":
        xp, starts = self.xp, self.indptr[rows]
        indptr = np.concatenate([[0], np.cumsum(self.indptr[rows + 1] - starts)])
        places = xp.arange(int(indptr[-1]))
        places += xp.asarray(starts - indptr[:-1])[_runs(xp.asarray(indptr), places)]
        parts = self.data[places], self.indices[places], indptr
        return CardRows(parts, (len(rows), self.shape[1]))

    def _columns(self, columns: NDArray[np.intp]) -> "CardRows":
        """Each stored value comes once for each time that its column is asked for."""
        xp, times = self.xp, np.bincount(columns, minlength=self.shape[1])
        firsts = xp.asarray(np.cumsum(times) - times)
        edges = xp.cumulative_sum(xp.asarray(times)[self.indices], include_initial=True)
        indptr = to_host(edges[xp.asarray(self.indptr)])
        copies = xp.arange(int(indptr[-1]))
        places = _runs(edges, copies)
        by_source = xp.asarray(np.argsort(columns, kind="stable").astype(np.int32))
        indices = by_source[firsts[self.indices[places]] + copies - edges[places]]
        return CardRows((self.data[places], indices, indptr), (self.shape[0], len(columns)))

    def _owners(self) -> Array:
        return _runs(self.xp.asarray(self.indptr, dtype="i8"), self.xp.arange(self.nnz))


def add_up_on_card(places: Array, length: int, weights: Array = None) -> Array:
    """Count each of 0..length - 1 as int64, or add up their weights as float64.

    CuPy's `bincount` waits twice, and asks for a copy of the bins for each block of threads.
    """
    xp = array_namespace(places)
    totals = xp.zeros(length, dtype=xp.uint64 if weights is None else xp.float64)
    xp.add.at(totals, places, 1 if weights is None else weights)  # It refuses int64.
    return xp.astype(totals, xp.int64) if weights is None else totals


def sparse_side(backend: Backend) -> Backend:
    """The backend on whose device this one's sparse rows lie."""
    return backend if is_cupy_namespace(backend.xp) else Backend.on_host()


def moved_rows(rows: Any, backend: Backend) -> Any:
    """Put CSR rows on the device of `sparse_side(backend)`."""
    if is_cupy_namespace(backend.xp):
        parts = backend.asarray(rows.data), backend.asarray(rows.indices), rows.indptr
        return CardRows(parts, rows.shape)
    if not isinstance(rows, CardRows):
        return rows
    from scipy.sparse import csr_array

    return csr_array((to_host(rows.data), to_host(rows.indices), rows.indptr), shape=rows.shape)


def for_each_stored(of_rows: NDArray[Any], rows: Any) -> Array:
    """Repeat each row's number, given on the host, for each of the values that it stores."""
    if isinstance(rows, CardRows):
        return rows.xp.asarray(of_rows)[rows._owners()]
    return np.repeat(of_rows, np.diff(rows.indptr))


def padded(rows: Any, padding: float) -> tuple[Array, Array, Array]:
    """Lay rows side by side: where they are listed, their values, and their columns or else 0."""
    xp, stored = array_namespace(rows.data), np.diff(rows.indptr)
    listed = xp.arange(max(1, int(stored.max()))) < xp.asarray(stored)[:, None]
    values = xp.full(listed.shape, padding, dtype=xp.float64)
    columns = xp.zeros(listed.shape, dtype=xp.int32)
    values[listed], columns[listed] = rows.data, rows.indices
    return listed, values, columns


def holding(rows: Any, data: Array) -> Any:
    """The same rows, with other values in place of those stored."""
    return type(rows)((data, rows.indices, rows.indptr), shape=rows.shape)


def _runs(edges: Array, places: Array) -> Array:
    """The run that holds each place. CuPy cannot repeat by an array of counts."""
    return array_namespace(edges).searchsorted(edges, places, side="right") - 1
