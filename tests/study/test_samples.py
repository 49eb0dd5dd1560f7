import anndata
import numpy as np
import pandas as pd
import pytest
import zarr
from pandas.testing import assert_frame_equal
from scipy import sparse

from gpudiff import InputError, differential_correlation, differential_expression

NAMES = [f"s{i}" for i in range(12)]


@pytest.fixture
def x():
    values = np.random.default_rng(0).poisson(2, (5, 12)).astype(float)
    return pd.DataFrame(values, list("vwxyz"), NAMES)


@pytest.fixture
def groups():
    return pd.Series(list("ab") * 6, NAMES)


def numbers(data, groups, function=differential_expression, **keywords):
    table = function(data, groups, permutations=30, **keywords).table
    return table.drop(columns=table.filter(like="feature").columns)


@pytest.mark.parametrize("function", [differential_expression, differential_correlation])
def test_every_kind_of_input_gives_one_answer_and_is_not_modified(x, groups, function, tmp_path):
    expected, before = numbers(x, groups, function), x.copy()
    np.save(tmp_path / "x.npy", x)
    extra = pd.concat([groups, pd.Series({"absent": "a"})])
    for data, labels in [
        (x, extra[::-1]),
        (x.T, groups[::-1]),
        (x, groups.to_dict()),
        (x.assign(description="text"), groups),
        (x.astype("Int64"), groups.astype("string")),
        (x.astype(object), groups.astype("category")),
        (x.set_axis([str(i) for i in range(12)], axis=1), groups.set_axis(range(12))[::-1]),
        (x.T.reset_index(drop=True), groups.reset_index(drop=True)),
        (x.to_numpy(np.uint8), groups.tolist()),
        (np.load(tmp_path / "x.npy", mmap_mode="r"), groups),
        (zarr.array(x.to_numpy()), groups),
        (sparse.coo_matrix(x), groups),
    ]:
        assert_frame_equal(numbers(data, labels, function), expected, atol=1e-6)
    assert_frame_equal(x, before)


