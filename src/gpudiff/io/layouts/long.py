"""Long tables, which have a row for each sample and feature."""

from itertools import combinations

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gpudiff._core import memory as limits
from gpudiff._core.notes import Wording
from gpudiff.errors import InputError, counted, some_of
from gpudiff.io import vocabulary
from gpudiff.io.hints import Hints, option
from gpudiff.io.layouts import feature_runs
from gpudiff.io.layouts.matrix_frame import as_frame, read_values
from gpudiff.io.name_matching import find_column, positions_of
from gpudiff.io.parsing.table import Table

Codes = NDArray[np.intp]

_MOST_MEASURES = 10  # columns of a long table, such as a value, its error and its limit
_LONG = "{path} is a long table, with a row for each sample and feature"
_NO_SAMPLES = Wording(
    "long_without_samples",
    _LONG + " ({features!r}), but no column is known to name the samples. Name it with {option}, "
    "or pivot the table to have a column for each sample.",
)
_MAY_BE_LONG = Wording(
    "may_be_long",
    "{path} may be a long table: no column names each row, and the text in {listed} repeats. If "
    "so, name its columns with {id_column} and {feature_column}, or pivot it. If each row is a "
    "sample, give the first and last feature with {feature_range}.",
)
_WHICH_VALUES = Wording(
    "long_which_values", _LONG + ". Name its column of values with {option}, from: {listed}."
)
_TWO_VALUES = Wording(
    "long_two_values",
    _LONG + ", but has two values for {feature!r} in the sample {sample!r}. Name a column that "
    "tells them apart with {features} or {samples}, or keep one of the rows.",
)
_REPEATED = Wording(
    "repeated_rows",
    "{path}: the sample {listed} is repeated. If each row is a sample, give each its own name. If "
    "this is a long table, with a row for each sample and feature, name its columns with "
    "{features} and {values}.",
)


def feature_column(table: Table, hints: Hints) -> int | None:
    """The column of features, if the table is long by its format, its headers or the user."""
    if hints.feature_column is not None:
        named = positions_of(hints.feature_column, table.names)[:1]
    elif table.declared.feature_names is not None:
        named = [table.declared.feature_names]
    else:
        named = [
            column
            for column, name in enumerate(table.names[:100])
            if _names_features(name, table) and name not in hints.variables
        ]
    if not named or table.declared.values is not None:
        return None
    numeric = _numeric_columns(table)
    repeats = (c for c in named if 1 < 2 * len(table.codes(c)[1]) <= len(table) + 1)
    column = next(repeats, None)
    measured = [c for c in numeric if c != column and not _is_annotation(table.names[c], hints)]
    is_told = hints.feature_column is not None or hints.values is not None or table.declared.format
    has_values = len(measured) == 1 or any(vocabulary.is_value(table.names[c]) for c in measured)
    return column if is_told or has_values else None


def check_is_wide(table: Table, hints: Hints) -> None:
    """With no sample names, a few numbers beside text that repeats may be a long table's."""
    numeric = _numeric_columns(table)
    measured = [column for column in numeric if not _is_annotation(table.names[column], hints)]
    if hints.feature_range is not None or not 0 < len(measured) <= _MOST_MEASURES:
        return
    told = (*hints.variables, *hints.ignore)
    text = [c for c, name in enumerate(table.names) if c not in numeric and name not in told]
    codes = {column: table.codes(column)[0] for column in text[:_MOST_MEASURES]}
    keys = {column: x for column, x in codes.items() if 2 <= x.max() + 1 <= len(table) / 2}
    crossed = any(pd.Index(a * len(table) + b).is_unique for a, b in combinations(keys.values(), 2))
    if crossed or (keys and len(measured) == 1):
        options = {key: option(key) for key in ("id_column", "feature_column", "feature_range")}
        listed = some_of(table.names[column] for column in keys)
        raise InputError(_MAY_BE_LONG(path=str(table.path), listed=listed, **options))


def without_samples(table: Table, features: int) -> InputError:
    names = {"path": str(table.path), "features": table.names[features]}
    return InputError(_NO_SAMPLES(**names, option=option("id_column")))


def repeated_samples(table: Table, names: list[str]) -> InputError:
    options = {"features": option("feature_column"), "values": option("values")}
    return InputError(_REPEATED(path=str(table.path), listed=some_of(names), **options))


