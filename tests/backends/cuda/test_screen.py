"""The screen's kernel against the portable code."""

import numpy as np
import pytest
from backends.cuda.studies import HOST, same_features, sparse_on
from scipy.sparse import csr_matrix

from gpudiff import differential_expression
from gpudiff.backends import to_host
from gpudiff.backends.cuda.checks import moved
from gpudiff.backends.cuda.screen_check import sample_draws
from gpudiff.backends.screen import Stints
from gpudiff.backends.shuffle import MAX_PERMUTATIONS
from gpudiff.expression.statistics import STATISTICS


@pytest.mark.parametrize("batch_entries", [1, 700, 2**20])
@pytest.mark.parametrize(("statistic", "n_strata"), [("emd", 1), ("emd", 4), ("omnibus", 4)])
def test_stints_end_where_the_portable_codes_do(card, statistic, n_strata, batch_entries):
    rng, fold = np.random.default_rng(1), STATISTICS[statistic].fold
    draws = sample_draws(fold.channels, n_strata)
    tests, lengths = rng.integers(9, size=60), rng.integers(0, 700, size=60)
    starts = rng.choice([0, 13, MAX_PERMUTATIONS - 700], size=60)
    thresholds = HOST.drawn_scores(fold, draws, 20).max(axis=1)[tests] * np.float32(0.99)
    stints = Stints(tests, starts, starts + lengths, rng.integers(1, 30, size=60), thresholds)
    card.batch_entries = batch_entries
    with card.activate():
        found = to_host(card.drawn_exceedances(fold, *moved([draws, stints], card)))
    np.testing.assert_array_equal(found, HOST.drawn_exceedances(fold, draws, stints))
    assert 5 < np.count_nonzero(found[0] == stints.needed) < 55


@pytest.mark.parametrize(("is_sparse", "reference"), [(True, 0), (False, "rest")])
def test_a_matrix_on_the_card_gives_the_hosts_calls_and_far_tails(card, is_sparse, reference):
    rng, groups = np.random.default_rng(2), np.arange(90) // 30
    x = rng.poisson(1 + 5 * np.outer(np.arange(6) < 2, groups == 1)) * rng.uniform(1, 2, 90)
    with card.activate():
        resident = sparse_on(card, csr_matrix(x)) if is_sparse else card.asarray(x)
    options = {"reference": reference, "strata": np.arange(90) % 2}
    found, expected = (
        differential_expression(data, groups, device=device, **options).table
        for data, device in [(resident, card), (x, HOST)]
    )
    assert (expected["pvalue_from"] == "estimated").any()
    same_features(found, expected)