@pytest.mark.parametrize("kind", [np.array, sparse.csr_matrix, sparse.csc_matrix])
@pytest.mark.parametrize("backed", [None, "r"])
def test_anndata_equals_the_dataframe(x, groups, kind, backed, tmp_path):
    obs = pd.DataFrame({"group": groups, "donor": np.arange(12) // 4, "age": np.arange(12.0) ** 2})
    obs.loc["s3", "group"] = None
    cells = anndata.AnnData(kind(x.T), obs, layers={"doubled": kind(2 * x.T)})
    cells.write_h5ad(tmp_path / "cells.h5ad")
    cells = anndata.read_h5ad(tmp_path / "cells.h5ad", backed=backed)
    assert_frame_equal(numbers(cells, "group", unit=False), numbers(x, obs["group"]), atol=1e-6)
    found = numbers(cells, "group", unit="donor", covariates=["age"], layer="doubled")
    assert_frame_equal(
        found, numbers(2 * x, obs["group"], unit=obs["donor"], covariates=obs[["age"]])
    )
    with pytest.raises(InputError, match="set unit"):
        differential_expression(cells, "group")
    with pytest.raises(InputError, match=r"no column 'condition'.*'donor'"):
        differential_expression(cells, "condition", unit=False)


def test_the_reference_is_first_by_compare_then_category_then_sorting(x, groups):
    def order(labels, **keywords):
        return list(differential_expression(x, labels, permutations=0, **keywords).record["groups"])

    assert order(groups[::-1]) == ["a", "b"]
    assert order(groups, compare=["b", "a"]) == ["b", "a"]
    assert order(groups.astype(pd.CategoricalDtype(["c", "b", "a"]))) == ["b", "a"]
    assert order([10, 9] * 6) == ["9", "10"]


def test_named_labels_on_an_unnamed_matrix_are_pointed_out(x, groups):
    assert "in their own order" in repr(differential_expression(x.to_numpy(), groups))
    assert "in their own order" not in repr(differential_expression(x, groups))


def test_named_variables_on_an_unnamed_matrix_must_share_an_order(x, groups):
    batches = pd.Series(list("pq")).repeat(6).set_axis(NAMES)
    result = differential_expression(x.to_numpy(), groups.tolist(), strata=batches)
    assert "values of strata were taken in their own order" in repr(result)
    numbered = batches.set_axis(range(101, 113))
    assert "own order" in repr(differential_expression(x.to_numpy(), [*groups], strata=numbered))
    with pytest.raises(InputError, match=r"groups and strata list .* different orders"):
        differential_expression(x.to_numpy(), groups, strata=batches[::-1])


@pytest.mark.parametrize("names", [range(1, 13), [str(i) for i in range(1, 13)]])
def test_row_numbers_are_not_joined_to_numbered_samples(x, groups, names):
    numbered, by_default = x.set_axis(names, axis=1), groups.reset_index(drop=True)
    named = groups.set_axis(names)
    for data, labels, keywords in [
        (numbered, by_default, {}),
        (numbered.T, by_default, {}),
        (numbered, by_default.drop(3)[::-1], {}),
        (numbered, named, {"strata": by_default}),
        (numbered.rename(columns=str), by_default[1:], {}),
        (pd.DataFrame(x.to_numpy()), named, {}),
    ]:
        with pytest.raises(InputError, match=r"number its samples from 0|matches no sample"):
            differential_expression(data, labels, **keywords)
    assert_frame_equal(numbers(numbered, named[::-1]), numbers(x, groups))


def test_row_numbers_still_join_a_part_of_their_own_table(x, groups):
    found = numbers(pd.DataFrame(x.to_numpy()).drop(columns=0), groups.reset_index(drop=True))
    assert_frame_equal(found, numbers(x.drop(columns="s0"), groups))


@pytest.mark.parametrize("kind", [np.array, sparse.csr_matrix, sparse.csc_matrix])
def test_lazily_read_anndata_equals_the_dataframe(x, groups, kind, tmp_path):
    pytest.importorskip("xarray")
    obs = pd.DataFrame({"group": groups, "age": np.arange(12.0) ** 2})
    obs.loc["s3", "group"] = None
    anndata.AnnData(kind(x.T), obs).write_zarr(tmp_path / "cells.zarr")
    cells = anndata.experimental.read_lazy(tmp_path / "cells.zarr")
    found = numbers(cells, "group", unit=False, covariates=["age"])
    assert_frame_equal(found, numbers(x, obs["group"], covariates=obs[["age"]]), atol=1e-6)


def test_two_matrices_join_by_name_and_count_the_rest(x, groups):
    other = x[:2].rename(index=str.upper).iloc[:, :0:-1].assign(extra=1.0)
    result = differential_correlation(x[2:], groups, other=other.T, permutations=0)
    assert result.record["groups"] == {"a": 5, "b": 6}
    assert "2 samples with values in only one" in repr(result)
    for row in result.table.itertuples():
        a, b = (x.loc[name.lower(), groups == "b"] for name in (row.feature_a, row.feature_b))
        assert row.r_2 == pytest.approx(a.corr(b, method="spearman"), abs=1e-6)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda x, g: (x, g.rename(str.upper)), "matches no sample.*'S0'.*'s0'"),
        (lambda x, g: (x.reset_index(drop=True), g.reset_index(drop=True)), "matches no sample"),
        (lambda x, g: (x, g.replace("b", "a")), "two groups.*only 'a'"),
        (lambda x, g: (x, g.mask(g.index == "s0", "c")), "'c' has 1 sample.*compare"),
        (lambda x, g: (x, g.tolist()[1:]), "11 values.*12 samples"),
        (lambda x, g: (x.T, g.tolist()), "pass data.T"),
        (lambda x, g: (x, np.arange(12) / 7), "own label"),
        (lambda x, g: (x, "group"), "only AnnData"),
        (lambda x, g: (x.rename(columns={"s1": "s0"}), g), "'s0' appears twice in data"),
        (lambda x, g: (x, pd.concat([g, g[:1]])), "'s0' appears twice in groups"),
        (lambda x, g: (x.assign(s2=[1, 2, "high", 4, 5]), g), "'x' in sample 's2' is 'high'"),
        (lambda x, g: (x.assign(s2=[1, -np.inf, 3, 4, 5]), g), "'w' is infinite in sample 's2'"),
        (lambda x, g: (sparse.csr_array(x.assign(s2=np.inf)), g), "'0' is infinite in sample '2'"),
        (lambda x, g: (x.to_numpy() * 1j, g), "real numbers"),
        (lambda x, g: (x.to_numpy()[0], g), "2-D"),
        (lambda x, g: (x[:0], g), "no features"),
        (lambda x, g: (x.to_numpy(), g.set_axis(range(12))[::-1]), "reordered Series"),
    ],
)
def test_bad_data_or_labels_are_named(x, groups, change, message):
    with pytest.raises(InputError, match=message):
        differential_expression(*change(x, groups))


@pytest.mark.parametrize("argument", ["strata", "unit", "covariates"])
def test_a_design_variable_with_a_gap_names_the_sample(x, groups, argument):
    with pytest.raises(InputError, match="no value for sample 's0'"):
        differential_expression(x, groups, **{argument: pd.Series(range(11), NAMES[1:])})


def test_names_stay_text_in_a_notebook(x, groups):
    page = differential_expression(
        x.rename({"v": "<i>v"}), groups.replace("a", "<u>")
    )._repr_html_()
    assert "&lt;i&gt;v" in page
    assert "<u>" not in page
