"""Counts in which the second group was sequenced more deeply."""

import numpy as np
import pandas as pd

from gpudiff import differential_expression


def counts(ratio, *, bulk=False, n=300, features=300, raised=0, fold=3, seed=0):
    """Return a frame and its groups. The first `raised` features rise in the second group."""
    rng = np.random.default_rng(seed)
    groups = np.repeat([0, 1], n)
    means = rng.lognormal(3 if bulk else -1, 1.3, (features, 1)) * rng.lognormal(0, 0.3, 2 * n)
    means[:, n:] *= ratio
    means[:raised, n:] *= fold
    frame = pd.DataFrame(rng.poisson(means * rng.gamma(10, 0.1, means.shape)))
    return frame.add_prefix("g", axis=0).add_prefix("s", axis=1), groups


def analyse(data, groups, **keywords):
    return differential_expression(data, groups, **{"threads": 1, "device": "cpu"} | keywords)


def values_tested(data, groups, **keywords):
    """What an analysis would test, in the order of the features' names."""
    result = analyse(data, groups, permutations=0, **keywords)
    names = sorted(result.table["feature"], key=lambda name: (len(str(name)), name))
    return result.values(names)


def kinds(result):
    return [getattr(note, "kind", None) for note in result.notes]


def called(result):
    """The numbers of the features that were called."""
    return np.array([int(x[1:]) for x in result.table.query("qvalue <= 0.05")["feature"]])
