"""What was compared, in the terms that a page's sentences use."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd

from gpudiff._core.result import Result
from gpudiff.errors import counted
from gpudiff.plots.names import shorten, shorten_all
from gpudiff.plots.parts import level_name
from gpudiff.report.notes import depth_notes, kinds_of
from gpudiff.study.design import REST

_NAME_LETTERS, _TITLE_LETTERS = 80, 30
_GROUPS_IN_TITLE, _MOST_LISTED = 4, 20
_CELLS_PER_UNIT = 20
"""Nobody takes so many bulk samples from each donor."""
_PEOPLE = "donor", "patient", "subject", "individual", "participant"
_UNIT_NOUNS = *_PEOPLE, "animal", "replicate", "culture", "well", "plate"


@dataclass(frozen=True)
class Comparison:
    """Each property is plain text, or a list of it."""

    result: Result

    @property
    def _arguments(self) -> dict[str, Any]:
        return self.result.record["arguments"]

    def column(self, role: str) -> str:
        """The name of the column that gave the groups, strata, unit or `by`, if it had one."""
        return shorten(self.result.record["variables"].get(role, ""), _NAME_LETTERS)

    @property
    def covariates(self) -> list[str]:
        return shorten_all(self.result.record["variables"].get("covariates", []), _NAME_LETTERS)

    @cached_property
    def groups(self) -> list[str]:
        """Codes such as 1 and 2 mean little alone, so they follow their column's name."""
        names = shorten_all(self._arguments["compare"], _NAME_LETTERS)
        coded = all(name.replace(".", "").isdigit() or name in ("True", "False") for name in names)
        return [f"{self.column('groups')} {name}".strip() for name in names] if coded else names

    @property
    def reference(self) -> str | None:
        """What every other group was tested against, in a long table."""
        reference = self._arguments["reference"]
        return None if reference is None else "the rest" if reference == REST else self.groups[0]

    @property
    def sides(self) -> tuple[str, str] | None:
        """What 1 and 2 are in the names of columns, unless that differs from row to row."""
        if self._arguments["trend"]:
            along = self.column("groups") or "the predictor"
            return f"the samples below the mean of {along}", "those above it"
        if self.reference is not None:
            return self.reference, "the row's group"
        return (self.groups[0], self.groups[1]) if len(self.groups) == 2 else None

    @property
    def title(self) -> str:
        column, names = (
            self.column("groups"),
            shorten_all(self._arguments["compare"], _TITLE_LETTERS),
        )
        if self._arguments["trend"]:
            title = f" along {column or 'a trend'}"
        elif (reference := self._arguments["reference"]) is not None:
            against, tested = ("the rest", names) if reference == REST else (names[0], names[1:])
            title = f": {_few(tested, ', ')} against {against}"
        else:
            title = f": {_few(names, ' vs ')}"
        if column and not self._arguments["trend"]:
            title = f" by {column}{title}"
        if self._arguments["by"]:
            title += f", split by {self.column('by') or 'subset'}"
        subset = self.result.record.get("subset")
        return title + (f", in {shorten(subset, _TITLE_LETTERS)}" if subset else "")

    @cached_property
    def sample(self) -> str:
        """What a column of the matrix is. Sparse columns, or many from each donor, are cells."""
        study, units = self.result._study, self._arguments["unit"]
        many = units and len(study.design.labels) >= _CELLS_PER_UNIT * units
        return "cell" if many or study.matrix.sparse else "sample"

    @cached_property
    def unit(self) -> str:
        """What a unit is: what its column's name says, or else the usual thing."""
        column = self.column("unit").casefold()
        named = next((noun for noun in _UNIT_NOUNS if noun in column), None)
        if self.sample == "cell":
            return named or ("sample" if "sample" in column else "donor")
        return named or "replicate"

    @property
    def paired(self) -> bool:
        """Whether some unit has samples in more than one group."""
        units = self.result.record["units"]
        return bool(units) and sum(units.values()) > self._arguments["unit"]

    @property
    def total(self) -> str:
        return self._size(len(self.result._study.design.labels), self._arguments["unit"])

    @property
    def sizes(self) -> list[tuple[str, str]]:
        """Each group with its samples and units, or nothing if there are too many to list."""
        record = self.result.record
        if len(self.groups) > _MOST_LISTED:
            return []
        units = (record["units"] or dict.fromkeys(record["groups"])).values()
        sizes = map(self._size, record["groups"].values(), units)
        return list(zip(self.groups, sizes, strict=True))

    @property
    def size_range(self) -> str:
        """The sizes of groups that are too many to list, but for a reference's."""
        sizes = list(self.result.record["groups"].values())
        reference = ""
        if self._arguments["reference"] not in (None, REST):
            reference = f"{self.groups[0]} ({counted(sizes.pop(0), self.sample)}) and "
        fewest = f"{min(sizes):,} to " if min(sizes) < max(sizes) else ""
        return f"{reference}{len(sizes):,} groups of {fewest}{counted(max(sizes), self.sample)}"

    @property
    def ends(self) -> tuple[str, str]:
        """The lowest and highest levels of a trend."""
        design = self.result._study.design
        places = pd.Series(design.levels)
        low, high = (design.names[int(end)] for end in (places.argmin(), places.argmax()))
        return level_name(low), level_name(high)

    @property
    def subsets(self) -> list[str]:
        names = self._arguments["by"] or []
        return shorten_all(names, _NAME_LETTERS) if len(names) <= _MOST_LISTED else []

    @property
    def normalisation(self) -> list[str]:
        """What the analysis did about sequencing depth."""
        return depth_notes(self.result)

    @property
    def strata(self) -> str:
        """The strata that the user gave. The record counts any bins of depth among them."""
        column, count = self.column("strata"), self._arguments["strata"]
        if any("depth_bins" in kinds_of(note) for note in self.result.notes):
            return column and f"the levels of {column}"
        return f"{counted(count, 'level')} of {column or 'the strata'}" if count else ""

    def correlations(self, row: dict[str, Any]) -> list[tuple[str, float]]:
        """Name the groups of a row's ``r_1``, ``r_2`` and so on."""
        names = self.groups
        if self.reference is not None:
            names = [self.reference, names[self._arguments["compare"].index(str(row["group"]))]]
        named = ((name, row[f"r_{number}"]) for number, name in enumerate(names, 1))
        return [(name, r) for name, r in named if pd.notna(r)]

    def _size(self, samples: int, units: int | None) -> str:
        return counted(samples, self.sample) + (
            f" from {counted(units, self.unit)}" if units else ""
        )


def _few(names: list[str], joint: str) -> str:
    return joint.join(names) if len(names) <= _GROUPS_IN_TITLE else f"{len(names):,} groups"
