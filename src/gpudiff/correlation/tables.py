"""Name the pairs, hubs and skipped features."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gpudiff.correlation.models.mixture import KIND_OF_PATTERN, KINDS, PATTERNS
from gpudiff.correlation.null.significance import posterior
from gpudiff.correlation.pairs.passes import Pairs
from gpudiff.correlation.pairs.selection import Rows
from gpudiff.study import Study
from gpudiff.study.matrix import Indices

_COLUMNS = [
    "feature_a",
    "feature_b",
    "r_1",
    "r_2",
    "score",
    "posterior",
    "pattern",
    "kind",
    "qvalue",
]


@dataclass(frozen=True)
class Tables:
    """Turns a run's numbers into the tables that a user reads."""

    study: Study
    pairs: Pairs
    mixture: bool

    @cached_property
    def names(self) -> "pd.Index[Any]":
        """Every feature, through `data` and then `other`."""
        names, other = self.study.matrix.features, self.study.other
        return names if other is None else names.append(other.features)

    def of_pairs(self, rows: Rows) -> pd.DataFrame:
        """Lay out pairs, with their own sample counts where values are missing."""
        aligned = self.pairs.aligned
        columns = _COLUMNS + ["pvalue"] * (not self.mixture) + ["n_1", "n_2"] * aligned.gaps
        if not rows:
            return pd.DataFrame(columns=columns)
        table: dict[str, Any] = {"posterior": np.nan, "pattern": None, "kind": None, **rows}
        table["feature_a"] = self.names.take(aligned.features[rows["a"]])
        table["feature_b"] = self.names.take(aligned.features[rows["b"]])
        if self.mixture:
            table["posterior"] = posterior(rows["score"])
            table["pattern"] = pd.Index(PATTERNS).take(rows["pattern"])
            table["kind"] = pd.Index(KINDS).take(KIND_OF_PATTERN[rows["pattern"]])
        return pd.DataFrame({name: table[name] for name in columns})

    def hubs(self, degrees: NDArray[np.int64]) -> pd.DataFrame:
        """List the features that have a significant pair, the most connected first."""
        totals = degrees.sum(axis=1)
        order = np.argsort(-totals, kind="stable")[: np.count_nonzero(totals)]
        kinds = dict(zip(KINDS, degrees[order].T, strict=True)) if self.mixture else {}
        return self._of_features(self.pairs.aligned.features[order], n_pairs=totals[order], **kinds)

    def skipped(self) -> pd.DataFrame:
        """List the features that could not be tested, with the reason."""
        skipped = self.pairs.aligned.skipped
        reasons = np.array(list(skipped.values()), dtype=object)
        return self._of_features(np.array(list(skipped), dtype=np.intp), reason=reasons)

    def _of_features(self, numbers: Indices, **columns: Any) -> pd.DataFrame:
        table = pd.DataFrame({"feature": self.names.take(numbers), **columns})
        if self.study.other is not None:
            table["matrix"] = np.where(numbers < len(self.study.matrix.features), "data", "other")
        return table
