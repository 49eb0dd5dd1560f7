"""What stands for a unit, and how units are weighed, against the textbook formulas."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from gpudiff.backends import Backend
from gpudiff.expression.pooled.layout import Layout
from gpudiff.expression.pooled.prior import Prior
from gpudiff.expression.pooled.ratios import Ratios, unit_variances
from gpudiff.expression.pooled.summaries import summarise
from gpudiff.study import Inputs, open_study
from gpudiff.study.weights import Model

SIZES = np.array([20, 60, 30, 100, 40, 15])
DONOR = np.repeat(np.arange(6), SIZES)
# So few distinct values each have a bin of their own.
COUNTS = np.random.default_rng(0).poisson(0.5 + DONOR % 4 / 3, (1, len(DONOR))).clip(0, 3)


@pytest.fixture
def host():
    with (backend := Backend.on_host()).activate():
        yield backend


def summarised(x, groups, backend, **keywords):
    study = open_study(Inputs(x, groups, **keywords))
    layout = Layout.of(study.design, Model.of(study.design), 0, 1000)
    return summarise(study.matrix, np.arange(len(x)), layout, backend), layout


def within_groups(values, weights, labels):
    means = np.bincount(labels, weights * values) / np.bincount(labels, weights)
    return weights @ (values - means[labels]) ** 2


def test_a_unit_is_its_mean_of_orthonormal_polynomials_of_the_ranks(host):
    summaries, layout = summarised(COUNTS, DONOR // 3, host, unit=DONOR)
    basis, triangle = np.linalg.qr(np.vander(stats.rankdata(COUNTS[0]), 4, increasing=True))
    scores = (basis * np.sign(np.diag(triangle)))[:, 1:] * len(DONOR) ** 0.5
    expected = pd.DataFrame(scores).groupby(layout.of_sample).mean().T
    assert_allclose(summaries.values[0], expected, atol=1e-9)
    untied = 1 - np.bincount(COUNTS[0]).max() / len(DONOR)
    assert_allclose(summaries.emphasis[0], [1, untied**2 / 2, untied**2 / 4])


def test_the_variance_between_units_is_dersimonian_and_lairds(host):
    summaries, layout = summarised(COUNTS, DONOR // 3, host, unit=DONOR)
    w, labels = summaries.sizes[0], layout.labels
    reach = w.sum() - np.sum(np.bincount(labels, w**2) / np.bincount(labels, w))
    expected = [(within_groups(y, w, labels) - 4) / reach for y in summaries.values[0]]
    assert_allclose(unit_variances(summaries, layout, host)[0], expected, rtol=1e-6)


def test_the_score_adds_the_parts_weighted_and_moderated_likelihood_ratios(host):
    summaries, layout = summarised(COUNTS, DONOR // 3, host, unit=DONOR)
    variances, expected = np.array([0.1, 0.02, 0]), 0
    for y, emphasis, variance in zip(
        summaries.values[0], summaries.emphasis[0], variances, strict=True
    ):
        w = 1 / (1 / summaries.sizes[0] + variance)
        total, within = (within_groups(y, w, x * layout.labels) for x in (0, 1))
        expected += emphasis * (4 + 3) * np.log((total + 3 * 2) / (within + 3 * 2))
    ratios = Ratios(summaries, layout, variances, host)
    assert_allclose(
        ratios.scores(ratios.real, [Prior(3, np.array([2.0]))] * 3), expected, rtol=1e-6
    )


def test_a_covariates_slope_is_fitted_within_units(host):
    rng, donor = np.random.default_rng(1), np.repeat(np.arange(6), 5)
    z, own = rng.normal(size=30), rng.normal(size=6)
    z += 0.1 * rng.normal(size=6)[donor] - z.reshape(6, 5).mean(axis=1)[donor]
    summaries, layout = summarised(
        (own[donor] + 3 * z)[None], donor // 3, host, unit=donor, covariates=z
    )
    assert np.ptp(summaries.values[0, 0][layout.of_sample] - own[donor]) < 1e-6


def test_near_copies_of_the_real_labelling_stay_out_of_the_pool(host):
    doses = np.arange(6)
    layout = summarised(np.eye(6), doses, host, trend=True)[1]
    numbers = layout.coding[:, 0]
    shared = [np.corrcoef(numbers[x], numbers[layout.labels])[0, 1] ** 2 for x in layout.others]
    assert 0.65 < max(shared) <= 0.75
