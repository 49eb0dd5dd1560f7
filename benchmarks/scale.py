"""Large inputs, growth with size, limits and clusters. Memory is read from Linux's /proc.

Usage: python benchmarks/scale.py [SECTION ...]. It needs about 5 GiB of scratch disk.
"""

import pickle
from functools import partial

import anndata
import numpy as np
import pandas as pd
import zarr
from distributed import Client, LocalCluster
from measuring import fastest, fresh, main, show
from scipy import sparse
from speed import correlation, expression, paper_sized

from gpudiff._core.runtime import allowed_cores


def write_cells(path, n_cells, n_genes):
    """Sparse counts at 5% density, in two groups that do not differ."""
    rng = np.random.default_rng(0)
    rates = np.minimum(rng.gamma(0.7, 0.05 / 0.7, n_genes), 1)
    chunks = []
    for _ in range(50):
        chunk = sparse.csr_array(rng.random((n_cells // 50, n_genes), np.float32) < rates)
        chunk.data = rng.geometric(0.5, chunk.nnz).astype(np.float32)
        chunks.append(chunk)
    obs = pd.DataFrame({"group": rng.choice(["a", "b"], n_cells)}, np.arange(n_cells).astype(str))
    anndata.AnnData(sparse.csr_matrix(sparse.vstack(chunks)), obs).write_h5ad(path)


def single_cell(folder):
    """Sparse 20,000 genes x 50,000 cells at 5% density, of which none differs"""
    write_cells(folder / "x.h5ad", 50_000, 20_000)
    setup = f"import anndata, illico; cells = anndata.read_h5ad('{folder}/x.h5ad')"
    work = "gpudiff.differential_expression({}, 'group', unit=False)"
    wilcoxon = (
        "illico.asymptotic_wilcoxon({}, is_log1p=False, group_keys='group', reference='a', "
        f"n_threads={allowed_cores()})"
    )
    # A first call on a few genes loads each one's compiled code.
    (ours, before, peak), (peer, _, _) = (
        fresh(f"{setup}; {call.format('cells[:, :300].copy()')}", call.format("cells"))
        for call in (work, wilcoxon)
    )
    show("defaults", ours, "s")
    show("memory above the input", peak - before, "GiB", at_most=2)
    show("illico's Wilcoxon test", peer, "s")
    show("ours over illico's", ours / peer, "x", at_most=2)


def million_cells(folder):
    """Sparse 2,000 genes x 1,000,000 cells at 5% density, from a backed .h5ad, with defaults"""
    write_cells(folder / "x.h5ad", 1_000_000, 2000)
    setup = f"import anndata; cells = anndata.read_h5ad('{folder}/x.h5ad', backed='r')"
    seconds, _, peak = fresh(setup, "gpudiff.differential_expression(cells, 'group', unit=False)")
    show("time", seconds, "s")
    show("peak memory", peak, "GiB", at_most=2)


def methylation(folder):
    """850,000 x 500 float32 from disk, with defaults"""
    shape, rng = (850_000, 500), np.random.default_rng(0)
    mapped = np.lib.format.open_memmap(folder / "x.npy", "w+", np.float32, shape)
    stored = zarr.open_array(
        folder / "x.zarr", mode="w", shape=shape, chunks=(1000, 500), dtype="f4"
    )
    for start in range(0, shape[0], 50_000):
        block = rng.random((50_000, 500), np.float32)
        block[:50, ::2] **= 2  # One feature in a thousand differs.
        mapped[start : start + 50_000] = stored[start : start + 50_000] = block
    mapped.flush()
    for name, setup in [
        ("Zarr", f"import zarr; x = zarr.open_array('{folder}/x.zarr')"),
        ("memory map", f"x = np.load('{folder}/x.npy', mmap_mode='r')"),
    ]:
        seconds, _, peak = fresh(setup, "gpudiff.differential_expression(x, np.arange(500) % 2)")
        show(name, seconds, "s")
        show("  peak memory", peak, "GiB", at_most=2)


def billions_of_pairs(_):
    """All 4,999,950,000 pairs of 100,000 x 40, with defaults"""
    work = "assert gpudiff.differential_correlation(x, [0, 1] * 20).n_pairs == 4_999_950_000"
    seconds, _, peak = fresh("x = rng.normal(size=(100_000, 40))", work)
    show("time", seconds, "s")
    show("peak memory", peak, "GiB", at_most=2)


def refusals(_):
    """Seconds to refuse what cannot fit, under a 4 GiB cap"""
    setup = """
        import pytest, resource
        resource.setrlimit(resource.RLIMIT_AS, (2**32, 2**32))
        refuse = lambda *a, **k: pytest.raises(
            gpudiff.InputError, gpudiff.differential_correlation, *a, **k
        ).match("GiB")
    """
    for name, work in [
        (
            "top=None on five billion pairs",
            "refuse(rng.random((10**5, 20)), [0, 1] * 10, top=None)",
        ),
        ("top=None on 50 million pairs", "refuse(rng.random((10**4, 20)), [0, 1] * 10, top=None)"),
        ("pairs of 20,000 x 100,000", "refuse(np.broadcast_to(0, (20000, 10**5)), [0, 1] * 50000)"),
    ]:
        show(name, fresh(setup, work)[0], "s", at_most=5)


def growth(_):
    """The cost of ten times as much"""
    rng = np.random.default_rng(0)

    def seconds(function, shape):
        return fastest(partial(function, rng.normal(size=shape), np.arange(shape[1]) % 2), 2)

    fixed = partial(expression, permutations=1000)
    for name, function, smaller, larger, limit in [
        ("features, from 20,000 x 150", fixed, (20_000, 150), (200_000, 150), 13),
        ("samples, from 5,000 x 300", fixed, (5000, 300), (5000, 3000), 16),
        ("samples, from 500 x 3,000", fixed, (500, 3000), (500, 30_000), 16),
        ("pairs, from 5,000 x 60", correlation, (5000, 60), (15_811, 60), 13),
        ("samples of pairs, from 3,000 x 150", correlation, (3000, 150), (3000, 1500), 16),
    ]:
        show(name, seconds(function, larger) / seconds(function, smaller), "x", at_most=limit)


class Metered:
    """A client that counts the tasks, and the bytes that go to and from them."""

    def __init__(self, client):
        self.client, self.tasks, self.bytes = client, 0, 0

    def __getattr__(self, name):
        return getattr(self.client, name)

    def submit(self, function, *arguments, **keywords):
        self.tasks += 1
        self.bytes += len(pickle.dumps(function))
        future = self.client.submit(function, *arguments, **keywords)
        result = future.result

        def counted():
            value = result()
            self.bytes += len(pickle.dumps(value))
            return value

        future.result = counted
        return future


def cluster(_):
    """Two one-core Dask workers, over two local threads"""
    rng, x, groups = paper_sized()
    runs = {
        "17,814 x 331, 250,000 permutations": partial(expression, x, groups, permutations=250_000),
        "all pairs of 35,000 x 128": partial(
            correlation, rng.normal(size=(35_000, 128)), [0, 1] * 64
        ),
    }
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(n_workers=2, **options) as workers, Client(workers) as client:
        for name, run in runs.items():
            run(permutations=1, client=client)  # Each worker loads the compiled code.
            local, metered = fastest(partial(run, threads=2), 1), Metered(client)
            show(f"{name}, local", local, "s")
            show("  on the cluster", fastest(partial(run, client=metered), 1) / local, "x", 1.25)
            show("  tasks", metered.tasks, "")
            show("  traffic for each task", metered.bytes / metered.tasks / 2**10, "KiB")


if __name__ == "__main__":
    sections = single_cell, million_cells, methylation, billions_of_pairs, refusals, growth, cluster
    main(__doc__, sections)
