"""The one rule for values that were not declared as counts.

Depth is at work when most features move the same way between the groups, by more than chance
between the replicates explains.
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from gpudiff._core.fdr import Floats
from gpudiff.backends import Backend
from gpudiff.preparation.depth.blocks import Reading
from gpudiff.preparation.depth.classes import alike, classes_of, gaps_beyond_chance
from gpudiff.preparation.depth.estimate import NegativeCountError, estimate_depths
from gpudiff.preparation.depth.recognition import glimpse, with_steps
from gpudiff.study import Design, Matrix
from gpudiff.study.design import Codes

_FEWEST_FEATURES = 20
"""Fewer could all have been chosen because they change."""
_MOST = 2 / 3
_NEARLY_ALL = 0.9
"""Asked of values with no sign of being counts, since a signature's genes move together too."""
_SURE = 3.5
"""A sign test's z, which asks for more than `_MOST` of fewer than 110 features."""
_LARGE_SHIFT = 0.1
"""In log counts. Any sure majority then does, since real changes may scatter many features."""
_LEAST_UNKNOWN = 0.05
"""In values that may not be counts. Normalised arrays drift together by a per cent or two."""


@dataclass(frozen=True)
class Imbalance:
    """A difference in depth, where it is greatest."""

    reading: Reading
    recognised: bool
    """Whether the reading gives counts, so that they can be thinned."""
    group: str
    ratio: float
    """Of that group's typical feature to the other samples'. 1 if only its range differs."""


def find_imbalance(
    matrix: Matrix, design: Design, backend: Backend, correlating: bool
) -> Imbalance | None:
    """Apply the rule to a fixed draw of the features."""
    if len(matrix.features) < _FEWEST_FEATURES:
        return None
    seen = glimpse(matrix, design, backend)
    panel, plain = seen.features, Reading(matrix, backend)
    counts = seen.as_counts(plain)
    # Whatever was done to sparse counts, their zeros still show the depth.
    detection = seen.mostly_empty
    if seen.negative and not detection:
        return None
    reading = with_steps(counts, panel) if counts else replace(plain, detection=detection)
    classes = classes_of(design, 2)
    try:
        depths = estimate_depths(reading, panel, classes)
    except NegativeCountError:
        return None
    if depths.deviations.shape[1] < _FEWEST_FEATURES:
        return None
    # A sample can lack every feature of the panel, and is then as shallow as any.
    of_samples = np.maximum(depths.of_samples, depths.of_samples[depths.of_samples > 0].min())
    sets = alike(design, classes, of_samples)
    logs = np.log(of_samples)
    gaps = gaps_beyond_chance(logs, design, classes, sets)
    if counts:
        needed = np.where(np.abs(gaps) > _LARGE_SHIFT, 0.5, _MOST)
    else:
        needed = np.where(
            np.abs(gaps) > _LEAST_UNKNOWN, _MOST if seen.has_zeros else _NEARLY_ALL, 1
        )
    gaps = np.where(_most_agree(gaps, depths.deviations, needed), gaps, 0)
    if gaps.any():
        worst = int(np.argmax(np.abs(gaps)))
        if len(gaps) == 2 and gaps[worst] < 0:  # Of two groups, name the deeper.
            worst, gaps = 1 - worst, -gaps[::-1]
        name = _name(design, classes, worst)
        return Imbalance(reading, counts is not None, name, float(np.exp(gaps[worst])))
    if correlating and counts:
        # Depth correlates every pair, the more so in the group where it varies more.
        means = np.bincount(classes, logs) / np.bincount(classes)
        gaps = gaps_beyond_chance(np.abs(logs - means[classes]), design, classes, sets)
        if np.abs(gaps).max() > _LEAST_UNKNOWN:
            return Imbalance(reading, True, _name(design, classes, int(np.argmax(gaps))), 1)
    return None


def _most_agree(gaps: Floats, deviations: Floats, needed: Floats) -> NDArray[np.bool_]:
    """Whether enough features move the way of each class's gap in depth."""
    n = np.count_nonzero(~np.isnan(deviations), axis=1)
    agreeing = np.count_nonzero((deviations + gaps[:, None]) * gaps[:, None] > 0, axis=1)
    enough: NDArray[np.bool_] = agreeing > np.maximum(needed * n, (n + _SURE * n**0.5) / 2)
    return enough


def _name(design: Design, classes: Codes, which: int) -> str:
    if design.levels is not None:
        return f"the {'upper' if which else 'lower'} part of the trend"
    return repr(str(design.names[design.labels[np.argmax(classes == which)]]))
