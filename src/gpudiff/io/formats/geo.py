"""GEO's series matrices, whose ``!Sample_`` lines are a sample sheet, and its platform tables."""

import re
from itertools import dropwhile, takewhile
from pathlib import Path

from gpudiff.errors import InputError
from gpudiff.io.hints import refusal
from gpudiff.io.name_matching import fold
from gpudiff.io.parsing import streams, text_layout
from gpudiff.io.parsing.declared import Declared
from gpudiff.io.parsing.grid import Grid, TextGrid
from gpudiff.io.parsing.table import Table

_KEY = re.compile(r'\ufeff?"?!(Series_|Sample_|series_matrix_table_begin)([^\t,;"]*)"?(.?)')
_END = "!series_matrix_table_end"
_PLATFORM_MARKS = "!platform_table_begin", "#ID ="


def is_series(grid: Grid) -> bool:
    if grid.top[0][0].startswith(("^DATABASE", "^SERIES")) and "GSE" in grid.path.name:
        raise InputError(f"{grid.path} is a GEO SOFT file. Download the series matrix instead.")
    return isinstance(grid, TextGrid) and any(map(_KEY.match, (row[0] for row in grid.top[:3])))


def read(grid: Grid) -> Table | None:
    if not (isinstance(grid, TextGrid) and is_series(grid)):
        return None
    path = grid.path
    sheet, delimiter, offset = read_header(path)
    head = text_layout.first_lines(path, offset)
    if any(_END in line for line, _ in head[:2]):
        raise refusal(
            f"{path} is a GEO series matrix with no table of values, as is usual for sequencing.",
            "Download its supplementary file of counts, and give this one as its {samples}.",
        )
    if not head:
        raise streams.cut_short(path, "it ends above its table")
    found = text_layout.declared_at(
        path, delimiter, text_layout.split(head[0][0], delimiter), head[0][1]
    )
    found.last_line = _END.encode()
    table = grid.read(found)
    samples = range(1, len(table.names))
    table.declared = Declared("GEO", "columns", samples, feature_names=0, sheet=sheet)
    return table


def read_platform(grid: Grid) -> Table | None:
    """GEO quotes nothing here, and ends a row at its last filled field."""
    starts = [row[0] for row in grid.top]
    if not isinstance(grid, TextGrid) or not any(x.startswith(_PLATFORM_MARKS) for x in starts):
        return None
    lines = (line.lstrip("\ufeff") for line, _ in text_layout.filled_lines(grid.path))
    body = dropwhile(lambda line: line.startswith(("^", "!", "#")), lines)
    table = takewhile(lambda line: not line.startswith("!platform_table_end"), body)
    names, *rows = [line.rstrip("\r\n").split("\t") for line in table] or [[]]
    return grid.table_of(names, rows) if names[:1] == ["ID"] else None


def read_header(path: Path) -> tuple[Table, str, int]:
    """The sample sheet, the delimiter, and the byte at which the table starts."""
    records: list[str] = []
    offset, delimiter = 0, "\t"
    for line in streams.lines(path):
        offset += len(line.encode())
        if key := _KEY.match(line):
            if key[1].endswith("begin"):
                break
            delimiter = key[3] if key[1] == "Sample_" and key[3] in (",", ";") else delimiter
            records.append(line.rstrip("\r\n"))
        elif records and line.strip("\r\n"):  # A line end within a quoted field
            records[-1] += " " + line.rstrip("\r\n")
    rows = [text_layout.split(record, delimiter) for record in records]
    return _sheet(path, [row for row in rows if row[0].startswith("!Sample_")]), delimiter, offset


def _sheet(path: Path, rows: list[list[str]]) -> Table:
    """Each of GEO's fields is a column, and so is each kind of characteristic."""
    if len(set(map(len, rows))) != 1:
        raise streams.cut_short(path, "its !Sample_ lines are missing or of unequal length")
    columns: dict[tuple[str, bool], list[str]] = {}
    for key, *fields in rows:
        for sample, field in enumerate(fields):
            name, value = key.removeprefix("!Sample_"), field
            # Samples may list their characteristics in different orders.
            if is_characteristic := name.startswith("characteristics") and ":" in field:
                name, value = map(str.strip, field.split(":", 1))
                name += "_ch2" if key.endswith("_ch2") else ""
            if (name, is_characteristic) not in columns:
                columns[name, is_characteristic] = [""] * len(fields)
            column = columns[name, is_characteristic]
            column[sample] = "; ".join(filter(None, (column[sample], value)))
    # The submitter's "status" is the one that a user means, and not GEO's date of release.
    taken = {fold(name) for name, is_characteristic in columns if is_characteristic}
    names = [f"Sample_{x}" if fold(x) in taken and not own else x for x, own in columns]
    return Table.of_columns(path, names, list(columns.values()))
