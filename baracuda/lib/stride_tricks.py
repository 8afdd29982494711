"""Views whose strides are chosen freely."""

from typing import Any

from baracuda._array.core import READ_ONLY, DeviceArray
from baracuda._compiler.layout import Layout, dense_strides, overlaps_itself
from baracuda._routines.arguments import as_axis, as_ints, as_shape
from baracuda._routines.conversion import asarray
from baracuda.errors import ArgumentError, ShapeError

__all__ = ["as_strided", "sliding_window_view"]


def as_strided(
    x: Any,
    shape: Any = None,
    strides: Any = None,
    subok: bool = False,
    writeable: bool = True,
    *,
    check_bounds: bool | None = None,
) -> DeviceArray:
    """Return a view that starts at the first element of ``x``, and has the given shape and strides in bytes.

    It must step by whole elements, and stay within the array that ``x`` is a view of, whatever ``check_bounds`` says.
    If its axes interleave, so that its elements may share memory, it is read-only: parallel writes to one place would
    have no defined result.
    """
    x = asarray(x)
    layout = x._layout
    shape = layout.shape if shape is None else as_shape(shape)
    if strides is None:
        steps = dense_strides(shape, range(len(shape))) if layout.c_contiguous else layout.strides
    else:
        strides = as_ints(strides)
        if any(stride % x.itemsize or abs(stride) >= 1 << 63 for stride in strides):
            raise ArgumentError(f"strides {strides} must be 64-bit multiples of the {x.itemsize} bytes of {x.dtype}")
        steps = tuple(stride // x.itemsize for stride in strides)
    if len(steps) != len(shape):
        raise ShapeError(f"shape {shape} needs {len(shape)} strides, not {len(steps)}")
    layout = layout.restride(shape, steps)
    low, high, available = x._offset + layout.low, x._offset + layout.high, x._buffer.layout.nbytes
    if layout.size and (low < 0 or high > available):
        raise ArgumentError(
            f"a view of shape {shape} with these strides would span bytes {low} to {high} of an array that has "
            f"{available}. Make it smaller, or pad the array first"
        )
    return _strided(x, layout, writeable)


def sliding_window_view(
    x: Any, window_shape: Any, axis: Any = None, *, subok: bool = False, writeable: bool = False
) -> DeviceArray:
    """Return a view of every window of the given shape over the given axes; by default, over all.

    The first axes choose the window, and one more for each of ``axis`` runs within it. Windows that overlap are
    read-only whatever ``writeable`` says: write to ``x`` instead, or to a copy.
    """
    x = asarray(x)
    window = as_shape(window_shape)
    axes = range(x.ndim) if axis is None else [as_axis(each, x.ndim) for each in as_ints(axis)]
    if len(window) != len(axes):
        raise ShapeError(f"window_shape {window} must have one length for each of the axes {tuple(axes)}")
    counts = list(x.shape)
    for each, length in zip(axes, window, strict=True):
        if length > counts[each]:
            raise ShapeError(f"window shape {window} cannot be larger than input array shape {x.shape}")
        counts[each] -= length - 1
    strides = x._layout.strides
    return _strided(x, x._layout.restride((*counts, *window), (*strides, *(strides[each] for each in axes))), writeable)


def _strided(x: DeviceArray, layout: Layout, writeable: bool) -> DeviceArray:
    if not layout.size or not overlaps_itself(layout):
        return x._view(layout, flags=0 if writeable else READ_ONLY)
    view = x._view(layout, flags=READ_ONLY)
    # Under a read-only base, neither this view nor any view of it can be made writable again.
    assert view._base is not None
    view._base = view._base._view(view._base._layout, flags=READ_ONLY)
    return view
