"""What every analysis command does around its own work: check, read, and write."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import pandas as pd
import pyarrow as pa

from gpudiff.cli.console import say
from gpudiff.cli.inputs import Inputs, check_combinations, input_paths, read_inputs
from gpudiff.cli.options import Request
from gpudiff.cli.preparing import prepare, removes_features
from gpudiff.cli.saving import RunFiles, companions
from gpudiff.errors import InputError
from gpudiff.io.export.writing import table_extension

_CONNECTION_SECONDS = 10


@contextmanager
def running(
    request: Request, kinds: list[str]
) -> Iterator[tuple[RunFiles, Inputs, dict[str, Any]]]:
    """Yield the output files, the prepared inputs and the keywords of the analysis."""
    check_combinations(request)
    output, resources = request.output, dict(request.running)
    kinds += ["gene_sets"] if "gene_sets" in output else []
    kinds += ["removed"] if removes_features(request.preparation) else []
    paths = companions(output["output"], kinds)
    paths |= {k: output[k] for k in ("significant_pairs", "graphml", "report") if k in output}
    if "significant_pairs" in paths:
        table_extension(paths["significant_pairs"])
    if "threads" in resources:
        pa.set_cpu_count(resources["threads"])

    files = RunFiles(paths, input_paths(request))
    with files, _client(resources.pop("scheduler", None)) as client:
        inputs = read_inputs(request)
        prepare(inputs, request.preparation)
        yield files, inputs, request.method | resources | inputs.keywords | {"client": client}
    say(*files.summary())


@contextmanager
def _client(address: str | None) -> Iterator[Any]:
    if address is None:
        yield None
        return
    try:
        from distributed import Client
    except ImportError:
        raise InputError("--scheduler needs Dask: pip install 'gpudiff[dask]'.") from None
    try:
        client = Client(address, timeout=_CONNECTION_SECONDS, set_as_default=False)
    except (OSError, ValueError, RuntimeError) as error:
        raise InputError(f"No Dask scheduler answers at {address!r} ({error}).") from None
    with client:
        try:  # A task, since an adaptive cluster starts its workers only once it has one.
            client.submit(int, pure=False).result(timeout=_CONNECTION_SECONDS)
        except TimeoutError:
            if not client.nthreads():
                raise InputError(
                    f"The Dask scheduler at {address!r} has no workers. Start one with "
                    f"'dask worker {address}', or run again once they have started."
                ) from None
        yield client


def finish(
    request: Request, files: RunFiles, inputs: Inputs, result: Any, **for_report: Any
) -> None:
    """Write what the analyses share, and print the result."""
    result.record["preparation"] = inputs.preparation
    if inputs.removed:
        tables = [table for table in inputs.removed if len(table)] or inputs.removed[:1]
        files.table("removed", inputs.repeats.restore(pd.concat(tables, ignore_index=True)))
    enrichment = None
    if inputs.gene_sets is not None:
        from gpudiff.gene_sets import enrich

        hub, test = request.output.get("hub"), request.output.get("gene_set_test", "auto")
        enrichment = enrich(result, inputs.gene_sets, mapping=inputs.gene_map, hub=hub, test=test)
        files.table("gene_sets", enrichment.table)
        files.notes.append(enrichment.summary)
    if "report" in files.paths:
        read = {k: x for k, x in request.files.items() if k in ("matrix", "other", "samples")}
        files.report(result, enrichment, read, removed=inputs.removed, **for_report)
    options = {name: value for part in vars(request).values() for name, value in part.items()}
    files.record(result, options=options, reading=inputs.notes)

    # The reader has already said, with their names, which samples were left out.
    said = tuple(note.partition(":")[0] + "." for note in inputs.notes)
    lines = [line for line in result.summary("command") if line not in said]
    say("", *lines, *result._first_rows(), "")
