"""Find modules under the real labels, one after another, and choose their members.

The size that tests best is seldom the true one, so the members are chosen in a step of their own.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpudiff._core.arrays import Array
from gpudiff._core.fdr import Floats, benjamini_hochberg
from gpudiff.backends import to_host
from gpudiff.modules.features import every_rewiring
from gpudiff.modules.rows import Rows
from gpudiff.modules.search import Ladder, climb
from gpudiff.modules.significance import SearchNull
from gpudiff.study.matrix import Indices

_MEMBER_FDR = 0.05  # Of correlating with the module, where it is correlated.
_SHARE_OF_CORE = 0.5
"""Of the core's median r, and of its median change. A faint follower is no member, however many
samples make it significant, and nor is a neighbour that kept its correlation."""
_ROUNDS = 2  # The second has a better eigengene than the core's.
_FEWEST_MEMBERS = 3  # With fewer, the core stays as it is.
_BELOW_ONE = 0.999  # Fisher's z of 1 is infinite.
_NO_VARIANCE = 1e-6  # What is left of an eigengene without its only member.
_erfc = np.vectorize(math.erfc, [float])  # Importing SciPy's would slow a small run by a tenth.


class Found(NamedTuple):
    """One module."""

    score: float
    pvalue: float
    members: list[Indices]
    """In each layer."""
    signs: list[Floats]


def find_modules(
    rows: Rows,
    weights: Sequence[Array],
    usable: Sequence[NDArray[np.bool_]],
    plan: list[Ladder],
    null: SearchNull,
) -> Iterator[Found]:
    """Yield the best module, then the best among the other features, and so on.

    Each is judged against the best of all the features under each labelling, and is given no better
    score than those before it. So one p-value bounds the chance of any false module.
    """
    backend = rows.backend
    free = [*map(np.flatnonzero, usable)]
    ceiling = np.inf
    while min(map(len, free)) > rows.single:
        places = [backend.asarray(x[None]) for x in free]
        rest = rows.take(places)
        own_weights = [
            backend.xp.take(w, x[0, :], axis=1) for w, x in zip(weights, places, strict=True)
        ]
        score, direction, core = _best_core(rest, own_weights, plan, null)
        if sum(map(np.count_nonzero, core)) < 2 or not all(map(np.any, core)):
            return
        signs = _members(rest, direction, core)
        members = [own[x != 0] for own, x in zip(free, signs, strict=True)]
        ceiling = min(ceiling, score)
        yield Found(ceiling, null.pvalue(ceiling), members, [x[x != 0] for x in signs])
        free = [own[(a == 0) & (b == 0)] for own, a, b in zip(free, signs, core, strict=True)]


def _best_core(
    rows: Rows, weights: Sequence[Array], plan: list[Ladder], null: SearchNull
) -> tuple[float, int, list[Floats]]:
    """Return the best chain's standardised score, its direction, and each layer's signs."""
    rungs = list(climb(rows, every_rewiring(rows, weights), plan))
    scores = [to_host(rung.scores)[0] for rung in rungs]
    standard = null.standardise(np.concatenate([x.max(axis=1) for x in scores]))
    number, direction = divmod(int(standard.argmax()), len(scores[0]))
    chain = direction * scores[number].shape[1] + int(scores[number][direction].argmax())
    core = [np.zeros(layer.size) for layer in rows.layers]
    for target, signs, features in zip(core, *rungs[number][1:], strict=True):
        target[to_host(features)[0]] = to_host(signs[0, chain, :])
    return float(standard.max()), direction, core


def _members(rows: Rows, direction: int, core: list[Floats]) -> list[Floats]:
    """Keep the features that follow the module where it is correlated, and change as it does."""
    members = list(core)
    for _ in range(_ROUNDS):
        for layer in range(len(members)):
            follows, change = _against(rows, layer, direction, members[rows.partner(layer)])
            n_samples = rows.sizes[rows.directions.high[direction] > 0].sum()
            z = np.arctanh(np.minimum(np.abs(follows), _BELOW_ONE)) * np.sqrt(n_samples - 3)
            chosen = benjamini_hochberg(_erfc(z / math.sqrt(2))) <= _MEMBER_FDR
            # The size that tests best can also be too large, and half of that core is chance.
            if (sure := chosen & (core[layer] != 0)).any():
                for measure in np.abs(follows), change:
                    chosen &= measure >= _SHARE_OF_CORE * np.median(measure[sure])
            if chosen.sum() >= (_FEWEST_MEMBERS if rows.single else 1):
                members[layer] = np.sign(follows) * chosen
    return members


def _against(rows: Rows, layer: int, direction: int, signs: Floats) -> tuple[Floats, Floats]:
    """Return each feature's r with the members' eigengene, and the change in its mean r with them.

    A member is left out of what it is compared with.
    """
    high, low = (x[direction] for x in rows.directions)
    module = rows.layers[rows.partner(layer)].combined(rows.floats(signs[None, None]))
    upper, lower = to_host(rows.loads(layer, module, np.stack([high, low])))[0].astype(float)
    variance = float(to_host(module.left * module.right * rows.by_column(high)).sum())
    own = signs if rows.single else 0
    variance_without = np.maximum(variance - 2 * own * upper - own * own, _NO_VARIANCE)
    count = np.maximum(np.count_nonzero(signs) - own * own, 1)
    return upper / np.sqrt(variance_without), np.sign(upper) * (upper - lower) / count
