"""Spectronaut's reports: pivoted, with headers like ``[1] run.raw.PG.Quantity``, or long."""

from gpudiff.io.parsing.declared import Declared, headers
from gpudiff.io.parsing.grid import Grid
from gpudiff.io.parsing.table import Table

_QUANTITIES = headers(r"(.+\.)?PG\.Quantity", r"(.+\.)?(PG|PEP|EG|FG)\.\w*Quantity.*")
_PROTEINS = "PG.ProteinGroups", "PG.ProteinAccessions", "PG.Genes", "PG.ProteinNames"
_PEPTIDES = "EG.PrecursorId", "EG.ModifiedSequence", "PEP.GroupingKey", "PEP.StrippedSequence"


def read(grid: Grid) -> Table | None:
    if not any(map(_QUANTITIES[-1].fullmatch, grid.header)):
        return None
    table = grid.table()
    runs = table.column("R.FileName", "R.Label")
    # A long report repeats a protein's quantity in the row of each of its peptides.
    is_of_proteins = runs is not None and bool(table.columns_matching(_QUANTITIES[0]))
    table.declared = Declared(
        "Spectronaut",
        quantities=_QUANTITIES,
        zero_is_missing=True,
        sample_names=runs,
        feature_names=table.column(*_PEPTIDES * (not is_of_proteins), *_PROTEINS),
    )
    return table
