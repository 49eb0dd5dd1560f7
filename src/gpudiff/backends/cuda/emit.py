"""Write a traced program as a CUDA C function."""

import numpy as np

from gpudiff.backends.programs import fold_programs
from gpudiff.backends.scan import Fold
from gpudiff.backends.tracing import Program, Step, Tracer

_TYPES = {"float32": "float", "int32": "int", "uint32": "unsigned", "bool": "bool"}
_EXPRESSIONS = {
    "add": "{} + {}",
    "subtract": "{} - {}",
    "multiply": "{} * {}",
    "divide": "{} / {}",
    "less": "{} < {}",
    "less_equal": "{} <= {}",
    "equal": "{} == {}",
    "and": "{} & {}",
    "xor": "{} ^ {}",
    "right_shift": "{} >> {}",
    "abs": "fabsf({})",
    "sqrt": "sqrtf({})",
    "log": "logf({})",
    "where": "{} ? {} : {}",
    "astype": "{}",
}


def device_function(name: str, program: Program, *lengths: int) -> str:
    """Write ``void name(inputs..., out)``. Its last inputs come as float arrays of these lengths.

    It reads every input before it writes, so `out` may be one of them.
    """
    inputs = [step for step in program.steps if step.operation == "input"]
    scalars = inputs[: len(inputs) - sum(lengths)]
    parameters = [f"{_TYPES[step.dtype]} x{i}" for i, step in enumerate(scalars)]
    parameters += [f"const float* a{i}" for i in range(len(lengths))]
    parameters += [f"{_TYPES[program.steps[program.outputs[0]].dtype]}* out"]
    values = [f"x{i}" for i in range(len(scalars))]
    values += [f"a{i}[{j}]" for i, length in enumerate(lengths) for j in range(length)]
    values += map(_expression, program.steps[len(inputs) :])
    lines = [
        f"__device__ __forceinline__ void {name}({', '.join(parameters)}) {{",
        *(f"  const {_TYPES[x.dtype]} v{i} = {values[i]};" for i, x in enumerate(program.steps)),
        *(f"  out[{place}] = v{i};" for place, i in enumerate(program.outputs)),
        "}",
    ]
    return "\n".join(lines)


def fold_functions(fold: Fold) -> list[str]:
    """Write a statistic's `step`, `merge` and `finish`, which take their channels as arrays."""
    programs, n = fold_programs(Tracer, fold), fold.channels
    return [
        device_function("step", programs["step"], n, n),
        device_function("merge", programs["merge"], n, n),
        device_function("finish", programs["finish"], n),
    ]


def _expression(step: Step) -> str:
    if step.operation != "constant":
        return _EXPRESSIONS[step.operation].format(*(f"v{i}" for i in step.operands))
    if step.dtype != "float32":
        return f"{int(step.value)}{'u' * (step.dtype == 'uint32')}"
    number = np.float32(step.value)
    # Without the f, C would work in float64. NVRTC has no literal for NaN or infinity.
    return f"{float(number)!r}f" if np.isfinite(number) else f"__int_as_float({number.view('i4')})"
