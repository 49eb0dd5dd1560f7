"""Small results with a known truth, for the tests of everything that reads a result."""

from functools import cache

import numpy as np
import pandas as pd

import gpudiff

HOSTILE = [
    "<b>bold</b>",
    r"$\x$",
    "</script><script>document.title='hacked'</script>",
    '"><img src=x onerror="document.title=\'hacked\'">',
    "{{ 7 * 7 }} & <!--",
    "遺伝子 β",
    "_hidden",
]
HOSTILE_GROUPS = (r"$\y$", "_<i>case</i>")
LONG_GROUPS = [
    f"Cells treated with compound {x} for twenty-four hours in vitro" for x in "ABCDEFGH"
]


def table_of(x, groups, **keywords):
    """The features' table, in their own order."""
    table = gpudiff.differential_expression(x, groups, check_depth=False, **keywords).table
    return table.sort_values("feature", ignore_index=True)


def study(names=(), labels=("control", "case"), n_features=60):
    """Features 0-7 rise in the second group. There, 1-4 lose their tie to 0 and 5-7 reverse it."""
    x = np.random.default_rng(0).normal(size=(n_features, 120))
    x[1:8] *= 0.4
    x[1:8, :60] += x[0, :60]
    x[5:8, 60:] -= x[0, 60:]
    x[:8, 60:] += 2
    features = [*names, *(f"g{i}" for i in range(len(names), n_features))]
    data = pd.DataFrame(x, features, [f"s{i}" for i in range(120)])
    return data, pd.Series(pd.Categorical(np.repeat(labels, 60), labels), data.columns)


@cache
def genes(hostile=False, **options):
    data, groups = study(HOSTILE, HOSTILE_GROUPS) if hostile else study()
    return gpudiff.differential_expression(data, groups, **options)


@cache
def pairs(hostile=False, **options):
    data, groups = study(HOSTILE, HOSTILE_GROUPS) if hostile else study()
    return gpudiff.differential_correlation(data, groups, **options)


@cache
def two_layers():
    """Both matrices name their features g0, g1, ... The first one's g0 is the hub."""
    data, groups = study()
    other = data.iloc[1:40].set_axis(data.index[:39])
    return gpudiff.differential_correlation(data.iloc[[0, *range(40, 60)]], groups, other=other)


@cache
def nothing(analysis):
    """Two groups that hold the very same samples."""
    data, groups = study()
    data.iloc[:, 60:] = data.iloc[:, :60].to_numpy()
    return analysis(data, groups)


@cache
def eight_groups():
    return gpudiff.differential_expression(study()[0], np.repeat(LONG_GROUPS, 15), permutations=200)


def tissues():
    """A control and two treatments in two tissues. The drug raises 0-7 and ties them, in liver."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(60, 120))
    x[:8, 80:100] = 0.2 * x[:8, 80:100] + rng.normal(3, size=20)
    data = pd.DataFrame(x, [f"g{i}" for i in range(60)], [f"s{i}" for i in range(120)])
    treatments = np.tile(np.repeat(["control", "drug", "sham"], 20), 2)
    columns = {"treatment": treatments, "tissue": np.repeat(["kidney", "liver"], 60)}
    return data, pd.DataFrame(columns, data.columns)


@cache
def screen(analysis=gpudiff.differential_expression, reference="control"):
    data, sheet = tissues()
    return analysis(data, sheet["treatment"], reference=reference, by=sheet["tissue"])
