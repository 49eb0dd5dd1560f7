"""The scores that form no pair, or form them in tiles, against whole correlation matrices."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from gpudiff.backends import Backend
from gpudiff.correlation.null.pool import GroupRows
from gpudiff.modules import features, sets
from gpudiff.modules.rows import Rows
from gpudiff.modules.significance import pooled_pvalues, search_qvalues, standardised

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
    for (members,), (spread, _), scores in zip(given_sets, together, together, strict=True):
        whole = [np.ones((1, len(members)), dtype=np.float32)]
        alone = sets.Scorer.of(sets.Bundle(np.zeros(1), [members[None]], whole), rows)
        assert_allclose(alone.scores(rows)[0, 0], scores, rtol=1e-3)
        first, second = (r[0][np.ix_(members, members)] for r in matrices)
        vector = np.linalg.eigh(12 * first + 20 * second)[1][:, -1]
        strengths = [np.arcsinh(vector @ r @ vector - 1) for r in (first, second)]
        assert spread == pytest.approx(np.ptp(strengths) * (12 * 20) ** 0.5 / 32, rel=1e-3)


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
