"""FragPipe's combined tables, in which an intensity of 0 means "not quantified"."""

from gpudiff.io.parsing.declared import Declared, headers
from gpudiff.io.parsing.grid import Grid
from gpudiff.io.parsing.table import Table

_QUANTITIES = headers(
    ".+ MaxLFQ Intensity", "(?!.* (Unique|Total) Intensity).+ Intensity", ".+ Intensity"
)
(_IDS,) = headers("Protein ID")


def read(grid: Grid) -> Table | None:
    kind = _QUANTITIES[-1 if any(map(_IDS.fullmatch, grid.header)) else 0]
    if not any(map(kind.fullmatch, grid.header)):
        return None
    table = grid.table()
    table.declared = Declared("FragPipe", quantities=_QUANTITIES, zero_is_missing=True)
    ids = table.text(table.names.index("Protein") if "Protein" in table.names else 0)
    unwanted = [row for row, name in enumerate(ids) if name.startswith(("rev_", "contam_"))]
    table.leave_out(unwanted, ids, "decoys and contaminants")
    return table
