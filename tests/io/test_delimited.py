"""One table saved many ways gives one matrix, and a damaged one gives one message."""

import bz2
import gzip
import io
import lzma
import zipfile

import numpy as np
import pytest

from gpudiff import InputError
from gpudiff._core import memory as limits
from gpudiff.io import read_dataset, read_matrix
from gpudiff.io.parsing import delimited

CLEAN = "gene\tS1\tS2\tS3\tS4\nA\t1.5\t-2\t3\t4\nB\t5\t6.25\tNA\t8\nC\t9\t10\t11\t1200\n"
VALUES = [[1.5, -2, 3, 4], [5, 6.25, np.nan, 8], [9, 10, 11, 1200]]
COMMAS = CLEAN.replace("\t", ",")
SAVED = {
    "clean": CLEAN,
    "commas": COMMAS,
    "semicolons with decimal commas": CLEAN.replace("\t", ";").replace(".", ","),
    "tabs with decimal commas": CLEAN.replace(".", ","),
    "byte-order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no final line end": CLEAN.rstrip(),
    "title": 'Study 7, "final" version; liver\n\n' + CLEAN,
    "padded title": "Study 7,,,,\nExported,today,,,\n,,,,\n" + COMMAS,
    "comments": "# made by a script\n# a, b, c, d, e\n" + COMMAS + "# the end\n",
    "header that starts with #": "# Constructed from biom file\n#" + CLEAN,
    "empty rows": CLEAN.replace("B\t", "\n   \n\t\t\t\t\nB\t") + "\n\n",
    "rule under the header": CLEAN.replace("A\t1", "\t-\t-\t-\t-\nA\t1"),
    "R's short header": CLEAN.removeprefix("gene\t"),
    "R's spaces": '"S1" "S2" "S3" "S4"\n' + CLEAN.split("\n", 1)[1].replace("\t", " "),
    "R's unquoted spaces": CLEAN.removeprefix("gene\t").replace("\t", " "),
    "spaces with decimal commas": CLEAN.replace("\t", " ").replace(".", ","),
    "R's row numbers": "".join(f"{n or ''},{x}\n" for n, x in enumerate(COMMAS.splitlines())),
    "R's row numbers, unheaded": "".join(
        f"{n} {x}\n".removeprefix("0 ") for n, x in enumerate(COMMAS.replace(",", " ").splitlines())
    ),
    "blank corner": CLEAN.removeprefix("gene"),
    "every field quoted": '"' + COMMAS.replace(",", '","').replace("\n", '"\n"')[:-1],
    "space after commas": COMMAS.replace(",", ", "),
    "separator after every line": COMMAS.replace("\n", ",\n"),
    "separator after the rows only": COMMAS.replace("\n", ",\n").replace("S4,", "S4"),
    "separator after the header only": COMMAS.replace("S4", "S4,"),
    "exponents and typographic minus": CLEAN.replace("1200", "1.2E+3").replace("-", "\u2212"),
    "signs and bare points": CLEAN.replace("\t5\t", "\t+5.\t").replace("\t8", "\t+.8e1"),
    "totals": CLEAN + "__no_feature\t7\t7\t7\t7\nTotal\t15.5\t14.25\t14\t1212\n",
    **{
        f"missing as {word!r}": CLEAN.replace("NA", word)
        for word in ["", "NaN", "nan", "N/A", "#N/A", "null", "NULL", "None", ".", "-", " NA "]
    },
}


def assert_clean(path, sheet):
    dataset = read_dataset(path, sheet, group="group")
    assert dataset.data.index.tolist() == ["A", "B", "C"]
    assert dataset.groups.to_dict() == {"S1": "a", "S2": "a", "S3": "b", "S4": "b"}
    np.testing.assert_array_equal(dataset.data, VALUES)


@pytest.mark.parametrize("text", SAVED.values(), ids=SAVED)
def test_saved_form_gives_the_clean_matrix(save, sheet, text):
    assert_clean(save("m.txt", text), sheet)


@pytest.mark.parametrize("text", SAVED.values(), ids=SAVED)
def test_chunk_borders_change_nothing(save, sheet, text, monkeypatch):
    monkeypatch.setattr(delimited, "_CHUNK_BYTES", (17, 17))
    assert_clean(save("m.txt", text), sheet)


def zipped(content):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr("m.tsv", content)
    return buffer.getvalue()


COMPRESSORS = {"m.gz": gzip.compress, "m.BZ2": bz2.compress, "m.xz": lzma.compress, "m.zip": zipped}


@pytest.mark.parametrize("name", COMPRESSORS)
def test_compressed_file_is_read_unless_truncated(save, sheet, name):
    content = COMPRESSORS[name](CLEAN.encode())
    assert_clean(save(name, content), sheet)
    with pytest.raises(InputError, match=f"{name} is truncated"):
        read_matrix(save(name, content[:-9]))


