"""The only code that knows the device, or imports numba or CuPy."""

import math
import re
import warnings
from functools import cache
from typing import Any

from array_api_compat import is_cupy_array

from gpudiff.backends.portable import Backend, Capacity, on_own_device, to_host
from gpudiff.backends.sparse import CardRows
from gpudiff.errors import InputError

__all__ = ["Backend", "Capacity", "card_of", "on_own_device", "select_backend", "to_host"]

_FEWEST_FOR_A_CARD = 2**15  # A CPU analyses fewer values in about the time CuPy takes to start.


def select_backend(device: str | Backend, data: object = None) -> Backend:
    """Return the backend for a device's name.

    Under "auto", CuPy data stays on its card, and a small matrix on the host stays there.
    """
    if isinstance(device, Backend):
        return device
    if not isinstance(device, str) or not re.fullmatch(r"auto|cpu|cuda(:\d+)?", device):
        raise InputError(f"device must be 'auto', 'cpu', 'cuda' or 'cuda:N', not {device!r}.")
    card = card_of(data)
    small = card is None and math.prod(getattr(data, "shape", [math.inf])) < _FEWEST_FOR_A_CARD
    if device != "cpu" and not (device == "auto" and small):
        try:
            return _open_card(int(device[5:]) if ":" in device else card)
        except InputError:
            if device != "auto":
                raise
    return _open_cpu()


def card_of(data: Any) -> int | None:
    """The card that holds an array or sparse rows, if any."""
    values = data.data if isinstance(data, CardRows) else data
    return int(values.device.id) if is_cupy_array(values) else None


def _open_cpu() -> Backend:
    if fault := _compiler_fault():
        warnings.warn(
            "numba cannot compile gpudiff's loops, so the slower portable code runs instead. "
            f"The results are not affected. Cause: {fault}",
            RuntimeWarning,
            stacklevel=2,
        )
        return Backend.on_host()
    from gpudiff.backends.cpu import CpuBackend

    return CpuBackend()


@cache
def _compiler_fault() -> str:
    try:
        from gpudiff.backends.cpu.probe import check_compiler

        check_compiler()
    except MemoryError:
        raise
    except Exception as error:  # A numba that is missing, too old or too new fails in any way.
        return f"{type(error).__name__}: {error}"
    return ""


def _open_card(card: int | None) -> Backend:
    from gpudiff.backends.cuda import CudaBackend
    from gpudiff.backends.cuda.cards import working_card

    return CudaBackend(working_card(card))
