"""Olink's exports: wide, with rows about the assays above and below the samples, or long."""

from gpudiff.io.parsing.declared import Declared, headers
from gpudiff.io.parsing.grid import Grid
from gpudiff.io.parsing.table import Table

_ABOUT_ASSAYS, _IDS, _NOT_AN_ASSAY = headers(
    "Panel|Assay|Uniprot( ?ID)?|Olink ?ID|Unit|(Max|Plate)? ?LOD.*|Missing Data freq.*"
    "|Normalization|Assay warning|(Lowest|Highest) quant.*|[LU]LOQ",
    "Uniprot( ?ID)?|Olink ?ID",
    "(Inc|Det|Ext|Amp) Ctrl.*|Plate ID|QC .*|",
)
_ROWS_ABOVE = 12  # at most, counting the project's title


def read(grid: Grid) -> Table | None:
    titles = [row[0].strip() for row in grid.top[:_ROWS_ABOVE]]
    if "Assay" in titles and ("Panel" in titles or any(map(_IDS.fullmatch, titles))):
        return _read_wide(grid, titles.index("Assay"))
    if not {"SampleID", "Assay", "NPX"} <= set(grid.header):
        return None
    table = grid.table()
    assays = table.names.index("Assay")
    table.declared = Declared(
        "Olink",
        "rows",
        quantities=headers("NPX"),
        sample_names=table.column("SampleID"),
        feature_names=assays,
    )
    if (kinds := table.column("AssayType")) is not None:
        table.leave_out(table.rows_matching([kinds], "_ctrl$"), assays, "control assays")
    return table


def _read_wide(grid: Grid, assays_at: int) -> Table:
    rows = list(grid.rows())
    width = max(map(len, rows))
    about = {
        row[0].strip(): row + [""] * (width - len(row))
        for row in rows
        if _ABOUT_ASSAYS.fullmatch(row[0].strip())
    }
    ids = [row for title, row in about.items() if _IDS.fullmatch(title)] or [about["Assay"]]
    names = [name or f"column {column + 1}" for column, name in enumerate(about["Assay"])]
    assays = [
        column
        for column, name in enumerate(about["Assay"])
        if column and ids[-1][column].strip() and not _NOT_AN_ASSAY.fullmatch(name.strip())
    ]
    body = [row for row in rows[assays_at:] if row[0].strip() and row[0].strip() not in about]
    table = grid.table_of(["SampleID", *names[1:]], body)
    header_rows = {title: [row[column] for column in assays] for title, row in about.items()}
    table.declared = Declared("Olink", "rows", assays, sample_names=0, header_rows=header_rows)
    table.note_left_out("row", [title for title in about if title != "Assay"], "about the assays")
    return table
