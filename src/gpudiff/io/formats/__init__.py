"""One file a format. Each reads what its format declares, and leaves the rest to plain rules."""

from collections.abc import Collection
from pathlib import Path
from typing import Any

from gpudiff.errors import InputError
from gpudiff.io.formats import (
    adat,
    diann,
    excel,
    foreign,
    fragpipe,
    gct,
    geo,
    h5ad,
    maxquant,
    mothur,
    mudata,
    olink,
    parquet,
    qiime,
    spectronaut,
    tenx,
)
from gpudiff.io.hints import Hints
from gpudiff.io.parsing import streams
from gpudiff.io.parsing.grid import Grid, TextGrid
from gpudiff.io.parsing.table import Table

# Each `read` returns None for a file that is not of its format.
_TABLES = (geo, gct, adat, olink, maxquant, fragpipe, diann, spectronaut, mothur, qiime)
_DIRECTIVE = r"^(#q2:|#!\{)"  # QIIME's and Perseus's rows of types, under the header
_CELLS = {
    ".h5ad": h5ad.read,
    ".zarr": h5ad.read_zarr,
    ".h5mu": mudata.read,
    ".h5": tenx.read_h5,
    ".hdf5": tenx.read_h5,
    ".mtx": tenx.read_mtx,
}


def read_table(path: Path, expected: Collection[str], hints: Hints) -> Table:
    """Read a matrix's table. ``expected`` column names help to find its header."""
    hints.refuse(path, "it is a table, with one kind of feature", "modality")
    grid = _open(path, expected, hints, all_text=False)
    known = (table for each in _TABLES if (table := each.read(grid)) is not None)
    table = next(known, None) or grid.table()
    if len(table.names) == 1:
        raise InputError(f"{path} has one column. Separate its fields with tabs or commas.")
    table.leave_out(table.rows_matching([0], _DIRECTIVE), 0, "about the columns")
    return table


def read_sheet(path: Path, expected: Collection[str] = ()) -> Table:
    """Read a table as text: a sample sheet, or a list of names."""
    if is_single_cell(path):
        raise InputError(f"{path} is not a table. Save the columns that you need as CSV.")
    grid = _open(path, expected, Hints(), all_text=True)
    if geo.is_series(grid):
        return geo.read_header(path)[0]
    return geo.read_platform(grid) or grid.table()


def is_single_cell(path: Path) -> bool:
    return _cells_extension(path) in _CELLS


def read_cells(path: Path, hints: Hints) -> tuple[Any, list[str]]:
    """Read a format that holds a whole AnnData, with notes on what was left out."""
    unused = "samples_in", "worksheet", "values", "decimal", "ignore", "feature_range"
    hints.refuse(path, "its format declares its samples, features and values", *unused)
    read = _CELLS[_cells_extension(path)]
    with h5ad.using_anndata(path):
        return read(path, hints)


def files_of(path: Path) -> list[Path]:
    """Every file that is read for a path."""
    is_mtx = path.exists() and _cells_extension(path) == ".mtx"
    return tenx.files_of(path) if is_mtx else [path]


def _cells_extension(path: Path) -> str:
    """A folder is a Zarr store, or else holds a 10x matrix."""
    if path.is_dir():
        return ".zarr" if h5ad.is_zarr(path) else ".mtx"
    return streams.extension(path)


def _open(path: Path, expected: Collection[str], hints: Hints, *, all_text: bool) -> Grid:
    foreign.refuse(path)
    if excel.is_workbook(path):
        return excel.Worksheet(path, expected, all_text, hints.decimal, hints.worksheet)
    hints.refuse(path, "it is not a workbook", "worksheet")
    if streams.extension(path) in (".parquet", ".pq"):
        return parquet.Columns(path, expected, all_text, hints.decimal)
    return TextGrid(path, expected, all_text, hints.decimal)
