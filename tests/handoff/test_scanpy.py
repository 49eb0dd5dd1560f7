import anndata
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse, stats

from gpudiff import InputError, differential_expression
from gpudiff.handoff import to_scanpy

sc = pytest.importorskip("scanpy")
KINDS = ["B", "NK", "T"]


@pytest.fixture
def cells():
    """g0, g1 and g2 mark the three kinds of cell. g3 rises in the ill, and g39 is never seen."""
    rng, kind, ill = np.random.default_rng(0), np.arange(240) % 3, np.arange(240) % 2
    means = np.full((240, 40), 0.8)
    means[np.arange(240), kind] = 6
    means[ill == 1, 3], means[:, 39] = 5, 0
    obs = pd.DataFrame({"kind": np.take(KINDS, kind), "state": np.take(["fit", "ill"], ill)})
    cells = anndata.AnnData(sparse.csr_matrix(rng.poisson(means), dtype=np.float32))
    cells.obs, cells.var_names = obs.astype("category").rename(str), [f"g{i}" for i in range(40)]
    cells.layers["counts"] = cells.X.copy()
    sc.pp.log1p(cells)
    return cells


def analyse(cells, groups, **keywords):
    return differential_expression(cells, groups, unit=False, threads=1, **keywords)


def frame(cells, group, key="rank_genes_groups"):
    return sc.get.rank_genes_groups_df(cells, group, key=key).set_index("names")


def test_markers_agree_with_scanpys_own_and_survive_a_file(cells, tmp_path):
    result = analyse(cells, "kind", reference="rest")
    to_scanpy(cells, result, "ours")
    cells.write_h5ad(tmp_path / "cells.h5ad")
    cells = anndata.read_h5ad(tmp_path / "cells.h5ad")
    sc.tl.rank_genes_groups(cells, "kind", pts=True, method="t-test")
    for marker, kind in enumerate(KINDS):
        ours, theirs = frame(cells, kind, "ours"), frame(cells, kind)
        assert ours.index[0] == theirs.index[0] == f"g{marker}"
        assert ours["scores"].is_monotonic_decreasing
        shared = ["logfoldchanges", "pct_nz_group", "pct_nz_reference"]
        assert_allclose(
            ours[shared][ours.index != "g39"], theirs[shared].loc[ours.index.drop("g39")], atol=1e-5
        )
        own = result.part(kind).table.set_index("feature")
        assert_allclose(ours["pvals_adj"], own["qvalue"][ours.index])
    plot = sc.pl.rank_genes_groups_dotplot(
        cells,
        key="ours",
        n_genes=1,
        dendrogram=False,
        values_to_plot="logfoldchanges",
        return_fig=True,
    )
    assert set(plot.var_names) == {"g0", "g1", "g2"}
    plot.make_figure()
    plt.close("all")


@pytest.mark.parametrize("counts", [False, True])
def test_two_groups_are_listed_both_ways_with_fold_changes_on_the_tested_scale(cells, counts):
    to_scanpy(cells, analyse(cells[:, :30], "state", layer="counts", counts=counts))
    ill, fit = frame(cells, "ill"), frame(cells, "fit")
    assert ill.index[0] == fit.index[-1] == "g3"
    assert ill["logfoldchanges"]["g3"] == pytest.approx(np.log2(5 / 0.8), abs=0.5)
    assert_allclose(fit["logfoldchanges"][ill.index], -ill["logfoldchanges"])
    assert_allclose(2 * stats.norm.sf(ill["scores"].abs()), ill["pvals"].fillna(1))
    assert ill["scores"]["g35"] == 0
    assert np.isnan(ill["pvals"]["g35"])


def test_subsets_become_the_groups_or_one_is_chosen(cells):
    result = analyse(cells, "state", by="kind")
    to_scanpy(cells, result)
    assert cells.uns["rank_genes_groups"]["params"]["groupby"] == "kind"
    assert [frame(cells, kind).index[0] for kind in KINDS] == ["g3"] * 3
    result = analyse(cells, "kind", by="state", reference="B")
    with pytest.raises(InputError, match="overwrite=True"):
        to_scanpy(cells, result)
    with pytest.raises(InputError, match="Set subset to"):
        to_scanpy(cells, result, overwrite=True)
    to_scanpy(cells, result, subset="ill", overwrite=True)
    expected = result.part("T", subset="ill").table.set_index("feature")["pvalue"]
    assert_allclose(frame(cells, "T")["pvals"][expected.index], expected)


@pytest.mark.parametrize(
    ("groups", "keywords", "message"),
    [
        ("kind", {"permutations": 10}, "reference set to"),
        ("state", {"permutations": 0}, "p-values"),
        (np.arange(240) % 2, {"permutations": 10}, "Set groupby"),
    ],
)
def test_refusals(cells, groups, keywords, message):
    with pytest.raises(InputError, match=message):
        to_scanpy(cells, analyse(cells, groups, **keywords))
