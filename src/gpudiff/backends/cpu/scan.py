"""The permutation scan on a CPU, with one permutation in each vector lane."""

from functools import cache
from typing import Any

import numpy as np

from gpudiff._core.arrays import Array, spans
from gpudiff.backends.cpu.emit import VectorTracer
from gpudiff.backends.cpu.lanes import (
    REGISTER_LANES,
    Kit,
    apply,
    gather,
    kernel,
    load,
    prefetch,
    store,
)
from gpudiff.backends.programs import fold_programs, label_programs, trace_floats
from gpudiff.backends.scan import Fold, Walks
from gpudiff.backends.shuffle import Shuffle

# Sums restart after this many steps, so float32 stays accurate over a million samples.
_STRETCH = 512
# Up to here a running sum is a whole number under 2^24, and so exact without restarting.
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
    batches = spans(permutations.stop, _KEYS_AT_ONCE, permutations.start)
    by_lane = (_launch(fold, walks, features, batch, thresholds) for batch in batches)
    return sum(counts.sum(axis=1).astype(np.int64) for counts in by_lane)


def _launch(
    fold: Fold, walks: Walks, features: Array, permutations: slice, thresholds: Array
) -> Array:
    """Return the scores or, given thresholds, each lane's count of exceedances."""
    labelling, folding = _kits(fold, bool(walks.shuffle.sizes.sum(axis=1).max() > _FEW_SAMPLES))
    width, shuffle = folding.width, walks.shuffle
    count = permutations.stop - permutations.start
    padded = slice(permutations.start, permutations.stop + -count % width)
    numbers = shuffle.numbers(padded).astype(np.float32)
    numbers[count:] = np.inf
    scores = np.full((len(features), width if len(thresholds) else len(numbers)), -1, np.float32)
    reached = np.zeros((len(thresholds), width), dtype=np.float32)
    n_slots = shuffle.sizes.shape[1]
    labels = _aligned(n_slots, width)
    _scan(
        labelling,
        folding,
        (walks.slots, walks.coefficients, walks.lengths, walks.pivots, walks.patterns),
        (shuffle.quotas, shuffle.pools, shuffle.sizes, shuffle.ways, shuffle.salts()),
        shuffle.keys(padded),
        numbers,
        features,
        np.argsort(walks.patterns[features]),
        _fixed_counts(shuffle),
        _aligned(n_slots * (len(shuffle.ways) > 1), width),
        labels,
        _aligned(shuffle.n_groups, width),
        # The only pair's weights can overwrite the labels, which spares the cache.
        labels if shuffle.n_groups == 2 else _aligned(n_slots, width),
        scores,
        thresholds,
        reached,
    )
    return reached if len(thresholds) else scores


def _fixed_counts(shuffle: Shuffle) -> Array:
    """Each pattern's samples in each group, or no rows if units make them vary."""
    counts = shuffle.quotas.sum(axis=2)
    counts = np.hstack([counts, (shuffle.sizes.sum(axis=1) - counts.sum(axis=1))[:, None]])
    return counts if shuffle.sizes.max() <= 1 else counts[:0]


def _aligned(n_rows: int, width: int) -> Array:
    """Scratch rows that start on cache lines: a load that straddles two takes twice as long."""
    space = np.empty(n_rows * width + 16, dtype=np.float32)
    start = -space.ctypes.data % 64 // 4
    return space[start : start + n_rows * width].reshape(n_rows, width)


@cache
def _kits(fold: Fold, restart: bool) -> tuple[Kit, Kit]:
    # Four registers hide an addition's latency; several totals leave room for only two.
    width = REGISTER_LANES * (4 if fold.channels == 1 else 2)

    def keep_best(xp: Any, score: Array, best: Array, number: Array, limit: Array) -> Array:
        return xp.where((score > best) & (number < limit), score, best)

    def tally(xp: Any, count: Array, label: Array, group: Array, size: Array) -> Array:
        return count + xp.where(label == group, size, 0.0)

    basics = {
        "same": trace_floats(VectorTracer, lambda xp, x: x, 1),
        "add": trace_floats(VectorTracer, lambda xp, x, y: x + y, 2),
    }
    labelling = Kit(
        width,
        {},
        **basics,
        **label_programs(VectorTracer),
        tally=trace_floats(VectorTracer, tally, 4),
    )
    folding = Kit(
        width,
        {"channels": fold.channels, "prefetch": int(restart)},
        **basics,
        **fold_programs(VectorTracer, fold),
        open=trace_floats(VectorTracer, lambda xp, base: 0 * base if restart else base, 1),
        running=trace_floats(VectorTracer, lambda xp, base, x: base + x if restart else x, 2),
        subtract=trace_floats(VectorTracer, lambda xp, x, y: x - y, 2),
        totals=trace_floats(VectorTracer, lambda xp, x: (x,) * fold.channels, 1),
        reach=trace_floats(VectorTracer, lambda xp, n, x, bar: xp.where(x >= bar, n + 1, n), 3),
        keep_best=trace_floats(VectorTracer, keep_best, 4),
    )
    return labelling, folding


