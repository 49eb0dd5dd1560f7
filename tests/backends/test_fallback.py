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
FAULTS = {
    "NUMBA_DISABLE_JIT is set": "import os; os.environ['NUMBA_DISABLE_JIT'] = '1'",
    "ModuleNotFoundError": "import sys; sys.modules['numba'] = None",
    "broadcast": "from gpudiff.backends.cpu import emit; del emit.broadcast",
    "differ from NumPy": "from gpudiff.backends.cpu import emit; emit._FLOAT['multiply'] = 'fadd'",
}


@pytest.mark.parametrize("cause", FAULTS)
def test_a_numba_that_fails_gives_way_to_the_portable_code(cause, tmp_path):
    done = subprocess.run(
        [sys.executable, "-c", FAULTS[cause] + ANALYSIS],
        env=os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)},
        capture_output=True,
        text=True,
    )
    assert done.stdout.strip() == "0.1 cpu (portable)", done.stderr
    assert "RuntimeWarning" in done.stderr
    assert cause in done.stderr
