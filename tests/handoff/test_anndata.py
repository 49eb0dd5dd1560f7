import anndata
import examples
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import gpudiff
from gpudiff import InputError
from gpudiff.handoff import annotate


@pytest.fixture
def cells():
    data, _ = examples.study()
    return anndata.AnnData(data.iloc[::-1].rename({"g59": "extra"}).T)


def test_results_join_var_by_name_and_can_be_saved(cells, tmp_path):
    annotate(cells, examples.genes())
    annotate(cells, examples.pairs(), "dc_")
    cells.write_h5ad(tmp_path / "cells.h5ad")
    var = anndata.read_h5ad(tmp_path / "cells.h5ad").var
    expected = examples.genes().table.set_index("feature")["qvalue"][var.index[1:]]
    assert_array_equal(var["gpudiff_qvalue"], [np.nan, *expected])
    called = examples.pairs().table.query("qvalue <= 0.05")[["feature_a", "feature_b"]].to_numpy()
    assert_array_equal(var["dc_n_pairs"], [np.nan, *((called == g).sum() for g in var.index[1:])])


def test_columns_are_replaced_only_on_request(cells):
    cells.var["gpudiff_score"] = -1
    with pytest.raises(InputError, match="'gpudiff_score'"):
        annotate(cells, examples.genes())
    assert cells.var.columns.tolist() == ["gpudiff_score"]
    annotate(cells, examples.genes(), overwrite=True)
    assert cells.var["gpudiff_score"].min() > 0


def test_names_that_cannot_be_joined_are_refused(cells):
    with pytest.raises(InputError, match="'g0' appears twice"):
        annotate(cells, examples.two_layers())
    cells.var_names = cells.var_names.str.upper()
    with pytest.raises(InputError, match="No names match"):
        annotate(cells, examples.genes())


def test_a_long_result_goes_to_varm_with_a_column_for_each_comparison(cells, tmp_path):
    cells.obs["kind"] = np.resize(["a", "b/c", "d"], cells.n_obs)
    cells.obs["site"] = np.resize(["x", "y"], cells.n_obs)
    result = gpudiff.differential_expression(
        cells, "kind", unit=False, reference="a", by="site", permutations=20
    )
    annotate(cells, result)
    cells.write_h5ad(tmp_path / "cells.h5ad")
    scores = anndata.read_h5ad(tmp_path / "cells.h5ad").varm["gpudiff_score"]
    assert sorted(scores) == ["x: b_c", "x: d", "y: b_c", "y: d"]
    expected = result.part("d", subset="y").table.set_index("feature")["score"]
    assert_array_equal(scores["y: d"], expected[cells.var_names])
    with pytest.raises(InputError, match="varm has"):
        annotate(cells, result)


def test_modules_give_each_features_test(cells):
    result = gpudiff.differential_modules(*examples.study(), permutations=20)
    annotate(cells, result)
    expected = result.features.set_index("feature")["score"]
    assert_array_equal(cells.var["gpudiff_score"][1:], expected[cells.var_names[1:]])
