"""Results in an AnnData's ``var`` and ``varm``."""

from typing import Any

import pandas as pd

from gpudiff._core.driver import long_table
from gpudiff._core.result import Result
from gpudiff.correlation import CorrelationResult
from gpudiff.errors import InputError, some_of
from gpudiff.modules import ModuleResult
from gpudiff.study.contrasts import Contrast
from gpudiff.study.sources import is_anndata


def annotate(
    adata: Any, result: Result, prefix: str = "gpudiff_", *, overwrite: bool = False
) -> None:
    """Add a result's columns to ``adata.var``, in place, joined by feature name.

    After `reference` or `by`, each numeric column goes to ``adata.varm`` instead, as a table with
    a column for each comparison: ``group``, ``subset`` or ``subset: group``.

    Parameters
    ----------
    adata : AnnData
        Features that the result lacks get NaN.
    result : ExpressionResult, CorrelationResult or ModuleResult
        For pairs, the columns count each tested feature's significant pairs, as in ``hubs``. For
        modules, they are those of ``features``.
    prefix : str
        Starts each new name.
    overwrite : bool
        Whether to replace names that `adata` already has.
    """
    if not is_anndata(adata) or not isinstance(result, Result):
        raise InputError("annotate takes an AnnData, and then the result of an analysis.")
    table = _by_feature(result)
    keys = [key for key in Contrast._fields if key in table]
    table = with_var_names(table, keys, adata)
    if keys:
        wide = table.set_index(["feature", *keys]).select_dtypes("number").unstack(keys)
        new = {f"{prefix}{name}": _titled(wide[name], adata) for name in wide.columns.unique(0)}
    else:
        plain = table.set_index("feature").reindex(adata.var_names)
        # An .h5ad file cannot store gaps in a column of text.
        new = {
            f"{prefix}{name}": x.fillna("").astype(object) if _is_text(x) else x
            for name, x in plain.items()
        }
    place = "varm" if keys else "var"
    if not overwrite and (taken := [name for name in new if name in getattr(adata, place)]):
        raise InputError(f"{place} has {some_of(taken)}. Give another prefix, or overwrite=True.")
    if keys:
        adata.varm.update(new)
    else:
        adata.var = adata.var.assign(**new)


def with_var_names(table: pd.DataFrame, keys: list[str], adata: Any) -> pd.DataFrame:
    """Name a table's features as text, and refuse names that cannot be joined to `adata`'s."""
    codes, names = pd.factorize(table["feature"], use_na_sentinel=False)
    names = pd.Index([str(name) for name in names], dtype=object)
    table = table.assign(feature=names.take(codes))
    repeated = {
        "adata": adata.var_names[adata.var_names.duplicated()],
        "the result": table["feature"][table.duplicated(["feature", *keys])],
    }
    for owner, twice in repeated.items():
        if len(twice):
            raise InputError(
                f"Feature {some_of(twice.unique())} appears twice in {owner}. "
                "Give the features distinct names before the analysis."
            )
    if not names.isin(adata.var_names).any():
        raise InputError(
            f"No names match: the result has {some_of(names, 3)}, and adata has "
            f"{some_of(adata.var_names, 3)}."
        )
    return table


def _by_feature(result: Result) -> pd.DataFrame:
    if isinstance(result, ModuleResult):
        return result.features.drop(columns="matrix", errors="ignore")
    if not isinstance(result, CorrelationResult):
        return result.table
    if contrasts := result.contrasts:
        parts = {x: _by_feature(result.part(x.group, subset=x.subset)) for x in contrasts}
        return long_table(parts)
    counts = result.hubs.groupby("feature", dropna=False).sum(numeric_only=True)
    return counts.reindex(result.tested(), fill_value=0).rename_axis("feature").reset_index()


def _titled(table: Any, adata: Any) -> Any:
    """Name the comparisons as an .h5ad file can: it would take a slash for a folder."""
    keys = (key if isinstance(key, tuple) else (key,) for key in table.columns)
    titles = [": ".join(map(str, key)).replace("/", "_") for key in keys]
    return table.set_axis(titles, axis=1).reindex(adata.var_names)


def _is_text(column: "pd.Series[Any]") -> bool:
    return column.dtype.kind == "O" and not isinstance(column.dtype, pd.CategoricalDtype)
