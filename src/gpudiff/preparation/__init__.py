"""Filter and normalise a matrix. Raw counts need none of this: give them with ``counts=True``.

Each function takes a DataFrame, array or SciPy sparse matrix with features in rows, or an AnnData
with cells in rows. It returns a new object of the same kind, in which missing values stay missing.
"""

from gpudiff.preparation.steps import Prepared, prepare
from gpudiff.preparation.transforms import clr, cpm, filter_low, log2, quantile_normalize

__all__ = ["Prepared", "clr", "cpm", "filter_low", "log2", "prepare", "quantile_normalize"]
