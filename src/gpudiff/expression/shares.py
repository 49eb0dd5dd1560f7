"""How two groups differ: the parts of the squared 2-Wasserstein distance (Schefzik et al. 2021)."""

from dataclasses import dataclass
from functools import cached_property

from array_api_compat import array_namespace

from gpudiff._core.arrays import Array, look_up, search_rows, take_rows
from gpudiff.expression.ordering import Ordered

COLUMNS = ("location", "spread", "shape")


def shares(rows: Ordered, sides: Array, difference: Array | None) -> dict[str, Array]:
    """Return the shares of location, spread and shape between the samples' two `sides`.

    Residuals understate a shift, so an adjusted `difference` takes the place of their means'.
    """
    scaled = (rows.values - rows.lowest) / rows.ranges
    later = look_up(sides, rows.samples)
    members = [~later, later]
    if rows.sizes is not None:
        members = [member & (rows.sizes > 0) for member in members]
    elif rows.padded:
        members = [member & (rows.masses > 0) for member in members]
    first, second = (_Quantiles.of(rows, scaled, member) for member in members)
    (mean_1, sd_1), (mean_2, sd_2) = first.moments(), second.moments()
    shorter, longer = sorted((first, second), key=lambda group: group.values.shape[1])
    covariance = shorter.mean_product(longer) - mean_1 * mean_2
    shift = mean_2 - mean_1 if difference is None else difference / rows.ranges[:, 0]
    return split_distance(shift, sd_1, sd_2, covariance)


def split_distance(shift: Array, sd_1: Array, sd_2: Array, covariance: Array) -> dict[str, Array]:
    """Return the shares, given the quantile functions' moments in units of the feature's range."""
    xp = array_namespace(shift)
    parts = [shift**2, (sd_2 - sd_1) ** 2, xp.maximum(2 * (sd_1 * sd_2 - covariance), 0.0)]
    total = sum(parts)
    total = xp.where(total > 1e-14, total, xp.nan)  # Equal distributions have no shares.
    return {name: part / total for name, part in zip(COLUMNS, parts, strict=True)}


@dataclass(frozen=True)
class _Quantiles:
    """One group's values from the highest down, less the feature's lowest, padded with zeros."""

    values: Array
    size: Array
    """(features or 1, 1): the group's samples."""
    sizes: Array | None
    """The samples that hold each value, unless that is 1 for all but the lowest."""

    @classmethod
    def of(cls, rows: Ordered, scaled: Array, member: Array) -> "_Quantiles":
        xp = rows.xp
        listed = xp.astype(xp.count_nonzero(member, axis=1), xp.int64)[:, None]
        places = xp.nonzero(xp.reshape(member, (-1,)))[0]
        width = max(1, int(xp.max(listed)))
        full = places.shape[0] == scaled.shape[0] * width

        def collect(x: Array) -> Array:
            x = look_up(xp.reshape(x, (-1,)), places)
            if full:
                return xp.reshape(x, (-1, width))
            padded = xp.zeros((scaled.shape[0], width), dtype=xp.float64)
            padded[xp.arange(width, dtype=xp.int64) < listed] = x
            return padded

        if rows.sizes is None:
            size = xp.astype(listed[:1, :] if full else listed, xp.float64)
            return cls(collect(scaled), size, None)
        size = xp.vecdot(rows.sizes, xp.astype(member, xp.float64))[:, None]
        return cls(collect(scaled), size, None if rows.signs is None else collect(rows.sizes))

    @cached_property
    def amounts(self) -> Array:
        return self.values if self.sizes is None else self.values * self.sizes

    @cached_property
    def passed(self) -> Array:
        """(features or 1, values + 1): the samples before each value."""
        xp = array_namespace(self.values)
        if self.sizes is None:
            return xp.arange(self.values.shape[1] + 1, dtype=xp.float64)[None, :]
        return xp.cumulative_sum(self.sizes, axis=1, include_initial=True)

    def moments(self) -> tuple[Array, Array]:
        xp, size = array_namespace(self.values), self.size[:, 0]
        mean = xp.sum(self.amounts, axis=1) / size
        variance = xp.vecdot(self.amounts, self.values) / size - mean**2
        return mean, xp.sqrt(xp.maximum(variance, 0.0))

    def mean_product(self, other: "_Quantiles") -> Array:
        """Integrate the product of two quantile functions, which are both steps."""
        xp = array_namespace(self.values)
        positions = self.passed * (other.size / xp.maximum(self.size, 1.0))
        positions = xp.minimum(positions, other.passed[:, -1:])
        if other.sizes is None:
            steps = xp.astype(positions, xp.int64)
        else:
            steps = search_rows(other.passed[:, 1:], positions)
        steps = xp.minimum(steps, other.values.shape[1] - 1)
        short = take_rows(other.passed[:, 1:], steps) - positions
        sums = take_rows(xp.cumulative_sum(other.amounts, axis=1), steps)
        integrals = sums - short * take_rows(other.values, steps)
        return xp.vecdot(self.values, integrals[:, 1:] - integrals[:, :-1]) / other.size[:, 0]
