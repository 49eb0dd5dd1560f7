"""The command line gives the Python functions' tables, and loses nothing on the way."""

import inspect
import json
from pathlib import Path
from xml.etree import ElementTree

import anndata
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import gpudiff
from gpudiff import outliers, preparation
from gpudiff.cli.options import correlation, expression, modules
from gpudiff.io.formats import h5ad

EXPRESSION = "expression m.tsv --samples s.tsv --group state -o out.tsv"
CORRELATION = "correlation m.tsv --samples s.tsv --group state -o out.tsv"


def read(path):
    return pd.read_csv(path, sep="\t")


def assert_written(path, table):
    written = read(path)
    assert list(written) == list(table)
    for name, column in table.items():
        if column.dtype.kind in "fi":
            np.testing.assert_allclose(written[name], column.astype(float), rtol=1e-6)
        else:
            assert written[name].fillna("").tolist() == column.astype("string").fillna("").tolist()


@pytest.mark.parametrize(
    ("analysis", "offered"),
    [
        ("expression", expression.OPTIONS),
        ("correlation", correlation.OPTIONS),
        ("modules", modules.OPTIONS),
    ],
)
def test_every_keyword_has_an_option(analysis, offered):
    keywords = inspect.signature(getattr(gpudiff, f"differential_{analysis}")).parameters
    otherwise = {"data", "groups", "other", "client", "mapping"}
    assert keywords.keys() - otherwise <= {option.name for option in offered}


@pytest.mark.parametrize(
    ("flags", "keywords"),
    [
        ("", lambda samples: {}),
        (
            "--compare well --compare ill --statistic ks --permutations 99 --seed 3 --threads 1",
            lambda s: {"compare": ["well", "ill"], "statistic": "ks", "permutations": 99, "rng": 3},
        ),
        ("--strata batch --bin-width 0.2", lambda s: {"strata": s["batch"], "bin_width": 0.2}),
        (
            "--unit donor --no-check-depth --device cpu --no-progress",
            lambda s: {"unit": s["donor"]},
        ),
        ("--covariates age --covariate site", lambda s: {"covariates": s[["age", "site"]]}),
    ],
)
def test_expression_equals_python(study, run, flags, keywords):
    printed = run(f"{EXPRESSION} {flags}")
    result = gpudiff.differential_expression(
        study.data, study.samples["state"], **keywords(study.samples)
    )
    assert_written("out.tsv", result.table)
    assert "30 features" in printed
    assert "'ill' (24)" in printed
    record = json.loads(Path("out.tsv.json").read_text())
    assert (record["groups"], record["outputs"]) == ({"ill": 24, "well": 24}, ["out.tsv"])


def test_trend_along_a_column_of_decimal_commas(study, run):
    study.samples.to_csv("s.tsv", sep=";", decimal=",")
    printed = run(EXPRESSION.replace("state", "age") + " --trend --permutations 50")
    keywords = {"trend": True, "permutations": 50}
    result = gpudiff.differential_expression(study.data, study.samples["age"], **keywords)
    assert_written("out.tsv", result.table)
    assert "'age' runs from" in printed


def test_reference_may_be_called_na(study, run):
    sites = study.samples["site"].replace("y", "NA")
    sites.to_csv("s.tsv", sep="\t")
    run(EXPRESSION.replace("state", "site") + " --reference NA --permutations 50")
    result = gpudiff.differential_expression(study.data, sites, reference="NA", permutations=50)
    assert_written("out.tsv", result.table)


def test_pairwise_and_stability_lie_beside_the_table(study, run):
    run(EXPRESSION.replace("state", "site") + " --permutations 50 --stability 2")
    result = gpudiff.differential_expression(study.data, study.samples["site"], permutations=50)
    pairwise = read("out.pairwise.tsv").groupby(["group_1", "group_2"])
    assert pairwise.groups.keys() == result.pairwise.keys()
    for pair, table in pairwise:
        np.testing.assert_allclose(table["pvalue"], result.pairwise[pair]["pvalue"])
    assert_written("out.stability.tsv", result.stability(2))


