import anndata
import numpy as np
import pandas as pd
import pytest
from backends.cuda import pretend_cupy
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats

from gpudiff import InputError
from gpudiff.preparation import clr, cpm, filter_low, log2, quantile_normalize
from gpudiff.preparation.outliers import filter_outliers

COUNTS = np.random.default_rng(0).poisson(np.geomspace(0.1, 30, 40)[:, None], (40, 7))
GENES, SAMPLES = [f"g{i}" for i in range(40)], [f"s{i}" for i in range(7)]


def cells(x):
    return anndata.AnnData(x.T.copy(), pd.DataFrame(index=SAMPLES), pd.DataFrame(index=GENES))


DENSE = {
    "array": np.array,
    "frame": lambda x: pd.DataFrame(x.copy(), GENES, SAMPLES),
    "nullable": lambda x: pd.DataFrame(x, GENES, SAMPLES).convert_dtypes(),
    "anndata": cells,
}
SPARSE = {
    "csr": sparse.csr_array,
    "csc": sparse.csc_matrix,
    "coo": sparse.coo_array,
    "sparse anndata": lambda x: cells(sparse.csc_matrix(x)),
}
KINDS = DENSE | SPARSE


def unwrap(data):
    return data.X.T if isinstance(data, anndata.AnnData) else data


def to_array(data):
    data = unwrap(data)
    if isinstance(data, pd.DataFrame):
        return data.to_numpy(float, na_value=np.nan)
    return data.toarray() if sparse.issparse(data) else data


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("missing", [False, True])
@pytest.mark.parametrize(
    ("step", "expected"),
    [
        (cpm, lambda x: 1e6 * x / np.nansum(x, axis=0)),
        (log2, lambda x: np.log(x + 1) / np.log(2)),
        (lambda data: filter_low(data, 2)[0], lambda x: x[(x >= 2).sum(axis=1) >= 4]),
        (lambda data: filter_low(data, 0, 1)[0], lambda x: x[~np.isnan(x).any(axis=1)]),
    ],
)
def test_steps_match_their_formula_and_keep_the_container(kind, missing, step, expected):
    x = np.where(COUNTS == 3, np.nan, COUNTS) if missing else COUNTS
    data = KINDS[kind](x)
    result = step(data)
    assert_allclose(to_array(result), expected(x), rtol=1e-13)
    assert type(result) is type(data)
    assert type(unwrap(result)) is type(unwrap(data))
    assert_array_equal(to_array(data), x)


def test_a_layer_is_replaced_and_the_rest_is_kept():
    data = cells(np.zeros_like(COUNTS))
    data.layers["counts"] = sparse.csr_matrix(COUNTS.T)
    data.obs["donor"] = range(7)
    result = cpm(data, layer="counts")
    assert_allclose(result.layers["counts"].sum(axis=1), 1e6)
    assert not result.X.any()
    assert result.obs.equals(data.obs)
    assert_array_equal(data.layers["counts"].toarray(), COUNTS.T)
    assert filter_low(data, layer="counts")[0].n_vars == len(filter_low(COUNTS)[0])


def test_a_view_of_anndata_leaves_its_parent_alone():
    parent = cells(COUNTS.astype(float))
    assert_allclose(log2(parent[:3]).X, np.log2(COUNTS.T[:3] + 1))
    assert_array_equal(parent.X, COUNTS.T)


def test_filter_reports_each_removed_feature_even_with_repeated_names():
    data = pd.DataFrame([[0, 0, 0, 5], [0, 0, 1, 5], [np.nan, np.nan, 0, 0]], ["a", "a", "b"])
    kept, removed = filter_low(data)
    assert kept.to_numpy().tolist() == [[0, 0, 1, 5]]
    assert removed[["feature", "n_samples"]].to_numpy().tolist() == [["a", 1], ["b", 0]]
    assert set(removed["reason"]) == {"reaches 1 in under 50% of 4 samples"}


def test_filter_keeps_a_feature_exactly_at_the_fraction():
    assert 0.07 * 100 > 7
    assert len(filter_low(np.arange(100)[None] < 7, fraction=0.07)[0]) == 1


@pytest.mark.parametrize("kind", DENSE)
@pytest.mark.parametrize(("x", "offset"), [(COUNTS, 0.5), (COUNTS / 8, 1 / 16), (COUNTS + 1, 0)])
def test_clr_is_the_log_over_scipys_geometric_mean(kind, x, offset):
    x = np.where(COUNTS == 3, np.nan, x)
    expected = np.log((x + offset) / stats.gmean(x + offset, nan_policy="omit"))
    assert_allclose(to_array(clr(DENSE[kind](x))), expected, atol=1e-12)


