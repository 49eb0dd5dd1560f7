"""The permutation scan on a CPU, with one permutation in each vector lane."""

from functools import cache
from typing import Any

import numpy as np

from gpudiff._core.arrays import Array, spans
from gpudiff.backends.cpu.emit import VectorTracer
from gpudiff.backends.cpu.lanes import (
    REGISTER_LANES,
    Formulas,
    apply,
    gather,
    kernel,
    load,
    prefetch,
    store,
)
from gpudiff.backends.cpu.weights import STRETCH, label, weigh, weighing_formulas
from gpudiff.backends.programs import fold_programs, trace_floats
from gpudiff.backends.scan import NO_SCORE, Fold, Walks

# Up to here a running sum of whole weights is under 2^24, and so exact without restarting.
_FEW_SAMPLES = 8192
# With more samples the weights outgrow the nearer caches, and are fetched this many steps early.
_LOOK_AHEAD = 24
_KEYS_AT_ONCE = 2**16


def null_scores(fold: Fold, walks: Walks, features: Array, permutations: slice) -> Array:
    """Score the features under each permutation, as the portable scan does."""
    scores = _launch(fold, walks, features, permutations, np.empty(0, dtype=np.float32))
    return scores[:, : permutations.stop - permutations.start]


def exceedances(
    fold: Fold, walks: Walks, features: Array, permutations: slice, thresholds: Array
) -> Array:
    """Count the permuted scores at or above each threshold, without storing them."""
    counts, going = np.zeros(len(features), dtype=np.int64), np.isfinite(thresholds)
    for batch in spans(permutations.stop, _KEYS_AT_ONCE, permutations.start) if going.any() else ():
        by_lane = _launch(fold, walks, features[going], batch, thresholds[going])
        counts[going] += by_lane.sum(axis=1).astype(np.int64)
    return counts


def _launch(
    fold: Fold, walks: Walks, features: Array, permutations: slice, thresholds: Array
) -> Array:
    """Return the scores or, given thresholds, each lane's count of exceedances."""
    weighing, shuffle = walks.weighing, walks.weighing.shuffle
    n_rows, n_slots = weighing.slots.shape[1], shuffle.n_slots
    folding = _folding_formulas(fold, n_rows > _FEW_SAMPLES, walks.signs is not None)
    width, count = folding.width, permutations.stop - permutations.start
    padded = slice(permutations.start, permutations.stop + -count % width)
    numbers = shuffle.numbers(padded).astype(np.float32)
    numbers[count:] = np.inf
    shape = len(features), width if len(thresholds) else len(numbers)
    scores = np.full(shape, NO_SCORE, np.float32)
    reached = np.zeros((len(thresholds), width), dtype=np.float32)
    labels = aligned(n_slots, width)
    # An unsigned walk ignores its signs, so any array that is large enough stands in.
    signs = walks.coefficients.reshape(len(walks.rows), -1) if walks.signs is None else walks.signs
    every_slot_is_a_row = (weighing.edges[:, -1] == shuffle.pools[:, 0].sum(axis=1)).all()
    unadjusted = weighing.edges.shape[1] == 2 and weighing.basis.shape[1] == 0
    _scan(
        weighing_formulas(width),
        folding,
        (walks.rows, signs, walks.coefficients, walks.lengths, walks.patterns),
        (shuffle.quotas, shuffle.pools, shuffle.ways, shuffle.salts()),
        (weighing.slots, weighing.edges, weighing.groups, weighing.numbers, weighing.basis),
        weighing.scales,
        bool(unadjusted and every_slot_is_a_row and n_rows == n_slots),
        shuffle.keys(padded),
        numbers,
        features,
        np.argsort(walks.patterns[features]),
        aligned(n_slots * (len(shuffle.ways) > 1), width),
        labels,
        # The only contrast's weights can overwrite the labels, which spares the cache.
        labels if weighing.n_contrasts == 1 and n_rows == n_slots else aligned(n_rows, width),
        scores,
        thresholds,
        reached,
    )
    return reached if len(thresholds) else scores


def walk_width(fold: Fold) -> int:
    """Four registers hide a step's latency; several totals leave room for only two."""
    return REGISTER_LANES * (4 if fold.channels == 1 else 2)


def aligned(n_rows: int, width: int) -> Array:
    """Scratch rows that start on cache lines: a load that straddles two takes twice as long."""
    space = np.empty(n_rows * width + 16, dtype=np.float32)
    start = -space.ctypes.data % 64 // 4
    return space[start : start + n_rows * width].reshape(n_rows, width)


