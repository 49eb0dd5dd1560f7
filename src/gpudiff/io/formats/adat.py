"""SomaScan's ADAT: samples in rows, under several rows that describe the reagents."""

from itertools import dropwhile

from gpudiff.io.parsing import streams
from gpudiff.io.parsing.declared import Declared
from gpudiff.io.parsing.grid import Grid
from gpudiff.io.parsing.table import Table


def read(grid: Grid) -> Table | None:
    if not any(row[0].strip() == "^HEADER" for row in grid.top[:3]):
        return None
    rows = dropwhile(lambda row: row[1][0].strip() != "^TABLE_BEGIN", enumerate(grid.rows(), 1))
    next(rows, None)
    about_reagents = []
    for n_above, fields in rows:  # noqa: B007 (the samples' header ends the loop)
        if fields[0].strip():
            break
        about_reagents.append(fields)
    else:
        raise streams.cut_short(grid.path, "it ends above its table")
    if not about_reagents:
        raise streams.cut_short(grid.path, "its reagents are not named")

    # The reagents' rows are titled in a column that lies between the samples' fields and theirs.
    between = next(column for column, field in enumerate(about_reagents[0]) if field.strip())
    header_rows = {row[between]: row[between + 1 :] for row in about_reagents}
    reagents = [name for name in header_rows.get("SeqId", about_reagents[0][between + 1 :]) if name]
    table = grid.table_under(n_above, [*(fields + [""] * between)[:between], "", *reagents])
    table.declared = Declared(
        "ADAT",
        "rows",
        range(len(table.names) - len(reagents), len(table.names)),
        sample_names=table.column("SampleId"),
        header_rows=header_rows,
    )
    return table