def test_preparation_runs_in_order_and_lists_what_it_removed(study, run):
    run(
        f"{EXPRESSION} --outliers grubbs --quantile-normalize --log2 --filter-low "
        "--filter-minimum 33000 --filter-fraction 0.3 --cpm"
    )
    data, low = preparation.filter_low(preparation.cpm(study.data), 33000, 0.3)
    data = preparation.quantile_normalize(preparation.log2(data))
    data, outlying = outliers.filter_outliers(data, study.samples["state"], "grubbs")
    assert_written("out.tsv", gpudiff.differential_expression(data, study.samples["state"]).table)
    assert len(low)
    assert read("out.removed.tsv")["feature"].tolist() == [*low["feature"], *outlying["feature"]]


def test_h5ad_needs_a_unit_and_takes_a_layer(study, run):
    layers = {"log": sparse.csr_matrix(np.log(study.data.T))}
    cells = anndata.AnnData(study.data.T, study.samples, layers=layers)
    cells.write_h5ad("c.h5ad")
    command = "expression c.h5ad --group state -o out.tsv --layer log"
    assert "--independent" in run(command, status=2)
    for flags, unit in ("--unit donor", "donor"), ("--independent", False):
        run(f"{command} {flags}")
        result = gpudiff.differential_expression(cells, "state", unit=unit, layer="log")
        assert_written("out.tsv", result.table)


@pytest.mark.parametrize("store", [np.asarray, sparse.csr_matrix])
@pytest.mark.parametrize("command", ["expression", "expression --log2", "correlation"])
def test_h5ad_left_on_disk_gives_the_loaded_table(study, run, monkeypatch, store, command):
    names = pd.DataFrame({"symbol": ["G0", *study.data.index[:-1]]}, study.data.index)
    anndata.AnnData(store(study.data.T.to_numpy()), study.samples, names).write_h5ad("c.h5ad")
    command += " c.h5ad --group state --independent --feature-column symbol --permutations 20"
    run(f"{command} -o loaded.tsv")
    monkeypatch.setattr(h5ad, "_LARGEST_LOADED", 0)
    run(f"{command} -o backed.tsv")
    pd.testing.assert_frame_equal(read("backed.tsv"), read("loaded.tsv"))


def test_correlation_writes_hubs_skipped_and_every_significant_pair(study, run):
    study.data.loc["G29"] = 1
    study.data.to_csv("m.tsv", sep="\t")
    run(f"{CORRELATION} --top 5 --significant-pairs all.tsv --graphml net.graphml")
    result = gpudiff.differential_correlation(study.data, study.samples["state"], top=None)
    assert_written("out.tsv", result.table.head(5))
    assert_written("out.hubs.tsv", result.hubs)
    assert read("out.skipped.tsv")["feature"].tolist() == ["G29"]
    streamed, called = read("all.tsv"), result.table.head(result.n_significant)
    assert len(streamed) == result.n_significant > 5
    assert set(streamed.feature_a + streamed.feature_b) == set(called.feature_a + called.feature_b)
    assert len(ElementTree.parse("net.graphml").findall(".//{*}edge")) == result.n_significant
    assert json.loads(Path("out.tsv.json").read_text())["model"].keys() >= {"proportions", "bic"}


def test_stream_of_no_pairs_has_its_header(study, run):
    run(f"{CORRELATION} --permutations 0 --significant-pairs all.parquet")
    assert list(pd.read_parquet("all.parquet")) == list(read("out.tsv"))


def test_second_matrix_and_chosen_pairs(study, run):
    first, second = study.data[:4], study.data[4:].iloc[:, ::-1]
    first.to_csv("m.tsv", sep="\t")
    second.T.rename(str.lower).to_csv("other.csv")
    keywords = {"other": second, "method": "fisher", "correlation": "pearson", "top": None}
    command = f"{CORRELATION} other.csv --method fisher --correlation pearson --top all"
    run(command)
    result = gpudiff.differential_correlation(first, study.samples["state"], **keywords)
    assert_written("out.tsv", result.table)
    Path("pairs.csv").write_text("a,b\nG0,G5\nG1,G20\n")
    run(f"{command} --pairs pairs.csv")
    assert read("out.tsv")[["feature_a", "feature_b"]].to_numpy().tolist() == [
        ["G0", "G5"],
        ["G1", "G20"],
    ]


