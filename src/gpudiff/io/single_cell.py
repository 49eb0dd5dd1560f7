"""Read .h5ad files and 10x Matrix Market folders as AnnData."""

import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from gpudiff._core import memory as limits
from gpudiff.errors import InputError, some_of
from gpudiff.io import source
from gpudiff.io.names import find_column
from gpudiff.io.table import Table

# An X larger than this stays on disk, and is read a block at a time.
_LARGEST_LOADED = 1 << 29


def is_single_cell(path: Path) -> bool:
    return path.is_dir() or source.extension(path) in (".h5ad", ".mtx")


def read_anndata(path: Path) -> Any:
    try:
        import anndata
    except ImportError:
        raise InputError(f"Reading {path} needs anndata: pip install 'gpudiff[anndata]'.") from None
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "(Variable|Observation) names are not unique")
        if path.suffix.lower() == ".h5ad":
            return _read_h5ad(path, anndata)
        return anndata.AnnData(*_read_10x(path))


def _read_h5ad(path: Path, anndata: Any) -> Any:
    import h5py

    def size(node: Any) -> int:
        return int(node.nbytes) if isinstance(node, h5py.Dataset) else sum(map(size, node.values()))

    with source.reading(path, KeyError, TypeError, ValueError):
        with h5py.File(path) as file:
            if "obs" not in file or "var" not in file:
                raise InputError(f"{path} is not an AnnData file. Save it with write_h5ad.")
            largest = min(_LARGEST_LOADED, limits.available_memory() / 4)
            is_backed = "X" in file and size(file["X"]) > largest
            needed = sum(
                size(file[key]) for key in file if not is_backed or key not in ("X", "raw")
            )
        limits.check_fits(
            needed, f"Reading {path}", "Save it without the layers that you don't need."
        )
        return anndata.read_h5ad(path, backed="r" if is_backed else None)


def files_of(path: Path) -> list[Path]:
    """The file itself or, for 10x, the matrix, features and barcodes. GEO gives those a prefix."""
    if not (path.is_dir() or (path.exists() and source.extension(path) == ".mtx")):
        return [path]
    folder, prefix = (path, "*") if path.is_dir() else (path.parent, path.name.split("matrix")[0])
    files = []
    for names in (["matrix.mtx"], ["features.tsv", "genes.tsv"], ["barcodes.tsv"]):
        found = [file for name in names for file in sorted(folder.glob(f"{prefix}{name}*"))]
        if len({file.name.removesuffix(".gz") for file in found}) != 1:
            raise InputError(
                f"{folder} should hold one {names[0]}, but has {some_of(found) or 'none'}. "
                "Name a 10x folder, or the matrix.mtx file of one sample."
            )
        files.append(found[0])
    return files


def _read_10x(path: Path) -> tuple[Any, pd.DataFrame, pd.DataFrame]:
    from scipy.io import mminfo, mmread
    from scipy.sparse import csr_matrix

    if not path.exists():
        raise InputError(f"{path} does not exist. Check the path.")
    matrix, features, barcodes = files_of(path)
    genes, cells = (
        [line.strip("\ufeff\r\n").split("\t") for line in source.lines(file) if line.strip()]
        for file in (features, barcodes)
    )
    with source.reading(matrix, ValueError, RuntimeError):
        n_genes, n_cells, n_values, *_ = mminfo(matrix)
        if (n_genes, n_cells) != (len(genes), len(cells)):
            raise InputError(
                f"{matrix} is {n_genes:,} x {n_cells:,}, but {features.name} has {len(genes):,} "
                f"lines and {barcodes.name} has {len(cells):,}. Download all three again."
            )
        limits.check_fits(32 * n_values, f"Reading {matrix}", "Use a machine with more memory.")
        counts = csr_matrix(mmread(matrix).T)
    symbols = [gene[1] if gene[1:] else gene[0] for gene in genes]
    var = pd.DataFrame({"id": [gene[0] for gene in genes]}, index=symbols)
    return counts, pd.DataFrame(index=[cell[0] for cell in cells]), var


def obs_sheet(path: Path, obs: pd.DataFrame, variables: Sequence[str]) -> Table:
    """The chosen ``obs`` columns, as a sample sheet."""
    if obs.columns.empty:
        raise InputError(f"{path} holds no labels. Give a sheet of its cells with --samples.")
    columns = sorted({find_column(path, name, list(obs.columns)) for name in variables})
    chosen = [obs.index.to_series(), *(obs.iloc[:, column] for column in columns)]
    arrays = [pa.array(column.astype("string"), pa.string()) for column in chosen]
    names = ["obs_names", *obs.columns[columns]]
    return Table(path, names, [pa.table(arrays, names=names)])
