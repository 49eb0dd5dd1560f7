"""Turn a DataFrame into the cells of a page's table, within a budget of bytes."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import pandas as pd
from jinja2.utils import htmlsafe_json_dumps

from gpudiff._core.arrays import spans

PAGE_ROWS = 15
_LONGEST_CELL = 2000
_BATCH_ROWS = 2000


@dataclass(frozen=True)
class PageTable:
    """The head of a table, as text."""

    columns: list[str]
    numeric: list[bool]
    rows: list[tuple[str, ...]]
    called: list[int]
    """The positions of the rows with a significant q-value."""
    n_rows: int
    """The length of the whole table."""
    page_rows: int = PAGE_ROWS


def page_table(table: pd.DataFrame, alpha: float, n_bytes: int) -> PageTable:
    """Keep as many rows as fit in about `n_bytes`, and the columns that hold anything."""
    if len(table):
        table = table.loc[:, [bool((x.dropna() != "").any()) for _, x in table.items()]]
    rows: list[tuple[str, ...]] = []
    for cells in _rows(table):
        # The first rows stand twice: as data, and as HTML for viewers that run no scripts.
        copies = 2 if len(rows) < PAGE_ROWS else 1
        n_bytes -= copies * len(htmlsafe_json_dumps(cells))
        if n_bytes < 0:
            break
        rows.append(cells)
    qvalues = table["qvalue"].head(len(rows)).tolist() if "qvalue" in table else []
    return PageTable(
        columns=list(map(str, table.columns)),
        numeric=[dtype.kind in "iuf" for dtype in table.dtypes],
        rows=rows,
        called=[row for row, qvalue in enumerate(qvalues) if qvalue <= alpha],
        n_rows=len(table),
    )


def _rows(table: pd.DataFrame) -> Iterator[tuple[str, ...]]:
    """Format in batches, since only the head of a long table is read."""
    for span in spans(len(table), _BATCH_ROWS):
        yield from zip(*(_cells(column) for _, column in table.iloc[span].items()), strict=True)


def _cells(column: "pd.Series[Any]") -> list[str]:
    # A feature's name may be a number, such as a mass, and must not be rounded.
    rounded = column.dtype.kind == "f" and not str(column.name).startswith("feature")
    write = _number if rounded else _text
    present = zip(column.tolist(), column.notna().tolist(), strict=True)
    return [write(value) if known else "" for value, known in present]


def _number(value: float) -> str:
    return f"{value:.0f}" if 999 < abs(value) < 1e7 else f"{value:.3g}"


def _text(value: object) -> str:
    text = str(value)
    return text if len(text) <= _LONGEST_CELL else f"{text[:_LONGEST_CELL]}…"
