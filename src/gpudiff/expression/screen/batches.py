"""Score a block's tests on a device, a batch at a time."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from array_api_compat import array_namespace
from numpy.typing import NDArray

from gpudiff._core.arrays import Array
from gpudiff.backends import Backend, to_host
from gpudiff.backends.screen import Draws, Stints
from gpudiff.backends.screen_pools import SUMMARIES, Pools, Tests
from gpudiff.expression.blocks import lowest_tie
from gpudiff.expression.ordering import Ordered
from gpudiff.expression.screen.listing import Listing, listings
from gpudiff.expression.screen.plan import Screen
from gpudiff.expression.statistics import STATISTICS
from gpudiff.study import Matrix
from gpudiff.study.design import Codes
from gpudiff.study.matrix import Indices

# A permuted score that ties with the real one must count, despite float32. Even six standard
# deviations out, this much raises a p-value by under 1%.
TIE_TOLERANCE = 1e-4
_POOL_ARRAYS = 4  # A batch holds about this many arrays of its steps.


class Pairings:
    """Some tests of one listing. Arrays are on the host, with one row for each test."""

    def __init__(self, screen: Screen, listing: Listing, features: Indices, tests: Indices) -> None:
        self.screen, self.listing = screen, listing
        features_of_tests, places = np.divmod(tests, len(screen.groups))
        self.seeds = screen.seeds(features_of_tests, places)
        self.groups = groups = screen.groups[places]
        self._rows = rows = np.searchsorted(features, features_of_tests) - listing.rows.start
        present = screen.sizes - (0 if listing.missing is None else listing.missing)
        present = np.broadcast_to(present, (len(listing.listed), *screen.sizes.shape))
        others, self.quotas = self.by_side(present)
        self.sizes = others + self.quotas
        self.squares = np.vecdot(self.quotas, others / np.maximum(self.sizes, 1))
        """The sum of squares of the group's indicator within the strata."""
        starts = np.cumsum(listing.listed).reshape(listing.listed.shape) - listing.listed
        first, second = self.by_side(listing.listed)
        if screen.against_rest:
            first, second = first + second, 0 * second
        self.ranges = np.stack([starts[rows, 0], first, starts[rows, groups], second], axis=1)

    def by_side(self, counts: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
        """Split (features, all groups, ...) counts into each test's reference and group."""
        own = counts[self._rows, self.groups]
        if self.screen.against_rest:
            return counts.sum(axis=1)[self._rows] - own, own
        return counts[self._rows, 0], own

    def batches(self, backend: Backend, whole: Indices | None = None) -> Iterator["Batch"]:
        """Pool the tests in batches of similar widths or, with all their fields, some `whole`."""
        xp, screen = backend.xp, self.screen
        widths = self.ranges[:, 1] + self.ranges[:, 3] + screen.sizes.shape[1]
        places = np.arange(len(widths)) if whole is None else whole
        widest_first = places[np.argsort(-widths[places], kind="stable")]
        fields = [
            backend.asarray(x[widest_first], dtype)
            for x, dtype in [
                (self.ranges, xp.int64),
                (self.groups, xp.int32),
                (self.sizes, xp.float64),
                (self.quotas, xp.float64),
                (self.seeds, xp.uint32),
            ]
        ]
        tables = [backend.asarray(x) for x in screen.tables]
        start, entries = 0, backend.capacity.max_entries // _POOL_ARRAYS
        while start < len(places):
            width = int(widths[widest_first[start]])
            part = slice(start, min(start + max(1, entries // width), len(places)))
            ranges, groups, sizes, quotas, seeds = (x[part, ...] for x in fields)
            tests = Tests(
                ranges, groups, sizes, quotas, width, whole is not None or not screen.by_gaps
            )
            pools = backend.pool(self.listing.entries, tests)
            yield Batch(screen, backend, widest_first[part], pools, quotas, seeds, tables)
            start = part.stop


def pairings(
    screen: Screen, backend: Backend, tests: Indices, carried: Matrix | None
) -> Iterator[Pairings]:
    """Read the features of some tests, which are in increasing order and stay in it."""
    features_of_tests, places = np.divmod(tests, len(screen.groups))
    features, rows = np.unique(features_of_tests, return_inverse=True)
    used = None
    if len(tests) < len(features) * len(screen.groups):
        used = np.zeros((len(features), len(screen.sizes)), dtype=bool)
        used[:, 0] = used[rows, screen.groups[places]] = True
    matrix, places = (
        (screen.matrix, features) if carried is None else (carried, np.arange(len(features)))
    )
    for listing in listings(screen, matrix, places, used, backend):
        part = slice(*np.searchsorted(rows, [listing.rows.start, listing.rows.stop]))
        yield Pairings(screen, listing, features, tests[part])


class Batch:
    """Some pooled tests, scored. Scores are the fold's, for weights that step by 1."""

    def __init__(
        self,
        screen: Screen,
        backend: Backend,
        places: Indices,
        pools: Pools,
        quotas: Array,
        seeds: Array,
        tables: list[Array],
    ) -> None:
        xp, statistic = backend.xp, STATISTICS[screen.statistic]
        self.backend, self.fold, self.places = backend, statistic.fold, places
        if screen.by_gaps:
            coefficients = pools.gaps[:, :, None]
            self.observed = pools.summaries[:, SUMMARIES.index("area")]
        else:
            coefficients = statistic.coefficients(as_ordered(pools))
            self.observed = self.fold.score(pools.sums, coefficients, xp.ones(1, dtype=xp.float64))
        self.thresholds = xp.astype(lowest_tie(self.observed, TIE_TOLERANCE), xp.float32)
        coefficients = xp.astype(coefficients, xp.float32, copy=False)
        self.draws = Draws(pools, coefficients, xp.astype(quotas, xp.uint32), seeds, *tables)

    def first_scores(self, count: int) -> Array:
        """Score the first permutations, as (tests, count) on the device."""
        return self.backend.drawn_scores(self.fold, self.draws, count)

    def permute(self, tests: Indices, starts: Codes, stops: Codes, needed: Codes) -> Codes:
        """Run some stints, and return their (exceedances, ends)."""
        backend = self.backend
        table = backend.asarray(np.stack([tests, starts, stops, needed]), backend.xp.int64)
        tests, starts, stops, needed = (table[i, :] for i in range(4))
        stints = Stints(tests, starts, stops, needed, backend.xp.take(self.thresholds, tests))
        return to_host(backend.drawn_exceedances(self.fold, self.draws, stints))


def as_ordered(pools: Pools) -> Ordered:
    """View whole pools as sorted rows. These name no samples."""
    xp = array_namespace(pools.values)
    return Ordered(pools.values, None, pools.lengths, xp.astype(pools.masses, xp.float64))
