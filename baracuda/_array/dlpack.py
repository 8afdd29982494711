"""DLPack's C structures, and the capsules that carry them."""

import ctypes
import sys
from typing import Any, NamedTuple

import numpy as np

from baracuda._compiler.layout import Shape, dense_strides
from baracuda._interrupts import rerunnable
from baracuda.dtypes import BFLOAT16, FACTS, FLOAT8, DType
from baracuda.errors import ExchangeError

VERSION = (1, 1)  # the first with codes for float8

# DLDeviceType
CPU = 1
CUDA = 2
CUDA_HOST = 3
ROCM = 10
CUDA_MANAGED = 13
WEBGPU = 15

_READ_ONLY = 1
_IS_COPIED = 2

_KIND_CODES = {"i": 0, "u": 1, "f": 2, "c": 5, "b": 6}
_OWN_CODES = {BFLOAT16: 4, **{dtype: code for code, dtype in enumerate(FLOAT8, 7)}}
_CODES = {dtype: _KIND_CODES[facts.kind] for dtype, facts in FACTS.items()} | _OWN_CODES
_DTYPES = {(code, 8 * dtype.itemsize, 1): dtype for dtype, code in _CODES.items()}
# NumPy knows no bfloat16 or float8, so it is told of an integer of that size.
_TYPE_STRINGS = {dtype: np.dtype(f"u{dtype.itemsize}" if dtype in _OWN_CODES else dtype).str for dtype in FACTS}


class _Tensor(ctypes.Structure):
    """DLTensor, with its DLDevice and DLDataType spelled out."""

    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


class _Legacy(ctypes.Structure):
    """DLManagedTensor."""

    _fields_ = (("tensor", _Tensor), ("context", ctypes.c_void_p), ("deleter", ctypes.c_void_p))


class _Versioned(ctypes.Structure):
    """DLManagedTensorVersioned."""

    _fields_ = (
        ("major", ctypes.c_uint32),
        ("minor", ctypes.c_uint32),
        ("context", ctypes.c_void_p),
        ("deleter", ctypes.c_void_p),
        ("flags", ctypes.c_uint64),
        ("tensor", _Tensor),
    )


def _python_api(name: str, result: Any, *arguments: Any) -> Any:
    # A prototype of our own: the attributes of ctypes.pythonapi are shared with every other library.
    return ctypes.PYFUNCTYPE(result, *arguments)((name, ctypes.pythonapi))


_is_valid = _python_api("PyCapsule_IsValid", ctypes.c_int, ctypes.py_object, ctypes.c_char_p)
_get_pointer = _python_api("PyCapsule_GetPointer", ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
_set_name = _python_api("PyCapsule_SetName", ctypes.c_int, ctypes.py_object, ctypes.c_char_p)
_Deleter = ctypes.PYFUNCTYPE(None, ctypes.c_void_p)

_VERSIONED_NAME, _LEGACY_NAME = b"dltensor_versioned", b"dltensor"
_USED_NAMES = {name: b"used_" + name for name in (_VERSIONED_NAME, _LEGACY_NAME)}
# A capsule points at its name without owning it, and may outlive this module.
_python_api("Py_IncRef", None, ctypes.py_object)(tuple(_USED_NAMES.values()))


class Memory(NamedTuple):
    """Where an array's elements are. They stay there while ``owner`` is alive."""

    address: int  # of the first element
    dtype: DType
    shape: Shape
    strides: Shape  # in bytes
    read_only: bool
    owner: Any


class _Described:
    __slots__ = ("__array_interface__", "owner")

    def __init__(self, memory: Memory) -> None:
        self.owner = memory.owner
        self.__array_interface__ = {
            "version": 3,
            "data": (memory.address or 1, memory.read_only),  # NumPy takes no null pointer, even to nothing
            "typestr": _TYPE_STRINGS[memory.dtype],
            "shape": memory.shape,
            "strides": memory.strides,
        }


def pack(memory: Memory, device: tuple[int, int], versioned: bool, copied: bool) -> Any:
    """Return a capsule that keeps ``memory.owner`` alive until its consumer lets go, or it is dropped unused.

    NumPy builds the capsule, without reading the elements, and we correct its device and dtype. That gives it a
    destructor and a deleter written in C. A ctypes callback would lose an exception that is in flight, and would
    crash if it were called after the interpreter has shut down.
    """
    # The ndarray is never named, so that no debugger or traceback prints it and reads device memory.
    capsule = np.asarray(_Described(memory)).__dlpack__(max_version=VERSION if versioned else None)
    if versioned:
        managed = _Versioned.from_address(_get_pointer(capsule, _VERSIONED_NAME))
        managed.minor = VERSION[1]
        managed.flags |= _IS_COPIED if copied else 0
        tensor = managed.tensor
    else:
        tensor = _Legacy.from_address(_get_pointer(capsule, _LEGACY_NAME)).tensor
    tensor.data = memory.address
    tensor.device_type, tensor.device_id = device
    tensor.code = _CODES[memory.dtype]
    return capsule


class _Consumed:
    """The managed tensor of a capsule, which this marks as used. It is then ours to delete."""

    __slots__ = ("_address", "_deleter")

    def __init__(self, capsule: Any, name: bytes, managed: Any) -> None:
        self._address = ctypes.addressof(managed)
        deleter = _Deleter(managed.deleter) if managed.deleter else None
        try:
            _set_name(capsule, _USED_NAMES[name])
        finally:  # Ctrl-C can land only after that call
            self._deleter = deleter

    @rerunnable
    def __del__(self, exiting: Any = sys.is_finalizing) -> None:
        # At exit the producer may have been torn down first.
        if not exiting() and (deleter := getattr(self, "_deleter", None)) is not None:
            self._deleter = None
            deleter(self._address)


def is_capsule(value: Any) -> bool:
    return type(value).__name__ == "PyCapsule"


def _opened(capsule: Any) -> tuple[bytes, Any]:
    """Return a capsule's name and its managed tensor."""
    name = next((name for name in _USED_NAMES if _is_valid(capsule, name)), None)
    if name is None:
        raise ExchangeError(f"{capsule!r} is not an unused DLPack capsule")
    managed = (_Versioned if name is _VERSIONED_NAME else _Legacy).from_address(_get_pointer(capsule, name))
    if name is _VERSIONED_NAME and managed.major != VERSION[0]:
        raise ExchangeError(f"the producer gave DLPack {managed.major}.{managed.minor}; only {VERSION[0]}.x is known")
    return name, managed


def device_of(capsule: Any) -> tuple[int, int]:
    tensor = _opened(capsule)[1].tensor
    return tensor.device_type, tensor.device_id


def unpack(capsule: Any) -> Memory:
    """Consume a capsule of either kind. One that is refused stays unused, so that dropping it calls its deleter."""
    name, managed = _opened(capsule)
    tensor = managed.tensor
    dtype = _DTYPES.get((tensor.code, tensor.bits, tensor.lanes))
    if dtype is None:
        raise ExchangeError(
            f"DLPack type code {tensor.code} with {tensor.bits} bits and {tensor.lanes} lanes is not a supported "
            "dtype; convert the array in its own library first"
        )
    shape = tuple(tensor.shape[: tensor.ndim])
    steps = tensor.strides[: tensor.ndim] if tensor.strides else dense_strides(shape, range(len(shape)))
    strides = tuple(step * dtype.itemsize for step in steps)
    read_only = name is _VERSIONED_NAME and bool(managed.flags & _READ_ONLY)
    owner = _Consumed(capsule, name, managed)
    return Memory((tensor.data or 0) + tensor.byte_offset, dtype, shape, strides, read_only, owner)
