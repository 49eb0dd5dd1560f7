"""Work out a text table's delimiter, header and width from its first lines."""

import csv
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from gpudiff.errors import InputError
from gpudiff.io.parsing import streams
from gpudiff.io.parsing.fields import SAMPLE_SIZE, is_row_counter, is_word
from gpudiff.io.parsing.header import COMMENT_MARKS
from gpudiff.io.vocabulary import is_feature_id

_PADDING = '\ufeff\t\r\n ,;"'
_TITLE_LINES = 6  # that may stand above a header, unmarked
_SAMPLE_BYTES = 1 << 17  # A few lines of a wide table show its shape.
_MOST_COMMENTS, _MOST_COMMENT_BYTES = 100_000, 1 << 28  # GEO's platforms list all their samples.


@dataclass
class Layout:
    delimiter: str
    names: list[str]
    offset: int  # bytes before the first row
    first_rows: list[list[str]]
    notes: list[str] = field(default_factory=list)
    shortest_row: int | None = None  # where rows may leave out their last empty fields
    last_line: bytes | None = None  # where a format marks the end of its table


def split(line: str, delimiter: str) -> list[str]:
    line = line.removeprefix("\ufeff").rstrip("\r\n")
    if '"' not in line:
        return line.split(delimiter)
    csv.field_size_limit(streams.LONGEST_LINE)
    return next(csv.reader([line], delimiter=delimiter))


def filled_lines(path: Path, start: int = 0) -> Iterator[tuple[str, int]]:
    """Each line that is not blank, from a byte onward, with the offset of its end."""
    offset = 0
    for line in streams.lines(path):
        offset += len(line.encode())
        if offset > start and line.strip(_PADDING):
            yield line, offset


def first_lines(path: Path, start: int = 0) -> list[tuple[str, int]]:
    """The comments at the top and enough lines after them to show the table's shape."""
    head: list[tuple[str, int]] = []
    n_plain = plain_bytes = 0
    for line, offset in filled_lines(path, start):
        head.append((line, offset))
        if not line.lstrip(_PADDING).startswith(COMMENT_MARKS):
            n_plain += 1
            plain_bytes += len(line)
        is_enough = n_plain >= (SAMPLE_SIZE if plain_bytes < _SAMPLE_BYTES else _TITLE_LINES)
        if is_enough or len(head) > _MOST_COMMENTS or offset > _MOST_COMMENT_BYTES:
            break
    if not head and not start:
        raise InputError(f"{path} is empty. Download or save it again.")
    return head


def _commonest_width(rows: list[list[str]]) -> int:
    """Of equally common widths, the first seen wins."""
    return Counter(map(len, rows)).most_common(1)[0][0]


def find_delimiter(lines: list[str]) -> str:
    """The delimiter that splits the most lines alike. Unquoted, spaces are the last resort."""
    plain = [line for line in lines if not line.startswith(COMMENT_MARKS)] or lines

    def agreement(delimiter: str) -> int:
        rows = [row for line in plain if len(row := split(line, delimiter)) > 1]
        if 2 * len(rows) < len(plain) - _TITLE_LINES or not rows:
            return 0
        width = _commonest_width(rows[::-1])
        return sum(len(row) in (width, width - 1) for row in rows)

    best = max("\t;, " if '" "' in "".join(plain[:1]) else "\t;,", key=agreement)
    if not agreement(best):
        return " " if 2 * agreement(" ") > len(plain) else best
    # Names and numbers may hold commas and semicolons, but then the header has none.
    is_spaced = best != "\t" and best not in plain[0] and agreement(" ") == len(plain)
    return " " if is_spaced else best


def declared_at(
    path: Path, delimiter: str, names: list[str], offset: int, shortest: int | None = None
) -> Layout:
    """The layout of a table whose format says where it starts, and what its columns are."""
    body = [split(line, delimiter) for line, _ in first_lines(path, offset)]
    if shortest is not None:
        body = [row + [""] * (len(names) - len(row)) for row in body]
        return Layout(delimiter, names, offset, body, shortest_row=shortest)
    width = _commonest_width([names, *body])
    if not any(names[width:]):  # Rows and header may differ in their trailing delimiters.
        names = (names + [""] * width)[:width]
    return Layout(delimiter, names, offset, [row for row in body if len(row) == len(names)])


def fit_header(
    path: Path, delimiter: str, names: list[str], offset: int, body: list[list[str]]
) -> Layout:
    """The layout of a plain table, whose header may be a name short or end in delimiters."""
    if all(name.startswith(" ") for name in names[1:]):
        names = [name.removeprefix(" ") for name in names]
    width = _commonest_width([names, *body] if len(body) > 1 else body or [names])
    body = [row for row in body if len(row) == width]
    notes = []
    if width != len(names):
        used = max(_trimmed_width(row) for row in body)
        names = names[: _trimmed_width(names)]
        # Under "gene", names with only numbers after them show that a sample's name is lacking.
        has_two_names = any(is_word(row[1]) for row in body) or is_row_counter([x[0] for x in body])
        if len(names) == used - 1 and (has_two_names or not is_feature_id(names[0])):
            names = ["", *names]
            notes.append(
                f"{path.name}: the header is one name short, as R writes it, so {names[1]!r} "
                "heads the second column."
            )
        if not used <= len(names) <= width:
            raise InputError(
                f"{path}: the header has {len(names)} names, but the rows have {width} fields. "
                "Give each column one name."
            )
        names += [""] * (width - len(names))
    return Layout(delimiter, names, offset, body, notes)


def _trimmed_width(row: list[str]) -> int:
    return next(i + 1 for i in reversed(range(len(row))) if row[i].strip())
