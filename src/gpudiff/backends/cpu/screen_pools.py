"""A screen's pools on a CPU: put each test's steps in order, then walk them.

The loops are kept short, so that they vectorise or stay in registers. Unsigned indices spare
numba's check for negative ones.
"""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np

from gpudiff._core.arrays import Array
from gpudiff.backends.cpu.lanes import kernel
from gpudiff.backends.cpu.screen_outlines import outline_pools
from gpudiff.backends.screen_pools import RESIDUAL_BITS, SUMMARIES, Entries, Pools, Tests

# A sort is several times as fast as an argsort, so a step is packed into one int64 key: minus its
# centred value in grains, its stratum, whether it is the zeros, and whether it is the group's.
_OWN, _ZEROS, _STRATUM_SHIFT, _VALUE_SHIFT = 1, 2, 2, 26
_PADDING = np.iinfo(np.int64).max
_at: Any = np.uintp
_with_sums_in_any_order: Callable[[Any], Any] = numba.njit(
    fastmath={"reassoc"}, error_model="numpy"
)
# The rows of one test's scratch: the samples up to and with each step, the group's among them and
# the number expected, and the steps that have some of the group's.
_PASSED, _PICKED, _DUE, _OWN_STEPS = range(4)


def pool(entries: Entries, tests: Tests) -> Pools:
    """Sort each test's entries together and walk them, as the portable code does."""
    (n_tests, n_strata), width = tests.sizes.shape, tests.width
    outline = not tests.whole and n_strata == 1 and tests.ranges[:, 3].any()
    gaps, expected = np.empty((2, n_tests, width), dtype=np.float32)
    opens = np.empty((n_tests, width), dtype=np.int32)
    shape = 0 if outline else n_tests, width
    values, sums = np.empty((2, *shape))
    masses, strata = np.empty(shape, dtype=np.float32), np.zeros(shape, dtype=np.int32)
    lengths, summaries = np.empty(n_tests, dtype=np.int32), np.empty((n_tests, len(SUMMARIES)))
    pools = values, gaps, sums, expected, masses, opens, strata, lengths, summaries
    listed = entries.values, entries.strata, entries.groups
    layout = tests.ranges, tests.groups, tests.sizes, tests.quotas
    if outline:
        outline_pools(entries.values, layout, np.argsort(tests.ranges[:, 0]), pools)
    elif n_strata == 1:
        _merge(listed, layout, pools)
    else:
        keys, grains = sums.view(np.int64), np.empty(n_tests)
        _pack(listed, layout, keys, grains)
        keys.sort(axis=1)
        _unpack(keys, grains, tests.sizes, tests.quotas, pools)
    return Pools(*pools)


@kernel
def _merge(listed: Any, layout: Any, pools: Any) -> None:
    """Merge each test's two sorted ranges, and end with its zeros."""
    given, _, given_groups = listed
    ranges, groups, sizes, quotas = layout
    values, _, _, _, masses, opens, _, lengths, _ = pools
    scratch = np.empty((4, values.shape[1]))
    for test in range(len(values)):
        entry, stop = ranges[test, 0], ranges[test, 0] + ranges[test, 1]
        size, group, step, picked = np.int32(sizes[test, 0]), groups[test], 0, 0
        for inserted in range(ranges[test, 2], ranges[test, 2] + ranges[test, 3]):
            value = given[inserted]
            while entry < stop and given[_at(entry)] >= value:
                values[test, _at(step)], scratch[_PICKED, _at(step)] = given[_at(entry)], picked
                entry, step = entry + 1, step + 1
            scratch[_OWN_STEPS, _at(picked)] = step
            values[test, _at(step)], scratch[_PICKED, _at(step)] = value, picked + 1
            step, picked = step + 1, picked + 1
        for later in range(entry, stop):  # Against the rest, the group's own are among these.
            scratch[_OWN_STEPS, _at(picked)] = step
            picked += given_groups[_at(later)] == group
            values[test, _at(step)], scratch[_PICKED, _at(step)] = given[_at(later)], picked
            step += 1
        share = quotas[test, 0] / max(size, 1)
        for each in range(step + 1):
            passed = np.float64(np.int32(each + 1))
            scratch[_PASSED, each], scratch[_DUE, each] = passed, passed * share
        for each in range(step + 1):
            masses[test, each], opens[test, each] = 1, size - np.int32(each)
        values[test, step], masses[test, step] = 0, size - step
        scratch[_PASSED, step], scratch[_PICKED, step] = size, quotas[test, 0]
        lengths[test] = step + (size > step)
        _walk(pools, test, scratch, picked)


@kernel
def _pack(listed: Any, layout: Any, keys: Array, grains: Array) -> None:
    """Centre each test's values within strata, and write their keys."""
    given, strata, given_groups = listed
    ranges, groups, sizes, _ = layout
    means = np.empty(sizes.shape[1])
    for test in range(len(keys)):
        start, length, second_start, second_length = ranges[test]
        both = (start, length, 0), (second_start, second_length, length)
        n_keys, group = length + second_length, groups[test]
        has_zeros = n_keys < sizes[test].sum()
        highest, lowest = (0.0, 0.0) if has_zeros else (-np.inf, np.inf)
        means[:] = 0
        for first, count, _ in both:
            for i in range(count):
                entry = _at(first + i)
                means[_at(strata[entry])] += given[entry]
                highest, lowest = max(highest, given[entry]), min(lowest, given[entry])
        extent = highest - lowest if highest > lowest else 1.0
        grains[test] = 2.0 ** (np.ceil(np.log2(extent)) - RESIDUAL_BITS)
        scale = 1 / grains[test]
        for stratum in range(len(means)):
            means[stratum] /= max(sizes[test, stratum], 1.0)
            if has_zeros:
                value = np.int64(np.rint(means[stratum] * scale))
                keys[test, n_keys] = value << _VALUE_SHIFT | stratum << _STRATUM_SHIFT | _ZEROS
                n_keys += 1
        for first, count, place in both:
            for i in range(count):
                entry = _at(first + i)
                value = np.int64(np.rint((means[_at(strata[entry])] - given[entry]) * scale))
                flags = strata[entry] << _STRATUM_SHIFT | (given_groups[entry] == group)
                keys[test, _at(place + i)] = value << _VALUE_SHIFT | flags
        keys[test, n_keys:] = _PADDING


