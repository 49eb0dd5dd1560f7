"""Joining matrices to their labels."""

import csv
import gzip

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpudiff import InputError
from gpudiff.io import read_dataset

MATRIX = "gene,S1,S2,S3,S4\nA,1,2,3,4\nB,5,6,7,8\n"


def groups_of(save, sheet_text, matrix=MATRIX, **keywords):
    dataset = read_dataset(
        save("m.csv", matrix), save("s.csv", sheet_text), group="group", **keywords
    )
    return dataset.groups


@pytest.mark.parametrize(
    "text",
    [
        "group,note,id\nb,x,S3\na,y,S1\na,z,S2\nb,w,S4\n",
        "group\nS1,a\nS2,a\nS3,b\nS4,b\n",
        "Exported by,someone\n\nsample,Group \nS1,a\nS2,a\nS3,b\nS4,b\n",
        "id group\n1 S1 a\n2 S2 a\n3 S3 b\n4 S4 b\n",
        "#SampleID\tgroup\ns1\ta\ns2 \t a\ns3\tb\ns4\tb \n",
    ],
    ids=["ID last", "R's short header", "details above", "write.table", "QIIME with stray spaces"],
)
def test_sheet_layouts(save, text):
    assert groups_of(save, text).to_dict() == {"S1": "a", "S2": "a", "S3": "b", "S4": "b"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,group\nT1,a\nT2,b\n", "no sample names in common.*'S1'.*'T1'"),
        ("id,class\nS1,a\nS2,b\n", "no column 'group'. Choose from 'id', 'class'"),
        ("id,group,group\nS1,a,a\nS2,b,a\n", "2 columns named 'group'"),
        ("id,group\nS1,a\nS2,b\nS1,b\n", "s.csv: the sample 'S1' is repeated"),
        ("id,group\nS1,Tumor\nS2,tumor\nS3,tumor \nS4,x\n", "'Tumor', 'tumor' look like"),
        ("id,group\ns1,a\ns1 ,b\nS3,a\n", "more than one way"),
        ("id,mate,group\nS1,S2,a\nS2,S1,b\n", "both 'id' and 'mate'.*id_column="),
        ("id,group\nS1,\nS2,NA\n", "no sample of the matrix has a label"),
        ('id,group\nS1,a\nS2,"b\nS3,a\nS4,b\n', "line 3.*quote"),
    ],
)
def test_bad_sheet(save, text, message):
    with pytest.raises(InputError, match=message):
        groups_of(save, text)


def test_id_column_settles_a_tie(save):
    groups = groups_of(save, "id,mate,group\nS1,S2,a\nS2,S1,b\n", id_column="mate")
    assert groups.to_dict() == {"S1": "b", "S2": "a"}


def test_compare_tells_genotypes_apart_and_lists_the_groups(save):
    text = "id,group\nS1,AA\nS2,Aa\nS3,AA\nS4,null\n"
    assert groups_of(save, text, compare=["AA", "Aa"]).tolist() == ["AA", "Aa", "AA", "null"]
    with pytest.raises(InputError, match="look like spellings"):
        groups_of(save, text, compare=["AA", "null"])
    with pytest.raises(InputError, match=r"no group 'x'\. Choose from 'AA', 'Aa', 'null'"):
        groups_of(save, text, compare=["AA", "Aa", "x"])


def test_numeric_labels_sort_as_numbers(save):
    groups = groups_of(save, "id,group\nS1,10\nS2,2\nS3,10\nS4,2\n")
    assert groups.cat.categories.tolist() == ["2", "10"]


def test_covariates_are_numbers_or_categories_and_never_both(save):
    text = "id;group;age;sex\nS1;a;50,5;F\nS2;a;NA;M\nS3;b;7;F\nS4;b;8;F\nS9;b;old;F\n"
    keywords = {"group": "group", "covariates": ["age", "sex"]}
    samples = read_dataset(save("m.csv", MATRIX), save("s.csv", text), **keywords).samples
    np.testing.assert_array_equal(samples["age"], [50.5, np.nan, 7, 8])
    assert samples["sex"].tolist() == ["F", "M", "F", "F"]
    with pytest.raises(InputError, match="row 'S3', column 'age': 'seven'"):
        read_dataset(save("m.csv", MATRIX), save("s.csv", text.replace("7", "seven")), **keywords)


