"""Sparse rows on a card against SciPy's."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array

from gpudiff.backends import Backend, to_host
from gpudiff.backends.sparse import for_each_stored, moved_rows


@pytest.mark.parametrize("most", [0, 1, 12])
@pytest.mark.parametrize("seed", range(4))
def test_untidy_rows_are_read_as_scipy_reads_them(card, most, seed):
    """Rows are unsorted or empty, and hold duplicates and zeros. Columns repeat."""
    rng = np.random.default_rng(seed)
    indptr = np.cumsum([0, *rng.integers(most + 1, size=9)])
    parts = rng.integers(-1, 3, indptr[-1]), rng.integers(11, size=indptr[-1]), indptr
    source = csr_array(parts, shape=(9, 11))
    rows, columns = np.sort(rng.permutation(9)[:6]), rng.integers(11, size=8)
    by_column, by_row = rng.normal(size=(8, 2)), rng.normal(size=6)

    def read(block):
        block = block[rows][:, columns].astype(np.float64)
        block.sum_duplicates()
        block.eliminate_zeros()
        return block

    expected = read(source)
    with card.activate():
        found = read(moved_rows(source, card))
        assert_array_equal(to_host(found.toarray()), expected.toarray())
        assert_allclose(to_host(found @ card.asarray(by_column)), expected @ by_column)
        assert_allclose(to_host(card.asarray(by_row) @ found), by_row @ expected)
        assert_array_equal(to_host(for_each_stored(by_row, found)), by_row[expected.tocoo().row])
        back = moved_rows(found, Backend.on_host())
    for part in "data", "indices", "indptr":
        assert_array_equal(getattr(back, part), getattr(expected, part))


def test_duplicates_are_added_up_in_rows_that_are_already_sorted(card):
    source = csr_array(([1.0, 2.0, 4.0], [1, 1, 2], [0, 3]), shape=(1, 3))
    with card.activate():
        rows = moved_rows(source, card)
        rows.sum_duplicates()
        assert_array_equal(to_host(rows.toarray()), [[0, 3, 4]])
