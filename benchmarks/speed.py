"""Speed through the public functions and the command line, beside peers and floors.

Usage: python benchmarks/speed.py [SECTION ...]. The targets are for two cores.
"""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pandas as pd
from measuring import command, fastest, fresh, main, show
from scipy import stats
from threadpoolctl import threadpool_limits

import gpudiff
from gpudiff._core.runtime import allowed_cores

expression = partial(gpudiff.differential_expression, device="cpu", progress=False)
correlation = partial(gpudiff.differential_correlation, device="cpu", progress=False)
modules = partial(gpudiff.differential_modules, device="cpu", progress=False)


def paper_sized():
    rng = np.random.default_rng(0)
    return rng, pd.DataFrame(rng.normal(size=(17_814, 331))), np.arange(331) < 97


def with_gaps(rng, x):
    return x.mask(rng.random(x.shape) < 0.1)


def features(_):
    """17,814 x 331, 1,000 permutations"""
    rng, x, groups = paper_sized()
    ours = fastest(lambda: expression(x, groups, permutations=1000), 5)
    show("EMD", ours, "s")
    test = partial(stats.permutation_test, statistic=stats.wasserstein_distance, n_resamples=1000)
    rows = x[:10].to_numpy()
    peer = fastest(lambda: [test((row[groups], row[~groups])) for row in rows]) * len(x) / 10
    show("scipy.stats.permutation_test, scaled from 10 genes", peer, "s")
    show("SciPy over ours", peer / ours, "x", at_least=3000)
    x.loc[:355, groups] += rng.uniform(0.2, 1, (356, 1))
    show("auto with 2% true genes", fastest(lambda: expression(x, groups)) / ours, "x", at_most=6)


def designs(_):
    """17,814 x 331, 1,000 permutations: time over plain EMD's"""
    rng, x, groups = paper_sized()
    run = partial(expression, data=x, groups=groups, permutations=1000)
    batches, units = np.arange(331) // 8 % 4, np.arange(331) // 4 * 2 + groups
    plain = fastest(run, 5)
    for name, keywords, limit in [
        *((name, {"statistic": name}, 2) for name in ("ks", "cvm", "omnibus")),
        ("bin_width=0.2", {"bin_width": 0.2}, 2),
        ("strata", {"strata": batches}, 3),
        ("unit", {"unit": units}, 3),
        ("strata and unit", {"strata": batches, "unit": units}, 3),
        ("3 covariates", {"covariates": rng.normal(size=(331, 3)) + groups[:, None]}, 3),
        ("a trend", {"groups": rng.normal(size=331), "trend": True}, 3),
        ("by, in 2 subsets", {"by": np.arange(331) % 2}, 2),
        ("3 groups, so 3 pairs", {"groups": np.arange(331) % 3}, 9),
        ("10% missing", {"data": with_gaps(rng, x)}, 2),
        ("10% missing, in strata", {"data": with_gaps(rng, x), "strata": batches}, 5),
    ]:
        show(name, fastest(partial(run, **keywords)) / plain, "x", at_most=limit)


def contrasts(_):
    """8 groups in 5,000 x 240, with defaults: time over that of a separate run for each"""
    rng, groups = np.random.default_rng(0), np.arange(240) % 8
    x = rng.normal(size=(5000, 240)) + (rng.random((5000, 8)) < 0.02)[:, groups]
    separately = {
        0: lambda: [expression(x, groups, compare=[0, group]) for group in range(1, 8)],
        "rest": lambda: [expression(x, groups == group) for group in range(8)],
    }
    for reference, loop in separately.items():
        together = fastest(partial(expression, x, groups, reference=reference), 2)
        show(f"reference={reference!r}", together / fastest(loop, 2), "x", at_most=1.2)


def bare_products(sizes, n_features, tile=384):
    """One pass's float32 products alone, on cache-sized tiles and all cores."""
    rng = np.random.default_rng(0)
    factors = [rng.random((n_features, n), dtype=np.float32) for n in sizes]

    def band(top):
        out = np.empty((tile, tile), dtype=np.float32)
        for left in range(top, n_features, tile):
            for x in factors:
                a, b = x[top : top + tile], x[left : left + tile]
                np.matmul(a, b.T, out=out[: len(a), : len(b)])

    with threadpool_limits(1), ThreadPoolExecutor(allowed_cores()) as pool:
        return fastest(lambda: list(pool.map(band, range(0, n_features, tile))), 7)


