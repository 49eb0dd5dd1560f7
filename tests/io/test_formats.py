"""Small files with the quirks of each source."""

import gzip
from datetime import date

import numpy as np
import pandas as pd
import pytest
import xlsxwriter

from gpudiff import InputError
from gpudiff.io import read_dataset, read_matrix

GEO = """!Series_title | "A study, of things"

!Sample_title | "one" | "two" | "three" | "four"
!Sample_geo_accession | "GSM1" | "GSM2" | "GSM3" | "GSM4"
!Sample_characteristics_ch1 | "age: 50" | "state: ill" | "age: 61" | "age: 33"
!Sample_characteristics_ch1 | "state: ill" | "age: 42" | "state: well" | "state: well"
!series_matrix_table_begin
"ID_REF" | "GSM1" | "GSM2" | "GSM3" | "GSM4"
0791 | 1 | 2 | 3 | 4
0792 | 5 | null | 7 | 8
!series_matrix_table_end
"""
GCT = """#1.2
2 | 4
Name | Description | s 1 | s 2 | s 3 | s 4
7 | na | 1 | 2 | 3 | 4
9 | x | 5 | 6 | 7 | 8
"""


def test_geo_annotation_is_the_sample_sheet(save):
    dataset = read_dataset(save("GSE1.txt.gz", GEO), group="state", covariates=["age"])
    assert dataset.samples.to_dict("list") == {
        "state": ["ill", "ill", "well", "well"],
        "age": [50, 42, 61, 33],
    }
    assert dataset.data.index.tolist() == ["0791", "0792"]
    np.testing.assert_array_equal(dataset.data, [[1, 2, 3, 4], [5, np.nan, 7, 8]])


def test_geo_series_with_no_values_labels_a_table_of_counts(save):
    series = save("GSE1_series_matrix.txt", GEO[: GEO.index("0791")] + "!series_matrix_table_end")
    counts = save("counts.csv", "gene,four,one\nA,1,2\n")
    assert read_dataset(counts, series, group="state").groups.tolist() == ["well", "ill"]


def test_geo_series_with_no_values_says_where_they_are(save):
    series = save("GSE1.txt", GEO[: GEO.index("0791")] + "!series_matrix_table_end\n")
    with pytest.raises(InputError, match=r"series matrix with no table.*supplementary"):
        read_dataset(series, group="state")


@pytest.mark.parametrize("name", ["status", "Type"])
def test_geo_characteristics_are_kept_apart_from_geos_fields(save, name):
    own = f"!Sample_{name.lower()}" + ' | "RNA"' * 4 + "\n!Sample_char"
    path = save("GSE1.txt", GEO.replace("!Sample_char", own, 1).replace("state", name))
    dataset = read_dataset(path, group=name.lower(), labels=[f"Sample_{name.lower()}"])
    assert dataset.samples.to_numpy().tolist() == [[x, "RNA"] for x in ["ill"] * 2 + ["well"] * 2]


@pytest.mark.parametrize("end", ["\r", "\r\n", "\n"])
def test_geo_line_ends_in_quoted_fields(save, end):
    text = GEO.replace("one", f"o{end}{end}ne").replace("of things", f"of{end}things")
    text = text.replace('state: well"', f'state: well{end}"')
    dataset = read_dataset(save("GSE1.txt", text), group="state", labels=["title"])
    assert dataset.samples["title"].tolist() == ["o ne", "two", "three", "four"]
    assert dataset.groups.tolist() == ["ill", "ill", "well", "well"]


def test_geo_without_its_last_line_is_truncated(save):
    with pytest.raises(InputError, match="truncated"):
        read_dataset(save("GSE1.txt", GEO[: GEO.rindex("!")]), group="state")


def test_geo_lists_its_columns(save):
    with pytest.raises(InputError, match=r"no column 'status'.*'age', 'state'"):
        read_dataset(save("GSE1.txt", GEO), group="status")


@pytest.mark.parametrize("labels", ["0 1 1 0", "ALL AML AML ALL", "x y y x"])
def test_gct_takes_cls_labels_by_position(save, labels):
    dataset = read_dataset(save("m.gct", GCT), save("m.cls", f"4 2 1\n# ALL AML\n{labels}\n"))
    assert dataset.groups.to_dict() == {"s 1": "ALL", "s 2": "AML", "s 3": "AML", "s 4": "ALL"}
    assert dataset.data.loc["9"].tolist() == [5, 6, 7, 8]


@pytest.mark.parametrize("labels", ["1 0 0 1", "2 1 1 2", "1 -1 -1 1"])
def test_cls_that_tools_read_in_two_ways_is_refused(save, labels):
    with pytest.raises(InputError, match=r"GSEA.*Write the class names"):
        read_dataset(save("m.gct", GCT), save("m.cls", f"4 2 1\n#MUT WT\n{labels}\n"))


def test_cls_code_that_is_the_name_of_another_class_is_refused(save):
    with pytest.raises(InputError, match="Make them agree"):
        read_dataset(save("m.gct", GCT), save("m.cls", "4 2 1\n#MUT WT\nWT x x WT\n"))


