"""The scan kernels against the portable code."""

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from scipy import sparse, stats

from gpudiff.backends import Backend, to_host
from gpudiff.backends.cuda import scan
from gpudiff.backends.cuda.checks import moved
from gpudiff.backends.cuda.scan_check import sample_walks
from gpudiff.backends.shuffle import MAX_PERMUTATIONS, labellings
from gpudiff.expression.blocks import Block
from gpudiff.expression.scan import Scan
from gpudiff.expression.statistics import STATISTICS
from gpudiff.study import Inputs, open_study
from gpudiff.study.labellings import Patterns

HOST = Backend.on_host()


def make_shuffle(counts, rng, enumerate_up_to=0):
    """`counts` is (patterns, strata, groups)."""
    sizes = np.ones((len(counts), counts.sum(axis=(1, 2)).max()))
    patterns = Patterns(None, None, None, counts, sizes, None)
    return patterns.shuffle(int(rng.integers(2**53)), enumerate_up_to, HOST)


def walks_of(x, groups, statistic="emd", **keywords):
    scan = Scan.plan(open_study(Inputs(x, groups, **keywords)), statistic, None, 3, 100)
    with HOST.activate():
        return Block(scan, HOST, np.arange(x.shape[0])).walks


def design(name, rng):
    x, units = rng.normal(size=(45, 36)), np.repeat(np.arange(12), [2, 3, 4] * 4)
    gapped = np.where(rng.random(x.shape) < np.linspace(0, 0.8, 45)[:, None], np.nan, x)
    return {
        "gaps": (gapped, units % 2, {}),
        "four groups": (gapped, units % 4, {"strata": units // 8}),
        "donors": (gapped, units % 2, {"unit": units, "covariates": rng.normal(size=(36, 2))}),
        "sparse trend": (
            sparse.csr_array(x * (x > 1)),
            units,
            {"trend": True, "strata": units % 2},
        ),
    }[name]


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
    with HOST.activate():
        expected = labellings(shuffle, permutations)
    np.testing.assert_array_equal(np.concatenate(to_host(drawn), axis=2)[:, :, :count], expected)


@pytest.mark.parametrize("statistic", STATISTICS)
@pytest.mark.parametrize("name", ["gaps", "four groups", "donors", "sparse trend"])
def test_scores_and_exceedances_equal_the_portable_ones(card, name, statistic):
    fold, rng = STATISTICS[statistic].fold, np.random.default_rng(1)
    x, groups, keywords = design(name, rng)
    walks = walks_of(x, groups, statistic, **keywords)
    features, permutations = rng.permutation(41), slice(1, 140)
    expected = portable_scores(fold, walks, features, permutations)
    thresholds = np.abs(expected).max(axis=1) * np.float32(0.6543)
    thresholds[3] = np.inf

    with card.activate():
        arguments = fold, moved(walks, card), card.asarray(features), permutations
        scores = to_host(card.null_scores(*arguments))
        counted = to_host(card.exceedances(*arguments, card.asarray(thresholds)))
    np.testing.assert_allclose(scores, expected, rtol=1e-5, atol=1e-6 * expected.max())
    np.testing.assert_array_equal(counted, (scores >= thresholds[:, None]).sum(axis=1))
    assert counted.any()


@pytest.mark.parametrize("batch_entries", [1, 200, 1500])
def test_scores_do_not_depend_on_the_batch(card, batch_entries):
    with card.activate():
        walks = moved(sample_walks(1, True), card)
        arguments = STATISTICS["emd"].fold, walks, card.asarray(np.arange(8)), slice(2, 1301)
        whole = to_host(card.null_scores(*arguments))
        card.batch_entries = batch_entries
        np.testing.assert_array_equal(to_host(card.null_scores(*arguments)), whole)
        counted = to_host(card.exceedances(*arguments, card.asarray(whole[:, 0])))
    np.testing.assert_array_equal(counted, (whole >= whole[:, :1]).sum(axis=1))


def test_a_long_walk_keeps_the_accuracy_of_float64(card):
    n, rng = 200_001, np.random.default_rng(2)
    walks = walks_of(rng.random((1, n)), np.arange(n) >= 70_000)
    rows, gaps = walks.rows[0], walks.coefficients[0, :, 0]
    with card.activate():
        walks, first = moved(walks, card), slice(0, 8)
        shuffle = walks.weighing.shuffle
        labels = to_host(scan.draw_labels(card, shuffle, shuffle.salts(), first))
        scores = card.null_scores(STATISTICS["emd"].fold, walks, card.asarray(np.arange(1)), first)
    weights = stats.zscore(labels[0, 0, rows].astype(float)) / n**0.5
    np.testing.assert_allclose(to_host(scores)[0], gaps @ np.abs(weights.cumsum(0)), rtol=1e-5)