def pairs(_):
    """All 79,689,000 pairs of the leukemia data"""
    import dcona

    x, samples = gpudiff.datasets.leukemia()
    floor = bare_products((95, 33), len(x))
    show("the bare products of one pass", floor, "s")
    scores = fastest(lambda: correlation(x, samples["lineage"], permutations=0))
    show("no permutations", scores, "s")
    show("  over the products", scores / floor, "x", at_most=8)
    ours = fastest(lambda: correlation(x, samples["lineage"]))
    show("defaults", ours, "s")
    show("  over the products", ours / floor, "x", at_most=70)
    sheet = pd.DataFrame({"Sample": samples.index, "Group": samples["lineage"].to_numpy()})
    test = partial(dcona.ztest, repeats_number=20, process_number=allowed_cores())
    peer = fastest(lambda: test(x[:600], sheet, "B", "T"), 2) * len(x) * (len(x) - 1) / (600 * 599)
    show("DCoNA, 20 permutations, scaled from 600 probes", peer, "s")
    show("DCoNA over ours", peer / ours, "x", at_least=50)
    work = "gpudiff.differential_correlation(x, samples['lineage'], device='cpu')"
    show("peak memory", fresh("x, samples = gpudiff.datasets.leukemia()", work)[2], "GiB", 1)


def two_omics(_):
    """1,640 x 38,852 pairs in 78 samples"""
    rng = np.random.default_rng(0)
    x, y = (pd.DataFrame(rng.normal(size=(m, 78))) for m in (1640, 38_852))
    run = partial(correlation, data=x, groups=np.arange(78) % 2, other=y)
    plain = fastest(run, 2)
    show("defaults", plain, "s", at_most=10)
    setup = "x, y = rng.normal(size=(1640, 78)), rng.normal(size=(38852, 78))"
    work = "gpudiff.differential_correlation(x, np.arange(78) % 2, other=y, device='cpu')"
    show("peak memory", fresh(setup, work)[2], "GiB", at_most=1)
    for name, keywords, limit in [
        *((name, {"correlation": name}, 1.5) for name in ("pearson", "bicor")),
        *((name, {"method": name}, 1.5) for name in ("discordant", "fisher", "interaction")),
        ("strata", {"strata": np.arange(78) // 20}, None),
        ("2 covariates", {"covariates": rng.normal(size=(78, 2))}, None),
        ("10% missing", {"data": with_gaps(rng, x), "other": with_gaps(rng, y)}, 2),
    ]:
        show(f"{name}, over the defaults", fastest(partial(run, **keywords), 2) / plain, "x", limit)


def small(folder):
    """Start-up, and 200 x 60 with defaults"""
    show("gpudiff --help", fastest(lambda: command("-m", "gpudiff", "--help")), "s", 0.3)
    show("import gpudiff", fastest(lambda: command("-c", "import gpudiff")), "s", 1)
    x = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 60))).add_prefix("s")
    groups = pd.Series(["a", "b"] * 30, x.columns, name="group")
    x.rename(index="g{}".format).to_csv(folder / "x.tsv", sep="\t", index_label="gene")
    groups.to_csv(folder / "sheet.tsv", sep="\t", index_label="sample")
    files = folder / "x.tsv", "--samples", folder / "sheet.tsv", "--group", "group"
    compiling = 0
    for name, function in {
        "expression": expression,
        "correlation": correlation,
        "modules": modules,
    }.items():
        show(f"{name}, in Python", fastest(partial(function, x, groups)), "s", 1)
        work = f"gpudiff.differential_{name}(rng.normal(size=(200, 60)), [0, 1] * 30, device='cpu')"
        first = min(fresh("", work)[0] for _ in range(3))
        show("  as a process's first call", first, "s")
        compiling += fresh("", work, NUMBA_CACHE_DIR=str(folder / name))[0] - first
        line = partial(command, "-m", "gpudiff", name, *files, "-o", folder / "out.tsv")
        show("  from the command line", fastest(line), "s", 2)
    show("compiling all three, on the very first run", compiling, "s", 10)
    demo = partial(command, "-m", "gpudiff", "demo", "-o", folder, NUMBA_CACHE_DIR=str(folder))
    show("gpudiff demo, the first time", fastest(demo, 1), "s", 30)
    show("gpudiff demo, again", fastest(demo, 1), "s")


def without_avx512(_):
    """Kernels compiled for AVX2, over those for this CPU"""
    from llvmlite.binding import get_host_cpu_features

    if not get_host_cpu_features().get("avx512f"):
        print("  This CPU has no AVX-512, so there is nothing to compare.")
        return
    avx2 = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx2,+fma"}
    for name, shape, count in ("expression", (17_814, 331), 1000), ("correlation", (8000, 128), 20):
        work = f"gpudiff.differential_{name}(x, groups, permutations={count}, device='cpu')"
        setup = f"x, groups = rng.normal(size={shape}), np.arange({shape[1]}) % 2\n{work}"
        show(name, fresh(setup, work, **avx2)[0] / fresh(setup, work)[0], "x", at_most=2)


if __name__ == "__main__":
    main(__doc__, [features, designs, contrasts, pairs, two_omics, small, without_avx512])
