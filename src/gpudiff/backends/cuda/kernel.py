"""Assemble a kernel from its file and its formulas, and launch it with checked arguments."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache, cached_property
from importlib.resources import files
from typing import Any

import numpy as np

from gpudiff.backends.portable import Backend

THREADS = 256
"""The threads in every block."""
MOST_GRID_ROWS = 2**16 - 1
"""CUDA's limit on a grid's second side."""
STEPS_PER_LAUNCH = 2**36
"""A card that also drives a display stops a kernel that takes seconds."""

_DTYPES = {
    "bool": np.bool_,
    "unsigned char": np.uint8,
    "int": np.int32,
    "unsigned": np.uint32,
    "long long": np.int64,
    "unsigned long long": np.uint64,
    "float": np.float32,
}
_PARAMETER = re.compile(r"\s*(const )?([a-z ]+)(\* __restrict__)? (\w+)\s*(?:,|$)")


@dataclass(frozen=True)
class Kernel:
    """A kernel's whole source."""

    name: str
    source: str
    options: tuple[str, ...]

    @classmethod
    def load(
        cls, name: str, functions: Iterable[str] = (), *, fuse: bool = False, **constants: int
    ) -> "Kernel":
        """Put constants and device functions before ``name.cu``.

        Without `fuse`, each multiplication and addition rounds by itself, as in NumPy.
        """
        parts = [f"constexpr int {key} = {int(value)};" for key, value in constants.items()]
        parts += [f"constexpr int THREADS = {THREADS};", *functions]
        parts += [files(__package__).joinpath(f"{name}.cu").read_text("ascii")]
        return cls(name, "\n".join(parts), (f"--fmad={str(fuse).lower()}",))

    def launch(self, backend: Backend, blocks: tuple[int, ...], **arguments: Any) -> None:
        """Run a grid of blocks. Arguments go by name, and a pointer may be None.

        CUDA checks no argument, so each takes the type that the source declares for it.
        """
        values = []
        for read_only, kind, pointer, name in self._parameters:
            value, dtype = arguments[name], _DTYPES[kind]
            if not pointer:
                value = dtype(value)
            elif value is not None and read_only:
                value = backend.asarray(value, dtype)
            elif value is not None and (value.dtype != dtype or not value.flags.c_contiguous):
                raise TypeError(f"{self.name} needs {name} as a C-ordered array of {kind}.")
            values.append(value)
        _compiled(backend.xp.RawKernel, self)(blocks, (THREADS,), tuple(values))

    @cached_property
    def _parameters(self) -> list[tuple[str, str, str, str]]:
        code = re.sub(r"//.*", "", self.source)
        (signature,) = re.findall(rf"__global__ .*\b{self.name}\(([^)]*)\)", code)
        return _PARAMETER.findall(signature)


def blocks_for(count: int, each: int = THREADS) -> int:
    """The number of blocks that covers `count` things."""
    return -(-count // each)


@cache
def _compiled(raw_kernel: Any, kernel: Kernel) -> Any:
    """CuPy compiles for each card at the first launch, and keeps the result on disk."""
    return raw_kernel(kernel.source, kernel.name, kernel.options)
