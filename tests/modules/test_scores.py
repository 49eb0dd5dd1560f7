"""The scores that form no pair, or form them in tiles, against whole correlation matrices."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import linalg, stats

from gpudiff.backends import Backend
from gpudiff.correlation.null.pool import GroupRows
from gpudiff.modules import features, members, search, sets
from gpudiff.modules.rows import Rows
from gpudiff.modules.scoring import automatic_count
from gpudiff.modules.significance import SearchNull, pooled_pvalues, search_qvalues, standardised

SHAPES = pytest.mark.parametrize(
    ("sizes", "layers"),
    [((12, 20), (70,)), ((9, 14, 11), (70,)), ((12, 20), (5, 65))],
    ids=["two groups", "three groups", "two layers"],
)


def drawn(sizes, layers, batch=2):
    """Random rows with a common factor, and their (groups, batch, features, features) r."""
    rng = np.random.default_rng(0)
    groups, matrices = [], []
    for size in sizes:
        x = rng.normal(size=(batch, sum(layers), size)) + rng.normal(size=(batch, 1, size))
        matrices.append([np.corrcoef(own) for own in x])
        x -= x.mean(axis=2, keepdims=True)
        unit = (x / np.linalg.norm(x, axis=2, keepdims=True)).astype(np.float32)
        groups.append(GroupRows(unit, unit, None, np.ones(x.shape[:2]), np.full(batch, size)))
    slices = [slice(0, layers[0]), slice(layers[0], None)][: len(layers)]
    rows = Rows.of(groups, slices, np.array(sizes), Backend.on_host())
    return rows, np.array(matrices), slices


def against_the_rest(sizes, matrices):
    """Each group's r, the others' mean r, and the weight of that contrast."""
    shares = np.array(sizes) / sum(sizes)
    precision = (shares * (1 - shares))[: 1 if len(sizes) == 2 else None]
    for group, weight in enumerate(precision / precision.sum()):
        rest = np.average(np.delete(matrices, group, 0), 0, np.delete(sizes, group))
        yield matrices[group], rest, weight


@SHAPES
@pytest.mark.parametrize("forms_pairs", [True, False])
def test_rewiring_is_a_weighted_sum_over_partners(sizes, layers, forms_pairs, monkeypatch):
    monkeypatch.setattr(features, "forms_pairs", lambda *_: forms_pairs)
    monkeypatch.setattr(features, "_TILE", 100)
    rows, matrices, slices = drawn(sizes, layers)
    terms = sum(
        w * w * ((a - b) / (1.001 - a * b)) ** 4 if forms_pairs else w * (a - b) ** 2
        for a, b, w in against_the_rest(sizes, matrices)
    )
    weights = np.random.default_rng(1).random(sum(layers), dtype=np.float32)
    found = features.every_rewiring(rows, [weights[None, own] for own in slices])
    for scores, own, partners in zip(found, slices, slices[::-1], strict=True):
        assert_allclose(scores, terms[:, own, partners] @ weights[partners], rtol=1e-3)


@SHAPES
def test_weights_and_typical_change_match_the_matrices(sizes, layers):
    rows, matrices, slices = drawn(sizes, layers)
    present = [np.ones((1, size), dtype=np.float32) for size in layers]
    pooled = np.average(matrices, 0, sizes)
    for weights, own in zip(features.partner_weights(rows, present), slices, strict=True):
        assert_allclose(1 / weights, (pooled[:, own, own] ** 4).sum(axis=2), rtol=1e-4)
    squares = sum(w * (a - b) ** 2 for a, b, w in against_the_rest(sizes, matrices))
    n_pairs = layers[0] * (layers[-1] - (len(layers) == 1))
    expected = np.sqrt(squares[:, slices[0], slices[-1]].sum(axis=(1, 2)) / n_pairs)
    assert_allclose(features.typical_change(rows, present), expected, rtol=1e-4)


def test_sampled_partners_estimate_the_same_weights(monkeypatch):
    rows, _, _ = drawn((30, 30), (400,), batch=1)
    present = [np.ones((1, 400), dtype=np.float32)]
    (exact,) = features.partner_weights(rows, present)
    monkeypatch.setattr(features, "_SAMPLED_PARTNERS", 150)
    assert_allclose(features.partner_weights(rows, present)[0], exact, rtol=0.25)


def test_a_sets_scores_do_not_depend_on_its_padding_or_its_neighbours():
    rows, matrices, _ = drawn((12, 20), (70,), batch=1)
    given_sets = [[np.arange(3, 36)], [np.arange(30, 68)]]
    (bundle,) = sets.bundles(given_sets)
    together = sets.Scorer.of(bundle, rows).scores(rows)[0]
    for (own,), scores in zip(given_sets, together, strict=True):
        whole = [np.ones((1, len(own)), dtype=np.float32)]
        alone = sets.Scorer.of(sets.Bundle(np.zeros(1), [own[None]], whole), rows)
        assert_allclose(alone.scores(rows)[0, 0], scores, rtol=1e-3)
        first, second = (r[0][np.ix_(own, own)] for r in matrices)
        vector = np.linalg.eigh(12 * first + 20 * second)[1][:, -1]
        strengths = [np.arcsinh(vector @ r @ vector - 1) for r in (first, second)]
        weights = 1 / (((12 * first + 20 * second) / 32) ** 4).sum(axis=1)
        pairs = weights @ ((first - second) / (1.001 - first * second)) ** 4 @ weights
        assert_allclose(scores, [np.ptp(strengths) * (12 * 20) ** 0.5 / 32, pairs**0.25], rtol=1e-3)


def test_a_chain_steps_to_the_largest_damped_loads_and_scores_its_eigenvalues():
    rows, (first, second), _ = drawn((12, 20), (70,), batch=1)
    start = np.zeros((1, 70), dtype=np.float32)
    start[0, 5] = 1
    (rung,) = search.climb(rows, [start], [[(12, 12), (6, 6)]])
    for direction, (high, low) in enumerate([(first[0], second[0]), (second[0], first[0])]):
        damped, signs = high - low / 2, start[0]
        for size, diagonal in (12, 0.5), (6, 0):
            np.fill_diagonal(damped, diagonal)
            loads = damped @ signs
            signs = np.sign(loads) * (stats.rankdata(-np.abs(loads)) <= size)
        assert_allclose(rung.signs[0][0, direction * rung.scores.shape[2]], signs)
        upper, lower = (np.sqrt(signs @ r @ signs / 6) for r in (high, low))
        # An eigenvalue under 1 counts as far below as the same excess would count above.
        lower = lower if lower >= 1 else 2 - np.sqrt(2 - lower**2)
        assert rung.scores[0, direction, 0] == pytest.approx(upper - lower, rel=1e-4)


def test_a_member_is_compared_with_the_module_without_itself():
    rows, (first, second), _ = drawn((12, 20), (70,), batch=1)
    signs = np.r_[1.0, -1, 1, 1, 1, np.zeros(65)]
    follows, change = members._against(rows, 0, 0, signs)
    for feature in 1, 2, 40:
        others = signs * (np.arange(70) != feature)
        r = first[0][feature] @ others / np.sqrt(others @ first[0] @ others)
        mean = (first - second)[0][feature] @ others / np.count_nonzero(others)
        assert_allclose([follows[feature], change[feature]], [r, np.sign(r) * mean], rtol=1e-4)


def rows_of(first, second):
    """Rows whose correlations are exactly these two matrices', as if from 50 samples each."""
    units = [np.linalg.cholesky(r)[None].astype(np.float32) for r in (first, second)]
    groups = [GroupRows(x, x, None, np.ones(x.shape[:2]), np.array([50])) for x in units]
    return Rows.of(groups, [slice(None)], np.array([50, 50]), Backend.on_host())


