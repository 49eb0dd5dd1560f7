"""The public readers: files in, a matrix and its samples' variables out."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from gpudiff.io import formats
from gpudiff.io.formats import cls
from gpudiff.io.hints import Hints, refusal
from gpudiff.io.labels import label, open_labelled, open_unlabelled, single_cells, variables
from gpudiff.io.labels.from_sheet import Labelled
from gpudiff.io.name_matching import find_column
from gpudiff.study.design import REST


@dataclass(frozen=True)
class Dataset:
    """A matrix joined to its sample sheet.

    Attributes
    ----------
    data : DataFrame or AnnData
        A DataFrame has features in rows. An AnnData's ``obs`` also holds ``samples``.
    samples : DataFrame
        The columns that were asked for, with one row for each sample of ``data``.
    group : str
        The name of the groups' column in ``samples``.
    other : DataFrame, AnnData or None
        The second matrix, with its samples named as in ``data``.
    notes : list of str
        What was read, what was left out and why.
    """

    data: Any
    samples: pd.DataFrame
    group: str
    other: Any
    notes: list[str]

    @property
    def groups(self) -> "pd.Series[Any]":
        """Each sample's group."""
        return self.samples[self.group]


def read_dataset(
    matrix: str | PathLike[str],
    samples: str | PathLike[str] | None = None,
    *,
    group: str | None = None,
    compare: Sequence[str] = (),
    reference: str | None = None,
    trend: bool = False,
    labels: Sequence[str] = (),
    covariates: Sequence[str] = (),
    other: str | PathLike[str] | None = None,
    samples_in: str | None = None,
    id_column: str | None = None,
    feature_column: str | None = None,
    feature_range: Sequence[str] | None = None,
    values: str | None = None,
    modality: str | None = None,
    decimal: str | None = None,
    ignore: Sequence[str] = (),
    worksheet: str | None = None,
) -> Dataset:
    """Read a matrix and join it to its samples' labels by name.

    Parameters
    ----------
    matrix : path
        A table (TSV, CSV, Excel, Parquet, GCT or ADAT), AnnData, MuData or a 10x matrix.
    samples : path, optional
        A sample sheet or a CLS file. Without one, the labels come from the matrix's own file.
    group : str
        The column that holds the groups. A CLS file needs none.
    compare : sequence of str
        The groups that will be compared. They must exist, and only their spelling is checked.
    reference : str, optional
        The group that the others will be tested against. A named group may be called NA.
    trend : bool
        Read the groups as numbers, where they are numbers and `compare` is empty.
    labels : sequence of str
        More columns to read as labels, such as strata and units.
    covariates : sequence of str
        More columns to read, as numbers where they hold numbers.
    other : path, optional
        A second matrix on the same samples.
    samples_in : {"rows", "columns"}, optional
        Needed only where the names fit either way.
    id_column : str, optional
        The sheet's column of sample names. By default, the one whose values match the matrix.
    feature_column : str, optional
        The matrix's column of feature names, or an AnnData's ``var`` column.
    feature_range : (str, str), optional
        The first and last feature, where numbers that describe the samples stand beside them.
    values : str, optional
        A long table's column of values, or the words that mark one kind of column, as "iBAQ".
    modality : str, optional
        The 10x feature type or the MuData modality. By default, the genes.
    decimal : {".", ","}, optional
        The decimal mark. The other mark then groups thousands.
    ignore : sequence of str
        Columns or rows to leave out.
    worksheet : str, optional
        The matrix's worksheet in a workbook.

    Returns
    -------
    Dataset

    Raises
    ------
    InputError
        If a file is damaged or could be read in two ways.
    """
    path, sheet_path = Path(matrix), None if samples is None else Path(samples)
    if group is None and sheet_path is not None and cls.is_cls(sheet_path):
        group = cls.GROUP
    if group is None:
        raise refusal("Name the column that holds the groups,", "with {group}.")
    named = [*[reference] * (reference not in (None, REST)), *compare]
    hints = Hints(
        [group, *labels, *covariates],
        named=list(map(str, named)),
        compared=list(map(str, named)) if len(compare) else (),
        id_column=id_column,
        decimal=decimal,
    )
    of_first = replace(
        hints,
        samples_in=samples_in,
        feature_column=feature_column,
        feature_range=feature_range,
        values=values,
        modality=modality,
        ignore=ignore,
        worksheet=worksheet,
    )
    first = open_labelled(path, sheet_path, of_first)
    pa.default_memory_pool().release_unused()  # Hand the parsed fields' memory to the analysis.
    numeric = {*covariates} - {group, *labels} | ({group} if trend and not len(compare) else set())
    table, notes = _variables(first, hints, numeric)
    if not isinstance(first.data, pd.DataFrame):
        single_cells.store_in_obs(table, first.data.obs)
    notes += variables.describe_groups(first.sheet, table[group], hints)

    if other is None:
        return Dataset(first.data, table, group, None, notes)
    second = label(Path(other), first.sheet, hints)
    _name_samples_alike(second, first)
    return Dataset(first.data, table, group, second.data, notes + second.notes)


