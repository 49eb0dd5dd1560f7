import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats

from gpudiff._core.fdr import benjamini_hochberg, median_qvalues


@given(st.lists(st.floats(1e-9, 1), min_size=1, max_size=40))
def test_benjamini_hochberg_equals_scipy_and_ignores_the_untested(pvalues):
    qvalues = benjamini_hochberg(np.array([np.nan, *pvalues]))
    assert np.isnan(qvalues[0])
    assert_allclose(qvalues[1:], stats.false_discovery_control(pvalues))


def test_a_top_score_on_a_threshold_is_called():
    assert median_qvalues(np.array([1.682, 0.5]), np.array([0.1, 0.1]), 0.0002).tolist() == [0, 0]


def test_median_qvalues_equal_emdomics(reference):
    expected = reference("expression_two_groups.tsv")
    scores, medians = expected[["emd_in_bins", "null_median_in_bins"]].to_numpy().T
    assert_allclose(median_qvalues(scores, medians, 0.001), expected["median_qvalue"], atol=1e-12)
