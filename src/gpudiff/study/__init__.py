"""From any accepted input to one validated matrix and design."""

from gpudiff.study.design import Design
from gpudiff.study.matrix import Matrix
from gpudiff.study.opening import Inputs, Study, open_study

__all__ = ["Design", "Inputs", "Matrix", "Study", "open_study"]
