"""Keep features with one name apart through an analysis, and restore their names afterwards."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable
from itertools import product
from typing import Any

import pandas as pd

_FEATURE_COLUMNS = ["feature", "feature_a", "feature_b"]


class Repeats:
    """The aliases of some matrices' repeated features: ``TP53 [2]`` and the like."""

    def __init__(self, indexes: Iterable["pd.Index[Any]"] = ()) -> None:
        self._indexes = list(indexes)
        self._name_of: dict[Hashable, Hashable] = {}
        self._occurrence_of: dict[Hashable, int] = {}
        self._aliases: dict[Hashable, dict[Hashable, None]] = defaultdict(dict)

    def __bool__(self) -> bool:
        return bool(self._name_of)

    @property
    def features(self) -> set[Any]:
        """Every name, as it was given."""
        return {name for index in self._indexes for name in index.tolist()}

    def distinct(self, names: "pd.Index[Any]") -> "pd.Index[Any]":
        """Give each repeated name of one of the matrices its alias."""
        if names.is_unique:
            return names
        seen: Counter[Hashable] = Counter()
        aliases, taken = names.tolist(), self.features
        for row in names.duplicated(keep=False).nonzero()[0]:
            name = aliases[row]
            seen[name] += 1
            alias = f"{name} [{seen[name]}]"
            while alias in taken:
                alias += "'"
            aliases[row], self._aliases[name][alias] = alias, None
            self._name_of[alias], self._occurrence_of[alias] = name, seen[name]
        return pd.Index(aliases, name=names.name, tupleize_cols=False)

    def name_of(self, alias: Hashable) -> Hashable:
        """The name that the user gave."""
        return self._name_of.get(alias, alias)

    def rows_named(self, name: Hashable) -> list[Hashable]:
        """The aliases of a repeated name, or else the name itself."""
        return list(self._aliases.get(name, [name]))

    def restore(self, table: pd.DataFrame) -> pd.DataFrame:
        """Put the names back, and add a column that says which row of that name each one is."""
        changes: dict[str, Any] = {}
        for column in table.columns.intersection(_FEATURE_COLUMNS) if self else ():
            aliases = table[column].astype(object)
            repeated = aliases.isin(self._name_of)
            changes[column] = aliases.mask(repeated, aliases[repeated].map(self._name_of))
            occurrence = aliases.map(self._occurrence_of).fillna(1).astype(int)
            changes[column.replace("feature", "occurrence")] = occurrence
        return table.assign(**changes) if changes else table

    def pairs(self, pairs: list[Any]) -> list[Any]:
        """A repeated name in a list of pairs or features stands for all of its rows."""
        if not isinstance(pairs[0], tuple | list):
            return [alias for name in pairs for alias in self.rows_named(name)]
        return [both for pair in pairs for both in product(*map(self.rows_named, pair))]

    def gene_map(self, genes: "pd.Series[str] | None") -> "pd.Series[str] | None":
        """Each row of a repeated name has that name's genes."""
        if not self:
            return genes
        given = ((name, name) for name in self.features) if genes is None else genes.items()
        pairs = [(alias, gene) for name, gene in given for alias in self.rows_named(name)]
        return pd.Series([gene for _, gene in pairs], [alias for alias, _ in pairs])
