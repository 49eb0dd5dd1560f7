"""Compress what a page's scripts read. `scripts/unpacking.js` undoes it."""

import base64
import gzip
import json
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

_LEVEL = 4
"""Higher levels take twice as long, and save 3%."""
_MANTISSA_BITS = 52


def compress(content: bytes) -> str:
    """Return gzip as base64, which cannot end a script element whatever it holds."""
    return base64.b64encode(gzip.compress(content, _LEVEL, mtime=0)).decode()


def pack(data: Any) -> tuple[str, str]:
    """Return `data` as compressed JSON, and the compressed bytes of the arrays within it."""
    content = bytearray()

    def store(array: NDArray[Any]) -> dict[str, Any]:
        array = np.ascontiguousarray(array, array.dtype.newbyteorder("<")).reshape(-1)
        place = {"array": array.dtype.name, "start": len(content), "length": len(array)}
        # The items' first bytes together, then their second: like bytes compress well.
        content.extend(array.view(np.uint8).reshape(-1, array.itemsize).T.tobytes())
        return place

    text = json.dumps(data, default=store, separators=(",", ":"), allow_nan=False)
    return compress(text.encode()), compress(bytes(content))


def rounded(values: ArrayLike, bits: int = 24) -> NDArray[np.float64]:
    """Keep the leading bits of each number. Unlike float32, this keeps a p-value of 1e-100."""
    values = np.asarray(values, np.float64)
    unit = np.uint64(1 << (_MANTISSA_BITS - bits))
    kept = ((values.view(np.uint64) + unit // np.uint64(2)) // unit * unit).view(np.float64)
    return np.where(np.isfinite(values), kept, values)
