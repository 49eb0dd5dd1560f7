"""Batches, covariates, trends, controls and subsets, against linear models and brute force."""

import pickle
from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from examples import table_of
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy import sparse, stats

from gpudiff import InputError, differential_expression
from gpudiff._core import memory
from gpudiff._core.runtime import open_runtime
from gpudiff.expression.relabelled import relabelled_scores


def residual(y, nuisance):
    return y - nuisance @ np.linalg.lstsq(nuisance, y)[0]


def adjusted_emd(y, predictor, nuisance):
    """The area under the coefficient of 'residual above t', and the predictor's length."""
    y, predictor = residual(y, nuisance), residual(predictor, nuisance)
    cuts = np.sort(y)
    coefficients = (y > cuts[:-1, None]) @ predictor / (predictor @ predictor)
    return np.diff(cuts) @ abs(coefficients), np.linalg.norm(predictor)


def study(rng, name, n=48):
    predictor, batch = np.arange(n) % 2, rng.integers(3, size=n)
    covariates = rng.normal(size=(n, 2)) + predictor[:, None]
    if "trend" in name:
        predictor = rng.integers(20, 40, n)
    keywords, columns = {"trend": "trend" in name}, [np.ones((n, 1))]
    if "strata" in name:
        keywords["strata"] = batch
        columns.append(np.eye(3)[batch])
    if "covariates" in name:
        keywords["covariates"] = covariates
        columns.append(covariates)
    return predictor, np.hstack(columns), keywords


DESIGNS = ["plain", "strata", "covariates", "strata, covariates", "trend", "trend, strata"]


@pytest.mark.parametrize("name", DESIGNS)
@pytest.mark.parametrize("kind", [np.array, sparse.csr_array, "gaps"])
def test_score_and_difference_equal_the_linear_models(device, rng, name, kind):
    predictor, nuisance, keywords = study(rng, name)
    x = rng.normal(size=(5, 48)) * (rng.random((5, 48)) < 0.6)
    if kind == "gaps":
        x[1:][rng.random((4, 48)) < 0.2] = np.nan
    data = x if kind == "gaps" else kind(x)
    table = table_of(data, predictor, permutations=0, device=device, **keywords)
    for y, found in zip(x, table.itertuples(), strict=True):
        has = ~np.isnan(y)
        slope = np.linalg.lstsq(np.c_[predictor, nuisance][has], y[has])[0][0]
        assert found.mean_difference == pytest.approx(slope)
        assert found.score == pytest.approx(adjusted_emd(y[has], predictor[has], nuisance[has])[0])
        second = y[has & (predictor > predictor.mean())]
        expected = len(second), second.mean(), np.mean(second != 0)
        assert_allclose((found.n_2, found.mean_2, found.detected_2), expected)


@pytest.mark.parametrize("trend", [False, True])
def test_enumerated_pvalues_with_a_covariate_equal_brute_force(device, rng, trend):
    predictor = np.array([0, 0, 1, 1, 3, 7] if trend else [0, 0, 0, 1, 1, 1, 1], dtype=float)
    n = len(predictor)
    x, z = rng.normal(size=(3, n)) + predictor, rng.normal(size=n)
    table = table_of(x, predictor, trend=trend, covariates=z, device=device)
    nuisance = np.c_[np.ones(n), z]
    for y, found in zip(x, table["pvalue"], strict=True):
        real = np.prod(adjusted_emd(y, predictor, nuisance))
        null = [np.prod(adjusted_emd(y, np.array(p), nuisance)) for p in {*permutations(predictor)}]
        assert found == pytest.approx(np.mean(np.array(null) >= real * (1 - 1e-9)))


def test_with_bins_the_difference_is_still_the_linear_models(rng):
    predictor, nuisance, keywords = study(rng, "covariates", 300)
    x = rng.normal(size=(3, 300))
    slopes = np.linalg.lstsq(np.c_[predictor, nuisance], x.T)[0][0]
    assert_allclose(table_of(x, predictor, permutations=0, **keywords)["mean_difference"], slopes)


