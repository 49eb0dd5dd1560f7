"""A strict stand-in for CuPy 14.0 with two cards, which computes with NumPy on the host.

It refuses what CuPy's source refuses: implicit conversion, NumPy arrays among device arrays, arrays
of another card, and the functions and keywords that CuPy lacks. Fresh memory holds rubbish.
"""

import importlib
import operator
import sys
import threading
from collections import Counter
from contextlib import contextmanager, nullcontext
from functools import cache, partial
from types import ModuleType, SimpleNamespace
from unittest import mock

import array_api_compat
import numpy as np
import scipy.sparse
from backends.cuda import host_kernels

import gpudiff.backends.cuda

LACKS = {
    "numpy": "block cumulative_prod cumulative_sum errstate geomspace insert isdtype "
    "matrix_transpose matvec nanpercentile nanquantile spacing unstack vecdot vecmat",
    "numpy.linalg": "diagonal matmul matrix_norm matrix_transpose multi_dot outer svdvals "
    "tensordot trace vecdot vector_norm",
    "numpy.fft": "",
}
KEYWORDS = {"axis", "copy", "ddof", "dtype", "k", "keepdims", "kind", "M", "minlength", "order"}
KEYWORDS |= {"append", "endpoint", "equal_nan", "full_matrices", "mode", "ord", "out", "prepend"}
KEYWORDS |= {"return_counts", "return_index", "return_inverse", "side", "step", "stop"}
WAITS = {"bincount": 2, "nonzero": 1, "unique": 1}
ATOMIC_DTYPES = {"int32", "uint32", "uint64", "float32", "float64"}
CREATORS = {"arange", "array", "asarray", "empty", "eye", "full", "linspace", "ones", "zeros"}
BINARY = "add sub mul truediv floordiv mod pow matmul and or xor lshift rshift"
ON_DTYPES = {"broadcast_shapes", "can_cast", "finfo", "iinfo", "issubdtype", "result_type"}

machine = SimpleNamespace()
"""The pretend hardware, for a test to change, and the tally of what it was asked to do."""
_thread = threading.local()


class OutOfMemoryError(MemoryError):
    pass


class Device:
    def __init__(self, card=None):
        self.id = _cards()[-1] if card is None else int(card)

    def __int__(self):
        return self.id

    def synchronize(self):
        pass

    def __enter__(self):
        assert self.id < machine.n_cards
        _cards().append(self.id)

    def __exit__(self, *_):
        _cards().pop()


def _cards():
    return vars(_thread).setdefault("cards", [0])


class ndarray:
    __array_ufunc__ = __hash__ = None

    def __init__(self, values, card):
        self._values, self.device = np.asarray(values), Device(card)

    shape, dtype, ndim, size, flags = (
        property(operator.attrgetter(f"_values.{name}"))
        for name in ("shape", "dtype", "ndim", "size", "flags")
    )
    T = property(lambda self: ndarray(self._values.T, self.device))
    mT = property(lambda self: ndarray(self._values.mT, self.device))

    def __array__(self, *_, **__):
        raise TypeError("Implicit conversion to a NumPy array is not allowed.")

    def __len__(self):
        return len(self._values)

    def __iter__(self):
        return (self[i] for i in range(len(self)))

    def get(self):
        machine.tally.update(waits=1, downloaded=self._values.nbytes)
        return self._values.copy()

    def __bool__(self):
        return bool(self.get())

    def __int__(self):
        return int(self.get())

    def __float__(self):
        return float(self.get())

    def __getitem__(self, key):
        parts = key if isinstance(key, tuple) else (key,)
        if not any(isinstance(part, ndarray | np.ndarray | list) for part in parts):
            return ndarray(self._values[key], self.device)
        parts = tuple(_upload(x) if isinstance(x, np.ndarray) else x for x in parts)
        machine.tally.update(waits=sum(getattr(x, "dtype", None) == np.bool_ for x in parts))
        return _call(operator.getitem, self, parts)

    def __setitem__(self, key, value):
        _call(operator.setitem, self, key, value)


def _unwrap(x):
    if isinstance(x, np.ndarray):
        raise TypeError("Unsupported type <class 'numpy.ndarray'>")
    if isinstance(x, ndarray):
        if x.device.id != Device().id:
            raise ValueError("The array is not on the current device.")
        return x._values
    return type(x)(map(_unwrap, x)) if type(x) in (list, tuple) else x


