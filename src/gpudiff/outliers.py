"""Remove features that have an outlying value, since one such value can make a correlation."""

from gpudiff.preparation.outliers import filter_outliers

__all__ = ["filter_outliers"]
