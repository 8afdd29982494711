"""Named arrays in the safetensors format."""

import contextlib
import io
import math
import os
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Self

import numpy as np

from baracuda._array.core import DeviceArray
from baracuda._array.file_transfer import Stored, as_written, check_method, read_arrays, refuse_capture, write_arrays
from baracuda._array.foreign import from_dlpack
from baracuda._backends.ports import port_of
from baracuda._compiler.layout import Shape
from baracuda._engine.devices import get_engine
from baracuda._routines.claims import check_claim, check_limit, cut_short
from baracuda._routines.conversion import array, asarray
from baracuda._routines.files import opened
from baracuda._routines.progress import Progress, ProgressLike, check_progress, name_of
from baracuda._routines.replacing import replacing
from baracuda.dtypes import DType
from baracuda.errors import ArgumentError, ArgumentTypeError, ClosedError, DTypeError, Error, translated
from baracuda.io._safetensors_header import CODES, DTYPES, MAX_HEADER_BYTES, METADATA, Entry, header_bytes, read_header


class MissingTensorError(Error, KeyError):
    """A file has no tensor of that name."""

    __str__ = Exception.__str__  # KeyError's would quote the message


def load_safetensors(
    file: Any,
    names: Iterable[str] | None = None,
    *,
    device: Any = None,
    max_header_size: int = MAX_HEADER_BYTES,
    max_bytes: int | None = None,
    method: str = "auto",
    progress: ProgressLike = None,
) -> dict[str, DeviceArray]:
    """Return the tensors of a safetensors file, or only those in ``names``. Each has memory of its own.

    ``file`` is a path, an open binary file, or the contents as bytes. The other arguments are as for ``baracuda.load``.
    """
    with safe_open(
        file, device=device, max_header_size=max_header_size, max_bytes=max_bytes, method=method, progress=progress
    ) as tensors:
        return tensors.get_tensors(names)


class safe_open(Mapping[str, DeviceArray]):
    """A safetensors file, as a mapping whose tensors are read when they are looked up. See ``load_safetensors``."""

    def __init__(
        self,
        file: Any,
        *,
        device: Any = None,
        max_header_size: int = MAX_HEADER_BYTES,
        max_bytes: int | None = None,
        method: str = "auto",
        progress: ProgressLike = None,
    ) -> None:
        self._device = None if device is None else get_engine(device).name
        self._max_bytes = None if max_bytes is None else check_limit(max_bytes, "max_bytes")
        self._method, self._progress = check_method(method), check_progress(progress)
        max_header_size = check_limit(max_header_size, "max_header_size")
        with contextlib.ExitStack() as stack:
            contents = isinstance(file, bytes | bytearray | memoryview)
            self._port = stack.enter_context(
                port_of(io.BytesIO(file) if contents else stack.enter_context(opened(file)))
            )
            self._header = read_header(self._port, max_header_size)
            self._resources: contextlib.ExitStack | None = stack.pop_all()

    def metadata(self) -> dict[str, str] | None:
        """Return the file's own strings, or None if it has none."""
        return None if self._header.metadata is None else dict(self._header.metadata)

    def get_tensor(self, name: str) -> DeviceArray:
        """Read one tensor."""
        return self._read([self._stored(name)])[0]

    __getitem__ = get_tensor

    def get_tensors(self, names: Iterable[str] | None = None) -> dict[str, DeviceArray]:
        """Read several tensors, by default all, which takes less time than one after another."""
        wanted = list(self if names is None else dict.fromkeys([names] if isinstance(names, str) else names))
        places = sorted(((self._stored(name), name) for name in wanted), key=lambda each: each[0].offset)
        found = dict(zip([name for _, name in places], self._read([stored for stored, _ in places]), strict=True))
        return {name: found[name] for name in wanted}

    def get_slice(self, name: str) -> "TensorSlice":
        """Return a tensor's shape and dtype, in an object that reads only the rows for which it is indexed."""
        return TensorSlice(self, self._stored(name))

    def _stored(self, name: str) -> Stored:
        if (entry := self._header.entries.get(name)) is None:
            raise MissingTensorError(f"{name_of(self._port.stream)} has no tensor named {name!r}")
        if entry.code not in DTYPES:
            raise DTypeError(f"{name!r} is of {entry.code!r:.40}, which arrays cannot hold; leave it out with names=")
        return Stored(self._header.start + entry.begin, DTYPES[entry.code], entry.shape)

    def _read(self, stored: list[Stored]) -> list[DeviceArray]:
        port, total = self._port, sum(each.nbytes for each in stored)
        if self._resources is None:
            raise ClosedError(f"{name_of(port.stream)} is closed")
        check_claim(port.stream, total, None if port.size() is None else total, self._max_bytes)
        with Progress(self._progress, total, port.stream) as progress:
            arrays = read_arrays(port, stored, get_engine(self._device), self._method, progress.advance)
        if arrays is None:
            raise cut_short(port.stream, self._header.end - self._header.start)
        return arrays

    def __contains__(self, name: object) -> bool:
        return name in self._header.entries

    def __iter__(self) -> Iterator[str]:
        return iter(self._header.entries)

    def __len__(self) -> int:
        return len(self._header.entries)

    def close(self) -> None:
        """Close the file, unless it was given open. Tensors that have been read stay valid."""
        resources, self._resources = self._resources, None
        if resources is not None:
            resources.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<safetensors in {name_of(self._port.stream)}: {len(self)} tensors>"


