"""The options that every analysis takes, around its own."""

from collections.abc import Sequence

import click

from gpudiff.cli.options import Option, count_or, files, option, preparation


def sections(
    method: list[Option], output: list[Option], design: Sequence[Option] = ()
) -> list[Option]:
    by_title = {
        "Files": files.OPTIONS,
        "Design": [
            option("--compare GROUP", "A group to use. Repeat it, reference first.", multiple=True),
            option(
                "--reference GROUP", "Test every other group against this one, or against rest."
            ),
            option("--by COLUMN", "Run within each level of this column, such as a cell type."),
            *design,
            option("--strata COLUMN", "Permute labels only within these batches or patients."),
            option("--unit COLUMN", "Permute labels between whole units, such as cells' donors."),
            option("--independent", "For .h5ad and 10x: the rows are independent samples."),
            option(
                "--covariates --covariate COLUMN",
                "A variable to regress out. Repeatable.",
                multiple=True,
            ),
            option("--counts", "The values are raw counts: allow for sequencing depth."),
            option("--layer NAME", "The AnnData layer to analyse.  [default: X]"),
        ],
        "Preparation": preparation.OPTIONS,
        "Method": [
            *method,
            option(
                "--check-depth/--no-check-depth", "Allow for unequal depth, or stop.  [default]"
            ),
            option("--permutations N", "A count, or auto.  [default: auto]", type=count_or("auto")),
            option("--alpha X", "The false discovery rate.  [default: 0.05]", type=float),
            option("--seed rng N", "The seed.  [default: 0]", type=click.IntRange(0)),
        ],
        "Output": [
            option("-o --output FILE", "The table: .tsv, .csv, .parquet or .xlsx.", required=True),
            option("--report FILE", "An HTML report."),
            option("--gene-sets GMT", "Test these gene sets against the result."),
            option("--gene-map FILE", "A table from features to the gene sets' names."),
            *output,
        ],
        "Running": [
            option("--device NAME", "auto, cpu, cuda or cuda:1.  [default: auto]"),
            option("--threads N", "[default: the cores allowed]", type=click.IntRange(1)),
            option("--scheduler ADDRESS", "Spread the work over this Dask cluster."),
            option("--progress/--no-progress", "[default: a bar on long runs in a terminal]"),
        ],
    }
    for section, members in by_title.items():
        for member in members:
            member.section = section
    return [member for members in by_title.values() for member in members]
