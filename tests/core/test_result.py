"""A result pickles, holds only what was compared, and knows when its values are stale."""

import pickle

import h5py
import numpy as np
import pandas as pd
import pytest
from distributed import Client
from numpy.testing import assert_array_equal
from pandas.testing import assert_frame_equal
from scipy import sparse

import gpudiff
from gpudiff import InputError, differential_expression
from gpudiff.backends import Backend

SECRET = 1234.56789
GROUPS = [*"ab" * 12, "c", "c", None]


@pytest.fixture
def x():
    x = np.random.default_rng(0).normal(size=(30, 27))
    x[:, 24:] = SECRET
    return x


@pytest.mark.parametrize("kind", [np.array, pd.DataFrame, sparse.csr_array])
@pytest.mark.parametrize("analysis", ["expression", "correlation"])
@pytest.mark.parametrize("by", [None, np.arange(27) // 12])
def test_a_pickle_works_and_holds_no_other_sample(x, kind, analysis, by):
    function = getattr(gpudiff, f"differential_{analysis}")
    keywords = {"compare": ["a", "b"], "by": by, "permutations": 5, "device": Backend.on_host()}
    result = function(kind(x), GROUPS, **keywords)
    assert result._study.matrix.source.shape == (30, 24)
    stored = pickle.dumps(result)
    assert np.float64(SECRET).tobytes() not in stored
    assert np.float32(SECRET).tobytes() not in stored
    copy = pickle.loads(stored)
    assert_frame_equal(copy.table, result.table)
    assert repr(copy) == repr(result)
    assert_array_equal(copy.values([3, 1]), x[[3, 1], :24])


def test_values_on_disk_stay_out_of_a_pickle_and_say_when_they_are_gone(x, tmp_path):
    with h5py.File(tmp_path / "x.h5", "w") as file:
        result = differential_expression(file.create_dataset("x", data=x), GROUPS, permutations=5)
        assert_array_equal(result.values([2]), x[2:3, :26])
    copy = pickle.loads(pickle.dumps(result))
    assert_frame_equal(copy.table, result.table)
    for method in lambda: copy.values([2]), lambda: copy.null_scores(2), copy.stability:
        with pytest.raises(InputError, match="no longer has its values"):
            method()


@pytest.mark.parametrize("kind", [np.array, np.float32, sparse.csr_array])
def test_changed_values_are_refused(x, kind):
    data = kind(x[:, :24])
    result = differential_expression(data, GROUPS[:24], permutations=5)
    data[4, 7] += 1
    assert len(result.values([3])) == 1
    for method in lambda: result.values([4]), lambda: result.null_scores(4), result.stability:
        with pytest.raises(InputError, match="has been changed"):
            method()


def test_methods_work_after_the_cluster_has_closed(x):
    with Client(processes=False, n_workers=1, dashboard_address=None) as client:
        result = differential_expression(x, GROUPS, compare=["a", "b"], client=client)
        there = result.stability(2)
    assert_frame_equal(result.stability(2), there)
    assert_frame_equal(pickle.loads(pickle.dumps(result)).stability(2), there)
    with pytest.raises(InputError, match="client is closed"):
        differential_expression(x, GROUPS, client=client)
