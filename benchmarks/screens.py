"""Screens: false calls and speed beside illico, the cost of many groups, and a backed file.

Usage: python benchmarks/screens.py [SECTION ...]. It needs about 4 GiB of scratch disk.
"""

from functools import partial

import anndata
import numpy as np
import pandas as pd
from measuring import fastest, fresh, main, show
from scipy import sparse, stats

from gpudiff import differential_expression

against_control = partial(differential_expression, groups="guide", reference="control", unit=False)


def log_normalised(rng, n_cells, n_genes, folds=None):
    """Counts with about a tenth of the values above 0, scaled and logged as by scanpy."""
    rates = rng.lognormal(-2.75, 1.2, n_genes)
    chunks = []
    for cells in np.array_split(np.arange(n_cells), n_cells // 1000):
        means = np.outer(rng.lognormal(0, 0.3, len(cells)), rates)
        chunk = sparse.csr_array(rng.poisson(means if folds is None else means * folds(cells)))
        chunks.append(sparse.diags_array(1e4 / chunk.sum(axis=1)) @ chunk)
    return sparse.csr_matrix(sparse.vstack(chunks).log1p(), dtype=np.float32).sorted_indices()


def guides(rng, n_controls, sizes):
    """Shuffled labels. The control is code 0."""
    codes = rng.permutation(np.repeat(np.arange(len(sizes) + 1), [n_controls, *sizes]))
    return pd.Categorical.from_codes(codes, ["control", *(f"g{i}" for i in range(len(sizes)))])


def null_screen(rng):
    cells, sizes = anndata.AnnData(log_normalised(rng, 33_928, 2000)), np.zeros(300)
    while sizes.sum() != len(cells) - 3000:
        sizes = rng.integers(30, 171, 300)
    cells.obs["guide"] = guides(rng, 3000, sizes)
    return cells


def speed(_):
    """33,928 sparse cells x 2,000 genes of noise: 300 groups of 30 to 170, and 3,000 controls"""
    from illico import asymptotic_wilcoxon
    from joblib import cpu_count

    cells = null_screen(np.random.default_rng(0))
    illico = partial(asymptotic_wilcoxon, cells, True, "guide", "control", n_threads=cpu_count())
    n_calls = np.sum(stats.false_discovery_control(illico()["p_value"].fillna(1)) <= 0.05)
    peer = fastest(illico)
    # The cost hangs on how small the smallest p-values happen to be, so the labels are redrawn.
    against_control(cells[:, :100].copy())
    times = []
    for rng in np.random.default_rng(1).spawn(5):
        cells.obs["guide"] = cells.obs["guide"].array.take(rng.permutation(len(cells)))
        times.append(fastest(partial(against_control, cells), repeats=1))
    show("illico", peer, "s")
    show("  its calls", n_calls, "")
    show("gpudiff, the median of 5 labellings", np.median(times), "s")
    show("  the slowest", max(times), "s")
    show("  the median over illico's time", np.median(times) / peer, "x", at_most=2)


def false_calls(_):
    """The same screen, under 20 labellings"""
    cells, n_clean, shares = null_screen(np.random.default_rng(0)), 0, []
    for rng in np.random.default_rng(2).spawn(20):
        cells.obs["guide"] = cells.obs["guide"].array.take(rng.permutation(len(cells)))
        result = against_control(cells, rng=rng)
        n_clean += result.n_significant == 0
        shares.append([np.mean(result.table["pvalue"] <= level) for level in (0.05, 1e-4)])
    show("runs with no call", n_clean, "", at_least=19)
    for level, share in zip((0.05, 1e-4), np.mean(shares, axis=0), strict=True):
        show(f"p-values of at most {level:g}", 100 * share, "%")


def power(_):
    """20 groups of 100 cells, 1,000 controls and 4,000 genes; 2% of tests change, up to 4-fold"""
    rng = np.random.default_rng(0)
    labels = guides(rng, 1000, [100] * 20)
    folds = np.where(rng.random((21, 4000)) < 0.02, 4 ** rng.uniform(-1, 1, (21, 4000)), 1)
    folds[0] = 1
    x = log_normalised(rng, len(labels), 4000, lambda cells: folds[labels.codes[cells]]).T.tocsr()
    table = differential_expression(x, labels, reference="control").table
    called = table[table["qvalue_within"] <= 0.05]
    codes = labels.categories.get_indexer(called["group"])
    together, apart = np.sum(folds[codes, called["feature"].astype(int)] != 1), 0
    for code, group in enumerate(labels.categories[1:], 1):
        table = differential_expression(x, labels, compare=["control", group]).table
        apart += np.sum(folds[code, table["feature"][table["qvalue"] <= 0.05]] != 1)
    show("true calls by qvalue_within", together, "")
    show("true calls of separate runs", apart, "")


def separate_runs(_):
    """One call for all the groups, over the time of a run for each"""
    rng = np.random.default_rng(0)
    bulk = rng.normal(size=(5000, 120)), np.arange(120) % 4
    bulk[0][:250] += bulk[1] == 1
    types = np.arange(4000) % 8
    folds = np.where(rng.random((8, 2000)) < 0.03, 3, 1)
    cells = log_normalised(rng, 4000, 2000, lambda cells: folds[types[cells]]).T.tocsr(), types
    for name, (x, labels) in {"4 groups, dense": bulk, "8 cell types, sparse": cells}.items():
        run, groups = partial(differential_expression, x), np.unique(labels).tolist()
        for reference, separate in [
            (0, [partial(run, labels, compare=[0, group]) for group in groups[1:]]),
            ("rest", [partial(run, labels == group) for group in groups]),
        ]:
            ratio = fastest(partial(run, labels, reference=reference), 2)
            ratio /= sum(fastest(each, 2) for each in separate)
            against = "the rest" if reference == "rest" else "a control"
            show(f"{name}, against {against}", ratio, "x", at_most=1.2)


def backed(folder):
    """300,000 cells x 8,000 genes from a backed .h5ad: 2,000 groups, and 4,000 controls"""
    rng, path = np.random.default_rng(0), folder / "screen.h5ad"
    # The labels are random, so repeating 10,000 cells at other scales leaves the null true.
    cells = log_normalised(rng, 10_000, 8000)
    x = sparse.vstack([cells * scale for scale in np.linspace(0.99, 1.01, 30, dtype=np.float32)])
    obs = pd.DataFrame({"guide": guides(rng, 4000, [148] * 2000)}, np.arange(300_000).astype(str))
    anndata.AnnData(x, obs).write_h5ad(path)
    del x
    setup = f"import anndata; cells = anndata.read_h5ad('{path}', backed='r')"
    work = "gpudiff.differential_expression(cells, 'guide', reference='control', unit=False)"
    seconds, _, peak = fresh(setup, work)
    show("time for 16 million tests", seconds, "s")
    show("peak memory", peak, "GiB", at_most=3)


if __name__ == "__main__":
    main(__doc__, [speed, false_calls, power, separate_runs, backed])
