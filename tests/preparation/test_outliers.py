import anndata
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats

from gpudiff import InputError
from gpudiff.outliers import filter_outliers

LABELS = np.repeat(["a", "b"], 20)


def grubbs_pvalue(x):
    """The extreme value's t-test against the others, with Bonferroni's correction."""
    x = x[~np.isnan(x)]
    extreme = np.abs(x - x.mean()).argmax()
    return len(x) * stats.ttest_ind(x[[extreme]], np.delete(x, extreme)).pvalue


def has_mad_outlier(x, threshold):
    x = x[~np.isnan(x)]
    halves = [x[x > np.median(x)], -x[x <= np.median(x)]] if len(x) else []
    return any(
        half.max() > np.median(half) + threshold * 1.4826 * stats.median_abs_deviation(half)
        for half in halves
        if len(half)
    )


@pytest.fixture
def planted():
    rng = np.random.default_rng(0)
    evenly = np.tile(np.linspace(0, 1, 20), (6, 1))
    x = np.hstack([rng.permuted(evenly, axis=1), rng.permuted(evenly, axis=1)])
    x[1, 3], x[4, 30] = 9, -9
    data = pd.DataFrame(x, list("uvwxyz"), [f"s{i}" for i in range(40)])
    return data, pd.Series(LABELS, data.columns)


def test_grubbs_matches_the_t_test_with_gaps_and_an_offset():
    rng = np.random.default_rng(0)
    x = np.where(rng.random((100, 40)) < 0.2, np.nan, rng.standard_t(5, (100, 40)))
    expected = np.array([min(grubbs_pvalue(row[:20]), grubbs_pvalue(row[20:])) for row in x])
    _, removed = filter_outliers(x + 1e7, LABELS)
    assert_array_equal(removed["feature"], np.flatnonzero(expected <= 0.05))
    assert_allclose(removed["statistic"], expected[expected <= 0.05], rtol=1e-5)


def test_grubbs_holds_its_level_in_each_group_whatever_the_groups_means():
    x = np.random.default_rng(0).normal(size=(20_000, 40)) + 50 * (LABELS == "b")
    assert len(filter_outliers(x, LABELS)[1]) / len(x) == pytest.approx(1 - 0.95**2, abs=0.007)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    arrays(
        float, (5, 12), elements=st.sampled_from([np.nan, 0, 1, 2, 3, 5, 40]), fill=st.nothing()
    ),
    st.sampled_from([2, 4]),
)
def test_mad_matches_a_plain_loop_with_ties_and_gaps(x, threshold):
    x = np.vstack([x, np.ones(12)])
    kept, _ = filter_outliers(x, LABELS[14:26], "mad", threshold=threshold)
    assert_array_equal(kept, x[[not has_mad_outlier(row, threshold) for row in x]])


@pytest.mark.parametrize("method", ["grubbs", "mad"])
def test_the_outlier_is_reported_by_name(planted, method):
    data, groups = planted
    kept, removed = filter_outliers(data, groups[::-1], method)
    assert kept.equals(data.drop(["v", "y"]))
    found = removed[["feature", "group", "sample", "value"]].to_numpy().tolist()
    assert found == [["v", "a", "s3", 9], ["y", "b", "s30", -9]]


@pytest.mark.parametrize("method", ["grubbs", "mad"])
def test_constant_and_empty_features_have_no_outlier(method):
    x = np.full((4, 40), np.nan)
    x[0], x[1, :2], x[2, 0] = 0.1, [1, 2], 7
    kept, removed = filter_outliers(x, LABELS, method)
    assert len(kept) == 4
    assert removed.empty


def test_samples_that_are_not_compared_are_kept_but_not_judged(planted):
    data, groups = planted
    groups["s3"], groups["s30"] = None, "c"
    assert filter_outliers(data, groups, compare=["a", "b"])[0].equals(data)


def test_every_container_gives_the_same_features(planted):
    data, groups = planted
    expected = data.drop(["v", "y"])
    assert filter_outliers(data.T, groups)[0].equals(expected.T)
    kept, _ = filter_outliers(sparse.csc_array(data.to_numpy()), LABELS)
    assert kept.format == "csc"
    assert_array_equal(kept.toarray(), expected)
    cells = anndata.AnnData(data.T * 0, groups.to_frame("group"), layers={"log": data.T})
    kept, _ = filter_outliers(cells, "group", layer="log")
    assert kept.to_df("log").equals(expected.T)
    assert cells.n_vars == 6


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "iqr"}, "method must be"),
        ({"threshold": 4}, "p-value between 0 and 1"),
        ({"method": "mad", "threshold": 0.1}, "Every feature has an outlier"),
    ],
)
def test_refusals(planted, options, message):
    with pytest.raises(InputError, match=message):
        filter_outliers(*planted, **options)
