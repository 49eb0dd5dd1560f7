"""Every feature's score under the same labellings, for tests of whole sets of features."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from gpudiff._core.arrays import Array, Namespace
from gpudiff._core.runtime import Runtime
from gpudiff.backends import Backend, to_host
from gpudiff.backends.scan import Fold
from gpudiff.expression.blocks import Block
from gpudiff.expression.result import ExpressionResult
from gpudiff.expression.scan import Scan
from gpudiff.study.matrix import Indices, Matrix

Scores = NDArray[np.float32]


def _shift(xp: Namespace, totals: Sequence[Array], squares: Array) -> Array:
    return totals[0] / xp.sqrt(squares)


_SIGNED_AREA = Fold(lambda xp, c, gap: gap * c, _shift)


def relabelled_scores(
    result: ExpressionResult, count: int, runtime: Runtime
) -> Iterator[tuple[Indices, Scores, Scores]]:
    """Yield blocks of rows of the matrix, with their scores and their signed shifts.

    Both are (features, 1 + count), with the real labelling first and random ones after it, and
    NaN for a feature that cannot be tested. Each feature has a scale of its own. A shift is
    positive towards group 2, or along a trend, and is 0 where there are several groups.
    """
    scan = replace(result._settings.scan(result._checked_study()), enumerate_up_to=0)
    features = np.arange(len(scan.study.matrix.features))
    blocks = scan.blocks(features, runtime.workers.capacity, count)
    tasks = ((scan.carry(block), count) for block in blocks)
    parts = runtime.map(_score, scan.shared, tasks, "Scoring labellings", len(blocks))
    for block, part in zip(blocks, parts, strict=True):
        yield block, *part


def _score(
    scan: Scan, backend: Backend, task: tuple[Indices | Matrix, int]
) -> tuple[Scores, Scores]:
    features, count = task
    block, model, xp = Block(scan, backend, features, shared=True), scan.model, backend.xp
    # A labelling can leave a feature with missing values only one group, and so no difference.
    scores = np.maximum(np.c_[block.observed, to_host(block.permuted(count))], 0)
    shifts = np.zeros_like(scores)
    if model.predictor is not None:
        # In these units no shift reaches -1, which the scan takes for no score.
        gaps = (block.rows.gaps / block.rows.ranges / len(model.labels) ** 0.5)[:, :, None]
        weights, _ = block.real_weights(0)
        real = _SIGNED_AREA.score(
            block.rows.running_sums(weights), gaps, xp.vecdot(weights, weights)
        )
        walks = replace(block.walks, coefficients=xp.astype(gaps, xp.float32))
        everyone = xp.arange(len(scores), dtype=xp.int64)
        permuted = to_host(backend.null_scores(_SIGNED_AREA, walks, everyone, slice(0, count)))
        backwards = model.levels is None and model.slots.drawn[0] == 1
        shifts = np.c_[to_host(real), np.where(permuted > -1, permuted, 0)] * (
            -1 if backwards else 1
        )
    untested = block.untested[:, None] > 0
    scores, shifts = (np.where(untested, np.nan, x).astype(np.float32) for x in (scores, shifts))
    return scores, shifts
