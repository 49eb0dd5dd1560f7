"""``gpudiff expression``."""

import pandas as pd

import gpudiff
from gpudiff.cli.inputs import feature_names
from gpudiff.cli.options import Request
from gpudiff.cli.running import finish, running
from gpudiff.errors import InputError
from gpudiff.io.export.writing import check_length


def run_expression(request: Request) -> None:
    if "gene_set_test" in request.output and "gene_sets" not in request.output:
        raise InputError("--gene-set-test needs --gene-sets.")
    kinds = ["pairwise", *({"stability"} & request.output.keys())]
    with running(request, kinds) as (files, inputs, keywords):
        (data,) = inputs.matrices
        check_length(files.paths["table"], len(feature_names(data)))
        result = gpudiff.differential_expression(data, inputs.groups, **keywords)
        restore = inputs.repeats.restore
        files.table("table", restore(result.table))
        if result.pairwise:
            tables = (_of_pair(restore(table), *pair) for pair, table in result.pairwise.items())
            files.table("pairwise", tables)
        stability = None
        if "stability" in request.output:
            stability = result.stability(request.output["stability"])
            files.table("stability", restore(stability))
        finish(request, files, inputs, result, stability=stability)


def _of_pair(table: pd.DataFrame, reference: object, other: object) -> pd.DataFrame:
    table = table.assign(group_1=str(reference), group_2=str(other))
    return table[["group_1", "group_2", *table.columns.drop(["group_1", "group_2"])]]