def test_file_that_may_be_cut_in_its_last_field_is_pointed_out(save, sheet):
    notes = read_dataset(save("m.tsv", CLEAN[:-2]), sheet, group="group").notes
    assert "check that it is complete" in notes[1]


def test_feature_names_stay_as_written(save):
    names = [
        "#x",
        "NA",
        "nan",
        "007",
        "1e5",
        "1-Mar",
        "A_B",
        "TP53|7157",
        "β-actin",
        " x",
        "5'\"",
        "NA",
    ]
    path = save("m.tsv", "gene\tS1\tS2\n" + "".join(f"{name}\t1\t2\n" for name in names))
    with pytest.warns(UserWarning, match="repeated features 'NA'"):
        assert read_matrix(path).index.tolist() == names


def test_counts_that_turn_large_or_fractional_stay_exact(save):
    rows = ["G,1,2,3,4"] * 300 + ["H,1,16777217,3000000000,0.5"]
    path = save("m.csv", "\n".join(["gene,a,b,c,d", *rows, ""]))
    with pytest.warns(UserWarning, match="repeated"):
        assert read_matrix(path).loc["H"].tolist() == [1, 2**24 + 1, 3e9, 0.5]


def test_commas_win_over_semicolons_in_names(save):
    path = save("m.csv", "protein,S1,S2\nP1;P2,1,2\nP3;P4,3,4\n")
    assert read_matrix(path).index.tolist() == ["P1;P2", "P3;P4"]


BAD = {
    "empty": (b"", "is empty"),
    "blank": (b"\n \n", "is empty"),
    "header only": (CLEAN.split("\n")[0], "no rows"),
    "short row": (CLEAN.replace("\t6.25", ""), "line 3.*4 fields, but the table has 5"),
    "long row": (CLEAN.replace("6.25", "6\t25"), "line 3.*6 fields"),
    "cut in a row": (CLEAN[:-9], "line 4.*truncated"),
    "header lacks a name": (CLEAN.replace("S2\t", ""), "header has 4 names.*5 fields"),
    "header shifted left": (COMMAS.replace("gene,", "").replace("S4", "S4,"), "Move the header"),
    "word": (CLEAN.replace("6.25", "high"), "row 'B', column 'S2': 'high' is not a number"),
    "spreadsheet error": (CLEAN.replace("1200", "#DIV/0!"), "'#DIV/0!' is not a number"),
    "thousands commas": (CLEAN.replace("1200", "1,200"), "'1,200'.*thousands"),
    "thousands points": (CLEAN.replace(".", ",").replace("1200", "1.200"), "'1.200'.*thousands"),
    "thousands or decimals": ("g\tS1\tS2\nA\t1,200\t30\nB\t7\t12,345\n", "decimals or thousands"),
    "zeros and thousands": ("g\tS1\tS2\nA\t1.200\t0\nB\t0\t12.345\n", "decimals or thousands"),
    "no delimiter": (CLEAN.replace("\t", "|"), "has one column"),
    "repeated sample": (CLEAN.replace("S3", "S2"), "'S2' is repeated"),
    "unclosed quote": (CLEAN.replace("A\t", '"A\t').replace("C\t", 'C"\t'), "line 2.*quote"),
    "Latin-1": (CLEAN.replace("B", "é").encode("latin-1"), "not UTF-8"),
    "UTF-16": (CLEAN.encode("utf-16"), "not UTF-8"),
    "UTF-16 without a mark": (CLEAN.encode("utf-16-le"), "not UTF-8"),
    "Latin-1 far down": (
        (CLEAN + "D\t1\t2\t3\t4\n" * 5000).encode() + b"\xe9\t1\t2\t3\t4",
        "UTF-8",
    ),
}


@pytest.mark.parametrize(("content", "message"), BAD.values(), ids=BAD)
def test_bad_file_is_refused_with_its_name_and_the_cause(save, sheet, content, message):
    with pytest.raises(InputError, match=f"m.txt.*{message}"):
        read_dataset(save("m.txt", content), sheet, group="group")


def test_file_that_expands_past_memory_is_refused(save, monkeypatch):
    rows = np.random.default_rng(0).integers(0, 9, (300_000, 4)).astype(str).tolist()
    path = save("m.tsv.gz", "g,a,b,c,d\n" + "".join(f"x,{','.join(row)}\n" for row in rows))
    monkeypatch.setattr(delimited, "_CHUNK_BYTES", (1 << 16, 1 << 16))
    monkeypatch.setattr(limits, "available_memory", lambda: 1 << 20)
    with pytest.raises(InputError, match=r"m.tsv.gz.*GiB.*\.h5ad"):
        read_matrix(path)
