"""From a study to its tables: one for two groups, or an overall one and one for each pair."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gpudiff._core.fdr import benjamini_hochberg, median_qvalues
from gpudiff._core.runtime import Runtime
from gpudiff.errors import InputError
from gpudiff.expression.blocks import UNTESTED
from gpudiff.expression.description import DIFFERENCE_COLUMNS, SIDE_COLUMNS
from gpudiff.expression.pooled import pooled_test, uses_pooled_null
from gpudiff.expression.scan import Scan
from gpudiff.expression.sequential import Schedule, run_tests
from gpudiff.expression.statistics import STATISTICS
from gpudiff.study import Study

COLUMNS = [
    *("feature", "score", "pvalue", "qvalue", "null_median", "permutations"),
    *(*DIFFERENCE_COLUMNS, "note", "pair", "pvalue_from", *SIDE_COLUMNS),
]
SOURCES = pd.CategoricalDtype(["counted", "estimated", "pooled"])
DOMINATED = "one extreme value makes up most of its null"
ENUMERATE_UP_TO = 20_000
"""Covers 8 against 8, and costs about what a true feature's random permutations would."""
_MEDIAN_OVER = 100  # The permutations that give `null_median`, as in the R package.
_MEDIAN_FDR_PERMUTATIONS = 1000  # That estimate rests on the medians alone, so they get more.
_THRESHOLDS_PER_BIN = 1000  # The R package's grid of thresholds.


class Pairwise(dict[tuple[Hashable, Hashable], pd.DataFrame]):
    """Each pair of groups' table. Asked for the other way round, it describes them that way."""

    def __missing__(self, pair: tuple[Hashable, Hashable]) -> pd.DataFrame:
        if pair not in self:
            raise KeyError(pair)
        table = self[pair[1], pair[0]]
        swapped = dict(
            zip(SIDE_COLUMNS, np.reshape(SIDE_COLUMNS, (-1, 2))[:, ::-1].flat, strict=True)
        )
        reverse = table.rename(columns=swapped)[table.columns]
        return reverse.assign(mean_difference=-table["mean_difference"])

    def __contains__(self, pair: object) -> bool:
        has = super().__contains__
        return has(pair) or (isinstance(pair, tuple) and has(pair[::-1]))


@dataclass(frozen=True)
class Settings:
    """The checked arguments that decide a table."""

    statistic: str
    bin_width: float | None
    permutations: int | None
    fdr: str
    alpha: float
    seed: int
    null: str

    @property
    def schedule(self) -> Schedule:
        if self.fdr == "bh":
            return Schedule(self.permutations, _MEDIAN_OVER, self.alpha)
        count = _MEDIAN_FDR_PERMUTATIONS if self.permutations is None else self.permutations
        return Schedule(count, count, self.alpha)

    def scan(self, study: Study) -> Scan:
        limit = ENUMERATE_UP_TO if self.schedule.fixed is None else self.schedule.fixed
        scan = Scan.plan(study, self.statistic, self.bin_width, self.seed, limit)
        if self.fdr == "median" or self.permutations == 0:
            return scan
        by_ranks = not STATISTICS[self.statistic].in_data_units
        return replace(scan, pooled=uses_pooled_null(self.null, study, scan.model, by_ranks))


def run_null(scan: Scan, settings: Settings, runtime: Runtime) -> pd.DataFrame:
    """Run the scan's null. A pooled one adds the `ratio` that it tests."""
    if not scan.pooled:
        return run_tests(scan, settings.schedule, runtime)
    count = min(settings.permutations or _MEDIAN_OVER, _MEDIAN_OVER)
    describing = replace(scan, enumerate_up_to=count, by_unit=False)
    table = run_tests(describing, Schedule(count, _MEDIAN_OVER, settings.alpha), runtime)
    if len(tested := np.flatnonzero(table["untested"] == 0)):
        found = pooled_test(scan.study, scan.seed, runtime, settings.permutations, tested)
        # Units can all have the same summary, though their cells differ.
        table[found.columns] = found.fillna({"pvalue": 1.0}).reindex(table.index)
        table["permutations"] = table["permutations"].fillna(0).astype(np.int64)
    return table.assign(dominated=False)


