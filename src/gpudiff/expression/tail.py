"""P-values far beyond the permutations, for features that counting has already called.

Near any one labelling a score is a weighted sum over the samples, whose tail has a saddlepoint
exponent. That says how fast the tail falls. Permutations say where it starts.
"""

from dataclasses import replace

import numpy as np
from array_api_compat import array_namespace
from numpy.typing import NDArray

from gpudiff._core.arrays import Array
from gpudiff._core.fdr import Floats
from gpudiff._core.runtime import Runtime
from gpudiff.backends import Backend, to_host
from gpudiff.expression.blocks import Block
from gpudiff.expression.linear import Linearised
from gpudiff.expression.ordering import Ordered
from gpudiff.expression.saddlepoint import Sum, exponent
from gpudiff.expression.scan import Scan
from gpudiff.study.matrix import Indices, Matrix

SMALLEST_PVALUE = 1e-300
# The tail starts at the score that one permutation in this many reaches.
_ANCHOR = 32
_PERMUTATIONS = 1024
# An exponent this far above another adds under 1% to its probability.
_NEGLIGIBLE = 5.0
_FEW_EXCEEDANCES = 5  # With fewer, a count is rougher than the estimate of the tail.
_UNLIKELY = 1e-4  # A count that would be this rare, were an estimate true, refutes it.


def with_far_tails(
    scan: Scan,
    runtime: Runtime,
    pvalues: Floats,
    exceedances: NDArray[np.integer],
    permutations: NDArray[np.integer],
    called: NDArray[np.bool_],
) -> tuple[Floats, NDArray[np.bool_]]:
    """Estimate the p-values of called features that few permutations reached, and flag them.

    An estimate stands only where it keeps the call and the count does not contradict it.
    """
    far = called & (exceedances < _FEW_EXCEEDANCES)
    if not far.any():
        return pvalues, far
    estimates = np.full(len(pvalues), np.nan)
    estimates[far] = estimate_pvalues(scan, np.flatnonzero(far), runtime)
    count_is_likely = (estimates * permutations) ** exceedances > _UNLIKELY
    far &= count_is_likely & (estimates <= pvalues[called].max())
    return np.where(far, estimates, pvalues), far


def estimate_pvalues(scan: Scan, features: Indices, runtime: Runtime) -> NDArray[np.float64]:
    """Estimate the p-values of some features, given in increasing order."""
    if scan.study.design.units is not None:  # A unit's sum needs each of its samples.
        scan = replace(scan, sparse=False)
    blocks = scan.blocks(features, runtime.workers.capacity, _PERMUTATIONS)
    scan.study.matrix.expect(features)
    parts = runtime.map(_estimate, scan.shared, map(scan.carry, blocks), "Far tails", len(blocks))
    pvalues = np.empty(len(features))
    for block, part in zip(blocks, parts, strict=True):
        pvalues[np.searchsorted(features, block)] = part
    return pvalues


def _estimate(scan: Scan, backend: Backend, features: Indices | Matrix) -> NDArray[np.float64]:
    block, xp = Block(scan, backend, features), backend.xp
    null = xp.sort(block.permuted(_PERMUTATIONS), axis=1, stable=False)
    start = null[:, -_PERMUTATIONS // _ANCHOR]
    reached = to_host(xp.count_nonzero(null >= start[:, None] * (1 - block.tolerance), axis=1))

    weights, _ = block.real_weights(block.leading if len(block.model.groups) > 1 else 0)
    linear, sums = Linearised(block, weights), block.rows.running_sums(weights)
    # The likeliest way to a high score is a shift either way. A change of shape has its own way.
    up, down, own = map(linear.near, (*_shifts(block.rows, weights, sums), sums))
    ways = np.minimum(block.patterns.ways[block.pattern], 1 / SMALLEST_PVALUE)
    # No labelling is rarer than one of them all, so a larger exponent means out of reach.
    impossible = backend.asarray(2 * np.log(ways) + _NEGLIGIBLE)

    def target(score: Array) -> Array:
        score = xp.astype(score, xp.float64)
        return linear.lengths * (xp.sqrt(score) if block.statistic.squared else score)

    def either_way(score: Array) -> Array:
        first = exponent(up, target(score), impossible)
        second = exponent(down, target(score), xp.minimum(first + _NEGLIGIBLE, impossible))
        return -xp.logaddexp(-first, -second)

    by_shift = either_way(block.thresholds)
    alike = _parallel(own, up) | _parallel(own, down)
    by_shape = exponent(own, target(block.thresholds), xp.where(alike, 0.0, by_shift))
    fall = xp.where(alike, by_shift, xp.minimum(by_shift, by_shape)) - either_way(start)
    return np.maximum(reached / _PERMUTATIONS * np.exp(-np.maximum(to_host(fall), 0)), 1 / ways)


def _shifts(rows: Ordered, weights: Array, sums: Array) -> tuple[Array, Array]:
    """Return the running sums of a shift up and of one down, as strong as the real difference.

    They peak midway if it is slight, and where the groups meet if it parts them wholly.
    """
    xp, above = rows.xp, rows.passed[:, 1:]
    raised, weighed = (
        xp.sum(xp.astype(x, xp.float64), axis=1) for x in (weights > 0, weights != 0)
    )
    strength = xp.max(xp.abs(sums), axis=1) / xp.sum(xp.maximum(weights, 0.0), axis=1)
    peak = (0.5 + (raised / weighed - 0.5) * strength)[:, None]
    up, down = (xp.minimum(above / top, (1 - above) / (1 - top)) for top in (peak, 1 - peak))
    return up, -down


def _parallel(first: Sum, second: Sum) -> Array:
    xp = array_namespace(first.values)
    squares = xp.vecdot(first.values, first.values) * xp.vecdot(second.values, second.values)
    return xp.vecdot(first.values, second.values) > 0.999 * xp.sqrt(squares)
