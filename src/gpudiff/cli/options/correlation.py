"""The options of ``gpudiff correlation``."""

from gpudiff.cli.options import count_or, option
from gpudiff.cli.options.shared import sections

OPTIONS = sections(
    method=[
        option("--correlation NAME", "Such as pearson, bicor or sparcc.  [default: spearman]"),
        option(
            "--method NAME", "adaptive, discordant, fisher or interaction.  [default: adaptive]"
        ),
        option("--components N", "3 or 5, for discordant.  [default: 3]", type=int),
        option("--fdr NAME", "permutation, or the paper's posterior.  [default: permutation]"),
        option("--pairs FILE", "Test only these pairs, or these features against all."),
        option("--top N", "The table's rows, or all.  [default: 10000]", type=count_or("all")),
    ],
    output=[
        option("--hub FEATURE", "Test the gene sets on this feature's partners."),
        option("--significant-pairs FILE", "Stream every significant pair to this table."),
        option("--graphml FILE", "The network of significant pairs, for Cytoscape."),
    ],
)
