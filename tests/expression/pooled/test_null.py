"""The pooled null, against brute force and planted truth."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse, special, stats

from gpudiff import InputError
from gpudiff._core.fdr import benjamini_hochberg
from gpudiff._core.options import RunOptions
from gpudiff._core.runtime import open_runtime
from gpudiff.backends import Backend, Capacity
from gpudiff.expression.pooled import pooled_test
from gpudiff.expression.pooled.histograms import bin_edges, find_bins
from gpudiff.expression.pooled.prior import fit_prior
from gpudiff.study import Inputs, open_study


def pooled(x, groups, device="cpu", permutations=None, **keywords):
    options = RunOptions.checked(0.05, 0, device, 1, None, False)
    with open_runtime(options, None) as runtime:
        return pooled_test(open_study(Inputs(x, groups, **keywords)), 0, runtime, permutations)


def called(table):
    return benjamini_hochberg(table["pvalue"].to_numpy()) <= 0.05


def noise(rng, m, n):
    return rng.normal(size=(m, n)) * np.exp(0.3 * rng.normal(size=(m, 1)))


def cells(rng, m, sizes, between=0.3):
    donor = np.repeat(np.arange(len(sizes)), sizes)
    shifts = between * rng.normal(size=(m, len(sizes)))
    return rng.normal(size=(m, len(donor))) + shifts[:, donor], donor


def squares(y, *columns):
    """The residual sum of squares and degrees of freedom, over the samples that y has."""
    has = ~np.isnan(y)
    model = np.column_stack([np.ones(len(y)), *columns])[has]
    fitted = model @ np.linalg.lstsq(model, y[has], rcond=None)[0]
    return np.sum((y[has] - fitted) ** 2), has.sum() - np.linalg.matrix_rank(model)


def brute_ratios(x, real, labellings, nuisance=()):
    within, freedom = np.transpose([squares(y, real, *nuisance) for y in x])
    prior = fit_prior(within / freedom, freedom, np.nanmean(x, axis=1), True)
    borrowed = (prior.freedom * prior.variances)[:, None]
    total = np.array([[squares(y, *nuisance)[0]] for y in x])
    rest = np.array([[squares(y, labels, *nuisance)[0] for labels in labellings] for y in x])
    return (freedom + prior.freedom)[:, None] * np.log((total + borrowed) / (rest + borrowed))


def test_pvalues_match_brute_force(device):
    x, groups = noise(np.random.default_rng(0), 60, 6), np.repeat([0, 1], 3)
    x[:10, 3:] += 4
    labellings = [np.isin(range(6), (0, *rest)) for rest in combinations(range(1, 6), 2)]
    ratios = brute_ratios(x, groups, labellings)
    real, null = ratios[:, 0], ratios[:, 1:]
    raw = np.array([(1 + (null[real <= t] >= t).sum()) / (1 + null[real <= t].size) for t in real])
    table = pooled(x, groups, device)
    np.testing.assert_allclose(table["pvalue"], [raw[real <= t].min() for t in real])
    assert (table["permutations"] == 9).all()


@pytest.mark.parametrize("trend", [False, True])
def test_ratios_match_least_squares_with_strata_covariates_and_gaps(device, trend):
    rng = np.random.default_rng(1)
    groups, batch, age = np.repeat([0, 1, 3], 4), np.arange(12) % 2, rng.normal(size=12)
    x = noise(rng, 40, 12)
    x[np.arange(20), rng.integers(12, size=20)] = np.nan
    real = groups if trend else pd.get_dummies(groups).to_numpy(float)
    table = pooled(x, groups, device, 20, strata=batch, covariates=age, trend=trend)
    expected = brute_ratios(x, real, [real], (batch, age))[:, 0]
    np.testing.assert_allclose(table["ratio"], expected, rtol=1e-6, atol=1e-8)


def test_the_prior_recovers_planted_variances_and_their_trend():
    rng = np.random.default_rng(2)
    level = rng.uniform(0, 10, 20_000)
    scale = np.exp(-0.2 * level)
    variances = scale * stats.f(4, 6).rvs(len(level), random_state=rng)
    prior = fit_prior(variances, np.full(len(level), 4.0), level, True)
    assert prior.freedom == pytest.approx(6, rel=0.1)
    np.testing.assert_allclose(prior.variances, scale, rtol=0.15)


def test_means_within_the_noise_make_no_trend():
    rng = np.random.default_rng(3)
    variances = np.exp(rng.normal(size=1000))
    prior = fit_prior(variances, np.full(1000, 4.0), 0.1 * special.ndtr(np.log(variances)), True)
    assert np.ptp(prior.variances) == 0


DESIGNS = {
    "two groups": ([0, 0, 0, 1, 1, 1], {}, 9),
    "unequal groups": ([0, 0, 1, 1, 1, 1], {}, 14),
    "pairs": ([0, 1] * 4, {"strata": np.arange(8) // 2}, 7),
    "no group kept whole": ([0, 0, 1, 1, 2, 2], {}, 8),
    "technical replicates": (np.arange(12) // 6, {"unit": np.arange(12) // 2}, 9),
    "a trend": ([0, 0, 1, 1, 2, 2], {"trend": True}, 44),
}


@pytest.mark.parametrize("name", DESIGNS)
def test_planted_changes_are_found_and_leave_the_other_pvalues_uniform(name):
    groups, keywords, n_labellings = DESIGNS[name]
    groups = np.asarray(groups)
    x = noise(np.random.default_rng(4), 6000, len(groups))
    x[:3000] += 10 * (groups / 2 if "trend" in keywords else groups == 1)
    table = pooled(x, groups, **keywords)
    assert (table["permutations"] == n_labellings).all()
    assert called(table)[:3000].mean() > 0.95
    assert np.mean(table["pvalue"][3000:] <= 0.05) == pytest.approx(0.05, abs=0.015)


def test_gaps_do_not_put_the_real_labelling_in_the_pool():
    x = noise(np.random.default_rng(5), 50, 6)
    x[0, [0, 3]] = np.nan
    x[1, [0, 1]] = np.nan
    x[2] = 0.1
    table = pooled(x, np.repeat([0, 1], 3))
    assert list(table["permutations"][:4]) == [8, 0, 0, 9]
    assert list(table["pvalue"].isna()[:4]) == [False, True, True, False]


def test_a_change_of_spread_is_found_between_four_and_four_donors():
    x, donor = cells(np.random.default_rng(6), 300, [80] * 8, between=0)
    x[:30, donor >= 4] *= 2
    x += 0.3 * np.random.default_rng(7).normal(size=(300, 8))[:, donor]
    calls = called(pooled(x, donor // 4, unit=donor))
    assert calls[:30].sum() >= 27
    assert calls[30:].sum() <= 4
    means = x.reshape(300, 8, 80).mean(axis=2)
    assert not called(pooled(means, np.arange(8) // 4)).any()


def test_a_group_of_small_donors_makes_no_false_calls():
    x, donor = cells(np.random.default_rng(8), 1000, [10] * 3 + [100] * 5, between=0.1)
    table = pooled(x, donor >= 3, unit=donor)
    assert np.mean(table["pvalue"] <= 0.05) < 0.06
    assert not called(table).any()


@pytest.mark.parametrize("argument", ["strata", "covariates"])
def test_the_mix_of_cells_is_adjusted_for(argument):
    rng = np.random.default_rng(9)
    x, donor = cells(rng, 300, [60] * 8, between=0.1)
    kind = np.tile(np.arange(60), 8) < np.where(donor < 4, 24, 35)
    x += 3 * rng.normal(size=(300, 1)) * kind
    x[:20, donor >= 4] += 1.5
    x[rng.random(x.shape) < 0.02] = np.nan
    assert called(pooled(x, donor // 4, unit=donor))[20:].sum() > 30
    calls = called(pooled(x, donor // 4, unit=donor, **{argument: kind.astype(float)}))
    assert calls[:20].sum() >= 18
    assert calls[20:].sum() <= 3


def test_covariates_that_follow_the_group_make_no_false_calls():
    rng = np.random.default_rng(10)
    x, donor = cells(rng, 300, [200] * 8, between=0)
    z = rng.normal(size=1600) + (np.arange(8) / 2)[donor]
    x = 0.5 * x + rng.normal(size=(300, 1)) * z
    assert called(pooled(x, donor // 4, unit=donor, covariates=z)).sum() <= 3


@pytest.mark.parametrize("crossed", [False, True])
def test_storage_blocks_and_devices_give_one_table(device, crossed, tmp_path):
    rng = np.random.default_rng(11)
    x, donor = cells(rng, 30, rng.integers(12, 40, 6))
    x = x.round(1) * (rng.random(x.shape) < rng.random((30, 1)))
    x[0], x[1, :5] = 0, np.nan
    keywords = {"unit": donor, "strata": np.arange(len(donor)) % 2 if crossed else None}
    np.save(tmp_path / "x.npy", x)
    small = Backend.on_host()
    small.capacity, small.batch_entries = Capacity(2**8, 2**10), 2**4
    expected = pooled(x, donor // 3, **keywords)
    on_disk = np.load(tmp_path / "x.npy", mmap_mode="r")
    for data, where in (x, device), (sparse.csr_array(x), device), (on_disk, small):
        pd.testing.assert_frame_equal(pooled(data, donor // 3, where, **keywords), expected)


@settings(max_examples=10)
@given(st.integers(0, 2**32), st.sampled_from([1, 2, 12]), st.sampled_from([2, 3]))
def test_no_order_of_samples_features_or_groups_matters(seed, n_cells, n_groups):
    rng = np.random.default_rng(seed)
    x, donor = cells(rng, 20, [n_cells] * 12)
    data = pd.DataFrame(x.round(1)).add_prefix("s")
    named = {"groups": donor % n_groups, "unit": donor, "covariates": rng.normal(size=12)[donor]}
    named = {key: pd.Series(values, data.columns) for key, values in named.items()}
    expected = pooled(data, permutations=30, **named)
    rows, order = rng.permutation(20), list(rng.permutation(n_groups))
    shuffled = data.iloc[rows, rng.permutation(len(donor))]
    table = pooled(shuffled, permutations=30, compare=order, **named)
    np.testing.assert_allclose(table["pvalue"], expected["pvalue"][rows])


def test_zeros_and_long_ties_have_bins_of_their_own():
    row = np.r_[-1e-9, 0, 1e-9, 0.5, np.ones(300), 1.5, np.nan][None]
    bins = find_bins(row, bin_edges(row))[0]
    assert bins[0] < bins[1] < bins[2] <= bins[3] < bins[4] == bins[-3] < bins[-2] < bins[-1]


def test_a_design_with_no_replicates_is_refused():
    x, donor = cells(np.random.default_rng(12), 60, [20, 20])
    with pytest.raises(InputError, match="needs replicates"):
        pooled(x, donor, unit=donor)
