"""Spread runs of permutations over the workers: by tests and, where those are long, in pieces."""

import numpy as np
from numpy.typing import NDArray

from gpudiff._core.runtime import Runtime
from gpudiff.backends import Backend
from gpudiff.expression.screen.batches import pairings
from gpudiff.expression.screen.plan import Screen
from gpudiff.study import Matrix
from gpudiff.study.design import Codes

_TASKS_PER_WORKER = 4  # Stints end early by chance, so one task each would leave workers idle.
_LEAST_TASK = 1 / 64  # Of a device's capacity. A smaller task is not worth its reading.


def run_stints(screen: Screen, runtime: Runtime, stints: Codes) -> Codes:
    """Run (test, start, stop, needed) stints, and return their (exceedances, ends).

    Tests are in increasing order. A stint ends with the permutation that brings what is needed.
    One that was cut into pieces may end short of both that and its stop.
    """
    workers, (tests, starts, stops, needed) = runtime.workers, stints
    steps = screen.widths(tests) * (stops - starts)
    fair_share = steps.sum() / (_TASKS_PER_WORKER * workers.count)
    shares = steps / np.clip(
        fair_share, _LEAST_TASK * workers.capacity.steps, workers.capacity.steps
    )
    pieces = np.ceil(shares).astype(np.intp)
    owner = np.repeat(np.arange(len(tests)), pieces)
    firsts = np.cumsum(pieces) - pieces
    piece = np.arange(len(owner)) - firsts[owner]
    edges = [
        starts[owner] + (stops - starts)[owner] * x // pieces[owner] for x in (piece, piece + 1)
    ]
    in_pieces = np.stack([tests[owner], *edges, needed[owner]])

    features = tests[owner] // len(screen.groups)
    parts = cut(np.maximum(screen.reading(workers.capacity, features), (shares / pieces)[owner]))
    screen.matrix.expect(np.unique(features))
    tasks = ((in_pieces[:, part], screen.carry(features[part])) for part in parts)
    label = f"Permutations to {stops.max():,}"
    found, ends = np.hstack([*runtime.map(_run, screen.shared, tasks, label, len(parts))])

    # A piece was not told of the earlier ones' exceedances. If it ran too far, it is dropped.
    before = np.cumsum(found) - found
    before -= before[firsts[owner]]
    kept = (before == 0) | (before + found < needed[owner])
    return np.stack(
        [np.add.reduceat(found * kept, firsts), np.maximum.reduceat(ends * kept, firsts)]
    )


def cut(shares: NDArray[np.floating]) -> list[slice]:
    """Cut a list into tasks, given the share of a task that each item takes."""
    starts = np.flatnonzero(np.diff(np.floor(np.cumsum(shares) - shares), prepend=-1)).tolist()
    return [slice(*ends) for ends in zip(starts, [*starts[1:], len(shares)], strict=True)]


def _run(screen: Screen, backend: Backend, task: tuple[Codes, Matrix | None]) -> Codes:
    stints, carried = task
    tests, test_of_stint = np.unique(stints[0], return_inverse=True)
    results, seen = np.empty((2, stints.shape[1]), dtype=np.int64), 0
    for paired in pairings(screen, backend, tests, carried):
        for batch in paired.batches(backend):
            in_batch = np.full(len(tests), -1)
            in_batch[seen + batch.places] = np.arange(len(batch.places))
            own = np.flatnonzero(in_batch[test_of_stint] >= 0)
            results[:, own] = batch.permute(in_batch[test_of_stint[own]], *stints[1:, own])
        seen += len(paired.groups)
    return results
