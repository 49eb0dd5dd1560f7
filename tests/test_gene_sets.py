import examples
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy import stats

import gpudiff
from gpudiff import InputError
from gpudiff.gene_sets import enrich

SETS = {
    "planted": [f"g{i}" for i in range(10)],
    "mixed": ["g0", "g0", "g20", "g21", "unmeasured"],
    "quiet": [f"g{i}" for i in range(30, 45)],
    "absent": ["unmeasured"],
}


def assert_matches_fisher(table, sets, called, tested):
    for row in table.itertuples():
        inside = set(sets[row.gene_set]) & tested
        counts = [
            [len(a & b) for a in (inside, tested - inside)] for b in (called, tested - called)
        ]
        assert row.pvalue == pytest.approx(stats.fisher_exact(counts, alternative="greater").pvalue)
        assert row.genes == ";".join(sorted(inside & called))
        assert (row.size, row.overlap) == (len(inside), len(inside & called))
        assert row.expected == pytest.approx(len(inside) * len(called) / len(tested))
    assert_allclose(table["qvalue"], stats.false_discovery_control(table["pvalue"]))


def test_called_features_match_fishers_test_against_the_tested_ones():
    data, groups = examples.study()
    data.iloc[30:40] = 1
    result = gpudiff.differential_expression(data, groups)
    found = enrich(result, SETS, test="overlap")
    called = set(result.table.query("qvalue <= 0.05")["feature"])
    assert_matches_fisher(found.table, SETS, called, set(data.index) - set(data.index[30:40]))
    assert found.table["gene_set"].tolist() == ["planted", "mixed", "quiet"]
    assert found.n_significant == 1
    assert "no tested gene: 1." in repr(found)
    assert "ranking" in found.summary


@pytest.mark.parametrize("hub", [None, "g0", "g5"])
def test_pairs_match_fishers_test_whatever_top_is(hub):
    edges = examples.pairs().table.query("qvalue <= 0.05")[["feature_a", "feature_b"]].to_numpy()
    called = {end for edge in edges if hub is None or hub in edge for end in edge} - {hub}
    found = enrich(examples.pairs(top=2), SETS, hub=hub)
    assert called >= {"g1", "g2", "g3", "g4"}
    assert_matches_fisher(found.table, SETS, called, {f"g{i}" for i in range(60)} - {hub})


def test_a_hubs_background_is_the_other_matrix():
    data, groups = examples.study()
    result = gpudiff.differential_correlation(data.iloc[[0, 50, 51]], groups, other=data.iloc[1:40])
    called = set(result.table.query("qvalue <= 0.05 and feature_a == 'g0'")["feature_b"])
    assert_matches_fisher(enrich(result, SETS, hub="g0").table, SETS, called, set(data.index[1:40]))


def test_probes_collapse_to_genes():
    probes = ["g0", "g30", "g1", "g31", "g31", "g32", "g33", "unmeasured"]
    mapping = pd.Series(["A", "A", "B /// C", "D", "E", "---", np.nan, "F"], probes)
    sets = {"first": ["A", "B", "F"], "second": ["C", "D"]}
    found = enrich(examples.genes(), sets, mapping=mapping, test="overlap")
    assert_matches_fisher(found.table, sets, set("ABC"), set("ABCDE"))
    assert "having no gene: 56." in found.summary


def test_a_gmt_file_matches_ids_that_were_read_as_floats(tmp_path):
    (tmp_path / "sets.gmt").write_text("abl\tdescription\t25\t27\n")
    mapping = {"g0": 25.0, "g30": 7157.0, "g31": np.nan}
    found = enrich(examples.genes(), tmp_path / "sets.gmt", mapping=mapping, test="overlap")
    assert found.table[["genes", "pvalue"]].to_numpy().tolist() == [["25", pytest.approx(0.5)]]


@pytest.mark.parametrize("test", ["scores", "overlap"])
def test_with_no_calls_nothing_is_enriched(test):
    found = enrich(examples.nothing(gpudiff.differential_expression), SETS, test=test)
    assert found.n_significant == 0
    assert found.table["pvalue"].min() > 0.99


