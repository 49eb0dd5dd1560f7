"""Notes and errors as data: a kind and its values, which each reader gets in their own words."""

from dataclasses import dataclass
from string import Formatter
from typing import Any, Literal

from gpudiff.errors import counted

Reader = Literal["python", "command", "page"]


@dataclass(frozen=True)
class Wording:
    """One kind of note or error. Call it with its values to make a `Note`.

    The texts are format strings, in which ``{n:#sample}`` gives "1 sample" or "2 samples". A
    reader with no text of their own gets Python's, and an empty text leaves the note out.
    """

    kind: str
    python: str
    command: str | None = None
    page: str | None = None

    def __call__(self, **values: Any) -> "Note":
        return Note(self, values)


class Note(str):
    """Python's sentence, which still knows its `kind` and `values`. An error can carry one."""

    wording: Wording
    values: dict[str, Any]

    def __new__(cls, wording: Wording, values: dict[str, Any]) -> "Note":
        note = super().__new__(cls, _Writer("python").format(wording.python, **values))
        note.wording, note.values = wording, values
        return note

    def __reduce__(self) -> tuple[Any, ...]:
        return Note, (self.wording, self.values)

    @property
    def kind(self) -> str:
        return self.wording.kind


def worded(message: object, reader: Reader) -> str:
    """Word a note or an error for a reader. A plain sentence is the same for all."""
    if isinstance(message, Exception) and len(message.args) == 1:
        message = message.args[0]
    if not isinstance(message, Note):
        return str(message)
    text = getattr(message.wording, reader)
    return _Writer(reader).format(
        message.wording.python if text is None else text, **message.values
    )


class _Writer(Formatter):
    def __init__(self, reader: Reader) -> None:
        self._reader = reader

    def format_field(self, value: Any, format_spec: str) -> str:
        if isinstance(value, Note):
            return worded(value, self._reader)
        if format_spec.startswith("#"):
            return counted(value, format_spec[1:])
        return format(value, format_spec)
