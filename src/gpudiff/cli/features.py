"""``gpudiff expression``."""

from functools import partial

import pandas as pd

import gpudiff
from gpudiff import study as studies
from gpudiff.backends import Backend
from gpudiff.cli.inputs import Inputs, feature_names
from gpudiff.cli.options import Request
from gpudiff.cli.running import finish, running
from gpudiff.io.export.writing import check_length
from gpudiff.preparation.depth import check_equal_depth
from gpudiff.study import open_study


def run_expression(request: Request) -> None:
    kinds = ["pairwise", *({"stability"} & request.output.keys())]
    check_depth = partial(_check_depth_before_log, request)
    with running(request, kinds, check_depth) as (files, inputs, keywords):
        (data,) = inputs.matrices
        check_length(files.paths["table"], len(feature_names(data)))
        result = gpudiff.differential_expression(data, inputs.groups, **keywords)
        restore = inputs.repeats.restore
        files.table("table", restore(result.table))
        if result.pairwise:
            tables = (_of_pair(restore(table), *pair) for pair, table in result.pairwise.items())
            files.table("pairwise", tables)
        if "stability" in request.output:
            files.table("stability", restore(result.stability(request.output["stability"])))
        finish(request, files, inputs, result)


def _check_depth_before_log(request: Request, inputs: Inputs) -> None:
    """The analysis judges depth only on whole numbers, and a log would hide them."""
    steps = request.preparation.keys() & {"log2", "cpm", "quantile_normalize"}
    if steps == {"log2"} and request.method.get("check_depth", True):
        study = open_study(studies.Inputs(inputs.matrices[0], inputs.groups, **inputs.keywords))
        check_equal_depth(study, Backend.on_host())


def _of_pair(table: pd.DataFrame, reference: object, other: object) -> pd.DataFrame:
    table = table.assign(group_1=str(reference), group_2=str(other))
    return table[["group_1", "group_2", *table.columns.drop(["group_1", "group_2"])]]
