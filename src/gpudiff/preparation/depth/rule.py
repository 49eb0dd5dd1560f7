"""The one rule for values that were not declared as counts.

Depth is at work when most features move the same way between the groups, by more than chance
between the replicates explains.
"""

from dataclasses import dataclass, replace

import numpy as np

from gpudiff._core.fdr import Floats
from gpudiff.backends import Backend
from gpudiff.preparation.depth.blocks import Reading
from gpudiff.preparation.depth.classes import alike, classes_of, gaps_beyond_chance
from gpudiff.preparation.depth.estimate import Depths, NegativeCountError, estimate_depths
from gpudiff.preparation.depth.recognition import Glimpse, glimpse, with_steps
from gpudiff.study import Design, Matrix
from gpudiff.study.design import Codes

_FEWEST_FEATURES = 20
"""Fewer could all have been chosen because they change."""
_MOST = 0.43
"""The shift, in the features' own scatter, at which two in three move the same way."""
_NEARLY_ALL = 1.65
"""The same for 19 in 20, which is asked of values like an array's: a signature moves together."""
_SURE = 4
"""The same in standard errors, which is more where features are few."""
_ALWAYS_DEPTH = 0.1
"""A shift in log counts that matters, however widely real changes scatter the features."""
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
    if depths.n_features < _FEWEST_FEATURES:
        return None
    # A sample can lack every feature of the panel, and is then as shallow as any.
    of_samples = np.maximum(depths.of_samples, depths.of_samples[depths.of_samples > 0].min())
    sets = alike(design, classes, of_samples)
    logs = np.log(of_samples)
    gaps = gaps_beyond_chance(logs, design, classes, sets)
    gaps = np.where(np.abs(gaps) > _least_shift(depths, counts is not None, seen), gaps, 0)
    if gaps.any():
        worst = int(np.argmax(gaps) if len(gaps) == 2 else np.argmax(np.abs(gaps)))
        name = _name(design, classes, worst)
        return Imbalance(reading, counts is not None, name, float(np.exp(gaps[worst])))
    if correlating and counts:
        # Depth correlates every pair, the more so in the group where it varies more.
        means = np.bincount(classes, logs) / np.bincount(classes)
        gaps = gaps_beyond_chance(np.abs(logs - means[classes]), design, classes, sets)
        if np.abs(gaps).max() > _LEAST_UNKNOWN:
            return Imbalance(reading, True, _name(design, classes, int(np.argmax(gaps))), 1)
    return None


def _least_shift(depths: Depths, recognised: bool, seen: Glimpse) -> Floats:
    agreement = _NEARLY_ALL if seen.too_steady and not recognised else _MOST
    most = depths.scatter * max(agreement, _SURE / depths.n_features**0.5)
    if not recognised:
        return np.maximum(most, _LEAST_UNKNOWN)
    sure = np.nan_to_num(depths.scatter, posinf=0) * _SURE / depths.n_features**0.5
    least: Floats = np.minimum(most, np.maximum(sure, _ALWAYS_DEPTH))
    return least


def _name(design: Design, classes: Codes, which: int) -> str:
    if design.levels is not None:
        return f"the {'upper' if which else 'lower'} part of the trend"
    return repr(str(design.names[design.labels[np.argmax(classes == which)]]))