def make_tables(scan: Scan, settings: Settings, runtime: Runtime) -> tuple[pd.DataFrame, Pairwise]:
    """Return the overall and pairwise tables in the input's order, for `best_first` to finish."""
    table = run_null(scan, settings, runtime)
    notes = np.array([*UNTESTED, DOMINATED], dtype=object)
    table["note"] = notes[np.where(table["untested"], table["untested"], -1 * table["dominated"])]
    table["feature"] = scan.study.matrix.features
    sources = np.where(table["pvalue"].isna(), -1, 2 if scan.pooled else table["estimated"])
    table["pvalue_from"] = pd.Categorical.from_codes(sources, dtype=SOURCES)
    pairwise = Pairwise()
    if scan.model.predictor is None:
        names = scan.study.design.names
        for pair in combinations(range(len(names)), 2):
            pairwise[names[pair[0]], names[pair[1]]] = _pair_table(scan, pair, settings, runtime)
        _describe_leading_pairs(table, pairwise, scan)
    if settings.fdr == "bh" or settings.permutations == 0:
        table["qvalue"] = benjamini_hochberg(table["pvalue"].to_numpy())
    else:
        step = (
            settings.bin_width / _THRESHOLDS_PER_BIN
            if settings.bin_width and scan.statistic == "emd"
            else None
        )
        scores, medians = table["score"].to_numpy(), table["null_median"].to_numpy()
        table["qvalue"] = median_qvalues(scores, medians, step)
    return table[[column for column in (*COLUMNS, "ratio") if column in table]], pairwise


def best_first(table: pd.DataFrame, scan: Scan) -> pd.DataFrame:
    """Sort by p-value, then by score over null median, or by the pooled null's ratio."""
    strength = table["score"]
    # Among a handful of donors, the null median is itself mostly the effect.
    few_units = scan.study.design.units is not None and table["permutations"].max() < _MEDIAN_OVER
    if table["permutations"].any() and not few_units:
        strength = strength / table["null_median"]
    if "ratio" in table:
        strength, table = table["ratio"], table.drop(columns="ratio")
    return table.take(np.lexsort((-strength, table["pvalue"]))).reset_index(drop=True)


def _pair_table(
    scan: Scan, pair: tuple[int, int], settings: Settings, runtime: Runtime
) -> pd.DataFrame:
    study = scan.study.of_groups(pair)
    try:
        pair_scan = settings.scan(study)
    except InputError as error:
        # Two groups that share no stratum can each still be compared with a third.
        table = pd.DataFrame(np.nan, range(len(study.matrix.features)), COLUMNS).drop(
            columns="pair"
        )
        return table.assign(feature=study.matrix.features, permutations=0, note=str(error))
    return make_tables(pair_scan, settings, runtime)[0]


def _describe_leading_pairs(table: pd.DataFrame, pairwise: Pairwise, scan: Scan) -> None:
    """Describe each tested feature by the pair of groups that differs most surely."""

    def by_pair(column: str) -> NDArray[np.float64]:
        return np.array([pair[column] for pair in pairwise.values()], dtype=np.float64)

    pairs = np.array([*combinations(range(len(scan.study.design.names)), 2)])
    highest = np.sort(scan.model.slots.drawn[scan.model.groups[table["leading"]]], axis=1)
    other = (pairs[:, None, :] != highest).any(axis=2)
    leading = np.lexsort((other, by_pair("pvalue"), by_pair("qvalue")), axis=0)[0]
    tested = table["untested"] == 0
    for column in *DIFFERENCE_COLUMNS, *SIDE_COLUMNS:
        table[column] = np.where(tested, by_pair(column)[leading, np.arange(len(table))], np.nan)
    table[["n_1", "n_2"]] = table[["n_1", "n_2"]].fillna(0).astype(np.int64)
    # The score stays EMDomics' own: the largest of any pair, whatever its size.
    table["score"] = np.where(tested, np.fmax.reduce(by_pair("score")), np.nan)
    names = np.array([f"{first} vs {second}" for first, second in pairwise], dtype=object)
    table["pair"] = np.where(tested, names[leading], "")
