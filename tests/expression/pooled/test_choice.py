"""How `null` meets the design, the other arguments and the result."""

import numpy as np
import pandas as pd
import pytest

from gpudiff import InputError, differential_expression
from gpudiff._core.notes import worded


def study(sizes, m=200):
    groups = np.repeat(np.arange(len(sizes)), sizes)
    x = np.random.default_rng(0).normal(size=(m, len(groups)))
    x[:20, groups == 1] += 8
    return x, groups


def is_pooled(result):
    said = any(getattr(note, "kind", "") == "pooled_null" for note in result.notes)
    assert said == (result.table["pvalue_from"] == "pooled").any()
    return said


@pytest.mark.parametrize(
    ("sizes", "m", "keywords", "expected"),
    [
        ([3, 3], 50, {}, True),
        ([3, 3], 49, {}, False),
        ([3, 3], 49, {"null": "pooled"}, True),
        ([3, 3], 200, {"null": "own"}, False),
        ([3, 3], 200, {"permutations": 0}, False),
        ([3, 3], 200, {"permutations": 1000}, True),
        ([3, 3], 200, {"statistic": "ks"}, True),
        ([8, 8], 300, {}, False),
        ([8, 8], 400, {}, True),
        ([8, 8], 400, {"alpha": 0.2}, True),
        ([8, 8], 400, {"statistic": "omnibus"}, False),
        ([3, 9], 200, {"unit": np.arange(12) // 3}, False),
        ([40, 40], 200, {"null": "pooled"}, True),
    ],
)
def test_the_choice(sizes, m, keywords, expected):
    assert is_pooled(differential_expression(*study(sizes, m), **keywords)) == expected


def test_three_replicates_are_called_and_described_as_under_their_own_null():
    x, groups = study([3, 3])
    x[-1] = 1
    result, own = (differential_expression(x, groups, null=null) for null in ("auto", "own"))
    assert set(result.table["feature"][:20]) == set(range(20))
    assert 20 <= result.n_significant <= 23
    assert own.n_significant == 0
    tested = ["pvalue", "qvalue", "permutations", "pvalue_from"]
    described = (
        r.table.set_index("feature").sort_index().drop(columns=tested) for r in (result, own)
    )
    pd.testing.assert_frame_equal(*described)
    assert list(result.table.iloc[-1][["note", "permutations"]]) == ["constant", 0]
    np.testing.assert_array_equal(result.null_scores(0), own.null_scores(0))
    assert "--null own" in worded(result.notes[-1], "command")
    assert result.record["arguments"]["null"] == "auto"


def test_permutations_limit_the_labellings():
    table = differential_expression(*study([5, 5]), permutations=30).table
    assert (table["permutations"] == 30).all()


def test_the_published_fdr_keeps_each_features_own_null():
    with pytest.warns(UserWarning, match="published"):
        assert not is_pooled(differential_expression(*study([3, 3]), fdr="median"))
    with pytest.raises(InputError, match="cannot go with"):
        differential_expression(*study([3, 3]), fdr="median", null="pooled")


def test_an_unknown_null_is_refused():
    with pytest.raises(InputError, match="null must be"):
        differential_expression(*study([3, 3]), null="shared")


def test_no_call_from_a_small_pool_is_explained():
    x, groups = study([3, 3])
    assert "No call does not mean" in differential_expression(x[20:], groups).notes[-1]


def test_pairs_of_groups_choose_for_themselves():
    x, groups = study([3, 3, 3, 3])
    result = differential_expression(x, groups)
    assert not is_pooled(result)
    assert "6 pairs of groups use a null pooled" in result.notes[-1]
    alone = differential_expression(x, groups, compare=[1, 2])
    pd.testing.assert_frame_equal(result.pairwise[1, 2], alone.table)


def test_each_group_is_pooled_against_a_reference():
    table = differential_expression(*study([3, 3, 3]), reference=0).table
    assert (table["pvalue_from"] == "pooled").all()
    assert set(table["feature"][:20]) == set(range(20))


def test_stability_keeps_the_pooled_null():
    stable = differential_expression(*study([4, 4])).stability(6).set_index("feature")["called"]
    assert stable.loc[range(20)].min() > 0.6
    assert stable.drop(range(20)).mean() < 0.05
