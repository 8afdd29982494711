"""The public functions of ``bc.compress``, which is also NumPy's function of that name.

A function cannot find its attributes lazily, as a module can. So these few lines are loaded with the package and hung
on it, and each loads ``baracuda.compress`` when it is called.
"""

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, Generic, ParamSpec, TypeVar, cast

from baracuda._array import late
from baracuda._array.core import DeviceArray

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")


def compress(data: Any, codec: str = "zstd", *, level: int | None = None, device: Any = None) -> DeviceArray:
    """Return the bytes of an array in C order, or of a ``bytes``-like object, compressed, as a vector of uint8.

    ``codec`` is one of ``codecs()``. ``level`` is on the scale of zlib, zstandard or lz4. The work is done on
    ``device``: by default where the array is, and for anything else on the default device. This waits for the result's
    size.
    """
    return late.codec_calls.compress([data], codec, level, device)[0]


def compress_batch(
    buffers: Iterable[Any], codec: str = "zstd", *, level: int | None = None, device: Any = None
) -> list[DeviceArray]:
    """As ``compress`` for each buffer, all at once. On a GPU, the results are views of one allocation."""
    return late.codec_calls.compress(buffers, codec, level, device)


def decompress(
    data: Any,
    codec: str | None = None,
    *,
    dtype: Any = "uint8",
    shape: Any = None,
    max_bytes: int | None = None,
    device: Any = None,
) -> DeviceArray:
    """Return what an array or a ``bytes``-like object decompresses to, as elements of ``dtype``, in ``shape`` if given.

    ``codec`` may be left out unless it is "deflate", "snappy" or "lz4_block", which have no signature. Damaged data
    raises FormatError. A result of more than ``max_bytes`` raises LimitError: by default, more than the largest of 1
    GiB, 64 times the input, and what ``shape`` holds.
    """
    return late.codec_calls.decompress([data], codec, dtype, shape, max_bytes, device, batch=False)[0]


def decompress_batch(
    buffers: Iterable[Any],
    codec: str | None = None,
    *,
    dtype: Any = "uint8",
    shape: Any = None,
    max_bytes: int | None = None,
    device: Any = None,
) -> list[DeviceArray]:
    """As ``decompress`` for each buffer, all at once. ``shape`` is each result's, and ``max_bytes`` is for all."""
    return late.codec_calls.decompress(buffers, codec, dtype, shape, max_bytes, device, batch=True)


def crc32(data: Any, value: int = 0, *, device: Any = None) -> DeviceArray:
    """Return ``zlib.crc32`` of an array's bytes in C order, as a uint32 scalar. ``value`` continues an earlier one."""
    return cast(DeviceArray, late.codec_calls.crc32([data], value, device)[0])


def crc32_batch(buffers: Iterable[Any], *, device: Any = None) -> DeviceArray:
    """Return the ``crc32`` of each buffer, as a vector of uint32."""
    return late.codec_calls.crc32(buffers, 0, device)


def codecs() -> tuple[str, ...]:
    """Return the names of the codecs."""
    return late.codec_calls.codecs()


if TYPE_CHECKING:

    class WithCodecs(Generic[_Arguments, _Result]):
        def __call__(self, *args: _Arguments.args, **kwargs: _Arguments.kwargs) -> _Result: ...

        __name__: str
        __qualname__: str
        codecs = staticmethod(codecs)
        compress = staticmethod(compress)
        compress_batch = staticmethod(compress_batch)
        crc32 = staticmethod(crc32)
        crc32_batch = staticmethod(crc32_batch)
        decompress = staticmethod(decompress)
        decompress_batch = staticmethod(decompress_batch)


def with_codecs(function: Callable[_Arguments, _Result]) -> "WithCodecs[_Arguments, _Result]":
    """Give a function the functions of this file as attributes."""
    for each in (codecs, compress, compress_batch, crc32, crc32_batch, decompress, decompress_batch):
        setattr(function, each.__name__, each)
    return cast("WithCodecs[_Arguments, _Result]", function)
