"""The tables that proteomics tools write."""

import numpy as np
import pytest

from gpudiff import InputError
from gpudiff.io import read_dataset, read_matrix

SAMPLES = ["S1", "S2", "S3", "S4"]


def wide(first, *kinds, gap="0"):
    """One protein. The last kind of column has 1, a gap, 3 and 4, and the others have nines."""
    header = [kind.format(name, n) for kind in kinds for n, name in enumerate(SAMPLES, 1)]
    fields = ["9"] * (len(header) - 4) + ["1", gap, "3", "4"]
    return "\t".join([first, *header]) + "\n" + "\t".join(["P1"] * (1 + first.count("|")) + fields)


TOOLS = {
    "MaxQuant": wide("Protein IDs", "Peptides {}", "Intensity {}", "LFQ intensity {}"),
    "MaxQuant without LFQ": wide("Protein IDs", "Peptides {}", "iBAQ {}", "Intensity {}"),
    "MaxQuant through R": wide("Protein.IDs", "Intensity.{}", "LFQ.intensity.{}"),
    "MaxQuant without IDs": wide("Gene names | Reverse | Contaminant", "Intensity {}"),
    "FragPipe": wide("Protein ID", "{} Intensity", "{} Spectral Count", "{} MaxLFQ Intensity"),
    "FragPipe without MaxLFQ": wide("Protein ID", "{} Unique Intensity", "{} Intensity"),
    "MaxQuant's sites": wide("Leading proteins", "Intensity {}___1", "Intensity {}"),
    "FragPipe's peptides": wide("Peptide Sequence", "{} Spectral Count", "{} Intensity"),
    "DIA-NN": wide("Protein.Group", r"D:\runs\{}.raw"),
    "Spectronaut": wide(
        "PG.ProteinGroups", "[{1}] {0}.raw.PG.Qvalue", "[{1}] {0}.raw.PG.Quantity", gap="Filtered"
    ),
}


@pytest.mark.parametrize("text", TOOLS.values(), ids=TOOLS)
@pytest.mark.filterwarnings("ignore:Left out", "ignore:Read 1 zero")
def test_usual_quantity_is_read_with_its_gaps(save, sheet, text):
    dataset = read_dataset(path := save("m.tsv", text + "\n"), sheet, group="group")
    assert dataset.groups.tolist() == ["a", "a", "b", "b"]
    np.testing.assert_array_equal(dataset.data, [[1, np.nan, 3, 4]])
    assert read_matrix(path).equals(dataset.data)


def test_zeros_are_gaps_only_under_an_intensity(save, sheet):
    for text, values in (
        (wide("Protein IDs", "{}"), None),
        (
            wide("Protein IDs", "LFQ intensity {}", "MS/MS count {}"),
            "MS/MS count",
        ),
    ):
        data = read_dataset(save("m.tsv", text), sheet, group="group", values=values).data
        assert data.to_numpy().tolist() == [[1, 0, 3, 4]]


@pytest.mark.parametrize(
    "header",
    [
        "Protein IDs | LFQ intensity 1 | LFQ intensity 2",
        "PG.Genes | [2] 1.raw.PG.Quantity | [1] 2.raw.PG.Quantity",
    ],
)
def test_numbered_samples_are_not_the_sheets_rows_or_the_tools_runs(save, header):
    sheet = save("s.csv", ",mouse,group\n1,2,b\n2,1,a\n")
    dataset = read_dataset(save("m.tsv", f"{header}\nP1 | 1 | 2\n"), sheet, group="group")
    assert dataset.groups.tolist() == ["a", "b"]


def test_spectronauts_precursors_are_named_as_such(save, sheet):
    path = save("m.tsv", wide("PG.Genes | EG.PrecursorId", "{}.raw.EG.TotalQuantity"))
    assert "named by 'EG.PrecursorId'" in read_dataset(path, sheet, group="group").notes[0]


def test_fragpipes_decoys_and_contaminants_go(save, sheet):
    rows = "".join(f"{name} | 1 | 2\n" for name in ("rev_sp|P1", "sp|P2", "contam_sp|P3"))
    path = save("m.tsv", "Protein | S1 Intensity | S2 Intensity\n" + rows)
    assert read_dataset(path, sheet, group="group").data.index.tolist() == ["sp|P2"]


