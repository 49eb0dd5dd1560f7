"""What a design allows to be permuted. The backends draw the labellings themselves."""

import math
from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gpudiff.backends import Backend
from gpudiff.backends.shuffle import EXACT_IN_FLOAT32, Shuffle, labellings
from gpudiff.errors import InputError
from gpudiff.study.design import Codes, Design


@dataclass(frozen=True)
class Slots:
    """The things that take a label: samples, or units, or the sides of a paired unit.

    Slots are in order of stratum, and swap labels only within one.
    """

    of_sample: Codes
    labels: Codes
    strata: Codes
    n_groups: int
    drawn: Codes
    """The groups in the order in which they draw their slots."""

    @classmethod
    def of(cls, design: Design) -> "Slots":
        """Find a design's slots, and refuse a design that leaves nothing to permute.

        Slots, strata and groups are numbered as they first appear in `design.order`, so neither
        the order of the samples nor that of the groups changes a labelling.
        """
        order, n_groups = design.order, len(design.names)
        labels = design.labels[order]
        strata = 0 * labels if design.strata is None else pd.factorize(design.strata[order])[0]
        drawn = pd.unique(np.concatenate([labels, np.arange(n_groups)]))
        of_sample = np.arange(len(labels))
        if design.units is not None:
            of_sample, keys = pd.factorize(design.units[order] * n_groups + labels)
            units, labels = np.divmod(keys, n_groups)
            paired = np.bincount(units)[units] > 1
            # A slot that spans strata swaps only with slots that span the same ones.
            spans = pd.Series(strata).groupby(of_sample).unique().map(frozenset)
            kinds = pd.Series(zip(np.where(paired, units, -1), spans, strict=True))
            strata = pd.factorize(kinds)[0]
        in_place = np.empty_like(of_sample)
        in_place[order] = of_sample
        slots = cls(in_place, labels, strata, n_groups, drawn).restratified(strata)
        if slots.ways == 1:
            raise InputError(
                "Nothing can be permuted: no stratum holds more than one group"
                + (" in units that could swap" if design.units is not None else "")
                + ", so the groups are confounded with strata and cannot be told apart from it."
            )
        return slots

    def restratified(self, strata: Codes) -> "Slots":
        """Give the slots new strata, and put them in that order."""
        order = np.argsort(strata, kind="stable")
        of_sample = np.argsort(order)[self.of_sample]
        return replace(self, of_sample=of_sample, labels=self.labels[order], strata=strata[order])

    @cached_property
    def sizes(self) -> Codes:
        """The samples in each slot."""
        return np.bincount(self.of_sample)

    @cached_property
    def counts(self) -> Codes:
        """The slots in each (stratum, group), with the groups in the order `drawn`."""
        return self._count(np.ones((1, len(self.labels)), dtype=bool))[0]

    @cached_property
    def ways(self) -> float:
        """The number of distinct labellings."""
        return float(count_ways(self.counts[None])[0])

    @property
    def smallest_pvalue(self) -> float:
        """Groups of equal sizes can swap whole, and those labellings all tie with the real one."""
        alike = Counter(tuple(column) for column in self.counts.T)
        return math.prod(math.factorial(n) for n in alike.values()) / self.ways

    def patterns(
        self, present: NDArray[np.bool_] | None, apart: bool = False, shared: bool = False
    ) -> "Patterns":
        """Group features by what they have to permute, given the samples that each one has.

        Closing up the gaps lets features with equal counts share their labellings, unless they
        must be kept `apart`. With `shared`, all take their labels from one labelling of every slot.
        """
        order = np.argsort(self.of_sample, kind="stable")
        places = np.empty_like(order)
        places[order] = np.arange(len(order))
        first_slots = np.flatnonzero(np.diff(self.strata, prepend=-1))
        if present is None:
            first, every = np.zeros(1, np.intp), self.sizes[None]
            totals = np.add.reduceat(every, first_slots, axis=1)
            return Patterns(first, first, places[None], self.counts[None], every, totals)

        in_order = present[:, order]
        rows = (np.cumsum(in_order, axis=1, dtype=np.int32) - 1)[:, places]
        rows = np.where(present, rows, len(order) - 1)
        starts, whole_units = np.cumsum(self.sizes) - self.sizes, len(self.sizes) < len(order)
        sizes = (
            np.add.reduceat(in_order, starts, axis=1, dtype=np.intp) if whole_units else in_order
        )
        alive = sizes > 0
        counts = np.tile(self.counts, (len(rows), 1, 1)) if shared else self._count(alive)
        packed = sizes.astype(np.int32)
        if not shared:
            packed[:] = 0
            packed[np.arange(len(starts)) < alive.sum(axis=1)[:, None]] = sizes[alive]
        keys: NDArray[np.integer] = counts.reshape(len(counts), -1)
        if apart or shared:
            keys = np.packbits(present, axis=1)
        elif whole_units:
            keys = np.hstack([keys, packed])
        keys = np.ascontiguousarray(keys)
        as_bytes = keys.view(f"V{keys.shape[1] * keys.itemsize}").ravel()
        _, first, of_feature = np.unique(as_bytes, return_index=True, return_inverse=True)
        totals = np.add.reduceat(sizes[first], first_slots, axis=1, dtype=np.intp)
        return Patterns(of_feature, first, rows, counts[first], packed[first], totals)

    def _count(self, alive: NDArray[np.bool_]) -> Codes:
        starts = np.flatnonzero(np.diff(self.strata, prepend=-1))
        each = [alive & (self.labels == group) for group in self.drawn]
        return np.stack([np.add.reduceat(x, starts, axis=1, dtype=np.intp) for x in each], axis=2)


