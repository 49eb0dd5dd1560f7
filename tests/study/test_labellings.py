from collections import Counter

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy import stats

from gpudiff import InputError
from gpudiff.study import Design
from gpudiff.study.labellings import Slots, permuted_labels


def slots_of(labels, strata=None, units=None):
    arrays = (None if x is None else np.array(x) for x in (labels, strata, units))
    return Slots.of(Design(tuple(range(max(labels) + 1)), *arrays))


@given(st.lists(st.tuples(st.integers(0, 2), st.integers(0, 1)), min_size=3, max_size=8))
def test_enumeration_lists_each_labelling_within_strata_once(samples):
    labels, strata = np.array(samples).T
    assume(len(set(samples)) > len(set(strata)))
    slots = slots_of(labels, strata)
    ways = int(slots.ways)
    found = permuted_labels(slots, 0, ways, slice(0, ways))
    everything = np.indices([3] * len(labels)).reshape(len(labels), -1).T
    kept = (np.sort(everything + 3 * strata, axis=1) == np.sort(labels + 3 * strata)).all(axis=1)
    assert sorted(found.tolist()) == everything[kept].tolist()


@pytest.mark.parametrize("labels", [[0, 0, 0, 1, 1, 1, 1, 1], [0, 0, 1, 1, 2, 2]])
def test_random_labellings_are_uniform_and_independent(labels):
    slots = slots_of(labels)
    draws = [tuple(row) for row in permuted_labels(slots, 1, 0, slice(0, 100_000)).tolist()]
    singles, successive = Counter(draws), Counter(zip(draws[::2], draws[1::2], strict=True))
    assert len(singles) == slots.ways
    assert stats.chisquare(list(singles.values())).pvalue > 1e-3
    assert stats.chisquare([successive[a, b] for a in singles for b in singles]).pvalue > 1e-3


def test_a_permutation_depends_only_on_the_seed_and_its_number():
    slots = slots_of([0] * 20 + [1] * 20)
    whole = permuted_labels(slots, 7, 0, slice(0, 100))
    assert_array_equal(permuted_labels(slots, 7, 0, slice(60, 70)), whole[60:70])
    assert not np.array_equal(permuted_labels(slots, 8, 0, slice(0, 100)), whole)


def test_units_move_whole_and_paired_units_swap_as_blocks():
    units = [0, 0, 0, 1, 1, 2, 2, 3, 3, 3]
    slots = slots_of([0, 0, 1, 0, 0, 1, 1, 1, 1, 1], units=units)
    found = {"".join(map(str, row)) for row in permuted_labels(slots, 0, 0, slice(0, 500))}
    assert found == {a + b for a in ("001", "110") for b in ("0011111", "1100111", "1111000")}


@pytest.mark.parametrize("units", [None, [0, 0, 1, 2, 3, 3]])
def test_group_confounded_with_strata_is_refused(units):
    with pytest.raises(InputError, match="confounded with strata"):
        slots_of([0, 0, 0, 1, 1, 1], [0, 0, 0, 1, 1, 1], units)
