"""Which studies run as screens, and which of their groups can be tested."""

import numpy as np

from gpudiff._core.driver import Run
from gpudiff.expression.screen.plan import labellings_by_group
from gpudiff.expression.tables import ENUMERATE_UP_TO, Settings
from gpudiff.study import Study
from gpudiff.study.contrasts import Family
from gpudiff.study.design import REST, Codes
from gpudiff.study.labellings import Slots

_WAYS_PER_FEATURE = 40  # A labelling and its mirror image, at the usual alpha of 1 in 20.
_FEW_GROUPS, _MANY_PERMUTATIONS = 50, 500
"""Contrasts that run apart share each labelling among the features, which repays their set-up."""


def is_screen(study: Study, settings: Settings) -> bool:
    """Whether a study's contrasts can share one pass over the data.

    Single samples must swap, and zeros stay zeros. Where the typical group has too few labellings
    for a lone true feature to be called, each contrast enumerates or pools them instead.
    """
    design = study.design
    if study.reference is None or design.units is not None or design.covariates is not None:
        return False
    if settings.bin_width is not None or settings.fdr != "bh" or settings.null == "pooled":
        return False
    if len(design.names) <= _FEW_GROUPS and (settings.permutations or 0) > _MANY_PERMUTATIONS:
        return False
    ways = labellings_by_group(study)[int(study.reference != REST) :]
    return bool(
        np.median(ways) > max(ENUMERATE_UP_TO, _WAYS_PER_FEATURE * len(study.matrix.features))
    )


def testable_groups(family: Family, run: Run) -> Codes:
    """Leave out, with its reason, each group that a single contrast would refuse."""
    study = family.study
    sizes, first = study.design.sizes, int(study.reference != REST)
    others = sizes[0] if first else sizes.sum() - sizes
    kept = (np.minimum(sizes, others) >= family.min_group_size) & (labellings_by_group(study) > 1)
    for contrast, testable in zip(family.contrasts, kept[first:], strict=True):
        if not testable:
            with run.attempt(contrast):
                Slots.of(family.study_of(contrast).design)
    return np.flatnonzero(kept[first:]) + first
