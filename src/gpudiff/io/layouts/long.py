"""Long tables, which have a row for each sample and feature."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gpudiff._core import memory as limits
from gpudiff.errors import counted, some_of
from gpudiff.io import vocabulary
from gpudiff.io.hints import Hints, refusal
from gpudiff.io.layouts.matrix_frame import as_frame, read_values
from gpudiff.io.name_matching import find_column
from gpudiff.io.parsing.table import Table

Codes = NDArray[np.intp]

_MOST_COLUMNS = 100  # of a long table that is known by its shape alone
_MOST_MEASURES = 10  # of its numeric columns, such as a value, its error and its limit
_LONG = "a long table, with a row for each sample and feature"


def feature_column(table: Table, ids: int, hints: Hints) -> int | None:
    """The column of features, if the table is long by its format, its shape or the user's word.

    By its shape, it has one column of values, and a column of features that either has a usual
    header or, together with the samples in ``ids``, tells every row apart.
    """
    if table.declared.values is not None:
        return None
    if hints.feature_column is not None:
        return find_column(table.path, hints.feature_column, table.names)
    if table.declared.feature_names is not None:
        return table.declared.feature_names
    if len(table.names) > _MOST_COLUMNS or not _repeats(samples := table.codes(ids)[0]):
        return None
    numeric = _numeric_columns(table)
    headed = [c for c, name in enumerate(table.names) if vocabulary.is_feature_kind(name)]
    text = [c for c in range(len(table.names)) if c not in numeric]
    for column in dict.fromkeys([*headed, *text]):
        if column == ids or _is_annotation(table.names[column], hints):
            continue
        features = table.codes(column)[0]
        if _repeats(features) and (column in headed or _tell_rows_apart(samples, features)):
            measures = _measures(table, {ids: samples, column: features}, hints)
            if hints.values is not None or _hold_values(table, measures):
                return column
    return None


def sample_column(
    table: Table, candidates: Sequence[int], labels: Sequence[int], hints: Hints
) -> int | None:
    """If the table is long, the finest of these columns whose names each have one label."""
    if len(table.names) > _MOST_COLUMNS:
        return None
    codes = {column: table.codes(column)[0] for column in [*candidates, *labels]}
    fitting = [
        column
        for column in candidates
        if _repeats(codes[column]) and all(_follows(codes[x], codes[column]) for x in labels)
    ]
    fitting.sort(key=lambda column: -codes[column].max())
    return next((c for c in fitting if feature_column(table, c, hints) not in (None, c)), None)


def check_is_wide(table: Table, hints: Hints) -> None:
    """With no sample names, a few numbers beside text that repeats may be a long table's."""
    numeric = _numeric_columns(table)
    measures = [column for column in numeric if not _is_annotation(table.names[column], hints)]
    if hints.feature_range is not None or not 0 < len(measures) <= _MOST_MEASURES:
        return
    told = (*hints.variables, *hints.ignore)
    text = [c for c, name in enumerate(table.names) if c not in numeric and name not in told]
    keys = {c: codes for c in text[:_MOST_COLUMNS] if _repeats(codes := table.codes(c)[0])}
    is_crossed = any(_tell_rows_apart(*pair) for pair in combinations(keys.values(), 2))
    if is_crossed or (keys and _hold_values(table, measures)):
        raise refusal(
            f"{table.path} seems to be {_LONG}: no column names each row, and the text in "
            f"{some_of(table.names[column] for column in keys)} repeats.",
            "Name its columns with {id_column} and {feature_column}, or pivot it to have a column "
            "for each sample. If each row is a sample, give {feature_range}.",
        )


def from_long(table: Table, ids: int, hints: Hints) -> pd.DataFrame:
    """The matrix of a table whose samples, named in ``ids``, repeat."""
    path = table.path
    if (column := feature_column(table, ids, hints)) is None:
        samples, names = table.codes(ids)
        listed = some_of(names[code] for code in np.flatnonzero(np.bincount(samples) > 1))
        raise refusal(
            f"{path}: the sample {listed} is repeated. If each row is a sample, give each its own "
            f"name. If this is {_LONG},",
            "name its columns with {feature_column} and {values}.",
        )
    hints.refuse(path, "it is a long table", "feature_range")
    _leave_out_unwanted(table, column, hints)
    features, names = table.codes(column)
    samples, sample_names = table.codes(ids)
    value = _value_column(table, {ids: samples, column: features}, hints)
    ignored = hints.ignored(table.names) - {ids, column, value}
    table.note_left_out("column", [table.names[c] for c in sorted(ignored)], "ignored")
    row_names = np.array(sample_names, dtype=object)[samples].tolist()
    values = read_values(table, [value], row_names)[:, 0]

    matrix, clash = _spread(values, features, samples)
    if (clash is not None or "" in names) and (finer := _finer_key(table, column, samples)):
        coarse, (features, finer_names) = features, finer
        firsts = np.unique(features, return_index=True)[1]
        names = [names[x] or name for x, name in zip(coarse[firsts], finer_names, strict=True)]
        matrix, clash = _spread(values, features, samples)
    if clash is not None:
        raise refusal(
            f"{path} is {_LONG}, but has two values for {some_of([names[features[clash]]])} in "
            f"the sample {row_names[clash]!r}.",
            "Name a column that tells them apart with {feature_column} or {id_column}, or keep one "
            "of the rows.",
        )
    if n_absent := matrix.size - len(pd.unique(features * matrix.shape[1] + samples)):
        table.notes.append(
            f"{path.name} has no row for {counted(n_absent, 'pair')} of a sample and a feature. "
            "Those are missing, and not zero."
        )
    where = f"a long table of {table.names[value]!r}, named by {table.names[column]!r}"
    return as_frame(table, matrix, names, sample_names, where, hints)


