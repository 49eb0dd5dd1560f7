"""Imports point down the layers that CONTRIBUTING.md lists."""

import ast
from pathlib import Path

import pytest

import gpudiff

ROOT = Path(gpudiff.__file__).parent
LAYERS = [
    ["errors"],
    ["_core.arrays", "_core.memory", "_core.notes", "_core.fdr"],
    ["backends"],
    ["study", "_core.options"],
    ["_core.runtime", "_core.result"],
    ["preparation", "io", "datasets"],
    ["_core.driver", "outliers"],
    ["expression", "correlation"],
    ["modules"],
    ["gene_sets", "handoff"],
    ["plots"],
    ["report"],
    ["cli"],
    ["__main__"],
]
HEIGHTS = {part: height for height, layer in enumerate(LAYERS) for part in layer}
FILES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts): path for path in ROOT.rglob("*.py")
}
MODULES = sorted(FILES.keys() - {"__init__", "_core.__init__"})


def part_of(module):
    return next((part for part in HEIGHTS if f"{module}.".startswith(f"{part}.")), None)


def imports(module):
    for node in ast.walk(ast.parse(FILES[module].read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize("module", MODULES)
def test_imports_point_down(module):
    own = part_of(module)
    assert own is not None, "List the new module in LAYERS."
    inner = (name.removeprefix("gpudiff.") for name in imports(module) if "gpudiff." in name)
    used = {part_of(name) for name in inner} - {own, None}
    assert {part for part in used if HEIGHTS[part] >= HEIGHTS[own]} == set()


def test_only_the_backends_know_a_device():
    users = {
        part_of(module)
        for module in MODULES
        if {name.split(".")[0] for name in imports(module)} & {"numba", "llvmlite", "cupy"}
    }
    assert users == {"backends"}
