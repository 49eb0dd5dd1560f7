"""Put a page together from its template, its scripts and its compressed data."""

from functools import cache
from importlib.resources import files
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from plotly.offline import get_plotlyjs  # type: ignore[import-untyped]

from gpudiff._core.result import Result
from gpudiff.errors import counted
from gpudiff.gene_sets import Enrichment
from gpudiff.plots import style
from gpudiff.plots.names import shorten
from gpudiff.plots.parts import where
from gpudiff.report.comparison import Comparison
from gpudiff.report.notes import listed_notes
from gpudiff.report.overview import Content, leaders
from gpudiff.report.packing import compress, pack
from gpudiff.report.sources import Sources
from gpudiff.report.tables import PageTable, page_table

_SHARED_SCRIPTS = "unpacking", "text", "search", "table", "saving", "charts", "volcano", "values"
_NAME_LETTERS = 60

_TEMPLATES = Environment(
    loader=PackageLoader(__package__),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters |= {
    "counted": counted,
    "number": "{:,.0f}".format,
    "correlation": "{:z.2f}".format,
    "rounded": "{:.2g}".format,
    "short": lambda name: shorten(name, _NAME_LETTERS),
    "where": lambda row, result: where(result, row, _NAME_LETTERS),
}


def assemble(
    result: Result, content: Content, enrichment: Enrichment | None, sources: Sources
) -> str:
    """Return the page's HTML."""
    comparison, tables = Comparison(result), dict(content.tables)
    # With no calls, the overlap has nothing to rank by.
    if enrichment is not None and (
        enrichment.test == "scores" or enrichment.table["overlap"].any()
    ):
        tables["gene_sets"] = _gene_set_table(enrichment, result.alpha)
    data: dict[str, Any] = content.data | {
        "tables": {name: table.data() for name, table in tables.items() if len(table.frame)},
        "alpha": result.alpha,
        "groupColumn": comparison.column("groups"),
        "colours": {"called": style.VERMILION, "other": style.GREY, "ink": style.INK},
    }
    scripts = files(__package__) / "scripts"
    names = *_SHARED_SCRIPTS, content.name, "start"
    return _TEMPLATES.get_template(f"{content.name}.html").render(
        result=result,
        record=result.record,
        arguments=result.record["arguments"],
        comparison=comparison,
        sources=sources,
        notes=listed_notes(result),
        fdr=f"{100 * result.alpha:g}%",
        enrichment=enrichment,
        leaders=leaders,
        tables=tables,
        packed=pack(data),
        plotly=_plotly(),
        script=Markup("\n".join((scripts / f"{name}.js").read_text("utf-8") for name in names)),
        **content.variables,
    )


@cache
def _plotly() -> str:
    return compress(get_plotlyjs().encode())


def _gene_set_table(enrichment: Enrichment, alpha: float) -> PageTable:
    # Spaces let a browser wrap the lists between genes.
    lists = enrichment.table.filter(["genes", "leading_genes"]).items()
    table = enrichment.table.assign(**{str(name): x.str.replace(";", "; ") for name, x in lists})
    hidden = ["genes", "fold_enrichment"] if enrichment.test == "scores" else []
    return page_table("gene set", table, alpha, hidden=hidden)