def test_cls_of_names_in_any_order_or_of_numbers(save):
    cls = save("m.cls", "4 2 1\n#MUT WT\nwt mut mut wt\n")
    assert read_dataset(save("m.gct", GCT), cls).groups.tolist() == ["WT", "MUT", "MUT", "WT"]
    cls = save("m.cls", "#numeric\n#Dose\n0 2.5 5 10\n")
    assert read_dataset(save("m.gct", GCT), cls, trend=True).groups.tolist() == [0, 2.5, 5, 10]


def test_gct_metadata_is_never_measured(save, sheet):
    text = (
        "#1.3\n2 | 2 | 2 | 2\nid | symbol | mass | S1 | S3\n"
        "arm | na | na | x | y\nwell | na | na | 1 | -666\n"
        "7 | A | 50 | 1 | 2\n9 | B | 60 | 3 | 4\n"
    )
    path = save("m.gct", text)
    own = read_dataset(path, group="arm", covariates=["well"], feature_column="symbol")
    assert own.data.to_dict("index") == {"A": {"S1": 1, "S3": 2}, "B": {"S1": 3, "S3": 4}}
    np.testing.assert_array_equal(own.samples["well"], [1, np.nan])
    for labels in sheet, save("m.cls", "2 2 1\n# a b\n0 1\n"):
        dataset = read_dataset(path, labels, group="group" if labels == sheet else None)
        assert dataset.data.to_numpy().tolist() == [[1, 2], [3, 4]]
    for end in "9", "well", "7":
        with pytest.raises(InputError, match=r"truncated|no rows"):
            read_dataset(save("m.gct", text[: text.index(end)]), group="arm")


def test_gct_and_cls_must_have_their_declared_sizes(save):
    cls = save("m.cls", "3 2 1\n# ALL AML\n0 1 1\n")
    with pytest.raises(InputError, match="labels 3, and the matrix has 4"):
        read_dataset(save("m.gct", GCT), cls)
    with pytest.raises(InputError, match="says 2 x 4, but it holds 1 x 4"):
        read_dataset(save("m.gct", GCT[: GCT.index("9")]), cls)


def test_feature_counts_annotation_and_bam_paths(save, sheet):
    bams = " | ".join(f"/data/S{i}/S{i}.sorted.bam" for i in (1, 2, 3, 4))
    path = save(
        "counts.txt",
        f'# Program:featureCounts; Command:"featureCounts" "-a" "x.gtf"\n'
        f"Geneid | Chr | Start | End | Strand | Length | {bams}\n"
        "U2 | 22 | 5 | 9 | - | 113 | 0 | 0 | 0 | 0\n"
        "B | 22;22 | 1;5 | 3;9 | +;+ | 749 | 1 | 2 | 3 | 4\n",
    )
    dataset = read_dataset(path, sheet, group="group")
    assert dataset.data.to_numpy().tolist() == [[0, 0, 0, 0], [1, 2, 3, 4]]
    assert dataset.groups.tolist() == ["a", "a", "b", "b"]
    assert "'Length'" in dataset.notes[1]
    assert "'/data/S1/S1.sorted.bam' to 'S1'" in dataset.notes[2]
    with pytest.warns(UserWarning, match="'Length'"):
        assert read_matrix(path).equals(dataset.data)


def test_cbioportal_sheet_has_comments_and_samples_in_its_second_column(save):
    matrix = save(
        "m.txt", "Hugo_Symbol | Entrez_Gene_Id | P1-01 | P2-01 | P3-01\nA | 90 | 1 | 2 | 3\n"
    )
    clinical = save(
        "clinical.txt",
        "#Patient | Sample | Subtype\n#id | id | text\n#STRING | STRING | STRING\n#1 | 1 | 1\n"
        "PATIENT_ID | SAMPLE_ID | SUBTYPE\n"
        "P3 | P3-01 | [Not Available]\nP2 | P2-01 | None\nP1 | P1-01 | [masked]\nP9 | P9-01 | x\n",
    )
    dataset = read_dataset(matrix, clinical, group="Subtype")
    assert dataset.groups.dropna().to_dict() == {"P1-01": "[masked]", "P2-01": "None"}
    assert dataset.data.loc["A"].tolist() == [1, 2, 3]
    assert "1 sample with no label: 'P3-01'" in dataset.notes[-1]


def test_maxquant_uses_lfq_columns_with_zero_as_missing(save, sheet):
    columns = [f"{kind} S{i}" for kind in ("Intensity", "LFQ intensity") for i in (1, 2, 3, 4)]
    text = (
        " | ".join(["Protein IDs", "Score", *columns, "id", "Site IDs", "Site positions"])
        + "\nP1;P2 | 3 | 9 | 9 | 9 | 9 | 1 | 0 | 3 | 4 | 0\n"
        + "P3 | 4 | 9 | 9 | 9 | 9 | 5 | 6 | 7 | 0 | 1 | 4;5 | 17;18\n"
    )
    data = read_dataset(save("proteinGroups.txt", text), sheet, group="group").data
    assert data.index.tolist() == ["P1;P2", "P3"]
    np.testing.assert_array_equal(data, [[1, np.nan, 3, 4], [5, 6, 7, np.nan]])
    with pytest.raises(InputError, match="truncated"):
        read_dataset(save("proteinGroups.txt", text[:-9]), sheet, group="group")


