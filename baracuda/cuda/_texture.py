"""Textures: reading CUDA arrays and ordinary ones through the hardware that filters and clamps."""

from collections.abc import Sequence
from numbers import Real
from typing import Any, Self

from baracuda import dtypes
from baracuda._array.core import DeviceArray
from baracuda._driver.memory import ALIGNMENT
from baracuda._driver.status import check
from baracuda._rounding import round_up
from baracuda._routines.arguments import whole_number
from baracuda.cuda import _ordering
from baracuda.cuda._backing import device_holding
from baracuda.cuda._cuda_array import CudaArray, MipmappedArray, check_texel, texel_format, without_channels
from baracuda.cuda._device import Device, DeviceLike
from baracuda.cuda._handle import choice
from baracuda.cuda._passing import InUse, Opaque, Pin
from baracuda.errors import ArgumentError, ArgumentTypeError, DTypeError, ShapeError

# CUaddress_mode, CUfilter_mode, and the flags of CUDA_TEXTURE_DESC.
_ADDRESS_MODES = {"wrap": 0, "clamp": 1, "mirror": 2, "border": 3}
_FILTER_MODES = {"point": 0, "linear": 1}
_READ_AS_INTEGER, _NORMALIZED_COORDINATES, _SRGB, _SEAMLESS_CUBEMAP = 0x01, 0x02, 0x10, 0x40
_MOST_ANISOTROPY = 16


class Texture(Opaque):
    """A ``cudaTextureObject_t``, which a kernel takes as an argument. It keeps its ``source`` alive.

    The source is a ``CudaArray``, a ``MipmappedArray``, or an ordinary array, which is read in place: a vector by
    ``tex1Dfetch``, and a matrix by ``tex2D``. An ordinary array may have ``channels`` as one more axis at the end.

    ``address`` says what lies outside: "clamp" or "border", or with ``normalized`` coordinates, which run from 0 to 1,
    also "wrap" or "mirror". A tuple gives one for each axis, in NumPy's order. ``filter`` is "point" or "linear".
    With ``as_float``, integers of 8 or 16 bits are read as floats from 0, or -1, to 1. A mipmapped array always has
    normalized coordinates, and takes the options that begin with ``mipmap``.
    """

    _c_type = "a cudaTextureObject_t"

    def __init__(
        self,
        source: CudaArray | MipmappedArray | DeviceArray,
        *,
        address: str | Sequence[str] = "clamp",
        filter: str = "point",
        normalized: bool | None = None,
        as_float: bool = False,
        border: float | Sequence[float] = 0,
        srgb: bool = False,
        seamless: bool = False,
        channels: int | None = None,
        mipmap_filter: str = "point",
        mipmap_bias: float = 0.0,
        mipmap_range: tuple[float, float] | None = None,
        anisotropy: int = 1,
    ) -> None:
        self.device, channels, axes = _examined(source, channels)
        if isinstance(source, DeviceArray) and axes == 1 and (filter != "point" or normalized or address != "clamp"):
            raise ArgumentError(
                "a texture of a vector is only fetched by index; for filters, address modes or normalized "
                "coordinates, copy it with CudaArray.from_array"
            )
        levels = source.levels if isinstance(source, MipmappedArray) else 0
        if not levels and (mipmap_filter, mipmap_bias, mipmap_range) != ("point", 0, None):
            raise ArgumentError("mipmap_filter, mipmap_bias and mipmap_range are for a MipmappedArray")
        normalized = bool(levels) if normalized is None else normalized
        if levels and not normalized:
            raise ArgumentError("a texture of a MipmappedArray must have normalized coordinates")
        if seamless and not getattr(source, "cubemap", False):
            raise ArgumentError("seamless is for a cubemap")

        context = _ordering.activate(self.device.ordinal)
        cuda = context.cuda
        sampling = cuda.CUDA_TEXTURE_DESC()
        sampling.addressMode = [cuda.CUaddress_mode(mode) for mode in _address_modes(address, axes, normalized)]
        sampling.filterMode = cuda.CUfilter_mode(choice(filter, "filter", _FILTER_MODES))
        sampling.mipmapFilterMode = cuda.CUfilter_mode(choice(mipmap_filter, "mipmap_filter", _FILTER_MODES))
        flags = _reading(source.dtype, as_float, srgb, "linear" in (filter, mipmap_filter))
        sampling.flags = flags | _NORMALIZED_COORDINATES * bool(normalized) | _SEAMLESS_CUBEMAP * bool(seamless)
        sampling.borderColor = _border(border, channels, source.dtype if flags & _READ_AS_INTEGER else dtypes.FLOAT32)
        sampling.maxAnisotropy = whole_number(anisotropy, "anisotropy", 1, _MOST_ANISOTROPY)
        (sampling.mipmapLevelBias,) = _numbers([mipmap_bias], 1, "mipmap_bias")
        if levels:
            least, most = _numbers((0, levels - 1) if mipmap_range is None else mipmap_range, 2, "mipmap_range")
            if not 0 <= least <= most:
                raise ArgumentError(f"mipmap_range must rise from 0 or more, unlike {mipmap_range}")
            sampling.minMipmapLevelClamp, sampling.maxMipmapLevelClamp = least, most

        parent = pin = None
        if isinstance(source, DeviceArray):
            description, pin = _in_place(cuda, source, channels, self.device)
        else:
            parent = source._in_use()
            description = describe(cuda, source)
        handle = check(cuda.cuTexObjectCreate(description, sampling, None), "making a texture")
        self._resource = InUse(context, handle, cuda.cuTexObjectDestroy, parent=parent, pin=pin)

    @classmethod
    def wrap(cls, raw: Any, device: DeviceLike = None, owner: object = None) -> Self:
        """Use a texture object made elsewhere. It is never destroyed here, and ``owner`` is kept alive.

        If the owner is the array or CUDA array that it reads, launches are ordered with the work on that.
        """
        return cls._borrow("CUtexObject", "cuTexObjectGetResourceDesc", raw, owner, device)


