"""The permutation scan on a GPU: one kernel draws a batch of labels, and one walks the features."""

import math
from functools import cache

from gpudiff._core.arrays import Array, spans
from gpudiff.backends.cuda.emit import device_function
from gpudiff.backends.cuda.kernel import Kernel, blocks_for
from gpudiff.backends.portable import Backend
from gpudiff.backends.programs import fold_programs, label_programs
from gpudiff.backends.scan import Fold, Walks, weigh
from gpudiff.backends.shuffle import Shuffle
from gpudiff.backends.tracing import Tracer

_LANES = 8
_SLAB = 32 * _LANES  # The permutations of one warp.
_MAX_SLABS = 2**14
_STEPS_PER_LAUNCH = 2**36  # A card that also drives a display stops a kernel that takes seconds.


@cache
def label_kernel() -> Kernel:
    """The kernel that draws or enumerates labellings."""
    programs = label_programs(Tracer)
    names = "uniform", "draw", "unrank"
    return Kernel.load("label_slots", [device_function(name, programs[name]) for name in names])


@cache
def walk_kernel(fold: Fold, two_groups: bool) -> Kernel:
    """The kernel of one statistic. With two groups, a weight takes one comparison fewer."""
    programs, n = fold_programs(Tracer, fold), fold.channels
    functions = [
        device_function("weigh", Tracer().trace(weigh, ["uint32"] * 3 + ["float32"] * 2)),
        device_function("step", programs["step"], n, n),
        device_function("merge", programs["merge"], n, n),
        device_function("finish", programs["finish"], n),
    ]
    return Kernel.load(
        "walk_features", functions, fuse=True, LANES=_LANES, CHANNELS=n, TWO_GROUPS=two_groups
    )


def null_scores(
    backend: Backend, fold: Fold, walks: Walks, features: Array, permutations: slice
) -> Array:
    """Score the features under each permutation, as the portable scan does."""
    shape = features.shape[0], permutations.stop - permutations.start
    scores = backend.xp.empty(shape, dtype=backend.xp.float32)
    _scan(backend, fold, walks, features, permutations, scores=scores, thresholds=None, counts=None)
    return scores


def exceedances(
    backend: Backend,
    fold: Fold,
    walks: Walks,
    features: Array,
    permutations: slice,
    thresholds: Array,
) -> Array:
    """Count the permuted scores that reach each feature's threshold, without storing any."""
    xp = backend.xp
    counts = xp.zeros(features.shape, dtype=xp.uint64)
    outputs = {"scores": None, "thresholds": thresholds, "counts": counts}
    _scan(backend, fold, walks, features, permutations, **outputs)
    return xp.astype(counts, xp.int64)


def draw_labels(
    backend: Backend, shuffle: Shuffle, salts: Array, permutations: slice
) -> tuple[Array, Array]:
    """Return (slabs, patterns, slots, width) labels and (slabs, patterns, groups, width) sizes."""
    xp, (n_patterns, n_slots) = backend.xp, shuffle.sizes.shape
    count = permutations.stop - permutations.start
    width = min(_SLAB, count + -count % _LANES)
    n_slabs = blocks_for(count, width)
    labels = xp.empty((n_slabs, n_patterns, n_slots, width), dtype=xp.uint8)
    group_sizes = xp.empty((n_slabs, n_patterns, shuffle.n_groups, width), dtype=xp.float32)
    label_kernel().launch(
        backend,
        (blocks_for(n_patterns * width), n_slabs),
        quotas=shuffle.quotas,
        pools=shuffle.pools,
        sizes=shuffle.sizes,
        all_ways=shuffle.ways,
        salts=salts,
        keys=shuffle.keys(slice(permutations.start, permutations.start + n_slabs * width)),
        first_number=permutations.start,
        n_patterns=n_patterns,
        n_groups=shuffle.n_groups,
        n_slots=n_slots,
        width=width,
        labels=labels,
        group_sizes=group_sizes,
    )
    return labels, group_sizes


def _scan(
    backend: Backend,
    fold: Fold,
    walks: Walks,
    features: Array,
    permutations: slice,
    **outputs: Array,
) -> None:
    shuffle, n_features = walks.shuffle, features.shape[0]
    if n_features == 0:
        return
    kernel, salts = walk_kernel(fold, shuffle.n_groups == 2), shuffle.salts()
    for batch in spans(permutations.stop, _batch(backend, walks, n_features), permutations.start):
        labels, group_sizes = draw_labels(backend, shuffle, salts, batch)
        n_slabs, n_patterns, n_slots, width = labels.shape
        kernel.launch(
            backend,
            (blocks_for(n_features * width // _LANES), n_slabs),
            slots=walks.slots,
            coefficients=walks.coefficients,
            lengths=walks.lengths,
            pivots=walks.pivots,
            patterns=walks.patterns,
            all_ways=shuffle.ways,
            labels=labels,
            group_sizes=group_sizes,
            features=features,
            n_features=n_features,
            n_steps=walks.slots.shape[1],
            n_patterns=n_patterns,
            n_groups=shuffle.n_groups,
            n_slots=n_slots,
            width=width,
            first_number=batch.start,
            n_permutations=batch.stop - batch.start,
            first_column=batch.start - permutations.start,
            n_columns=permutations.stop - permutations.start,
            **outputs,
        )


def _batch(backend: Backend, walks: Walks, n_features: int) -> int:
    """The permutations in one launch. Their labels get the room of four float32 temporaries."""
    (n_patterns, n_slots), n_groups = walks.shuffle.sizes.shape, walks.shuffle.n_groups
    fitting: int = 16 * backend.batch_entries // (n_patterns * (n_slots + 4 * n_groups))
    if fitting < _SLAB:
        return max(1, fitting // _LANES) * _LANES
    steps: int = n_features * walks.slots.shape[1] * math.comb(n_groups, 2)
    return max(1, min(fitting // _SLAB, _STEPS_PER_LAUNCH // steps // _SLAB, _MAX_SLABS)) * _SLAB
