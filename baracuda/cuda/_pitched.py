"""Arrays with padded rows, and copies of rectangles by the device's copy engines, between any two places."""

import itertools
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from baracuda import _counters
from baracuda._array.core import DeviceArray
from baracuda._array.elementwise import check_writable
from baracuda._array.transfer import copy_to_peer
from baracuda._backends.cuda.card import Card
from baracuda._compiler.layout import dense_strides, intern
from baracuda._driver.capturing import refusal
from baracuda._driver.regions import Region, obtain
from baracuda._driver.status import INVALID_VALUE, check
from baracuda._engine.buffer import Mark
from baracuda._routines.memory import shares_memory
from baracuda.cuda import _ordering
from baracuda.cuda._backing import (
    card_holding,
    check_alike,
    check_host_destination,
    dense_layout,
    device_holding,
    sole_array,
)
from baracuda.cuda._device import Device, DeviceLike
from baracuda.cuda._stream import Stream, using
from baracuda.errors import ArgumentError, ArgumentTypeError, DriverError, ShapeError

_WIDEST_ACCESS = 16
_MAX_PITCH = (1 << 31) - 1


def pitched_empty(shape: Any, dtype: DTypeLike = np.float64, device: DeviceLike = None) -> DeviceArray:
    """Like ``baracuda.empty``, with each row aligned as textures need. ``strides[-2]`` is the pitch."""
    ordinal = Device(device).ordinal
    layout = dense_layout(ordinal, shape, dtype)
    if len(layout.shape) < 2:
        raise ShapeError(f"a pitched array has rows, so at least 2 dimensions, not shape {layout.shape}")
    if not layout.size:
        return DeviceArray._over(layout, note=Mark.BLANK)
    itemsize = layout.dtype.itemsize
    width, rows = layout.shape[-1] * itemsize, layout.size // layout.shape[-1]
    with _ordering.access(ordinal) as card:
        context, cuda = card.context, card.context.cuda
        ptr, pitch = obtain(
            context, layout.nbytes, "pitched memory", lambda: cuda.cuMemAllocPitch(width, rows, _WIDEST_ACCESS)
        )
        block = Region(context, ptr, rows * pitch, cuda.cuMemFree)
    padded = (*layout.shape[:-1], pitch // itemsize)
    whole = sole_array(intern(layout.engine, layout.dtype, padded), block)
    return whole._view(layout.restride(layout.shape, dense_strides(padded, range(len(padded)))))


class Axis(NamedTuple):
    length: int
    to: int  # the destination's stride
    source: int


class Rectangles(NamedTuple):
    """A strided copy as boxes of ``planes`` x ``rows`` x ``width`` bytes, one for each index of ``outer``."""

    width: int
    rows: Axis
    planes: Axis
    outer: list[Axis]


def rectangles(shape: tuple[int, ...], itemsize: int, to: tuple[int, ...], source: tuple[int, ...]) -> Rectangles:
    """Fit a copy between those strides to the driver's, which steps forward, and by whole rows from plane to plane."""
    axes: list[Axis] = []  # fastest first
    width = itemsize
    for axis in sorted((Axis(*each) for each in zip(shape, to, source, strict=True)), key=lambda axis: axis.to):
        if axis.length == 1:
            continue
        if not axes and axis.to == axis.source == width:
            width *= axis.length
        elif min(axis.to, axis.source) < width:
            raise ArgumentError(
                f"strides {to} and {source} do not both step forward from row to row; make one side a contiguous copy"
            )
        elif axes and (axis.to, axis.source) == (axes[-1].to * axes[-1].length, axes[-1].source * axes[-1].length):
            axes[-1] = axes[-1]._replace(length=axes[-1].length * axis.length)
        else:
            axes.append(axis)
    rows = axes.pop(0) if axes and max(axes[0][1:]) <= _MAX_PITCH else Axis(1, width, width)
    planes = Axis(1, rows.length * rows.to, rows.length * rows.source)
    steps = zip(axes[0][1:], rows[1:], strict=True) if axes and rows.length > 1 else None
    if steps and all(step % pitch == 0 and rows.length <= step // pitch <= _MAX_PITCH for step, pitch in steps):
        planes = axes.pop(0)
    return Rectangles(width, rows, planes, axes)


def copy_pitched(
    destination: DeviceArray | np.ndarray, source: DeviceArray | np.ndarray, stream: Stream | None = None
) -> None:
    """Copy between strided arrays of one shape and dtype, with no kernel and no temporary. One may be NumPy's.

    If one is, the copy is done when this returns. Otherwise it is queued.
    """
    _check_pair(destination, source, (DeviceArray, np.ndarray))
    arrays = [each for each in (destination, source) if isinstance(each, DeviceArray)]
    if not arrays:
        raise ArgumentTypeError("both arrays are NumPy's; use numpy.copyto")
    device = device_holding(arrays[0])
    if not source.size:
        return
    if isinstance(source, np.ndarray) and source.dtype == bool and source.view(np.uint8).max() > 1:
        source = source.view(np.uint8) != 0  # kernels take a bool to be 0 or 1
    if len(arrays) == 2 and shares_memory(destination, source):
        raise ArgumentError("the two arrays overlap; assign one to the other instead")
    with using(stream, device), _ordering.access(device.ordinal, [each._buffer for each in arrays]) as card:
        if len(arrays) == 1 and card.stream.capture is not None:
            raise refusal("copying to or from a NumPy array")
        with _counters.timed("transfer", "pitched copy", source.nbytes):
            if len(arrays) == 2:
                _queue(card, destination, source)
            else:
                _copy_with_host(card, destination, source)
        _counters.report("transfer", source.nbytes)


def _copy_with_host(card: Card, destination: Any, source: Any) -> None:
    try:
        _queue(card, destination, source)
    except DriverError as error:
        if error.status != INVALID_VALUE:
            raise
        # The driver refuses a range that starts in pinned memory and ends outside it.
        if isinstance(source, np.ndarray):
            _queue(card, destination, source.copy("K"))
        else:
            _queue(card, unpinned := np.empty_like(destination), source)
            card.stream.synchronize()
            destination[...] = unpinned
    finally:
        card.stream.synchronize()


def _queue(card: Card, destination: Any, source: Any) -> None:
    width, rows, planes, outer = rectangles(source.shape, source.itemsize, destination.strides, source.strides)
    cuda, stream = card.context.cuda, card.stream.handle
    copy = cuda.CUDA_MEMCPY3D()
    copy.WidthInBytes, copy.Height, copy.Depth = width, rows.length, planes.length
    copy.dstPitch, copy.dstHeight = rows.to, planes.to // rows.to
    copy.srcPitch, copy.srcHeight = rows.source, planes.source // rows.source
    for index in itertools.product(*(range(axis.length) for axis in outer)):
        to = _address(destination) + sum(at * axis.to for at, axis in zip(index, outer, strict=True))
        origin = _address(source) + sum(at * axis.source for at, axis in zip(index, outer, strict=True))
        if rows.length == 1:  # a lone row may be wider than any pitch
            check(cuda.cuMemcpyAsync(to, origin, width, stream), "copying a row")
            continue
        for side, array, address in (("dst", destination, to), ("src", source, origin)):
            kind, field = ("HOST", "Host") if isinstance(array, np.ndarray) else ("UNIFIED", "Device")
            setattr(copy, f"{side}MemoryType", getattr(cuda.CUmemorytype, f"CU_MEMORYTYPE_{kind}"))
            setattr(copy, side + field, address)
        check(cuda.cuMemcpy3DAsync(copy, stream), "copying rows")


def _address(array: DeviceArray | np.ndarray) -> int:
    return array.ctypes.data if isinstance(array, np.ndarray) else array._address()


def copy_peer(destination: DeviceArray, source: DeviceArray, stream: Stream | None = None) -> None:
    """Queue a copy between arrays of one shape and dtype on two GPUs, or in two contexts, on the destination's stream.

    It goes straight from one to the other if peer access is enabled. Work on both arrays is ordered around it.
    """
    _check_pair(destination, source, (DeviceArray,))
    here, there = card_holding(destination), card_holding(source)
    with using(stream, Device(here.ordinal)):
        if here is there:
            destination[...] = source
        elif source.size and source._layout.dense and destination._layout.same_elements(source._layout):
            copy_to_peer(destination, source)
        else:
            destination[...] = source.to_device(destination.device)


def _check_pair(destination: Any, source: Any, kinds: tuple[type, ...]) -> None:
    for array in (destination, source):
        if not isinstance(array, kinds):
            raise ArgumentTypeError(f"expected a {' or '.join(k.__name__ for k in kinds)}, not {type(array).__name__}")
    check_alike(destination, source.shape, source.dtype)
    if isinstance(destination, DeviceArray):
        check_writable(destination)
    else:
        check_host_destination(destination)