def test_labels_in_a_column_beside_numeric_annotation(save):
    path = save(
        "m.csv",
        "Idx,SampleID,Class,Age,M1,M2,score\n1,007,x,50,1,2,9\n2,008,y,60,3,,9\n3,009,x,70,5,6,9\n"
        "Total,,,180,9,8,27\n",
    )
    dataset = read_dataset(path, group="Class", ignore=["score"])
    assert dataset.groups.to_dict() == {"007": "x", "008": "y", "009": "x"}
    assert dataset.data.index.tolist() == ["M1", "M2"]
    np.testing.assert_array_equal(dataset.data, [[1, 3, 5], [2, np.nan, 6]])
    assert "'Idx', 'Age', 'score'" in " ".join(dataset.notes)


def test_word_among_samples_in_rows_is_not_taken_for_annotation(save):
    path = save("m.csv", "sample,Class,M1,M2\na,x,1,2\nb,y,<LOD,4\nc,y,<LOD,4\n")
    with pytest.raises(InputError, match="row 'b', column 'M1': '<LOD'"):
        read_dataset(path, group="Class")


@pytest.mark.parametrize("labels", [["x", "y", "x"], ["0", "1", "0"]])
def test_labels_in_a_row(save, labels):
    path = save(
        "m.csv", f"Name,Length,a,b,c\nLabel,,{','.join(labels)}\nsite,,p,q,p\nM1,90,1,2,3\n"
    )
    dataset = read_dataset(path, group="Label")
    assert dataset.groups.to_dict() == dict(zip("abc", labels, strict=True))
    assert dataset.data.T.to_dict("list") == {"M1": [1, 2, 3]}


def test_numbered_samples_are_not_confused_with_numbered_genes(save):
    sheet = "id,group\n1,a\n2,b\n3,a\n"
    tall = "entrez,3,2,1\n" + "".join(f"{gene},{gene},0,0\n" for gene in range(1, 30))
    assert groups_of(save, sheet, tall).index.tolist() == ["3", "2", "1"]
    with pytest.raises(InputError, match="no sample names in common"):
        groups_of(save, "id,group,age\nT1,a,20\nT2,b,21\n", tall)
    square = "id,3,2,1\n1,0,0,0\n2,0,0,0\n3,0,0,0\n"
    with pytest.raises(InputError, match="samples_in="):
        groups_of(save, sheet, square)
    assert groups_of(save, sheet, square, samples_in="rows").index.tolist() == ["1", "2", "3"]


@pytest.mark.parametrize("counter", ["", "X", "index", "Unnamed: 0", "order"])
@pytest.mark.parametrize("spell", ["{}", "{:02}"])
def test_a_sheets_row_numbers_do_not_beat_its_sample_column(save, counter, spell):
    samples = [*np.random.default_rng(0).permutation(15) + 1, 17]
    matrix = "gene," + ",".join(map(str, range(1, 17))) + "\nA" + ",1" * 16 + "\n"
    rows = (f"{row},{spell.format(x)},{x % 2}\n" for row, x in enumerate(samples, 1))
    groups = groups_of(save, f"{counter},sample,group\n" + "".join(rows), matrix)
    assert groups.to_dict() == {str(x): str(x % 2) for x in range(1, 16)}


@pytest.mark.parametrize(
    "text",
    [
        ",sample,group\n1,S3,a\n2,S1,b\n3,S2,a\n",
        "cage,mouse,group\n1,3,a\n2,1,b\n3,9,a\n",
        ",cage,group\n1,2,a\n2,2,a\n3,1,b\n",
    ],
)
def test_numbers_that_may_not_be_names_are_refused(save, text):
    with pytest.raises(InputError, match="id_column="):
        groups_of(save, text, "gene,1,2,3\nA,1,2,3\n")


def test_a_matrixs_row_numbers_do_not_beat_its_sample_column(save):
    matrix = ",sample,A\n1,3,30\n2,1,10\n3,9,90\n"
    sheet = save("s.csv", "id,group\n1,a\n2,a\n3,b\n")
    data = read_dataset(save("m.csv", matrix), sheet, group="group").data
    assert data.loc["A"].to_dict() == {"3": 30, "1": 10}