def describe(cuda: Any, array: CudaArray | MipmappedArray) -> Any:
    """Return a CUDA array's ``CUDA_RESOURCE_DESC``."""
    description = cuda.CUDA_RESOURCE_DESC()
    if isinstance(array, CudaArray):
        description.resType = cuda.CUresourcetype.CU_RESOURCE_TYPE_ARRAY
        description.res.array.hArray = array._open().handle
    else:
        description.resType = cuda.CUresourcetype.CU_RESOURCE_TYPE_MIPMAPPED_ARRAY
        description.res.mipmap.hMipmappedArray = array._open().handle
    return description


def _examined(source: Any, channels: int | None) -> tuple[Device, int, int]:
    """Check a texture's source. Return its device, its channels, and how many coordinates it takes."""
    if isinstance(source, CudaArray | MipmappedArray):
        if channels not in (None, source.channels):
            raise ArgumentError(f"the CUDA array has {source.channels} channels, not {channels}")
        return source.device, source.channels, len(source.shape) - source._form.stacked
    if not isinstance(source, DeviceArray):
        raise ArgumentTypeError(
            f"a texture reads a CudaArray, a MipmappedArray or an array on the device, not {type(source).__name__}"
        )
    device, channels = device_holding(source, "the source"), 1 if channels is None else channels
    check_texel(source.dtype, channels)
    return device, channels, len(without_channels(source.shape, channels))


def _address_modes(address: Any, axes: int, normalized: bool) -> list[int]:
    names = list(address) if isinstance(address, list | tuple) else [address] * axes
    if len(names) != axes:
        raise ArgumentError(f"address must be one mode, or one for each of the {axes} axes, not {address!r}")
    modes = [choice(name, "address", _ADDRESS_MODES) for name in reversed(names)]
    if not normalized and ("wrap" in names or "mirror" in names):  # CUDA would silently clamp
        raise ArgumentError('the address modes "wrap" and "mirror" need normalized=True')
    return (modes + modes[-1:] * 2)[:3]


def _reading(dtype: dtypes.DType, as_float: bool, srgb: bool, filtered: bool) -> int:
    """Return the flags that say how texels become values."""
    if as_float and dtype.kind != "f" and dtype.itemsize > 2:
        raise DTypeError(f"as_float is for integers of 8 or 16 bits, not {dtype}")
    if srgb and not (as_float and dtype == dtypes.UINT8):
        raise DTypeError("srgb is for uint8 texels that are read as_float")
    if dtype.kind == "f" or as_float:
        return _SRGB * bool(srgb)
    if filtered:
        raise DTypeError(f"linear filtering needs floats, but the texels are {dtype}; give as_float=True, or convert")
    return _READ_AS_INTEGER


