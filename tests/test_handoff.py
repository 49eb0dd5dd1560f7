import examples
import networkx as nx
import numpy as np
import pytest

import gpudiff
from gpudiff import InputError
from gpudiff.handoff import write_graphml


def network(result, folder):
    write_graphml(result, folder / "network.graphml")
    return nx.read_graphml(folder / "network.graphml")


@pytest.mark.parametrize("method", ["adaptive", "fisher"])
@pytest.mark.parametrize("top", [0, 3, 10_000])
def test_networkx_reads_every_significant_pair_whatever_top_is(tmp_path, method, top):
    graph = network(examples.pairs(True, method=method, top=top), tmp_path)
    full = examples.pairs(True, method=method, top=10_000)
    edges = full.table.query("qvalue <= 0.05").dropna(axis=1).to_dict("records")
    assert graph.number_of_edges() == len(edges) > 3
    for edge in edges:
        assert graph[edge.pop("feature_a")][edge.pop("feature_b")] == pytest.approx(edge)
    assert set(examples.HOSTILE) <= set(graph)
    for name, node in graph.nodes.items():
        assert (node["name"], node["n_pairs"]) == (name, graph.degree[name])


def test_a_name_in_both_matrices_is_two_nodes(tmp_path):
    graph = network(examples.two_layers(), tmp_path)
    assert graph.has_edge("data:g0", "other:g0")
    assert graph.nodes["other:g0"]["matrix"] == "other"
    assert nx.number_of_selfloops(graph) == 0


def test_a_feature_with_no_name_is_still_a_node(tmp_path):
    result = gpudiff.differential_correlation(*examples.study([np.nan]))
    assert network(result, tmp_path).has_edge("nan", "g1")


def test_no_calls_give_an_empty_network(tmp_path):
    assert len(network(examples.nothing(gpudiff.differential_correlation), tmp_path)) == 0


def test_a_refused_network_leaves_the_old_file(tmp_path):
    path = tmp_path / "network.graphml"
    path.write_text("old")
    with pytest.raises(InputError, match="control character"):
        write_graphml(gpudiff.differential_correlation(*examples.study(["a\x01"])), path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_repeated_names_are_nodes_of_their_own(tmp_path):
    result = gpudiff.differential_correlation(*examples.study(["a", "a"]))
    assert network(result, tmp_path).has_edge("a [1]", "a [2]")


def test_a_modules_edges_say_which_group_holds_them(tmp_path):
    data, groups = examples.study(examples.HOSTILE, examples.HOSTILE_GROUPS)
    sets = {"<first>": data.index[:5], "second": data.index[[0, 5, 6, 7]], "quiet": data.index[20:]}
    result = gpudiff.differential_modules(data, groups, sets=sets, permutations=99)
    graph, hub = network(result, tmp_path), examples.HOSTILE[0]
    assert set(graph) == set(data.index[:8])
    assert graph.number_of_edges() == 10 + 6
    assert set(graph.nodes[hub]["module"].split(";")) == {"<first>", "second"}
    assert graph.nodes[hub]["qvalue"] == result.features.set_index("feature")["qvalue"][hub]
    edge = graph[hub][data.index[1]]
    assert edge["stronger_in"] == examples.HOSTILE_GROUPS[0]
    assert edge["r_1"] == pytest.approx(data.iloc[:2, :60].T.corr("spearman").iloc[0, 1])
    assert len(network(examples.nothing(gpudiff.differential_modules), tmp_path)) == 0


@pytest.mark.parametrize(
    "analysis", [gpudiff.differential_correlation, gpudiff.differential_modules]
)
def test_a_long_results_edges_name_their_comparison(tmp_path, analysis):
    graph = network(examples.screen(analysis), tmp_path)
    called = examples.screen(analysis).table.query("qvalue <= 0.05")
    named = {(x["subset"], x["group"]) for *_, x in graph.edges(data=True)}
    assert named == set(zip(called["subset"], called["group"], strict=True)) >= {("liver", "drug")}