def _wrap(x):
    if isinstance(x, np.ndarray | np.generic):
        if x.flags.owndata and x.nbytes > machine.largest_allocation:
            machine.tally.update(refused=1)
            raise OutOfMemoryError(f"Out of memory allocating {x.nbytes:,} bytes")
        assert x.dtype.kind in "biuf", x.dtype
        return ndarray(x, Device())
    return tuple(map(_wrap, x)) if isinstance(x, list | tuple) else x


def _call(function, *arguments, **keywords):
    assert keywords.keys() <= KEYWORDS, f"Check that CuPy's {function.__name__} takes {keywords}."
    machine.tally.update(calls=1, launches=1)
    if machine.tf32 and function.__name__.strip("_") == "matmul":
        arguments = tuple(map(_to_tf32, arguments))
    with np.errstate(all="ignore"):
        return _wrap(function(*_unwrap(arguments), **{k: _unwrap(v) for k, v in keywords.items()}))


def _to_tf32(x):
    """Keep ten bits of each float32 mantissa."""
    if x.dtype != np.float32:
        return x
    return ndarray((x._values.view(np.int32) & -(2**13)).view(np.float32), x.device)


def _upload(x, dtype=None, copy=None):
    if isinstance(x, ndarray):
        return _wrap(np.array(x._values, dtype, copy=copy if x.device.id == Device().id else True))
    machine.tally.update(uploaded=np.asarray(x).nbytes)
    return _wrap(np.array(x, dtype))


def _empty(shape, dtype=None):
    values = np.empty(shape, dtype)
    values.reshape(-1).view(np.uint8)[:] = 0x7F
    return _wrap(values)


def _function(name, function):
    def on_device(*arguments, **keywords):
        if name not in CREATORS and not any(
            isinstance(x, ndarray | list | tuple) for x in arguments
        ):
            assert isinstance(function, np.ufunc), f"cupy.{name} needs an array."
        if name == "bincount" and arguments[0].size == 0:
            raise ValueError("zero-size array to reduction operation which has no identity")
        if name == "solve" and arguments[1].ndim > 1:
            assert arguments[0].shape[:-1] == arguments[1].shape[:-1], "CuPy does not broadcast."
        if name == "repeat" and isinstance(arguments[1], ndarray):
            raise ValueError("cupy.ndaray cannot be specified as `repeats` argument.")
        machine.tally.update(waits=WAITS.get(name, 0))
        result = _call(function, *arguments, **keywords)
        return _wrap(np.asarray(result)) if isinstance(result, int) else result

    def at(target, *arguments):
        assert target.dtype.name in ATOMIC_DTYPES, f"cupy.{name}.at refuses {target.dtype}."
        _call(function.at, target, *arguments)

    if name in ("add", "maximum", "minimum"):
        on_device.at = at
    return on_device


def _add_methods():
    def method(name):
        def call(self, *arguments, **keywords):
            for other in arguments:
                if not isinstance(other, ndarray) and getattr(other, "__array_ufunc__", 0) is None:
                    return NotImplemented
            return _call(getattr(np.ndarray, name), self, *arguments, **keywords)

        return call

    special = [side + name for name in BINARY.split() for side in ("", "r", "i")]
    special += ["lt", "le", "gt", "ge", "eq", "ne", "neg", "abs", "invert"]
    for name in [f"__{name}__" for name in special] + ["astype", "copy", "ravel", "reshape"]:
        setattr(ndarray, name, method(name))


class csr_matrix:
    """CuPy's sparse matrix, in any format, for as much as it takes to reach its arrays."""

    __module__ = "cupyx.scipy.sparse._csr"

    def __init__(self, matrix, shape=None):
        if isinstance(matrix, tuple):
            matrix = scipy.sparse.csr_matrix(_unwrap(matrix), shape)
        assert matrix.dtype.kind in "bf", "CuPy's sparse matrices hold no integers."
        self._matrix, self.shape = matrix, matrix.shape
        self.dtype, self.format = matrix.dtype, matrix.format
        parts = matrix.data, matrix.indices, matrix.indptr
        self.data, self.indices, self.indptr = map(_wrap, parts)

    T = property(lambda self: csr_matrix(self._here().T))

    def __getitem__(self, rows):
        return csr_matrix(self._here()[rows])

    def asformat(self, layout):
        return csr_matrix(self._here().asformat(layout))

    def tocsr(self):
        return self.asformat("csr")

    def get(self):
        machine.tally.update(waits=3, downloaded=self._matrix.data.nbytes)
        return self._matrix.copy()

    def _here(self):
        _unwrap(self.data)
        return self._matrix


