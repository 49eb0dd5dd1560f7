"""What each analysis asks of a card, counted on the stand-in: launches, waits and bytes moved."""

from collections import Counter

import numpy as np
import pytest
from backends.cuda import pretend_cupy
from backends.cuda.cases import FEATURES, MODULES, PAIRS
from backends.cuda.studies import SMOOTH, TWO
from scipy.sparse import csr_matrix

from gpudiff import differential_correlation, differential_expression, differential_modules
from gpudiff.correlation.null import counting
from gpudiff.correlation.null.sampling import BATCH

KINDS = "launches", "waits", "uploaded", "downloaded"
# A labelling's samples go up and a few scores come back. Its histogram would be 140 KB or more.
BYTES_FOR_EACH_LABELLING = 2**14


@pytest.fixture
def cupy():
    with pretend_cupy.installed() as module:
        pretend_cupy.machine.free_memory = 2**34
        yield module


def traffic(analysis, case, *counts):
    """Count a run with each number of labellings, after one that checks the kernels."""
    tallies = []
    for count in counts[0], *counts:
        pretend_cupy.machine.tally.clear()
        arguments = {"data": SMOOTH, "groups": TWO, "check_depth": False} | case
        analysis(**arguments, permutations=count, device="cuda")
        tallies.append(Counter({kind: pretend_cupy.machine.tally[kind] for kind in KINDS}))
    return tallies[1:]


@pytest.mark.parametrize("case", ["plain", "three groups", "sparse units", "covariates", "screen"])
def test_features_ask_no_more_for_more_permutations(cupy, case):
    few, many = traffic(differential_expression, FEATURES[case], 1100, 4400)
    assert few["launches"] > 0
    assert many == few


def test_a_pooled_null_asks_no_more_for_more_labellings(cupy):
    """Four samples a side have 70 labellings, and six have 924."""
    data = np.random.default_rng(0).normal(size=(300, 12))
    cases = [{"data": data[:, :n], "groups": np.arange(n) % 2, "null": "pooled"} for n in (8, 12)]
    (few,), (many,) = (traffic(differential_expression, case, "auto") for case in cases)
    assert many["launches"] <= 1.1 * few["launches"]
    assert many["waits"] <= 1.1 * few["waits"]
    assert many["downloaded"] - few["downloaded"] < 8 * len(data) * (924 - 70) / 10


def test_features_retire_on_the_card(cupy):
    """Features leave at several checkpoints, and the host waits at none of them."""
    data = SMOOTH[14:] + np.linspace(0, 0.5, 26)[:, None] * (TWO == "b")
    table = differential_expression(data, TWO, device="cuda").table
    early = data[table["feature"][table["permutations"] <= 1024]]
    retired = differential_expression(early, TWO, device="cuda").table["permutations"]
    assert retired.nunique() > 2
    (first,), (every,) = (
        traffic(differential_expression, {"data": early}, n) for n in (128, "auto")
    )
    assert every["waits"] == first["waits"]


@pytest.mark.parametrize("case", ["spearman", "three groups", "listed"])
def test_pairs_ask_for_each_batch_and_not_each_labelling(cupy, case):
    counts = 2, BATCH, 2 * BATCH
    few, one, two = traffic(differential_correlation, PAIRS[case], *counts)
    for kind in "launches", "waits":  # The slowest of a batch's fits may take another step or two.
        assert one[kind] <= 1.1 * few[kind]
        assert two[kind] - one[kind] < few[kind]
    for kind in "uploaded", "downloaded":
        assert one[kind] - few[kind] < BYTES_FOR_EACH_LABELLING * BATCH
    assert two["downloaded"] - one["downloaded"] < BYTES_FOR_EACH_LABELLING * BATCH


@pytest.mark.parametrize("case", MODULES)
def test_modules_ask_no_more_for_more_labellings_in_a_batch(cupy, case):
    few, many = traffic(differential_modules, MODULES[case], 100, 300)
    for kind in "launches", "waits":
        assert many[kind] <= few[kind]
    for kind in "uploaded", "downloaded":
        assert many[kind] - few[kind] < BYTES_FOR_EACH_LABELLING * 200


@pytest.mark.parametrize(
    ("analysis", "sparse", "copies"),
    [
        (differential_expression, False, 0),
        (differential_expression, True, 0),
        (differential_correlation, True, 1),
        (differential_modules, False, 2),
    ],
)
def test_input_on_the_card_never_passes_through_the_host(cupy, analysis, copies, sparse):
    """Only the float32 copies that a result keeps come back, with a few bytes for each sample."""

    def downloaded(n_samples):
        data = np.random.default_rng(6).gamma(2, size=(60, n_samples))
        data = pretend_cupy.csr_matrix(csr_matrix(data)) if sparse else cupy.asarray(data)
        case = {"data": data, "groups": np.arange(n_samples) % 2, "check_depth": True}
        return traffic(analysis, case, 2)[0]["downloaded"]

    fewer, more = map(downloaded, (200, 400))
    assert more - fewer < (4 * copies + 1) * 60 * 200


def test_a_batch_too_long_for_one_task_is_still_added_up_on_the_card(cupy, monkeypatch):
    arguments = differential_correlation, {"method": "fisher"}, 2, 10
    monkeypatch.setattr(counting, "_LONGEST_TASK", 0)
    few, many = traffic(*arguments)
    assert many["launches"] > few["launches"]
    assert many["downloaded"] - few["downloaded"] < BYTES_FOR_EACH_LABELLING * 8
