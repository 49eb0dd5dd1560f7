"""Read lists of names: gene sets, a map from probes to genes, and pairs to test."""

from collections.abc import Collection
from os import PathLike
from pathlib import Path

import pandas as pd

from gpudiff.errors import InputError, some_of
from gpudiff.io.formats import read_sheet
from gpudiff.io.parsing import streams
from gpudiff.io.parsing.declared import headers
from gpudiff.io.parsing.fields import MISSING_LABELS, SAMPLE_SIZE
from gpudiff.io.parsing.text_layout import find_delimiter, split

# Likeliest first: Agilent's GENE is a number, and its GENE_NAME a description.
_GENE_COLUMNS = headers(
    "(gene|hugo|hgnc|mgi)? ?symbols?", "gene assignment", "(external )?gene ?name", "gene"
)


def read_gmt(path: str | PathLike[str]) -> dict[str, list[str]]:
    """Read gene sets from a GMT file.

    Parameters
    ----------
    path : path
        One set a line: its name, a description and its genes, separated by tabs.

    Returns
    -------
    dict
        Each set's genes, by the set's name.
    """
    path = Path(path)
    sets: dict[str, list[str]] = {}
    for number, line in enumerate(streams.lines(path), 1):
        name, *rest = (field.strip('\ufeff\r\n "') for field in line.split("\t"))
        if not any(rest) and (not name or name.startswith("#")):
            continue
        if len(rest) < 2:
            raise InputError(
                f"{path}, line {number}: a GMT line holds a name, a description and genes, "
                "separated by tabs."
            )
        if name in sets:
            raise InputError(f"{path}, line {number}: the set {name!r} is repeated. Rename it.")
        sets[name] = list(dict.fromkeys(filter(None, rest[1:])))
    if not sets:
        raise InputError(f"{path} holds no gene sets. Download or save it again.")
    return sets


def read_gene_map(path: str | PathLike[str]) -> "pd.Series[str]":
    """Read a map from features, such as probes, to genes.

    Parameters
    ----------
    path : path
        A table with features in its first column. Genes are in the column headed "Gene Symbol"
        or the like, or else in the second. ``A /// B`` names two genes, as in GEO's platforms.

    Returns
    -------
    Series
        Genes, indexed by feature. A feature with several genes is repeated.
    """
    table = read_sheet(Path(path))
    if len(table.names) < 2:
        raise InputError(f"{path} needs two columns: the feature, then its gene.")
    titles = list(enumerate(table.names))[1:]
    headed = [i for kind in _GENE_COLUMNS for i, name in titles if kind.fullmatch(name.strip())]
    if not headed and len(table.names) > 2:
        raise InputError(f"{path} has {len(table.names)} columns. Head the genes' one 'symbol'.")
    # An unfamiliar first line may be data. If it is a header, it maps a name that no feature has.
    features, fields = (
        ([] if headed else [table.names[column]]) + table.text(column)
        for column in (0, headed[0] if headed else 1)
    )
    pairs = [
        (feature, gene)
        for feature, field in zip(features, fields, strict=True)
        for gene in dict.fromkeys(map(_symbol, field.split("///")))
        if gene not in MISSING_LABELS and gene != "---"
    ]
    return pd.Series([gene for _, gene in pairs], [name for name, _ in pairs], str, "gene")


def _symbol(entry: str) -> str:
    """Affymetrix's gene_assignment has entries like ``NM_000546 // TP53 // tumor protein``."""
    return entry.split(" // ")[:2][-1].strip()


def read_pairs(
    path: str | PathLike[str], features: Collection[str]
) -> list[tuple[str, str]] | list[str]:
    """Read the pairs to test, in the form that ``differential_correlation(pairs=...)`` takes.

    Parameters
    ----------
    path : path
        A TSV or CSV file whose first two columns name the pairs, or one column of features, each
        to be tested against all.
    features : collection of str
        The features of the matrices. A first line that names none of them is a header.

    Returns
    -------
    list of (str, str), or list of str
    """
    known = set(features)
    lines = [line.strip("\ufeff\r\n") for line in streams.lines(Path(path))]
    lines = [line for line in lines if line.strip(" \t,;")]
    # Names such as "1,3-diaminopropane" hold commas, so look for whole lines first.
    delimiter = "\t" if known.intersection(lines) else find_delimiter(lines[:SAMPLE_SIZE])
    rows = [
        [name if name in known else name.strip() for name in split(line, delimiter)[:2] if name]
        for line in lines
    ]
    if rows and not known.intersection(rows[0]):
        del rows[0]
    if not rows:
        raise InputError(f"{path} names no features. List one pair, or one feature, a line.")
    for row in rows:
        if len(row) != len(rows[0]):
            raise InputError(f"{path}, at {some_of(row)}: put two names on every line, or one.")
    return [row[0] for row in rows] if len(rows[0]) == 1 else [(a, b) for a, b in rows]
