"""``counts=True``."""

import pickle
from types import SimpleNamespace

import anndata
import numpy as np
import pandas as pd
import pytest
from backends.cuda import pretend_cupy
from numpy.testing import assert_allclose, assert_array_equal
from preparation.counted import analyse, called, counts, kinds, values_tested
from scipy import sparse, stats

from gpudiff import InputError
from gpudiff.backends import Backend, select_backend, to_host
from gpudiff.preparation import cpm, log2
from gpudiff.preparation.depth import allow_for_depth
from gpudiff.preparation.depth.estimate import estimate_depths
from gpudiff.preparation.depth.levelling import shares_kept
from gpudiff.preparation.depth.reading import Reading
from gpudiff.study import Design, Inputs, open_study
from gpudiff.study.sources import array_matrix

SMALL = counts(2, n=40, features=60)


def depths_of(x, classes):
    reading = Reading(array_matrix(np.asarray(x)), Backend.on_host())
    with reading.backend.activate():
        return estimate_depths(reading, np.arange(len(x)), classes).of_samples


def detection_gap(values, groups):
    seen = (values.to_numpy() > 0).mean(axis=0)
    return seen[groups == 1].mean() / seen[groups == 0].mean()


@pytest.mark.parametrize("bulk", [False, True])
@pytest.mark.parametrize("fractional", [False, True])
def test_only_the_raised_features_are_called(bulk, fractional):
    x, groups = counts(3, bulk=bulk, n=30 if bulk else 300, raised=30)
    x = x * np.random.default_rng(1).uniform(0.8, 1.2, x.shape) if fractional else x
    result = analyse(x, groups, counts=True)
    assert (called(result) < 30).sum() >= 25
    others = result.table.set_index("feature")["pvalue"][x.index[30:]]
    assert stats.binomtest(int((others <= 0.05).sum()), 270, 0.05).pvalue > 0.001
    assert (called(analyse(x, groups, check_depth=False)) >= 30).sum() > 200


@pytest.mark.parametrize("bulk", [False, True])
def test_changed_features_do_not_move_the_depth(bulk):
    x, groups = counts(1.5, bulk=bulk, n=200, raised=75, fold=4)
    depths, unchanged = depths_of(x, groups), x[75:].sum().to_numpy()
    ratio = depths[200:].sum() / depths[:200].sum()
    assert ratio == pytest.approx(unchanged[200:].sum() / unchanged[:200].sum(), rel=0.02)


def test_bulk_depths_are_medians_of_ratios_despite_one_huge_gene_and_missing_values():
    x, groups = counts(1.5, bulk=True, n=6, features=2000)
    logs = np.log(x[(x >= 10).all(axis=1)])
    expected = logs.sub(logs.mean(axis=1), axis=0).median()
    x = x.astype(float)
    x.iloc[0, :3], x.iloc[1:1000, 7] = 1e8, np.nan
    errors = np.log(depths_of(x, groups)) - expected
    assert np.ptp(errors) < 0.1


def test_pairs_are_thinned_to_their_shallower_sample_and_no_further():
    depths, classes = np.array([4.0, 1, 9, 2, 3, 9]), np.repeat([0, 1], 3)
    kept = shares_kept(depths, Design((0, 1), classes), classes, np.tile([0, 1, 2], 2))
    assert_allclose(kept * depths, [2, 1, 9] * 2)


def test_groups_end_with_one_distribution_of_depths_whatever_their_sizes_and_spreads():
    rng, classes = np.random.default_rng(0), np.repeat([0, 1], [700, 2000])
    depths = np.r_[rng.lognormal(0, 0.2, 700), rng.lognormal(0.2, 0.6, 2000)]
    left = depths * shares_kept(depths, Design((0, 1), classes), classes, 0 * classes)
    assert stats.ks_2samp(left[:700], left[700:]).statistic < 0.015
    assert (left <= depths).all()


def test_deep_units_come_down_to_the_shallow_ones_but_not_to_a_failed_one():
    units = np.repeat(np.arange(10), 5)
    depths = np.array([0.01, 0.01, 1, 1, 1, 1, 4, 5, 8, 9])[units]
    design = Design((0, 1), units % 2, units=units)
    left = depths * shares_kept(depths, design, units % 2, 0 * units)
    assert_allclose(left, np.minimum(depths, 1))


@pytest.mark.parametrize("given_as", ["strata", "covariates"])
def test_depth_that_follows_a_batch_is_levelled_within_it(given_as):
    x, batch = counts(3, n=400)
    groups = np.where(np.arange(800) % 5 == 0, 1 - batch, batch)
    design = {given_as: batch if given_as == "strata" else pd.DataFrame({"b": batch}, x.columns)}
    values = values_tested(x, groups, counts=True, **design)
    for own in batch == 0, batch == 1:
        assert detection_gap(values.loc[:, own], groups[own]) == pytest.approx(1, abs=0.04)


def test_depth_along_a_trend_is_levelled():
    rng, dose = np.random.default_rng(0), np.linspace(0, 1, 400)
    x = rng.poisson(rng.lognormal(-1, 1, (200, 1)) * 3**dose)
    assert analyse(x, dose, trend=True, check_depth=False).n_significant > 150
    assert analyse(x, dose, trend=True, counts=True).n_significant <= 1


