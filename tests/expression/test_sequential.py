"""How many permutations each feature gets, and that stopping early changes no call."""

import numpy as np
import pandas as pd
import pytest
from examples import table_of
from scipy import sparse, stats

from gpudiff import differential_expression
from gpudiff._core.runtime import open_runtime
from gpudiff.expression.own_draws import OwnDraws


def two_valued(ones, size):
    """Rows whose permutation p-value is Fisher's exact one, which comes with them."""
    x = np.array([np.r_[np.arange(size) < a, np.arange(size) < b] for a, b in ones], dtype=float)
    exact = [stats.fisher_exact([[a, size - a], [b, size - b]]).pvalue for a, b in ones]
    return x, np.arange(2 * size) // size, np.array(exact)


def test_a_middling_pvalue_rests_on_twenty_exceedances():
    x, groups, exact = two_valued([(12, 22), (14, 23), (20, 26)], 60)
    table = table_of(x, groups)
    assert (table["pvalue"] * (table["permutations"] + 1) > 20).all()
    assert table["pvalue"].div(exact).between(0.5, 2).all()


def test_a_call_is_counted_to_a_tenth_of_alpha():
    x, groups, _ = two_valued([(0, 50), *[(20, 20)] * 199], 60)
    assert table_of(x, groups)["permutations"][0] == 10 * 200 / 0.05


def test_a_feature_that_cannot_be_called_retires_before_its_twenty_exceedances():
    x, groups, exact = two_valued([(10, 23)] + [(20, 20)] * 999, 60)
    assert exact[0] * 1024 < 15
    assert table_of(x, groups)["permutations"][0] == 1024


def test_a_feature_just_inside_the_cut_is_not_taken_for_hopeless():
    x, groups, exact = two_valued([(7, 25), *[(20, 20)] * 49], 60)
    assert 0.2 < exact[0] * 50 / 0.05 < 0.5
    assert all(table_of(x, groups, rng=seed)["qvalue"][0] <= 0.05 for seed in range(40))


def test_an_enumerated_pvalue_is_never_replaced_by_an_estimate():
    first = table_of(np.arange(16.0)[None], np.arange(16) // 8).iloc[0]
    assert (first["pvalue"], first["pvalue_from"]) == (2 / 12_870, "counted")


@pytest.mark.parametrize("strata", [None, np.arange(6000) % 2])
def test_a_few_rare_features_among_many_samples_get_their_exact_pvalues(strata):
    x, groups, exact = two_valued([(4, 20), (6, 22), (10, 30), (9, 9)], 3000)
    table = table_of(sparse.csr_array(x), groups, strata=strata, alpha=0.002)
    assert (table["permutations"][:3] > 1024).all()
    assert table["pvalue"].div(exact).between(0.4, 2.5).all()
    swapped = table_of(x, groups, strata=strata, alpha=0.002, compare=[1, 0])
    pd.testing.assert_series_equal(table["pvalue"], swapped["pvalue"])


def test_own_draws_reach_a_score_as_often_as_the_exact_distribution():
    x, groups, exact = two_valued([(3, 9), (0, 40), (7, 5)], 3000)
    result = differential_expression(x, groups, permutations=0, check_depth=False)
    scan = result._settings.scan(result._study)
    going = np.array([True, False, True])
    with open_runtime(result._options, x) as runtime:
        found = OwnDraws.of(scan, result.table).exceedances(runtime, going, slice(50, 200_050))
    expected = 200_000 * exact * going
    assert (abs(found - expected) <= 4 * expected**0.5).all()
