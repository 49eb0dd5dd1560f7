"""Write tables that a spreadsheet opens as text and numbers, never as formulas."""

from collections.abc import Iterable, Iterator
from itertools import chain
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from gpudiff.errors import InputError, some_of
from gpudiff.io.export.atomic import Outputs
from gpudiff.io.export.workbook import check_rows, write_excel

TABLE_EXTENSIONS = (".tsv", ".csv", ".txt", ".tsv.gz", ".csv.gz", ".parquet", ".xlsx")
_FORMULA = r"^(\s*[-+=@]|[\t\r])"
_SIGNED_NUMBER = r"^[-+][0-9]*\.?[0-9]+$"


def table_extension(path: Path) -> str:
    """The ending of a path that chooses the format, as it is written."""
    for extension in TABLE_EXTENSIONS:
        if path.name.lower().endswith(extension):
            return path.name[-len(extension) :]
    raise InputError(f"{path}: a table's name must end in one of {', '.join(TABLE_EXTENSIONS)}.")


def check_length(path: Path, n_rows: int) -> None:
    if table_extension(path).lower() == ".xlsx":
        check_rows(path, n_rows)


def write_table(
    table: pd.DataFrame | Iterable[pd.DataFrame], path: str | PathLike[str]
) -> list[str]:
    """Write a table in the format of its extension. An old file stays whole if writing fails.

    Parameters
    ----------
    table : DataFrame, or iterable of DataFrames
        Parts with the same columns are written one at a time. The index is not written.
    path : path
        Ends in .tsv, .csv, .txt, .tsv.gz, .csv.gz, .parquet or .xlsx.

    Returns
    -------
    list of str
        A note, if TSV or CSV needed an apostrophe before names that look like formulas.
    """
    path = Path(path)
    table_extension(path)
    with Outputs([path]) as outputs:
        return stage_table(outputs, table, path)


def stage_table(
    outputs: Outputs, table: pd.DataFrame | Iterable[pd.DataFrame], path: Path
) -> list[str]:
    """`write_table`, as one of several files that appear together."""
    extension = table_extension(path).lower()
    parts = _as_arrow([table] if isinstance(table, pd.DataFrame) else table)
    first = next(parts)
    parts = chain([first], parts)
    with outputs.stage(path) as draft:
        if extension == ".parquet":
            _write_parquet(parts, first.schema, draft)
        elif extension == ".xlsx":
            write_excel(parts, first.column_names, draft, path)
        elif escaped := _write_text(parts, first.column_names, draft, extension):
            return [
                f"In {path.name}, an apostrophe precedes names that a spreadsheet would take "
                f"for formulas: {some_of(escaped)}."
            ]
    return []


def _as_arrow(frames: Iterable[pd.DataFrame]) -> Iterator[pa.Table]:
    """Arrow tables of numbers, booleans and strings, all with the types of the first."""
    schema = None
    for frame in frames:
        columns = [_as_array(column) for _, column in frame.items()]
        part = pa.table(columns, names=list(map(str, frame.columns)))
        schema = schema or part.schema
        yield part.cast(schema)
    if schema is None:
        yield pa.table({})


def _as_array(column: "pd.Series[Any]") -> pa.Array:
    if pd.api.types.is_numeric_dtype(column):
        return pa.array(column)
    try:
        return pa.array(column).cast(pa.string())
    except (pa.ArrowInvalid, pa.ArrowTypeError, pa.ArrowNotImplementedError):
        return pa.array(column.astype("string")).cast(pa.string())


def _write_parquet(parts: Iterable[pa.Table], schema: pa.Schema, draft: Path) -> None:
    import pyarrow.parquet as pq

    with pq.ParquetWriter(draft, schema) as writer:
        for part in parts:
            writer.write_table(part)


def _write_text(
    parts: Iterable[pa.Table], names: list[str], draft: Path, extension: str
) -> list[str]:
    """Write TSV or CSV, and return a few of the names that got an apostrophe."""
    delimiter = "," if ".csv" in extension else "\t"
    header = pa.table([[name] for name in names], names=names)
    escaped: set[str] = set()
    with pa.output_stream(draft, compression="gzip" if ".gz" in extension else None) as stream:
        for part in chain([header], parts):
            quoting = "none"
            for position, fields in enumerate(part.columns):
                if fields.type != pa.string():
                    continue
                distinct = fields.unique()
                # Arrow quotes all text or none, and command-line tools are happier with none.
                if pc.any(pc.match_substring_regex(distinct, f'["\r\n{delimiter}]')).as_py():
                    quoting = "needed"
                if formulas := _formulas(distinct):
                    escaped.update(formulas[:6].to_pylist())
                    marked = pc.binary_join_element_wise("'", fields, "")
                    fields = pc.if_else(pc.is_in(fields, formulas), marked, fields)
                    part = part.set_column(position, names[position], fields)
            options = pa.csv.WriteOptions(
                include_header=False, batch_size=8192, delimiter=delimiter, quoting_style=quoting
            )
            pa.csv.write_csv(part, stream, options)
    return sorted(escaped)


def _formulas(fields: pa.Array) -> pa.Array:
    fields = fields.filter(pc.match_substring_regex(fields, _FORMULA))
    return fields.filter(pc.invert(pc.match_substring_regex(fields, _SIGNED_NUMBER)))
