"""Name the pairs, hubs and skipped features, with groups and features in the user's order."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gpudiff._core.driver import long_table, rows_of
from gpudiff.correlation.models.mixture import (
    KIND_OF_PATTERN,
    KINDS,
    PATTERNS,
    Mixture,
    posterior,
    swap_patterns,
)
from gpudiff.correlation.null.significance import NullCounts
from gpudiff.correlation.pairs.selection import Rows, Verdicts
from gpudiff.study.contrasts import Contrast
from gpudiff.study.matrix import Indices


@dataclass(frozen=True)
class Comparison:
    """One contrast's findings, which it can lay out as the tables that a user reads."""

    verdicts: Verdicts
    null: NullCounts | None
    n_significant_range: tuple[int, int] | None
    names: "pd.Index[Any]"
    """Every feature, through `data` and then `other`."""
    n_in_data: int

    @property
    def n_pairs(self) -> int:
        return int(self.verdicts.observed.counts.sum())

    @property
    def groups(self) -> list[Hashable]:
        """The groups' names, in the user's order."""
        return [self.verdicts.pairs.pool.design.names[group] for group in self.order]

    @property
    def order(self) -> Indices:
        """The pool's number for each of the user's groups."""
        return np.argsort(self.verdicts.pairs.pool.groups)

    @property
    def model(self) -> Mixture | None:
        if not isinstance(method := self.verdicts.method, Mixture):
            return None
        return method.swapped() if self.order[0] else method

    def columns(self, n_groups: int | None = None, gaps: bool = False) -> list[str]:
        """The table's columns. Pairs have their own sample counts where values are missing."""
        pool, mixture = self.verdicts.pairs.pool, isinstance(self.verdicts.method, Mixture)
        r, n = ([f"{x}_{i + 1}" for i in range(n_groups or len(pool.groups))] for x in "rn")
        qvalues = [name for name in self.verdicts.by_bin if name != "score"]
        columns = ["feature_a", "feature_b", *r, "score", "posterior", "pattern", "kind", *qvalues]
        return columns + ["pvalue"] * (not mixture) + n * (gaps or pool.gaps)

    def pairs(self, rows: Rows) -> pd.DataFrame:
        """Lay out some pairs."""
        pool, columns = self.verdicts.pairs.pool, self.columns()
        if not rows:
            return pd.DataFrame(columns=columns)
        table: dict[str, Any] = {"posterior": np.nan, "pattern": None, "kind": None, **rows}
        a, b = pool.features[rows["a"]], pool.features[rows["b"]]
        turned = rows["either_way"] & (a > b)
        table["feature_a"] = self.names.take(np.where(turned, b, a))
        table["feature_b"] = self.names.take(np.where(turned, a, b))
        table |= {f"{x}_{i + 1}": rows[x][:, g] for x in "rn" for i, g in enumerate(self.order)}
        if "pattern" in rows:
            patterns = swap_patterns(rows["pattern"]) if self.order[0] else rows["pattern"]
            table["posterior"] = posterior(rows["score"])
            table["pattern"] = pd.Index(PATTERNS).take(patterns)
            table["kind"] = pd.Index(KINDS).take(KIND_OF_PATTERN[patterns])
        return pd.DataFrame({name: table[name] for name in columns})

    def hubs(self, degrees: NDArray[np.int64]) -> pd.DataFrame:
        """List the features that have a significant pair, the most connected first."""
        totals, mixture = degrees.sum(axis=1), isinstance(self.verdicts.method, Mixture)
        order = np.argsort(-totals, kind="stable")[: np.count_nonzero(totals)]
        kinds = dict(zip(KINDS, degrees[order].T, strict=True)) if mixture else {}
        numbers = self.verdicts.pairs.pool.features[order]
        return self._of_features(numbers, n_pairs=totals[order], **kinds)

    def skipped(self) -> pd.DataFrame:
        """List the features that could not be tested, with the reason."""
        skipped = self.verdicts.pairs.pool.skipped
        reasons = np.array(list(skipped.values()), dtype=object)
        return self._of_features(np.array(list(skipped), dtype=np.intp), reason=reasons)

    def tested(self, hub: Hashable | None) -> Indices:
        """Number the features that were in any tested pair, or in a pair with `hub`."""
        pairs = self.verdicts.pairs
        features, usable = pairs.pool.features, pairs.pool.usable
        marked = usable if hub is None else usable & self.names[features].isin([hub])
        partners = np.concatenate([region.partners(marked) for region in pairs.regions])
        return features[partners[usable[partners]]]

    def _of_features(self, numbers: Indices, **columns: Any) -> pd.DataFrame:
        table = pd.DataFrame({"feature": self.names.take(numbers), **columns})
        if len(self.names) > self.n_in_data:
            table["matrix"] = np.where(numbers < self.n_in_data, "data", "other")
        return table


@dataclass(frozen=True)
class LongLayout:
    """How comparisons' pairs share one long table."""

    groups: list[Hashable] | None
    """All the groups, which number the ``r_`` and ``n_`` columns. None against a reference."""
    gaps: bool

    def joined(self, parts: dict[Contrast, tuple[Comparison, pd.DataFrame]]) -> pd.DataFrame:
        """Stack the comparisons' tables, best first."""
        table = long_table({key: self._widened(*part) for key, part in parts.items()})
        order = ["qvalue", "score"]
        return table.sort_values(order, ascending=[True, False], kind="stable", ignore_index=True)

    def piece(
        self, contrast: Contrast, comparison: Comparison, pairs: pd.DataFrame, like: pd.DataFrame
    ) -> pd.DataFrame:
        """Lay out some of one comparison's pairs as rows of the long table `like`."""
        table = long_table({contrast: self._widened(comparison, pairs)})
        return table.astype({key: like[key].dtype for key in Contrast._fields if key in table})

    def taken_out(
        self, contrast: Contrast, comparison: Comparison, table: pd.DataFrame
    ) -> pd.DataFrame:
        """Undo `joined` for one comparison."""
        own, names = comparison.columns(), self._names(comparison)
        return rows_of(table, contrast)[[names.get(x, x) for x in own]].set_axis(own, axis=1)

    def _names(self, comparison: Comparison) -> dict[str, str]:
        groups = self.groups or comparison.groups
        return {
            f"{x}_{i + 1}": f"{x}_{groups.index(group) + 1}"
            for x in "rn"
            for i, group in enumerate(comparison.groups)
        }

    def _widened(self, comparison: Comparison, table: pd.DataFrame) -> pd.DataFrame:
        """Give a table the columns of all the groups, and the sample counts if any have gaps."""
        sizes = comparison.verdicts.pairs.pool.design.sizes[comparison.order]
        counts = {f"n_{i + 1}": size for i, size in enumerate(sizes) if f"n_{i + 1}" not in table}
        table = table.assign(**counts).rename(columns=self._names(comparison))
        return table.reindex(columns=comparison.columns(len(self.groups or sizes), self.gaps))


def effort(comparisons: list[Comparison], calls: tuple[int, int] | None) -> dict[str, Any]:
    """What the record says of the null: the most work that any comparison took, and its error."""
    nulls = [x.null for x in comparisons if x.null is not None]
    return {
        "permutations": max((null.n_labellings for null in nulls), default=0),
        "passes": round(max((null.passes for null in nulls), default=0), 1),
        "n_significant_range": None if calls is None else list(calls),
    }
