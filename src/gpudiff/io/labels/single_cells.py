"""Label the cells of an AnnData, from its own ``obs`` or from a sheet."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from gpudiff.errors import counted, some_of
from gpudiff.io import formats
from gpudiff.io.formats.h5ad import with_features
from gpudiff.io.hints import Hints, refusal
from gpudiff.io.labels.from_sheet import Labelled
from gpudiff.io.labels.joining import join, no_names_in_common
from gpudiff.io.name_matching import check_unique, find_column
from gpudiff.io.parsing.table import Table


def read_cells(path: Path, hints: Hints) -> tuple[Any, list[str]]:
    """The AnnData, with its features named as asked, and the account of it."""
    data, notes = formats.read_cells(path, hints)
    # Only HTSeq's own, since the words that others use could be a gene's name.
    counters = data.var_names.str.match("__[a-z]")
    if counters.any():
        notes.append(f"Left out the read counters {some_of(data.var_names[counters], 8)}.")
        data = with_features(path, data, ~counters)
    if hints.feature_column is not None:
        names = data.var.iloc[:, find_column(path, hints.feature_column, list(data.var.columns))]
        is_named = names.notna() & (names.astype(str).str.strip() != "")
        data.var_names = pd.Index(np.where(is_named, names.astype(str), data.var_names))
    sizes = f"{counted(data.n_vars, 'feature')} and {counted(data.n_obs, 'sample')}"
    return data, [f"Read {path.name}: {sizes}.", *notes]


def label_cells(path: Path, sheet: Table | None, hints: Hints) -> Labelled:
    if sheet is None:
        hints.refuse(path, "its cells are named by obs_names, and there is no sheet", "id_column")
    data, notes = read_cells(path, hints)
    cells = list(data.obs_names)
    if sheet is None:
        own = _obs_sheet(path, data.obs, hints.variables)
        return Labelled(data, cells, own, list(range(len(cells))), notes)
    joined = join(sheet, cells, hints)
    rows = joined.rows(path, cells, hints)
    if not joined:
        raise no_names_in_common(path, f"the cells {some_of(cells)}", sheet)
    unused = {-1, *joined.spare(rows, hints)}
    check_unique(path, [cell for cell, row in zip(cells, rows, strict=True) if row not in unused])
    return Labelled(data, cells, sheet, rows, notes + joined.notes(path))


def store_in_obs(table: pd.DataFrame, obs: pd.DataFrame) -> None:
    """The analyses take an AnnData's variables from ``obs``. Its categories keep their order."""
    for name in table:
        if name in obs and obs[name].dtype == "category" and table[name].dtype == "category":
            order = {str(label): i for i, label in enumerate(obs[name].cat.categories)}
            labels = sorted(table[name].cat.categories, key=lambda label: order.get(label, 0))
            is_ordered = bool(obs[name].cat.ordered) and order.keys() >= set(labels)
            table[name] = table[name].cat.reorder_categories(labels, ordered=is_ordered)
        obs[name] = table[name].array


def _obs_sheet(path: Path, obs: pd.DataFrame, variables: Sequence[str]) -> Table:
    """The chosen ``obs`` columns, as a sample sheet."""
    if obs.columns.empty:
        raise refusal(f"{path} holds no labels.", "Give a sheet of its cells with {samples}.")
    columns = sorted({find_column(path, name, list(obs.columns)) for name in variables})
    chosen = [obs.index.to_series(), *(obs.iloc[:, column] for column in columns)]
    arrays = [pa.array(column.astype("string"), pa.string()) for column in chosen]
    names = ["obs_names", *obs.columns[columns]]
    return Table(path, names, [pa.table(arrays, names=names)])