def one_factor(loadings):
    return np.outer(loadings, loadings) + np.diag(1 - np.square(loadings))


@pytest.mark.parametrize(
    ("core", "others", "size", "joins"),
    [
        ((0.9, 0), (0.7, 0), 20, True),
        ((0.9, 0.5), (0.7, 0.9), 20, False),
        ((0.95, 0.8), (0.42, -0.3), 20, False),
        ((0.55, 0), (0.36, 0), 11, True),
        ((0.55, 0), (0.36, 0), 200, False),
    ],
    ids=["follower", "keeps its r", "faint", "significant", "not among many features"],
)
def test_a_member_follows_the_module_and_changes_with_it(core, others, size, joins):
    loadings = np.zeros((size, 2))
    loadings[:10], loadings[10] = core, others
    signs = (np.arange(size) < 10).astype(float)
    (found,) = members._members(rows_of(*map(one_factor, loadings.T)), 0, [signs])
    assert np.flatnonzero(found).tolist() == [*range(10 + joins)]


def test_a_later_module_is_given_no_better_score_than_an_earlier_one(monkeypatch):
    rows = rows_of(np.eye(6), np.eye(6))
    cores = iter([(1.0, 0, [np.r_[1.0, 1, 0, 0, 0, 0]]), (5.0, 0, [np.r_[1.0, 1, 0, 0]])])
    monkeypatch.setattr(members, "_best_core", lambda *_: next(cores))
    null = SearchNull(np.zeros(1), np.ones(1), np.array([1.0, 0, 2, 3]))
    found = members.find_modules(rows, [np.ones((1, 6))], [np.ones(6, bool)], [], null)
    assert [next(found)[:2] for _ in range(2)] == [(1, 0.75)] * 2


