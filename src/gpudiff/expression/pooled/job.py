"""Blocks of features, and how a task gets at their summaries."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from gpudiff._core.fdr import Floats
from gpudiff.backends import Backend, Capacity
from gpudiff.expression.pooled.histograms import BINS
from gpudiff.expression.pooled.layout import Layout
from gpudiff.expression.pooled.ratios import Ratios
from gpudiff.expression.pooled.summaries import Summaries, summarise
from gpudiff.study.matrix import Indices, Matrix

Source = Indices | Matrix | Summaries
"""Rows of the job's matrix, rows that were read from disk, or what an earlier pass made of them."""
_LEAST_ROWS = 32


@dataclass(frozen=True)
class Job:
    """Everything that a worker needs but the block itself."""

    layout: Layout
    matrix: Matrix
    unit_variance: Floats | None = None

    def summaries(self, source: Source, backend: Backend) -> Summaries:
        if isinstance(source, Summaries):
            return Summaries(*map(backend.asarray, vars(source).values()))
        if isinstance(source, Matrix):
            return summarise(source, np.arange(len(source.features)), self.layout, backend)
        return summarise(self.matrix, source, self.layout, backend)

    def ratios(self, source: Source, backend: Backend) -> Ratios:
        return Ratios(self.summaries(source, backend), self.layout, self.unit_variance, backend)


def split_features(
    matrix: Matrix, features: Indices, layout: Layout, capacity: Capacity
) -> Iterator[Indices]:
    """Sparse rows are padded, so those of like lengths go together."""
    n_slots, n_columns = layout.nuisance.shape
    widths = np.full(len(features), len(matrix.samples))
    if layout.within is not None:
        widths *= 1 + layout.within.shape[1] // 4
    elif matrix.sparse and layout.ranked:
        widths = np.minimum(np.diff(matrix.source.indptr)[features], widths)
    widths = np.maximum(widths, n_slots * (n_columns + BINS * layout.ranked))
    order, start = np.argsort(-widths, kind="stable"), 0
    while start < len(order):
        width = widths[order[start]]
        entries = min(max(capacity.entries, _LEAST_ROWS * width), capacity.max_entries)
        stop = start + max(1, entries // width)
        yield np.sort(features[order[start:stop]])
        start = stop
