"""Read any supported file as a table of cells."""

import zipfile
from collections.abc import Collection
from datetime import date
from pathlib import Path
from typing import Any

import pyarrow as pa

from gpudiff._core import memory as limits
from gpudiff.errors import InputError, some_of
from gpudiff.io import source
from gpudiff.io.cells import decimal_mark
from gpudiff.io.delimited import read_delimited
from gpudiff.io.header import find_header
from gpudiff.io.names import fold
from gpudiff.io.table import Table

WORKBOOK_EXTENSIONS = (".xlsx", ".xlsm", ".xls", ".ods")
_WORKBOOK_SIGNATURES = (b"PK", b"\xd0\xcf")


def read_table(
    path: Path,
    expected: Collection[str] = (),
    *,
    all_text: bool = False,
    worksheet: str | None = None,
) -> Table:
    """Read a table. ``expected`` column names help to find its header, and are kept as text."""
    extension = source.extension(path)
    if extension in WORKBOOK_EXTENSIONS and (extension != ".xls" or _is_workbook(path)):
        return _read_workbook(path, expected, worksheet, is_matrix=not all_text)
    if worksheet is not None:
        raise InputError(f"{path} is not a workbook, so it has no worksheet {worksheet!r}.")
    if extension in (".parquet", ".pq"):
        return _read_parquet(path)
    table = read_delimited(path, expected, all_text=all_text)
    _check_gct_size(table)
    return table


def _is_workbook(path: Path) -> bool:
    """Sequencing services often name their tab-separated files .xls."""
    with source.open_bytes(path) as (stream, _):
        return stream.read(2) in _WORKBOOK_SIGNATURES


def _check_gct_size(table: Table) -> None:
    if len(table.above) == 2 and table.above[0][0].strip() == "#1.2":
        declared = " x ".join(" ".join(table.above[1]).split())
        found = f"{len(table)} x {len(table.names) - 2}"
        if declared != found:
            raise source.cut_short(table.path, f"line 2 says {declared}, but it holds {found}")


def _read_parquet(path: Path) -> Table:
    import pyarrow.parquet as pq

    with source.reading(path, pa.ArrowException), pq.ParquetFile(path) as file:
        cells = file.metadata.num_rows * file.metadata.num_columns
        limits.check_fits(16 * cells, f"Reading {path} ({cells:,} values)", source.TOO_LARGE)
        piece = file.read()
        # pandas stores its index last.
        index = (piece.schema.pandas_metadata or {}).get("index_columns", [])
        order = sorted(enumerate(piece.column_names), key=lambda column: column[1] not in index)
        columns = [piece[column] for column, _ in order]
        columns = [
            column
            if pa.types.is_integer(column.type) or column.type in (pa.float32(), pa.float64())
            else column.cast(pa.string())
            for column in columns
        ]
    names = ["" if name.startswith("__index_level_") else name for _, name in order]
    return Table(path, names, [pa.table(columns, names=names)])


def _read_workbook(
    path: Path, expected: Collection[str], worksheet: str | None, *, is_matrix: bool
) -> Table:
    from python_calamine import CalamineError, CalamineWorkbook

    with source.reading(path, CalamineError):
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                expanded = sum(member.file_size for member in archive.infolist())
            limits.check_fits(4 * expanded, f"Reading {path}", "Save the worksheet as CSV.")
        with CalamineWorkbook.from_path(path) as book:
            titles = book.sheet_names
            if worksheet is not None and worksheet not in titles:
                raise InputError(
                    f"{path} has no worksheet {worksheet!r}. Choose from {some_of(titles, 30)}."
                )
            chosen = titles if worksheet is None else [worksheet]
            sheets = {
                title: book.get_sheet_by_name(title, load_merged_cells=False).to_python(
                    preserve_errors=True
                )
                for title in chosen
            }

    title = _choose_worksheet(sheets, expected, is_matrix)
    rows = [[_cell_text(cell) for cell in row] for row in sheets[title]]
    rows = [row for row in rows if any(map(str.strip, row))]
    if len(rows) < 2:
        raise InputError(f"{path}: worksheet {title!r} has no rows under a header. Save it again.")
    position = find_header(rows[:200], expected)
    body = rows[position + 1 :]
    decimal = decimal_mark(path, (cell for row in body[:200] for cell in row[1:200]), "\t")
    columns = list(zip(*body, strict=True)) or [()] * len(rows[position])
    table = Table.of_columns(path, rows[position], columns, decimal)
    if len(titles) > 1:
        others = some_of(other for other in titles if other != title)
        table.notes.append(f"{path.name}: read worksheet {title!r}, and not {others}.")
    if dates := [row[0] for row in sheets[title] if isinstance(row[0], date)]:
        table.notes.append(
            f"{path.name}: its first column holds dates ({some_of(dates, 3)}). "
            "Excel makes them from gene names such as MARCH1."
        )
    return table


def _choose_worksheet(
    sheets: dict[str, list[list[Any]]], expected: Collection[str], is_matrix: bool
) -> str:
    """The first with an expected column, or else the first. A matrix must be rich in numbers."""
    counts = {
        title: sum(isinstance(cell, float | int) for row in rows for cell in row)
        for title, rows in sheets.items()
    }
    rich = [title for title, count in counts.items() if 2 * count >= max(counts.values())]
    wanted = set(map(fold, expected))
    for title in rich if is_matrix else sheets:
        if any(fold(str(cell)) in wanted for row in sheets[title][:20] for cell in row[:500]):
            return title
    return rich[0]


def _cell_text(cell: object) -> str:
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0")
    if isinstance(cell, bool):
        return str(cell).upper()
    return str(getattr(cell, "value", cell))  # An error, such as #DIV/0!, has a value.