class RawKernel:
    def __init__(self, code, name, options=()):
        self.code, self.name, self.fused = code, name, "--fmad=false" not in options

    def __call__(self, grid, block, arguments):
        assert all(x is None or isinstance(x, ndarray | np.generic) for x in arguments)
        machine.tally.update([self.name, "launches"])
        values = [
            np.uintp(0) if x is None else np.uintp(x.ctypes.data) if x.shape else x
            for x in _unwrap(arguments)
        ]
        host_kernels.launch(machine.edit(self.code), self.name, grid, block, values, self.fused)


def _count_cards():
    if machine.n_cards == 0:
        raise RuntimeError("cudaErrorNoDevice: no CUDA-capable device is detected")
    return machine.n_cards


def _mirror(source):
    module = ModuleType(source.__name__.replace("numpy", "cupy"))
    module.__path__ = []
    for name in set(source.__all__) - set(LACKS[source.__name__].split()):
        value = getattr(source, name)
        if name.startswith("_") or isinstance(value, ModuleType):
            continue
        plain = not callable(value) or isinstance(value, type) or name in ON_DTYPES
        setattr(module, name, value if plain else _function(name, value))
    return module


@cache
def _modules():
    _add_methods()
    cupy, linalg, fft = map(_mirror, (np, np.linalg, np.fft))
    cuda, stream = ModuleType("cupy.cuda"), nullcontext()
    facts = {"name": b"Pretend", "totalGlobalMem": 2**34, "major": 7, "minor": 5}
    pool = SimpleNamespace(
        free_bytes=lambda: 0, used_bytes=lambda: 0, get_limit=lambda: machine.pool_limit
    )
    vars(cuda).update(
        Device=Device,
        Stream=SimpleNamespace(ptds=None),
        get_current_stream=lambda: stream,
        runtime=SimpleNamespace(
            driverGetVersion=lambda: 13000,
            runtimeGetVersion=lambda: 12090,
            getDeviceCount=_count_cards,
            getDeviceProperties=lambda card: facts,
            memGetInfo=lambda: (machine.free_memory, 2**34),
        ),
    )
    vars(cupy).update(
        __version__="14.0.1",
        RawKernel=RawKernel,
        array=partial(_upload, copy=True),
        asarray=_upload,
        cuda=cuda,
        empty=_empty,
        fft=fft,
        get_default_memory_pool=lambda: pool,
        linalg=linalg,
        ndarray=ndarray,
    )
    sparse = ModuleType("cupyx.scipy.sparse")
    sparse.csr_matrix, sparse.csc_matrix = csr_matrix, csr_matrix
    modules = {module.__name__: module for module in (cupy, linalg, fft, cuda, sparse)}
    return modules | {"cupy.cuda.device": cuda}


def _take_modules():
    names = [x for x in sys.modules if x.removeprefix("array_api_compat.").startswith("cupy")]
    return {name: sys.modules.pop(name) for name in names}


_checked = {}


@contextmanager
def installed(**hardware):
    """Stand in for any real CuPy, beneath the real `array_api_compat.cupy`."""
    host_kernels.require_compiler()
    usual = {"n_cards": 2, "free_memory": 2**28, "pool_limit": 0, "largest_allocation": 2**31}
    vars(machine).update(
        usual | {"tf32": False, "edit": lambda code: code} | hardware, tally=Counter()
    )
    real = _take_modules()
    sys.modules.update(_modules())
    try:
        with (
            mock.patch.object(array_api_compat, "cupy", None, create=True),
            mock.patch.object(gpudiff.backends.cuda, "_faults", {} if hardware else _checked),
        ):
            array_api_compat.cupy = importlib.import_module("array_api_compat.cupy")
            yield sys.modules["cupy"]
    finally:
        _modules().update(_take_modules())
        sys.modules.update(real)
