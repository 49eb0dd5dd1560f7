"""See the counts behind values that were scaled and logged, as by scanpy or `cpm` and `log2`."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from array_api_compat import array_namespace

from gpudiff._core.arrays import Array, count_present, row_means, spans
from gpudiff._core.fdr import Floats
from gpudiff.backends import Backend, to_host
from gpudiff.preparation.depth.reading import Block, Reading, drawn_by_name, features_at_once
from gpudiff.study import Design, Matrix
from gpudiff.study.matrix import Indices
from gpudiff.study.normalisation import unlogged

_PANEL = 512
"""More features would not change what most of them do."""
_MANY_SAMPLES = 10_000
"""Beyond this, each feature's direction is so sure that half the panel does."""
_GLIMPSED_SAMPLES = 32
_LOGS = 0.0, 1.0, math.log(2), math.log(10)
_LARGEST_LOG = 40
"""No count's log2 is higher."""
_TOLERANCE = 0.02
"""Allows for values saved to three decimals. One value in 25 is this near a whole one by chance."""
_LARGEST_MULTIPLE = 100
"""Of a sample's least value, beyond which that value's rounding would hide a whole number."""
_LARGEST_LEAST_COUNT = 8
"""Among data that have zeros, a sample's least count is seldom higher."""
_NEARLY_ALL = 0.8
"""Of a sample's values are whole in its true step. In a multiple of that step, half at most are."""
_FEWEST_VALUES = 20
_FEWEST_FOR_A_VARIANCE = 4
_CLEARLY_MORE = 0.01
"""What a less plain reading must gain, since whole numbers are also multiples of their least."""


@dataclass(frozen=True)
class Glimpse:
    """A few samples of a fixed draw of features: enough to tell what kind of values they are."""

    plain: Reading
    panel: Indices
    values: Floats

    @classmethod
    def of(cls, matrix: Matrix, design: Design, backend: Backend) -> "Glimpse":
        """Choose the features and samples by name, so that their order changes nothing."""
        most = _PANEL // 2 if len(design.labels) > _MANY_SAMPLES else _PANEL
        panel = drawn_by_name(matrix, np.arange(len(matrix.features)), most)
        matrix.expect(panel)
        few = matrix.select(design.order[:: math.ceil(len(design.labels) / _GLIMPSED_SAMPLES)])
        size = features_at_once(matrix, backend)
        parts = [to_host(few.dense(panel[part], backend)) for part in spans(len(panel), size)]
        return cls(Reading(matrix, backend), panel, np.concatenate(parts))

    @property
    def negative(self) -> bool:
        return bool((self.values < 0).any())

    @property
    def has_zeros(self) -> bool:
        return bool((self.values == 0).any())

    @property
    def too_steady(self) -> bool:
        """Whether most features vary far less than counts can, as their logs do.

        Counts above 0 have a variance of about their mean less 1, or more.
        """
        positive = np.where(self.values > 0, self.values, np.nan)
        positive = positive[count_present(positive) >= _FEWEST_FOR_A_VARIANCE]
        if count_present(positive).sum() < _FEWEST_VALUES:
            return False
        means = row_means(positive)
        return bool(np.mean(row_means((positive - means) ** 2) < (means - 1) / 2) > 0.5)

    @cached_property
    def encoding(self) -> tuple[float, bool] | None:
        """The log, and whether there is a scaling, under which most values are whole numbers.

        Without zeros, a scaled sample's least value could as well be a pseudocount as a count.
        """
        if self.negative:
            return None
        if np.all((self.values == np.floor(self.values)) | np.isnan(self.values)):
            return 0.0, False
        # Sparse counts are mostly 1, which stays whole under many a transform.
        above_least = self.values > np.nanmin(np.where(self.values > 0, self.values, np.nan))
        best, found = 0.5, None
        for log in _LOGS[:1] if (self.values > _LARGEST_LOG).any() else _LOGS:
            values = unlogged(self.values, log)
            shares = {False: _share_whole(values[above_least])}
            if self.has_zeros:
                shares[True] = _share_whole(_distinct_counts(values))
            for scaled, share in shares.items():
                if share > best:
                    best, found = share + _CLEARLY_MORE, (log, scaled)
        return found

    def as_counts(self, exactly: bool) -> Reading | None:
        """Read the counts, if they can be seen: every one exactly, or well enough for the panel."""
        if self.encoding is None:
            return None
        log, scaled = self.encoding
        reading = replace(self.plain, log=log)
        if not scaled:
            return reading
        rows = np.arange(len(reading.matrix.features)) if exactly else self.panel
        steps = np.nan_to_num(reading.least_above(0, rows), posinf=1)
        if exactly or _least_counts([_multiples(unlogged(self.values, log))]).max() > 1:
            steps = steps / _least_counts(replace(reading, steps=steps).blocks(self.panel))
        return replace(reading, steps=steps)

    def as_detections(self) -> Reading | None:
        """Read only whether there were reads, if most values stand for none.

        Centring leaves those as each feature's least, and a pseudocount as each sample's.
        """
        values, reading = self.values, replace(self.plain, detection=True)
        if np.mean(values == np.minimum(np.fmin.reduce(values, axis=1, keepdims=True), 0)) > 0.5:
            return reading
        if np.mean(values == np.fmin.reduce(values, axis=0)) > 0.5 and not reading.matrix.sparse:
            return replace(reading, floors=self.plain.least_above(-np.inf, self.panel))
        return None


def _multiples(scaled: Floats) -> Block:
    """Divide each sample by its least value above 0."""
    block = Block(scaled, None, Backend.on_host())
    return block.over(block.least_above(0))


def _distinct_counts(scaled: Floats) -> Floats:
    """Each sample's distinct values above its least, in counts. A common one may fit by chance."""
    block = _multiples(np.sort(scaled, axis=0))
    multiples, counts = block.stored, block.stored * _least_counts([block])
    new = np.diff(multiples, axis=0, prepend=0) > 0
    distinct: Floats = counts[new & (multiples > 1) & (counts < _LARGEST_MULTIPLE)]
    return distinct


def _least_counts(multiples: Iterable[Block]) -> Floats:
    """Return how many counts each sample's least value is, given values divided by that one."""
    shortfalls: Floats | float = 0.0
    for block in multiples:
        of_block = []
        for least in range(1, _LARGEST_LEAST_COUNT + 1):
            counts = block.stored * least
            judged = (block.stored > 0) & (block.stored < _LARGEST_MULTIPLE / least)
            whole = block.holding(judged & _whole(counts)).sample_totals()
            of_block.append(_NEARLY_ALL * block.holding(judged).sample_totals() - whole)
        shortfalls = shortfalls + np.array(of_block)
    return 1.0 + np.argmax(np.asarray(shortfalls) <= 0, axis=0).astype(np.float64)


def _whole(values: Array) -> Array:
    xp = array_namespace(values)
    return (xp.abs(values - xp.round(values)) < _TOLERANCE) & (values > 0.5)


def _share_whole(values: Floats) -> float:
    return float(_whole(values).mean()) if len(values) >= _FEWEST_VALUES else 0
