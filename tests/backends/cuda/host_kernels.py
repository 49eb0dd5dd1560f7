"""Compile a kernel's own source with the host's C++ compiler, and launch it there."""

import ctypes
import os
import shutil
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path

import numpy as np
import pytest

_COMPILER = shutil.which("g++")
_LARGEST_GRID, _LARGEST_BLOCK = (2**31 - 1, 2**16 - 1, 2**16 - 1), 1024
_FUSING = ["-O2", "-march=native", "-ffp-contract=fast"]
_ENTRY = """
extern "C" const char* launch(unsigned* shape, void** arguments, unsigned* sizes, unsigned n) {
  return host::run_grid(%s, %d, shape, arguments, sizes, n);
}
"""


def require_compiler():
    if _COMPILER is None or sys.platform != "linux":
        pytest.skip("Running the kernels on the host needs Linux and g++.")


@cache
def build(source, name, fused):
    """If `fused`, a product and a sum round once, as on a card. CXXFLAGS may add a sanitizer."""
    header = Path(__file__).with_name("host_cuda.h")
    flags = ["-std=c++17", "-O1", "-fwrapv", "-shared", "-fPIC"]
    flags += _FUSING if fused else ["-ffp-contract=off"]
    flags += os.environ.get("CXXFLAGS", "").split()
    source += _ENTRY % (name, "__syncthreads" in source)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        library = Path(folder, "kernel.so")
        command = [_COMPILER, *flags, "-include", header, "-x", "c++", "-", "-o", library]
        done = subprocess.run(command, input=source, text=True, capture_output=True)
        if done.returncode:
            raise RuntimeError(done.stderr)
        # A kernel's state is static, so it keeps the GIL while it runs.
        entry = ctypes.PyDLL(str(library)).launch
    entry.restype = ctypes.c_char_p
    return entry


def launch(source, name, grid, block, arguments, fused=False):
    """Each argument is a NumPy scalar: a number, or an address."""
    sizes = *(*grid, 1, 1)[:3], *block
    limits = *_LARGEST_GRID, _LARGEST_BLOCK
    assert all(0 < size <= most for size, most in zip(sizes, limits, strict=True)), sizes
    held = [np.array(argument) for argument in arguments]
    pointers = (ctypes.c_void_p * len(held))(*(x.ctypes.data for x in held))
    widths = (ctypes.c_uint * len(held))(*(x.itemsize for x in held))
    if fault := build(source, name, fused)(
        (ctypes.c_uint * 4)(*sizes), pointers, widths, len(held)
    ):
        raise RuntimeError(fault.decode())
