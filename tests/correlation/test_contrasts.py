"""Several groups, long tables, and the order of the input."""

import pickle

import numpy as np
import pandas as pd
import pytest
from correlation.studies import PAIR, every_pair, named, planted_module, with_gaps
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from scipy import stats

from gpudiff import InputError, differential_correlation


@pytest.fixture(scope="module")
def three():
    """Ten features are correlated in group "b" of the "x" subset alone."""
    rng = np.random.default_rng(0)
    groups, subsets = np.repeat(list("abc"), 60), np.tile(list("xy"), 90)
    x = rng.normal(size=(30, 180))
    x[:10] += 2 * rng.normal(size=180) * (groups == "b") * (subsets == "x")
    return named(x, groups, subsets)


def by_pair(table, column):
    return dict(zip(map(frozenset, table[PAIR].to_numpy()), table[column], strict=True))


@pytest.mark.parametrize(
    ("keywords", "gaps"),
    [
        ({}, 0),
        ({"correlation": "pearson", "method": "fisher", "permutations": 9}, 0.005),
        ({"method": "discordant", "permutations": 9, "pairs": ["f3", "f20"]}, 0),
    ],
)
def test_no_order_of_features_samples_or_groups_changes_a_qvalue(keywords, gaps):
    rng = np.random.default_rng(0)
    x, groups = planted_module(rng, 10, 25, 0.6, 0, 40)
    x[30:] *= rng.random((10, 50)) > np.take([0.8, 0.2], groups)
    x, groups, strata = named(with_gaps(rng, x, gaps), groups, np.arange(50) % 3)
    keywords = {"strata": strata, "top": None} | keywords
    plain = differential_correlation(x, groups, **keywords)
    shuffled = x.sample(frac=1, random_state=1).sample(frac=1, axis=1, random_state=1)
    other = differential_correlation(shuffled, groups, compare=[1, 0], **keywords)
    for own, mirrored in ("qvalue", "qvalue"), ("r_1", "r_2"), ("score", "score"):
        assert by_pair(plain.table, own) == by_pair(other.table, mirrored)
    assert_frame_equal(plain.hubs, other.hubs)
    if "pairs" not in keywords:
        first, second = (shuffled.index.get_indexer(other.table[end]) for end in PAIR)
        assert (first < second).all()
    if plain.model is not None:
        turned = other.table["pattern"].str.split("/").str[::-1].str.join("/")
        assert_array_equal(plain.table["pattern"], turned)
        assert_allclose(plain.model.proportions, other.model.proportions.T, atol=1e-9)
        assert_allclose(plain.model.bic, other.model.bic.iloc[:, ::-1])


@pytest.mark.parametrize("gaps", [0, 0.1])
def test_three_groups_get_cochrans_q_and_each_groups_r(device, three, gaps):
    x, groups, _ = three
    x = x[5:15].mask(np.random.default_rng(0).random((10, 180)) < gaps)
    found = every_pair(
        x, groups, compare=list("cab"), correlation="pearson", permutations=2, device=device
    )
    a, b = (x.index.get_indexer(found[end]) for end in PAIR)
    sides = [x.loc[:, groups == name].T for name in "cab"]
    r = np.array([side.corr().to_numpy()[a, b] for side in sides])
    present = [side.notna().to_numpy(int) for side in sides]
    weights = np.array([(mask.T @ mask)[a, b] for mask in present]) - 3
    z = np.arctanh(r)
    q = (weights * (z - np.average(z, axis=0, weights=weights)) ** 2).sum(axis=0)
    assert_allclose(found[["r_1", "r_2", "r_3"]], r.T, atol=1e-5)
    assert_allclose(found["pvalue"], stats.chi2.sf(q, 2), atol=1e-4)


def test_three_groups_find_the_group_that_differs(three):
    x, groups, _ = three
    result = differential_correlation(x + 5 * (groups == "c"), groups)
    calls = result.table[: result.n_significant]
    assert calls[PAIR].isin(x.index[:10].tolist()).all(axis=1).mean() > 0.9
    assert len(calls) > 10
    assert result.record["arguments"]["method"] == "fisher"
    assert "more than two groups" in repr(result)


def test_a_long_table_holds_each_comparison_and_shares_one_fdr(three):
    x, groups, subsets = three
    keywords = {"method": "fisher", "permutations": 40, "top": None}
    result = differential_correlation(x, groups, reference="a", by=subsets, **keywords)
    table = result.table
    assert table.columns[:4].tolist() == ["subset", "group", *PAIR]
    assert table["qvalue"].is_monotonic_increasing
    assert result.n_pairs == len(table) == 4 * 435

    part = result.part("b", subset="x")
    alone = differential_correlation(x, groups[subsets == "x"], compare=["a", "b"], **keywords)
    within = part.table.drop(columns="qvalue").rename(columns={"qvalue_within": "qvalue"})
    assert_frame_equal(within, alone.table)
    assert part.record["groups"] == {"a": 30, "b": 30}
    assert result.n_significant >= part.n_significant > 30
    assert part.density()["n_significant"].sum() == part.n_significant
    assert part.hubs["n_pairs"].sum() == 2 * part.n_significant
    # The three comparisons with nothing to find make the best q-value about four times worse.
    assert table["qvalue"][0] == pytest.approx(4 * table["qvalue_within"][0], rel=0.2)

    streamed, order = pd.concat(result.significant_pairs()), ["subset", "group", *PAIR]
    calls = table[: result.n_significant]
    assert_frame_equal(*(t.sort_values(order, ignore_index=True) for t in (streamed, calls)))
    with pytest.raises(InputError, match="part"):
        result.density()


def test_a_subset_that_lacks_a_group_leaves_its_column_empty(three):
    x, groups, subsets = three
    x = x.copy()
    x.iloc[0, 0] = np.nan
    groups = groups.mask((groups == "a") & (subsets == "y"))
    subsets = subsets.mask(np.arange(180) == 179, "z")
    result = differential_correlation(x, groups, by=subsets, permutations=2, top=5)
    lacking = result.table[result.table["subset"] == "y"]
    assert lacking[["r_1", "n_1"]].isna().all(axis=None)
    assert lacking[["n_2", "n_3"]].drop_duplicates().to_numpy().tolist() == [[30, 29]]
    assert_array_equal(result.part(subset="y").table[["r_1", "r_2"]], lacking[["r_2", "r_3"]])
    assert "Did not test subset 'z'" in repr(result)


def test_each_group_against_the_rest_has_its_own_model(three):
    x, groups, _ = three
    result = differential_correlation(x, groups, reference="rest", permutations=20, top=0)
    assert result.model is None
    assert result.hubs["group"][0] == "b"
    shares = result.part("b").model.proportions
    assert shares.loc["none", "pos"] > 3 * shares.loc["pos", "none"]


def test_a_result_pickles_without_the_samples_that_were_not_compared(three):
    x, groups, _ = three
    result = differential_correlation(x, groups, compare=["a", "b"], permutations=20, top=1)
    saved = pickle.dumps(result)
    (comparison,) = result._comparisons.values()
    assert comparison.verdicts.pairs.pool.values.shape == (30, 120)
    assert sum(map(len, pickle.loads(saved).significant_pairs())) == result.n_significant > 1
