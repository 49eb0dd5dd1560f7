"""Give a permuted group the real group's own values, so that only their order is permuted.

A few extreme or non-zero values give r a heavy tail. Where one group has more of them, mixing the
groups would thin them out, and the null would lose that tail.
"""

from dataclasses import dataclass

import numpy as np
from array_api_compat import array_namespace
from numpy.typing import NDArray

from gpudiff._core.arrays import Array, count_present, look_up, midranks, spans
from gpudiff.backends import Backend
from gpudiff.backends.shuffle import mix, uniform
from gpudiff.study import Design

_ENTRIES_AT_ONCE = 2**20  # Bounds the temporaries of ranking.


@dataclass(frozen=True)
class Margins:
    """Each real group's values, and the order in which any group's samples take them."""

    kept: NDArray[np.bool_]
    """The rows that keep their real margins."""
    order: Array
    """(features, samples): pooled ranks."""
    values: list[Array]
    """For each real group, (features, its samples) in increasing order."""
    counts: list[Array]
    """For each real group, (features,) float32: the values that it has."""

    @classmethod
    def of(
        cls,
        pooled: Array,
        design: Design,
        kept: NDArray[np.bool_],
        uneven: NDArray[np.bool_],
        as_ranks: bool,
    ) -> "Margins":
        xp = array_namespace(pooled)
        members = [xp.asarray(design.members(group)) for group in range(len(design.names))]
        back = xp.asarray(np.argsort(np.argsort(design.labels, kind="stable")))
        orders, values = [], []
        for rows in spans(pooled.shape[0], max(1, _ENTRIES_AT_ONCE // pooled.shape[1])):
            block = pooled[rows, :]
            owns = [xp.take(block, samples, axis=1) for samples in members]
            if uneven[rows].any():
                keys = mix(xp.arange(rows.start + 1, rows.stop + 1, dtype=xp.uint32))[:, None]
                salts = (mix(xp.astype(samples, xp.uint32)) for samples in members)
                quantiles = [
                    _quantiles(own, uniform(xp, keys, salt))
                    for own, salt in zip(owns, salts, strict=True)
                ]
                spread_out = xp.take(xp.concat(quantiles, axis=1), back, axis=1)
                block = xp.where(xp.asarray(uneven[rows])[:, None], spread_out, block)
            orders.append(xp.astype(midranks(block), xp.float32))
            values.append([xp.sort(midranks(x) if as_ranks else x, axis=1) for x in owns])
        groups = [xp.concat(blocks) for blocks in zip(*values, strict=True)]
        counts = [xp.astype(count_present(x), xp.float32) for x in groups]
        return cls(kept, xp.concat(orders), groups, counts)

    def arranged(self, group: int, features: Array, samples: Array, backend: Backend) -> Array:
        """Return a real group's values in the order of some samples, shaped as `rank_groups`."""
        xp = backend.xp
        values, counts = backend.asarray(self.values[group]), backend.asarray(self.counts[group])
        ranks = backend.rank_groups(backend.asarray(self.order), features, samples)
        missing = xp.isnan(ranks)
        own = ranks.shape[2] - xp.astype(xp.count_nonzero(missing, axis=2), xp.float32)
        real = look_up(counts, features)
        places = ranks * (real / own)[..., None] + (real / 2)[..., None]
        places = xp.astype(xp.where(missing, 0.0, places), xp.int64)
        places += (xp.astype(features, xp.int64) * values.shape[1])[..., None]
        return xp.where(missing, ranks, look_up(xp.reshape(values, (-1,)), places))


def _quantiles(x: Array, noise: Array) -> Array:
    """Each value's quantile in its row. Ties fall at random, and so do ties with other groups."""
    xp = array_namespace(x)
    noise = xp.astype(noise, xp.float64)
    ranks = midranks(xp.astype(midranks(x), xp.float64) + noise / 2)
    return (ranks - 0.5) / xp.astype(count_present(x), xp.float64)[:, None] + noise * 1e-9
