"""False calls under each null, and power on planted effects, over hundreds of seeded runs.

Usage: python benchmarks/calibration.py [--runs N] [SECTION ...]
"""

import argparse
from functools import partial

import numpy as np
import pandas as pd
import simulations as sim
from simulations import bootstrapped, generators, run

from gpudiff import differential_correlation, differential_expression

STATISTICS = ("emd", "ks", "cvm", "omnibus")
# The other measures and methods, each on the nulls that are hardest for it.
VARIANTS = [
    ("heavy tails", {"correlation": "pearson"}),
    ("shuffled lineage", {"correlation": "pearson"}),
    ("shuffled lineage", {"correlation": "bicor"}),
    ("shuffled lineage", {"method": "discordant"}),
    ("shuffled lineage", {"method": "fisher"}),
    ("zeros and ties", {"method": "interaction"}),
    ("compositions", {"correlation": "sparcc"}),
]


def feature_nulls(runs):
    """Share of p-values under 0.05 / share of runs with any call, on 300 null features."""
    for name, null in (sim.FEATURE_NULLS | {"bootstrap resample": bootstrapped}).items():
        row = {"null": name}
        for statistic in STATISTICS:
            test = partial(
                run, differential_expression, null, statistic=statistic, check_depth=False
            )
            results = [test(rng, 300) for rng in generators(name + statistic, runs)]
            small = np.mean([(r.table["pvalue"].dropna() < 0.05).mean() for r in results])
            row[statistic] = f"{small:.1%} / {np.mean([r.n_significant > 0 for r in results]):.1%}"
        yield row


def share_with_calls(function, name, null, runs, n_features, **keywords):
    results = (run(function, null, rng, n_features, **keywords) for rng in generators(name, runs))
    return f"{np.mean([result.n_significant > 0 for result in results]):.1%}"


def pair_nulls(runs):
    """Share of runs with any call, on 80 null features with 20 permutations."""
    nulls = sim.PAIR_NULLS | {"compositions": partial(sim.compositions, shift=1)}
    for name, changed in [*((name, {}) for name in sim.PAIR_NULLS), *VARIANTS]:
        variant = "".join(changed.values()) or "default"
        keywords = {"permutations": 20, "top": 0, "check_depth": False} | changed
        share = share_with_calls(
            differential_correlation, name + variant, nulls[name], runs, 80, **keywords
        )
        yield {"null": name, "variant": variant, "runs with a call": share}


def shuffled_labels(runs):
    """Share of runs with any call on the leukemia data with shuffled labels, with defaults."""
    for column in "bcr_abl", "lineage":
        share = partial(share_with_calls, name=column, null=sim.shuffled(column), runs=runs)
        yield {
            "labels": column,
            "all 12,625 probes": share(differential_expression, n_features=12_625),
        }


def finds(results, n_true):
    true, false = np.array([sim.true_and_false(result, n_true) for result in results]).T
    return f"{true.mean():,.0f} ({np.mean(false / np.maximum(true + false, 1)):.1%})"


def feature_power(runs):
    """True finds of 250 among 4,000 features (mean share of false calls)."""
    for change in sim.CHANGES:
        row = {"change": change}
        for statistic in STATISTICS:
            results = (
                differential_expression(
                    *sim.planted_features(rng, change), statistic=statistic, rng=rng
                )
                for rng in generators(change, runs // 5)
            )
            row[statistic] = finds(results, 250)
        yield row


def pair_power(runs):
    """True pairs found in planted modules among 300 features (mean share of false calls)."""
    for name, module in sim.MODULES.items():
        row = {"module": name, "true pairs": module[0] * (module[0] - 1) // 2}
        for method in "adaptive", "fisher":
            results = (
                differential_correlation(*sim.planted_module(rng, *module), method=method, rng=rng)
                for rng in generators(name, runs // 2)
            )
            row[method] = finds(results, module[0])
        yield row


SECTIONS = [
    shuffled_labels,
    feature_nulls,
    pair_nulls,
    feature_power,
    pair_power,
]

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", help=", ".join(f.__name__ for f in SECTIONS))
    parser.add_argument("--runs", type=int, default=200)
    arguments = parser.parse_args()
    for section in SECTIONS:
        if section.__name__ in arguments.sections or not arguments.sections:
            table = pd.DataFrame(section(arguments.runs)).to_string(index=False, na_rep="-")
            print(f"\n{section.__doc__}\n{table}", flush=True)
