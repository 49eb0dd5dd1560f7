"""MaxQuant's tables, in which an intensity of 0 means "not quantified"."""

from gpudiff.io.parsing.declared import Declared, headers
from gpudiff.io.parsing.grid import Grid
from gpudiff.io.parsing.table import Table

_QUANTITIES = headers(
    "LFQ intensity .+",
    r"Reporter intensity corrected \d.*",
    r"Reporter intensity \d.*",
    "Intensity .+",
    "iBAQ (?!peptides).+",
)
_IDS, _FLAGS = headers(
    "(Majority )?protein IDs|Leading (razor )?proteins?",
    "Reverse|Decoy|(Potential )?contaminant",
)


def read(grid: Grid) -> Table | None:
    header = grid.header
    has_ids = any(map(_IDS.fullmatch, header))
    if not (has_ids or any(map(_QUANTITIES[0].fullmatch, header))):
        return None
    if has_ids and "id" in header:  # MaxQuant ends a row at its last filled field.
        table = grid.table_under(grid.header_at + 1, header, header.index("id") + 1)
    else:
        table = grid.table()
    table.declared = Declared("MaxQuant", quantities=_QUANTITIES, zero_is_missing=True)

    columns = list(enumerate(table.names))
    ids = table.text(next((column for column, name in columns if _IDS.fullmatch(name)), 0))
    flags = [table.text(column) for column, name in columns if _FLAGS.fullmatch(name)]
    unwanted = [
        row
        for row, name in enumerate(ids)
        if name.startswith(("REV__", "CON__")) or any(flag[row].strip() == "+" for flag in flags)
    ]
    table.leave_out(unwanted, ids, "decoys and contaminants")
    return table
