"""Decimal and thousands marks. Where 2.100 could be 2.1 or 2100, the user must say which."""

import dataclasses
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from gpudiff.io.parsing.fields import MISSING_VALUES, NUMBER, SAMPLE_SIZE, is_number

_GROUPED = r"^[-+]?[1-9][0-9]{0,2}([.,' \x{a0}\x{202f}][0-9]{3})+([.,][0-9]*)?$"
_EITHER = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_SMALL_WHOLE = re.compile(r"[-+]?\d{1,3}")


@dataclass
class Marks:
    decimal: str = "."
    is_stated: bool = False
    """Whether the user gave the decimal mark. Only then may other marks group thousands."""
    is_unusual: bool = False
    """Whether it is a comma in a file whose delimiter does not call for one."""
    written: list[Sequence[str]] = dataclasses.field(default_factory=list)
    """Some rows as the file spells them, since a parsed 2.100 is just 2.1."""

    @classmethod
    def of_fields(cls, fields: Iterable[str], delimiter: str, stated: str | None) -> "Marks":
        """The decimal mark is the one that more of these fields hold."""
        if stated is not None:
            return cls(stated, is_stated=True)
        numbers = "".join(filter(is_number, fields)) if delimiter != "," else ""
        decimal = max(".,", key=numbers.count)
        return cls(decimal, is_unusual=decimal == "," and delimiter != ";")

    @classmethod
    def of_rows(
        cls, rows: Sequence[Sequence[object]], delimiter: str, stated: str | None
    ) -> "Marks":
        """As `of_fields`, from the text in a corner of a table, less its column of names."""
        corner = (x for row in rows[:SAMPLE_SIZE] for x in row[1:SAMPLE_SIZE] if isinstance(x, str))
        return cls.of_fields(corner, delimiter, stated)

    def settles(self, field: str) -> bool:
        """Whether a field is a number whose mark cannot group thousands, such as 0.5."""
        return self.decimal in field and is_number(field) and not _EITHER.fullmatch(field.strip())

    def doubtful(self, columns: Sequence[int], values: NDArray[np.float64]) -> str | None:
        """A number such as 2.100, if all the marked ones are like it, and others are like 950."""
        if self.is_stated or not any(self.decimal in "".join(row) for row in self.written):
            return None
        example, has_whole = None, False
        for row in self.written:
            for field in (row[column].strip() for column in columns if column < len(row)):
                if self.decimal not in field:
                    has_whole = has_whole or bool(_SMALL_WHOLE.fullmatch(field))
                elif _EITHER.fullmatch(field):
                    example = example or field
                elif is_number(field):
                    return None
        if example is None or not (has_whole or self.is_unusual):
            return None
        # The rows above are a sample, and any other value may settle it.
        fractional = np.abs(values[np.isfinite(values) & (values != np.round(values))])
        settling = (fractional < 1) | (fractional > 1000) | (fractional != fractional.round(3))
        return None if settling.any() else example

    def for_arrow(self, fields: pa.ChunkedArray) -> pa.ChunkedArray:
        """Spell fields as Arrow reads numbers, with null for a missing value."""
        fields = _tidied(fields)
        if self.is_stated:
            group = "[" + ".,".replace(self.decimal, "") + r"' \x{a0}\x{202f}]"
            grouped = f"^[-+]?[1-9][0-9]{{0,2}}({group}[0-9]{{3}})+([{self.decimal}][0-9]*)?$"
            plain = pc.replace_substring_regex(fields, group, "")
            fields = pc.if_else(pc.match_substring_regex(fields, grouped), plain, fields)
        if self.decimal == ",":
            # Beside decimal commas, a point must not pass as a decimal mark.
            fields = pc.replace_substring(pc.replace_substring(fields, ".", "_"), ",", ".")
        return fields


def look_like_numbers(fields: pa.ChunkedArray) -> pa.ChunkedArray:
    """Whether each field is a number with marks of any kind, or null if it is missing."""
    return pc.match_substring_regex(_tidied(fields), NUMBER.replace(r"\.", "[.,]") + "|" + _GROUPED)


def _tidied(fields: pa.ChunkedArray) -> pa.ChunkedArray:
    fields = pc.utf8_trim_whitespace(fields)
    missing = pc.is_in(fields, pa.array(list(MISSING_VALUES)))
    return pc.replace_substring(pc.if_else(missing, None, fields), "\N{MINUS SIGN}", "-")
