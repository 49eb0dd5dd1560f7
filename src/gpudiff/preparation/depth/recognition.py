"""See the counts behind values that were scaled and logged, as by scanpy or `cpm` and `log2`."""

import math
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from gpudiff._core.arrays import row_means, spans
from gpudiff._core.fdr import Floats
from gpudiff.backends import Backend, to_host
from gpudiff.backends.shuffle import mix
from gpudiff.preparation.depth.blocks import Reading, features_at_once
from gpudiff.study import Design, Matrix
from gpudiff.study.matrix import Indices
from gpudiff.study.normalisation import unlogged
from gpudiff.study.opening import ranks_by_name

_PANEL = 512
"""More features would not change what most of them do."""
_GLIMPSED_SAMPLES = 32
_LOGS = 0.0, 1.0, math.log(2), math.log(10)
_LARGEST_LOG = 40
_TOLERANCE = 0.02
"""Allows for values saved to three decimals. One value in 25 is this near a whole one by chance."""
_LARGEST_MULTIPLE = 100
"""Of a sample's least value, beyond which that value's rounding would hide a whole number."""
_FEWEST_VALUES = 20
_CLEARLY_MORE = 0.01
"""What a less plain reading must gain. The log2(1 + x) of sparse counts is itself mostly whole."""


@dataclass(frozen=True)
class Glimpse:
    """A few samples of a fixed draw of features: enough to tell what kind of values they are."""

    features: Indices
    values: Floats

    @property
    def negative(self) -> bool:
        return bool((self.values < 0).any())

    @property
    def has_zeros(self) -> bool:
        return bool((self.values == 0).any()) or self.mostly_empty

    @property
    def mostly_empty(self) -> bool:
        """Whether most values stand for no reads: 0 or, once centred, their feature's least."""
        floors = np.minimum(np.fmin.reduce(self.values, axis=1, keepdims=True), 0)
        return bool(np.mean(self.values == floors) > 0.5)

    @property
    def too_steady(self) -> bool:
        """Counts have zeros, or a variance of about their mean or more. Logged arrays do not."""
        means = row_means(self.values)
        spread = row_means((self.values - means) ** 2) > means / 2
        enough = np.count_nonzero(self.values > 0) >= _FEWEST_VALUES
        return bool(enough and spread.mean() < 0.5 and not (self.values <= 0).any())

    def as_counts(self, reading: Reading) -> Reading | None:
        """Find the reading under which the most values are whole numbers, if over half are.

        A scaled sample's counts are multiples of its least value. Such a reading has empty
        `steps`, until `with_steps` has measured them.
        """
        if self.negative:
            return None
        positive = np.where(self.values > 0, self.values, np.nan)
        best, found = 0.5, None
        for log in _LOGS[:1] if (positive > _LARGEST_LOG).any() else _LOGS:
            values = unlogged(positive, log)
            multiples = values / np.fmin.reduce(values, axis=0)
            multiples = multiples[(multiples > 1.5) & (multiples < _LARGEST_MULTIPLE)]
            for numbers, steps in (values[values > 0], None), (multiples, np.empty(0)):
                if (share := _share_whole(numbers)) > best:
                    best, found = share + _CLEARLY_MORE, replace(reading, log=log, steps=steps)
        return found


def glimpse(matrix: Matrix, design: Design, backend: Backend) -> Glimpse:
    """Choose the features and samples by name, so that their order changes nothing."""
    panel = np.sort(np.argsort(mix(ranks_by_name(matrix.features).astype(np.uint32)))[:_PANEL])
    matrix.expect(panel)
    few = matrix.select(design.order[:: -(-len(design.labels) // _GLIMPSED_SAMPLES)])
    size = features_at_once(matrix, backend)
    parts = [to_host(few.dense(panel[part], backend)) for part in spans(len(panel), size)]
    return Glimpse(panel, np.concatenate(parts))


def with_steps(reading: Reading, rows: Indices) -> Reading:
    """Take each scaled sample's least value among these features to be one count."""
    if reading.steps is None:
        return reading
    blocks = replace(reading, steps=None).blocks(rows)
    least = reduce(np.minimum, (block.least_positive() for block in blocks))
    return replace(reading, steps=np.where(np.isfinite(least), least, 1))


def _share_whole(values: Floats) -> float:
    whole = (np.abs(values - np.round(values)) < _TOLERANCE) & (values > 0.5)
    return float(whole.mean()) if len(values) >= _FEWEST_VALUES else 0
