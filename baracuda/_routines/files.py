"""Binary files, in NumPy's formats. Whatever we write, NumPy reads."""

import contextlib
import errno
import io
import os
import pickle
from typing import Any

import numpy as np

from baracuda._array.core import DeviceArray
from baracuda._array.file_transfer import (
    SMALL_BYTES,
    Stored,
    as_written,
    check_method,
    is_reachable,
    read_arrays,
    settle,
    write_arrays,
)
from baracuda._array.foreign import import_foreign
from baracuda._backends.ports import Port, port_of
from baracuda._engine.devices import get_engine
from baracuda._routines import npy
from baracuda._routines.arguments import as_int
from baracuda._routines.claims import DamagedFileError, check_limit, cut_short
from baracuda._routines.conversion import asarray, asnumpy, device_like
from baracuda._routines.progress import Progress, ProgressLike, check_progress, name_of
from baracuda._routines.replacing import replacing
from baracuda._routines.text_files import read_separated
from baracuda.dtypes import FACTS
from baracuda.errors import ArgumentError, FormatError, translated

__all__ = ["fromfile", "load", "save", "savez", "savez_compressed"]

_ZIP_MAGIC = (b"PK\x03\x04", b"PK\x05\x06")  # the second begins an empty one


class EndOfFileError(FormatError, EOFError):
    """A file has no array left in it."""


def save(file: Any, arr: Any, allow_pickle: bool = False, *, method: str = "auto") -> None:
    """Write an array to a ``.npy`` file. If that fails, a file that had the name is left as it was.

    Python objects are pickled only with ``allow_pickle``. ``method`` is as for ``load``.
    """
    check_method(method)
    array = _storable(arr, allow_pickle)
    with replacing(_with_suffix(file, ".npy")) as stream, port_of(stream) as port:
        npy.write(port, array, method)
        port.flush()


def savez(file: Any, *args: Any, allow_pickle: bool = False, **kwds: Any) -> None:
    """Write arrays to a ``.npz`` file, under their keywords or as ``arr_0``, ``arr_1`` and so on.

    If that fails, a file that had the name is left as it was.
    """
    _save_archive(file, args, kwds, allow_pickle, compressed=False)


def savez_compressed(file: Any, *args: Any, allow_pickle: bool = False, **kwds: Any) -> None:
    """As ``savez``, with compression."""
    _save_archive(file, args, kwds, allow_pickle, compressed=True)


def _save_archive(
    file: Any, args: tuple[Any, ...], named: dict[str, Any], allow_pickle: bool, compressed: bool
) -> None:
    from baracuda._routines import npz

    numbered = {f"arr_{number}": each for number, each in enumerate(args)}
    if clashes := numbered.keys() & named.keys():
        raise ArgumentError(f"Cannot use un-named variables and keyword {min(clashes)}")
    arrays = {name: _storable(each, allow_pickle) for name, each in (named | numbered).items()}
    with replacing(_with_suffix(file, ".npz")) as stream:
        npz.write(stream, arrays, compressed)


def _storable(value: Any, allow_pickle: bool) -> DeviceArray | np.ndarray:
    """Refuse all that can be refused before anything is written, which an open file could not take back."""
    array = value if isinstance(value, DeviceArray) else import_foreign(value)
    if array is not None:
        if not is_reachable(engine := array._layout.engine):
            return array.get()
        settle(engine, [array], writes=False)
        return array
    host = asnumpy(value)
    if host.dtype.hasobject and not allow_pickle:
        raise ArgumentError(f"a {type(value).__name__} of objects can only be pickled; pass allow_pickle=True to do so")
    return host


def _with_suffix(file: Any, suffix: str) -> Any:
    if hasattr(file, "write"):
        return file
    with translated():
        path = os.fsdecode(file)
    return path if path.endswith(suffix) else path + suffix


def opened(file: Any) -> contextlib.AbstractContextManager[Any]:
    """Return a context that gives a named file to read, or an open one, which it leaves open."""
    if hasattr(file, "read"):
        return contextlib.nullcontext(file)
    with translated():
        return open(os.fspath(file), "rb")


def load(
    file: Any,
    mmap_mode: Any = None,
    allow_pickle: bool = False,
    fix_imports: bool = True,
    encoding: Any = "ASCII",
    *,
    max_header_size: int = 10000,
    max_bytes: int | None = None,
    device: Any = None,
    method: str = "auto",
    progress: ProgressLike = None,
) -> Any:
    """Return the array in a ``.npy`` file, or an ``Archive`` of those in a ``.npz`` file.

    With ``allow_pickle``, pickled objects come back as they are. With ``mmap_mode="r"`` the array is read-only.

    An array of more than ``max_bytes`` is refused. By default, one is refused if it claims more than the file holds,
    or more than 16 GiB where that cannot be known, as in a compressed file. ``method`` is "cufile" or "staging" to
    force that way to a GPU. ``progress`` is True for a bar, False for none, or a function of the bytes done and the
    total; by default a bar appears once a read has taken two seconds.
    """
    if mmap_mode not in (None, "r", "c", "readonly", "copyonwrite"):
        raise ArgumentError(
            f"mmap_mode={mmap_mode!r} is not supported, since writes to a device array cannot reach the file; "
            "use 'r' or 'c', and save the result"
        )
    if encoding not in ("ASCII", "latin1", "bytes"):  # any other could change the bytes of a pickled array
        raise ArgumentError("encoding must be 'ASCII', 'latin1', or 'bytes'")
    options = npy.Options(
        allow_pickle,
        {"encoding": encoding, "fix_imports": fix_imports},
        0 if allow_pickle else check_limit(max_header_size, "max_header_size"),  # a trusted file has no limit
        None if max_bytes is None else check_limit(max_bytes, "max_bytes"),
        None if device is None else get_engine(device).name,
        check_method(method),
        check_progress(progress),
    )
    with contextlib.ExitStack() as stack:
        stream = stack.enter_context(opened(file))
        with translated(), port_of(stream) as port:
            try:
                if (magic := port.read_bytes(len(npy.MAGIC), port.start)) == npy.MAGIC:
                    return _load_array(port, options, writable=mmap_mode not in ("r", "readonly"))
            except EOFError as error:  # a decompressor's, or a pickle's
                raise EndOfFileError(f"{name_of(stream)} is cut short: {error}") from None
            if not magic:
                raise EndOfFileError("No data left in file")
            if not magic.startswith(_ZIP_MAGIC):
                return _load_pickle(port, magic, options)
            port.seek(port.start)
        from baracuda._routines.npz import Archive

        archive = Archive(stream, stream is not file, options)
        stack.pop_all()
        return archive


