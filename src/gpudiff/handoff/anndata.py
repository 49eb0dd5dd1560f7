"""Results in an AnnData, for scanpy."""

from typing import Any

import pandas as pd

from gpudiff.correlation import CorrelationResult
from gpudiff.errors import InputError, some_of
from gpudiff.expression import ExpressionResult
from gpudiff.study.sources import is_anndata


def annotate(
    adata: Any,
    result: ExpressionResult | CorrelationResult,
    prefix: str = "gpudiff_",
    *,
    overwrite: bool = False,
) -> None:
    """Add a result's columns to ``adata.var``, in place, joined by feature name.

    Parameters
    ----------
    adata : AnnData
        Features that the result lacks get NaN.
    result : ExpressionResult or CorrelationResult
        For pairs, the columns count each tested feature's significant pairs, as in ``hubs``.
    prefix : str
        Starts each new column's name.
    overwrite : bool
        Whether to replace columns that ``var`` already has.
    """
    if not is_anndata(adata) or not isinstance(result, ExpressionResult | CorrelationResult):
        raise InputError("annotate takes an AnnData, and then the result of an analysis.")
    features = result.table["feature"] if isinstance(result, ExpressionResult) else result.tested()
    names = pd.Index([str(name) for name in features])
    for owner, index in ("adata", adata.var_names), ("the result", names):
        if not index.is_unique:
            raise InputError(
                f"Feature {some_of(index[index.duplicated()].unique())} appears twice in {owner}. "
                "Give the features distinct names before the analysis."
            )
    if not names.isin(adata.var_names).any():
        raise InputError(
            f"No names match: the result has {some_of(names, 3)}, and adata has "
            f"{some_of(adata.var_names, 3)}."
        )
    if isinstance(result, ExpressionResult):
        table = result.table.drop(columns="feature")
    else:
        counts = result.hubs.set_index("feature").drop(columns="matrix", errors="ignore")
        table = counts.reindex(features, fill_value=0)
    new = table.set_axis(names).reindex(adata.var_names).add_prefix(prefix)
    if not overwrite and len(taken := new.columns.intersection(adata.var.columns)):
        raise InputError(f"var has {some_of(taken)}. Give another prefix, or overwrite=True.")
    # An .h5ad file cannot store gaps in a column of text.
    columns = {
        str(name): x.fillna("").astype(object) if x.dtype.kind == "O" else x
        for name, x in new.items()
    }
    adata.var = adata.var.assign(**columns)
