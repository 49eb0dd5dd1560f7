import anndata
import dask.array
import numpy as np
import pytest
import zarr
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy import sparse

from gpudiff.study import backed
from gpudiff.study.sources import anndata_matrix, array_matrix

X = np.random.default_rng(0).poisson(0.5, (40, 9)).astype(np.float32)
some_rows = st.sets(st.integers(0, 39), min_size=1).map(lambda rows: np.array(sorted(rows)))


@pytest.fixture(autouse=True, scope="module")
def small_chunks():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(backed, "_CHUNK_ENTRIES", 50)
        yield


@given(some_rows, some_rows, st.booleans())
def test_bands_give_any_rows_whatever_is_held(held, rows, transposed):
    source = backed.BandedRows(zarr.array(X.T if transposed else X, chunks=(3, 4)), transposed)
    source.hold(held)
    assert_array_equal(source[rows], X[rows])
    assert_array_equal(source[held[::2]], X[held[::2]])


@pytest.mark.parametrize("kind", [sparse.csr_matrix, sparse.csc_matrix])
def test_a_spilled_sparse_file_gives_any_rows(kind, tmp_path):
    anndata.AnnData(kind(X.T)).write_h5ad(tmp_path / "x.h5ad")
    source = backed.SpilledRows.of_file(anndata.read_h5ad(tmp_path / "x.h5ad", backed="r").X, True)
    for rows in np.arange(40), np.array([3, 17, 39]):
        assert_array_equal(source[rows].toarray(), X[rows])


@pytest.mark.parametrize("kind", [sparse.csr_matrix, sparse.csc_matrix])
@pytest.mark.parametrize("version", [2, 3])
def test_a_sparse_zarr_store_stays_on_disk(kind, version, tmp_path):
    group = zarr.open_group(tmp_path / "x.zarr", mode="w", zarr_format=version)
    anndata.io.write_elem(group, "X", kind(X.T))
    matrix = anndata_matrix(anndata.AnnData(anndata.io.sparse_dataset(group["X"])), None)
    assert matrix.on_disk
    assert_array_equal(matrix.compressed(np.arange(40)).toarray(), X)


@pytest.mark.parametrize("chunks", [(7, 9), (40, 2), (7, 4), (40, 9)])
def test_a_sparse_dask_array_gives_its_values(chunks):
    lazy = dask.array.from_array(X, chunks).map_blocks(sparse.csr_matrix)
    for matrix in array_matrix(lazy), anndata_matrix(anndata.AnnData(lazy.T), None):
        assert_array_equal(matrix.compressed(np.arange(40)).toarray(), X)


def test_a_copy_on_write_map_keeps_its_changes(tmp_path):
    np.save(tmp_path / "x.npy", X)
    mapped = np.load(tmp_path / "x.npy", mmap_mode="c")
    mapped += 1
    assert_array_equal(backed.BandedRows(mapped, False)[np.arange(40)], X + 1)
    assert_array_equal(mapped, X + 1)
