"""Read the values that a page draws for each row of its table, within budgets of size and time.

They are stored by group, within each subset. The rows of a screen share their control's, and each
group's store holds only the features that some row needs.
"""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gpudiff._core.arrays import spans
from gpudiff._core.fdr import Floats
from gpudiff._core.result import Result
from gpudiff.backends import Backend
from gpudiff.plots.parts import Group, shown_groups
from gpudiff.plots.style import group_colours
from gpudiff.study import Study
from gpudiff.study.contrasts import Contrast
from gpudiff.study.design import REST, Codes

_MOST_POINTS = 3_000_000
"""About 3 MB of the page."""
_MOST_READ = 400_000_000
"""About five seconds."""
_BLOCK_VALUES = 4_000_000
_ENCODED_AT_ONCE = 10_000
"""A screen's small groups take a few values from each block, too few to repay a call."""


@dataclass(frozen=True)
class Encoding:
    """How a group's values are stored."""

    encode: Callable[[Floats, int], dict[str, NDArray[Any]]]
    """(features, samples) values, and the points to keep -> arrays with a row for each feature."""
    fewest_points: int
    most_points: int


@dataclass
class _Store:
    group: Group
    needs: list[Codes] = field(default_factory=list)
    pieces: list[dict[str, NDArray[Any]]] = field(default_factory=list)
    waiting: list[tuple[Codes, Floats]] = field(default_factory=list)
    """Features and their values, which are yet to be encoded."""
    n_waiting: int = 0

    def encode(self, encoding: Encoding, points: int) -> None:
        if self.waiting:
            features, values = map(np.concatenate, zip(*self.waiting, strict=True))
            piece = encoding.encode(values, min(points, values.shape[1]))
            self.pieces.append(piece | {"features": features.astype(np.int32)})
        self.waiting, self.n_waiting = [], 0


def parts_of(table: pd.DataFrame) -> tuple[Codes, list[Contrast]]:
    """Number the comparisons of a table's rows."""
    keys = table.filter(Contrast._fields)
    if keys.empty:
        return np.zeros(len(table), np.intp), [Contrast()]
    codes = keys.groupby(list(keys), observed=True, sort=False).ngroup().to_numpy()
    firsts = keys.drop_duplicates().to_dict("records")
    return codes.astype(np.intp), [Contrast(*map(row.get, Contrast._fields)) for row in firsts]


