"""Binary files, in NumPy's formats. Whatever we write, NumPy reads."""

import os
import pickle
import types
from collections.abc import Iterator, Mapping
from typing import IO, Any, Self

import numpy as np

from baracuda._array.core import DeviceArray
from baracuda._routines.conversion import asarray, asnumpy
from baracuda._routines.replacing import replacing
from baracuda._routines.text_files import fromstring, genfromtxt, loadtxt, read_separated, savetxt
from baracuda.errors import ArgumentError, DTypeError, translated

__all__ = ["fromfile", "fromstring", "genfromtxt", "load", "loadtxt", "save", "savetxt", "savez", "savez_compressed"]

_USER_DEFINED = 2  # the ``isbuiltin`` of the dtypes of ml_dtypes


def save(file: Any, arr: Any, allow_pickle: bool = False) -> None:
    """Write an array to a ``.npy`` file. Python objects are pickled only with ``allow_pickle``."""
    host = _storable(arr, allow_pickle)
    with replacing(_with_suffix(file, ".npy")) as stream:
        _write(stream, host)


def savez(file: Any, *args: Any, allow_pickle: bool = False, **kwds: Any) -> None:
    """Write arrays to a ``.npz`` file, under their keywords or as ``arr_0``, ``arr_1`` and so on."""
    _save_archive(file, args, kwds, allow_pickle, compressed=False)


def savez_compressed(file: Any, *args: Any, allow_pickle: bool = False, **kwds: Any) -> None:
    """As ``savez``, with compression."""
    _save_archive(file, args, kwds, allow_pickle, compressed=True)


def _save_archive(
    file: Any, args: tuple[Any, ...], named: dict[str, Any], allow_pickle: bool, compressed: bool
) -> None:
    import zipfile  # with its codecs, it is a twentieth of the time that importing Baracuda takes

    numbered = {f"arr_{number}": each for number, each in enumerate(args)}
    if clashes := numbered.keys() & named.keys():
        raise ArgumentError(f"Cannot use un-named variables and keyword {min(clashes)}")
    # All that can be refused is refused before the file is overwritten.
    hosts = {name: _storable(each, allow_pickle) for name, each in (named | numbered).items()}
    method = zipfile.ZIP_DEFLATED if compressed else zipfile.ZIP_STORED
    with replacing(_with_suffix(file, ".npz")) as target, zipfile.ZipFile(target, "w", method) as archive:
        for name, host in hosts.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as stream:
                _write(stream, host)


def _storable(value: Any, allow_pickle: bool) -> np.ndarray:
    host = asnumpy(value)
    if host.dtype.hasobject and not allow_pickle:
        raise ArgumentError(f"a {type(value).__name__} of objects can only be pickled; pass allow_pickle=True to do so")
    return host


def _write(stream: IO[bytes], host: np.ndarray) -> None:
    if host.dtype.isbuiltin != _USER_DEFINED:
        np.lib.format.write_array(stream, host)
        return
    # NumPy would write bfloat16 as "V2" and lose the type. It reads the name wherever ml_dtypes has been imported.
    header = {"descr": host.dtype.name, "fortran_order": bool(host.flags.fnc), "shape": host.shape}
    np.lib.format.write_array_header_1_0(stream, header)
    stream.write(host.ravel("A").view(np.uint8).data)


def _with_suffix(file: Any, suffix: str) -> Any:
    if hasattr(file, "write"):
        return file
    with translated():
        path = os.fsdecode(file)
    return path if path.endswith(suffix) else path + suffix


def load(
    file: Any,
    mmap_mode: Any = None,
    allow_pickle: bool = False,
    fix_imports: bool = True,
    encoding: Any = "ASCII",
    *,
    max_header_size: int = 10000,
) -> Any:
    """Return the array in a ``.npy`` file, or an ``Archive`` of those in a ``.npz`` file.

    With ``mmap_mode`` "r" or "c" the file is copied to the device with no copy on the host. With ``allow_pickle``,
    pickled objects come back as they are.
    """
    if mmap_mode not in (None, "r", "c", "readonly", "copyonwrite"):
        raise ArgumentError(
            f"mmap_mode={mmap_mode!r} is not supported, since writes to a device array cannot reach the file; "
            "use 'r' or 'c', and save the result"
        )
    with translated():
        loaded = np.load(file, mmap_mode, allow_pickle, fix_imports, encoding, max_header_size=max_header_size)
    return Archive(loaded) if isinstance(loaded, np.lib.npyio.NpzFile) else _uploaded(loaded)


def _uploaded(loaded: Any) -> Any:
    if not isinstance(loaded, np.ndarray) or loaded.dtype.hasobject:
        return loaded
    if loaded.dtype.kind == "V" and loaded.dtype.names is None and loaded.dtype.isbuiltin != _USER_DEFINED:
        raise DTypeError(
            f"the file holds untyped {loaded.itemsize}-byte elements, as numpy.save leaves bfloat16 and float8; "
            "read it with asarray(numpy.load(file).view(dtype))"
        )
    array = asarray(loaded)
    if isinstance(loaded, np.memmap) and not loaded.flags.writeable:
        array.setflags(write=False)
    return array


class Archive(Mapping[str, Any]):
    """The arrays of a ``.npz`` file, each read to the default device when it is looked up."""

    def __init__(self, source: np.lib.npyio.NpzFile) -> None:
        self._source = source
        self.files: list[str] = source.files

    @property
    def f(self) -> types.SimpleNamespace:
        """The same arrays as attributes."""
        return _Attributes(_archive=self)

    def __getitem__(self, name: str) -> Any:
        with translated():
            return _uploaded(self._source[name])

    def __contains__(self, name: object) -> bool:
        return name in self._source

    def __iter__(self) -> Iterator[str]:
        return iter(self.files)

    def __len__(self) -> int:
        return len(self.files)

    def close(self) -> None:
        self._source.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return repr(self._source)


class _Attributes(types.SimpleNamespace):
    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or name not in self._archive:
            raise AttributeError(name)
        return self._archive[name]

    def __dir__(self) -> list[str]:
        return list(self._archive)


def fromfile(
    file: Any, dtype: Any = float, count: int = -1, sep: str = "", offset: int = 0, *, like: Any = None
) -> DeviceArray:
    """Return the elements of a raw binary file or, given ``sep``, of a text file."""
    with translated():
        if sep and not offset:  # NumPy refuses the two together
            return asarray(read_separated(file, dtype, count, sep), like=like)
        return asarray(np.fromfile(file, dtype, count, sep, offset), like=like)


def tofile(array: DeviceArray, fid: Any, sep: str = "", format: str = "%s") -> None:
    with translated(), replacing(fid) as stream:
        array.get().tofile(stream, sep, format)


def dumps(array: DeviceArray) -> bytes:
    return pickle.dumps(array)


def dump(array: DeviceArray, file: Any) -> None:
    pickled = dumps(array)
    with replacing(file) as stream:
        stream.write(pickled)
