"""Ranks within each of a batch of permuted groups, and the portable code that defines them."""

from array_api_compat import array_namespace

from gpudiff._core.arrays import Array, look_up, midranks

PADDING = -1
"""Follows the samples where a group is smaller than the largest of its batch."""


def take_groups(values: Array, features: Array, samples: Array) -> Array:
    """Return ``values[features[b, i], samples[b, j]]``, with NaN for padding."""
    xp = array_namespace(values)
    starts = xp.astype(features, xp.int64)[:, :, None] * values.shape[1]
    places = starts + xp.astype(xp.maximum(samples, 0), xp.int64)[:, None, :]
    taken = look_up(xp.reshape(values, (-1,)), places)
    return xp.where(samples[:, None, :] == PADDING, xp.nan, taken)


def rank_groups(pooled: Array, features: Array, samples: Array) -> Array:
    """Rank each labelling's features among its samples, and centre the ranks on 0.

    `pooled` is float32 mid-ranks over all the samples, `features` is (labellings, m) int32 and
    `samples` is (labellings, width) int32. The result is (labellings, m, width) float32, with NaN
    for missing values and padding.
    """
    xp = array_namespace(pooled)
    taken = take_groups(pooled, features, samples)
    ranks = xp.reshape(midranks(xp.reshape(taken, (-1, taken.shape[2]))), taken.shape)
    counts = xp.astype(xp.count_nonzero(ranks == ranks, axis=2, keepdims=True), xp.float32)
    return ranks - (counts + 1) / 2
