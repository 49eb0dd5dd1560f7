"""What the user has said of a matrix. A hint is obeyed or refused, never ignored."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from string import Formatter

from gpudiff._core.notes import Note, Wording
from gpudiff.errors import InputError, check_choice
from gpudiff.io.name_matching import positions_of

_OPTION = Wording("option", "{keyword}=", command="--{flag}")


def advice(finding: str, fix: str) -> Note:
    """A message whose ``fix`` names options: {id_column} is ``id_column=`` or ``--id-column``."""
    keywords = (keyword for _, keyword, _, _ in Formatter().parse(fix) if keyword)
    options = {key: _OPTION(keyword=key, flag=key.replace("_", "-")) for key in keywords}
    return Wording("reading", "{finding} " + fix)(finding=finding, **options)


def refusal(fault: str, fix: str) -> InputError:
    return InputError(advice(fault, fix))


@dataclass(frozen=True)
class Hints:
    variables: Sequence[str] = ()
    """The sheet's columns that will be used, starting with the groups'."""
    named: Sequence[str] = ()
    """The groups that the user has named."""
    compared: Sequence[str] = ()
    """The groups that will be used, or empty for all."""
    samples_in: str | None = None
    id_column: str | None = None
    feature_column: str | None = None
    feature_range: Sequence[str] | None = None
    values: str | None = None
    modality: str | None = None
    decimal: str | None = None
    ignore: Sequence[str] = ()
    worksheet: str | None = None

    def __post_init__(self) -> None:
        if self.samples_in is not None:
            check_choice("samples_in", self.samples_in, ("rows", "columns"))
        if self.decimal is not None:
            check_choice("decimal", self.decimal, (".", ","))
        if (span := self.feature_range) is not None and (isinstance(span, str) or len(span) != 2):
            raise InputError("feature_range must be two names: the first feature and the last.")
        if isinstance(self.ignore, str):
            raise InputError(f"ignore must be a list of names, such as [{self.ignore!r}].")

    def ignored(self, names: Sequence[str]) -> set[int]:
        """Which of these the user asked to leave out."""
        return {position for name in self.ignore for position in positions_of(name, names)}

    def refuse(self, path: Path, reason: str, *keywords: str) -> None:
        """Stop if any of these hints was given, since this file has no use for it."""
        for keyword in keywords:
            if getattr(self, keyword) not in (None, (), []):
                raise refusal(
                    f"{path}: {reason},", f"so {{{keyword}}} does not apply. Leave it out."
                )

    def side(self, path: Path, declared: str | None) -> str | None:
        """Where the samples lie, if the format or the user has said."""
        if declared is not None and self.samples_in != declared:
            self.refuse(path, f"its samples are in {declared}", "samples_in")
        return declared or self.samples_in
