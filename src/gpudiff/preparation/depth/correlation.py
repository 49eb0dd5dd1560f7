"""How declared counts are correlated."""

from dataclasses import replace

import numpy as np

from gpudiff.backends import Backend
from gpudiff.preparation.depth.blocks import Reading
from gpudiff.study import Design, Matrix, Study
from gpudiff.study.design import Codes

FEWEST_CELLS = 20
"""In each group. Two rarer features would owe their correlation to one cell that has both."""
_SPARSE_SHARE = 0.5


def for_correlation(
    study: Study, measure: str, compositional: bool, backend: Backend
) -> tuple[Study, str, dict[int, str]]:
    """Return the study and measure to use, and why each feature that is too rare is left out.

    Features are numbered through `data` and then `other`. Sparse counts become Pearson residuals,
    which must not be ranked: among the zeros, the ranks would be those of depth.
    """
    rare: dict[int, str] = {}
    for layer, offset in ("matrix", 0), ("other", len(study.matrix.features)):
        matrix: Matrix | None = getattr(study, layer)
        normalisation = matrix and matrix.normalisation
        if matrix is None or normalisation is None:
            continue
        if compositional:
            normalisation = replace(normalisation, scales=1 + 0 * normalisation.scales, log_out=0)
        elif normalisation.declared:
            seen = _times_seen(matrix, study.design.labels, backend)
            reasons = _too_rare(seen, study.design)
            rare |= {offset + row: reason for row, reason in reasons.items()}
            shares = np.delete(seen, list(reasons), axis=0).sum(axis=1) / len(matrix.samples)
            if len(shares) and np.mean(shares < 1 - _SPARSE_SHARE) > 0.25:
                labels, measure = study.design.labels, "pearson"
                normalisation = replace(normalisation, log_out=0, residuals_within=labels)
        study = replace(study, **{layer: replace(matrix, normalisation=normalisation)})
    return study, measure, rare


def _times_seen(matrix: Matrix, labels: Codes, backend: Backend) -> Codes:
    blocks = Reading(matrix, backend).blocks(np.arange(len(matrix.features)))
    return np.concatenate([x.holding(x.stored > 0).class_sums(labels) for x in blocks]).astype(int)


def _too_rare(seen: Codes, design: Design) -> dict[int, str]:
    needed = np.minimum(FEWEST_CELLS, (design.sizes + 1) // 2)
    worst = np.argmin(seen - needed, axis=1)
    return {
        row: f"counted in {seen[row, group]} of the {design.sizes[group]:,} samples of group "
        f"{str(design.names[group])!r}, and a correlation needs {needed[group]}"
        for row, group in enumerate(worst.tolist())
        if seen[row, group] < needed[group]
    }
