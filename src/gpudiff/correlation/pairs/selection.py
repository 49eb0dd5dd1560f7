"""The last pass: keep the best pairs, and count each feature's significant ones."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpudiff._core.arrays import Array, Namespace, look_up
from gpudiff._core.fdr import Floats
from gpudiff._core.runtime import Runtime
from gpudiff.backends import Backend, to_host
from gpudiff.correlation.models.classical import ClassicalTest, fisher
from gpudiff.correlation.models.mixture import KIND_OF_PATTERN, KINDS, Mixture
from gpudiff.correlation.pairs.formulas import Moments
from gpudiff.correlation.pairs.grid import Histogram
from gpudiff.correlation.pairs.passes import Found, Pairs
from gpudiff.correlation.pairs.regions import Region

Rows = dict[str, NDArray[Any]]
"""Columns of pairs, on the host."""
_PIECE = 2**18


@dataclass(frozen=True)
class Verdicts:
    """What is known of every cell's pairs. Each array is indexed by cell."""

    pairs: Pairs
    scores: Floats
    qvalues: Floats
    patterns: NDArray[np.int8] | None
    """(cells, 2, 2, 2), for a mixture."""
    significant: NDArray[np.bool_]
    leading: NDArray[np.bool_]
    """Whether the cell may hold one of the best `top` pairs."""
    top: int

    @classmethod
    def of(
        cls,
        pairs: Pairs,
        scorer: Mixture | ClassicalTest,
        observed: Histogram,
        scores: Floats,
        qvalues: Floats,
        alpha: float,
        top: int,
    ) -> "Verdicts":
        by_cell = np.full((2, pairs.cells.count), np.nan)
        by_cell[:, observed.cells] = scores, qvalues
        order = np.argsort(-scores)
        last = np.searchsorted(np.cumsum(observed.counts[order]), top)
        leading = by_cell[0] >= (scores[order[last]] if top else np.inf)
        significant = by_cell[1] <= alpha
        patterns = None
        if isinstance(scorer, Mixture):
            patterns = np.zeros((pairs.cells.count, 2, 2, 2), dtype=np.int8)
            if len(shown := np.flatnonzero(leading | significant)):
                patterns[shown] = scorer.patterns(shown)
        return cls(pairs, by_cell[0], by_cell[1], patterns, significant, leading, top)

    def select(self, runtime: Runtime) -> tuple[Rows, NDArray[np.int64]]:
        """Return the best pairs in order, and each feature's significant pairs of each kind."""
        blocks = self.pairs.blocks(runtime)
        best = _Best(self.top)
        degrees = np.zeros((len(self.pairs.aligned.features), len(KINDS)), dtype=np.int64)
        for rows, counts in runtime.map(_select_block, self, blocks, "Ranking pairs", len(blocks)):
            for piece in rows:
                best.add(piece)
            degrees += counts
        return best.ordered(), degrees

    def each_significant(self, runtime: Runtime) -> Iterator[Rows]:
        """Yield every significant pair, a bounded number at a time."""
        backend = runtime.backend
        pieces: list[Rows] = []
        for block in self.pairs.blocks(runtime):
            for found in self.pairs.find(block, backend.asarray(self.significant), backend):
                pieces.append(self._rows(found, None, backend))
                if sum(len(piece["a"]) for piece in pieces) >= _PIECE:
                    yield _joined(pieces)
                    pieces = []
        if pieces:
            yield _joined(pieces)

    def _rows(self, found: Found, kept: Array | None, backend: Backend) -> Rows:
        """Bring some pairs to the host, with all that the table needs."""

        def host(x: Array) -> NDArray[Any]:
            x = backend.xp.broadcast_to(x, found.a.shape)
            return to_host(x if kept is None else look_up(x, kept))

        cells = host(found.cells)
        first, second = (Moments(*(host(x).astype(np.float64) for x in m)) for m in found[3:])
        constants, test = self.pairs.constants(), self.pairs.cells
        rows = {"a": host(found.a), "b": host(found.b), "qvalue": self.qvalues[cells]}
        for name, group in ("1", first), ("2", second):
            rows |= {f"r_{name}": np.clip(group.r, -1, 1), f"n_{name}": group.n.astype(np.int32)}
        if isinstance(test, ClassicalTest):
            score = test.score(np, first, second, constants, self.pairs.aligned.gaps)
            # Rounding must not move a pair past its cell's edge, and so out of order.
            rows["score"] = np.clip(
                score, test.scores(cells), np.nextafter(test.scores(cells + 1), 0)
            )
            rows["pvalue"] = test.pvalues(first, second, constants)
        elif self.patterns is not None:
            rows["score"] = self.scores[cells]
            rows["pattern"] = self.patterns.ravel()[_pattern_places(cells, first.r, second.r, np)]
        rows["contrast"] = fisher(np, first, second, constants)
        return rows


def _select_block(
    verdicts: Verdicts, backend: Backend, block: Region
) -> tuple[list[Rows], NDArray[np.int64]]:
    xp = backend.xp
    significant, leading = backend.asarray(verdicts.significant), backend.asarray(verdicts.leading)
    if verdicts.patterns is not None:
        patterns, kinds = (
            backend.asarray(verdicts.patterns.ravel()),
            backend.asarray(KIND_OF_PATTERN),
        )
    best = _Best(verdicts.top)
    size = len(verdicts.pairs.aligned.features) * len(KINDS)
    degrees = xp.zeros(size, dtype=xp.int64)
    for found in verdicts.pairs.find(block, significant | leading, backend):
        called = look_up(significant, found.cells)
        kind = 0
        if verdicts.patterns is not None:
            places = _pattern_places(found.cells, found.first.r, found.second.r, xp)
            kind = look_up(kinds, look_up(patterns, places))
        ends = [(feature * len(KINDS) + kind)[called] for feature in (found.a, found.b)]
        degrees += backend.bincount(xp.concat(ends), size)
        best.add(verdicts._rows(found, xp.nonzero(look_up(leading, found.cells))[0], backend))
    return best.pieces, to_host(degrees).reshape(-1, len(KINDS))


def _pattern_places(cells: Array, r_1: Array, r_2: Array, xp: Namespace) -> Array:
    places = xp.astype(cells, xp.int64)
    for fact in r_1 > 0, r_2 > 0, xp.abs(r_1) > xp.abs(r_2):
        places = 2 * places + xp.astype(fact, xp.int64)
    return places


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
        """Order by score. Within a cell, a larger difference in z leads."""
        if not self.pieces:
            return {}
        rows = _joined(self.pieces)
        order = np.lexsort((rows["b"], rows["a"], -rows["contrast"], -rows["score"]))[: self.top]
        return {name: column[order] for name, column in rows.items()}


def _joined(pieces: list[Rows]) -> Rows:
    return {name: np.concatenate([piece[name] for piece in pieces]) for name in pieces[0]}
