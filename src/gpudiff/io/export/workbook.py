"""Write a table for Excel, or refuse one that Excel would cut short."""

import math
import tempfile
from collections.abc import Iterable
from itertools import chain
from pathlib import Path

import pyarrow as pa

from gpudiff.errors import InputError

EXCEL_ROWS = 1_048_575  # under the header
EXCEL_COLUMNS = 16_384
_EXCEL_FIELD = 32_767


def check_rows(path: Path, n_rows: int) -> None:
    if n_rows > EXCEL_ROWS:
        raise InputError(
            f"{path}: Excel holds {EXCEL_ROWS:,} rows, and this table has {n_rows:,} or more. "
            "Write it as .tsv or .parquet."
        )


def write_excel(parts: Iterable[pa.Table], names: list[str], draft: Path, path: Path) -> None:
    import xlsxwriter

    if len(names) > EXCEL_COLUMNS:
        raise InputError(
            f"{path}: Excel holds {EXCEL_COLUMNS:,} columns, and this table has {len(names):,}. "
            "Write it as .tsv or .parquet."
        )
    held, n_rows = [], 0
    for part in parts:
        n_rows += part.num_rows
        check_rows(path, n_rows)
        held.append(part)
    rows = (zip(*(c.to_pylist() for c in b), strict=True) for p in held for b in p.to_batches(8192))

    # XlsxWriter deletes its working files only if all goes well.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        settings = {"constant_memory": True, "use_zip64": True, "tmpdir": scratch}
        book = xlsxwriter.Workbook(draft, settings)
        sheet = book.add_worksheet()
        sheet.freeze_panes(1, 0)
        for row, fields in enumerate(chain([names], chain.from_iterable(rows))):
            for column, field in enumerate(fields):
                if isinstance(field, str) and len(field) > _EXCEL_FIELD:
                    raise InputError(
                        f"{path}: {field[:30]!r}... is too long for Excel. Write a .tsv."
                    )
                if isinstance(field, str) or field in (math.inf, -math.inf):
                    sheet.write_string(row, column, str(field))
                elif field is not None:
                    sheet.write(row, column, field)
        try:
            book.close()
        except xlsxwriter.exceptions.FileCreateError as error:
            raise error.args[0] from None
