"""The steps of preparation, in the one order that suits them."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from gpudiff._core.notes import Wording
from gpudiff.errors import InputError, counted
from gpudiff.preparation import transforms
from gpudiff.preparation.outliers import filter_outliers

_TWO_LOGS = Wording(
    "two_logs",
    "clr takes the log itself. Give log2 or clr, but not both.",
    command="--clr takes the log itself. Give --log2 or --clr, but not both.",
)
_OUTLIER_RULES = {"grubbs": "Grubbs' test", "mad": "the split median absolute deviation"}


@dataclass(frozen=True)
class Prepared:
    """A prepared matrix, and an account of what was done to it."""

    data: Any
    steps: list[str]
    """One sentence for each step."""
    removed: list[pd.DataFrame]
    """The features that each filter removed, with the reason."""


def prepare(
    data: Any,
    groups: Any = None,
    *,
    cpm: bool = False,
    filter_low: bool = False,
    filter_minimum: float = 1,
    filter_fraction: float = 0.5,
    log2: bool = False,
    clr: bool = False,
    quantile_normalize: bool = False,
    outliers: str | None = None,
    compare: Sequence[Hashable] | None = None,
    layer: str | None = None,
) -> Prepared:
    """Apply the steps that are asked for, in the order of the arguments, as the command does.

    `groups` and `compare` are needed only by `outliers`, which is "grubbs" or "mad".
    """
    if log2 and clr:
        raise InputError(_TWO_LOGS())
    steps, removed = [], []
    if cpm:
        data = transforms.cpm(data, layer=layer)
        steps.append("Each sample was scaled to counts per million.")
    if filter_low:
        data, low = transforms.filter_low(data, filter_minimum, filter_fraction, layer=layer)
        removed.append(low)
        rule = f"{filter_minimum:g} in {100 * filter_fraction:g}% of the samples"
        steps.append(f"Removed {counted(len(low), 'feature')} that did not reach {rule}.")
    if log2:
        data = transforms.log2(data, layer=layer)
        steps.append("Values were transformed to log2(x + 1).")
    if clr:
        data = transforms.clr(data, layer=layer)
        steps.append("Values were transformed to centred log-ratios.")
    if quantile_normalize:
        data = transforms.quantile_normalize(data, layer=layer)
        steps.append("Samples were quantile normalised.")
    if outliers:
        data, outlying = filter_outliers(data, groups, outliers, compare=compare, layer=layer)
        removed.append(outlying)
        features = counted(outlying["feature"].nunique(), "feature")
        steps.append(f"Removed {features} with an outlier by {_OUTLIER_RULES[outliers]}.")
    return Prepared(data, steps, removed)
