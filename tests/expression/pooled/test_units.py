"""Tests between large units, against the walk over every cell."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse

import gpudiff
from gpudiff.backends import select_backend, to_host
from gpudiff.expression.blocks import Block
from gpudiff.expression.pooled.units import UnitBlock, choose_knots
from gpudiff.expression.scan import Scan
from gpudiff.expression.statistics import STATISTICS
from gpudiff.study import Inputs, open_study

SIZES = [70, 90, 64, 120, 80, 100, 66, 75, 85, 95, 72, 68]
DONOR = np.repeat(np.arange(12), SIZES)
DESIGNS = {
    "donors": (DONOR % 2, {}),
    "pairs": (DONOR % 2, {"unit": DONOR // 2}),
    "batches": (DONOR % 2, {"strata": DONOR < 5}),
    "cell types": (DONOR % 2, {"strata": np.arange(len(DONOR)) % 3 == 0}),
    "a covariate": (DONOR % 2, {"covariates": np.sin(DONOR)}),
    "three groups": (DONOR % 3, {}),
    "a trend": (DONOR // 2, {"trend": True}),
}


def continuous(m=12):
    rng = np.random.default_rng(0)
    return rng.normal(size=(m, len(DONOR))) + 0.3 * rng.normal(size=(m, 12))[:, DONOR]


def at_knots(scan, backend, features):
    """A block that walks every cell, with coefficients at the knots alone."""
    block, fold = Block(scan, backend, features), STATISTICS[scan.statistic].fold
    knots, kept = choose_knots(block.rows, block.coefficients)
    block.coefficients = np.zeros(block.coefficients.shape)
    np.add.at(block.coefficients, (features[:, None], knots), kept > 0 if fold.largest else kept)
    block.walks = replace(block.walks, coefficients=block.coefficients.astype(np.float32))
    observed = block._score_real_labels()[0].max(axis=1)
    block.thresholds = (observed * (1 - block.tolerance)).astype(np.float32)
    return block


def counts(kind, x, design, statistic, device="cpu", limit=1000):
    groups, keywords = DESIGNS[design]
    study = open_study(Inputs(x, groups, **{"unit": DONOR} | keywords))
    scan, backend = Scan.plan(study, statistic, None, 0, limit), select_backend(device)
    with backend.activate():
        block = kind(scan, backend, np.arange(x.shape[0]))
        return to_host(block.exceedances(slice(0, 1000))), block.enumerated


@pytest.mark.parametrize("statistic", STATISTICS)
def test_few_distinct_values_lose_nothing(statistic, device):
    x = np.clip(continuous().round(), -1, 1)
    x[0], x[1, DONOR == 3], x[2, ::7] = 1, np.nan, np.nan
    expected = counts(Block, x, "donors", statistic)[0]
    np.testing.assert_array_equal(counts(UnitBlock, x, "donors", statistic, device)[0], expected)


@pytest.mark.parametrize("design", DESIGNS)
def test_every_design_counts_what_a_walk_through_the_knots_does(design):
    x = continuous()
    x[1, DONOR == 3], x[2, ::7] = np.nan, np.nan
    np.testing.assert_array_equal(
        counts(UnitBlock, x, design, "emd")[0], counts(at_knots, x, design, "emd")[0]
    )


@pytest.mark.parametrize("statistic", STATISTICS)
def test_the_knots_keep_nearly_all_of_the_statistic(statistic):
    scan = Scan.plan(open_study(Inputs(continuous(), DONOR % 2, unit=DONOR)), statistic, None, 0, 0)
    backend = select_backend("cpu")
    with backend.activate():
        exact, coarse = (f(scan, backend, np.arange(12)).permuted(128) for f in (Block, at_knots))
    assert min(np.corrcoef(a, b)[0, 1] for a, b in zip(exact, coarse, strict=True)) > 0.97


@pytest.mark.parametrize("design", DESIGNS)
def test_sparse_and_dense_count_alike(design):
    x = continuous().round(1)
    x *= np.random.default_rng(1).random(x.shape) < 0.3
    found = counts(UnitBlock, sparse.csr_array(x), design, "emd")[0]
    np.testing.assert_array_equal(found, counts(UnitBlock, x, design, "emd")[0])


@pytest.mark.parametrize("statistic", STATISTICS)
def test_the_test_is_exact(statistic):
    """Over every choice of real labels, each p-value turns up as often as it says."""
    keep = DONOR < 6
    x, donor = continuous(3)[:, keep], DONOR[keep]
    study = open_study(Inputs(x, donor < 2, unit=donor))
    backend, found = select_backend("cpu"), []
    for first in range(6):
        for second in range(first):
            design = replace(study.design, labels=np.isin(donor, [first, second]).astype(np.intp))
            scan = Scan.plan(replace(study, design=design), statistic, None, 0, 100)
            with backend.activate():
                found.append(UnitBlock(scan, backend, np.arange(3)).exceedances(slice(0, 100)))
    assert (np.sort(found, axis=0) == np.arange(1, 16)[:, None]).all()


def test_cells_are_walked_only_for_the_null_median(monkeypatch):
    backend = select_backend("cpu")
    monkeypatch.setattr(backend, "exceedances", None)
    donor = np.repeat(np.arange(14), 256)
    x = np.random.default_rng(2).normal(size=(3, len(donor)))
    x[0, donor % 2 == 1] += 5
    table = gpudiff.differential_expression(x, donor % 2, unit=donor, device=backend).table
    assert (table["pvalue"][0], table["permutations"][0]) == (2 / 3432, 3432)
