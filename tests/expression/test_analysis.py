import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import simulations as sim
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy import sparse, stats

from gpudiff import InputError, differential_expression
from gpudiff.backends import select_backend


def by_feature(table):
    return table.sort_values("feature", ignore_index=True)


def test_abl1_leads_the_leukemia_data(leukemia):
    x, samples = leukemia
    result = differential_expression(x, samples["bcr_abl"])
    assert set(result.table["feature"][:3]) == {"1636_g_at", "39730_at", "1635_at"}
    assert list(result.table) == [
        *["feature", "score", "pvalue", "qvalue", "null_median", "permutations"],
        *["mean_difference", "location", "spread", "shape", "note", "pvalue_from"],
        *["n_1", "n_2", "mean_1", "mean_2", "detected_1", "detected_2"],
    ]
    assert result.table["pvalue"].is_monotonic_increasing
    assert result.n_significant == (result.table["qvalue"] <= 0.05).sum() > 100
    assert json.loads(json.dumps(result.record))["groups"] == {"negative": 42, "positive": 37}
    assert "49 samples with no label" in repr(result)


@pytest.mark.parametrize("paired", [False, True])
def test_enumerated_pvalues_equal_scipys_exact_test(device, rng, paired):
    x = rng.normal(size=(4, 12)).round(1) + sim.two_groups(6, 6)
    x[0, 2] = x[0, 2] if paired else np.nan
    strata = np.arange(12) % 6 if paired else None
    table = differential_expression(x, sim.two_groups(6, 6), strata=strata, device=device).table
    for row, found in zip(x, by_feature(table).itertuples(), strict=True):
        row = row - np.tile(row[:6] + row[6:], 2) / 2 if paired else row
        exact = stats.permutation_test(
            [side[~np.isnan(side)] for side in (row[:6], row[6:])],
            stats.wasserstein_distance,
            permutation_type="samples" if paired else "independent",
            alternative="greater",
        )
        ties = np.isclose(exact.null_distribution, exact.statistic)
        assert found.pvalue == np.mean(ties | (exact.null_distribution > exact.statistic))
        assert found.permutations == len(exact.null_distribution)


def test_three_against_three_cannot_reach_alpha_and_says_so():
    result = differential_expression(np.array([[1, 2, 3, 7, 8, 9]]), list("aaabbb"))
    assert result.table["pvalue"].tolist() == [0.1]
    assert "cannot reach alpha" in repr(result)


