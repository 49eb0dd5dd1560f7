"""Depth, in pairs and modules."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from preparation.counted import counts, kinds
from scipy import sparse

from gpudiff import differential_correlation, differential_modules


def correlate(x, groups, **keywords):
    return differential_correlation(x, groups, **{"threads": 1, "permutations": 0} | keywords)


@pytest.fixture(scope="module")
def planted():
    """Features 0 to 7 share a factor in the second group, which is deeper. 40 to 59 are rare."""
    rng, groups = np.random.default_rng(0), np.repeat([0, 1], 500)
    means = np.r_[np.full(40, 0.6), np.full(20, 0.004)][:, None] * rng.lognormal(0, 0.4, 1000)
    means[:8] *= np.exp(np.where(groups, rng.normal(size=1000), rng.normal(size=(8, 1000))) - 0.5)
    return sparse.csr_array(rng.poisson(means * (1 + groups))), groups


def test_a_module_leads_among_sparse_counts_and_rare_features_are_set_aside(planted):
    result = correlate(*planted, counts=True, permutations=100)
    best = result.table[:28]
    assert (best[["feature_a", "feature_b"]] < 8).all(axis=None)
    assert (best["qvalue"] <= 0.05).all()
    assert result.skipped["feature"].tolist() == list(range(40, 60))
    assert result.skipped["reason"].str.contains("of the 500 samples of group").all()
    assert result.record["arguments"]["correlation"] == "pearson"


def test_the_search_finds_that_module(planted):
    result = differential_modules(*planted, counts=True, permutations=40, threads=1)
    assert set(range(8)) <= set(next(iter(result.members.values())))
    assert result.n_significant == 1
    assert result.skipped["feature"].tolist() == list(range(40, 60))
    assert result.record["arguments"]["correlation"] == "pearson"


def test_r_is_that_of_the_values_shown_and_depth_adds_nothing_to_it(device):
    x, groups = counts(2, features=40)
    result = correlate(x, groups, counts=True, device=device)
    table, values = result.table, result.values(x.index)
    for own, column in (groups == 0, "r_1"), (groups == 1, "r_2"):
        r = values.loc[:, own].T.corr().stack()
        expected = r[pd.MultiIndex.from_frame(table[["feature_a", "feature_b"]])]
        assert_allclose(table[column], expected, atol=1e-5)
        # Closure alone gives -1 / 39, and the raw counts give 0.1.
        assert -0.04 < table[column].mean() < 0


def test_bulk_counts_keep_the_measure_that_was_asked_for():
    result = correlate(*counts(2, bulk=True, n=20, features=40), counts=True)
    assert result.record["arguments"]["correlation"] == "spearman"


@pytest.mark.parametrize("declared", [False, True])
def test_sparcc_gets_whole_counts(declared):
    x, groups = counts(2, bulk=True, n=20, features=40)
    assert correlate(x, groups, counts=declared, correlation="sparcc").n_pairs == 780


def test_undeclared_depths_that_vary_more_in_one_group_are_adjusted():
    rng, groups = np.random.default_rng(0), np.repeat([0, 1], 100)
    spread = np.tile([-1, 1], 100) * rng.random(100).repeat(2) * np.where(groups, 1.2, 0.2)
    x = rng.poisson(20 * np.exp(spread), (30, 200))
    assert correlate(x, groups, check_depth=False, permutations=40).n_significant > 400
    result = correlate(x, groups, permutations=40)
    assert "it varies more in '1'" in result.notes[0]
    assert result.n_significant == 0


def test_only_the_layer_of_counts_is_normalised():
    x, groups = counts(2, bulk=True, n=20, features=30)
    other = pd.DataFrame(np.random.default_rng(0).normal(size=(3, 40)), columns=x.columns)
    result = correlate(x, groups, other=other, counts=(True, False))
    assert kinds(result)[0] == "in_layer"
    assert_array_equal(result.values([0, 1, 2], other=True), other)
    assert result.values(x.index).max(axis=None) < 15
