"""A screen's pools: for one feature, one group's samples and its reference's, in sorted order."""

from dataclasses import dataclass

from array_api_compat import array_namespace

from gpudiff._core.arrays import Array, look_up, search_rows, take_rows
from gpudiff.backends.quantiles import moments

RESIDUAL_BITS = 34
"""Centred values keep this many bits of their range, so that rounding breaks no tie."""
SUMMARIES = ("range", "end", "area", "mean_1", "mean_2", "square_1", "square_2", "product")
"""A test's range. Then, in units of it: the wider gap that parts a lone sample at an end from the
others, the area under the absolute running sums, and the `moments` about any one origin."""


@dataclass(frozen=True)
class Entries:
    """Some features' values, one after another. Those left out are zeros, and the lowest."""

    values: Array
    """float64. Without strata, each range that a test takes is sorted, largest first."""
    strata: Array
    """int32."""
    groups: Array
    """int32."""


@dataclass(frozen=True)
class Tests:
    """Some (feature, group) tests, and where their entries lie."""

    ranges: Array
    """(tests, 4) int64: the start and length of one range of entries, and of a second."""
    groups: Array
    """(tests,) int32."""
    sizes: Array
    """(tests, strata) float64: the samples of the group and the reference together."""
    quotas: Array
    """Like `sizes`, for the group alone."""
    width: int
    """At least the most entries that a test has, plus the number of strata."""
    whole: bool = True
    """If not, a backend need fill in only the summaries and what its own permutations read."""


@dataclass(frozen=True)
class Pools:
    """Each test's walk, from its largest value down. Arrays are (tests, steps) unless noted.

    With strata, values are centred within each. A stratum's zeros are one step, its last.
    """

    values: Array
    """float64, padded with NaN."""
    gaps: Array
    """float32: the drop to the next step over the range, or 0 from the last on."""
    sums: Array
    """float64: the group's samples up to and with this step, less `expected`. Padded with 0."""
    expected: Array
    """float32: what a random group of the same make-up would have by then."""
    masses: Array
    """float32: the samples that a step stands for. Padded with 0."""
    opens: Array
    """int32: the samples of the step's stratum that have not been passed before it."""
    strata: Array
    """int32. Both are padded with 0."""
    lengths: Array
    """(tests,) int32."""
    summaries: Array
    """(tests, `SUMMARIES`) float64."""


def pool(entries: Entries, tests: Tests) -> Pools:
    """Sort each test's entries together, and walk them."""
    xp = array_namespace(entries.values)
    given, strata, masses, members = _unsorted(entries, tests)
    if tests.sizes.shape[1] > 1:
        given = _centred(given, strata, masses, tests)
    order = xp.argsort(xp.where(masses > 0, -given, xp.inf), axis=1, stable=True)
    values, strata, masses, members = (
        take_rows(x, order) for x in (given, strata, masses, members)
    )
    inside = masses > 0
    lengths = xp.astype(xp.count_nonzero(inside, axis=1), xp.int32)
    lowest = take_rows(values, xp.maximum(lengths - 1, 0)[:, None])
    values = xp.where(inside, values, lowest)
    ranges = xp.where(values[:, :1] > lowest, values[:, :1] - lowest, 1.0)
    shares = take_rows(tests.quotas / xp.maximum(tests.sizes, 1.0), strata)
    expected = xp.cumulative_sum(shares * masses, axis=1)
    opens = take_rows(tests.sizes, strata) - _passed_in_stratum(strata, masses, tests)
    by_side = moments((values - lowest) / ranges, masses - members, members)
    gaps = (values - xp.concat([values[:, 1:], lowest], axis=1)) / ranges
    sums = xp.where(inside, xp.cumulative_sum(members, axis=1) - expected, 0.0)
    last = xp.maximum(lengths - 1, 1)[:, None]
    bottom = xp.where(take_rows(masses, last) == 1, take_rows(gaps, last - 1), 0.0)[:, 0]
    ends = xp.maximum(xp.where(masses[:, 0] == 1, gaps[:, 0], 0.0), bottom)
    extents, areas = values[:, 0] - lowest[:, 0], xp.vecdot(gaps, xp.abs(sums))
    return Pools(
        xp.where(inside, values, xp.nan),
        xp.astype(gaps, xp.float32),
        sums,
        xp.astype(expected, xp.float32),
        xp.astype(masses, xp.float32),
        xp.where(inside, xp.astype(opens, xp.int32), 0),
        xp.where(inside, strata, 0),
        lengths,
        xp.stack([extents, ends, areas, *by_side], axis=1),
    )


def _unsorted(entries: Entries, tests: Tests) -> tuple[Array, Array, Array, Array]:
    """Each step's value, stratum, samples and samples of the group. The zeros come last."""
    xp = array_namespace(entries.values)
    n_strata = tests.sizes.shape[1]
    start, length, second_start, second_length = (tests.ranges[:, i, None] for i in range(4))
    step = xp.arange(max(tests.width - n_strata, 1), dtype=xp.int64)
    listed = step < length + second_length
    places = xp.where(step < length, start + step, second_start + step - length)
    places = xp.where(listed, places, -1) + 1

    def take(field: Array) -> Array:
        return look_up(xp.concat([xp.zeros(1, dtype=field.dtype), field]), places)

    strata, masses = take(entries.strata), xp.astype(listed, xp.float64)
    members = xp.where(take(entries.groups) == tests.groups[:, None], masses, 0.0)
    numbers = xp.broadcast_to(xp.arange(n_strata, dtype=xp.int32), tests.sizes.shape)
    return (
        xp.concat([take(entries.values), 0 * tests.sizes], axis=1),
        xp.concat([strata, numbers], axis=1),
        xp.concat([masses, tests.sizes - _by_stratum(masses, strata, tests)], axis=1),
        xp.concat([members, tests.quotas - _by_stratum(members, strata, tests)], axis=1),
    )


def _centred(given: Array, strata: Array, masses: Array, tests: Tests) -> Array:
    """Subtract each stratum's mean, and keep `RESIDUAL_BITS` of the range."""
    xp = array_namespace(given)
    means = _by_stratum(given, strata, tests) / xp.maximum(tests.sizes, 1.0)
    highest = xp.max(xp.where(masses > 0, given, -xp.inf), axis=1, keepdims=True)
    ranges = highest - xp.min(xp.where(masses > 0, given, xp.inf), axis=1, keepdims=True)
    grain = 2.0 ** (xp.ceil(xp.log2(xp.where(ranges > 0, ranges, 1.0))) - RESIDUAL_BITS)
    return xp.round((given - take_rows(means, strata)) / grain) * grain


def _by_stratum(x: Array, strata: Array, tests: Tests) -> Array:
    """Add up each row within strata, giving (tests, strata)."""
    xp = array_namespace(x)
    order = xp.argsort(strata, axis=1, stable=True)
    running = xp.cumulative_sum(take_rows(x, order), axis=1, include_initial=True)
    before = xp.arange(-1, tests.sizes.shape[1], dtype=xp.int32)[None, :]
    return xp.diff(take_rows(running, search_rows(take_rows(strata, order), before)), axis=1)


def _passed_in_stratum(strata: Array, masses: Array, tests: Tests) -> Array:
    """Count the samples of each step's stratum that come before it."""
    xp = array_namespace(masses)
    order = xp.argsort(strata, axis=1, stable=True)
    ordered = take_rows(masses, order)
    before = take_rows(xp.cumulative_sum(ordered, axis=1) - ordered, xp.argsort(order, axis=1))
    return before - take_rows(xp.cumulative_sum(tests.sizes, axis=1) - tests.sizes, strata)
