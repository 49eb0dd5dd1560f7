"""The correlation measures. To add one, describe it here and list it in `MEASURES`.

Each turns a group's values into vectors whose dot products are the correlations.
"""

from collections.abc import Callable
from dataclasses import dataclass

from array_api_compat import array_namespace

from gpudiff._core.arrays import Array, row_means, row_medians
from gpudiff.correlation.measures import sparcc


@dataclass(frozen=True)
class Measure:
    """A measure of association between two features."""

    description: str
    """Starts a report's sentence, "... was computed in each group"."""
    centre: Callable[[Array], Array]
    """One group's values, or ranks -> rows whose cosines are the correlations."""
    ranked: bool = False
    robust: bool = False
    """Whether it ignores outliers, so that groups must be aligned by medians, not means."""
    follows_tails: bool = False
    """Whether a few extreme values can decide it, so that the null must keep each group's own."""
    recentred: bool = True
    """Whether, with missing values, a pair is centred again on the samples that it shares."""
    noise: float = 1.0
    """The standard deviation of its Fisher z, over that of Pearson's."""
    compositional: Callable[[Array], tuple[Array, Array]] | None = None
    """For a measure that needs every feature at once: centred log counts -> its two factors."""
    reference: str = ""
    """The paper that a report cites for it."""


def _about_mean(x: Array) -> Array:
    return x - row_means(x)


def _biweight(x: Array) -> Array:
    """Tukey's biweight about the median. Where the MAD is 0 it is Pearson's, as in WGCNA."""
    xp = array_namespace(x)
    deviations = x - row_medians(x)
    mad = row_medians(xp.abs(deviations))
    weights = xp.maximum(1 - (deviations / (9 * mad)) ** 2, 0.0)
    weighted = deviations * weights * weights
    return weighted if xp.all(mad > 0) else xp.where(mad > 0, weighted, _about_mean(deviations))


MEASURES = {
    "spearman": Measure(
        "Spearman's correlation", _about_mean, ranked=True, robust=True, noise=1.03
    ),
    "pearson": Measure("Pearson's correlation", _about_mean, follows_tails=True),
    "bicor": Measure("The biweight midcorrelation", _biweight, robust=True, recentred=False),
    "sparcc": Measure(
        "The SparCC correlation (Friedman and Alm 2012)",
        _about_mean,
        compositional=sparcc.factors,
        reference="Friedman J, Alm EJ (2012). Inferring correlation networks from genomic survey "
        "data. PLoS Comput Biol 8:e1002687.",
    ),
}
