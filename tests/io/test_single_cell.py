import gzip

import anndata
import h5py
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from gpudiff import InputError
from gpudiff.io import formats, read_dataset, read_matrix


@pytest.fixture
def h5ad(tmp_path):
    obs = pd.DataFrame(
        {"state": pd.Categorical(["z", "a", "z", None], ["z", "a"]), "donor": [1, 1, 2, 2]},
        index=["S1", "S2", "S3", "S5"],
    )
    var = pd.DataFrame({"symbol": ["A", "B"]}, index=["ENSG1", "ENSG2"])
    anndata.AnnData(np.arange(8.0).reshape(4, 2), obs, var).write_h5ad(tmp_path / "cells.h5ad")
    return tmp_path / "cells.h5ad"


def test_h5ad_labels_come_from_obs_in_category_order(h5ad):
    dataset = read_dataset(h5ad, group="state", labels=["donor"], feature_column="symbol")
    assert dataset.data.obs["state"].cat.categories.tolist() == ["z", "a"]
    assert dataset.groups.dropna().tolist() == ["z", "a", "z"]
    assert dataset.data.obs["donor"].tolist() == ["1", "1", "2", "2"]
    assert dataset.data.var_names.tolist() == ["A", "B"]
    with pytest.raises(InputError, match="Choose from 'state', 'donor'"):
        read_dataset(h5ad, group="group")


def test_h5ad_joins_a_sheet_by_name(h5ad, sheet):
    obs = read_dataset(h5ad, sheet, group="group").data.obs
    assert obs["group"].dropna().to_dict() == {"S1": "a", "S2": "a", "S3": "b"}


def test_large_h5ad_stays_on_disk(h5ad, monkeypatch):
    assert not read_matrix(h5ad).isbacked
    monkeypatch.setattr(formats.h5ad, "_LARGEST_LOADED", 10)
    assert read_matrix(h5ad).isbacked


@pytest.mark.filterwarnings("ignore:.*zarr v")
def test_gzipped_h5ad_and_zarr_give_the_same_cells(h5ad, save, tmp_path):
    cells = anndata.read_h5ad(h5ad)
    cells.write_zarr(tmp_path / "c.zarr")
    for path in tmp_path / "c.zarr", save("c.h5ad.gz", gzip.compress(h5ad.read_bytes())):
        dataset = read_dataset(path, group="state")
        assert dataset.data.to_df().equals(cells.to_df())
        assert dataset.groups.dropna().tolist() == ["z", "a", "z"]


@pytest.mark.filterwarnings("ignore:.*zarr v")
def test_zarr_store_that_lost_a_file(tmp_path):
    anndata.AnnData(sparse.csr_matrix(np.eye(3))).write_zarr(path := tmp_path / "c.zarr")
    assert read_matrix(path).X.sum() == 3
    next((path / "X" / "data").rglob("0")).unlink()
    with pytest.raises(InputError, match="part of X is missing"):
        read_matrix(path)


def test_mudata_gives_its_genes_and_its_shared_labels(h5ad, tmp_path):
    cells = anndata.read_h5ad(h5ad)
    with h5py.File(path := tmp_path / "m.h5mu", "w") as file:
        modalities = {"prot": anndata.AnnData(cells.to_df()[["ENSG2"]]), "rna": cells}
        anndata.io.write_elem(file, "mod", modalities)
        anndata.io.write_elem(file, "obs", cells.obs[::-1])
    assert read_dataset(path, group="state").data.n_vars == 2
    proteins = read_dataset(path, group="state", modality="prot")
    assert proteins.groups.dropna().to_dict() == {"S1": "z", "S2": "a", "S3": "z"}
    with pytest.raises(InputError, match="'prot', 'rna'"):
        read_matrix(path, modality="atac")


