"""Made-up files in public formats. Each folder has its command and, in words, the right answer."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

CASES = Path(__file__).parents[1] / "data" / "cases"
EIGHT = [f"FA{i}" for i in range(1, 9)]
# The features, and one's score
READ = {
    "diann-run-paths": (EIGHT, "FA1", 2.288332),
    "fragpipe-zeros": (EIGHT, "FA2", 0.336666),
    "gct13-numeric-metadata": (EIGHT, "FA1", 2.288333),
    "long-table-refused": (EIGHT, "FA1", 2.288333),
    "mudata-h5mu": (EIGHT, "FA1", 2.288333),
    "olink-wide-names": (EIGHT, "FA1", 2.288333),
    "qiime-trailing-metadata": ([f"k__Made;p__{x}" for x in EIGHT], "k__Made;p__FA2", 0.216206),
    "r-write-table-unquoted": (EIGHT, "FA1", 2.288333),
    "read-counters-with-feature-column": (EIGHT, "FA2", 0.216206),
    "repeated-unlabelled-control": (EIGHT, "FA1", 2.288333),
    "somascan-adat": ([f"{90001 + i}-1" for i in range(30)], "90001-1", 2.288333),
    "tenx-antibody-features": (EIGHT, "FA2", 0.216206),
    "tenx-h5": (EIGHT, "FA1", 59.166667),
}
REFUSED = {
    "long-table-pooled": ["a long table", "--id-column", "pivot"],
    "r-rds": ["R data file", "write.csv"],
}


@pytest.fixture
def command(tmp_path, monkeypatch):
    def command(case):
        monkeypatch.chdir(shutil.copytree(CASES / case, tmp_path / case))
        return Path("cmd.txt").read_text().strip().removeprefix("gpudiff ")

    return command


def test_every_case_is_tested():
    assert {folder.name for folder in CASES.iterdir()} == READ.keys() | REFUSED.keys()


@pytest.mark.parametrize("case", READ)
def test_case_gives_its_answer(command, run, case):
    features, feature, score = READ[case]
    printed = run(command(case))
    scores = pd.read_csv("out.tsv", sep="\t", index_col="feature")["score"]
    assert sorted(scores.index) == features
    assert scores[feature] == pytest.approx(score, abs=5e-6)
    assert "'case' (6), 'ctrl' (6)" in printed or "'ctrl' (6), 'case' (6)" in printed


@pytest.mark.parametrize("case", REFUSED)
def test_case_is_refused_with_the_right_advice(command, run, case):
    line = command(case)
    for variant in {line, line.replace(".rds", ".rda"), line.replace("--feature-column Assay", "")}:
        printed = run(variant, status=2)
        assert all(words in printed for words in REFUSED[case])
        assert "UTF-8" not in printed


def test_olinks_features_can_be_named_by_another_row(command, run):
    line = command("olink-wide-names")
    for row, name in ("Assay", "FA1"), ("OlinkID", "OID99000"):
        run(f"{line} --feature-column {row}")
        assert pd.read_csv("out.tsv", sep="\t")["feature"][0] == name
    assert "Choose from 'Panel', 'Assay'" in run(f"{line} --feature-column Gene", status=2)
