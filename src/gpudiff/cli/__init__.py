"""The ``gpudiff`` command. Each command imports its work late, so that ``--help`` is instant."""

from pathlib import Path
from typing import Any

import click

from gpudiff import __version__
from gpudiff.cli import options
from gpudiff.cli.console import Commands
from gpudiff.cli.options.correlation import OPTIONS as CORRELATION_OPTIONS
from gpudiff.cli.options.expression import OPTIONS as EXPRESSION_OPTIONS
from gpudiff.cli.options.modules import OPTIONS as MODULE_OPTIONS


@click.group(
    cls=Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100}
)
@click.version_option(__version__, prog_name="gpudiff")
def main() -> None:
    """Find features whose distribution, and pairs and modules whose correlation, differ.

    Start with: gpudiff demo
    """


@main.command("demo", short_help="Run the analyses on example data.")
@click.option(
    "-o",
    "--output",
    "folder",
    type=click.Path(path_type=Path),
    default="gpudiff-demo",
    metavar="DIR",
    help="The folder for the tables and reports.  [default: gpudiff-demo]",
)
def demo_command(folder: Path) -> None:
    """Run the three analyses on the leukemia data that comes with gpudiff."""
    from gpudiff.cli.demo import run_demo

    run_demo(folder)


@main.command("expression", cls=options.SectionedCommand)
@click.argument("matrix", type=options.PATH)
@options.with_options(EXPRESSION_OPTIONS)
def expression_command(**given: Any) -> None:
    """Find features whose distribution differs between groups.

    MATRIX is TSV or CSV (plain or compressed), Excel, Parquet, GCT, .h5ad or a 10x folder.

    \b
    gpudiff expression matrix.tsv --samples sheet.tsv --group status -o genes.tsv
    """
    from gpudiff.cli.expression import run_expression

    run_expression(options.by_section(given, EXPRESSION_OPTIONS))


@main.command(
    "correlation", cls=options.SectionedCommand, short_help="Find pairs whose correlation differs."
)
@click.argument("matrix", type=options.PATH)
@click.argument("other", type=options.PATH, required=False)
@options.with_options(CORRELATION_OPTIONS)
def correlation_command(**given: Any) -> None:
    """Find pairs of features whose correlation differs between groups.

    MATRIX is TSV or CSV (plain or compressed), Excel, Parquet, GCT, .h5ad or a 10x folder.
    With OTHER, a second matrix on the same samples, the pairs are MATRIX x OTHER.

    \b
    gpudiff correlation matrix.tsv --samples sheet.tsv --group status -o pairs.tsv
    """
    from gpudiff.cli.correlation import run_correlation

    run_correlation(options.by_section(given, CORRELATION_OPTIONS))


@main.command(
    "modules", cls=options.SectionedCommand, short_help="Find modules and sets that are rewired."
)
@click.argument("matrix", type=options.PATH)
@click.argument("other", type=options.PATH, required=False)
@options.with_options(MODULE_OPTIONS)
def modules_command(**given: Any) -> None:
    """Find the modules, gene sets and features whose correlations differ between groups.

    MATRIX is as for the other commands. With OTHER, a second matrix on the same samples, only
    correlations between the two count.

    \b
    gpudiff modules matrix.tsv --samples sheet.tsv --group status -o modules.tsv
    gpudiff modules matrix.tsv --samples sheet.tsv --group status --sets hallmark.gmt -o sets.tsv
    """
    from gpudiff.cli.modules import run_modules

    run_modules(options.by_section(given, MODULE_OPTIONS))


@main.command()
def info() -> None:
    """Show the versions and devices that gpudiff finds."""
    from gpudiff.cli.diagnosis import describe

    lines = describe()
    width = max(len(name) for name, _ in lines)
    for name, value in lines:
        click.echo(f"{name:<{width}}  {value}")
