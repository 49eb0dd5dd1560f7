import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from gpudiff._core.arrays import midranks, residuals, row_medians

tied_rows = arrays(
    np.float32,
    array_shapes(min_dims=2, max_dims=2, max_side=12),
    elements=st.sampled_from([np.nan, -1, 0, 0.5, 2, 3]),
)


@given(tied_rows)
def test_midranks_and_medians_equal_scipy_and_numpy(x):
    assert_array_equal(midranks(x), stats.rankdata(x, axis=1, nan_policy="omit"))
    x[:, 0] = 1
    assert_array_equal(row_medians(x)[:, 0], np.nanmedian(x, axis=1))


def test_residuals_equal_least_squares_on_each_rows_samples():
    rng = np.random.default_rng(0)
    x, predictors = rng.normal(size=(5, 30)), rng.normal(size=(30, 2))
    x[rng.random(x.shape) < 0.2] = np.nan
    for row, found in zip(x, residuals(x, predictors), strict=True):
        has = ~np.isnan(row)
        design = np.c_[np.ones(has.sum()), predictors[has]]
        assert_allclose(
            found[has], row[has] - design @ np.linalg.lstsq(design, row[has])[0], atol=1e-9
        )
        assert np.isnan(found[~has]).all()
