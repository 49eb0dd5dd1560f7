"""Record a plain-arithmetic formula as a list of steps, for a tuned loop to compile.

A formula takes an array namespace and arrays. Given a `Tracer` and its symbols instead, it leaves
a `Program`, so each statistic is written once for NumPy, CuPy and the compiled loops.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

_FLOATS, _INTEGERS = ("float32",), ("int32", "uint32")
OPERATIONS: dict[str, tuple[str, ...]] = {
    **dict.fromkeys(["add", "subtract", "multiply"], _FLOATS + _INTEGERS),
    **dict.fromkeys(["less", "less_equal", "equal", "where", "astype"], _FLOATS + _INTEGERS),
    **dict.fromkeys(["divide", "abs", "sqrt", "log"], _FLOATS),
    **dict.fromkeys(["and", "xor"], (*_INTEGERS, "bool")),
    "right_shift": _INTEGERS,
}
"""The dtypes that each operation takes. Every compiler must write all of them as NumPy does."""


class Step(NamedTuple):
    """One operation, on the values of earlier steps."""

    operation: str
    dtype: str
    operands: tuple[int, ...] = ()
    value: float = 0  # The position of an "input", or the value of a "constant".


class Program(NamedTuple):
    """A traced formula. Its first steps are its inputs."""

    steps: tuple[Step, ...]
    outputs: tuple[int, ...]


def _operator(name: str, dtype: str | None = None, reflected: bool = False) -> Any:
    def method(self: "Symbol", other: "Operand") -> "Symbol":
        operands = (other, self) if reflected else (self, other)
        return self.tracer.record(name, *operands, dtype=dtype)

    return method


class Symbol:
    """The value of one step."""

    def __init__(self, tracer: "Tracer", index: int) -> None:
        self.tracer = tracer
        self.index = index
        self.dtype = tracer.steps[index].dtype

    __add__, __radd__ = _operator("add"), _operator("add", reflected=True)
    __sub__, __rsub__ = _operator("subtract"), _operator("subtract", reflected=True)
    __mul__, __rmul__ = _operator("multiply"), _operator("multiply", reflected=True)
    __truediv__, __rtruediv__ = _operator("divide"), _operator("divide", reflected=True)
    __lt__, __gt__ = _operator("less", "bool"), _operator("less", "bool", reflected=True)
    __le__ = _operator("less_equal", "bool")
    __ge__ = _operator("less_equal", "bool", reflected=True)
    __eq__ = _operator("equal", "bool")
    __and__, __xor__, __rshift__ = _operator("and"), _operator("xor"), _operator("right_shift")

    def __bool__(self) -> bool:
        raise TypeError("A formula cannot branch on its values; use xp.where.")


Operand = Symbol | float


class Tracer:
    """The part of an array namespace that formulas may use.

    `minimum` and `maximum` need not pass NaN on, and `log` needs a positive, finite number.
    Comparisons with NaN are false.
    """

    float32, int32, uint32 = "float32", "int32", "uint32"

    def __init__(self) -> None:
        self.steps: list[Step] = []

    def trace(self, formula: Callable[..., Any], dtypes: Sequence[str]) -> Program:
        """Run ``formula(xp, *inputs)``, which returns a value or a tuple of them."""
        inputs = [self.append(Step("input", dtype, value=i)) for i, dtype in enumerate(dtypes)]
        result = formula(self, *inputs)
        outputs = result if isinstance(result, tuple) else (result,)
        return Program(tuple(self.steps), tuple(output.index for output in outputs))

    def record(self, operation: str, *operands: Operand, dtype: str | None = None) -> Symbol:
        """Add a step. As in the array API, a Python number takes the last symbol's dtype."""
        common = [operand.dtype for operand in operands if isinstance(operand, Symbol)][-1]
        symbols = [x if isinstance(x, Symbol) else self._constant(x, common) for x in operands]
        dtypes = {x.dtype for x in (symbols[1:] if operation == "where" else symbols)}
        if len(dtypes) > 1 or common not in OPERATIONS[operation]:
            raise TypeError(f"A formula cannot use {operation} on {' and '.join(sorted(dtypes))}.")
        return self.append(Step(operation, dtype or common, tuple(x.index for x in symbols)))

    def append(self, step: Step) -> Symbol:
        """Add a step unchecked."""
        self.steps.append(step)
        return Symbol(self, len(self.steps) - 1)

    def _constant(self, value: float, dtype: str) -> Symbol:
        if dtype in _INTEGERS and isinstance(value, float):
            raise TypeError(f"A formula cannot use {value} as {dtype}.")
        return self.append(Step("constant", dtype, value=value))

    def abs(self, x: Symbol) -> Symbol:
        return self.record("abs", x)

    def sqrt(self, x: Symbol) -> Symbol:
        return self.record("sqrt", x)

    def log(self, x: Symbol) -> Symbol:
        return self.record("log", x)

    def where(self, condition: Symbol, x: Operand, y: Operand) -> Symbol:
        return self.record("where", condition, x, y)

    def minimum(self, x: Symbol, y: Operand) -> Symbol:
        return self.where(x < y, x, y)

    def maximum(self, x: Symbol, y: Operand) -> Symbol:
        return self.where(x > y, x, y)

    def astype(self, x: Symbol, dtype: str) -> Symbol:
        """Convert between float32 and int32, or between int32 and uint32."""
        if self.int32 not in (x.dtype, dtype):
            raise TypeError(f"A formula cannot convert {x.dtype} to {dtype}.")
        return self.record("astype", x, dtype=dtype)
