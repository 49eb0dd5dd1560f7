import numpy as np
import pytest
from scipy.stats import rankdata

from gpudiff.backends import to_host
from gpudiff.backends.ranks import PADDING


@pytest.mark.parametrize(("n_features", "n_pooled"), [(1, 3), (7, 33), (300, 10), (3, 2000)])
@pytest.mark.parametrize("levels", [2, 10**6])
def test_ranks_equal_scipys(card, n_features, n_pooled, levels):
    rng = np.random.default_rng(4)
    values = rng.integers(levels, size=(n_features, n_pooled)).astype(float)
    values[:, 1:][rng.random((n_features, n_pooled - 1)) < 0.2] = np.nan
    features, samples = (
        np.array([rng.permutation(n)[: n * 2 // 3 + 1] for _ in range(3)], dtype=np.int32)
        for n in values.shape
    )
    samples[1, -1] = PADDING
    pooled = rankdata(values, axis=1, nan_policy="omit").astype(np.float32)
    with card.activate():
        found = to_host(card.rank_groups(*map(card.asarray, (pooled, features, samples))))
    for ranks, rows, columns in zip(found, features, samples, strict=True):
        taken = np.where(columns == PADDING, np.nan, values[rows][:, columns])
        centres = (np.isfinite(taken).sum(axis=1, keepdims=True) + 1) / 2
        np.testing.assert_array_equal(ranks, rankdata(taken, axis=1, nan_policy="omit") - centres)