def test_a_sheet_with_a_row_for_each_lane(save):
    rows = [f"s{i},L{lane},{'aabb'[i - 1]}\n" for i in (1, 2, 3, 4) for lane in range(4)]
    text = "sample,lane,group\n" + "".join(rows)
    assert groups_of(save, text).tolist() == ["a", "a", "b", "b"]
    with pytest.raises(InputError, match="'s1' is repeated, and its rows differ in 'lane'"):
        groups_of(save, text, labels=["lane"])


@pytest.mark.parametrize("layout", ["columns", "rows", "label column", "label row"])
@pytest.mark.parametrize(("label", "compare"), [("", []), ("NA", []), ("QC", ["a", "b"])])
def test_repeated_samples_matter_only_if_they_are_compared(save, layout, label, compare):
    frame = pd.DataFrame({"group": ["a", label, "b", label], "A": [1, 2, 3, 4]})
    frame.index = pd.Index(["S1", "POOL", "S2", "POOL"], name="sample")
    sheet = None if "label" in layout else save("s.csv", frame[["group"]].to_csv())
    frame = frame if sheet is None else frame[["A"]]
    path = save("m.csv", (frame if layout in ("rows", "label column") else frame.T).to_csv())
    dataset = read_dataset(path, sheet, group="group", compare=compare)
    assert dataset.data.loc["A"].to_dict() == {"S1": 1, "S2": 3}
    if compare:
        with pytest.raises(InputError, match="'POOL' is repeated"):
            read_dataset(path, sheet, group="group")


@pytest.mark.parametrize(
    "wrap",
    [
        "{}_counts",
        "GSM7{1}_{0}.CEL",
        "/out/{}/quant.sf",
        "D..runs.{}.raw",
        "{}ReadsPerGene.out.tab",
        "{}_S{}_L001",
        "Abundance: F{1}: Sample, {0}",
    ],
)
@pytest.mark.parametrize("wrapped", ["header", "rows", "sheet"])
def test_a_tools_prefix_or_suffix(save, wrap, wrapped):
    names = ["M_1", "M_10", "M_1_b"]
    longer = [wrap.format(name, number) for number, name in enumerate(names)]
    ours, theirs = (names, longer) if wrapped == "sheet" else (longer, names)
    frame = pd.DataFrame([[1, 2, 3]], ["A"], ours)
    sheet = pd.Series(list("abc"), theirs, name="group")[::-1].to_csv()
    groups = groups_of(save, sheet, (frame.T if wrapped == "rows" else frame).to_csv())
    assert groups.tolist() == ["a", "b", "c"]


def test_wrapped_numbers_match_only_a_column_of_samples(save):
    groups = groups_of(save, ",sample,group\n1,2,b\n2,1,a\n", "gene,Sample_1,Sample_2\nA,1,2\n")
    assert groups.tolist() == ["a", "b"]
    with pytest.raises(InputError, match="no sample names in common"):
        groups_of(save, "sample,group\n1,a\n2,b\n", "gene,day7_1,day9_2\nA,1,2\n")


def test_wrapped_names_that_fit_two_columns_are_refused(save):
    with pytest.raises(InputError, match="both 'id' and 'mate'"):
        groups_of(save, "id,mate,group\nS1,S2,a\nS2,S1,b\n", "gene,S1_TPM,S2_TPM\nA,1,2\n")


@pytest.mark.parametrize(
    ("header", "message"),
    [
        ("P1_tumor,P2_tumor,P1_normal,P2_normal", "values="),
        ("P1_P2,P2_P1,x,y", "more than one way"),
        ("m_1,m_2,m_3,m_4", "no sample names"),
    ],
)
def test_a_part_of_a_name_is_not_a_match_if_it_could_be_chance(save, header, message):
    with pytest.raises(InputError, match=message):
        groups_of(save, "n,id,group\n1,P1,a\n2,P2,b\n", f"gene,{header}\nA,1,2,3,4\n")


@pytest.mark.parametrize("named", [{"compare": ["NA", "EU"]}, {"reference": "NA"}])
def test_a_group_called_na_can_be_named(save, named):
    text = "id,group\nS1,NA\nS2,EU\nS3,\nS4,NA\n"
    assert groups_of(save, text, **named).dropna().to_dict() == {"S1": "NA", "S2": "EU", "S4": "NA"}
    assert groups_of(save, text).dropna().to_dict() == {"S2": "EU"}
    in_a_row = save("m.csv", MATRIX + "group,NA,EU,,NA\n")
    assert read_dataset(in_a_row, group="group", **named).groups.tolist() == ["NA", "EU", "NA"]


