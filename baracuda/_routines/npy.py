"""The ``.npy`` format: NumPy reads and writes the header, and the elements go straight between file and device."""

import io
import pickle
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from baracuda._array.core import DeviceArray
from baracuda._array.file_transfer import Stored, as_written, read_arrays, write_arrays
from baracuda._backends.ports import Port
from baracuda._compiler.layout import MAX_DIMENSIONS
from baracuda._engine.devices import get_engine
from baracuda._interrupts import is_interruption
from baracuda._routines.claims import DamagedFileError, PastLimitError, check_claim, cut_short
from baracuda._routines.conversion import asarray
from baracuda._routines.progress import Progress, ProgressLike, name_of
from baracuda.dtypes import FACTS, DType
from baracuda.errors import ArgumentError, DTypeError, translated

MAGIC = np.lib.format.MAGIC_PREFIX

_USER_DEFINED = 2  # the ``isbuiltin`` of the dtypes of ml_dtypes
_LENGTH_BYTES = {b"\x01\x00": 2, b"\x02\x00": 4, b"\x03\x00": 4}  # by version


class Options(NamedTuple):
    """The arguments of ``load``, checked."""

    allow_pickle: bool
    unpickling: dict[str, Any]
    max_header_size: int
    max_bytes: int | None
    device: Any
    method: str
    progress: ProgressLike


def read_header(port: Port, options: Options) -> Stored:
    """Read what follows the magic string at the port's start."""
    name, offset = name_of(port.stream), port.start + len(MAGIC)

    def take(nbytes: int) -> bytes:
        nonlocal offset
        content = port.read_bytes(nbytes, offset)
        if len(content) < nbytes:
            raise DamagedFileError(f"{name} is cut short: it ends within the header of an array")
        offset += nbytes
        return content

    if (version := take(2)) not in _LENGTH_BYTES:
        raise DamagedFileError(f"{name} is corrupt, or of a version of the .npy format that is unknown: {(*version,)}")
    length = int.from_bytes(take(_LENGTH_BYTES[version]), "little")
    if length > options.max_header_size and not options.allow_pickle:  # which says that the file is trusted
        raise PastLimitError(
            f"{name} claims a header of {length:,} bytes, and the limit is {options.max_header_size:,}. If you trust "
            "the file, raise max_header_size="
        )
    # The versions differ only in the width of the length, and in the encoding of the names of fields.
    header = io.BytesIO(length.to_bytes(4, "little") + take(length))
    try:
        shape, fortran, dtype = np.lib.format.read_array_header_2_0(header, length)
        if len(shape) > MAX_DIMENSIONS or any(type(n) is not int or not 0 <= n < 1 << 63 for n in shape):
            raise ValueError(f"no array has the shape {shape}")
        if 0 in shape:
            np.empty(shape, dtype)  # its other lengths may still be too great
    except Exception as error:  # it is evaluated as a Python literal, which can fail in many ways
        if is_interruption(error):
            raise
        raise DamagedFileError(f"{name} has a corrupt header: {str(error)[:300]}") from None
    return Stored(offset, dtype, shape, fortran)


def read_elements(port: Port, stored: Stored, options: Options, available: int | None) -> DeviceArray:
    """``available`` is how many bytes are known to follow the header."""
    _check_dtype(stored.dtype)
    check_claim(port.stream, stored.nbytes, available, options.max_bytes)
    with Progress(options.progress, stored.nbytes, port.stream) as progress:
        arrays = read_arrays(port, [stored], get_engine(options.device), options.method, progress.advance)
    if arrays is None:
        raise cut_short(port.stream, stored.nbytes)
    return arrays[0]


def _check_dtype(dtype: DType) -> None:
    if dtype.kind == "V" and dtype.names is None and dtype.isbuiltin != _USER_DEFINED:
        raise DTypeError(
            f"the file holds untyped {dtype.itemsize}-byte elements, as numpy.save leaves bfloat16 and float8; "
            "read it with asarray(numpy.load(file).view(dtype))"
        )
    if dtype not in FACTS:
        asarray(np.empty(0, dtype), device="cpu")  # which says what is wrong with it, unless that is its byte order


def read_objects(port: Port, stored: Stored, options: Options) -> Any:
    if not options.allow_pickle:
        raise ArgumentError("Object arrays cannot be loaded when allow_pickle=False")
    port.seek(stored.offset)
    with translated():
        try:
            return pickle.load(port.stream, **options.unpickling)
        except UnicodeError as error:
            raise ArgumentError(f"unpickling failed ({error}); a file from Python 2 may need encoding=") from None
        except pickle.UnpicklingError as error:
            raise DamagedPickleError(f"{name_of(port.stream)} is cut short or corrupt: {error}") from None


class DamagedPickleError(DamagedFileError, pickle.UnpicklingError):
    """A pickle is cut short or corrupt."""


def write(port: Port, array: DeviceArray | np.ndarray, method: str) -> None:
    """Write an array where the port's stream is, and leave the stream at its end."""
    dtype = array.dtype
    if isinstance(array, np.ndarray) and dtype not in FACTS and dtype.isbuiltin != _USER_DEFINED:
        # Given a real file, NumPy writes through C's buffer, and does not notice if flushing that fails.
        np.lib.format.write_array(SimpleNamespace(write=port.stream.write), array)
        return
    # NumPy would write bfloat16 as "V2" and lose the type. It reads the name wherever ml_dtypes has been imported.
    descr = dtype.name if dtype.isbuiltin == _USER_DEFINED else dtype.str
    fortran, header = bool(array.flags.fnc), io.BytesIO()
    elements = as_written(array, fortran)
    np.lib.format.write_array_header_1_0(header, {"descr": descr, "fortran_order": fortran, "shape": array.shape})
    offset = port.start + port.write(header.getbuffer(), port.start)
    port.seek(write_arrays(port, offset, [elements], method))
