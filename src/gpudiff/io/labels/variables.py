"""Turn a sample sheet's columns into groups, strata, units and covariates."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from gpudiff.errors import InputError, counted, some_of
from gpudiff.io.hints import Hints, refusal
from gpudiff.io.name_matching import fold, tidy
from gpudiff.io.parsing.decimal_marks import Marks
from gpudiff.io.parsing.fields import MISSING_LABELS, MISSING_VALUES, as_number, is_number
from gpudiff.io.parsing.table import Table

_GROUPS_LISTED, _NOTES_SHOWN = 20, 5


def is_label(field: str, hints: Hints) -> bool:
    """NA is no label, unless the user has named it as a group."""
    label = tidy(field)
    return label not in MISSING_LABELS or (label in hints.named and label != "")


def is_used(field: str, hints: Hints) -> bool:
    return tidy(field) in hints.compared if hints.compared else is_label(field, hints)


def read_labels(
    sheet: Table, column: int, rows: Sequence[int], groups: Hints | None = None
) -> tuple[pd.Categorical, list[str]]:
    """The labels in the given rows (-1 for none), and notes on what was changed.

    ``groups`` is given for the groups' own column.
    """
    hints = groups or Hints()
    written = pd.Categorical(_fields(sheet, column, rows))
    tidied = {field: tidy(field) for field in written.categories}
    labels = sorted({label for label in tidied.values() if is_label(label, hints)})
    if all(is_number(label) for label in labels):
        labels.sort(key=as_number)
    code_of = {label: code for code, label in enumerate(labels)}
    place = f"{sheet.path}, column {sheet.names[column]!r}"
    _check_spellings(place, labels, groups)
    if unknown := [label for label in hints.named if label not in code_of]:
        raise InputError(f"{place} has no group {unknown[0]!r}. Choose from {some_of(labels, 50)}.")

    notes = [
        f"Read the label {field!r} as {label!r}."
        for field, label in tidied.items()
        if field != label and label in code_of
    ]
    codes = np.array([code_of.get(label, -1) for label in tidied.values()], dtype=np.intp)
    categories = pd.Index(labels, dtype=object)
    return pd.Categorical.from_codes(codes[written.codes], categories), notes[:_NOTES_SHOWN]


def _check_spellings(place: str, labels: list[str], groups: Hints | None) -> None:
    """Tumor and tumor are one group, but AA and Aa are two, so neither is assumed."""
    spellings = defaultdict(list)
    for label in labels:
        spellings[fold(label).rstrip(".")].append(label)
    for alike in (alike for alike in spellings.values() if alike[1:]):
        fault = f"{place}: the labels {some_of(alike)} look like spellings of one label."
        fault += " Spell them the same or, if they are different,"
        if groups is None:
            raise InputError(f"{fault} less alike.")
        if not groups.compared or len(set(alike).intersection(groups.compared)) == 1:
            raise refusal(fault, "name each with {compare}.")


def read_numbers(
    sheet: Table, column: int, rows: Sequence[int], samples: Sequence[str], hints: Hints
) -> np.ndarray | None:
    """A column of mostly numbers is numeric, so one stray word cannot make ages categories."""
    fields = _fields(sheet, column, rows).tolist()
    filled = [field for field in dict.fromkeys(fields) if field.strip() not in MISSING_VALUES]
    if 2 * sum(map(is_number, filled)) <= len(filled):
        return None
    used = Table.of_columns(sheet.path, [sheet.names[column], "sample"], [fields, samples])
    # A sheet is often typed apart from its matrix, so its own fields outrank a stated mark.
    decimal = Marks.of_fields(filled, ";", None).decimal
    marks = Marks(decimal, is_unusual=decimal != sheet.marks.decimal or sheet.marks.is_unusual)
    if hints.decimal is not None and not any(map(marks.settles, filled)):
        marks = Marks(hints.decimal, is_stated=True)
    used.marks = replace(marks, written=[[field] for field in filled])
    return used.numbers([0], samples)[:, 0]


def describe_groups(sheet: Table, groups: "pd.Series[Any]", hints: Hints) -> list[str]:
    sizes = groups.value_counts(sort=False)
    if sizes.empty:
        raise InputError(
            f"{sheet.path}, column {groups.name!r}: no sample of the matrix has a label."
        )
    if groups.dtype != "category":
        notes = [f"{groups.name!r} runs from {groups.min():g} to {groups.max():g}."]
    else:
        used = list(dict.fromkeys(hints.compared or [*hints.named, *sizes.index]))
        listed = ", ".join(f"{label!r} ({sizes[label]:,})" for label in used[:_GROUPS_LISTED])
        more = f", and {len(used) - _GROUPS_LISTED:,} more" * (len(used) > _GROUPS_LISTED)
        notes = [f"Groups in {groups.name!r}: {listed}{more}."]
        if n_others := sizes.drop(used).sum():
            count, others = counted(n_others, "sample"), some_of(sizes.index.drop(used))
            notes.append(f"Left out {count} with a group that was not compared: {others}.")
    if len(unlabelled := groups.index[groups.isna()]):
        count = counted(len(unlabelled), "sample")
        notes.append(f"Left out {count} with no label: {some_of(unlabelled)}.")
    return notes


def _fields(sheet: Table, column: int, rows: Sequence[int]) -> np.ndarray:
    return np.array([*sheet.text(column), ""], dtype=object)[list(rows)]
