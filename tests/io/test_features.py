"""What is not a feature is left out, what is one is kept, and a doubt is refused."""

import numpy as np
import pandas as pd
import pytest

from gpudiff import InputError
from gpudiff.io import read_dataset, read_matrix

SAMPLES = ["S1", "S2", "S3", "S4"]
GROUPS = list("aabb")
GENES = [a + b for a in "ABCDEFGHJKLMPQUVWYZ" for b in "abcdefghjklmpquvwyz"]


def table(*parts):
    """Columns by name, with samples in rows. "group" and "...TEXT" are text."""
    names = [name for part in parts for name in ([part] if isinstance(part, str) else part)]
    fields = {x: GROUPS if x == "group" or x.endswith("TEXT") else [1, 2, 3, 5] for x in names}
    return pd.DataFrame(fields, pd.Index(SAMPLES, name="sample"))


def numbered(prefix, first, last):
    return [f"{prefix}{i}" for i in range(first, last)]


LAYOUTS = {
    "after the label": (table(GENES[:30], "group", "yield", "kit"), GENES[:30]),
    "before the label": (table("yield", "group", GENES[:30]), GENES[:30]),
    "text far in": (table("group", GENES[:150], "TEXT", GENES[150:]), GENES),
    "one pattern": (
        table("group", "yield", "TEXT", "M0", "MORE_TEXT", numbered("M", 1, 9)),
        numbered("M", 0, 9),
    ),
}


@pytest.mark.parametrize("in_rows", [True, False])
@pytest.mark.parametrize(("frame", "features"), LAYOUTS.values(), ids=LAYOUTS)
def test_numbers_that_describe_samples_are_told_from_features(save, frame, features, in_rows):
    dataset = read_dataset(save("m.csv", (frame if in_rows else frame.T).to_csv()), group="group")
    assert dataset.data.index.tolist() == features


def test_text_at_position_300_drops_nothing(save, sheet):
    genes = [f"{gene}{tail}" for gene in GENES for tail in "abcdef"]
    path = save("m.csv", table(genes[:300], "TEXT", genes[300:]).to_csv())
    assert read_dataset(path, sheet, group="group").data.index.tolist() == genes


@pytest.mark.parametrize("in_rows", [True, False])
def test_a_few_names_beyond_unknown_text_are_refused_until_settled(save, in_rows):
    frame = table("group", GENES[:3], "TEXT", GENES[3:40])
    path = save("m.csv", (frame if in_rows else frame.T).to_csv())
    with pytest.raises(
        InputError, match=r"'Aa'.*beyond the text in 'TEXT'.*feature_range=.*ignore="
    ):
        read_dataset(path, group="group")
    for keywords, features in [
        ({"feature_range": (GENES[0], GENES[39])}, GENES[:40]),
        ({"ignore": GENES[:3]}, GENES[3:40]),
    ]:
        assert read_dataset(path, group="group", **keywords).data.index.tolist() == features


@pytest.mark.parametrize(
    "taxa",
    [["d__B;p__F", "d__B;__", "Unassigned;__"], ["d__B", "Unassigned"], numbered("ASV_", 1, 9)],
    ids=["QIIME", "one kingdom", "ASV"],
)
def test_metadata_that_touches_taxa(save, taxa):
    frame = table("ph", taxa, "altitude", "group").rename_axis("index" if "__" in taxa[0] else "")
    assert read_dataset(save("m.csv", frame.to_csv()), group="group").data.index.tolist() == taxa


@pytest.mark.parametrize("types", ["#q2:types", "#!{Type}T"], ids=["QIIME", "Perseus"])
def test_a_row_of_types_under_the_header(save, sheet, types):
    path = save("m.tsv", f"id | S1 | S2\n{types} | numeric | numeric\nA | 1 | 2\n")
    assert read_dataset(path, sheet, group="group").data.to_numpy().tolist() == [[1, 2]]


def test_mothur_table_that_was_cut_down_and_given_metadata(save):
    frame = table("numOtus", "Otu1", "Otu7", "dpw", "group").assign(numOtus=500)
    frame = frame.reset_index(names="Group").set_index(pd.Index([0.03] * 4, name="label"))
    data = read_dataset(save("m.csv", frame.to_csv()), group="group").data
    assert data.index.tolist() == ["Otu1", "Otu7"]


def test_a_label_among_a_few_features_is_refused(save):
    with pytest.raises(InputError, match="may be features or may describe the samples"):
        read_dataset(save("m.csv", table(GENES[:3], "group", GENES[3:9]).to_csv()), group="group")


def test_a_name_that_touches_a_series_is_refused_until_settled(save):
    path = save("m.csv", table("group", numbered("M", 1, 9), "yield").to_csv())
    with pytest.raises(InputError, match="'yield' stand beside a series of names like 'M1'"):
        read_dataset(path, group="group")
    assert len(read_dataset(path, group="group", feature_range=["M1", "yield"]).data) == 9


