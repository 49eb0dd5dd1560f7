"""The one rule for values that were not declared as counts.

Depth is at work when most features move the same way between the groups, by more than chance
between the replicates explains.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from gpudiff._core.fdr import Floats
from gpudiff.preparation.depth.classes import alike, classes_of, gaps_beyond_chance
from gpudiff.preparation.depth.estimate import NegativeCountError, estimate_depths
from gpudiff.preparation.depth.reading import Reading
from gpudiff.preparation.depth.recognition import Glimpse
from gpudiff.study import Design
from gpudiff.study.design import Codes

Evidence = Literal["counts", "shares", "detections", "values"]
"""What moved: counts, counts as the user scaled them, the non-zeros, or unknown values."""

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

    def judge(logs: Floats, evidence: Evidence) -> Imbalance | None:
        gaps = gaps_beyond_chance(logs, design, classes, sets)
        moved, sure = _most_move(gaps, depths.deviations, evidence, seen.has_zeros)
        if not moved.any():
            return None
        # Of two groups, name the deeper.
        worst = int(np.argmax(gaps if len(gaps) == 2 else np.abs(gaps) * moved))
        name, ratio = _name(design, classes, worst), float(np.exp(gaps[worst]))
        return Imbalance(name, ratio, evidence, bool((moved & sure).any()))

    if seen.encoding is None:
        return judge(logs, "detections" if reading.detection else "values")
    found = judge(logs, "counts")
    if found is not None and found.sure:
        return found
    if reading.steps is not None and not correlating:
        return judge(logs + np.log(reading.steps), "shares") or found
    if correlating and depths.deviations.shape[1] >= _FEWEST_TO_BE_SURE:
        # Depth correlates every pair, the more so in the group where it varies more.
        means = np.bincount(classes, logs) / np.bincount(classes)
        gaps = gaps_beyond_chance(np.abs(logs - means[classes]), design, classes, sets)
        if np.abs(gaps).max() > _LEAST_SHIFT:
            return Imbalance(_name(design, classes, int(np.argmax(gaps))), None, "counts", True)
    return found


def _most_move(
    gaps: Floats, deviations: Floats, evidence: Evidence, has_zeros: bool
) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    """Whether most features follow each class's gap, and whether that is sure."""
    n = np.count_nonzero(~np.isnan(deviations), axis=1)
    agreeing = np.count_nonzero((deviations + gaps[:, None]) * gaps[:, None] > 0, axis=1)
    sure = (deviations.shape[1] >= _FEWEST_TO_BE_SURE) & (2 * agreeing - n > _SURE * n**0.5)
    large = sure & (np.abs(gaps) > _LARGE_SHIFT)
    if evidence == "counts":
        return large | (agreeing > _MOST * n), sure
    if evidence == "shares":
        return large & (agreeing > _MOST * n), sure
    needed = _MOST if has_zeros or evidence == "detections" else _NEARLY_ALL
    return sure & (np.abs(gaps) > _LEAST_SHIFT) & (agreeing > needed * n), sure


def _reading_of(seen: Glimpse) -> Reading | None:
    """See the counts, or else their zeros, or else the values, unless those cannot be reads."""
    if reading := seen.as_counts(exactly=False) or seen.as_detections():
        return reading
    return None if seen.negative or (seen.too_steady and not seen.has_zeros) else seen.plain


def _name(design: Design, classes: Codes, which: int) -> str:
    if design.levels is not None:
        return f"the {'upper' if which else 'lower'} part of the trend"
    return repr(str(design.names[design.labels[np.argmax(classes == which)]]))
