"""The result of `differential_correlation`."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from gpudiff._core.driver import rows_of
from gpudiff._core.result import Result
from gpudiff._core.runtime import open_runtime
from gpudiff.correlation.models.mixture import Mixture
from gpudiff.correlation.pairs.formulas import Moments
from gpudiff.correlation.pairs.grid import Grid
from gpudiff.correlation.pairs.passes import constants_of
from gpudiff.correlation.pairs.selection import Rows
from gpudiff.correlation.tables import Comparison, LongLayout, effort
from gpudiff.errors import InputError, counted
from gpudiff.study.contrasts import Contrast


@dataclass(frozen=True, repr=False, eq=False)
class CorrelationResult(Result):
    """Pairs of features whose correlation differs between groups.

    Attributes
    ----------
    table : DataFrame
        The best `top` pairs of each comparison, best first. Everything else covers all the pairs.
    n_pairs : int
        The pairs that were tested.
    n_significant : int
        The pairs with a q-value of at most `alpha`.
    n_significant_range : (int, int) or None
        Its 95% Monte Carlo interval: where it would lie after endless permutations.
    hubs : DataFrame
        Each feature's significant pairs, in all and by kind.
    model : Mixture or None
        The fitted mixture, with ``proportions``, ``parameters`` and ``bic``. In a long result,
        each `part` has its own.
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
    n_significant_range: tuple[int, int] | None
    _comparisons: dict[Contrast, Comparison] = field(kw_only=True)
    _layout: LongLayout | None = field(kw_only=True)

    def significant_pairs(self) -> Iterator[pd.DataFrame]:
        """Yield every significant pair in bounded memory, as pieces of the table in any order."""
        if self.n_significant == 0:
            yield self.table.head(0)
        for contrast, comparison in self._comparisons.items():
            for piece in map(comparison.pairs, self._significant_rows(comparison)):
                if self._layout is not None:
                    piece = self._layout.piece(contrast, comparison, piece, self.distinct.table)
                yield self._repeats.restore(piece)

    def density(self) -> pd.DataFrame:
        """Count all the pairs on a fine grid: ``r_1, r_2, n_pairs, n_significant`` for each bin.

        A pair with missing values is placed by its shrunken difference.
        """
        comparison, *_ = self._comparisons.values()
        if self._layout is not None or len(comparison.groups) > 2:
            raise InputError(
                "A density shows two groups. Take one comparison of a long result with part(), "
                "or choose two groups with compare."
            )
        verdicts, pool = comparison.verdicts, comparison.verdicts.pairs.pool
        if isinstance(grid := verdicts.pairs.bins, Grid):
            histogram, called = verdicts.observed, verdicts.observed.counts * verdicts.called
        else:
            grid = Grid.for_noise(1)
            with open_runtime(self._options.without_cluster, pool.values) as runtime:
                histogram = replace(verdicts.pairs, bins=grid).histogram(runtime)
            called = np.zeros_like(histogram.counts)
            for rows in self._significant_rows(comparison):
                groups = [Moments(rows["r"][:, g], rows["n"][:, g], None, None) for g in (0, 1)]
                bins = grid.locate(np, groups, constants_of(pool), pool.gaps)
                places = np.minimum(np.searchsorted(histogram.bins, bins), len(called) - 1)
                called += np.bincount(places, minlength=len(called))
        r_1, r_2 = np.tanh(grid.centres(histogram.bins))[comparison.order]
        table = {"r_1": r_1, "r_2": r_2, "n_pairs": histogram.counts, "n_significant": called}
        return pd.DataFrame(table).sort_values(["r_1", "r_2"], ignore_index=True)

    def tested(self, hub: Hashable | None = None) -> "pd.Index[Any]":
        """List the features that were in any tested pair, or in a pair with `hub`."""
        comparisons = [*self._comparisons.values()]
        numbers = np.unique(np.concatenate([comparison.tested(hub) for comparison in comparisons]))
        if len(numbers) == 0:
            raise InputError(f"No tested feature is called {hub!r}.")
        return comparisons[0].names[numbers]

    def _significant_rows(self, comparison: Comparison) -> Iterator[Rows]:
        verdicts, pieces = comparison.verdicts, None
        while verdicts.n_significant:
            # The runtime's settings must not stay in force in the caller's loop.
            with open_runtime(self._options.without_cluster, verdicts.pairs.pool.values) as runtime:
                pieces = pieces or verdicts.each_significant(runtime)
                rows = next(pieces, None)
            if rows is None:
                return
            yield rows

    def _part(self, contrast: Contrast) -> Self:
        comparison, fields = self._comparisons[contrast], self._fields_of(contrast)
        assert self._layout is not None
        fields["record"] |= effort([comparison], comparison.n_significant_range)
        fields["record"]["arguments"]["correlation"] = comparison.verdicts.pairs.pool.measure
        return replace(
            self,
            table=self._layout.taken_out(contrast, comparison, self.table),
            n_significant=comparison.verdicts.n_significant,
            n_significant_range=comparison.n_significant_range,
            n_pairs=comparison.n_pairs,
            hubs=rows_of(self.hubs, contrast),
            model=comparison.model,
            skipped=comparison.skipped(),
            _comparisons={contrast: comparison},
            _layout=None,
            **fields,
        )

    def _headline(self) -> list[str]:
        arguments = self.record["arguments"]
        lines = [
            f"Differential correlations ({arguments['correlation']}, {arguments['method']})",
            f"{self.n_significant:,} of {counted(self.n_pairs, 'pair')} significant "
            f"at q <= {self.alpha:g}.",
        ]
        fewest, most = self.n_significant_range or (0, 0)
        if fewest < most:
            lines.append(
                f"With endless permutations that would be {fewest:,} to {most:,} "
                "(95% Monte Carlo interval)."
            )
        return lines
