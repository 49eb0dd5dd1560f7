import numpy as np
import pandas as pd
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from gpudiff import differential_expression
from gpudiff.expression.long_table import join_tables
from gpudiff.study.contrasts import Contrast


@given(st.integers(0, 2**32))
def test_rows_are_ordered_and_adjusted_as_pandas_and_scipy_would(seed):
    rng = np.random.default_rng(seed)
    tables = {}
    for group in "b", "a", ("c", 1):
        untested = np.where(rng.random(9) < 0.2, np.nan, 1)
        tables[Contrast("s", group)] = pd.DataFrame(
            {
                "feature": rng.permutation(9),
                "score": rng.integers(4, size=9) * untested,
                "pvalue": rng.choice([1e-300, 2e-300, 0.01, 0.5, 1], 9) * untested,
                "qvalue": rng.random(9),
                "null_median": rng.choice([0.5, 1], 9) * untested,
            }
        )
    expected = pd.concat([x.assign(group=[key.group] * 9) for key, x in tables.items()])
    expected["weakness"] = -expected["score"] / expected["null_median"]
    expected = expected.sort_values(["pvalue", "weakness"], kind="stable")
    found = join_tables(tables)
    assert [*found][:3] == ["subset", "group", "feature"]
    assert found["group"].tolist() == expected["group"].tolist()
    assert found["feature"].tolist() == expected["feature"].tolist()
    assert found["qvalue_within"].tolist() == expected["qvalue"].tolist()
    tested = found.dropna(subset="pvalue")
    np.testing.assert_allclose(tested["qvalue"], stats.false_discovery_control(tested["pvalue"]))
    assert found["qvalue"].isna().sum() == len(found) - len(tested)


def test_a_subset_with_two_groups_joins_one_with_three():
    x = np.random.default_rng(0).normal(size=(3, 40))
    groups, by = np.repeat([*"ababc"], 8), np.repeat(["two", "with three"], [16, 24])
    table = differential_expression(x, groups, by=by, threads=1).table
    assert ((table["pair"] == "") == (table["subset"] == "two")).all()
    assert [*table].index("pair") == [*table].index("note") + 1
