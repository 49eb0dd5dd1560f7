"""Tables of taxa with samples in rows, as QIIME exports them with the metadata beside them."""

import re

from gpudiff.io.parsing.declared import Declared
from gpudiff.io.parsing.grid import Grid
from gpudiff.io.parsing.table import Table

_TAXON = re.compile(r"([a-z]|D_\d+)__.*|(?i:z?otu|asv)[ ._]?\d+|[0-9a-f]{32}|[ACGT]{50,}")
_REMAINDER = re.compile(r"(?i:unassigned|unclassified|unknown|others?)([;.].*)?|__(;.*)?")


def read(grid: Grid) -> Table | None:
    is_export = grid.header[0] == "index"
    n_taxa = sum(bool(_TAXON.fullmatch(x)) or (is_export and ";" in x) for x in grid.header)
    if n_taxa < 2 or not (is_export or 2 * n_taxa > len(grid.header)):
        return None
    table = grid.table()
    taxa = [
        column
        for column, name in enumerate(table.names)
        if _TAXON.fullmatch(name) or _REMAINDER.fullmatch(name) or (is_export and ";" in name)
    ]
    if taxa[-1] - taxa[0] == len(taxa) - 1:
        table.declared = Declared("QIIME", values=taxa, sample_names=0 if is_export else None)
    return table
