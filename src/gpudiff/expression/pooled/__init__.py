"""Tests that work from a summary of each sample or unit, and the null that features share."""

from gpudiff.expression.pooled.choice import NULLS, pooled_notes, uses_pooled_null
from gpudiff.expression.pooled.null import pooled_test

__all__ = ["NULLS", "pooled_notes", "pooled_test", "uses_pooled_null"]
