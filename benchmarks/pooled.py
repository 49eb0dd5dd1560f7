"""The pooled null beside limma's moderated t, and the cost of tests between donors.

python benchmarks/pooled.py [real] [designs] [spread] [choice] [speed] [--runs N]
    [--series GSE42872_series_matrix.txt.gz] [--cells kang.h5ad]
"""

import argparse
import time

import numpy as np
import pandas as pd
from scipy import optimize, sparse, special, stats
from simulations import leukemia, two_groups
from small_studies import SMALL_DESIGNS, noise

import gpudiff
from gpudiff._core.fdr import benjamini_hochberg


def moderated_t(x, groups):
    """Return the calls of Smyth's (2004) test for two groups, with one prior for all features."""
    model = np.column_stack([groups, np.ones(len(groups))])
    effects, squares, _, _ = np.linalg.lstsq(model, np.asarray(x).T, rcond=None)
    freedom = len(groups) - 2
    variances = np.maximum(squares, 1e-5 * np.median(squares)) / freedom
    logs = np.log(variances) - special.digamma(freedom / 2) + np.log(freedom / 2)
    excess = max(logs.var(ddof=1) - special.polygamma(1, freedom / 2), 1e-5)
    half = optimize.brentq(lambda h: special.polygamma(1, h) - excess, 1e-4, 1e6)
    prior = np.exp(logs.mean() + special.digamma(half) - np.log(half))
    moderated = (2 * half * prior + freedom * variances) / (2 * half + freedom)
    t = effects[0] / np.sqrt(moderated * np.linalg.inv(model.T @ model)[0, 0])
    return benjamini_hochberg(2 * stats.t.sf(np.abs(t), freedom + 2 * half)) <= 0.05


def table(x, groups, **keywords):
    result = gpudiff.differential_expression(x, groups, threads=1, **keywords)
    return result.table.set_index("feature").sort_index()


def calls(x, groups, **keywords):
    return (table(x, groups, **keywords)["qvalue"] <= 0.05).to_numpy()


def real(runs):
    """Percent of runs with a call between random patients of one kind (target: limma's, or 6)."""
    x, samples = leukemia()
    x = x.loc[:, (samples["lineage"] == "B") & (samples["bcr_abl"] == "negative")].to_numpy()
    for n in 2, 3, 4, 5:
        rng, groups = np.random.default_rng(n), two_groups(n, n)
        drawn = (x[:, rng.choice(x.shape[1], 2 * n, replace=False)] for _ in range(runs))
        found = [(calls(y, groups).any(), moderated_t(y, groups).any()) for y in drawn]
        yield f"{n} + {n}", dict(zip(["pooled", "limma"], 100 * np.mean(found, 0), strict=True))


def designs(runs):
    """Percentages with no change, then a large one in 60 of 400 (targets: 5, 5 and 5 at most)."""
    for name, design in SMALL_DESIGNS.items():
        rng, rows = np.random.default_rng(0), []
        for _ in range(runs):
            x, groups, keywords = design(rng, 400)
            null = table(x, groups, **keywords)
            shape = groups / groups.max() if "trend" in keywords else groups == 1
            x[-60:] += np.outer(np.resize([1, -1], 60), shape) * (1.5 if "unit" in keywords else 5)
            found = calls(x, groups, **keywords)
            rows.append(
                {
                    "p < 0.05": (null["pvalue"].dropna() <= 0.05).mean(),
                    "any call": (null["qvalue"] <= 0.05).any(),
                    "FDR": found[:-60].sum() / max(found.sum(), 1),
                    "power": found[-60:].mean(),
                }
            )
        yield name, 100 * pd.DataFrame(rows).mean()


def spread(runs):
    """Calls where 50 of 1,000 genes change in spread alone, in 4 + 4 donors (target: some)."""
    donor = np.repeat(np.arange(8), 100)
    for factor in 1.25, 1.5, 2:
        rng, rows = np.random.default_rng(0), []
        for _ in range(max(1, runs // 10)):
            x = rng.normal(size=(1000, 800))
            x[:50, 400:] *= factor
            x += 0.3 * rng.normal(size=(1000, 8))[:, donor]
            found = calls(x, donor // 4, unit=donor)
            bulk = moderated_t(x.reshape(1000, 8, 100).mean(axis=2), two_groups(4, 4))
            rows.append([found[:50].sum(), found[50:].sum(), bulk[:50].sum()])
        yield f"sd x {factor}", pd.Series(np.mean(rows, 0), ["true", "false", "pseudobulk, true"])


def choice(runs):
    """True calls in one run of 5,000 features: 250 shift by 2 sd, or split into two modes."""
    for n in 4, 6, 8, 9, 10:
        groups, row = two_groups(n, n), {}
        for change, shifts in ("shift", 2), ("modes", np.resize([-5, 5], n)):
            x = noise(np.random.default_rng(0), 5000, 2 * n)
            x[-250:, n:] += shifts
            row |= {
                (change, "pooled"): calls(x, groups, null="pooled")[-250:].sum(),
                (change, "limma"): moderated_t(x, groups)[-250:].sum(),
            }
            for statistic in "emd", "omnibus":
                own = calls(x, groups, null="own", statistic=statistic)
                row[change, f"own {statistic}"] = own[-250:].sum()
        yield f"{n} + {n}", pd.Series(row)


def speed(runs):
    """Seconds for 500 genes in 24 donors (target: permutations add the same for any cells)."""
    for n_cells in 300, 3000:
        rng, donor = np.random.default_rng(0), np.repeat(np.arange(24), n_cells)
        rates = np.exp(rng.normal(-2, 1.2, (500, 1)) + 0.3 * rng.normal(size=(500, 24)))
        x = sparse.csr_array(np.log1p(rng.poisson(rates[:, donor])))
        table(x[:5], donor % 2, unit=donor)
        row = {}
        for null, count in ("own", 2000), ("own", 20_000), ("own", 200_000), ("pooled", "auto"):
            start = time.perf_counter()
            table(x, donor % 2, unit=donor, null=null, permutations=count, check_depth=False)
            row[f"{null}, {count}"] = time.perf_counter() - start
        yield f"{24 * n_cells:,} cells", row


def public_files(series, cells):
    if series:
        x, groups = pd.read_csv(series, sep="\t", comment="!", index_col=0), two_groups(3, 3)
        ours, peer = calls(x.to_numpy(), groups), moderated_t(x, groups)
        print(f"GSE42872: {ours.sum():,} calls (target: 8,000)")
        print(f"  limma {peer.sum():,}, both {(ours & peer).sum():,}")
    if cells:
        import anndata

        data = anndata.read_h5ad(cells)
        data = data[data.obs["cell"] == "CD14+ Monocytes"]
        result = gpudiff.differential_expression(data, "stim", unit="ind", counts=True)
        print(f"Kang: {result.n_significant} calls (target: 40, with ISG15 in the first five)")
        print("  led by", *result.table["feature"][:5])


if __name__ == "__main__":
    parts = {part.__name__: part for part in (real, designs, spread, choice, speed)}
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("--series")
    parser.add_argument("--cells")
    arguments = parser.parse_args()
    public_files(arguments.series, arguments.cells)
    for part in map(parts.__getitem__, arguments.parts):
        figures = pd.DataFrame(dict(part(arguments.runs))).T
        print(part.__doc__, figures.round(2).to_string(), sep="\n", end="\n\n", flush=True)
