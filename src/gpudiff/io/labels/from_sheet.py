"""Join a table to a sample sheet, whether its samples are in columns or in rows."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from gpudiff._core.notes import Wording
from gpudiff.errors import InputError, some_of
from gpudiff.io.hints import Hints, option
from gpudiff.io.labels.affixes import join_within
from gpudiff.io.labels.joining import Join, check_unique, join, no_names_in_common
from gpudiff.io.layouts import long
from gpudiff.io.layouts.in_columns import from_columns, possible_samples
from gpudiff.io.layouts.in_rows import from_rows, possible_ids
from gpudiff.io.name_matching import Matching
from gpudiff.io.parsing.table import Table

_BOTH_SIDES = Wording(
    "both_sides_match",
    "{path}: both its columns and its rows match the names in {sheet}. Say which are the samples "
    "with {option}.",
)
_SPARE = "repeated, and with no label that is compared"


@dataclass
class Labelled:
    """A DataFrame with features in rows, or AnnData, and the sheet's row for each sample."""

    data: Any
    samples: list[str]
    sheet: Table
    rows: list[int]
    notes: list[str] = field(default_factory=list)


def with_sheet(table: Table, sheet: Table, hints: Hints) -> Labelled:
    """The samples are the columns, or the rows, whose names the sheet has."""
    side = hints.side(table.path, table.declared.samples_in)
    headers = possible_samples(table, hints)
    by_column = Join(sheet, 0, Matching()) if side == "rows" else join(sheet, headers, hints)
    is_clear = 2 * len(by_column) > min(len(headers), len(sheet)) and not by_column.by_number
    if side == "rows" or (side is None and not is_clear):
        ids = {column: table.codes(column) for column in possible_ids(table, hints)}
        joins = {column: join(sheet, names, hints) for column, (_, names) in ids.items()}
        column = max(joins, key=lambda column: len(joins[column]), default=None)
        if column is not None and (by_row := joins[column]):
            codes, names = ids[column]
            share = np.array([name in by_row.matching.pairs for name in names])[codes].mean()
            if side == "rows" or _rows_fit_better(table, by_column, by_row, share):
                return in_rows(table, column, by_row, hints)
        if side == "rows" and column is not None:
            joins[column].rows(table.path, [], hints)  # Doubtful names explain more.

    if side != "rows" and (hints.values is not None or not by_column):
        if (within := join_within(table, headers, sheet, hints)) is not None:
            by_column = within
        elif by_column:
            hints.refuse(table.path, "the sheet names its columns in full", "values")
    return in_columns(table, by_column, hints)


def in_columns(table: Table, joined: Join, hints: Hints) -> Labelled:
    sheet = joined.sheet
    rows = joined.rows(table.path, possible_samples(table, hints), hints)
    if not joined:
        seen = f"the columns {some_of(table.names[1:])} and the rows {some_of(table.text(0), 3)}"
        raise no_names_in_common(table.path, seen, sheet)
    spare = joined.spare(rows, hints)
    kept = [column for column, row in enumerate(rows) if row >= 0 and row not in spare]
    if not kept:
        raise InputError(f"{sheet.path}: no sample of the matrix has a label.")
    samples = [table.names[column] for column in kept]
    check_unique(table.path, samples)
    why_not = f"not among the samples in {sheet.path.name}" + f", or {_SPARE}" * bool(spare)
    data = from_columns(table, kept, hints, why_not, sheet_names=sheet.names)
    notes = table.notes + joined.notes(table.path)
    return Labelled(data, samples, sheet, [rows[column] for column in kept], notes)


def in_rows(table: Table, ids: int, joined: Join, hints: Hints, *labels: int) -> Labelled:
    """The column ``ids`` names the samples, and any ``labels`` are the table's own."""
    sheet = joined.sheet
    codes, names = table.codes(ids)
    row_of = dict(zip(names, joined.rows(table.path, names, hints), strict=True))
    rows = np.array(list(row_of.values()))[codes]
    spare = joined.spare(rows.tolist(), hints)
    for unwanted, reason in ({-1}, f"not in {sheet.path.name}"), (spare, _SPARE):
        table.note_left_out("sample", [x for x in names if row_of[x] in unwanted], reason)
    table.drop_rows(np.flatnonzero(np.isin(rows, [-1, *spare])))
    if not len(table):
        raise InputError(f"{sheet.path}: no sample of the matrix has a label.")

    codes, samples = table.codes(ids)
    if len(samples) == len(table):
        data = from_rows(table, samples, {ids, *labels}, hints, sheet.names)
    elif (features := long.feature_column(table, hints)) is not None:
        data = long.pivot(table, ids, features, hints)
    else:
        repeated = [samples[code] for code in np.flatnonzero(np.bincount(codes) > 1)]
        raise long.repeated_samples(table, repeated)
    notes = table.notes + joined.notes(table.path)
    samples = list(data.columns)
    return Labelled(data, samples, sheet, [row_of[name] for name in samples], notes)


def _rows_fit_better(table: Table, by_column: Join, by_row: Join, of_rows: float) -> bool:
    """``of_rows`` is the share of the table's rows that the sheet names."""
    if not by_column:
        names_the_sheet = len(by_row) > len(by_row.sheet) / 2 and not by_row.by_number
        return not by_column.matching.doubtful and (of_rows > 0.2 or names_the_sheet)
    if by_column.by_number != by_row.by_number:
        return by_column.by_number
    of_columns = len(by_column) / len(table.names)
    if max(of_columns, of_rows) < 0.65 or min(of_columns, of_rows) > 0.5:
        places = {"path": str(table.path), "sheet": str(by_row.sheet.path)}
        raise InputError(_BOTH_SIDES(**places, option=option("samples_in")))
    return of_rows > of_columns
