"""The plan of one test: what every worker needs, and how the features split into blocks."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from gpudiff._core.arrays import spans
from gpudiff.backends import Capacity, to_host
from gpudiff.expression.statistics import STATISTICS
from gpudiff.preparation.views import at_home
from gpudiff.study import Matrix, Study
from gpudiff.study.matrix import Indices
from gpudiff.study.weights import Model

# Each block draws its own labels, so it must be large beside one row.
_ROWS_PER_BLOCK = 256
# A first visit to a block runs about this many permutations.
_FIRST_VISIT = 1024
LABEL_COST = 8
"""Labelling a sample takes about as long as this many steps of a walk."""
KNOTS = 32
"""The steps at which a test between large units reads its statistic."""
# With fewer, walking a sparse row's cells is as quick.
_CELLS_TO_SUMMARISE = 8 * KNOTS


@dataclass(frozen=True)
class Scan:
    """Everything that a worker needs to test any block of features."""

    study: Study
    model: Model
    statistic: str
    bin_width: float | None
    seed: int
    enumerate_up_to: int
    sparse: bool
    """Whether zeros can be skipped. Covariates leave none, and gaps need a row's every sample."""
    by_unit: bool
    """Whether permutations are scored from each unit's summary."""
    pooled: bool = False
    """Whether p-values come from the pooled null."""

    @classmethod
    def plan(
        cls, study: Study, statistic: str, bin_width: float | None, seed: int, enumerate_up_to: int
    ) -> "Scan":
        model, matrix = Model.of(study.design), study.matrix
        sparse = matrix.sparse and len(model.nuisance.covariates) == 0 and not matrix.stores_nan()
        many = min(model.slots.ways, enumerate_up_to) > _FIRST_VISIT
        by_unit = many and bool(model.slots.sizes.mean() >= _CELLS_TO_SUMMARISE)
        return cls(study, model, statistic, bin_width, seed, enumerate_up_to, sparse, by_unit)

    @cached_property
    def shared(self) -> "Scan":
        """What to send to the workers. A source on disk stays here, and tasks carry its rows."""
        matrix = self.study.matrix
        if not matrix.on_disk:
            return self
        return replace(self, study=replace(self.study, matrix=matrix.load(np.arange(1))))

    def carry(self, features: Indices) -> Indices | Matrix:
        """What a task needs to make a `Block` of these features."""
        return self.study.matrix.load(features) if self.study.matrix.on_disk else features

    @property
    def effort(self) -> int:
        """The walks that one permutation of one feature takes."""
        return len(self.model.groups) * STATISTICS[self.statistic].fold.channels

    def widths(self, features: Indices) -> Indices:
        """About how many entries each feature takes."""
        matrix, n_strata = self.study.matrix, len(self.model.nuisance.sizes)
        n_samples = len(matrix.samples)
        if self.sparse:
            stored = np.minimum(np.diff(matrix.source.indptr)[features], n_samples)
            return stored * min(n_strata, 2) + 2 * n_strata
        # With missing values, a feature has covariates of its own.
        return n_samples * (1 + len(self.model.nuisance.covariates) * (self._gaps[features] > 0))

    def blocks(self, features: Indices, capacity: Capacity, longest: int = 0) -> list[Indices]:
        """Split features into blocks of similar widths, counting a width as at least `longest`."""
        n_samples = len(self.study.matrix.samples)
        entries = min(max(capacity.entries, _ROWS_PER_BLOCK * n_samples), capacity.max_entries)
        entries = min(entries, capacity.max_entries // STATISTICS[self.statistic].fold.channels)
        entries = min(entries, capacity.steps // (max(longest, _FIRST_VISIT) * self.effort))
        widths, n_slots = self.widths(features), len(self.model.slots.labels)
        if self.by_unit:  # A feature with missing values has a product of each two units.
            widths = np.maximum(widths, n_slots * (KNOTS if self.sparse else max(KNOTS, n_slots)))
        # Features that lack as many values in each group share their labellings within a block.
        order = np.lexsort((self._gaps[features], -widths))
        blocks, start = [], 0
        while start < len(features):
            size = min(entries // widths[order[start]], capacity.max_entries // max(longest, 1))
            blocks.append(np.sort(features[order[start : start + max(1, size)]]))
            start += len(blocks[-1])
        return blocks

    @cached_property
    def _gaps(self) -> Indices:
        """A number for each feature's counts of missing values, or 0 if it has none.

        Only covariates are worth a pass over a source that is on disk or on a card.
        """
        matrix = self.study.matrix
        gaps, n_samples = np.zeros(len(matrix.features), dtype=np.intp), len(matrix.samples)
        if matrix.sparse or isinstance(matrix.source, np.ndarray):
            worth_a_pass = not self.sparse and matrix.stores_nan()
        else:
            worth_a_pass = len(self.model.nuisance.covariates) > 0
        if worth_a_pass:
            with at_home(matrix) as home:
                worth = home.asarray(n_samples + (self.model.labels == 0), home.xp.float64)
                for part in spans(len(gaps), max(1, home.capacity.max_entries // n_samples)):
                    missing = home.xp.isnan(matrix.dense(np.arange(part.start, part.stop), home))
                    gaps[part] = to_host(home.xp.astype(missing, home.xp.float64) @ worth)
        return gaps
