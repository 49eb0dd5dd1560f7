"""P-values far beyond the permutations, for features that counting has already called.

Near any one labelling a score is a weighted sum over the samples, whose tail has a saddlepoint
exponent. That says how fast the tail falls. Permutations say where it starts.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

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
from gpudiff.expression.statistics import Statistic
from gpudiff.study.matrix import Indices, Matrix

SMALLEST_PVALUE = 1e-300
# The tail starts at the score that one permutation in this many reaches.
_ANCHOR = 32
ANCHORING_PERMUTATIONS = 1024
# An exponent this far above another adds under 1% to its probability.
_NEGLIGIBLE = 5.0
_PARALLEL = 0.999  # Sums with this cosine have the same tail, so one search serves.
_FEW_EXCEEDANCES = 5  # With fewer, a count is rougher than the estimate of the tail.
_UNLIKELY = 1e-4  # A count that would be this rare, were an estimate true, refutes it.


def with_far_tails(
    estimate: Callable[[Indices], Floats],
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
    estimates[far] = estimate(np.flatnonzero(far))
    count_is_likely = (estimates * permutations) ** exceedances > _UNLIKELY
    far &= count_is_likely & (estimates <= pvalues[called].max())
    return np.where(far, estimates, pvalues), far


def estimate_pvalues(scan: Scan, features: Indices, runtime: Runtime) -> NDArray[np.float64]:
    """Estimate the p-values of some features, given in increasing order."""
    if scan.study.design.units is not None:  # A unit's sum needs each of its samples.
        scan = replace(scan, sparse=False)
    blocks = scan.blocks(features, runtime.workers.capacity, ANCHORING_PERMUTATIONS)
    scan.study.matrix.expect(features)
    parts = runtime.map(_estimate, scan.shared, map(scan.carry, blocks), "Far tails", len(blocks))
    pvalues = np.empty(len(features))
    for block, part in zip(blocks, parts, strict=True):
        pvalues[np.searchsorted(features, block)] = part
    return pvalues


def _estimate(scan: Scan, backend: Backend, features: Indices | Matrix) -> NDArray[np.float64]:
    block, xp = Block(scan, backend, features), backend.xp
    weights, _ = block.real_weights(block.leading if len(block.model.groups) > 1 else 0)
    linear = Linearised(block, weights)
    raised, weighed = (
        xp.sum(xp.astype(x, xp.float64), axis=1) for x in (weights > 0, weights != 0)
    )
    observed = Observed(
        block.rows,
        block.rows.running_sums(weights),
        linear.near,
        linear.lengths,
        raised / weighed,
        xp.sum(xp.maximum(weights, 0.0), axis=1),
        block.patterns.ways[block.pattern],
    )
    null = block.permuted(ANCHORING_PERMUTATIONS)
    return extrapolate(observed, block.statistic, block.thresholds, null, block.tolerance)


@dataclass(frozen=True)
class Observed:
    """Some rows under their real labelling. The last four fields have one number for each."""

    rows: Ordered
    sums: Array
    """The weights' running sums."""
    near: Callable[[Array], Sum]
    """The score near any running sums, or its root if it is a squared one."""
    lengths: Array
    """What a score must be multiplied by, to be on the scale of those sums."""
    raised: Array
    """The share of the weights that are positive."""
    highest: Array
    """Their total, which no running sum can pass."""
    ways: NDArray[np.float64]
    """The number of labellings."""


def extrapolate(
    observed: Observed, statistic: Statistic, thresholds: Array, null: Array, tolerance: float
) -> NDArray[np.float64]:
    """Follow each row's tail from its permuted scores out to its threshold."""
    xp, count = array_namespace(null), null.shape[1]
    start = xp.sort(null, axis=1, stable=False)[:, -count // _ANCHOR]
    reached = to_host(xp.count_nonzero(null >= start[:, None] * (1 - tolerance), axis=1))

    # The likeliest way to a high score is a shift either way. A change of shape has its own way.
    up, down, own = map(observed.near, (*_shifts(observed), observed.sums))
    ways = np.minimum(observed.ways, 1 / SMALLEST_PVALUE)
    # No labelling is rarer than one of them all, so a larger exponent means out of reach.
    impossible = xp.asarray(2 * np.log(ways) + _NEGLIGIBLE)

    def target(score: Array) -> Array:
        score = xp.astype(score, xp.float64)
        return observed.lengths * (xp.sqrt(score) if statistic.squared else score)

    def either_way(score: Array) -> Array:
        first = exponent(up, target(score), impossible)
        second = exponent(down, target(score), xp.minimum(first + _NEGLIGIBLE, impossible))
        return -xp.logaddexp(-first, -second)

    by_shift = either_way(thresholds)
    alike = _parallel(own, up) | _parallel(own, down)
    by_shape = exponent(own, target(thresholds), xp.where(alike, 0.0, by_shift))
    fall = xp.where(alike, by_shift, xp.minimum(by_shift, by_shape)) - either_way(start)
    return np.maximum(reached / count * np.exp(-np.maximum(to_host(fall), 0)), 1 / ways)


def _shifts(observed: Observed) -> tuple[Array, Array]:
    """Return the running sums of a shift up and of one down, as strong as the real difference.

    They peak midway if it is slight, and where the groups meet if it parts them wholly.
    """
    xp, above = observed.rows.xp, observed.rows.passed[:, 1:]
    strength = xp.max(xp.abs(observed.sums), axis=1) / observed.highest
    peak = (0.5 + (observed.raised - 0.5) * strength)[:, None]
    up, down = (xp.minimum(above / top, (1 - above) / (1 - top)) for top in (peak, 1 - peak))
    return up, -down


def _parallel(first: Sum, second: Sum) -> Array:
    xp = array_namespace(first.values)
    squares = xp.vecdot(first.values, first.values) * xp.vecdot(second.values, second.values)
    return xp.vecdot(first.values, second.values) > _PARALLEL * xp.sqrt(squares)
