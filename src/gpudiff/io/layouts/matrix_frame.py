"""What every layout ends in: a DataFrame with features in rows, and the account of it."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from gpudiff.errors import InputError, counted, some_of
from gpudiff.io.hints import Hints, refusal
from gpudiff.io.name_matching import positions_of
from gpudiff.io.parsing.table import Table

# A protein group can list thousands of members, which no console or spreadsheet can show.
_LONGEST_LIST, _LIST_SHOWN = 1000, 200
_COUNTED_AT_ONCE = 1 << 17  # values, so that counting the missing ones takes no memory to speak of


def read_values(table: Table, columns: Sequence[int], row_names: Sequence[str]) -> np.ndarray:
    """The columns' numbers, in which a format's "not quantified" is missing."""
    values, declared = table.numbers(columns, row_names), table.declared
    if all(declared.has_gaps_as_zeros(table.names[column]) for column in columns):
        zeros = values == 0
        values[zeros] = np.nan
        if count := int(np.count_nonzero(zeros)):
            table.notes.append(
                f"Read {counted(count, 'zero')} as missing, since {declared.format} writes 0 "
                "for 'not quantified'."
            )
    return values


def as_frame(
    table: Table,
    values: np.ndarray,
    features: list[str],
    samples: list[str],
    where: str,
    hints: Hints,
) -> pd.DataFrame:
    for name in hints.ignore:
        if not positions_of(name, table.left_out):
            raise refusal(
                f"{table.path} has no column or row named {name!r} to leave out.",
                "Correct {ignore}.",
            )
    if not features:
        raise InputError(f"{table.path} has no features. Check that it is the matrix.")
    if max(map(len, features)) > _LONGEST_LIST:
        features = _shorten_lists(table, features)
    frame = pd.DataFrame(
        values, pd.Index(features, dtype=object), pd.Index(samples, dtype=object), copy=False
    )
    summary = (
        f"Read {table.path.name}: {counted(len(features), 'feature')} ({where}) "
        f"and {counted(len(samples), 'sample')}"
    )
    blocks = np.array_split(values.ravel("K"), 1 + values.size // _COUNTED_AT_ONCE)
    if n_missing := sum(int(np.count_nonzero(np.isnan(block))) for block in blocks):
        summary += f", with {counted(n_missing, 'missing value')}"
    table.notes.insert(0, summary + ".")
    if not frame.index.is_unique:
        repeated = frame.index[frame.index.duplicated()].unique()
        table.notes.append(f"Kept every row of the repeated features {some_of(repeated)}.")
    return frame


def _shorten_lists(table: Table, features: list[str]) -> list[str]:
    short = {}
    for name in features:
        if len(name) > _LONGEST_LIST and ";" in name:
            shown = name[:_LIST_SHOWN].rsplit(";", 1)[0]
            short[name] = f"{shown};... ({name[len(shown) :].count(';'):,} more)"
    if short:
        table.notes.append(
            f"Shortened {counted(len(short), 'feature name')} of over {_LONGEST_LIST:,} "
            "characters to the first members."
        )
    return [short.get(name, name) for name in features]
