"""Join a sample sheet to a matrix by name."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from gpudiff.errors import InputError, counted, some_of
from gpudiff.io import vocabulary
from gpudiff.io.hints import Hints, refusal
from gpudiff.io.labels.variables import is_used
from gpudiff.io.name_matching import Matching, find_column, match_names, tidy
from gpudiff.io.parsing.fields import MISSING_LABELS
from gpudiff.io.parsing.table import Table

_MOST_LABELS = 3  # in a column that is taken for labels, however often they repeat


@dataclass
class Join:
    """How a matrix's names match a sheet's ID column."""

    sheet: Table
    column: int
    matching: Matching
    rival: int | None = None  # another column that could name the samples, but differently

    def __len__(self) -> int:
        return len(self.matching.pairs)

    @property
    def by_number(self) -> bool:
        """Numbers can match by chance: a sample 7, the gene with Entrez ID 7, a sheet's row 7."""
        return all(id_.strip().isdigit() for id_ in self.matching.pairs.values())

    def rows(self, path: Path, names: Sequence[str], hints: Hints) -> list[int]:
        """The sheet's first row for each of the names in ``path``, or -1. Doubt is an error."""
        sheet, pairs = self.sheet, self.matching.pairs
        if self.rival is not None:
            raise refusal(
                f"{sheet.path}: both {sheet.names[self.column]!r} and {sheet.names[self.rival]!r} "
                f"could hold the sample names of {path}.",
                "Choose one with {id_column}.",
            )
        if self.matching.doubtful:
            raise InputError(
                f"The names {some_of(self.matching.doubtful)} in {path} and {sheet.path} match in "
                "more than one way. Spell each sample's name the same in both."
            )
        ids = sheet.text(self.column)
        row_of = dict(zip(reversed(ids), reversed(range(len(ids))), strict=True))
        if len(row_of) < len(ids):
            self._check_repeats_agree(ids, hints)
        return [row_of[pairs[name]] if name in pairs else -1 for name in names]

    def spare(self, rows: Sequence[int], hints: Hints) -> set[int]:
        """Of the sheet's rows, those that come more than once and will not be compared."""
        repeated = [row for row, count in Counter(rows).items() if count > 1 and row >= 0]
        labels = self._variable(hints.variables[0]) if repeated else []
        return {row for row in repeated if not is_used(labels[row], hints)}

    def contradicts(self, other: "Join") -> bool:
        """Whether a join on another column would give some sample another row."""
        ours, theirs = self.matching.pairs, other.matching.pairs
        rows = set(zip(self.sheet.text(self.column), self.sheet.text(other.column), strict=True))
        return any((id_, theirs[x]) not in rows for x, id_ in ours.items() if x in theirs)

    def notes(self, path: Path) -> list[str]:
        sheet, pairs = self.sheet, self.matching.pairs
        notes = []
        if changed := [pair for pair in pairs.items() if pair[0] != pair[1]]:
            ours, theirs = changed[0]
            notes.append(
                f"Matched {counted(len(changed), 'sample name')} spelled differently in "
                f"{path.name} and {sheet.path.name}, such as {ours!r} to {theirs!r}."
            )
        matched, ids = set(pairs.values()), sheet.text(self.column)
        absent = [name for name in ids if name not in matched]
        if len(ids) - len(absent) > len(matched):
            notes.append(f"{sheet.path.name} lists some samples more than once. Each counts once.")
        if absent:
            notes.append(
                f"Left out {counted(len(absent), 'row')} of {sheet.path.name} with no sample in "
                f"{path.name}: {some_of(absent)}."
            )
        return notes

    def _variable(self, name: str) -> list[str]:
        return self.sheet.text(find_column(self.sheet.path, name, self.sheet.names))

    def _check_repeats_agree(self, ids: list[str], hints: Hints) -> None:
        """A sheet may have a row for each lane or run, so long as a sample's rows say the same."""
        matched = set(self.matching.pairs.values())
        labelled = zip(ids, self._variable(hints.variables[0]), strict=True)
        used = {id_ for id_, label in labelled if id_ in matched and is_used(label, hints)}
        for name in hints.variables:
            said = defaultdict(set)
            for id_, field in zip(ids, self._variable(name), strict=True):
                if id_ in used:
                    said[id_].add(tidy(field))
            for id_, fields in said.items():
                if len(fields) > 1:
                    raise InputError(
                        f"{self.sheet.path}: the sample {id_!r} is repeated, and its rows differ "
                        f"in {name!r} ({some_of(sorted(fields))}). Make them agree, or give "
                        "different samples different names."
                    )


