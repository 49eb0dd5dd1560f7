"""Join a matrix to its samples' labels, by name wherever there are names."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from gpudiff._core.notes import Wording
from gpudiff.backends import to_host
from gpudiff.errors import InputError, some_of
from gpudiff.study.design import Codes
from gpudiff.study.matrix import Matrix
from gpudiff.study.sources import anndata_matrix, array_matrix, frame_matrix, is_anndata

_UNJOINED = Wording(
    "unjoined",
    "data has no sample names, so the values of {arguments} were taken in their own order.",
    page="The matrix had no sample names, so the labels were taken in their own order.",
)


class Samples:
    """The sample axis of a user's matrix."""

    def __init__(self, data: Any, known: "pd.Index[Any] | None") -> None:
        if isinstance(data, pd.DataFrame) and known is not None and _samples_in_rows(data, known):
            data = data.T
        self.data = data
        self.named = isinstance(data, pd.DataFrame) or is_anndata(data)
        if self.named:
            self.names = data.obs_names if is_anndata(data) else data.columns
        else:
            self.data = array_matrix(data)
            self.names = self.data.samples
        self._unjoined: dict[str, pd.Index[Any]] = {}

    @property
    def notes(self) -> list[str]:
        """Say which of the variables so far had sample names, yet had to go by position."""
        return [_UNJOINED(arguments=", ".join(self._unjoined))] if self._unjoined else []

    def matrix(self, kept: Codes, layer: str | None) -> Matrix:
        if isinstance(self.data, pd.DataFrame):
            # A column that is left out may hold text, such as a description.
            numeric = all(dtype.kind in "biuf" for dtype in set(self.data.dtypes))
            if not numeric:
                return frame_matrix(self.data.iloc[:, kept])
            return frame_matrix(self.data).select(kept)
        return (anndata_matrix(self.data, layer) if self.named else self.data).select(kept)

    def variable(self, argument: str, values: Any) -> "pd.Series[Any]":
        """Return one value for each sample, or NaN where there is none."""
        if isinstance(values, str):
            values = self._obs_column(argument, values)
        elif isinstance(values, pd.Series | Mapping):
            values = self._join(argument, pd.Series(values))
        else:
            values = to_host(values) if hasattr(values, "device") else values
            if np.ndim(values) != 1:
                raise InputError(f"{argument} must be one column: a Series, or a flat list.")
            values = self._by_position(argument, pd.Series(values))
        return without_blanks(values.reset_index(drop=True))

    def codes(self, argument: str, values: Any, kept: Codes) -> Codes:
        """Number the distinct values among the kept samples, which must all have one."""
        return pd.factorize(self._complete(argument, values, kept))[0]

    def table(self, covariates: Any, kept: Codes) -> pd.DataFrame:
        """Return the kept samples' covariates."""
        names = [covariates] if isinstance(covariates, str) else covariates
        if isinstance(names, list | tuple) and all(isinstance(name, str) for name in names):
            columns = [(name, name) for name in names]
        elif isinstance(covariates, pd.DataFrame | pd.Series):
            columns = list(pd.DataFrame(covariates).items())
        else:
            columns = [(name, x.to_numpy()) for name, x in pd.DataFrame(covariates).items()]
        complete = [self._complete(f"covariate {str(name)!r}", x, kept) for name, x in columns]
        if not complete:
            return pd.DataFrame(np.zeros(len(kept)))
        return pd.concat(complete, axis=1, keys=[str(name) for name, _ in columns])

    def places_in(self, other: "Samples") -> Codes:
        """Find each sample in a second matrix, or -1."""
        if self.named and other.named:
            return _match(self.names, other.names, "other")
        if len(self.names) != len(other.names):
            raise InputError(
                f"data has {len(self.names)} samples and other has {len(other.names)}. "
                "Give both as DataFrames, so that samples can be joined by name."
            )
        return np.arange(len(self.names))

    def _complete(self, argument: str, values: Any, kept: Codes) -> "pd.Series[Any]":
        variable = self.variable(argument, values).iloc[kept]
        if variable.isna().any():
            lacking = some_of(self.names[kept][variable.isna().to_numpy()])
            raise InputError(
                f"{argument} has no value for sample {lacking}. "
                "Fill it in, or remove the sample's group label to leave it out."
            )
        return variable

    def _obs_column(self, argument: str, name: str) -> Any:
        if not is_anndata(self.data):
            raise InputError(
                f"{argument} was given by name, but only AnnData has obs columns. "
                f"Pass the values themselves, as in samples[{name!r}]."
            )
        if name not in self.data.obs.columns:
            choices = some_of(self.data.obs.columns, 30)
            raise InputError(f"{argument}: obs has no column {name!r}. It has: {choices}.")
        column = self.data.obs[name]
        # A lazily read AnnData keeps its columns on disk, as xarray's arrays.
        return column if isinstance(column, pd.Series) else pd.Series(column.variable.data[:])

    def _join(self, argument: str, values: "pd.Series[Any]") -> "pd.Series[Any]":
        if self.named:
            places = _match(self.names, values.index, argument)
            return values.iloc[places].where(places >= 0)
        if values.index.dtype.kind in "iu" and not values.index.is_monotonic_increasing:
            raise InputError(
                f"{argument} is a reordered Series, and data has no sample names to join it by. "
                "Give data as a DataFrame, or pass .to_numpy() to go by position."
            )
        values = self._by_position(argument, values)
        if not values.index.equals(pd.RangeIndex(len(values))):
            first, order = next(iter(self._unjoined.items()), (argument, values.index))
            if not _text(order).equals(_text(values.index)):
                raise InputError(
                    f"{first} and {argument} list different samples, or in different orders, and "
                    "data has no sample names to join them by. Give data as a DataFrame."
                )
            self._unjoined[argument] = values.index
        return values

    def _by_position(self, argument: str, values: "pd.Series[Any]") -> "pd.Series[Any]":
        if len(values) != len(self.names):
            axis = "rows" if is_anndata(self.data) else "columns"
            n_rows = len(self.data) if self.named else len(self.data.features)
            hint = " If samples are in rows, pass data.T." if len(values) == n_rows else ""
            raise InputError(
                f"{argument} has {len(values)} values, but data has {len(self.names)} samples "
                f"(its {axis}).{hint}"
            )
        return values


