"""Ranks within permuted groups, by counting: the pooled order is already known."""

from functools import cache, partial

from gpudiff._core.arrays import Array
from gpudiff.backends.cuda.kernel import Kernel, blocks_for
from gpudiff.backends.portable import Backend


@cache
def rank_kernel() -> Kernel:
    """The kernel that counts the levels, and then reads the ranks off their running totals."""
    return Kernel.load("rank_samples")


def rank_groups(backend: Backend, pooled: Array, features: Array, samples: Array) -> Array:
    """Rank each labelling's features among its samples, as the portable code does."""
    xp, n_pooled, width = backend.xp, pooled.shape[1], samples.shape[1]
    ranks = xp.empty((*features.shape, width), dtype=xp.float32)
    if ranks.size == 0:
        return ranks
    launch = partial(
        rank_kernel().launch,
        backend,
        (blocks_for(ranks.size),),
        pooled=pooled,
        features=features,
        samples=samples,
        n_rows=features.size,
        n_features=features.shape[1],
        n_pooled=n_pooled,
        width=width,
    )
    counts = xp.zeros((features.size, n_pooled + 1), dtype=xp.int32)
    launch(counts=counts, ranks=None)
    launch(counts=backend.asarray(xp.cumulative_sum(counts, axis=1, dtype=xp.int32)), ranks=ranks)
    return ranks
