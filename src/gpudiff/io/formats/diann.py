"""DIA-NN's matrices, with a column for each raw file, and its long report."""

from gpudiff.io.parsing.declared import Declared, headers
from gpudiff.io.parsing.grid import Grid
from gpudiff.io.parsing.table import Table

_QUANTITIES = headers(r".+\.(raw|d|mzml|wiff2?|dia)", "PG MaxLFQ")


def read(grid: Grid) -> Table | None:
    if "Protein.Group" not in grid.header:
        return None
    table = grid.table()
    runs = table.column("Run")  # of a long report, whose quantities are its proteins'
    precursors = table.column("Precursor.Id") if runs is None else None
    table.declared = Declared(
        "DIA-NN",
        quantities=_QUANTITIES,
        zero_is_missing=True,
        sample_names=runs,
        feature_names=table.column("Protein.Group") if precursors is None else precursors,
    )
    return table
