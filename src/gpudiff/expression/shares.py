"""How two groups differ: the parts of the squared 2-Wasserstein distance (Schefzik et al. 2021)."""

from dataclasses import dataclass

from array_api_compat import array_namespace

from gpudiff._core.arrays import Array, look_up, take_rows
from gpudiff.expression.ordering import Ordered

COLUMNS = ("mean_difference", "location", "spread", "shape")


def describe(rows: Ordered) -> dict[str, Array]:
    """Return group 2's mean minus group 1's, and the shares of location, spread and shape."""
    xp = rows.xp
    # Centring protects the variances, but the zeros that are not listed must stay zeros.
    centres = xp.where((rows.pivots < rows.lengths)[:, None], 0.0, rows.values[:, :1])
    scaled = (rows.values - centres) / rows.ranges
    first, second = (_Quantiles.of(rows, scaled, group) for group in (0, 1))
    (mean_1, sd_1), (mean_2, sd_2) = first.moments(), second.moments()
    shorter, longer = sorted((first, second), key=lambda group: group.values.shape[1])
    covariance = shorter.mean_product(longer) - mean_1 * mean_2
    parts = [
        (mean_2 - mean_1) ** 2,
        (sd_2 - sd_1) ** 2,
        xp.maximum(2 * (sd_1 * sd_2 - covariance), 0.0),
    ]
    total = sum(parts)
    total = xp.where(total > 1e-14, total, xp.nan)  # Equal distributions have no shares.
    columns = [(mean_2 - mean_1) * rows.ranges[:, 0], *(part / total for part in parts)]
    return dict(zip(COLUMNS, columns, strict=True))


@dataclass(frozen=True)
class _Quantiles:
    """One group's values in order: `values`, with `zeros` more zeros after the first `above`."""

    values: Array
    size: Array
    zeros: Array
    above: Array

    @classmethod
    def of(cls, rows: Ordered, scaled: Array, group: int) -> "_Quantiles":
        xp = rows.xp
        size, zeros = rows.counts[:, group, None], rows.zeros[:, group, None]
        listed = xp.astype(size - zeros, xp.int64)
        member = rows.labels == group
        values = look_up(xp.reshape(scaled, (-1,)), xp.nonzero(xp.reshape(member, (-1,)))[0])
        width = max(1, int(xp.max(listed)))
        if values.shape[0] == scaled.shape[0] * width:
            values = xp.reshape(values, (-1, width))
        else:
            places = xp.arange(width, dtype=xp.int64)
            places = xp.where(
                places < listed, xp.cumulative_sum(listed, axis=0) - listed + places, -1
            )
            values = look_up(xp.concat([xp.zeros(1, dtype=xp.float64), values]), places + 1)
        above = xp.count_nonzero(values > 0, axis=1)[:, None] if xp.any(zeros > 0) else zeros
        return cls(values, size, zeros, xp.astype(above, xp.float64))

    def moments(self) -> tuple[Array, Array]:
        xp = array_namespace(self.values)
        mean = xp.sum(self.values, axis=1) / self.size[:, 0]
        variance = xp.vecdot(self.values, self.values) / self.size[:, 0] - mean**2
        return mean, xp.sqrt(xp.maximum(variance, 0.0))

    def mean_product(self, other: "_Quantiles") -> Array:
        """Integrate the product of two quantile functions, which are both steps."""
        xp = array_namespace(self.values)
        places = xp.arange(self.values.shape[1], dtype=xp.float64)
        places = places + xp.where(places >= self.above, self.zeros, 0.0)
        ratio = other.size / xp.maximum(self.size, 1.0)
        sums = xp.cumulative_sum(other.values, axis=1)

        def integral(position: Array) -> Array:
            position = position - xp.minimum(xp.maximum(position - other.above, 0.0), other.zeros)
            step = xp.minimum(xp.floor(position), other.values.shape[1] - 1.0)
            index = xp.astype(step, xp.int64)
            return take_rows(sums, index) - (step + 1 - position) * take_rows(other.values, index)

        areas = integral((places + 1) * ratio) - integral(places * ratio)
        return xp.vecdot(self.values, areas) / other.size[:, 0]
