"""10x Genomics' matrices: a Matrix Market file with two lists beside it, or one HDF5 file."""

import re
from pathlib import Path
from typing import Any

import pandas as pd

from gpudiff._core import memory as limits
from gpudiff.errors import InputError, some_of
from gpudiff.io.formats import h5ad
from gpudiff.io.hints import Hints
from gpudiff.io.parsing import streams

_LISTS = {"features.tsv": "features|genes", "barcodes.tsv": "barcodes"}
_BYTES_PER_VALUE = 32  # as coordinates, and again as compressed rows


def files_of(path: Path) -> list[Path]:
    """The matrix, features and barcodes. GEO adds a sample's name to each."""
    folder = path if path.is_dir() else path.parent
    files = sorted(file for file in folder.iterdir() if not file.name.startswith("."))
    matrices = [file for file in files if streams.extension(file) == ".mtx"]
    matrix = _only(folder, "matrix.mtx", matrices) if path.is_dir() else path
    found = [matrix]
    for usual, word in _LISTS.items():
        fits = {file: fit for file in files if (fit := _fit(file, word, matrix)) is not None}
        best = [file for file, fit in fits.items() if fit == max(fits.values())]
        found.append(_only(folder, usual, best))
    return found


def _fit(file: Path, word: str, matrix: Path) -> int | None:
    """How much of the matrix's name a list's name repeats, or None if it is another's list."""
    parts = re.fullmatch(rf"(.*)(?:{word})(.*)\.(?:tsv|txt)(?:\.\w+)?", file.name.lower())
    if parts is None:
        return None
    stem = matrix.name.lower().rpartition(".mtx")[0]
    name, before, after = (re.sub(r"[.-]", "_", x) for x in (stem, *parts.groups()))
    fits = f"{name}_".startswith(before) and name.endswith(after)
    return len(before) + len(after) if fits else None


def _only(folder: Path, usual: str, found: list[Path]) -> Path:
    if len({file.name.removesuffix(".gz") for file in found}) != 1:
        raise InputError(
            f"{folder} should hold one {usual}, but has {some_of(file.name for file in found)}. "
            "Name a 10x folder, or one sample's .mtx file with its features and barcodes beside it."
        )
    return found[0]


def read_mtx(path: Path, hints: Hints) -> tuple[Any, list[str]]:
    from scipy.io import mminfo, mmread

    matrix, features, barcodes = files_of(path)
    genes, cells = (
        [line.strip("\ufeff\r\n").split("\t") for line in streams.lines(file) if line.strip()]
        for file in (features, barcodes)
    )
    with streams.reading(matrix, ValueError, RuntimeError):
        n_genes, n_cells, n_values, *_ = mminfo(matrix)
        if (n_genes, n_cells) != (len(genes), len(cells)):
            raise InputError(
                f"{matrix} is {n_genes:,} x {n_cells:,}, but {features.name} has {len(genes):,} "
                f"lines and {barcodes.name} has {len(cells):,}. Download all three again."
            )
        limits.check_fits(
            _BYTES_PER_VALUE * n_values, f"Reading {matrix}", "Use a machine with more memory."
        )
        counts = mmread(matrix).T
    symbols = [gene[1] if gene[1:] else gene[0] for gene in genes]
    var = pd.DataFrame({"id": [gene[0] for gene in genes]}, index=symbols)
    if all(gene[2:] for gene in genes):
        var[h5ad.TYPES] = [gene[2] for gene in genes]
    return _as_anndata(path, counts, [cell[0] for cell in cells], var, hints)


def read_h5(path: Path, hints: Hints) -> tuple[Any, list[str]]:
    import h5py
    from scipy.sparse import csr_matrix

    with streams.reading(path, *h5ad.FAULTS), h5py.File(streams.seekable(path)) as file:
        # Cell Ranger 3 and later write one group, "matrix". Earlier ones wrote one a genome.
        groups = [x for x in file.values() if isinstance(x, h5py.Group) and "indptr" in x]
        if len(groups) != 1:
            raise InputError(
                f"{path} is HDF5, but not one 10x matrix. Name its mtx folder, or an .h5ad file."
            )
        (group,) = groups
        h5ad.check_fits(path, group)
        arrays = tuple(group[name][:] for name in ("data", "indices", "indptr"))
        counts = csr_matrix(arrays, shape=tuple(group["shape"][:][::-1]))
        counts.check_format()
        old = "features" not in group
        ids, symbols = ("genes", "gene_names") if old else ("features/id", "features/name")
        var = pd.DataFrame({"id": _text(group[ids])}, index=_text(group[symbols]))
        if not old:
            var[h5ad.TYPES] = _text(group["features/feature_type"])
        return _as_anndata(path, counts, _text(group["barcodes"]), var, hints)


def _text(stored: Any) -> list[str]:
    return list(stored.asstr("utf-8")[:])


def _as_anndata(
    path: Path, counts: Any, cells: list[str], var: pd.DataFrame, hints: Hints
) -> tuple[Any, list[str]]:
    import anndata
    from scipy.sparse import csr_matrix

    data = anndata.AnnData(csr_matrix(counts), pd.DataFrame(index=cells), var)
    return h5ad.of_one_type(path, data, hints)
