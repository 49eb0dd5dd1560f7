"""The pair pass's primitives against brute force."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import rankdata

from gpudiff.backends import select_backend, to_host
from gpudiff.backends.cpu.masks import MaskedProducts
from gpudiff.backends.tiles import PairBlock

SIZES = st.sampled_from([1, 17, 128, 129, 400])


@settings(max_examples=12)
@given(SIZES, SIZES, st.integers(1, 40), st.sampled_from([0, 0.1, 1]))
def test_masked_products_equal_matrix_products(height, width, depth, missing):
    rng = np.random.default_rng(depth)
    (left, left_mask), (right, right_mask) = (
        np.float32([rng.normal(size=(n, depth)), rng.random((n, depth)) >= missing])
        for n in (height, width)
    )
    lefts, rights = [left_mask, left, left_mask], [right_mask, right_mask, right]
    masks = [(True, True), (False, True), (True, False)]
    block = PairBlock(None, lefts, rights, left.T, right.T, None, False, masks)
    masked, tile = MaskedProducts(block), np.zeros((3, 128, 384), np.float32)
    for rows, columns in block.tiles(128, 384):
        masked.fill(tile, rows, columns)
        expected = np.array([a[rows] @ b[columns].T for a, b in zip(lefts, rights, strict=True)])
        assert_allclose(tile[:, : expected.shape[1], : expected.shape[2]], expected, atol=1e-5)


def test_ranks_of_a_batch_equal_scipys_with_ties_gaps_and_padding(device):
    rng, backend = np.random.default_rng(0), select_backend(device)
    x = np.where(rng.random((9, 30)) < 0.2, np.nan, rng.integers(12, size=(9, 30)))
    features = rng.integers(9, size=(3, 5), dtype=np.int32)
    samples = np.int32([rng.permutation(30)[:14] for _ in range(3)])
    samples[1, 9:] = -1
    pooled = np.float32(rankdata(x, axis=1, nan_policy="omit"))
    with backend.activate():
        found = to_host(backend.rank_groups(*map(backend.asarray, (pooled, features, samples))))
    taken = np.c_[x, np.full(9, np.nan)][features[:, :, None], samples[:, None]]
    ranks = rankdata(taken, axis=2, nan_policy="omit")
    assert_array_equal(found, ranks - np.nanmean(ranks, axis=2, keepdims=True))