@pytest.mark.parametrize("design", ["batches", "pairs", "ages in pairs"])
def test_power_is_near_the_linear_models_in_both_directions(rng, design):
    strata = (
        np.repeat([0, 1, 0, 1], [30, 10, 10, 30]) if design == "batches" else np.arange(80) % 40
    )
    predictor = np.arange(80) // 40 + (design == "ages in pairs") * rng.uniform(20, 80, 40)[strata]
    x = rng.normal(size=(600, 80)) + 3 * rng.normal(size=(600, 40))[:, strata]
    x[:200] += np.repeat([0.9, -0.9], 100)[:, None] * predictor
    table = table_of(x, predictor, strata=strata, trend=design == "ages in pairs")
    nuisance = np.eye(strata.max() + 1)[strata]
    r = np.corrcoef(residual(predictor, nuisance), residual(x.T, nuisance).T)[0, 1:]
    freedom = 79 - nuisance.shape[1]
    theirs = stats.false_discovery_control(stats.beta.sf(r**2, 0.5, freedom / 2)) <= 0.05
    for half in slice(0, 100), slice(100, 200):
        assert (table["qvalue"][half] <= 0.05).sum() >= 0.9 * theirs[half].sum() > 50


@pytest.mark.parametrize("kind", [np.array, sparse.csr_array])
def test_counts_and_a_rare_group_that_follow_a_covariate_give_no_false_calls(rng, kind):
    z = rng.normal(size=2000)
    x = rng.poisson(np.exp(0.7 * z + rng.uniform(-3, 1, (400, 1))))
    table = table_of(kind(x), z + rng.normal(size=2000) > 2.3, covariates=z, permutations=200)
    assert (table["pvalue"] < 0.05).mean() < 0.09  # 4.5% and four standard errors.