@pytest.mark.parametrize(
    ("sets", "options", "message"),
    [
        ({"set": ["TP53"]}, {}, r"No names match.*'TP53'.*'g0'"),
        (SETS, {"mapping": {"TP53": "g0"}}, "No names match: the mapping"),
        (SETS, {"mapping": pd.DataFrame()}, "dict or a Series"),
        ({"set": "g0"}, {}, "not one string"),
        (["g0"], {}, "GMT file, or a dict"),
        (SETS, {"test": "ranks"}, "test must be"),
        (SETS, {"permutations": 0}, "needs permutations"),
        (SETS, {"permutations": 9, "test": "overlap"}, "test='scores' only"),
        (SETS, {"hub": "g0"}, "differential_correlation only"),
    ],
)
def test_refusals(sets, options, message):
    with pytest.raises(InputError, match=message):
        enrich(examples.genes(), sets, **options)


def test_an_unknown_hub_and_a_result_without_qvalues_are_refused():
    with pytest.raises(InputError, match="'TP53'"):
        enrich(examples.pairs(), SETS, hub="TP53")
    with pytest.raises(InputError, match="differential_modules as sets"):
        enrich(examples.pairs(), SETS, test="scores")
    with pytest.raises(InputError, match="no q-values"):
        enrich(examples.genes(permutations=0), SETS)


BLOCKS = {f"set {k}": list(range(20 * k, 20 * k + 20)) for k in range(10)}
TWO = np.repeat(["a", "b"], 30)


def scored(x, groups=TWO, sets=BLOCKS, **options):
    result = gpudiff.differential_expression(x, groups, permutations=200, threads=1, **options)
    return enrich(result, sets, permutations=400)


def noise(seed=0):
    return np.random.default_rng(seed).normal(size=(200, 60))


@pytest.mark.parametrize("compare", [["a", "b"], ["b", "a"]])
def test_scores_give_each_set_a_direction_and_its_leading_genes(compare):
    x = noise()
    x[:20, 30:] += 0.5
    x[20:32, 30:] -= 2
    x[40:60, 30:] += np.resize([1.5, -1.5], (20, 1))
    found = scored(x, compare=compare)
    table = found.table.set_index("gene_set")
    ways = ["up", "down"][:: 1 if compare[0] == "a" else -1]
    called = table["direction"][: found.n_significant].to_dict()
    assert called == {"set 0": ways[0], "set 1": ways[1], "set 2": "mixed"}
    leading = set(map(int, table.loc["set 1", "leading_genes"].split(";")))
    assert set(range(20, 32)) <= leading < set(range(20, 40))
    assert table.loc["set 1", "overlap"] == len(table.loc["set 1", "genes"].split(";")) >= 12
    assert table.loc["set 0", "overlap"] < 10
    assert_allclose(table["qvalue"], stats.false_discovery_control(table["pvalue"]))


@pytest.mark.parametrize("shift", [0, 3], ids=["labels decide", "other genes decide"])
def test_a_set_must_beat_both_the_labellings_and_the_other_genes(shift, monkeypatch):
    rng = np.random.default_rng(0)
    values, shifts = rng.normal(size=(2, 200, 401)).astype(np.float32)
    values += np.repeat(rng.normal(size=(10, 401)), 20, axis=0) * (shift == 0)
    values[:, 0] += shift + np.repeat(np.linspace(0, 2, 10), 20)
    shifts[:, 0] += np.repeat(np.resize([2, 0, -2], 10), 20)
    blocks = [(np.arange(200), values, shifts)]
    monkeypatch.setattr("gpudiff.gene_sets.scores.relabelled_scores", lambda *_: blocks)
    table = scored(noise()).table.set_index("gene_set").loc[list(BLOCKS)]

    sizes = np.maximum(stats.halfnorm.mean() + stats.halfnorm.std() * stats.zscore(values, 1), 0)
    pvalues = []
    for genes, side in (sizes * np.sign(shifts), "two-sided"), (sizes, "greater"):
        means = genes.reshape(10, 20, -1).mean(axis=1)
        null = stats.zscore(np.abs(means), 1)
        ranked = [
            stats.mannwhitneyu(
                genes[own, 0], np.delete(genes[:, 0], own), use_continuity=False, alternative=side
            )
            for own in BLOCKS.values()
        ]
        both = np.maximum([(null >= x).mean() for x in null[:, 0]], [x.pvalue for x in ranked])
        above = np.array([x.statistic for x in ranked]) > 20 * 180 / 2
        pvalues.append(np.where((above == (means[:, 0] > 0)) | (side == "greater"), both, 1))
    assert_allclose(table["pvalue"], np.minimum(2 * np.minimum(*pvalues), 1), rtol=0.02)