def without_blanks(values: "pd.Series[Any]") -> "pd.Series[Any]":
    blanks = [x for x in values.unique() if isinstance(x, str) and not x.strip()]
    return values.mask(values.isin(blanks)) if blanks else values


def _match(names: "pd.Index[Any]", known: "pd.Index[Any]", argument: str) -> Codes:
    """Find each name among the known ones, or -1. Compared as text, 7 matches "7"."""
    for owner, ours, theirs in (argument, known, names), ("data", names, known):
        if _meet_by_accident(ours, theirs):
            raise InputError(
                f"{owner} seems to number its samples from 0, as pandas does by default, and "
                f"{argument if owner == 'data' else 'data'} names them {some_of(theirs, 3)}. A "
                "join would move the labels. Index both by sample name, as in "
                "sheet.set_index('sample'), or pass .to_numpy() to go by position."
            )
    names, known = _text(names), _text(known)
    for owner, index in ("data", names), (argument, known):
        if len(repeated := index[index.duplicated() & index.isin(names) & index.isin(known)]):
            raise InputError(f"Sample {some_of(repeated.unique())} appears twice in {owner}.")
    first = np.flatnonzero(~known.duplicated())
    places = known[first].get_indexer(names)
    if not (places >= 0).any():
        raise InputError(
            f"{argument} matches no sample in data: it names {some_of(known, 3)}, and data has "
            f"{some_of(names, 3)}. Index it by sample name, or pass a list to go by position."
        )
    return np.where(places >= 0, first[places], -1)


def _meet_by_accident(counter: "pd.Index[Any]", names: "pd.Index[Any]") -> bool:
    """Whether row numbers from 0 would be taken for sample names, such as "1" to "40"."""
    meets_text = counter.dtype.kind in "iu" and names.dtype.kind not in "iu"
    from_zero = 0 in counter or "0" in counter
    if counter.name is not None or not (from_zero or meets_text):
        return False
    numbers, named = set(_text(counter)), set(_text(names))
    if "0" in named or named.isdisjoint(numbers) or not all(map(str.isdecimal, numbers)):
        return False
    if from_zero:
        return meets_text or not named <= numbers
    # A filter may have taken row 0. The numbers then still stop short of the names.
    return max(map(int, numbers)) < max(int(name) for name in named if name.isdecimal())


def _samples_in_rows(frame: pd.DataFrame, known: "pd.Index[Any]") -> bool:
    """Decide a DataFrame's orientation by which axis is more like the known samples."""
    names = set(_text(known))
    if names <= set(_text(frame.columns)) and (
        len(names) == frame.shape[1] or len(frame) > frame.shape[1]
    ):
        return False
    rows, columns = (
        len(axis & names) / max(1, len(axis | names))
        for axis in (set(_text(frame.index)), set(_text(frame.columns)))
    )
    if frame.index.dtype.kind in "iu" and known.equals(pd.RangeIndex(len(known))):
        # Row numbers match a default index by accident, so only a whole match counts.
        return rows == 1 and len(known) != frame.shape[1]
    return rows > columns


def _text(index: "pd.Index[Any]") -> "pd.Index[Any]":
    return pd.Index([str(name) for name in index.tolist()], dtype=object)
