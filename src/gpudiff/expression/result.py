"""The result of `differential_expression`."""

from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gpudiff._core.driver import long_table, rows_of
from gpudiff._core.memory import check_fits
from gpudiff._core.options import whole_number
from gpudiff._core.result import Result, find_feature
from gpudiff._core.runtime import open_runtime
from gpudiff.backends import select_backend, to_host
from gpudiff.errors import InputError, counted
from gpudiff.expression.blocks import UNTESTED, Block
from gpudiff.expression.stability import bootstrap
from gpudiff.expression.tables import Pairwise, Settings
from gpudiff.study.contrasts import Contrast


@dataclass(frozen=True, repr=False, eq=False)
class ExpressionResult(Result):
    """Features whose distribution differs between groups.

    Attributes
    ----------
    table : DataFrame
        One row for each feature, best first.
    pairwise : dict
        With more than two groups, the table of each ``(first, second)`` pair of them.
    n_significant : int
        The features with a q-value of at most `alpha`.
    notes : list of str
        What was left out, and anything that limits what the result can show.
    record : dict
        The version, arguments, group sizes, device and seconds, ready for JSON.
    """

    pairwise: Pairwise
    _settings: Settings = field(kw_only=True)

    def null_scores(self, feature: Hashable, permutations: int = 1000) -> NDArray[np.float64]:
        """Return a feature's scores under the test's first permutations.

        If the design has no more labellings than that, each gives one score. They are the
        feature's own, even where its p-value came from the pooled null.
        """
        count = whole_number("permutations", permutations, 1)
        check_fits(16 * count, f"A null of {count:,} scores", "Ask for fewer permutations.")
        if self.contrasts:
            raise InputError("A null belongs to one comparison. Choose it with .part(...) first.")
        row = np.array([find_feature(self._study.matrix, feature, self._study.repeats)])
        scan = replace(self._settings.scan(self._checked_study()), enumerate_up_to=count)
        backend = select_backend(self._options.without_cluster.device)
        with backend.activate():
            block = Block(scan, backend, row)
            if reason := UNTESTED[block.untested[0]]:
                raise InputError(f"Feature {feature!r} was not tested: {reason}.")
            null, _ = block.null(count, count)
            scores = to_host(null.scores)[0]
        in_table_units: NDArray[np.float64] = scores[scores >= 0] * null.units
        return in_table_units

    def stability(self, resamples: int = 20) -> pd.DataFrame:
        """Repeat the analysis on bootstrap resamples of each group.

        Returns
        -------
        DataFrame
            Each ``feature``'s ``median_qvalue``, and the share of resamples that ``called`` it.
            A resample in which a feature cannot be tested counts as a q-value of 1.
        """
        resamples = whole_number("resamples", resamples, 1)
        if self.contrasts:
            parts = {key: self.part(key.group, subset=key.subset) for key in self.contrasts}
            return long_table({key: part.stability(resamples) for key, part in parts.items()})
        if self._settings.permutations == 0:
            raise InputError("Stability needs q-values, and this result has permutations=0.")
        check_fits(24 * resamples * len(self.table), "The bootstrap", "Ask for fewer resamples.")
        study = self._checked_study()
        with open_runtime(self._options, study.matrix.source) as runtime:
            table = runtime.within_memory(
                lambda: bootstrap(study, self._settings, resamples, runtime)
            )
        return self._repeats.restore(table)

    def _part(self, contrast: Contrast) -> Self:
        table = rows_of(self.table, contrast)
        n_significant = int((table["qvalue"] <= self.alpha).sum())
        return replace(self, table=table, n_significant=n_significant, **self._fields_of(contrast))

    def _headline(self) -> list[str]:
        tested = counted(
            int(self.table["score"].notna().sum()), "test" if self.contrasts else "feature"
        )
        return [
            f"Differential distributions ({self._settings.statistic})",
            f"{self.n_significant:,} of {tested} significant at q <= {self.alpha:g}.",
        ]
