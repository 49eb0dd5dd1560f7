"""Find a card that works, or say what is missing."""

import ctypes
import sys
from functools import cache
from importlib.util import find_spec
from typing import Any

from gpudiff.errors import InputError

_NO_GPU = (
    "Install NVIDIA's driver or switch the GPU on (in Colab: Runtime > Change runtime type; "
    "in Docker: --gpus all), or use device='cpu'."
)
_TENSOR_CORE_SIDE = 256  # cuBLAS may keep a smaller product off the tensor cores.


def count_cards() -> int:
    """Count the cards that CuPy sees, or raise an error that says why there is none."""
    # Importing CuPy takes longer than a small analysis, so look for the driver first.
    if sys.modules.get("cupy") is None:
        if find_spec("cupy") is None:
            raise InputError(
                "device='cuda' needs CuPy, which is not installed. Install gpudiff's cuda12 or "
                "cuda13 extra to match your driver (cuda12 for a V100 or older), or use "
                "device='cpu'."
            )
        try:
            ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
        except OSError:
            raise InputError(f"device='cuda' found no NVIDIA driver. {_NO_GPU}") from None
    try:
        import cupy
    except Exception as error:
        raise _broken(error) from error
    try:
        return int(cupy.cuda.runtime.getDeviceCount())  # It raises rather than return 0.
    except RuntimeError as error:
        raise InputError(f"device='cuda' found no GPU ({_gist(error)}). {_NO_GPU}") from error


def working_card(card: int | None) -> int:
    """Return the card, by default the current one, once it has run some code."""
    count = count_cards()
    if card is not None and card >= count:
        cards = ", ".join(f"cuda:{i}" for i in range(count))
        raise InputError(f"There is no device 'cuda:{card}'. The GPUs here are: {cards}.")
    import cupy

    try:
        card = int(cupy.cuda.Device().id) if card is None else card
        exact = _exercise(cupy, card)
    except Exception as error:  # CuPy has a different error for each thing that can be missing.
        if isinstance(error, MemoryError) or "out of memory" in str(error).lower():
            raise InputError(
                f"The GPU has no free memory ({_gist(error)}). Free some, or use another device."
            ) from error
        raise _broken(error) from error
    if not exact:
        raise InputError(
            "The GPU's float32 matrix products are rounded to TF32, which keeps three digits of a "
            "correlation. Unset CUPY_TF32 and NVIDIA_TF32_OVERRIDE, or use device='cpu'."
        )
    return card


def card_name(card: int) -> str:
    """Describe a card, as in "Tesla T4, 14.7 GiB, compute capability 7.5"."""
    import cupy

    facts = cupy.cuda.runtime.getDeviceProperties(card)
    return (
        f"{facts['name'].decode()}, {facts['totalGlobalMem'] / 2**30:.1f} GiB, "
        f"compute capability {facts['major']}.{facts['minor']}"
    )


def versions() -> list[tuple[str, str]]:
    """Return the versions of CuPy, of its CUDA runtime, and of the CUDA that the driver offers."""
    import cupy

    runtime = cupy.cuda.runtime
    numbers = {
        "cuda runtime": runtime.runtimeGetVersion(),
        "cuda driver": runtime.driverGetVersion(),
    }
    cuda = [(name, f"{n // 1000}.{n % 1000 // 10}") for name, n in numbers.items()]
    return [("cupy", cupy.__version__), *cuda]


def free_memory(card: int) -> int:
    """The bytes that CuPy can still take on a card, counting those that its pool holds idle."""
    import cupy

    with cupy.cuda.Device(card):
        pool = cupy.get_default_memory_pool()
        free = cupy.cuda.runtime.memGetInfo()[0] + pool.free_bytes()
        return int(min(free, pool.get_limit() - pool.used_bytes()) if pool.get_limit() else free)


@cache
def _exercise(cupy: Any, card: int) -> bool:
    """Return whether a matrix product keeps the last bit of a float32.

    CuPy loads NVRTC, cuBLAS and cuSOLVER on first use, which must not be mid-analysis.
    """
    with cupy.cuda.Device(card):
        cupy.linalg.cholesky(cupy.eye(2)[None])
        identity = cupy.eye(_TENSOR_CORE_SIDE, dtype=cupy.float32)
        just_above = identity * (1 + 2**-23)
        return bool(cupy.all(just_above @ identity == just_above))


def _broken(error: Exception) -> InputError:
    return InputError(
        f"device='cuda' found CuPy, but it cannot run ({_gist(error)}). Install the one build of "
        "CuPy that matches your driver, with its CUDA libraries, as in "
        "pip install 'cupy-cuda12x[ctk]', or use device='cpu'. A V100 or older needs CUDA 12."
    )


def _gist(error: Exception) -> str:
    return " ".join(str(error).replace("=" * 4, "").split())[:300]