def _leave_out_unwanted(table: Table, column: int, hints: Hints) -> None:
    counters = table.rows_matching(range(len(table.names)), vocabulary.HTSEQ_COUNTER)
    features, names = table.codes(column)
    unwanted = hints.ignored(names) | vocabulary.read_counters(names)
    rows = np.union1d(counters, np.flatnonzero(np.isin(features, list(unwanted))))
    left_out = [names[code] for code in np.unique(features[rows])]
    table.note_left_out("feature", left_out, "read counters, or ignored")
    table.drop_rows(rows)


def _spread(values: np.ndarray, features: Codes, samples: Codes) -> tuple[np.ndarray, int | None]:
    """The matrix, and a row whose value another row contradicts."""
    shape = int(features.max()) + 1, int(samples.max()) + 1
    what = f"A matrix of {shape[0]:,} features and {shape[1]:,} samples"
    limits.check_fits(8 * shape[0] * shape[1], what, "Check the columns that name them.")
    matrix = np.full(shape, np.nan)
    known = np.flatnonzero(~np.isnan(values))
    matrix[features[known], samples[known]] = values[known]
    clashes = known[matrix[features[known], samples[known]] != values[known]]
    return matrix, int(clashes[0]) if len(clashes) else None


def _finer_key(table: Table, column: int, samples: Codes) -> tuple[Codes, list[str]] | None:
    """Features may share a name but not an ID, as one protein does on two of Olink's panels."""
    features = table.codes(column)[0]
    for other, name in enumerate(table.names):
        if other != column and vocabulary.is_feature_kind(name):
            codes, ids = table.codes(other)
            if _tell_rows_apart(samples, codes) and _follows(features, codes):
                return codes, ids
    return None


def _value_column(table: Table, keys: dict[int, Codes], hints: Hints) -> int:
    if hints.values is not None:
        return find_column(table.path, hints.values, table.names)
    fitting = table.declared.usual(table.names) or _measures(table, keys, hints)
    if len(fitting) != 1:
        listed = some_of((table.names[c] for c in fitting or _numeric_columns(table)), 20)
        fault = f"{table.path} is {_LONG}, and its values may be in {listed}."
        raise refusal(fault, "Name one with {values}.")
    return fitting[0]


def _measures(table: Table, keys: dict[int, Codes], hints: Hints) -> list[int]:
    """A number that is the same throughout a feature or a sample, such as a limit, describes it."""
    numeric = [
        column
        for column in _numeric_columns(table)
        if column not in keys and not _is_key_or_label(table.names[column], hints)
    ]
    if len(numeric) == 1:
        return numeric
    codes = ((column, table.codes(column)[0]) for column in numeric)
    varying = [c for c, x in codes if not any(_follows(x, key) for key in keys.values())]
    return [c for c in varying if not vocabulary.is_sample_property(table.names[c])] or varying


def _hold_values(table: Table, measures: list[int]) -> bool:
    return len(measures) == 1 or any(vocabulary.is_value(table.names[c]) for c in measures)


def _repeats(codes: Codes) -> bool:
    """Whether there are several names, and they come twice or more on average."""
    return bool(2 <= codes.max() + 1 <= (len(codes) + 1) / 2)


def _tell_rows_apart(first: Codes, second: Codes) -> bool:
    return pd.Index(first * (second.max() + 1) + second).is_unique


def _follows(codes: Codes, key: Codes) -> bool:
    """Whether rows with one key always have one code."""
    last = np.empty(key.max() + 1, np.intp)
    last[key] = codes
    return bool((last[key] == codes).all())


def _numeric_columns(table: Table) -> list[int]:
    return np.flatnonzero(table.census(range(len(table.names)))[0]).tolist()


def _is_key_or_label(name: str, hints: Hints) -> bool:
    is_told = name in hints.variables or bool(hints.ignored([name]))
    return is_told or vocabulary.is_row_number(name) or vocabulary.is_sample_id(name)


def _is_annotation(name: str, hints: Hints) -> bool:
    return _is_key_or_label(name, hints) or vocabulary.is_sample_property(name)
