"""``gpudiff demo``: the three analyses on the leukemia data."""

from pathlib import Path
from time import perf_counter

import click

import gpudiff
from gpudiff.cli.console import say
from gpudiff.cli.saving import RunFiles, companions
from gpudiff.errors import InputError

_ABL1_PROBES = ("1636_g_at", "39730_at", "1635_at")
_VARIABLE = 500  # A search of all the probes would take longer than the rest of the demo.


def run_demo(folder: Path) -> None:
    start = perf_counter()
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"{folder} cannot be made ({error.strerror}). Give another -o.") from None
    gene_files = RunFiles(companions(folder / "genes.tsv", []) | {"report": folder / "genes.html"})
    pair_files = RunFiles(
        companions(folder / "pairs.tsv", ["hubs"]) | {"report": folder / "pairs.html"}
    )
    module_files = RunFiles(
        companions(folder / "modules.tsv", ["members", "features"])
        | {"report": folder / "modules.html"}
    )
    data, samples = gpudiff.datasets.leukemia()
    click.echo(
        f"Acute lymphoblastic leukemia: {data.shape[0]:,} probes in {data.shape[1]} patients "
        "(Chiaretti et al. 2004).\nThe first run also compiles, so later ones are faster."
    )

    click.secho("\n1. Which genes differ in patients with the BCR/ABL fusion?", bold=True)
    genes = gpudiff.differential_expression(data, samples["bcr_abl"])
    click.echo(repr(genes))
    ranks = genes.table["feature"].tolist()
    places = ", ".join(f"{probe} is number {ranks.index(probe) + 1}" for probe in _ABL1_PROBES)
    click.echo(f"Of the probes for ABL1, half of the fusion, {places}.")

    click.secho("\n2. Which pairs are correlated differently in B and T cells?", bold=True)
    pairs = gpudiff.differential_correlation(data, samples["lineage"])
    click.echo(repr(pairs))

    click.secho(f"\n3. Which modules of the {_VARIABLE:,} most variable are rewired?", bold=True)
    variable = data.loc[data.var(axis=1).nlargest(_VARIABLE).index]
    modules = gpudiff.differential_modules(variable, samples["lineage"])
    click.echo(f"{modules!r}\n")

    with gene_files, pair_files, module_files:
        pair_files.table("hubs", pairs.hubs)
        module_files.table("members", modules.membership)
        module_files.table("features", modules.features)
        for files, result in (gene_files, genes), (pair_files, pairs), (module_files, modules):
            files.table("table", result.table)
            files.report(result)
            files.record(result)
    say(*gene_files.summary(), *pair_files.summary(), *module_files.summary())
    click.echo(
        f"Done in {perf_counter() - start:.1f} s. Open {folder / 'genes.html'} in a browser."
    )
