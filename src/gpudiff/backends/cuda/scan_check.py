"""A small made-up scan, on which the kernels must match the portable code."""

from dataclasses import replace

import numpy as np

from gpudiff.backends.cuda import scan
from gpudiff.backends.cuda.checks import ROUNDING, moved
from gpudiff.backends.portable import Backend, to_host
from gpudiff.backends.scan import Fold, Walks
from gpudiff.backends.shuffle import Shuffle
from gpudiff.backends.weights import Weighing

_PERMUTATIONS = slice(3, 302)  # Three slabs, the last of them ragged.


def variant_of(fold: Fold, walks: Walks) -> tuple[Fold, bool]:
    """What decides which kernels a scan runs."""
    return fold, walks.signs is not None


def scan_agrees(backend: Backend, fold: Fold, signed: bool) -> bool:
    """Compare scores and exceedances. One contrast and several count in different ways."""
    several = sample_walks(fold.channels, signed)
    one = replace(several, weighing=_first_contrast(several.weighing))
    return all(_walks_agree(backend, fold, walks) for walks in (several, one))


def _walks_agree(backend: Backend, fold: Fold, walks: Walks) -> bool:
    features = np.array([7, 0, 5, 2, 3, 6, 1])
    with np.errstate(all="ignore"):
        expected = Backend.on_host().null_scores(fold, walks, features, _PERMUTATIONS)
    there = moved(walks, backend), backend.asarray(features)
    scores = to_host(scan.null_scores(backend, fold, *there, _PERMUTATIONS))
    thresholds = np.maximum(scores[:, 0], 0)  # So each feature has a tie.
    counts = scan.exceedances(backend, fold, *there, _PERMUTATIONS, backend.asarray(thresholds))
    allowed = ROUNDING * np.abs(expected).max(axis=1, keepdims=True)
    return bool(
        (np.abs(scores - expected) <= allowed).all()
        and (to_host(counts) == (scores >= thresholds[:, None]).sum(axis=1)).all()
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
    covariate = rng.choice([-1, 1], (2, len(rows))) * (rows < edges[:, -1:]) / edges[:, -1:] ** 0.5
    weighing = Weighing(
        shuffle,
        np.tile(rows // 2, (2, 1)),
        (rows >= edges[:, 1:, None]).sum(axis=1, dtype=np.int32),
        edges,
        np.array([[0, 1], [1, 2]], dtype=np.float32),
        (rng.uniform(1, 2, (2, 2, 2)) * [-1, 1]).astype(np.float32),
        covariate[:, None].astype(np.float32),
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
