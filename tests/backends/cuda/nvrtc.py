"""NVIDIA's own compiler, which needs no GPU."""

import re
from typing import NamedTuple

import pytest


class Compiled(NamedTuple):
    ptx: str
    registers: int
    spilled_bytes: int
    shared_bytes: int


def compile_for(kernel, architecture):
    """Compile down to machine code, with the options that CuPy adds."""
    nvrtc = pytest.importorskip("cuda.bindings.nvrtc", reason="cuda-bindings is not installed.")

    def fetch(size, get):
        text = b" " * size(program)[1]
        get(program, text)
        return text.decode()

    def reported(what):
        return sum(map(int, re.findall(rf"(\d+) {what}", log)))

    options = [*kernel.options, f"-arch={architecture}", "-ftz=true", "--std=c++17"]
    options += ["--ptxas-options=-v"]
    _, program = nvrtc.nvrtcCreateProgram(kernel.source.encode(), b"kernel.cu", 0, [], [])
    (status,) = nvrtc.nvrtcCompileProgram(program, len(options), [x.encode() for x in options])
    log = fetch(nvrtc.nvrtcGetProgramLogSize, nvrtc.nvrtcGetProgramLog)
    assert status == 0, log
    assert nvrtc.nvrtcGetCUBINSize(program)[1] > 0
    ptx = fetch(nvrtc.nvrtcGetPTXSize, nvrtc.nvrtcGetPTX)
    nvrtc.nvrtcDestroyProgram(program)
    return Compiled(ptx, *map(reported, ["registers", "bytes spill stores", "bytes smem"]))
