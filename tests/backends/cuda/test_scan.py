"""The scan kernels against the portable code."""

import numpy as np
import pytest
from backends.cuda.variants import SCANS
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from gpudiff.backends import Backend, to_host
from gpudiff.backends.cuda import scan
from gpudiff.backends.cuda.checks import moved
from gpudiff.backends.cuda.scan_check import sample_walks
from gpudiff.backends.scan import Walks
from gpudiff.backends.shuffle import MAX_PERMUTATIONS, labellings
from gpudiff.study.labellings import Patterns

HOST = Backend.on_host()


def make_shuffle(counts, rng, enumerate_up_to=0):
    """`counts` is (patterns, strata, groups)."""
    live = counts.sum(axis=(1, 2))[:, None]
    sizes = rng.integers(1, 4, (len(counts), live.max())) * (np.arange(live.max()) < live)
    patterns = Patterns(None, None, counts, sizes)
    return patterns.shuffle(int(rng.integers(2**53)), enumerate_up_to, HOST)


def portable_scores(*arguments):
    with HOST.activate():
        return HOST.null_scores(*arguments)


@settings(
    derandomize=True,
    max_examples=40,
    deadline=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(
    shape=st.tuples(st.integers(1, 4), st.integers(1, 3), st.integers(2, 5)),
    start=st.sampled_from([0, 5, 2**31 - 7, MAX_PERMUTATIONS - 600]),
    count=st.integers(1, 600),
    limit=st.sampled_from([0, 5000]),
    seed=st.integers(0, 2**32),
)
def test_labels_are_identical_to_the_portable_ones(card, shape, start, count, limit, seed):
    rng = np.random.default_rng(seed)
    counts = rng.integers(0, 4, shape)
    counts[0, 0, :2] += 1
    shuffle, permutations = make_shuffle(counts, rng, limit), slice(start, start + count)
    with card.activate():
        there = moved(shuffle, card)
        drawn = scan.draw_labels(card, there, there.salts(), permutations)
    labels, sizes = (np.concatenate(to_host(x), axis=2)[:, :, :count] for x in drawn)
    with HOST.activate():
        expected = labellings(shuffle, permutations)
    np.testing.assert_array_equal(labels, expected)
    for group in range(shuffle.n_groups):
        members = (expected == group) * shuffle.sizes[:, :, None]
        np.testing.assert_array_equal(sizes[:, group], members.sum(axis=1))


@pytest.mark.parametrize("name", SCANS)
def test_scores_and_exceedances_equal_the_portable_ones(card, name):
    (fold, two_groups), rng = SCANS[name], np.random.default_rng(1)
    counts = rng.integers(1, 4, (5, 2, 2 if two_groups else 4))
    counts[0] = [[1] * counts.shape[2], [0] * counts.shape[2]]  # Few enough to enumerate.
    counts[1, :, 0] = 0  # A group with no values.
    patterns, lengths = rng.integers(5, size=45), rng.integers(0, 40, 45)
    inside = np.arange(40) < lengths[:, None]
    slots = rng.integers(counts.sum(axis=(1, 2))[patterns, None], size=inside.shape) * inside
    coefficients = rng.random((45, 40, fold.channels), np.float32) * inside[:, :, None]
    pivots = np.minimum(rng.integers(0, 50, 45), lengths)
    slots, lengths, pivots, patterns = (x.astype("i4") for x in (slots, lengths, pivots, patterns))
    walks = Walks(slots, coefficients, lengths, pivots, patterns, make_shuffle(counts, rng, 100))
    features, permutations = rng.permutation(45)[:41], slice(1, 530)
    expected = portable_scores(fold, walks, features, permutations)
    thresholds = np.abs(expected).max(axis=1) * np.float32(0.6543)

    with card.activate():
        arguments = fold, moved(walks, card), card.asarray(features), permutations
        scores = to_host(card.null_scores(*arguments))
        counted = to_host(card.exceedances(*arguments, card.asarray(thresholds)))
    np.testing.assert_allclose(scores, expected, rtol=1e-5, atol=1e-6 * expected.max())
    np.testing.assert_array_equal(counted, (scores >= thresholds[:, None]).sum(axis=1))
    assert (expected == -1).any()
    assert counted.any()


@pytest.mark.parametrize("batch_entries", [1, 200, 1500])
def test_scores_do_not_depend_on_the_batch(card, batch_entries):
    with card.activate():
        walks = moved(sample_walks(1, 2), card)
        arguments = SCANS["emd-two"][0], walks, card.asarray(np.arange(8)), slice(2, 1301)
        whole = to_host(card.null_scores(*arguments))
        card.batch_entries = batch_entries
        np.testing.assert_array_equal(to_host(card.null_scores(*arguments)), whole)
        counted = to_host(card.exceedances(*arguments, card.asarray(whole[:, 0])))
    np.testing.assert_array_equal(counted, (whole >= whole[:, :1]).sum(axis=1))


def test_a_long_walk_keeps_the_accuracy_of_float64(card):
    n, rng = 200_001, np.random.default_rng(2)
    shuffle = Patterns(None, None, np.array([[[70_000, n - 70_000]]]), np.ones((1, n)))
    slots, gaps = rng.permutation(n).astype("i4"), rng.random(n, np.float32) / np.float32(n)
    length, pattern = np.array([n], "i4"), np.zeros(1, "i4")
    walks = Walks(
        slots[None], gaps[None, :, None], length, length, pattern, shuffle.shuffle(0, 0, HOST)
    )
    with card.activate():
        walks, first = moved(walks, card), slice(0, 8)
        labels = to_host(scan.draw_labels(card, walks.shuffle, walks.shuffle.salts(), first)[0])
        scores = card.null_scores(SCANS["emd-two"][0], walks, card.asarray(pattern), first)
    weights = np.where(labels[0, 0, slots] == 0, 1 / 70_000, -1 / (n - 70_000))
    np.testing.assert_allclose(to_host(scores)[0], gaps @ np.abs(weights.cumsum(0)), rtol=1e-5)
