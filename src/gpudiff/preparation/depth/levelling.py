"""Make groups comparable in depth: thin the deeper ones, or compare within bins."""

import numpy as np
import pandas as pd

from gpudiff._core.fdr import Floats
from gpudiff.preparation.depth.classes import crossed, information, share_of_set, slots_of
from gpudiff.study import Design
from gpudiff.study.design import Codes

_LEVELS = (np.arange(128) + 0.5) / 128
"""The quantiles at which the classes' depths are matched."""
_UNIT_QUANTILE = 0.25
"""Deeper units come down to this one. The very shallowest may have failed, and would cost all."""
_BIN_WIDTH = 0.2
"""In log depth. Within such a bin, groups that are twofold apart differ by about 1%."""
_POOR = 0.1
"""A quantile of the comparisons: the worst of up to ten, but not one odd group of a screen."""


def shares_kept(depths: Floats, design: Design, classes: Codes, sets: Codes) -> Floats:
    """Return the share of each sample's reads that leaves every class the same depths.

    Within a set, a sample comes down to the lowest depth that any class has at its own quantile.
    So deep samples stay deep, and the shallowest class loses nothing.
    """
    logs = np.log(depths)
    lowered = logs
    if design.units is not None:
        # Units differ in depth by chance, and that noise would hide real changes.
        slots = slots_of(design, classes)
        typical = np.bincount(slots, logs) / np.bincount(slots)
        lowered = logs - np.maximum(typical - np.quantile(typical, _UNIT_QUANTILE), 0)[slots]
    excess = _excess(lowered, classes, sets)
    if (alone := share_of_set(classes, sets) == 1).any():
        excess = np.where(alone, _excess(lowered, classes, 0 * sets), excess)
    return np.exp((lowered - excess - logs).round(9))


def depth_bins(depths: Floats, design: Design, classes: Codes) -> tuple[Codes, float]:
    """Return strata that also hold depth fixed, and the share that a poor comparison keeps."""
    logs = np.log(depths)
    bins = np.round((logs - np.median(logs)) / _BIN_WIDTH).astype(np.intp)
    before = np.zeros_like(classes) if design.strata is None else design.strata
    after = crossed(before, bins - bins.min())
    shares = information(classes, after) / information(classes, before)
    return after, float(np.quantile(shares, _POOR, method="lower"))


def _excess(logs: Floats, classes: Codes, sets: Codes) -> Floats:
    """How far each sample lies above the lowest of its set's classes, at its own quantile."""
    parts = crossed(sets, classes)
    sizes = np.bincount(parts)
    levels = _LEVELS[:: max(1, len(_LEVELS) // (4 * sizes.max()))]
    order = np.lexsort((logs, parts))
    starts = np.cumsum(sizes) - sizes
    places = starts[:, None] + (levels * sizes[:, None]).astype(np.intp)
    quantiles = logs[order[places]]
    set_of_part = sets[order[starts]]
    lowest = pd.DataFrame(quantiles).groupby(set_of_part).transform("min").to_numpy()
    # Each sample takes the mean gap over its own stretch of quantiles, which its ties share.
    areas = np.cumsum(np.pad(quantiles - lowest, ((0, 0), (1, 0))), axis=1)
    ranks = pd.Series(logs).groupby(parts).rank
    below, above = ranks("min").to_numpy() - 1, ranks("max").to_numpy()
    start, stop = (x * len(levels) / sizes[parts] for x in (below, above))

    def area(end: Floats) -> Floats:
        whole = np.minimum(end.astype(np.intp), len(levels) - 1)
        low, high = areas[parts, whole], areas[parts, whole + 1]
        reached: Floats = low + (end - whole) * (high - low)
        return reached

    return (area(stop) - area(start)) / (stop - start)
