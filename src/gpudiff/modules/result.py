"""The result of `differential_modules`."""

from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from gpudiff._core.driver import rows_of
from gpudiff._core.fdr import Floats
from gpudiff._core.memory import check_fits
from gpudiff._core.options import whole_number
from gpudiff._core.result import Result
from gpudiff._core.runtime import open_runtime
from gpudiff.correlation.null.loading import pool_samples
from gpudiff.errors import InputError, counted, some_of
from gpudiff.modules.exact import Correlations
from gpudiff.preparation.depth.correlation import for_correlation
from gpudiff.study.contrasts import Contrast

_MATRICES = "data", "other"
_MEMBERS = 1000  # Their million pairs take a moment, and few modules have more.
_BYTES_PER_PAIR = 40  # In each group: the products that gaps need, and r in float64.


@dataclass(frozen=True, repr=False, eq=False)
class ModuleResult(Result):
    """Modules of features, or given sets, whose correlations differ between groups.

    Attributes
    ----------
    table : DataFrame
        ``module, size, r_1, r_2, score, pvalue, qvalue, relative_change``, best first.
    n_significant : int
        The modules with a q-value of at most `alpha`.
    members : dict
        Each module's features.
    membership : DataFrame
        The same as a table, with the ``sign`` that aligns each member with the others, and the
        ``change`` in its mean correlation with them. The most changed come first.
    features : DataFrame
        ``feature, score, pvalue, qvalue``: whether its correlations with the others changed.
    skipped : DataFrame
        The features that were left out, with the reason.
    notes : list of str
        What was left out, and anything that limits what the result can show.
    record : dict
        The version, arguments, group sizes, device and seconds, ready for JSON.
    """

    membership: pd.DataFrame
    features: pd.DataFrame
    skipped: pd.DataFrame
    _measure: str = field(kw_only=True)
    """The one that was asked for."""

    @cached_property
    def members(self) -> dict[str, list[Any]]:
        """Each module's features. A repeated name says which row it is, as in ``TP53 [2]``."""
        table = self.distinct.membership
        table = table[~table.filter(["module", "feature", "matrix"]).duplicated()]
        places = table.groupby("module", sort=False).indices
        names = table["feature"].to_numpy()
        return {name: names[places[name]].tolist() for name in self.table["module"].unique()}

    def correlations(
        self, module: str | None = None, top: int | None = _MEMBERS
    ) -> dict[Hashable, pd.DataFrame]:
        """Return each group's correlations among a module's members, from the input as it is now.

        With two matrices, the rows are `data`'s members and the columns are `other`'s. The default
        is the best module. Of each matrix, only the `top` most changed members are given.
        """
        top = None if top is None else whole_number("top", top, 2, "None or ")
        first, second, matrices = self._correlations(module, top)
        labels = [pd.Index(x["feature"]) for x in (first, second)]
        names = self._study.design.names
        return {name: pd.DataFrame(r, *labels) for name, r in zip(names, matrices, strict=True)}

    def edges(self, module: str | None = None, top: int | None = 1000) -> pd.DataFrame:
        """Return the `top` pairs of a module's members whose correlation changed most.

        The columns are ``feature_a, feature_b, r_1, r_2``, their range as ``change``, and
        ``stronger_in``, the group with the largest ``|r|``. No pair has a test of its own. Unless
        `top` is None or larger, they are sought among the 1,000 most changed members.
        """
        top = None if top is None else whole_number("top", top, 1, "None or ")
        first, second, matrices = self._correlations(module, top and max(top, _MEMBERS))
        change = np.ptp(matrices, axis=0)
        listed = ~np.isnan(change)
        a, b = np.nonzero(np.triu(listed, 1) if self._study.other is None else listed)
        order = np.argsort(-change[a, b], kind="stable")[:top]
        a, b = a[order], b[order]
        names = pd.Index(self._study.design.names, tupleize_cols=False)
        table = {
            "feature_a": first["feature"].to_numpy()[a],
            "feature_b": second["feature"].to_numpy()[b],
            **{f"r_{group}": r for group, r in enumerate(matrices[:, a, b], 1)},
            "change": change[a, b],
            "stronger_in": names.take(np.abs(matrices[:, a, b]).argmax(axis=0)),
        }
        return self._repeats.restore(pd.DataFrame(table))

    def members_of(self, module: str | None = None) -> pd.DataFrame:
        """Return one module's rows of `membership`, with distinct names. By default, the best's."""
        if self.contrasts:
            raise InputError("This result has several comparisons. Choose one with part().")
        if module is None and len(self.table):
            module = self.table["module"].iloc[0]
        table = self.distinct.membership
        own = table[table["module"].isin([module])]
        if own.empty:
            raise InputError(f"There is no module {module!r}, only {some_of(self.members)}.")
        return own

    def _correlations(
        self, module: str | None, top: int | None
    ) -> tuple[pd.DataFrame, pd.DataFrame, Floats]:
        """A module's members in each layer, and their (groups, first, second) correlations."""
        own = self.members_of(module)
        study, measure = for_correlation(self._checked_study(), self._measure)
        layers = [own] if study.other is None else [own[own["matrix"] == x] for x in _MATRICES]
        layers = [layer.iloc[:top] for layer in layers]
        homes = [(study.matrix, 0), (study.other or study.matrix, len(study.matrix.features))]
        numbers = [
            matrix.features.get_indexer(pd.Index(layer["feature"])) + offset
            for layer, (matrix, offset) in zip(layers, homes, strict=False)
        ]
        n_pairs = len(layers[0]) * len(layers[-1])
        needs = _BYTES_PER_PAIR * n_pairs * len(study.design.names)
        check_fits(needs, f"A table of {n_pairs:,} correlations", "Set a smaller top.")
        needed = np.sort(np.concatenate(numbers))
        options = replace(self._options.without_cluster, progress=False)
        with open_runtime(options, study.matrix.source) as runtime:
            pool = pool_samples(study, measure, options.seed, runtime, needed)
            correlations = Correlations.of(pool, runtime.backend)
        rows = [pd.Index(pool.features).get_indexer(pd.Index(x)) for x in numbers]
        if min(x.min() for x in rows) < 0:
            raise InputError("The input has changed since the analysis. Run it again.")
        return layers[0], layers[-1], correlations.between(rows[0], rows[-1])

    def _part(self, contrast: Contrast) -> Self:
        names = "table", "membership", "features", "skipped"
        own: dict[str, Any] = {name: rows_of(getattr(self, name), contrast) for name in names}
        shared = self._fields_of(contrast)
        if self._study.reference is None:  # A subset may lack a group, and its part numbers anew.
            every = self._study.design.names
            kept = [f"r_{every.index(name) + 1}" for name in shared["_study"].design.names]
            lacking = own["table"].filter(regex=r"^r_\d").columns.drop(kept)
            renamed = {name: f"r_{group}" for group, name in enumerate(kept, 1)}
            own["table"] = own["table"].drop(columns=lacking).rename(columns=renamed)
        n_significant = int((own["table"]["qvalue"] <= self.alpha).sum())
        return replace(self, **own, **shared, n_significant=n_significant)

    def _headline(self) -> list[str]:
        arguments, level = self.record["arguments"], f"at q <= {self.alpha:g}"
        n_rewired = int((self.features["qvalue"] <= self.alpha).sum())
        modules = counted(self.n_significant, "module")
        if arguments["sets"] is not None:
            modules = f"{self.n_significant:,} of {counted(len(self.table), 'set')}"
        features = f"{n_rewired:,} of {counted(len(self.features), 'feature')}"
        return [
            f"Differential modules ({arguments['correlation']})",
            f"{modules} and {features} rewired {level}.",
        ]
