"""Checks the arguments of the public functions, and sends the work to the CPU or to a GPU."""

import math
import mmap
import zlib
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, TypeVar

import numpy as np

from baracuda._array.core import DeviceArray
from baracuda._array.elementwise import copy
from baracuda._array.exchange import card_of, check_library
from baracuda._array.host_copies import check_host_work, warn_of_host_work
from baracuda._array.operands import common_engine
from baracuda._array.transfer import upload
from baracuda._compiler.layout import Shape, intern
from baracuda._engine.devices import get_engine
from baracuda._engine.engine import Engine
from baracuda._routines.arguments import as_int, as_ints, as_native_dtype
from baracuda._routines.conversion import asarray
from baracuda._workers import share
from baracuda.compress import _cpu
from baracuda.compress import _formats as formats
from baracuda.compress._formats import CODECS, Allowance, Codec, Damage, as_codec
from baracuda.dtypes import BOOL, UINT8, DType
from baracuda.errors import ArgumentError, ArgumentTypeError, FormatError, ShapeError, UnsupportedError

Key = TypeVar("Key", bound=Hashable)
Source = DeviceArray | np.ndarray  # contiguous, in C order. An ndarray is a vector

_BYTES = (bytes, bytearray, memoryview, mmap.mmap)
_LEAST_LIMIT, _USUAL_SIZE, _USUAL_RATIO = 1 << 30, 1 << 26, 64
_SERIAL = "a long stream that was not compressed in independent chunks cannot be decompressed in parallel"


def codecs() -> tuple[str, ...]:
    return tuple(CODECS)


def _gpu_side(engine: Engine) -> Any:
    """Return the module that does the work on a GPU, or None for the CPU."""
    check_library(engine, "nvCOMP")
    if card_of(engine) is None:
        return None
    from baracuda.compress import _gpu

    return _gpu


def _as_source(value: Any, engine: Engine) -> Source:
    if isinstance(value, str):
        raise ArgumentTypeError("data must be an array or bytes, not str; encode text, or read a file, first")
    if isinstance(value, np.ndarray) and not value.dtype.hasobject:
        flat = np.ascontiguousarray(value).reshape(-1)
        return flat if flat.dtype.isnative else flat.view(np.uint8)
    if not isinstance(value, DeviceArray) and (isinstance(value, _BYTES) or _is_buffer(value)):
        view = memoryview(value)
        return np.frombuffer(view if view.c_contiguous and view.nbytes else view.tobytes(), np.uint8)
    array = (
        value if type(value) is DeviceArray and value._layout.engine is engine else asarray(value, device=engine.name)
    )
    return array if array._layout.c_contiguous else copy(array, intern(engine, array.dtype, array.shape))


def _is_buffer(value: Any) -> bool:
    """Whether this is a library's own kind of ``bytes``, such as pyarrow's and cramjam's ``Buffer``."""
    try:
        return memoryview(value).format in "Bbc"
    except (TypeError, ValueError, BufferError):
        return False


def _as_sources(buffers: Iterable[Any], device: Any) -> tuple[Engine, list[Source]]:
    if isinstance(buffers, (str, *_BYTES)) or not isinstance(buffers, Iterable):
        raise ArgumentTypeError(f"a batch is a list of arrays or of bytes, not {type(buffers).__name__}")
    values = list(buffers)
    engine = common_engine(values) if device is None else get_engine(device)
    return engine, [_as_source(each, engine) for each in values]


def _on_host(source: Source) -> memoryview:
    host = source.get() if isinstance(source, DeviceArray) else source
    return host.reshape(-1).view(np.uint8).data


def _joined(parts: list[Any], engine: Engine) -> DeviceArray:
    return upload(np.frombuffer(parts[0] if len(parts) == 1 else b"".join(parts), np.uint8), engine)


