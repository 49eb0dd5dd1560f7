"""The permutation scan on a GPU: kernels draw a batch of labels, weigh them, and walk features."""

from functools import cache

from gpudiff._core.arrays import Array, spans
from gpudiff.backends.cuda.emit import device_function, fold_functions
from gpudiff.backends.cuda.kernel import STEPS_PER_LAUNCH, Kernel, blocks_for
from gpudiff.backends.portable import Backend
from gpudiff.backends.programs import label_programs
from gpudiff.backends.scan import NO_SCORE, Fold, Walks
from gpudiff.backends.shuffle import Shuffle
from gpudiff.backends.tracing import Tracer
from gpudiff.backends.weights import Weighing

_LANES = 4
_SLAB = 32 * _LANES  # The permutations of one warp.
_MAX_SLABS = 2**15
_TEMPORARIES = 8  # A launch's weights, or scores, get the room of this many float32 temporaries.


@cache
def label_kernel() -> Kernel:
    """The kernel that draws or enumerates labellings."""
    programs = label_programs(Tracer)
    names = "uniform", "draw", "unrank"
    return Kernel.load("label_slots", [device_function(name, programs[name]) for name in names])


@cache
def weigh_kernel() -> Kernel:
    """The kernel that turns labellings into one contrast's weights."""
    return Kernel.load("weigh_rows", [device_function("place", label_programs(Tracer)["place"])])


@cache
def walk_kernel(fold: Fold, signed: bool) -> Kernel:
    """The kernel of one statistic."""
    constants = {"LANES": _LANES, "CHANNELS": fold.channels, "SIGNED": signed}
    return Kernel.load("walk_features", fold_functions(fold), fuse=True, **constants)


def null_scores(
    backend: Backend,
    fold: Fold,
    walks: Walks,
    features: Array,
    permutations: slice,
    thresholds: Array | None = None,
) -> Array:
    """Score the features under each permutation, but for those whose threshold is infinite."""
    shape = features.shape[0], permutations.stop - permutations.start
    scores = backend.xp.full(shape, NO_SCORE, dtype=backend.xp.float32)
    outputs = {"scores": scores, "thresholds": thresholds, "counts": None}
    _scan(backend, fold, walks, features, permutations, **outputs)
    return scores


def exceedances(
    backend: Backend,
    fold: Fold,
    walks: Walks,
    features: Array,
    permutations: slice,
    thresholds: Array,
) -> Array:
    """Count the permuted scores that reach each feature's threshold."""
    xp = backend.xp
    if walks.weighing.n_contrasts == 1:  # No score needs to be stored.
        counts = xp.zeros(features.shape, dtype=xp.uint64)
        outputs = {"scores": None, "thresholds": thresholds, "counts": counts}
        _scan(backend, fold, walks, features, permutations, **outputs)
        return xp.astype(counts, xp.int64)
    counts = xp.zeros(features.shape, dtype=xp.int64)
    size = max(_SLAB, _TEMPORARIES * backend.batch_entries // max(1, features.shape[0]))
    for batch in spans(permutations.stop, size, permutations.start):
        scores = null_scores(backend, fold, walks, features, batch, thresholds)
        counts += xp.count_nonzero(scores >= thresholds[:, None], axis=1)
    return counts


def draw_labels(backend: Backend, shuffle: Shuffle, salts: Array, permutations: slice) -> Array:
    """Return (slabs, patterns, slots, width) labels."""
    xp, n_patterns = backend.xp, shuffle.ways.shape[0]
    count = permutations.stop - permutations.start
    width = min(_SLAB, count + -count % _LANES)
    n_slabs = blocks_for(count, width)
    labels = xp.empty((n_slabs, n_patterns, shuffle.n_slots, width), dtype=xp.uint8)
    label_kernel().launch(
        backend,
        (blocks_for(n_patterns * width), n_slabs),
        quotas=shuffle.quotas,
        pools=shuffle.pools,
        all_ways=shuffle.ways,
        salts=salts,
        keys=shuffle.keys(slice(permutations.start, permutations.start + n_slabs * width)),
        first_number=permutations.start,
        n_patterns=n_patterns,
        n_groups=shuffle.n_groups,
        n_slots=shuffle.n_slots,
        width=width,
        labels=labels,
    )
    return labels


def _weigh(
    backend: Backend, weighing: Weighing, labels: Array, contrast: int
) -> tuple[Array, Array]:
    xp, n_rows = backend.xp, weighing.slots.shape[1]
    n_slabs, n_patterns, n_slots, width = labels.shape
    weights = xp.empty((n_slabs, n_patterns, n_rows, width), dtype=xp.float32)
    squares = xp.empty((n_slabs, n_patterns, width), dtype=xp.float32)
    weigh_kernel().launch(
        backend,
        (blocks_for(n_patterns * width), n_slabs),
        labels=labels,
        slots=weighing.slots,
        edges=weighing.edges,
        groups=weighing.groups,
        numbers=weighing.numbers,
        basis=weighing.basis,
        contrast=contrast,
        n_contrasts=weighing.n_contrasts,
        n_terms=weighing.groups.shape[1],
        n_patterns=n_patterns,
        n_slots=n_slots,
        n_rows=n_rows,
        n_strata=weighing.edges.shape[1] - 1,
        n_covariates=weighing.basis.shape[1],
        width=width,
        weights=weights,
        squares=squares,
    )
    return weights, squares


def _scan(
    backend: Backend,
    fold: Fold,
    walks: Walks,
    features: Array,
    permutations: slice,
    **outputs: Array,
) -> None:
    weighing, shuffle, n_features = walks.weighing, walks.weighing.shuffle, features.shape[0]
    if n_features == 0:
        return
    kernel, salts = walk_kernel(fold, walks.signs is not None), shuffle.salts()
    for batch in spans(permutations.stop, _batch(backend, walks, n_features), permutations.start):
        labels = draw_labels(backend, shuffle, salts, batch)
        for contrast in range(weighing.n_contrasts):
            weights, squares = _weigh(backend, weighing, labels, contrast)
            n_slabs, n_patterns, n_rows, width = weights.shape
            kernel.launch(
                backend,
                (blocks_for(n_features * width // _LANES), n_slabs),
                rows=walks.rows,
                signs=walks.signs,
                coefficients=walks.coefficients,
                lengths=walks.lengths,
                patterns=walks.patterns,
                all_ways=shuffle.ways,
                weights=weights,
                squares=squares,
                scales=weighing.scales,
                features=features,
                contrast=contrast,
                n_contrasts=weighing.n_contrasts,
                n_features=n_features,
                n_steps=walks.rows.shape[1],
                n_patterns=n_patterns,
                n_rows=n_rows,
                width=width,
                first_number=batch.start,
                n_permutations=batch.stop - batch.start,
                first_column=batch.start - permutations.start,
                n_columns=permutations.stop - permutations.start,
                **outputs,
            )


def _batch(backend: Backend, walks: Walks, n_features: int) -> int:
    """The permutations in one launch."""
    n_patterns, n_rows = walks.weighing.slots.shape
    fitting: int = _TEMPORARIES * backend.batch_entries // (n_patterns * (n_rows + 1))
    if fitting < _SLAB:
        return max(1, fitting // _LANES) * _LANES
    steps: int = n_features * walks.rows.shape[1]
    return max(1, min(fitting // _SLAB, STEPS_PER_LAUNCH // steps // _SLAB, _MAX_SLABS)) * _SLAB
