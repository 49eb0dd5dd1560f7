"""A result in the form that scanpy's ``rank_genes_groups`` leaves."""

import math
from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd

from gpudiff.backends import Backend
from gpudiff.errors import InputError, some_of
from gpudiff.expression import ExpressionResult
from gpudiff.handoff.anndata import with_var_names
from gpudiff.preparation.depth.recognition import Glimpse
from gpudiff.study.design import REST
from gpudiff.study.normalisation import unlogged
from gpudiff.study.sources import is_anndata

_PSEUDOCOUNT = 1e-9  # scanpy's own, which keeps a fold change from 0 finite.
_SWAPPED = {f"{x}_{side}": f"{x}_{3 - side}" for x in ("mean", "detected") for side in (1, 2)}


def to_scanpy(
    adata: Any,
    result: ExpressionResult,
    key: str = "rank_genes_groups",
    *,
    subset: Hashable = None,
    groupby: str | None = None,
    overwrite: bool = False,
) -> None:
    """Store a result in ``adata.uns[key]``, as ``sc.tl.rank_genes_groups`` would.

    ``sc.get.rank_genes_groups_df`` and the ``sc.pl.rank_genes_groups_*`` plots then take it. Their
    groups are the tested groups or, after `by` with two groups, the subsets.

    Parameters
    ----------
    adata : AnnData
        Its genes are the ones listed. One that was not tested has a score of 0, and no p-value.
    result : ExpressionResult
        Of two groups, or of a run with `reference`.
    key : str
        The name in ``uns``, which scanpy's functions take as ``key``.
    subset : optional
        After `by`, store only this level.
    groupby : str, optional
        The ``obs`` column that holds scanpy's groups. By default, the one that the analysis used.
    overwrite : bool
        Whether to replace what ``uns[key]`` holds.

    Notes
    -----
    ``scores`` is the normal deviate of the p-value, with the sign of ``mean_difference``, so the
    genes that rose most surely come first. ``pvals_adj`` is ``qvalue``. ``logfoldchanges`` is
    scanpy's: the log2 ratio of the groups' means, once any log is undone.
    """
    if not is_anndata(adata) or not isinstance(result, ExpressionResult):
        raise InputError("to_scanpy takes an AnnData, and then differential_expression's result.")
    if key in adata.uns and not overwrite:
        raise InputError(f"uns has {key!r}. Give another key, or overwrite=True.")
    table, variable, reference = _by_scanpy_group(result, subset)
    groupby = groupby or result.record["variables"].get(variable)
    if groupby not in adata.obs:
        raise InputError(
            f"Set groupby to the obs column that holds {some_of(table['group'].unique())}. "
            f"The columns are: {some_of(adata.obs.columns, 20)}."
        )
    table = with_var_names(table, ["group"], adata)
    log = _log_of_base(result, adata)
    genes = {
        str(group): _ranked(rows.set_index("feature").reindex(adata.var_names), log)
        for group, rows in table.groupby("group", observed=True)
    }
    parameters = {
        "groupby": groupby,
        "reference": reference,
        "method": f"gpudiff {result.record['arguments']['statistic']}",
        "use_raw": False,
        "layer": result.record["arguments"]["layer"],
        "corr_method": "benjamini-hochberg",
    }
    stored: dict[str, Any] = {"params": parameters}
    for column in "names", "scores", "logfoldchanges", "pvals", "pvals_adj":
        arrays = [rows[column].to_numpy() for rows in genes.values()]
        stored[column] = np.rec.fromarrays(arrays, [(name, arrays[0].dtype) for name in genes])
    for column in "pts", "pts_rest":
        stored[column] = pd.DataFrame(
            {name: rows[column].sort_index() for name, rows in genes.items()}
        )
        stored[column].index = adata.var_names
    adata.uns[key] = stored


def _by_scanpy_group(result: ExpressionResult, subset: Hashable) -> tuple[pd.DataFrame, str, str]:
    """Return the table with a ``group`` column, the argument behind that, and the reference."""
    table, arguments = result.table, result.record["arguments"]
    names, reference = arguments["compare"], arguments["reference"]
    if arguments["trend"] or (reference is None and len(names) > 2):
        raise InputError(
            "scanpy lists each group against a reference. Compare two groups, or run with "
            "reference set to a group or to 'rest'."
        )
    if table["pvalue"].isna().all():
        raise InputError("scanpy ranks genes by their p-values, and this result has none.")
    levels = [str(level) for level in table["subset"].unique()] if "subset" in table else []
    if subset is not None:
        if str(subset) not in levels:
            known = f"are {some_of(levels)}" if levels else "need by"
            raise InputError(f"There is no subset {subset!r}: the subsets {known}.")
        table = table[table["subset"].map(str) == str(subset)]
    elif levels:
        if len(names) > 2 or reference == REST:
            raise InputError(f"scanpy takes one subset's groups. Set subset to {some_of(levels)}.")
        return table.assign(group=table["subset"]), "by", names[0]
    if reference is not None:
        return table, "groups", reference
    mirrored = table.rename(columns=_SWAPPED).assign(mean_difference=-table["mean_difference"])
    both = [mirrored.assign(group=names[0]), table.assign(group=names[1])]
    return pd.concat(both, ignore_index=True), "groups", REST


def _ranked(rows: pd.DataFrame, log: float) -> pd.DataFrame:
    """Put one group's genes in scanpy's columns and order. The index keeps their place in var."""
    from scipy.special import ndtri

    signs = np.where(rows["mean_difference"] < 0, -1, 1)
    scores = np.nan_to_num(-signs * ndtri(rows["pvalue"].to_numpy() / 2))
    with np.errstate(all="ignore"):
        before, after = (unlogged(rows[x].to_numpy(), log) for x in ("mean_1", "mean_2"))
        changes = np.log2((after + _PSEUDOCOUNT) / (before + _PSEUDOCOUNT))
    columns = {
        "pvals": "pvalue",
        "pvals_adj": "qvalue",
        "pts": "detected_2",
        "pts_rest": "detected_1",
    }
    ranked = pd.DataFrame(
        {"names": rows.index.to_numpy(object), "scores": scores, "logfoldchanges": changes}
        | {new: rows[old].to_numpy() for new, old in columns.items()}
    )
    return ranked.take(np.lexsort((-signs * rows["score"].fillna(0), -scores)))


def _log_of_base(result: ExpressionResult, adata: Any) -> float:
    """The natural log of the base of the tested values' log(1 + x), or 0 if they had none."""
    for family in result._families.values():
        if family.study.matrix.normalisation is not None:
            return family.study.matrix.normalisation.log_out
    matrix, backend = result._study.matrix, Backend.on_host()
    if matrix.normalisation is not None:
        return matrix.normalisation.log_out
    with backend.activate():
        encoding = Glimpse.of(matrix, result._study.design, backend).encoding
    base = adata.uns.get("log1p", {}).get("base") or math.e
    return math.log(base) if encoding is None else encoding[0]
