"""Excel and OpenDocument workbooks."""

import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from pathlib import Path
from typing import Any

import pyarrow as pa

from gpudiff._core import memory as limits
from gpudiff.errors import InputError, some_of
from gpudiff.io.export.workbook import EXCEL_COLUMNS, EXCEL_ROWS
from gpudiff.io.name_matching import fold
from gpudiff.io.parsing import streams
from gpudiff.io.parsing.decimal_marks import Marks
from gpudiff.io.parsing.fields import SAMPLE_SIZE, is_number
from gpudiff.io.parsing.grid import Grid
from gpudiff.io.parsing.header import COLUMNS_SEARCHED
from gpudiff.io.parsing.table import Table

Fields = list[list[Any]]

_ROWS_SEARCHED = 20  # for a header
_MEMORY_PER_BYTE = 4  # of a workbook's XML, once it is held as Python's objects


def is_workbook(path: Path) -> bool:
    if streams.extension(path) != ".xls":
        return streams.extension(path) in (".xlsx", ".xlsm", ".xlsb", ".ods")
    # Sequencing services often name their tab-separated files .xls.
    with streams.open_bytes(path) as (stream, _):
        return stream.read(2) in (b"PK", b"\xd0\xcf")


@dataclass
class Worksheet(Grid):
    """The named worksheet, or else the visible one that holds what is sought."""

    title: str | None = None

    def __post_init__(self) -> None:
        sheets, titles = _load(self.path, self.title)
        title = self._choose(sheets)
        self._fields = [row for row in sheets[title] if any(str(field).strip() for field in row)]
        if len(self._fields) < 2:
            raise InputError(
                f"{self.path}: worksheet {title!r} has no rows under a header. Save it again."
            )
        self._marks = Marks.of_rows(self._fields, "\t", self.decimal)
        self._rows = [[_text(x, self._marks.decimal) for x in row] for row in self._fields]
        self._notes = list(self._remarks(title, titles))

    @cached_property
    def top(self) -> list[list[str]]:
        return self._rows[:SAMPLE_SIZE]

    def rows(self) -> Iterator[list[str]]:
        return iter(self._rows)

    def table_under(self, n_rows: int, names: list[str], shortest: int | None = None) -> Table:
        body, mark = self._fields[n_rows:], self._marks.decimal
        if any(type(x) is str and mark in x and is_number(x) for row in body for x in row[1:]):
            self._marks.written = [[_text(x, ".") * _is_evidence(x) for x in row] for row in body]
        return self.table_of(names, self._rows[n_rows:])

    def table_of(self, names: list[str], rows: list[list[str]]) -> Table:
        columns = [pa.array(fields, pa.string()) for fields in zip(*rows, strict=True)]
        pieces = [pa.table(columns, names=names)] if rows else []
        return Table(self.path, names, pieces, self._marks, self._notes)

    def _choose(self, sheets: dict[str, Fields]) -> str:
        """The first with an expected column, or else the first. A matrix is rich in numbers."""
        counts = {
            title: sum(isinstance(field, float | int) for row in rows for field in row)
            for title, rows in sheets.items()
        }
        rich = [title for title, count in counts.items() if 2 * count >= max(counts.values())]
        wanted = set(map(fold, self.expected))
        for title in sheets if self.all_text else rich:
            if any(
                fold(str(field)) in wanted
                for row in sheets[title][:_ROWS_SEARCHED]
                for field in row[:COLUMNS_SEARCHED]
            ):
                return title
        return rich[0]

    def _remarks(self, title: str, titles: list[str]) -> Iterator[str]:
        name = self.path.name
        if len(titles) > 1:
            others = some_of(other for other in titles if other != title)
            yield f"{name}: read worksheet {title!r}, and not {others}."
        if dates := [row[0] for row in self._fields if isinstance(row[0], date)]:
            yield (
                f"{name}: its first column holds dates ({some_of(dates, 3)}). "
                "Excel makes them from gene names such as MARCH1."
            )
        if len(self._fields) > EXCEL_ROWS or len(self._fields[0]) == EXCEL_COLUMNS:
            yield f"{name}: {title!r} is as large as Excel allows, so Excel may have cut it short."


def _load(path: Path, title: str | None) -> tuple[dict[str, Fields], list[str]]:
    """The worksheets to choose from, and the titles of all."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    with streams.reading(path, CalamineError):
        file = streams.seekable(path)
        if zipfile.is_zipfile(file):
            with zipfile.ZipFile(file) as archive:
                expanded = sum(member.file_size for member in archive.infolist())
            limits.check_fits(
                _MEMORY_PER_BYTE * expanded, f"Reading {path}", "Save the worksheet as CSV."
            )
        if not isinstance(file, Path):
            file.seek(0)
        with CalamineWorkbook.from_object(file) as book:
            titles = book.sheet_names
            if title is not None and title not in titles:
                raise InputError(
                    f"{path} has no worksheet {title!r}. Choose from {some_of(titles, 30)}."
                )
            shown = [x.name for x in book.sheets_metadata if x.visible == SheetVisibleEnum.Visible]
            sheets = {
                name: book.get_sheet_by_name(name, load_merged_cells=False)
                for name in (shown or titles if title is None else [title])
            }
            return {name: x.to_python(preserve_errors=True) for name, x in sheets.items()}, titles


def _is_evidence(field: object) -> bool:
    """Only text can be misread, as 2.100 beside 950. A field's own 2.125 is beyond doubt."""
    return isinstance(field, str | int) or (isinstance(field, float) and field.is_integer())


def _text(field: object, decimal: str) -> str:
    if isinstance(field, float):
        text = repr(field).removesuffix(".0")
        return text if decimal == "." else text.replace(".", decimal)
    if isinstance(field, bool):
        return str(field).upper()
    return str(getattr(field, "value", field))  # An error, such as #DIV/0!, has a value.