def test_mothur_shared_file(save, sheet):
    text = "label | Group | numOtus | first | second | \n"
    text += "".join(f"0.03 | {name} | 2 | 7 | 8 | \n" for name in SAMPLES)
    data = read_dataset(save("m.shared", text), sheet, group="group").data
    assert data["S1"].to_dict() == {"first": 7, "second": 8}
    with pytest.raises(InputError, match="cutoffs"):
        read_dataset(save("m.shared", text.replace("0.03", "0.05", 1)), sheet, group="group")


@pytest.mark.parametrize("counter", ["__no_feature", "__new_kind", "N_unmapped", "_ambiguous"])
@pytest.mark.parametrize("column", [None, "symbol"])
@pytest.mark.parametrize("symbol", ["", "NA", "x"])
def test_read_counters_whatever_names_the_features(save, sheet, counter, column, symbol):
    path = save("m.csv", f"id,symbol,S1,S2,S3,S4\n{counter},{symbol},9,9,9,9\nE1,A,1,2,3,4\n")
    data = read_dataset(path, sheet, group="group", feature_column=column).data
    assert data.to_numpy().tolist() == [[1, 2, 3, 4]]


@pytest.mark.parametrize("is_long", [False, True])
def test_read_counters_in_a_column_that_does_not_name_the_features(save, sheet, is_long):
    frame = table("A", "B", "__no_feature").T.rename_axis("locus").reset_index()
    frame.insert(0, "gene", ["a", "b", ""])
    frame = frame.melt(["gene", "locus"]) if is_long else frame
    data = read_dataset(save("m.csv", frame.to_csv(index=False)), sheet, group="group").data
    assert data.index.tolist() == ["a", "b"]


def test_read_counters_in_columns(save, sheet):
    path = save("m.csv", table("A", "B", "__no_feature", "X__ambiguous").to_csv())
    assert read_dataset(path, sheet, group="group").data.index.tolist() == ["A", "B"]


def test_rows_about_samples_at_the_ends_of_a_matrix_with_a_sheet(save, sheet):
    path = save("m.csv", table("group", "age", "A", "run", "B", "reads").T.to_csv())
    assert read_dataset(path, sheet, group="group").data.index.tolist() == ["A", "run", "B"]


def test_genes_with_no_symbol_go_by_their_id(save, sheet):
    rows = ["A | 1", " | 22", "NA | 33", " | "]
    text = "Hugo_Symbol | Entrez_Gene_Id | S1 | S2\n" + "".join(f"{x} | 1 | 2\n" for x in rows)
    dataset = read_dataset(save("m.txt", text), sheet, group="group")
    assert dataset.data.index.tolist() == ["A", "22", "33", "row 4"]
    assert "3 features with no name" in " ".join(dataset.notes)


WIDE = table("A", "B").assign(B=[5, 6, np.nan, 9])
LONG = WIDE.reset_index().melt("sample", var_name="gene").dropna()


@pytest.mark.parametrize(
    ("frame", "keywords"),
    [
        (LONG, {}),
        (LONG.assign(limit=(LONG["gene"] == "A") + 0.5, kit=LONG["sample"].str[1]), {}),
        (LONG.rename(columns={"gene": "name", "sample": "patient"}), {}),
        (pd.concat([LONG, LONG.assign(gene=" " + LONG["gene"])]), {}),
        (LONG.assign(error=np.arange(7) / 8), {"values": "value"}),
        (LONG.rename(columns={"gene": "visit"}), {"feature_column": "visit"}),
        (LONG.set_axis(["mouse", "lipid", "nmol"], axis=1), {}),
    ],
)
@pytest.mark.parametrize("own_labels", [False, True])
def test_long_table_gives_the_wide_one(save, sheet, frame, keywords, own_labels):
    labels = frame.iloc[:, 0].map(dict(zip(SAMPLES, GROUPS, strict=True)))
    path = save("m.csv", (frame.assign(group=labels) if own_labels else frame).to_csv())
    dataset = read_dataset(path, None if own_labels else sheet, group="group", **keywords)
    assert dataset.groups.to_dict() == dict(zip(SAMPLES, GROUPS, strict=True))
    assert dataset.data.index.tolist() == ["A", "B"]
    np.testing.assert_array_equal(dataset.data, WIDE.T)


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (LONG.assign(error=np.arange(7) / 8), "long table.*'value', 'error'.*values="),
        (pd.concat([LONG, LONG[:1].assign(value=0)]), "two values for 'A' in the sample 'S1'"),
        (LONG.rename(columns={"gene": "visit"}), "'S1'.*is repeated.*long table.*feature_column="),
    ],
)
def test_doubtful_long_table(save, sheet, frame, message):
    with pytest.raises(InputError, match=message):
        read_dataset(save("m.csv", frame.to_csv(index=False)), sheet, group="group")


