"""Power, calibration and speed of `differential_modules`, beside two baselines.

The baselines are reimplementations from the papers' descriptions, not the R packages:
DiffCoEx (Tesson et al. 2010) and GSNCA (Rahmatallah et al. 2014).
"""

import os
import time
from pathlib import Path

import numpy as np
import pandas as pd
from measuring import fastest, fresh, main, show
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import squareform
from scipy.stats import false_discovery_control

import gpudiff
from gpudiff.gene_sets import enrich

N_FEATURES, N_CHANGED, N_SAMPLES = 600, 25, 50
GROUPS = np.repeat(["control", "case"], N_SAMPLES)
SETS = {f"set {i}": range(i * N_CHANGED, (i + 1) * N_CHANGED) for i in range(24)}
RUNS = int(os.environ.get("RUNS", "100"))
NULL_RUNS = int(os.environ.get("NULL_RUNS", "500"))
THREADS = int(os.environ.get("THREADS", "2"))
PERMUTATIONS = int(os.environ.get("PERMUTATIONS", "199"))
"""With a planted module, and in `enrich`. Fewer than the defaults, to save time."""
FEW = 39
"""Permutations in each null run. A permutation test has its level with any number."""


def planted(seed, r):
    """The first 25 features lose their correlation. Fifty others keep r = 0.5."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(N_FEATURES, 2 * N_SAMPLES))
    for block, strength in (x[:N_CHANGED, :N_SAMPLES], r), (x[100:150], 0.5):
        block[:] = (1 - strength) ** 0.5 * block + strength**0.5 * rng.normal(size=block.shape[1])
    return x


def modules(x, groups=GROUPS, permutations=PERMUTATIONS, **options):
    return gpudiff.differential_modules(
        x, groups, permutations=permutations, threads=THREADS, **options
    )


def spearman(x):
    return np.corrcoef(x.argsort(axis=1).argsort(axis=1))  # The simulations have no ties.


def diffcoex(x, rng, permutations=200, power=6, smallest=10):
    """Return the modules that DiffCoEx calls, best first.

    It clusters the topological overlap of the differences in signed r^2, and tests each cluster's
    dispersion by permuting the labels that chose it. A fixed cut stands in for the dynamic one.
    """
    first, second = (r * np.abs(r) for r in map(spearman, np.hsplit(x, 2)))
    adjacency = (np.abs(first - second) / 2) ** (power / 2)
    degrees = adjacency.sum(axis=1)
    overlap = (adjacency @ adjacency + adjacency) / (
        np.minimum.outer(degrees, degrees) + 1 - adjacency
    )
    tree = linkage(squareform(1 - overlap, checks=False), "average")
    cuts = (fcluster(tree, count, "maxclust") for count in np.geomspace(2, len(x) / 2, 20))
    # The cut that leaves the most clusters of a testable size.
    labels = max(cuts, key=lambda cut: (np.bincount(cut) >= smallest).sum())
    clusters = [
        np.flatnonzero(labels == k) for k in np.flatnonzero(np.bincount(labels) >= smallest)
    ]

    def dispersion(first, second):
        return ((first - second) ** 2).mean()

    tests = [permutation_test(x[rows], dispersion, rng, permutations) for rows in clusters]
    pvalues, scores = np.array(tests).T
    called = false_discovery_control(pvalues) <= 0.05
    return [clusters[i] for i in np.argsort(-scores) if called[i]]


def gsnca(x, sets, rng, permutations=1000):
    """Return each set's q-value for the L1 change in the leading eigenvector of its |r|."""

    def weights(r):
        vector = np.abs(np.linalg.eigh(np.abs(r) - np.eye(len(r)))[1][:, -1])
        return vector / vector.mean()

    def change(first, second):
        return np.abs(weights(first) - weights(second)).sum()

    tests = [permutation_test(x[list(rows)], change, rng, permutations) for rows in sets.values()]
    return false_discovery_control([pvalue for pvalue, _ in tests])


def permutation_test(x, statistic, rng, permutations):
    """Return a p-value and a standardised score. It stops once ten permutations have won."""
    real, null = statistic(*map(spearman, np.hsplit(x, 2))), []
    while len(null) < permutations and (wins := np.sum(np.array(null) >= real)) < 10:
        null.append(statistic(*map(spearman, np.hsplit(rng.permutation(x, axis=1), 2))))
    wins = np.sum(np.array(null) >= real)
    return (wins + 1) / (len(null) + 1), (real - np.mean(null)) / np.std(null)


def show_recovery(name, find, **targets):
    """A run finds the module if it calls one that is mostly true members."""
    found, started = [], time.process_time()
    for seed in range(RUNS):
        called = find(planted(seed, 0.35), seed)
        hits = [(np.sum(np.array(x) < N_CHANGED), len(x)) for x in called]
        found += [(true / size, true / N_CHANGED) for true, size in hits if 2 * true > size][:1]
    precision, recall = np.mean(found or [(np.nan, np.nan)], axis=0)
    for what, value in ("found", len(found) / RUNS), ("precision", precision), ("recall", recall):
        show(f"{name}: {what}", 100 * value, "%", at_least=targets.get(what))
    show(f"{name}: a run", (time.process_time() - started) / RUNS, "s")


def search(_):
    """25 of 600 features lose r = 0.35, beside a module that keeps its correlation"""

    def ours(x, seed):
        result = modules(x, rng=seed)
        return [result.members[name] for name in result.table["module"][: result.n_significant]]

    show_recovery("gpudiff", ours, found=85, precision=85, recall=70)


