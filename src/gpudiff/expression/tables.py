"""From a study to its tables: one for two groups, or an overall one and one for each pair."""

from collections.abc import Hashable
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd

from gpudiff._core.fdr import benjamini_hochberg, median_qvalues
from gpudiff._core.runtime import Runtime
from gpudiff.errors import InputError
from gpudiff.expression import shares
from gpudiff.expression.blocks import NOTES, Scan
from gpudiff.expression.sequential import Schedule, run_tests
from gpudiff.study import Study

COLUMNS = [
    "feature",
    "score",
    "pvalue",
    "qvalue",
    "null_median",
    "permutations",
    *shares.COLUMNS,
    "note",
]
Pairwise = dict[tuple[Hashable, Hashable], pd.DataFrame]
_ENUMERATE_UP_TO = 20_000


@dataclass(frozen=True)
class Settings:
    """The checked arguments that decide a table."""

    statistic: str
    bin_width: float | None
    permutations: int | None
    fdr: str
    alpha: float
    seed: int

    @property
    def schedule(self) -> Schedule:
        if self.fdr == "bh":
            return Schedule(self.permutations, 100, self.alpha)
        count = 1000 if self.permutations is None else self.permutations
        return Schedule(count, count, self.alpha)

    def scan(self, study: Study) -> Scan:
        limit = _ENUMERATE_UP_TO if self.schedule.fixed is None else self.schedule.fixed
        return Scan.plan(study, self.statistic, self.bin_width, self.seed, limit)


def make_tables(scan: Scan, settings: Settings, runtime: Runtime) -> tuple[pd.DataFrame, Pairwise]:
    """Return the overall and pairwise tables, with features in the input's order."""
    table = run_tests(scan, settings.schedule, runtime)
    table["note"] = np.array(NOTES, dtype=object)[table["note"]]
    table["feature"] = scan.study.matrix.features
    pairwise: Pairwise = {}
    if scan.slots.n_groups > 2:
        names = scan.study.design.names
        for pair in combinations(range(len(names)), 2):
            pairwise[names[pair[0]], names[pair[1]]] = _pair_table(scan, pair, settings, runtime)
        _describe_leading_pairs(table, pairwise)
    if settings.fdr == "bh" or settings.permutations == 0:
        table["qvalue"] = benjamini_hochberg(table["pvalue"].to_numpy())
    else:
        step = settings.bin_width / 1000 if settings.bin_width and scan.statistic == "emd" else None
        scores, medians = table["score"].to_numpy(), table["null_median"].to_numpy()
        table["qvalue"] = median_qvalues(scores, medians, step)
    return table[COLUMNS + ["pair"] * bool(pairwise)], pairwise


def best_first(table: pd.DataFrame, scan: Scan) -> pd.DataFrame:
    """Sort by p-value, then by score over null median. Untested features come last."""
    strength = table["score"]
    # Among a handful of donors, the null median is itself mostly the effect.
    few_units = scan.study.design.units is not None and table["permutations"].max() < 100
    if table["permutations"].any() and not few_units:
        strength = strength / table["null_median"]
    return table.take(np.lexsort((-strength, table["pvalue"]))).reset_index(drop=True)


def _pair_table(
    scan: Scan, pair: tuple[int, int], settings: Settings, runtime: Runtime
) -> pd.DataFrame:
    study = scan.study
    study = study.select(np.flatnonzero(np.isin(study.design.labels, pair)), pair)
    try:
        pair_scan = settings.scan(study)
    except InputError as error:
        # Two groups that share no stratum can each still be compared with a third.
        table = pd.DataFrame(np.nan, range(len(study.matrix.features)), COLUMNS)
        return table.assign(feature=study.matrix.features, permutations=0, note=str(error))
    return make_tables(pair_scan, settings, runtime)[0]


def _describe_leading_pairs(table: pd.DataFrame, pairwise: Pairwise) -> None:
    """Give each tested feature the score and shares of its highest-scoring pair of groups."""
    leading = np.argmax([pair["score"].fillna(-1) for pair in pairwise.values()], axis=0)
    tested = table["note"] == ""
    for column in "score", *shares.COLUMNS:
        values = np.array([pair[column] for pair in pairwise.values()])
        table[column] = np.where(tested, values[leading, np.arange(len(table))], np.nan)
    names = np.array([f"{first} vs {second}" for first, second in pairwise], dtype=object)
    table["pair"] = np.where(tested, names[leading], "")
