"""Which comparison of a result, and which sets of its samples, a picture shows."""

from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from gpudiff._core.result import Result
from gpudiff.errors import InputError
from gpudiff.plots.names import shorten, shorten_all
from gpudiff.study.design import Codes, Design

AnyResult = TypeVar("AnyResult", bound=Result)

_MOST_LEVELS = 8
_TREND_BINS = 4


@dataclass(frozen=True)
class Group:
    """Samples that are drawn together."""

    name: str
    """Short, and distinct from the others'."""
    members: Codes


def shown_groups(design: Design) -> list[Group]:
    """Return the groups, reference first. A trend of many levels is cut at its quartiles."""
    if design.levels is None or len(design.names) <= _MOST_LEVELS:
        names = shorten_all(design.names)
        return [Group(name, design.members(code)) for code, name in enumerate(names)]
    places = design.levels[design.labels]
    cuts = np.quantile(places, np.arange(1, _TREND_BINS) / _TREND_BINS, method="lower")
    # A highest level that holds most of the samples must not swallow all the others.
    bins = np.searchsorted(cuts, places, "right" if cuts[0] == places.max() else "left")
    members = [np.flatnonzero(bins == number) for number in np.unique(bins)]
    ends = [design.labels[x[[places[x].argmin(), places[x].argmax()]]] for x in members]
    ranges = (" to ".join(dict.fromkeys(level_name(design.names[x]) for x in two)) for two in ends)
    return [Group(*group) for group in zip(shorten_all(ranges), members, strict=True)]


def only_part(result: AnyResult) -> AnyResult:
    """Return a result of one comparison, with distinct names, or say how to choose one."""
    result = result.distinct
    if not (contrasts := result.contrasts):
        return result
    subset, group = contrasts[0]
    if len(contrasts) == 1:
        return result.part(group, subset=subset)
    arguments = [f"{str(group)!r}"] * (group is not None)
    arguments += [f"subset={str(subset)!r}"] * (subset is not None)
    raise InputError(
        f"This plot shows one comparison, and the result has {len(contrasts):,}. "
        f"Choose one, as in result.part({', '.join(arguments)})."
    )


def best_part(result: AnyResult, rows: pd.DataFrame) -> tuple[AnyResult, str]:
    """Return the comparison of the first of some rows of the table, and the words that name it."""
    if not result.contrasts or rows.empty:
        return only_part(result), ""
    row = rows.iloc[0]
    return result.distinct.part(row.get("group"), subset=row.get("subset")), where(result, row)


def where(result: Result, row: "pd.Series[Any] | dict[str, Any]", limit: int = 18) -> str:
    """Name the comparison of a long table's row, as in " (knockout, T cells)"."""
    words = []
    for column, argument in ("group", "compare"), ("subset", "by"):
        if column in row:
            names = result.record["arguments"][argument]
            words.append(shorten_all(names, limit)[names.index(str(row[column]))])
    return f" ({', '.join(words)})" if words else ""


def level_name(name: object) -> str:
    """Write one level of a trend."""
    return f"{name:.4g}" if isinstance(name, float) else shorten(name, 11)