@cache
def _folding_formulas(fold: Fold, restart: bool, signed: bool) -> Formulas:
    def advance(xp: Any, total: Array, weight: Array, sign: Array) -> Array:
        return total + (sign * weight if signed else weight)

    def keep_best(xp: Any, score: Array, scale: Array, best: Array, at: Array, end: Array) -> Array:
        return xp.where((score * scale > best) & (at < end), score * scale, best)

    return Formulas(
        walk_width(fold),
        {"channels": fold.channels, "prefetch": int(restart)},
        **fold_programs(VectorTracer, fold),
        same=trace_floats(VectorTracer, lambda xp, x: x, 1),
        advance=trace_floats(VectorTracer, advance, 3),
        open=trace_floats(VectorTracer, lambda xp, base: 0 * base if restart else base, 1),
        running=trace_floats(VectorTracer, lambda xp, base, x: base + x if restart else x, 2),
        totals=trace_floats(VectorTracer, lambda xp, x: (x,) * fold.channels, 1),
        reach=trace_floats(VectorTracer, lambda xp, n, x, bar: xp.where(x >= bar, n + 1, n), 3),
        keep_best=trace_floats(VectorTracer, keep_best, 5),
    )


@kernel
def _walk(formulas: Formulas, walks: Any, feature: int, weights: Array, squares: Any) -> Any:
    """Walk one feature's samples and return its scores."""
    rows, signs, coefficients, lengths, _ = walks
    width, channels = weights.shape[1], coefficients.shape[2]
    length, offset = lengths[feature], feature * rows.shape[1]
    zero = base = apply(formulas, "same", (0,))
    totals = apply(formulas, "totals", (zero,))
    for start in range(0, length, STRETCH):
        recent = apply(formulas, "open", (base,))
        parts = apply(formulas, "totals", (zero,))
        for step in range(np.uintp(start), np.uintp(min(start + STRETCH, length))):
            ahead = np.uintp(min(np.intp(step) + _LOOK_AHEAD, length - 1))
            prefetch(formulas, weights, rows[feature, ahead] * width)
            weight = load(formulas, weights, rows[feature, step] * width)
            recent = apply(formulas, "advance", (recent, weight, signs[feature, step]))
            factors = gather(
                formulas, "channels", coefficients, (offset + np.intp(step)) * channels, 1
            )
            parts = apply(
                formulas, "step", (apply(formulas, "running", (base, recent)), parts, factors)
            )
        base = apply(formulas, "running", (base, recent))
        totals = apply(formulas, "merge", (totals, parts))
    return apply(formulas, "finish", (squares, totals))


@kernel
def _scan(
    drawing: Formulas,
    folding: Formulas,
    walks: Any,
    shuffle: Any,
    weighing: Any,
    scales: Array,
    centred: bool,
    keys: Array,
    numbers: Array,
    features: Array,
    by_pattern: Array,
    chances: Array,
    labels: Array,
    weights: Array,
    scores: Array,
    thresholds: Array,
    reached: Array,
) -> None:
    patterns, ways, salts = walks[4], shuffle[2], shuffle[3]
    width = labels.shape[1]
    for lane in range(0, len(keys), width):
        key, number = load(drawing, keys, lane), load(drawing, numbers, lane)
        for slot in range(len(chances)):  # Patterns share the first pass's random numbers.
            store(chances, slot * width, apply(drawing, "uniform", (key, salts[0, slot])))
        stop = 0
        while stop < len(features):
            start = stop
            pattern = patterns[features[by_pattern[start]]]
            while stop < len(features) and patterns[features[by_pattern[stop]]] == pattern:
                stop += 1
            limit = ways[pattern] if ways[pattern] > 0 else np.inf
            if numbers[lane] >= limit:
                continue
            label(drawing, shuffle, pattern, key, number, chances, labels)
            for contrast in range(scales.shape[1]):
                squares = weigh(drawing, weighing, centred, pattern, contrast, labels, weights)
                scale = scales[pattern, contrast]
                for i in range(start, stop):
                    at = by_pattern[i] * scores.shape[1] + lane % scores.shape[1]
                    score = _walk(folding, walks, features[by_pattern[i]], weights, squares)
                    best = load(folding, scores, at)
                    best = apply(folding, "keep_best", (score, scale, best, number, limit))
                    store(scores, at, best)
        for i in range(len(thresholds)):
            so_far, score = load(folding, reached, i * width), load(folding, scores, i * width)
            store(reached, i * width, apply(folding, "reach", (so_far, score, thresholds[i])))
            store(scores, i * width, apply(folding, "same", (NO_SCORE,)))
