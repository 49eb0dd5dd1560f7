"""The two papers' outlier filters."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from array_api_compat import array_namespace
from numpy.typing import NDArray

from gpudiff._core.arrays import (
    Array,
    count_present,
    row_means,
    row_medians,
    take_rows,
    zero_missing,
)
from gpudiff._core.fdr import Floats
from gpudiff.backends import Backend, to_host
from gpudiff.errors import InputError, check_choice
from gpudiff.preparation.views import at_home, dense_blocks, with_features
from gpudiff.study import Design, Inputs, open_study

_DEFAULT_THRESHOLDS = {"grubbs": 0.05, "mad": 4.0}
_MAD_TO_SD = 1.4826


def filter_outliers(
    data: Any,
    groups: Any,
    method: str = "grubbs",
    *,
    threshold: float | None = None,
    compare: Sequence[Hashable] | None = None,
    layer: str | None = None,
) -> tuple[Any, pd.DataFrame]:
    """Remove every feature that has an outlier among the samples to be compared.

    `data`, `groups`, `compare` and `layer` are as in `gpudiff.differential_expression`. Missing
    values are ignored.

    Parameters
    ----------
    method : {"grubbs", "mad"}
        ``"grubbs"`` is Grubbs' two-sided test within each group, and assumes normal values.
        ``"mad"`` suits skewed values: it splits the pooled samples at their median, and measures
        each value's distance outward from its half's median in that half's scaled median
        absolute deviations.
    threshold : float, optional
        A feature is removed if Grubbs' p-value is at most this (default 0.05), or if a distance
        exceeds this many deviations (default 4).

    Returns
    -------
    kept : same kind as `data`
        The other features, with all samples.
    removed : DataFrame
        Each removed ``feature``, with the ``group``, ``sample`` and ``value`` of its worst outlier,
        the ``statistic`` that was compared with `threshold`, and the ``reason`` in words.

    References
    ----------
    Grubbs, Technometrics 11:1 (1969), as used by Siska et al., Bioinformatics 32:690 (2016).
    The second rule is ``splitMADOutlier`` of their discordant package.
    """
    check_choice("method", method, _DEFAULT_THRESHOLDS)
    grubbs = method == "grubbs"
    threshold = _DEFAULT_THRESHOLDS[method] if threshold is None else threshold
    if not isinstance(threshold, Real) or not 0 < threshold < (1 if grubbs else np.inf):
        wanted = "a p-value between 0 and 1" if grubbs else "a positive number of deviations"
        raise InputError(f"threshold must be {wanted} for {method!r}, not {threshold!r}.")
    study = open_study(Inputs(data, groups, compare=compare, unit=False, layer=layer), 3)
    matrix, design = study.matrix, study.design
    if study.repeats:
        matrix = replace(matrix, features=matrix.features.map(study.repeats.name_of))

    found = []
    with at_home(matrix) as backend:
        for block in dense_blocks(matrix, backend):
            worst = _grubbs_by_group(block, design, backend) if grubbs else _split_mad(block)
            values = take_rows(block, backend.asarray(worst[1])[:, None])
            found.append((*worst, to_host(values)[:, 0]))
    statistic, sample, value = map(np.concatenate, zip(*found, strict=True))
    outlying = statistic <= threshold if grubbs else statistic > threshold
    reason = (
        f"Grubbs' p-value is at most {threshold:g}"
        if grubbs
        else f"over {threshold:g} median absolute deviations out"
    )
    if outlying.all():
        raise InputError(
            f"Every feature has an outlier ({reason}). Take logs of skewed data first, or "
            f"{'lower' if grubbs else 'raise'} the threshold."
        )
    removed = pd.DataFrame(
        {
            "feature": matrix.features[outlying],
            "group": [design.names[label] for label in design.labels[sample[outlying]]],
            "sample": matrix.samples[sample[outlying]].to_flat_index(),
            "value": value[outlying],
            "statistic": statistic[outlying],
            "reason": reason,
        }
    )
    return with_features(data, matrix, ~outlying), removed


def _grubbs_by_group(x: Array, design: Design, backend: Backend) -> tuple[Floats, NDArray[np.intp]]:
    """Return each row's lowest p-value in any group, and the sample behind it."""
    lowest, culprit = np.ones(len(x)), np.zeros(len(x), np.intp)
    for members in map(design.members, range(len(design.names))):
        pvalue, sample = _grubbs(backend.xp.take(x, backend.asarray(members), axis=1))
        lower = pvalue < lowest
        lowest[lower], culprit[lower] = pvalue[lower], members[sample[lower]]
    return lowest, culprit


def _grubbs(x: Array) -> tuple[Floats, NDArray[np.intp]]:
    """Test each row's most extreme value. A row that is constant or too short gets NaN."""
    from scipy.special import stdtr

    xp, n = array_namespace(x), to_host(count_present(x))
    # Measuring from one of the row's own values makes a constant row exactly 0.
    x = x - xp.max(xp.where(xp.isnan(x), -xp.inf, x), axis=1, keepdims=True)
    squares = zero_missing(x - row_means(x)) ** 2
    share = np.minimum(to_host(xp.max(squares, axis=1) / xp.sum(squares, axis=1)) * n / (n - 1), 1)
    t = np.sqrt((n - 2) * share / (1 - share))
    return np.where(n > 2, 2 * n * stdtr(n - 2, -t), np.nan), to_host(xp.argmax(squares, axis=1))


def _split_mad(x: Array) -> tuple[Floats, NDArray[np.intp]]:
    """Return each row's largest outward distance, in its half's deviations, and the sample."""
    xp, upper = array_namespace(x), x > row_medians(x)
    distances = xp.zeros(x.shape, dtype=xp.float64)
    for half in xp.where(upper, x, xp.nan), xp.where(upper, xp.nan, -x):
        outward = half - row_medians(half)
        scaled = outward / (_MAD_TO_SD * row_medians(xp.abs(outward)))
        distances = xp.where(scaled > distances, scaled, distances)
    return to_host(xp.max(distances, axis=1)), to_host(xp.argmax(distances, axis=1))
