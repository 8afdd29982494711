"""How an array lies in memory: its flags, its bytes as another dtype, and what it shares with another."""

from typing import Any

import numpy as np

from baracuda._array.core import READ_ONLY, SCALAR, DeviceArray
from baracuda._array.elementwise import copy
from baracuda._array.operands import _distance
from baracuda._compiler.layout import Layout, intern
from baracuda._engine.buffer import Mark
from baracuda.dtypes import BOOL, DType, as_dtype
from baracuda.errors import ArgumentError, DTypeError

__all__ = ["may_share_memory", "shares_memory"]

_FLAG_NAMES = {
    "C_CONTIGUOUS": "C",
    "F_CONTIGUOUS": "F",
    "OWNDATA": "O",
    "WRITEABLE": "W",
    "ALIGNED": "A",
}


class Flags:
    """What ``ndarray.flags`` tells, by attribute or by key. Only ``writeable`` can be set."""

    __slots__ = ("_array",)

    def __init__(self, array: DeviceArray) -> None:
        self._array = array

    @property
    def c_contiguous(self) -> bool:
        return self._array._layout.c_contiguous

    contiguous = c_contiguous

    @property
    def f_contiguous(self) -> bool:
        return self._array._layout.f_contiguous

    @property
    def forc(self) -> bool:
        return self.c_contiguous or self.f_contiguous

    @property
    def owndata(self) -> bool:
        return self._array.base is None

    @property
    def aligned(self) -> bool:
        return True

    @property
    def writeable(self) -> bool:
        return not self._array._flags & (READ_ONLY | SCALAR)

    @writeable.setter
    def writeable(self, value: bool) -> None:
        array = self._array
        if not value:
            array._flags |= READ_ONLY
        elif not self.writeable:
            if (reason := _why_read_only(array)) is not None:
                raise ArgumentError(f"cannot set WRITEABLE flag to True of this array: {reason}. Copy it instead")
            array._flags &= ~READ_ONLY

    def __getitem__(self, key: str) -> bool:
        return getattr(self, _attribute(key))

    def __setitem__(self, key: str, value: bool) -> None:
        if _attribute(key) != "writeable":
            raise UnknownFlagError(f"flag {key!r} cannot be set; only 'WRITEABLE' can")
        self.writeable = value

    def __repr__(self) -> str:
        return "".join(f"  {name} : {self[name]}\n" for name in _FLAG_NAMES)


class UnknownFlagError(ArgumentError, KeyError):
    """A key of ``flags`` names no flag."""


def _attribute(key: str) -> str:
    for name, letter in _FLAG_NAMES.items():
        if key in (name, letter):
            return name.lower()
    if key in ("CONTIGUOUS", "FORC"):
        return key.lower()
    raise UnknownFlagError(f"unknown flag {key!r}; the flags are {', '.join(_FLAG_NAMES)}")


def _why_read_only(array: DeviceArray) -> str | None:
    buffer, base = array._buffer, array._base
    if array._flags & SCALAR or (base is not None and base._flags & (READ_ONLY | SCALAR)):
        return "it is a scalar, or its base is read-only"
    if array._layout.distinct < array.size:
        return "it is broadcast, so its elements share memory"
    if buffer.layout.dtype == BOOL and array.dtype != BOOL:
        return "it views booleans, which must stay 0 or 1"
    if base is None and (buffer.shared or buffer.note is Mark.BORROWED):
        return "its memory is shared with another library"
    return None


def view(a: DeviceArray, dtype: Any) -> DeviceArray:
    """Return the same bytes as ``dtype``."""
    dtype = a.dtype if dtype is None else as_dtype(dtype)
    # Kernels take every bool to be 0 or 1, so no other bytes may be read as one, or written over one.
    holds_booleans = a._buffer.layout.dtype == BOOL
    if dtype == BOOL and not holds_booleans:
        raise DTypeError(f"{a.dtype} cannot be viewed as bool, whose bytes must be 0 or 1; use astype(bool)")
    layout = _reinterpreted(a._layout, dtype)
    block = a._buffer.block
    start = a._offset + (0 if block is None else block.ptr)
    if dtype.itemsize > a.itemsize and layout.size and start % dtype.itemsize:
        raise ArgumentError(f"a view as {dtype} must start at a multiple of {dtype.itemsize} bytes; copy it first")
    if a._flags & SCALAR:
        return copy(a._view(layout, flags=READ_ONLY))
    return a._view(layout, flags=READ_ONLY if holds_booleans and dtype != BOOL else 0)


def _reinterpreted(layout: Layout, dtype: DType) -> Layout:
    old, new = layout.dtype.itemsize, dtype.itemsize
    if old == new:
        return intern(layout.engine, dtype, layout.shape, layout.strides)
    if not layout.shape:
        raise ArgumentError("Changing the dtype of a 0d array is only supported if the itemsize is unchanged")
    *outer, last = layout.shape
    if last != 1 and layout.size and layout.strides[-1] != 1:
        raise ArgumentError("To change to a dtype of a different size, the last axis must be contiguous")
    if last * old % new:
        raise ArgumentError(f"the last axis has {last * old} bytes, which is not a multiple of the size of {dtype}")
    if layout.size and any(n > 1 and stride * old % new for n, stride in zip(outer, layout.strides, strict=False)):
        raise ArgumentError(f"a view as {dtype} needs strides that are multiples of {new} bytes; copy the array first")
    strides = tuple(stride * old // new for stride in layout.strides[:-1])
    return intern(layout.engine, dtype, (*outer, last * old // new), (*strides, 1))


def shares_memory(a: Any, b: Any, /, max_work: Any = -1) -> bool:
    """Return whether two arrays have a byte in common."""
    shadows = _shadows(a, b)
    return shadows is not None and np.shares_memory(*shadows, max_work=max_work)


def may_share_memory(a: Any, b: Any, /, max_work: Any = 0) -> bool:
    """Return whether the spans of memory of two arrays meet."""
    shadows = _shadows(a, b)
    return shadows is not None and np.may_share_memory(*shadows, max_work=max_work)


class _Shadow:
    """Describes an array to NumPy at an address that is never read, so that NumPy can solve for an overlap."""

    def __init__(self, array: DeviceArray, address: int) -> None:
        self.__array_interface__ = {
            "version": 3,
            "shape": array.shape,
            "strides": array.strides,
            "typestr": f"|V{array.itemsize}",
            "data": (address, True),
        }


def _shadows(a: Any, b: Any) -> tuple[np.ndarray, np.ndarray] | None:
    if not (isinstance(a, DeviceArray) and isinstance(b, DeviceArray)) or a.device != b.device:
        return None
    distance = _distance(a._buffer, b._buffer)
    if distance is None or (a._flags | b._flags) & SCALAR:
        return None
    origin = 1 << 60
    return np.asarray(_Shadow(a, origin + a._offset)), np.asarray(_Shadow(b, origin + distance + b._offset))
