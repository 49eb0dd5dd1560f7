"""Each operation that a formula may use, on NumPy and through both compilers."""

from contextlib import nullcontext
from functools import cache

import numpy as np
import pytest
from backends.cuda import pretend_cupy

from gpudiff import InputError
from gpudiff.backends import select_backend, to_host
from gpudiff.backends.cpu import lanes
from gpudiff.backends.cpu.emit import VectorTracer
from gpudiff.backends.cuda.emit import device_function
from gpudiff.backends.cuda.kernel import THREADS, Kernel
from gpudiff.backends.tracing import OPERATIONS, Tracer

# x and y take every pair of a dtype's values.
VALUES = {
    "float32": [-np.inf, -3e38, -7.5, -1, -0.1, -0.0, 0, 1e-30, 0.1, 0.5, 1, 2, 7.5, 2**24, np.inf],
    "int32": [-(2**31), -(2**24) - 1, -7, -2, -1, 0, 1, 2, 3, 7, 31, 255, 2**16, 2**30, 2**31 - 1],
    "uint32": [0, 1, 2, 3, 7, 31, 255, 256, 2**16, 2**24, 2**31 - 1, 2**31, 3 << 30, 2**32 - 1, 9],
}
LAST = {"float32": np.nan, "int32": 5, "uint32": 5}
FLOATS, INTEGERS = ["float32"], ["int32", "uint32"]
NUMBERS = FLOATS + INTEGERS


def tame(xp, x):
    """Neither NaN nor too large for an integer."""
    return xp.where(xp.abs(x) < 1e9, x, 0.0)


FORMULAS = {
    "add": (NUMBERS, lambda xp, x, y: x + y),
    "add a number": (NUMBERS, lambda xp, x, y: 3 + x),
    "subtract": (NUMBERS, lambda xp, x, y: x - y),
    "subtract from a number": (NUMBERS, lambda xp, x, y: 3 - x),
    "multiply": (NUMBERS, lambda xp, x, y: x * y),
    "multiply by a fraction": (FLOATS, lambda xp, x, y: 0.1 * x),
    "multiply by a large number": (["uint32"], lambda xp, x, y: x * 0x9E3779B9),
    "negative number": (["float32", "int32"], lambda xp, x, y: x - -3),
    "divide": (FLOATS, lambda xp, x, y: x / y),
    "divide a number": (FLOATS, lambda xp, x, y: 3 / x),
    "less": (NUMBERS, lambda xp, x, y: xp.where(x < y, x, 77)),
    "greater": (NUMBERS, lambda xp, x, y: xp.where(x > y, x, 77)),
    "at most": (NUMBERS, lambda xp, x, y: xp.where(x <= y, x, 77)),
    "at least": (NUMBERS, lambda xp, x, y: xp.where(x >= y, x, 77)),
    "equal": (NUMBERS, lambda xp, x, y: xp.where(x == y, 77, y)),
    "both": (FLOATS, lambda xp, x, y: xp.where((x < 1) & (y < 1), x, 77)),
    "one or the other": (FLOATS, lambda xp, x, y: xp.where((x < 1) ^ (y < 1), x, 77)),
    "and": (INTEGERS, lambda xp, x, y: x & y),
    "xor": (INTEGERS, lambda xp, x, y: x ^ y),
    "shift": (INTEGERS, lambda xp, x, y: x >> (y & 31)),
    "abs": (FLOATS, lambda xp, x, y: xp.abs(x)),
    "sqrt": (FLOATS, lambda xp, x, y: xp.sqrt(x)),
    "log": (FLOATS, lambda xp, x, y: xp.log(xp.abs(tame(xp, x + 0.7 * y)) + 1e-30)),
    "minimum": (FLOATS, lambda xp, x, y: xp.minimum(tame(xp, x), tame(xp, y))),
    "maximum": (FLOATS, lambda xp, x, y: xp.maximum(tame(xp, x), 0.5)),
    "nan": (FLOATS, lambda xp, x, y: xp.where(x < y, x, float("nan"))),
    "infinity": (FLOATS, lambda xp, x, y: xp.where(x < y, x, -float("inf"))),
    "to int32": (FLOATS, lambda xp, x, y: xp.astype(tame(xp, x), xp.int32)),
    "to float32": (["int32"], lambda xp, x, y: xp.astype(x, xp.float32)),
    "to uint32": (["int32"], lambda xp, x, y: xp.astype(x, xp.uint32) >> 1),
    "from uint32": (["uint32"], lambda xp, x, y: xp.astype(x, xp.int32) >> 1),
}
CASES = [(name, dtype) for name, (dtypes, _) in FORMULAS.items() for dtype in dtypes]
# The CPU's logarithm is a series, good to a few units in the last place. All else is exact.
TOLERANCES = {"log": 5e-7}
SUBNORMAL = float(np.finfo(np.float32).tiny)  # A card takes any smaller number as 0.


