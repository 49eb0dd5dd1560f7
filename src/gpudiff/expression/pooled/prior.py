"""Variances moderated across features (Smyth 2004), around a trend in their level."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from gpudiff._core.fdr import Floats
from gpudiff.study.matrix import Indices

# More would treat all the features at a level as alike, which no finite sample can show.
_MOST_FREEDOM = 100.0
_LEAST_FREEDOM = 0.01
_FEATURES_PER_TERM = 100
_MOST_TERMS = 5


@dataclass(frozen=True)
class Prior:
    """What the other features say of each one's variance."""

    freedom: float
    """How many degrees of freedom that is worth."""
    variances: Floats

    def split(self, bounds: Indices) -> list["Prior"]:
        """Cut the features into consecutive blocks."""
        return [Prior(self.freedom, part) for part in np.split(self.variances, bounds)]


def fit_prior(variances: Floats, freedom: Floats, level: Floats, is_mean: bool) -> Prior:
    """Match the moments of the log variances. One that is 0 or NaN says nothing of the others."""
    from scipy.special import digamma, polygamma

    known = (variances > 0) & (freedom > 0)
    if known.sum() < 2:
        return Prior(_LEAST_FREEDOM, np.full(len(level), variances[known].sum() or 1.0))
    half = freedom[known] / 2
    logs = np.log(variances[known]) - digamma(half) + np.log(half)
    degree = min(_MOST_TERMS - 1, len(logs) // _FEATURES_PER_TERM)
    # Means that differ by less than the noise, as log ratios' do, mainly read the effects.
    if is_mean and np.ptp(np.percentile(level[known], [25, 75])) ** 2 < np.median(variances[known]):
        degree = 0
    ranks = (
        pd.Series((level / (np.nanmax(np.abs(level)) or 1)).astype(np.float32))
        .rank(pct=True)
        .fillna(0.5)
        .to_numpy()
    )
    terms = np.polynomial.legendre.legvander(2 * ranks - 1, degree)
    coefficients, _, rank, _ = np.linalg.lstsq(terms[known], logs, rcond=1e-8)
    trend = terms @ coefficients
    trend = np.clip(trend, trend[known].min(), trend[known].max())
    excess = np.sum((logs - trend[known]) ** 2) / (len(logs) - rank) - polygamma(1, half).mean()
    grid = np.geomspace(_MOST_FREEDOM, _LEAST_FREEDOM, 1000) / 2
    fitted = float(np.interp(excess, polygamma(1, grid), grid))
    return Prior(2 * fitted, np.exp(trend + digamma(fitted) - np.log(fitted)))
