"""The options of ``gpudiff modules``."""

from gpudiff.cli.options import option
from gpudiff.cli.options.shared import sections

OPTIONS = sections(
    method=[
        option("--sets GMT", "Test these sets for rewiring, in place of the search for modules."),
        option("--correlation NAME", "Such as pearson, bicor or sparcc.  [default: spearman]"),
        option("--max-modules N", "The most modules to search for.  [default: 10]", type=int),
    ],
    output=[
        option("--graphml FILE", "The significant modules' most changed pairs, for Cytoscape.")
    ],
)
