import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from gpudiff.backends.shuffle import mix
from gpudiff.study.thinning import thin

KEYS = mix(np.arange(200_000, dtype=np.uint32))


def draws(count, kept, keys=KEYS):
    return thin(np.full(len(keys), float(count)), np.full(len(keys), kept), keys)


@pytest.mark.parametrize(
    ("count", "kept"),
    [(1, 0.3), (3, 0.9), (23, 0.5), (25, 0.5), (1000, 0.011), (1000, 0.013), (5000, 0.8)],
)
def test_draws_follow_scipys_binomial(count, kept):
    cdf = np.cumsum(np.bincount(draws(count, kept).astype(int), minlength=count + 1)) / len(KEYS)
    # Kolmogorov's 0.1% point for so many draws, and the normal approximation's stated error.
    allowed = 1.95 / len(KEYS) ** 0.5 + 0.002 * (count * min(kept, 1 - kept) > 12)
    assert np.abs(cdf - stats.binom.cdf(np.arange(count + 1), count, kept)).max() < allowed


@pytest.mark.parametrize("kept", [0.5, 1.0])
def test_a_fractional_count_keeps_its_mean_and_becomes_whole(kept):
    thinned = draws(2.3, kept)
    assert set(thinned) <= {0, 1, 2, 3}
    assert thinned.mean() == pytest.approx(2.3 * kept, abs=0.01)


@given(st.lists(st.tuples(st.floats(0, 1e9), st.floats(0, 1)), min_size=1))
def test_a_draw_is_possible_and_ignores_its_neighbours(entries):
    counts, kept = np.array(entries).T
    keys = KEYS[: len(counts)]
    thinned = thin(counts, kept, keys)
    assert ((thinned >= 0) & (thinned <= np.ceil(counts))).all()
    assert thinned[-1] == thin(counts[-1:], kept[-1:], keys[-1:])[0]
