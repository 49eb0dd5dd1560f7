"""The columns that describe a feature's difference, beside its test."""

import numpy as np
from numpy.typing import NDArray

from gpudiff._core.arrays import Array, take_rows, zero_missing
from gpudiff.backends import to_host
from gpudiff.backends.sparse import holding, sparse_side
from gpudiff.expression import shares
from gpudiff.expression.blocks import Block
from gpudiff.expression.ordering import Ordered
from gpudiff.study.regression import Regression

DIFFERENCE_COLUMNS = ("mean_difference", *shares.COLUMNS)
SIDE_COLUMNS = ("n_1", "n_2", "mean_1", "mean_2", "detected_1", "detected_2")
# Among fewer values than this, chance alone often leaves one gap wider than all the others.
_FEWEST_TO_JUDGE = 12


def describe(block: Block) -> dict[str, NDArray[np.generic]]:
    """Describe two groups, or a trend's two halves. Only the sides describe an untested feature."""
    model, backend, xp = block.model, block.backend, block.backend.xp
    assert model.predictor is not None
    regression = block.regression
    if model.unbinned is not model.nuisance:
        regression = Regression(model.unbinned, block.present, backend)
    weights = zero_missing(regression.residuals(backend.asarray(model.predictor[None])))
    weights = weights / xp.vecdot(weights, weights)[:, None]

    values, sides = block.values, np.eye(2)[model.sides]
    sizes = sides.sum(axis=0) if block.present is None else block.present @ sides
    sizes = np.broadcast_to(sizes, (len(block.scores), 2))
    if block.rows.sizes is not None:
        near = sparse_side(backend).asarray
        difference, there = backend.asarray(values @ near(weights[0, :])), near(sides.T)
        nonzero = holding(values, (values.data != 0) * 1.0)
        # SciPy multiplies by two vectors twice as fast as by a matrix of both.
        totals, detected = (
            np.c_[to_host(x @ there[0]), to_host(x @ there[1])] for x in (values, nonzero)
        )
    else:
        values = values if block.present is None else zero_missing(values)
        difference, there = xp.vecdot(values, weights), backend.asarray(sides)
        totals = to_host(values @ there)
        detected = sizes if xp.all(values) else to_host(xp.astype(values != 0, xp.float64) @ there)

    adjusted = model.levels is None and not model.nuisance.only_the_mean
    later = backend.asarray(sides[:, 1] > 0)
    parts = shares.shares(block.rows, later, difference if adjusted else None, backend)
    differences = to_host(xp.stack([difference, *parts.values()]))
    by_side = [*sizes.astype(np.int64).T, *(totals / sizes).T, *(detected / sizes).T]
    columns = [*np.where(block.untested, np.nan, differences), *by_side]
    return dict(zip(DIFFERENCE_COLUMNS + SIDE_COLUMNS, columns, strict=True))


def one_value_dominates(block: Block) -> NDArray[np.bool_]:
    """Find the features whose highest or lowest value alone makes over half of a permuted EMD."""
    if not block.statistic.in_data_units or len(block.model.labels) < _FEWEST_TO_JUDGE:
        return np.zeros(len(block.scores), dtype=bool)
    return dominated_rows(block.measured)


def dominated_rows(rows: Ordered) -> NDArray[np.bool_]:
    """The same, for any sorted rows."""
    xp = rows.xp
    # An end counts for less than any other gap, so only one of half the range can do it.
    suspect = _larger_end(rows, rows.gaps) > rows.ranges[:, 0] / 2
    found = to_host(suspect).copy()
    if found.any():
        found[found] = to_host(_share_of_an_end(rows.of_rows(xp.nonzero(suspect)[0])) > 0.5)
    return found


def _larger_end(rows: Ordered, by_gap: Array) -> Array:
    last = rows.xp.maximum(rows.lengths - 2, 0)[:, None]
    return rows.xp.maximum(by_gap[:, 0], take_rows(by_gap, last)[:, 0])


def _share_of_an_end(rows: Ordered) -> Array:
    """Under the null, a gap with a share u of the samples above it counts as sqrt(u (1 - u))."""
    xp, above = rows.xp, rows.passed[:, 1:]
    sizes = (
        xp.astype(rows.lengths, xp.float64) if rows.sizes is None else xp.sum(rows.sizes, axis=1)
    )
    alone = xp.round(xp.minimum(above, 1 - above) * sizes[:, None]) <= 1
    parts = rows.gaps * xp.sqrt(xp.maximum(above * (1 - above), 0.0))
    return _larger_end(rows, xp.where(alone, parts, 0.0)) / xp.sum(parts, axis=1)
