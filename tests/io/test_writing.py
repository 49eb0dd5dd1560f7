import errno
import tempfile
import zipfile

import numpy as np
import pandas as pd
import pytest

from gpudiff import InputError
from gpudiff.io import write_table
from gpudiff.io.export import workbook
from gpudiff.io.export.atomic import Outputs

NAMES = ["NA", "007", "β", 'a,"b"\tc', "-1.5", "=SUM(A1)", "+x", "-x", "@x", "{=A1}"]
TABLE = pd.DataFrame({"feature": NAMES, "score": [np.nan, np.inf, *np.arange(8) / -3], "n": 3})


@pytest.mark.parametrize("name", ["t.tsv", "t.CSV", "t.tsv.gz"])
def test_text_marks_formulas_and_changes_nothing_else(tmp_path, name):
    notes = write_table([TABLE[:0], TABLE[:3], TABLE[3:]], tmp_path / name)
    back = pd.read_csv(
        tmp_path / name,
        sep="\t" if "tsv" in name else ",",
        keep_default_na=False,
        na_values=[""],
        float_precision="round_trip",
    )
    expected = [*NAMES[:5], "'=SUM(A1)", "'+x", "'-x", "'@x", "{=A1}"]
    pd.testing.assert_frame_equal(back, TABLE.assign(feature=expected))
    assert "'=SUM(A1)'" in notes[0]


def test_plain_names_are_not_quoted(tmp_path):
    assert write_table(TABLE[:2], tmp_path / "t.tsv") == []
    assert (tmp_path / "t.tsv").read_text() == "feature\tscore\tn\nNA\t\t3\n007\tinf\t3\n"


def test_parquet_is_exact(tmp_path):
    write_table([TABLE[:0], TABLE], tmp_path / "t.parquet")
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "t.parquet"), TABLE)


@pytest.mark.filterwarnings("ignore:The default load_merged_cells")
def test_excel_holds_text_and_no_formula(tmp_path):
    write_table(TABLE, path := tmp_path / "t.xlsx")
    back = pd.read_excel(path, engine="calamine", keep_default_na=False, na_values=[""])
    assert back["feature"].tolist() == NAMES
    np.testing.assert_allclose(back["score"].astype(float), TABLE["score"], rtol=1e-15)
    assert b"<f" not in zipfile.ZipFile(path).read("xl/worksheets/sheet1.xml")


@pytest.mark.parametrize(
    "values",
    [np.zeros((workbook.EXCEL_ROWS + 1, 1)), np.zeros((1, 16_385)), [["x"], ["x" * 32_768]]],
    ids=["rows", "columns", "characters"],
)
def test_table_too_large_for_excel_is_refused_and_leaves_nothing(tmp_path, monkeypatch, values):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with pytest.raises(InputError, match=r"Excel holds|too long for Excel"):
        write_table(pd.DataFrame(values), tmp_path / "t.xlsx")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["t.tsv", "t.parquet", "t.xlsx"])
@pytest.mark.parametrize("fault", [KeyboardInterrupt(), OSError(errno.ENOSPC, "full")])
def test_failure_leaves_the_old_file_whole(save, name, fault):
    def parts():
        yield TABLE
        raise fault

    path = save(name, "old")
    with pytest.raises((KeyboardInterrupt, InputError)):
        write_table(parts(), path)
    assert [(file, file.read_text()) for file in path.parent.iterdir()] == [(path, "old")]


def test_rewriting_keeps_a_files_permissions_and_links(save, tmp_path):
    (target := save("private.tsv", "old")).chmod(0o600)
    (link := tmp_path / "link.tsv").symlink_to(target)
    write_table(TABLE, link)
    assert link.is_symlink()
    assert target.read_text().startswith("feature")
    assert target.stat().st_mode & 0o777 == 0o600


def test_outputs_are_checked_at_once(save, tmp_path):
    matrix = save("m.tsv", "data")
    (link := tmp_path / "link.tsv").symlink_to(matrix)
    for paths, message in [
        ([link], "is an input"),
        ([tmp_path / "no" / "t.tsv"], "does not exist"),
        ([tmp_path], "not a file"),
        ([tmp_path / "t.tsv"] * 2, "two outputs"),
    ]:
        with pytest.raises(InputError, match=message):
            Outputs(paths, [matrix])
    with pytest.raises(InputError, match=r"must end in one of \.tsv"):
        write_table(TABLE, tmp_path / "t.pdf")