def test_batch_codes_given_as_a_covariate_are_categories(rng):
    batch = np.repeat([1, 2, 3, 1, 2, 3], [10, 3, 11, 3, 18, 3])
    x = rng.normal(size=(300, 48)) + 3 * rng.normal(size=(300, 4))[:, batch]
    result = differential_expression(x, np.arange(48) // 24, covariates=pd.DataFrame({"b": batch}))
    assert result.n_significant <= 1
    assert "Covariate 'b' holds a few whole numbers" in repr(result)


def test_strata_that_cut_across_units_are_regressed_out(rng):
    donor, batch = np.repeat(np.arange(8), 10), rng.integers(2, size=80)
    x = rng.normal(size=(2, 80)) + 5 * batch
    slopes = np.linalg.lstsq(np.c_[donor % 2, np.eye(2)[batch]], x.T)[0][0]
    table = table_of(x, donor % 2, unit=donor, strata=batch, permutations=0)
    assert_allclose(table["mean_difference"], slopes)


@given(st.sampled_from([*DESIGNS, "units", "three groups"]), st.integers(0, 2**32))
def test_no_order_of_samples_features_or_groups_changes_a_qvalue(name, seed):
    rng = np.random.default_rng(seed)
    predictor, _, keywords = study(rng, name, 90)
    predictor = np.arange(90) % 3 if name == "three groups" else predictor
    keywords |= {"unit": np.arange(90) % 30} if name == "units" else {}
    names = [f"sample {i}" for i in range(90)]
    keywords = {
        k: v if k == "trend" else pd.DataFrame(v, names).squeeze() for k, v in keywords.items()
    }
    x = pd.DataFrame(rng.normal(size=(6, 90)) + 0.3 * stats.zscore(predictor), columns=names)
    groups = pd.Series(predictor, names)
    shuffled = x.iloc[rng.permutation(6), rng.permutation(90)]
    compare = None if keywords["trend"] else sorted(set(predictor), reverse=True)
    first, second = (
        table_of(x, groups, **keywords),
        table_of(shuffled, groups, compare=compare, **keywords),
    )
    assert_allclose(first["qvalue"], second["qvalue"], rtol=1e-5)


def test_a_trend_takes_ordered_categories_and_many_numbers_are_not_groups(rng):
    stage, x = np.arange(42) % 3, rng.normal(size=(4, 42))
    words = np.take(["low", "middle", "high"], stage)
    ordered = pd.Categorical(words, ["low", "middle", "high"], ordered=True)
    expected = table_of(x, stage, trend=True)
    assert_frame_equal(table_of(x, ordered, trend=True), expected)
    assert_frame_equal(table_of(x, words, trend=True, compare=ordered.categories), expected)
    with pytest.raises(InputError, match="numbers or ordered categories"):
        table_of(x, words, trend=True)
    with pytest.raises(InputError, match=r"21 different numbers.*trend=True"):
        table_of(x, np.arange(42) % 21)
    assert "pair" in table_of(x[:1], pd.Categorical(np.arange(42) % 21), permutations=0)


@pytest.mark.parametrize("reference", ["b", "rest"])
def test_each_part_of_a_long_table_is_its_own_run(rng, reference):
    groups, kind = np.take(list("abc"), np.arange(90) % 3), np.repeat(["T", "B"], 45)
    x, z = rng.normal(size=(30, 90)) + (groups == "c"), rng.normal(size=90)
    result = differential_expression(x, groups, reference=reference, by=kind, covariates=z)
    table = result.table
    assert list(table)[:7] == [
        "subset",
        "group",
        "feature",
        "score",
        "pvalue",
        "qvalue",
        "qvalue_within",
    ]
    assert table["pvalue"].is_monotonic_increasing
    assert_allclose(table["qvalue"], stats.false_discovery_control(table["pvalue"]))
    assert len(result.contrasts) == (4 if reference == "b" else 6)
    for subset, group in result.contrasts:
        kept = (kind == subset) & (np.isin(groups, [group, "b"]) | (reference == "rest"))
        alone = table_of(x[:, kept], groups[kept] == group, covariates=z[kept])
        part = result.part(group, subset=subset).table.sort_values("feature")
        assert_allclose(
            part[["score", "mean_difference"]], alone[["score", "mean_difference"]], 1e-5
        )
        assert_allclose(part["qvalue_within"], alone["qvalue"], 1e-5)
    assert pickle.loads(pickle.dumps(result)).table.equals(table)


def test_a_subset_that_cannot_be_tested_is_noted_and_the_rest_go_on(rng):
    groups, kind = [*"ab" * 10, *"aaa", *"aab"], np.repeat(["big", "pure", "thin"], [20, 3, 3])
    result = differential_expression(rng.normal(size=(5, 26)), groups, by=kind)
    assert set(result.table["subset"]) == {"big"}
    assert [note.kind for note in result.notes] == ["untested_contrast"] * 2
    assert "subset 'thin': Group 'b' has 1 sample" in repr(result)
    with pytest.raises(InputError, match="Nothing could be tested"):
        differential_expression(np.eye(6), groups[20:], by=kind[20:])


def test_a_group_named_rest_is_refused_with_a_reference():
    with pytest.raises(InputError, match="named 'rest'"):
        differential_expression(np.eye(4), ["a", "a", "rest", "rest"], reference="rest")


def test_pair_names_the_groups_that_made_the_call_in_either_order(rng):
    groups = np.repeat(list("abc"), [40, 40, 2])
    x = rng.normal(size=(60, 82)) + 1.3 * (groups == "b")
    result = differential_expression(x, groups)
    assert (result.table["pair"] == "a vs b").mean() > 0.95
    assert (result.table["score"] > abs(result.table["mean_difference"]) + 0.3).mean() > 0.2
    backwards = result.pairwise["b", "a"].sort_values("feature", ignore_index=True)
    assert_frame_equal(backwards, table_of(x, groups, compare=["b", "a"]))
    with pytest.raises(KeyError):
        result.pairwise["a", "z"]


def test_repeated_names_keep_their_rows_apart(rng):
    x = pd.DataFrame(rng.normal(size=(3, 20)), ["TP53", "MYC", "TP53"])
    x.iloc[2, 10:] += 9
    result = differential_expression(x, [0] * 10 + [1] * 10)
    assert result.table[["feature", "occurrence"]].iloc[0].tolist() == ["TP53", 2]
    assert_allclose(result.values("TP53 [2]"), x.iloc[2:])
    with pytest.raises(InputError, match=r"as in 'TP53 \[2\]'"):
        result.values("TP53")


def test_a_regression_that_cannot_fit_is_refused_at_once(rng, monkeypatch):
    monkeypatch.setattr(memory, "available_memory", lambda: 2**23)
    with pytest.raises(InputError, match="regression of 2,000 samples on 60 columns"):
        table_of(np.ones((1, 2000)), np.arange(2000) % 2, covariates=rng.normal(size=(2000, 60)))


@pytest.mark.parametrize("first", [0, 1])
def test_features_with_other_gaps_share_their_labellings(rng, first):
    groups = (np.arange(60) + first) % 2
    x = np.tile(rng.normal(size=60) + groups, (3, 1)) * [[1], [1], [-1]]
    x[0, :3] = np.nan
    result = differential_expression(x, groups, permutations=0)
    with open_runtime(result._options, x) as runtime:
        ((_, scores, shifts),) = relabelled_scores(result, 200, runtime)
    assert np.sign(shifts[:, 0]).tolist() == [1, 1, -1]
    assert np.corrcoef(shifts[:2, 1:])[0, 1] > 0.9
    assert_allclose(shifts[2], -shifts[1], atol=1e-6)
    assert (scores >= abs(shifts) * 60**0.5 - 1e-5).all()
