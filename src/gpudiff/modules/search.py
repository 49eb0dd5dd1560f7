"""The search for a module: a sparse leading eigenvector of the difference in correlation.

It is the truncated power method (Yuan and Zhang 2013), from many starts at once. A *chain* starts
at one rewired feature, in one direction, and climbs a ladder of sizes. At each rung it keeps the
features that load most on what it held before, each with a sign.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from array_api_compat import array_namespace

from gpudiff._core.arrays import Array, take_rows
from gpudiff.modules.rows import Eigengenes, Rows

Ladder = list[tuple[int, int]]
"""At each rung, the features to keep in the start's own layer and in its partner."""

_FEATURES_PER_START, _FEWEST_STARTS, _MOST_STARTS = 25, 8, 24
"""With 8 starts among 600 features, a large stable module often took them all."""
_DAMPING = 0.5
"""A load counts the other groups by half, or chance low correlations there would steer it."""
_SHORTLIST = 24  # Features for each chain that stay after its first step.
_NO_LOAD = 1e-6  # A constant row's is 0, and it must not make up the numbers.
_WITHIN = [(size, size) for size in (12, 6, 12, 25, 50, 100, 200)]
# Across two layers, one regulator with many targets is as likely as a square block.
_ACROSS = [(1, 12), (1, 25), (3, 12), (6, 6), (6, 25), (12, 12), (25, 25), (50, 50), (150, 150)]


class Rung(NamedTuple):
    """The chains at one size."""

    scores: Array
    """(batch, directions, starts)."""
    signs: list[Array]
    """For each layer, (batch, chains, features): 1 or -1 for a member, else 0."""
    features: list[Array]
    """For each layer, (batch, features): which features those are."""


def ladders(sizes: Sequence[int]) -> list[Ladder]:
    """Return the ladder of each layer's starts, for layers of these sizes."""
    fitted = []
    for own, partners in zip(sizes, reversed(sizes), strict=True):
        full = _WITHIN if len(sizes) == 1 else _ACROSS
        first, *rungs = ((min(a, own), min(b, partners)) for a, b in full)
        fitted.append([first, *dict.fromkeys(rungs)])
    return fitted


def n_chains(n_features: int, n_groups: int) -> int:
    """The most vectors that the search holds for each labelling."""
    return _n_starts(n_features) * 2 * n_groups


def _n_starts(n_features: int) -> int:
    return min(max(n_features // _FEATURES_PER_START, _FEWEST_STARTS), _MOST_STARTS)


def best_scores(rows: Rows, rewiring: Sequence[Array], plan: list[Ladder]) -> Array:
    """Return the best score of each rung and direction, as (batch, rungs x directions)."""
    xp = rows.backend.xp
    return xp.concat([xp.max(rung.scores, axis=2) for rung in climb(rows, rewiring, plan)], axis=1)


def climb(rows: Rows, rewiring: Sequence[Array], plan: list[Ladder]) -> Iterator[Rung]:
    """Yield every rung but each ladder's first, which only finds a start's neighbours."""
    for home, ladder in enumerate(plan):
        yield from _climb_from(rows, home, rewiring[home], ladder)


def _climb_from(rows: Rows, home: int, rewiring: Array, ladder: Ladder) -> Iterator[Rung]:
    xp, directions = rows.backend.xp, rows.directions
    features = [xp.arange(layer.size, dtype=xp.int64)[None, :] for layer in rows.layers]
    starts = _largest(rewiring, _n_starts(sum(layer.size for layer in rows.layers)))
    n_starts, n_directions = starts.shape[1], len(directions.high)
    high, low = (np.repeat(x, n_starts, axis=0) for x in directions)
    first = rows.layers[home].take(xp.concat([starts] * n_directions, axis=1))
    held = [Eigengenes(None, first.left, first.right)] * len(rows.layers)

    for number, (own_size, partner_size) in enumerate(ladder):
        # With one layer both entries are the same, and there is one step.
        for layer, size in {rows.partner(home): partner_size, home: own_size}.items():
            loads = rows.loads(layer, held[rows.partner(layer)], high - _DAMPING * low)
            strengths = xp.abs(loads)
            least = xp.sort(strengths, axis=2, stable=False)[:, :, -min(size, loads.shape[2])]
            least = xp.maximum(least, _NO_LOAD)[:, :, None]
            if loads.shape[2] > (room := _SHORTLIST * len(high)):
                strengths /= least
                features[layer] = kept = _largest(xp.max(strengths, axis=1), room)
                loads, rows = _columns(loads, kept), rows.narrowed(layer, kept)
            signs = xp.astype(loads >= least, xp.int8) - xp.astype(loads <= -least, xp.int8)
            held[layer] = rows.layers[layer].combined(xp.astype(signs, xp.float32))
        if number:
            scores = _scores(rows, held, rows.floats(high), rows.floats(low))
            scores = xp.reshape(scores, (-1, n_directions, n_starts))
            yield Rung(scores, [x.entries for x in held], [*features])


def _scores(rows: Rows, held: list[Eigengenes], high: Array, low: Array) -> Array:
    """The difference in the root of the members' eigenvalue, 1 + (k - 1) x their mean r.

    Eigenvalues themselves would let chance differences in a large stable module fill the null.
    """
    xp = rows.backend.xp
    counts = [xp.maximum(xp.vecdot(x.entries, x.entries), 1.0) for x in held]
    excess = rows.totals(held) / xp.sqrt(counts[0] * counts[-1])[:, :, None]

    def root(x: Array) -> Array:
        return xp.sign(x) * (xp.sqrt(1 + xp.abs(x)) - 1)

    upper, lower = (root(xp.sum(excess * weights, axis=2)) for weights in (high, low))
    # A module that is stronger in the other groups, with negative signs, is the other direction's.
    return upper - xp.maximum(lower, -xp.abs(upper))


def _largest(x: Array, count: int) -> Array:
    """The places of each row's largest values."""
    xp = array_namespace(x)
    return xp.astype(xp.argsort(-x, axis=1, stable=False)[:, : min(count, x.shape[1])], xp.int64)


def _columns(x: Array, kept: Array) -> Array:
    """Take the same (batch, k) places from every chain of (batch, chains, features)."""
    xp, (batch, chains, size) = array_namespace(x), x.shape
    places = xp.reshape(
        xp.broadcast_to(kept[:, None, :], (batch, chains, kept.shape[1])), (batch * chains, -1)
    )
    return xp.reshape(take_rows(xp.reshape(x, (-1, size)), places), (batch, chains, -1))
