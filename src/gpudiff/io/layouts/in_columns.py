"""Tables with samples in columns: which rows are features, and what they are called."""

from collections.abc import Collection
from itertools import takewhile

import pandas as pd

from gpudiff.errors import InputError, counted
from gpudiff.io import vocabulary
from gpudiff.io.hints import Hints
from gpudiff.io.layouts import feature_runs
from gpudiff.io.layouts.matrix_frame import as_frame, read_values
from gpudiff.io.name_matching import check_unique, find_column, fold, positions_of, words_of
from gpudiff.io.parsing.fields import MISSING_LABELS, is_row_counter
from gpudiff.io.parsing.table import Table

_DISTINCT_SHARE = 0.9  # of a column of numeric IDs, since a gene may have several rows


def possible_samples(table: Table, hints: Hints) -> list[str]:
    """The header, blank where a column cannot be a sample."""
    values = table.declared.values
    allowed = set(range(len(table.names)) if values is None else values)
    allowed -= hints.ignored(table.names)
    return [name if column in allowed else "" for column, name in enumerate(table.names)]


def sample_columns(table: Table, hints: Hints) -> list[int]:
    """With no sheet to say so, the samples are the numeric columns not known as annotation."""
    names = possible_samples(table, hints)
    if hints.values is not None:
        words = " ".join(words_of(hints.values))
        spelled = (" ".join(words_of(name)) for name in names)
        columns = [
            column
            for column, name in enumerate(spelled)
            if name.startswith(f"{words} ") or name.endswith(f" {words}")
        ]
    elif table.declared.values is not None:
        columns = [column for column, name in enumerate(names) if name]
    else:
        columns = table.declared.usual(names) or _numeric_columns(table, names, hints)
    if not columns:
        kind = "numbers" if hints.values is None else repr(hints.values)
        raise InputError(f"{table.path} has no columns of {kind}. Check that it is the matrix.")
    check_unique(table.path, [names[column] for column in columns])
    return columns


def _numeric_columns(table: Table, names: list[str], hints: Hints) -> list[int]:
    numbers, words = table.census(range(len(names)))
    naming = [0] if hints.feature_column is None else positions_of(hints.feature_column, names)
    return [
        column
        for column, name in enumerate(names)
        if (numbers[column] or not words[column])
        and not (vocabulary.is_feature_id(name) or vocabulary.is_feature_property(name))
        and column not in naming
        and name == table.names[column]
    ]


def from_columns(
    table: Table,
    samples: list[int],
    hints: Hints,
    why_not: str,
    about_samples: Collection[int] = (),
    sheet_names: Collection[str] = (),
) -> pd.DataFrame:
    """The matrix whose samples are the given columns. The rows ``about_samples`` are left out."""
    others = sorted(set(range(len(table.names))).difference(samples))
    if not table.names[-1].strip() and samples[0] == 0:
        raise InputError(
            f"{table.path}: the last column has no name, and the first is named as a sample. "
            "Move the header one field to the right."
        )
    ignored = hints.ignored(table.names)
    naming = [column for column in others if column not in ignored]
    column = _name_column(table, naming, hints)
    features = table.text(column)
    identifiers = [table.text(c) for c in naming if c != column and _identifies(table, c)]
    features = _with_gaps_filled(table, features, identifiers)

    annotating = {*hints.ignored(features), *about_samples}
    if (stated := feature_runs.stated_range(table.path, features, hints)) is not None:
        annotating |= {*range(stated.start), *range(stated.stop, len(features))}
    elif table.declared.values is None:
        annotating |= _about_samples_at_the_ends(features, sheet_names)
    totals = set(table.rows_matching(others, vocabulary.HTSEQ_COUNTER).tolist())
    totals = totals.union(*map(vocabulary.summaries, [features, *identifiers])) - annotating
    for rows, reason in (annotating, "annotation"), (totals, "totals"):
        table.note_left_out("row", [features[row] for row in sorted(rows)], reason)
    if unwanted := annotating | totals:
        table.drop_rows(list(unwanted))
        features = [name for row, name in enumerate(features) if row not in unwanted]
    table.note_left_out("column", [table.names[c] for c in others if c != column], why_not)

    values, title = read_values(table, samples, features), table.names[column].strip()
    where = f"named by {title!r}" if title else "in rows"
    return as_frame(table, values, features, [table.names[c] for c in samples], where, hints)


def _about_samples_at_the_ends(features: list[str], sheet_names: Collection[str]) -> set[int]:
    known = set(map(fold, sheet_names)) - {""}

    def describes(row: int) -> bool:
        return fold(features[row]) in known or vocabulary.is_sample_property(features[row])

    rows = range(len(features))
    return {*takewhile(describes, rows), *takewhile(describes, reversed(rows))}


def _identifies(table: Table, column: int) -> bool:
    name = table.names[column]
    if column == 0 and not vocabulary.is_feature_property(name):
        return not is_row_counter(table.text(0))
    return vocabulary.is_feature_id(name)


def _with_gaps_filled(table: Table, names: list[str], identifiers: list[list[str]]) -> list[str]:
    """A gene with no symbol goes by its ID. Where there is no ID, "NA" is taken for a name."""
    gaps = MISSING_LABELS | {"-", "---"} if identifiers else {""}
    rows = [row for row, name in enumerate(names) if name.strip() in gaps]
    for row in rows:
        known = (ids[row] for ids in identifiers if ids[row].strip() not in gaps)
        names[row] = next(known, names[row].strip() or f"row {row + 1}")
    if rows := [row for row in rows if names[row] not in gaps and names[row][:2] != "__"]:
        table.notes.append(
            f"Gave {counted(len(rows), 'feature')} with no name another ID, or else the number of "
            f"its row, such as {names[rows[0]]!r}."
        )
    return names


def _name_column(table: Table, columns: list[int], hints: Hints) -> int:
    """Of the columns that are not samples, the one that names the features."""
    if hints.feature_column is not None:
        if (column := find_column(table.path, hints.feature_column, table.names)) not in columns:
            hints.refuse(table.path, "that column is a sample, or is ignored", "feature_column")
        return column
    if table.declared.feature_names in columns:
        return table.declared.feature_names
    for column, has_words in zip(columns, table.census(columns)[1], strict=True):
        name = table.names[column]
        if vocabulary.is_feature_id(name) or (
            has_words and not vocabulary.is_feature_property(name)
        ):
            is_first_numeric = columns[0] == 0 != column and _could_name(table, 0)
            return 0 if is_first_numeric else column
    if columns[:1] != [0]:
        raise InputError(f"{table.path} has no column of feature names. Add one as its first.")
    return 0


def _could_name(table: Table, column: int) -> bool:
    """Whether a column of numbers may be identifiers, such as Entrez IDs."""
    fields = table.text(column)
    return (
        all(field.isdigit() for field in fields)
        and len(set(fields)) > _DISTINCT_SHARE * len(fields)
        and _identifies(table, column)
    )
