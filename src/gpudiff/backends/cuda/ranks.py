"""Ranks within a permuted group, by counting: the pooled order is already known."""

from functools import cache, partial

from gpudiff._core.arrays import Array
from gpudiff.backends.cuda.kernel import Kernel, blocks_for
from gpudiff.backends.portable import Backend


@cache
def rank_kernel() -> Kernel:
    """The kernel that counts the levels, and then reads the ranks off their running totals."""
    return Kernel.load("rank_samples")


def rerank(backend: Backend, pooled: Array, samples: Array) -> Array:
    """Rank a subset of the samples, given float32 mid-ranks over all of them."""
    xp, (n_features, n_pooled), n_samples = backend.xp, pooled.shape, samples.shape[0]
    launch = partial(
        rank_kernel().launch,
        backend,
        (blocks_for(n_features * n_samples), 1),
        pooled=pooled,
        samples=samples,
        n_features=n_features,
        n_pooled=n_pooled,
        n_samples=n_samples,
    )
    counts = xp.zeros((n_features, n_pooled + 1), dtype=xp.int32)
    launch(counts=counts, ranks=None)
    ranks = xp.empty((n_features, n_samples), dtype=xp.float32)
    launch(counts=backend.asarray(xp.cumulative_sum(counts, axis=1, dtype=xp.int32)), ranks=ranks)
    return ranks
