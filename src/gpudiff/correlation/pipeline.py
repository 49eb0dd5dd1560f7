"""The passes in order: count the pairs, fit, count the permuted pairs, then keep the best."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from gpudiff._core.memory import check_fits
from gpudiff._core.options import RunOptions
from gpudiff._core.runtime import Runtime
from gpudiff.correlation.measures import MEASURES, sparcc
from gpudiff.correlation.models.adaptive import AdaptiveMixture
from gpudiff.correlation.models.classical import TESTS, ClassicalTest
from gpudiff.correlation.models.discordant import DiscordantMixture
from gpudiff.correlation.models.mixture import Mixture
from gpudiff.correlation.null.aligning import align
from gpudiff.correlation.null.shifts import Shifts
from gpudiff.correlation.null.significance import (
    Permutations,
    permutation_qvalues,
    posterior_qvalues,
)
from gpudiff.correlation.pairs.formulas import MIN_SAMPLES, z_variance
from gpudiff.correlation.pairs.grid import Grid
from gpudiff.correlation.pairs.passes import Pairs, design_constants
from gpudiff.correlation.pairs.regions import Region
from gpudiff.correlation.pairs.selection import Rows, Verdicts
from gpudiff.errors import InputError
from gpudiff.study import Study
from gpudiff.study.covariates import adjusting_covariates
from gpudiff.study.labellings import Slots
from gpudiff.study.matrix import Indices

METHODS = ("adaptive", "discordant", *TESTS)
_BYTES_PER_ROW = 300


@dataclass(frozen=True)
class Settings:
    """The checked arguments that decide a table."""

    measure: str
    method: str
    components: int
    permutations: int | None
    fdr: str
    top: int | None


@dataclass(frozen=True)
class Outcome:
    """A finished run, before its pairs have names."""

    verdicts: Verdicts
    model: Mixture | None
    permutations: Permutations | None
    best: Rows
    degrees: NDArray[np.int64]
    n_pairs: int
    n_significant: int


def run_passes(
    study: Study, regions: list[Region], settings: Settings, options: RunOptions, runtime: Runtime
) -> Outcome:
    """Test the regions' pairs."""
    design = study.design
    n_features = sum(len(m.features) for m in (study.matrix, study.other) if m is not None)
    needed = _check_request(study, regions, settings, n_features)
    slots = Slots.of(design)
    aligned = align(study, Shifts.of(slots, options.seed), settings.measure, needed, runtime)
    if MEASURES[settings.measure].compositional and len(aligned.features) < sparcc.MIN_FEATURES:
        raise InputError(f"SparCC needs {sparcc.MIN_FEATURES} features that vary in both groups.")
    numbers = np.full(n_features, -1)
    numbers[aligned.features] = np.arange(len(aligned.features))

    constants = design_constants(design.sizes, design, settings.measure)
    noise_1, noise_2 = (z_variance(n, constants) ** 0.5 for n in constants[:2])
    grid = Grid.for_noise(min(noise_1, noise_2), aligned.gaps)
    regions = [region.renumbered(numbers) for region in regions]
    pairs = Pairs(aligned, regions, design, settings.measure, TESTS.get(settings.method, grid))
    observed = next(iter([*pairs.histograms([None], 1, runtime)]), None)
    if observed is None or len(observed.cells) == 0:
        reason = next(iter(aligned.skipped.values()), "too few samples shared with the others")
        raise InputError(f"No pair can be tested. The first unusable feature's reason: {reason}.")
    n_pairs = int(observed.counts.sum())

    scorer: Mixture | ClassicalTest
    if settings.method == "adaptive":
        scorer = AdaptiveMixture.fit(grid, observed, (noise_1, noise_2), runtime.backend)
    elif settings.method == "discordant":
        scorer = DiscordantMixture.fit(grid, observed, settings.components)
    else:
        scorer = TESTS[settings.method]
    scores = scorer.scores(observed.cells)

    null = None
    if settings.fdr == "posterior":
        qvalues = posterior_qvalues(observed, scores)
    else:
        null = Permutations.plan(slots, options.seed, settings.permutations, n_pairs, options.alpha)
        qvalues = np.full(len(scores), np.nan)
        if null.count:
            qvalues = permutation_qvalues(pairs, scorer, observed, scores, null, runtime)

    top = n_pairs if settings.top is None else min(settings.top, n_pairs)
    verdicts = Verdicts.of(pairs, scorer, observed, scores, qvalues, options.alpha, top)
    n_significant = int(observed.counts[qvalues <= options.alpha].sum())
    model = scorer if isinstance(scorer, Mixture) else None
    return Outcome(verdicts, model, null, *verdicts.select(runtime), n_pairs, n_significant)


def _check_request(
    study: Study, regions: list[Region], settings: Settings, n_features: int
) -> Indices:
    """Refuse what cannot be done before any work, and return the features that are needed."""
    design = study.design
    n_pairs = sum(region.n_pairs for region in regions)
    if n_pairs == 0:
        raise InputError("Correlations need at least two features, and data has one.")
    n_rows = n_pairs if settings.top is None else min(settings.top, n_pairs)
    check_fits(
        _BYTES_PER_ROW * n_rows,
        f"A table of {n_rows:,} pairs",
        "Set a smaller top; significant_pairs() streams every significant pair whatever it is.",
    )
    if design.covariates is not None:
        needed = MIN_SAMPLES + design.covariates.shape[1]
        if design.sizes.min() < needed:
            raise InputError(
                f"With these covariates each group needs {needed} samples, and "
                f"{str(design.names[design.sizes.argmin()])!r} has {design.sizes.min()}."
            )
        adjusting_covariates(design, None)  # It refuses covariates that determine the group.
    if not MEASURES[settings.measure].compositional:
        return np.unique(np.concatenate([r.features for r in regions if r.n_pairs]))
    if study.other is not None:
        raise InputError(
            "SparCC treats one matrix as one composition, so it cannot take other. If the two "
            "share their totals, stack them and choose the pairs with pairs."
        )
    if n_features > sparcc.MAX_FEATURES:
        raise InputError(
            f"SparCC needs the whole correlation matrix, so its limit is {sparcc.MAX_FEATURES:,} "
            f"features, and data has {n_features:,}. Drop the rarest features."
        )
    return np.arange(n_features)
