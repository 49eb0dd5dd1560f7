"""How fast the permutation tail of a weighted sum falls: the exponent of its double saddlepoint.

Each slot draws a level at random, given each stratum's total (Skovgaard 1987). With two levels
that is exactly the permutation distribution. With more it is a little wider.
"""

from dataclasses import dataclass, fields
from functools import reduce
from typing import TypeVar

from array_api_compat import array_namespace

from gpudiff._core.arrays import Array, look_up, take_rows

_Rows = TypeVar("_Rows", "Sum", "_Search")
_MOST_STEPS = 40
_CLOSE_ENOUGH = 0.02  # In the natural logarithm of a probability.
_LARGEST = 700.0  # Beyond this, a probability is under the smallest float.
_FIRST_TILT = 8.0  # A step may tilt no slot by more than this, or than it is tilted already.


@dataclass(frozen=True)
class Sum:
    """For each row, the sum over slots of a value times the slot's level. Strata are adjacent."""

    values: Array
    """(rows, entries), centred within each stratum."""
    sizes: Array
    """(rows, entries): the slots that share each entry."""
    strata: Array
    """(rows, entries)."""
    edges: Array
    """(rows, strata + 1): the entries at which the strata start and stop."""
    levels: Array
    """(rows, levels)."""
    counts: Array
    """(rows, strata, levels): the slots at each level."""

    def by_stratum(self, x: Array) -> Array:
        """Add up (rows, entries) values within each stratum."""
        xp = array_namespace(x)
        if self.edges.shape[1] == 2:
            return xp.sum(x, axis=1, keepdims=True)
        passed = take_rows(xp.cumulative_sum(x, axis=1, include_initial=True), self.edges)
        return passed[:, 1:] - passed[:, :-1]

    def by_entry(self, x: Array) -> Array:
        """Give each entry its stratum's one of (rows, strata) values."""
        return x if x.shape[1] == 1 else take_rows(x, self.strata)


@dataclass(frozen=True)
class _Search:
    """Each row's best tilt so far, and the step from it to try next."""

    row: Array
    target: Array
    exponent: Array
    slope: Array
    shifts: Array
    slope_step: Array
    shift_steps: Array


def exponent(total: Sum, target: Array) -> Array:
    """Return minus the log of Chernoff's bound on reaching each row's positive `target`.

    Any tilt gives a bound, so a row that does not converge errs towards a larger probability.
    """
    xp = array_namespace(target)
    zeros, shifts = xp.zeros_like(target), xp.zeros_like(total.counts[:, :, 0])
    search = _Search(xp.arange(target.shape[0]), target, zeros - 1, zeros, shifts, zeros, shifts)
    finished = []
    for _ in range(_MOST_STEPS):
        search, going = _improve(total, search)
        if not xp.all(going):
            finished.append(_rows(search, ~going))
            search, total = _rows(search, going), _rows(total, going)
        if search.row.shape[0] == 0:
            break
    rows = xp.concat([part.row for part in (*finished, search)])
    return look_up(xp.concat([part.exponent for part in (*finished, search)]), xp.argsort(rows))


def _improve(total: Sum, search: _Search) -> tuple[_Search, Array]:
    """Take the step if it is better and find Newton's next one, or else shorten it."""
    xp, values = array_namespace(search.target), total.values
    slope, shifts = search.slope + search.slope_step, search.shifts + search.shift_steps
    tilts = slope[:, None] * values + total.by_entry(shifts)
    cumulant, mean, variance = _moments(total, tilts)
    wanted = xp.sum(total.counts * total.levels[:, None, :], axis=2)
    found = slope * search.target + xp.vecdot(shifts, wanted) - xp.vecdot(total.sizes, cumulant)

    mean, variance = mean * total.sizes, variance * total.sizes
    short, short_by_stratum = (
        search.target - xp.vecdot(mean, values),
        wanted - total.by_stratum(mean),
    )
    own, crossed = (
        total.by_stratum(variance) + 1e-9,
        total.by_stratum(variance := variance * values),
    )
    curvature = xp.maximum(xp.vecdot(variance, values) - xp.vecdot(crossed, crossed / own), 1e-12)
    slope_step = (short - xp.vecdot(crossed, short_by_stratum / own)) / curvature
    shift_steps = (short_by_stratum - crossed * slope_step[:, None]) / own
    gain = (short * slope_step + xp.vecdot(short_by_stratum, shift_steps)) / 2

    reach = xp.max(xp.abs(values), axis=1)
    length = xp.abs(slope_step) * reach + xp.max(xp.abs(shift_steps), axis=1)
    damping = xp.minimum(xp.maximum(2 * xp.abs(slope) * reach, _FIRST_TILT) / length, 1.0)
    better = found >= search.exponent
    improved = _Search(
        search.row,
        search.target,
        xp.where(better, found, search.exponent),
        xp.where(better, slope, search.slope),
        xp.where(better[:, None], shifts, search.shifts),
        xp.where(better, slope_step * damping, search.slope_step / 4),
        xp.where(better[:, None], shift_steps * damping[:, None], search.shift_steps / 4),
    )
    return improved, ~better | ((gain > _CLOSE_ENOUGH) & (found < _LARGEST))


def _moments(total: Sum, tilts: Array) -> tuple[Array, Array, Array]:
    """The cumulant generating function of a slot's level at each tilt, and its two derivatives."""
    xp = array_namespace(tilts)
    shares = xp.maximum(total.counts, 1e-300)
    logs = xp.log(shares / xp.sum(shares, axis=2, keepdims=True))
    levels = [total.levels[:, i, None] for i in range(total.levels.shape[1])]
    powers = [total.by_entry(logs[:, :, i]) + tilts * level for i, level in enumerate(levels)]
    largest = reduce(xp.maximum, powers)
    odds = [xp.exp(power - largest) for power in powers]
    scale = reduce(xp.add, odds)
    firsts = [x * level for x, level in zip(odds, levels, strict=True)]
    mean = reduce(xp.add, firsts) / scale
    square = reduce(xp.add, [x * level for x, level in zip(firsts, levels, strict=True)]) / scale
    return largest + xp.log(scale), mean, xp.maximum(square - mean * mean, 0.0)


def _rows(table: _Rows, kept: Array) -> _Rows:
    places = array_namespace(kept).nonzero(kept)[0]
    return type(table)(*(look_up(getattr(table, field.name), places) for field in fields(table)))
