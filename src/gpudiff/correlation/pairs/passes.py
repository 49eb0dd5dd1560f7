"""One pass over the pairs: from labellings to factors, and from their products to bins."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gpudiff._core.arrays import Array, look_up, spans
from gpudiff._core.runtime import Runtime
from gpudiff.backends import Backend, to_host
from gpudiff.backends.tiles import TILE_MULTIPLE, Hits, PairBatch
from gpudiff.correlation.measures import MEASURES
from gpudiff.correlation.null.pool import GroupRows, Labels, Pool, select_rows
from gpudiff.correlation.pairs.formulas import Bins, Constants, Moments, PairFormula
from gpudiff.correlation.pairs.grid import Histogram
from gpudiff.correlation.pairs.regions import Region

_GAPS_COST = 2  # A pair that lacks values costs at least as much as this many complete ones.
FEWEST_SAMPLES = 64  # With fewer, a pair's bin costs more than its products.
_TASKS_PER_WORKER = 6  # Enough that none waits long for the last.
# With gaps: the factors of each product, as `PairFormula` takes them.
_GAP_PRODUCTS = [
    ("unit", "unit"),
    ("mask", "mask"),
    ("squares", "mask"),
    ("mask", "squares"),
    ("unit", "mask"),
    ("mask", "unit"),
]
_WITHOUT_RECENTRING = 4


class Found(NamedTuple):
    """Some pairs, as rows of the pool."""

    a: Array
    b: Array
    bins: Array
    groups: list[Moments]


@dataclass(frozen=True)
class Pairs:
    """Everything that a worker needs to take any block of pairs under any labellings."""

    pool: Pool
    regions: list[Region]
    bins: Bins

    @property
    def n_pairs(self) -> int:
        return sum(region.n_pairs for region in self.regions)

    @property
    def cost(self) -> float:
        """The cost of a pass, over that of one with no value missing."""
        return sum(x.n_pairs * _GAPS_COST**x.gaps for x in self.regions) / self.n_pairs

    def block_side(self, runtime: Runtime, n_passes: float = 1) -> int:
        """The side of a task's block: as large as keeps every worker busy."""
        if MEASURES[self.pool.measure].compositional:  # Any block needs all the features.
            return len(self.pool.features) * TILE_MULTIPLE
        workers = runtime.workers
        cost = max(len(self.pool.design.labels), FEWEST_SAMPLES) * _GAPS_COST**self.pool.gaps
        size = workers.capacity.products / cost
        if workers.count > 1:
            size = min(size, self.n_pairs * n_passes / (_TASKS_PER_WORKER * workers.count))
        # Whole tiles keep each pair's rounding the same however the blocks fall.
        return max(1, round(math.sqrt(size) / TILE_MULTIPLE)) * TILE_MULTIPLE

    def blocks(self, runtime: Runtime) -> list[Region]:
        """Cut one pass into tasks."""
        side = self.block_side(runtime)
        return [block for region in self.regions for block in region.blocks(side)]

    def histogram(self, runtime: Runtime) -> Histogram:
        """Count the pairs in each bin under the real labels."""
        blocks, counts = self.blocks(runtime), np.zeros(self.bins.count, dtype=np.int64)
        for part in runtime.map(_count_block, self, blocks, "Counting pairs", len(blocks)):
            counts[part.bins] += part.counts
        return Histogram.of(counts)

    def count(self, labels: Labels | None, region: Region, backend: Backend) -> Array:
        """Count a block's pairs as (labellings, bins). The count of bin 0 is arbitrary."""
        xp, n_bins = backend.xp, self.bins.count
        size = max(1, backend.capacity.max_entries // self._entries(region))
        parts = []
        for part in spans(1 if labels is None else len(labels), size):
            some = None if labels is None else labels[part]
            if region.layout != "listed":
                batch = self._batch(some, region.of_labellings(part), backend)
                parts.append(backend.count_batch(batch, n_bins))
                continue
            pieces = self._listed(some, region.of_labellings(part), backend)
            bins = xp.concat([_listed_bins(batch, backend)[0] for _, batch in pieces], axis=1)
            offsets = xp.arange(bins.shape[0], dtype=xp.int64)[:, None] * n_bins
            counts = backend.bincount(xp.reshape(bins + offsets, (-1,)), bins.shape[0] * n_bins)
            parts.append(xp.reshape(counts, (-1, n_bins)))
        return xp.concat(parts) if parts[1:] else parts[0]

    def find(self, region: Region, wanted: Array, backend: Backend) -> Iterator[Found]:
        """Yield a block's pairs whose bin, under the real labels, is wanted."""
        xp, listed = backend.xp, region.layout == "listed"
        whole = () if listed else [(region, self._batch(None, region, backend))]
        for piece, batch in whole or self._listed(None, region, backend):
            (block,) = batch.blocks()
            if listed:
                bins, products = _listed_bins(batch, backend)
                kept = xp.nonzero(look_up(wanted, bins[0, :]))[0]
                taken = xp.take(xp.concat(products), kept, axis=1)
                found: Iterable[Hits] = [Hits(kept, kept, look_up(bins[0, :], kept), taken)]
            else:
                found = backend.pick_pairs(block, wanted)
            rows, columns = backend.asarray(piece.rows), backend.asarray(piece.columns)
            for hits in found:
                groups = PairFormula(self.bins, region.gaps).moments(
                    xp,
                    xp.unstack(hits.products),
                    xp.unstack(xp.take(block.row_terms, hits.rows, axis=1)),
                    xp.unstack(xp.take(block.column_terms, hits.columns, axis=1)),
                    Constants.unpacked(xp.unstack(block.constants)),
                )
                a, b = look_up(rows, hits.rows), look_up(columns, hits.columns)
                yield Found(a, b, hits.bins, groups)

    def _entries(self, region: Region) -> int:
        """The size of one labelling's arrays."""
        n_samples, n_features = len(self.pool.design.labels), len(self.pool.features)
        if MEASURES[self.pool.measure].compositional:
            return n_features * max(n_features, n_samples)
        height = region.shape[0] if region.layout == "upper" else sum(region.shape)
        return height * n_samples * (3 if region.gaps else 1)

    def _listed(
        self, labels: Labels | None, region: Region, backend: Backend
    ) -> Iterator[tuple[Region, PairBatch]]:
        """Take listed pairs in pieces, since each has two rows of its own."""
        size = max(1, backend.capacity.max_entries // (2 * len(self.pool.design.labels)))
        shared = None
        if len(features := region.features) < sum(region.shape):
            shared = self.pool.rows(labels, features, backend)
        for part in spans(region.shape[0], size):
            piece = region.part(part, part)
            if shared is None:
                yield piece, self._batch(labels, piece, backend)
                continue
            places = (np.searchsorted(features, x) for x in (piece.rows, piece.columns))
            sides = [[select_rows(group, x, backend) for group in shared] for x in places]
            yield piece, self._operands(piece, *sides, backend=backend)

    def _batch(self, labels: Labels | None, region: Region, backend: Backend) -> PairBatch:
        rows = self.pool.rows(labels, region.rows, backend)
        upper = region.layout == "upper"
        columns = rows if upper else self.pool.rows(labels, region.columns, backend)
        return self._operands(region, rows, columns, backend=backend)

    def _operands(self, region: Region, *sides: list[GroupRows], backend: Backend) -> PairBatch:
        xp, (rows, columns) = backend.xp, sides
        names = _GAP_PRODUCTS[:1]
        if region.gaps:
            recentred = MEASURES[self.pool.measure].recentred
            names = _GAP_PRODUCTS if recentred else _GAP_PRODUCTS[:_WITHOUT_RECENTRING]
        lefts = [_factors(group, region.gaps, backend) for group in rows]
        rights = lefts if columns is rows else [_factors(x, region.gaps, backend) for x in columns]
        rights = [own | {"unit": group.right} for own, group in zip(rights, columns, strict=True)]
        constants = np.broadcast_arrays(*constants_of(self.pool, [x.sizes for x in rows]).flat)
        return PairBatch(
            PairFormula(self.bins, region.gaps),
            [group[left] for group in lefts for left, _ in names],
            [group[right] for group in rights for _, right in names],
            xp.stack([group.spreads for group in rows], axis=1),
            xp.stack([group.spreads for group in columns], axis=1),
            backend.asarray(np.stack(constants, axis=1), xp.float32),
            region.layout == "upper",
            [(left == "mask", right == "mask") for left, right in names] * len(rows),
        )


def constants_of(pool: Pool, sizes: list[Array] | None = None) -> Constants:
    """The constants of labellings with these group sizes, or of the real one."""
    design = pool.design
    n_covariates = 0 if design.covariates is None else design.covariates.shape[1]
    return Constants(sizes or design.sizes.tolist(), n_covariates, MEASURES[pool.measure].noise)


def _factors(group: GroupRows, gaps: bool, backend: Backend) -> dict[str, Array]:
    xp, mask = backend.xp, group.present
    if not gaps:
        return {"unit": group.unit}
    if mask is None:
        inside = np.arange(group.unit.shape[2]) < group.sizes[:, None, None]
        mask = backend.asarray(inside, xp.float32) + xp.zeros_like(group.unit)
    return {"unit": group.unit, "mask": mask, "squares": group.unit * group.unit}


def _listed_bins(batch: PairBatch, backend: Backend) -> tuple[Array, list[Array]]:
    """Return the bins and products of row i with column i, as (labellings, pairs)."""
    xp = backend.xp
    products = [xp.vecdot(*both) for both in zip(batch.lefts, batch.rights, strict=True)]
    terms = batch.row_terms, batch.column_terms, batch.constants[:, :, None]
    return batch.formula(xp, products, *(xp.unstack(x, axis=1) for x in terms)), products


def _count_block(pairs: Pairs, backend: Backend, block: Region) -> Histogram:
    return Histogram.of(to_host(pairs.count(None, block, backend))[0])
