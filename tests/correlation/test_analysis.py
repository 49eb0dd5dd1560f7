import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from correlation.studies import (
    PAIR,
    alike,
    compositions,
    every_pair,
    planted_module,
    two_groups,
    with_gaps,
)
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy import sparse, stats

from gpudiff import InputError, differential_correlation
from gpudiff.backends import select_backend
from gpudiff.correlation.measures import sparcc


@pytest.fixture(scope="module")
def planted():
    return planted_module(np.random.default_rng(0), 20, 40, 0.7, 0, n_features=100)


@pytest.fixture(scope="module")
def most_variable(leukemia):
    x, samples = leukemia
    return x.loc[x.var(axis=1).sort_values(ascending=False).index], samples["lineage"]


@pytest.mark.parametrize(
    ("name", "size", "keywords"),
    [
        ("pearson_3", 100, {"correlation": "pearson"}),
        ("spearman_3", 100, {}),
        ("pearson_5", 100, {"correlation": "pearson", "components": 5}),
        ("two_matrices", 50, {"correlation": "pearson"}),
    ],
)
def test_published_model_equals_the_r_package(
    device, most_variable, reference, name, size, keywords
):
    x, groups = most_variable
    other = x.iloc[50:130, ::-1] if name == "two_matrices" else None
    found = every_pair(
        x[:size], groups, other=other, method="discordant", device=device, **keywords
    )
    expected = reference(f"correlation_{name}.tsv.gz").sort_values(PAIR, ignore_index=True)
    assert found[PAIR].to_numpy().tolist() == expected[PAIR].to_numpy().tolist()
    assert_allclose(found[["r_1", "r_2"]], expected[["r_1", "r_2"]], atol=1e-5)
    errors = (found["posterior"] - expected["posterior"]).abs()
    assert errors.max() < 0.03
    assert errors.mean() < 0.005
    assert (found["pattern"] == expected["pattern"]).mean() >= 0.98


def test_bicor_and_interaction_equal_wgcna_and_lm(device, most_variable, reference):
    x, groups = most_variable
    expected = reference("correlation_bicor_interaction.tsv").sort_values(PAIR, ignore_index=True)
    bicor = every_pair(x[:15], groups, correlation="bicor", device=device)
    assert_allclose(bicor[["r_1", "r_2"]], expected[["bicor_1", "bicor_2"]], atol=1e-4)
    linear = every_pair(x[:15], groups, method="interaction", device=device)
    assert_allclose(linear["score"], expected["interaction_t"].abs(), atol=1e-4)
    assert_allclose(
        linear["pvalue"], 2 * stats.t.sf(expected["interaction_t"].abs(), 124), atol=1e-4
    )
    assert linear[["posterior", "pattern", "kind"]].isna().all(axis=None)


@settings(max_examples=8)
@given(st.sampled_from([2, 17, 384, 385, 401]), st.sampled_from([0, 1, 390]), st.integers(5, 20))
def test_fisher_equals_brute_force_across_tile_borders(n_features, n_other, n1):
    x = np.random.default_rng(n1).normal(size=(n_features + n_other, n1 + 12))
    other = x[n_features:] if n_other else None
    keywords = {"other": other, "correlation": "pearson", "method": "fisher"}
    found = every_pair(x[:n_features], two_groups(n1, 12), **keywords)
    a, b = (
        np.indices((n_features, n_other)).reshape(2, -1)
        if n_other
        else np.triu_indices(n_features, 1)
    )
    assert np.array_equal(found[PAIR], np.c_[a, b])
    r = np.array(
        [np.corrcoef(side)[a, b + bool(n_other) * n_features] for side in np.hsplit(x, [n1])]
    )
    assert_allclose(found[["r_1", "r_2"]], r.T, atol=1e-6)
    clear = abs(r).max(axis=0) < 0.99
    z = abs(np.diff(np.arctanh(r), axis=0)[0]) / (1 / (n1 - 3) + 1 / 9) ** 0.5
    assert_allclose(found["score"][clear], z[clear], atol=1e-4)
    assert_allclose(found["pvalue"][clear], 2 * stats.norm.sf(z[clear]), atol=1e-4)


