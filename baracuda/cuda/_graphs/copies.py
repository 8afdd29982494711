"""The copies and fills that become a graph's memcpy and memset nodes."""

from typing import Any

import numpy as np

from baracuda._array.core import DeviceArray
from baracuda._array.elementwise import assign, check_writable
from baracuda._array.operands import overlaps
from baracuda._driver.status import check
from baracuda._routines.arguments import whole_number
from baracuda.cuda._backing import check_alike
from baracuda.cuda._graphs.contents import Contents
from baracuda.cuda._memory import Memory
from baracuda.cuda._transfers import is_direct, queue_download, upload
from baracuda.dtypes import from_argument, to_argument
from baracuda.errors import ArgumentError, ArgumentTypeError, DeviceError, RangeError

_MEMSETS = {1: "cuMemsetD8Async", 2: "cuMemsetD16Async", 4: "cuMemsetD32Async"}


def copy(target: Any, source: Any, contents: Contents) -> None:
    arrays = [each for each in (target, source) if isinstance(each, DeviceArray)]
    if not arrays or not all(isinstance(each, DeviceArray | np.ndarray) for each in (target, source)):
        raise ArgumentTypeError("a copy is between two arrays on the device, or between one and a NumPy array")
    _check_home(arrays, contents)
    check_alike(target, source.shape, source.dtype)
    if isinstance(target, np.ndarray):
        queue_download(source, target)
    elif isinstance(source, np.ndarray):
        if source.size and not is_direct(source, contents.context):
            raise ArgumentError("a graph uploads only a C-contiguous array in pinned memory; see pinned_empty")
        upload(source, out=target)
    elif target.size and target._layout.c_contiguous and source._layout.c_contiguous and not overlaps(target, source):
        check_writable(target)
        contents.engine.expose([source._buffer], writes=False)
        contents.engine.expose([target._buffer])
        stream = contents.card.activate()
        copied = contents.context.cuda.cuMemcpyDtoDAsync(
            target._address(), source._address(), target.nbytes, stream.handle
        )
        check(copied, "capturing a copy")
    else:
        assign(target, source)


def fill(target: Any, value: Any, contents: Contents) -> None:
    if isinstance(target, Memory):
        if (byte := whole_number(value, "the byte that fills Memory")) > 255:
            raise RangeError(f"Memory is filled with a byte, which cannot be {byte}")
        if str(target.device) != contents.engine.name:
            raise DeviceError(f"the memory is on {target.device}, but the graph is on {contents.engine.name}")
        contents.card.activate()
        contents.card.acquire(target._open())
        _memset(contents, target.raw, bytes([byte]), target.nbytes)
        return
    if not isinstance(target, DeviceArray):
        raise ArgumentTypeError(f"a memset fills an array on the device or Memory, not {type(target).__name__}")
    if not isinstance(value, int | float | complex | np.generic):
        raise ArgumentTypeError(f"a memset fills with a number, not with {type(value).__name__}")
    _check_home([target], contents)
    check_writable(target)
    element = from_argument(to_argument(value, target.dtype), target.dtype).tobytes()
    pattern = next((element[:n] for n in _MEMSETS if element[:n] * (len(element) // n) == element), None)
    if pattern is None or not target.size or not target._layout.c_contiguous:
        assign(target, value)  # which takes a kernel
    else:
        contents.engine.expose([target._buffer])
        _memset(contents, target._address(), pattern, target.nbytes)


def _memset(contents: Contents, address: int, pattern: bytes, nbytes: int) -> None:
    if nbytes:
        memset, word = getattr(contents.context.cuda, _MEMSETS[len(pattern)]), int.from_bytes(pattern, "little")
        check(memset(address, word, nbytes // len(pattern), contents.card.activate().handle), "capturing a memset")


def _check_home(arrays: list[DeviceArray], contents: Contents) -> None:
    for array in arrays:
        if array._layout.engine is not contents.engine:
            raise DeviceError(f"an array is on {array.device}, but the graph is on {contents.engine.name}")
