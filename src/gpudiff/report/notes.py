"""A result's notes, as a page lists them and as its methods paragraph takes them up."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from gpudiff._core.notes import Note, worded
from gpudiff._core.result import Result

_DEPTH = {"counts", "count_residuals", "depth_adjusted"}
_TOLD_ELSEWHERE = {"table_is_short", *_DEPTH}
"""A page says what its own table holds, and gives normalisation with the design."""


def listed_notes(result: Result) -> list[str]:
    notes = (note for note in result.notes if _TOLD_ELSEWHERE.isdisjoint(kinds_of(note)))
    return [text for note in notes if (text := worded(note, "page"))]


def kinds_of(note: object) -> tuple[str, ...]:
    """The kind of a note, and of the notes within it."""
    if not isinstance(note, Note):
        return ()
    return note.kind, *(kind for value in note.values.values() for kind in kinds_of(value))


def depth_notes(result: Result) -> list[str]:
    """Word what was done about depth, once for all the comparisons that were treated alike."""
    alike: dict[tuple[object, ...], list[Note]] = defaultdict(list)
    for note in result.notes:
        if isinstance(note, Note) and _DEPTH.intersection(kinds_of(note)):
            inner = note.values["note"] if note.kind == "within_contrast" else note
            alike[inner.wording, kinds_of(inner)].append(inner)
    some = "In some comparisons: " if result.contrasts and len(alike) > 1 else ""
    return [some + worded(_merged(notes), "page") for notes in alike.values()]


@dataclass(frozen=True)
class _Range:
    low: float
    high: float

    def __format__(self, specification: str) -> str:
        return " to ".join(dict.fromkeys(format(x, specification) for x in (self.low, self.high)))


def _merged(values: Sequence[Any]) -> Any:
    """Merge notes value by value. Numbers that differ become a range."""
    first = values[0]
    if isinstance(first, Note):
        return first.wording(**{x: _merged([y.values[x] for y in values]) for x in first.values})
    if isinstance(first, float):
        return _Range(min(values), max(values))
    return " or ".join(dict.fromkeys(values)) if isinstance(first, str) else first