@pytest.mark.parametrize("correlation", ["pearson", "spearman"])
def test_gaps_equal_pandas_pairwise_correlations(device, rng, correlation):
    x, groups = alike(rng, 25)
    x[5:] = with_gaps(rng, x[5:], np.take([0.5, 0.1], groups))
    x = x.round(1)
    found = every_pair(x, groups, correlation=correlation, device=device)
    usable = np.triu(np.ones((25, 25), bool), 1)
    for number in 1, 2:
        side = pd.DataFrame(x[:, groups == number - 1].T)
        r = (side.rank() if correlation == "spearman" else side).corr(min_periods=5).to_numpy()
        n = side.notna().to_numpy(int).T @ side.notna().to_numpy(int)
        assert_allclose(found[f"r_{number}"], r[found["feature_a"], found["feature_b"]], atol=1e-5)
        assert (found[f"n_{number}"] == n[found["feature_a"], found["feature_b"]]).all()
        usable &= ~np.isnan(r)
    assert len(found) == usable.sum() < 300


@pytest.mark.parametrize("method", ["adaptive", "discordant", "fisher"])
def test_pairs_with_few_samples_do_not_lead(rng, method):
    x = rng.normal(size=(100, 80))
    x[:30, 6:40] = np.nan
    table = differential_correlation(x, two_groups(40, 40), method=method, permutations=0).table
    assert (table["n_1"][:50] == 6).mean() < (table["n_1"] == 6).mean()


def test_covariates_are_regressed_out_within_each_group(device, rng):
    x, groups = alike(rng, 10, 40, 40)
    keywords = {"covariates": rng.normal(size=(80, 8)) + groups[:, None]}
    x += rng.normal(size=(10, 8)) @ keywords["covariates"].T
    found = every_pair(x, groups, method="fisher", permutations=2, device=device, **keywords)
    r = []
    for group in 0, 1:
        design, side = (
            np.c_[np.ones(40), keywords["covariates"][groups == group]],
            x[:, groups == group].T,
        )
        r.append(
            stats.spearmanr(side - design @ np.linalg.lstsq(design, side)[0])[0][
                np.triu_indices(10, 1)
            ]
        )
    assert_allclose(found[["r_1", "r_2"]], np.transpose(r), atol=1e-5)
    z = abs(np.arctanh(r[0]) - np.arctanh(r[1])) / (1.03 * (2 / (40 - 3 - 8)) ** 0.5)
    assert_allclose(found["score"], z, atol=1e-4)


@pytest.mark.parametrize("correlation", ["spearman", "bicor"])
def test_a_covariate_does_not_correlate_features_through_their_zeros(device, rng, correlation):
    x = rng.exponential(size=(12, 200)) * (rng.random((12, 200)) < 0.2)
    keywords = {"covariates": rng.normal(size=200), "correlation": correlation, "device": device}
    assert every_pair(x, np.arange(200) % 2, **keywords)["r_1"].abs().mean() < 0.1


def test_sparcc_equals_its_equations_solved_directly(device, rng):
    counts, groups = compositions(rng, 30)
    found = every_pair(counts, groups, correlation="sparcc", permutations=2, device=device)
    logs = np.log1p(counts[:, groups == 0])
    ratios = (logs[:, None] - logs).var(axis=2, ddof=1)
    used = 1 - np.eye(30)
    for _ in range(11):
        w = np.linalg.solve(used + np.diag(used.sum(axis=1)), (ratios * used).sum(axis=1))
        r = (w[:, None] + w - ratios) / (2 * np.sqrt(np.outer(w, w)))
        i, j = np.unravel_index(np.argmax(abs(r) * used), r.shape)
        used[i, j] = used[j, i] = 0
    assert_allclose(found["r_1"], r[np.triu_indices(30, 1)].clip(-1, 1), atol=1e-4)


@pytest.mark.parametrize("n_taxa", [10, 20, 50])
def test_sparcc_finds_no_perfect_correlation_among_independent_taxa(rng, n_taxa):
    for _ in range(5):
        found = every_pair(*compositions(rng, n_taxa, spread=0.6), correlation="sparcc")
        assert found[["r_1", "r_2"]].abs().max(axis=None) < 0.8


