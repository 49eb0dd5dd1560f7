"""Whether another seed gives the same pairs, what each correction to their null does, and the cost.

Usage: python benchmarks/pairs.py [SECTION ...]
"""

from contextlib import nullcontext
from dataclasses import replace
from unittest.mock import patch

import numpy as np
import simulations as sim
from measuring import fastest, main, show

from gpudiff import differential_correlation
from gpudiff.correlation.models.adaptive import AdaptiveMixture
from gpudiff.correlation.null import loading, pool, thresholds
from gpudiff.correlation.null.shifts import Shifts

RUNS = 200


def repeatability(_):
    """Ten seeds on all the pairs of the leukemia data, B against T"""
    x, samples = sim.leukemia()
    calls, qvalues = [], []
    for seed in range(10):
        result = differential_correlation(x, samples["lineage"], rng=seed, top=2000)
        calls.append(result.n_significant)
        qvalues.append(result.table["qvalue"].iloc[-1])
        show(f"seed {seed}, with the interval {result.n_significant_range}", calls[-1], "calls")
    calls.sort()
    show("the second most over the second fewest", calls[-2] / calls[1], "x", at_most=2)
    variation = 100 * np.std(qvalues, ddof=1) / np.mean(qvalues)
    show("the q-value at rank 2,000: sd over mean", variation, "%", at_most=10)


def shuffled_run(number):
    """One default run on 1,000 random probes, of whose pairs a labelling takes about a sixth."""
    rng = np.random.default_rng([2, number])
    x, groups, _ = sim.shuffled(("bcr_abl", "lineage")[number % 2])(rng, 1000)
    return differential_correlation(x, groups, rng=rng, top=0)


def sampled_nulls(_):
    """1,000 runs on shuffled leukemia labels, with the pairs sampled"""
    calls = [shuffled_run(number).n_significant > 0 for number in range(1000)]
    show("runs with any call", 100 * np.mean(calls), "%", at_most=6.5)


def rare_values(rng, m):
    """Independent features that are 96% zeros."""
    return rng.lognormal(size=(m, 80)) * (rng.random((m, 80)) < 0.04), sim.two_groups(20, 60), {}


def scarce_in_the_larger_group(rng, m):
    """Permuted labels nearly always leave the smaller group under five shared values."""
    x = sim.modules(rng, m, 68)
    x[:, 8:][rng.random((m, 60)) < 0.6] = np.nan
    return x, sim.two_groups(8, 60), {}


_shifts_of = Shifts.of
# Each correction: how to switch it off, a null that needs it, and the arguments.
CORRECTIONS = {
    "refit": (
        patch.object(AdaptiveMixture, "refitted_scores", lambda *_: None),
        sim.shuffled("lineage"),
        {"method": "adaptive"},
    ),
    "rescaling": (
        patch.object(thresholds, "make_up_for_untested", lambda _, x, __: x[:, :1] ** 0),
        scarce_in_the_larger_group,
        {},
    ),
    "chance put back": (
        patch.object(Shifts, "of", lambda *x: replace(_shifts_of(*x), unrelated=None)),
        sim.donors,
        {},
    ),
    "sparse features kept": (
        patch.object(loading, "_constant_by_chance", lambda *_: False),
        rare_values,
        {},
    ),
    "real margins": (
        patch.object(pool.Pool, "_margins", None),
        sim.heavy_tails,
        {"correlation": "pearson"},
    ),
}


def corrections(_):
    """Null runs with any call, on 80 features, with and without each correction"""
    # Fisher's test is the quickest, and only the refit depends on the method.
    shared = {"method": "fisher", "permutations": 19, "top": 0, "check_depth": False}
    for name, (off, null, keywords) in CORRECTIONS.items():
        for word, switch in ("with", nullcontext()), ("without", off):
            with switch:
                results = [
                    sim.run(differential_correlation, null, rng, 80, **shared | keywords)
                    for rng in sim.generators(name, RUNS)
                ]
            show(f"{name}: {word}", 100 * np.mean([x.n_significant > 0 for x in results]), "%")


def cap(_):
    """Three seeds with and without the cap, where 190 pairs of 3,157 probes gain r = 0.94"""
    x, samples = sim.leukemia()
    status = samples["bcr_abl"].dropna()
    x, rng = x[status.index][::4].copy(), np.random.default_rng(0)
    shared = 4 * rng.normal(size=len(status)) * (status == status.iloc[0]).to_numpy()
    x.iloc[:20] = (rng.normal(size=(20, len(status))) + shared).astype(x.to_numpy().dtype)
    off = patch.object(thresholds, "refit_cap", lambda called, _: called + np.inf)
    for word, switch in ("with", nullcontext()), ("without", off):
        with switch:
            calls = [differential_correlation(x, status, rng=i).n_significant for i in range(3)]
        show(f"{word}: {calls}", np.mean(calls), "calls")


def missing(_):
    """All the pairs of the leukemia data with missing values, over the complete run's time"""
    x, samples = sim.leukemia()
    one = x.copy()
    one.iloc[0, 0] = np.nan
    tenth = x.mask(np.random.default_rng(0).random(x.shape) < 0.1)

    def seconds(data):
        differential_correlation(data[:30], samples["lineage"], permutations=2)  # Compile.
        return fastest(lambda: differential_correlation(data, samples["lineage"]), 1)

    complete = seconds(x)
    show("none missing", complete, "s")
    show("one value", seconds(one) / complete, "x", at_most=1.2)
    show("10% of the values", seconds(tenth) / complete, "x", at_most=2)


if __name__ == "__main__":
    main(__doc__, [missing, repeatability, sampled_nulls, corrections, cap])
