"""MaxQuant's tables, in which an intensity of 0 means "not quantified"."""

import numpy as np

from gpudiff.io.parsing.declared import Declared, headers
from gpudiff.io.parsing.grid import Grid
from gpudiff.io.parsing.table import Table

_QUANTITIES = headers(
    "LFQ intensity .+",
    r"Reporter intensity corrected \d.*",
    r"Reporter intensity \d.*",
    r"Intensity (?!.*___\d).+",  # A table of sites also splits it by multiplicity.
    "Intensity .+",
    "iBAQ (?!peptides).+",
)
_IDS, _FLAGS = headers(
    "(Majority )?protein IDs|Leading (razor )?proteins?", "Reverse|Decoy|(Potential )?contaminant"
)


def read(grid: Grid) -> Table | None:
    header = grid.header
    has_ids = any(map(_IDS.fullmatch, header))
    has_flags = sum(bool(_FLAGS.fullmatch(name)) for name in header) > 1
    if not (has_ids or has_flags or any(map(_QUANTITIES[0].fullmatch, header))):
        return None
    if has_ids and "id" in header:  # MaxQuant ends a row at its last filled field.
        table = grid.table_under(grid.header_at + 1, header, header.index("id") + 1)
    else:
        table = grid.table()
    table.declared = Declared("MaxQuant", quantities=_QUANTITIES, zero_is_missing=True)

    ids = next(iter(table.columns_matching(_IDS)), 0)
    flagged = table.rows_matching(table.columns_matching(_FLAGS), r"^\s*(\+|(?i:true))\s*$")
    unwanted = np.union1d(flagged, table.rows_matching([ids], "^(REV|CON)__"))
    table.leave_out(unwanted, ids, "decoys and contaminants")
    return table
