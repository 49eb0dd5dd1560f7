"""A small made-up scan, on which the kernels must match the portable code."""

from dataclasses import replace

import numpy as np

from gpudiff.backends.cuda import scan
from gpudiff.backends.cuda.checks import moved
from gpudiff.backends.portable import Backend, to_host
from gpudiff.backends.scan import Fold, Walks
from gpudiff.backends.shuffle import Shuffle
from gpudiff.backends.weights import Weighing


def variant_of(fold: Fold, walks: Walks) -> tuple[Fold, bool]:
    """What decides which kernels a scan runs."""
    return fold, walks.signs is not None


def scan_agrees(backend: Backend, fold: Fold, signed: bool) -> bool:
    """Compare scores and exceedances, over three slabs of permutations."""
    walks, permutations = sample_walks(fold.channels, signed), slice(3, 302)
    features = np.array([7, 0, 5, 2, 3, 6, 1])
    with np.errstate(all="ignore"):
        expected = Backend.on_host().null_scores(fold, walks, features, permutations)
    arguments = backend, fold, moved(walks, backend), backend.asarray(features), permutations
    scores = to_host(scan.null_scores(*arguments))
    thresholds = np.maximum(scores[:, 0], 0)
    counts = to_host(scan.exceedances(*arguments, backend.asarray(thresholds)))
    one = replace(walks, weighing=_first_contrast(walks.weighing))
    arguments = backend, fold, moved(one, backend), *arguments[3:]
    alone = to_host(scan.null_scores(*arguments))
    counted = to_host(
        scan.exceedances(*arguments, backend.asarray(bars := np.maximum(alone[:, 0], 0)))
    )
    errors = np.abs(scores - expected) / np.maximum(
        np.abs(expected).max(axis=1, keepdims=True), 1e-30
    )
    return bool(
        (errors < 1e-5).all()
        and (counts == (scores >= thresholds[:, None]).sum(axis=1)).all()
        and (counted == (alone >= bars[:, None]).sum(axis=1)).all()
    )


def sample_walks(channels: int, signed: bool) -> Walks:
    """Walks that are short and long, over three groups of slots that hold two rows each.

    One pattern is drawn within two strata, and the other is enumerated.
    """
    rng, n_slots, n_steps = np.random.default_rng(0), 24, 530
    quotas, pools = np.zeros((2, 2, 2, n_slots), dtype=np.float32)
    for pattern, first_slot, each in (0, 0, 3), (0, 9, 5), (1, 0, 2):
        quotas[pattern, :, first_slot], pools[pattern, :, first_slot] = each, (3 * each, 2 * each)
    shuffle = Shuffle(quotas, pools, np.array([0, 90], dtype=np.float32), (0x9E3779B9, 0xF1234567))
    edges = np.array([[0, 18, 48], [0, 12, 12]], dtype=np.int32)
    rows = np.arange(2 * n_slots, dtype=np.int32)
    live = rows < edges[:, -1:]
    weighing = Weighing(
        shuffle,
        np.tile(rows // 2, (2, 1)),
        (rows >= edges[:, 1:, None]).sum(axis=1, dtype=np.int32),
        edges,
        np.array([[0, 1], [1, 2]], dtype=np.float32),
        (rng.uniform(1, 2, (2, 2, 2)) * [-1, 1]).astype(np.float32),
        (rng.choice([-1, 1], (2, 1, len(rows))) * (live / edges[:, -1:] ** 0.5)[:, None]).astype(
            "f4"
        ),
        rng.uniform(1, 2, (2, 2)).astype(np.float32),
    )

    patterns = np.array([0, 0, 0, 0, 0, 1, 1, 0], dtype=np.int32)
    lengths = np.array([n_steps, n_steps, 19, 7, 1, 40, 13, 31], dtype=np.int32)
    inside = np.arange(n_steps) < lengths[:, None]
    steps = (rng.integers(edges[patterns, -1:], size=inside.shape) * inside).astype(np.int32)
    signs = rng.integers(-1, 2, inside.shape).astype(np.float32) if signed else None
    coefficients = (rng.integers(8, size=(*inside.shape, channels)) * inside[:, :, None]) / 8
    return Walks(steps, signs, coefficients.astype(np.float32), lengths, patterns, weighing)


def _first_contrast(weighing: Weighing) -> Weighing:
    numbers, scales = weighing.numbers[:, :1], weighing.scales[:, :1]
    return replace(weighing, groups=weighing.groups[:1], numbers=numbers, scales=scales)