def test_a_pattern_that_only_the_other_group_has_is_no_module_of_this_one():
    rows = rows_of(np.eye(10), one_factor(np.full(10, 0.9)))
    held = rows.eigengenes([np.resize(np.float32([1, -1]), (1, 1, 10))])
    assert search._scores(rows, held, *np.eye(2, dtype=np.float32)) == pytest.approx(0, abs=1e-6)


def test_a_strong_module_does_not_crowd_a_weak_one_off_the_shortlist(monkeypatch):
    monkeypatch.setattr(search, "_SHORTLIST", 6)
    weak, strong = one_factor([0.5, 0.52, 0.54, 0.56]), one_factor(np.linspace(0.8, 0.9, 150))
    rows = rows_of(linalg.block_diag(weak, strong), np.eye(154))
    rewiring = np.r_[2, 0, 0, 0, np.ones(150)][None]
    (rung,) = search.climb(rows, [rewiring], [[(3, 3), (4, 4)]])
    assert {0, 2, 3} <= set(rung.features[0][0, rung.signs[0][0, 0] != 0]) <= {0, 1, 2, 3}


def test_a_set_that_reverses_is_aligned_as_it_is_in_one_group():
    signs = np.array([1, -1, -1, 1, -1])
    first = one_factor(0.4 * signs)
    ((found,),) = sets.aligning_signs([[np.arange(5)]], rows_of(first, 2 * np.eye(5) - first))
    assert abs(found @ signs) == 5


def test_a_search_is_judged_against_each_labellings_best_standardised_score():
    scores = np.random.default_rng(0).normal([[0], [50]], [[1], [9]], (2, 40)).astype(np.float32)
    null, standard = SearchNull.of(scores), stats.zscore(scores, axis=1)
    assert_allclose(null.standardise(scores[:, 0]), standard[:, 0], rtol=1e-4)
    best = standard.max(axis=0)
    assert null.pvalue(best[0]) == np.mean(best >= best[0])
    assert null.pvalue(np.sort(best[1:])[-3] + 1e-5) == 4 / 40


def test_costly_labellings_are_fewer_and_a_smaller_alpha_takes_more():
    shapes = ([600], 100, 0.05), ([600], 100, 0.01), ([20_000], 2000, 0.05)
    assert [automatic_count(x, [], n, alpha) for x, n, alpha in shapes] == [1000, 5000, 200]


@given(st.integers(0, 2**32), st.integers(1, 6), st.integers(2, 30))
def test_pooled_pvalues_are_valid_when_any_labelling_could_be_the_real_one(seed, rows, columns):
    scores = np.random.default_rng(seed).poisson(2, (rows, columns)).astype(np.float32)
    each = [pooled_pvalues(standardised(np.roll(scores, k, axis=1))) for k in range(columns)]
    pvalues = np.sort(each, axis=None)
    assert (pvalues >= np.arange(1, pvalues.size + 1) / pvalues.size - 1e-12).all()


def test_a_searchs_qvalues_count_the_searches_and_not_the_modules():
    one = np.array([0.001, 0.01, 0.4])
    assert_allclose(search_qvalues([one]), one)
    searches = [one, np.array([0.02]), np.array([0.9]), np.array([])]
    assert_allclose(search_qvalues(searches), [0.004, 0.04, 0.8, 0.04, 1])