def search_baseline(_):
    """The same, for the DiffCoEx-style baseline"""
    show_recovery("DiffCoEx-style", lambda x, seed: diffcoex(x, np.random.default_rng(seed)))
    calls = [bool(diffcoex(planted(seed, 0), np.random.default_rng(seed))) for seed in range(RUNS)]
    show("DiffCoEx-style: runs with a call when nothing changes", 100 * np.mean(calls), "%")


def show_calls(name, qvalues, target=None):
    started = time.process_time()
    called = np.array([qvalues(planted(seed, 0.3), seed) for seed in range(RUNS)]) <= 0.05
    show(f"{name}: called", 100 * called[:, 0].mean(), "%", at_least=target)
    show(f"{name}: false discovery rate", 100 * false_share(called, 1), "%")
    show(f"{name}: a run", (time.process_time() - started) / RUNS, "s")


def sets(_):
    """The same at r = 0.3, as one of 24 given sets"""

    def ours(x, seed):
        return modules(x, sets=SETS, rng=seed).table.set_index("module")["qvalue"][list(SETS)]

    show_calls("gpudiff", ours, 80)


def sets_baseline(_):
    """The same, for the GSNCA-style baseline"""
    show_calls("GSNCA-style", lambda x, seed: gsnca(x, SETS, np.random.default_rng(seed)))


def features(_):
    """25 of 600 features lose r = 0.5"""
    one = {"any": range(2)}  # The features' table is the same, and the search is spared.
    tables = (modules(planted(seed, 0.5), sets=one, rng=seed).features for seed in range(RUNS))
    called = np.array([table.sort_values("feature")["qvalue"] for table in tables]) <= 0.05
    show("true features called", called[:, :N_CHANGED].sum(axis=1).mean(), "", at_least=15)
    show("false discovery rate", 100 * false_share(called, N_CHANGED), "%", at_most=5)


def false_share(called, n_true):
    return np.mean(called[:, n_true:].sum(axis=1) / np.maximum(called.sum(axis=1), 1))


def null(_):
    """Shuffled labels on 300 random leukemia probes, 33 against 95: runs with a call"""
    data, samples = gpudiff.datasets.leukemia()
    given = {name: rows for name, rows in SETS.items() if rows.stop <= 300}
    calls = []
    for seed in range(NULL_RUNS):
        rng = np.random.default_rng(seed)
        x = data.to_numpy()[rng.choice(len(data), 300, replace=False)]
        labels = rng.permutation(samples["lineage"].to_numpy())
        found, tested = (
            modules(x, labels, sets=s, permutations=FEW, rng=seed) for s in (None, given)
        )
        calls.append(
            [found.n_significant, tested.n_significant, found.features["qvalue"].min() <= 0.05]
        )
    for name, share in zip(
        ["search", "sets", "features"], np.mean(np.array(calls) > 0, 0), strict=True
    ):
        show(name, 100 * share, "%", at_most=7.5)


def gene_sets(_):
    """Shuffled platinum labels on ovarian tumours, with the Hallmark sets: runs with a call"""
    if not (paths := os.environ.get("OVARIAN")):
        print("  Skipped: set OVARIAN to matrix.tsv:samples.tsv:hallmark.gmt.")
        return
    matrix, sheet, gmt = map(Path, paths.split(os.pathsep))
    labels = pd.read_csv(sheet, sep="\t", index_col=0)["platinum_tcga2011"]
    labels = labels[labels.isin(["Sensitive", "Resistant"])]
    data, labels = pd.read_csv(matrix, sep="\t", index_col=0).align(labels, "inner", axis=1)
    hallmark, calls = gpudiff.io.read_gmt(gmt), []
    for seed in range(NULL_RUNS):
        shuffled = np.random.default_rng(seed).permutation(labels.to_numpy())
        genes = gpudiff.differential_expression(
            data, shuffled, permutations=FEW, rng=seed, threads=THREADS
        )
        calls.append(enrich(genes, hallmark, permutations=PERMUTATIONS).n_significant > 0)
    show("enrich", 100 * np.mean(calls), "%", at_most=7.5)


def speed(_):
    """All 12,625 leukemia probes, B against T"""
    setup = """
        x, samples = gpudiff.datasets.leukemia()
        pairs, modules = gpudiff.differential_correlation, gpudiff.differential_modules
        pairs(x[:200], samples["lineage"]), modules(x[:200], samples["lineage"])
    """
    (pairs, _, _), (seconds, _, peak) = (
        fresh(setup, f"{name}(x, samples['lineage'], threads={THREADS})")
        for name in ("pairs", "modules")
    )
    show("the search and the features", seconds, "s")
    show("over the default pair run", seconds / pairs, "x", at_most=4)
    show("peak memory", peak, "GiB", at_most=1)


def scaling(_):
    """Ten times the features, with 100 permutations"""
    x = np.random.default_rng(0).normal(size=(20_000, 2 * N_SAMPLES))
    for size in 100, 600, 2000:
        few, many = (
            fastest(lambda n=n: modules(x[:n], permutations=100), 2) for n in (size, 10 * size)
        )
        show(f"{10 * size:,} over {size:,}", many / few, "x", at_most=13)


if __name__ == "__main__":
    power = [search, search_baseline, sets, sets_baseline, features]
    main(__doc__, [*power, null, gene_sets, speed, scaling])
