"""The result of `differential_correlation`."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from gpudiff._core.result import Result
from gpudiff._core.runtime import open_runtime
from gpudiff.correlation.models.mixture import Mixture
from gpudiff.correlation.pairs.formulas import Moments
from gpudiff.correlation.pairs.grid import Grid
from gpudiff.correlation.pairs.selection import Rows, Verdicts
from gpudiff.correlation.tables import Tables
from gpudiff.errors import InputError, counted


@dataclass(frozen=True, repr=False, eq=False)
class CorrelationResult(Result):
    """Pairs of features whose correlation differs between two groups.

    Attributes
    ----------
    table : DataFrame
        The best `top` pairs, best first. Everything else covers all the pairs.
    n_pairs : int
        The pairs that were tested.
    n_significant : int
        The pairs with a q-value of at most `alpha`.
    hubs : DataFrame
        Each feature's significant pairs, in all and by kind.
    model : Mixture or None
        The fitted mixture, with ``proportions``, ``parameters`` and ``bic``.
    skipped : DataFrame
        The features that were left out, with the reason.
    notes : list of str
        What was left out, and anything that limits what the result can show.
    record : dict
        The version, arguments, group sizes, device and seconds, ready for JSON.
    """

    n_pairs: int
    hubs: pd.DataFrame
    model: Mixture | None
    skipped: pd.DataFrame
    _verdicts: Verdicts = field(kw_only=True)
    _tables: Tables = field(kw_only=True)

    def significant_pairs(self) -> Iterator[pd.DataFrame]:
        """Yield every significant pair in bounded memory, as pieces of the table in any order."""
        if self.n_significant == 0:
            return iter([self.table.head(0)])
        return map(self._repeats.restore, map(self._tables.of_pairs, self._significant_rows()))

    def density(self) -> pd.DataFrame:
        """Count all the pairs on a fine grid: ``r_1, r_2, n_pairs, n_significant`` for each cell.

        A pair with missing values is placed by its shrunken difference.
        """
        if self.model is not None:
            grid, histogram = self.model.grid, self.model.histogram
            called = histogram.counts * self._verdicts.significant[histogram.cells]
        else:
            grid = Grid.for_noise(1, self._verdicts.pairs.aligned.gaps)
            pairs = replace(self._verdicts.pairs, cells=grid)
            with open_runtime(self._options, pairs.aligned.values) as runtime:
                (histogram,) = pairs.histograms([None], 1, runtime)
            called = np.zeros_like(histogram.counts)
            for rows in self._significant_rows():
                first, second = (Moments(rows[f"r_{g}"], rows[f"n_{g}"], None, None) for g in "12")
                cells = grid.locate(np, first, second, pairs.constants(), pairs.aligned.gaps)
                places = np.minimum(np.searchsorted(histogram.cells, cells), len(called) - 1)
                called += np.bincount(places, minlength=len(called))
        r_1, r_2 = np.tanh(grid.centres(histogram.cells))
        return pd.DataFrame(
            {"r_1": r_1, "r_2": r_2, "n_pairs": histogram.counts, "n_significant": called}
        )

    def tested(self, hub: Hashable | None = None) -> "pd.Index[Any]":
        """List the features that were in any tested pair, or in a pair with `hub`."""
        pairs = self._verdicts.pairs
        names = self._tables.names[pairs.aligned.features]
        usable = ~np.isin(pairs.aligned.features, list(pairs.aligned.skipped))
        marked = usable if hub is None else usable & names.isin([hub])
        if not marked.any():
            raise InputError(f"No tested feature is called {hub!r}.")
        partners = np.unique(np.concatenate([region.partners(marked) for region in pairs.regions]))
        return names[partners[usable[partners]]]

    def _significant_rows(self) -> Iterator[Rows]:
        if self.n_significant == 0:
            return
        options = self._options.without_cluster
        pieces = None
        while True:
            # The runtime's settings must not stay in force in the caller's loop.
            with open_runtime(options, self._verdicts.pairs.aligned.values) as runtime:
                pieces = pieces or self._verdicts.each_significant(runtime)
                rows = next(pieces, None)
            if rows is None:
                return
            yield rows

    def _headline(self) -> list[str]:
        arguments = self.record["arguments"]
        return [
            f"Differential correlations ({arguments['correlation']}, {arguments['method']})",
            f"{self.n_significant:,} of {counted(self.n_pairs, 'pair')} significant "
            f"at q <= {self.alpha:g}.",
        ]
