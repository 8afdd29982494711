"""What ``CuFile`` and the batches read into and write from: any array or buffer, as its bytes in C's order."""

from typing import Any

import numpy as np

from baracuda._array.core import DeviceArray
from baracuda._array.elementwise import assign, check_writable, copy
from baracuda._array.file_transfer import Request, as_written, is_reachable, refuse_capture
from baracuda._array.foreign import from_dlpack
from baracuda._array.transfer import upload
from baracuda._backends.ports import Port
from baracuda._compiler.layout import intern
from baracuda._routines.arguments import whole_number
from baracuda._routines.conversion import asarray
from baracuda.dtypes import BOOL, UINT8
from baracuda.errors import ArgumentError, ArgumentTypeError, DTypeError, ReadOnlyError

_LAST_OFFSET = (1 << 63) - 1


class Transfer:
    """One read or write. ``request`` is for ``array``, or for a stand-in that ``finish`` copies to it."""

    def __init__(self, port: Port, buf: Any, reading: bool, size: Any, file_offset: Any, dev_offset: Any = 0) -> None:
        array, nbytes, offset, skipped = check_request(buf, reading, size, file_offset, dev_offset)
        self.array = array
        self._reading = reading
        self.request = Request(port, offset, _destination(array) if reading else as_written(array), nbytes, skipped)

    def finish(self) -> None:
        array, filled = self.array, self.request.array
        if not self._reading or filled is array:
            return
        if isinstance(array, np.ndarray):
            array[...] = filled
        else:
            assign(array, upload(filled, array._layout.engine) if isinstance(filled, np.ndarray) else filled)


def check_request(buf: Any, reading: bool, size: Any, file_offset: Any, dev_offset: Any) -> tuple[Any, int, int, int]:
    """Return the array, and the three numbers."""
    array = _as_array(buf, reading)
    skipped = whole_number(dev_offset, "dev_offset")
    nbytes = max(array.nbytes - skipped, 0) if size is None else whole_number(size, "size")
    if skipped + nbytes > array.nbytes:
        beyond = f" from byte {skipped:,}" if skipped else ""
        raise ArgumentError(f"{nbytes:,} bytes{beyond} do not fit the buffer, which has {array.nbytes:,}")
    if (offset := whole_number(file_offset, "file_offset")) + nbytes > _LAST_OFFSET:
        raise ArgumentError(f"file_offset={offset:,} is past the largest size that a file can have")
    if isinstance(array, DeviceArray):
        refuse_capture(array._layout.engine)
    return array, nbytes, offset, skipped


def _as_array(buf: Any, reading: bool) -> DeviceArray | np.ndarray:
    """Return an array over the very memory, unless it is only to be written out."""
    if isinstance(buf, np.ndarray):
        array: Any = np.asarray(buf)
    elif isinstance(buf, DeviceArray):
        array = buf
    elif (hasattr(buf, "__dlpack__") and not isinstance(buf, np.generic)) or hasattr(buf, "__cuda_array_interface__"):
        array = from_dlpack(buf, copy=False if reading else None)
    else:
        try:
            array = np.asarray(memoryview(buf))
        except TypeError:
            if reading or isinstance(buf, str):
                raise ArgumentTypeError(f"buf must be an array or a buffer, not {type(buf).__name__}") from None
            array = asarray(buf)
    if array.dtype.hasobject:
        raise DTypeError("an array of Python objects has no bytes that a file could hold")
    if reading and isinstance(array, DeviceArray):
        check_writable(array)
    elif reading and not array.flags.writeable:
        raise ReadOnlyError("the buffer is read-only")
    return array


def _destination(array: Any) -> Any:
    """A stand-in starts as a copy, since the file may end before it is full."""
    if isinstance(array, np.ndarray) or not is_reachable(array._layout.engine):
        return as_written(array)
    if array.dtype == BOOL:  # kernels take a bool to be 0 or 1, and a file may hold any byte
        return copy(array, intern(array._layout.engine, UINT8, array.shape))
    return as_written(array)
