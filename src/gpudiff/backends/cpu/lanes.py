"""SIMD vectors for numba, and traced formulas applied to them.

numba's own vectoriser keeps running sums in memory and cannot vectorise a logarithm. A `Lanes`
value is one LLVM vector, which stays in registers on any instruction set.
"""

import hashlib
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numba
from llvmlite import binding, ir
from numba import extending, types
from numba.core.cgutils import create_struct_proxy
from numba.extending import NativeValue, models, register_model, typeof_impl, unbox

from gpudiff.backends.cpu import emit
from gpudiff.backends.tracing import Program

intrinsic: Callable[..., Callable[..., Any]] = extending.intrinsic

_FEATURES = numba.config.CPU_FEATURES
if _FEATURES is None:
    _FEATURES = binding.get_host_cpu_features().flatten()
_CACHE_LINE = 64
REGISTER_LANES = 16 if "+avx512f" in _FEATURES else 8

_SOURCES = (path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
_VERSION = hashlib.sha256(b"".join(_SOURCES)).hexdigest()[:8]


class Formulas:
    """The traced programs that a kernel is compiled for, with their width and named counts."""

    def __init__(self, width: int, counts: dict[str, int], **programs: Program) -> None:
        self.width = width
        self.numba_type = _FormulasType(width, counts, programs)


class _FormulasType(types.Type):  # type: ignore[misc]
    def __init__(self, width: int, counts: dict[str, int], programs: dict[str, Program]) -> None:
        self.width = width
        self.counts = counts
        self.programs = programs
        digest = hashlib.sha256(repr((counts, programs)).encode()).hexdigest()
        super().__init__(f"Formulas({width}, {digest[:20]})")


class Lanes(types.Type):  # type: ignore[misc]
    """The numba type of one vector."""

    def __init__(self, element: str, width: int) -> None:
        self.element = element
        self.width = width
        super().__init__(f"Lanes({element}, {width})")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        super().__init__(manager, lanes, emit.vector_type(lanes.element, lanes.width))


register_model(_FormulasType)(models.OpaqueModel)
typeof_impl.register(Formulas)(lambda formulas, context: formulas.numba_type)
unbox(_FormulasType)(lambda formulas, value, context: NativeValue(value))


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a loop that releases the GIL and is cached on disk."""
    # The cache is named after the function. numba notices edits only to a kernel's own file, and
    # unpickles an old index before it checks it, so each version of this folder needs its own.
    function.__qualname__ += "_" + _VERSION
    compile_ = partial(numba.njit, function, nogil=True, error_model="numpy")
    try:
        return compile_(cache=True)
    except RuntimeError:  # No cache folder is writable.
        return compile_()


def _address(context: Any, builder: Any, kind: Any, array: Any, offset: Any, target: Any) -> Any:
    data = create_struct_proxy(kind)(context, builder, value=array).data
    return builder.bitcast(builder.gep(data, [offset]), target.as_pointer())


@intrinsic
def load(_: Any, formulas: Any, array: Any, offset: Any) -> Any:
    """Read a vector from a C-ordered array, starting at a flat offset."""
    lanes = Lanes(array.dtype.name, formulas.width)

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        target = context.get_value_type(lanes)
        return builder.load(
            _address(context, builder, array, values[1], values[2], target), align=4
        )

    return lanes(formulas, array, types.intp), generate


@intrinsic
def store(_: Any, array: Any, offset: Any, lanes: Lanes) -> Any:
    """Write a vector to a C-ordered array, starting at a flat offset."""

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        address = _address(context, builder, array, values[0], values[1], values[2].type)
        builder.store(values[2], address, align=4)

    return types.none(array, types.intp, lanes), generate


@intrinsic
def prefetch(_: Any, formulas: Any, array: Any, offset: Any) -> Any:
    """Start to bring a vector into the cache, if the count named "prefetch" is 1."""

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        byte, word = ir.IntType(8), ir.IntType(32)
        start = _address(context, builder, array, values[1], values[2], byte)
        signature = ir.FunctionType(ir.VoidType(), [start.type, word, word, word])
        hint = builder.module.declare_intrinsic("llvm.prefetch", [start.type], signature)
        to_read, keep_close, is_data = word(0), word(3), word(1)
        for line in range(0, 4 * formulas.width * formulas.counts["prefetch"], _CACHE_LINE):
            builder.call(hint, [builder.gep(start, [word(line)]), to_read, keep_close, is_data])

    return types.none(formulas, array, types.intp), generate


@intrinsic(prefer_literal=True)
def apply(_: Any, formulas: Any, name: Any, arguments: Any) -> Any:
    """Run the named program on a tuple of arguments, and return its output or outputs.

    An argument is a vector, a number (the same in every lane), or a tuple of arguments.
    """
    if not isinstance(name, types.StringLiteral):
        return None
    program = formulas.programs[name.literal_value]
    dtypes = [step.dtype for step in program.steps if step.operation == "input"]
    outputs = [Lanes(program.steps[i].dtype, formulas.width) for i in program.outputs]
    result = outputs[0] if len(outputs) == 1 else types.Tuple(outputs)

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        inputs: list[Any] = []

        def unpack(kind: Any, value: Any) -> None:
            if isinstance(kind, types.BaseTuple):
                for i, item in enumerate(kind):
                    unpack(item, builder.extract_value(value, i))
            elif isinstance(kind, Lanes):
                inputs.append(value)
            else:
                number = context.cast(builder, value, kind, getattr(types, dtypes[len(inputs)]))
                inputs.append(emit.broadcast(builder, number, formulas.width))

        unpack(arguments, values[2])
        results = emit.emit(builder, program, inputs, formulas.width)
        return results[0] if len(results) == 1 else context.make_tuple(builder, result, results)

    return result(formulas, name, arguments), generate


@intrinsic(prefer_literal=True)
def gather(_: Any, formulas: Any, name: Any, array: Any, offset: Any, stride: Any) -> Any:
    """Read as many float32 numbers, `stride` apart, as the count of that name."""
    return _read_many(formulas, name, array, vectors=False)


@intrinsic(prefer_literal=True)
def load_many(_: Any, formulas: Any, name: Any, array: Any, offset: Any, stride: Any) -> Any:
    """Like `gather`, but read a vector at each place."""
    return _read_many(formulas, name, array, vectors=True)


def _read_many(formulas: Any, name: Any, array: Any, vectors: bool) -> Any:
    if not isinstance(name, types.StringLiteral):
        return None
    item = Lanes("float32", formulas.width) if vectors else types.float32
    result = types.UniTuple(item, formulas.counts[name.literal_value])

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        source, offset, stride = values[2:]
        target = context.get_value_type(item)
        places = [
            builder.add(offset, builder.mul(stride, stride.type(i))) for i in range(len(result))
        ]
        addresses = [_address(context, builder, array, source, at, target) for at in places]
        return context.make_tuple(builder, result, [builder.load(at, align=4) for at in addresses])

    return result(formulas, name, array, types.intp, types.intp), generate
