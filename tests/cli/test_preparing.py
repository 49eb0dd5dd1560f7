import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import gpudiff
from gpudiff.preparation import clr, filter_low, log2

EXPRESSION = "expression m.tsv --samples s.tsv --group state -o out.tsv --threads 1"
PAIRS = "correlation m.tsv o.tsv --samples s.tsv --group state -o out.tsv --permutations 0"


def read(name):
    return pd.read_csv(name, sep="\t")


@pytest.fixture
def reads(study):
    """Counts, twice as deep in the well, saved as o.tsv."""
    rng = np.random.default_rng(0)
    values = rng.poisson(np.outer(np.geomspace(0.2, 100, 60), np.tile([1, 2], 24)))
    frame = pd.DataFrame(values, columns=study.data.columns).rename("T{}".format)
    frame.to_csv("o.tsv", sep="\t")
    return frame


@pytest.mark.parametrize(
    ("options", "said"),
    [("--counts", "median depth"), ("--log2", "--counts"), ("--cpm --log2", "--no-check-depth")],
)
def test_depth_is_allowed_for_after_any_steps(reads, run, options, said):
    assert said in run(f"{EXPRESSION.replace('m.tsv', 'o.tsv')} {options}")
    assert not (read("out.tsv")["qvalue"] <= 0.05).any()


def test_the_second_matrix_takes_its_own_steps(study, reads, run):
    run(f"{PAIRS} --log2 --prepare-other filter-low,filter-minimum=3,clr")
    kept, removed = filter_low(reads, 3)
    expected = gpudiff.differential_correlation(
        log2(study.data), study.samples["state"], other=clr(kept), permutations=0
    )
    assert_allclose(read("out.tsv")["r_1"], expected.table["r_1"], atol=1e-5)
    assert read("out.removed.tsv")["feature"].tolist() == removed["feature"].tolist()


def test_only_one_matrix_may_hold_counts(reads, run):
    printed = run(f"{PAIRS} --prepare-other counts")
    assert "Matrix 2: Values are log2(1 + count)" in printed
    assert "Matrix 1" not in printed
    record = json.loads(next(Path().glob("out.*json")).read_text())
    assert record["arguments"]["counts"] == [False, True]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (f"{EXPRESSION} --counts --cpm", "Leave out --cpm"),
        (f"{EXPRESSION} --log2 --clr", "--log2 or --clr"),
        (f"{EXPRESSION} --prepare-other none", "needs a second matrix"),
        (f"{PAIRS} --prepare-other log3", "a list with commas from: cpm"),
        (f"{PAIRS} --prepare-other filter-minimum=2", "needs --filter-low"),
    ],
)
def test_refusals(reads, run, line, message):
    assert message in run(line, status=2)
