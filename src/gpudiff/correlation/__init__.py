"""Tests for pairs of features whose correlation differs between groups (Discordant)."""

from gpudiff.correlation.analysis import differential_correlation
from gpudiff.correlation.result import CorrelationResult

__all__ = ["CorrelationResult", "differential_correlation"]