def inputs(dtype):
    values = np.array([*VALUES[dtype], LAST[dtype]], dtype=dtype)
    return np.repeat(values, len(values)), np.tile(values, len(values))


def traced(tracer, name, dtype):
    return tracer().trace(FORMULAS[name][1], [dtype] * 2)


@lanes.kernel
def _apply_all(formulas, x, y, out):
    for i in range(0, len(x), lanes.REGISTER_LANES):
        results = lanes.apply(
            formulas, "all", (lanes.load(formulas, x, i), lanes.load(formulas, y, i))
        )
        for row in range(len(results)):
            lanes.store(out, row * len(x) + i, results[row])


@cache
def on_the_cpu(dtype):
    """Each formula's bits. One loop for all of a dtype's formulas compiles far sooner."""
    names = [name for name, own in CASES if own == dtype]

    def every_formula(xp, x, y):
        return tuple(xp.bitcast(FORMULAS[name][1](xp, x, y), "int32") for name in names)

    program = VectorTracer().trace(every_formula, [dtype] * 2)
    out = np.zeros((len(names), THREADS), dtype=np.int32)
    _apply_all(lanes.Formulas(lanes.REGISTER_LANES, {}, all=program), *inputs(dtype), out)
    return dict(zip(names, out, strict=True))


@cache
def in_c(dtype, pretend):
    names = [name for name, own in CASES if own == dtype]
    programs = [traced(Tracer, name, dtype) for name in names]
    kinds = {"float32": "float", "int32": "int", "uint32": "unsigned"}
    functions = "\n".join(device_function(f"f{i}", x) for i, x in enumerate(programs))
    calls = "".join(
        f"f{i}(x[i], y[i], ({kinds[x.steps[-1].dtype]}*)out + {i * THREADS} + i);"
        for i, x in enumerate(programs)
    )
    source = f"""{functions}
    extern "C" __global__ void apply_all(const {kinds[dtype]}* __restrict__ x,
        const {kinds[dtype]}* __restrict__ y, int* __restrict__ out) {{
      const int i = threadIdx.x;
      {calls}
    }}"""
    with pretend_cupy.installed() if pretend else nullcontext():
        try:
            card = select_backend("cuda")
        except InputError as error:
            pytest.skip(str(error))
        with card.activate():
            x, y = inputs(dtype)
            out = card.xp.zeros((len(names), THREADS), dtype=np.int32)
            Kernel("apply_all", source, ("--fmad=false",)).launch(card, (1,), x=x, y=y, out=out)
            return dict(zip(names, to_host(out), strict=True))


COMPILERS = {
    "numba": on_the_cpu,
    "c on the host": lambda dtype: in_c(dtype, True),
    "c on a gpu": lambda dtype: in_c(dtype, False),
}


@pytest.mark.parametrize("compiler", COMPILERS)
def test_every_formula_equals_numpys(compiler):
    for name, dtype in CASES:
        with np.errstate(all="ignore"):
            expected = FORMULAS[name][1](np, *inputs(dtype))
        found = COMPILERS[compiler](dtype)[name].view(traced(Tracer, name, dtype).steps[-1].dtype)
        tolerance = TOLERANCES.get(name, 0)
        np.testing.assert_allclose(
            found,
            expected,
            tolerance,
            tolerance + SUBNORMAL,
            err_msg=f"{name}, {dtype}",
            strict=True,
        )


def test_the_table_has_every_operation_on_every_dtype():
    programs = [traced(Tracer, *case) for case in CASES]
    tested = {
        (step.operation, x.steps[step.operands[-1]].dtype)
        for x in programs
        for step in x.steps
        if step.operands
    }
    assert tested == {(name, dtype) for name, dtypes in OPERATIONS.items() for dtype in dtypes}


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        (lambda xp, x, i: x if x > 0 else i, "cannot branch"),
        (lambda xp, x, i: x + i, "add on float32 and int32"),
        (lambda xp, x, i: i / 2, "divide on int32"),
        (lambda xp, x, i: i * 0.5, "0.5 as int32"),
        (lambda xp, x, i: xp.where(x > 0, 1.0, 0.0), "where on bool"),
        (lambda xp, x, i: xp.astype(x, xp.uint32), "float32 to uint32"),
    ],
)
def test_what_the_compilers_would_read_differently_is_refused(formula, message):
    with pytest.raises(TypeError, match=message):
        Tracer().trace(formula, ["float32", "int32"])
