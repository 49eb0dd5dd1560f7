"""Time reading a 60,000 x 1,000 TSV against pyarrow, and writing result tables.

Each reader runs in a fresh process, so that its peak memory is its own. With --earlier, another
version of gpudiff is timed in the same run.
"""

import argparse
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from gpudiff import io

TIME_TARGET, MEMORY_TARGET = 1.3, 3.0
VALUES = {
    "counts": lambda rng, shape: rng.negative_binomial(1, 0.01, shape),
    "3 decimals": lambda rng, shape: rng.normal(8, 2, shape).round(3),
    "17 digits": lambda rng, shape: rng.normal(8, 2, shape),
}


def write_study(folder, kind, n_features, n_samples):
    rng = np.random.default_rng(0)
    samples = [f"S{i}" for i in range(n_samples)]
    pd.DataFrame({"sample": samples, "group": np.arange(n_samples) % 2}).to_csv(
        folder / "samples.csv", index=False
    )
    options = pa.csv.WriteOptions(include_header=False, delimiter="\t", quoting_style="none")
    with (folder / "matrix.tsv").open("wb") as file:
        file.write("\t".join(["gene", *samples]).encode() + b"\n")
        for rows in np.array_split(np.arange(n_features), 20):
            columns = [[f"G{row}" for row in rows], *VALUES[kind](rng, (n_samples, len(rows)))]
            pa.csv.write_csv(pa.table(columns, names=["gene", *samples]), file, options)


def with_gpudiff(folder):
    return io.read_dataset(folder / "matrix.tsv", folder / "samples.csv", group="group")


def with_pyarrow(folder):
    return pa.csv.read_csv(folder / "matrix.tsv", parse_options=pa.csv.ParseOptions(delimiter="\t"))


def measure(read, folder):
    start = time.perf_counter()
    read(folder)
    seconds = time.perf_counter() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return seconds, peak * (1 if sys.platform == "darwin" else 1024)


def in_fresh_process(function, *arguments, source=None):
    """A spawned process imports gpudiff by its parent's path, on which ``source`` comes first."""
    path = sys.path if source is None else [str(source), *sys.path]
    with patch.object(sys, "path", path), ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def time_reading(folder, kind, options):
    in_fresh_process(write_study, folder, kind, options.features, options.samples)
    readers = [(with_gpudiff, None), (with_pyarrow, None)]
    readers += [(with_gpudiff, options.earlier)] if options.earlier else []
    runs = np.empty((options.repeats, len(readers), 2))
    for repeat, run in enumerate(runs):
        # A reader is faster in memory that the one before has just freed, so the order alternates.
        for place, (read, source) in list(enumerate(readers))[:: -1 if repeat % 2 else 1]:
            run[place] = in_fresh_process(measure, read, folder, source=source)
    ours, theirs, *earlier = np.min(runs, axis=0)[:, 0]
    memory = np.max(runs, axis=0)[0, 1] / (8 * options.features * options.samples)
    print(
        f"{kind}: {ours:.2f} s, pyarrow {theirs:.2f} s, ratio {ours / theirs:.2f} "
        f"(target {TIME_TARGET}); peak memory {memory:.2f} x the matrix (target {MEMORY_TARGET})",
        *(f"; the earlier version {seconds:.2f} s" for seconds in earlier),
        sep="",
        flush=True,
    )
    return ours / theirs <= TIME_TARGET and memory <= MEMORY_TARGET


def time_writing(folder, n_rows, extension):
    rng = np.random.default_rng(0)
    names = np.array([f"G{i}" for i in range(20_000)], dtype=object)
    table = pd.DataFrame(rng.normal(size=(n_rows, 5)), columns=list("vwxyz"))
    table = table.assign(a=rng.choice(names, n_rows), b=rng.choice(names, n_rows))
    start = time.perf_counter()
    io.write_table(table, folder / f"pairs{extension}")
    print(f"writing {n_rows:,} pairs as {extension}: {time.perf_counter() - start:.2f} s")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--features", type=int, default=60_000)
    parser.add_argument("--samples", type=int, default=1_000)
    parser.add_argument("--values", choices=VALUES, nargs="+", default=list(VALUES))
    parser.add_argument("--repeats", type=int, default=2)
    parser.add_argument("--earlier", type=Path, help="the src folder of another version")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        met = [time_reading(folder, kind, options) for kind in options.values]
        for n_rows, extension in (
            (10_000, ".tsv"),
            (10_000, ".xlsx"),
            (3_000_000, ".tsv"),
            (3_000_000, ".parquet"),
        ):
            time_writing(folder, n_rows, extension)
    sys.exit(0 if all(met) else "A target was missed.")


if __name__ == "__main__":
    main()
