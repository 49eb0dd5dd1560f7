"""What is taken out of each feature, and noted of its ties, before samples swap groups."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from gpudiff.backends import Backend
from gpudiff.correlation.measures import ties
from gpudiff.correlation.null.shifts import Shifts

GROUPS = np.repeat([0, 1, 0, 1], [30, 10, 10, 30])
BATCHES = np.repeat([0, 1], 40)


def shifted(x, strata, robust, groups=GROUPS):
    with (host := Backend.on_host()).activate():
        return Shifts(groups, strata, None).apply(x, robust, host)


@pytest.fixture
def x():
    return np.random.default_rng(0).lognormal(size=(200, 80))


@pytest.mark.parametrize(("robust", "level"), [(False, np.mean), (True, np.median)])
def test_three_groups_end_at_one_level(x, robust, level):
    groups = np.arange(80) % 3
    found = shifted(x + 4 * groups, 0 * groups, robust, groups)
    levels = [level(found[:, groups == group], axis=1) for group in range(3)]
    assert_allclose(levels, 0, atol=0.1 if robust else 1e-12)


def test_within_strata_the_shift_is_the_linear_models_coefficient(x):
    x = x + 3 * GROUPS + 7 * BATCHES
    coefficients = np.linalg.lstsq(np.c_[GROUPS, BATCHES, np.ones(80)], x.T)[0]
    expected = x - coefficients[0][:, None] * GROUPS
    assert_allclose(shifted(x, BATCHES, False), expected - expected.mean(axis=1)[:, None])


def test_a_robust_shift_within_strata_does_not_depend_on_the_difference(x):
    x = x + 7 * BATCHES
    assert_allclose(shifted(x + 50 * GROUPS, BATCHES, True), shifted(x, BATCHES, True), atol=1e-9)


def test_a_robust_shift_leaves_a_run_of_zeros_whole(x):
    x = np.where(x > 3, x, 0)
    assert_allclose(shifted(x, BATCHES, True), x)


def with_zeros(counts, n):
    return np.arange(1.0, n + 1) * (np.arange(n) >= np.array(counts)[:, None])


def test_ties_are_heavy_from_about_a_fifth_of_the_values():
    assert ties.are_heavy(with_zeros([0, 20, 23], 100)).tolist() == [False, False, True]


def test_ties_are_uneven_if_they_fill_most_of_a_group_and_clearly_less_of_the_other():
    first, second = with_zeros([40, 40, 20, 0], 50), with_zeros([32, 30, 0, 40], 50)
    assert ties.are_uneven([first, second]).tolist() == [False, True, False, True]
