"""Join a table to a sample sheet, whether its samples are in columns or in rows."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from gpudiff.errors import InputError, some_of
from gpudiff.io.hints import Hints, refusal
from gpudiff.io.labels.affixes import join_within
from gpudiff.io.labels.joining import Join, join, no_names_in_common
from gpudiff.io.layouts.in_columns import from_columns, possible_samples
from gpudiff.io.layouts.in_rows import from_rows, possible_ids
from gpudiff.io.name_matching import Matching, check_unique
from gpudiff.io.parsing.table import Table

_BY_CHANCE = 0.2  # the share of numbered genes that may match a sheet's numbers
_CLEAR_SHARE = 0.65  # of one side's names that the sheet must have, if both sides match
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
    is_clear |= len(table.declared.usual(headers)) > 1 and table.declared.sample_names is None
    ids = [] if side == "columns" or (is_clear and side != "rows") else possible_ids(table, hints)
    if ids:
        joins = {column: join(sheet, table.codes(column)[1], hints) for column in ids}
        column, by_row = max(joins.items(), key=lambda item: len(item[1]))
        if by_row and (side == "rows" or _rows_fit_better(table, column, by_row, by_column)):
            return in_rows(table, column, by_row, hints)
        if side == "rows":
            by_row.rows(table.path, [], hints)  # Doubtful names explain more.

    if side != "rows" and (hints.values is not None or not by_column):
        if (within := join_within(table, headers, sheet, hints)) is not None:
            by_column = within
        elif by_column:
            hints.refuse(table.path, "the sheet names its columns in full", "values")
    if ids and not by_column:
        within = join_within(table, table.codes(ids[0])[1], sheet, replace(hints, values=None))
        if within and (side == "rows" or _rows_fit_better(table, ids[0], within, by_column)):
            return in_rows(table, ids[0], within, hints)
    return in_columns(table, by_column, hints)


def in_columns(
    table: Table, joined: Join, hints: Hints, about_samples: Collection[int] = ()
) -> Labelled:
    """The header names the samples, and the rows ``about_samples`` are not features."""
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
    why_not = "no label" if about_samples else f"not among the samples in {sheet.path.name}"
    why_not += f", or {_SPARE}" * bool(spare)
    data = from_columns(table, kept, hints, why_not, about_samples, sheet.names)
    notes = table.notes + joined.notes(table.path)
    return Labelled(data, samples, sheet, [rows[column] for column in kept], notes)


def in_rows(table: Table, ids: int, joined: Join, hints: Hints, *labels: int) -> Labelled:
    """The column ``ids`` names the samples, and any ``labels`` are the table's own."""
    sheet = joined.sheet
    codes, names = table.codes(ids)
    ignored = hints.ignored(names)
    row_of = dict(zip(names, joined.rows(table.path, names, hints), strict=True))
    spare = joined.spare(np.array(list(row_of.values()))[codes].tolist(), hints)
    reasons = {
        f"not in {sheet.path.name}": {i for i, x in enumerate(names) if row_of[x] < 0} - ignored,
        _SPARE: {i for i, x in enumerate(names) if row_of[x] in spare} - ignored,
        "ignored": ignored,
    }
    for reason, unwanted in reasons.items():
        table.note_left_out("sample", [names[i] for i in sorted(unwanted)], reason)
    table.drop_rows(np.flatnonzero(np.isin(codes, [i for x in reasons.values() for i in x])))
    if not len(table):
        raise InputError(f"{sheet.path}: no sample of the matrix has a label.")

    data = from_rows(table, ids, labels, hints, sheet.names)
    notes = table.notes + joined.notes(table.path)
    samples = list(data.columns)
    return Labelled(data, samples, sheet, [row_of[name] for name in samples], notes)


def _rows_fit_better(table: Table, ids: int, by_row: Join, by_column: Join) -> bool:
    codes, names = table.codes(ids)
    of_rows = float(np.array([name in by_row.matching.pairs for name in names])[codes].mean())
    if not by_column:
        names_the_sheet = 2 * len(by_row) > len(by_row.sheet) and not by_row.by_number
        return not by_column.matching.doubtful and (of_rows > _BY_CHANCE or names_the_sheet)
    if by_column.by_number != by_row.by_number:
        return by_column.by_number
    of_columns = len(by_column) / len(table.names)
    if max(of_columns, of_rows) < _CLEAR_SHARE or 2 * min(of_columns, of_rows) > 1:
        raise refusal(
            f"{table.path}: both its columns and its rows match the names in {by_row.sheet.path}.",
            "Say which are the samples with {samples_in}.",
        )
    return of_rows > of_columns
