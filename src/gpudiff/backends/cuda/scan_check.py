"""A small made-up scan, on which the kernels must match the portable code."""

import numpy as np

from gpudiff.backends.cuda import scan
from gpudiff.backends.cuda.checks import moved
from gpudiff.backends.portable import Backend, to_host
from gpudiff.backends.scan import Fold, Walks
from gpudiff.backends.shuffle import Shuffle


def variant_of(fold: Fold, walks: Walks) -> tuple[Fold, bool]:
    """What decides which kernels a scan runs."""
    return fold, walks.shuffle.n_groups == 2


def scan_agrees(backend: Backend, fold: Fold, two_groups: bool) -> bool:
    """Compare scores and exceedances, over two slabs of permutations."""
    walks, permutations = sample_walks(fold.channels, 2 if two_groups else 3), slice(3, 302)
    features = np.array([7, 0, 5, 2, 3, 6, 1])
    with np.errstate(all="ignore"):
        expected = Backend.on_host().null_scores(fold, walks, features, permutations)
    arguments = backend, fold, moved(walks, backend), backend.asarray(features), permutations
    scores = to_host(scan.null_scores(*arguments))
    thresholds = np.ascontiguousarray(scores[:, 0])
    counts = to_host(scan.exceedances(*arguments, backend.asarray(thresholds)))
    errors = np.abs(scores - expected) / np.maximum(expected.max(axis=1, keepdims=True), 1e-30)
    return bool((errors < 1e-5).all() and (counts == (scores >= thresholds[:, None]).sum(1)).all())


def sample_walks(channels: int, n_groups: int) -> Walks:
    """Walks that are short and long, with and without pivots, over slots of unequal sizes.

    One pattern is drawn within two strata, and the other is enumerated.
    """
    rng, n_slots, n_steps = np.random.default_rng(0), 8 * n_groups, 530
    quotas, pools = np.zeros((2, 2, n_groups - 1, n_slots), dtype=np.float32)
    groups_left = np.arange(n_groups, 1, -1)
    for pattern, first_slot, each in (0, 0, 3), (0, 3 * n_groups, 5), (1, 0, 2):
        quotas[pattern, :, first_slot], pools[pattern, :, first_slot] = each, each * groups_left
    live = np.array([n_slots, 2 * n_groups])
    sizes = (rng.integers(1, 4, (2, n_slots)) * (np.arange(n_slots) < live[:, None])).astype("f4")
    ways = np.array([0, np.prod(groups_left * (2 * groups_left - 1))], dtype=np.float32)

    patterns = np.array([0, 0, 0, 0, 0, 1, 1, 0], dtype=np.int32)
    lengths = np.array([n_steps, n_steps, 19, 7, 1, 40, 13, 31], dtype=np.int32)
    pivots = np.array([n_steps, 9, 18, 0, 1, 40, 5, 31], dtype=np.int32)
    inside = np.arange(n_steps) < lengths[:, None]
    slots = (rng.integers(live[patterns, None], size=inside.shape) * inside).astype(np.int32)
    coefficients = (rng.integers(8, size=(*inside.shape, channels)) * inside[:, :, None]) / 8
    shuffle = Shuffle(quotas, pools, sizes, ways, (0x9E3779B9, 0xF1234567))
    return Walks(slots, coefficients.astype(np.float32), lengths, pivots, patterns, shuffle)