@pytest.mark.parametrize("columns", [["what", "dct"], ["mouse", "what", "dct", "sd"]])
@pytest.mark.parametrize("row_numbers", [False, True])
def test_long_table_with_unknown_headers_is_not_one_feature(save, columns, row_numbers):
    frame = WIDE.reset_index(names="mouse").melt("mouse", var_name="what", value_name="dct")
    frame = frame.assign(sd=0.5)[columns].assign(group=GROUPS * 2)
    path = save("m.csv", frame.to_csv(index=row_numbers))
    if "mouse" in columns:
        np.testing.assert_array_equal(read_dataset(path, group="group").data, WIDE.T)
    else:
        with pytest.raises(InputError, match="seems to be a long table"):
            read_dataset(path, group="group")


def test_long_tables_samples_are_its_finest_column_with_one_label_each(save):
    frame = table(GENES[:6]).reset_index(names="mouse").assign(group=GROUPS, cage=list("xxyy"))
    path = save("m.csv", frame.melt(["cage", "mouse", "group"], var_name="gene").to_csv())
    assert read_dataset(path, group="group").data.columns.tolist() == SAMPLES
    frame = frame.drop(columns="cage").melt(["mouse", "group"], var_name="lipid")
    path = save("m.csv", frame.to_csv())
    assert read_dataset(path, group="group").data.columns.tolist() == SAMPLES


def test_long_tables_gene_with_no_symbol_goes_by_its_id(save, sheet):
    frame = LONG.assign(gene=LONG["gene"].replace("B", ""), gene_id="E" + LONG["gene"])
    data = read_dataset(save("m.csv", frame.to_csv()), sheet, group="group").data
    assert data.index.tolist() == ["A", "EB"]


@pytest.mark.filterwarnings("ignore:.*no row for 1 pair")
def test_long_table_without_labels(save):
    np.testing.assert_array_equal(read_matrix(save("m.csv", LONG.to_csv(index=False))), WIDE.T)


def test_a_wide_table_with_a_column_of_target_genes_is_not_long(save):
    frame = table("group", "A", "B").assign(gene=list("xyxy")).rename_axis("well")
    assert read_dataset(save("m.csv", frame.to_csv()), group="group").data.shape == (2, 4)


@pytest.mark.parametrize(
    ("in_rows", "keywords", "message"),
    [
        (True, {"feature_column": "A"}, "feature_column= does not apply"),
        (True, {"values": "A"}, "values= does not apply"),
        (True, {"ignore": ["C"]}, "no column or row named 'C'.*ignore="),
        (False, {"ignore": ["C"]}, "no column or row named 'C'.*ignore="),
        (False, {"values": "TPM"}, "values= does not apply"),
        (False, {"feature_range": ["A", "C"]}, "no feature named 'C'"),
        (False, {"feature_column": "S1"}, "that column is a sample"),
        (True, {"ignore": ["sample"]}, "named 'sample' to leave out"),
        (False, {"ignore": "A"}, "must be a list"),
        (False, {"modality": "rna"}, "modality= does not apply"),
        (False, {"worksheet": "x"}, "not a workbook"),
        (False, {"samples_in": "rows"}, "no sample names in common"),
        (True, {"samples_in": "columns"}, "no sample names in common"),
    ],
)
def test_an_option_is_never_ignored(save, sheet, in_rows, keywords, message):
    path = save("m.csv", (WIDE if in_rows else WIDE.T).to_csv())
    with pytest.raises(InputError, match=message):
        read_dataset(path, sheet, group="group", **keywords)


@pytest.mark.parametrize("frame", [WIDE.T, WIDE, LONG.set_index("sample")])
def test_ignore_takes_a_feature_or_a_sample_in_any_layout(save, sheet, frame):
    dataset = read_dataset(save("m.csv", frame.to_csv()), sheet, group="group", ignore=["B", "S1"])
    assert dataset.data.to_dict("index") == {"A": {"S2": 2, "S3": 3, "S4": 5}}


def test_ignoring_the_first_column_of_names_takes_the_next(save, sheet):
    path = save("m.csv", "id,symbol,S1,S2\nE1,A,1,2\n")
    assert read_dataset(path, sheet, group="group", ignore=["id"]).data.index.tolist() == ["A"]


def test_counts_in_the_first_column_are_not_taken_for_names(save):
    path = save("m.csv", "A,B,group\n9,1,a\n4,2,a\n7,3,b\n5,4,b\n")
    with pytest.raises(InputError, match="'A' may name the samples or may be a feature"):
        read_dataset(path, group="group")
    assert read_dataset(path, group="group", feature_range=["A", "B"]).data.shape == (2, 4)
    assert list(read_dataset(path, group="group", id_column="A").data) == ["9", "4", "7", "5"]
