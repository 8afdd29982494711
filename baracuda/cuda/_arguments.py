"""Checks a launch's arguments against the kernel's parameters. A bad pointer would cost the process its context."""

from typing import Any

import numpy as np

from baracuda import dtypes
from baracuda._array.core import READ_ONLY, SCALAR, DeviceArray
from baracuda.cuda._memory import Memory, PinnedMemory
from baracuda.cuda._passing import Opaque, Value, word
from baracuda.cuda._signature import Parameter
from baracuda.errors import ArgumentError, ArgumentTypeError, DTypeError, RangeError, ReadOnlyError

_POINTER_BYTES = 8
_WIDER_KINDS = {bool: "biufc", int: "iufc", float: "fc", complex: "c"}


class Pointer:
    """What ``pointer`` returns."""

    __slots__ = ("array",)

    def __init__(self, array: DeviceArray) -> None:
        self.array = array


def pointer(array: DeviceArray) -> Pointer:
    """Have a kernel take the address of an array's first element, though the array is not contiguous.

    The kernel must then heed the array's ``strides``, as for pitched memory.
    """
    if not isinstance(array, DeviceArray):
        raise ArgumentTypeError(f"pointer takes an array on the device, not {type(array).__name__}")
    return Pointer(array)


def is_reference(argument: Any) -> bool:
    """Tell whether an argument stands for something on the device, and not for a number."""
    return argument is None or isinstance(argument, DeviceArray | Pointer | Memory | PinnedMemory | Opaque)


def reference_value(argument: Any, parameter: Parameter, where: str) -> Value:
    """Check an argument of which ``is_reference`` is true."""
    if isinstance(argument, Opaque):
        plain = parameter.dtype is None or (parameter.dtype.kind in "iu" and argument._nbytes == 8)
        if parameter.pointer or not plain or parameter.nbytes not in (None, argument._nbytes):
            raise ArgumentTypeError(
                f"{where} is {describe(parameter)}, but a {type(argument).__name__} is passed as {argument._c_type}"
            )
        return argument._value()
    check_pointer(argument, parameter, where)
    if isinstance(argument, Memory):
        block = argument._open()
        return Value(word(block.ptr), (), (), (block,), (block,), block.stream.context)
    if isinstance(argument, PinnedMemory):
        if parameter.writes and argument._read_only:
            raise ReadOnlyError(f"{where} is read-only memory; declare the parameter const")
        return Value(word(argument.raw), held=(argument._open(),))
    array = argument.array if isinstance(argument, Pointer) else argument
    return Value(word(0), () if array is None else ((0, array),))


def check_pointer(argument: Any, parameter: Parameter, where: str) -> None:
    """Check an argument that is passed by its address."""
    if parameter.pointer is False or parameter.nbytes not in (None, _POINTER_BYTES):
        raise ArgumentTypeError(
            f"{where} is {describe(parameter)}, but {type(argument).__name__} is passed as a pointer; pass a number"
        )
    if isinstance(argument, Pointer):
        argument = argument.array
    elif not isinstance(argument, DeviceArray):
        return
    elif not (argument._layout.c_contiguous or argument._layout.f_contiguous):
        raise ArgumentError(
            f"{where} has shape {argument.shape} and strides {argument.strides}, but a kernel gets only an address; "
            "pass a contiguous array, such as a copy, or bc.cuda.pointer of it if the kernel heeds its strides"
        )
    if parameter.writes and argument._flags & (READ_ONLY | SCALAR):
        raise ReadOnlyError(
            f"{where} is a scalar or a read-only array; declare the parameter const, or pass bc.array of it"
        )
    if parameter.dtype is not None and not _may_point_at(parameter.dtype, argument.dtype):
        raise DTypeError(f"{where} is {describe(parameter)}, but the array holds {argument.dtype}; use astype or view")
    if not is_aligned(argument, parameter.alignment):
        raise ArgumentError(
            f"{where} points at a type that must begin at a multiple of {parameter.alignment} bytes, and this view "
            "does not; pass a copy of it"
        )


def is_aligned(array: DeviceArray, alignment: int) -> bool:
    """Tell whether an array begins at a multiple of that many bytes, or will once the pool has given it memory."""
    block = array._buffer.block
    return not (array._offset + (0 if block is None else block.ptr)) % alignment or not array.size


def scalar_bytes(argument: Any, parameter: Parameter, where: str) -> bytes:
    """Return the bytes of an argument that is passed by value."""
    if parameter.pointer and not isinstance(argument, np.uint64):
        raise ArgumentTypeError(
            f"{where} is {describe(parameter)}, but got {type(argument).__name__}; pass an array on the device "
            "(from bc.asarray or bc.from_dlpack), Memory, None, or a raw address as numpy.uint64"
        )
    plain = not argument.dtype.hasobject if isinstance(argument, np.generic) else isinstance(argument, int | float)
    if not plain:
        raise ArgumentTypeError(
            f"{where} cannot be {type(argument).__name__}; pass a number, a NumPy scalar, or an array on the device"
        )
    if parameter.dtype is not None and not parameter.pointer:
        return convert(argument, parameter.dtype, where)
    if not isinstance(argument, np.generic):
        raise ArgumentTypeError(
            f"{where} is {describe(parameter)}, so the Python number {argument!r} cannot be converted; "
            "pass a NumPy scalar of the parameter's type"
        )
    if argument.dtype != argument.dtype.newbyteorder("="):
        raise DTypeError(f"{where} has big-endian fields, which a kernel would misread; convert it with astype")
    if parameter.nbytes not in (None, argument.nbytes):
        raise ArgumentTypeError(f"{where} takes {parameter.nbytes} bytes, but a {argument.dtype} has {argument.nbytes}")
    return np.asarray(argument).tobytes()


def convert(argument: Any, dtype: dtypes.DType, where: str) -> bytes:
    """Return a number as ``dtype``, which must be of its kind or a wider one."""
    number = argument.item() if isinstance(argument, np.generic) else argument
    kinds = next((kinds for kind, kinds in _WIDER_KINDS.items() if isinstance(number, kind)), "")
    if dtypes.kind(dtype) not in kinds:
        raise DTypeError(f"{where} is {dtype}, which cannot hold {argument!r}; convert it first")
    try:
        with np.errstate(all="ignore"):
            return np.asarray(float(number) if dtypes.kind(dtype) == "f" else number, dtype).tobytes()
    except OverflowError:
        raise RangeError(f"{where} is {dtype}, which cannot hold {number}") from None


def _may_point_at(declared: dtypes.DType, held: dtypes.DType) -> bool:
    """Allow the reinterpretations that C programmers mean: bytes, a change of sign, and a complex number's parts."""
    if dtypes.kind(declared) in "iu":
        return declared.itemsize == 1 or (dtypes.kind(held) in "iu" and declared.itemsize == held.itemsize)
    return declared == (np.finfo(held).dtype if dtypes.kind(held) == "c" else held)


def describe(parameter: Parameter) -> str:
    if parameter.pointer:
        return "a pointer" if parameter.dtype is None else f"a pointer to {parameter.dtype}"
    if parameter.dtype is not None:
        return str(parameter.dtype)
    return "of unknown type" if parameter.nbytes is None else f"{parameter.nbytes} bytes of unknown type"
