"""The last pass: keep the best pairs, and count each feature's significant ones."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpudiff._core.arrays import Array, look_up
from gpudiff._core.fdr import Floats
from gpudiff._core.runtime import Runtime
from gpudiff.backends import Backend, to_host
from gpudiff.correlation.models.classical import fisher
from gpudiff.correlation.models.method import Columns, Method
from gpudiff.correlation.models.mixture import KIND_OF_PATTERN, KINDS, Mixture
from gpudiff.correlation.pairs.formulas import Moments
from gpudiff.correlation.pairs.grid import Histogram
from gpudiff.correlation.pairs.passes import Found, Pairs, constants_of
from gpudiff.correlation.pairs.regions import Region

Rows = Columns
"""Columns of pairs, on the host. Features and groups are numbered as in the pool."""
_PIECE = 2**18  # Rows that are worth holding before they are sorted or handed on.


@dataclass(frozen=True)
class Verdicts:
    """What is known of every bin's pairs."""

    pairs: Pairs
    method: Method
    observed: Histogram
    by_bin: dict[str, Floats]
    """The score and q-values of each of the observed bins."""
    alpha: float

    @property
    def called(self) -> NDArray[np.bool_]:
        """Whether each of the observed bins is significant."""
        return self.by_bin["qvalue"] <= self.alpha

    @property
    def n_significant(self) -> int:
        return int(self.observed.counts[self.called].sum())

    def select(self, top: int | None, runtime: Runtime) -> tuple[Rows, NDArray[np.int64]]:
        """Return the best pairs in order, and each feature's significant pairs of each kind."""
        n_pairs, scores = int(self.observed.counts.sum()), self.by_bin["score"]
        top = n_pairs if top is None else min(top, n_pairs)
        order = np.argsort(-scores)
        last = np.searchsorted(np.cumsum(self.observed.counts[order]), top)
        search = _Search.of(self, scores >= (scores[order[last]] if top else np.inf), top)
        blocks = self.pairs.blocks(runtime) if top or self.n_significant else []
        best = _Best(top)
        degrees = np.zeros((len(self.pairs.pool.features), len(KINDS)), dtype=np.int64)
        for rows, counts in runtime.map(
            _select_block, search, blocks, "Ranking pairs", len(blocks)
        ):
            for piece in rows:
                best.add(piece)
            degrees += counts
        return best.ordered(), degrees

    def each_significant(self, runtime: Runtime) -> Iterator[Rows]:
        """Yield every significant pair, a bounded number at a time."""
        backend, search = runtime.backend, _Search.of(self, self.called, 0)
        pieces: list[Rows] = []
        for block in self.pairs.blocks(runtime):
            for found in self.pairs.find(block, backend.asarray(search.significant), backend):
                pieces.append(search.rows(found, block, None, backend))
                if sum(len(piece["a"]) for piece in pieces) >= _PIECE:
                    yield _joined(pieces)
                    pieces = []
        if pieces:
            yield _joined(pieces)


@dataclass(frozen=True)
class _Search:
    """What a pass looks for. Each array is indexed by bin."""

    verdicts: Verdicts
    significant: NDArray[np.bool_]
    leading: NDArray[np.bool_]
    """Whether the bin may hold one of the best `top` pairs."""
    hints: NDArray[np.int32]
    top: int

    @classmethod
    def of(cls, verdicts: Verdicts, leading: NDArray[np.bool_], top: int) -> "_Search":
        bins, count = verdicts.observed.bins, verdicts.pairs.bins.count
        marks, hints = np.zeros((2, count), dtype=bool), np.zeros(count, dtype=np.int32)
        marks[:, bins] = verdicts.called, leading
        if isinstance(verdicts.method, Mixture) and len(shown := np.flatnonzero(marks.any(axis=0))):
            hints[shown] = verdicts.method.hints(shown)
        return cls(verdicts, marks[0], marks[1], hints, top)

    def patterns(self, found: Found, backend: Backend) -> Array | None:
        if not isinstance(method := self.verdicts.method, Mixture):
            return None
        hints = look_up(backend.asarray(self.hints), found.bins)
        return method.patterns(backend.xp, hints, *(group.r for group in found.groups))

    def rows(self, found: Found, block: Region, kept: Array | None, backend: Backend) -> Rows:
        """Bring some pairs to the host, with all that the table needs."""

        def host(x: Array) -> NDArray[Any]:
            x = backend.xp.broadcast_to(x, found.a.shape)
            return to_host(x if kept is None else look_up(x, kept))

        verdicts, bins = self.verdicts, host(found.bins)
        groups = [Moments(*(host(x).astype(np.float64) for x in group)) for group in found.groups]
        constants, places = (
            constants_of(verdicts.pairs.pool),
            verdicts.observed.bins.searchsorted(bins),
        )
        rows = {"a": host(found.a), "b": host(found.b)}
        rows |= {name: values[places] for name, values in verdicts.by_bin.items()}
        rows |= verdicts.method.columns(groups, constants, bins)
        rows["r"] = np.stack([np.clip(group.r, -1, 1) for group in groups], axis=1)
        rows["n"] = np.stack([group.n.astype(np.int32) for group in groups], axis=1)
        rows["contrast"] = fisher(np, groups, constants)
        rows["either_way"] = np.full(len(bins), block.either_way)
        if (patterns := self.patterns(found, backend)) is not None:
            rows["pattern"] = host(patterns)
        return rows


def _select_block(
    search: _Search, backend: Backend, block: Region
) -> tuple[list[Rows], NDArray[np.int64]]:
    xp, pairs = backend.xp, search.verdicts.pairs
    significant, leading = backend.asarray(search.significant), backend.asarray(search.leading)
    best = _Best(search.top)
    size = len(pairs.pool.features) * len(KINDS)
    degrees = xp.zeros(size, dtype=xp.int64)
    for found in pairs.find(block, significant | leading, backend):
        called, patterns = look_up(significant, found.bins), search.patterns(found, backend)
        kind = 0 if patterns is None else look_up(backend.asarray(KIND_OF_PATTERN), patterns)
        ends = [(feature * len(KINDS) + kind)[called] for feature in (found.a, found.b)]
        degrees += backend.bincount(xp.concat(ends), size)
        best.add(search.rows(found, block, xp.nonzero(look_up(leading, found.bins))[0], backend))
    return best.pieces, to_host(degrees).reshape(-1, len(KINDS))


class _Best:
    """The best `top` of the pairs added so far, in memory that follows `top`."""

    def __init__(self, top: int) -> None:
        self.top = top
        self.pieces: list[Rows] = []
        self._held = 0

    def add(self, rows: Rows) -> None:
        self.pieces.append(rows)
        self._held += len(rows["a"])
        if self._held > 2 * self.top + _PIECE:
            self.pieces, self._held = [self.ordered()], self.top

    def ordered(self) -> Rows:
        """Order by score. Within a bin, a larger difference in z leads."""
        if not self.pieces:
            return {}
        rows = _joined(self.pieces)
        order = np.lexsort((rows["b"], rows["a"], -rows["contrast"], -rows["score"]))[: self.top]
        return {name: column[order] for name, column in rows.items()}


def _joined(pieces: list[Rows]) -> Rows:
    return {name: np.concatenate([piece[name] for piece in pieces]) for name in pieces[0]}
