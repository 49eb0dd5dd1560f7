"""Studies with a known truth, which the benchmarks share.

A null takes a Generator and a number of features, and returns (data, groups, keywords).
"""

import zlib
from functools import cache

import numpy as np
import pandas as pd

import gpudiff
from gpudiff.expression.stability import resample
from gpudiff.study import Inputs, open_study

leukemia = cache(gpudiff.datasets.leukemia)


def two_groups(n1, n2):
    return np.repeat([0, 1], [n1, n2])


def modules(rng, n_features, n_samples):
    """Normal features of which half form five correlated modules, alike in all samples."""
    x = rng.normal(size=(n_features, n_samples))
    factors = rng.normal(size=(5, n_samples))[np.arange(n_features // 2) % 5]
    x[: n_features // 2] += rng.uniform(-0.5, 1.5, (n_features // 2, 1)) * factors
    return x


def effect(rng, n_features, levels):
    """A random shift of each feature at each level."""
    return rng.normal(size=(n_features, levels.max() + 1))[:, levels]


def shuffled(column):
    def null(rng, m):
        x, samples = leukemia()
        labels = samples[column].dropna()
        rows = np.sort(rng.choice(len(x), min(m, len(x)), replace=False))
        return x.iloc[rows], pd.Series(rng.permutation(labels), labels.index), {}

    return null


def plain(rng, m):
    return modules(rng, m, 60), two_groups(25, 35), {}


def small(rng, m):
    return modules(rng, m, 16), two_groups(8, 8), {}


def three_groups(rng, m):
    return modules(rng, m, 60), np.repeat([0, 1, 2], [5, 20, 35]), {}


def batches(rng, m):
    """Batch is tied to group: 75% of one group is in the first batch, and 25% of the other."""
    batch = np.repeat([0, 1, 0, 1], [30, 10, 10, 30])
    return modules(rng, m, 80) + 1.5 * effect(rng, m, batch), two_groups(40, 40), {"strata": batch}


def paired(rng, m):
    patient = np.tile(np.arange(20), 2)
    return (
        modules(rng, m, 40) + 2 * effect(rng, m, patient),
        two_groups(20, 20),
        {"strata": patient},
    )


def donors(rng, m):
    donor = np.repeat(np.arange(14), rng.integers(8, 25, 14))
    return modules(rng, m, len(donor)) + 0.7 * effect(rng, m, donor), donor % 2, {"unit": donor}


def donors_in_batches(rng, m):
    donor = np.repeat(np.arange(20), rng.integers(5, 15, 20))
    batch = np.repeat([0, 1, 0, 1], [7, 3, 3, 7])[donor]
    x = modules(rng, m, len(donor)) + 0.7 * effect(rng, m, donor) + effect(rng, m, batch)
    return x, donor // 10, {"unit": donor, "strata": batch}


def paired_donors(rng, m):
    side = np.repeat(np.arange(20), rng.integers(5, 15, 20))
    x = modules(rng, m, len(side)) + effect(rng, m, side // 2) + 0.5 * effect(rng, m, side)
    return x, side % 2, {"unit": side // 2}


def covariate(rng, m, extra=0):
    """Age correlates with the group at about 0.6, and moves every feature."""
    groups = two_groups(40, 40)
    z = rng.normal(size=(1 + extra, 80))
    z[0] += 1.5 * groups
    x = modules(rng, m, 80) + rng.normal(size=(m, len(z))) @ z
    return x, groups, {"covariates": z.T}


def many_covariates(rng, m):
    return covariate(rng, m, extra=7)


def trend(rng, m):
    return modules(rng, m, 100), rng.gamma(3, 10, 100), {"trend": True}


def trend_with_covariate(rng, m):
    """Counts follow a covariate that follows the trend."""
    z = rng.normal(size=200)
    x = rng.poisson(np.exp(0.5 * z + rng.uniform(-2, 2, (m, 1))))
    return x, rng.normal(size=200) + z, {"trend": True, "covariates": z}


def rare_group(rng, m, n=2000):
    """A group of one sample in twenty, and the counts, both follow a covariate."""
    z = rng.normal(size=n)
    groups = (z + rng.normal(size=n) > 2.3).astype(int)
    return rng.poisson(np.exp(0.7 * z + rng.uniform(-3, 1, (m, 1)))), groups, {"covariates": z}


def batch_codes(rng, m):
    """Batches numbered 1 to 3 and given as a covariate. Most of one group is in the second."""
    batch = np.repeat([1, 2, 3, 1, 2, 3], [16, 4, 16, 5, 26, 5])
    return (
        modules(rng, m, 72) + 2 * effect(rng, m, batch),
        two_groups(36, 36),
        {"covariates": batch},
    )


def controls(rng, m):
    return modules(rng, m, 100), np.repeat(range(5), [40, 15, 15, 15, 15]), {"reference": 0}


def subsets(rng, m):
    kind = np.arange(120) % 3
    return modules(rng, m, 120) + effect(rng, m, kind), two_groups(50, 70), {"by": kind}


def with_gaps(null, shares):
    def gapped(rng, m):
        x, groups, keywords = null(rng, m)
        return np.where(rng.random(x.shape) < np.take(shares, groups), np.nan, x), groups, keywords

    return gapped


def larger(rng, m):
    return modules(rng, m, 100), two_groups(50, 50), {}


def zeros_and_ties(rng, m):
    rates = np.exp(0.7 * modules(rng, m, 80) + rng.uniform(-3, 1, (m, 1)))
    return rng.poisson(rates), two_groups(30, 50), {}


def zeros_and_covariate(rng, m):
    x, groups, _ = zeros_and_ties(rng, m)
    return x, groups, {"covariates": rng.normal(size=len(groups)) + groups}


def uneven_zeros(shares):
    """Independent features, with more zeros in the smaller group."""

    def null(rng, m):
        groups = two_groups(30, 90)
        x = rng.lognormal(size=(m, 120))
        return x * (rng.random(x.shape) > np.take(shares, groups)), groups, {}

    return null


def heavy_tails(rng, m):
    """Independent features of equal variance: log-normal in 25 samples, and normal in 100."""
    x = rng.normal(size=(m, 125))
    x[:, :25] = (np.exp(x[:, :25]) - np.e**0.5) / (np.e * (np.e - 1)) ** 0.5
    return x, two_groups(25, 100), {}


def means_and_scales(rng, m):
    """The features differ between the groups, but their correlations do not."""
    groups = two_groups(30, 50)
    x = modules(rng, m, 80) * np.exp(0.5 * effect(rng, m, groups)) + 2 * effect(rng, m, groups)
    return x, groups, {}


def means(rng, m):
    x, groups, _ = plain(rng, m)
    return x + 2 * effect(rng, m, groups), groups, {}


def compositions(rng, m, shift=0.0):
    groups = two_groups(30, 40)
    logs = 0.7 * modules(rng, m, 70) + rng.normal(size=(m, 1)) + shift * effect(rng, m, groups)
    shares = (np.exp(logs) / np.exp(logs).sum(axis=0)).T
    return rng.multinomial(rng.integers(200 * m, 400 * m, 70), shares).T, groups, {}


DESIGNS = {
    "plain": plain,
    "8 + 8 samples": small,
    "batches": batches,
    "paired": paired,
    "donors": donors,
    "donors in batches": donors_in_batches,
    "paired donors": paired_donors,
    "covariate": covariate,
    "8 covariates": many_covariates,
    "zeros and ties": zeros_and_ties,
    "zeros, covariate": zeros_and_covariate,
}
FEATURE_NULLS = DESIGNS | {
    "shuffled bcr_abl": shuffled("bcr_abl"),
    "three groups": three_groups,
    "trend": trend,
    "trend, counts, covariate": trend_with_covariate,
    "rare group, counts, covariate": rare_group,
    "batch codes": batch_codes,
    "controls": controls,
    "subsets": subsets,
    "80% and 10% missing": with_gaps(larger, [0.8, 0.1]),
    "8 covariates, 30% missing": with_gaps(many_covariates, [0.3, 0.3]),
}
PAIR_NULLS = DESIGNS | {
    "shuffled lineage": shuffled("lineage"),
    "three groups": three_groups,
    "heavy tails": heavy_tails,
    "means": means,
    "means and scales": means_and_scales,
    "85% and 20% zeros": uneven_zeros([0.85, 0.2]),
    "85% and 65% zeros": uneven_zeros([0.85, 0.65]),
    "10% missing": with_gaps(larger, [0.1, 0.1]),
    "50% and 5% missing": with_gaps(larger, [0.5, 0.05]),
    "65% and 10% missing": with_gaps(larger, [0.65, 0.1]),
}


def _mixture(*shifts):
    return lambda rng, shape: rng.normal(0, 3, shape) + np.resize(shifts, shape[1])


def _two_modes(rng, shape):
    return rng.normal(0, 3 * 0.1**0.5, shape) + np.resize([-3, 3], shape[1]) * 0.9**0.5


CHANGES = {
    "shift by 1.5": _mixture(1.5),
    "halves by -3, 3": _mixture(-3, 3),
    "thirds by -4, 0, 4": _mixture(-4, 0, 4),
    "one third by 4": _mixture(0, 0, 4),
    "two modes": _two_modes,
}


def planted_features(rng, change, n_features=4000, n_true=250):
    """Noise of sd 3 in 90 + 150 samples. The first `n_true` features change in the 90."""
    x = rng.normal(0, 3, (n_features, 240))
    x[:n_true, :90] = CHANGES[change](rng, (n_true, 90))
    return x, two_groups(90, 150)


MODULES = {
    "25 lose r = 0.69, 60 + 60": (25, 60, 0.69, 0.0),
    "90 lose r = 0.69, 20 + 20": (90, 20, 0.69, 0.0),
    "25 weaken from 0.85 to 0.45, 60 + 60": (25, 60, 0.85, 0.45),
    "25 lose r = 0.5, 50 + 50": (25, 50, 0.5, 0.0),
}


def planted_module(rng, size, n, r_1, r_2, n_features=300):
    """The first `size` features go from r_1 to r_2. The next `size` keep r_1 in both groups."""
    x = rng.normal(size=(n_features, 2 * n))
    for block, r in (x[:size, :n], r_1), (x[:size, n:], r_2), (x[size : 2 * size], r_1):
        block[:] = (1 - r) ** 0.5 * block + r**0.5 * rng.normal(size=block.shape[1])
    return x, two_groups(n, n)


def true_and_false(result, n_true):
    """Count the calls among, and outside, the first `n_true` numbered features."""
    calls = result.table[result.table["qvalue"] <= result.alpha]
    true = (calls.filter(like="feature") < n_true).all(axis=1)
    return int(true.sum()), int((~true).sum())


def generators(name, runs):
    """One independent Generator for each run, fixed by the setting's name."""
    return np.random.default_rng(zlib.crc32(name.encode())).spawn(runs)


def run(function, null, rng, n_features, **keywords):
    x, groups, design = null(rng, n_features)
    return function(x, groups, rng=rng, **design, **keywords)


def bootstrapped(rng, m):
    x, groups, _ = plain(rng, m)
    study = resample(open_study(Inputs(x, groups)), rng)
    return x[:, study.matrix.columns], study.design.labels, {"unit": study.design.units}
