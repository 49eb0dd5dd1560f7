"""The options of ``gpudiff expression``."""

import click

from gpudiff.cli.options import option
from gpudiff.cli.options.shared import sections

OPTIONS = sections(
    design=[option("--trend", "Test for a change along the numbers of --group.")],
    method=[
        option("--statistic NAME", "Such as ks, cvm or omnibus.  [default: emd]"),
        option("--bin-width X", "Bin values first, as the EMDomics paper does.", type=float),
        option("--null NAME", "own, or pooled over features.  [default: auto]"),
        option("--fdr NAME", "bh, or the paper's median.  [default: bh]"),
    ],
    output=[
        option(
            "--gene-set-test NAME",
            "scores, or overlap for a ranking by the called features.  [default: scores]",
            type=click.Choice(["scores", "overlap"]),
        ),
        option("--stability N", "Repeat on N bootstrap resamples.", type=click.IntRange(1)),
    ],
)
