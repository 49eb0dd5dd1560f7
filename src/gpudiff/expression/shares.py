"""How two groups differ: the parts of the squared 2-Wasserstein distance (Schefzik et al. 2021)."""

from array_api_compat import array_namespace

from gpudiff._core.arrays import Array
from gpudiff.backends import Backend
from gpudiff.expression.ordering import Ordered

COLUMNS = ("location", "spread", "shape")
_ROUNDING = 1e-14  # A squared distance this small, in units of the range, is none.


def shares(
    rows: Ordered, sides: Array, difference: Array | None, backend: Backend
) -> dict[str, Array]:
    """Return the shares of location, spread and shape between the samples' two `sides`.

    Residuals understate a shift, so an adjusted `difference` takes the place of their means'.
    """
    xp = backend.xp
    found = backend.split_moments(rows.values, rows.samples, rows.sizes, rows.lengths, sides)
    mean_1, mean_2, square_1, square_2, product = xp.unstack(found, axis=1)
    sd_1, sd_2 = (xp.sqrt(xp.maximum(x, 0.0)) for x in (square_1 - mean_1**2, square_2 - mean_2**2))
    shift = mean_2 - mean_1 if difference is None else difference / rows.ranges[:, 0]
    return split_distance(shift, sd_1, sd_2, product - mean_1 * mean_2)


def split_distance(shift: Array, sd_1: Array, sd_2: Array, covariance: Array) -> dict[str, Array]:
    """Return the shares, given the quantile functions' moments in units of the feature's range."""
    xp = array_namespace(shift)
    parts = [shift**2, (sd_2 - sd_1) ** 2, xp.maximum(2 * (sd_1 * sd_2 - covariance), 0.0)]
    total = sum(parts)
    total = xp.where(total > _ROUNDING, total, xp.nan)  # Equal distributions have no shares.
    return {name: part / total for name, part in zip(COLUMNS, parts, strict=True)}
