"""Join the contrasts' tables into one, a column at a time, since it may have millions of rows."""

from collections.abc import Hashable, Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gpudiff._core.fdr import Floats, monotone
from gpudiff.study.contrasts import Contrast

_NAMES = {*Contrast._fields, "feature", "note", "pair", "pvalue_from"}
"""The columns that repeat a few values, and so are categorical."""


def categorical(codes: NDArray[np.integer], names: Iterable[Hashable]) -> "pd.Categorical[Any]":
    """Name some codes. A tuple is one name."""
    index = names if isinstance(names, pd.Index) else pd.Index([*names], tupleize_cols=False)
    return pd.Categorical.from_codes(codes, dtype=pd.CategoricalDtype(index), validate=False)


def join_tables(tables: Mapping[Contrast, pd.DataFrame]) -> pd.DataFrame:
    """Stack the tables, which are emptied, with the best rows first and q-values over them all.

    A table's own q-values become ``qvalue_within``. A screen's brings its own ``group`` column.
    """
    parts = [_columns(contrast, table) for contrast, table in tables.items()]
    names = [*max(parts, key=len)]
    for part in parts:
        if len(part) < len(names):  # A subset with two groups, beside one with more.
            part["pair"] = categorical(np.zeros(len(part["score"]), dtype=np.int8), [""])
    columns = {name: _stack(name, [part.pop(name) for part in parts]) for name in names}
    order = _best_first(columns["pvalue"], columns["score"], columns["null_median"])
    joined: dict[str, Any] = {}
    for name in [*columns]:
        if name == "qvalue":
            joined["qvalue"] = _qvalues(joined["pvalue"])
        joined["qvalue_within" if name == "qvalue" else name] = columns.pop(name).take(order)
    return pd.DataFrame(joined, copy=False)


def _columns(contrast: Contrast, table: pd.DataFrame) -> dict[str, Any]:
    """Take a table's columns out of it, behind those that name its contrast."""
    zeros = np.zeros(len(table), dtype=np.int8)
    named = contrast._asdict().items()
    columns = {column: categorical(zeros, [name]) for column, name in named if name is not None}
    return columns | {name: table.pop(name).values for name in [*table]}


def _stack(name: str, pieces: list[Any]) -> Any:
    if name not in _NAMES:
        return pieces[0] if len(pieces) == 1 else np.concatenate(pieces)
    coded = [
        (x.codes, x.categories) if isinstance(x, pd.Categorical) else pd.factorize(x)
        for x in pieces
    ]
    numbers: dict[Hashable, int] = {}
    renumbered = []
    for codes, names in coded:
        own = [numbers.setdefault(name, len(numbers)) for name in names.tolist()]
        renumbered.append(np.array([*own, -1], dtype=np.int32)[codes])
    return categorical(np.concatenate(renumbered), numbers)


def _best_first(pvalues: Floats, scores: Floats, null_medians: Floats) -> NDArray[np.intp]:
    """Order the rows by p-value, then by score over null median. Untested rows come last."""
    with np.errstate(all="ignore"):
        strength = np.where(np.isnan(null_medians), scores, scores / null_medians)
        strength = np.fmax(strength, 0).astype(np.float32)
    strength = strength.view(np.uint32) + ~np.isnan(scores)
    # One key sorts several times faster than two. Positive floats are ordered as their bits are.
    keys = pd.factorize(pvalues, sort=True)[0].view(np.uint64)
    keys <<= np.uint64(32)
    keys |= ~strength
    return np.argsort(keys, kind="stable")


def _qvalues(ordered: Floats) -> Floats:
    """Benjamini-Hochberg, for p-values that are already in order."""
    n_tested = int(np.searchsorted(ordered, np.nan))
    qvalues = ordered * n_tested
    qvalues[:n_tested] /= np.arange(1, n_tested + 1)
    qvalues[:n_tested] = monotone(qvalues[:n_tested])
    return qvalues
