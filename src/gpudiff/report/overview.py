"""What the pages of all the analyses show alike: the comparisons of a long table, and a volcano."""

from collections import Counter
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from gpudiff._core.result import Result
from gpudiff.plots.volcanoes import coordinates
from gpudiff.report.comparison import Comparison
from gpudiff.report.packing import rounded
from gpudiff.report.tables import PageTable, page_table
from gpudiff.study.contrasts import Contrast

_PLOTTED_BITS = 12
"""Finer than a pixel."""
_LEADERS = 5


@dataclass(frozen=True)
class Content:
    """One analysis's part of a page."""

    name: str
    """That of its template, and of its script."""
    tables: dict[str, PageTable]
    variables: dict[str, Any]
    """For the template."""
    data: dict[str, Any]
    """For the script."""


def volcano(result: Result, table: pd.DataFrame) -> dict[str, Any]:
    """Return what `scripts/volcano.js` reads."""
    at = coordinates(result, table)
    x, y = rounded(at.x, _PLOTTED_BITS), rounded(at.y, _PLOTTED_BITS)
    return {"x": x, "y": y, "xName": at.x_name, "yName": at.y_name}


def leaders(table: pd.DataFrame, column: str) -> list[dict[Hashable, Any]]:
    """Return the best row of each of the first few names, for the findings."""
    return table.drop_duplicates(column).head(_LEADERS).to_dict("records")


def count_by_part(table: pd.DataFrame, weights: "pd.Series[Any]") -> Counter[Contrast]:
    """Add up a number or a flag over each comparison's rows."""
    keys = [table[name] for name in Contrast._fields if name in table]
    if not keys:
        return Counter()
    totals = weights.groupby(keys, observed=True).sum().rename("total").reset_index()
    return Counter(
        {
            Contrast(*map(row.get, Contrast._fields)): int(row["total"])
            for row in totals.to_dict("records")
        }
    )


def comparisons(result: Result, **counts: Mapping[Contrast, int]) -> PageTable:
    """List a long table's comparisons, those with the most calls first. A plain one has none."""
    words, untested, rows = Comparison(result), result.record.get("untested", {}), []
    for family in result._families.values() if result.contrasts else ():
        design = family.study.design
        samples = pd.DataFrame({f"{words.sample}s": np.arange(len(design.labels))})
        if design.units is not None:
            samples[f"{words.unit}s"] = design.units
        by_group = samples.groupby(design.labels).nunique().to_dict("records")
        sizes = dict(zip(design.names, by_group, strict=True))
        sizes[None] = samples.nunique().to_dict()
        for contrast in family.contrasts:
            note = untested.get(str(contrast), "")
            found = {name: np.nan if note else x.get(contrast, 0) for name, x in counts.items()}
            size = {str(noun): n for noun, n in sizes[contrast.group].items()}
            rows.append({**contrast._asdict(), **size, **found, "note": note})
    for subset in result.record["arguments"]["by"] or ():
        if rows and (note := untested.get(str(Contrast(subset)))):
            rows.append({"subset": subset, "note": note})
    table = pd.DataFrame(rows)
    if rows:
        table = table.dropna(axis=1, how="all")
        table = table.sort_values("significant", ascending=False, kind="stable")
    return page_table("comparison", table, result.alpha)