def read_matrix(
    path: str | PathLike[str],
    *,
    feature_column: str | None = None,
    values: str | None = None,
    modality: str | None = None,
    decimal: str | None = None,
    ignore: Sequence[str] = (),
    worksheet: str | None = None,
) -> Any:
    """Read a matrix without its labels. A plain table must have features in rows, or be long.

    The samples are the numeric columns that are not known as annotation, and a warning lists what
    was left out. `read_dataset` is surer, since its sample sheet says which columns are samples.

    Parameters
    ----------
    path : path
        Any format that `read_dataset` takes.
    feature_column : str, optional
        The column of feature names.
    values, modality, decimal : str, optional
        As in `read_dataset`.
    ignore : sequence of str
        More numeric columns that are not samples.
    worksheet : str, optional
        The worksheet in a workbook.

    Returns
    -------
    DataFrame, or AnnData for AnnData, MuData and 10x
    """
    path = Path(path)
    hints = Hints(
        feature_column=feature_column,
        values=values,
        modality=modality,
        decimal=decimal,
        ignore=ignore,
        worksheet=worksheet,
    )
    is_cells = formats.is_single_cell(path)
    data, notes = single_cells.read_cells(path, hints) if is_cells else open_unlabelled(path, hints)
    if notes[1:]:
        warnings.warn(" ".join(notes[1:]), stacklevel=2)
    return data


def _variables(read: Labelled, hints: Hints, numeric: set[str]) -> tuple[pd.DataFrame, list[str]]:
    """Each sample's variables. Those named in ``numeric`` are numbers if they hold numbers."""
    sheet, notes = read.sheet, read.notes + read.sheet.notes
    table = pd.DataFrame(index=pd.Index(read.samples, dtype=object))
    for name in dict.fromkeys(hints.variables):
        place = sheet, find_column(sheet.path, name, sheet.names), read.rows
        is_group = name == hints.variables[0]
        numbers = variables.read_numbers(*place, read.samples, hints) if name in numeric else None
        if numbers is None:
            table[name], changes = variables.read_labels(*place, hints if is_group else None)
            notes += changes
        else:
            table[name] = numbers
        if name in numeric and not is_group:
            kind = (
                "is numeric" if numbers is not None else f"has {table[name].nunique()} categories"
            )
            notes.append(f"The covariate {name!r} {kind}.")
    return table, notes


def _name_samples_alike(second: Labelled, first: Labelled) -> None:
    """Two matrices may spell a sample differently, or match different columns of the sheet."""
    name_of = {row: name for row, name in zip(first.rows, first.samples, strict=True) if row >= 0}
    taken = set(first.samples)
    names = [
        name_of.get(row, f"{name} (second matrix)" if name in taken else name)
        for row, name in zip(second.rows, second.samples, strict=True)
    ]
    setattr(second.data, "columns" if isinstance(second.data, pd.DataFrame) else "obs_names", names)
