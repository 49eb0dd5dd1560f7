"""The one rule for values that were not declared as counts.

Depth is at work when most features move the same way between the groups, by more than chance
between the replicates explains.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from gpudiff.preparation.depth.classes import alike, classes_of, gaps_beyond_chance
from gpudiff.preparation.depth.estimate import NegativeCountError, estimate_depths
from gpudiff.preparation.depth.reading import Reading
from gpudiff.preparation.depth.recognition import Glimpse
from gpudiff.study import Design
from gpudiff.study.design import Codes

Evidence = Literal["counts", "detections", "values"]

_MOST = 2 / 3
_NEARLY_ALL = 0.9
"""Asked of values with no sign of being counts, since a signature's genes move together too."""
_LARGE_SHIFT = 0.1
"""In log counts. Any sure majority then does, since real changes may scatter many features."""
_LEAST_SHIFT = 0.05
"""In values that may not be counts. Normalised data drift together by a per cent or two."""
_SURE = 3.5
"""A sign test's z, which asks for more than `_MOST` of fewer than 110 features."""
_FEWEST_TO_BE_SURE = 20
"""Fewer features could all have been chosen because they change."""
_FEWEST_TO_SUSPECT = 5


@dataclass(frozen=True)
class Imbalance:
    """A difference in depth, where it is greatest."""

    group: str
    ratio: float | None
    """Of that group's typical feature to the other samples'. None if only its range differs."""
    evidence: Evidence
    sure: bool
    """Whether enough features agree to rule out that they all really change."""


def find_imbalance(seen: Glimpse, design: Design, correlating: bool) -> Imbalance | None:
    """Apply the rule to the glimpse's panel of features."""
    if len(seen.panel) < _FEWEST_TO_SUSPECT or (reading := _reading_of(seen)) is None:
        return None
    classes = classes_of(design, 2)
    try:
        depths = estimate_depths(reading, seen.panel, classes)
    except NegativeCountError:
        return None
    if depths.deviations.shape[1] < _FEWEST_TO_SUSPECT:
        return None
    # A sample can lack every feature of the panel, and is then as shallow as any.
    of_samples = np.maximum(depths.of_samples, depths.of_samples[depths.of_samples > 0].min())
    sets, logs = alike(design, classes, of_samples), np.log(of_samples)
    gaps = gaps_beyond_chance(logs, design, classes, sets)

    n = np.count_nonzero(~np.isnan(depths.deviations), axis=1)
    agreeing = np.count_nonzero((depths.deviations + gaps[:, None]) * gaps[:, None] > 0, axis=1)
    enough = depths.deviations.shape[1] >= _FEWEST_TO_BE_SURE
    sure = enough & (2 * agreeing - n > _SURE * n**0.5)
    if seen.encoding:
        moved = agreeing > n * np.where(sure & (np.abs(gaps) > _LARGE_SHIFT), 0.5, _MOST)
    else:
        needed = _MOST if seen.has_zeros or reading.detection else _NEARLY_ALL
        moved = sure & (agreeing > n * needed) & (np.abs(gaps) > _LEAST_SHIFT)
    if moved.any():
        # Of two groups, name the deeper.
        worst = int(np.argmax(gaps if len(gaps) == 2 else np.abs(gaps) * moved))
        evidence: Evidence
        evidence = "counts" if seen.encoding else "detections" if reading.detection else "values"
        name = _name(design, classes, worst)
        return Imbalance(name, float(np.exp(gaps[worst])), evidence, bool((moved & sure).any()))
    if correlating and seen.encoding and enough:
        # Depth correlates every pair, the more so in the group where it varies more.
        means = np.bincount(classes, logs) / np.bincount(classes)
        gaps = gaps_beyond_chance(np.abs(logs - means[classes]), design, classes, sets)
        if np.abs(gaps).max() > _LEAST_SHIFT:
            return Imbalance(_name(design, classes, int(np.argmax(gaps))), None, "counts", True)
    return None


def _reading_of(seen: Glimpse) -> Reading | None:
    """See the counts, or else their zeros, or else the values, unless those cannot be reads."""
    if reading := seen.as_counts(seen.panel) or seen.as_detections():
        return reading
    return None if seen.negative or (seen.too_steady and not seen.has_zeros) else seen.plain


def _name(design: Design, classes: Codes, which: int) -> str:
    if design.levels is not None:
        return f"the {'upper' if which else 'lower'} part of the trend"
    return repr(str(design.names[design.labels[np.argmax(classes == which)]]))
