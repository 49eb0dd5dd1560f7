"""False calls and power when one group of counts was sequenced more deeply.

Usage: python benchmarks/depth.py [--runs N] [null] [power] [pairs] [module]
"""

import argparse
import zlib

import numpy as np
import pandas as pd

from gpudiff import InputError, differential_correlation, differential_expression
from gpudiff.preparation import cpm, log2

RATIOS = 1.2, 1.5, 2, 3
# Replicates in each group, cells in each replicate, and the fold change that half the genes reveal.
DESIGNS = {
    "10 + 10 donors": (10, 40, 1.8),
    "3 + 3 donors": (3, 100, 2.5),
    "10 paired donors": (10, 40, 1.5),
    "400 + 400 cells": (400, 1, 1.5),
    "20 + 20 bulk": (20, 1, 1.6),
    "4 + 4 bulk": (4, 1, 3),
}
FORMS = {
    "counts=True": (lambda x, rng: x, True),
    "raw": (lambda x, rng: x, False),
    "log CPM": (lambda x, rng: log2(cpm(x)), False),
    "fractional": (lambda x, rng: x * rng.uniform(0.8, 1.2, x.shape), False),
}


def generators(name, runs):
    return np.random.default_rng(zlib.crc32(name.encode())).spawn(runs)


def simulate(rng, design, ratio, n_genes, n_true=0, shared_factor=0):
    """Negative binomial counts. Depth varies between samples, and between donors."""
    n, size, fold = DESIGNS[design]
    slots = np.repeat(np.arange(2 * n), size)
    groups, units = slots // n, slots % n if "paired" in design else slots
    means = rng.lognormal(*((3, 2) if "bulk" in design else (-1, 1.3)), (n_genes, 1))
    means = means * rng.lognormal(0, 0.3, len(slots)) * np.where(groups, ratio, 1)
    if size > 1:
        means *= rng.lognormal(0, 0.15, 2 * n)[slots]
        means *= rng.lognormal(0, 0.2, (n_genes, 2 * n))[:, units]
        means *= rng.lognormal(0, 0.1, (n_genes, 2 * n))[:, slots]
    means[:n_true, groups == 1] *= fold
    means[:shared_factor] *= rng.lognormal(0, 0.5, len(slots))
    counts = rng.poisson(means * rng.gamma(10, 0.1, means.shape))
    return counts, groups, {"unit": units} if size > 1 else {}


def null(runs):
    """Features: runs with a call (target: 5%), and in brackets runs refused."""
    return null_rates(differential_expression, DESIGNS, runs, n_genes=400)


def pairs(runs):
    """Pairs: runs with a call (target: 5%), and in brackets runs refused."""
    designs = [design for design, (n, _, _) in DESIGNS.items() if n >= 10]
    return null_rates(differential_correlation, designs, runs // 2, n_genes=60, shared_factor=10)


def null_rates(analysis, designs, runs, **sizes):
    rows = {}
    for design in designs:
        outcomes = {form: [] for form in FORMS}
        for run, rng in enumerate(generators(design, runs)):
            x, groups, keywords = simulate(rng, design, RATIOS[run % len(RATIOS)], **sizes)
            for form, (prepare, counts) in FORMS.items():
                try:
                    values = prepare(x, rng)
                    result = analysis(values, groups, counts=counts, rng=rng, threads=1, **keywords)
                    outcomes[form].append((result.n_significant > 0, False))
                except InputError:
                    outcomes[form].append((False, True))
        rows[design] = {k: "{:.1%} ({:.0%})".format(*np.mean(x, 0)) for k, x in outcomes.items()}
    return pd.DataFrame(rows).T


def power(runs):
    """True calls of 40 at each depth ratio, over those when both are shallow (target: 85%)."""
    rows, runs = {}, max(1, runs // 10)
    for design in DESIGNS:
        true, false = {}, []
        for ratio in 1, *RATIOS:
            true[ratio] = 0
            for rng in generators(design, runs):
                x, groups, keywords = simulate(rng, design, ratio, 400, 40)
                table = differential_expression(x, groups, counts=True, threads=1, **keywords).table
                found = table.query("qvalue <= 0.05")["feature"] < 40
                true[ratio] += found.sum() / runs
                false.append((~found).sum() / max(1, len(found)))
        shares = {ratio: f"{true[ratio] / true[1]:.0%}" for ratio in RATIOS}
        rows[design] = {"equal": f"{true[1]:.1f}", **shares, "FDR": f"{np.mean(false):.1%}"}
    return pd.DataFrame(rows).T


def module(runs):
    """15 genes share a factor in one group of cells, among 485 others (target: 70 pairs, first)."""
    rows = []
    for rng in generators("module", max(1, runs // 20)):
        groups = np.repeat([0, 1], 1000)
        rates = np.r_[rng.uniform(0.3, 1.5, 15), rng.lognormal(-1, 1, 285), np.full(200, 0.002)]
        means = rates[:, None] * rng.lognormal(0, 0.4, 2000) * np.where(groups, 1.5, 1)
        factor = np.where(groups, rng.normal(size=2000), rng.normal(size=(15, 2000)))
        means[:15] *= np.exp(0.6 * factor - 0.18)
        table = differential_correlation(rng.poisson(means), groups, counts=True, threads=1).table
        planted = (table["feature_a"] < 15) & (table["feature_b"] < 15)
        called = table["qvalue"] <= 0.05
        rows.append([(planted & called).sum(), (~planted & called).sum(), planted[:70].sum()])
    return pd.DataFrame(rows, columns=["of 105 called", "false", "of the first 70 rows"])


if __name__ == "__main__":
    sections = {section.__name__: section for section in (null, power, pairs, module)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", default=list(sections))
    parser.add_argument("--runs", type=int, default=200)
    arguments = parser.parse_args()
    for section in map(sections.__getitem__, arguments.sections):
        figures = section(arguments.runs).to_string()
        print(section.__doc__, figures, sep="\n", end="\n\n", flush=True)
