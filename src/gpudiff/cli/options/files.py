"""The options that say how to read the files."""

import click

from gpudiff.cli.options import option

OPTIONS = [
    option("--samples SHEET", "The sample sheet, if MATRIX does not hold the labels."),
    option("--group COLUMN", "The column that holds the groups."),
    option("--id-column COLUMN", "The sheet's sample names.  [default: those that match]"),
    option("--feature-column COLUMN", "MATRIX's feature names.  [default: the first]"),
    option(
        "--samples-in SIDE",
        "rows or columns.  [default: whichever the names fit]",
        type=click.Choice(["rows", "columns"]),
    ),
    option("--ignore COLUMN", "Numbers that are not a feature. Repeatable.", multiple=True),
    option("--worksheet NAME", "MATRIX's worksheet, in a workbook."),
]
