"""Small studies with a known truth."""

import numpy as np
import pandas as pd

from gpudiff import differential_correlation

PAIR = ["feature_a", "feature_b"]


def two_groups(n_1, n_2):
    return np.repeat([0, 1], [n_1, n_2])


def planted_module(rng, size, n, r_1, r_2, n_features):
    """The first `size` features go from r_1 to r_2. The next `size` keep r_1 in both groups."""
    x = rng.normal(size=(n_features, 2 * n))
    for block, r in (x[:size, :n], r_1), (x[:size, n:], r_2), (x[size : 2 * size], r_1):
        block[:] = (1 - r) ** 0.5 * block + r**0.5 * rng.normal(size=block.shape[1])
    return x, two_groups(n, n)


def alike(rng, n_features, n_1=25, n_2=35):
    """Half of the features share a factor, in both groups."""
    x = rng.normal(size=(n_features, n_1 + n_2))
    x[: n_features // 2] += rng.uniform(-0.5, 1.5, (n_features // 2, 1)) * rng.normal(
        size=n_1 + n_2
    )
    return x, two_groups(n_1, n_2)


def with_gaps(rng, x, share):
    return np.where(rng.random(x.shape) < share, np.nan, x)


def named(x, *variables):
    """Give a matrix, and variables of its samples, names."""
    frame = pd.DataFrame(x).add_prefix("s").add_prefix("f", axis=0)
    return frame, *(pd.Series(variable, frame.columns) for variable in variables)


def every_pair(x, groups, **keywords):
    keywords = {"permutations": 0, "top": None} | keywords
    table = differential_correlation(x, groups, **keywords).table
    return table.sort_values(PAIR, ignore_index=True)


def compositions(rng, n_features, spread=0.0, n=40):
    """Counts of independent taxa in two groups. `spread` makes their variances unequal."""
    scales = np.exp(spread * rng.normal(size=(n_features, 1)))
    amounts = np.exp(rng.normal(size=(n_features, 2 * n)) * scales + rng.normal(size=scales.shape))
    return rng.multinomial(20_000, (amounts / amounts.sum(axis=0)).T).T, two_groups(n, n)
