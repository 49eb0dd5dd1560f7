"""Name the modules and features of every contrast, and give them q-values."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from gpudiff._core.driver import long_table
from gpudiff._core.fdr import benjamini_hochberg
from gpudiff.modules.pipeline import Outcome, feature_names
from gpudiff.modules.significance import search_qvalues
from gpudiff.study import Study
from gpudiff.study.contrasts import Contrast
from gpudiff.study.matrix import Indices


@dataclass(frozen=True)
class Tables:
    """Turns a run's outcomes into the tables that a user reads."""

    study: Study
    parts: Mapping[Contrast, Outcome]
    groups: Mapping[Contrast, list[int]]
    """The number in ``r_1``, ``r_2``, ... of each of a contrast's groups."""
    searched: bool

    @cached_property
    def _names(self) -> dict[Contrast, list[str]]:
        """Found modules are numbered through the whole table, best first."""
        listed = [(key, x) for key, part in self.parts.items() for x in part.modules]
        order = sorted(range(len(listed)), key=lambda i: (listed[i][1].pvalue, -listed[i][1].score))
        names: dict[Contrast, list[str]] = {key: [] for key in self.parts}
        for (key, module), place in zip(listed, np.argsort(order), strict=True):
            names[key].append(f"M{place + 1}" if module.name is None else module.name)
        return names

    def modules(self) -> pd.DataFrame:
        """One row for each module, best first."""
        tables = {}
        for key, part in self.parts.items():
            means = np.reshape([x.correlations for x in part.modules], (-1, len(self.groups[key])))
            columns: dict[str, Any] = {
                "module": pd.Series(self._names[key], dtype=object),
                "size": np.array([len(x.features) for x in part.modules], dtype=int),
                **{f"r_{group}": r for group, r in zip(self.groups[key], means.T, strict=True)},
            }
            for name in "score", "pvalue", "relative_change":
                columns[name] = np.array([getattr(x, name) for x in part.modules], dtype=float)
            tables[key] = pd.DataFrame(columns)
        table = self._ranked(tables, self.searched)
        leading = [x for x in (*Contrast._fields, "module", "size") if x in table]
        leading += [f"r_{group}" for group in sorted(set().union(*self.groups.values()))]
        return table[[*leading, *table.columns.drop(leading)]]

    def features(self) -> pd.DataFrame:
        """One row for each tested feature, best first."""

        def own(part: Outcome) -> pd.DataFrame:
            columns = {str(name): x.to_numpy() for name, x in part.features.items()}
            return self._of_features(part.features.index.to_numpy(), **columns)

        return self._ranked({key: own(part) for key, part in self.parts.items()}, searched=False)

    def membership(self) -> pd.DataFrame:
        """One row for each member of each module."""

        def own(key: Contrast) -> pd.DataFrame:
            modules, none = self.parts[key].modules, np.zeros(0, dtype=np.intp)
            signs = np.concatenate([none, *(x.signs for x in modules)]).astype(int)
            changes = np.concatenate([none, *(x.changes for x in modules)]).astype(float)
            numbers = np.concatenate([none, *(x.features for x in modules)])
            table = self._of_features(numbers, sign=signs, change=changes)
            names = pd.Series(self._names[key], dtype=object)
            table.insert(0, "module", names.repeat([len(x.features) for x in modules]).to_numpy())
            return table

        return self._stacked(own)

    def skipped(self) -> pd.DataFrame:
        """The features that could not be tested, with the reason."""

        def own(key: Contrast) -> pd.DataFrame:
            skipped = self.parts[key].skipped
            reasons = np.array(list(skipped.values()), dtype=object)
            return self._of_features(np.array(list(skipped), dtype=np.intp), reason=reasons)

        return self._stacked(own)

    def _stacked(self, table_of: Callable[[Contrast], pd.DataFrame]) -> pd.DataFrame:
        return long_table({key: table_of(key) for key in self.parts})

    def _ranked(self, tables: dict[Contrast, pd.DataFrame], searched: bool) -> pd.DataFrame:
        """Stack the tables, put their q-values after the p-values, and sort them."""
        table = long_table(tables)
        pvalues = [own["pvalue"].to_numpy() for own in tables.values()]
        place = table.columns.to_list().index("pvalue") + 1
        if Contrast() not in tables:
            within = pvalues if searched else [*map(benjamini_hochberg, pvalues)]
            table.insert(place, "qvalue_within", np.concatenate(within))
        overall = (
            search_qvalues(pvalues) if searched else benjamini_hochberg(np.concatenate(pvalues))
        )
        table.insert(place, "qvalue", overall)
        return table.sort_values(["pvalue", "score"], ascending=[True, False], ignore_index=True)

    def _of_features(self, numbers: Indices, **columns: Any) -> pd.DataFrame:
        table = pd.DataFrame({"feature": feature_names(self.study).take(numbers), **columns})
        if self.study.other is not None:
            table["matrix"] = np.where(numbers < len(self.study.matrix.features), "data", "other")
        return table
