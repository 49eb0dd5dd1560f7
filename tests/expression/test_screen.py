import itertools
from dataclasses import replace

import anndata
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse, stats

from gpudiff import InputError, differential_expression
from gpudiff.backends import Capacity, select_backend
from gpudiff.expression.screen import choice, schedule, table

DRAWN = ["pvalue", "qvalue", "qvalue_within", "null_median", "permutations", "pvalue_from"]


def run(x, groups, reference="control", **options):
    options = {"threads": 1, "check_depth": False, "device": "cpu"} | options
    return differential_expression(x, groups, reference=reference, **options)


def in_order(result):
    table = result.table.astype({"feature": object, "note": object})
    keys = [key for key in ("subset", "group", "feature") if key in table]
    return table.sort_values(keys, ignore_index=True)


def labels(rng, control, *sizes):
    names = ["control", *(f"g{i}" for i in range(len(sizes)))]
    return rng.permutation(np.repeat(names, [control, *sizes]))


@pytest.fixture
def always_together(monkeypatch):
    """Keep a few groups in one screen, however many permutations are fixed."""
    monkeypatch.setattr(choice, "_FEW_GROUPS", 0)


@pytest.fixture(scope="module")
def awkward():
    """Rows of every kind that the walk treats apart, three groups, and three strata."""
    rng = np.random.default_rng(0)
    groups = labels(rng, 45, 9, 14, 12)
    n, strata = len(groups), rng.integers(3, size=len(groups))
    x = rng.poisson([[0.3], [1], [6], [0.5], [2], [0], [0], [1], [1], [1], [0], [0]], (12, n)) * 1.0
    x[3] *= rng.uniform(0.5, 1.5, n)
    x[4] = (x[4] - 2) * (1 + strata)
    x[5] = rng.normal(1e4, 1, n)
    x[7, ::4] = np.nan
    x[8, np.flatnonzero(groups == "g0")[1:]] = np.nan
    x[9, groups == "g1"] += 1
    x[10, np.flatnonzero(groups == "g2")[0]] = 5
    x[11] = strata
    return x, groups, strata


@pytest.mark.parametrize("stratified", [False, True])
@pytest.mark.parametrize("reference", ["control", "rest"])
@pytest.mark.parametrize("statistic", ["emd", "ks", "cvm", "omnibus"])
@pytest.mark.usefixtures("always_together")
def test_each_group_matches_a_run_of_its_own(awkward, statistic, reference, stratified):
    x, groups, strata = awkward
    options = {
        "statistic": statistic,
        "strata": strata if stratified else None,
        "permutations": 4000,
    }
    screen = run(x, groups, reference, **options)
    for group in "g0", "g2":
        two = np.where((groups == group) | (reference != "rest"), groups, "control")
        alone = in_order(run(x, two, None, compare=["control", group], **options))
        found = in_order(screen.part(group))
        assert [*found.columns.drop("qvalue_within")] == [*alone]
        found_rest, alone_rest = (t.drop(columns=DRAWN, errors="ignore") for t in (found, alone))
        pd.testing.assert_frame_equal(found_rest, alone_rest, rtol=1e-6, atol=1e-7)
        typical = found["null_median"] / alone["null_median"]
        assert typical.median() == pytest.approx(1, abs=0.2)
        error = np.sqrt(2 * alone["pvalue"] * (1 - alone["pvalue"]) / 4000) + 2e-4
        assert ((found["pvalue"] - alone["pvalue"]).abs() / error).max() < 4.5


@pytest.mark.parametrize("stratified", [False, True])
@pytest.mark.parametrize("reference", ["control", "rest"])
def test_every_device_and_container_gives_one_table(awkward, device, reference, stratified):
    x, groups, strata = awkward
    options = {"strata": strata if stratified else None, "alpha": 0.5}
    expected = in_order(run(x, groups, reference, **options))
    found = in_order(run(sparse.csr_array(x), groups, reference, device=device, **options))
    pd.testing.assert_frame_equal(found, expected, rtol=1e-5, atol=1e-7)


@given(st.integers(0, 2**32), st.sampled_from([0.05, 0.5, 5]))
def test_scores_match_scipy(seed, mean):
    rng = np.random.default_rng(seed)
    groups = labels(rng, 40, *rng.integers(5, 30, 2))
    x = rng.poisson(mean, (3, len(groups))) * rng.choice([1, 2.5], len(groups))
    found = run(sparse.csr_array(x), groups, permutations=0).table.fillna({"score": 0})
    for row in found.itertuples():
        sides = x[row.feature, groups == "control"], x[row.feature, groups == row.group]
        assert row.score == pytest.approx(stats.wasserstein_distance(*sides), abs=1e-12)


