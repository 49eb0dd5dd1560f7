"""A screen's permutations, drawn along each test's own walk, and the code that defines them.

Each step joins the group with probability (samples still wanted) / (samples still open) in its
stratum. That is a uniform draw which needs no table of labels, and the zeros cost nothing: they
come last, and take whatever is still wanted.
"""

from dataclasses import dataclass

import numpy as np
from array_api_compat import array_namespace
from numpy.typing import NDArray

from gpudiff._core.arrays import Array, Namespace, look_up, spans, take_rows
from gpudiff.backends.scan import Fold
from gpudiff.backends.screen_pools import Pools
from gpudiff.backends.shuffle import mix

SIGN_BIT = 2**31
LEAST_PERMUTATIONS = 32
"""A device need not run fewer of a test's permutations at once."""


@dataclass(frozen=True)
class Draws:
    """What it takes to permute some tests."""

    pools: Pools
    coefficients: Array
    """(tests, steps, channels) float32, which are 0 from a walk's last step on."""
    quotas: Array
    """(tests, strata) uint32: the group's samples."""
    seeds: Array
    """(tests,) uint32. They differ, so that the tests' sampling errors are independent."""
    salts: Array
    """Random odd uint32. A step takes number ``first_salts[stratum] + opens``, so the order of
    tied values changes nothing."""
    first_salts: Array
    """(strata,) int32."""
    shares: Array
    """uint32: what `open_shares` gives."""


@dataclass(frozen=True)
class Stints:
    """Runs of permutations. All are (stints,), and several may belong to one test."""

    tests: Array
    """int64."""
    starts: Array
    """int64: the first permutation's number."""
    stops: Array
    """int64."""
    needed: Array
    """int64, at least 1: a stint ends early with the permutation that brings this many."""
    thresholds: Array
    """float32: the score that a permutation must reach to count."""


def open_shares(n_samples: int) -> NDArray[np.uint32]:
    """One sample's part of the uint32 range, made odd, for each number of open samples."""
    opens = np.arange(n_samples + 1, dtype=np.uint32).clip(1)
    return (np.iinfo(np.uint32).max // opens - 1) | 1


def permutation_key(xp: Namespace, seed: Array, number: Array) -> Array:
    """One random, odd uint32 for a permutation of a test."""
    return mix(mix(number) + seed) * 2 + 1


def joins(xp: Namespace, key: Array, salt: Array, share: Array, raised: Array) -> Array:
    """Whether one sample joins a group that still wants `raised` less `SIGN_BIT`. All are uint32.

    A key times a salt is uniform, and `share` is one open sample's part of that range. Signed
    numbers compare fastest, and since `share` is odd, the sign bit moves the bound to their range.
    """
    return xp.astype(key * salt, xp.int32) < xp.astype(raised * share, xp.int32)


def pick(
    xp: Namespace, key: Array, salt: Array, share: Array, wanted: Array, picked: Array
) -> tuple[Array, Array]:
    """Offer one sample to the group; return what its stratum still wants, and the picks so far."""
    taken = joins(xp, key, salt, share, wanted + SIGN_BIT)
    return xp.where(taken, wanted - 1, wanted), xp.where(taken, picked + 1.0, picked)


def drawn_scores(fold: Fold, draws: Draws, count: int, batch_entries: int) -> Array:
    """Score every test under its first permutations, as (tests, count) float32."""
    xp = array_namespace(draws.quotas)
    n_tests, n_steps = draws.pools.masses.shape
    tests = xp.arange(n_tests, dtype=xp.int64)
    numbers = xp.arange(count, dtype=xp.int64)[None, :]
    parts = spans(n_tests, max(1, batch_entries // (n_steps * count)))
    return xp.concat([_scores(fold, draws, tests[part], numbers) for part in parts])


def drawn_exceedances(fold: Fold, draws: Draws, stints: Stints, batch_entries: int) -> Array:
    """Return each stint's exceedances, and the permutation after its last, as (2, stints) int64."""
    xp = array_namespace(draws.quotas)
    n_steps = draws.pools.masses.shape[1]
    found, reached = xp.zeros_like(stints.starts), stints.starts
    while xp.any(going := (found < stints.needed) & (reached < stints.stops)):
        # The first few that are still going share a batch.
        place = xp.cumulative_sum(xp.astype(going, xp.int64)) - 1
        going = going & (place < max(1, batch_entries // (n_steps * LEAST_PERMUTATIONS)))
        which = xp.nonzero(going)[0]
        tests, start, left, needed, bar = (
            look_up(x, which)
            for x in (
                stints.tests,
                reached,
                stints.stops - reached,
                stints.needed - found,
                stints.thresholds,
            )
        )
        count = min(max(1, batch_entries // (n_steps * which.shape[0])), int(xp.max(left)))
        ahead = xp.arange(count, dtype=xp.int64)
        hits = _scores(fold, draws, tests, start[:, None] + ahead) >= bar[:, None]
        hits = xp.astype(hits, xp.int64)
        earlier = xp.cumulative_sum(hits, axis=1) - hits
        used = xp.astype((ahead < left[:, None]) & (earlier < needed[:, None]), xp.int64)
        place = xp.where(going, place, 0)
        found = found + xp.where(going, look_up(xp.sum(hits * used, axis=1), place), 0)
        reached = reached + xp.where(going, look_up(xp.sum(used, axis=1), place), 0)
    return xp.stack([found, reached])


def _scores(fold: Fold, draws: Draws, tests: Array, numbers: Array) -> Array:
    """Score some tests under (tests or 1, permutations) numbers."""
    xp, pools = array_namespace(tests), draws.pools
    # The array API cannot scatter, so the steps are drawn stratum by stratum and then put back.
    order = xp.argsort(look_up(pools.strata, tests), axis=1, stable=True)
    strata, opens, masses = (
        take_rows(look_up(x, tests), order) for x in (pools.strata, pools.opens, pools.masses)
    )
    quotas = take_rows(look_up(draws.quotas, tests), strata)[:, :, None]
    salts = look_up(draws.salts, look_up(draws.first_salts, strata) + opens)[:, :, None]
    shares = look_up(draws.shares, opens)[:, :, None]
    opening = (xp.diff(strata, axis=1, prepend=strata[:, :1] - 1) > 0)[:, :, None]
    zeros = (masses > 1)[:, :, None]
    keys = permutation_key(xp, look_up(draws.seeds, tests)[:, None], xp.astype(numbers, xp.uint32))
    wanted, nothing, steps = keys, xp.zeros(keys.shape, dtype=xp.float32), []
    for step in range(order.shape[1]):
        offered = xp.where(opening[:, step, :], quotas[:, step, :], wanted)
        wanted, taken = pick(xp, keys, salts[:, step, :], shares[:, step, :], offered, nothing)
        steps.append(xp.where(zeros[:, step, :], xp.astype(offered, xp.float32), taken))
    rows = xp.arange(order.shape[0], dtype=xp.int64)[:, None] * order.shape[1]
    picks = xp.reshape(xp.stack(steps, axis=1), (-1, keys.shape[1]))
    picked = xp.cumulative_sum(look_up(picks, xp.argsort(order, axis=1) + rows), axis=1)
    sums = picked - look_up(pools.expected, tests)[:, :, None]
    return fold.score(
        sums, look_up(draws.coefficients, tests)[:, :, None, :], xp.ones_like(nothing)
    )