def test_sparcc_among_ten_taxa_is_close_to_the_true_abundances_correlation(rng):
    logs, errors = rng.normal(size=(10, 10, 80)), []
    logs[:, 1] = 0.8 * logs[:, 0] + 0.6 * logs[:, 1]
    for x in logs:
        counts = rng.multinomial(20_000, (np.exp(x) / np.exp(x).sum(axis=0)).T).T
        found = every_pair(counts, two_groups(40, 40), correlation="sparcc", method="fisher")
        errors.append(found["r_1"] - np.corrcoef(x[:, :40])[np.triu_indices(10, 1)])
    assert np.sqrt(np.mean(np.square(errors))) < 0.1
    assert abs(np.mean(errors, axis=0)[0]) < 0.05


def test_sparccs_weighted_variances_are_unbiased_among_five_features(rng):
    scales = np.array([1, 1, 1, 1.5, 3])
    logs = rng.normal(size=(1, 5, 20_000)) * scales[:, None] + 5 * rng.normal(size=20_000)
    found = sparcc._weighted_variances(logs - logs.mean(axis=1))
    assert_allclose(found[0] / 20_000, scales**2, rtol=0.1)


def test_offsets_group_means_and_sparse_input_change_nothing(planted):
    x, groups = planted
    plain = every_pair(x, groups, correlation="pearson", permutations=20)
    for changed in x + 1e7 + 50 * groups, sparse.csr_array(x):
        found = every_pair(changed, groups, correlation="pearson", permutations=20)
        assert_allclose(found[["r_1", "r_2"]], plain[["r_1", "r_2"]], atol=1e-6)
        assert np.isclose(found["qvalue"], plain["qvalue"], atol=0.01).mean() > 0.999


@pytest.mark.parametrize("method", ["adaptive", "discordant", "fisher", "interaction"])
def test_perfect_correlations_get_finite_scores(device, rng, method):
    x, groups = alike(rng, 12)
    x[1], x[2] = x[0], x[0] * (1 - 2 * groups)
    result = differential_correlation(x, groups, method=method, permutations=3, device=device)
    assert result.n_pairs == 66
    assert np.isfinite(result.table[["score", "qvalue"]]).all(axis=None)
    if method != "discordant":
        assert result.table[PAIR][:2].to_numpy().tolist() == [[0, 2], [1, 2]]


@pytest.mark.parametrize("correlation", ["spearman", "pearson", "bicor"])
def test_untestable_features_are_skipped_with_the_reason(device, rng, correlation):
    x, groups = alike(rng, 10)
    x[0, :25], x[1, 28:], x[2, :55] = 0.1, np.nan, 0
    result = differential_correlation(
        x, groups, correlation=correlation, permutations=3, device=device
    )
    assert result.skipped.to_numpy().tolist() == [
        [0, "constant in group '0'"],
        [1, "fewer than 5 values in group '1'"],
        [2, "constant in group '0'"],
    ]
    assert result.n_pairs == len(result.table) == 21
    assert result.tested().tolist() == list(range(3, 10))


@pytest.mark.parametrize("method", ["adaptive", "discordant", "fisher"])
def test_top_only_shortens_the_table(device, planted, method):
    full, short = (
        differential_correlation(*planted, method=method, permutations=20, top=top, device=device)
        for top in (None, 7)
    )
    assert_frame_equal(short.table, full.table[:7])
    assert_frame_equal(short.hubs, full.hubs)
    assert full.table["score"].is_monotonic_decreasing
    assert full.table["qvalue"].is_monotonic_increasing
    calls = full.table[full.table["qvalue"] <= 0.05]
    assert short.n_significant == len(calls)
    assert ("leaves out" in repr(short)) == (len(calls) > 7)
    ends = pd.concat([calls["feature_a"], calls["feature_b"]])
    assert short.hubs.set_index("feature")["n_pairs"].to_dict() == ends.value_counts().to_dict()
    assert short.density()[["n_pairs", "n_significant"]].sum().tolist() == [4950, len(calls)]
    streamed = pd.concat(short.significant_pairs())
    assert_frame_equal(*(t.sort_values(PAIR, ignore_index=True) for t in (streamed, calls)))