@pytest.mark.usefixtures("always_together")
def test_pvalues_of_zeros_and_ones_are_hypergeometric_far_into_the_tail():
    groups = np.repeat(["control", "g"], [400, 30])
    picks = np.arange(7)
    x = np.zeros((len(picks), len(groups)))
    for row, k in zip(x, picks, strict=True):
        row[: 12 - k] = row[400 : 400 + k] = 1
    count, everything = 2_000_000, np.arange(13)
    chances, distances = (
        stats.hypergeom(430, 12, 30).pmf(everything),
        abs(everything - 12 * 30 / 430),
    )
    exact = np.array([chances[distances >= distances[k]].sum() for k in picks])
    found = in_order(run(x, groups, permutations=count))["pvalue"]
    assert exact.min() < 1e-4
    np.testing.assert_array_less(abs(found - exact), 4 * np.sqrt(exact / count))


@pytest.mark.usefixtures("always_together")
def test_stratified_pvalues_match_every_labelling():
    rng = np.random.default_rng(1)
    strata, own = np.repeat([0, 1], 13), np.tile(np.arange(13) < 3, 2)
    x = rng.poisson(1 + 2 * strata, (4, 26)) * rng.choice([0, 1, 1.5], (4, 26)) + own * [
        [0],
        [0],
        [1],
        [2],
    ]
    subsets = np.array([np.isin(range(13), c) for c in itertools.combinations(range(13), 3)])
    weights = (
        np.hstack([subsets.repeat(len(subsets), 0), np.tile(subsets, (len(subsets), 1))]) - 3 / 13
    )
    found = in_order(run(x, np.where(own, "g", "control"), strata=strata, permutations=100_000))
    for row, pvalue in zip(x, found["pvalue"], strict=True):
        centred = row - row.reshape(2, 13).mean(axis=1)[strata]
        order = np.argsort(centred)
        scores = abs(weights[:, order].cumsum(axis=1))[:, :-1] @ np.diff(centred[order])
        exact = np.mean(scores >= scores[0] * (1 - 1e-9))
        assert abs(pvalue - exact) < 4 * np.sqrt(exact / 100_000) + 1e-5


@pytest.fixture(scope="module")
def noise():
    """Enough small groups of sparse counts for the coarser precision, with one lone true test."""
    rng = np.random.default_rng(2)
    groups = labels(rng, 200, *rng.integers(20, 50, 100))
    x = rng.poisson(0.15, (800, len(groups))) * rng.uniform(0.5, 1.5, (800, len(groups)))
    x[17, groups == "g5"] += 2
    return sparse.csr_array(x), groups, run(sparse.csr_array(x), groups)


def test_null_pvalues_are_uniform(noise):
    pvalues = noise[2].table["pvalue"]
    for level in 0.5, 0.05, 0.02, 0.005, 0.001:
        expected = level * len(pvalues)
        # The tests of one feature share its control, which widens the binomial spread.
        assert abs((pvalues <= level).sum() - expected) < 0.03 * expected + 4 * expected**0.5


def test_a_test_far_from_a_call_ends_with_its_fourth_exceedance(noise):
    rows = noise[2].table
    exceedances = rows["pvalue"] * rows["permutations"]
    np.testing.assert_allclose(exceedances[rows["permutations"].between(33, 959)], 4)
    # The real labelling counts where the number of permutations was fixed in advance.
    for count in 32, 960:
        found = rows["pvalue"][rows["permutations"] == count] * (count + 1)
        assert np.mean(np.isclose(found, found.round())) > 0.98
    # Later, one exceedance will do, but for the tests that are too near a call to be sure.
    assert set(exceedances[rows["permutations"].between(961, 1900)].round(6)) == {1}
    assert set(exceedances[rows["permutations"].between(20_000, 50_000)].round(6)) == {2}


def test_qvalues_within_are_each_groups_own(noise):
    rows = noise[2].part("g5").table
    np.testing.assert_allclose(rows["qvalue_within"], stats.false_discovery_control(rows["pvalue"]))


def test_a_lone_true_test_passes_among_many(noise):
    first = noise[2].table.iloc[0]
    assert (first["group"], first["feature"]) == ("g5", 17)
    assert first["permutations"] == pytest.approx(2 * 80_000 / 0.05, rel=0.25)


