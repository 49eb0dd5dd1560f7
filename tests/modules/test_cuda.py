"""Modules on CuPy, or on its strict stand-in, against the CPU."""

import examples
import numpy as np
import pytest
from backends.cuda import pretend_cupy
from backends.cuda.conftest import card  # noqa: F401
from pandas.testing import assert_frame_equal

import gpudiff
from gpudiff.gene_sets import enrich

DATA, GROUPS = examples.study()
SETS = {"planted": DATA.index[:8], "quiet": DATA.index[20:40]}
CASES = {
    "search": {},
    "shortlist": {"data": examples.study(n_features=1300)[0], "max_modules": 1},
    "sets with gaps": {"data": DATA.mask(np.tri(*DATA.shape, -40) > 0), "sets": SETS},
    "two layers": {"data": DATA[:3], "other": DATA[3:], "correlation": "pearson"},
}


@pytest.mark.parametrize("case", CASES)
def test_a_card_gives_the_cpus_tables(card, case):  # noqa: F811
    options = {"data": DATA, "groups": GROUPS, "permutations": 20} | CASES[case]
    ours, reference = (gpudiff.differential_modules(**options, device=x) for x in (card, "cpu"))
    assert_frame_equal(ours.table[:1], reference.table[:1], rtol=0.05)
    assert_frame_equal(ours.features[:5], reference.features[:5], atol=1e-2)
    assert_frame_equal(ours.edges(top=5), reference.edges(top=5), atol=1e-4)


def test_a_card_gives_the_cpus_gene_sets(card):  # noqa: F811
    results = (gpudiff.differential_expression(DATA, GROUPS, device=x) for x in (card, "cpu"))
    ours, reference = (enrich(result, SETS, permutations=100).table for result in results)
    assert_frame_equal(ours, reference, rtol=1e-2)


def test_labellings_share_their_calls_on_a_card():
    calls = []
    with pretend_cupy.installed(free_memory=2**33):
        for count in 10, 10, 200:
            pretend_cupy.machine.tally.clear()
            gpudiff.differential_modules(
                DATA, GROUPS, permutations=count, max_modules=1, device="cuda"
            )
            calls.append(pretend_cupy.machine.tally["calls"])
    assert calls[2] < 1.1 * calls[1]
