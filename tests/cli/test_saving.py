"""A run replaces or removes only the side files that an earlier run wrote."""

import json
from pathlib import Path

import pytest

EXPRESSION = "expression m.tsv --samples s.tsv --group state -o out.tsv --permutations 20"
CORRELATION = EXPRESSION.replace("expression", "correlation") + " --method fisher"


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize("name", ["out.hubs.tsv", "out.tsv.json"])
@pytest.mark.parametrize("after_a_run", [False, True])
def test_someone_elses_file_is_not_replaced(study, run, name, after_a_run):
    if after_a_run:
        run(CORRELATION)
    Path(name).write_text('{"outputs": ["mine"]}')
    before = contents(study.folder)
    assert "would be replaced" in run(CORRELATION, status=2)
    assert contents(study.folder) == before


def test_earlier_side_files_go_but_named_and_foreign_ones_stay(study, run):
    run(f"{CORRELATION} --significant-pairs out.all.tsv")
    assert "Removed" not in run(f"{CORRELATION} --significant-pairs out.all.tsv")
    Path("out.mine.tsv").write_text("mine")
    run(f"{EXPRESSION} --compare ill", status=2)
    assert Path("out.hubs.tsv").exists()
    assert "Removed out.hubs.tsv" in run(EXPRESSION)
    left = {path.name for path in study.folder.glob("out.*")}
    assert left == {"out.tsv", "out.tsv.json", "out.all.tsv", "out.mine.tsv"}


def test_an_edited_side_file_stays_and_is_pointed_out(study, run):
    run(CORRELATION)
    Path("out.hubs.tsv").write_text("my notes")
    assert "out.hubs.tsv is from an earlier run" in run(EXPRESSION)
    assert Path("out.hubs.tsv").read_text() == "my notes"


def test_a_record_cannot_have_other_files_removed(study, run):
    run(EXPRESSION)
    record = json.loads(Path("out.tsv.json").read_text())
    Path("thesis.tsv").write_text("mine")
    record["side_files"] = {"thesis.tsv": None, "../thesis.tsv": None}
    Path("out.tsv.json").write_text(json.dumps(record))
    run(EXPRESSION)
    assert Path("thesis.tsv").exists()
