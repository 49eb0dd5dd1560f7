"""A design as a linear model with one row for each slot, and the labellings that its null uses."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gpudiff._core.fdr import Floats
from gpudiff._core.memory import check_fits
from gpudiff._core.notes import Wording
from gpudiff.errors import InputError
from gpudiff.study.covariates import CONFOUNDED, centre_within
from gpudiff.study.design import Codes, Design, independent_columns
from gpudiff.study.labellings import Slots, permuted_labels
from gpudiff.study.weights import Model

# A labelling that shares more of a real contrast's variance would put true effects in the null.
MOST_OVERLAP = 0.75
# A covariate with less of its variance between units moves their means too little to bend them.
_BETWEEN_UNITS = 0.05
# Among a few replicates, ranks lose an effect's size, and cannot show a spread.
_CELLS_TO_RANK = 10
# Mirrors and near copies are dropped, so more labellings are drawn than are kept.
_LEAST_DRAWN = 1024
# Among thousands of samples the labellings are alike, and memory matters more than their number.
_MOST_LABELS, _ENOUGH_DRAWN = 2**21, 128
_ROUNDING = 1e-9

_NOTHING_TO_POOL = Wording(
    "nothing_to_pool",
    "The pooled null needs replicates, and this design's {n} samples or units leave none to "
    "measure the noise by. Add some, drop a covariate, or pass null='own'.",
    command="The pooled null needs replicates, and this design's {n} samples or units leave none "
    "to measure the noise by. Add some, drop a covariate, or pass --null own.",
)


@dataclass(frozen=True)
class Layout:
    """Slots are in an order of their own, which that of the samples cannot change."""

    of_sample: Codes
    order: Codes
    """The samples, slot by slot."""
    labels: Codes
    others: NDArray[np.integer]
    """(labellings, slots): the null's, of which no two test the same thing."""
    coding: Floats
    """(groups, contrasts): the predictors of a slot in each group."""
    is_trend: bool
    nuisance: Floats
    """(slots, columns): an orthonormal basis of the strata and the slots' covariates."""
    real: Floats
    """(slots, contrasts): the same for what the real labels add to them."""
    within: Floats | None
    """(samples, columns): the strata and covariates that are instead adjusted for within units."""
    ranked: bool
    """Whether units have enough cells to be summarised by their ranks, and not by their mean."""

    @classmethod
    def of(cls, design: Design, model: Model, seed: int, count: int) -> "Layout":
        """Lay a design out with up to `count` other labellings."""
        slots = model.slots
        n_slots = len(slots.labels)
        numbers = np.eye(slots.n_groups)[:, 1:]
        if model.levels is not None:
            numbers = ((model.levels - model.levels.mean()) / model.levels.std())[:, None]
        coding = numbers[np.argsort(slots.drawn)]
        n_strata = int(slots.strata.max()) + 1
        most = max(_ENOUGH_DRAWN, _MOST_LABELS // n_slots)
        drawn = int(min(slots.ways, max(2 * count, _LEAST_DRAWN), most))
        check_fits(
            8 * n_slots * (4 * n_strata + drawn * (2 + 3 * coding.shape[1])),
            "The pooled null",
            "A design this large has enough labellings for each feature's own null.",
        )
        between, within = _split_covariates(design, slots)
        strata = np.eye(n_strata)[slots.strata] / np.sqrt(np.bincount(slots.strata))
        nuisance = np.hstack([strata, between])
        real = _directions(coding[slots.labels], nuisance)
        if not real.any():
            raise InputError(CONFOUNDED)

        single = replace(slots, of_sample=np.arange(n_slots))
        others = permuted_labels(single, seed, drawn, slice(0, drawn))
        others = others[_distinct_others(real, _directions(coding[others], nuisance))]
        if not len(others) or n_slots - nuisance.shape[1] - np.sum(real**2) < 0.5:
            raise InputError(_NOTHING_TO_POOL(n=n_slots))
        others = np.random.default_rng(seed).permutation(others)[:count]
        return cls(
            slots.of_sample,
            design.order[np.argsort(slots.of_sample[design.order], kind="stable")],
            slots.labels,
            others,
            coding,
            design.levels is not None,
            nuisance,
            real,
            within,
            ranks_cells(model),
        )


def ranks_cells(model: Model) -> bool:
    return bool(np.median(model.slots.sizes) >= _CELLS_TO_RANK)


def _split_covariates(design: Design, slots: Slots) -> tuple[Floats, Floats | None]:
    """Return the orthonormal covariates of the slots, and the columns left to adjust within them.

    A covariate that sets units apart costs a degree of freedom among them. The others cost none.
    """
    n_slots = len(slots.labels)
    between, within = np.empty((n_slots, 0)), []
    if design.strata is not None and n_slots < len(slots.of_sample):
        spans = pd.Series(design.strata).groupby(slots.of_sample).nunique().to_numpy() > 1
        if spans.any():
            within.append(pd.get_dummies(design.strata).to_numpy(np.float64))
    if design.covariates is not None:
        means = pd.DataFrame(design.covariates).groupby(slots.of_sample).mean().to_numpy()
        means = centre_within(means, slots.strata)
        bases, strengths, directions = np.linalg.svd(means, full_matrices=False)
        inside = centre_within(design.covariates, slots.of_sample)
        variances = strengths**2 / n_slots
        shares = variances / (variances + np.var(inside @ directions.T, axis=0) + _ROUNDING)
        between = bases[:, shares > _BETWEEN_UNITS]
        if np.abs(inside).max() > _ROUNDING:
            within.append(design.covariates)
    return between, independent_columns(np.hstack(within)) if within else None


def _directions(predictors: Floats, nuisance: Floats) -> Floats:
    """Return orthonormal columns, or zeros, for what (..., slots, contrasts) add to `nuisance`."""
    rest = predictors - nuisance @ (nuisance.T @ predictors)
    bases, strengths, _ = np.linalg.svd(rest, full_matrices=False)
    directions: Floats = bases * (strengths**2 > _ROUNDING)[..., None, :]
    return directions


def _distinct_others(real: Floats, others: Floats) -> Codes:
    """Find the labellings that stand apart from the real one, and one of each set of mirrors."""
    overlaps = np.linalg.norm(real.T @ others, 2, axis=(1, 2)) ** 2
    usable = overlaps <= MOST_OVERLAP + _ROUNDING
    if not usable.any():  # With more contrasts than replicates, every labelling repeats one.
        usable = np.sum((real.T @ others) ** 2, axis=(1, 2)) < np.sum(real**2) - _ROUNDING
    kept = np.flatnonzero(usable & others.any(axis=(1, 2)))
    # Labellings that test the same thing explain the same share of an arbitrary vector.
    arbitrary = np.random.default_rng(0).normal(size=len(real))
    shares = np.sum((arbitrary @ others[kept]) ** 2, axis=1)
    order = np.argsort(shares)
    starts = np.flatnonzero(np.diff(shares[order], prepend=-1) > _ROUNDING)
    return np.sort(np.minimum.reduceat(kept[order], starts)) if len(kept) else kept
