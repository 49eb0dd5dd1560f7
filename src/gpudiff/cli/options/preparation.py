"""The options that prepare a matrix."""

import click

from gpudiff.cli.options import option

OPTIONS = [
    option("--cpm", "Scale each sample to counts per million."),
    option("--filter-low", "Remove features that are under a minimum in too many samples."),
    option(
        "--filter-minimum X",
        "The value that a feature must reach.  [default: 1]",
        type=float,
    ),
    option("--filter-fraction X", "In this share of samples.  [default: 0.5]", type=float),
    option("--log2", "Take log2(x + 1)."),
    option("--quantile-normalize", "Give all samples one distribution."),
    option(
        "--outliers FILTER",
        "Remove features with an outlier, by grubbs or mad.",
        type=click.Choice(["grubbs", "mad"]),
    ),
]
