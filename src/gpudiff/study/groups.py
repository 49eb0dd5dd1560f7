"""Which groups to compare, and in what order."""

from collections.abc import Hashable, Sequence, Set
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gpudiff._core.notes import Wording
from gpudiff.errors import InputError, some_of
from gpudiff.study.design import REST

MAX_GROUPS = 50
"""In one test of all the groups, whose cost grows with the pairs of them."""
MAX_NUMBERS = 20
"""More distinct numbers than this are a measurement, such as age, rather than codes for groups."""

_NUMBERS_AS_GROUPS = Wording(
    "numbers_as_groups",
    "groups holds {n} different numbers. To test for a change along them, pass trend=True. If "
    "each is a group, make them categorical, or give reference or compare.",
    command="--group holds {n} different numbers. To test for a change along them, give --trend. "
    "If each is a group, give --reference or --compare.",
)
_TOO_MANY_GROUPS = Wording(
    "too_many_groups",
    "There are {n} groups: {listed}. The limit is {limit}: choose with compare, or test each "
    "against a reference.",
    command="There are {n} groups: {listed}. The limit is {limit}: choose with --compare, or test "
    "each against a --reference.",
)
_UNORDERED = Wording(
    "unordered_trend",
    "A trend needs numbers or ordered categories, and the groups are: {listed}. "
    "List them in order with compare.",
    command="A trend needs numbers, and the groups are: {listed}. "
    "List them in order by repeating --compare.",
)


def choose_groups(
    labels: "pd.Series[Any]", compare: Sequence[Hashable] | None, reference: Hashable, trend: bool
) -> tuple[Hashable, ...]:
    """Return the groups to compare, in order."""
    counts = labels.value_counts(sort=False)
    counts = counts[counts > 0]
    categorical = isinstance(labels.dtype, pd.CategoricalDtype)
    if not categorical:
        mixed = len({isinstance(label, str) for label in counts.index}) > 1
        counts = counts.sort_index(key=(lambda index: index.map(str)) if mixed else None)
    found = counts.index.tolist()
    listed = some_of(found, 12)
    names = found if compare is None else _compared(compare, reference, found)
    if len(names) < 2:
        only = f"only {some_of(names)}" if names else "none"
        source = "compare names" if compare is not None else "the labels give"
        raise InputError(f"At least two groups are needed, and {source} {only}.")
    if trend:
        ordered = compare is not None or (categorical and labels.cat.ordered)
        if not ordered and _numbers(names) is None:
            raise InputError(_UNORDERED(listed=listed))
        return tuple(names)
    plain = compare is None and reference is None and not categorical
    if plain and len(names) > MAX_NUMBERS and _numbers(names) is not None:
        raise InputError(_NUMBERS_AS_GROUPS(n=len(names)))
    if len(found) > 4 and counts.max() == 1:
        raise InputError(f"Every sample has its own label ({listed}). groups must name categories.")
    if reference is None and len(names) > MAX_GROUPS:
        raise InputError(
            _TOO_MANY_GROUPS(n=len(names), listed=some_of(names, 12), limit=MAX_GROUPS)
        )
    return tuple(names)


def choose_reference(
    reference: Hashable, names: tuple[Hashable, ...]
) -> tuple[Hashable, tuple[Hashable, ...]]:
    """Return the reference as the labels spell it, and the groups with that one first."""
    if reference is None:
        return None, names
    if REST in names:
        raise InputError(
            f"A group is named {REST!r}, which as a reference means all the others. Rename it."
        )
    if isinstance(reference, str) and reference == REST:
        return REST, names
    (reference,) = _spelled("reference", [reference], list(names))
    return reference, (reference, *(name for name in names if name != reference))


def trend_levels(names: tuple[Hashable, ...]) -> NDArray[np.float64]:
    """Return each group's place along a trend: its number, or else its rank."""
    if (numbers := _numbers(names)) is not None:
        if not np.isfinite(numbers).all():
            raise InputError("A trend needs finite numbers, and groups has an infinite one.")
        return numbers
    return np.arange(len(names), dtype=np.float64)


def _compared(compare: Any, reference: Hashable, found: list[Hashable]) -> list[Hashable]:
    if not np.iterable(compare) or isinstance(compare, str | Set):
        listed = some_of(found, 12)
        raise InputError(f"compare must be a list of groups, reference first, from: {listed}.")
    names = _spelled("compare", list(compare), found)
    if len(set(names)) < len(names):
        raise InputError("compare names a group twice.")
    if reference is None or (isinstance(reference, str) and reference == REST):
        return names
    return list(dict.fromkeys([*_spelled("reference", [reference], found), *names]))


def _spelled(argument: str, given: list[Any], found: list[Hashable]) -> list[Hashable]:
    """Find each given name among the groups. Compared as text, "7" is the group 7."""
    listed = some_of(found, 12)
    if not all(isinstance(name, Hashable) for name in given):
        shape = "a list of groups, reference first" if argument == "compare" else "one group"
        raise InputError(f"{argument} must be {shape}, from: {listed}.")
    known = {str(label): label for label in found} | {label: label for label in found}
    if unknown := [name for name in given if name not in known and str(name) not in known]:
        raise InputError(f"{argument} names {some_of(unknown)}, but the groups are: {listed}.")
    return [known[name if name in known else str(name)] for name in given]


def _numbers(names: Sequence[Hashable]) -> NDArray[np.float64] | None:
    """Return the names as numbers, if they all are. A sample sheet's labels come as text."""
    if not all(isinstance(name, Real | str) for name in names):
        return None
    numbers = pd.to_numeric(pd.Series([*names], dtype=object), errors="coerce").to_numpy(np.float64)
    return None if np.isnan(numbers).any() else numbers
