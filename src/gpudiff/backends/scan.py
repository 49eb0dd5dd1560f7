"""The permutation scan: what it takes, its formulas, and the portable code that defines it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import combinations

from array_api_compat import array_namespace

from gpudiff._core.arrays import Array, Namespace, look_up, spans
from gpudiff.backends.shuffle import Shuffle, labellings


@dataclass(frozen=True)
class Fold:
    """How a statistic turns a walk's running sums into a score."""

    term: Callable[[Namespace, Array, Array], Array]
    """(xp, running sum, coefficient) -> one step's part of a total."""
    finish: Callable[[Namespace, Sequence[Array], Array, Array], Array]
    """(xp, totals, n1, n2) -> the score."""
    largest: bool = False
    """Whether a total is the largest term, rather than their sum."""
    channels: int = 1
    """The number of coefficients at each step, and so of totals."""

    def merge(self, xp: Namespace, total: Array, part: Array) -> Array:
        """Fold one more part into a total."""
        return xp.maximum(total, part) if self.largest else total + part

    def score(self, sums: Array, coefficients: Array, n1: Array, n2: Array) -> Array:
        """Score (features, steps, ...) running sums with (features, steps, ..., channels)."""
        xp = array_namespace(sums)
        reduce = xp.max if self.largest else xp.sum
        terms = (self.term(xp, sums, coefficients[..., i]) for i in range(self.channels))
        return self.finish(xp, [reduce(term, axis=1) for term in terms], n1, n2)


@dataclass(frozen=True)
class Walks:
    """Each feature's samples in sorted order. Rows are padded with slot 0 and coefficient 0."""

    slots: Array
    """(features, steps) int32: each sample's slot, within the feature's pattern."""
    coefficients: Array
    """(features, steps, channels) float32."""
    lengths: Array
    """(features,) int32."""
    pivots: Array
    """(features,) int32: the step that stands for every sample not listed (the zeros of a sparse
    row), or the length if there is none. Its weight is minus the sum of all the others."""
    patterns: Array
    """(features,) int32: each feature's pattern in `shuffle`."""
    shuffle: Shuffle


def weigh(xp: Namespace, label: Array, first: Array, second: Array, n1: Array, n2: Array) -> Array:
    """A sample's step in n1 n2 times the difference of two CDFs. Whole numbers add up exactly."""
    return xp.where(label == first, n2, xp.where(label == second, 0.0 - n1, 0.0))


def running_sums(weights: Array, lengths: Array, pivots: Array) -> Array:
    """Add up (features, steps, labellings) weights along each walk."""
    xp = array_namespace(weights)
    if not xp.any(pivots < lengths):
        return xp.cumulative_sum(weights, axis=1)
    step = xp.arange(weights.shape[1], dtype=xp.int32)[None, :, None]
    length, pivot = lengths[:, None, None], pivots[:, None, None]
    sums = xp.cumulative_sum(xp.where((step < length) & (step != pivot), weights, 0.0), axis=1)
    return xp.where(step < pivot, sums, sums - sums[:, -1:, :])


def null_scores(
    fold: Fold, walks: Walks, features: Array, permutations: slice, batch_entries: int
) -> Array:
    """Score the features under each permutation, taking the largest over the pairs of groups.

    The result is (features, permutations) float32, and -1 past the end of an enumeration.
    """
    xp = array_namespace(walks.slots)
    shuffle = walks.shuffle
    n_patterns, n_slots = shuffle.sizes.shape
    n_steps = walks.slots.shape[1]
    width = max(1, batch_entries // max(n_patterns * n_slots, n_steps * min(features.shape[0], 16)))
    columns = []
    for batch in spans(permutations.stop, width, permutations.start):
        labels = labellings(shuffle, batch)
        height = max(1, batch_entries // (n_steps * labels.shape[2]))
        best = xp.full((features.shape[0], labels.shape[2]), -1.0, dtype=xp.float32)
        counts = [
            xp.sum(xp.where(labels == group, shuffle.sizes[:, :, None], 0.0), axis=1)
            for group in range(shuffle.n_groups)
        ]
        for first, second in combinations(range(shuffle.n_groups), 2):
            n1, n2 = counts[first], counts[second]
            weights = weigh(xp, labels, first, second, n1[:, None, :], n2[:, None, :])
            for part in spans(features.shape[0], height):
                scores = _score_walks(fold, walks, features[part], weights, n1, n2)
                best[part, :] = xp.where(scores > best[part, :], scores, best[part, :])
        ways = look_up(shuffle.ways, look_up(walks.patterns, features))[:, None]
        past = (ways > 0) & (xp.astype(shuffle.numbers(batch), xp.float32) >= ways)
        columns.append(xp.where(past, -1.0, best))
    return xp.concat(columns, axis=1)


def _score_walks(
    fold: Fold, walks: Walks, features: Array, weights: Array, n1: Array, n2: Array
) -> Array:
    xp = array_namespace(weights)
    slots, coefficients, lengths, pivots, patterns = (
        look_up(field, features)
        for field in (walks.slots, walks.coefficients, walks.lengths, walks.pivots, walks.patterns)
    )
    rows = slots + patterns[:, None] * weights.shape[1]
    steps = look_up(xp.reshape(weights, (-1, weights.shape[2])), rows)
    sums = running_sums(steps, lengths, pivots)
    return fold.score(
        sums, coefficients[:, :, None, :], look_up(n1, patterns), look_up(n2, patterns)
    )
