"""Score given sets of features, many sets of a similar size at once."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from gpudiff._core.arrays import Array, spans
from gpudiff._core.fdr import Floats
from gpudiff.backends import to_host
from gpudiff.modules.features import partner_weights, rewiring, rooted, typical_change
from gpudiff.modules.rows import Rows, Weights
from gpudiff.study.matrix import Indices

Members = Sequence[Indices]
"""One set's features in each layer."""
Singles = NDArray[np.float32]

_POWER_STEPS = 30  # An eigenvector that has not settled by then has no gap to find.
_BUNDLED_FEATURES = 4096  # Bounds the copy of their rows.
_SIZES_PER_DOUBLING = 4  # Padding then adds a tenth to a set's size, on average.
_NO_LENGTH = 1e-20  # Keeps a set of constant rows from 0 / 0.


@dataclass(frozen=True)
class Bundle:
    """Some sets, padded to one size. Each list holds a (sets, size) array for each layer."""

    numbers: Indices
    features: list[Indices]
    present: list[Singles]
    """0 in the padding."""

    def rows(self, rows: Rows) -> Rows:
        """The sets' rows, with a batch entry for each labelling and set."""
        return rows.take([rows.backend.asarray(x[None]) for x in self.features])


@dataclass(frozen=True)
class Scorer:
    """A bundle, with what its scores hold fixed under every labelling."""

    bundle: Bundle
    weights: list[Singles]
    pattern: list[Singles]
    """The leading eigenvector of the correlations that the groups share."""

    @classmethod
    def of(cls, bundle: Bundle, rows: Rows) -> "Scorer":
        """Take them from one labelling's rows. They pool the groups, so any will do."""
        rows = bundle.rows(rows)
        weights = partner_weights(rows, [*map(rows.floats, bundle.present)])
        pattern = _leading_vectors(rows, bundle, rows.shares)
        return cls(bundle, [*map(to_host, weights)], [to_host(x)[:, 0] for x in pattern])

    def scores(self, rows: Rows) -> Array:
        """Return (batch, sets, 2): how much the pattern's strength differs, and any pair does.

        The first is far stronger where a set gains or loses its correlation as a whole. The second
        sees a change in a part of it, or of sign.
        """
        xp, batch = rows.backend.xp, rows.layers[0].left.shape[0]
        rows = self.bundle.rows(rows)
        weights, pattern = (
            [xp.tile(rows.floats(x), (batch, 1)) for x in fixed]
            for fixed in (self.weights, self.pattern)
        )
        # Like the log of an eigenvalue, asinh has the same noise whatever the strength.
        strengths = xp.asinh(
            rows.totals(rows.eigengenes([x[:, None, :] for x in pattern]))[:, 0, :]
        )
        shares = rows.floats(rows.shares[:, None])
        spread = xp.sqrt((strengths - strengths @ shares) ** 2 @ shares)[:, 0]
        pairs = xp.vecdot(rewiring(rows, weights, 0), weights[0])
        scores = xp.stack([spread, rooted(pairs)], axis=1)
        return xp.reshape(scores, (batch, -1, 2))


def bundles(sets: Sequence[Members]) -> Iterator[Bundle]:
    """Group the sets by size."""
    alike: dict[tuple[int, ...], list[int]] = defaultdict(list)
    for number, members in enumerate(sets):
        alike[tuple(_padded_size(len(x)) for x in members)].append(number)
    for sizes, numbers in alike.items():
        for some in spans(len(numbers), max(1, _BUNDLED_FEATURES // sum(sizes))):
            layers = list(zip(*(sets[number] for number in numbers[some]), strict=True))
            present = [
                np.arange(size) < np.array([*map(len, own)])[:, None]
                for size, own in zip(sizes, layers, strict=True)
            ]
            features = [np.zeros(mask.shape, dtype=np.intp) for mask in present]
            for target, mask, own in zip(features, present, layers, strict=True):
                target[mask] = np.concatenate(own)
            yield Bundle(np.array(numbers[some]), features, [x.astype(np.float32) for x in present])


def aligning_signs(sets: Sequence[Members], rows: Rows) -> list[list[Floats]]:
    """Return the signs that make each set's correlations most positive, for each layer.

    They are those of the groups together, or else of one group: a reversal cancels in the sum.
    """
    xp, found = rows.backend.xp, {}
    for bundle in bundles(sets):
        own = bundle.rows(rows)
        mixtures = own.shares, *np.eye(len(own.shares))
        trials = zip(*(_leading_vectors(own, bundle, x) for x in mixtures), strict=True)
        signs = [
            (1 - 2 * xp.astype(xp.concat(vectors, axis=1) < 0, xp.float32)) * own.floats(x[:, None])
            for vectors, x in zip(trials, bundle.present, strict=True)
        ]
        best = (np.abs(to_host(own.totals(own.eigengenes(signs)))) @ own.shares).argmax(axis=1)
        layers = [to_host(x)[np.arange(len(best)), best].astype(float) for x in signs]
        for place, number in enumerate(bundle.numbers):
            found[number] = [x[place, x[place] != 0] for x in layers]
    return [found[number] for number in range(len(sets))]


def typical_changes(sets: Sequence[Members], rows: Rows) -> Floats:
    """Return the root mean square of r_2 - r_1 over each set's pairs."""
    changes = np.empty(len(sets))
    for bundle in bundles(sets):
        present = [*map(rows.floats, bundle.present)]
        changes[bundle.numbers] = to_host(typical_change(bundle.rows(rows), present))
    return changes


def _padded_size(size: int) -> int:
    step = np.ceil(np.log2(size) * _SIZES_PER_DOUBLING) / _SIZES_PER_DOUBLING
    return max(size, int(2**step))


def _leading_vectors(rows: Rows, bundle: Bundle, weights: Weights) -> list[Array]:
    """Each set's leading eigenvector, or singular vectors, as (sets, 1, size) for each layer."""
    xp = rows.backend.xp
    masks = [rows.floats(x[:, None, :]) for x in bundle.present]
    # Equal entries could be orthogonal to a pattern of opposite signs.
    vectors = [x * rows.floats(2 + np.cos(np.arange(x.shape[2]))) for x in masks]
    for _ in range(_POWER_STEPS):
        for layer, mask in enumerate(masks):
            partners = rows.layers[rows.partner(layer)].combined(vectors[rows.partner(layer)])
            loads = rows.loads(layer, partners, weights[None]) * mask
            if rows.single:  # With its diagonal, the matrix has no negative eigenvalue.
                loads += vectors[layer]
            vectors[layer] = loads / xp.sqrt(xp.vecdot(loads, loads) + _NO_LENGTH)[:, :, None]
    return vectors
