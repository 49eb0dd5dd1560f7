"""Prepare each matrix of a request."""

from typing import Any

from gpudiff import preparation
from gpudiff.cli.console import say
from gpudiff.cli.inputs import Inputs


def prepare(inputs: Inputs, steps: dict[str, Any]) -> None:
    """Apply the steps that were asked for, and keep the account of them."""
    for position, data in enumerate(inputs.matrices if steps else []):
        layer = inputs.keywords.get("layer") if position == 0 else None
        compare = inputs.keywords.get("compare")
        prepared = preparation.prepare(data, inputs.groups, **steps, compare=compare, layer=layer)
        done, removed = prepared.steps, prepared.removed
        if len(inputs.matrices) > 1:
            done = [f"Matrix {position + 1}: {step}" for step in done]
            removed = [table.assign(matrix=position + 1) for table in removed]
        inputs.matrices[position] = prepared.data
        inputs.preparation += done
        inputs.removed += removed
    say(*inputs.preparation)
