"""The tuned CPU loops against the portable code."""

import os
import subprocess
import sys

import numpy as np
import pytest
import simulations as sim
from numpy.testing import assert_allclose
from scipy import sparse

from gpudiff import differential_correlation
from gpudiff.backends import Backend, select_backend
from gpudiff.expression.blocks import Block
from gpudiff.expression.scan import Scan
from gpudiff.study import Inputs, open_study


def null_scores(backend, x, groups, keywords, statistic, permutations, enumerate_up_to=0):
    scan = Scan.plan(open_study(Inputs(x, groups, **keywords)), statistic, None, 3, enumerate_up_to)
    features = np.arange(x.shape[0])
    with backend.activate():
        block = Block(scan, backend, features)
        return backend.null_scores(block.statistic.fold, block.walks, features, permutations)


def assert_same_null(*arguments):
    tuned, portable = (
        null_scores(b, *arguments) for b in (select_backend("cpu"), Backend.on_host())
    )
    assert_allclose(tuned, portable, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("statistic", ["emd", "ks", "cvm", "omnibus"])
@pytest.mark.parametrize("null", ["batches", "paired donors", "three groups", "8 covariates"])
@pytest.mark.parametrize("gaps", [0, 0.3])
def test_scan_equals_the_portable_code(statistic, null, gaps):
    rng = np.random.default_rng(0)
    x, groups, keywords = sim.FEATURE_NULLS[null](rng, 12)
    x = np.where(rng.random(x.shape) < gaps, np.nan, x)
    assert_same_null(x, groups, keywords, statistic, slice(5, 80))


def test_a_trend_in_sparse_strata_equals_the_portable_code():
    rng = np.random.default_rng(0)
    x = sparse.csr_array(rng.poisson(0.5, (5, 70)))
    keywords = {"trend": True, "strata": np.arange(70) % 3}
    assert_same_null(x, rng.normal(size=70), keywords, "emd", slice(0, 70))


def test_enumerations_of_different_lengths_equal_the_portable_code():
    x = np.random.default_rng(0).normal(size=(4, 8))
    x[0, 0] = x[1, 7] = x[1, 1] = np.nan
    assert_same_null(x, sim.two_groups(4, 4), {}, "emd", slice(0, 100), 100)


def test_long_sparse_walks_with_both_signs_equal_the_portable_code():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(3, 9000)) * (rng.random((3, 9000)) < 0.3)
    assert_same_null(sparse.csr_array(x), sim.two_groups(3000, 6000), {}, "emd", slice(0, 8))


@pytest.mark.parametrize("method", ["adaptive", "fisher", "interaction"])
@pytest.mark.parametrize("null", ["plain", "10% missing"])
def test_pair_pass_equals_the_portable_code(method, null):
    x, groups, _ = sim.PAIR_NULLS[null](np.random.default_rng(0), 60)
    tuned, portable = (
        differential_correlation(x, groups, method=method, permutations=5, device=device)
        .table.set_index(["feature_a", "feature_b"])
        .sort_index()
        for device in ("cpu", Backend.on_host())
    )
    assert_allclose(tuned[["r_1", "r_2"]], portable[["r_1", "r_2"]], atol=1e-6)
    # Rounding may put a pair on a bin's edge into the next bin.
    assert np.isclose(tuned["score"], portable["score"], atol=1e-3).mean() > 0.998
    assert np.isclose(tuned["qvalue"], portable["qvalue"], atol=0.01).mean() > 0.998


def test_kernels_compile_for_a_plain_cpu_where_no_cache_can_be_written():
    script = """
import numba.core.caching, numpy as np, gpudiff
def refuse(self): raise PermissionError
numba.core.caching._CacheLocator.ensure_cache_path = refuse
result = gpudiff.differential_expression(np.arange(6.0)[None], list("aaabbb"), device="cpu")
print(result.table["pvalue"][0])
"""
    environment = os.environ | {"NUMBA_CPU_NAME": "generic"}
    assert (
        subprocess.check_output([sys.executable, "-c", script], env=environment).strip() == b"0.1"
    )
