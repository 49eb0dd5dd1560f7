"""Every kernel through NVIDIA's own compiler, which needs no GPU."""

from itertools import cycle

import pytest
from backends.cuda.nvrtc import compile_for
from backends.cuda.variants import BLOCKS, SCANS

from gpudiff.backends.cuda import ranks, scan, screen, tiles

KERNELS = {
    "labels": scan.label_kernel(),
    "weights": scan.weigh_kernel(),
    "ranks": ranks.rank_kernel(),
    **{name: scan.walk_kernel(*variant) for name, variant in SCANS.items()},
    **{f"screen-{name}": screen.draw_kernel(*variant) for name, variant in SCANS.items()},
    **{name: tiles.kernel_for(block) for name, block in BLOCKS.items()},
}
ARCHITECTURES = "sm_75", "sm_89", "sm_90"  # T4, L4 and H100. The variants take them in turn.


@pytest.mark.parametrize(("name", "architecture"), list(zip(KERNELS, cycle(ARCHITECTURES))))
def test_compiles_into_registers(name, architecture):
    kernel = KERNELS[name]
    compiled = compile_for(kernel, architecture)
    assert f".entry {kernel.name}(" in compiled.ptx
    assert (".f64" in compiled.ptx) == (name == "weights"), "Only the weights' sums need float64."
    assert ".local" not in compiled.ptx, "An array left the registers."
    # The compiler may spill a few values, where that lets one more block run.
    assert compiled.spilled_bytes <= 64
    assert compiled.shared_bytes <= 2**15, "Two blocks must fit in a T4's multiprocessor."


def test_an_output_of_the_wrong_type_is_refused(card):
    sizes = dict.fromkeys(["n_rows", "n_features", "n_pooled", "width"], 1)
    inputs = dict.fromkeys(["pooled", "features", "samples", "ranks"]) | sizes
    with card.activate(), pytest.raises(TypeError, match="counts"):
        ranks.rank_kernel().launch(card, (1, 1), counts=card.xp.zeros((1, 2)), **inputs)