def test_genes_that_move_together_do_not_make_a_call():
    calls, naive = [], []
    for seed in range(20):
        x = noise(seed) * 0.5 + np.repeat(noise(seed + 100)[:10], 20, axis=0)
        table = scored(x).table
        calls.append(table["qvalue"].min() <= 0.05)
        naive.append(table["score"].max() > 4)
    assert sum(calls) <= 3
    assert all(naive)


def test_where_every_gene_rises_only_the_set_that_rises_most_is_called():
    x = noise()
    x[:, 30:] += 1.5
    x[:20, 30:] += 1
    found = scored(x)
    assert found.table["fold_enrichment"].max() < 1.05
    assert found.table["gene_set"][: found.n_significant].tolist() == ["set 0"]
    assert found.table["direction"][0] == "up"


def test_a_set_that_only_rises_less_than_the_rest_has_not_fallen():
    x = noise()
    x[:, 30:] += 1
    x[20:, 30:] += 2
    assert scored(x).table.set_index("gene_set").loc["set 0", "pvalue"] == 1


def test_a_gene_counts_once_however_many_probes_it_has():
    x = noise()
    x[:20, 30:] += 0.5
    result = gpudiff.differential_expression(np.r_[x, x[[0] * 50]], TWO, permutations=200)
    mapping = {probe: probe if probe < 200 else 0 for probe in range(250)}
    columns = ["gene_set", "size", "pvalue", "score", "leading_genes"]
    mapped = enrich(result, BLOCKS, mapping=mapping, permutations=400)
    assert_frame_equal(mapped.table[columns], scored(x).table[columns], rtol=1e-2)


def test_three_groups_have_no_direction_and_a_trend_has_one():
    x, doses = noise(), np.arange(60) // 20
    x[:20] -= 0.4 * doses
    best = [scored(x, doses, trend=trend).table.iloc[0] for trend in (False, True)]
    assert [(row["gene_set"], row["direction"]) for row in best] == [
        ("set 0", "any"),
        ("set 0", "down"),
    ]
    assert max(row["qvalue"] for row in best) <= 0.05


def test_a_design_with_few_labellings_says_that_it_only_ranks():
    assert "design has too few labellings" in scored(noise()[:, 27:33], TWO[27:33]).summary
    by = np.where(np.abs(np.arange(60) - 29.5) < 3, "small", "large")
    assert "Some comparisons have too few" in scored(noise(), by=by).summary


def test_each_comparison_of_a_long_result_is_tested():
    result = examples.screen()
    found = enrich(result, SETS, permutations=400)
    assert found.table.loc[0, ["subset", "group", "gene_set"]].tolist() == [
        "liver",
        "drug",
        "planted",
    ]
    own = found.table.query("subset == 'liver' and group == 'drug'")
    alone = enrich(result.part("drug", subset="liver"), SETS, permutations=400)
    assert_allclose(own["qvalue_within"], alone.table["qvalue"])
    assert_allclose(found.table["qvalue"], stats.false_discovery_control(found.table["pvalue"]))


def test_each_significant_module_is_compared_with_the_sets():
    result = gpudiff.differential_modules(*examples.study(), permutations=99)
    found, tested = enrich(result, SETS), {f"g{i}" for i in range(60)}
    assert found.table["module"].unique().tolist() == ["M1"]
    assert_matches_fisher(found.table, SETS, set(result.members["M1"]), tested)
    none = enrich(examples.nothing(gpudiff.differential_modules), SETS)
    assert none.table.empty
    assert "No module" in repr(none)


def test_a_repeated_name_is_one_gene():
    data, groups = examples.study(["g1"])
    found = enrich(gpudiff.differential_expression(data, groups), SETS, permutations=200)
    assert found.table.set_index("gene_set").loc["planted", ["size", "overlap"]].tolist() == [9, 7]
