"""One offline HTML page that says what was compared and what was found."""

from os import PathLike
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from gpudiff._core.notes import worded
from gpudiff.correlation import CorrelationResult
from gpudiff.errors import InputError, counted
from gpudiff.expression import ExpressionResult
from gpudiff.gene_sets import Enrichment, GeneSets, enrich
from gpudiff.io.export.atomic import Outputs
from gpudiff.plots.names import shorten
from gpudiff.report import distributions, pairs
from gpudiff.report.tables import PageTable, page_table

__all__ = ["render", "write_report"]

_TEMPLATES = Environment(
    loader=PackageLoader(__name__),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
_TEMPLATES.filters |= {
    "counted": counted,
    "number": "{:,}".format,
    "correlation": "{:z.2f}".format,
    "rounded": "{:.2g}".format,
    "short": lambda name: shorten(name, 60),
}


def render(
    result: ExpressionResult | CorrelationResult, gene_sets: Enrichment | GeneSets | None = None
) -> str:
    """Return a result's report as HTML. The page is under 5 MB and loads nothing from elsewhere.

    Parameters
    ----------
    result : ExpressionResult or CorrelationResult
    gene_sets : Enrichment, mapping or path, optional
        Adds a section on gene sets: the result of `gpudiff.gene_sets.enrich`, or sets to give it.
    """
    if not isinstance(result, ExpressionResult | CorrelationResult):
        raise InputError(f"A report needs the result of an analysis, not {type(result).__name__}.")
    if gene_sets is not None and not isinstance(gene_sets, Enrichment):
        gene_sets = enrich(result, gene_sets)
    if isinstance(result, ExpressionResult):
        template, content = "distributions.html", distributions.content(result)
    else:
        template, content = "pairs.html", pairs.content(result)
    return _TEMPLATES.get_template(template).render(
        result=result,
        record=result.record,
        notes=[text for note in result.notes if (text := worded(note, "page"))],
        arguments=result.record["arguments"],
        fdr=f"{100 * result.alpha:g}%",
        enrichment=gene_sets,
        gene_set_table=gene_sets and _gene_set_table(gene_sets, result.alpha),
        **content,
    )


def write_report(
    result: ExpressionResult | CorrelationResult,
    path: str | PathLike[str],
    gene_sets: Enrichment | GeneSets | None = None,
) -> None:
    """Write a result's report. An old file stays whole if writing fails.

    Parameters
    ----------
    result : ExpressionResult or CorrelationResult
    path : path
    gene_sets : Enrichment, mapping or path, optional
        As for `render`.
    """
    path = Path(path)
    inputs = [Path(gene_sets)] if isinstance(gene_sets, str | PathLike) else []
    with Outputs([path], inputs) as outputs:
        page = render(result, gene_sets)
        with outputs.stage(path) as draft:
            draft.write_text(page, "utf-8")


def _gene_set_table(enrichment: Enrichment, alpha: float) -> PageTable:
    # Spaces let a browser wrap the lists between genes.
    genes = enrichment.table["genes"].str.replace(";", "; ")
    return page_table(enrichment.table.assign(genes=genes), alpha, 500_000)