def read_values(
    result: Result,
    table: pd.DataFrame,
    columns: Sequence[str],
    encoding: Encoding,
    readable: bool = True,
) -> dict[str, Any]:
    """Return what `scripts/values.js` reads. `columns` name each row's one or two features."""
    parts, contrasts = parts_of(table)
    families, subsets = pd.factorize(
        pd.Index([(key.subset,) for key in contrasts], tupleize_cols=False)
    )
    studies = [_study_of(result, subset) for (subset,) in subsets]
    ends = np.zeros((len(table), len(columns)), np.intp)
    for number, study in enumerate(studies):
        rows = families[parts] == number
        ends[rows] = _places(study, table.loc[rows, columns])

    stores: dict[tuple[int, Hashable], _Store] = {}
    groups = [shown_groups(study.design) for study in studies]
    of_part = [
        [
            stores.setdefault((family, key), _Store(group))
            for key, group in _groups_of(studies[family], groups[family], contrast).items()
        ]
        for family, contrast in zip(families.tolist(), contrasts, strict=True)
    ]
    stored = _firsts(parts, ends) * np.array([len(own) for own in of_part])[parts]
    sizes = np.array([len(study.design.labels) for study in studies])
    read = _firsts(families[parts], ends) * sizes[families[parts]]
    fits = (stored.cumsum() * encoding.fewest_points <= _MOST_POINTS) & (
        read.cumsum() <= _MOST_READ
    )
    drawn = int(fits.sum()) * readable
    points = min(encoding.most_points, _MOST_POINTS // max(1, int(stored[:drawn].sum())))

    order = np.argsort(parts[:drawn], kind="stable")
    by_part = np.split(order, np.searchsorted(parts[order], np.arange(1, len(contrasts))))
    for own, of_own in zip(of_part, by_part, strict=True):
        for store in own if len(of_own) else ():
            store.needs.append(ends[of_own].ravel())
    for number, study in enumerate(studies):
        own = [store for (family, _), store in stores.items() if family == number and store.needs]
        _read(study, own, encoding, points)
    numbers = {id(store): number for number, store in enumerate(stores.values())}
    ordered = result.record["arguments"]["trend"]
    return {
        "drawn": drawn,
        "points": points,
        "complete": all(len(store.group.members) <= points for store in stores.values()),
        "part": parts.astype(np.int32),
        "ends": ends.astype(np.int32),
        "parts": [[numbers[id(store)] for store in own] for own in of_part],
        "colours": [group_colours(len(own), ordered) for own in of_part],
        "groups": [_joined(store) for store in stores.values()],
    }


def _study_of(result: Result, subset: Hashable) -> Study:
    """Return a subset's samples as they were tested, after any adjustment for depth."""
    return result._families[subset].study if result._families else result._study


def _places(study: Study, names: pd.DataFrame) -> Codes:
    """Number features through `data` and then `other`, which holds a pair's second feature."""
    first, *second = (pd.Index(x.astype(object), tupleize_cols=False) for _, x in names.items())
    features = study.matrix.features
    places = [features.get_indexer(first)]
    for x in second:
        other = study.other
        places.append(
            features.get_indexer(x)
            if other is None
            else len(features) + other.features.get_indexer(x)
        )
    return np.stack(places, axis=1)


def _groups_of(study: Study, groups: list[Group], contrast: Contrast) -> dict[Hashable, Group]:
    if study.reference is None:
        return dict(enumerate(groups))
    code = study.design.names.index(contrast.group)
    if study.reference != REST:
        return {0: groups[0], code: groups[code]}
    return {~code: Group(REST, np.flatnonzero(study.design.labels != code)), code: groups[code]}


def _firsts(owners: Codes, ends: Codes) -> Codes:
    """Count each row's features that no earlier row of the same owner has."""
    keys = owners[:, None] * (ends.max(initial=0) + 1) + ends
    return (~pd.Index(keys.ravel()).duplicated()).reshape(ends.shape).sum(axis=1)


def _read(study: Study, stores: list[_Store], encoding: Encoding, points: int) -> None:
    """Pass once over the features that any of a study's stores needs."""
    needs = [np.unique(np.concatenate(store.needs)) for store in stores]
    wanted, start = np.unique(np.concatenate([*needs, np.empty(0, np.intp)])), 0
    for matrix in filter(None, (study.matrix, study.other)):
        own = wanted[(start <= wanted) & (wanted < start + len(matrix.features))]
        for span in spans(len(own), max(1, _BLOCK_VALUES // len(matrix.samples))):
            features = own[span]
            block = matrix.dense(features - start, Backend.on_host())
            for store, needed in zip(stores, needs, strict=True):
                first, stop = np.searchsorted(needed, [features[0], features[-1] + 1])
                if first < stop:
                    rows = np.searchsorted(features, needed[first:stop])
                    values = block[np.ix_(rows, store.group.members)]
                    store.waiting.append((features[rows], values))
                    store.n_waiting += values.size
                    if store.n_waiting >= _ENCODED_AT_ONCE:
                        store.encode(encoding, points)
        start += len(matrix.features)
    for store in stores:
        store.encode(encoding, points)


def _joined(store: _Store) -> dict[str, Any]:
    names = store.pieces[0] if store.pieces else ()
    arrays = {name: np.concatenate([piece[name] for piece in store.pieces]) for name in names}
    return {"name": store.group.name, "size": len(store.group.members), **arrays}
