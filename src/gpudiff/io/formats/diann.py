"""DIA-NN's matrices, with a column for each raw file, and its long report."""

from gpudiff.io.parsing.declared import Declared, headers
from gpudiff.io.parsing.grid import Grid
from gpudiff.io.parsing.table import Table

_QUANTITIES = headers(r".+\.(raw|d|mzml|wiff2?|dia)", "PG MaxLFQ")


def read(grid: Grid) -> Table | None:
    if "Protein.Group" not in grid.header:
        return None
    table = grid.table()
    is_long = "Run" in table.names
    rows = "Protein.Group" if is_long or "Precursor.Id" not in table.names else "Precursor.Id"
    table.declared = Declared(
        "DIA-NN",
        quantities=_QUANTITIES,
        zero_is_missing=True,
        sample_names=table.names.index("Run") if is_long else None,
        feature_names=table.names.index(rows),
    )
    return table
