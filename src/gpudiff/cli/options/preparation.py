"""The options that prepare a matrix."""

from typing import Any

import click

from gpudiff.cli.options import option

_STEPS = [
    option("--cpm", "Scale each sample to counts per million."),
    option("--filter-low", "Remove features that are under a minimum in too many samples."),
    option(
        "--filter-minimum X",
        "The value that a feature must reach.  [default: 1]",
        type=float,
    ),
    option("--filter-fraction X", "In this share of samples.  [default: 0.5]", type=float),
    option("--log2", "Take log2(x + 1)."),
    option("--clr", "Take centred log-ratios, for compositions such as a microbiome."),
    option("--quantile-normalize", "Give all samples one distribution."),
    option(
        "--outliers FILTER",
        "Remove features with an outlier, by grubbs or mad.",
        type=click.Choice(["grubbs", "mad"]),
    ),
]


def _steps(text: str) -> dict[str, Any]:
    """Read ``clr,filter-low,filter-minimum=5`` as the options of those names."""
    words = [word.strip().lstrip("-") for word in text.split(",") if word.strip() != "none"]
    steps = [*_STEPS, option("--counts", "")]
    command = click.Command(None, params=[*steps], add_help_option=False)
    try:
        given = command.make_context(None, [f"--{word}" for word in words]).params
    except click.UsageError as error:
        known = ", ".join(step.opts[0].lstrip("-") for step in steps)
        message = f"{error.format_message()} Give none, or a list with commas from: {known}."
        raise click.BadParameter(message) from None
    return {name: value for name, value in given.items() if value is not None}


OPTIONS = [
    *_STEPS,
    option(
        "--prepare-other STEPS",
        "The second matrix's own steps, such as filter-low,clr or counts or none.  "
        "[default: those of the first]",
        type=_steps,
    ),
]
