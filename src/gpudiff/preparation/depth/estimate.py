"""Each sample's depth, measured so that the features that really change do not move it."""

from dataclasses import dataclass

import numpy as np

from gpudiff._core.arrays import row_medians
from gpudiff._core.fdr import Floats
from gpudiff.errors import InputError
from gpudiff.preparation.depth.reading import Reading, drawn_by_name
from gpudiff.study.matrix import Indices
from gpudiff.study.normalisation import USUAL_DISPERSION

_MOST_COMPARED = 4096
"""So many features' ratios settle a group's depth to a fiftieth of their noise."""
_MOST_RATIOS = 2**20
"""Of features times classes, to bound a screen's memory."""
_LEAST_EXPECTED = 5
"""The reads that a group must expect of a feature, for the log of its ratio to be unbiased."""
_FEWEST_RATIOS = 5
"""With fewer, a class has no typical feature, and its total stands."""
_MAD_TO_SD = 1.4826
_IGNORED_BEYOND = 3
"""Tukey's cut-off, in standard deviations. It is low because changes are often all one way."""
_BIWEIGHT_STEPS = 8
"""From the median, the centre has settled by then."""


class NegativeCountError(InputError):
    """The values cannot be counts."""


@dataclass(frozen=True)
class Depths:
    """How deeply the samples were read."""

    of_samples: Floats
    """On any one scale. 0 for a sample with no counts."""
    deviations: Floats
    """(classes, some features): the log ratio to the other classes that depth does not explain.
    NaN where there are too few counts to say."""


def estimate_depths(reading: Reading, rows: Indices, classes: Indices) -> Depths:
    """Total each sample's features, then correct each class by its typical feature's ratio.

    A median of ratios needs more counts than one cell has, but a class has them.
    """
    totals, means = _weighted_totals(reading, rows)
    sizes = np.bincount(classes)
    n_classes = len(sizes)
    # Not the best counted features: a change would put a feature among those.
    counted = rows[means * np.median(sizes) >= _LEAST_EXPECTED]
    compared = drawn_by_name(
        reading.matrix, counted, min(_MOST_COMPARED, _MOST_RATIOS // n_classes)
    )
    if n_classes < 2 or len(compared) == 0:
        return Depths(_settled(totals), np.empty((n_classes, 0)))
    observed, exposures = [], []
    for block in reading.blocks(compared):
        values, missing = block.split()
        observed.append(values.class_sums(classes))
        exposure = np.bincount(classes, totals) * np.ones(observed[-1].shape)
        if missing is not None:
            exposure = exposure - missing.over(1 / totals).class_sums(classes)
        exposures.append(exposure)
    sums, shares = np.concatenate(observed).T, np.concatenate(exposures).T
    shares = shares / shares.sum(axis=0)
    expected = shares * sums.sum(axis=0)
    logs = np.where(expected >= _LEAST_EXPECTED, np.log((sums + 0.5) / expected), np.nan)
    shifts = _typical(logs, expected, sizes)
    deviations = _log_odds(sums + 0.5) - _log_odds(shares * np.exp(shifts)[:, None])
    deviations[np.isnan(logs)] = np.nan
    return Depths(_settled(totals * np.exp(shifts)[classes]), deviations)


def _weighted_totals(reading: Reading, rows: Indices) -> tuple[Floats, Floats]:
    """Return each sample's total, and each feature's mean.

    A feature weighs its mean over its variance, so that rare ones count in full and no abundant or
    erratic one dominates. For bulk counts that makes the total a mean of ratios.
    """
    ones = np.ones(len(reading.matrix.samples))
    totals, expected = 0 * ones, 0 * ones
    all_means: list[Floats] = []
    for block in reading.blocks(rows):
        values, missing = block.split()
        if block.backend.xp.any(values.stored < 0):
            row = rows[sum(len(x) for x in all_means) + int(values.negative_features().argmax())]
            raise NegativeCountError(str(reading.matrix.features[row]))
        n = np.maximum(len(ones) - (0 if missing is None else missing.dot_samples(ones)), 1)
        means = values.dot_samples(ones) / n
        variances = values.holding(values.stored * values.stored).dot_samples(ones) / n - means**2
        weights = means / np.maximum(np.maximum(variances, means + means**2), 1e-300)
        totals += values.dot_features(weights)
        expected += weights @ means
        if missing is not None:
            expected -= missing.dot_features(weights * means)
        all_means.append(means)
    return np.where(totals > 0, totals / expected, 0), np.concatenate(all_means)


def _typical(logs: Floats, expected: Floats, sizes: Indices) -> Floats:
    """Return the biweight centre of each class's log ratios."""
    usable = ~np.isnan(logs)
    noise = np.sqrt(1 / expected + USUAL_DISPERSION / sizes[:, None])
    centres = row_medians(logs)
    noise *= np.maximum(_MAD_TO_SD * row_medians(np.abs(logs - centres) / noise), 1e-6)
    filled, precisions = np.nan_to_num(logs), np.where(usable, noise**-2, 0)
    reach = np.where(usable, _IGNORED_BEYOND * noise, 1)
    for _ in range(_BIWEIGHT_STEPS):
        weights = precisions * np.maximum(1 - ((filled - centres) / reach) ** 2, 0) ** 2
        centres = np.sum(weights * filled, axis=1, keepdims=True) / weights.sum(axis=1)[:, None]
    shifts, errors = centres[:, 0], weights.sum(axis=1) ** -0.5
    known = usable.sum(axis=1) >= _FEWEST_RATIOS
    # A correction that the largest of so many chance errors could reach would only add noise.
    clear = known & (np.abs(shifts) > np.sqrt(2 * np.log(len(sizes))) * errors)
    return np.where(clear, shifts, 0)


def _log_odds(parts: Floats) -> Floats:
    """Each class against all the others."""
    return np.log(parts / (parts.sum(axis=0) - parts))


def _settled(depths: Floats) -> Floats:
    """Drop the digits that depend on the order of a sum, which would break ties differently."""
    return depths.astype(np.float32).astype(np.float64)
