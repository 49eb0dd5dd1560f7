"""A file's fields under its header, before anything is known of what they stand for."""

import dataclasses
import re
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from gpudiff.errors import InputError, counted, some_of
from gpudiff.io.hints import refusal
from gpudiff.io.parsing.decimal_marks import Marks, look_like_numbers
from gpudiff.io.parsing.declared import Declared
from gpudiff.io.parsing.fields import NUMBER

_BATCH_VALUES, _FEWEST_BATCH_ROWS = 1 << 19, 256  # A batch is transposed within the CPU's cache.
_CHUNKS_JOINED = 256  # at a time, since an Arrow array of text is limited to 2 GiB


@dataclass
class Table:
    """Columns go by position, since headers repeat.

    The rows lie in ``pieces``. In each, a column is numeric if it was parsed so, and else text.
    """

    path: Path
    names: list[str]
    pieces: list[pa.Table]
    marks: Marks = dataclasses.field(default_factory=Marks)
    notes: list[str] = dataclasses.field(default_factory=list)
    declared: Declared = dataclasses.field(default_factory=Declared)
    left_out: list[str] = dataclasses.field(default_factory=list)

    def __post_init__(self) -> None:
        self.pieces = [_without_blank_rows(piece) for piece in self.pieces]
        if not len(self):
            raise InputError(f"{self.path} has no rows under its header. Save it again.")
        kept = [
            column
            for column, name in enumerate(self.names)
            if name.strip() or not all(_blank(piece[column]).all() for piece in self.pieces)
        ]
        if len(kept) < len(self.names):
            self.names = [self.names[column] for column in kept]
            self.pieces = [piece.select(kept) for piece in self.pieces]
            rows = self.marks.written
            self.marks.written = [[row[c] for c in kept if c < len(row)] for row in rows]

    @classmethod
    def of_columns(cls, path: Path, names: Sequence[str], columns: Sequence[Sequence[str]]) -> Self:
        arrays = [pa.array(column, pa.string()) for column in columns]
        return cls(path, list(names), [pa.table(arrays, names=list(names))])

    @classmethod
    def of_rows(
        cls,
        path: Path,
        names: list[str],
        rows: list[list[str]],
        delimiter: str,
        decimal: str | None,
    ) -> Self:
        """Rows of text, which may stop before their last empty fields."""
        rows = [(row + [""] * len(names))[: len(names)] for row in rows]
        marks = Marks.of_rows(rows, delimiter, decimal)
        marks.written += rows
        arrays = [pa.array(fields, pa.string()) for fields in zip(*rows, strict=True)]
        return cls(path, names, [pa.table(arrays, names=names)] if rows else [], marks)

    def __len__(self) -> int:
        return sum(piece.num_rows for piece in self.pieces)

    def text(self, column: int) -> list[str]:
        """A column's fields as written."""
        parts = (piece[column].cast(pa.string()).fill_null("") for piece in self.pieces)
        return [field for part in parts for field in part.to_numpy()]

    def row(self, row: int) -> list[str]:
        """A row's fields as written."""
        for piece in self.pieces:
            if row < piece.num_rows:
                break
            row -= piece.num_rows
        return [column[row].cast(pa.string()).as_py() or "" for column in piece.columns]

    def codes(self, column: int) -> tuple[NDArray[np.intp], list[str]]:
        """Each row's place among a column's distinct names, and those, trimmed, as they appear."""
        parts = [piece[column].cast(pa.string()).fill_null("") for piece in self.pieces]
        fields = pa.chunked_array([chunk for part in parts for chunk in part.chunks], pa.string())
        fields = pc.utf8_trim_whitespace(fields)
        distinct = fields.unique()
        return pc.index_in(fields, distinct).to_numpy().astype(np.intp), distinct.to_pylist()

    def columns_matching(self, pattern: re.Pattern[str]) -> list[int]:
        return [column for column, name in enumerate(self.names) if pattern.fullmatch(name)]

    def column(self, *names: str) -> int | None:
        """The first of these columns that the table has."""
        return next((self.names.index(name) for name in names if name in self.names), None)

    def rows_matching(self, columns: Sequence[int], pattern: str) -> NDArray[np.intp]:
        """The rows with text that matches, in any of these columns."""
        found = np.zeros(len(self), dtype=bool)
        for piece, start, _, text in self._split(columns):
            if text:
                matches = pc.match_substring_regex(_end_to_end(piece, text), pattern)
                found[start : start + piece.num_rows] = _by_column(matches, len(text)).any(axis=0)
        return np.flatnonzero(found)

    def note_left_out(self, noun: str, names: Sequence[str], reason: str) -> None:
        self.left_out += names
        if names:
            self.notes.append(
                f"Left out {counted(len(names), noun)} of {self.path.name} ({reason}): "
                f"{some_of(dict.fromkeys(names), 8)}."
            )

    def leave_out(self, rows: NDArray[np.intp], naming: int, reason: str) -> None:
        """Drop some rows and say so, by their names in the column ``naming``."""
        if len(rows):
            codes, names = self.codes(naming)
            self.note_left_out("row", [names[code] for code in codes[rows]], reason)
            self.drop_rows(rows)

    def drop_rows(self, rows: Sequence[int] | NDArray[np.intp]) -> None:
        keep = np.ones(len(self), dtype=bool)
        keep[np.asarray(rows, np.intp)] = False
        masks = np.split(keep, np.cumsum([piece.num_rows for piece in self.pieces])[:-1])
        self.pieces = [
            piece if mask.all() else piece.filter(mask)
            for piece, mask in zip(self.pieces, masks, strict=True)
        ]

    def census(self, columns: Sequence[int]) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
        """For each column, whether it holds any number, and whether it holds any word."""
        numbers, words = np.zeros((2, len(columns)), dtype=bool)
        for piece, _, parsed, unparsed in self._split(columns):
            numbers[parsed] = True
            if unparsed:
                # A long table's text repeats, so each distinct field is looked at once.
                coded = _end_to_end(piece, unparsed).dictionary_encode().combine_chunks()
                matches = look_like_numbers(coded.dictionary).take(coded.indices)
                for found, fields in ((numbers, matches), (words, pc.invert(matches))):
                    found[unparsed] |= _by_column(fields, len(unparsed)).any(axis=1)
        return numbers, words

    def numbers(self, columns: Sequence[int], row_names: Sequence[str]) -> NDArray[np.float64]:
        """The columns as a rows x columns array. A word is an error, at the row so named."""
        values = np.empty((len(self), len(columns)))

        def fill(piece: pa.Table, start: int, parsed: list[int], unparsed: list[int]) -> None:
            rows = values[start : start + piece.num_rows]
            if unparsed:
                fields = self.marks.for_arrow(_end_to_end(piece, unparsed))
                try:
                    flat = fields.cast(pa.float64()).to_numpy()
                except pa.ArrowInvalid:
                    first = pc.index(pc.match_substring_regex(fields, NUMBER), False).as_py()
                    position, row = divmod(first, piece.num_rows)
                    column = columns[unparsed[position]]
                    raise self._not_a_number(start + row, column, row_names) from None
                rows[:, _as_slice(unparsed)] = flat.reshape(len(unparsed), -1).T
            batch_rows = max(_FEWEST_BATCH_ROWS, _BATCH_VALUES // len(columns))
            for batch in piece.select(parsed).to_batches(batch_rows) if parsed else ():
                block = batch.to_tensor(null_to_nan=True, row_major=False).to_numpy()
                rows[: len(block), _as_slice(parsed)] = block
                rows = rows[len(block) :]

        with ThreadPoolExecutor(pa.cpu_count()) as pool:
            list(pool.map(lambda part: fill(*part), self._split(columns)))
        if (field := self.marks.doubtful(columns, values)) is not None:
            mark = self.marks.decimal
            raise refusal(
                f"{self.path}: in numbers such as {field!r}, {mark!r} could mark decimals or "
                "thousands.",
                f"Give the decimal mark with {{decimal}}: {mark!r} for decimals, or "
                f"{'.,'.replace(mark, '')!r} for thousands.",
            )
        return values

    def _split(
        self, columns: Sequence[int]
    ) -> Iterator[tuple[pa.Table, int, list[int], list[int]]]:
        """Yield each piece's chosen columns, its first row, and which are numeric and text."""
        start, schema, string = 0, pa.schema([]), pa.string()
        for whole in filter(len, self.pieces):
            piece = whole.select(columns)
            if start == 0 or not piece.schema.equals(schema):  # Listing its types is slow.
                schema = piece.schema
                is_text = np.array([kind == string for kind in schema.types], dtype=bool)
            yield piece, start, np.flatnonzero(~is_text).tolist(), np.flatnonzero(is_text).tolist()
            start += piece.num_rows

    def _not_a_number(self, row: int, column: int, row_names: Sequence[str]) -> InputError:
        field = self.text(column)[row]
        place = f"row {some_of([row_names[row]])}, column {self.names[column]!r}"
        fix = "Correct it, write NA if it is missing, or leave it out with {ignore}."
        if look_like_numbers(pa.chunked_array([[field]]))[0].as_py():
            fix = "If it has thousands separators, give the decimal mark with {decimal}."
        return refusal(f"{self.path}, {place}: {some_of([field])} is not a number.", fix)


def _end_to_end(piece: pa.Table, columns: list[int]) -> pa.ChunkedArray:
    """The columns as one, so that a wide table costs no more calls than a tall one."""
    chunks = [chunk for column in columns for chunk in piece[column].chunks]
    starts = range(0, len(chunks), _CHUNKS_JOINED)
    return pa.chunked_array([pa.concat_arrays(chunks[i : i + _CHUNKS_JOINED]) for i in starts])


def _by_column(flags: pa.ChunkedArray, n_columns: int) -> NDArray[np.bool_]:
    return np.asarray(flags.fill_null(False)).reshape(n_columns, -1)


def _as_slice(positions: list[int]) -> slice | list[int]:
    """NumPy copies to a slice several times faster."""
    is_run = positions[-1] - positions[0] == len(positions) - 1
    return slice(positions[0], positions[-1] + 1) if is_run else positions


def _blank(column: pa.ChunkedArray) -> NDArray[np.bool_]:
    """Dashes count as blank, so that a rule under the header is not a row."""
    if column.type == pa.string():
        return np.asarray(pc.equal(pc.utf8_trim(column, " \t\r\n\xa0-"), "").fill_null(True))
    return np.asarray(column.is_null())


def _without_blank_rows(piece: pa.Table) -> pa.Table:
    blank = np.ones(piece.num_rows, dtype=bool)
    for column in range(piece.num_columns):
        blank &= _blank(piece[column])
        if not blank.any():
            return piece
    return piece.filter(~blank)
