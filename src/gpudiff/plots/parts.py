"""Which comparison of a result, and which sets of its samples, a picture shows."""

from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from gpudiff._core.result import Result
from gpudiff.errors import InputError
from gpudiff.plots.names import shorten, shorten_all
from gpudiff.study.contrasts import Contrast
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
    ranges = (" to ".join(dict.fromkeys(_level(design.names[x]) for x in two)) for two in ends)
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
    subset, group = contrast = contrast_of(rows.iloc[0])
    return result.distinct.part(group, subset=subset), in_words(contrast)


def contrast_of(row: "pd.Series[Any]") -> Contrast:
    """Return the comparison that a row of a table belongs to."""
    return Contrast(*map(row.get, Contrast._fields))


def in_words(contrast: Contrast, limit: int = 18) -> str:
    """Name a comparison after a feature's name, as in "TP53 (knockout, T cells)"."""
    names = [shorten(name, limit) for name in reversed(contrast) if name is not None]
    return f" ({', '.join(names)})" if names else ""


def _level(name: object) -> str:
    return f"{name:.4g}" if isinstance(name, float) else shorten(name, 11)
