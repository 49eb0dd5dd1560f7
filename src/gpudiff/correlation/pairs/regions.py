"""Which pairs to test, as regions that split into blocks of work."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gpudiff._core.arrays import spans
from gpudiff.errors import InputError, some_of
from gpudiff.study import Matrix, Study
from gpudiff.study.matrix import Indices

LISTED_COST = 64  # A listed pair costs about as much as this many in a matrix product.


@dataclass(frozen=True)
class Region:
    """Pairs of features, which are numbered through `data` and then `other`."""

    rows: Indices
    columns: Indices
    layout: Literal["full", "upper", "listed"]
    """Every row with every column; each two of one set of features; or row i with column i."""
    either_way: bool = False
    """Whether nothing but the input's order says which of a pair's features comes first."""
    gaps: bool = False
    """Whether its pairs are counted as if they lacked values."""

    @property
    def shape(self) -> tuple[int, int]:
        """A sample has rows and columns for each labelling, on a first axis."""
        return self.rows.shape[-1], self.columns.shape[-1]

    @property
    def n_pairs(self) -> int:
        height, width = self.shape
        return {"full": height * width, "upper": height * (height - 1) // 2}.get(
            self.layout, height
        )

    @property
    def features(self) -> Indices:
        """The features in any pair, in order."""
        return np.flatnonzero(np.bincount(np.r_[self.rows.ravel(), self.columns.ravel()]))

    def renumbered(self, numbers: Indices) -> "Region":
        """Give the features new numbers, in whose order they go. Those that get -1 are dropped."""
        rows, columns = numbers[self.rows], numbers[self.columns]
        if self.layout != "listed":
            return replace(
                self, rows=np.sort(rows[rows >= 0]), columns=np.sort(columns[columns >= 0])
            )
        order = np.lexsort((np.maximum(rows, columns), np.minimum(rows, columns)))
        order = order[np.minimum(rows, columns)[order] >= 0]
        return replace(self, rows=rows[order], columns=columns[order])

    def split_by_gaps(self, incomplete: NDArray[np.bool_], directed: bool) -> list["Region"]:
        """Set apart the pairs of complete features, which cost far less.

        That can turn a pair round, so it is not done to one set's pairs if they are `directed`.
        """
        rows, columns = incomplete[self.rows], incomplete[self.columns]
        if self.layout == "listed":
            whole, lacking = ~(rows | columns), rows | columns
            plain, others = self.part(whole, whole), [self.part(lacking, lacking)]
        elif self.layout == "full":
            plain = self.part(~rows, ~columns)
            others = [self.part(rows, slice(None)), self.part(~rows, columns)]
        elif directed:
            return [replace(self, gaps=bool(rows.any()))]
        else:
            plain = self.part(~rows, ~rows)
            others = [self.part(rows, rows), replace(self.part(rows, ~rows), layout="full")]
        return [x for x in (plain, *(replace(x, gaps=True) for x in others)) if x.n_pairs]

    def blocks(self, side: int) -> Iterator["Region"]:
        """Split into blocks of at most `side` x `side` pairs."""
        height, width = self.shape
        if self.layout == "listed":
            yield from (self.part(x, x) for x in spans(height, side * side // LISTED_COST))
            return
        for rows in spans(height, side):
            for columns in spans(width, side, rows.start * (self.layout == "upper")):
                layout = self.layout if rows == columns else "full"
                if (block := replace(self.part(rows, columns), layout=layout)).n_pairs:
                    yield block

    def of_labellings(self, part: slice) -> "Region":
        """Keep the pairs of some labellings, if this is a sample."""
        if self.rows.ndim == 1:
            return self
        return replace(self, rows=self.rows[part], columns=self.columns[part])

    def part(self, rows: Any, columns: Any) -> "Region":
        """Keep the rows and columns at some places."""
        return replace(self, rows=self.rows[..., rows], columns=self.columns[..., columns])

    def partners(self, of: NDArray[np.bool_]) -> Indices:
        """The features that are paired with any marked one."""
        if self.layout == "listed":
            return np.r_[self.columns[of[self.rows]], self.rows[of[self.columns]]]
        if self.layout == "upper":
            return self.rows[of[self.rows].sum() > of[self.rows]]
        sides = (self.rows, self.columns), (self.columns, self.rows)
        return np.concatenate([far if of[near].any() else far[:0] for near, far in sides])


def choose_regions(study: Study, pairs: Any) -> tuple[list[Region], int]:
    """Return the regions that `pairs` asks for, and how many of its entries were repeats."""
    matrix, other = study.matrix, study.other
    first = np.arange(len(matrix.features))
    second = first if other is None else len(first) + np.arange(len(other.features))
    if pairs is None:
        return [Region(first, second, "upper" if other is None else "full", other is None)], 0
    if isinstance(pairs, pd.DataFrame):
        named = {"feature_a", "feature_b"} <= set(pairs.columns)
        pairs = (pairs[["feature_a", "feature_b"]] if named else pairs).to_numpy(object).tolist()
        pairs = [row[0] if len(row) == 1 else row for row in pairs]
    one_tuple = isinstance(pairs, tuple) and len(pairs) == 2 and np.ndim(pairs[0]) == 0
    if one_tuple or isinstance(pairs, Mapping):
        raise InputError("pairs must be a list: [(a, b), ...] of pairs, or [a, ...] of features.")
    entries: list[Any] = (
        [pairs] if isinstance(pairs, str) or not np.iterable(pairs) else list(pairs)
    )
    shapes = {len(x) if isinstance(x, tuple | list | np.ndarray) else 0 for x in entries}
    if study.repeats and shapes in ({0}, {2}):
        entries = study.repeats.pairs([tuple(x) for x in entries] if 2 in shapes else entries)
    if shapes == {2}:
        rows = _find([a for a, _ in entries], matrix, "data")
        columns = _find([b for _, b in entries], other or matrix, "other" if other else "data")
        return _listed(rows, second[columns], matrix)
    if shapes != {0}:
        raise InputError("pairs must be a list of features, or of (feature_a, feature_b) pairs.")

    names = matrix.features if other is None else matrix.features.append(other.features)
    if unknown := [name for name in entries if name not in names]:
        raise InputError(f"pairs names {some_of(unknown)}, which no feature is called.")
    chosen = names.isin(entries)
    mine, theirs = first[chosen[first]], second[chosen[second]]
    if other is None:
        regions = [Region(mine, mine, "upper", True), Region(mine, first[~chosen], "full")]
    else:
        regions = [Region(mine, second, "full"), Region(first[~chosen[first]], theirs, "full")]
    return regions, len(entries) - len(set(entries))


def _listed(rows: Indices, columns: Indices, matrix: Matrix) -> tuple[list[Region], int]:
    if (rows == columns).any():
        raise InputError(
            f"pairs has {some_of(matrix.features[rows[rows == columns]])} with itself."
        )
    keys = np.minimum(rows, columns) * 2**32 + np.maximum(rows, columns)
    distinct = ~pd.Index(keys).duplicated()
    return [Region(rows[distinct], columns[distinct], "listed")], int((~distinct).sum())


def _find(names: list[Any], matrix: Matrix, argument: str) -> Indices:
    features = matrix.features
    repeated = features.duplicated(keep=False)
    places = features[~repeated].get_indexer(pd.Index(names, dtype=object))
    if (places < 0).any():
        lacking = dict.fromkeys(
            name for name, place in zip(names, places, strict=True) if place < 0
        )
        raise InputError(
            f"pairs names {some_of(lacking)}, and {argument} has "
            f"{'several features' if next(iter(lacking)) in features else 'no feature'} so called. "
            "With two matrices, each pair is (feature of data, feature of other)."
        )
    return np.flatnonzero(~repeated)[places]
