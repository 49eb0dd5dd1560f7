"""Olink's exports: wide, with rows about the assays above and below the samples, or long."""

from itertools import takewhile

from gpudiff.io.parsing.declared import Declared, headers
from gpudiff.io.parsing.grid import Grid
from gpudiff.io.parsing.table import Table

_ABOVE, _BELOW, _NOT_AN_ASSAY = headers(
    "Panel|Assay|Uniprot ?ID|Olink ?ID|Unit",
    "(Max|Plate)? ?LOD|Missing Data freq.*|Normalization|Assay warning|Lowest quant.*|[LU]LOQ",
    r"(Inc|Det|Ext|Amp) Ctrl.*|Plate ID|QC .*|",
)


def read(grid: Grid) -> Table | None:
    titles = {row[0].strip() for row in grid.top[:12]}
    if "Assay" in titles and titles & {"OlinkID", "Olink ID", "Uniprot ID"}:
        return _read_wide(grid)
    if not {"SampleID", "Assay", "NPX"} <= set(grid.header):
        return None
    table = grid.table()
    table.declared = Declared(
        "Olink",
        "rows",
        quantities=headers("NPX"),
        sample_names=table.names.index("SampleID"),
        feature_names=table.names.index("Assay"),
    )
    return table


def _read_wide(grid: Grid) -> Table:
    rows = list(grid.rows())
    width = max(map(len, rows))
    places = [i for i, row in enumerate(rows[:12]) if _ABOVE.fullmatch(row[0].strip())]
    about = {rows[i][0].strip(): rows[i] + [""] * (width - len(rows[i])) for i in places}
    body = list(takewhile(lambda row: not _BELOW.fullmatch(row[0].strip()), rows[places[-1] + 1 :]))
    ids = about.get("OlinkID") or about.get("Olink ID") or about["Uniprot ID"]
    names = [name or f"column {column + 1}" for column, name in enumerate(about["Assay"])]
    assays = [
        column
        for column, name in enumerate(about["Assay"])
        if column and ids[column].strip() and not _NOT_AN_ASSAY.fullmatch(name.strip())
    ]
    table = grid.table_of(["SampleID", *names[1:]], body)
    header_rows = {title: [row[column] for column in assays] for title, row in about.items()}
    table.declared = Declared("Olink", "rows", assays, sample_names=0, header_rows=header_rows)
    below = rows[places[-1] + 1 + len(body) :]
    table.note_left_out("row", [row[0] for row in below], "about the assays")
    return table
