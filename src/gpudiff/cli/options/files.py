"""The options that say how to read the files."""

import click

from gpudiff.cli.options import Option, option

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
    Option(
        ["--feature-range"],
        nargs=2,
        metavar="FIRST LAST",
        help="The first and last feature, if other numbers stand beside them.",
    ),
    option("--ignore NAME", "A column or row to leave out. Repeatable.", multiple=True),
    option("--values NAME", "A long table's column of values, or a kind of column, such as iBAQ."),
    option("--modality NAME", "The 10x feature type or MuData modality.  [default: the genes]"),
    option(
        "--decimal MARK",
        "The decimal mark, '.' or ','. The other groups thousands.",
        type=click.Choice([".", ","]),
    ),
    option("--worksheet NAME", "MATRIX's worksheet, in a workbook."),
]
