"""Tables with a row for each sample: which column names them, and which are features."""

from collections.abc import Collection

import numpy as np
import pandas as pd

from gpudiff.errors import InputError, shortened, some_of
from gpudiff.io import vocabulary
from gpudiff.io.hints import Hints
from gpudiff.io.layouts import feature_runs, long
from gpudiff.io.layouts.matrix_frame import as_frame, read_values
from gpudiff.io.name_matching import fold, positions_of
from gpudiff.io.parsing.table import Table

_TEXT_COLUMNS_TRIED = 10  # Matching names is slow, and they stand near the start.


def possible_ids(table: Table, hints: Hints) -> list[int]:
    """Columns that could name rows of samples, likeliest first."""
    given = [] if hints.id_column is None else positions_of(hints.id_column, table.names)
    if table.declared.sample_names is not None:
        return list(dict.fromkeys([*given, table.declared.sample_names]))
    columns = range(len(table.names))
    numbers, words = table.census(columns)
    named = [c for c in columns if vocabulary.is_sample_id(table.names[c])]
    named.sort(key=lambda column: not vocabulary.is_sample_name(table.names[column]))
    text = np.flatnonzero(words & ~numbers).tolist()[:_TEXT_COLUMNS_TRIED]
    # Row numbers match numbered samples, whatever the column of their names says.
    only_counts = named and not words[0] and vocabulary.is_row_number(table.names[0])
    ids = dict.fromkeys([*given, *named, *text, *([] if only_counts else [0])])
    return [c for c in ids if c in given or table.names[c] not in hints.variables]


def from_rows(
    table: Table, ids: int, labels: Collection[int], hints: Hints, sheet_names: Collection[str]
) -> pd.DataFrame:
    """The matrix of a table whose column ``ids`` names the samples. If they repeat, it is long."""
    path, declared, used = table.path, table.declared, {ids, *labels}
    if len(samples := table.codes(ids)[1]) < len(table):
        return long.from_long(table, ids, hints)
    hints.refuse(path, "it has a row for each sample, and a column for each feature", "values")
    names = _feature_names(table, hints)
    totals = vocabulary.summaries(names) - used
    skipped = hints.ignored(names) | totals

    stated = feature_runs.stated_range(path, names, hints)
    if stated is None and declared.values is not None:
        columns = sorted(set(declared.values) - skipped - used)
    else:
        numbers, words = table.census(range(len(names)))
        text = used.union(np.flatnonzero(words & ~numbers).tolist())
        if stated is not None:
            columns = sorted(set(stated) - text - skipped)
        else:
            known = set(map(fold, sheet_names))
            near = {c: names[c] for c in feature_runs.near_an_edge(len(names), text)}
            skipped |= {c for c, x in near.items() if fold(x) in known or _is_annotation(x, c)}
            columns = feature_runs.feature_positions(path, names, text, used, skipped)
    if not columns:
        raise InputError(f"{path} has no columns of features. Check that it is the matrix.")
    left_out = sorted(set(range(len(names))).difference(columns, used, totals))
    table.note_left_out("column", [names[column] for column in left_out], "annotation")
    table.note_left_out("column", [names[column] for column in sorted(totals)], "totals")
    features = [names[column] for column in columns]
    span = f"in the columns from {shortened(features[0])!r} to {shortened(features[-1])!r}"
    return as_frame(table, read_values(table, columns, samples).T, features, samples, span, hints)


def _is_annotation(name: str, column: int) -> bool:
    # Elsewhere than first, X1 or V1 is a feature.
    is_row_number = column == 0 and name in ("X", "Unnamed: 0", "...1")
    return not name.strip() or is_row_number or vocabulary.describes_samples(name)


def _feature_names(table: Table, hints: Hints) -> list[str]:
    """The header or, where a format has several, the one that the user chose."""
    rows = table.declared.header_rows
    if not rows:
        reason = "its samples are in rows, so its header names the features"
        hints.refuse(table.path, reason, "feature_column")
    if hints.feature_column is None:
        return table.names
    if not (found := positions_of(hints.feature_column, list(rows))):
        raise InputError(
            f"{table.path} has no row {hints.feature_column!r} to name its features. "
            f"Choose from {some_of(rows, 30)}."
        )
    chosen = dict(zip(table.declared.values or (), [*rows.values()][found[0]], strict=False))
    return [chosen.get(column) or name for column, name in enumerate(table.names)]