def _load_array(port: Port, options: npy.Options, writable: bool) -> Any:
    stored = npy.read_header(port, options)
    if stored.dtype.hasobject:
        return npy.read_objects(port, stored, options)
    size = port.size()
    array = npy.read_elements(port, stored, options, None if size is None else size - stored.offset)
    port.seek(stored.offset + stored.nbytes)
    if not writable:
        array.setflags(write=False)
    return array


def _load_pickle(port: Port, magic: bytes, options: npy.Options) -> Any:
    name = name_of(port.stream)
    if npy.MAGIC.startswith(magic):
        raise DamagedFileError(f"{name} is cut short: it ends within the header of an array")
    if not options.allow_pickle:
        raise DamagedFileError(
            f"{name} is neither a .npy nor a .npz file. If it is a pickle that you trust, pass allow_pickle=True"
        )
    port.seek(port.start)
    try:
        loaded = pickle.load(port.stream, **options.unpickling)
    except Exception as error:
        raise npy.DamagedPickleError(f"Failed to interpret {name} as a pickle") from error
    if isinstance(loaded, np.ndarray) and not loaded.dtype.hasobject:
        return asarray(loaded, device=options.device)
    return loaded


def fromfile(
    file: Any,
    dtype: Any = float,
    count: int = -1,
    sep: str = "",
    offset: int = 0,
    *,
    like: Any = None,
    device: Any = None,
    method: str = "auto",
    progress: ProgressLike = None,
) -> DeviceArray:
    """Return the elements of a raw binary file or, given ``sep``, of a text file. See ``load`` for the last two."""
    engine = get_engine(device if like is None else device_like(like, device))
    check_method(method)
    check_progress(progress)
    with translated():
        if sep and not offset:  # NumPy refuses the two together
            return asarray(read_separated(file, dtype, count, sep), device=engine.name)
        if sep or (element := np.dtype(dtype)).newbyteorder("=") not in FACTS or not _is_binary(file):
            return asarray(np.fromfile(file, dtype, count, sep, offset), device=engine.name)
        with opened(file) as stream, port_of(stream) as port:
            start, size, count = port.start + as_int(offset), port.size() or 0, as_int(count)
            # NumPy knows what to do with odd offsets, and with files that misstate their size, as /proc's do.
            if start < 0 or size - start <= SMALL_BYTES or isinstance(stream, io.BytesIO):
                count = min(count, size + 1) if size else count  # it would allocate all that is asked for
                return asarray(np.fromfile(stream, dtype, count, sep, offset), device=engine.name)
            held = (size - start) // element.itemsize
            stored = Stored(start, element, (held if count < 0 else min(count, held),))
            with Progress(progress, stored.nbytes, stream) as shown:
                arrays = read_arrays(port, [stored], engine, method, shown.advance)
            if arrays is None:
                raise cut_short(stream, stored.nbytes)
            port.seek(size if count > held else start + stored.nbytes)
            return arrays[0]


def _is_binary(file: Any) -> bool:
    return isinstance(file, str | bytes | os.PathLike) or hasattr(file, "readinto")


def tofile(array: DeviceArray, fid: Any, sep: str = "", format: str = "%s") -> None:
    source = _storable(array, allow_pickle=False)
    with translated(), replacing(fid) as stream:
        if not sep and (stream is not fid or _is_binary(fid)):
            with port_of(stream) as port:
                port.seek(write_arrays(port, port.start, [as_written(source)], "auto"))
            if hasattr(stream, "flush"):  # as NumPy does, and as one who then reads the file by its name expects
                stream.flush()
            return
        array.get().tofile(stream, sep, format)
        # NumPy writes through C's buffer, and does not notice if flushing that fails.
        if stream is not fid and (size := Port(stream).size()) is not None and size < stream.tell():
            raise OSError(errno.EIO, f"only {size} of {stream.tell()} bytes were written; the disk may be full")


def dumps(array: DeviceArray) -> bytes:
    return pickle.dumps(array)


def dump(array: DeviceArray, file: Any) -> None:
    pickled = dumps(array)
    with replacing(file) as stream:
        stream.write(pickled)
