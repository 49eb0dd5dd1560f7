"""From one group's values to the matrices whose products describe its pairs."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpudiff._core.arrays import Array, midranks, residuals, zero_missing
from gpudiff.backends import Backend
from gpudiff.correlation.measures import Measure
from gpudiff.study.matrix import Indices


class Factors(NamedTuple):
    """One group's part of a `PairFormula`, in its order."""

    lefts: list[Array]
    rights: list[Array]
    spreads: Array


def centre_group(
    values: Array,
    samples: Indices,
    measure: Measure,
    covariates: NDArray[np.float64] | None,
    tied: NDArray[np.bool_],
    backend: Backend,
) -> Array:
    """Apply the measure to some samples of aligned rows, regressing out any covariates."""
    xp, columns = backend.xp, backend.asarray(samples)
    if covariates is None:
        return measure.centre(
            backend.rerank(values, columns) if measure.ranked else xp.take(values, columns, axis=1)
        )

    def transform(x: Array) -> Array:
        return measure.centre(midranks(x) if measure.ranked else x)

    values, predictors = xp.take(values, columns, axis=1), backend.asarray(covariates[samples])
    centred = transform(residuals(values, predictors))
    if not tied.any():
        return centred
    # Regressing first would line up a feature's zeros by covariate, alike in every such feature.
    return xp.where(
        backend.asarray(tied)[:, None], residuals(transform(values), predictors), centred
    )


def factorise(centred: Array, measure: Measure, gaps: bool, backend: Backend) -> Factors:
    """Scale the rows to unit length, and with gaps add what a pair's own sums need."""
    xp = backend.xp
    filled = zero_missing(centred) if gaps else centred
    spreads = xp.vecdot(filled, filled)
    if measure.compositional:
        left, right = (x[0, ...] for x in measure.compositional(centred[None, ...]))
        return Factors([left], [right], spreads)
    # A constant row becomes NaN, which sends its pairs to the untested cell.
    unit = filled * (1 / xp.sqrt(spreads))[:, None]
    if not gaps:
        return Factors([unit], [unit], spreads)
    mask, squares = xp.astype(~xp.isnan(centred), xp.float32), unit * unit
    count = 6 if measure.recentred else 4
    lefts, rights = [unit, mask, squares, mask, unit, mask], [unit, mask, mask, squares, mask, unit]
    return Factors(lefts[:count], rights[:count], spreads)
