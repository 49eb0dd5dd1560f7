"""Screens: many groups, each against one control or against the rest, in one pass over the data."""

from gpudiff.expression.screen.plan import covers
from gpudiff.expression.screen.table import run_screen

__all__ = ["covers", "run_screen"]
