"""See the counts behind values that were scaled and logged, as by scanpy or `cpm` and `log2`."""

import math
from dataclasses import replace
from functools import reduce

import numpy as np

from gpudiff._core.fdr import Floats
from gpudiff.preparation.depth.blocks import Reading
from gpudiff.study.matrix import Indices
from gpudiff.study.normalisation import unlogged

_LOGS = 0.0, 1.0, math.log(2), math.log(10)
_LARGEST_LOG = 40
_TOLERANCE = 0.02
"""Allows for values saved to three decimals. One value in 25 is this near a whole one by chance."""
_LARGEST_MULTIPLE = 100
"""Of a sample's least value, beyond which that value's rounding would hide a whole number."""
_FEWEST_VALUES = 20


def as_counts(reading: Reading, glimpse: Floats) -> Reading | None:
    """Find the reading under which most of the (features, samples) `glimpse` are whole numbers.

    A scaled sample's counts are multiples of its least value. Such a reading has empty `steps`,
    until `with_steps` has measured them.
    """
    positive = np.where(glimpse > 0, glimpse, np.nan)
    for log in _LOGS if np.nanmax(glimpse, initial=0) < _LARGEST_LOG else _LOGS[:1]:
        values = unlogged(positive, log)
        if _mostly_whole(values[values > 0]):
            return replace(reading, log=log)
        multiples = values / np.fmin.reduce(values, axis=0)
        if _mostly_whole(multiples[(multiples > 1.5) & (multiples < _LARGEST_MULTIPLE)]):
            return replace(reading, log=log, steps=np.empty(0))
    return None


def with_steps(reading: Reading, rows: Indices) -> Reading:
    """Take each scaled sample's least value among these features to be one count."""
    if reading.steps is None:
        return reading
    blocks = replace(reading, steps=None).blocks(rows)
    least = reduce(np.minimum, (block.least_positive() for block in blocks))
    return replace(reading, steps=np.where(np.isfinite(least), least, 1))


def _mostly_whole(values: Floats) -> bool:
    whole = (np.abs(values - np.round(values)) < _TOLERANCE) & (values > 0.5)
    return len(values) >= _FEWEST_VALUES and bool(whole.mean() > 0.5)
