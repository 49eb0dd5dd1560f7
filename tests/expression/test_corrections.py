"""Each test here fails without one particular correction."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from examples import table_of
from numpy.testing import assert_allclose
from scipy import optimize, sparse, stats

from gpudiff import differential_expression
from gpudiff.expression.saddlepoint import Sum, exponent
from gpudiff.expression.stability import resample
from gpudiff.study import Design
from gpudiff.study.labellings import Slots
from gpudiff.study.weights import Model, merge_levels


@pytest.mark.parametrize("design", ["strata", "covariates"])
def test_a_feature_whose_gaps_confound_the_groups_is_not_tested(rng, design):
    groups, batch = np.arange(40) % 2, np.arange(40) // 20
    x = rng.normal(size=(2, 40))
    x[0, groups != batch] = np.nan
    table = table_of(x, groups, permutations=50, **{design: batch})
    assert table["note"].tolist() == ["its missing values leave nothing to permute", ""]


def test_the_null_median_of_an_enumeration_is_from_a_fair_sample():
    x = np.arange(16.0)[None] ** 2
    sides = (np.isin(np.arange(16), chosen) for chosen in combinations(range(16), 8))
    exact = [np.abs(x[0, side] - x[0, ~side]).mean() for side in sides]
    median = table_of(x, np.arange(16) % 2)["null_median"][0]
    assert 30 < stats.percentileofscore(exact, median) < 70


def test_null_scores_of_unequal_groups_are_the_largest_distance_of_any_pair(rng):
    groups, y = np.repeat([0, 1, 2], [20, 20, 3]), rng.normal(size=43)
    result = differential_expression(y[None], groups, permutations=0)
    shuffled = (np.split(rng.permutation(y), [20, 40]) for _ in range(300))
    brute = [max(stats.wasserstein_distance(*p) for p in combinations(s, 2)) for s in shuffled]
    assert stats.ks_2samp(result.null_scores(0), brute).pvalue > 0.001


def test_tied_pvalues_are_ordered_by_score_over_null_not_by_scale(rng):
    groups = np.arange(60) % 2
    x = (rng.normal(size=(2, 60)) + [[2], [4]] * groups) * [[100], [1]]
    assert differential_expression(x, groups, permutations=100).table["feature"].tolist() == [1, 0]


def test_pair_is_the_surest_and_score_the_largest_of_the_pairwise_tables(rng):
    groups = np.repeat(list("abc"), [30, 30, 8])
    y = rng.normal(size=68) + 3 * (groups == "b") + 60 * (np.arange(68) == 67)
    result = differential_expression(y[None], groups, covariates=rng.normal(size=68))
    assert result.table["pair"][0] == "a vs b"
    assert result.table["score"][0] == max(x["score"][0] for x in result.pairwise.values())


def test_residuals_that_differ_only_by_rounding_still_tie(rng):
    batch, groups = np.arange(60) // 20, np.arange(60) % 2
    y = np.tile(rng.integers(3, size=20), 3)
    scores = [
        table_of(row[None], groups, strata=batch, statistic="cvm", permutations=0)["score"][0]
        for row in (y * 1.0, y * 0.1 + batch / 7)
    ]
    gaps = stats.ecdf(y[::2]).cdf.evaluate(y) - stats.ecdf(y[1::2]).cdf.evaluate(y)
    assert_allclose(scores, np.sum(gaps**2) / 4)


def test_a_value_on_a_bins_edge_or_at_the_minimum_is_in_the_lower_bin():
    x = np.array([[1.0, 1.2, 1.6, 1.1, 1.15, 1.5]])
    assert table_of(x, list("aaabbb"), bin_width=0.2, permutations=0)["score"][0] == 0


def test_the_location_share_uses_the_adjusted_difference(rng):
    groups, batch = np.arange(400) // 200, np.repeat([0, 1, 0, 1], [170, 30, 30, 170])
    y = rng.normal(size=400) * (1 + groups) + groups + 5 * batch
    row = table_of(y[None], groups, strata=batch, permutations=0).iloc[0]
    rest = y - pd.Series(y).groupby(batch).transform("mean").to_numpy()
    expected = (row["mean_difference"] / (rest[200:].std() - rest[:200].std())) ** 2
    assert row["location"] / row["spread"] == pytest.approx(expected)


def test_a_sparse_row_with_negative_values_has_its_dense_null(rng):
    x = rng.normal(size=(3, 50)) * (rng.random((3, 50)) < 0.5)
    dense, found = (table_of(k(x), np.arange(50) % 2) for k in (np.array, sparse.csr_array))
    assert_allclose(found[["score", "null_median"]], dense[["score", "null_median"]], rtol=1e-5)


def test_features_with_as_many_gaps_in_other_places_have_their_own_regression(rng):
    groups = np.arange(30) % 2
    z, x = rng.normal(size=30) + 2 * groups, rng.normal(size=(2, 30))
    x[0, :10] = x[1, 20:] = np.nan
    both, alone = (table_of(y, groups, covariates=z, permutations=99) for y in (x, x[1:]))
    assert both["null_median"][1] == pytest.approx(alone["null_median"][0])


def test_bins_take_up_a_covariate_that_acts_as_a_curve(rng):
    z = rng.normal(size=400)
    groups = z + rng.normal(size=400) > 0
    x = 3 * z**2 + 0.2 * rng.normal(size=(20, 400)) + 0.8 * groups
    assert table_of(x, groups, covariates=z, permutations=200)["pvalue"].max() < 0.05


def test_bins_never_part_equal_covariates():
    z = np.repeat([-1.0, 0.3, 1], [50, 90, 60])
    groups = (np.arange(200) % 10 < 5 + 3 * z).astype(np.intp)
    strata = Model.of(Design((0, 1), groups, covariates=stats.zscore(z)[:, None])).nuisance.strata
    assert (pd.Series(strata).groupby(z).nunique() == 1).all()
    assert len(set(strata)) == 3


def test_bins_follow_every_covariate_that_predicts_a_group(rng):
    z = stats.zscore(rng.normal(size=(900, 2)))
    groups = np.where(z[:, 0] + rng.normal(size=900) > 0, 0, 1 + (z[:, 1] > rng.normal(size=900)))
    strata = Model.of(Design((0, 1, 2), groups, covariates=z)).nuisance.strata
    assert (pd.DataFrame(z).groupby(strata).var().mean() < 0.3).all()


def test_a_trends_levels_keep_both_the_bulk_and_the_tail_of_skewed_numbers():
    doses = stats.lognorm.ppf((np.arange(500) + 0.5) / 500, 1.5)
    merged = pd.Series(doses).groupby(merge_levels(doses, 32)).transform("mean")
    assert stats.pearsonr(doses, merged).statistic > 0.99
    assert stats.spearmanr(doses, merged).statistic > 0.99


def test_a_short_trend_says_that_only_its_mirror_image_ties():
    result = differential_expression(np.arange(4.0)[None], np.arange(4), trend=True)
    assert "smallest possible p-value is 0.083" in repr(result)


def test_units_swap_only_with_units_that_span_the_same_strata():
    units, strata = np.repeat(np.arange(4), 2), np.array([0, 0, 0, 0, 0, 1, 0, 1])
    assert Slots.of(Design((0, 1), units % 2, strata, units)).ways == 4


def test_the_difference_does_not_depend_on_which_units_can_swap(rng):
    donor = np.repeat(np.arange(8), 10)
    batch = np.where(donor < 3, 0, rng.integers(2, size=80))
    x = rng.normal(size=(2, 80)) + (donor < 3)
    slopes = np.linalg.lstsq(np.c_[donor % 2, np.eye(2)[batch]], x.T)[0][0]
    table = table_of(x, donor % 2, unit=donor, strata=batch, permutations=0)
    assert_allclose(table["mean_difference"], slopes)


@pytest.mark.parametrize("design", ["pairs", "trend"])
def test_a_resample_varies_where_each_label_has_one_sample_and_keeps_copies_together(rng, design):
    groups = np.arange(20) // (10 if design == "pairs" else 1)
    keywords = {"strata": np.arange(20) % 10} if design == "pairs" else {"trend": True}
    study = differential_expression(np.eye(20), groups, permutations=0, **keywords)._study
    drawn = resample(study, rng)
    distinct = len(set(drawn.matrix.columns))
    assert distinct < len(drawn.matrix.columns) == 20
    assert len(Slots.of(drawn.design).labels) == distinct


def test_stability_keeps_the_studys_own_null_though_a_resample_has_fewer_labellings(rng):
    groups = np.arange(16) % 2
    x = rng.normal(size=(60, 16)) + 3 * groups * (np.arange(60) < 5)[:, None]
    auto, own = (differential_expression(x, groups, null=null) for null in ("auto", "own"))
    pd.testing.assert_frame_equal(auto.stability(3), own.stability(3))


def test_the_exponent_for_pairs_is_cramers(rng):
    half = rng.lognormal(size=30) / 2
    total = Sum(
        np.c_[half, -half].reshape(1, 60),
        np.ones((1, 60)),
        np.arange(60)[None] // 2,
        np.arange(0, 61, 2)[None],
        np.array([[0.0, 1]]),
        np.ones((1, 30, 2)),
    )
    for target in half.sum() * np.array([0.3, 0.6, 0.9]):
        best = optimize.minimize_scalar(lambda t, y=target: np.log(np.cosh(t * half)).sum() - t * y)
        found = exponent(total, np.array([target]), np.array([np.inf]))
        assert found[0] == pytest.approx(-best.fun, rel=2e-3)
