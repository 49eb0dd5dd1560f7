import pytest

from gpudiff.io.name_matching import match_names


@pytest.mark.parametrize(
    ("written", "listed"),
    [
        ("X01.A", "01-A"),
        ("MCL1-DG", "MCL1.DG"),
        ("7", "007"),
        (" ctrl 1", "Ctrl 1"),
        ("/data/run/T1.bam", "T1"),
        (r"C:\data\T1_Aligned.sortedByCoord.out.bam", "T1"),
        ("GSM12_liver_1.CEL.gz", "GSM12"),
        (r"D:\runs\T1.d", "T1"),
    ],
)
def test_standard_changes_are_matched_either_way(written, listed):
    assert match_names([written, "p"], ["q", listed]).pairs == {written: listed}
    assert match_names([listed, "p"], ["q", written]).pairs == {listed: written}


def test_files_with_one_name_match_by_their_folders():
    paths = ["a/T1/accepted_hits.bam", "a/T2/accepted_hits.bam"]
    assert match_names(paths, ["T2", "T1"]).pairs == dict(zip(paths, ["T1", "T2"], strict=True))


@pytest.mark.parametrize(("a", "b"), [("S1", "S10"), ("1-11", "11-1"), ("CD4+", "CD4-"), ("", "")])
def test_different_names_are_not_matched(a, b):
    assert not match_names([a], [b]).pairs


def test_exact_matches_come_first_and_a_tie_is_reported():
    assert match_names(["a-1", "a.1"], ["a.1", "a-1"]).pairs == {"a-1": "a-1", "a.1": "a.1"}
    tie = match_names(["a.1"], ["a-1", "a 1"])
    assert (tie.pairs, tie.doubtful) == ({}, ["a.1", "a-1", "a 1"])