@pytest.mark.parametrize(("largest", "column"), [(0, "feature_types"), (1e9, "feature_type")])
def test_h5ad_with_guides_among_its_genes(h5ad, monkeypatch, largest, column):
    cells = anndata.read_h5ad(h5ad)
    cells.var[column] = ["CRISPR Guide Capture", "Gene Expression"]
    cells.write_h5ad(h5ad)
    monkeypatch.setattr(formats.h5ad, "_LARGEST_LOADED", largest)
    dataset = read_dataset(h5ad, group="state")
    assert dataset.data.to_df().to_dict("list") == {"ENSG2": [1, 3, 5, 7]}
    assert "left out 'CRISPR Guide Capture' (1 feature)" in dataset.notes[1]
    guides = read_dataset(h5ad, group="state", modality="crispr guide capture")
    assert guides.data.var_names.tolist() == ["ENSG1"]


@pytest.mark.parametrize(
    "keywords",
    [{"worksheet": "x"}, {"ignore": ["A"]}, {"samples_in": "columns"}, {"id_column": "donor"}],
)
def test_options_for_tables_are_refused(h5ad, keywords):
    with pytest.raises(InputError, match="does not apply"):
        read_dataset(h5ad, group="state", **keywords)


def test_truncated_h5ad(h5ad):
    h5ad.write_bytes(h5ad.read_bytes()[:-500])
    with pytest.raises(InputError, match="truncated"):
        read_matrix(h5ad)


MTX = "%%MatrixMarket matrix coordinate integer general\n%\n2 3 3\n1 1 5\n2 1 6\n2 3 7\n"


@pytest.fixture
def tenx(save):
    save("10x/GSM1_features.tsv.gz", "E1 | NA | Gene Expression\nE2 | B | Gene Expression\n")
    save("10x/GSM1_barcodes.tsv.gz", "S3\nS2\nS1\n")
    return save("10x/GSM1_matrix.mtx.gz", MTX)


def test_10x_folder_or_matrix_file(tenx, sheet):
    for path in tenx, tenx.parent:
        dataset = read_dataset(path, sheet, group="group")
        assert dataset.data.to_df().to_dict("list") == {"NA": [5, 0, 0], "B": [6, 0, 7]}
        assert dataset.groups.tolist() == ["b", "a", "a"]


@pytest.mark.parametrize(
    ("matrix", "others"),
    [
        ("GSM1_filtered_feature_bc_matrix_matrix.mtx.gz", "GSM1_filtered_feature_bc_matrix_{}.tsv"),
        ("GSM1_matrix_day[1].mtx", "GSM1_{}_day[1].tsv.gz"),
        ("GSM1_Matrix.mtx", "GSM1_{}.TSV"),
        ("GSM1.mtx", "GSM1.{}.tsv"),
    ],
)
def test_10x_files_as_geo_names_them(save, matrix, others):
    for sample, gene in ("GSM1", "B"), ("GSM10", "other"):
        save(others.replace("GSM1", sample).format("features"), f"E1 | A\nE2 | {gene}\n")
        save(others.replace("GSM1", sample).format("barcodes"), "S3\nS2\nS1\n")
    assert read_matrix(save(matrix, MTX)).var_names.tolist() == ["A", "B"]


def test_10x_h5_of_cell_ranger_2(tmp_path):
    arrays = {"data": [5, 7], "indices": [0, 1], "indptr": [0, 1, 1, 2], "shape": [2, 3]}
    names = {"genes": ["E1", "E2"], "gene_names": ["A", "B"], "barcodes": ["S1", "S2", "S3"]}
    with h5py.File(tmp_path / "m.h5", "w") as file:
        for key, values in (arrays | names).items():
            file[f"GRCh38/{key}"] = np.array(values, "S" if key in names else int)
    assert read_matrix(tmp_path / "m.h5").to_df().to_dict("list") == {
        "A": [5, 0, 0],
        "B": [0, 0, 7],
    }


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("GSM1_matrix.mtx.gz", MTX[:-6], "truncated"),
        ("GSM1_barcodes.tsv.gz", "S3\nS2\n", "barcodes.tsv.gz has 2"),
        ("GSM2_matrix.mtx.gz", MTX, "should hold one matrix.mtx"),
    ],
)
def test_bad_10x_folder(tenx, save, name, text, message):
    save(f"10x/{name}", text)
    with pytest.raises(InputError, match=message):
        read_matrix(tenx.parent)
