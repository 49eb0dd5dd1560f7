"""Estimated p-values against exact distributions, and against millions of counted permutations.

Usage: python benchmarks/tails.py
"""

from itertools import product

import numpy as np
import pandas as pd
import simulations as sim
from scipy import stats

from gpudiff import differential_expression

SIZES = (30, 30), (60, 60), (20, 200), (95, 33), (400, 300)
COUNTED = 2**21


def by_feature(x, groups, **keywords):
    result = differential_expression(x, groups, check_depth=False, **keywords)
    return result.table.sort_values("feature", ignore_index=True)


def exact_difference(a, b, n1, n2):
    """Fisher's distribution, ordered by the difference in shares rather than by probability."""
    k = np.arange(a + b + 1)
    as_large = abs(k * n2 - (a + b - k) * n1) >= abs(a * n2 - b * n1)
    return stats.hypergeom.pmf(k[as_large], n1 + n2, a + b, n1).sum()


def exact_cases(rng):
    """Yield a name, and the estimated and exact p-values of some features."""
    for n1, n2 in SIZES:
        groups, sizes = sim.two_groups(n1, n2), np.linspace(0.3, 5, 60)[:, None]
        for name, x in (
            ("KS, shift", rng.normal(size=(60, n1 + n2)) + sizes * groups),
            ("KS, spread", rng.normal(size=(60, n1 + n2)) * (1 + 3 * sizes * groups)),
        ):
            exact = [stats.ks_2samp(row[:n1], row[n1:], method="exact").pvalue for row in x]
            yield name, by_feature(x, groups, statistic="ks"), exact
        for low, statistic in product((0.01, 0.2), ("emd", "ks", "cvm", "omnibus")):
            x = 1.0 * (rng.random((60, n1 + n2)) < low + sizes / 5 * (1 - low) * (1 - groups))
            table = by_feature(x, groups, statistic=statistic)
            ones = x[:, :n1].sum(axis=1).astype(int), x[:, n1:].sum(axis=1).astype(int)
            counts = [*zip(*ones, strict=True)]
            yield "two values", table, [exact_difference(a, b, n1, n2) for a, b in counts]
            fisher = [stats.fisher_exact([[a, n1 - a], [b, n2 - b]]).pvalue for a, b in counts]
            yield f"Fisher, {'equal' if n1 == n2 else 'unequal'} groups", table, fisher
    for n in 40, 90:
        up = rng.random((60, n)) < np.linspace(0.7, 1, 60)[:, None]
        exact = [stats.binomtest(int(k), n).pvalue for k in up.sum(axis=1)]
        pairs = np.tile(np.arange(n), 2)
        yield (
            "paired signs",
            by_feature(np.c_[~up, up] * 1.0, sim.two_groups(n, n), strata=pairs),
            exact,
        )


def against_exact():
    """Errors in log10 p, down to -30. The target is within 0.5 + 15%."""
    cases = pd.concat(
        table.assign(case=name, exact=np.log10(np.maximum(exact, 1e-300)))
        for name, table, exact in exact_cases(np.random.default_rng(0))
    ).query("-30 <= exact <= -3")
    cases["error"] = np.log10(cases["pvalue"]) - cases["exact"]
    cases["within"] = cases["error"].abs() <= 0.5 - 0.15 * cases["exact"]
    return cases.groupby("case").agg(
        n=("error", "size"), within=("within", "mean"), low=("error", "min"), high=("error", "max")
    )


def against_counts():
    """Estimated over counted p-value, where 20 or more of 2 million permutations reach a score."""
    rng, rows = np.random.default_rng(0), []
    x, samples = sim.leukemia()
    studies = {"leukemia": (x[:4000], samples["lineage"], {})}
    for name in "batches", "paired", "covariate", "zeros and ties", "three groups", "trend":
        x, groups, design = sim.FEATURE_NULLS[name](rng, 600)
        studies[name] = x + rng.uniform(0.3, 0.8, (600, 1)) * stats.zscore(groups), groups, design
    x = rng.standard_t(3, (600, 80)) * (1 + 2 * sim.two_groups(40, 40))
    studies["heavy tails, spread"] = x, sim.two_groups(40, 40), {}
    for name, (x, groups, design) in studies.items():
        table = differential_expression(x, groups, check_depth=False, **design).table
        table = table[table["pvalue_from"] == "estimated"].query("pvalue > 1e-6")[-60:]
        kept = pd.DataFrame(x).loc[table["feature"]]
        counted = by_feature(kept, groups, permutations=COUNTED, **design).set_index("feature")
        counted = counted.query(f"pvalue > {20 / COUNTED}")["pvalue"]
        ratios = (table.set_index("feature")["pvalue"] / counted).dropna()
        rows.append({"study": name, "n": len(ratios), **ratios.quantile([0, 0.05, 0.5, 0.95, 1])})
    return pd.DataFrame(rows)


if __name__ == "__main__":
    for section in against_exact, against_counts:
        print(f"\n{section.__doc__}\n{section().round(2).to_string()}", flush=True)