def pivot(table: Table, ids: int, column: int, hints: Hints) -> pd.DataFrame:
    """The matrix of a table whose samples are named in ``ids``, and features in ``column``."""
    path = table.path
    hints.refuse(path, "it is a long table", "feature_range")
    features, names = table.codes(column, trimmed=True)
    _, unwanted = feature_runs.ignored(path, hints, table.names, names)
    unwanted = {*unwanted, *(i for i, x in enumerate(names) if vocabulary.is_read_counter(x))}
    if unwanted:
        table.note_left_out("feature", [names[i] for i in sorted(unwanted)], "totals or ignored")
        table.drop_rows(np.flatnonzero(np.isin(features, list(unwanted))))
        features, names = table.codes(column, trimmed=True)
    samples, sample_names = table.codes(ids)
    value = _value_column(table, {ids: samples, column: features}, hints)
    row_names = np.array(sample_names, dtype=object)[samples].tolist()
    values = read_values(table, [value], row_names)[:, 0]

    matrix, clash = _spread(values, features, samples)
    if clash is not None and (finer := _finer_key(table, features, samples)) is not None:
        names = [names[code] for code in features[np.unique(finer, return_index=True)[1]]]
        features = finer
        matrix, clash = _spread(values, features, samples)
    if clash is not None:
        place = {"feature": names[features[clash]][:60], "sample": row_names[clash]}
        options = {"features": option("feature_column"), "samples": option("id_column")}
        raise InputError(_TWO_VALUES(path=str(path), **place, **options))
    if n_absent := matrix.size - len(pd.unique(features * matrix.shape[1] + samples)):
        table.notes.append(
            f"{path.name} has no row for {counted(n_absent, 'pair')} of a sample and a feature. "
            "Those are missing, and not zero."
        )
    where = f"a long table of {table.names[value]!r}, named by {table.names[column]!r}"
    return as_frame(table, matrix, names, sample_names, where)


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


def _finer_key(table: Table, features: Codes, samples: Codes) -> Codes | None:
    """Features may share a name but not an ID, as one protein does on two of Olink's panels."""
    for column, name in enumerate(table.names):
        if name == "OlinkID" or vocabulary.is_feature_kind(name):
            codes = table.codes(column)[0]
            is_key = pd.Index(codes * (samples.max() + 1) + samples).is_unique
            if is_key and _follows(features, codes):
                return codes
    return None


def _value_column(table: Table, keys: dict[int, Codes], hints: Hints) -> int:
    if hints.values is not None:
        return find_column(table.path, hints.values, table.names)
    if len(usual := table.declared.usual(table.names)) == 1:
        return usual[0]
    # A number that is the same throughout a feature or a sample, such as a limit, describes it.
    varying = [
        column
        for column in _numeric_columns(table)
        if column not in keys
        and not _is_annotation(table.names[column], hints)
        and not any(_follows(table.codes(column)[0], key) for key in keys.values())
    ]
    if len(varying) != 1:
        listed = some_of((table.names[c] for c in varying or _numeric_columns(table)), 20)
        raise InputError(
            _WHICH_VALUES(path=str(table.path), listed=listed, option=option("values"))
        )
    return varying[0]


def _follows(codes: Codes, key: Codes) -> bool:
    """Whether rows with one key always have one code."""
    last = np.empty(key.max() + 1, np.intp)
    last[key] = codes
    return bool((last[key] == codes).all())


def _names_features(name: str, table: Table) -> bool:
    is_melted = name == "name" and "value" in table.names  # by tidyr's pivot_longer
    is_spectronauts = name.startswith("PG.Protein") or name == "PG.Genes"
    return is_melted or is_spectronauts or (vocabulary.is_feature_kind(name) and name != "name")


def _numeric_columns(table: Table) -> list[int]:
    return np.flatnonzero(table.census(range(len(table.names)))[0]).tolist()


def _is_annotation(name: str, hints: Hints) -> bool:
    return (
        name in (*hints.variables, *hints.ignore)
        or vocabulary.is_row_number(name)
        or vocabulary.is_sample_id(name)
        or vocabulary.is_sample_property(name)
    )