def test_the_strongest_feature_leads_even_with_two_donors(rng):
    side = np.repeat(np.arange(4), [50, 80, 120, 60])
    x = rng.normal(size=(50, len(side))) + np.linspace(0.5, 2, 50)[:, None] * (side % 2)
    x[7] += 3 * (side % 2)
    for null in "own", "pooled":
        table = differential_expression(x, side % 2, unit=side // 2, null=null).table
        assert table["feature"][0] == 7


def test_pvalue_and_null_median_follow_from_the_null_scores(device, rng):
    x, groups, _ = sim.plain(rng, 4)
    result = differential_expression(x, groups, permutations=300, device=device)
    for row in result.table.itertuples():
        null = result.null_scores(row.feature, 300)
        assert row.pvalue == (np.sum(null >= row.score) + 1) / 301
        assert row.null_median == pytest.approx(np.median(null[:100]))


def test_a_lone_true_feature_is_called_and_noise_retires_early(rng):
    x = rng.normal(size=(3000, 40))
    x[7, 20:] += 4
    table = differential_expression(x, sim.two_groups(20, 20)).table
    assert table["feature"][0] == 7
    assert table["qvalue"][0] <= 0.005
    assert table["permutations"].median() == 128


@pytest.mark.parametrize("permutations", ["auto", 3000])
def test_one_seed_gives_one_table_whatever_the_batches_and_threads(rng, permutations):
    x, groups = sim.planted_features(rng, "shift by 1.5", 300, 20)
    x[rng.random(x.shape) < 0.02] = np.nan
    small = select_backend("cpu")
    small.capacity, small.batch_entries = (
        replace(small.capacity, max_entries=5000, steps=10**6),
        999,
    )
    tables = [
        differential_expression(x, groups, permutations=permutations, **keywords).table
        for keywords in (
            {"threads": 1, "device": "cpu"},
            {"threads": 5, "device": small},
            {"rng": 1},
        )
    ]
    assert_frame_equal(by_feature(tables[0]), by_feature(tables[1]), rtol=1e-12)
    assert not tables[0].equals(tables[2])


@pytest.mark.parametrize("statistic", ["emd", "ks", "cvm", "omnibus"])
@pytest.mark.parametrize("null", ["plain", "three groups", "donors in batches", "covariate"])
def test_sparse_and_dense_give_one_answer(device, rng, statistic, null):
    x, groups, keywords = sim.FEATURE_NULLS[null](rng, 8)
    x = x.round(1) * (rng.random(x.shape) < np.linspace(0, 1, 8)[:, None])
    x[5] = abs(x[5])
    keywords |= {"statistic": statistic, "permutations": 60}
    dense = differential_expression(x, groups, device="cpu", **keywords).table
    found = differential_expression(sparse.csc_matrix(x), groups, device=device, **keywords).table
    assert_frame_equal(by_feature(found), by_feature(dense), rtol=1e-5, atol=1e-7)


@pytest.mark.parametrize("kind", [np.array, sparse.csr_array])
def test_a_feature_with_gaps_equals_the_matrix_cut_to_its_samples(device, rng, kind):
    x, groups, keywords = sim.with_gaps(sim.batches, [0.5, 0.1])(rng, 3)
    table = differential_expression(
        kind(x), groups, permutations=99, device=device, **keywords
    ).table
    for row, (_, found) in zip(x, by_feature(table).iterrows(), strict=True):
        has = ~np.isnan(row)
        cut = differential_expression(
            row[None, has], groups[has], strata=keywords["strata"][has], permutations=99
        )
        columns = ["score", "pvalue", "null_median", "mean_difference", "shape"]
        assert_allclose(found[columns].astype(float), cut.table[columns].iloc[0], rtol=1e-5)


def test_untestable_features_keep_their_rows_and_stay_out_of_the_fdr(device, rng):
    x, groups, _ = sim.plain(rng, 7)
    x[0], x[1], x[2, 1:25] = 3, np.nan, np.nan
    result = differential_expression(x, groups, permutations=99, device=device)
    table = by_feature(result.table)
    assert table["note"][:3].tolist() == ["constant", *["fewer than two values in a group"] * 2]
    assert table[["score", "pvalue", "qvalue"]][:3].isna().all(axis=None)
    assert_allclose(table["qvalue"][3:], stats.false_discovery_control(table["pvalue"][3:]))
    assert "Did not test 1 feature: constant." in result.notes


def test_pairwise_tables_equal_compare_and_the_cut_matrix(rng):
    x, groups, _ = sim.three_groups(rng, 30)
    x[:5] += 2 * (groups == 2)
    result = differential_expression(x, groups)
    kept = groups > 0
    assert_frame_equal(
        result.pairwise[1, 2], differential_expression(x, groups, compare=[1, 2]).table
    )
    assert_frame_equal(
        result.pairwise[1, 2], differential_expression(x[:, kept], groups[kept]).table
    )
    assert set(result.table["feature"][:5]) == set(range(5))
    assert (result.table["mean_difference"][:5] > 0).all()


def test_a_group_of_two_does_not_drown_the_others(rng):
    groups = np.repeat([0, 1, 2], [40, 40, 2])
    x = rng.normal(size=(200, 82)) + 1.2 * (groups == 1)
    assert differential_expression(x, groups).n_significant >= 190


def test_median_fdr_warns_once_and_calls_noise(rng):
    x = rng.normal(size=(500, 60))
    with pytest.warns(UserWarning, match="not a false discovery rate") as caught:
        result = differential_expression(x, np.arange(60) % 2, fdr="median", bin_width=0.2)
    assert len(caught) == 1
    assert result.n_significant > 50
    assert (result.table["permutations"] == 1000).all()
    first = result.table.iloc[0]
    assert first["null_median"] == pytest.approx(np.median(result.null_scores(first["feature"])))


def test_covariates_that_determine_the_group_are_refused(rng):
    x, groups, _ = sim.plain(rng, 3)
    with pytest.raises(InputError, match="confounded"):
        differential_expression(
            x, groups, covariates=pd.DataFrame({"site": np.take(["a", "b"], groups)})
        )


@pytest.mark.parametrize("null", ["plain", "paired", "donors in batches"])
def test_stability_calls_true_features_in_most_resamples_and_noise_in_few(rng, null):
    x, groups, keywords = sim.DESIGNS[null](rng, 60)
    x[:30] += 6 * groups
    table = by_feature(differential_expression(x, groups, **keywords).stability(8))
    assert table["called"][:30].mean() > 0.7
    assert table["called"][30:].mean() < 0.2
    assert table["median_qvalue"][:30].max() <= 0.05


@pytest.mark.parametrize(
    "keywords",
    [
        {"statistic": "t"},
        {"fdr": "posterior"},
        {"bin_width": 0},
        {"permutations": -1},
        {"permutations": 2.5},
        {"permutations": 10**12},
        {"alpha": 5},
        {"rng": "x"},
        {"threads": 0},
        {"device": "gpu"},
        {"client": "address"},
        {"layer": "counts"},
    ],
)
def test_a_bad_option_is_named(keywords):
    with pytest.raises(InputError, match=next(iter(keywords))):
        differential_expression(np.eye(4), [0, 0, 1, 1], **keywords)