def _border(border: Any, channels: int, dtype: dtypes.DType) -> list[float]:
    colour = _numbers(border if isinstance(border, list | tuple) else [border] * channels, channels, "border")
    if dtype.kind != "f" and any(colour):
        raise ArgumentError("a texture that is read as integers has a border of zeros")
    return colour + [0.0] * (4 - channels)


def _numbers(given: Any, count: int, what: str) -> list[float]:
    if not isinstance(given, list | tuple) or len(given) != count or not all(isinstance(x, Real) for x in given):
        raise ArgumentTypeError(f"{what} must be {'a number' if count == 1 else f'{count} numbers'}, not {given!r}")
    return [float(number) for number in given]


def _in_place(cuda: Any, array: DeviceArray, channels: int, device: Device) -> tuple[Any, Pin]:
    """Check an ordinary array, and return its ``CUDA_RESOURCE_DESC`` and what holds it still."""
    shape, texel = without_channels(array.shape, channels), array.itemsize * channels
    if len(shape) not in (1, 2) or not array.size:
        raise ShapeError(
            f"a texture reads a vector or a matrix in place, not texels of shape {shape}; see CudaArray.from_array"
        )
    if not (array if len(shape) == 1 else array[0])._layout.c_contiguous:
        raise ArgumentError(f"a texture's rows must be contiguous, but the strides are {array.strides}; make a copy")
    description = cuda.CUDA_RESOURCE_DESC()
    if len(shape) == 1:
        description.resType, part = cuda.CUresourcetype.CU_RESOURCE_TYPE_LINEAR, description.res.linear
        ask = cuda.cuDeviceGetTexture1DLinearMaxWidth
        most = [check(ask(texel_format(cuda, array.dtype), channels, device.raw), "reading a texture's limit")]
        part.sizeInBytes = array.nbytes
    else:
        description.resType, part = cuda.CUresourcetype.CU_RESOURCE_TYPE_PITCH2D, description.res.pitch2D
        most = [device.attribute(f"maximum_texture2d_linear_{side}") for side in ("height", "width")]
        part.height, part.width, part.pitchInBytes = *shape, _pitch(array, shape[1] * texel, device)
    if any(length > limit for length, limit in zip(shape, most, strict=True)):
        raise ShapeError(f"a texture of an ordinary array has at most {tuple(most)} texels on {device}, not {shape}")
    pin = _aligned_pin(array, device)
    part.devPtr, part.format, part.numChannels = pin.address, texel_format(cuda, array.dtype), channels
    return description, pin


def _pitch(array: DeviceArray, row_bytes: int, device: Device) -> int:
    step, most = device.attribute("texture_pitch_alignment"), device.attribute("maximum_texture2d_linear_pitch")
    pitch = array.strides[0] if len(array) > 1 else round_up(row_bytes, step)
    if pitch % step or not row_bytes <= pitch <= most:
        raise ArgumentError(
            f"a texture's rows must follow each other at a multiple of {step} bytes, up to {most}, but these are "
            f"{pitch} apart; use pitched memory, or CudaArray.from_array"
        )
    return pitch


def _aligned_pin(array: DeviceArray, device: Device) -> Pin:
    """The pool aligns small arrays less than textures need, so one that nothing else holds the address of is moved."""
    alignment, buffer = device.attribute("texture_alignment"), array._buffer
    with _ordering.access(device.ordinal, [buffer]) as card:
        movable = not buffer.shared and buffer.note is None and card.capture is None
        if array._address() % alignment and movable and not array._offset % ALIGNMENT:
            nbytes = buffer.layout.nbytes
            room = card.allocate(nbytes + alignment)
            start = room.ptr + -(room.ptr + array._offset) % alignment
            check(
                card.context.cuda.cuMemcpyDtoDAsync(start, buffer.block.ptr, nbytes, card.stream.handle),
                "moving an array",
            )
            buffer.block = card.wrap(start, nbytes, room)
        if array._address() % alignment:
            raise ArgumentError(
                f"a texture's memory must begin at a multiple of {alignment} bytes, and this array, which is a view "
                "or is shared, does not; use a copy of it"
            )
        return Pin(array)
