"""Far-tail p-values against exact distributions, and against long counts."""

import math

import numpy as np
import pytest
from examples import table_of
from scipy import sparse, stats

from gpudiff import differential_expression
from gpudiff.expression import sequential


def assert_close_in_log(table, exact):
    assert (table["pvalue_from"] == "estimated").all()
    errors = np.abs(np.log10(table["pvalue"] / exact))
    assert (errors <= 0.5 - 0.15 * np.log10(exact)).all()


@pytest.mark.parametrize("sizes", [(60, 60), (25, 200)])
@pytest.mark.parametrize("change", ["shift", "spread"])
def test_against_scipys_exact_ks_test(device, sizes, change):
    groups, amounts = np.repeat([0, 1], sizes), np.array([[1.8], [2.5], [4]])
    x = np.random.default_rng(0).normal(size=(3, len(groups)))
    x = x + amounts * groups if change == "shift" else x * (1 + 30 * amounts * (1 - groups))
    exact = [stats.ks_2samp(*np.split(row, sizes[:1]), method="exact").pvalue for row in x]
    assert_close_in_log(table_of(x, groups, statistic="ks", device=device), exact)


@pytest.mark.parametrize("kind", [np.array, sparse.csr_array])
@pytest.mark.parametrize("statistic", ["emd", "cvm", "omnibus"])
def test_against_fishers_exact_test(kind, statistic):
    ones = [(0, 20), (5, 40), (10, 75), (0, 80)]
    x = np.array([np.r_[np.arange(80) < a, np.arange(80) < b] for a, b in ones], dtype=float)
    exact = [stats.fisher_exact([[a, 80 - a], [b, 80 - b]]).pvalue for a, b in ones]
    assert_close_in_log(table_of(kind(x), np.arange(160) // 80, statistic=statistic), exact)


@pytest.mark.parametrize("cells", [1, 3])
def test_pairs_against_the_sign_test(cells):
    risen = np.array([[60], [66], [70]])
    up, side = np.arange(70) < risen, np.repeat(np.arange(140), cells)
    design = {"strata" if cells == 1 else "unit": side % 70}
    table = table_of(np.c_[~up, up][:, side] * 1.0, side // 70, **design)
    assert_close_in_log(table, [stats.binomtest(k, 70).pvalue for k in risen[:, 0]])


@pytest.mark.parametrize("design", ["spread", "skew", "trend", "three groups"])
def test_estimates_are_near_long_counts(design):
    rng = np.random.default_rng(0)
    groups = np.arange(60) % {"trend": 12, "three groups": 3}.get(design, 2)
    groups = (np.arange(60) < 12).astype(int) if design == "skew" else groups
    x = rng.lognormal(0, 0.5, (100, 60)) if design == "skew" else rng.normal(size=(100, 60))
    x = x * (1 + 2.5 * groups) if design == "spread" else x + 0.55 * x.std() * stats.zscore(groups)
    table = table_of(x, groups, trend=design == "trend")
    counted = table_of(x, groups, trend=design == "trend", permutations=200_000)["pvalue"]
    compared = (table["pvalue_from"] == "estimated") & (counted > 1e-4)
    assert compared.sum() >= 10
    assert (table["pvalue"] / counted)[compared].between(0.5, 4).all()


def test_no_estimate_is_under_one_in_the_number_of_labellings():
    groups = np.arange(40) % 2
    x = np.random.default_rng(0).normal(size=(20, 40)) + 50 * groups
    assert table_of(x, groups)["pvalue"].mul(math.comb(40, 20)).between(0.999, 100).all()


def test_a_coarse_null_starts_the_tail_at_all_of_its_tied_scores():
    sizes = [(0, 10), (0, 12), (1, 14), (0, 14)]
    x = np.array([np.r_[np.arange(200) < a, np.arange(200) < b] for a, b in sizes], dtype=float)
    exact = [stats.fisher_exact([[a, 200 - a], [b, 200 - b]]).pvalue for a, b in sizes]
    table = table_of(x, np.arange(400) // 200)
    assert (table["pvalue"] / exact).between(1 / 3, 3).all()


def test_a_small_group_that_holds_both_tails_against_the_exact_distribution():
    """No shift could reach this score, so only the feature's own change of shape gives its tail."""
    totals, levels = np.array([10, 140, 10]), [-1, 0, 1]
    ways = np.array([(low, 20 - low - high, high) for low in range(11) for high in range(11)])
    scores = np.array([stats.wasserstein_distance(levels, levels, x, totals - x) for x in ways])
    real = np.array([8, 4, 8])
    reached = scores >= stats.wasserstein_distance(levels, levels, real, totals - real) - 1e-9
    exact = stats.multivariate_hypergeom.pmf(ways[reached], totals, 20).sum()
    x = np.r_[np.repeat(levels, real), np.repeat(levels, totals - real)][None]
    assert_close_in_log(table_of(x, np.arange(160) < 20), [exact])


def test_the_tail_is_that_of_the_leading_pair_of_groups_wherever_it_comes():
    groups = np.repeat([0, 1, 2], [60, 60, 12])
    x = np.random.default_rng(0).normal(size=(3, 132)) + 3 * (groups == 2)
    assert_close_in_log(table_of(x, groups), table_of(x[:, ::-1], groups[::-1])["pvalue"])


def test_sparse_cells_in_units_get_the_dense_estimates():
    rng, donors = np.random.default_rng(0), np.repeat(np.arange(40), 6)
    x = rng.poisson(0.3 + 1.5 * (donors % 2), (3, 240))
    dense, found = (table_of(k(x), donors % 2, unit=donors) for k in (np.array, sparse.csr_array))
    assert (dense["pvalue_from"] == "estimated").all()
    np.testing.assert_allclose(found["pvalue"], dense["pvalue"], rtol=1e-3)


def test_no_estimate_makes_or_unmakes_a_call(monkeypatch):
    rng, groups = np.random.default_rng(0), np.arange(40) % 2
    x = rng.normal(size=(400, 40)) + np.linspace(0, 1.5, 400)[:, None] * groups
    calls, counted = [table_of(x, groups)["qvalue"] <= 0.05], None
    for wrong in 0.9, 1e-200:
        monkeypatch.setattr(sequential, "estimate_pvalues", lambda *_, p=wrong, **__: p)
        table = table_of(x, groups)
        calls.append(table["qvalue"] <= 0.05)
        counted = table if counted is None else counted  # No call survives an estimate of 0.9.
        reached = counted["pvalue"] * (counted["permutations"] + 1) > 1.5
        assert reached[calls[0]].any()
        assert (table["pvalue_from"][reached] == "counted").all()
    assert calls[0].equals(calls[1])
    assert calls[0].equals(calls[2])


def test_a_count_of_permutations_gives_counted_pvalues():
    table = table_of(np.arange(60.0)[None], np.arange(60) // 30, permutations=999)
    assert table[["pvalue", "pvalue_from"]].iloc[0].tolist() == [0.001, "counted"]


@pytest.mark.parametrize("kind", [np.array, sparse.csr_array])
def test_a_null_that_one_value_dominates_is_noted(kind):
    x = np.tile(np.random.default_rng(0).normal(size=50), (4, 1))
    x[0, 3], x[1, 3], x[2, 3], x[3, 3:5] = 100, -100, 9, 100
    result = differential_expression(kind(x), np.arange(50) % 2)
    table = result.table.sort_values("feature")
    assert table["note"].str.contains("one extreme value").tolist() == [True, True, False, False]
    assert table["qvalue"].notna().all()
    assert "In 2 features, one extreme value" in repr(result)
