"""Packing booleans into the bits of bytes, and unpacking them."""

from typing import Any

from baracuda._array import primitives
from baracuda._array.core import READ_ONLY, DeviceArray
from baracuda._array.elementwise import apply, assign, blank, copy, full
from baracuda._compiler.layout import intern
from baracuda._ops.reductions import SUM
from baracuda._ops.table import OPS
from baracuda._rounding import ceil_div
from baracuda._routines.arguments import as_int, check_fits, is_fortran, layout_along, relabel, with_length
from baracuda._routines.conversion import as_array, cast
from baracuda._routines.manipulation import expand_dims, flat_or_along, narrow, transpose
from baracuda.dtypes import BOOL, UINT8, kind
from baracuda.errors import ArgumentError, ArgumentTypeError, DTypeError

__all__ = ["packbits", "unpackbits"]


def packbits(a: Any, /, axis: Any = None, bitorder: str = "big") -> DeviceArray:
    """Return uint8s whose bits say which elements along ``axis`` are not zero; by default, of the flattened array.

    With "big", the first of each eight is the highest bit. The last byte is filled with zeros.
    """
    a, big = as_array(a), _is_big(bitorder)
    if kind(a.dtype) not in "biu":
        raise DTypeError(f"Expected an input array of integer or boolean data type, not {a.dtype}")
    a, axis = flat_or_along(a, axis)
    whole, left = divmod(a.shape[axis], 8)
    layout = layout_along(a._layout, UINT8, axis, whole + bool(left))
    if not left:
        return copy(_packed(a, axis, whole, 8, big), layout)
    result = blank(layout)
    assign(narrow(result, axis, 0, whole), _packed(a, axis, whole, 8, big))
    assign(narrow(result, axis, whole, None), _packed(narrow(a, axis, 8 * whole, None), axis, 1, left, big))
    return result


def _packed(a: DeviceArray, axis: int, count: int, width: int, big: bool) -> DeviceArray:
    """Return the first ``count`` bytes along an axis, each made of ``width`` elements."""
    strides = a._layout.strides
    grouped = a._layout.restride(
        (*with_length(a.shape, axis, count), width), (*with_length(strides, axis, 8 * strides[axis]), strides[axis])
    )
    bits = cast(a._view(grouped, flags=READ_ONLY), BOOL, copy=False)
    weighted = apply(OPS["left_shift"], (bits, _shifts(a, (width,), big)), None, UINT8, "unsafe")
    return primitives.reduce(SUM, weighted, (a.ndim,), UINT8)


def unpackbits(a: Any, /, axis: Any = None, count: int | None = None, bitorder: str = "big") -> DeviceArray:
    """Return the bits of uint8s, as zeros and ones along ``axis``; by default, of the flattened array.

    ``count`` is how many to give, with zeros past the end; or if it is negative, how many to leave off.
    """
    a, big = as_array(a), _is_big(bitorder)
    if a.dtype != UINT8:
        raise DTypeError(f"Expected an input array of unsigned byte data type, not {a.dtype}")
    a, axis = flat_or_along(a, axis)
    available = 8 * a.shape[axis]
    length = available if count is None else as_int(count)
    if length < -available:
        raise ArgumentError(f"count={length} leaves off more than the {available} bits that there are")
    layout = layout_along(a._layout, UINT8, axis, length + available if length < 0 else length)
    length = layout.shape[axis]
    if length <= available:
        bits = _unpacked(narrow(a, axis, 0, ceil_div(length, 8)), axis, big)
        exact = bits._layout.same_elements(layout)
        return bits if exact else copy(narrow(bits, axis, 0, length), layout)
    result = full(layout, 0)
    assign(narrow(result, axis, 0, available), _unpacked(a, axis, big))
    return result


def _unpacked(a: DeviceArray, axis: int, big: bool) -> DeviceArray:
    if is_fortran(a._layout):
        bits = _unpacked(transpose(a), a.ndim - 1 - axis, big)
        return relabel(bits, transpose(bits)._layout)
    shifts = _shifts(a, (8,) + (1,) * (a.ndim - axis - 1), big)
    bits = apply(OPS["right_shift"], (expand_dims(a, axis + 1), shifts), None, UINT8, "unsafe") & 1
    engine = a._layout.engine
    if not bits._layout.c_contiguous:
        bits = copy(bits, intern(engine, UINT8, bits.shape))
    return relabel(bits, check_fits(intern(engine, UINT8, with_length(a.shape, axis, 8 * a.shape[axis]))))


def _shifts(beside: DeviceArray, shape: tuple[int, ...], big: bool) -> DeviceArray:
    places = primitives.positions(beside._layout.engine, shape)
    return 7 - places if big else places


def _is_big(bitorder: Any) -> bool:
    if not isinstance(bitorder, str):
        raise ArgumentTypeError(f"bitorder must be str, not {type(bitorder).__name__}")
    if not bitorder.startswith(("b", "l")):
        raise ArgumentError(f"bitorder must be either 'little' or 'big', not {bitorder!r}")
    return bitorder[0] == "b"
