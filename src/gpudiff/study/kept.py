"""The values that a result keeps: only the compared samples, and whether they are still there."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpudiff._core.memory import available_memory
from gpudiff.backends import Backend, to_host
from gpudiff.errors import InputError
from gpudiff.study.contrasts import Family
from gpudiff.study.matrix import Indices, Matrix, is_sparse
from gpudiff.study.opening import Study

Families = dict[Hashable, Family]
# A copy of the compared samples waits until the result is pickled if it would take more than this.
_SHARE_OF_MEMORY = 0.25
_SMALL_COPY = 2**24  # Too few bytes to be worth asking how many are free.

GONE = (
    "This result no longer has its values: they were on disk, and the file is closed or the "
    "result was pickled without them. Its tables are whole. Run the analysis again to use them."
)


def only_compared(study: Study, families: Families, storing: bool) -> tuple[Study, Families]:
    """Cut the matrices down to the study's samples. For `storing`, let go of disks and devices."""
    for name in "matrix", "other":
        if (matrix := getattr(study, name)) is not None and (cut := _cutter(matrix, storing)):

            def with_cut(own: Study, name: str = name, cut: Callable[..., Any] = cut) -> Study:
                return replace(own, **{name: cut(getattr(own, name))})

            families = {key: replace(x, study=with_cut(x.study)) for key, x in families.items()}
            study = with_cut(study)
    return study, families


def _cutter(matrix: Matrix, storing: bool) -> Callable[[Matrix], Matrix] | None:
    """Return what moves any view of this matrix's samples to a copy of them alone."""
    source, columns = matrix.source, np.unique(matrix.columns)
    if source is None or matrix.on_disk:
        return (lambda view: replace(view, source=None)) if storing else None
    if not isinstance(source, np.ndarray) and not is_sparse(source):
        if not storing:
            return None
        if matrix.sparse:
            whole = replace(matrix, columns=np.arange(source.shape[1]), normalisation=None)
            source = whole.compressed(np.arange(source.shape[0]))
        else:
            source = to_host(source)
    axis = 0 if matrix.transposed else 1
    if len(columns) < source.shape[axis]:
        n_bytes = 2 * source.data.nbytes if is_sparse(source) else source.nbytes
        if (
            not storing
            and n_bytes > _SMALL_COPY
            and n_bytes > _SHARE_OF_MEMORY * available_memory()
        ):
            return None
        source = source[:, columns] if axis else source[columns]
    if source is matrix.source:
        return None
    return lambda view: replace(view, source=source, columns=np.searchsorted(columns, view.columns))


@dataclass(frozen=True)
class Checksums:
    """One number for each feature of a matrix in memory, which the user may go on to change."""

    sums: NDArray[np.uint64] | None

    @classmethod
    def of(cls, matrix: Matrix) -> "Checksums":
        return cls(_checksums(matrix, slice(None)))

    def check(self, matrix: Matrix, rows: Indices | slice = slice(None)) -> None:
        """Refuse to go on if these features' values are gone, or are not those that were tested."""
        if matrix.source is None:
            raise InputError(GONE)
        if matrix.on_disk:
            try:
                matrix.dense(np.arange(len(matrix.features))[rows][:1], Backend.on_host())
            except (OSError, ValueError, RuntimeError, KeyError):  # Each library has its own.
                raise InputError(GONE) from None
        if self.sums is not None and np.any(_checksums(matrix, rows) != self.sums[rows]):
            raise InputError(
                "The matrix has been changed since this result was made, so its values are not "
                "those that were tested. Run the analysis again, or give it a copy next time."
            )


def _checksums(matrix: Matrix, rows: Indices | slice) -> NDArray[np.uint64] | None:
    """Add up the values' bits, which is exact, minds no NaN, and takes one quick pass."""
    source = matrix.source
    if not (is_sparse(source) or isinstance(source, np.ndarray)) or source.dtype.itemsize > 8:
        return None
    bits = np.dtype(f"u{source.dtype.itemsize}")
    if isinstance(source, np.ndarray):
        values = np.asarray(source.T if matrix.transposed else source)[rows]
        return values.view(bits).sum(axis=1, dtype=np.uint64)
    source = source if isinstance(rows, slice) else source[rows]
    sums, filled = np.zeros(source.shape[0], np.uint64), np.diff(source.indptr) > 0
    sums[filled] = np.add.reduceat(source.data.view(bits), source.indptr[:-1][filled], dtype=bits)
    return sums
