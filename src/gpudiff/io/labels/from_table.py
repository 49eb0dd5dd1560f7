"""Tables that hold their samples' labels: in a column beside the values, or in a row."""

from dataclasses import replace

import pandas as pd
import pyarrow as pa

from gpudiff.errors import InputError, some_of
from gpudiff.io import vocabulary
from gpudiff.io.hints import Hints, refusal
from gpudiff.io.labels.from_sheet import Labelled, in_columns, in_rows, with_sheet
from gpudiff.io.labels.joining import Join
from gpudiff.io.labels.variables import is_label
from gpudiff.io.layouts import feature_runs, long
from gpudiff.io.layouts.in_columns import possible_samples
from gpudiff.io.layouts.in_rows import possible_ids
from gpudiff.io.name_matching import Matching, find_column, positions_of
from gpudiff.io.parsing.decimal_marks import Marks
from gpudiff.io.parsing.fields import as_number, is_number, is_row_counter, is_word
from gpudiff.io.parsing.table import Table

_MOST_TEXT_ROWS = 200  # A table with more has words among its values, which is an error.
_DISTINCT_SHARE = 0.8  # of a column of names, since a control may be repeated


def with_own_labels(table: Table, hints: Hints) -> Labelled:
    if (sheet := table.declared.sheet) is not None:
        for name in hints.variables:
            find_column(table.path, name, sheet.names)
        return with_sheet(table, sheet, hints)
    side, group = hints.side(table.path, table.declared.samples_in), hints.variables[0]
    if side != "columns" and positions_of(group, table.names):
        return _with_label_columns(table, hints)
    if side != "rows" and positions_of(group, table.text(0)):
        return _with_label_rows(table, hints)
    words = table.census(range(len(table.names)))[1]
    choices = [name for name, has_words in zip(table.names, words, strict=True) if has_words]
    raise refusal(
        f"{table.path} has no column or row {group!r} to take labels from. "
        f"Choose from {some_of(choices or table.names, 30)},",
        "or give a sample sheet with {samples}.",
    )


def _with_label_columns(table: Table, hints: Hints) -> Labelled:
    labels = [find_column(table.path, name, table.names) for name in hints.variables]
    if (ids := _id_column(table, labels, hints)) is None:
        ids = _number_rows(table)
    else:
        table.notes.append(f"Samples are named by the column {table.names[ids]!r}.")
    if vocabulary.is_total(last := table.row(len(table) - 1)[0]):
        table.note_left_out("row", [last], "totals")
        table.drop_rows([len(table) - 1])

    columns = list(dict.fromkeys([ids, *labels]))
    coded = {column: table.codes(column) for column in columns}
    said = pd.DataFrame({column: codes for column, (codes, _) in coded.items()}).drop_duplicates()
    fields = [[names[code] for code in said[column]] for column, (_, names) in coded.items()]
    titles = [table.names[column] for column in columns]
    sheet = Table.of_columns(table.path, titles, fields)
    sheet.marks = Marks(table.marks.decimal, table.marks.is_stated)
    return in_rows(table, ids, _joined_to_itself(sheet), hints, *labels)


def _joined_to_itself(sheet: Table) -> Join:
    return Join(sheet, 0, Matching({name: name for name in sheet.text(0)}))


def _id_column(table: Table, labels: list[int], hints: Hints) -> int | None:
    if hints.id_column is not None:
        return find_column(table.path, hints.id_column, table.names)
    if table.declared.sample_names is not None:
        return table.declared.sample_names
    candidates = [column for column in possible_ids(table, hints) if column not in labels]
    if named := [c for c in candidates if vocabulary.is_sample_name(table.names[c])]:
        return named[0]
    if (column := long.sample_column(table, candidates, labels[:1], hints)) is not None:
        return column
    distinct = next((column for column in candidates if _could_name_rows(table, column)), None)
    if distinct is None or is_row_counter(table.text(distinct)):
        long.check_is_wide(table, hints)
    elif _may_be_a_feature(table, distinct):
        if hints.feature_range is None:
            raise refusal(
                f"{table.path}: the numbers in {table.names[distinct]!r} may name the samples or "
                "may be a feature.",
                "Say which with {id_column} or {feature_range}.",
            )
        return None
    return distinct


def _may_be_a_feature(table: Table, column: int) -> bool:
    """Counts can be as distinct as names, but do not rise from row to row."""
    title, names = table.names[column], table.codes(column)[1]
    if not title.strip() or vocabulary.describes_samples(title) or not all(map(is_number, names)):
        return False
    return names != sorted(names, key=as_number)


def _could_name_rows(table: Table, column: int) -> bool:
    names = table.codes(column)[1]
    is_measured = any("." in name and not is_word(name) for name in names)
    return len(names) > _DISTINCT_SHARE * len(table) and not is_measured


def _number_rows(table: Table) -> int:
    """Add a column that names the samples by their rows, and return its place."""
    start = 1
    for number, piece in enumerate(table.pieces):
        names = pa.array([f"row {start + row}" for row in range(piece.num_rows)], pa.string())
        table.pieces[number] = piece.append_column("row", names)
        start += piece.num_rows
    table.names = [*table.names, ""]
    return len(table.names) - 1


def _with_label_rows(table: Table, hints: Hints) -> Labelled:
    path, names = table.path, table.text(0)
    hints.refuse(path, "its header names the samples, and a row labels them", "id_column", "values")
    labels = list(dict.fromkeys(find_column(path, name, names) for name in hints.variables))
    fields, headers = [table.row(row) for row in labels], possible_samples(table, hints)
    samples = [
        c for c, label in enumerate(fields[0]) if c and headers[c] and is_label(label, hints)
    ]
    if not samples:
        raise InputError(f"{path}, row {names[labels[0]]!r}: no sample has a label.")
    columns = [[row[column] for column in samples] for row in [table.names, *fields]]
    sheet = Table.of_columns(path, ["", *(names[row] for row in labels)], columns)
    sheet.marks = replace(table.marks, written=[])

    suspects = [row for row, field in enumerate(table.text(samples[0])) if not is_number(field)]
    text = {*labels, *(row for row in suspects[:_MOST_TEXT_ROWS] if _is_text(table, row, samples))}
    if hints.feature_range is None:
        near = feature_runs.near_an_edge(len(names), text)
        skipped = {row for row in near if vocabulary.is_sample_property(names[row])}
        skipped |= hints.ignored(names)
        totals = vocabulary.summaries(names)
        features = feature_runs.feature_positions(path, names, text, set(labels), skipped | totals)
        text = set(range(len(names))).difference(features, totals)
    return in_columns(table, _joined_to_itself(sheet), hints, about_samples=text)


def _is_text(table: Table, row: int, samples: list[int]) -> bool:
    fields = table.row(row)
    said = [fields[column] for column in samples]
    return any(map(is_word, said)) and not any(map(is_number, said))