def test_patterns_agree_with_the_correlations_and_hubs_with_the_kinds(most_variable):
    x, groups = most_variable
    result = differential_correlation(x[:200], groups, top=None)
    table = result.table
    signs = {"strong_neg": -2, "neg": -1, "none": 0, "pos": 1, "strong_pos": 2}
    first, second = (
        side.map(signs) for _, side in table["pattern"].str.split("/", expand=True).items()
    )
    assert (first * table["r_1"] >= 0).all()
    assert (second * table["r_2"] >= 0).all()
    assert ((first.abs() - second.abs()) * (table["r_1"].abs() - table["r_2"].abs()) >= 0).all()
    kinds = np.select(
        [first == second, first * second == 0, first * second < 0],
        ["same", "disrupted", "cross"],
        "strength",
    )
    assert (table["kind"] == kinds).all()
    assert (kinds[: result.n_significant] != "same").mean() > 0.99
    assert (table["r_1"] - table["r_2"])[kinds == "same"].abs().max() < 0.3
    for side, r in (first, table["r_1"]), (second, table["r_2"]):
        assert r[(side == 0) & (kinds != "same")].abs().max() < 0.3
    assert_allclose(table["posterior"], 1 / (1 + np.exp(-table["score"])))
    called = table["kind"][: result.n_significant].value_counts()
    assert (result.hubs[called.index].sum() == 2 * called).all()
    assert result.model.proportions.to_numpy().sum() == pytest.approx(1)
    assert json.loads(json.dumps(result.record))["groups"] == {"B": 95, "T": 33}


def test_one_seed_gives_one_table_whatever_the_blocks_and_threads(rng):
    x, groups = planted_module(rng, 30, 30, 0.7, 0, n_features=900)
    small = select_backend("cpu")
    small.capacity = replace(small.capacity, entries=999, products=1)
    one, many = (
        differential_correlation(x, groups, permutations=5, threads=threads, device=device)
        for threads, device in ((1, "cpu"), (5, small))
    )
    assert_frame_equal(one.table, many.table, check_exact=True)
    assert_frame_equal(one.hubs, many.hubs)


def test_fisher_qvalues_equal_brute_force_over_all_labellings(rng):
    x, groups = rng.normal(size=(6, 10)), two_groups(5, 5)
    found = every_pair(x, groups, correlation="pearson", method="fisher", permutations=252)
    centred = np.hstack([side - side.mean(axis=1, keepdims=True) for side in np.hsplit(x, 2)])

    def scores(labels):
        z = []
        for g in 0, 1:
            order = centred[:, labels == g].argsort().argsort()
            values = np.take_along_axis(np.sort(x[:, groups == g]), order, axis=1)
            z.append(np.arctanh(np.corrcoef(values)[np.triu_indices(6, 1)]))
        return abs(z[0] - z[1])

    null = np.ravel(
        [scores(row) for row in np.indices([2] * 10).reshape(10, -1).T if row.sum() == 5]
    )
    observed = scores(groups)
    rates = np.array([np.sum(null >= t - 1e-9) / 252 / np.sum(observed >= t) for t in observed])
    expected = [min(1, rates[observed <= t].min()) for t in observed]
    assert_allclose(found["qvalue"], expected, atol=0.005)


def test_posterior_fdr_warns_and_is_the_running_mean(planted):
    with pytest.warns(UserWarning, match="not a false discovery rate"):
        table = differential_correlation(*planted, fdr="posterior").table
    running = (1 - table["posterior"]).expanding().mean()
    assert_allclose(table["qvalue"], running.groupby(table["score"]).transform("last"), atol=1e-9)


