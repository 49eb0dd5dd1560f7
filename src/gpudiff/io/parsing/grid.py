"""A text file, worksheet or Parquet file as rows of fields, for a format to make sense of."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path

from gpudiff.io.parsing import streams
from gpudiff.io.parsing.delimited import read_delimited
from gpudiff.io.parsing.header import find_header, n_filled
from gpudiff.io.parsing.table import Table
from gpudiff.io.parsing.text_layout import (
    Layout,
    declared_at,
    filled_lines,
    find_delimiter,
    first_lines,
    fit_header,
    split,
)


@dataclass
class Grid:
    """``expected`` column names help to find the header, and are kept as text."""

    path: Path
    expected: Collection[str] = ()
    all_text: bool = False
    decimal: str | None = None

    @cached_property
    def top(self) -> list[list[str]]:
        """The first of `rows`."""
        raise NotImplementedError

    @cached_property
    def delimiter(self) -> str:
        return "\t"

    @cached_property
    def header_at(self) -> int:
        return find_header(self.top, self.expected)

    @property
    def header(self) -> list[str]:
        return self.top[self.header_at]

    def rows(self) -> Iterator[list[str]]:
        """Every row that is not blank."""
        raise NotImplementedError

    def table(self) -> Table:
        """The table under the header."""
        return self.table_under(self.header_at + 1, self.header)

    def table_under(self, n_rows: int, names: list[str], shortest: int | None = None) -> Table:
        """The table after the first rows. Its own may stop after ``shortest`` fields."""
        raise NotImplementedError

    def table_of(self, names: list[str], rows: list[list[str]]) -> Table:
        """A table of rows that a format has picked out."""
        return Table.of_rows(self.path, names, rows, self.delimiter, self.decimal)


class TextGrid(Grid):
    @cached_property
    def _head(self) -> list[tuple[str, int]]:
        return first_lines(self.path)

    @cached_property
    def delimiter(self) -> str:
        return find_delimiter([line for line, _ in self._head])

    @cached_property
    def top(self) -> list[list[str]]:
        return [split(line, self.delimiter) for line, _ in self._head]

    def rows(self) -> Iterator[list[str]]:
        return (split(line, self.delimiter) for line, _ in filled_lines(self.path))

    def table(self) -> Table:
        body = [row for row in self.top[self.header_at + 1 :] if n_filled(row)]
        offset = self._head[self.header_at][1]
        return self.read(fit_header(self.path, self.delimiter, self.header, offset, body))

    def table_under(self, n_rows: int, names: list[str], shortest: int | None = None) -> Table:
        ends = (end for _, end in filled_lines(self.path))
        if (offset := next(islice(ends, n_rows - 1, None), None)) is None:
            raise streams.cut_short(self.path, "it ends above its table")
        return self.read(declared_at(self.path, self.delimiter, names, offset, shortest))

    def read(self, found: Layout) -> Table:
        return read_delimited(self.path, found, self.expected, self.all_text, self.decimal)
