import pytest

from gpudiff import InputError
from gpudiff.io import read_gene_map, read_gmt, read_pairs


def test_gmt_padded_by_a_spreadsheet(save):
    path = save("s.gmt", "\ufeffONE | url | A | B | A\r\n\r\nTWO |  | NA |  | \r\n")
    assert read_gmt(path) == {"ONE": ["A", "B"], "TWO": ["NA"]}


@pytest.mark.parametrize(
    ("text", "message"), [("ONE,url,A\n", "line 1.*tabs"), ("X | - | A\nX | - | B\n", "repeated")]
)
def test_bad_gmt(save, text, message):
    with pytest.raises(InputError, match=message):
        read_gmt(save("s.gmt", text))


@pytest.mark.parametrize(
    "text",
    [
        "007 | A /// B\np2 | ---\np3 | C\n",
        "probe,gene\n007,A\n007,B\np2,NA\np3,C\n",
        "#ID = the probe\nID | Title | Gene Symbol\n007 | x | A /// B\np2 | y | \np3 | z | C\n",
        "ID | GENE | GENE_NAME | GENE_SYMBOL\n007 | 1 | a | A /// B\np3 | 3 | c | C\n",
        "ID | gene_assignment\n007 | N1 // A // a /// N2 // A /// N3 // B\np3 | N // C\n",
        '^PLATFORM = GPL1\n!platform_table_begin\nID | GENE_SYMBOL | NAME\n007 | A /// B | "5\n'
        "p2\np3 | C | c\n!platform_table_end\n^SAMPLE = GSM1\n",
    ],
    ids=["no header", "long form", "GEO platform", "Agilent", "Affymetrix", "SOFT"],
)
def test_gene_map(save, text):
    genes = read_gene_map(save("map.txt", text))
    assert list(genes.items()) == [("007", "A"), ("007", "B"), ("p3", "C")]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("A | B\n", [("A", "B")]),
        ("miRNA,target,score\nA,B,1\n\nNA, B,2\n", [("A", "B"), ("NA", "B")]),
        ("feature\n1,3-diol\n", ["1,3-diol"]),
        ("A\nB\n", ["A", "B"]),
    ],
)
def test_pairs_with_or_without_a_header(save, text, expected):
    assert read_pairs(save("pairs.txt", text), ["A", "B", "NA", "1,3-diol"]) == expected


def test_pair_that_lacks_its_partner(save):
    with pytest.raises(InputError, match="at 'B'"):
        read_pairs(save("pairs.txt", "A | B\nB\n"), ["A", "B"])
