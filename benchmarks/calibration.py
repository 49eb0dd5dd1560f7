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
from gpudiff.correlation.models import adaptive

STATISTICS = ("emd", "ks", "cvm", "omnibus")
VARIANTS = {
    "default": {},
    "pearson": {"correlation": "pearson"},
    "bicor": {"correlation": "bicor"},
    "discordant": {"method": "discordant"},
    "fisher": {"method": "fisher"},
    "interaction": {"method": "interaction"},
}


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
    """Share of runs with any call, on 80 null features with 20 permutations, as for a genome."""
    share = partial(
        share_with_calls, differential_correlation, n_features=80, permutations=20, top=0
    )
    for name, null in sim.PAIR_NULLS.items():
        yield {"null": name} | {
            variant: share(name + variant, null, runs, **keywords)
            for variant, keywords in VARIANTS.items()
            if (name, variant) != ("means and scales", "interaction")
        }
    for name, shift in ("sparcc", 0), ("sparcc, means", 1):
        null = partial(sim.compositions, shift=shift)
        yield {"null": name, "default": share(name, null, runs, correlation="sparcc")}


def shuffled_labels(runs):
    """Share of runs with any call on the leukemia data with shuffled labels, with defaults."""
    for column in "bcr_abl", "lineage":
        share = partial(share_with_calls, name=column, null=sim.shuffled(column), runs=runs)
        yield {
            "labels": column,
            "all 12,625 probes": share(differential_expression, n_features=12_625),
            "pairs of 1,000 probes": share(differential_correlation, n_features=1000, top=0),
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
        for method in "adaptive", "fisher", "discordant":
            results = (
                differential_correlation(*sim.planted_module(rng, *module), method=method, rng=rng)
                for rng in generators(name, runs // 2)
            )
            row[method] = finds(results, module[0])
        yield row


def leaning(runs):
    """Pairs called in real contrasts of 600 probes, without and with the positive components."""
    x, samples = sim.leukemia()
    ranked = x.loc[x.var(axis=1).sort_values(ascending=False).index]
    everything = adaptive.COMPONENTS
    for first in 2000, 2600, 3200:
        for column, compare in ("lineage", None), ("subtype", ["NEG", "BCR/ABL"]):
            row = {"contrast": column, "variance ranks from": first + 1}
            for name, components in (
                ("centred", everything[everything["mean"] == 0]),
                ("all", everything),
            ):
                adaptive.COMPONENTS = components
                test = partial(differential_correlation, compare=compare, top=0)
                probes = ranked[first : first + 600]
                calls = [
                    test(probes, samples[column], rng=i).n_significant for i in range(runs // 20)
                ]
                row[name] = round(np.mean(calls))
            yield row


SECTIONS = [
    shuffled_labels,
    feature_nulls,
    pair_nulls,
    feature_power,
    pair_power,
    leaning,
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
