"""The one driver above the analyses: open the input, run each contrast, and join the parts."""

import time
from collections.abc import Hashable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, ClassVar, Generic, TypeVar

import numpy as np
import pandas as pd

from gpudiff._core.notes import Wording
from gpudiff._core.options import RunOptions
from gpudiff._core.result import Result, make_record
from gpudiff._core.runtime import Runtime, open_runtime
from gpudiff.errors import InputError
from gpudiff.preparation.depth import allow_for_depth
from gpudiff.study import Inputs, Study, open_study
from gpudiff.study.contrasts import Contrast, Family, families
from gpudiff.study.kept import Checksums, only_compared

Part = TypeVar("Part")
Joined = TypeVar("Joined", bound=Result)

_UNTESTED = Wording("untested_contrast", "Did not test {contrast}: {cause}")
_WITHIN = Wording("within_contrast", "In {contrast}: {note}")
_NOTHING_TESTED = Wording("nothing_tested", "Nothing could be tested. In {contrast}: {cause}")
_NOTES_LISTED = 10


@dataclass
class Run:
    """One call of an analysis: what it works on, and the account that it keeps."""

    analysis: str
    study: Study
    """Every subset and group."""
    options: RunOptions
    runtime: Runtime
    started: float
    arguments: dict[str, Any]
    """For the record. An analysis adds its own."""
    families: dict[Hashable, Family] = field(default_factory=dict)
    """Each subset's samples, as they were tested."""
    untested: dict[Contrast, str] = field(default_factory=dict)
    _notes: dict[Contrast, list[str]] = field(default_factory=dict)

    def note(self, contrast: Contrast, *notes: str) -> None:
        """Keep notes about one contrast, or about the whole run if that is `Contrast()`."""
        self._notes.setdefault(contrast, []).extend(notes)

    @contextmanager
    def attempt(self, contrast: Contrast) -> Iterator[None]:
        """Go on to the next contrast if this one cannot be tested, unless it is the only one."""
        try:
            yield
        except InputError as error:
            if contrast == Contrast():
                raise
            self.untested[contrast] = error.args[0]

    def shared_fields(self) -> dict[str, Any]:
        """The fields that every `Result` has, but for its table and count. Call this last."""
        family = self.families.get(None)
        study = self.study if family is None else family.study
        study, kept = only_compared(study, self.families, storing=False)
        matrices = {"matrix": study.matrix} | ({"other": study.other} if study.other else {})
        seconds = time.perf_counter() - self.started
        device = self.runtime.workers.device
        record = make_record(self.analysis, study, self.options, device, seconds, **self.arguments)
        if self.untested:
            record["untested"] = {str(contrast): x for contrast, x in self.untested.items()}
        return {
            "record": record,
            "notes": [*study.notes, *self._listed_notes()],
            "_study": study,
            "_options": replace(self.options, may_leave_cluster=True),
            "_families": kept,
            "_checksums": {name: Checksums.of(matrix) for name, matrix in matrices.items()},
        }

    def _listed_notes(self) -> list[str]:
        """A screen has thousands of contrasts, so a note that several share is given once."""
        holders: dict[str, list[Contrast]] = {}
        for contrast, notes in self._notes.items():
            for note in notes:
                holders.setdefault(note, []).append(contrast)
        whole = [note for note, held in holders.items() if held == [Contrast()]]
        untested = [_UNTESTED(contrast=str(key), cause=x) for key, x in self.untested.items()]
        by_kind: dict[str | None, list[str]] = {}
        for note, held in holders.items():
            if held != [Contrast()]:
                within = _WITHIN(contrast=_name_some(held), note=note)
                by_kind.setdefault(getattr(note, "kind", None), []).append(within)
        ending = "more notes of this sort, on other comparisons, are not shown."
        return [
            *whole,
            *_first_few(untested, "more were not tested: the record's untested lists them."),
            *(note for notes in by_kind.values() for note in _first_few(notes, ending)),
        ]


class Analysis(Generic[Part, Joined]):
    """What the driver runs. An instance holds its checked settings."""

    name: ClassVar[str]
    min_group_size: ClassVar[int] = 2

    def run(self, study: Study, contrast: Contrast, run: Run) -> Part:
        """Test one contrast."""
        raise NotImplementedError

    def run_family(self, family: Family, run: Run) -> dict[Contrast, Part]:
        """Test one subset's contrasts. Override this where they can share their work."""
        parts = {}
        for contrast in family.contrasts:
            with run.attempt(contrast):
                test = partial(self.run, family.study_of(contrast), contrast, run)
                parts[contrast] = run.runtime.within_memory(test)
        return parts

    def join(self, parts: dict[Contrast, Part], run: Run) -> Joined:
        """Make the result. With no `by` or `reference`, the one part's key is `Contrast()`."""
        raise NotImplementedError


def drive(analysis: Analysis[Part, Joined], inputs: Inputs, options: RunOptions) -> Joined:
    """Run an analysis on the user's arguments."""
    started = time.perf_counter()
    study = open_study(inputs, analysis.min_group_size)
    arguments = {"layer": inputs.layer, "counts": inputs.counts, "check_depth": inputs.check_depth}
    parts: dict[Contrast, Part] = {}
    with open_runtime(options, study.matrix.source) as runtime:
        run = Run(analysis.name, study, options, runtime, started, arguments)
        for family in families(study, analysis.min_group_size):
            with run.attempt(subset := Contrast(family.subset)):
                family.check()
                adjust = partial(allow_for_depth, family.study, inputs, analysis.name, runtime)
                adjusted, notes = runtime.within_memory(adjust)
                run.note(subset, *notes)
                run.families[family.subset] = family = replace(family, study=adjusted)
                parts |= analysis.run_family(family, run)
        if not parts:
            contrast, cause = next(iter(run.untested.items()))
            raise InputError(_NOTHING_TESTED(contrast=str(contrast), cause=cause))
        return analysis.join(parts, run).with_given_names(study.repeats)


def long_table(tables: Mapping[Contrast, pd.DataFrame]) -> pd.DataFrame:
    """Stack the contrasts' tables, behind `subset` and `group` columns where those apply."""
    table = pd.concat(tables.values(), ignore_index=True)
    lengths = [len(part) for part in tables.values()]
    for column in reversed(Contrast._fields):
        names = pd.Index([getattr(key, column) for key in tables], tupleize_cols=False)
        if names[0] is not None:
            codes, levels = pd.factorize(names)
            codes = np.repeat(codes.astype(np.int32), lengths)
            dtype = pd.CategoricalDtype(pd.Index(levels))
            table.insert(0, column, pd.Series(pd.Categorical.from_codes(codes, dtype=dtype)))
    return table


def rows_of(table: pd.DataFrame, contrast: Contrast) -> pd.DataFrame:
    """Take one contrast's table back out of a long one."""
    named = {column: name for column, name in contrast._asdict().items() if name is not None}
    own = np.logical_and.reduce([table[column].isin([name]) for column, name in named.items()])
    table = table[own].drop(columns=list(named)).reset_index(drop=True)
    # A long table stores its repeated text as categories, and a plain one does not.
    coded = table.select_dtypes("category").columns.intersection(["feature", "note", "pair"])
    return table.assign(**{column: np.asarray(table[column]) for column in coded})


def _name_some(contrasts: list[Contrast]) -> str:
    return str(contrasts[0]) + (f" and {len(contrasts) - 1:,} more" if contrasts[1:] else "")


def _first_few(notes: list[Any], ending: str) -> list[str]:
    more = len(notes) - _NOTES_LISTED
    return notes[:_NOTES_LISTED] + [f"{more:,} {ending}"] * (more > 0)
