"""Read everything that a request names, before any computing starts."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from gpudiff import io
from gpudiff.cli.console import say
from gpudiff.cli.options import Request
from gpudiff.correlation.measures import MEASURES
from gpudiff.correlation.models import METHODS
from gpudiff.errors import InputError, check_choice, some_of
from gpudiff.expression.statistics import STATISTICS
from gpudiff.io import formats
from gpudiff.study.repeats import Repeats

_PASSED_ON = "compare", "reference", "trend", "layer", "counts"
_REQUIRES = {
    "gene_map": "gene_sets",
    "hub": "gene_sets",
    "filter_minimum": "filter_low",
    "filter_fraction": "filter_low",
}


@dataclass
class Inputs:
    """``keywords`` holds the arguments of the analysis that come from files."""

    matrices: list[Any]
    groups: Any
    keywords: dict[str, Any]
    repeats: Repeats
    notes: list[str]
    gene_sets: dict[str, list[str]] | None = None
    gene_map: "pd.Series[str] | None" = None
    preparation: list[str] = field(default_factory=list)
    removed: list[pd.DataFrame] = field(default_factory=list)


def feature_names(data: Any) -> "pd.Index[str]":
    return data.index if isinstance(data, pd.DataFrame) else data.var_names


def check_combinations(request: Request) -> None:
    given = request.preparation | request.output
    if "sets" in request.method:
        given.pop("gene_map", None)  # It serves either kind of set.
    for name, needed in _REQUIRES.items():
        if name in given and needed not in given:
            raise InputError(f"--{name} needs --{needed}.".replace("_", "-"))
    for name, choices in ("statistic", STATISTICS), ("correlation", MEASURES), ("method", METHODS):
        if name in request.method:
            check_choice(f"--{name}", request.method[name], choices)
    design = request.design
    if "unit" in design and "independent" in design:
        raise InputError("Give --unit or --independent, but not both.")


def input_paths(request: Request) -> list[Path]:
    given = request.files | request.method | request.output
    names = ("matrix", "other", "samples", "pairs", "sets", "gene_sets", "gene_map")
    return [file for name in names if name in given for file in formats.files_of(given[name])]


def read_inputs(request: Request) -> Inputs:
    design, output = request.design, request.output
    gene_sets = io.read_gmt(output["gene_sets"]) if "gene_sets" in output else None
    gene_map = io.read_gene_map(output["gene_map"]) if "gene_map" in output else None
    labels = {name: design[name] for name in ("by", "strata", "unit") if name in design}
    covariates = list(design.get("covariates", ()))
    dataset = io.read_dataset(
        **request.files,
        compare=design.get("compare", ()),
        reference=design.get("reference"),
        trend=design.get("trend", False),
        labels=list(labels.values()),
        covariates=covariates,
    )

    is_frame = isinstance(dataset.data, pd.DataFrame)
    if not is_frame and "unit" not in design and "independent" not in design:
        raise InputError(
            f"{request.files['matrix']}: name the column of each cell's donor with --unit, or give "
            "--independent if the rows are independent samples. Treating one donor's cells as "
            "replicates reports differences between donors as differences between groups."
        )
    columns = (
        labels | {"groups": dataset.group} | ({"covariates": covariates} if covariates else {})
    )
    keywords = {key: dataset.samples[name] if is_frame else name for key, name in columns.items()}
    keywords |= {name: design[name] for name in _PASSED_ON if name in design}
    if "independent" in design:
        keywords["unit"] = False

    matrices = [data for data in (dataset.data, dataset.other) if data is not None]
    # Aliases are given before any filter, so that an occurrence counts the file's own rows.
    repeats = Repeats(map(feature_names, matrices))
    for data in matrices:
        if not (names := feature_names(data)).is_unique:
            axis = "index" if isinstance(data, pd.DataFrame) else "var_names"
            setattr(data, axis, repeats.distinct(names))
    if "pairs" in request.method:
        keywords["pairs"] = repeats.pairs(io.read_pairs(request.method["pairs"], repeats.features))
    if "hub" in output and not any(output["hub"] in feature_names(data) for data in matrices):
        raise InputError(
            f"--hub: no one feature is named {output['hub']!r}. For a repeated name, say which "
            f"row, as in '{output['hub']} [2]'."
        )
    if gene_sets is not None:
        _check_overlap(output["gene_sets"], gene_sets, gene_map, repeats.features)
    say(*dataset.notes)
    groups = keywords.pop("groups")
    return Inputs(
        matrices, groups, keywords, repeats, dataset.notes, gene_sets, repeats.gene_map(gene_map)
    )


def _check_overlap(
    path: Path, sets: dict[str, list[str]], gene_map: "pd.Series[str] | None", features: set[str]
) -> None:
    """Found after the analysis, a mismatch would cost the whole run."""
    genes = features if gene_map is None else set(gene_map[gene_map.index.isin(features)])
    if all(genes.isdisjoint(members) for members in sets.values()):
        raise InputError(
            f"No names match: {path} lists {some_of(next(iter(sets.values())))}, and the features "
            f"are {some_of(sorted(genes or features))}. Use sets with the same kind of name, or "
            "map the features to genes with --gene-map."
        )
