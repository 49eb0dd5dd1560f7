"""Parquet, whose columns have their own types."""

from collections.abc import Iterator
from functools import cached_property
from itertools import zip_longest

import pyarrow as pa

from gpudiff._core import memory as limits
from gpudiff.io.parsing import streams
from gpudiff.io.parsing.decimal_marks import Marks
from gpudiff.io.parsing.fields import SAMPLE_SIZE
from gpudiff.io.parsing.grid import Grid
from gpudiff.io.parsing.table import Table

_BYTES_PER_VALUE = 16  # in Arrow, and again in the matrix


class Columns(Grid):
    @cached_property
    def top(self) -> list[list[str]]:
        return [self._table.names]

    def rows(self) -> Iterator[list[str]]:
        return iter(self.top)

    def table_under(self, n_rows: int, names: list[str], shortest: int | None = None) -> Table:
        return self._table

    @cached_property
    def _table(self) -> Table:
        import pyarrow.parquet as pq

        path = self.path
        with (
            streams.reading(path, pa.ArrowException),
            pq.ParquetFile(streams.seekable(path)) as file,
        ):
            fields = file.metadata.num_rows * file.metadata.num_columns
            limits.check_fits(
                _BYTES_PER_VALUE * fields, f"Reading {path} ({fields:,} values)", streams.TOO_LARGE
            )
            piece = file.read()
            # pandas stores its index last.
            index = (piece.schema.pandas_metadata or {}).get("index_columns", [])
            order = sorted(enumerate(piece.column_names), key=lambda column: column[1] not in index)
            columns = [_numbers_or_text(piece[column]) for column, _ in order]
        names = ["" if name.startswith("__index_level_") else name for _, name in order]
        marks = Marks.of_fields([], ",", self.decimal)
        if any(column.type == pa.string() for column in columns[1:]):  # They may spell numbers.
            texts = [x[:SAMPLE_SIZE].to_pylist() * (x.type == pa.string()) for x in columns]
            marks.written = [[x or "" for x in row] for row in zip_longest(*texts)]
        return Table(path, names, [pa.table(columns, names=names)], marks)


def _numbers_or_text(column: pa.ChunkedArray) -> pa.ChunkedArray:
    is_number = pa.types.is_integer(column.type) or column.type in (pa.float32(), pa.float64())
    return column if is_number else column.cast(pa.string())