@kernel
def _unpack(keys: Array, grains: Array, sizes: Array, quotas: Array, pools: Any) -> None:
    """Lay out each test's steps in the order of its sorted keys."""
    values, _, _, _, masses, opens, strata, lengths, _ = pools
    left, wanted = np.empty(sizes.shape[1], np.int64), np.empty(sizes.shape[1], np.int64)
    shares, scratch = np.empty(sizes.shape[1]), np.empty((4, values.shape[1]))
    for test in range(len(keys)):
        for each in range(len(left)):
            left[each], wanted[each] = sizes[test, each], quotas[test, each]
            shares[each] = quotas[test, each] / max(sizes[test, each], 1.0)
        step, n_own, grain = _at(0), 0, -grains[test]
        passed, picked, due = 0, 0, 0.0
        for position in range(keys.shape[1]):
            key = keys[test, position]
            if key == _PADDING:
                break
            stratum = _at((key & (1 << _VALUE_SHIFT) - 1) >> _STRATUM_SHIFT)
            open_ = left[stratum]
            mass, own = (open_, wanted[stratum]) if key & _ZEROS else (1, key & _OWN)
            left[stratum] -= mass
            wanted[stratum] -= own
            passed, picked, due = passed + mass, picked + own, due + mass * shares[stratum]
            values[test, step] = (key >> _VALUE_SHIFT) * grain
            masses[test, step], opens[test, step], strata[test, step] = mass, open_, stratum
            scratch[_PASSED, step], scratch[_PICKED, step] = passed, picked
            scratch[_DUE, step], scratch[_OWN_STEPS, _at(n_own)] = due, step
            n_own += own > 0
            step += _at(open_ > 0)
        lengths[test] = step
        _walk(pools, test, scratch, n_own)


@_with_sums_in_any_order
def _walk(pools: Any, test: int, scratch: Array, n_own: int) -> None:
    """Fill in the rest of one test's pool. Means are summed by parts, over the gaps."""
    values, gaps, sums, expected, masses, opens, strata, lengths, summaries = pools
    row, length, width = _at(test), lengths[test], _at(values.shape[1])
    last, one = _at(max(length - 1, 0)), _at(1)
    lowest = values[row, last] if length else 0.0
    extent = values[row, 0] - lowest if length else 0.0
    scale = 1 / extent if extent else 1.0
    for step in range(last):
        gaps[row, step] = (values[row, step] - values[row, step + one]) * scale
    for step in range(last):
        expected[row, step] = scratch[_DUE, step]
    for step in range(last):
        sums[row, step] = scratch[_PICKED, step] - scratch[_DUE, step]
    area = total_1 = total_2 = squares_1 = squares_2 = 0.0
    for step in range(last):
        above, below = values[row, step], values[row, step + one]
        gap, picked = above - below, scratch[_PICKED, step]
        others, rise = scratch[_PASSED, step] - picked, gap * scale * (above + below - 2 * lowest)
        area += gap * abs(sums[row, step])
        total_1, total_2 = total_1 + gap * others, total_2 + gap * picked
        squares_1, squares_2 = squares_1 + rise * others, squares_2 + rise * picked
    for step in range(last, width):
        gaps[row, step] = expected[row, step] = sums[row, step] = 0
    for step in range(_at(length), width):
        values[row, step], masses[row, step] = np.nan, 0
    for step in range(_at(length), width):
        opens[row, step] = strata[row, step] = 0

    # The area under the reference's quantile function, over each of the group's steps.
    n_2 = max(scratch[_PICKED, last], 1.0) if length else 1.0
    n_1 = max(scratch[_PASSED, last] - scratch[_PICKED, last], 1.0) if length else 1.0
    step, product, whole_steps, earlier = _at(0), 0.0, 0.0, 0.0
    for own in range(n_own):
        own_step = _at(scratch[_OWN_STEPS, own])
        position = scratch[_PICKED, own_step] * n_1 / n_2
        while step < last:
            others = scratch[_PASSED, step] - scratch[_PICKED, step]
            if others >= position:
                break
            whole_steps += others * (values[row, step] - values[row, step + one])
            step += one
        so_far = whole_steps + position * (values[row, step] - lowest)
        product += (values[row, own_step] - lowest) * scale * (so_far - earlier)
        earlier = so_far
    end = gaps[row, 0] * (masses[row, 0] == 1)
    if length > 1 and masses[row, last] == 1:
        end = max(end, gaps[row, last - one])
    found = area, total_1 / n_1, total_2 / n_2, squares_1 / n_1, squares_2 / n_2, product / n_1
    summaries[row, 0], summaries[row, 1] = extent, end
    for column, summary in enumerate(found):
        summaries[row, 2 + column] = summary * scale
