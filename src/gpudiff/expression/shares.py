"""How two groups differ: the parts of the squared 2-Wasserstein distance (Schefzik et al. 2021)."""

from collections.abc import Sequence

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
    found = backend.split_moments(rows.values, rows.samples, rows.sizes, rows.lengths, sides)
    moments = backend.xp.unstack(found, axis=1)
    shift = moments[1] - moments[0] if difference is None else difference / rows.ranges[:, 0]
    return split_distance(shift, moments)


def split_distance(shift: Array, moments: Sequence[Array]) -> dict[str, Array]:
    """Return the shares, given `backends.quantiles.moments` in units of the feature's range."""
    xp = array_namespace(shift)
    mean_1, mean_2, square_1, square_2, product = moments
    sd_1, sd_2 = (xp.sqrt(xp.maximum(x, 0.0)) for x in (square_1 - mean_1**2, square_2 - mean_2**2))
    covariance = product - mean_1 * mean_2
    parts = [shift**2, (sd_2 - sd_1) ** 2, xp.maximum(2 * (sd_1 * sd_2 - covariance), 0.0)]
    total = sum(parts)
    total = xp.where(total > _ROUNDING, total, xp.nan)  # Equal distributions have no shares.
    return {name: part / total for name, part in zip(COLUMNS, parts, strict=True)}
