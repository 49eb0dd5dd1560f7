"""Designs with few labellings. Each takes a Generator and a number of features, as a null does."""

import numpy as np
from simulations import effect, modules, two_groups


def noise(rng, m, n):
    """Features of unlike means and variances, of which half form correlated modules."""
    return modules(rng, m, n) * np.exp(0.3 * rng.normal(size=(m, 1))) + rng.normal(7, 2, (m, 1))


def plain(n1, n2):
    return lambda rng, m: (noise(rng, m, n1 + n2), two_groups(n1, n2), {})


def heavy_tails(rng, m):
    return rng.standard_t(3, (m, 9)), two_groups(3, 6), {}


def few_counts(rng, m):
    return np.log1p(rng.poisson(np.exp(rng.normal(0, 2, (m, 1))), (m, 8))), two_groups(4, 4), {}


def pairs(rng, m):
    patient = np.tile(np.arange(4), 2)
    return noise(rng, m, 8) + 2 * effect(rng, m, patient), two_groups(4, 4), {"strata": patient}


def batches(rng, m):
    batch = np.repeat([0, 1, 0, 1], [4, 2, 2, 4])
    return noise(rng, m, 12) + 2 * effect(rng, m, batch), two_groups(6, 6), {"strata": batch}


def covariate(rng, m):
    groups = two_groups(4, 4)
    age = rng.normal(size=8) + groups
    return noise(rng, m, 8) + rng.normal(size=(m, 1)) * age, groups, {"covariates": age}


def three_groups(rng, m):
    return noise(rng, m, 6), np.repeat([0, 1, 2], 2), {}


def doses(rng, m):
    return noise(rng, m, 8), np.repeat([0, 1, 2, 3], 2), {"trend": True}


def gaps(rng, m):
    groups = two_groups(5, 5)
    missing = rng.random((m, 10)) < np.take([0.4, 0.05], groups)
    return np.where(missing, np.nan, noise(rng, m, 10)), groups, {}


def _cells(rng, m, sizes):
    slot = np.repeat(np.arange(len(sizes)), sizes)
    return rng.normal(size=(m, len(slot))) + 0.3 * noise(rng, m, len(sizes))[:, slot], slot


def donors(rng, m):
    x, donor = _cells(rng, m, rng.integers(10, 100, 8))
    return x, donor // 4, {"unit": donor}


def paired_donors(rng, m):
    x, side = _cells(rng, m, rng.integers(10, 100, 6))
    return x + effect(rng, m, side // 2), side % 2, {"unit": side // 2}


def scarce_cells(rng, m):
    """The smaller group's donors have a tenth of the cells, and donors hardly differ."""
    donor = np.repeat(np.arange(8), [10] * 3 + [100] * 5)
    rates = np.exp(rng.normal(-1, 1, (m, 1)) + 0.1 * effect(rng, m, donor))
    return np.log1p(rng.poisson(rates)), (donor >= 3).astype(int), {"unit": donor}


def cell_types(rng, m):
    """Every donor has both types, in shares that follow the group."""
    x, donor = _cells(rng, m, [60] * 8)
    kind = (np.tile(np.arange(60), 8) < np.where(donor < 4, 15, 45)).astype(int)
    return x + effect(rng, m, kind), donor // 4, {"unit": donor, "strata": kind}


def cell_covariates(rng, m):
    """Two covariates of the cells move every feature, and one follows the group."""
    x, donor = _cells(rng, m, [60] * 8)
    z = rng.normal(size=(2, 480))
    z[0] += (rng.normal(size=8) + np.arange(8) // 4)[donor]
    return x + 0.5 * rng.normal(size=(m, 2)) @ z, donor // 4, {"unit": donor, "covariates": z.T}


SMALL_DESIGNS = {
    "2 + 2": plain(2, 2),
    "3 + 3": plain(3, 3),
    "5 + 5": plain(5, 5),
    "2 + 20": plain(2, 20),
    "3 + 6, heavy tails": heavy_tails,
    "4 + 4, few counts": few_counts,
    "4 pairs": pairs,
    "6 + 6 in batches": batches,
    "4 + 4, covariate": covariate,
    "2 + 2 + 2": three_groups,
    "4 doses, twice": doses,
    "5 + 5, 40% and 5% missing": gaps,
    "4 + 4 donors": donors,
    "3 paired donors": paired_donors,
    "3 + 5 donors of 10 and 100 cells": scarce_cells,
    "4 + 4 donors, cell types": cell_types,
    "4 + 4 donors, cells' covariates": cell_covariates,
}
