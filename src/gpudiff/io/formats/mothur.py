"""mothur's shared files: a cutoff, the sample and the number of OTUs, and then their counts."""

from gpudiff.errors import InputError, some_of
from gpudiff.io.parsing.declared import Declared
from gpudiff.io.parsing.grid import Grid
from gpudiff.io.parsing.table import Table


def read(grid: Grid) -> Table | None:
    if [name.lower() for name in grid.header[:3]] not in (
        ["label", "group", f"num{kind}"] for kind in ("otus", "asvs")
    ):
        return None
    table = grid.table()
    if len(cutoffs := table.codes(0)[1]) > 1:
        raise InputError(
            f"{table.path} holds a table for each of the cutoffs {some_of(cutoffs)}. "
            "Keep the rows of one."
        )
    count = table.text(2)[0].strip()
    last = min(len(table.names), 3 + int(count)) if count.isdecimal() else len(table.names)
    table.declared = Declared("mothur", "rows", range(3, last), sample_names=1)
    return table
