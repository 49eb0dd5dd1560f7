"""``gpudiff correlation``."""

import json

import gpudiff
from gpudiff.cli.inputs import feature_names
from gpudiff.cli.options import Request
from gpudiff.cli.running import finish, running
from gpudiff.io.export.writing import check_length


def run_correlation(request: Request) -> None:
    with running(request, ["hubs", "skipped"]) as (files, inputs, keywords):
        data, *others = inputs.matrices
        if keywords.get("top") == "all":
            keywords["top"] = None
        if "top" in keywords and "pairs" not in keywords:
            n, *m = (len(feature_names(matrix)) for matrix in inputs.matrices)
            n_pairs = n * m[0] if m else n * (n - 1) // 2
            check_length(files.paths["table"], min(n_pairs, keywords["top"] or n_pairs))
        other = others[0] if others else None
        result = gpudiff.differential_correlation(data, inputs.groups, other=other, **keywords)
        restore = inputs.repeats.restore
        files.table("table", restore(result.table))
        files.table("hubs", restore(result.hubs))
        if len(result.skipped):
            files.table("skipped", restore(result.skipped))
        if "significant_pairs" in files.paths:
            check_length(files.paths["significant_pairs"], result.n_significant)
            files.table("significant_pairs", map(restore, result.significant_pairs()))
        if "graphml" in files.paths:
            from gpudiff.handoff import write_graphml

            files.file("graphml", lambda draft: write_graphml(result, draft))
        if result.model is not None:
            result.record["model"] = {
                name: json.loads(getattr(result.model, name).to_json(orient="index"))
                for name in ("proportions", "parameters", "bic")
            }
        finish(request, files, inputs, result)
