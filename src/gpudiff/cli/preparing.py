"""Prepare each matrix of a request."""

from typing import Any

from gpudiff import preparation
from gpudiff.cli.console import say
from gpudiff.cli.inputs import Inputs
from gpudiff.errors import InputError

_CHANGE_VALUES = "cpm", "log2", "clr", "quantile_normalize"


def removes_features(steps: dict[str, Any]) -> bool:
    """Whether either matrix is to be filtered."""
    return bool({"filter_low", "outliers"} & {*steps, *steps.get("prepare_other", ())})


def prepare(inputs: Inputs, steps: dict[str, Any]) -> None:
    """Apply the steps that were asked for, and keep the account of them."""
    plans = _plans(inputs, steps)
    counts = [plan.pop("counts", False) for plan in plans]
    if any(counts):
        inputs.keywords["counts"] = all(counts) or tuple(counts)
    for position, (data, plan) in enumerate(zip(inputs.matrices, plans, strict=True)):
        layer = inputs.keywords.get("layer") if position == 0 else None
        compare = inputs.keywords.get("compare")
        prepared = preparation.prepare(data, inputs.groups, **plan, compare=compare, layer=layer)
        done, removed = prepared.steps, prepared.removed
        if len(inputs.matrices) > 1:
            done = [f"Matrix {position + 1}: {step}" for step in done]
            removed = [table.assign(matrix=position + 1) for table in removed]
        inputs.matrices[position] = prepared.data
        inputs.preparation += done
        inputs.removed += removed
    say(*inputs.preparation)


def _plans(inputs: Inputs, steps: dict[str, Any]) -> list[dict[str, Any]]:
    """Return each matrix's own steps, with ``counts`` among them."""
    first = steps | {"counts": inputs.keywords.get("counts", False)}
    if "prepare_other" in first and len(inputs.matrices) == 1:
        raise InputError("--prepare-other needs a second matrix.")
    second = first.pop("prepare_other", first)
    plans = [first, dict(second)][: len(inputs.matrices)]
    for plan in plans:
        for name in plan:
            flag = "--" + name.replace("_", "-")
            if plan.get("counts") and name in _CHANGE_VALUES:
                raise InputError(f"--counts normalises the raw counts itself. Leave out {flag}.")
            if name.startswith("filter_") and "filter_low" not in plan:
                raise InputError(f"{flag} needs --filter-low.")
    return plans
