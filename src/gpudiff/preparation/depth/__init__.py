"""Keep sequencing depth from causing a call: the driver's step before every analysis."""

import math
from dataclasses import replace

import numpy as np

from gpudiff._core.fdr import Floats
from gpudiff._core.runtime import Runtime
from gpudiff.backends.shuffle import mix
from gpudiff.errors import InputError
from gpudiff.preparation.depth import words
from gpudiff.preparation.depth.classes import alike, classes_of, gaps_beyond_chance
from gpudiff.preparation.depth.correlation import are_sparse
from gpudiff.preparation.depth.estimate import NegativeCountError, estimate_depths
from gpudiff.preparation.depth.levelling import depth_bins, shares_kept
from gpudiff.preparation.depth.reading import Reading
from gpudiff.preparation.depth.recognition import Glimpse
from gpudiff.preparation.depth.rule import Imbalance, find_imbalance
from gpudiff.study import Design, Inputs, Study
from gpudiff.study.design import Codes
from gpudiff.study.normalisation import Normalisation
from gpudiff.study.opening import ranks_by_name

_MANY_GROUPS = 10
"""Beyond this, some group is much the shallowest by chance, and thinning to it wastes reads."""
_TREND_STRETCHES = 10
"""A trend is levelled as up to this many groups, which leaves a hundredth of its variance."""
_SAMPLES_IN_A_STRETCH = 4
_LEAST_OVERLAP = 0.5
"""The share of a comparison that bins must keep. Groups that hardly overlap need thinning."""


def allow_for_depth(
    study: Study, inputs: Inputs, analysis: str, runtime: Runtime
) -> tuple[Study, list[str]]:
    """Return the study as it should be tested, and notes on what was done to it."""
    notes: list[str] = []
    for layer, declared in zip(("matrix", "other"), np.broadcast_to(inputs.counts, 2), strict=True):
        if getattr(study, layer) is not None and (declared or inputs.check_depth):
            study, said = _allow_in(study, layer, bool(declared), analysis != "expression", runtime)
            where = words.IN_OTHER if layer == "other" else words.IN_DATA
            notes += said if study.other is None else [where(note=note) for note in said]
    return study, notes


def _allow_in(
    study: Study, layer: str, declared: bool, correlating: bool, runtime: Runtime
) -> tuple[Study, list[str]]:
    matrix = getattr(study, layer)
    seen = Glimpse.of(matrix, study.design, runtime.backend)
    found = None if declared else find_imbalance(seen, study.design, correlating)
    if found is None and not declared:
        return study, []
    if found is not None and not found.sure:
        return study, [words.suspected(found)]
    if seen.encoding is None and found is not None:
        raise InputError(words.refused(found))
    if seen.encoding is None and seen.too_steady:
        raise InputError(words.TOO_STEADY())
    reading = seen.as_counts(exactly=True) or seen.plain
    notes: list[str] = []
    if declared and (reading.log or reading.steps is not None):
        notes.append(words.RECOVERED())
    depths = _depths(reading, study.design, found)
    steps = np.ones(len(depths)) if reading.steps is None else reading.steps
    if not depths.all():
        notes.append(words.EMPTY(n=int(np.sum(depths == 0))))
        counted = np.flatnonzero(depths)
        study, depths, steps = study.select(counted), depths[counted], steps[counted]

    kept, design, remedy = _level(depths, study, may_bin=not correlating)
    matrix, order = getattr(study, layer), np.argsort(design.order)
    # The draws hang on the names' order alone, so the seed cannot change what is tested.
    features = ranks_by_name(matrix.features) + (layer == "other") * len(study.matrix.features)
    normalisation = Normalisation(
        feature_keys=mix(2 * features.astype(np.uint32) + 1),
        sample_keys=mix(2 * order.astype(np.uint32) + 2),
        steps=steps,
        kept=kept,
        scales=np.median(depths * (kept if declared else steps)) / (depths * kept),
        log_in=reading.log,
        log_out=math.log(2) if declared else reading.log,
        declared=declared,
    )
    matrix = replace(matrix, normalisation=normalisation)
    told = words.COUNTS(remedy=remedy) if found is None else words.adjusted(found, remedy)
    if declared and correlating and are_sparse(matrix, runtime.backend):
        normalisation = replace(normalisation, log_out=0, residuals_within=design.labels)
        matrix, told = replace(matrix, normalisation=normalisation), words.RESIDUALS(remedy=remedy)
    study = replace(study, other=matrix) if layer == "other" else replace(study, matrix=matrix)
    return replace(study, design=design), [*notes, told]


def _depths(reading: Reading, design: Design, found: Imbalance | None) -> Floats:
    rows = np.arange(len(reading.matrix.features))
    try:
        depths = estimate_depths(reading, rows, _classes(design)).of_samples
    except NegativeCountError as error:
        cause = words.NEGATIVE(feature=error.args[0]) if found is None else words.refused(found)
        raise InputError(cause) from None
    if not depths.any():
        raise InputError("Every count is 0.")
    return depths


def _classes(design: Design) -> Codes:
    n_replicates = len(design.labels) if design.units is None else int(design.units.max()) + 1
    return classes_of(design, max(2, min(_TREND_STRETCHES, n_replicates // _SAMPLES_IN_A_STRETCH)))


def _level(depths: Floats, study: Study, may_bin: bool) -> tuple[Floats, Design, str]:
    """Choose the remedy that loses less. Return each sample's share kept, the design and why."""
    design, whole = study.design, np.ones(len(depths))
    classes = _classes(design)
    sets = alike(design, classes, depths)
    many = classes.max() >= _MANY_GROUPS
    if many and not gaps_beyond_chance(np.log(depths), design, classes, sets).any():
        return whole, design, words.EQUAL()
    kept = shares_kept(depths, design, classes, sets)
    share = float(kept @ depths / depths.sum())
    if may_bin and design.units is None and study.reference is not None and classes.max() > 1:
        strata, overlap = depth_bins(depths, design, classes)
        if overlap > max(share, _LEAST_OVERLAP):
            return whole, replace(design, strata=strata), words.BINNED()
    if share == 1:
        return kept, design, words.EQUAL()
    return kept, design, words.thinned(share, roughly=study.subsets is not None)
