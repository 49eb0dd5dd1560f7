"""Each cell's q-value, from permuted labels or from the posterior."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np

from gpudiff._core.arrays import spans
from gpudiff._core.fdr import Floats, monotone
from gpudiff._core.runtime import Runtime
from gpudiff.correlation.models.adaptive import AdaptiveMixture
from gpudiff.correlation.models.classical import ClassicalTest
from gpudiff.correlation.models.mixture import Mixture
from gpudiff.correlation.pairs.grid import Histogram, Integers, add_up
from gpudiff.correlation.pairs.passes import Labels, Pairs
from gpudiff.study.labellings import Slots, permuted_labels

_BATCH = 25
_MANY_PAIRS = 500_000
_SMALLEST_CAP = 20
_LEVELS_PER_UNIT = 4096
_N_LEVELS = 2**17


@dataclass(frozen=True)
class Permutations:
    """The labellings of the null."""

    slots: Slots
    seed: int
    count: int
    enumerated: bool

    @classmethod
    def plan(
        cls, slots: Slots, seed: int, requested: int | None, n_pairs: int, alpha: float
    ) -> "Permutations":
        """k calls cannot have a q-value under 1 / (k (B + 1)), so fewer pairs get a larger B."""
        count = requested
        if count is None:
            count = math.ceil(min(max(_MANY_PAIRS / n_pairs, 1) ** 0.5, 20) / alpha)
        limit = max(count, 100) if count else 0
        ways = int(slots.patterns(None).enumerated(limit)[0])
        return cls(slots, seed, ways or count, ways > 0)

    def __iter__(self) -> Iterator[Labels]:
        for batch in spans(self.count, max(1, 2**22 // len(self.slots.of_sample))):
            yield from permuted_labels(self.slots, self.seed, self.count * self.enumerated, batch)


def permutation_qvalues(
    pairs: Pairs,
    scorer: Mixture | ClassicalTest,
    observed: Histogram,
    scores: Floats,
    permutations: Permutations,
    runtime: Runtime,
) -> Floats:
    """At each threshold, divide a permutation's mean count of pairs by the observed count.

    A model flatters the labelling that it was fitted to. So the adaptive one is also refitted to
    each permutation, and the larger of the two null counts is taken. Now and then a refit scores
    a whole cloud of pairs highly, so each is capped: alone, it could otherwise veto every call.
    """
    levels, places = np.unique(_levels(scores), return_inverse=True)
    threshold_of_level = np.searchsorted(levels, np.arange(_N_LEVELS))

    def at_or_above(null_scores: Floats, counts: Floats) -> Floats:
        thresholds = threshold_of_level[_levels(null_scores)]
        return np.cumsum(add_up(thresholds, counts, len(levels) + 1)[:-1])

    called = np.cumsum(add_up(places, observed.counts))
    cap = np.maximum(called / 2, _SMALLEST_CAP)
    held, refitted = np.zeros((2, len(levels)))
    histograms = pairs.histograms(permutations, permutations.count, runtime)
    while batch := list(islice(histograms, _BATCH)):
        if not (batch := [histogram for histogram in batch if len(histogram.cells)]):
            continue
        # A labelling that can test fewer pairs than the real one must not thin the null.
        counts = [h.counts * max(1, called[-1] / h.counts.sum()) for h in batch]
        totals = add_up(np.concatenate([h.cells for h in batch]), np.concatenate(counts))
        cells = np.flatnonzero(totals > 0)
        if isinstance(scorer, AdaptiveMixture):
            place_of_cell = np.cumsum(totals > 0) - 1
            held_scores, own = scorer.held_and_refitted(cells, batch, runtime.backend)
            for row, histogram, scaled in zip(own, batch, counts, strict=True):
                refitted += np.minimum(
                    at_or_above(row[place_of_cell[histogram.cells]], scaled), cap
                )
        else:
            held_scores = scorer.scores(cells)
        held += at_or_above(held_scores, totals[cells])
    extra = not permutations.enumerated  # An enumeration already holds the real labelling.
    null = np.maximum(np.maximum(held, refitted) + extra, 1) / (permutations.count + extra)
    return monotone(null / called)[places]


def posterior_qvalues(observed: Histogram, scores: Floats) -> Floats:
    """The published estimate: the mean of 1 - posterior over the pairs that score as high."""
    distinct, place = np.unique(-scores, return_inverse=True)
    counts = add_up(place, observed.counts)
    rates: Floats = np.cumsum(counts * posterior(distinct)) / np.cumsum(counts)
    return rates[place]


def posterior(log_odds: Floats) -> Floats:
    """Turn a mixture's scores into probabilities."""
    return np.exp(-np.logaddexp(0, -log_odds))


def _levels(scores: Floats) -> Integers:
    """Number finely spaced thresholds, from the highest score down."""
    levels = _N_LEVELS / 2 - np.arcsinh(scores) * _LEVELS_PER_UNIT
    return np.clip(levels, 0, _N_LEVELS - 1).astype(np.int64)
