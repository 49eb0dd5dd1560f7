"""How much each feature's correlations with its partners changed."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np
from array_api_compat import array_namespace

from gpudiff._core.arrays import Array, spans
from gpudiff.modules.rows import Layer, Rows, Weights, mixed

Term = Callable[[Sequence[Array]], Array]
"""From some pairs' correlations in each group to a new array of what the pairs add to a sum."""

_MOST_PAIRS = 2**20
"""Forming up to this many pairs under each labelling costs no more than the search does."""
_SAMPLED_PARTNERS = 4096  # Enough for a weight or an average, and it keeps their cost linear.
_ABOVE_ONE = 1.001  # Two copies of one feature would otherwise give 0 / 0.
_NO_CHANGE = 1e-12  # What rounding alone can add up to.
_TILE = 2**16  # The several temporaries of a term stay in a core's cache.
_FEWEST_ROWS = 64  # Of a tile: a thinner product runs far below BLAS's speed.


def rewiring(rows: Rows, weights: Sequence[Array], layer: int) -> Array:
    """Score a layer's features, as (batch, features), given each layer's `partner_weights`.

    The score sums tanh(z_2 - z_1)^4 over the partners, which favours a few large changes. Where
    the pairs are many it sums (r_2 - r_1)^2, which needs none of them to be formed.
    """
    own, partners = rows.layers[layer], rows.layers[rows.partner(layer)]
    weight = weights[rows.partner(layer)]
    if forms_pairs(own.size, partners.size, int(rows.sizes.sum())):
        term = partial(_fourth_powers, rows)
        sums = _pair_sums(rows, own, partners, term, weight)
    else:
        term = partial(_squares, rows)
        sums = _sums_of_squares(rows, own, partners, weight)
    return sums - weight * _with_itself(rows, own, term) if rows.single else sums


def rooted(sums: Array) -> Array:
    """Take the fourth root, which makes the nulls alike in shape, so that they can be pooled."""
    return array_namespace(sums).maximum(sums, _NO_CHANGE) ** 0.25


def every_rewiring(rows: Rows, weights: Sequence[Array]) -> list[Array]:
    """Score each layer's features."""
    return [rewiring(rows, weights, layer) for layer in range(len(rows.layers))]


def forms_pairs(n_features: int, n_partners: int, n_samples: int) -> bool:
    """Whether the pairs are few, or cost less than the products of the samples would."""
    return n_features * n_partners <= max(_MOST_PAIRS, (n_features + n_partners) * n_samples)


def partner_weights(rows: Rows, present: Sequence[Array]) -> list[Array]:
    """Weigh each feature by 1 / (the sum of its r^4 in its own layer, itself included).

    A large module that keeps its correlation then counts about as one partner. Unweighted, a
    feature's chance correlation with it would count once for every member, and drown the rest.
    """

    def likeness(correlations: Sequence[Array]) -> Array:
        return _squared(_squared(mixed(rows.shares, correlations)))

    return [
        mask / (1 + _sampled_sums(rows, layer, layer, likeness, mask))
        for layer, mask in zip(rows.layers, present, strict=True)
    ]


def typical_change(rows: Rows, present: Sequence[Array]) -> Array:
    """The root mean square of r_2 - r_1 over the pairs of the `present` features, as (batch,)."""
    xp = rows.backend.xp
    term = partial(_squares, rows)
    sums = _sampled_sums(rows, rows.layers[0], rows.layers[-1], term, present[-1])
    n_pairs = xp.sum(present[0], axis=1) * (xp.sum(present[-1], axis=1) - float(rows.single))
    return xp.sqrt(xp.maximum(xp.vecdot(sums, present[0]), 0.0) / n_pairs)


def _contrasts(rows: Rows) -> Iterator[tuple[Weights, Weights, float]]:
    """Yield each group against the rest, with a weight that follows its precision."""
    high, low = (x[: len(x) // 2] for x in rows.directions)
    precision = (high @ rows.shares) * (1 - high @ rows.shares)
    return zip(high, low, (precision / precision.sum()).tolist(), strict=True)


def _squares(rows: Rows, correlations: Sequence[Array]) -> Array:
    squares, weights = [], []
    for high, low, weight in _contrasts(rows):
        squares.append(_squared(mixed(high, correlations) - mixed(low, correlations)))
        weights.append(weight)
    return mixed(np.array(weights), squares)


def _fourth_powers(rows: Rows, correlations: Sequence[Array]) -> Array:
    powers, weights = [], []
    for high, low, weight in _contrasts(rows):
        first, second = mixed(high, correlations), mixed(low, correlations)
        change, scale = first - second, first * second
        scale -= _ABOVE_ONE
        change /= scale  # Up to its sign, tanh of the difference of Fisher's z.
        powers.append(_squared(_squared(change)))
        weights.append(weight * weight)
    return mixed(np.array(weights), powers)


def _squared(x: Array) -> Array:
    x *= x
    return x


def _with_itself(rows: Rows, layer: Layer, term: Term) -> Array:
    return term(rows.backend.xp.unstack(layer.own, axis=2))


def _pair_sums(rows: Rows, own: Layer, partners: Layer, term: Term, weights: Array) -> Array:
    """Sum a weighted term over each feature's partners, a tile of pairs at a time."""
    xp, batch = rows.backend.xp, own.left.shape[0]
    entries = rows.backend.batch_entries if rows.backend.max_threads else _TILE
    height = min(own.size, max(entries // partners.size, _FEWEST_ROWS))
    pieces = []
    for some in spans(batch, max(1, entries // (height * partners.size))):
        weight = weights[some if weights.shape[0] > 1 else slice(None), :, None]
        rights = [partners.right[some, :, columns].mT for columns in rows.columns]
        sums = [
            term([own.left[some, tile, c] @ x for c, x in zip(rows.columns, rights, strict=True)])
            @ weight
            for tile in spans(own.size, height)
        ]
        pieces.append(xp.concat(sums, axis=1)[:, :, 0])
    return xp.concat(pieces)


def _sampled_sums(rows: Rows, own: Layer, partners: Layer, term: Term, weights: Array) -> Array:
    """Like `_pair_sums` without a feature's pair with itself, from evenly spaced partners."""
    xp = rows.backend.xp
    step = -(-partners.size // _SAMPLED_PARTNERS)
    sampled = partners.take(xp.arange(0, partners.size, step, dtype=xp.int64)[None, :])
    sums = _pair_sums(rows, own, sampled, term, weights[:, ::step])
    if own is partners:
        taken = rows.floats(np.arange(own.size) % step == 0)
        sums = sums - taken * weights * _with_itself(rows, own, term)
    return sums * (partners.size / sampled.size)


def _sums_of_squares(rows: Rows, own: Layer, partners: Layer, weights: Array) -> Array:
    """With D = U diag(w) V', a row of D has the squared length u' diag(w) V'V diag(w) u."""
    xp = rows.backend.xp
    scaled = partners.right * xp.sqrt(weights)[:, :, None]
    products = sum(
        weight * np.outer(high - low, high - low) for high, low, weight in _contrasts(rows)
    )
    group = rows.by_column(np.eye(len(rows.columns)))
    gram = (scaled.mT @ scaled) * (group.mT @ rows.floats(products) @ group)
    return xp.vecdot(own.left @ gram, own.left)
