"""Formats that gpudiff does not read, and how to get a table out of each."""

from pathlib import Path

from gpudiff.errors import InputError
from gpudiff.io.parsing import streams

_FROM_R = (
    "and export the matrix with write.csv(x, 'matrix.csv'): for a SummarizedExperiment that is "
    "assay(x), and for an ExpressionSet exprs(x). Save single cells as .h5ad, with anndataR or "
    "zellkonverter."
)
_ADVICE = {
    ".rds": f"an R data file. Read it in R with readRDS, {_FROM_R}",
    ".rda .rdata": f"an R data file. Read it in R with load, {_FROM_R}",
    ".h5seurat": "a Seurat file. Convert it to .h5ad with SeuratDisk's Convert.",
    ".loom": "a Loom file. Convert it with anndata.io.read_loom(...).write_h5ad(...).",
    ".gctx": "a GCTX file. Convert it to .gct with cmapPy's gctx2gct.",
    ".biom": "a BIOM file. Export it with: biom convert -i FILE -o table.tsv --to-tsv",
    ".qza .qzv": "a QIIME 2 archive. Unpack it with 'qiime tools export', and then run "
    "'biom convert --to-tsv'.",
    ".tar .tgz": "an archive of several files. Unpack it, and name the matrix or its 10x folder.",
    ".cel .idat .fastq .fq .bam .cram .mzml .mzxml .wiff": "one sample's raw data. Name the table "
    "of all the samples that your pipeline makes from such files.",
    ".feather .arrow .npy .npz .pkl .pickle .mat .sav .dta .sas7bdat": "in a binary format that "
    "gpudiff does not read. Save it as Parquet or CSV, with the names of its rows and columns.",
}


def refuse(path: Path) -> None:
    for extensions, advice in _ADVICE.items():
        if streams.extension(path) in extensions.split() and path.is_file():
            raise InputError(f"{path} is {advice}")