@pytest.mark.parametrize(
    ("pairs", "n_other", "expected"),
    [
        ([(3, 1), (0, 2), (1, 3)], 0, [[0, 2], [3, 1]]),
        ([3, 1], 0, [[1, 0], [1, 2], [1, 3], [3, 0], [3, 2]]),
        (pd.DataFrame({"x": [2], "y": [5]}), 2, [[2, 5]]),
        ([0, 5], 2, [[0, 4], [0, 5], [1, 5], [2, 5], [3, 5]]),
    ],
)
def test_chosen_pairs_alone_are_tested(device, planted, pairs, n_other, expected):
    x, groups = pd.DataFrame(planted[0]), planted[1]
    other = x[4 : 4 + n_other] if n_other else None
    found = every_pair(x[:4], groups, other=other, pairs=pairs, permutations=3, device=device)
    assert found[PAIR].to_numpy().tolist() == expected
    r = [stats.spearmanr(x.iloc[a, :40], x.iloc[b, :40])[0] for a, b in expected]
    assert_allclose(found["r_1"], r, atol=1e-6)


def test_one_true_pair_can_be_called(planted):
    assert differential_correlation(*planted, pairs=[(0, 1)]).n_significant == 1


def test_too_few_permutations_or_labellings_are_pointed_out(planted):
    assert "cannot reach alpha" in repr(differential_correlation(*planted, permutations=5))
    result = differential_correlation(*planted, unit=np.arange(80) // 20)
    assert "cannot reach alpha" in repr(result)
    assert result.n_significant == 0


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"groups": np.arange(80) % 3, "method": "discordant"}, "3 groups: '0', '1', '2'.*compare"),
        ({"groups": np.arange(80) < 4}, "'True' has 4 samples.*compare"),
        ({"data": np.ones((1, 80))}, "at least two features"),
        ({"data": np.ones((3, 80))}, "constant"),
        ({"correlation": "kendall"}, "correlation must be"),
        ({"correlation": "sparcc"}, "raw counts"),
        ({"correlation": "sparcc", "data": np.ones((3001, 80))}, "limit is 3,000"),
        ({"components": 5}, "only to method='discordant'"),
        ({"method": "fisher", "fdr": "posterior"}, "needs a mixture"),
        ({"pairs": [(0, "x")]}, "'x'"),
        ({"pairs": [(1, 1)]}, "itself"),
        ({"pairs": (0, 1)}, "pairs must be a list"),
        ({"pairs": {0: 1}}, "pairs must be a list"),
        ({"compare": {0, 1}}, "reference first"),
        ({"other": np.ones(80)}, "other must be a matrix"),
        ({"pairs": []}, "pairs must be"),
        ({"other": np.ones((2, 79))}, "other has 79"),
        ({"top": -1}, "top must be"),
        ({"top": None, "data": np.broadcast_to(0.0, (10**6, 80))}, "499,999,500,000 pairs.*top"),
    ],
)
def test_bad_input_is_named(planted, keywords, message):
    with pytest.raises(InputError, match=message):
        differential_correlation(**{"data": planted[0], "groups": planted[1]} | keywords)


def test_fishers_score_is_discounted_for_the_tails_of_fewer_samples(rng):
    x, groups = alike(rng, 4, 30, 30)
    x[0, 8:30] = np.nan
    found = every_pair(x, groups, method="fisher", correlation="pearson")
    variances = 1 / (found[["n_1", "n_2"]].to_numpy() - 3)
    tails = (variances * (1 + 4 * variances)).sum(axis=1) / (1 + 4 / 27)
    difference = abs(np.arctanh(found["r_1"]) - np.arctanh(found["r_2"]))
    assert_allclose(found["score"], difference / tails**0.5, atol=1e-4)
    assert_allclose(found["pvalue"], 2 * stats.norm.sf(difference / variances.sum(1) ** 0.5), 1e-4)


def test_the_interaction_with_a_covariate_equals_least_squares(rng):
    (x, groups), z = alike(rng, 2), rng.normal(size=60)
    found = every_pair(x, groups, method="interaction", covariates=z)
    terms = np.c_[x[0], z, np.ones(60)]
    terms = np.c_[terms * groups[:, None], terms]
    slopes, squares, *_ = np.linalg.lstsq(terms, x[1])
    t = abs(slopes[0]) / np.sqrt(squares / 54 * np.linalg.inv(terms.T @ terms)[0, 0])
    assert_allclose(found[["score", "pvalue"]], np.c_[t, 2 * stats.t.sf(t, 54)], atol=1e-4)
