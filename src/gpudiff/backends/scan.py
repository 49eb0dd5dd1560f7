"""The permutation scan: what it takes, its formulas, and the portable code that defines it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from array_api_compat import array_namespace

from gpudiff._core.arrays import Array, Namespace, look_up, spans
from gpudiff.backends.shuffle import labellings
from gpudiff.backends.weights import Weighing, weigh

NO_SCORE = -1.0
"""Stands for a labelling past the end of an enumeration. Every score is above it."""


@dataclass(frozen=True)
class Fold:
    """How a statistic turns a walk's running sums into a score."""

    term: Callable[[Namespace, Array, Array], Array]
    """(xp, running sum, coefficient) -> one step's part of a total."""
    finish: Callable[[Namespace, Sequence[Array], Array], Array]
    """(xp, totals, the weights' sum of squares) -> the score of weights of unit length."""
    largest: bool = False
    """Whether a total is the largest term, rather than their sum."""
    channels: int = 1
    """The number of coefficients at each step, and so of totals."""

    def merge(self, xp: Namespace, total: Array, part: Array) -> Array:
        """Fold one more part into a total."""
        return xp.maximum(total, part) if self.largest else total + part

    def score(self, sums: Array, coefficients: Array, squares: Array) -> Array:
        """Score (features, steps, ...) running sums with (features, steps, ..., channels)."""
        xp = array_namespace(sums)
        reduce = xp.max if self.largest else xp.sum
        terms = (self.term(xp, sums, coefficients[..., i]) for i in range(self.channels))
        return self.finish(xp, [reduce(term, axis=1) for term in terms], squares)


@dataclass(frozen=True)
class Walks:
    """Each feature's samples in sorted order, padded with row 0 and coefficient 0."""

    rows: Array
    """(features, steps) int32: each step's row of weights, within the feature's pattern."""
    signs: Array | None
    """(features, steps) float32 factors of the weights, or None if all that matter are 1."""
    coefficients: Array
    """(features, steps, channels) float32."""
    lengths: Array
    """(features,) int32."""
    patterns: Array
    """(features,) int32: each feature's pattern in `weighing`."""
    weighing: Weighing


def null_scores(
    fold: Fold, walks: Walks, features: Array, permutations: slice, batch_entries: int
) -> Array:
    """Return the largest score over the contrasts, as (features, permutations) float32."""
    xp = array_namespace(walks.rows)
    weighing, shuffle = walks.weighing, walks.weighing.shuffle
    n_patterns, n_rows = weighing.slots.shape
    n_features, n_steps = features.shape[0], walks.rows.shape[1]
    patterns = look_up(walks.patterns, features)
    width = max(1, batch_entries // max(n_patterns * n_rows, n_steps * min(n_features, 16)))
    columns = []
    for batch in spans(permutations.stop, width, permutations.start):
        labels = labellings(shuffle, batch)
        height = max(1, batch_entries // (n_steps * labels.shape[2]))
        best = xp.full((n_features, labels.shape[2]), NO_SCORE, dtype=xp.float32)
        for contrast in range(weighing.n_contrasts):
            weights, squares = weigh(weighing, labels, contrast)
            scales = look_up(weighing.scales[:, contrast], patterns)[:, None]
            for part in spans(n_features, height):
                scores = _walk(fold, walks, features[part], weights, squares) * scales[part, :]
                best[part, :] = xp.where(scores > best[part, :], scores, best[part, :])
        ways = look_up(shuffle.ways, patterns)[:, None]
        past = (ways > 0) & (xp.astype(shuffle.numbers(batch), xp.float32) >= ways)
        columns.append(xp.where(past, NO_SCORE, best))
    return xp.concat(columns, axis=1)


def _walk(fold: Fold, walks: Walks, features: Array, weights: Array, squares: Array) -> Array:
    xp = array_namespace(weights)
    patterns = look_up(walks.patterns, features)
    rows = look_up(walks.rows, features) + patterns[:, None] * weights.shape[1]
    steps = look_up(xp.reshape(weights, (-1, weights.shape[2])), rows)
    if walks.signs is not None:
        steps = steps * look_up(walks.signs, features)[:, :, None]
    sums = xp.astype(xp.cumulative_sum(steps, axis=1, dtype=xp.float64), xp.float32)
    coefficients = look_up(walks.coefficients, features)[:, :, None, :]
    return fold.score(sums, coefficients, look_up(squares, patterns))
