import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from gpudiff._core.options import RunOptions
from gpudiff._core.runtime import open_runtime
from gpudiff.backends import to_host
from gpudiff.correlation.null.labellings import Labellings, over_labellings
from gpudiff.correlation.null.loading import pool_samples
from gpudiff.study import Inputs, open_study


def permuted_rows(x, groups, measure, device="cpu", features=None, **design):
    """Return the pool, three labellings, and each group's unit rows under them."""
    study = open_study(Inputs(x, groups, **design))
    with open_runtime(RunOptions.checked(0.05, 0, device, 1, None, False), x) as runtime:
        pool = pool_samples(study, measure, 0, runtime)

        def work(pool, backend, labels):
            return labels, [to_host(g.unit) for g in pool.rows(labels, features, backend)]

        plan = Labellings.plan(pool.slots, 0, 3)
        return pool, *next(over_labellings(work, pool, plan, 3, runtime, ""))


def standardised(x):
    centred = np.nan_to_num(x - np.nanmean(x, axis=1, keepdims=True))
    return centred / np.linalg.norm(centred, axis=1, keepdims=True)


@pytest.mark.parametrize("gaps", [0, 0.2])
def test_rows_are_scipys_ranks_in_each_permuted_group_of_unequal_units(device, gaps):
    rng = np.random.default_rng(0)
    unit = np.repeat(np.arange(12), rng.integers(4, 9, 12))
    x = rng.normal(size=(9, len(unit))).round(1)
    x[rng.random(x.shape) < gaps] = np.nan
    features = rng.integers(9, size=(3, 4))
    pool, labels, groups = permuted_rows(x, unit % 3, "spearman", device, features, unit=unit)
    for i, group in np.ndindex(3, 3):
        values = to_host(pool.values)[features[i]][:, labels[i] == group]
        expected = standardised(stats.rankdata(values, axis=1, nan_policy="omit"))
        assert_allclose(groups[group][i, :, : values.shape[1]], expected, atol=1e-6)
        assert not groups[group][i, :, values.shape[1] :].any()


@pytest.mark.parametrize(("measure", "zeros"), [("pearson", [0, 0]), ("spearman", [0.85, 0.1])])
def test_permuted_groups_keep_the_real_groups_tails_and_zeros(device, measure, zeros):
    rng = np.random.default_rng(0)
    real = np.repeat([0, 1], [25, 35])
    x = np.where(real, rng.normal(9, 1, (4, 60)), rng.lognormal(size=(4, 60)))
    x *= rng.random(x.shape) > np.take(zeros, real)
    _, _, groups = permuted_rows(x, real, measure, device)
    for group, rows in enumerate(groups):
        own = x[:, real == group]
        own = standardised(stats.rankdata(own, axis=1) if measure == "spearman" else own)
        assert_allclose(np.sort(rows), np.sort([own] * 3), atol=1e-6)
        assert not np.allclose(rows[0], rows[1])


def test_a_permuted_group_of_another_size_takes_the_real_groups_quantiles():
    unit = np.repeat(np.arange(8), [5, 20, 6, 16, 8, 12, 10, 30])
    x = np.random.default_rng(0).lognormal(size=(2, len(unit)))
    _, labels, groups = permuted_rows(x, unit % 2, "pearson", unit=unit)
    for rows, size in zip(groups[0], (labels == 0).sum(axis=1), strict=True):
        levels = (np.arange(size) + 0.5) / size
        expected = np.quantile(x[:, unit % 2 == 0], levels, axis=1, method="inverted_cdf").T
        assert_allclose(np.sort(rows[:, :size]), standardised(expected), atol=0.03)


def test_the_pool_is_the_same_in_any_order():
    rng = np.random.default_rng(0)
    x = pd.DataFrame(rng.lognormal(size=(7, 30)) * (rng.random((7, 30)) < 0.7)).add_prefix("s")
    groups = pd.Series(list("ab") * 15, x.columns)
    shuffled = x.sample(frac=1, random_state=1).sample(frac=1, axis=1, random_state=1)
    _, _, plain = permuted_rows(x, groups, "pearson")
    pool, _, other = permuted_rows(shuffled, groups, "pearson", compare=["b", "a"])
    assert pool.groups.tolist() == [1, 0]
    assert_array_equal(plain, other)
