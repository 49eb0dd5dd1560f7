"""The outline of a pool against a control, with no strata: its summaries and what draws read.

All of a feature's groups share the control's running totals, so that a summary costs only the
group's own entries. Values are measured from the control's largest, which loses no digits.
Unsigned indices spare numba's check for negative ones.
"""

from typing import Any

import numpy as np

from gpudiff._core.arrays import Array
from gpudiff.backends.cpu.lanes import kernel

_at = np.uintp
# The rows of the scratch: the control's values, their drops and their running totals, and the
# group's values and how many of the control's come before each. Both sides end with their zeros.
_CONTROL, _DROPS, _TOTALS, _OWN, _RANKS = range(5)


@kernel
def outline_pools(given: Array, layout: Any, by_control: Array, pools: Any) -> None:
    """Outline each test, in an order that keeps those of one control together."""
    ranges, _, sizes, quotas = layout
    _, gaps, _, expected, _, opens, _, lengths, summaries = pools
    scratch, known, origin, squares = np.zeros((5, gaps.shape[1])), (-1, -1), 0.0, 0.0
    for test in by_control:
        row, start, length, n_own = _at(test), ranges[test, 0], ranges[test, 1], ranges[test, 3]
        if known != (start, length):
            known, origin = (start, length), given[start] if length else 0.0
            squares = _total_control(given[start : start + length], origin, scratch)
        for own in range(n_own):
            scratch[_OWN, own] = given[_at(ranges[row, 2] + own)] - origin
        scratch[_OWN, n_own] = -origin

        size, quota = np.int32(sizes[row, 0]), quotas[row, 0]
        n_zeros = size - length - n_own
        highest, lowest = (-origin, -origin) if n_zeros else (-np.inf, np.inf)
        for side, count in (_CONTROL, length), (_OWN, n_own):
            if count:
                highest = max(highest, scratch[side, 0])
                lowest = min(lowest, scratch[side, count - 1])
        extent = max(highest - lowest, 0.0)
        scale, share = 1 / extent if extent else 1.0, quota / max(size, 1)

        lengths[row] = length + n_own + (n_zeros > 0)
        last = max(lengths[row] - 1, 0)
        _interleave(scratch, length, n_own, scale, gaps, row)
        for step in range(_at(last), _at(gaps.shape[1])):
            gaps[row, step] = 0
        for step in range(last):
            expected[row, step] = np.int32(step + 1) * share
        for step in range(last):
            opens[row, step] = size - np.int32(step)

        n_1, n_2 = max(size - quota, 1.0), max(quota, 1.0)
        distance, total, own_squares, product = _integrate(scratch, length, n_own, n_1, n_2)
        summaries[row, 0] = extent
        summaries[row, 1] = max(gaps[row, 0], gaps[row, max(last - 1, 0)] * (n_zeros <= 1))
        firsts = distance * share, _area(scratch, length, n_1) / n_1, total / n_2
        seconds = (squares + (n_1 - length) * origin**2) / n_1, own_squares / n_2, product / n_1
        for i in range(3):
            summaries[row, 2 + i], summaries[row, 5 + i] = firsts[i] * scale, seconds[i] * scale**2


@kernel
def _total_control(values: Array, origin: float, scratch: Array) -> float:
    """Fill in the control's rows, and return its values' sum of squares."""
    total = squares = 0.0
    for i in range(len(values)):
        scratch[_CONTROL, i] = value = values[i] - origin
        total, squares = total + value, squares + value * value
        scratch[_TOTALS, i + 1] = total
    scratch[_CONTROL, len(values)] = -origin
    for i in range(len(values)):
        scratch[_DROPS, i] = scratch[_CONTROL, i] - scratch[_CONTROL, i + 1]
    return squares


@kernel
def _interleave(
    scratch: Array, length: int, n_own: int, scale: float, gaps: Array, row: int
) -> None:
    """Rank the group's values among the control's. Only the gaps beside them are new."""
    rank, previous = 0, 0.0
    for own in range(n_own + 1):
        passed, value = rank, scratch[_OWN, own]
        floor = value if own < n_own else -np.inf
        while rank < length and scratch[_CONTROL, _at(rank)] >= floor:
            gaps[row, _at(rank + own)] = scratch[_DROPS, _at(rank)] * scale
            rank += 1
        if rank > passed:
            if own:
                gaps[row, _at(passed + own - 1)] = (previous - scratch[_CONTROL, passed]) * scale
            previous = scratch[_CONTROL, _at(rank - 1)]
        if rank + own:
            gaps[row, _at(rank + own - 1)] = (previous - value) * scale
        previous, scratch[_RANKS, own] = value, rank


@kernel
def _integrate(scratch: Array, length: int, n_own: int, n_1: float, n_2: float) -> Any:
    """Lay the group's quantile function along the control's samples.

    Return the area between the two, the group's total and sum of squares, and the product's area.
    """
    distance = total = squares = product = start = area_before = 0.0
    for own in range(n_own + 1):
        value, mass = scratch[_OWN, own], 1.0 if own < n_own else n_2 - n_own
        stop = (own + mass) * (n_1 / n_2)
        crossing = min(max(scratch[_RANKS, own], start), stop)
        area_crossing, area_after = _area(scratch, length, crossing), _area(scratch, length, stop)
        distance += abs(area_crossing - area_before - value * (crossing - start))
        distance += abs(area_after - area_crossing - value * (stop - crossing))
        product += value * (area_after - area_before)
        total, squares = total + mass * value, squares + mass * value * value
        start, area_before = stop, area_after
    return distance, total, squares, product


@kernel
def _area(scratch: Array, length: int, position: float) -> Any:
    """Add up the control's largest values, down to a fractional position among its samples."""
    whole = min(int(position), length)
    return scratch[_TOTALS, _at(whole)] + (position - whole) * scratch[_CONTROL, _at(whole)]
