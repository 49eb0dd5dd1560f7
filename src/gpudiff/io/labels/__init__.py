"""From paths to a matrix and the source of its labels."""

from dataclasses import replace
from pathlib import Path

import pandas as pd

from gpudiff.errors import InputError
from gpudiff.io import formats, vocabulary
from gpudiff.io.formats import cls, excel
from gpudiff.io.hints import Hints
from gpudiff.io.labels.from_sheet import Labelled, with_sheet
from gpudiff.io.labels.from_table import with_own_labels
from gpudiff.io.labels.single_cells import label_cells
from gpudiff.io.layouts import long
from gpudiff.io.layouts.in_columns import from_columns, sample_columns
from gpudiff.io.layouts.in_rows import from_rows
from gpudiff.io.name_matching import find_column
from gpudiff.io.parsing.table import Table


def open_labelled(path: Path, sheet_path: Path | None, hints: Hints) -> Labelled:
    """Read a matrix with the labels in a sheet, in a CLS file or in its own file."""
    if sheet_path is None or (sheet_path == path and not excel.is_workbook(path)):
        if formats.is_single_cell(path):
            return label_cells(path, None, hints)
        expected = [*hints.variables, *_given(hints.feature_column, hints.id_column)]
        return with_own_labels(formats.read_table(path, expected, hints), hints)
    if cls.is_cls(sheet_path):
        hints.refuse(sheet_path, "its labels go by position", "id_column")
        if formats.is_single_cell(path):
            raise InputError(f"{sheet_path} can label only a table's columns. Give a sample sheet.")
        table = formats.read_table(path, _given(hints.feature_column), hints)
        names = [table.names[column] for column in sample_columns(table, hints)]
        return with_sheet(table, cls.read(sheet_path, names), replace(hints, values=None))
    sheet = formats.read_sheet(sheet_path, hints.variables)
    for name in hints.variables:
        find_column(sheet_path, name, sheet.names)  # before a long read
    return label(path, sheet, hints)


def label(path: Path, sheet: Table, hints: Hints) -> Labelled:
    """Read a matrix, and join it to a sheet."""
    if formats.is_single_cell(path):
        return label_cells(path, sheet, hints)
    table = formats.read_table(path, _given(hints.feature_column), hints)
    if (table.path, table.names) == (sheet.path, sheet.names):
        return with_own_labels(table, hints)
    return with_sheet(table, sheet, hints)


def open_unlabelled(path: Path, hints: Hints) -> tuple[pd.DataFrame, list[str]]:
    table = formats.read_table(path, _given(hints.feature_column), hints)
    if (ids := table.declared.sample_names) is None:
        named = [c for c, name in enumerate(table.names) if vocabulary.is_sample_id(name)]
        ids = long.sample_column(table, named, (), hints)
    if ids is None:
        frame = from_columns(table, sample_columns(table, hints), hints, "annotation")
    else:
        frame = from_rows(table, ids, (), hints, ())
    return frame, table.notes


def _given(*names: str | None) -> list[str]:
    return [name for name in names if name is not None]
