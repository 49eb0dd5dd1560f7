"""Every kernel through NVIDIA's own compiler, which needs no GPU."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest
from backends.cuda.variants import BLOCKS, SCANS

from gpudiff.backends.cuda import ranks, scan, tiles
from gpudiff.backends.cuda.kernel import Kernel

KERNELS = {
    "labels": scan.label_kernel(),
    "ranks": ranks.rank_kernel(),
    **{name: scan.walk_kernel(*variant) for name, variant in SCANS.items()},
    **{name: tiles.kernel_for(block) for name, block in BLOCKS.items()},
}
ARCHITECTURES = "sm_75", "sm_89", "sm_90"


@pytest.fixture(scope="module")
def nvrtc():
    return pytest.importorskip("cuda.bindings.nvrtc", reason="cuda-bindings is not installed.")


def compile_ptx(nvrtc, kernel, architecture):
    """Compile down to machine code, with the options that CuPy adds."""

    def fetch(size, get):
        text = b" " * size(program)[1]
        get(program, text)
        return text.decode()

    options = [*kernel.options, f"-arch={architecture}", "-ftz=true", "--std=c++17"]
    _, program = nvrtc.nvrtcCreateProgram(kernel.source.encode(), b"kernel.cu", 0, [], [])
    (status,) = nvrtc.nvrtcCompileProgram(program, len(options), [x.encode() for x in options])
    assert status == 0, fetch(nvrtc.nvrtcGetProgramLogSize, nvrtc.nvrtcGetProgramLog)
    assert nvrtc.nvrtcGetCUBINSize(program)[1] > 0
    ptx = fetch(nvrtc.nvrtcGetPTXSize, nvrtc.nvrtcGetPTX)
    nvrtc.nvrtcDestroyProgram(program)
    return ptx


@pytest.mark.parametrize("name", KERNELS)
def test_compiles_with_no_float64(nvrtc, name):
    kernel = KERNELS[name]
    with ThreadPoolExecutor() as pool:
        listings = list(pool.map(partial(compile_ptx, nvrtc, kernel), ARCHITECTURES))
    for ptx in listings:
        assert f".entry {kernel.name}(" in ptx
        assert ".f64" not in ptx
        assert ".local" not in ptx, "An array left the registers."


def test_a_bare_constant_would_show_as_float64(nvrtc):
    source = 'extern "C" __global__ void scale(float* x) { *x = *x * 0.1; }'
    assert ".f64" in compile_ptx(nvrtc, Kernel("scale", source, ()), "sm_75")


def test_an_output_of_the_wrong_type_is_refused(card):
    sizes = dict.fromkeys(["n_rows", "n_features", "n_pooled", "width"], 1)
    inputs = dict.fromkeys(["pooled", "features", "samples", "ranks"]) | sizes
    with card.activate(), pytest.raises(TypeError, match="counts"):
        ranks.rank_kernel().launch(card, (1, 1), counts=card.xp.zeros((1, 2)), **inputs)
