"""The moments of two groups' quantile functions, and the portable code that defines them."""

from array_api_compat import array_namespace

from gpudiff._core.arrays import Array, look_up, search_rows, take_rows


def split_moments(
    values: Array, samples: Array, sizes: Array | None, lengths: Array, sides: Array
) -> Array:
    """Return `moments` as (features, 5), for rows sorted downwards and scaled to 0..1.

    Each step's sample puts it on one of the (samples,) `sides`, with its size or else 1.
    """
    xp = array_namespace(values)
    inside = xp.arange(values.shape[1], dtype=xp.int32) < lengths[:, None]
    lowest = take_rows(values, xp.maximum(lengths - 1, 0)[:, None])
    masses = xp.astype(inside, xp.float64) if sizes is None else sizes
    second = xp.where(look_up(sides, samples), masses, 0.0)
    scaled = xp.where(
        inside & (values[:, :1] > lowest), (values - lowest) / (values[:, :1] - lowest), 0.0
    )
    return xp.stack(moments(scaled, masses - second, second), axis=1)


def moments(values: Array, first: Array, second: Array) -> list[Array]:
    """Return two sides' means, their mean squares, and their quantile functions' mean product.

    `first` and `second` count each side's samples at each of the sorted values.
    """
    xp = array_namespace(values)
    sides = [x / xp.maximum(xp.sum(x, axis=1, keepdims=True), 1.0) for x in (first, second)]
    passed, reached = (xp.cumulative_sum(x, axis=1) for x in sides)
    # The area under the first's quantile function, up to the end of each of the second's steps.
    step = xp.minimum(search_rows(passed, reached), values.shape[1] - 1)
    areas = take_rows(xp.cumulative_sum(sides[0] * values, axis=1), step)
    areas = areas - (take_rows(passed, step) - reached) * take_rows(values, step)
    pieces = xp.diff(areas, axis=1, prepend=xp.zeros_like(areas[:, :1]))
    powers = [xp.sum(side * x, axis=1) for x in (values, values * values) for side in sides]
    return [*powers, xp.sum(pieces * values, axis=1)]
