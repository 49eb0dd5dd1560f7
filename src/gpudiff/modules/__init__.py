"""Modules, gene sets and features whose correlations differ between groups."""

from gpudiff.modules.analysis import differential_modules
from gpudiff.modules.result import ModuleResult

__all__ = ["ModuleResult", "differential_modules"]
