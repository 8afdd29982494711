"""Arrays over memory that is not the pool's, and the checks of arrays whose memory is used directly."""

from typing import Any

import numpy as np

from baracuda._array.core import READ_ONLY, DeviceArray
from baracuda._array.exchange import card_of
from baracuda._backends.cuda.card import Card
from baracuda._backends.protocol import Block
from baracuda._compiler.layout import Layout, intern
from baracuda._engine.buffer import Mark
from baracuda._engine.devices import get_engine
from baracuda._routines.arguments import as_shape, whole_number
from baracuda.cuda._device import Device
from baracuda.dtypes import as_dtype
from baracuda.errors import (
    ArgumentError,
    ArgumentTypeError,
    DeviceError,
    DTypeError,
    ReadOnlyError,
    ShapeError,
    translate,
)


def dense_layout(ordinal: int, shape: Any, dtype: Any) -> Layout:
    return intern(get_engine(f"cuda:{ordinal}"), as_dtype(dtype), as_shape(shape))


def shared_array(
    ordinal: int,
    block: Block,
    nbytes: int,
    shape: Any,
    dtype: Any,
    offset: int = 0,
    strides: Any = None,
    read_only: bool = False,
) -> DeviceArray:
    """Return an array over a block that others can reach too, so that operations on it run at once."""
    dtype, offset = as_dtype(dtype), whole_number(offset, "offset")
    if block.ptr % dtype.itemsize or offset % dtype.itemsize:
        raise ArgumentError(
            f"{dtype} elements must be aligned to {dtype.itemsize} bytes, and offset {offset} from address "
            f"{block.ptr:#x} is not"
        )
    if shape is None:
        if offset > nbytes or (nbytes - offset) % dtype.itemsize:
            raise ShapeError(f"bytes {offset} to {nbytes} are not a whole number of {dtype} elements; give a shape")
        shape = (nbytes - offset) // dtype.itemsize
    if strides is None and offset + (needed := dense_layout(ordinal, shape, dtype).nbytes) > nbytes:
        raise ShapeError(f"the array needs bytes {offset} to {offset + needed}, but the memory has only {nbytes}")
    whole = DeviceArray._over(dense_layout(ordinal, nbytes // dtype.itemsize, dtype), block)
    whole._buffer.shared = 1
    whole._flags = READ_ONLY if read_only else 0
    return DeviceArray(shape, dtype, whole, offset, strides)


def sole_array(layout: Layout, block: Block) -> DeviceArray:
    """Return the one array over a block. Its operations fuse, and it never moves to other memory."""
    return DeviceArray._over(layout, block, Mark.BORROWED)


def plain_dtype(spelling: Any) -> np.dtype[Any]:
    """Check the dtype of a NumPy array whose bytes a device is to use."""
    try:
        dtype = np.dtype(spelling)
    except TypeError as error:
        raise translate(error) from None
    if dtype.hasobject or not dtype.itemsize:
        raise DTypeError(f"dtype {dtype} is not plain bytes of a fixed size, so a device cannot use it")
    return dtype


def check_host(array: np.ndarray) -> None:
    """Check an argument that must be a NumPy array whose bytes a device can use."""
    if not isinstance(array, np.ndarray):
        raise ArgumentTypeError(f"expected a NumPy array, not {type(array).__name__}")
    plain_dtype(array.dtype)


def check_host_destination(array: np.ndarray) -> None:
    if not array.flags.writeable:
        raise ReadOnlyError("the destination array is read-only")


def card_holding(array: Any, what: str = "the array") -> Card:
    """Check an argument that must be an array on a GPU, in any of its contexts."""
    if not isinstance(array, DeviceArray):
        raise ArgumentTypeError(f"{what} must be an array on a GPU, not {type(array).__name__}; use bc.asarray")
    array._layout.engine.check_open()
    card = card_of(array._layout.engine)
    if card is None:
        raise DeviceError(f"{what} is on {array.device}; move it to a GPU with to_device")
    return card


def device_holding(array: Any, what: str = "the array") -> Device:
    """As ``card_holding``, for one that must be in the primary context."""
    card_holding(array, what)
    return Device(array.device)


def check_alike(destination: Any, shape: tuple[int, ...], dtype: Any) -> None:
    """Check the destination of a copy that neither broadcasts nor converts."""
    if destination.shape != shape:
        raise ShapeError(f"cannot copy shape {shape} into shape {destination.shape}")
    if destination.dtype != dtype:
        raise DTypeError(f"cannot copy {dtype} into {destination.dtype}; convert it with astype")


def elements(host: np.ndarray, dtype: Any) -> np.ndarray:
    """View bytes as elements."""
    dtype = plain_dtype(dtype)
    if host.nbytes % dtype.itemsize:
        raise ShapeError(f"{host.nbytes} bytes are not a whole number of {dtype} elements")
    return host.view(dtype)