def id_columns(sheet: Table, hints: Hints) -> list[int]:
    """The sheet's columns that could name its samples."""
    if hints.id_column is not None:
        return [find_column(sheet.path, hints.id_column, sheet.names)]
    group = find_column(sheet.path, hints.variables[0], sheet.names)
    if len(sheet.names) == 1:
        raise InputError(f"{sheet.path} has labels but no sample names. Add a column of them.")
    return [column for column in range(len(sheet.names)) if column != group]


def join(sheet: Table, names: Sequence[str], hints: Hints) -> Join:
    """Join on the sheet's column whose values match the most names."""
    columns = {column: sheet.text(column) for column in id_columns(sheet, hints)}
    known = set(names) - {""}
    exact = {column: known.intersection(ids) for column, ids in columns.items()}
    fullest = max(exact.values(), key=len)
    share = len(fullest) / max(1, min(len(known), len(sheet)))
    by_number = all(name.isdigit() for name in fullest)
    joins = []
    for column, ids in columns.items():
        # Loose matching is slow, so it is for columns that could still turn out the best.
        could_win = share < 1 and (exact[column] or (2 * share < 1 and could_name_samples(ids)))
        if could_win or (by_number and vocabulary.is_sample_id(sheet.names[column])):
            joins.append(Join(sheet, column, match_names(names, ids)))
        else:
            joins.append(Join(sheet, column, Matching({n: n for n in names if n in exact[column]})))

    best = max(joins, key=lambda join: (len(join), len(join.matching.doubtful)))
    if best and best.by_number:
        best, rivals = _best_by_number(joins)
    else:
        rivals = [other for other in joins if len(other) == len(best) and _differ(best, other)]
    best.rival = rivals[0].column if rivals else None
    return best


def _best_by_number(joins: list[Join]) -> tuple[Join, list[Join]]:
    """Any column of small numbers matches numbered samples, so its header counts for more."""
    names = joins[0].sheet.names

    def claim(join: Join) -> int:
        name = names[join.column]
        is_named = vocabulary.is_sample_name(name)
        return is_named - (vocabulary.is_row_number(name) or vocabulary.is_sample_property(name))

    most = max(map(len, joins))
    likely = [join for join in joins if 2 * len(join) >= most]
    best = max(likely, key=lambda join: (claim(join), len(join)))
    rivals = [other for other in likely if claim(other) == claim(best) and _differ(best, other)]
    if claim(best) < 0:  # Row numbers match, though another column claims to name the samples.
        rivals += [other for other in joins if vocabulary.is_sample_id(names[other.column])]
    if not vocabulary.is_sample_id(names[best.column]):
        rivals += [other for other in likely if len(other) > len(best)]
    return best, rivals


def _differ(best: Join, other: Join) -> bool:
    others_as_many = (
        len(other) == len(best) and other.matching.pairs.keys() != best.matching.pairs.keys()
    )
    return other is not best and (others_as_many or best.contradicts(other))


def could_name_samples(fields: list[str]) -> bool:
    """Names are mostly distinct or, with a row for each lane, more than any few labels."""
    filled = [field for field in fields if field not in MISSING_LABELS]
    distinct = len(set(filled))
    return distinct > _MOST_LABELS or 2 * distinct >= len(filled)


def no_names_in_common(path: Path, names: str, sheet: Table) -> InputError:
    column = max(range(len(sheet.names)), key=lambda column: len(set(sheet.text(column))))
    return InputError(
        f"{path} and {sheet.path} have no sample names in common. The matrix has {names}; the "
        f"sheet's column {sheet.names[column]!r} has {some_of(sheet.text(column))}. "
        "Give the sheet a column with the matrix's sample names."
    )