def workbook(path, **sheets):
    with xlsxwriter.Workbook(path, {"default_date_format": "d-mmm"}) as book:
        for title, rows in sheets.items():
            page = book.add_worksheet(title)
            for number, row in enumerate(rows):
                page.write_row(number + 1, 1, row)
    return path


def test_workbook_with_notes_samples_and_values(tmp_path):
    path = workbook(
        tmp_path / "book.xlsx",
        notes=[["Read me"]],
        samples=[["id", "group"], [1, "a"], [2, "b"]],
        values=[["My title"], [], ["gene", 2, 1], ["007", 0.1, "2.5"], [date(2020, 3, 1), 3, None]],
    )
    dataset = read_dataset(path, path, group="group", worksheet="values")
    assert dataset.groups.to_dict() == {"2": "b", "1": "a"}
    np.testing.assert_array_equal(dataset.data, [[0.1, 2.5], [3, np.nan]])
    assert dataset.data.index[0] == "007"
    assert "holds dates" in " ".join(dataset.notes)
    with pytest.raises(InputError, match="Choose from 'notes', 'samples', 'values'"):
        read_matrix(path, worksheet="data")


def test_worksheet_of_samples_is_not_taken_for_the_matrix(tmp_path):
    samples = [["id", "group", "purity"], ["S1", "a", 0.9], ["S2", "b", 0.8]]
    values = [["gene", "S1", "S2"], *([f"G{i}", i, i] for i in range(5))]
    path = workbook(tmp_path / "book.xlsx", samples=samples, values=values)
    assert read_dataset(path, path, group="group").data.shape == (5, 2)
    with pytest.raises(InputError, match="samples="):
        read_dataset(path, group="group")


def test_hidden_worksheet_is_read_only_by_name(tmp_path):
    with xlsxwriter.Workbook(path := tmp_path / "m.xlsx") as book:
        old, new = book.add_worksheet("old"), book.add_worksheet("new")
        for page, value in (old, 1), (new, 2):
            page.write_row(0, 0, ["gene", "S1"])
            page.write_row(1, 0, ["A", value])
        new.activate()
        old.hide()
    for worksheet, value in (None, 2), ("old", 1):
        with pytest.warns(UserWarning, match="read worksheet"):
            assert read_matrix(path, worksheet=worksheet).loc["A", "S1"] == value


@pytest.mark.parametrize("name", ["m.xlsx", "m.parquet"])
def test_gzipped_binary_table(save, tmp_path, name):
    path, frame = tmp_path / name, pd.DataFrame({"S1": [1.5]}, ["A"])
    frame.to_excel(path) if name.endswith("xlsx") else frame.to_parquet(path)
    assert read_matrix(save(f"{name}.gz", gzip.compress(path.read_bytes()))).equals(frame)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("m.RData.gz", "R data file"),
        ("GSE1_RAW.tar.gz", "archive"),
        ("m.biom", "biom convert"),
        ("m.tsv", "Add .gz"),
    ],
)
def test_other_formats_are_named(save, sheet, name, message):
    path = save(name, gzip.compress(bytes(99)))
    for files in (path, sheet), (sheet, path):
        with pytest.raises(InputError, match=message):
            read_dataset(*files, group="group")


def test_tab_separated_file_named_xls(save):
    assert read_matrix(save("m.xls", "gene | S1 | S2\nA | 1 | 2\n")).loc["A"].tolist() == [1, 2]


@pytest.mark.parametrize("index_name", [None, "gene"])
def test_parquet_keeps_its_index_and_exact_values(tmp_path, sheet, index_name):
    frame = pd.DataFrame(
        {"S1": np.float32([0.1, 2]), "S2": np.int32([2**24 + 1, 4]), "S3": [np.nan, 1 / 3]},
        pd.Index(["007", "NA"], name=index_name),
    )
    frame.to_parquet(tmp_path / "m.parquet")
    data = read_dataset(tmp_path / "m.parquet", sheet, group="group").data
    assert data.index.tolist() == ["007", "NA"]
    np.testing.assert_array_equal(data, frame.astype(float))


@pytest.mark.parametrize("name", ["m.xlsx", "m.parquet"])
def test_truncated_binary_file(tmp_path, name):
    path, frame = tmp_path / name, pd.DataFrame({"gene": ["A"], "S1": [1.0]})
    frame.to_excel(path) if name.endswith("xlsx") else frame.to_parquet(path)
    path.write_bytes(path.read_bytes()[:-200])
    with pytest.raises(InputError, match=f"{name} is truncated"):
        read_matrix(path)
