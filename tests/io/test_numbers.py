"""A mark in a number is read one way, or the user is asked."""

import numpy as np
import pandas as pd
import pytest
import xlsxwriter

from gpudiff import InputError
from gpudiff.io import read_dataset, read_matrix
from gpudiff.io.parsing import delimited


@pytest.mark.parametrize(
    ("delimiter", "group"), [("\t", "."), (";", ","), (";", "."), ("\t", ","), (",", ".")]
)
@pytest.mark.parametrize("order", ["as is", "rising", "falling"])
def test_thousands_need_the_decimal_mark(save, monkeypatch, delimiter, group, order):
    monkeypatch.setattr(delimited, "_CHUNK_BYTES", (4096, 4096))
    counts = np.random.default_rng(0).lognormal(6.9, 1, (900, 4)).astype(int)
    if order != "as is":
        counts = np.sort(counts, axis=None)[:: 1 if order == "rising" else -1].reshape(-1, 4)
    rows = [[f"G{i}", *(f"{x:,}".replace(",", group) for x in row)] for i, row in enumerate(counts)]
    path = save("m.txt", "".join(delimiter.join(row) + "\n" for row in [["g", *"abcd"], *rows]))
    with pytest.raises(InputError, match=r"thousands.*decimal="):
        read_matrix(path)
    np.testing.assert_array_equal(read_matrix(path, decimal=".,".replace(group, "")), counts)


def test_decimal_annotation_does_not_hide_a_late_thousand(save, sheet):
    rows = ["G | 0.45 | 1 | 2 | 3 | 950\n"] * 300 + ["H | 0.45 | 1 | 2 | 3 | 2.450\n"]
    path = save("m.tsv", "g | gc | S1 | S2 | S3 | S4\n" + "".join(rows))
    with pytest.raises(InputError, match="decimals or thousands"):
        read_dataset(path, sheet, group="group")


def test_one_value_under_one_settles_the_mark(save):
    rows = [f"G{i} | 2.125 | 950 | 3.125 | {0.125 if i == 5001 else 7}\n" for i in range(9000)]
    assert read_matrix(save("m.tsv", "g | a | b | c | d\n" + "".join(rows))).iloc[0, 0] == 2.125


def test_commas_are_doubtful_with_tabs_even_if_no_number_is_whole(save):
    with pytest.raises(InputError, match="decimals or thousands"):
        read_matrix(save("m.tsv", "g | a | b\nA | 2,100 | 3,450\n"))


def test_parquets_text_can_be_doubtful(tmp_path):
    pd.DataFrame({"g": ["A"], "a": ["2.450"], "b": ["950"]}).to_parquet(tmp_path / "m.parquet")
    with pytest.raises(InputError, match="decimals or thousands"):
        read_matrix(tmp_path / "m.parquet")


def test_stated_mark_reads_decimals_and_only_true_groups(save):
    path = save("m.tsv", "g | a | b\nA | 2.100 | 950\n")
    assert read_matrix(path, decimal=".").loc["A"].tolist() == [2.1, 950]
    path = save("m.csv", 'g,a,b\nA,"1,234,567.5","2 100"\n')
    assert read_matrix(path, decimal=".").loc["A"].tolist() == [1234567.5, 2100]
    with pytest.raises(InputError, match=r"'1\.5' is not a number"):
        read_matrix(save("m.tsv", "g | a | b\nA | 1.5 | 950\n"), decimal=",")


@pytest.mark.parametrize(("delimiter", "mark"), [("\t", "."), (";", ",")])
def test_three_decimals_beside_whole_annotation_are_plain(save, sheet, delimiter, mark):
    text = "g|Entrez|S1|S2|S3|S4\nA|90|2.100|8.000|7.000|3.125\n"
    path = save("m.txt", text.replace("|", delimiter).replace(".", mark))
    assert read_dataset(path, sheet, group="group").data.loc["A"].tolist() == [2.1, 8, 7, 3.125]


@pytest.mark.parametrize("field", [2.125, "2.125"])
def test_only_a_worksheets_text_can_be_doubtful(tmp_path, field):
    with xlsxwriter.Workbook(path := tmp_path / "m.xlsx") as book:
        page = book.add_worksheet()
        page.write_row(0, 0, ["g", "a", "b"])
        page.write_row(1, 0, ["A", field, 950])
    if isinstance(field, str):
        with pytest.raises(InputError, match="decimals or thousands"):
            read_matrix(path)
    expected = 2125 if isinstance(field, str) else 2.125
    assert read_matrix(path, decimal=",").loc["A"].tolist() == [expected, 950]


def test_a_column_of_grouped_numbers_is_not_taken_for_text(save):
    path = save("m.csv", 'sample,group,A,B\nS1,a,"1,234,567",5\nS2,b,"2,234,567",6\n')
    with pytest.raises(InputError, match="decimal="):
        read_dataset(path, group="group")


def test_a_sheets_numbers_matter_only_where_they_are_used(save):
    matrix = save("m.csv", "g,S1,S2\nA,1,2\n")
    sheet = save("s.tsv", "id | group | fields\nS1 | a | 1,200\nS2 | b | 950\n")
    assert read_dataset(matrix, sheet, group="group").groups.tolist() == ["a", "b"]
    keywords = {"group": "group", "covariates": ["fields"]}
    with pytest.raises(InputError, match="decimals or thousands"):
        read_dataset(matrix, sheet, **keywords)
    fields = read_dataset(matrix, sheet, **keywords, decimal=".").samples["fields"]
    assert fields.tolist() == [1200, 950]
