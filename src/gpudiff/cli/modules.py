"""``gpudiff modules``."""

import gpudiff
from gpudiff.cli.options import Request
from gpudiff.cli.running import finish, running
from gpudiff.handoff import write_graphml


def run_modules(request: Request) -> None:
    with running(request, ["members", "features", "skipped"]) as (files, inputs, keywords):
        data, *others = inputs.matrices
        result = gpudiff.differential_modules(
            data,
            inputs.groups,
            other=others[0] if others else None,
            mapping=inputs.gene_map if "sets" in keywords else None,
            **keywords,
        )
        restore = inputs.repeats.restore
        files.table("table", result.table)
        files.table("members", restore(result.membership))
        files.table("features", restore(result.features))
        if len(result.skipped):
            files.table("skipped", restore(result.skipped))
        if "graphml" in files.paths:
            files.file("graphml", lambda draft: write_graphml(result, draft))
        finish(request, files, inputs, result)
