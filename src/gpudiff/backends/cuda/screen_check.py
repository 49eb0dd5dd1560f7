"""A small made-up screen, on which the kernel must match the portable code."""

import numpy as np

from gpudiff.backends.cuda import screen
from gpudiff.backends.cuda.checks import ROUNDING, moved
from gpudiff.backends.portable import Backend, to_host
from gpudiff.backends.scan import Fold
from gpudiff.backends.screen import Draws, Stints, open_shares
from gpudiff.backends.screen_pools import Entries, Tests, pool

_PERMUTATIONS = 301  # More than a block of threads takes, and no multiple of a thread's share.


def screen_agrees(backend: Backend, fold: Fold, stratified: bool) -> bool:
    """Compare the scores, and where stints of several lengths end."""
    draws = sample_draws(fold.channels, 3 if stratified else 1)
    expected = Backend.on_host().drawn_scores(fold, draws, _PERMUTATIONS)
    draws = moved(draws, backend)
    scores = to_host(screen.drawn_scores(backend, fold, draws, _PERMUTATIONS))
    if not np.allclose(scores, expected, rtol=ROUNDING, atol=ROUNDING * expected.max()):
        return False
    runs = [(0, 0, 301, 9), (5, 3, 298, 999), (5, 17, 18, 1), (2, 90, 200, 1), (7, 1, 300, 40)]
    tests, starts, stops, needed = np.array(runs).T
    thresholds = scores[tests, starts]  # So each stint begins with a tie.
    stints = moved(Stints(tests, starts, stops, needed, thresholds), backend)
    ends = to_host(screen.drawn_exceedances(backend, fold, draws, stints)).T
    for (test, start, stop, enough), threshold, end in zip(runs, thresholds, ends, strict=True):
        hits = start + np.flatnonzero(scores[test, start:stop] >= threshold)[:enough]
        if tuple(end) != (len(hits), hits[-1] + 1 if len(hits) == enough else stop):
            return False
    return True


def sample_draws(channels: int, n_strata: int) -> Draws:
    """Tests of a few to 27 values, among 50 samples in each stratum."""
    rng, n_tests, n_values, each = np.random.default_rng(0), 9, 27, 50
    strata = rng.integers(n_strata, size=n_values, dtype=np.int32)
    entries = Entries(rng.uniform(1, 2, n_values), strata, np.zeros(n_values, dtype=np.int32))
    ranges = np.zeros((n_tests, 4), dtype=np.int64)
    ranges[:, 1] = np.linspace(n_values, 3, n_tests)
    quotas = rng.integers(5, 20, (n_tests, n_strata)).astype(np.float64)
    groups, sizes = np.ones(n_tests, dtype=np.int32), np.full_like(quotas, each)
    pools = pool(entries, Tests(ranges, groups, sizes, quotas, n_values + n_strata))
    coefficients = rng.uniform(1, 2, (*pools.gaps.shape, channels)) * (pools.gaps > 0)[:, :, None]
    seeds, salts = (rng.integers(2**32, size=n, dtype="u4") for n in (n_tests, each * n_strata + 1))
    tables = salts | 1, each * np.arange(n_strata, dtype=np.int32), open_shares(each)
    return Draws(pools, coefficients.astype(np.float32), quotas.astype(np.uint32), seeds, *tables)
