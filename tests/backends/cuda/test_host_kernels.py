"""The kernels' barriers are tested only if the host notices when one is missing."""

import numpy as np
import pytest
from backends.cuda import host_kernels

# Twice, one thread shares a number and all of them add it up.
SOURCE = """
extern "C" __global__ void share(int* totals) {
  __shared__ int shared;
  for (int round = 1; round <= 2; ++round) {
    if (threadIdx.x == WRITER) shared = round;
    AFTER_WRITING;
    totals[threadIdx.x] += shared;
    AFTER_READING;
  }
}
"""
BARRIER = "__syncthreads()"


def totals(writer, after_writing=BARRIER, after_reading=BARRIER):
    host_kernels.require_compiler()
    source = SOURCE.replace("WRITER", str(writer)).replace("AFTER_WRITING", after_writing)
    out = np.zeros(256, dtype=np.int32)
    address = np.uintp(out.ctypes.data)
    host_kernels.launch(
        source.replace("AFTER_READING", after_reading), "share", (4,), (256,), [address]
    )
    return out


@pytest.mark.parametrize("writer", [0, 255])
def test_each_barrier_is_needed(writer):
    assert (totals(writer) == 4 * 3).all()
    assert (totals(writer, after_writing="") != 4 * 3).any()
    assert (totals(writer, after_reading="") != 4 * 3).any()


def test_a_barrier_that_some_threads_skip_is_an_error():
    with pytest.raises(RuntimeError, match="Only some threads"):
        totals(0, after_reading=f"if (threadIdx.x < 100) {BARRIER}")
