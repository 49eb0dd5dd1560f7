"""mothur's shared files: a cutoff, the sample and the number of OTUs, and then their counts."""

import re

from gpudiff.errors import InputError, some_of
from gpudiff.io.parsing.declared import Declared
from gpudiff.io.parsing.grid import Grid
from gpudiff.io.parsing.table import Table

_NUMBERED = re.compile(r"(?i:otu|asv|phylotype)\d+")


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
    # A table that was cut down, or given metadata, no longer has as many as it says.
    count = table.text(2)[0].strip()
    stated = range(3, len(table.names))[: int(count) if count.isdecimal() else None]
    otus = [column for column in table.columns_matching(_NUMBERED) if column in stated]
    table.declared = Declared("mothur", "rows", otus or stated, sample_names=1)
    return table
