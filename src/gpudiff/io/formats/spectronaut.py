"""Spectronaut's reports: pivoted, with headers like ``[1] run.raw.PG.Quantity``, or long."""

from gpudiff.io.parsing.declared import Declared, headers
from gpudiff.io.parsing.grid import Grid
from gpudiff.io.parsing.table import Table

_QUANTITIES = headers(r"(.+\.)?PG\.Quantity", r"(.+\.)?(PG|PEP|EG|FG)\.\w*Quantity.*")


def read(grid: Grid) -> Table | None:
    if not any(map(_QUANTITIES[-1].fullmatch, grid.header)):
        return None
    table = grid.table()
    table.declared = Declared(
        "Spectronaut",
        quantities=_QUANTITIES,
        zero_is_missing=True,
        sample_names=table.names.index("R.FileName") if "R.FileName" in table.names else None,
    )
    return table