def test_a_lone_true_test_passes_among_many_subsets():
    rng = np.random.default_rng(3)
    groups, by = np.tile(np.repeat(["control", "g"], 25), 12), np.repeat(range(12), 50)
    x = rng.normal(size=(30, len(groups)))
    x[4, (groups == "g") & (by == 7)] += 4
    first = run(x, groups, by=by).table.iloc[0]
    assert (first["subset"], first["feature"]) == (7, 4)
    assert first["permutations"] >= 5 * 12 * 30 / 0.05


def test_tests_near_the_calls_are_known_more_precisely(monkeypatch):
    monkeypatch.setattr(schedule, "_FEW_TESTS", 0)
    rng = np.random.default_rng(4)
    groups = labels(rng, 100, 30, 30, 30)
    x = rng.normal(size=(300, len(groups))) + np.outer(np.arange(300) < 60, groups == "g0") * 0.7
    found = run(x, groups).table
    exceedances = found["pvalue"] * found["permutations"]
    np.testing.assert_allclose(exceedances[found["qvalue"].between(0.05, 0.07)], 16)
    np.testing.assert_allclose(exceedances[found["pvalue"].between(0.101, 0.12)], 4)


@pytest.mark.parametrize(("n_tests", "expected"), [(10**4, [3, 3, 16]), (10**6, [1, 2, 2])])
def test_with_no_call_only_a_small_table_is_followed_closely(n_tests, expected):
    """Tests that are 2,000, 100 and 2 times too far from a call, with no exceedance yet."""
    plan = schedule.Schedule(None, 0.05, n_tests)
    done = (n_tests / 0.05 / np.array([2000, 100, 2])).astype(int)
    tally = schedule.Tally(np.arange(3), 0 * done, done, np.zeros(3, dtype=bool))
    assert schedule._next_round(plan, tally, np.array([n_tests]), n_tests)[2].tolist() == expected


def test_a_call_also_passes_within_its_group():
    rng = np.random.default_rng(5)
    groups = labels(rng, 60, 30, 30)
    x = rng.normal(size=(400, len(groups))) + 3 * (groups == "g0")
    x[0, groups == "g1"] += 3
    found = run(x, groups).part("g1").table.iloc[0]
    assert found["feature"] == 0
    assert found["permutations"] >= 2 * 400 / 0.05


def test_a_tiny_alpha_is_reached():
    groups = np.repeat(["control", "g"], 30)
    assert run(np.arange(60.0)[None], groups, alpha=1e-5).n_significant == 1


def test_tests_that_cannot_run_do_not_lengthen_the_others():
    x, groups = np.zeros((400, 60)), np.repeat(["control", "g"], 30)
    x[:10] = np.random.default_rng(0).normal(size=(10, 60))
    x[0, 30:] += 4
    assert run(x, groups).table["permutations"][0] == pytest.approx(5 * 10 / 0.05, rel=0.25)


@pytest.mark.parametrize("reference", ["control", "rest"])
def test_far_tails_are_near_fishers_exact_test(device, reference):
    groups, picks = np.repeat(["control", "g"], [600, 60]), [14, 20, 28, 36]
    x = np.zeros((len(picks), len(groups)))
    for row, k in zip(x, picks, strict=True):
        row[: 40 - k] = row[600 : 600 + k] = 1
    found = in_order(run(x, groups, reference, device=device).part("g"))
    exact = stats.hypergeom(660, 40, 60).logsf(np.array(picks) - 1) / np.log(10)
    assert set(found["pvalue_from"]) == {"estimated"}
    np.testing.assert_allclose(np.log10(found["pvalue"]), exact, atol=0.5, rtol=0.15)


@pytest.mark.parametrize("statistic", ["emd", "ks", "cvm"])
def test_stratified_far_tails_are_those_of_a_run_of_its_own(statistic):
    rng = np.random.default_rng(7)
    groups, strata = labels(rng, 200, 70), rng.integers(3, size=270)
    strata[np.flatnonzero(groups == "control")[:60]] = 3
    x = rng.poisson(np.where(groups == "g0", [[0.05], [2.5], [4]], 1) * (1 + strata))
    options = {"strata": strata, "statistic": statistic}
    found, alone = (in_order(run(x, groups, each, **options)) for each in ("control", None))
    assert alone["pvalue"].max() < 1e-8
    np.testing.assert_allclose(np.log10(found["pvalue"]), np.log10(alone["pvalue"]), atol=0.6)


