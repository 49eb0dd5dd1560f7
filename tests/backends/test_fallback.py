"""The portable code runs wherever numba cannot."""

import os
import subprocess
import sys

import pytest

ANALYSIS = """
import numpy as np, gpudiff
result = gpudiff.differential_expression(np.arange(6.0)[None], list("aaabbb"), device="cpu")
print(result.table["pvalue"][0], result.record["device"])
"""
# Features 0 to 14 are higher in group 1, and correlated only in group 0.
EVERY_ANALYSIS = """
import numpy as np, gpudiff
rng, groups = np.random.default_rng(0), np.arange(60) % 2
x = rng.normal(size=(40, 60))
x[:15] += np.where(groups, 9, 3 * rng.normal(size=60))
results = [
    gpudiff.differential_expression(x, groups, permutations=200),
    gpudiff.differential_expression(x, groups, permutations=200, reference=0),
    gpudiff.differential_correlation(x, groups, permutations=20),
    gpudiff.differential_modules(x, groups, permutations=50, max_modules=1),
]
assert {result.record["device"] for result in results} == {"cpu (portable)"}
assert all(set(result.table["feature"][:15]) == set(range(15)) for result in results[:2])
assert results[2].table[["feature_a", "feature_b"]][:50].max(axis=None) < 15
assert set(next(iter(results[3].members.values()))) >= set(range(15))
"""
FAULTS = {
    "ModuleNotFoundError": "import sys; sys.modules['numba'] = None",
    "broadcast": "from gpudiff.backends.cpu import emit; del emit.broadcast",
    "differ from NumPy": "from gpudiff.backends.cpu import emit; emit._FLOAT['multiply'] = 'fadd'",
}


def run(script, **environment):
    command = [sys.executable, "-c", script]
    done = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "RuntimeWarning" in done.stderr
    return done


@pytest.mark.parametrize("cause", FAULTS)
def test_a_numba_that_fails_gives_way_to_the_portable_code(cause, tmp_path):
    done = run(FAULTS[cause] + ANALYSIS, NUMBA_CACHE_DIR=str(tmp_path))
    assert done.stdout.strip() == "0.1 cpu (portable)"
    assert cause in done.stderr


def test_every_analysis_runs_with_numba_switched_off():
    assert "NUMBA_DISABLE_JIT is set" in run(EVERY_ANALYSIS, NUMBA_DISABLE_JIT="1").stderr
