"""Batches of labellings, each labelling with its own sample of the pairs.

All pairs share a labelling, so its count of extreme pairs is very skewed, and the null needs many
labellings more than it needs many pairs. Each batch is an independent, unbiased estimate of it.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from gpudiff._core.arrays import spans
from gpudiff._core.fdr import Floats
from gpudiff.backends import Backend
from gpudiff.correlation.measures import MEASURES
from gpudiff.correlation.null.labellings import Labellings
from gpudiff.correlation.null.pool import Labels
from gpudiff.correlation.null.sketch import Sketch
from gpudiff.correlation.pairs.passes import FEWEST_SAMPLES, Pairs
from gpudiff.correlation.pairs.regions import LISTED_COST, Region
from gpudiff.study.matrix import Indices

BATCH = 64
"""The labellings in a batch. Where the pairs are many, they share the work of one pass."""
_CANDIDATES = 16  # For each labelling that is scored. With more, their own error is the smaller.
_MOST_LABELS = 2**22  # Candidates x samples in a batch.
_SMALLEST_WORK = 2**23  # Pairs x samples. Under this, a labelling's fit costs more than its pairs.
_SMALLEST_SAMPLE = 2**11  # Pairs. Under this, preparing the rows costs more than their pairs.
_BATCH_WORK = 2**29  # Pairs x samples in a batch of whole passes, where one pass is less.
_SPARCC_COST = 1024  # Solving for its variances costs a pair as much as this many samples.
_SCALE_STEP = 2.0**-10  # Multiples of it add up exactly, and so alike in any order.


class Batch(NamedTuple):
    """Some labellings, and the pairs to count under them."""

    labels: Labels
    weights: Floats
    """(estimates, labellings). Each row adds up to 1, and gives one estimate of the null."""
    regions: list[Region]
    scales: list[float]
    """How many of each region's pairs a counted one stands for."""
    passes: float


@dataclass(frozen=True)
class WholePasses:
    """Every pair, under each of some labellings."""

    pairs: Pairs
    labellings: Labellings

    @property
    def size(self) -> int:
        return int(np.clip(_BATCH_WORK // _work(self.pairs), 1, BATCH))

    @property
    def count(self) -> int:
        return math.ceil(self.labellings.count / self.size)

    @property
    def work(self) -> float:
        """The products in a batch."""
        return self.size * _work(self.pairs)

    def batches(self, numbers: slice, backend: Backend) -> Iterator[Batch]:
        regions, size = self.pairs.regions, self.size
        for labels in self.labellings.batches(size, numbers.start * size, numbers.stop * size):
            yield Batch(labels, np.eye(len(labels)), regions, [1.0] * len(regions), len(labels))


@dataclass(frozen=True)
class SampledPasses:
    """A share of the pairs, under labellings that lean towards those with many extreme pairs."""

    pairs: Pairs
    candidates: Labellings
    sketch: Sketch
    share: float
    size: int
    count: int

    @classmethod
    def plan(cls, pairs: Pairs, seed: int, count: int, most_passes: int) -> "SampledPasses":
        """Plan `count` batches, or as many as make `most_passes`."""
        share, size = max(1 / BATCH, min(1, _SMALLEST_WORK / _work(pairs))), BATCH
        if MEASURES[pairs.pool.measure].compositional:  # Any pair needs all the others.
            share, size = 1, int(np.clip(_BATCH_WORK // _work(pairs), 1, BATCH))
        count = min(count, math.ceil(most_passes / (share * size)))
        affordable = _MOST_LABELS // len(pairs.pool.design.labels)
        n_candidates = int(np.clip(affordable, size, _CANDIDATES * size))
        candidates = Labellings(pairs.pool.slots, seed, count * n_candidates, enumerated=False)
        return cls(pairs, candidates, Sketch.of(pairs, seed), share, size, count)

    @property
    def work(self) -> float:
        return self.size * self.share * _work(self.pairs)

    def batches(self, numbers: slice, backend: Backend) -> Iterator[Batch]:
        each = self.candidates.count // self.count
        drawn = self.candidates.batches(each, numbers.start * each, numbers.stop * each)
        for number, candidates in enumerate(drawn, numbers.start):
            rng = np.random.default_rng([self.candidates.seed, number])
            widest_first = np.argsort(-self.sketch.widths(candidates, backend), kind="stable")
            places, weights = draw_by_rank(each, self.size, rng)
            whole = self.pairs.regions
            regions = [sample_region(x, self.share, self.size, rng) for x in whole]
            scales = [
                round(x.n_pairs / sample.n_pairs / _SCALE_STEP) * _SCALE_STEP
                for x, sample in zip(whole, regions, strict=True)
            ]
            labels = candidates[widest_first[places]]
            yield Batch(labels, weights[None], regions, scales, self.size / max(scales))


def draw_by_rank(n_candidates: int, size: int, rng: np.random.Generator) -> tuple[Indices, Floats]:
    """Draw one place from each of `size` ever longer runs, and weigh it by its run's length.

    The first places are all but sure to be drawn, and no weight is over twice the mean.
    """
    steps = np.arange(size + 1)
    edges = steps + (n_candidates - size) * steps**2 // size**2
    return rng.integers(edges[:-1], edges[1:]), np.diff(edges) / n_candidates


def sample_region(region: Region, share: float, count: int, rng: np.random.Generator) -> Region:
    """Give each of `count` labellings about that share of the pairs, each with an equal chance."""
    height, width = region.shape
    # In a list or a thin strip, each pair needs a row of its own.
    thickness = 1 if region.layout == "listed" else min(height, width, LISTED_COST)
    wanted = max(share * region.n_pairs, _SMALLEST_SAMPLE * thickness / LISTED_COST)
    if wanted >= region.n_pairs:
        return region

    def places(length: int, kept: float) -> Indices:
        """A run of a shuffle is a fair sample, and one shuffle's runs cover every feature."""
        size = min(length, math.ceil(kept))
        runs = [x for x in spans(length, size) if x.stop - x.start == size]
        shuffles = (rng.permutation(length) for _ in range(math.ceil(count / len(runs))))
        return np.array([shuffle[run] for shuffle in shuffles for run in runs][:count])

    if region.layout == "full":
        n_rows = min(height, max(math.sqrt(wanted), wanted / width))
        rows, columns = places(height, n_rows), places(width, wanted / math.ceil(n_rows))
    else:
        kept = wanted if region.layout == "listed" else math.sqrt(2 * wanted) + 0.5
        rows = columns = places(height, kept)
    return replace(region, rows=region.rows[rows], columns=region.columns[columns])


def _work(pairs: Pairs) -> int:
    """The products in one pass, or their like in other steps."""
    n_samples = len(pairs.pool.design.labels)
    if MEASURES[pairs.pool.measure].compositional:
        return len(pairs.pool.features) ** 2 * (n_samples + _SPARCC_COST) // 2
    listed = sum(x.n_pairs for x in pairs.regions if x.layout == "listed")
    return (pairs.n_pairs + (LISTED_COST - 1) * listed) * max(n_samples, FEWEST_SAMPLES)
