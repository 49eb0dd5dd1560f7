"""A group's values in a byte each: sorted for a distribution, or sample by sample for a scatter."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpudiff._core.fdr import Floats
from gpudiff.report.packing import rounded
from gpudiff.report.values import Encoding

_MISSING = 255
"""The code of a missing value. The others span a group's range, to about a pixel."""
_STEP_BITS = 12


def _distributions(values: Floats, count: int) -> dict[str, NDArray[Any]]:
    """Count the zeros, and keep the other values or else `count` even quantiles of them."""
    zero = values == 0
    ordered = np.sort(np.where(zero, np.nan, values), axis=1)
    others = np.count_nonzero(~np.isnan(ordered), axis=1)[:, None]
    spacing = np.maximum(others / count, 1)
    ranks = np.minimum(((np.arange(count) + 0.5) * spacing).astype(np.intp), others - 1)
    levels = _levels(np.nan_to_num(np.take_along_axis(ordered, ranks, axis=1)))
    # The steps between sorted values are small, and compress better than the values.
    levels["codes"] = np.diff(levels["codes"], axis=1, prepend=np.uint8(0))
    return levels | {"zeros": zero.sum(axis=1, dtype=np.int32), "others": others.astype(np.int32)}


def _samples(values: Floats, count: int) -> dict[str, NDArray[Any]]:
    """Keep `count` samples, the same for every feature, in an order that is not the input's."""
    return _levels(values[:, np.random.default_rng(0).permutation(values.shape[1])[:count]])


def _levels(values: Floats) -> dict[str, NDArray[Any]]:
    """Write each row as ``low + step * codes``. Small whole numbers stay exact."""
    low, high = (np.nan_to_num(end.reduce(values, axis=1)) for end in (np.fmin, np.fmax))
    whole = ~(values % 1 > 0).any(axis=1) & (high - low < _MISSING)
    step = rounded(np.where(whole | (high == low), 1, (high - low) / (_MISSING - 1)), _STEP_BITS)
    codes = np.nan_to_num(np.rint((values - low[:, None]) / step[:, None]), nan=_MISSING)
    return {"low": rounded(low), "step": step, "codes": codes.astype(np.uint8)}


DISTRIBUTIONS = Encoding(_distributions, fewest_points=12, most_points=200)
SAMPLES = Encoding(_samples, fewest_points=60, most_points=1000)