def test_several_unknown_kinds_of_column_need_a_choice(save, sheet):
    path = save("m.tsv", wide("gene", "{}_count", "{}_TPM"))
    with pytest.raises(InputError, match=r"'count', 'tpm'. Name one with values="):
        read_dataset(path, sheet, group="group")
    assert read_dataset(path, sheet, group="group", values="TPM").data.to_numpy().sum() == 8


def test_decoys_and_contaminants_go_and_long_names_are_cut(save, sheet):
    members = ";".join(f"P{i:05}" for i in range(12_000))
    rows = [
        f"{members} |  | ",
        "P2;CON__P3 |  | +",
        "X | + | ",
        "REV__P4;P5 |  | ",
        "P6;CON__7 |  | ",
    ]
    text = "Protein IDs | Reverse | Potential contaminant | LFQ intensity S1 | LFQ intensity S2\n"
    dataset = read_dataset(
        save("m.txt", text + "".join(f"{row} | 1 | 2\n" for row in rows)), sheet, group="group"
    )
    assert dataset.data.index.tolist() == [members[:195] + ";... (11,972 more)", "P6;CON__7"]
    assert "3 rows of m.txt (decoys and contaminants)" in " ".join(dataset.notes)


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("R.FileName,PG.ProteinGroups,PG.Qvalue,PG.Quantity", "{s},{f},0.0{v},{v}"),
        ("Run,Protein.Group,RT,PG.MaxLFQ", "{s},{f},1{v},{v}\n{s},{f},2{v},{v}"),
        ("SampleID,OlinkID,Assay,Count,NPX", "{s},OID{f},IL6,1{v},{v}"),
    ],
    ids=["Spectronaut", "DIA-NN", "Olink with one assay on two panels"],
)
def test_long_reports(save, sheet, header, row):
    fields = [
        {"s": s, "f": f"P{f}", "v": 4 * f + i + 1} for f in (0, 1) for i, s in enumerate(SAMPLES)
    ]
    path = save("m.csv", "\n".join([header, *(row.format(**x) for x in fields), ""]))
    data = read_dataset(path, sheet, group="group").data
    assert data.to_numpy().tolist() == [[1, 2, 3, 4], [5, 6, 7, 8]]


def test_olinks_long_table_loses_its_control_assays(save, sheet):
    assays = "IL6,assay", "TNF,assay", "Extension control 1,ext_ctrl"
    rows = (f"{name},{assay},1.5\n" for name in SAMPLES for assay in assays)
    path = save("m.csv", "SampleID,Assay,AssayType,NPX\n" + "".join(rows))
    assert read_dataset(path, sheet, group="group").data.index.tolist() == ["IL6", "TNF"]


def test_olinks_wide_sheet_with_no_ids_and_its_limits_above(save, sheet):
    text = "Panel,P,P\nAssay,IL6,TNF\nLOD,0.5,0.5\nS1,1,2\nS3,No Data,4\n"
    data = read_dataset(save("npx.csv", text), sheet, group="group").data
    assert data.index.tolist() == ["IL6", "TNF"]
    np.testing.assert_array_equal(data, [[1, np.nan], [2, 4]])


def test_olinks_wide_sheet_as_text_with_controls_and_a_footer(save, sheet):
    text = (
        "A study;NPX Signature\nNPX data\nPanel;P;P;P;P;P\n"
        "Assay;IL6;TNF;Inc Ctrl 1;Plate ID;QC Deviation from median\n"
        "Uniprot ID;U1;U2;-;;Inc Ctrl\nOlinkID;OID1;OID2;OID3;;\n;;;;;\n"
        + "".join(f"{name};1,5;2;3;1;0,1\n" for name in [*SAMPLES, "CONTROL", "CONTROL"])
        + ";;;;;\nLOD;0,5;0,5\nMissing Data freq.;5%;0%\nNormalization;IPC;IPC\n"
    )
    data = read_dataset(save("npx.csv", text), sheet, group="group").data
    assert data.to_dict() == {name: {"IL6": 1.5, "TNF": 2} for name in SAMPLES}
