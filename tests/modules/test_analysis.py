import doctest
import json
import pickle
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from distributed import Client
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy import stats

import gpudiff
from gpudiff import InputError
from gpudiff.modules import pipeline
from gpudiff.modules.features import typical_change
from gpudiff.modules.gaps import with_even_gaps

LOST, GAINED, KEPT = ([f"g{i}" for i in range(first, first + 12)] for first in (0, 12, 24))
SETS = {"lost": LOST, "gained": GAINED, "kept": KEPT, "noise": [f"g{i}" for i in range(40, 60)]}


def correlate(block, r, rng):
    block[:] = (1 - r) ** 0.5 * block + r**0.5 * rng.normal(size=block.shape[1])


def framed(x, labels):
    data = pd.DataFrame(x).add_prefix("g", axis=0).add_prefix("s")
    return data, pd.Series(labels, data.columns)


def planted(n_features=80, seed=0):
    """One module is lost, half of it running against the rest, one is gained, and one is kept."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(n_features, 130))
    for block in x[:12, :60], x[12:24, 60:], x[24:36]:
        correlate(block, 0.7, rng)
    x[:5] *= -1
    return framed(x, ["a"] * 60 + ["b"] * 70)


def run(data, groups, **options):
    return gpudiff.differential_modules(
        data, groups, **{"permutations": 99, "threads": 1} | options
    )


def called(result):
    return [set(result.members[name]) for name in result.table["module"][: result.n_significant]]


def assert_calls(result, *planted_modules):
    """Members are chosen at a false discovery rate, so a chance follower or two may join."""
    assert result.n_significant == len(planted_modules)
    for own in map(set, planted_modules):
        assert any(own <= members and len(members - own) <= 2 for members in called(result))


def aligned_means(result, module, data, method="spearman"):
    members = result.members_of(module)
    values = data.loc[members["feature"]].mul(members["sign"].to_numpy(), axis=0).T
    off_diagonal = ~np.eye(len(members), dtype=bool)
    by_group = values.groupby(result.groups, observed=True)
    return [own.corr(method).to_numpy()[off_diagonal].mean() for _, own in by_group]


def test_the_search_finds_what_is_lost_and_gained_but_not_what_is_kept():
    data, groups = planted()
    result = run(data, groups)
    assert_calls(result, LOST, GAINED)
    columns = ["module", "size", "r_1", "r_2", "score", "pvalue", "qvalue", "relative_change"]
    assert result.table.columns.tolist() == columns
    assert result.table["module"].tolist() == ["M1", "M2", "M3"]
    assert result.table["qvalue"].tolist()[:2] == [0.01, 0.01]
    for row in result.table.itertuples():
        assert_allclose([row.r_1, row.r_2], aligned_means(result, row.module, data), atol=1e-5)
    assert result.features.columns.tolist() == ["feature", "score", "pvalue", "qvalue"]
    assert set(result.features["feature"][:24]) == {*LOST, *GAINED}
    assert_allclose(
        result.features["qvalue"], stats.false_discovery_control(result.features["pvalue"])
    )


def test_a_module_is_found_among_more_features_than_the_shortlist_holds():
    result = run(*planted(1500), permutations=39, max_modules=1)
    (members,) = called(result)
    assert max(len(members & {*x}) for x in (LOST, GAINED)) == 12 >= len(members) - 1
    assert any("max_modules" in note for note in result.notes)


def test_given_sets_are_tested_and_sized_against_the_whole_matrix():
    data, groups = planted()
    result = run(data, groups, sets=SETS | {"alone": ["g70", "absent"]})
    table = result.table.set_index("module")
    assert set(table.index[: result.n_significant]) == {"lost", "gained"}
    assert {name: set(x) for name, x in result.members.items()} == {
        k: {*x} for k, x in SETS.items()
    }
    assert table.loc["lost", "r_1"] > 0.55 > 0.1 > abs(table.loc["lost", "r_2"])
    assert "Left out 1 set" in result.notes[0]
    first, second = (data.loc[:, groups == name].T.corr("spearman") for name in "ab")
    squares = (second - first).mask(np.eye(len(data), dtype=bool)) ** 2
    for name, members in SETS.items():
        ratio = np.nanmean(squares.loc[members, members]) / np.nanmean(squares)
        assert table.loc[name, "relative_change"] == pytest.approx(ratio**0.5, rel=1e-4)


def test_a_set_whose_correlations_reverse_is_called_though_their_sum_is_nothing():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(30, 80))
    correlate(x[:2], 0.8, rng)
    x[0, 40:] *= -1
    row = run(*framed(x, np.repeat(["a", "b"], 40)), sets={"two": ["g0", "g1"]}).table.iloc[0]
    assert row["pvalue"] == pytest.approx(0.01)
    assert row["r_1"] * row["r_2"] < -0.4


def test_features_match_a_count_over_every_labelling(monkeypatch):
    monkeypatch.setattr(pipeline, "partner_weights", lambda rows, present: present)
    halves = np.random.default_rng(0).permuted(np.tile(np.arange(5.0), (6, 2, 1)), axis=2)
    x, sums = halves.reshape(6, 10), []
    for own in map(list, combinations(range(10), 5)):
        a, b = (stats.spearmanr(y, axis=1).statistic for y in (x[:, own], np.delete(x, own, 1)))
        sums.append((((a - b) / (1.001 - a * b)) ** 4).sum(axis=1))
    null = stats.zscore(np.array(sums) ** 0.25)
    table = run(x, np.repeat(["a", "b"], 5), permutations=300).features.sort_values("feature")
    assert_allclose(table["score"], null[0], atol=1e-3)
    assert_allclose(table["pvalue"], [np.mean(null >= z - 1e-3) for z in null[0]], atol=1e-3)


def test_what_is_held_fixed_is_blind_to_the_real_labels(monkeypatch):
    changes = []

    def recorded(rows, present):
        changes.append(typical_change(rows, present)[0])
        return present

    monkeypatch.setattr(pipeline, "partner_weights", recorded)
    data, groups = planted()
    run(data.loc[LOST], groups, permutations=5)
    assert changes[0] < 0.35  # Under the real labels it is 0.7.


def test_either_of_a_sets_two_scores_can_call_it(monkeypatch):
    rng = np.random.default_rng(0)
    features, scores = rng.normal(size=(80, 100)), rng.normal(size=(3, 2, 100))
    scores[0, 0, 0] = scores[1, 1, 0] = 20
    monkeypatch.setattr(pipeline, "score_labellings", lambda *_: (features, scores.reshape(6, -1)))
    result = run(*planted(), sets={"pattern": KEPT, "pairs": LOST, "neither": GAINED})
    assert set(result.table["module"][: result.n_significant]) == {"pattern", "pairs"}


def test_a_gmt_file_and_a_map_give_each_set_its_genes_probes(tmp_path):
    (tmp_path / "sets.gmt").write_text("lost\t\tA\tB\tC\nquiet\t\tX\tY\n")
    mapping = dict(zip([*LOST, "g50", "g51"], [*"AAAABBBBCCCC", "X", "Y /// Z"], strict=True))
    result = run(*planted(), sets=tmp_path / "sets.gmt", mapping=mapping)
    assert_calls(result, LOST)
    assert sorted(result.members["quiet"]) == ["g50", "g51"]


def test_a_large_stable_module_does_not_hide_rewired_features(monkeypatch):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(200, 100))
    correlate(x[:20, :50], 0.55, rng)
    correlate(x[50:], 0.6, rng)

    def n_called():
        table = run(*framed(x, np.repeat(["a", "b"], 50))).features
        return (table["qvalue"][table["feature"].isin([f"g{i}" for i in range(20)])] <= 0.05).sum()

    assert n_called() >= 15
    monkeypatch.setattr(pipeline, "partner_weights", lambda rows, present: present)
    assert n_called() < 5


@pytest.mark.parametrize("sets", [None, SETS], ids=["search", "sets"])
def test_every_device_gives_the_same_tables(device, sets):
    data, groups = planted()
    data.iloc[0, 100:] = data.iloc[50, ::9] = np.nan
    options = {"sets": sets, "permutations": 20, "alpha": 0.1, "max_modules": 2}
    ours, reference = (run(data, groups, device=x, **options) for x in (device, "cpu"))
    assert_frame_equal(ours.table, reference.table, rtol=1e-2)
    assert_frame_equal(ours.membership, reference.membership, atol=1e-4)
    assert_frame_equal(ours.features, reference.features, atol=1e-2)
    assert_frame_equal(ours.edges(top=5), reference.edges(top=5), atol=1e-4)


@pytest.mark.parametrize("sets", [None, SETS], ids=["search", "sets"])
def test_order_threads_and_the_reference_change_nothing(sets):
    data, groups = planted()
    result = run(data, groups, sets=sets)
    shuffled = data.sample(frac=1, random_state=0).sample(frac=1, axis=1, random_state=1)
    swapped = run(shuffled, groups, sets=sets, compare=["b", "a"], threads=2)
    table = swapped.table.rename(columns={"r_1": "r_2", "r_2": "r_1"})
    assert_frame_equal(table, result.table, check_like=True)
    assert_frame_equal(swapped.features, result.features)


def test_a_cluster_gives_the_same_tables():
    data, groups = planted()
    with Client(processes=False, dashboard_address=None, n_workers=1) as client:
        remote = [run(data, groups, sets=sets, client=client) for sets in (None, SETS)]
    for result, sets in zip(remote, (None, SETS), strict=True):
        assert_frame_equal(result.table, run(data, groups, sets=sets).table)
    assert len(remote[0].edges(top=3)) == 3


def test_few_null_runs_have_a_call():
    calls = []
    for seed in range(40):
        data, groups = planted(40, seed)
        shuffled = np.random.default_rng(seed).permutation(groups.to_numpy())
        result = run(data, shuffled, permutations=19, rng=seed, max_modules=1)
        calls.append(result.table["pvalue"][0])
    assert stats.binomtest(np.sum(np.array(calls) <= 0.25), 40, 0.25).pvalue > 0.01


@pytest.mark.parametrize("together", [False, True], ids=["scattered", "whole runs"])
def test_gaps_in_one_group_are_not_rewiring(together, monkeypatch):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(60, 200))
    correlate(x[:30], 0.8, rng)
    x[:30, 100:][np.broadcast_to(rng.random((1 if together else 30, 100)), (30, 100)) < 0.6] = (
        np.nan
    )
    data, groups = framed(x, np.repeat(["a", "b"], 100))
    sets = {"kept": data.index[:30]}
    results = [run(data, groups, sets=own, correlation="pearson") for own in (None, sets)]
    assert [result.n_significant for result in results] == [0, 0]
    assert results[0].features["qvalue"].min() > 0.05
    assert "30 features" in results[0].notes[0]
    expected = aligned_means(results[1], "kept", data, "pearson")
    assert_allclose(results[1].table.loc[0, ["r_1", "r_2"]].astype(float), expected, atol=1e-4)
    if not together:
        monkeypatch.setattr(pipeline, "with_even_gaps", lambda pool, backend: (pool, 0))
        assert run(data, groups).n_significant


def test_gaps_are_evened_within_their_stratum(monkeypatch):
    pools = []

    def recorded(pool, backend):
        pools.append(with_even_gaps(pool, backend))
        return pools[-1]

    monkeypatch.setattr(pipeline, "with_even_gaps", recorded)
    x, batch = np.random.default_rng(0).normal(size=(3, 80)), np.tile(np.repeat([0, 1], 20), 2)
    x[0, 60:] = np.nan
    run(x, np.repeat(["a", "b"], 40), strata=batch, permutations=19)
    ((pool, n_evened),) = pools
    missing = pd.Series(np.isnan(pool.values).any(axis=0)).groupby(pool.design.strata).sum()
    assert (n_evened, sorted(missing)) == (1, [0, 40])


def test_scattered_gaps_leave_the_modules():
    data, groups = planted()
    data = data.mask(np.random.default_rng(1).random(data.shape) < 0.1)
    assert_calls(run(data, groups), LOST, GAINED)


def test_a_shift_in_level_is_not_rewiring():
    data, groups = planted()
    data = data[24:].copy()
    data.iloc[20:40, 60:] += 3
    assert run(data, groups).n_significant == 0


def test_two_layers_find_one_regulator_with_its_targets_and_ignore_pairs_within_a_layer():
    data, groups = planted(100)
    rng = np.random.default_rng(1)
    regulators = pd.DataFrame(rng.normal(size=(9, 130)), data.index[:9], data.columns)
    data.iloc[60:80, :60] -= 1.5 * regulators.iloc[3, :60].to_numpy()
    result = run(regulators, groups, other=data)
    members = result.members_of().groupby("matrix")["feature"].agg(set)
    assert result.n_significant == 1
    assert members.to_dict() == {"data": {"g3"}, "other": set(data.index[60:80])}
    assert result.features.loc[0, ["feature", "matrix"]].tolist() == ["g3", "data"]
    expected = data[60:80].T[:60].corrwith(regulators.iloc[3, :60], method="spearman")
    assert_allclose(result.correlations()["a"].loc["g3", expected.index], expected, atol=1e-5)
    assert result.table["r_1"][0] == pytest.approx(-expected.mean(), abs=1e-5)
    sets = {"targets": ["g3", *data.index[60:80]], "within": ["g0", *GAINED], "one side": KEPT}
    tested = run(regulators, groups, other=data, sets=sets)
    assert (tested.table["module"].tolist(), tested.n_significant) == (["targets", "within"], 1)


def three_groups():
    """Six copies of one group's values, so that chance calls nothing. Liver's c gains a module."""
    rng = np.random.default_rng(0)
    x = np.tile(rng.normal(size=(50, 50)), 6)
    correlate(x[:12, 100:150], 0.7, rng)
    data, groups = framed(x, np.tile(np.repeat(["a", "b", "c"], 50), 2))
    return data, groups, np.repeat(["liver", "lung"], 150)


def test_three_groups_are_compared_at_once():
    data, groups, _ = three_groups()
    result = run(data.iloc[:, :150], groups, compare=["c", "a", "b"])
    assert_calls(result, LOST)
    means = result.table.loc[0, ["r_1", "r_2", "r_3"]].astype(float)
    assert_allclose(means, aligned_means(result, "M1", data.iloc[:, :150]), atol=1e-5)
    assert set(result.edges(top=60)["stronger_in"]) == {"c"}


@pytest.mark.parametrize("sets", [None, SETS], ids=["search", "sets"])
def test_a_long_table_holds_the_runs_of_its_parts(sets):
    data, groups, tissue = three_groups()
    result = run(data, groups, reference="a", by=tissue, sets=sets)
    assert result.table.loc[0, ["subset", "group"]].tolist() == ["liver", "c"]
    assert_calls(result, LOST)
    part = result.part("c", subset="liver")
    alone = run(data.iloc[:, :150], groups, compare=["a", "c"], sets=sets)
    for name in "table", "features":
        own, expected = (
            getattr(x, name).drop(columns="module", errors="ignore") for x in (part, alone)
        )
        assert_frame_equal(own.assign(qvalue=own.pop("qvalue_within")), expected)
    assert result.table["qvalue"][0] == pytest.approx(4 * alone.table["qvalue"][0])
    assert_frame_equal(part.edges(), alone.edges())
    with pytest.raises(InputError, match="part"):
        result.edges()


def test_a_lone_module_among_many_searches_gets_the_labellings_that_a_call_needs(monkeypatch):
    data, groups, tissue = three_groups()
    options = {"reference": "a", "by": tissue, "max_modules": 1}
    few = run(data, groups, permutations=39, **options)
    assert few.n_significant == 0
    assert any("Use at least 80" in note for note in few.notes)
    monkeypatch.setattr(pipeline, "automatic_count", lambda *_: 39)
    result = run(data, groups, permutations="auto", **options)
    assert_calls(result, LOST)
    assert result.record["permutations"] == 39


def test_a_subset_that_lacks_a_group_keeps_the_groups_columns():
    data, groups, tissue = three_groups()
    result = run(data.iloc[:, 50:], groups, by=tissue[50:])
    best = result.table.iloc[0]
    assert np.isnan(best["r_1"])
    assert result.part(subset="liver").table.loc[0, "r_2"] == best["r_3"] > 0.5


def test_a_covariate_that_acts_in_one_group_is_regressed_out():
    rng = np.random.default_rng(0)
    x, age = rng.normal(size=(40, 120)), rng.normal(size=120) * np.repeat([0.1, 2], 60)
    x[:15] += age
    data, groups = framed(x, np.repeat(["a", "b"], 60))
    assert run(data, groups).n_significant == 1
    assert run(data, groups, covariates=age).n_significant == 0


def test_units_are_permuted_whole_and_few_labellings_are_all_listed():
    data, groups = planted()
    donors = np.r_[np.arange(60) // 25, 3 + np.arange(70) // 30]
    result = run(data, groups, unit=donors)
    assert result.record["permutations"] == 20
    assert result.table["pvalue"].tolist() == [0.1]  # The real labelling and its mirror.
    assert "only 20 labellings" in result.notes[0]


@pytest.mark.parametrize("measure", ["pearson", "bicor", "sparcc"])
def test_each_measure_gives_the_correlations_of_the_pair_test(measure):
    data, groups = planted()
    data = np.round(200 * np.exp(data / 2)) if measure == "sparcc" else data
    result = run(data, groups, correlation=measure, permutations=39)
    assert_calls(result, LOST, GAINED)
    edges = result.edges(top=None)
    pairs = gpudiff.differential_correlation(
        data, groups, correlation=measure, pairs=edges, permutations=0, method="fisher"
    )
    assert_allclose(*(np.sort(x[["r_1", "r_2"]], axis=0) for x in (edges, pairs.table)), atol=1e-4)
    assert_allclose(
        result.table.loc[0, "r_1"], (edges["r_1"] * signs_of(result, edges)).mean(), atol=1e-4
    )


def signs_of(result, edges):
    signs = result.members_of().set_index("feature")["sign"]
    return edges["feature_a"].map(signs) * edges["feature_b"].map(signs)


def test_depth_that_varies_in_one_group_is_no_module_of_counts():
    rng = np.random.default_rng(0)
    depth = np.exp(rng.normal(size=400) * np.repeat([0.05, 0.7], 200))
    data, groups = framed(rng.poisson(0.6 * depth, (200, 400)), np.repeat(["a", "b"], 200))
    assert run(data, groups, check_depth=False, permutations=39, max_modules=1).n_significant
    result = run(data, groups, counts=True, permutations=39)
    assert result.n_significant == 0
    assert len(result.edges(top=2)) == 2


def test_repeats_and_unusable_features_are_named_and_a_result_pickles():
    data, groups = planted()
    data = data.rename({"g1": "g0"})
    data.iloc[70, :60] = 1
    result = pickle.loads(
        pickle.dumps(run(data, groups, sets={"lost": LOST, "odd": ["g70", "g71"]}))
    )
    assert {"g0 [1]", "g0 [2]"} < set(result.members["lost"])
    assert result.membership.query("feature == 'g0'")["occurrence"].sum() == 3
    assert result.skipped[["feature", "reason"]].to_numpy().tolist() == [
        ["g70", "constant in group 'a'"]
    ]
    assert len(result.features) == 79
    assert "occurrence_a" in result.edges()
    json.dumps(result.record)


@pytest.mark.parametrize("n_features", [2, 3, 7])
def test_a_few_features_and_copies_of_one_are_enough(n_features):
    data, groups = planted()
    assert called(run(data[:n_features], groups)) == [set(LOST[:n_features])]
    copies = pd.DataFrame(np.tile(data.iloc[50], (n_features, 1)), columns=data.columns)
    result = run(copies, groups)
    assert result.table["pvalue"].min() == result.features["pvalue"].min() == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"permutations": 0}, "cannot be 0"),
        ({"max_modules": 0}, "max_modules must be"),
        ({"correlation": "kendall"}, "correlation must be"),
        ({"mapping": {"g0": "A"}}, "needs sets"),
        ({"sets": ["g0"]}, "sets must be a GMT file"),
        ({"sets": {"set": ["TP53"]}}, "No names match"),
        ({"sets": {"set": ["g0"]}}, "No set has two"),
        ({"permutations": 10**9}, "fewer permutations"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(InputError, match=message):
        run(*planted(), **options)


def test_too_few_features_and_an_unknown_module_are_refused():
    data, groups = planted()
    with pytest.raises(InputError, match="at least two features"):
        run(data[:1], groups)
    with pytest.raises(InputError, match="constant in group"):
        run(data * 0, groups)
    with pytest.raises(InputError, match="no module 'M9'"):
        run(data, groups, permutations=5).edges("M9")


def test_the_docstrings_example_gives_what_it_shows():
    outcome = doctest.testmod(gpudiff.modules.analysis)
    assert outcome.attempted
    assert not outcome.failed