def _groups(keys: Iterable[Key]) -> dict[Key, list[int]]:
    rows: dict[Key, list[int]] = {}
    for index, key in enumerate(keys):
        rows.setdefault(key, []).append(index)
    return rows


def _cpu_function(table: dict[str, Any], name: str, codec: Codec) -> Any:
    if codec.name == "gdeflate":
        from baracuda.compress import _cpu_gdeflate

        return getattr(_cpu_gdeflate, name)
    if codec.number:
        raise UnsupportedError(
            f"{codec.name} is a format of nvCOMP's that runs only on an NVIDIA GPU; pass device='cuda', or use a codec "
            "such as zstd, which runs everywhere"
        )
    return table[codec.name]


def _as_level(level: Any, codec: Codec) -> int | None:
    if level is None:
        return None
    if not codec.levels:
        raise ArgumentError(f"{codec.name} has no levels; leave out level=")
    if (level := as_int(level)) not in codec.levels:
        raise ArgumentError(
            f"the level of {codec.name} must be from {codec.levels[0]} to {codec.levels[-1]}, not {level}"
        )
    return int(level)


def _elements(dtype: DType, codec: Codec) -> tuple[str, int]:
    """Return the kind and width of the numbers that a codec should see."""
    letter = "f" if dtype.name == "bfloat16" else dtype.kind
    width = dtype.itemsize // (2 if letter == "c" else 1)
    if codec.name not in ("bitcomp", "ans", "cascaded") or letter not in "uifc" or width > 8:
        return "u", 1
    return letter.replace("c", "f"), width


