"""Turning whatever a user passes into arrays and scalars on one device."""

import functools
from collections.abc import Iterable
from typing import Any

import numpy as np

from baracuda._array import late
from baracuda._array.containers import computed, has_mask
from baracuda._array.core import DeviceArray
from baracuda._array.sparse_operands import is_sparse, refuse
from baracuda._array.transfer import upload
from baracuda._caller import warn_caller
from baracuda._compiler.layout import may_overlap
from baracuda._engine.buffer import Buffer, Mark
from baracuda._engine.devices import get_engine
from baracuda._engine.engine import Engine
from baracuda.dtypes import DType
from baracuda.errors import DeviceError, translate

PYTHON_SCALARS = (bool, int, float, complex)

_may_overlap = functools.lru_cache(1024)(may_overlap)


def common_engine(operands: Iterable[Any]) -> Engine:
    """Return the engine of the arrays among ``operands``, or the default one if there are none."""
    found = None
    for operand in operands:
        if isinstance(operand, DeviceArray):
            engine = operand._layout.engine
            if found is not None and engine is not found:
                found.check_open()
                engine.check_open()
                raise DeviceError(f"operands are on {found.name} and {engine.name}; move one with to_device")
            found = engine
    return found or get_engine()


def as_operand(value: Any, engine: Engine) -> Any:
    """Return a DeviceArray, a Python scalar (which is weakly typed), or a NumPy scalar."""
    if type(value) in PYTHON_SCALARS or isinstance(value, DeviceArray | np.generic):
        return value
    if type(value) is np.ndarray and value.ndim:
        return upload(value, engine)
    if isinstance(value, late.iteration.flatiter):
        return value._elements()
    if isinstance(value := computed(value), DeviceArray):
        return value
    host = as_ndarray(value, None)
    return host[()] if host.ndim == 0 and host.dtype.kind != "O" else upload(host, engine)


def as_ndarray(value: Any, dtype: DType | None) -> np.ndarray:
    """Return host data as an ndarray."""
    if is_sparse(value):  # NumPy would take it for one object
        refuse(value)
    if type(value) is not np.ndarray and has_mask(value) and np.ma.is_masked(value):
        warn_caller(
            "device arrays have no mask, so this masked array's hidden elements count like the others. Pass its "
            ".filled(value) or .compressed(), or its .data if that is meant"
        )
    try:
        with np.errstate(all="ignore"):
            try:
                return np.asarray(value, dtype)
            except ValueError:
                # A class written for NumPy returns the array that it wraps, which is now one of ours.
                if not hasattr(value, "__array__") or not isinstance(wrapped := value.__array__(), DeviceArray):
                    raise
                return np.asarray(wrapped, dtype)
    except (TypeError, ValueError, OverflowError, MemoryError) as error:
        raise translate(error) from None


def overlaps(a: DeviceArray, b: DeviceArray) -> bool:
    """Whether two arrays on one device might share memory."""
    distance = distance_between(a._buffer, b._buffer)
    if distance is None:
        return False
    distance += b._offset - a._offset
    first, second = a._layout, b._layout
    return first.low - second.high < distance < first.high - second.low and _may_overlap(first, 0, second, distance)


def stamp(array: DeviceArray, even_in_graphs: bool = False) -> tuple[Any, ...] | None:
    """Return what, with the array's buffer, changes whenever its elements may have; or None if that can go unseen."""
    buffer = array._buffer
    if buffer.shared or buffer.note is Mark.BORROWED:
        return None
    # A replay may begin with other elements, and what was computed in a capture has no value outside it.
    section = None if even_in_graphs else array._layout.engine.capture
    return buffer.version, array._layout, array._offset, section and section.token


def runs_kernels(array: DeviceArray) -> bool:
    """Whether the array's device launches CUDA kernels."""
    return hasattr(array._layout.engine.backend, "gpu")


def is_aligned(array: DeviceArray, alignment: int) -> bool:
    """Whether an array begins at a multiple of that many bytes, or will once the pool has given it memory."""
    block = array._buffer.block
    return not (array._offset + (0 if block is None else block.ptr)) % alignment


def distance_between(a: Buffer, b: Buffer) -> int | None:
    """Return the bytes from one buffer to another, or None if they are certainly apart."""
    if a is b:
        return 0
    if (a.shared or a.note is Mark.BORROWED) and (b.shared or b.note is Mark.BORROWED):
        return b.block.ptr - a.block.ptr
    return None