@pytest.mark.parametrize("reference", ["control", "rest"])
def test_an_extreme_value_at_either_end_is_noted(device, reference):
    x = np.random.default_rng(8).normal(size=(3, 40))
    x[1, 3], x[2, 4] = 100, -100
    found = in_order(run(x, np.tile(["control", "g"], 20), reference, device=device).part("g"))
    assert ["extreme value" in note for note in found["note"]] == [False, True, True]


def test_values_too_close_for_a_packed_sort_keep_their_order():
    groups = np.tile(["control", "g"], 20)
    x = np.array([1 + np.random.default_rng(8).permutation(40) * 1e-12, 1e9 * np.arange(40)])
    found = in_order(run(x, groups, statistic="ks", permutations=0))["score"][0]
    assert found == pytest.approx(stats.ks_2samp(x[0, ::2], x[0, 1::2]).statistic)


def test_the_table_depends_on_neither_batches_nor_threads_nor_order(awkward):
    x, groups, strata = awkward
    x = pd.DataFrame(x, columns=[f"s{i}" for i in range(len(groups))])
    x.iloc[2] += 3.5 * (groups == "g0")
    groups, strata = pd.Series(groups, x.columns), pd.Series(strata, x.columns)
    expected = in_order(run(x, groups, strata=strata, alpha=0.002))
    backend = select_backend("cpu")
    backend.capacity = replace(Capacity(), entries=100, max_entries=100, steps=2**15)
    options = {"strata": strata, "alpha": 0.002, "device": backend, "threads": 3}
    found = in_order(run(x.iloc[::-1, ::-1], groups, **options))
    assert expected["permutations"].max() > 10_000
    pd.testing.assert_frame_equal(found, expected, check_categorical=False, rtol=1e-6, atol=1e-7)


def test_a_backed_file_gives_the_same_table(noise, tmp_path):
    x, groups = noise[0][:30], noise[1]
    cells = anndata.AnnData(sparse.csr_matrix(x.T))
    cells.obs["guide"] = groups
    cells.write_h5ad(tmp_path / "cells.h5ad")
    backed = anndata.read_h5ad(tmp_path / "cells.h5ad", backed="r")
    found, expected = (run(data, "guide", unit=False).table for data in (backed, cells))
    pd.testing.assert_frame_equal(found, expected)


def test_groups_that_cannot_be_tested_are_noted(awkward):
    x, groups, strata = awkward
    groups, strata = groups.astype(object), strata.copy()
    spare = np.flatnonzero(groups == "control")
    groups[spare[0]], groups[spare[1:4]], strata[spare[1:4]] = "one", "apart", 9
    result = run(x, groups, strata=strata)
    assert set(result.table["group"]) == {"g0", "g1", "g2"}
    assert "has 1 sample" in result.record["untested"]["group 'one'"]
    assert "Nothing can be permuted" in result.record["untested"]["group 'apart'"]
    assert any("fewer than two values in a group" in note for note in result.notes)


def test_a_control_of_one_sample_is_refused():
    groups = np.repeat(["control", "g"], [1, 30_000])
    with pytest.raises(InputError, match="'control' has 1 sample"):
        run(np.arange(len(groups))[None], groups)


def test_few_labellings_are_still_enumerated():
    x = np.random.default_rng(6).normal(size=(5, 12))
    assert set(run(x, np.repeat(["control", "a", "b"], 4)).table["permutations"]) == {70}


@pytest.mark.parametrize("options", [{"null": "pooled"}, {"permutations": 1000}])
def test_groups_run_apart_with_a_pooled_null_or_many_fixed_permutations(options):
    x, groups = np.random.default_rng(9).normal(size=(60, 45)), np.tile(["control", "a", "b"], 15)
    found = in_order(run(x, groups, **options).part("a"))
    alone = in_order(run(x, groups, None, compare=["control", "a"], **options))
    pd.testing.assert_series_equal(found["pvalue"], alone["pvalue"])


def test_too_few_permutations_are_noted(noise):
    assert any(
        "cannot reach" in note for note in run(noise[0][:30], noise[1], permutations=50).notes
    )


def test_a_large_table_keeps_its_scores_and_narrows_the_rest(awkward, monkeypatch):
    expected = run(*awkward[:2]).table
    monkeypatch.setattr(table, "_MANY_TESTS", 0)
    found = run(*awkward[:2]).table
    assert found.memory_usage(index=False).sum() < 0.85 * expected.memory_usage(index=False).sum()
    pd.testing.assert_series_equal(found["score"], expected["score"], check_exact=True)
