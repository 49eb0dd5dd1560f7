"""Run a screen, and gather its columns with no copy to spare."""

import math
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gpudiff._core.driver import Run
from gpudiff._core.fdr import benjamini_hochberg
from gpudiff._core.memory import check_fits
from gpudiff._core.notes import Wording
from gpudiff._core.runtime import Runtime
from gpudiff.expression.long_table import categorical
from gpudiff.expression.screen.choice import testable_groups
from gpudiff.expression.screen.plan import Screen
from gpudiff.expression.screen.schedule import Schedule, Tally, called, finish
from gpudiff.expression.screen.stints import cut
from gpudiff.expression.screen.survey import NOTES, Columns, survey
from gpudiff.expression.screen.tails import estimate_pvalues
from gpudiff.expression.tables import COLUMNS, DOMINATED, SOURCES, Settings
from gpudiff.expression.tail import with_far_tails
from gpudiff.study.contrasts import Contrast, Family
from gpudiff.study.design import REST

_MANY_TESTS = 2**22
"""Past this, the columns that need no precision are kept in 32 bits."""
_ROUGH = {"null_median", "location", "spread", "shape", "n_1", "n_2", "detected_1", "detected_2"}
_BYTES_PER_TEST = 140  # The table, and the few columns more that sorting it takes.
_TYPICAL_PERMUTATIONS = 256  # Of a test in the sequential survey, with room to spare.

_UNTESTED = Wording("untested_rows", "Left out {n:#test} of a feature in a group: {reason}.")
_DOMINATED = Wording(
    "dominated_rows",
    "In {n:#test}, one extreme value makes up most of the null and can hide a difference. Their "
    "notes say so. Logs of skewed values, or a rank statistic such as cvm, would help.",
)
_FEW_PERMUTATIONS = Wording(
    "few_permutations_for_rows",
    "There were only {count:#permutation}, so the table cannot reach alpha = {alpha:g} unless "
    "{needed:,} tests share the smallest p-value. No call does not mean no difference: more "
    "permutations are needed.",
)


def run_screen(family: Family, settings: Settings, run: Run) -> pd.DataFrame | None:
    """Test a family's groups. The table has a ``group`` column, and each group's own q-values."""
    study, groups = family.study, testable_groups(family, run)
    if len(groups) == 0:
        return None
    screen = Screen.plan(study, groups, settings.statistic, settings.seed)
    shape = len(study.matrix.features), len(groups)
    n_tests = screen.n_tests
    advice = "Test fewer features, or choose some groups with compare."
    check_fits(_BYTES_PER_TEST * n_tests, f"A table of {n_tests:,} tests", advice)
    schedule = Schedule(settings.permutations, settings.alpha, _tests_in_run(run) or n_tests)
    found = run.runtime.within_memory(lambda: _test(screen, schedule, run.runtime))
    run.note(Contrast(family.subset), *_limitations(found, schedule))

    names = categorical(np.arange(shape[1]), [study.design.names[group] for group in groups])
    columns: dict[str, Any] = found | {
        "group": categorical(np.tile(names.codes, shape[0]), names.categories),
        "feature": categorical(np.arange(shape[0]), study.matrix.features).repeat(shape[1]),
        "qvalue": np.apply_along_axis(
            benjamini_hochberg, 0, found["pvalue"].reshape(shape)
        ).ravel(),
        "note": categorical(found["note"], NOTES),
        "pvalue_from": categorical(found["pvalue_from"], SOURCES.categories),
    }
    return pd.DataFrame({x: columns[x] for x in ["group", *COLUMNS] if x in columns}, copy=False)


def _tests_in_run(run: Run) -> int | None:
    """The most tests that all the subsets have, if there are subsets."""
    study = run.study
    if study.subsets is None:
        return None
    labels, n_groups = study.design.labels, len(study.design.names)
    present = study.subsets.codes.astype(np.intp) * n_groups + labels
    tested = present if study.reference == REST else present[labels > 0]
    return len(np.unique(tested)) * len(study.matrix.features)


def _test(screen: Screen, schedule: Schedule, runtime: Runtime) -> Columns:
    n_groups, capacity = len(screen.groups), runtime.workers.capacity
    effort = _TYPICAL_PERMUTATIONS if schedule.fixed is None else schedule.fixed
    steps = screen.stored * screen.pool_shares.sum() * effort
    blocks = cut(
        np.maximum(screen.reading(capacity, np.arange(len(steps))), steps / capacity.steps)
    )
    spans = [slice(block.start * n_groups, block.stop * n_groups) for block in blocks]
    tasks = (
        (tests, screen.carry(np.arange(block.start, block.stop)), schedule)
        for block, tests in zip(blocks, spans, strict=True)
    )
    columns: Columns = {}
    still_open = []
    parts = runtime.map(survey, screen.shared, tasks, "Scoring features", len(blocks))
    for tests, part in zip(spans, parts, strict=True):
        exceedances, permutations = part.pop("exceedances"), part["permutations"]
        first, enough, *_ = schedule.precision
        ended = (exceedances == enough) & (permutations > first)
        tally = Tally(np.arange(tests.start, tests.stop), exceedances, permutations, ended)
        still_open.append(tally.still_open(schedule))
        for name, values in (part | {"pvalue": tally.pvalues()}).items():
            if name not in columns:
                columns[name] = np.empty(spans[-1].stop, _dtype(name, values, schedule.n_tests))
            columns[name][tests] = values
    n_tested = np.count_nonzero(columns["permutations"].reshape(-1, n_groups), axis=0)
    finish(screen, schedule, runtime, tally := Tally.joined(still_open), n_tested)
    pvalues = tally.pvalues()
    columns["pvalue"][tally.tests], estimated = with_far_tails(
        lambda which: estimate_pvalues(screen, tally.tests[which], runtime),
        pvalues,
        tally.exceedances,
        tally.permutations,
        called(pvalues, schedule.alpha / max(1, n_tested.sum())),
    )
    columns["permutations"][tally.tests] = tally.permutations
    columns["pvalue_from"] = -np.isnan(columns["pvalue"]).view(np.int8)
    columns["pvalue_from"][tally.tests[estimated]] = SOURCES.categories.get_loc("estimated")
    return columns


def _dtype(name: str, values: NDArray[Any], n_tests: int) -> "np.dtype[Any]":
    narrow = name in _ROUGH and n_tests > _MANY_TESTS
    return np.dtype(f"{values.dtype.kind}4") if narrow else values.dtype


def _limitations(columns: Columns, schedule: Schedule) -> list[str]:
    """Say what was not tested, and when finding nothing says little."""
    counts = {note: np.count_nonzero(columns["note"] == i) for i, note in enumerate(NOTES) if note}
    notes: list[str] = [
        _DOMINATED(n=n) if note == DOMINATED else _UNTESTED(n=n, reason=note)
        for note, n in counts.items()
        if n
    ]
    if count := schedule.fixed:
        pvalues, smallest = columns["pvalue"], 1 / (count + 1)
        needed = math.ceil(smallest * np.count_nonzero(~np.isnan(pvalues)) / schedule.alpha)
        if needed > 1 and not (benjamini_hochberg(pvalues) <= schedule.alpha).any():
            notes.append(_FEW_PERMUTATIONS(count=count, alpha=schedule.alpha, needed=needed))
    return notes
