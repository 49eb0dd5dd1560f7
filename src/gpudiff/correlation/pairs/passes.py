"""One pass over the pairs: from a labelling to factors, and from their products to cells."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpudiff._core.arrays import Array, look_up, spans
from gpudiff._core.runtime import Runtime
from gpudiff.backends import Backend, to_host
from gpudiff.backends.tiles import TILE_MULTIPLE, Hits, PairBlock
from gpudiff.correlation.measures import MEASURES
from gpudiff.correlation.measures.ties import with_real_values
from gpudiff.correlation.null.aligning import Aligned
from gpudiff.correlation.pairs.factors import centre_group, factorise
from gpudiff.correlation.pairs.formulas import Cells, Constants, Moments, PairFormula
from gpudiff.correlation.pairs.grid import Histogram
from gpudiff.correlation.pairs.regions import Region
from gpudiff.study import Design
from gpudiff.study.matrix import Indices

Labels = NDArray[np.int8] | None
"""Each sample's group under a permutation, or None for the real labels."""


class Found(NamedTuple):
    """Some pairs, as rows of the aligned matrix."""

    a: Array
    b: Array
    cells: Array
    first: Moments
    second: Moments


@dataclass(frozen=True)
class Pairs:
    """Everything that a worker needs to take any block of pairs under any labelling."""

    aligned: Aligned
    regions: list[Region]
    design: Design
    measure: str
    cells: Cells

    @property
    def formula(self) -> PairFormula:
        return PairFormula(self.cells, self.aligned.gaps)

    def constants(self, labels: Labels = None) -> Constants:
        sizes = self.design.sizes if labels is None else np.bincount(labels, minlength=2)
        return design_constants(sizes, self.design, self.measure)

    def blocks(self, runtime: Runtime, n_labellings: int = 1) -> list[Region]:
        """Cut the pairs into tasks, as large as keeps every worker busy."""
        workers = runtime.workers
        n_pairs = sum(region.n_pairs for region in self.regions)
        cost = max(len(self.design.labels), 64) * (4 if self.aligned.gaps else 1)
        size = workers.capacity.products / cost
        if workers.count > 1:
            size = min(size, n_pairs * n_labellings / (6 * workers.count))
        # Whole tiles keep each pair's rounding the same however the blocks fall.
        side = max(1, round(math.sqrt(size) / TILE_MULTIPLE)) * TILE_MULTIPLE
        if MEASURES[self.measure].compositional:
            side = max(side, len(self.aligned.features))
        return [block for region in self.regions for block in region.blocks(side) if block.n_pairs]

    def histograms(
        self, labellings: Iterable[Labels], count: int, runtime: Runtime
    ) -> Iterator[Histogram]:
        """Count the pairs in each cell, under each of `count` labellings."""
        blocks = self.blocks(runtime, count)
        tasks = ((labels, block) for labels in labellings for block in blocks)
        label = "Counting pairs" if count == 1 else "Permuting pairs"
        parts = runtime.map(_count_block, self, tasks, label, count * len(blocks))
        for first in parts:
            if len(blocks) > 1:
                counts = np.zeros(self.cells.count, dtype=np.int64)
                counts[first.cells] = first.counts
                for part in islice(parts, len(blocks) - 1):
                    counts[part.cells] += part.counts
                first = _histogram(counts)
            yield first

    def find(self, region: Region, wanted: Array, backend: Backend) -> Iterator[Found]:
        """Yield a block's pairs whose cell, under the real labels, is wanted."""
        xp = backend.xp
        rows, columns = backend.asarray(region.rows), backend.asarray(region.columns)
        for block, start in self._operands(region, None, backend):
            if region.layout == "listed":
                cells, products = _listed_cells(block, backend)
                kept = xp.nonzero(look_up(wanted, cells))[0]
                found = Hits(kept, kept, look_up(cells, kept), xp.take(products, kept, axis=1))
                pieces: Iterable[Hits] = [found]
            else:
                pieces = backend.pick_pairs(block, wanted)
            for hits in pieces:
                moments = self.formula.moments(
                    xp,
                    xp.unstack(hits.products),
                    xp.unstack(xp.take(block.row_terms, hits.rows, axis=1)),
                    xp.unstack(xp.take(block.column_terms, hits.columns, axis=1)),
                    Constants(*xp.unstack(block.constants)),
                )
                a, b = look_up(rows, hits.rows + start), look_up(columns, hits.columns + start)
                yield Found(a, b, hits.cells, *moments)

    def _operands(
        self, region: Region, labels: Labels, backend: Backend
    ) -> Iterator[tuple[PairBlock, int]]:
        """Yield a block's factors. Listed pairs come in pieces, each with its offset."""
        xp, measure = backend.xp, MEASURES[self.measure]
        if measure.compositional:
            features = np.arange(len(self.aligned.features))
        else:
            features = region.features
        values = self._values(features, labels, backend)
        assigned = self.design.labels if labels is None else labels
        tied, covariates = self.aligned.tied[features], self.design.covariates
        first, second = (
            factorise(
                centre_group(values, samples, measure, covariates, tied, backend),
                measure,
                self.aligned.gaps,
                backend,
            )
            for samples in (np.flatnonzero(assigned == 0), np.flatnonzero(assigned == 1))
        )
        lefts, rights = first.lefts + second.lefts, first.rights + second.rights
        terms = xp.stack([first.spreads, second.spreads])
        constants = backend.asarray(np.array(self.constants(labels)), xp.float32)
        pieces = [slice(0, None)]
        if region.layout == "listed":
            pieces = [*spans(len(region.rows), max(1, backend.batch_entries // len(assigned)))]
        for piece in pieces:
            rows, columns = (
                np.searchsorted(features, x[piece]) for x in (region.rows, region.columns)
            )
            yield (
                PairBlock(
                    self.formula,
                    [_rows(x, rows, backend) for x in lefts],
                    [_rows(x, columns, backend) for x in rights],
                    xp.take(terms, backend.asarray(rows), axis=1),
                    xp.take(terms, backend.asarray(columns), axis=1),
                    constants,
                    region.layout == "upper",
                ),
                piece.start,
            )

    def _values(self, features: Indices, labels: Labels, backend: Backend) -> Array:
        """Some aligned rows, as a labelling sees them."""
        values = _rows(self.aligned.values, features, backend)
        uneven = np.flatnonzero(self.aligned.uneven[features])
        if labels is None or len(uneven) == 0:
            return values
        numbers, real = self.aligned.features[features[uneven]], self.design.labels
        changed = with_real_values(_rows(values, uneven, backend), numbers, real, labels, backend)
        rows = np.arange(len(features))
        rows[uneven] = len(features) + np.arange(len(uneven))
        return _rows(backend.xp.concat([values, changed]), rows, backend)


def design_constants(sizes: Indices, design: Design, measure: str) -> Constants:
    """The constants of a labelling with these group sizes."""
    n_covariates = 0 if design.covariates is None else design.covariates.shape[1]
    return Constants(int(sizes[0]), int(sizes[1]), n_covariates, MEASURES[measure].noise)


def _rows(x: Array, rows: Indices, backend: Backend) -> Array:
    """Take rows, without a copy where they are consecutive."""
    if (np.diff(rows) == 1).all():
        return backend.asarray(x[int(rows[0]) : int(rows[-1]) + 1, :])
    return look_up(backend.asarray(x), backend.asarray(rows))


def _listed_cells(block: PairBlock, backend: Backend) -> tuple[Array, Array]:
    xp = backend.xp
    products = [xp.vecdot(*both) for both in zip(block.lefts, block.rights, strict=True)]
    return block.cells(products, block.row_terms, block.column_terms), xp.stack(products)


def _count_block(pairs: Pairs, backend: Backend, task: tuple[Labels, Region]) -> Histogram:
    labels, region = task
    blocks = (block for block, _ in pairs._operands(region, labels, backend))
    if region.layout != "listed":
        return _histogram(to_host(backend.count_pairs(next(blocks), pairs.cells.count)))
    cells = backend.xp.concat([_listed_cells(block, backend)[0] for block in blocks])
    return _histogram(to_host(backend.bincount(cells, 1)))


def _histogram(counts: NDArray[np.integer]) -> Histogram:
    cells = np.flatnonzero(counts[1:] > 0) + 1
    return Histogram(cells, counts[cells].astype(np.int64))
