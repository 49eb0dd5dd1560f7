"""One small loop through all of `lanes`, to find out whether this numba can build the others."""

import numba
import numpy as np

from gpudiff._core.arrays import Array, Namespace
from gpudiff.backends.cpu import lanes
from gpudiff.backends.cpu.emit import VectorTracer
from gpudiff.backends.programs import trace_floats


def check_compiler() -> None:
    """Raise an error if numba is switched off, fails, or gives a wrong answer."""
    if numba.config.DISABLE_JIT:
        raise RuntimeError("NUMBA_DISABLE_JIT is set")
    width = lanes.REGISTER_LANES
    program = trace_floats(VectorTracer, _formula, 4)
    values = np.arange(1, 2 * width + 1, dtype=np.float32)
    found = np.zeros(width, dtype=np.float32)
    _run(
        lanes.Formulas(width, {"rows": 2, "scales": 1, "prefetch": 1}, formula=program),
        values,
        found,
    )
    first, second = values.reshape(2, width)
    if not np.allclose(found, _formula(np, first, first, second, second[0]), rtol=1e-5):
        raise ArithmeticError("its answers differ from NumPy's")


def _formula(xp: Namespace, x: Array, first: Array, second: Array, scale: Array) -> Array:
    return xp.where(x < 3, xp.sqrt(first), xp.log(second)) * scale


@lanes.kernel
def _run(formulas: lanes.Formulas, values: Array, out: Array) -> None:
    lanes.prefetch(formulas, values, 0)
    rows = lanes.load_many(formulas, "rows", values, 0, len(out))
    scales = lanes.gather(formulas, "scales", values, len(out), 1)
    lanes.store(
        out, 0, lanes.apply(formulas, "formula", (lanes.load(formulas, values, 0), rows, scales))
    )
