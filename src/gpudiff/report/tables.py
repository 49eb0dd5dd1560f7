"""A DataFrame as a page's table: columns for its script, and the first rows as text."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from gpudiff.plots.names import shorten, shorten_all
from gpudiff.report.packing import rounded
from gpudiff.study.contrasts import Contrast
from gpudiff.study.groups import MAX_GROUPS

PAGE_ROWS = 12
MOST_ROWS = 80_000
"""More than a genome's genes, and about 4 MB."""
_MOST_LETTERS = 8_000_000
_SHOWN_LETTERS = 200
_NAMES = "feature", "feature_a", "feature_b", "module", "gene_set"
_GROUPS = "subset", "group", "pair"
_LISTS = "genes", "leading_genes", "members"
_FILTERS = "subset", "group", "change", "kind", "pair", "direction"
_CORRELATIONS = [f"r_{group}" for group in range(1, MAX_GROUPS + 1)]
_FRACTIONS = "location", "spread", "shape", "detected_1", "detected_2", "stability", *_CORRELATIONS
_DECIMALS = dict.fromkeys(_FRACTIONS, 2) | {"posterior": 3}
_DETAILS = {"null_median", "pvalue_from", "note", "pair", "genes", "leading_genes"}
_DETAILS |= {f"{name}_{side}" for name in ("n", "mean", "detected") for side in (1, 2)}
_WIDEST_PRINT_EMS = 85
"""A wider table would print smaller than 6 points."""
_LETTER_EMS, _PADDING_EMS, _NUMBER_LETTERS, _WRAPPED_LETTERS = 0.66, 0.7, 8, 14


@dataclass(frozen=True)
class PageTable:
    """The rows of a table that a page holds."""

    noun: str
    """What a row is."""
    frame: pd.DataFrame
    n_rows: int
    """The length of the whole table."""
    alpha: float
    hidden: Collection[str] = ()
    """Columns that are only saved."""
    absent: Mapping[str, list[str]] = field(default_factory=dict)
    """For each reason, the names that a search should explain by it."""
    left_off: str = ""
    """What a search adds if a name that it finds may have more rows than the page holds."""

    @cached_property
    def shown(self) -> list[str]:
        """The columns that hold anything."""
        columns = self.frame.drop(columns=list(self.hidden)).items()
        return [str(name) for name, x in columns if (x.notna() & (x != "")).any()]

    @cached_property
    def called(self) -> list[bool] | None:
        if "qvalue" not in self.frame or self.frame["qvalue"].isna().all():
            return None
        return (self.frame["qvalue"] <= self.alpha).tolist()

    def is_number(self, column: str) -> bool:
        # A feature's name may be a number, such as a mass, and must not be rounded.
        return self.frame[column].dtype.kind in "iuf" and column not in (*_NAMES, *_FILTERS)

    def first_rows(self, count: int = PAGE_ROWS) -> list[tuple[str, ...]]:
        """Write the head as text, for viewers that run no scripts."""
        head, columns = self.frame.head(count), []
        for name in self.shown:
            present = zip(head[name].tolist(), head[name].notna().tolist(), strict=True)
            columns.append([self._write(name, value) if known else "" for value, known in present])
        return list(zip(*columns, strict=True))

    @cached_property
    def printed(self) -> list[list[str]]:
        """The columns of each printed table. A wide one continues in a second, behind its names."""
        details = [name for name in self.shown if name in _DETAILS]
        if self._ems(self.shown) <= _WIDEST_PRINT_EMS or not details:
            return [self.shown]
        keys = [name for name in self.shown if name in (*Contrast._fields, *_NAMES)]
        return [[name for name in self.shown if name not in details], keys + details]

    @property
    def ems(self) -> float:
        """The width that print must fit, in units of the font's size."""
        return max(map(self._ems, self.printed))

    def _ems(self, columns: list[str]) -> float:
        letters = sum(max(self._letters(x), *map(len, x.split("_"))) for x in columns)
        return round(_LETTER_EMS * letters + _PADDING_EMS * len(columns), 1)

    def _letters(self, name: str) -> int:
        """The length of a column's longest field, since a reader may sort any row to the top."""
        values = self.frame[name].dropna()
        if values.dtype.kind == "f" and self.is_number(name):
            return _DECIMALS[name] + len("-0.") if name in _DECIMALS else _NUMBER_LETTERS
        return min(max(len(str(value)) for value in values.unique()), _WRAPPED_LETTERS)

    def data(self) -> dict[str, Any]:
        """What `scripts/table.js` reads."""
        return {
            "noun": self.noun,
            "length": len(self.frame),
            "pageRows": PAGE_ROWS,
            "printed": [[name in names for name in self.shown] for names in self.printed],
            "columns": [self._column(name) for name in self.frame],
            "called": None if self.called is None else np.array(self.called, np.uint8),
            "absent": list(self.absent.items()),
            "leftOff": self.left_off,
        }

    def _write(self, column: str, value: Any) -> str:
        if not self.is_number(column):
            return shorten(value, _SHOWN_LETTERS)
        if column in _DECIMALS:
            return f"{value:z.{_DECIMALS[column]}f}"
        whole = abs(value) < 1e7 and (abs(value) > 999 or value % 1 == 0)
        return f"{value:.0f}" if whole else f"{value:#.3g}".removesuffix(".")

    def _column(self, name: Any) -> dict[str, Any]:
        values, column = self.frame[name], {"name": name, "shown": name in self.shown}
        if self.is_number(name):
            numbers = values.to_numpy(np.float64, na_value=np.nan)
            numbers = rounded(numbers) if values.dtype.kind == "f" else numbers
            return column | {"values": numbers, "decimals": _DECIMALS.get(name)}
        codes, levels = pd.factorize(values.astype(object))
        roles = {"names": _NAMES, "list": _LISTS, "filter": _FILTERS}
        role = next((role for role, names in roles.items() if name in names), None)
        if name in _GROUPS:
            column["short"] = _short_groups(levels)
        return column | {"codes": codes.astype(np.int32), "levels": texts(levels), "role": role}


def page_table(noun: str, table: pd.DataFrame, alpha: float, **options: Any) -> PageTable:
    """Keep the first rows of a table, and fewer if their text is very long."""
    head = table.head(MOST_ROWS)
    letters = np.zeros(len(head))
    for name in head.columns.intersection([*_NAMES, *_LISTS]):
        letters += head[name].astype(str).str.len().to_numpy() * ~head[name].duplicated().to_numpy()
    head = head.head(int(np.searchsorted(letters.cumsum(), _MOST_LETTERS)) + 1)
    return PageTable(noun, head.reset_index(drop=True), len(table), alpha, **options)


def _short_groups(levels: "pd.Index[Any]") -> list[str]:
    """Shorten groups as the figures do, on their own or on either side of " vs "."""
    sides = [name.split(" vs ") for name in texts(levels)]
    names = [*dict.fromkeys(chain(*sides))]
    short = dict(zip(names, shorten_all(names), strict=True))
    return [" vs ".join(map(short.__getitem__, both)) for both in sides]


def texts(names: "pd.Index[Any] | pd.Series[Any]") -> list[str]:
    return [str(name) for name in names.tolist()]
