"""Every analysis on CuPy, or on its strict stand-in, against the portable code on NumPy."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from backends.cuda import pretend_cupy
from backends.cuda.cases import FEATURES, MODULES, PAIRS
from backends.cuda.studies import (
    COUNTS,
    HOST,
    SMOOTH,
    TWO,
    same_features,
    same_pairs,
    sparse_on,
)

from gpudiff import (
    InputError,
    differential_correlation,
    differential_expression,
    differential_modules,
)


@pytest.mark.parametrize("case", FEATURES)
def test_features_equal_the_cpus(card, case):
    arguments = {"data": SMOOTH, "groups": TWO, "check_depth": False} | FEATURES[case]
    found, expected = (differential_expression(**arguments, device=x) for x in (card, HOST))
    assert found.record["device"] == f"cuda:{card.card}"
    same_features(found.table, expected.table)
    for pair, table in expected.pairwise.items():
        same_features(found.pairwise[pair], table)


@pytest.mark.parametrize("case", PAIRS)
def test_pairs_equal_the_cpus(card, case):
    arguments = {"data": SMOOTH, "groups": TWO, "permutations": 5} | PAIRS[case]
    found, expected = (differential_correlation(**arguments, device=x) for x in (card, HOST))
    same_pairs(found, expected)
    assert sum(map(len, found.significant_pairs())) == found.n_significant


@pytest.mark.parametrize("case", MODULES)
def test_modules_equal_the_cpus(card, case):
    arguments = {"data": SMOOTH, "groups": TWO, "permutations": 100} | MODULES[case]
    found, expected = (differential_modules(**arguments, device=x) for x in (card, HOST))
    assert found.members == expected.members
    pd.testing.assert_frame_equal(found.table, expected.table, rtol=1e-4)
    same_features(found.features, expected.features)


def test_the_methods_of_a_result_run_on_the_card(card):
    with card.activate():
        data = card.asarray(SMOOTH)
    with pytest.warns(UserWarning, match="not a false discovery rate"):
        found, expected = (
            differential_expression(x, TWO, permutations=200, fdr="median", device=device)
            for x, device in [(data, card), (SMOOTH, HOST)]
        )
    np.testing.assert_allclose(found.null_scores(3), expected.null_scores(3), rtol=1e-5)
    same_features(found.stability(2), expected.stability(2))
    pd.testing.assert_frame_equal(found.values([3]), expected.values([3]))


@pytest.mark.parametrize("layout", ["csr", "csc"])
def test_a_sparse_matrix_on_the_card_gives_the_hosts_table(card, layout):
    matrix = scipy.sparse.csr_matrix(COUNTS.astype(np.float32)).asformat(layout)
    found, expected = (
        differential_expression(x, TWO, counts=True, permutations=300, device=device)
        for x, device in [(sparse_on(card, matrix), card), (matrix, HOST)]
    )
    same_features(found.table, expected.table)


def test_an_infinite_value_on_the_card_is_named(card):
    with card.activate():
        data = card.asarray(np.where(np.arange(48) == 7, np.inf, SMOOTH))
    with pytest.raises(InputError, match="'0' is infinite in sample '7'"):
        differential_expression(data, TWO, device=card)


@pytest.mark.parametrize(
    ("device", "used"), [("auto", "cuda:1"), ("cuda", "cuda:1"), ("cuda:0",) * 2, ("cpu",) * 2]
)
def test_input_on_the_second_card_goes_where_it_is_asked(device, used):
    with pretend_cupy.installed() as cupy:
        with cupy.cuda.Device(1):
            data = cupy.asarray(SMOOTH)
        found = differential_expression(data, TWO, device=device)
    assert found.record["device"] == used
    same_features(found.table, differential_expression(SMOOTH, TWO, device=HOST).table)


@pytest.mark.parametrize("analysis", [differential_expression, differential_correlation])
def test_blocks_shrink_when_memory_runs_out(analysis):
    data, groups = np.random.default_rng(7).normal(size=(800, 1500)), np.arange(1500) % 2
    arguments = {"permutations": 1, "device": "cuda"}
    if analysis is differential_correlation:
        arguments |= {"method": "fisher", "pairs": [0, 1]}
    with pretend_cupy.installed(free_memory=2**32):
        expected = analysis(data, groups, **arguments)
        assert pretend_cupy.machine.tally["refused"] == 0
        pretend_cupy.machine.largest_allocation = data.nbytes * 2 // 3
        pd.testing.assert_frame_equal(analysis(data, groups, **arguments).table, expected.table)
        assert pretend_cupy.machine.tally["refused"] > 0
        pretend_cupy.machine.largest_allocation = 100
        with pytest.raises(MemoryError):
            analysis(data, groups, **arguments)
