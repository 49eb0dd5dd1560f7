"""Which samples must be equally deep, and whether they are."""

from statistics import NormalDist

import numpy as np
import pandas as pd

from gpudiff._core.fdr import Floats
from gpudiff.study import Design
from gpudiff.study.covariates import centre_within
from gpudiff.study.design import Codes

_BY_CHANCE = 0.05
"""How often equal depths count as unequal. At less, unseen differences raise the rate of calls."""
_COVARIATE_BINS = 5
"""Five bins remove about nine tenths of a covariate's effect."""
_SLOTS_IN_A_BIN = 8
"""Fewer would often leave a bin with one class."""
_NOTHING = 1e-9
"""A comparison with less information than this is rounding."""


def classes_of(design: Design, most: int) -> Codes:
    """Number the groups that have samples or, along a trend, at most `most` stretches of it."""
    if design.levels is None:
        return _numbered(design.labels)
    return _quantile_bins(design.levels[design.labels], most)


def slots_of(design: Design, classes: Codes) -> Codes:
    """Number the independent replicates: samples, or each unit's samples of one class."""
    if design.units is None:
        return np.arange(len(classes))
    return crossed(design.units, classes)


def alike(design: Design, classes: Codes, depths: Floats) -> Codes:
    """Number the sets within which the test compares samples: strata, paired units, covariates."""
    sets = np.zeros_like(classes) if design.strata is None else design.strata
    slots = slots_of(design, classes)
    if design.units is not None:
        first = np.unique(slots, return_index=True)[1]
        paired = np.bincount(design.units[first])[design.units] > 1
        sets = crossed(sets, np.where(paired, design.units + 1, 0))
    if design.covariates is not None:
        logs = np.log(depths)
        fitted = design.covariates @ (design.covariates.T @ (logs - logs.mean())) / len(logs)
        fitted = (np.bincount(slots, fitted) / np.bincount(slots)).round(6)
        most = min(_COVARIATE_BINS, (len(fitted) // (sets.max() + 1)) // _SLOTS_IN_A_BIN)
        sets = crossed(sets, _quantile_bins(fitted, max(1, most))[slots])
    return sets


def gaps_beyond_chance(values: Floats, design: Design, classes: Codes, sets: Codes) -> Floats:
    """Return how much higher each class is than the others in its sets, or 0 if by chance."""
    slots = crossed(slots_of(design, classes), sets)
    first = np.unique(slots, return_index=True)[1]
    classes, sets = classes[first], sets[first]
    centred = _centred(np.bincount(slots, values) / np.bincount(slots), sets)
    weights = information(classes, sets)
    gaps = np.bincount(classes, centred) / weights
    effects = gaps * (1 - np.bincount(classes) / len(classes))
    rest = centred - _centred(effects[classes], sets)
    freedom = len(classes) - len(np.unique(sets)) - len(gaps) + 1
    errors = np.sqrt(rest @ rest / max(freedom, 1) / weights)
    limit = -NormalDist().inv_cdf(_BY_CHANCE / 2 / (len(gaps) if len(gaps) > 2 else 1))
    return np.where((np.abs(gaps) > limit * errors) & (weights > _NOTHING), gaps, 0)


def information(classes: Codes, sets: Codes) -> Floats:
    """The sum of squares of each class's indicator within the sets: its comparison's precision."""
    others = 1 - share_of_set(classes, sets)
    return np.maximum(np.bincount(classes, others), _NOTHING)


def share_of_set(classes: Codes, sets: Codes) -> Floats:
    """The share of each sample's set that is of its own class."""
    parts = crossed(sets, classes)
    shares: Floats = np.bincount(parts)[parts] / np.bincount(sets)[sets]
    return shares


def crossed(first: Codes, second: Codes) -> Codes:
    """Number the combinations that occur, in order of `first` and then `second`."""
    return _numbered(first.astype(np.int64) * (second.max() + 1) + second)


def _centred(values: Floats, sets: Codes) -> Floats:
    return centre_within(values[:, None], sets)[:, 0]


def _quantile_bins(values: Floats, most: int) -> Codes:
    """Cut values into bins of like size. If there are few distinct values, each is a bin."""
    distinct = _numbered(values)
    if distinct.max() < most:
        return distinct
    return _numbered(((pd.Series(values).rank().to_numpy() - 0.5) * most) // len(values))


def _numbered(values: Codes | Floats) -> Codes:
    return pd.factorize(values, sort=True)[0]