def test_a_screen_keeps_its_reads_and_compares_within_bins_only_if_depths_differ():
    x, deep = counts(1.6, n=600, features=100)
    guides = np.where(np.arange(1200) % 3 == 0, 0, 1 + np.arange(1200) % 7 + 7 * deep)
    result = analyse(x, guides, reference=0, counts=True)
    assert "bins of depth" in result.notes[0]
    assert result.n_significant <= 1
    assert_array_equal(result.values(x.index) > 0, x > 0)
    result = analyse(x, np.arange(1200) % 15, reference=0, counts=True, permutations=0)
    assert "equally deep, so no reads were dropped" in result.notes[0]
    assert result.record["arguments"]["strata"] is None


def test_storage_order_and_seed_change_no_value(tmp_path):
    x, groups = SMALL
    labels, rng = pd.Series(groups, x.columns), np.random.default_rng(0)
    expected = values_tested(x, groups, counts=True)
    cells = anndata.AnnData(sparse.csr_matrix(x.T), labels.to_frame("group"), x[[]])
    cells.write_h5ad(tmp_path / "cells.h5ad")
    for data, given, keywords in [
        (x, groups, {"rng": 5}),
        (x.iloc[rng.permutation(60), rng.permutation(80)], labels, {"compare": [1, 0]}),
        (anndata.read_h5ad(tmp_path / "cells.h5ad", backed="r"), "group", {"unit": False}),
    ]:
        values = values_tested(data, given, counts=True, **keywords)
        assert_allclose(values[x.columns], expected, rtol=1e-12)
    assert_allclose(values_tested(sparse.csc_array(x), groups, counts=True), expected, rtol=1e-12)


def test_every_device_tests_the_values_that_the_result_shows(device):
    x, groups = SMALL
    result = analyse(x, groups, counts=True, permutations=0, device=device)
    values = result.values(result.table["feature"]).to_numpy()
    expected = [stats.wasserstein_distance(row[:40], row[40:]) for row in values]
    assert_allclose(result.table["score"], expected, atol=1e-9)
    assert_allclose(values, values_tested(x, groups, counts=True).loc[result.table["feature"]])


def test_a_cupy_array_is_normalised_on_its_card():
    x, groups = counts(2, n=1000, features=100)
    with pretend_cupy.installed() as cupy:
        on_card = cupy.asarray(x.to_numpy(float))
        study, backend = open_study(Inputs(on_card, groups)), select_backend("cuda")
        before = pretend_cupy.machine.tally["downloaded"]
        with backend.activate():
            inputs, runtime = Inputs(on_card, groups, counts=True), SimpleNamespace(backend=backend)
            matrix = allow_for_depth(study, inputs, "expression", runtime)[0].matrix
            values = matrix.dense(np.arange(100), backend)
        assert pretend_cupy.machine.tally["downloaded"] - before < 8 * x.size / 20
        assert_allclose(values.get(), values_tested(x, groups, counts=True), rtol=1e-12)


def test_a_block_that_is_sent_to_a_worker_reads_the_same_values():
    matrix = analyse(*SMALL, counts=True, permutations=0)._study.matrix
    backend, rows, samples = select_backend("cpu"), np.array([3, 17]), np.array([70, 2, 70])
    whole = to_host(matrix.dense(np.arange(60), backend))
    part = pickle.loads(pickle.dumps(matrix.select(samples).load(rows))).dense(
        np.arange(2), backend
    )
    assert_array_equal(part, whole[rows][:, samples])


def test_missing_values_stay_missing_and_empty_samples_are_left_out():
    x, groups = SMALL
    x = x.astype(float).assign(s5=0.0)
    x.loc["g1", "s70"] = np.nan
    result = analyse(x, groups, counts=True, permutations=0)
    assert "Left out 1 sample with no counts." in result.notes
    assert_array_equal(result.values(x.index).isna(), x.drop(columns="s5").isna())


@pytest.mark.parametrize("kind", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("log", [log2, np.log1p, lambda x: log2(x) / np.log2(10), lambda x: x])
def test_normalised_counts_are_recovered_even_where_the_least_is_not_1(log, kind):
    x, groups = counts(2, bulk=True, n=40, features=60)
    x, normalised = x.to_numpy(), kind(log(cpm(x)))
    assert {1, 2, 3} <= set(np.where(x > 0, x, 99).min(axis=0)) <= set(range(1, 9))
    assert "counts_recovered" in kinds(analyse(normalised, groups, counts=True, permutations=0))
    recovered, raw = (values_tested(v, groups, counts=True) for v in (normalised, x))
    assert_allclose(recovered, raw, rtol=1e-5)


def test_values_are_the_log_of_counts_at_the_median_depth():
    x = np.outer(np.arange(30), [1, 2, 5, 1, 2, 5])
    values = values_tested(x, np.repeat([0, 1], 3), counts=True)
    assert_allclose(values, np.log2(1 + x[:, [1] * 6]), rtol=1e-6)


@pytest.mark.parametrize("kind", [np.asarray, sparse.csr_array])
def test_what_cannot_be_counts_is_refused(kind, leukemia):
    x, groups = SMALL[0].to_numpy().copy(), SMALL[1]
    with pytest.raises(InputError, match="Every count is 0"):
        analyse(kind(0 * x), groups, counts=True)
    x[41, 7] = -1
    with pytest.raises(InputError, match="feature '41' has a negative value"):
        analyse(kind(x), groups, counts=True)
    with pytest.raises(InputError, match="vary too little"):
        analyse(kind(leukemia[0][:200]), np.arange(128) % 2, counts=True)
    fractions = SMALL[0] * np.random.default_rng(0).uniform(0.8, 1.2, x.shape)
    with pytest.raises(InputError, match="vary too little"):
        analyse(kind(log2(cpm(fractions))), groups, counts=True)
