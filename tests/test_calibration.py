"""Error rates under every null, and power on planted effects, in a few seeded runs."""

import numpy as np
import pytest
import simulations as sim
from scipy import stats
from simulations import bootstrapped, generators, run

from gpudiff import differential_correlation, differential_expression

RUNS = 50
PAIR_DESIGNS = [
    "batches",
    "paired",
    "donors",
    "covariate",
    "three groups",
    "means and scales",
    "85% and 20% zeros",
    "50% and 5% missing",
]


def assert_qvalues_are_true(results):
    """With nothing to find, a run's lowest q-value is a p-value, so Fisher's rule combines them.

    That uses every run, not only the few with a call. A true rate of 20% fails nine times in ten.
    """
    lowest = [result.table["qvalue"].min() for result in results]
    assert stats.combine_pvalues(lowest).pvalue > 0.001


@pytest.mark.parametrize("name", [*sim.FEATURE_NULLS, "bootstrap"])
def test_null_features_are_rarely_called(name):
    null, options = sim.FEATURE_NULLS.get(name, bootstrapped), {"threads": 1, "check_depth": False}
    results = [
        run(differential_expression, null, rng, 40, **options) for rng in generators(name, RUNS)
    ]
    assert np.mean([(r.table["pvalue"] < 0.05).mean() for r in results]) < 0.075
    assert_qvalues_are_true(results)


@pytest.mark.parametrize(
    ("name", "keywords"),
    [
        *((name, {}) for name in PAIR_DESIGNS),
        ("heavy tails", {"correlation": "pearson"}),
        ("shuffled lineage", {"method": "adaptive"}),
    ],
)
def test_null_pairs_are_rarely_called(name, keywords):
    """A design's null is the same under every method, and Fisher's test is the quickest."""
    options = {"method": "fisher", "permutations": 20, "top": 1, "threads": 1, "check_depth": False}
    assert_qvalues_are_true(
        run(differential_correlation, sim.PAIR_NULLS[name], rng, 30, **options | keywords)
        for rng in generators(name, RUNS)
    )


def test_omnibus_finds_the_mixtures_that_emd_misses():
    counts = {"emd": [], "omnibus": []}
    for change, rng in zip(sim.CHANGES, generators("power", 5), strict=True):
        x, groups = sim.planted_features(rng, change, 1600, 100)
        for statistic, found in counts.items():
            found.append(
                sim.true_and_false(differential_expression(x, groups, statistic=statistic), 100)
            )
    (emd, emd_false), (omnibus, omnibus_false) = (np.sum(x, axis=0) for x in counts.values())
    assert omnibus > 2 * emd > 200
    assert emd_false + omnibus_false < 0.075 * (emd + omnibus)


def test_adaptive_finds_half_again_as_many_planted_pairs_as_fisher():
    studies = [sim.planted_module(rng, 25, 50, 0.5, 0, 150) for rng in generators("modules", 4)]
    (adaptive, false), (fisher, _) = (
        np.sum(
            [sim.true_and_false(differential_correlation(*s, method=m), 25) for s in studies],
            axis=0,
        )
        for m in ("adaptive", "fisher")
    )
    assert adaptive > max(1.5 * fisher, 400)
    assert false < 0.1 * adaptive
