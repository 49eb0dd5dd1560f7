"""A screen's pools on a CPU: put each test's steps in order, then walk them.

The loops are kept short, so that they vectorise or stay in registers. Unsigned indices spare
numba's check for negative ones.
"""

from typing import Any

import numpy as np

from gpudiff._core.arrays import Array
from gpudiff.backends.cpu.lanes import kernel
from gpudiff.backends.screen_pools import RESIDUAL_BITS, Entries, Pools, Tests

# A sort is several times as fast as an argsort, so a step is packed into one int64 key: minus its
# centred value in grains, its stratum, whether it is the zeros, and whether it is the group's.
_OWN, _ZEROS, _STRATUM_SHIFT, _VALUE_SHIFT = 1, 2, 2, 26
_PADDING = np.iinfo(np.int64).max
_at = np.uintp


def pool(entries: Entries, tests: Tests) -> Pools:
    """Sort each test's entries together and walk them, as the portable code does."""
    (n_tests, n_strata), width = tests.sizes.shape, tests.width
    shape = n_tests, width
    pools = Pools(
        values=np.empty(shape),
        gaps=np.empty(shape),
        sums=np.empty(shape),
        expected=np.empty(shape, dtype=np.float32),
        masses=np.empty(shape, dtype=np.float32),
        opens=np.empty(shape, dtype=np.int32),
        strata=np.zeros(shape, dtype=np.int32),
        lengths=np.empty(n_tests, dtype=np.int32),
        summaries=np.empty((n_tests, 7)),
    )
    listed = entries.values, entries.strata, entries.groups
    layout = tests.ranges, tests.groups, tests.sizes, tests.quotas
    # Until the walk, `sums` holds the group's samples at each step.
    steps = pools.values, pools.sums, pools.masses, pools.opens, pools.strata, pools.lengths
    if n_strata == 1:
        _merge(listed, layout, steps)
    else:
        keys, grains = pools.gaps.view(np.int64), np.empty(n_tests)
        _pack(listed, layout, keys, grains)
        keys.sort(axis=1)
        _unpack(keys, grains, tests.sizes, tests.quotas, steps)
    _walk(tests.sizes, tests.quotas, steps, pools.gaps, pools.expected, pools.summaries)
    return pools


@kernel
def _merge(listed: Any, layout: Any, steps: Any) -> None:
    """Merge each test's two sorted ranges, and end with its zeros."""
    given, _, given_groups = listed
    ranges, groups, sizes, quotas = layout
    values, members, masses, opens, _, lengths = steps
    for test in range(len(values)):
        start, length, second_start, second_length = ranges[test]
        n_listed, size, group = length + second_length, np.int64(sizes[test, 0]), groups[test]
        place = picked = 0
        for inserted in range(second_length + 1):
            value = given[second_start + inserted] if inserted < second_length else -np.inf
            while place < length and given[_at(start + place)] >= value:
                own = given_groups[_at(start + place)] == group
                values[test, _at(place + inserted)] = given[_at(start + place)]
                members[test, _at(place + inserted)] = own
                picked += own
                place += 1
            values[test, place + inserted], members[test, place + inserted] = value, 1
        for step in range(n_listed + 1):
            masses[test, step], opens[test, step] = 1, size - step
        values[test, n_listed], masses[test, n_listed] = 0, size - n_listed
        members[test, n_listed] = quotas[test, 0] - picked - second_length
        lengths[test] = n_listed + (size > n_listed)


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
def _unpack(keys: Array, grains: Array, sizes: Array, quotas: Array, steps: Any) -> None:
    """Lay out each test's steps in the order of its sorted keys."""
    values, members, masses, opens, strata, lengths = steps
    left, wanted = np.empty(sizes.shape[1], np.int64), np.empty(sizes.shape[1], np.int64)
    for test in range(len(keys)):
        for each in range(len(left)):
            left[each], wanted[each] = sizes[test, each], quotas[test, each]
        step, grain = _at(0), -grains[test]
        for position in range(keys.shape[1]):
            key = keys[test, position]
            if key == _PADDING:
                break
            stratum = _at((key & (1 << _VALUE_SHIFT) - 1) >> _STRATUM_SHIFT)
            open_ = left[stratum]
            mass, own = (open_, wanted[stratum]) if key & _ZEROS else (1, key & _OWN)
            left[stratum] -= mass
            wanted[stratum] -= own
            values[test, step], members[test, step] = (key >> _VALUE_SHIFT) * grain, own
            masses[test, step], opens[test, step], strata[test, step] = mass, open_, stratum
            step += _at(open_ > 0)
        lengths[test] = step


@kernel
def _walk(
    sizes: Array, quotas: Array, steps: Any, gaps: Array, expected: Array, summaries: Array
) -> None:
    """Fill in the rest of the pools."""
    values, sums, masses, opens, strata, lengths = steps
    shares, sides = np.empty(sizes.shape[1]), np.empty((4, values.shape[1] + 1))
    for test in range(len(values)):
        length = lengths[test]
        for stratum in range(len(shares)):
            shares[stratum] = quotas[test, stratum] / max(sizes[test, stratum], 1.0)
        lowest = values[test, length - 1] if length else 0.0
        extent = values[test, 0] - lowest if length and values[test, 0] > lowest else 1.0
        for step in range(length - 1):
            gaps[test, step] = values[test, step] - values[test, step + 1]
        scale, n_members = 1 / extent, _at(0)
        due = picked = passed = area = squares = 0.0
        for step in range(length):
            value, mass, own = (
                (values[test, step] - lowest) * scale,
                masses[test, step],
                sums[test, step],
            )
            others = np.float64(mass)
            due += shares[_at(strata[test, step])] * others
            if own:
                sides[2, n_members], sides[3, n_members] = value, own
                n_members += _at(1)
                picked += own
                others -= own
            passed += others
            area += others * value
            squares += others * value * value
            sides[0, step], sides[1, step] = passed, area
            sums[test, step], expected[test, step] = picked - due, due
        for step in range(max(length - 1, 0), values.shape[1]):
            gaps[test, _at(step)] = 0
        for step in range(length, values.shape[1]):
            at = _at(step)
            values[test, at] = np.nan
            sums[test, at] = expected[test, at] = masses[test, at] = 0
            opens[test, at] = strata[test, at] = 0
        # The area under the reference's quantile function, over each of the group's steps.
        n1, n2, step = max(passed, 1.0), max(picked, 1.0), 0
        reached = own_area = own_squares = product = earlier = 0.0
        for member in range(n_members):
            value, own = sides[2, member], sides[3, member]
            reached += own
            position = reached * n1 / n2
            while step < length - 1 and sides[0, _at(step)] < position:
                step += 1
            height = (values[test, step] - lowest) * scale
            so_far = sides[1, step] - (sides[0, step] - position) * height
            product += value * (so_far - earlier)
            earlier = so_far
            own_area += own * value
            own_squares += own * value * value
        summary = lowest, extent, area / n1, own_area / n2, squares / n1, own_squares / n2
        for column in range(len(summary)):
            summaries[test, column] = summary[column]
        summaries[test, 6] = product / n1
