"""Find features, pairs and modules whose distribution or correlation differs between groups."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from gpudiff.errors import InputError

if TYPE_CHECKING:
    from gpudiff import datasets, gene_sets, handoff, io, outliers, plots, preparation, report
    from gpudiff.correlation import CorrelationResult, differential_correlation
    from gpudiff.expression import ExpressionResult, differential_expression
    from gpudiff.modules import ModuleResult, differential_modules

__version__ = "0.2.0"
__all__ = [
    "CorrelationResult",
    "ExpressionResult",
    "InputError",
    "ModuleResult",
    "datasets",
    "differential_correlation",
    "differential_expression",
    "differential_modules",
    "gene_sets",
    "handoff",
    "io",
    "outliers",
    "plots",
    "preparation",
    "report",
]

_HOMES = {
    "CorrelationResult": "correlation",
    "ExpressionResult": "expression",
    "ModuleResult": "modules",
    "differential_correlation": "correlation",
    "differential_expression": "expression",
    "differential_modules": "modules",
}


def __getattr__(name: str) -> Any:
    # Importing on first use keeps pandas and numba out of `gpudiff --help`.
    if name in _HOMES:
        return getattr(import_module(f"gpudiff.{_HOMES[name]}"), name)
    if name in __all__:
        return import_module(f"gpudiff.{name}")
    raise AttributeError(f"module 'gpudiff' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
