import json
from pathlib import Path

import networkx as nx
import pandas as pd
from pandas.testing import assert_frame_equal

import gpudiff

LINE = "modules m.tsv --samples s.tsv --group state --permutations 99 -o out.tsv"
RISEN = [f"G{i}" for i in range(8)]


def read(name):
    return pd.read_csv(name, sep="\t")


def test_a_search_writes_the_tables_of_python_a_network_and_a_report(study, run):
    Path("sets.gmt").write_text("risen\t\t" + "\t".join(RISEN) + "\n")
    said = run(
        f"{LINE} --strata batch --graphml net.graphml --report out.html --gene-sets sets.gmt"
    )
    result = gpudiff.differential_modules(
        study.data, study.samples["state"], strata=study.samples["batch"], permutations=99
    )
    assert "1 module" in said
    assert_frame_equal(read("out.tsv"), result.table, rtol=1e-4)
    assert_frame_equal(read("out.members.tsv"), result.membership, rtol=1e-4)
    assert_frame_equal(read("out.features.tsv"), result.features, rtol=1e-4)
    assert set(nx.read_graphml("net.graphml")) == set(RISEN)
    assert read("out.gene_sets.tsv").loc[0, ["module", "overlap"]].tolist() == ["M1", 8]
    assert "M1" in Path("out.html").read_text()
    assert json.loads(Path("out.tsv.json").read_text())["analysis"] == "modules"


def test_given_sets_are_read_through_a_gene_map(study, run):
    Path("sets.gmt").write_text("risen\t\tA\tB\nquiet\t\tY\tZ\n")
    genes = zip([*RISEN, "G20", "G21"], "AAAABBBBYZ", strict=True)
    Path("map.tsv").write_text("probe\tsymbol\n" + "".join(f"{a}\t{b}\n" for a, b in genes))
    assert "1 of 2 sets" in run(f"{LINE} --sets sets.gmt --gene-map map.tsv")
    assert read("out.tsv")[["module", "size"]].to_numpy().tolist() == [["risen", 8], ["quiet", 2]]


def test_a_second_matrix_and_a_reference(study, run):
    study.data[4:].to_csv("other.tsv", sep="\t")
    study.data[:4].to_csv("m.tsv", sep="\t")
    run(f"{LINE} other.tsv --reference well")
    members = read("out.members.tsv").query("module == 'M1'")
    assert set(members["feature"]) == set(RISEN)
    assert set(members["group"]) == {"ill"}
