"""One offline HTML page on which to explore what was compared and what was found."""

import warnings
from dataclasses import replace
from os import PathLike
from pathlib import Path

import pandas as pd

from gpudiff.correlation import CorrelationResult
from gpudiff.errors import InputError
from gpudiff.expression import ExpressionResult
from gpudiff.gene_sets import Enrichment, GeneSets, enrich
from gpudiff.io.export.atomic import Outputs
from gpudiff.modules import ModuleResult
from gpudiff.report import correlation, expression, modules
from gpudiff.report.page import assemble
from gpudiff.report.sources import Files, Sources

__all__ = ["render", "write_report"]

Reported = ExpressionResult | CorrelationResult | ModuleResult


def render(
    result: Reported,
    gene_sets: Enrichment | GeneSets | None = None,
    *,
    stability: pd.DataFrame | None = None,
    removed: pd.DataFrame | list[pd.DataFrame] | None = None,
    files: Files | None = None,
) -> str:
    """Return a result's report as HTML. The page loads nothing from elsewhere.

    Parameters
    ----------
    result : ExpressionResult, CorrelationResult or ModuleResult
    gene_sets : Enrichment, mapping or path, optional
        Adds a section on gene sets: the result of `gpudiff.gene_sets.enrich`, or sets to give it.
    stability : DataFrame, optional
        What the result's ``stability`` returned. It adds a column and a finding.
    removed : DataFrame or list of them, optional
        The ``feature`` and ``reason`` of what preparation removed, so that a search can say why.
    files : dict, optional
        The files to name, without their folders: ``"matrix"``, ``"other"`` and ``"samples"`` that
        were read, and ``"table"`` and ``"significant_pairs"`` that hold what the page leaves off.
    """
    if not isinstance(result, Reported):
        raise InputError(f"A report needs the result of an analysis, not {type(result).__name__}.")
    sources = Sources.checked(files, removed, stability)
    if stability is not None and not isinstance(result, ExpressionResult):
        raise InputError("stability applies to the result of differential_expression only.")
    try:
        result._checked_study()
    except InputError as error:
        warnings.warn(f"The report cannot plot single rows. {error}", stacklevel=2)
        sources = replace(sources, has_values=False)
    if gene_sets is not None and not isinstance(gene_sets, Enrichment):
        gene_sets = enrich(result, gene_sets)
    if isinstance(result, ExpressionResult):
        content = expression.content(result, sources)
    elif isinstance(result, CorrelationResult):
        content = correlation.content(result, sources)
    else:
        content = modules.content(result, sources)
    return assemble(result.distinct, content, gene_sets, sources)


def write_report(
    result: Reported,
    path: str | PathLike[str],
    gene_sets: Enrichment | GeneSets | None = None,
    *,
    stability: pd.DataFrame | None = None,
    removed: pd.DataFrame | list[pd.DataFrame] | None = None,
    files: Files | None = None,
) -> None:
    """Write a result's report. An old file stays whole if writing fails.

    The other arguments are those of `render`.

    Parameters
    ----------
    result : ExpressionResult, CorrelationResult or ModuleResult
    path : path
    """
    path = Path(path)
    inputs = [Path(gene_sets)] if isinstance(gene_sets, str | PathLike) else []
    with Outputs([path], inputs) as outputs:
        page = render(result, gene_sets, stability=stability, removed=removed, files=files)
        with outputs.stage(path) as draft:
            draft.write_text(page, "utf-8")