def compress(buffers: Iterable[Any], name: Any, level: Any, device: Any) -> list[DeviceArray]:
    codec = as_codec(name)
    level = _as_level(level, codec)
    engine, sources = _as_sources(buffers, device)
    if (largest := max((each.nbytes for each in sources), default=0)) > codec.most_bytes:
        other = "lz4" if codec.name == "lz4_block" else "snappy_framed"
        raise ArgumentError(f"{codec.name} holds at most {codec.most_bytes:,} bytes, not {largest:,}; use {other}")
    if (gpu := _gpu_side(engine)) is None:
        write = _cpu_function(_cpu.WRITERS, "write", codec)
        cores = _cpu.cores_for(sum(each.nbytes for each in sources))
        each_has = max(1, cores // max(1, len(sources)))
        made = share(lambda data, _: write(data, level, each_has), list(map(_on_host, sources)), cores)
        return [_joined(parts, engine) for parts in made]
    results: list[Any] = [None] * len(sources)
    types = {dtype: _elements(dtype, codec) for dtype in {each.dtype for each in sources}}
    for elements, rows in _groups(types[each.dtype] for each in sources).items():
        made = gpu.compress(engine, [sources[row] for row in rows], codec, level, elements)
        for row, array in zip(rows, made, strict=True):
            results[row] = array
    return results


def _codecs_of(
    engine: Engine, sources: Sequence[Source], named: Codec | None, subject: Callable[[int], str]
) -> list[Codec]:
    """Libraries differ on which of its two formats "snappy" means. No raw data begins as a framed stream does."""
    if named is not None and named.name != "snappy":
        return [named] * len(sources)
    arrays = [each for each in sources if isinstance(each, DeviceArray)]
    if arrays and (gpu := _gpu_side(engine)):
        fetched = iter(gpu.heads(engine, arrays))
    else:
        fetched = (each.reshape(-1)[: formats.SIGNATURE_BYTES].tobytes() for each in arrays)
    found = []
    for index, each in enumerate(sources):
        head = next(fetched) if isinstance(each, DeviceArray) else each[: formats.SIGNATURE_BYTES].tobytes()
        codec = formats.recognize(head)
        if named is not None:
            codec = codec if codec is CODECS["snappy_framed"] else named
        elif codec is None:
            raise FormatError(
                f"{subject(index)} does not begin as any known format does. If it is deflate, snappy or lz4_block, "
                "which have no signature, name the codec"
            )
        found.append(codec)
    return found


def _decompress_alike(
    engine: Engine, sources: Sequence[Source], codec: Codec, allowance: Allowance
) -> list[DeviceArray]:
    for index, each in enumerate(sources):
        if not each.nbytes and codec.name != "snappy_framed":  # whose writers leave nothing for no input
            raise Damage("it is empty", index)
    gpu = _gpu_side(engine)
    results: list[Any] = gpu.decompress(engine, sources, codec, allowance) if gpu else [None] * len(sources)
    rows = [index for index, each in enumerate(results) if each is None]
    if not rows:
        return results
    read = _cpu_function(_cpu.READERS, "read", codec)
    leaves_gpu = gpu and any(isinstance(sources[row], DeviceArray) for row in rows)
    if leaves_gpu:
        check_host_work("decompress", _SERIAL)
    made = _cpu.read_each(read, codec, [_on_host(sources[row]) for row in rows], allowance)[::-1]
    for row in rows:
        if isinstance(parts := made.pop(), Damage):
            parts.index = row
            raise parts
        results[row] = _joined(parts, engine)
    if leaves_gpu:
        warn_of_host_work("decompress", _SERIAL)
    return results


def _as_elements(made: DeviceArray, dtype: DType, shape: Shape | None, subject: str) -> DeviceArray:
    count, rest = divmod(made.size, dtype.itemsize)
    known = 1 if shape is None else math.prod(n for n in shape if n >= 0)
    if rest or (count != known if shape is not None and -1 not in shape else not known or count % known):
        wanted = f"whole elements of {dtype}" if shape is None else f"{dtype} in the shape {shape}"
        raise ShapeError(f"{subject} decompresses to {made.size:,} bytes, which are not {wanted}")
    if dtype != UINT8:
        made = made != 0 if dtype == BOOL else made.view(dtype)
    return made if shape is None else made.reshape(shape)


def decompress(
    buffers: Iterable[Any], name: Any, dtype: Any, shape: Any, max_bytes: Any, device: Any, batch: bool
) -> list[DeviceArray]:
    named, dtype = None if name is None else as_codec(name), UINT8 if dtype is None else as_native_dtype(dtype)
    if shape is not None and (min(shape := as_ints(shape), default=0) < -1 or shape.count(-1) > 1):
        raise ShapeError(f"a shape has no negative lengths but for one -1, unlike {shape}")
    if max_bytes is not None and (max_bytes := as_int(max_bytes)) < 0:
        raise ArgumentError(f"max_bytes must not be negative, as {max_bytes} is")
    engine, sources = _as_sources(buffers, device)
    shaped = 0 if shape is None else math.prod(shape) * dtype.itemsize * len(sources)
    expected = max(_USUAL_SIZE, _USUAL_RATIO * sum(each.nbytes for each in sources), shaped)
    allowance = Allowance(max(_LEAST_LIMIT, expected) if max_bytes is None else max_bytes, expected)

    def subject(index: int) -> str:
        return f"buffer {index} of the batch" if batch else "the data"

    results: list[Any] = [None] * len(sources)
    for codec, rows in _groups(_codecs_of(engine, sources, named, subject)).items():
        try:
            made = _decompress_alike(engine, [sources[row] for row in rows], codec, allowance)
        except Damage as damage:
            raise damage.error(codec, subject(rows[damage.index])) from damage.__cause__
        for row, array in zip(rows, made, strict=True):
            results[row] = _as_elements(array, dtype, shape, subject(row))
    return results


def crc32(buffers: Iterable[Any], value: Any, device: Any) -> DeviceArray:
    value = as_int(value) & 0xFFFFFFFF
    engine, sources = _as_sources(buffers, device)
    if sources and (gpu := _gpu_side(engine)):
        return gpu.crc32(engine, sources, value)
    return upload(np.array([zlib.crc32(_on_host(each), value) for each in sources], np.uint32), engine)
