"""Tables of taxa with samples in rows, as QIIME exports them with the metadata beside them."""

import re

from gpudiff.io.parsing.declared import Declared
from gpudiff.io.parsing.grid import Grid
from gpudiff.io.parsing.table import Table

_TAXON = re.compile(
    r"([a-z]|D_\d+)__.*|(Root|Bacteria|Archaea|Eukaryota|Fungi|Viruses);.*"
    r"|(?i:z?otu|asv)[ ._]?\d+|[0-9a-f]{32}|[ACGT]{50,}"
)
_REMAINDER = re.compile(r"(?i:unassigned|unclassified|unknown|others?)([;.].*)?|__(;.*)?")


def read(grid: Grid) -> Table | None:
    is_export = grid.header[0] == "index"

    def is_taxon(name: str) -> bool:
        return bool(_TAXON.fullmatch(name)) or (is_export and ";" in name)

    n_taxa = sum(map(is_taxon, grid.header))
    if not n_taxa or not (is_export or 2 * n_taxa > len(grid.header)):
        return None
    table = grid.table()
    taxa = [c for c, name in enumerate(table.names) if is_taxon(name) or _REMAINDER.fullmatch(name)]
    if 1 < len(taxa) == taxa[-1] - taxa[0] + 1:
        table.declared = Declared("QIIME", values=taxa, sample_names=0 if is_export else None)
    return table
