"""FragPipe's combined tables, in which an intensity of 0 means "not quantified"."""

from gpudiff.io.parsing.declared import Declared, headers
from gpudiff.io.parsing.grid import Grid
from gpudiff.io.parsing.table import Table

_QUANTITIES = headers(
    ".+ MaxLFQ Intensity", "(?!.* (Unique|Total) Intensity).+ Intensity", ".+ Intensity"
)
(_IDS,) = headers("Protein( ID)?|Peptide Sequence")


def read(grid: Grid) -> Table | None:
    kind = _QUANTITIES[-1 if any(map(_IDS.fullmatch, grid.header)) else 0]
    if not any(map(kind.fullmatch, grid.header)):
        return None
    table = grid.table()
    table.declared = Declared("FragPipe", quantities=_QUANTITIES, zero_is_missing=True)
    ids = table.column("Protein") or 0
    table.leave_out(table.rows_matching([ids], "^(rev|contam)_"), ids, "decoys and contaminants")
    return table
