"""How counts are correlated, for pairs and for modules."""

from dataclasses import replace

import numpy as np

from gpudiff.backends import Backend
from gpudiff.preparation.depth.reading import Reading
from gpudiff.study import Design, Matrix, Study
from gpudiff.study.design import Codes

_FEWEST_CELLS = 20
"""In each group. Two rarer features would owe their correlation to one cell that has both."""
_SPARSE_FEATURES = 0.25
"""Counts are sparse if this share of the testable features are 0 in most samples."""


def for_correlation(study: Study, measure: str) -> tuple[Study, str]:
    """Return one contrast's study, and the measure that its counts need.

    Residuals must not be ranked: among the zeros, the ranks would be those of depth. SparCC allows
    for the totals itself, and gets the thinned counts.
    """

    def suited(matrix: Matrix) -> Matrix:
        normalisation = matrix.normalisation
        if normalisation is not None and measure == "sparcc":
            ones = np.ones(len(matrix.samples))
            normalisation = replace(normalisation, scales=ones, log_out=0, residuals_within=None)
        elif normalisation is not None and _has_residuals(matrix):
            normalisation = replace(normalisation, residuals_within=study.design.labels)
        return replace(matrix, normalisation=normalisation)

    study = replace(study, matrix=suited(study.matrix), other=study.other and suited(study.other))
    residual = any(map(_has_residuals, (study.matrix, study.other)))
    return study, "pearson" if residual else measure


def too_rare(study: Study, backend: Backend) -> dict[int, str]:
    """Say why each feature has too few counts, numbering them through `data` and then `other`."""
    reasons: dict[int, str] = {}
    for matrix, offset in (study.matrix, 0), (study.other, len(study.matrix.features)):
        if matrix is not None and matrix.normalisation and matrix.normalisation.declared:
            seen = _times_seen(matrix, study.design, backend)
            reasons |= {offset + row: why for row, why in _reasons(seen, study.design).items()}
    return reasons


def are_sparse(matrix: Matrix, backend: Backend) -> bool:
    """Whether zeros, which no scaling can free of depth, fill much of what can be tested."""
    together = Design(("",), np.zeros(len(matrix.samples), np.intp))
    seen = _times_seen(matrix, together, backend)[:, 0]
    seen = seen[seen >= 2 * _FEWEST_CELLS]
    return bool(np.sum(2 * seen < len(matrix.samples)) > _SPARSE_FEATURES * len(seen))


def _has_residuals(matrix: Matrix | None) -> bool:
    normalisation = None if matrix is None else matrix.normalisation
    return normalisation is not None and normalisation.residuals_within is not None


def _times_seen(matrix: Matrix, design: Design, backend: Backend) -> Codes:
    if matrix.normalisation is not None:
        matrix = replace(matrix, normalisation=replace(matrix.normalisation, residuals_within=None))
    blocks = Reading(matrix, backend).blocks(np.arange(len(matrix.features)))
    seen = [block.holding(block.stored > 0).class_sums(design.labels) for block in blocks]
    return np.concatenate(seen).astype(np.intp)


def _reasons(seen: Codes, design: Design) -> dict[int, str]:
    needed = np.minimum(_FEWEST_CELLS, (design.sizes + 1) // 2)
    worst = np.argmin(seen - needed, axis=1)
    sizes, names = design.sizes, [str(name) for name in design.names]
    return {
        row: f"counted in only {seen[row, group]} of the {sizes[group]:,} samples of group "
        f"{names[group]!r}, and a correlation needs {needed[group]}"
        for row, group in enumerate(worst.tolist())
        if seen[row, group] < needed[group]
    }