@kernel
def _label(
    kit: Kit,
    shuffle: Any,
    pattern: int,
    key: Any,
    rank: Any,
    fixed_counts: Array,
    chances: Array,
    labels: Array,
    counts: Array,
) -> None:
    """Label one pattern's slots, and count each group's samples."""
    quotas, pools, sizes, all_ways, salts = shuffle
    n_slots, width = labels.shape
    zero = apply(kit, "same", (0,))
    ways = apply(kit, "same", (all_ways[pattern],))
    listed = all_ways[pattern] > 0
    for group in range(quotas.shape[1]):
        wanted = open_ = zero
        for slot in range(n_slots):
            label = load(kit, labels, slot * width) if group else zero
            wanted = apply(kit, "add", (wanted, quotas[pattern, group, slot]))
            open_ = apply(kit, "add", (open_, pools[pattern, group, slot]))
            before = (group, label, wanted, open_)
            if listed:
                rank, ways, label, wanted, open_ = apply(kit, "unrank", (rank, ways, before))
            elif group == 0:
                if len(chances):
                    chance = load(kit, chances, slot * width)
                else:
                    chance = apply(kit, "uniform", (key, salts[0, slot]))
                # With constants for the group and label, half of the formula folds away.
                label, wanted, open_ = apply(kit, "draw", (chance, 0, zero, wanted, open_))
            else:
                chance = apply(kit, "uniform", (key, salts[group, slot]))
                label, wanted, open_ = apply(kit, "draw", (chance, before))
            store(labels, slot * width, label)
    for group in range(counts.shape[0]):
        count = zero
        if len(fixed_counts):
            count = apply(kit, "same", (fixed_counts[pattern, group],))
        else:
            for slot in range(n_slots):
                label = load(kit, labels, slot * width)
                count = apply(kit, "tally", (count, label, group, sizes[pattern, slot]))
        store(counts, group * width, count)


@kernel
def _walk(kit: Kit, walks: Any, feature: int, weights: Array, n1: Any, n2: Any) -> Any:
    """Walk one feature's samples and return its scores."""
    slots, coefficients, lengths, pivots, _ = walks
    width, channels = weights.shape[1], coefficients.shape[2]
    length, pivot = lengths[feature], pivots[feature]
    row = feature * slots.shape[1]
    zero = apply(kit, "same", (0,))
    base = zero
    totals = apply(kit, "totals", (zero,))
    start = 0
    while start < length:
        if start == pivot:
            base = zero
            for step in range(start + 1, length):
                weight = load(kit, weights, slots[feature, step] * width)
                base = apply(kit, "subtract", (base, weight))
            factors = gather(kit, "channels", coefficients, (row + start) * channels, 1)
            totals = apply(kit, "step", (base, totals, factors))
            start += 1
        stop = min(start + _STRETCH, pivot if start < pivot else length)
        recent = apply(kit, "open", (base,))
        parts = apply(kit, "totals", (zero,))
        for step in range(np.uintp(start), np.uintp(stop)):
            ahead = np.uintp(min(np.intp(step) + _LOOK_AHEAD, length - 1))
            prefetch(kit, weights, slots[feature, ahead] * width)
            recent = apply(kit, "add", (recent, load(kit, weights, slots[feature, step] * width)))
            factors = gather(kit, "channels", coefficients, (row + np.intp(step)) * channels, 1)
            parts = apply(kit, "step", (apply(kit, "running", (base, recent)), parts, factors))
        base = apply(kit, "running", (base, recent))
        totals = apply(kit, "merge", (totals, parts))
        start = stop
    return apply(kit, "finish", (n1, n2, totals))


@kernel
def _scan(
    labelling: Kit,
    folding: Kit,
    walks: Any,
    shuffle: Any,
    keys: Array,
    numbers: Array,
    features: Array,
    by_pattern: Array,
    fixed_counts: Array,
    chances: Array,
    labels: Array,
    counts: Array,
    weights: Array,
    scores: Array,
    thresholds: Array,
    reached: Array,
) -> None:
    patterns, ways, salts = walks[4], shuffle[3], shuffle[4]
    n_slots, width = labels.shape
    for lane in range(0, len(keys), width):
        key, number = load(labelling, keys, lane), load(labelling, numbers, lane)
        for slot in range(len(chances)):  # Patterns share the first pass's random numbers.
            store(chances, slot * width, apply(labelling, "uniform", (key, salts[0, slot])))
        stop = 0
        while stop < len(features):
            start = stop
            pattern = patterns[features[by_pattern[start]]]
            while stop < len(features) and patterns[features[by_pattern[stop]]] == pattern:
                stop += 1
            limit = ways[pattern] if ways[pattern] > 0 else np.inf
            if numbers[lane] >= limit:
                continue
            _label(labelling, shuffle, pattern, key, number, fixed_counts, chances, labels, counts)
            for second in range(counts.shape[0]):
                for first in range(second):
                    n1 = load(labelling, counts, first * width)
                    n2 = load(labelling, counts, second * width)
                    for slot in range(n_slots):
                        label = load(labelling, labels, slot * width)
                        weight = apply(labelling, "weigh", (label, first, second, n1, n2))
                        store(weights, slot * width, weight)
                    for i in range(start, stop):
                        at = by_pattern[i] * scores.shape[1] + lane % scores.shape[1]
                        score = _walk(folding, walks, features[by_pattern[i]], weights, n1, n2)
                        best = load(folding, scores, at)
                        store(scores, at, apply(folding, "keep_best", (score, best, number, limit)))
        for i in range(len(thresholds)):
            so_far, score = load(folding, reached, i * width), load(folding, scores, i * width)
            store(reached, i * width, apply(folding, "reach", (so_far, score, thresholds[i])))
            store(scores, i * width, apply(folding, "same", (-1,)))
