"""The real groups' correlations among some features, as the pair tests give them."""

from dataclasses import dataclass

import numpy as np

from gpudiff._core.arrays import spans
from gpudiff._core.fdr import Floats
from gpudiff.backends import Backend, to_host
from gpudiff.correlation.measures import MEASURES
from gpudiff.correlation.null.pool import GroupRows, Pool
from gpudiff.correlation.pairs.formulas import MIN_SAMPLES, on_shared_samples
from gpudiff.study.matrix import Indices

_PAIRS_AT_ONCE = 2**20  # With gaps, each pair takes six products.


@dataclass(frozen=True)
class Correlations:
    """Each group's rows on the host, in the user's order of groups."""

    groups: list[GroupRows]
    recentred: bool
    fewest: int

    @classmethod
    def of(cls, pool: Pool, backend: Backend) -> "Correlations":
        rows, covariates = pool.rows(None, None, backend), pool.design.covariates
        groups = [
            GroupRows._make(None if x is None else to_host(x) for x in rows[group])
            for group in np.argsort(pool.groups)
        ]
        fewest = MIN_SAMPLES + (0 if covariates is None else covariates.shape[1])
        return cls(groups, MEASURES[pool.measure].recentred, fewest)

    def between(self, first: Indices, second: Indices) -> Floats:
        """Return (groups, first, second) for some of the pool's rows. NaN if too few are shared."""
        return np.array([self._in_group(group, first, second) for group in self.groups], float)

    def aligned_sums(self, first: Indices, second: Indices, signs: Floats) -> tuple[Floats, Floats]:
        """Sum each of the first rows' r with the second, but for itself, times the second's signs.

        Return the sums and their numbers of pairs, as (groups, first).
        """
        sums, counts = np.zeros((2, len(self.groups), len(first)))
        if self.groups[0].present is None:  # Then no pair need be formed.
            own = signs if first is second else 0
            for total, group in zip(sums, self.groups, strict=True):
                total += group.unit[0, first] @ (signs @ group.right[0, second]) - own
            return sums, counts + len(second) - (first is second)
        for some in spans(len(first), max(1, _PAIRS_AT_ONCE // len(second))):
            aligned = self.between(first[some], second) * signs
            tested = ~np.isnan(aligned) & (first[some, None] != second)
            sums[:, some], counts[:, some] = aligned.sum(axis=2, where=tested), tested.sum(axis=2)
        return sums, counts

    def _in_group(self, group: GroupRows, first: Indices, second: Indices) -> Floats:
        a, b = group.unit[0, first], group.right[0, second].T
        if group.present is None:
            return np.clip(a @ b, -1, 1)
        has_a, has_b = group.present[0, first], group.present[0, second].T
        products = [a @ b, has_a @ has_b, (a * a) @ has_b, has_a @ (b * b)]
        products += [a @ has_b, has_a @ b] if self.recentred else []
        with np.errstate(all="ignore"):
            return np.clip(on_shared_samples(np, products, 1, 1, self.fewest).r, -1, 1)
