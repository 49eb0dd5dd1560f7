"""Parse TSV and CSV with Arrow, on all cores and a few lines at a time."""

import re
from collections import deque
from collections.abc import Collection, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import IO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from gpudiff._core import memory as limits
from gpudiff.errors import InputError, shortened
from gpudiff.io.name_matching import fold
from gpudiff.io.parsing import streams
from gpudiff.io.parsing.decimal_marks import Marks
from gpudiff.io.parsing.fields import MISSING_VALUES, is_word
from gpudiff.io.parsing.header import COMMENT_MARKS
from gpudiff.io.parsing.table import Table
from gpudiff.io.parsing.text_layout import Layout, split
from gpudiff.io.vocabulary import is_feature_id, is_sample_id

# Each chunk costs time and memory for every column, so it should hold many rows.
_CHUNK_ROWS, _CHUNK_BYTES = 1000, (1 << 21, 1 << 25)
_OPEN_QUOTE = "a quote opens and is not closed. Close it or remove it."
_FIELDS_KEPT = 2000  # of each chunk, while it is unclear what a mark in a number means
_FIELDS_SAMPLED = 5000  # of the first rows, to choose the columns' types
_NAME_COLUMNS = 3  # The first few may hold numbers that are names.
_QUOTES_CHECKED = 50  # text columns, since an unclosed quote is nearly always in a name
_PARSING_OVERHEAD = 1.5  # memory, over the parsed fields' own