@pytest.mark.parametrize(
    "step",
    [
        cpm,
        log2,
        clr,
        quantile_normalize,
        lambda x: filter_low(x)[0],
        lambda x: filter_outliers(x, np.arange(300) % 2, "grubbs")[0],
        lambda x: filter_outliers(x, np.arange(300) % 2, "mad", threshold=6)[0],
    ],
)
def test_a_cupy_array_stays_on_its_card(step):
    x = np.random.default_rng(0).gamma(20, 1, (200, 300))
    with pretend_cupy.installed() as cupy:
        with cupy.cuda.Device(1):
            on_card = cupy.asarray(x)
        step(on_card)  # The card's first use checks it.
        before = pretend_cupy.machine.tally["downloaded"]
        result = step(on_card)
        assert pretend_cupy.machine.tally["downloaded"] - before < x.nbytes / 20
        assert result.device.id == 1
        assert_allclose(result.get(), step(x), atol=1e-12)
        assert_array_equal(on_card.get(), x)


def test_equal_proportions_stay_tied():
    assert np.unique(cpm(np.outer([1, 2, 4], np.arange(1, 200)))[0]).size == 1


@pytest.mark.parametrize("kind", DENSE)
def test_quantiles_without_ties_are_the_mean_sorted_sample(kind):
    x = np.random.default_rng(1).normal(size=(40, 7)) * np.arange(1, 8)
    data = DENSE[kind](x)
    expected = np.sort(x, axis=0).mean(axis=1)[x.argsort(axis=0).argsort(axis=0)]
    assert_allclose(to_array(quantile_normalize(data)), expected, atol=1e-12)
    assert_array_equal(to_array(data), x)


@settings(max_examples=100, deadline=None, derandomize=True)
@given(
    arrays(
        float,
        array_shapes(min_dims=2, max_dims=2, min_side=2, max_side=8),
        elements=st.sampled_from([np.nan, -3, 0, 1, 2.5, 7, 100]),
    )
)
def test_quantiles_with_ties_and_gaps_match_numpy(x):
    result = quantile_normalize(x)
    assert_array_equal(np.isnan(result), np.isnan(x))
    present = [sample[~np.isnan(sample)] for sample in x.T]
    curves = [np.quantile(v, np.linspace(0, 1, len(x))) for v in present if len(v)]
    for values, normalised in zip(present, result.T, strict=True):
        if len(values):
            levels = (stats.rankdata(values) - 1) / (len(values) - 1) if len(values) > 1 else 0.5
            expected = np.quantile(np.mean(curves, axis=0), levels)
            assert_allclose(normalised[~np.isnan(normalised)], expected, atol=1e-10)


@pytest.mark.parametrize("kind", ["frame", "anndata", "sparse anndata"])
@pytest.mark.parametrize(("step", "value"), [(cpm, -2), (log2, -1), (filter_low, np.inf)])
def test_an_impossible_value_is_named(kind, step, value):
    x = COUNTS.astype(float)
    x[11, 4] = value
    with pytest.raises(InputError, match=r"'g11' is .* in sample 's4'"):
        step(KINDS[kind](x))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: quantile_normalize(sparse.csr_array(COUNTS)), "zeros of a sparse matrix"),
        (lambda: quantile_normalize(COUNTS[:1]), "several features"),
        (lambda: log2(sparse.csr_array(COUNTS), 0.5), "zeros of a sparse matrix"),
        (lambda: clr(sparse.csr_array(COUNTS)), "zeros of a sparse matrix"),
        (lambda: clr(COUNTS - 1), "log-scaled already"),
        (lambda: clr(COUNTS, 0), "larger offset"),
        (lambda: log2(COUNTS, 0), "needs values above 0"),
        (lambda: log2(COUNTS, np.nan), "offset must be"),
        (lambda: log2(COUNTS, layer="counts"), "only to AnnData"),
        (lambda: cpm(KINDS["frame"](COUNTS).assign(s2=0)), "'s2' has no counts"),
        (lambda: cpm(KINDS["frame"](COUNTS).assign(symbol="TP53")), "'symbol' is 'TP53'"),
        (lambda: cpm(COUNTS[:, :0]), "no samples"),
        (lambda: filter_low(COUNTS, fraction=50), "from 0 to 1"),
        (lambda: filter_low(COUNTS, 1000), "No feature reaches 1000"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(InputError, match=message):
        call()


@pytest.mark.parametrize("layout", ["csr", "csc"])
@pytest.mark.parametrize("step", [cpm, log2, lambda x: filter_low(x, 1, 0.5)[0]])
def test_a_sparse_cupy_matrix_stays_on_its_card(step, layout):
    x = sparse.csr_matrix(np.random.default_rng(0).poisson(0.7, (200, 300)), dtype=float)
    x = x.asformat(layout)
    with pretend_cupy.installed() as cupy:
        with cupy.cuda.Device(1):
            on_card = pretend_cupy.csr_matrix(x.copy())
            negative = pretend_cupy.csr_matrix(-x)
        result = step(on_card)
        assert pretend_cupy.machine.tally["downloaded"] < x.data.nbytes / 20
        assert (result.data.device.id, result.format) == (1, layout)
        assert_allclose(result.get().toarray(), step(x).toarray())
        assert_array_equal(on_card.get().data, x.data)
        with pytest.raises(InputError, match="Feature '0' is -"):
            cpm(negative)
