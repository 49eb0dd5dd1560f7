"""The sampled null, and a test that fails without each of its corrections."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from correlation.studies import alike, planted_module, with_gaps
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy import stats
from simulations import heavy_tails

from gpudiff import differential_correlation
from gpudiff.backends import Backend, select_backend, to_host
from gpudiff.correlation.null import counting, sampling
from gpudiff.correlation.null.labellings import Labellings
from gpudiff.correlation.null.shifts import Shifts
from gpudiff.correlation.null.significance import Estimates, NullCounts, Scored, permutation_qvalues
from gpudiff.correlation.null.sketch import Sketch
from gpudiff.correlation.null.thresholds import Thresholds
from gpudiff.correlation.pairs.grid import Histogram, add_up
from gpudiff.correlation.pairs.regions import Region

HOST = Backend.on_host()


def inside(result):
    (comparison,) = result._comparisons.values()
    return comparison


def pool_of(x, groups, **keywords):
    return inside(
        differential_correlation(x, groups, permutations=0, **keywords)
    ).verdicts.pairs.pool


@pytest.fixture(scope="module")
def planted():
    return planted_module(np.random.default_rng(0), 20, 40, 0.7, 0, 100)


@pytest.fixture(scope="module")
def fitted(planted):
    """The thresholds, and the real labelling's counts in the null's bins."""
    verdicts = inside(differential_correlation(*planted, permutations=0)).verdicts
    real = verdicts.method.null_histogram(verdicts.observed)
    counts = add_up(real.bins, real.counts, verdicts.method.null_bins.count)
    return Thresholds.of(verdicts.method, verdicts.observed), counts


@pytest.fixture
def sampled(monkeypatch):
    """Sample the pairs of even a small study."""
    monkeypatch.setattr(sampling, "_SMALLEST_WORK", 1)
    monkeypatch.setattr(sampling, "_SMALLEST_SAMPLE", 128)
    monkeypatch.setattr(counting, "_MOST_PASSES", 24)


def reached(thresholds, counts, device="cpu", scale=1):
    backend = select_backend(device)
    with backend.activate():
        return thresholds.reached(backend.asarray(counts[None]), np.eye(1), scale, backend)[0]


def test_a_mirrored_labelling_is_as_extreme_under_its_own_fit_but_capped(device, fitted):
    thresholds, counts = fitted
    side, called = thresholds.method.null_bins.side, thresholds.called
    mirrored = np.r_[0, counts[1:].reshape(side, side).T.ravel()]
    held, refitted = reached(thresholds, mirrored, device)
    leading = (called >= 30) & (called <= 80)
    assert (held[leading] < called[leading] / 4).all()
    assert_allclose(refitted[leading], np.maximum(called / 2, 20)[leading])
    both = NullCounts(called, True).adding(Estimates(np.array([[held, refitted]]), 1, 1))
    assert_allclose(both.expected()[leading], refitted[leading])


def test_the_cap_spares_counts_that_only_sampling_made_large(fitted):
    thresholds, counts = fitted
    assert reached(thresholds, counts * 64, scale=64)[1, 5] == 3 * 64


def test_a_lone_sampled_pair_is_not_fitted_as_a_cluster(planted):
    method = inside(differential_correlation(*alike(np.random.default_rng(0), 60))).verdicts.method
    real, grid = method.null_histogram(method.histogram), method.null_bins
    outlier = grid.side * (grid.side * 7 // 8) + grid.side // 8
    counts = 64 * add_up(real.bins - 1, real.counts, grid.count - 1)[None]
    scores = []
    for count, scale in (64, 64), (1, 1), (64, 1):
        counts[0, outlier] = count
        scores.append(method.refitted_scores(counts, scale, np.array([outlier]), HOST)[0, 0])
    assert abs(scores[0] - scores[1]) < 1 < scores[2] - scores[1]


def test_a_labelling_that_tests_fewer_pairs_does_not_thin_the_null(device, fitted):
    thresholds, counts = fitted
    held, refitted = reached(thresholds, counts / 4, device)
    assert_allclose(held, thresholds.called)
    assert refitted[-1] == thresholds.called[-1] / 2  # The cap.


@pytest.mark.parametrize("method", ["adaptive", "fisher"])
def test_labellings_that_can_test_no_pair_support_no_call(method):
    x, groups = alike(np.random.default_rng(0), 10, 6, 300)
    x[:, 6:] = with_gaps(np.random.default_rng(1), x[:, 6:], 0.8)
    result = differential_correlation(x, groups, method=method, permutations=20)
    assert result.n_pairs > 40
    assert result.record["passes"] < 1
    assert result.table["qvalue"].min() > 0.5


def test_a_smaller_alpha_gets_the_passes_that_a_lone_pair_needs(planted):
    assert differential_correlation(*planted, pairs=[(0, 1)], alpha=0.001).n_significant == 1


def test_donors_get_back_a_difference_of_the_size_that_chance_gives():
    rng = np.random.default_rng(0)
    donor = np.repeat(np.arange(12), 6)
    x = rng.normal(size=(300, 12))[:, donor] + rng.normal(size=(300, 72)) / 10 + 50 * (donor % 2)

    def differences(**keywords):
        values = pool_of(x, donor % 2, correlation="pearson", check_depth=False, **keywords).values
        return (values @ (donor % 2 * 2 - 1)) / 36 / values.std(axis=1)

    assert differences(unit=donor).std() == pytest.approx((2 / 6) ** 0.5, rel=0.15)
    assert abs(differences()).max() < 1e-5


def test_the_labelling_that_gives_that_difference_is_unrelated_to_the_real_one():
    donor = np.repeat(np.arange(8), 6)
    pool = pool_of(np.random.default_rng(0).normal(size=(3, 48)), donor % 2, unit=donor)
    shifts = Shifts.of(pool.slots, 0)
    assert np.mean(shifts.unrelated == shifts.labels) == 0.5


def test_a_covariate_that_follows_the_group_leaves_nothing_in_the_null():
    rng = np.random.default_rng(0)
    x, groups = alike(rng, 12)
    age = rng.normal(size=60) + 2 * groups
    plain, moved = (
        pool_of(x + slope * age, groups, covariates=age, check_depth=False).values
        for slope in (0, 5)
    )
    assert_allclose(plain, moved, atol=1e-5)


def test_a_sparse_feature_that_is_constant_by_chance_stays_in_the_null():
    x, groups = alike(np.random.default_rng(0), 5)
    x[0], x[0, -3:] = 0, [1, 2, 3]
    x[1, :25] = 7
    pool = pool_of(x, groups)
    assert list(pool.skipped) == [0, 1]
    assert pool.features.tolist() == [0, 2, 3, 4]


def test_pearson_makes_no_call_of_heavier_tails_in_the_smaller_group():
    x, groups, _ = heavy_tails(np.random.default_rng(0), 150)
    result = differential_correlation(x, groups, correlation="pearson", permutations=60)
    assert result.table["qvalue"].min() > 0.05


def test_the_real_labelling_counts_as_one_whole_pass():
    null = NullCounts(np.ones(1), False).adding(Estimates(np.full((2, 1, 1), 3.0), 640, 10))
    assert null.expected() == pytest.approx(3 * 640 / 641 + 1 / 11)
    whole = replace(null, n_labellings=10)
    assert whole.expected() == pytest.approx((3 * 10 + 1) / 11)
    assert replace(whole, enumerated=True).expected() == pytest.approx(3)
    assert replace(whole, enumerated=True, sums=0 * null.sums).expected() == pytest.approx(1 / 10)


def test_the_interval_is_students_and_an_open_answer_is_not_settled():
    counts = np.array([3.0, 4, 6, 9])
    null = NullCounts(np.array([100.0]), False).adding(Estimates(counts[:, None, None], 256, 4))
    interval = np.array(stats.ttest_1samp(counts, 0).confidence_interval())
    assert_allclose(np.r_[null.expected(-1), null.expected(1)], interval * 256 / 257 + 1 / 5)
    assert [null.is_settled(alpha, 1) for alpha in (0.005, 0.05, 0.2)] == [True, False, True]


def test_a_lone_pair_is_not_given_up_before_enough_passes():
    def after(passes):
        return NullCounts(np.ones(1), False).adding(Estimates(np.zeros((4, 1, 1)), 256, passes))

    assert [after(passes).is_settled(0.05, 1) for passes in (16, 20)] == [False, True]
    assert not after(20).is_settled(0.05, 2)


def test_missing_values_get_fewer_passes_unless_a_lone_pair_needs_them(sampled, monkeypatch):
    monkeypatch.setattr(NullCounts, "is_settled", lambda *_: False)
    rng = np.random.default_rng(0)
    many, groups = planted_module(rng, 30, 40, 0.8, 0, 130)
    lone = rng.normal(size=many.shape)
    lone[1] = lone[0] * (1 - 2 * groups) + lone[1] / 3
    first, second = (
        differential_correlation(with_gaps(rng, x, 0.1), groups, method="fisher", top=0)
        for x in (many, lone)
    )
    assert first.record["permutations"] == 12 * 64
    assert (second.record["permutations"], second.n_significant) == (20 * 64, 1)


def test_a_qvalue_is_read_off_between_the_nulls_thresholds():
    null = NullCounts(np.array([2.0, 6]), True).adding(Estimates(np.array([[[0.2, 3]]]), 9, 9))
    observed = Histogram(np.arange(1, 5), np.array([1, 1, 2, 2]))
    (qvalues,) = permutation_qvalues([Scored(observed, -np.arange(4.0), null)])
    assert_allclose(qvalues, [0.1, 0.1, 0.3, 0.5])


def test_drawing_by_rank_is_unbiased_and_beats_plain_draws_on_a_skewed_count():
    rng, counts = np.random.default_rng(0), np.arange(1, 1025) ** -0.7
    draws = (sampling.draw_by_rank(1024, 64, rng) for _ in range(300))
    estimates = np.array([counts[places] @ weights for places, weights in draws])
    assert estimates.mean() == pytest.approx(counts.mean(), rel=0.002)
    assert estimates.std() < counts.std() / 8 / 10


@pytest.mark.parametrize(
    ("layout", "height", "width"),
    [("upper", 41, 41), ("full", 30, 33), ("full", 1, 900), ("listed", 900, 900)],
)
def test_every_pair_has_the_same_chance_of_being_sampled(sampled, layout, height, width):
    region = Region(np.arange(height), np.arange(width) + height * (layout != "upper"), layout)
    sample = sampling.sample_region(region, 0.4, 1500, np.random.default_rng(0))
    assert sample.n_pairs == pytest.approx(0.4 * region.n_pairs, rel=0.1)
    places = {
        "upper": np.triu_indices(sample.shape[0], 1),
        "full": np.indices(sample.shape).reshape(2, -1),
        "listed": [np.arange(sample.shape[0])] * 2,
    }[layout]
    a, b = sample.rows[:, places[0]], sample.columns[:, places[1]]
    seen = np.unique_counts(np.minimum(a, b) * 2000 + np.maximum(a, b)).counts
    assert len(seen) == region.n_pairs
    assert_allclose(seen, 1500 * sample.n_pairs / region.n_pairs, rtol=0.15)


@pytest.mark.parametrize("n", [30, 250])
def test_the_sketch_ranks_labellings_by_their_spread_of_differences(device, n):
    x, groups = alike(np.random.default_rng(0), 16, n, n + 10)
    pairs = inside(differential_correlation(x, groups, permutations=0)).verdicts.pairs
    labels = Labellings.plan(pairs.pool.slots, 0, 100).labels(slice(0, 100))
    first, second = (g.unit @ g.unit.mT for g in pairs.pool.rows(labels, None, HOST))
    sketch, backend = Sketch.of(pairs, 0), select_backend(device)
    with backend.activate():
        widths = to_host(sketch.widths(labels, backend))
    assert np.corrcoef(widths, ((first - second) ** 2).sum(axis=(1, 2)))[0, 1] > 0.5
    sums = (labels == 1) @ sketch.products
    assert_allclose(widths, (sums**2).sum(axis=1) / (n * (n + 10)))
    assert widths.tolist() == sketch.widths(labels, HOST).tolist()


@pytest.mark.parametrize(
    "pairs", [None, [*range(0, 100, 9)], [(a, b) for a in range(30) for b in range(a)]]
)
def test_the_sampled_null_agrees_with_whole_passes(planted, sampled, monkeypatch, pairs):
    monkeypatch.setattr(counting, "_BUDGET", 4)
    x, groups = planted
    x = np.where(np.arange(x.size).reshape(x.shape) % 701 == 0, np.nan, x)
    estimate, whole = (
        inside(
            differential_correlation(x, groups, pairs=pairs, method="fisher", permutations=n)
        ).null
        for n in ("auto", 100)
    )
    assert estimate.passes < estimate.n_labellings / 2
    middle = np.searchsorted(whole.expected(), whole.called[-1] / 10)
    assert estimate.expected(plus=0)[middle] == pytest.approx(whole.expected()[middle], rel=0.15)


def test_auto_stops_early_where_the_answer_is_plain_and_brackets_its_calls(planted):
    plain = differential_correlation(*alike(np.random.default_rng(0), 40))
    assert (plain.record["permutations"], plain.n_significant_range) == (256, (0, 0))
    open_ = differential_correlation(*planted_module(np.random.default_rng(0), 15, 30, 0.6, 0, 60))
    fewest, most = open_.n_significant_range
    assert open_.record["permutations"] == 512
    assert fewest <= open_.n_significant <= most
    assert f"{fewest} to {most}" in repr(open_)


def test_one_seed_gives_one_sampled_null_whatever_the_blocks_and_threads(planted, sampled):
    small = select_backend("cpu")
    small.capacity = replace(small.capacity, max_entries=999, products=1)
    one, many = (
        differential_correlation(*planted, threads=threads, device=device)
        for threads, device in ((1, "cpu"), (6, small))
    )
    assert_frame_equal(one.table, many.table, check_exact=True)


def test_a_batch_takes_one_call_of_each_primitive(planted):
    calls = Counter()

    class Watched(type(select_backend("cpu"))):
        def rank_groups(self, *arguments):
            calls["ranks"] += 1
            return super().rank_groups(*arguments)

        def count_batch(self, *arguments):
            calls["counts"] += 1
            return super().count_batch(*arguments)

    differential_correlation(*planted, permutations=128, device=Watched(), threads=1)
    assert calls == {"counts": 1 + 2, "ranks": 2 * (1 + 2 + 1)}
