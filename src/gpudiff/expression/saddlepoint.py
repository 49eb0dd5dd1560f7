"""How fast the permutation tail of a weighted sum falls: the exponent of its double saddlepoint.

Each slot draws a level at random, given each stratum's total (Skovgaard 1987). With two levels
that is exactly the permutation distribution. With more it is a little wider.
"""

from dataclasses import dataclass, fields, replace
from functools import reduce
from typing import TypeVar

from array_api_compat import array_namespace

from gpudiff._core.arrays import Array, look_up, take_rows

_Rows = TypeVar("_Rows", "Sum", "_Search")
_MOST_STEPS = 40
# A search ends once Newton's step promises less than this share, and is taken at its word.
_CLOSE_ENOUGH = 0.01
_FIRST_TILT = 8.0  # A step may tilt no slot by more than this, or than twice its tilt so far.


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
    """(rows, levels), of which the first is 0."""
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

    def centred(self) -> "Sum":
        """Take each stratum's mean from its values."""
        xp = array_namespace(self.values)
        slots = xp.maximum(self.by_stratum(self.sizes), 1.0)
        means = self.by_entry(self.by_stratum(self.values * self.sizes) / slots)
        return replace(self, values=xp.where(self.sizes > 0, self.values - means, 0.0))


@dataclass(frozen=True)
class _Search:
    """Each row's best tilt so far, and the step from it to try next."""

    row: Array
    target: Array
    enough: Array
    reach: Array
    exponent: Array
    slope: Array
    shifts: Array
    slope_step: Array
    shift_steps: Array


def exponent(total: Sum, target: Array, enough: Array) -> Array:
    """Return minus the log of Chernoff's bound on reaching each row's positive `target`.

    Any tilt gives a bound, so a row that does not converge errs towards a larger probability.
    A row also stops once its exponent is `enough`.
    """
    xp, total = array_namespace(target), _without_replacement(total)
    slots, levels = xp.maximum(xp.sum(total.counts, axis=2), 1e-30), total.levels[:, None, :]
    variances = xp.vecdot(total.counts, levels**2) / slots
    variances = variances - (xp.vecdot(total.counts, levels) / slots) ** 2
    variance = xp.vecdot(variances, total.by_stratum(total.sizes * total.values * total.values))
    reach = xp.max(xp.abs(total.values), axis=1)
    # The first step is to where a normal sum's tilt would be.
    step = xp.minimum(target / variance, _FIRST_TILT / reach)
    zeros, shifts = xp.zeros_like(target), xp.zeros_like(slots)
    rows = xp.arange(target.shape[0])
    search = _Search(rows, target, enough, reach, zeros, zeros, shifts, step, shifts)
    going, finished = enough > 0, []
    for _ in range(_MOST_STEPS):
        if not xp.all(going):
            finished.append(_rows(search, ~going))
            search, total = _rows(search, going), _rows(total, going)
        if search.row.shape[0] == 0:
            break
        search, going = _improve(total, search)
    rows = xp.concat([part.row for part in (*finished, search)])
    return look_up(xp.concat([part.exponent for part in (*finished, search)]), xp.argsort(rows))


def _without_replacement(total: Sum) -> Sum:
    """A stratum of n slots has only n - 1 free choices. Allowing for that is exact for pairs."""
    xp = array_namespace(total.values)
    free = 1 - 1 / xp.maximum(xp.sum(total.counts, axis=2), 2.0)
    each = total.by_entry(free)
    counts = total.counts * free[:, :, None]
    return replace(total, values=total.values / each, sizes=total.sizes * each, counts=counts)


def _improve(total: Sum, search: _Search) -> tuple[_Search, Array]:
    """Take the step if it is better and find Newton's next one, or else shorten it."""
    xp, values = array_namespace(search.target), total.values
    slope, shifts = search.slope + search.slope_step, search.shifts + search.shift_steps
    cumulant, mean, variance = _moments(total, slope[:, None] * values + total.by_entry(shifts))
    wanted = xp.vecdot(total.counts, total.levels[:, None, :])
    found = slope * search.target + xp.vecdot(shifts, wanted) - cumulant

    short, each_short = search.target - xp.vecdot(mean, values), wanted - total.by_stratum(mean)
    own = total.by_stratum(variance) + 1e-9
    variance *= values
    crossed = total.by_stratum(variance)
    curvature = xp.maximum(xp.vecdot(variance, values) - xp.vecdot(crossed, crossed / own), 1e-12)
    slope_step = (short - xp.vecdot(crossed, each_short / own)) / curvature
    shift_steps = (each_short - crossed * slope_step[:, None]) / own
    gain = (short * slope_step + xp.vecdot(each_short, shift_steps)) / 2

    length = xp.abs(slope_step) * search.reach + xp.max(xp.abs(shift_steps), axis=1)
    damping = xp.minimum(xp.maximum(2 * xp.abs(slope) * search.reach, _FIRST_TILT) / length, 1.0)
    better = found >= search.exponent
    close = better & (gain <= _CLOSE_ENOUGH * found)
    improved = _Search(
        search.row,
        search.target,
        search.enough,
        search.reach,
        xp.where(close, found + gain, xp.where(better, found, search.exponent)),
        xp.where(better, slope, search.slope),
        xp.where(better[:, None], shifts, search.shifts),
        xp.where(better, slope_step * damping, search.slope_step / 4),
        xp.where(better[:, None], shift_steps * damping[:, None], search.shift_steps / 4),
    )
    return improved, ~close & (improved.exponent < search.enough) & ~xp.isnan(found)


def _moments(total: Sum, tilts: Array) -> tuple[Array, Array, Array]:
    """Return the slots' total cumulant function, and each entry's tilted mean and variance."""
    xp = array_namespace(tilts)
    counts = xp.maximum(total.counts, 1e-30)
    log_odds = xp.log(counts / counts[:, :, :1])
    levels = [total.levels[:, i, None] for i in range(1, total.levels.shape[1])]
    powers = [tilts * x + total.by_entry(log_odds[:, :, i + 1]) for i, x in enumerate(levels)]
    largest = xp.maximum(reduce(xp.maximum, powers), 0.0)
    odds = [xp.exp(power - largest) for power in powers]
    scale = reduce(xp.add, odds, xp.exp(-largest))
    firsts = [x * level for x, level in zip(odds, levels, strict=True)]
    mean = reduce(xp.add, firsts) / scale
    square = reduce(xp.add, [x * level for x, level in zip(firsts, levels, strict=True)]) / scale
    slots = xp.sum(counts, axis=2)
    at_first = xp.vecdot(slots, xp.log(counts[:, :, 0] / slots))
    cumulant = xp.vecdot(total.sizes, largest + xp.log(scale)) + at_first
    return cumulant, mean * total.sizes, xp.abs(square - mean * mean) * total.sizes


def _rows(table: _Rows, kept: Array) -> _Rows:
    places = array_namespace(kept).nonzero(kept)[0]
    return type(table)(*(look_up(getattr(table, field.name), places) for field in fields(table)))