def read_delimited(
    path: Path, layout: Layout, expected: Collection[str], all_text: bool, decimal: str | None
) -> Table:
    """Read a text table. Columns that may hold names, such as ``007``, are kept as text."""
    sample = layout.first_rows[: 1 + _FIELDS_SAMPLED // len(layout.names)]
    # A sheet's first column may be its only numeric one; a matrix's may hold names like "1.10".
    fields = [field for row in sample for field in row[0 if all_text else 1 :]]
    marks = Marks.of_fields(fields, layout.delimiter, decimal)
    marks.written += layout.first_rows
    wanted = set(map(fold, expected))
    has_label_row = any(fold(row[0]) in wanted for row in layout.first_rows)
    is_text = [
        all_text
        or has_label_row
        or column < _NAME_COLUMNS
        or fold(name) in wanted
        or is_sample_id(name)
        or is_feature_id(name)
        or any(is_word(row[column]) for row in sample)
        for column, name in enumerate(layout.names)
    ]
    is_counts = not any(marks.decimal in field for row in sample for field in row[_NAME_COLUMNS:])
    parser = _Parser(path, layout.delimiter, is_text, marks.decimal, is_counts)
    # Annotation, such as GC content, stands at the ends and says nothing of the values' marks.
    middle = (row[len(row) // 2] for row in layout.first_rows)
    if not (all_text or marks.is_stated or any(map(marks.settles, middle))):
        parser.written = marks.written
    pieces, is_ended = _parse_rows(path, layout, parser)
    # Some editors end a file so. A download that stopped in its last field looks the same.
    notes = [] if is_ended else [f"{path.name} has no final line end: check that it is complete."]
    return Table(path, layout.names, pieces, marks, layout.notes + notes)


class _Parser:
    """Parses whole lines as counts, which is fastest, or else as floats, or else as text."""

    def __init__(
        self, path: Path, delimiter: str, is_text: list[bool], decimal: str, is_counts: bool
    ) -> None:
        self.path, self.delimiter = path, delimiter
        self.written: list[Sequence[str]] | None = None
        self.either = re.compile(f'[{decimal}][0-9]{{3}}["\r\n{delimiter}]'.encode())
        self.keys = [str(column) for column in range(len(is_text))]
        self.attempts = [
            pa.csv.ConvertOptions(
                column_types={
                    key: pa.string() if text else kind
                    for key, text in zip(self.keys, is_text, strict=True)
                },
                null_values=list(MISSING_VALUES),
                decimal_point=decimal,
            )
            for kind in ([pa.int32(), pa.float64()] if is_counts else [pa.float64()])
        ]

    def __call__(self, chunk: bytes) -> pa.Table:
        whole = pa.csv.ReadOptions(
            column_names=self.keys, block_size=len(chunk) + 1, use_threads=False
        )
        layout = pa.csv.ParseOptions(delimiter=self.delimiter)
        for types in self.attempts:
            with suppress(pa.ArrowInvalid):
                piece = pa.csv.read_csv(pa.py_buffer(chunk), whole, layout, types)
                break
        else:
            piece = self._as_text(chunk, whole)
        if b'"' in chunk:
            self._check_quotes(piece)
        if self.written is not None and pa.int32() not in piece.schema.types:
            self.written += self._some_rows(chunk)
        return piece

    def _some_rows(self, chunk: bytes) -> list[list[str]]:
        """Evenly spaced rows, and the first with a number like 2.100."""
        places = [*range(0, len(chunk), 1 + len(chunk) * len(self.keys) // _FIELDS_KEPT)]
        places += [found.start()] if (found := self.either.search(chunk)) else []
        end = b"\n" if b"\n" in chunk else b"\r"
        starts = {chunk.rfind(end, 0, place) + 1 for place in places}
        lines = (chunk[start : chunk.find(end, start) + 1 or None] for start in sorted(starts))
        rows = (
            split(line.decode(errors="replace").replace("\r", ""), self.delimiter) for line in lines
        )
        return [row[:_FIELDS_KEPT] for row in rows if len(row) == len(self.keys)]

    def _as_text(self, chunk: bytes, whole: pa.csv.ReadOptions) -> pa.Table:
        chunk.decode()  # Another encoding is reported as such.
        ragged = []

        def on_odd_row(row: pa.csv.InvalidRow) -> str:
            is_remark = row.actual_columns == 1 and row.text.startswith(COMMENT_MARKS)
            if is_remark or not row.text.strip(self.delimiter + " \t"):
                return "skip"
            ragged.append(row)
            return "error"

        try:
            return pa.csv.read_csv(
                pa.py_buffer(chunk),
                whole,
                pa.csv.ParseOptions(delimiter=self.delimiter, invalid_row_handler=on_odd_row),
                pa.csv.ConvertOptions(column_types=dict.fromkeys(self.keys, pa.string())),
            )
        except pa.ArrowInvalid as error:
            if not ragged:
                raise streams.cut_short(self.path, error) from None
        row = ragged[0]
        if "\n" in row.text:
            raise self._fault(row.text, _OPEN_QUOTE)
        raise self._fault(
            row.text,
            f"this row has {row.actual_columns} fields, but the table has {row.expected_columns}. "
            "Correct the row or, if the file is truncated, download or save it again.",
        )

    def _check_quotes(self, piece: pa.Table) -> None:
        """An unclosed quote can swallow whole rows and still leave the right number of fields."""
        string = pa.string()
        text = [i for i, kind in enumerate(piece.schema.types) if kind == string]
        for column in sorted({*text[:_QUOTES_CHECKED], *text[-1:]}):
            fields = piece[column]
            for field in fields.filter(pc.match_substring(fields, "\n")).to_pylist():
                if field.count(self.delimiter) >= max(1, len(self.keys) - 1):
                    raise self._fault('"' + field, _OPEN_QUOTE, whole_line=False)

    def _fault(self, text: str, problem: str, *, whole_line: bool = True) -> InputError:
        text = text.splitlines()[0]
        numbers = (
            number
            for number, line in enumerate(streams.lines(self.path), 1)
            if (line.rstrip("\r\n") == text if whole_line else text in line)
        )
        return InputError(
            f"{self.path}, line {next(numbers, '?')} ({shortened(text, 30)!r}): {problem}"
        )


def _parse_rows(path: Path, layout: Layout, parse: _Parser) -> tuple[list[pa.Table], bool]:
    """The pieces, and whether the last row has a line end."""
    chunk, chunk_bytes = b"", 0
    pieces: list[pa.Table] = []
    waiting: deque[Future[pa.Table]] = deque()
    with (
        streams.open_bytes(path) as (stream, share_read),
        ThreadPoolExecutor(pa.cpu_count()) as pool,
    ):
        for number, chunk in enumerate(_chunks(stream, layout), 1):
            waiting.append(pool.submit(parse, _padded(chunk, layout)))
            if number == 1 or len(waiting) > pa.cpu_count() + 1:
                pieces.append(waiting.popleft().result())
            chunk_bytes = max(chunk_bytes, len(chunk))
            if number.bit_count() == 1:
                _check_memory(path, pieces, chunk_bytes, number / share_read())
        return pieces + [future.result() for future in waiting], chunk.endswith((b"\r", b"\n"))


def _check_memory(path: Path, pieces: list[pa.Table], chunk_bytes: int, n_chunks: float) -> None:
    """The parsed fields, with their overhead, and the matrix must fit in memory together."""
    parsed = pieces[-1].get_total_buffer_size()
    held = parsed * len(pieces)
    per_chunk = _PARSING_OVERHEAD * parsed + 8 * pieces[-1].num_rows * pieces[-1].num_columns
    if per_chunk * n_chunks - held > limits.available_memory():
        # The first rows may compress better than the rest, so look further before refusing.
        expanded = streams.expanded_size(path)
        needed = per_chunk * expanded / chunk_bytes
        what = f"Reading {path} (about {expanded / 2**30:,.1f} GiB of text)"
        limits.check_fits(needed - held, what, streams.TOO_LARGE)


def _chunks(stream: IO[bytes], layout: Layout) -> Iterator[bytes]:
    """The rows, whole lines at a time. Left to itself, Arrow reads the whole file ahead."""
    smallest, largest = _CHUNK_BYTES
    row_bytes = sum(len(field) + 1 for row in layout.first_rows[:1] for field in row)
    size = min(max(smallest, _CHUNK_ROWS * row_bytes), largest)
    stream.read(layout.offset)
    rest = b""
    while (block := stream.read(size)) or rest:
        end = block.rfind(b"\n") + 1 or block.rfind(b"\r") + 1
        if block and not end:
            if len(rest := rest + block) > streams.LONGEST_LINE:
                raise EOFError("a line has no end")
            continue
        chunk, rest = b"".join([rest, memoryview(block)[:end]]), block[end:]
        if layout.last_line is not None and layout.last_line in chunk:
            yield chunk.partition(layout.last_line)[0].removesuffix(b'"') or b"\n"
            return
        yield chunk or b"\n"
    if layout.last_line is not None:
        raise EOFError(f"the line {layout.last_line.decode()} is missing")


def _padded(chunk: bytes, layout: Layout) -> bytes:
    """Fill out short rows, where they are allowed. One with no line end was cut short."""
    if layout.shortest_row is None or not chunk.endswith((b"\r", b"\n")):
        return chunk
    delimiter, width = layout.delimiter.encode(), len(layout.names)
    rows = ((line, line.count(delimiter) + 1) for line in chunk.splitlines())
    padded = (line + delimiter * (width - n) * (n >= layout.shortest_row) for line, n in rows)
    return b"\n".join(padded) + b"\n"
