"""Which pairs to test, as regions that split into blocks of work."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gpudiff._core.arrays import spans
from gpudiff.errors import InputError, some_of
from gpudiff.study import Matrix, Study
from gpudiff.study.matrix import Indices


@dataclass(frozen=True)
class Region:
    """Pairs of features, which are numbered through `data` and then `other`."""

    rows: Indices
    columns: Indices
    layout: Literal["full", "upper", "listed"]
    """Every row with every column; each two of one set of features; or row i with column i."""

    @property
    def n_pairs(self) -> int:
        size = len(self.rows)
        return {"full": size * len(self.columns), "upper": size * (size - 1) // 2}.get(
            self.layout, size
        )

    @property
    def features(self) -> Indices:
        """The features in any pair, in order."""
        return np.flatnonzero(np.bincount(np.r_[self.rows, self.columns]))

    def renumbered(self, numbers: Indices) -> "Region":
        """Give the features new numbers, and drop the pairs of those that get -1."""
        rows, columns = numbers[self.rows], numbers[self.columns]
        keep_rows, keep_columns = rows >= 0, columns >= 0
        if self.layout == "listed":
            keep_rows = keep_columns = keep_rows & keep_columns
        return Region(rows[keep_rows], columns[keep_columns], self.layout)

    def blocks(self, side: int) -> Iterator["Region"]:
        """Split into blocks of at most `side` x `side` pairs."""
        if self.layout == "listed":
            # A listed pair costs about as much as 64 in a matrix product.
            for part in spans(len(self.rows), side * side // 64):
                yield Region(self.rows[part], self.columns[part], "listed")
            return
        for rows in spans(len(self.rows), side):
            upper = self.layout == "upper"
            for columns in spans(len(self.columns), side, rows.start * upper):
                layout = self.layout if rows == columns else "full"
                yield Region(self.rows[rows], self.columns[columns], layout)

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
        return [Region(first, second, "upper" if other is None else "full")], 0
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
        regions = [Region(mine, mine, "upper"), Region(mine, first[~chosen], "full")]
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
