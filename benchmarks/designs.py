"""Batches, pairs, covariates and trends beside a linear model.

Usage: python benchmarks/designs.py [--runs N]
"""

import argparse

import numpy as np
import pandas as pd
import simulations as sim
from scipy import stats

from gpudiff import differential_expression

SHIFTS = {"batches": 1.1, "paired": 1.3, "covariate": 1.3, "8 covariates": 1.4, "trend": 0.025}


def linear_model(x, predictor, design):
    """Return each feature's coefficient and q-value."""
    columns = [
        predictor,
        np.ones(len(predictor)),
        design.get("covariates", np.ones(len(predictor))),
    ]
    if "strata" in design:
        columns.append(pd.get_dummies(design["strata"]))
    model = np.column_stack(columns).astype(float)
    inverse = np.linalg.pinv(model)
    slopes, freedom = x @ inverse.T, len(model) - np.linalg.matrix_rank(model)
    variances = ((x - slopes @ model.T) ** 2).sum(axis=1) / freedom * (inverse[0] @ inverse[0])
    pvalues = 2 * stats.t.sf(abs(slopes[:, 0]) / variances**0.5, freedom)
    return slopes[:, 0], stats.false_discovery_control(pvalues)


def power(runs):
    """True calls of 100 raised and 100 lowered features among 2,000."""
    for name, shift in SHIFTS.items():
        found = []
        for rng in np.random.default_rng(0).spawn(runs):
            x, predictor, design = sim.FEATURE_NULLS[name](rng, 2000)
            x[-200:] += np.repeat([shift, -shift], 100)[:, None] * predictor
            table = differential_expression(x, predictor, rng=rng, **design).table
            table = table.sort_values("feature")
            slopes, qvalues = linear_model(x, predictor, design)
            ours, theirs = table["qvalue"].to_numpy() <= 0.05, qvalues <= 0.05
            calls = [each[-200:].reshape(2, 100).sum(axis=1) for each in (ours, theirs)]
            error = np.abs(table["mean_difference"] - slopes).max()
            found.append([*np.ravel(calls), ours[:-200].sum() / max(ours.sum(), 1), error])
        columns = "up", "down", "linear up", "linear down", "false share", "coefficient error"
        yield {"design": name} | dict(zip(columns, np.mean(found, axis=0).round(3), strict=True))


def leukemia(runs):
    """BCR/ABL calls, adjusted for age and sex."""
    x, samples = sim.leukemia()
    known = samples.dropna(subset=["sex", "age"])
    for seed in range(min(runs, 5)):
        design = {"covariates": known[["age", "sex"]], "rng": seed}
        yield {
            "seed": seed,
            "calls": differential_expression(x, known["bcr_abl"], **design).n_significant,
        }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=20)
    for section in power, leukemia:
        table = pd.DataFrame(section(parser.parse_args().runs)).to_string(index=False)
        print(f"\n{section.__doc__}\n{table}", flush=True)
