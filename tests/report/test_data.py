"""What a page embeds, and what it must not."""

import base64
import gzip
import re

import examples
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose
from scipy import sparse

import gpudiff
from gpudiff.report import correlation, expression, render, values
from gpudiff.report.encodings import DISTRIBUTIONS, SAMPLES
from gpudiff.report.packing import rounded
from gpudiff.report.sources import Sources
from gpudiff.report.tables import page_table

VALUES = st.one_of(st.floats(-1e6, 1e6, width=32), st.just(0.0), st.just(np.nan))


def points_of(store, at):
    steps = store["codes"][at][: store["others"][at].item()]
    return store["low"][at] + store["step"][at] * steps.cumsum()


@given(arrays(float, (1, 12), elements=VALUES))
def test_a_small_group_is_held_whole_to_a_pixel(x):
    store = DISTRIBUTIONS.encode(x, 12)
    others = np.sort(x[(x != 0) & ~np.isnan(x)])
    assert store["zeros"][0] == (x == 0).sum()
    assert_allclose(points_of(store, 0), others, 1e-6, np.ptp(others) / 450 if len(others) else 0)


def test_a_large_group_is_held_as_quantiles_and_counts_stay_whole():
    x = np.random.default_rng(0).poisson(20, (1, 5000)).astype(float)
    expected = np.quantile(x, (np.arange(50) + 0.5) / 50, method="higher")
    assert points_of(DISTRIBUTIONS.encode(x, 50), 0).tolist() == expected.tolist()


def test_a_scatters_samples_keep_their_partners_and_lose_their_order():
    x = np.array([np.arange(100.0), -np.arange(100.0)])
    store = SAMPLES.encode(x, 40)
    a, b = store["low"][:, None] + store["codes"]
    assert (a == -b).all()
    assert len(set(a)) == 40
    assert (np.diff(a) < 0).any()


def test_rounding_keeps_far_tails_and_missing_values():
    x = [1.234567e-300, -7.1, 0, np.nan, np.inf]
    assert_allclose(rounded(x), x, 1e-7)
    assert rounded([1.2, 1.45], bits=1).tolist() == [1, 1.5]


@pytest.mark.parametrize("reference", ["control", "rest"])
def test_each_row_of_a_long_sparse_table_finds_its_own_samples(reference, monkeypatch):
    monkeypatch.setattr(values, "_BLOCK_VALUES", 500)
    data, sheet = examples.tissues()
    x, treatment, tissue = data.to_numpy()[:20], *sheet.to_numpy().T
    result = gpudiff.differential_expression(
        sparse.csr_array(x), treatment, reference=reference, by=tissue, permutations=20
    )
    held = values.read_values(result, result.table, ["feature"], DISTRIBUTIONS)
    for row, part, (end,) in zip(
        result.table.itertuples(), held["part"], held["ends"], strict=True
    ):
        own = treatment == row.group
        sides = ~own if reference == "rest" else treatment == reference, own
        for number, side in zip(held["parts"][part], sides, strict=True):
            store = held["groups"][number]
            points = points_of(store, store["features"].tolist().index(end))
            assert_allclose(
                points, np.sort(x[row.feature, side & (tissue == row.subset)]), atol=0.02
            )


def test_past_its_budget_a_page_draws_the_first_rows_and_says_so(monkeypatch, without_pictures):
    monkeypatch.setattr(values, "_MOST_POINTS", 2 * 12 * 10)
    assert "for the first 10 rows, the share of zeros and up to 12 quantiles" in " ".join(
        render(examples.genes()).split()
    )


def test_a_feature_left_off_the_page_is_traced_to_the_file(monkeypatch, without_pictures):
    monkeypatch.setattr(expression, "MOST_ROWS", 5)
    result = examples.genes()
    table = expression.content(result, Sources({"table": "genes.tsv"})).tables["main"]
    reasons = {name: reason for reason, names in table.absent.items() for name in names}
    assert reasons.keys() == set(result.table["feature"][5:])
    assert re.fullmatch("significant, .* genes.tsv", reasons[result.table["feature"][5]])
    assert reasons[result.table["feature"][59]].startswith("not significant")


def test_a_search_of_a_cut_long_table_points_to_the_other_rows(monkeypatch, without_pictures):
    monkeypatch.setattr(expression, "MOST_ROWS", 5)
    table = expression.content(examples.screen(), Sources({"table": "all.tsv"})).tables["main"]
    assert table.data()["leftOff"].endswith("are in all.tsv.")


def test_of_too_many_pairs_the_largest_hub_keeps_all_of_its_own(monkeypatch, without_pictures):
    result = examples.pairs(top=1)
    hub, n_pairs = result.hubs.loc[0, ["feature", "n_pairs"]]
    monkeypatch.setattr(correlation, "_BEST_PAIRS", 3)
    monkeypatch.setattr(correlation, "_HUB_PAIRS", n_pairs)
    held = correlation.content(result, Sources()).tables["main"].frame
    assert (held[["feature_a", "feature_b"]] == hub).to_numpy().sum() == n_pairs
    assert n_pairs <= len(held) <= n_pairs + 3 < result.n_significant


def test_names_that_are_numbers_are_not_rounded():
    table = pd.DataFrame({"feature": [180.06339], "score": [180.06339], "note": [""]})
    assert page_table("feature", table, 0.05).first_rows() == [("180.06339", "180")]


@pytest.mark.parametrize("analysis", ["differential_expression", "differential_correlation"])
def test_no_sample_or_donor_is_named_even_in_the_compressed_data(analysis):
    data, groups = examples.study()
    data.columns = groups.index = "Patient-" + data.columns
    donors = pd.Series([f"Patient-{i // 2}" for i in range(120)], data.columns)
    page = render(getattr(gpudiff, analysis)(data, groups, unit=donors))
    pictures = [base64.b64decode(x) for x in re.findall(r'base64,([\w+/=]+)"', page)]
    packed = re.findall('id="(?:data|arrays)">(.*?)<', page)
    everything = b"".join(
        [page.encode(), *pictures, *map(gzip.decompress, map(base64.b64decode, packed))]
    )
    assert b'"g59"' in everything
    assert b"Patient" not in everything


def test_values_that_changed_after_the_analysis_are_not_drawn():
    x = examples.study()[0].to_numpy().copy()
    result = gpudiff.differential_expression(x, np.arange(120) // 60, permutations=20)
    x += 1
    with pytest.warns(UserWarning, match="cannot plot single rows. The matrix has been changed"):
        assert "It holds the table, and no values." in render(result)