@dataclass(frozen=True)
class Patterns:
    """The distinct designs that missing values leave to a block of features."""

    of_feature: Codes
    """(features or 1,)."""
    examples: Codes
    """(patterns,): a feature of each."""
    rows: NDArray[np.integer]
    """(features or 1, samples): each sample's place in slot order, or the last if it is missing."""
    counts: Codes
    """(patterns, strata, groups)."""
    sizes: NDArray[np.integer]
    """(patterns, slots): the samples in each slot."""
    stratum_sizes: Codes
    """(patterns, strata): the samples in each stratum."""

    def samples_by_row(self) -> Codes:
        """(patterns, samples): each example's samples in slot order, then those that it lacks."""
        return np.argsort(self.rows[self.examples], axis=1)

    @cached_property
    def ways(self) -> NDArray[np.float64]:
        return count_ways(self.counts)

    def enumerated(self, limit: int) -> NDArray[np.int64]:
        """Each pattern's number of labellings if that is at most `limit`, else 0."""
        exact = self.ways * self.counts.sum(axis=2).max(axis=1) <= EXACT_IN_FLOAT32
        return np.where(exact & (self.ways <= limit), self.ways, 0).astype(np.int64)

    def shuffle(self, seed: int, limit: int, backend: Backend) -> Shuffle:
        """Lay the patterns out for a backend, to be enumerated where `limit` covers them."""
        n_patterns, _, n_groups = self.counts.shape
        pools = np.cumsum(self.counts[:, :, ::-1], axis=2)[:, :, ::-1]
        totals = pools[:, :, 0]
        pattern, stratum = np.nonzero(totals)
        first_slot = (np.cumsum(totals, axis=1) - totals)[pattern, stratum]
        laid_out = np.zeros((2, n_patterns, n_groups - 1, self.sizes.shape[1]), dtype=np.float32)
        for target, source in zip(laid_out, (self.counts, pools), strict=True):
            target[pattern, :, first_slot] = source[pattern, stratum, :-1]
        quotas, pools, ways = (
            backend.asarray(x, backend.xp.float32) for x in (*laid_out, self.enumerated(limit))
        )
        low, high = np.random.SeedSequence(seed).generate_state(2).tolist()
        return Shuffle(quotas, pools, ways, (low, high))


def permuted_labels(slots: Slots, seed: int, limit: int, permutations: slice) -> NDArray[np.int8]:
    """Return each sample's group under some permutations, as (permutations, samples)."""
    shuffle = slots.patterns(None).shuffle(seed, limit, Backend.on_host())
    labels: NDArray[np.int8] = slots.drawn.astype(np.int8)[
        labellings(shuffle, permutations)[0].T.astype(np.intp)
    ]
    return labels[:, slots.of_sample]


def count_ways(counts: Codes) -> NDArray[np.float64]:
    """Multiply the strata's multinomial coefficients, stopping short of overflow."""
    totals = counts.sum(axis=2)
    log_factorial = np.cumsum(np.log(np.maximum(np.arange(totals.max() + 1), 1)))
    logs = log_factorial[totals].sum(axis=1) - log_factorial[counts].sum(axis=(1, 2))
    ways: NDArray[np.float64] = np.round(np.exp(np.minimum(logs, 700)))
    return ways
