"""Depth in values that were not declared as counts."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from preparation.counted import analyse, called, counts, kinds
from scipy import sparse, stats

from gpudiff import InputError
from gpudiff._core.notes import worded
from gpudiff.preparation import clr, cpm, log2, quantile_normalize
from gpudiff.preparation.depth.classes import gaps_beyond_chance
from gpudiff.study import Design


def blurred(x):
    return x * np.random.default_rng(1).uniform(0.8, 1.2, x.shape)


FORMS = {
    "raw": lambda x: x,
    "one fraction": lambda x: x.astype(float).assign(s0=x["s0"] + 0.5 * (x.index == "g0")),
    "30 features": lambda x: x.loc[x.sum(axis=1).nlargest(30).index],
    "log": log2,
    "cpm": cpm,
    "log cpm": lambda x: log2(cpm(x)).round(3),
    "scanpy": lambda x: np.log1p(cpm(x) / 100).astype(np.float32),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("bulk", [False, True])
def test_counts_in_any_form_are_adjusted_in_their_own_units(form, bulk):
    x, groups = counts(2, bulk=bulk, n=30 if bulk else 200, features=200)
    x = FORMS[form](x)
    result = analyse(x, groups)
    assert kinds(result)[0] == "depth_adjusted"
    assert "in '1'" in result.notes[0]
    assert result.n_significant <= 1
    assert np.mean(result.values(x.index)) == pytest.approx(np.mean(x), rel=0.3)


def test_the_check_can_be_waived():
    x, groups = counts(2, features=100)
    result = analyse(x, groups, check_depth=False)
    assert result.n_significant > 80
    assert_array_equal(result.values(x.index), x)


@pytest.mark.parametrize("form", [blurred, lambda x: log2(blurred(x))])
def test_values_whose_counts_are_lost_are_refused_in_each_readers_words(form):
    x, groups = counts(2, bulk=True, n=15)
    with pytest.raises(InputError, match=r"move together.*counts=True.*check_depth=False") as error:
        analyse(form(x), groups)
    assert "--counts" in worded(error.value, "command")


BEYOND_RECOVERY = {
    "fractions, logged": lambda x: log2(cpm(blurred(x))),
    "centred": lambda x: log2(x).sub(log2(x).mean(axis=1), axis=0),
    "voom": lambda x: np.log2(cpm(x + 0.5)),
    "square root": np.sqrt,
    "clr": clr,
    "quantiles": quantile_normalize,
}


@pytest.mark.parametrize("form", BEYOND_RECOVERY)
def test_zeros_show_the_depth_of_cells_whatever_was_done_to_them(form):
    x, groups = counts(1.5)
    with pytest.raises(InputError, match=r"detected 1\.[23]\d* times as often in '1'"):
        analyse(BEYOND_RECOVERY[form](x), groups, unit=np.arange(600) // 30)


@pytest.mark.parametrize("form", [lambda x: x, log2, blurred, sparse.csr_array])
def test_a_raised_share_of_the_features_is_not_depth(form):
    x, groups = counts(1, n=300, raised=90, fold=4)
    x.iloc[90:, 300:] = x.iloc[90:, :300].to_numpy()  # So depth cannot differ by chance.
    assert "depth_adjusted" not in kinds(analyse(form(x), groups, permutations=0))


@pytest.mark.parametrize(
    ("n", "said"), [(4, []), (5, ["depth_suspected"]), (19, ["depth_suspected"])]
)
def test_a_few_features_may_all_rise_but_not_silently(n, said):
    x, groups = counts(3, bulk=True, n=20, features=n)
    result = analyse(x, groups)
    assert (len(called(result)), kinds(result)) == (n, said)


@pytest.mark.parametrize(("fold", "adjusted"), [(1.5, False), (10, True)])
def test_totals_that_a_few_features_fill_are_corrected(fold, adjusted):
    x, groups = counts(1, n=300, raised=30, fold=fold)
    x.iloc[30:, 300:] = x.iloc[30:, :300].to_numpy()
    result = analyse(log2(cpm(x)), groups)
    assert any("fill more of one group's totals" in note for note in result.notes) == adjusted
    assert (called(result) >= 30).sum() <= 3


def shifted(rising, n=100):
    """Counts of which `rising` features double in the second group, and the rest fall a little."""
    x = np.tile(np.random.default_rng(0).negative_binomial(10, 0.01, (n, 20)), 2)
    x[:, 20:] = x[:, 20:] * np.where(np.arange(n) < rising, 2, 0.99)[:, None]
    return x, np.repeat([0, 1], 20)


@pytest.mark.parametrize(
    ("rising", "n", "kind"),
    [(67, 100, "depth_suspected"), (68, 100, "depth_adjusted"), (240, 400, "depth_adjusted")],
)
def test_counts_are_adjusted_once_a_sign_test_is_sure(rising, n, kind):
    assert kinds(analyse(*shifted(rising, n), permutations=0))[0] == kind


@pytest.mark.parametrize(("zeros", "passes", "stops"), [(False, 178, 182), (True, 130, 136)])
def test_other_values_stop_when_two_in_three_move_or_without_zeros_nine_in_ten(
    zeros, passes, stops
):
    def analysed(rising):
        x, groups = shifted(rising, 200)
        x = x * np.random.default_rng(1).uniform(0.5, 1, (200, 1))
        x[-1, [0, 20]] *= not zeros
        return analyse(x, groups, permutations=0)

    assert kinds(analysed(passes)) == ["no_permutations"]
    with pytest.raises(InputError, match="times as high in '1'"):
        analysed(stops)


def test_a_drift_of_a_few_per_cent_passes():
    x = np.tile(np.random.default_rng(0).lognormal(5, 0.3, (300, 20)), 2)
    groups = np.repeat([0, 1], 20)
    assert kinds(analyse(x * 1.04**groups, groups, permutations=0)) == ["no_permutations"]
    with pytest.raises(InputError, match=r"1\.06 times as high"):
        analyse(x * 1.06**groups, groups, permutations=0)


@pytest.mark.parametrize("column", ["lineage", "bcr_abl"])
def test_normalised_arrays_pass(leukemia, column):
    x, samples = leukemia
    assert "depth_adjusted" not in kinds(analyse(x[:1000], samples[column], permutations=0))


@pytest.mark.parametrize("mean", [0, 8])
def test_values_that_cannot_be_reads_may_all_rise(mean):
    groups = np.repeat([0, 1], 20)
    x = np.random.default_rng(0).normal(mean, 1, (200, 40)) + groups
    assert kinds(analyse(x, groups, permutations=0)) == ["no_permutations"]


def test_depth_that_the_strata_explain_is_left_alone():
    x, batch = counts(3, n=200)
    x.iloc[:, 1::2] = x.iloc[:, ::2].to_numpy()  # Within a batch, the groups are alike.
    samples = np.r_[0:200, 1:200:2, 1:200:2, 200:400, 200:400:2, 200:400:2]
    x, batch, groups = x.to_numpy()[:, samples], batch[samples], samples % 2
    assert "depth_adjusted" in kinds(analyse(x, groups, permutations=0))
    assert "depth_adjusted" not in kinds(analyse(x, groups, strata=batch, permutations=0))


@pytest.mark.parametrize("paired", [False, True])
def test_chance_is_judged_by_scipys_t_between_the_units(paired):
    rng, slots = np.random.default_rng(0), np.repeat(np.arange(12), 7)
    classes, units = slots // 6, slots % 6 if paired else slots
    design, sets = Design((0, 1), classes, units=units), units * paired
    for _ in range(40):
        means = rng.normal(size=12) + np.repeat([0, 1], 6)
        t = (stats.ttest_rel if paired else stats.ttest_ind)(means[6:], means[:6]).statistic
        expected = (means[6:].mean() - means[:6].mean()) * (abs(t) > 1.959964)
        assert gaps_beyond_chance(means[slots], design, classes, sets)[1] == pytest.approx(expected)
