"""gpudiff on a GPU: agreement with the CPU, speed, and how the CPU scales with its cores.

The speed targets are for an H100 or H200 beside 16 cores. With no GPU, only the CPU's scaling runs.
SCALE=0.01 in the environment shrinks every job, for a dry run.
"""

import os
import time
import warnings
from collections import Counter
from functools import cache, partial

import anndata
import numpy as np
import pandas as pd
from measuring import fastest, fresh, main, show
from scipy import sparse

import gpudiff
from gpudiff._core.runtime import allowed_cores
from gpudiff.backends import select_backend
from gpudiff.backends.cuda.cards import card_name

SCALE = float(os.environ.get("SCALE", "1"))
ANALYSES = {
    name: partial(getattr(gpudiff, f"differential_{name}"), progress=False)
    for name in ("expression", "correlation", "modules")
}
expression, correlation, modules = ANALYSES.values()
PRIMITIVES = (
    *("asarray", "null_scores", "exceedances", "pool", "drawn_scores", "drawn_exceedances"),
    *("rank_groups", "count_batch"),
)


def scaled(count, least=40):
    return max(least, round(count * SCALE))


@cache
def cohort(n_features, n_samples):
    """Noise, with 1% of the features shifted in one group and 1% correlated in the other."""
    rng = np.random.default_rng(0)
    values = rng.normal(size=(n_features, n_samples))
    second, few = np.arange(n_samples) >= n_samples * 0.4, max(2, n_features // 100)
    values[:few, second] += 0.7
    values[few : 2 * few, ~second] += 1.5 * rng.normal(size=(~second).sum())
    return pd.DataFrame(values), pd.Series(second)


@cache
def screen(n_cells, n_genes, n_groups):
    """Log counts at 10% density, in which nothing differs. One cell in 30 is a control."""
    rng, chunks = np.random.default_rng(0), []
    rates = np.minimum(rng.gamma(0.7, 0.1 / 0.7, n_genes), 1)
    for cells in np.array_split(np.arange(n_cells), 100):
        chunk = sparse.csr_matrix(rng.random((len(cells), n_genes), np.float32) < rates)
        chunk.data = np.log1p(rng.geometric(0.5, chunk.nnz), dtype=np.float32)
        chunks.append(chunk)
    guides = np.where(np.arange(n_cells) < n_cells // 30, -1, np.arange(n_cells) % n_groups)
    obs = pd.DataFrame({"guide": guides}, np.arange(n_cells).astype(str))
    cells = anndata.AnnData(sparse.vstack(chunks), obs)
    return partial(expression, cells, "guide", reference=-1, unit=False)


def large_jobs(share=1):
    """Yield each job's name, its call and its target in seconds. `share` shortens the longest."""
    genes, pairs = cohort(scaled(17_814), 331), cohort(scaled(20_000), 128)
    for count, target in (1000, 0.05), (scaled(1_000_000 * share), 3):
        run = partial(expression, *genes, permutations=count)
        yield f"{len(genes[0]):,} x 331, {count:,} permutations", run, target
    yield f"all pairs of {len(pairs[0]):,} x 128", partial(correlation, *pairs), 1
    yield f"modules of {len(pairs[0]):,} x 128", partial(modules, *pairs), 1
    sizes = scaled(300_000, 600), scaled(8000 * share), scaled(2000, 3)
    yield "a screen of {:,} cells x {:,} genes, {:,} groups".format(*sizes), screen(*sizes), 7


def agreement(_):
    """The GPU against the CPU, on the leukemia data with one seed"""
    x, samples = gpudiff.datasets.leukemia()
    x, count = x[: scaled(len(x))], scaled(10_000)

    def on_both(analysis, *arguments, **keywords):
        return (analysis(*arguments, **keywords, device=device) for device in ("cuda", "cpu"))

    for statistic in "emd", "ks", "cvm", "omnibus":
        results = on_both(
            expression, x, samples["bcr_abl"], statistic=statistic, permutations=count
        )
        gpu, cpu = (result.table.set_index("feature") for result in results)
        gap = (gpu["score"] / cpu["score"] - 1).abs().max()
        show(f"{statistic}: largest relative difference in a score", gap, "", at_most=1e-5)
        moved = ((gpu["pvalue"] - cpu["pvalue"]).abs() * (count + 1)).round().max()
        show("  in a count of exceedances", moved, "", at_most=2)
    for method in "adaptive", "fisher":
        gpu, cpu = on_both(correlation, x[:3000], samples["lineage"], method=method)
        both = gpu.table.merge(cpu.table, on=["feature_a", "feature_b"])
        lost = 100 * (1 - len(both) / len(cpu.table))
        show(f"{method}: pairs in only the CPU's table", lost, "%", at_most=1)
        gap = max((both[f"{r}_x"] - both[f"{r}_y"]).abs().max() for r in ("r_1", "r_2"))
        show("  largest difference in r", gap, "", at_most=1e-5)
        calls = 100 * abs(gpu.n_significant - cpu.n_significant) / max(cpu.n_significant, 1)
        show("  difference in the number of calls", calls, "%", at_most=1)
    results = on_both(modules, x[:3000], samples["lineage"])
    gpu, cpu = (set(next(iter(result.members.values()))) for result in results)
    show("modules: the first's members that differ", 100 * len(gpu ^ cpu) / len(cpu), "%", 5)


def speed(_):
    """From a host DataFrame or AnnData to the table, once compiled"""
    for name, run, target in large_jobs():
        seconds = fastest(partial(run, device="cuda"))
        show(name, seconds, "s", at_most=target)
        on_cpu = fastest(partial(run, device="cpu"), 2)
        show(f"  against {allowed_cores()} cores", on_cpu / seconds, "x", at_least=10)
        for part, spent in profile(run).most_common(4):
            show(f"  of which {part}", spent, "s")


def profile(run):
    """Divide one run's seconds among the backend's primitives, waiting for the card at each."""
    backend, spent, inside = select_backend("cuda"), Counter(), []
    wait = backend.xp.cuda.Device().synchronize

    def timed(name, primitive, *arguments):
        if inside:
            return primitive(*arguments)
        inside.append(name)
        wait()
        started = time.perf_counter()
        result = primitive(*arguments)
        wait()
        spent[inside.pop()] += time.perf_counter() - started
        return result

    for name in PRIMITIVES:
        setattr(backend, name, partial(timed, name, getattr(backend, name)))
    whole = fastest(partial(run, device=backend), 1)
    return spent + Counter({"array code and the host": whole - spent.total()})


def small(_):
    """How much slower device="auto" is than the CPU. The smallest job stays off the card."""
    for shape in (200, 60), (scaled(1000), 40), (scaled(2000), 128):
        for name, analysis in ANALYSES.items():
            auto, cpu = (
                fastest(partial(analysis, *cohort(*shape), device=x)) for x in ("auto", "cpu")
            )
            show(f"{name}, {shape[0]:,} x {shape[1]}", auto - cpu, "s", at_most=0.1)


def first_call(_):
    """How much longer a process's first call takes, with the kernels cached on disk"""
    n_features = scaled(2000)
    setup = f"study = rng.normal(size=({n_features}, 128)), [0, 1] * 64"
    for name in ANALYSES:
        work = f"gpudiff.differential_{name}(*study, device='cuda')"
        later = fresh(f"{setup}\n{work}", work)[0]  # It also fills the cache.
        show(name, fresh(setup, work)[0] - later, "s", at_most=3)


def cpu_scaling(_):
    """The CPU's speed, over that of two threads"""
    for name, run, _ in large_jobs(share=0.02):
        two = fastest(partial(run, device="cpu", threads=2), 2)
        show(f"{name}, on 2", two, "s")
        for threads in (n for n in (4, 8, 16) if n <= allowed_cores()):
            seconds = fastest(partial(run, device="cpu", threads=threads), 2)
            show(f"  on {threads}", two / seconds, "x", at_least=5 if threads == 16 else None)


if __name__ == "__main__":
    warnings.filterwarnings("error", "The .* kernel failed its check")
    try:
        print(card_name(select_backend("cuda").card))
        sections = [agreement, speed, small, first_call, cpu_scaling]
    except gpudiff.InputError as error:
        print(f"Nothing is measured on a GPU: {error}")
        sections = [cpu_scaling]
    main(__doc__, sections)
