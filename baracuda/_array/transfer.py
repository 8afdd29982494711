"""Copies between the host and a device, and between devices."""

from typing import Any

import numpy as np

from baracuda import _counters
from baracuda._array import late
from baracuda._array.core import SCALAR, DeviceArray
from baracuda._array.exchange import card_of
from baracuda._array.read_ahead import known_item
from baracuda._compiler.layout import dense_strides, intern
from baracuda._engine.buffer import Mark
from baracuda._engine.devices import get_engine
from baracuda._engine.engine import Engine
from baracuda.dtypes import as_dtype
from baracuda.errors import ArgumentError, translate


def upload(host: np.ndarray, engine: Engine) -> DeviceArray:
    """Return a copy of ``host`` as it is now, with its axes in the same order in memory."""
    dtype = as_dtype(host.dtype)
    if host.flags.c_contiguous:
        layout, flat = intern(engine, dtype, host.shape), host
    else:
        order = sorted(range(host.ndim), key=lambda axis: -abs(host.strides[axis]) or -host.nbytes)
        layout, flat = intern(engine, dtype, host.shape, dense_strides(host.shape, order)), host.transpose(order)
    if not layout.size:
        return DeviceArray._over(layout, note=Mark.BLANK)
    flat = np.asarray(flat, dtype, order="C")
    if dtype.kind == "b" and flat.view(np.uint8).max() > 1:
        flat = np.asarray(flat.view(np.uint8) != 0)  # kernels take a bool to be 0 or 1
    return DeviceArray._over(layout, engine.upload(flat))


def download(array: DeviceArray) -> np.ndarray:
    """Return a copy on the host, with its axes in the same order in memory."""
    if not array._layout.dense:
        array = late.elementwise.copy(array)
    layout = array._layout
    try:
        host = np.empty(layout.shape if layout.c_contiguous else layout.size, layout.dtype)
    except MemoryError as error:
        raise translate(error) from None
    if layout.size:
        layout.engine.download(host, array._buffer, array._offset)
    if layout.c_contiguous:
        return host
    return np.ndarray(layout.shape, layout.dtype, host.view(np.uint8), 0, array.strides)


def download_in_place(array: DeviceArray) -> np.ndarray:
    """Return a read-only view, with the array's own strides, of a copy of all the memory that it is a view of."""
    whole = array._buffer.layout
    flat = download(array._view(intern(whole.engine, whole.dtype, (whole.size,)), 0)).view(np.uint8)
    flat.flags.writeable = False
    return np.ndarray(array.shape, array.dtype, flat, array._offset, array.strides)


def read_item(array: DeviceArray) -> Any:
    """Return the element of a 0-d array as a Python number."""
    layout = array._layout
    if array._buffer.block is None and (known := known_item(array)) is not None:
        return known
    host = np.empty((), layout.dtype)
    layout.engine.download(host, array._buffer, array._offset)
    return host.item()


def to_device(array: DeviceArray, device: Any, stream: Any = None) -> DeviceArray:
    if stream is not None:
        raise ArgumentError("to_device copies on the current stream; make another current instead of passing it")
    engine = get_engine(device)
    if engine is array._layout.engine:
        return array
    if array.size and card_of(engine) and card_of(array._layout.engine):
        source = array if array._layout.dense else late.elementwise.copy(array)
        layout = source._layout
        moved = DeviceArray._over(intern(engine, layout.dtype, layout.shape, layout.strides), note=Mark.BLANK)
        copy_to_peer(moved, source)
    else:
        moved = upload(download(array), engine)
    moved._flags = array._flags & SCALAR
    return moved


def copy_to_peer(destination: DeviceArray, source: DeviceArray) -> None:
    """Copy between dense arrays with the same strides, in different contexts, on the destination's current stream."""
    from baracuda._backends.cuda.peers import copy_between

    here, there = destination._layout.engine, source._layout.engine
    first, second = sorted((here, there), key=lambda engine: engine.name)  # one order for all threads
    with first.lock, second.lock:
        for engine in (here, there):
            if engine.capture is not None:
                raise engine.capture.refusal()
        there.expose((source._buffer,), writes=False)
        here.expose((destination._buffer,))
        stream = destination._buffer.block.stream
        with _counters.timed("transfer", "peer copy", source.nbytes):
            copy_between(destination._address(), stream, source._address(), source._buffer.block, source.nbytes)
        _counters.report("transfer", source.nbytes)
