"""A cheap forecast of which labellings will have many extreme pairs.

A group's correlation is about the mean of its samples' products. So the products of a few thousand
pairs tell, in one small matrix product, how widely a labelling spreads the differences in r.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from array_api_compat import array_namespace
from numpy.typing import NDArray

from gpudiff._core.arrays import look_up, row_means, zero_missing
from gpudiff._core.fdr import Floats
from gpudiff.backends import Backend, to_host
from gpudiff.correlation.null.pool import Labels
from gpudiff.correlation.pairs.passes import Pairs

_PAIRS = 2048  # Four times as many forecast hardly better.
_MOST_ENTRIES = 2**22
# Products are rounded to small whole numbers, whose sums are exact: every device ranks alike.
_STEPS_PER_UNIT, _LARGEST = 8, 127


@dataclass(frozen=True)
class Sketch:
    """Some pairs' products in each sample."""

    products: Floats
    """(samples, pairs), centred."""
    n_groups: int

    @classmethod
    def of(cls, pairs: Pairs, seed: int) -> "Sketch":
        pool, rng = pairs.pool, np.random.default_rng(seed)
        size = max(1, min(_PAIRS, 4 * pairs.n_pairs, _MOST_ENTRIES // len(pool.design.labels)))
        sizes = rng.multinomial(size, [x.n_pairs / pairs.n_pairs for x in pairs.regions])
        ends = []
        for region, count in zip(pairs.regions, sizes, strict=True):
            rows, columns = rng.integers(region.shape, size=(count, 2)).T
            columns = rows if region.layout == "listed" else columns
            ends.append(np.c_[region.rows[rows], region.columns[columns]])
        chosen = np.concatenate(ends)
        xp = array_namespace(pool.values)
        a, b = (
            _standardised(to_host(look_up(pool.values, xp.asarray(side))))
            for side in chosen[chosen[:, 0] != chosen[:, 1]].T
        )
        products = np.round((a * b - (a * b).mean(axis=1, keepdims=True)) * _STEPS_PER_UNIT)
        return cls(products.T.clip(-_LARGEST, _LARGEST), len(pool.design.names))

    def widths(self, labels: Labels, backend: Backend) -> Floats:
        """Return a number that grows with each labelling's spread of differences."""
        xp, (n_samples, n_pairs) = backend.xp, self.products.shape
        few = n_samples < n_pairs
        factor = backend.asarray(self._gram if few else self.products)
        widths = np.zeros(len(labels))
        for group in range(1, self.n_groups):  # The first group's sums follow from the others'.
            members = backend.asarray(labels == group, xp.float64)
            sums = members @ factor
            sizes = np.count_nonzero(labels == group, axis=1)
            widths += to_host(xp.vecdot(sums, members if few else sums)) / (
                sizes * (n_samples - sizes)
            )
        return widths

    @cached_property
    def _gram(self) -> Floats:
        """Gives the same sums of squares, with less work where the samples are fewer."""
        return self.products @ self.products.T


def _standardised(rows: NDArray[np.float32]) -> Floats:
    centred: Floats = zero_missing(rows.astype(np.float64) - row_means(rows))
    spreads = np.sqrt((centred**2).mean(axis=1, keepdims=True))
    return centred / np.where(spreads > 0, spreads, 1)