class TensorSlice:
    """A tensor that has not been read. Indexing it reads the run of its first axis that the index spans."""

    def __init__(self, file: safe_open, stored: Stored) -> None:
        self._file, self._stored = file, stored
        self.shape: Shape = stored.shape
        self.dtype: DType = stored.dtype

    def get_shape(self) -> list[int]:
        """Return the shape of the whole tensor, as a list."""
        return list(self.shape)

    def get_dtype(self) -> str:
        """Return the format's name for the dtype, such as "BF16"."""
        return CODES[self.dtype]

    def __getitem__(self, key: Any) -> DeviceArray:
        keys, stored = key if isinstance(key, tuple) else (key,), self._stored
        if self.shape and keys and (type(keys[0]) in (int, slice) or isinstance(keys[0], np.integer)):
            with translated():
                rows = range(self.shape[0])[keys[0]]
            if isinstance(rows, int):
                first, count, within = rows, 1, 0
            else:
                first, count = (min(rows[0], rows[-1]), abs(rows[-1] - rows[0]) + 1) if rows else (0, 0)
                within = slice(None, None, rows.step)
            row_bytes = math.prod(self.shape[1:]) * self.dtype.itemsize
            stored = Stored(stored.offset + first * row_bytes, self.dtype, (count, *self.shape[1:]))
            keys = (within, *keys[1:])
        (span,) = self._file._read([stored])
        part = span[keys]
        return part if part.size == span.size else array(part, order="C")  # a view would keep all that was read


def save_safetensors(
    file: Any, tensors: Any, metadata: Mapping[str, str] | None = None, *, method: str = "auto"
) -> None:
    """Write a mapping of names to arrays, with strings of your own. If that fails, an old file is left as it was.

    ``file`` is a path or an open binary file. It may also come second, as in ``safetensors``'s ``save_file``.
    """
    if isinstance(file, Mapping) and not isinstance(tensors, Mapping):
        file, tensors = tensors, file
    check_method(method)
    if not isinstance(tensors, Mapping):
        raise ArgumentTypeError(f"tensors must map names to arrays, and is a {type(tensors).__name__}")
    if not hasattr(file, "write") and not isinstance(file, str | bytes | os.PathLike):
        raise ArgumentTypeError(f"file must be a path or an open binary file, not {type(file).__name__}")
    if metadata is not None and not (
        isinstance(metadata, Mapping) and all(isinstance(each, str) for pair in metadata.items() for each in pair)
    ):
        raise ArgumentTypeError("metadata must map strings to strings; json.dumps can make one of anything else")
    arrays = {name: _storable(name, value) for name, value in tensors.items()}
    entries, reached = {}, 0
    # With the widest first, each lies at a multiple of its own width, as readers that map the file need.
    for name in sorted(arrays, key=lambda name: -arrays[name].itemsize):
        each = arrays[name]
        entries[name] = Entry(CODES[each.dtype], each.shape, reached, reached := reached + each.nbytes)
    with translated():
        header = header_bytes({name: entries[name] for name in arrays}, metadata)
    elements = [as_written(arrays[name]) for name in entries]
    with replacing(file) as stream, port_of(stream) as port:
        port.seek(write_arrays(port, port.start + port.write(memoryview(header), port.start), elements, method))


def _storable(name: Any, value: Any) -> DeviceArray | np.ndarray:
    if not isinstance(name, str):
        raise ArgumentTypeError(f"a tensor's name must be a string, not {name!r}")
    if name == METADATA:
        raise ArgumentError(f"no tensor can be named {METADATA}; pass its strings as metadata=")
    try:
        if isinstance(value, np.ndarray | np.generic):
            value = np.asarray(value, None if value.dtype.isnative else value.dtype.newbyteorder("="))
        elif not isinstance(value, DeviceArray):
            value = from_dlpack(value) if hasattr(value, "__dlpack__") else asarray(value, device="cpu")
    except Error as error:
        error.add_note(f"This is the tensor {name!r}.")
        raise
    if value.dtype not in CODES:
        raise DTypeError(f"{name!r} is of {value.dtype}, which safetensors lacks; cast it, or use baracuda.savez")
    if isinstance(value, DeviceArray):
        refuse_capture(value._layout.engine)
    return value
