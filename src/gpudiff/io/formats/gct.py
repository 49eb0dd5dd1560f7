"""GCT 1.2 and 1.3, whose second line declares the table's size and its metadata."""

from itertools import islice

from gpudiff.errors import InputError
from gpudiff.io.parsing import streams
from gpudiff.io.parsing.declared import Declared
from gpudiff.io.parsing.grid import Grid
from gpudiff.io.parsing.table import Table

_UNKNOWN = "-666"  # in the Connectivity Map's metadata


def read(grid: Grid) -> Table | None:
    version = " ".join(grid.top[0]).strip()
    if version not in ("#1.2", "#1.3"):
        return None
    path, sizes = grid.path, " ".join(field for row in grid.top[1:2] for field in row).split()
    if len(sizes) not in (2, 4) or not all(size.isdecimal() for size in sizes):
        raise InputError(f"{path}: line 2 of a GCT file must give the size of its table.")
    implied = [1 if version == "#1.2" else 0, 0]
    n_features, n_samples, n_about_features, n_about_samples = [*map(int, sizes), *implied][:4]
    above = list(islice(grid.rows(), 2, 3 + n_about_samples))
    if len(above) <= n_about_samples:
        raise streams.cut_short(path, "it ends above its table")
    names, *metadata = above
    first = 1 + n_about_features
    samples = [name for name in names[first:] if name.strip()]

    table = grid.table_under(3 + n_about_samples, names)
    if (len(table), len(samples)) != (n_features, n_samples):
        found = f"{len(table)} x {len(samples)}"
        raise streams.cut_short(
            path, f"line 2 says {n_features} x {n_samples}, but it holds {found}"
        )
    columns = [(row + [""] * len(names))[first : first + n_samples] for row in metadata]
    columns = [["" if field == _UNKNOWN else field for field in column] for column in columns]
    sheet = Table.of_columns(path, ["", *(row[0] for row in metadata)], [samples, *columns])
    values = range(len(table.names) - n_samples, len(table.names))
    table.declared = Declared(
        "GCT", "columns", values, feature_names=0, sheet=sheet if metadata else None
    )
    table.note_left_out("row", sheet.names[1:], "the samples' metadata")
    return table
