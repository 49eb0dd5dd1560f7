"""Write a traced program as LLVM vector instructions."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from llvmlite import ir

from gpudiff.backends.tracing import Program, Step, Symbol, Tracer

_ELEMENTS = {"float32": ir.FloatType(), "bool": ir.IntType(1)}
_FLOAT = {"add": "fadd", "subtract": "fsub", "multiply": "fmul", "divide": "fdiv"}
_INTEGER = {"add": "add", "subtract": "sub", "multiply": "mul", "and": "and_", "xor": "xor"}
_COMPARISONS = {"less": "<", "less_equal": "<=", "equal": "=="}
_INTRINSICS = {"abs": "fabs", "sqrt": "sqrt"}

_MANTISSA_BITS = 23
_ROOT_HALF = 0.5**0.5
_LOG_DEGREE = 7  # Good to a few units in float32's last place.
_LOG_SERIES = (
    np.polynomial.Chebyshev.interpolate(
        lambda t: np.log1p(t) / t, _LOG_DEGREE, domain=[_ROOT_HALF - 1, 2 * _ROOT_HALF - 1]
    )
    .convert(kind=np.polynomial.Polynomial)
    .coef.astype(np.float32)
    .tolist()
)


class VectorTracer(Tracer):
    """A tracer for CPUs, which have no vector logarithm."""

    def log(self, x: Symbol) -> Symbol:
        """Split a positive normal number into 2^e (1 + t), and sum a series in t."""
        bits = self.bitcast(x, self.int32)
        exponent = (bits - int(np.float32(_ROOT_HALF).view(np.int32))) >> _MANTISSA_BITS
        t = self.bitcast(bits - exponent * 2**_MANTISSA_BITS, self.float32) - 1.0
        series = _LOG_SERIES[-1]
        for coefficient in _LOG_SERIES[-2::-1]:
            series = series * t + coefficient
        result: Symbol = series * t + self.astype(exponent, self.float32) * float(np.log(2))
        return result

    def bitcast(self, x: Symbol, dtype: str) -> Symbol:
        """Read the same bits as another dtype."""
        return self.append(Step("bitcast", dtype, (x.index,)))


def vector_type(dtype: str, width: int) -> Any:
    """The LLVM type of a vector."""
    return ir.VectorType(_ELEMENTS.get(dtype, ir.IntType(32)), width)


def broadcast(builder: Any, number: Any, width: int) -> Any:
    """Put one number in every lane."""
    empty = ir.VectorType(number.type, width)(ir.Undefined)
    first = builder.insert_element(empty, number, ir.IntType(32)(0))
    return builder.shuffle_vector(first, empty, vector_type("int32", width)(None))


def emit(builder: Any, program: Program, inputs: Sequence[Any], width: int) -> list[Any]:
    """Write the program's instructions and return its outputs."""
    values = list(inputs)
    for step in program.steps[len(inputs) :]:
        operands = [values[i] for i in step.operands]
        source = program.steps[step.operands[0]].dtype if operands else step.dtype
        values.append(_instruction(builder, step, operands, source, width))
    return [values[i] for i in program.outputs]


def _instruction(builder: Any, step: Step, operands: list[Any], source: str, width: int) -> Any:
    target = vector_type(step.dtype, width)
    match step.operation, source, step.dtype:
        case "constant", _, dtype:
            return target([float(step.value) if dtype == "float32" else int(step.value)] * width)
        case "where", _, _:
            return builder.select(*operands)
        case "astype", "float32", "int32":
            return builder.fptosi(*operands, target)
        case "astype", "int32", "float32":
            return builder.sitofp(*operands, target)
        case ("bitcast", _, _) | ("astype", "int32" | "uint32", "int32" | "uint32"):
            return builder.bitcast(*operands, target)
        case "right_shift", _, dtype:
            return (builder.lshr if dtype == "uint32" else builder.ashr)(*operands)
        case name, "float32", "bool":
            return builder.fcmp_ordered(_COMPARISONS[name], *operands)
        case name, _, "bool" if name in _COMPARISONS:
            compare = builder.icmp_unsigned if source == "uint32" else builder.icmp_signed
            return compare(_COMPARISONS[name], *operands)
        case name, "float32", _ if name in _INTRINSICS:
            symbol = f"llvm.{_INTRINSICS[name]}.v{width}f32"
            signature = ir.FunctionType(target, [target])
            return builder.call(builder.module.declare_intrinsic(symbol, (), signature), operands)
        case name, "float32", _:
            return getattr(builder, _FLOAT[name])(*operands, flags=["contract"])
        case name, _, _:
            return getattr(builder, _INTEGER[name])(*operands)