def test_repeated_features_keep_their_name_and_can_be_told_apart(study, run):
    study.data.rename({"G20": "G0"}).to_csv("m.tsv", sep="\t")
    run(EXPRESSION)
    scores = read("out.tsv").set_index(["feature", "occurrence"])["score"]
    expected = gpudiff.differential_expression(study.data, study.samples["state"]).table
    np.testing.assert_allclose(
        scores["G0"][[1, 2]], expected.set_index("feature")["score"][["G0", "G20"]]
    )
    Path("pairs.tsv").write_text("G0\tG1\n")
    run(f"{CORRELATION} --pairs pairs.tsv --method fisher")
    assert read("out.tsv")[["feature_a", "occurrence_a"]].to_numpy().tolist() == [
        ["G0", 1],
        ["G0", 2],
    ]


def test_gene_sets_and_report(study, run):
    Path("map.tsv").write_text("".join(f"G{i}\tgene{i}\n" for i in range(30)))
    sets = {"risen": range(8), "others": range(10, 20)}
    lines = ("\t".join([name, "-", *(f"gene{i}" for i in genes)]) for name, genes in sets.items())
    Path("sets.gmt").write_text("\n".join(lines))
    assert "No names match" in run(f"{EXPRESSION} --gene-sets sets.gmt", status=2)
    for command in f"{EXPRESSION} --report r.html", f"{CORRELATION} --hub G0":
        run(f"{command} --gene-sets sets.gmt --gene-map map.tsv")
        assert read("out.gene_sets.tsv").query("qvalue < 0.05")["gene_set"].tolist() == ["risen"]
    assert "risen" in Path("r.html").read_text("utf-8")


def test_scheduler_gives_the_local_table(study, run):
    from distributed import LocalCluster

    run(EXPRESSION)
    local = Path("out.tsv").read_text()
    settings = {"n_workers": 1, "processes": False, "host": "127.0.0.1", "protocol": "tcp://"}
    with LocalCluster(**settings, dashboard_address="127.0.0.1:0") as cluster:
        run(f"{EXPRESSION} --scheduler {cluster.scheduler_address}")
        assert cluster.scheduler.n_tasks > 0
    assert Path("out.tsv").read_text() == local


@pytest.mark.parametrize(
    ("command", "message"),
    [
        (EXPRESSION.replace("m.tsv", "gone.tsv"), "gone.tsv does not exist"),
        (EXPRESSION.replace("state", "status"), "Choose from"),
        (EXPRESSION.replace("--samples s.tsv", ""), "--samples"),
        (EXPRESSION.replace("--group state", ""), "--group"),
        (EXPRESSION.replace("out.tsv", "m.tsv"), "is an input"),
        (f"{EXPRESSION} --report s.tsv", "is an input"),
        (f"{EXPRESSION} --report no/r.html", "does not exist"),
        (f"{EXPRESSION} --compare ill --compare sick", "'ill', 'well'"),
        (f"{EXPRESSION} --compare ill", "two groups"),
        (f"{EXPRESSION} --statistic t", "'emd'"),
        (f"{EXPRESSION} --permutations many", "'auto'"),
        (f"{EXPRESSION} --gene-map s.tsv", "needs --gene-sets"),
        (f"{EXPRESSION} --unit donor --independent", "not both"),
        (f"{EXPRESSION} --permutations 0 --stability 2", "needs q-values"),
        (f"{CORRELATION} --hub G0", "needs --gene-sets"),
        (f"{CORRELATION} --significant-pairs all.pdf", "must end in"),
    ],
)
def test_bad_input_gives_one_message_and_touches_no_file(study, run, command, message):
    Path("out.tsv").write_text("old")
    before = {path: path.read_bytes() for path in study.folder.iterdir()}
    printed = run(command, status=2)
    assert printed.count("Error:") == 1
    assert message in printed.splitlines()[-1]
    assert {path: path.read_bytes() for path in study.folder.iterdir()} == before
