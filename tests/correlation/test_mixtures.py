import numpy as np
import pytest
from correlation.studies import planted_module, two_groups
from numpy.testing import assert_allclose
from scipy import stats

from gpudiff import differential_correlation
from gpudiff.backends import select_backend, to_host
from gpudiff.correlation.models.adaptive import AdaptiveMixture
from gpudiff.correlation.models.method import Evidence
from gpudiff.correlation.models.mixture import PATTERNS
from gpudiff.correlation.models.patterns import read_patterns
from gpudiff.correlation.models.weights import fit_weights
from gpudiff.correlation.pairs.formulas import Constants, Moments
from gpudiff.correlation.pairs.grid import Grid, Histogram


def test_newton_weights_equal_plain_em_run_to_its_limit(device):
    rng = np.random.default_rng(0)
    likelihoods, counts = rng.gamma(0.5, size=(50, 6)), rng.poisson(30, (3, 50)).astype(float)
    weights = np.full((3, 6), 1 / 6)
    for _ in range(5000):
        weights = weights * (counts / (weights @ likelihoods.T) @ likelihoods) + 1
        weights /= weights.sum(axis=1, keepdims=True)
    backend = select_backend(device)
    found = fit_weights(backend.asarray(likelihoods), backend.asarray(counts), 1e-6)
    assert_allclose(to_host(found), weights, rtol=1e-6)


def test_adaptive_posterior_is_bayes_rule_on_its_own_parameters():
    x, groups = planted_module(np.random.default_rng(0), 25, 50, 0.6, 0, n_features=100)
    result = differential_correlation(x, groups, permutations=0)
    z = np.arctanh(result.table[["r_1", "r_2"]].to_numpy())
    shapes = {"same": [1, 1], "group_1_only": [1, 0], "group_2_only": [0, 1], "opposite": [1, -1]}
    masses = {"same": 0, "different": 0}
    for family, mean, scale, weight in result.model.parameters.itertuples(index=False):
        direction = np.array(shapes.get(family, [0, 0]))
        shape = np.outer(direction, direction) if family in shapes else np.eye(2)
        normal = stats.multivariate_normal(
            mean * direction, scale**2 * shape + np.eye(2) * 1.03**2 / 47
        )
        masses["same" if family == "same" else "different"] += weight * normal.pdf(z)
    # The table's posterior is that of the centre of the pair's grid bin.
    assert_allclose(
        result.table["posterior"], masses["different"] / sum(masses.values()), atol=0.03
    )


def test_class_proportions_recover_the_planted_share():
    x, groups = planted_module(np.random.default_rng(0), 25, 1000, 0.6, 0, n_features=100)
    proportions = differential_correlation(x, groups, permutations=0).model.proportions
    assert abs(proportions.loc["pos", "none"] - 300 / 4950) < 0.02
    assert abs(proportions.loc["pos", "pos"] - 300 / 4950) < 0.02
    assert proportions.loc["none", "none"] > 0.85


def test_bic_prefers_one_component_only_where_nothing_is_correlated():
    x = np.random.default_rng(0).normal(size=(80, 200))
    x[:30, :100] += 2 * x[79, :100]
    bic = differential_correlation(x, two_groups(100, 100), permutations=0).model.bic
    assert bic["group_1"].idxmin() > 1
    assert bic["group_2"].idxmin() == 1


@pytest.mark.parametrize(
    ("r_1", "r_2", "differs", "pattern"),
    [
        (-0.63, 0.61, True, "neg/pos"),
        (-0.63, 0.61, False, "neg/pos"),
        (0.7, -0.1, True, "pos/none"),
        (0.45, 0.9, True, "pos/strong_pos"),
        (0.28, -0.25, True, "pos/neg"),
        (0.1, -0.45, True, "none/neg"),
        (0.32, 0.29, False, "pos/pos"),
        (0.1, -0.1, False, "none/none"),
        (0.004, 0.002, True, "none/none"),
        (0.44, 0.16, False, "pos/none"),
        (0.99, 0.88, True, "strong_pos/pos"),
        (0.99, 0.88, False, "pos/pos"),
        (0.8, -0.35, True, "pos/neg"),
    ],
)
def test_a_pattern_is_what_the_correlations_show(r_1, r_2, differs, pattern):
    (code,) = read_patterns(np, *np.array([[r_1], [r_2]]), np.array([differs]), (0.15, 0.2))
    assert PATTERNS[code] == pattern


def test_a_pair_with_gaps_is_binned_where_a_complete_one_is_as_surprising():
    grid, constants = Grid(2**15), Constants([40, 60], 0, 1)
    r = np.random.default_rng(0).uniform(-0.99, 0.99, (2, 200))

    def located(sizes, gaps):
        groups = [Moments(*both, None, None) for both in zip(r, sizes, strict=True)]
        return np.array(grid.centres(grid.locate(np, groups, constants, gaps)))

    def summary(z, sizes):
        freedom = np.array(sizes) - 3
        variances = (1 + 4 / freedom) / freedom
        return np.diff(z, axis=0)[0] / variances.sum() ** 0.5, np.average(z, 0, 1 / variances)

    assert_allclose(located([40, 60], False), np.arctanh(r), atol=1e-3)
    found = summary(located([9, 50], True), [40, 60])
    assert_allclose(found, summary(np.arctanh(r), [9, 50]), atol=0.01)


def test_the_bic_of_one_component_is_that_of_a_normal_fit():
    x, groups = planted_module(np.random.default_rng(0), 5, 30, 0.5, 0, n_features=20)
    result = differential_correlation(x, groups, permutations=0)
    z = np.arctanh(result.table["r_1"])
    expected = 2 * np.log(190) - 2 * stats.norm(*stats.norm.fit(z)).logpdf(z).sum()
    assert result.model.bic.loc[1, "group_1"] == pytest.approx(expected, abs=1)


def test_the_width_of_the_bins_is_not_taken_for_true_correlation():
    constants = Constants([70, 70], 0, 1)
    grid = AdaptiveMixture.bins_for(constants)
    margin = stats.norm.pdf(grid.axis(), scale=67**-0.5) * np.gradient(grid.axis())
    noise = Histogram.of(np.r_[0, np.round(1e8 * np.outer(margin, margin).ravel())])
    model = AdaptiveMixture.fit(Evidence(noise, constants, 3, select_backend("cpu")))
    assert model.weights[0] > 0.97
