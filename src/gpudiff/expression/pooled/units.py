"""A feature's own null between units of many cells, at a cost that the cells do not enter.

The statistic is read at `KNOTS` steps of the walk. The running sum at each is linear in the units'
numbers, so a permutation is one small product. The real labels are scored at the same steps, which
keeps the test exact.
"""

import numpy as np
from array_api_compat import array_namespace

from gpudiff._core.arrays import Array, look_up, spans, take_rows
from gpudiff.backends import Backend
from gpudiff.backends.shuffle import labellings
from gpudiff.backends.weights import place
from gpudiff.expression.blocks import CONFOUNDED_SHARE, Block, Null, lowest_tie
from gpudiff.expression.ordering import Ordered
from gpudiff.expression.scan import KNOTS, Scan
from gpudiff.study.matrix import Indices, Matrix

# Even shares could fall exactly on a step of tied data, and rounding would then pick the side.
_OFF_CENTRE = 1e-6 * np.pi


class UnitBlock(Block):
    """A block that counts its exceedances from each unit's CDF."""

    def __init__(self, scan: Scan, backend: Backend, features: Indices | Matrix) -> None:
        super().__init__(scan, backend, features)
        xp, fold = backend.xp, self.statistic.fold
        knots, coefficients = choose_knots(self.rows, self.coefficients)
        if fold.largest:
            coefficients = xp.sign(coefficients)
        observed = xp.zeros(knots.shape[0], dtype=xp.float64)
        for contrast in range(len(self.model.groups)):
            weights, before = self.real_weights(contrast)
            squares = xp.vecdot(weights, weights)
            sums = take_rows(self.rows.running_sums(weights), knots)
            usable = squares > CONFOUNDED_SHARE * backend.asarray(before)
            scores = xp.where(usable, fold.score(sums, coefficients, squares), 0.0)
            observed = xp.maximum(observed, scores)
        self._least = xp.astype(lowest_tie(observed, self.tolerance), xp.float32)
        self._coefficients = xp.astype(coefficients, xp.float32)[:, :, None, :]
        sums, self._gram = self._by_unit(knots)
        self._sums = xp.astype(sums, xp.float32)

    def exceedances(self, permutations: slice, going: Array | None = None) -> Array:
        xp, weighing = self.backend.xp, self.walks.weighing
        chosen = self.thresholds < xp.inf
        chosen = chosen if going is None else chosen & going
        which = xp.nonzero(chosen)[0]
        found = xp.zeros(which.shape[0] + 1, dtype=xp.int64)
        n_patterns, n_slots = self.patterns.sizes.shape
        width = max(1, self.backend.batch_entries // (n_patterns * n_slots))
        stop = permutations.stop if which.shape[0] else permutations.start
        if self.enumerated.all():
            stop = min(stop, int(self.enumerated.max()))
        for batch in spans(stop, width, permutations.start):
            labels = labellings(weighing.shuffle, batch)
            contrasts = [self._numbers(labels, i) for i in range(weighing.n_contrasts)]
            ways, numbers = weighing.shuffle.ways[:, None], weighing.shuffle.numbers(batch)
            real = (ways == 0) | (xp.astype(numbers, xp.float32) < ways)
            depth = KNOTS if n_patterns == 1 else max(KNOTS, n_slots)
            height = max(1, self.backend.batch_entries // (depth * labels.shape[2]))
            for part in spans(which.shape[0], height):
                found[part] += self._count(which[part], contrasts, real)
        places = xp.cumulative_sum(xp.astype(chosen, xp.int64)) - 1
        return xp.take(found, xp.where(chosen, places, which.shape[0]))

    def null(self, count: int, used: int) -> tuple[Null, None]:
        """The table's null scores are walked in full, so they are not those that are counted."""
        return super().null(min(count, used), used)[0], None

    def _count(self, features: Array, contrasts: list[tuple[Array, Array]], real: Array) -> Array:
        """Count the `real` labellings under which any contrast reaches a feature's own score."""
        xp = self.backend.xp
        sums, coefficients, least, patterns = (
            look_up(x, features)
            for x in (self._sums, self._coefficients, self._least, self.walks.patterns)
        )

        def own(x: Array) -> Array:
            return x if x.shape[0] == 1 else look_up(x, patterns)

        reached: Array = False
        for numbers, squares in contrasts:
            scores = self.statistic.fold.score(sums @ own(numbers), coefficients, own(squares))
            reached = reached | (scores >= least[:, None])
        return xp.count_nonzero(reached & own(real), axis=1)

    def _numbers(self, labels: Array, contrast: int) -> tuple[Array, Array]:
        """Return (patterns, slots, labellings) numbers, and their weights' sums of squares."""
        xp, weighing = self.backend.xp, self.walks.weighing
        numbers = xp.zeros_like(labels)
        for term in range(weighing.groups.shape[1]):
            number = weighing.numbers[:, contrast, term, None, None]
            numbers = place(xp, labels, weighing.groups[contrast, term], number, numbers)
        precise = xp.astype(numbers, xp.float64)
        squares = xp.sum(precise * (self._gram @ precise), axis=1)
        usable = squares > CONFOUNDED_SHARE * len(self.model.labels) * xp.max(precise**2, axis=1)
        return numbers, xp.astype(xp.where(usable, squares, xp.nan), xp.float32)

    def _by_unit(self, knots: Array) -> tuple[Array, Array]:
        """Weigh each slot's indicator, as a labelling would be.

        Return its (features, knots, slots) running sums, and the (patterns, slots, slots) products.
        """
        backend, xp, weighing = self.backend, self.backend.xp, self.walks.weighing
        sizes, patterns = backend.asarray(self.patterns.sizes, xp.float64), self.walks.patterns
        n_rows, n_slots = weighing.slots.shape[1], sizes.shape[1]
        ends = backend.asarray(np.pad(np.cumsum(self.patterns.sizes, axis=1), [(0, 0), (1, 0)]))
        strata = take_rows(weighing.strata, xp.minimum(ends[:, :-1], n_rows - 1))
        together = xp.where(strata[:, :, None] == strata[:, None, :], sizes[:, None, :], 0.0)
        means = together / xp.maximum(xp.sum(together, axis=2, keepdims=True), 1.0)
        centring = xp.eye(n_slots, dtype=xp.float64) - means

        rows = self.walks.rows + xp.astype(patterns, xp.int64)[:, None] * n_rows
        slots = look_up(xp.reshape(weighing.slots, (-1,)), rows)
        passed = _cells_passed(self.rows, slots, knots, n_slots, backend)
        sums = passed @ (centring if centring.shape[0] == 1 else look_up(centring, patterns))
        gram = sizes[:, :, None] * centring
        for column in xp.unstack(xp.astype(weighing.basis, xp.float64), axis=1):
            running = xp.cumulative_sum(column, axis=1, include_initial=True)
            totals = xp.diff(take_rows(running, ends), axis=1)
            walked = xp.cumulative_sum(look_up(xp.reshape(column, (-1,)), rows), axis=1)
            sums -= take_rows(walked, knots)[:, :, None] * look_up(totals, patterns)[:, None, :]
            gram -= totals[:, :, None] * totals[:, None, :]
        return sums, gram


def choose_knots(rows: Ordered, coefficients: Array) -> tuple[Array, Array]:
    """Cut each walk into stretches that add alike to a null score, and take the middle of each.

    A running sum is about as large as a Brownian bridge, so the (features, knots, channels)
    coefficients scale a knot's by that to stand for its stretch.
    """
    xp = rows.xp
    passed = rows.passed[:, 1:]
    bridge = xp.broadcast_to(xp.sqrt(passed * (1 - passed)), rows.values.shape)
    parts = xp.where(bridge[:, :, None] > 0, coefficients * bridge[:, :, None], 0.0)
    running = xp.cumulative_sum(xp.sum(xp.abs(parts), axis=2), axis=1, include_initial=True)
    running = xp.where(running[:, -1:] > 0, running / running[:, -1:], 0.0)
    cuts = xp.arange(KNOTS + 1, dtype=xp.float64)[None, :] / KNOTS * (1 + _OFF_CENTRE)
    bounds = _search_rows((running[:, 1:] + running[:, :-1]) / 2, cuts)
    before = take_rows(running, bounds)
    middles = before[:, :-1] + xp.diff(before, axis=1) * (0.5 + _OFF_CENTRE)
    knots = xp.minimum(_search_rows(running[:, 1:], middles), passed.shape[1] - 1)
    totals = xp.unstack(xp.cumulative_sum(parts, axis=1, include_initial=True), axis=2)
    stretches = xp.stack([xp.diff(take_rows(x, bounds), axis=1) for x in totals], axis=2)
    heights = take_rows(bridge, knots)[:, :, None]
    return knots, xp.where(heights > 0, stretches / heights, 0.0)


def _search_rows(shares: Array, wanted: Array) -> Array:
    """Find the first place at which each sorted row of shares reaches each wanted share."""
    xp = array_namespace(shares)
    rows = xp.arange(shares.shape[0], dtype=xp.int64)[:, None]
    apart = 2 * xp.astype(rows, xp.float64)
    places = xp.searchsorted(xp.reshape(shares + apart, (-1,)), wanted + apart)
    return places - rows * shares.shape[1]


def _cells_passed(
    rows: Ordered, slots: Array, knots: Array, n_slots: int, backend: Backend
) -> Array:
    """Count each slot's cells up to each knot, as (features, knots, slots). An echo counts -1."""
    xp, (n_features, n_steps) = backend.xp, slots.shape
    features = xp.arange(n_features, dtype=xp.int64)[:, None]
    ends = backend.bincount(xp.reshape(knots + features * n_steps, (-1,)), n_features * n_steps)
    earlier = xp.reshape(xp.cumulative_sum(ends) - ends, slots.shape)
    places, n_signs = (earlier + features) * n_slots + slots, 1
    if rows.signs is not None:
        places, n_signs = 3 * places + xp.astype(1 - rows.signs, xp.int64), 3
    shape = n_features, KNOTS + 1, n_slots, n_signs
    counts = xp.reshape(backend.bincount(xp.reshape(places, (-1,)), int(np.prod(shape))), shape)
    net = counts[..., 0] if rows.signs is None else counts[..., 0] - counts[..., 2]
    return xp.astype(xp.cumulative_sum(net[:, :KNOTS, :], axis=1), xp.float64)
