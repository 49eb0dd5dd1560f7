"""The formulas behind ``counts=True``, on cases whose answer is known."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from preparation.counted import values_tested
from scipy import stats

from gpudiff import differential_correlation
from gpudiff.backends import Backend
from gpudiff.preparation.depth.classes import alike, gaps_beyond_chance
from gpudiff.preparation.depth.correlation import for_correlation
from gpudiff.preparation.depth.estimate import estimate_depths
from gpudiff.preparation.depth.levelling import depth_bins, shares_kept
from gpudiff.preparation.depth.reading import Reading
from gpudiff.study import Design
from gpudiff.study.sources import array_matrix

HALVES = np.repeat([0, 1], 10)


def estimate(x, classes):
    reading = Reading(array_matrix(x), Backend.on_host())
    with reading.backend.activate():
        return estimate_depths(reading, np.arange(len(x)), classes)


def correlated(x, groups, **keywords):
    return differential_correlation(x, groups, counts=True, permutations=0, threads=1, **keywords)


def test_missing_values_do_not_make_a_sample_or_its_group_shallower():
    x = np.outer(np.geomspace(1e4, 1e5, 40), np.ones(20))
    x[:30, 2:8] = np.nan
    found = estimate(x, HALVES).of_samples
    assert_allclose(found, found[0], rtol=1e-4)


def test_an_erratic_feature_hardly_moves_a_total():
    x = np.full((20, 20), 100.0)
    x[0, 0] = 1e6
    found = estimate(x, 0 * HALVES).of_samples
    assert found[0] / found[1] < 1.06


def test_a_deviation_is_the_log_ratio_that_depth_leaves():
    x = np.outer(np.full(41, 1e4), 1 + HALVES)
    x[0], x[1] = 1e4, 0.6  # Of its 12 reads, the shallow half expects too few.
    deviations = estimate(x, HALVES).deviations
    assert_allclose(deviations[:, 0], [np.log(2), -np.log(2)], atol=1e-3)
    assert_array_equal(np.isnan(deviations[:, 1]), [True, False])
    assert_allclose(deviations[:, 2:], 0, atol=1e-3)


def test_raised_features_do_not_decide_the_depth_by_being_the_best_counted():
    x = np.random.default_rng(0).poisson(50, (6000, 20))
    x[:600, 10:] *= 4
    found = estimate(x, HALVES).of_samples
    assert found[10:].mean() / found[:10].mean() == pytest.approx(1, abs=0.01)


def test_many_groups_that_differ_by_chance_keep_their_totals():
    x = np.random.default_rng(0).poisson(20, (30, 400))
    grouped, whole = (estimate(x, np.arange(400) % n).of_samples for n in (100, 1))
    assert np.mean(grouped == whole) > 0.9


def test_among_many_groups_chance_is_judged_by_bonferroni():
    classes = np.repeat(np.arange(20), 50)
    design, values = Design(tuple(range(20)), classes), np.resize([-1.0, 1], 1000)
    limit = stats.norm.isf(0.025 / 20) * (1 / 50 + 1 / 950) ** 0.5
    for share, found in (0.95, False), (1.05, True):
        gaps = gaps_beyond_chance(
            values + share * limit * (classes == 0), design, classes, 0 * classes
        )
        assert gaps.any() == found


def test_paired_units_are_sets_of_their_own_and_the_rest_share_one():
    classes, units = np.array([0, 1, 0, 1, 0, 1]), np.array([0, 0, 1, 1, 2, 3])
    sets = alike(Design((0, 1), classes, units=units), classes, np.ones(6))
    assert_array_equal(sets, [1, 1, 2, 2, 0, 0])


def test_a_set_with_one_class_is_levelled_against_all_the_samples():
    depths, classes, sets = np.array([1.0, 1, 4, 4]), np.array([0, 0, 1, 1]), np.array([0, 0, 1, 1])
    assert_allclose(depths * shares_kept(depths, Design((0, 1), classes), classes, sets), 1)


def test_equally_deep_samples_keep_equal_shares():
    depths, classes = np.array([1.0, 4, 4, 4]), np.array([0, 0, 1, 1])
    kept = shares_kept(depths, Design((0, 1), classes), classes, 0 * classes)
    assert_allclose(kept, [1, 1, 0.5, 0.5])


def test_a_bin_spans_a_fifth_in_log_depth():
    logs, classes = np.linspace(-1, 1, 2001), np.arange(2001) % 2
    bins = depth_bins(np.exp(logs), Design((0, 1), classes), classes)[0]
    assert np.ptp(logs[bins == 3]) == pytest.approx(0.2, abs=0.005)


def test_one_group_that_no_bin_could_compare_makes_all_thinned():
    groups = np.arange(80) % 4
    x = np.outer(np.full(30, 1e6), np.take([4, 1, 4, 4], groups))
    values = values_tested(x, groups, counts=True, reference=0)
    assert_allclose(values, np.log2(1e6), atol=0.01)
    # Thinning draws each feature and sample afresh.
    thinned = values.to_numpy()[:, groups == 2]
    assert min(len(np.unique(thinned[0])), len(np.unique(thinned[:, 0]))) > 15


def test_values_are_on_the_scale_of_the_thinned_counts():
    x = np.outer(np.full(30, 1e6), np.take([1, 4], HALVES))
    assert_allclose(values_tested(x, HALVES, counts=True), np.log2(1e6), atol=0.01)


def test_two_layers_are_thinned_independently():
    x = np.outer(np.full(25, 1000), 1 + HALVES)
    x[:, :10] += np.arange(10)
    result = correlated(x, HALVES, other=x)
    first, second = (result.values(range(25), other=other).to_numpy() for other in (False, True))
    assert np.mean(first[:, 10:] == second[:, 10:]) < 0.2


@pytest.fixture(scope="module")
def sparse_counts():
    """Two groups with the same depths, so that nothing is thinned."""
    half = np.random.default_rng(0).poisson(np.linspace(0.2, 1, 100), (30, 100)).astype(float)
    half[0], half[1], half[2] = 3, np.arange(100) < 19, np.arange(100) < 20
    half[3, 50:80] = np.nan
    return np.tile(half, 2), np.repeat([0, 1], 100)


def test_sparse_counts_become_negative_binomial_residuals(sparse_counts):
    x, groups = sparse_counts
    result, depths = correlated(x, groups), estimate(x, groups).of_samples
    exposures = np.where(np.isnan(x), np.nan, depths)
    means = exposures * (np.nansum(x, axis=1) / np.nansum(exposures, axis=1))[:, None]
    expected = (x - means) / stats.nbinom.std(10, 10 / (10 + means))
    assert_allclose(result.values(range(2, 30)), expected[2:], atol=1e-9)
    assert result.skipped["feature"].tolist() == [1]


def test_sparcc_gets_the_counts_themselves(sparse_counts):
    study = for_correlation(correlated(*sparse_counts)._study, "sparcc")[0]
    assert_array_equal(study.matrix.dense(np.arange(30), Backend.on_host()), sparse_counts[0])


def test_a_small_group_needs_counts_in_half_of_its_samples():
    x = np.tile(np.random.default_rng(0).poisson(50, (25, 10)), 2)
    x[0, :5], x[1, :6] = 0, 0
    assert correlated(x, HALVES).skipped["feature"].tolist() == [1]


def test_rare_fractional_counts_are_steady_yet_still_counts():
    rng = np.random.default_rng(0)
    x = rng.poisson(0.4, (200, 20)) * rng.uniform(0.8, 1.2, (200, 20))
    assert values_tested(x, HALVES, counts=True).shape == x.shape
