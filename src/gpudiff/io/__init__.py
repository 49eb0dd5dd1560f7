"""Read omics tables as their sources publish them, and write results safely."""

from gpudiff.io.dataset import Dataset, read_dataset, read_matrix
from gpudiff.io.export.writing import write_table
from gpudiff.io.feature_lists import read_gene_map, read_gmt, read_pairs

__all__ = [
    "Dataset",
    "read_dataset",
    "read_gene_map",
    "read_gmt",
    "read_matrix",
    "read_pairs",
    "write_table",
]