def test_a_trends_groups_are_numbers(save):
    text = "id;group\nS1;0,5\nS2;10\nS3;-\nS4;10,0\n"
    np.testing.assert_array_equal(groups_of(save, text, trend=True), [0.5, 10, np.nan, 10])
    with pytest.raises(InputError, match="row 'S3', column 'group': 'high'"):
        groups_of(save, text.replace("-", "high"), trend=True)


def test_second_matrix_joins_through_its_own_column_of_the_sheet(save):
    sheet = save("s.csv", "rna,nmr,group\nS1,n4,a\nS2,n3,a\nS3,n2,b\nS4,n1,b\n")
    other = save("o.csv", "sample,M1\nn1,10\nn2,20\nn4,40\n")
    dataset = read_dataset(save("m.csv", MATRIX), sheet, group="group", other=other)
    assert dataset.other.loc["M1"].to_dict() == {"S4": 10, "S3": 20, "S1": 40}


AWKWARD = [
    "NA",
    "nan",
    "007",
    "1e5",
    "1-Mar",
    "#x",
    "A_B",
    "TP53|7157",
    "β-actin",
    'a "b"',
    "x,y;z",
]
SPELLINGS = {
    "same": str,
    "R": lambda name: "X" + name.replace("-", "."),
    "BAM": lambda name: f"/data/{name}.bam",
    "case": lambda name: name.lower() + " ",
}


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.data())
def test_random_tables_saved_in_random_ways(tmp_path_factory, data):
    def choose(*options):
        return data.draw(st.sampled_from(options))

    rng = np.random.default_rng(data.draw(st.integers(0, 2**32)))
    names = st.sampled_from(AWKWARD) | st.from_regex(r"G[0-9]{1,3}", fullmatch=True)
    features = data.draw(st.lists(names, min_size=1, max_size=12))
    samples = [f"{number:02}-A" for number in range(data.draw(st.integers(4, 9)))]
    labels = dict(zip(samples, rng.choice(["ill", "None", "β"], len(samples)), strict=True))
    values = rng.normal(0, choose(1e-6, 1, 1e7), (len(features), len(samples)))
    values = choose(values, np.round(values), np.round(values, 2))
    values[rng.random(values.shape) < choose(0, 0.2)] = np.nan

    delimiter, decimal = choose(("\t", "."), (",", "."), (";", "."), (";", ","))
    missing, spell = choose("", "NA", "NaN", "#N/A"), SPELLINGS[choose(*SPELLINGS)]
    fields = [
        [missing if np.isnan(x) else repr(x).replace(".", decimal) for x in row]
        for row in values.tolist()
    ]
    rows = [[choose("", "id"), *map(spell, samples)]]
    rows += [[name, *row] for name, row in zip(features, fields, strict=True)]
    layout = choose("plain", "annotated", "short header", "samples in rows", "own labels")
    if layout == "annotated":
        rows = [[row[0], "1500" if i else "Length", *row[1:]] for i, row in enumerate(rows)]
    elif layout == "short header" and not np.isnan(values[:, -1]).all():
        del rows[0][0]
    elif layout in ("samples in rows", "own labels"):
        if layout == "own labels":
            rows.insert(choose(1, len(rows)), ["group", *labels.values()])
        rows = [list(row) for row in zip(*rows, strict=True)]
    rows.insert(choose(1, 2, len(rows)), [])
    rows = choose([], [["A title"], []], [["# a comment"]]) + rows

    folder = tmp_path_factory.getbasetemp()
    path, sheet = folder / choose("m.txt", "m.txt.gz"), folder / "sheet.tsv"
    opener = gzip.open if path.suffix == ".gz" else open
    with opener(path, "wt", encoding=choose("utf-8", "utf-8-sig"), newline="") as file:
        quoting = choose(csv.QUOTE_MINIMAL, csv.QUOTE_ALL)
        ending = choose("\n", "\r\n")
        csv.writer(file, delimiter=delimiter, lineterminator=ending, quoting=quoting).writerows(
            rows
        )
    pd.Series(labels, name="group").sample(frac=1, random_state=rng).to_csv(sheet, sep="\t")

    dataset = read_dataset(path, None if layout == "own labels" else sheet, group="group")
    assert dataset.data.index.tolist() == features
    assert dataset.groups.tolist() == list(labels.values())
    np.testing.assert_array_equal(dataset.data, values)
