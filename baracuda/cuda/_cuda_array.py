"""CUDA arrays: memory in a layout of the device's own, which kernels reach through textures and surfaces."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import DTypeLike

from baracuda import dtypes
from baracuda._array import elementwise, transfer
from baracuda._array.core import DeviceArray
from baracuda._compiler.layout import Shape, intern
from baracuda._driver import status
from baracuda._driver.status import check
from baracuda._engine.devices import get_engine
from baracuda._routines.arguments import whole_number
from baracuda.cuda import _ordering
from baracuda.cuda._backing import device_holding
from baracuda.cuda._device import Device, DeviceLike
from baracuda.cuda._handle import raw_address
from baracuda.cuda._passing import DeviceHandle, InUse
from baracuda.errors import ArgumentError, ArgumentTypeError, DeviceError, DTypeError, ShapeError

# CUarray_format, and the flags of CUDA_ARRAY3D_DESCRIPTOR.
_FORMATS = {
    np.dtype(name): code
    for name, code in {"u1": 1, "u2": 2, "u4": 3, "i1": 8, "i2": 9, "i4": 10, "f2": 0x10, "f4": 0x20}.items()
}
_LAYERED, _SURFACE, _CUBEMAP, _GATHER = 1, 2, 4, 8
_FACES = 6


def texel_format(cuda: Any, dtype: dtypes.DType) -> Any:
    """Return the ``CUarray_format`` of a dtype that ``check_texel`` passed."""
    return cuda.CUarray_format(_FORMATS[dtype])


def check_texel(dtype: dtypes.DType, channels: int) -> None:
    if dtype not in _FORMATS:
        raise DTypeError(
            f"a texel holds float16, float32 or integers of up to 32 bits, not {dtype}; convert the data, or view it "
            "as two channels of one of those"
        )
    if whole_number(channels, "channels") not in (1, 2, 4):
        raise ArgumentError(f"a texel has 1, 2 or 4 channels, not {channels}; pad three channels to four")


def without_channels(shape: Shape, channels: int) -> Shape:
    """Return the shape in texels of data whose last axis has the channels, if there are several."""
    if channels != 1 and shape[-1:] != (channels,):
        raise ShapeError(f"with {channels} channels the last axis must have that length, but the shape is {shape}")
    return shape if channels == 1 else shape[:-1]


class Form(NamedTuple):
    """All that describes a CUDA array."""

    shape: Shape
    dtype: dtypes.DType
    channels: int
    flags: int

    @classmethod
    def of(
        cls, shape: Any, dtype: Any, channels: int, layered: bool, cubemap: bool, surface: bool, gather: bool
    ) -> "Form":
        """Check a user's arguments."""
        lengths = tuple(whole_number(n, "a length", 1) for n in (shape if isinstance(shape, Sequence) else [shape]))
        dtype = dtypes.as_dtype(dtype)
        check_texel(dtype, channels)
        if cubemap:
            if (
                len(lengths) != 3
                or lengths[1] != lengths[2]
                or lengths[0] % _FACES
                or (lengths[0] > _FACES and not layered)
            ):
                raise ShapeError(f"a cubemap has shape (6, n, n), or if layered (6 * layers, n, n), not {lengths}")
        elif not 1 + bool(layered) <= len(lengths) <= 3:
            wanted = "an axis of layers, and one or two more" if layered else "one to three axes, apart from channels"
            raise ShapeError(f"this CUDA array must have {wanted}, but the shape is {lengths}")
        if gather and (len(lengths) != 2 or layered):
            raise ArgumentError("gather is for a 2-D CUDA array that has no layers")
        asked = {_LAYERED: layered, _CUBEMAP: cubemap, _SURFACE: surface, _GATHER: gather}
        return cls(lengths, dtype, int(channels), sum(flag for flag, wanted in asked.items() if wanted))

    @classmethod
    def read(cls, cuda: Any, handle: Any) -> "Form":
        found = check(cuda.cuArray3DGetDescriptor(handle), "describing a CUDA array")
        dtype = next((dtype for dtype, code in _FORMATS.items() if code == int(found.Format)), None)
        if dtype is None:
            raise DTypeError(f"a CUDA array of format {found.Format!r} has no dtype; only plain formats can be wrapped")
        shape = tuple(int(n) for n in (found.Depth, found.Height, found.Width) if n)
        return cls(shape, dtype, int(found.NumChannels), int(found.Flags))

    @property
    def stacked(self) -> bool:
        """Whether the first axis counts layers or faces."""
        return bool(self.flags & (_LAYERED | _CUBEMAP))

    def xyz(self, values: Sequence[int], absent: int) -> tuple[int, int, int]:
        """Put one value for each axis in CUDA's order. Layers are always z."""
        if self.stacked and len(values) == 2:
            return values[1], absent, values[0]
        x, y, z = (*values[::-1], absent, absent)[:3]
        return x, y, z

    def descriptor(self, cuda: Any) -> Any:
        found = cuda.CUDA_ARRAY3D_DESCRIPTOR()
        found.Width, found.Height, found.Depth = self.xyz(self.shape, 0)
        found.Format, found.NumChannels, found.Flags = texel_format(cuda, self.dtype), self.channels, self.flags
        return found

    def check_limits(self, device: Device, mipmapped: bool = False) -> None:
        axes = len(self.shape) - self.stacked
        sides = ["DEPTH", "HEIGHT", "WIDTH"][-axes:]
        kind = f"{axes}D"
        if self.flags & _CUBEMAP:
            kind, sides = "CUBEMAP", ["WIDTH", "WIDTH"]
        if self.flags & _LAYERED:
            kind, sides = f"{kind}_LAYERED", ["LAYERS", *sides]
        families = [f"SURFACE{kind}"] if self.flags & _SURFACE else []
        special = "_GATHER" if self.flags & _GATHER else "_MIPMAPPED" if mipmapped and kind in ("1D", "2D") else ""
        for family in (f"TEXTURE{kind}{special}", *families):
            choices = [
                tuple(device.attribute(f"MAXIMUM_{family}_{side}{suffix}") for side in sides)
                for suffix in (("", "_ALTERNATE") if family == "TEXTURE3D" else ("",))
            ]
            if not any(all(map(int.__le__, self.shape[-len(sides) :], most)) for most in choices):
                raise ShapeError(
                    f"a shape of {self.shape} is beyond the limit of {' or '.join(map(str, choices))} that {device} "
                    f"has for a {family.lower()}"
                )


class _Texels(DeviceHandle):
    """What plain and mipmapped arrays have in common."""

    _form: Form

    def _start(self, resource: InUse, form: Form) -> Self:
        self.device, self._form, self._resource = Device(resource.context.ordinal), form, resource
        return self

    def _create(self, device: Device, function: str, destroy: str, form: Form, *more: int) -> None:
        context = _ordering.activate(device.ordinal)
        create, descriptor = getattr(context.cuda, function), form.descriptor(context.cuda)
        result = create(descriptor, *more)
        if result[0] == status.OUT_OF_MEMORY:
            device.release_memory()
            result = create(descriptor, *more)
        handle = check(result, f"allocating a CUDA array of shape {form.shape}")
        self._start(InUse(context, handle, getattr(context.cuda, destroy)), form)

    @property
    def shape(self) -> Shape:
        """In texels, in NumPy's order: the width is last, and any layers or faces are first."""
        return self._form.shape

    @property
    def dtype(self) -> dtypes.DType:
        """The type of each channel."""
        return self._form.dtype

    @property
    def channels(self) -> int:
        """The numbers in a texel: 1, 2 or 4."""
        return self._form.channels

    @property
    def layered(self) -> bool:
        """Whether the first axis counts layers."""
        return bool(self._form.flags & _LAYERED)

    @property
    def cubemap(self) -> bool:
        """Whether the first axis counts the faces of cubes."""
        return bool(self._form.flags & _CUBEMAP)

    @property
    def surface(self) -> bool:
        """Whether a ``Surface`` can be made of it."""
        return bool(self._form.flags & _SURFACE)

    def __repr__(self) -> str:
        state = "closed" if self.closed else hex(self.raw)
        return f"<{type(self).__name__} {state}, {self.shape} of {self.channels} x {self.dtype} on {self.device}>"


class CudaArray(_Texels):
    """An uninitialized ``CUarray`` of one to three dimensions. ``shape`` is in NumPy's order, and leaves out channels.

    If it is ``layered`` the first axis counts layers, and in a ``cubemap`` faces. ``surface`` allows a ``Surface`` of
    it, and ``gather`` allows ``tex2Dgather``. Data that is copied in or out has the channels, if there are several, as
    one more axis at the end.
    """

    def __init__(
        self,
        shape: int | Sequence[int],
        dtype: DTypeLike = np.float32,
        *,
        channels: int = 1,
        layered: bool = False,
        cubemap: bool = False,
        surface: bool = False,
        gather: bool = False,
        device: DeviceLike = None,
    ) -> None:
        form, device = Form.of(shape, dtype, channels, layered, cubemap, surface, gather), Device(device)
        form.check_limits(device)
        self._create(device, "cuArray3DCreate", "cuArrayDestroy", form)

    @classmethod
    def from_array(cls, array: DeviceArray | np.ndarray, *, channels: int = 1, **options: Any) -> Self:
        """Return a CUDA array that holds a copy of an array. The ``options`` are the constructor's."""
        if not isinstance(array, np.ndarray):
            options.setdefault("device", device_holding(array))
        made = cls(without_channels(array.shape, channels), array.dtype, channels=channels, **options)
        made.copy_from(array)
        return made

    @classmethod
    def wrap(cls, raw: Any, device: DeviceLike = None, owner: object = None) -> Self:
        """Use a ``CUarray`` or ``cudaArray_t`` made elsewhere. It is never destroyed, and ``owner`` is kept alive."""
        context = _ordering.activate(Device(device).ordinal)
        handle = context.cuda.CUarray(raw_address(raw, "CudaArray"))
        return cls.__new__(cls)._start(InUse(context, handle, None, owner), Form.read(context.cuda, handle))

    def copy_from(self, array: DeviceArray | np.ndarray, origin: Sequence[int] | None = None) -> None:
        """Queue a copy of an array into all of this one; or given the ``origin`` of a part, into that part."""
        self._open()
        if isinstance(array, np.ndarray):
            array = transfer.upload(array, get_engine(self.device))
        start, extent = self._region(array, origin)
        if not array._layout.c_contiguous:
            array = elementwise.copy(array, intern(array._layout.engine, array.dtype, array.shape))
        self._copy(array, start, extent, inward=True)

    def copy_to(self, out: DeviceArray, origin: Sequence[int] | None = None) -> None:
        """Queue a copy of all of this array into ``out``; or given an ``origin``, of the part that begins there."""
        self._open()
        start, extent = self._region(out, origin)
        elementwise.check_writable(out)
        direct = out._layout.c_contiguous
        target = out if direct else elementwise.blank(intern(out._layout.engine, out.dtype, out.shape))
        self._copy(target, start, extent, inward=False)
        if not direct:
            elementwise.assign(out, target)

    def to_array(self) -> DeviceArray:
        """Return a copy as an ordinary array on the device."""
        shape = self.shape if self.channels == 1 else (*self.shape, self.channels)
        out = elementwise.blank(intern(get_engine(self.device), self.dtype, shape))
        self.copy_to(out)
        return out

    def _region(self, array: DeviceArray, origin: Any) -> tuple[Shape, Shape]:
        if device_holding(array) != self.device:
            raise DeviceError(f"the array is on {array.device}, but the CUDA array is on {self.device}; move it there")
        if array.dtype != self.dtype:
            raise DTypeError(f"the array holds {array.dtype}, but the CUDA array holds {self.dtype}; use astype")
        extent = without_channels(array.shape, self.channels)
        if origin is None:
            if extent != self.shape:
                raise ShapeError(f"the array has {extent} texels, but the CUDA array has {self.shape}; give an origin")
            return (0,) * len(extent), extent
        if not isinstance(origin, Sequence):
            raise ArgumentTypeError(f"origin must be a tuple with an index for each axis, not {origin!r}")
        start = tuple(whole_number(index, "an index of the origin") for index in origin)
        if not len(start) == len(extent) == len(self.shape) or any(
            index + length > most for index, length, most in zip(start, extent, self.shape, strict=True)
        ):
            raise ShapeError(f"{extent} texels from {start} do not lie in a CUDA array of shape {self.shape}")
        return start, extent

    def _copy(self, array: DeviceArray, start: Shape, extent: Shape, inward: bool) -> None:
        if not array.size:
            return
        texel = self.dtype.itemsize * self.channels
        (x, y, z), (width, height, depth) = self._form.xyz(start, 0), self._form.xyz(extent, 1)
        with _ordering.access(self.device.ordinal, [array._buffer]) as card:
            resource = self._in_use()
            resource.acquire(card)
            cuda = resource.context.cuda
            kinds = cuda.CUmemorytype
            ours = {
                "MemoryType": kinds.CU_MEMORYTYPE_ARRAY,
                "Array": resource.handle,
                "XInBytes": x * texel,
                "Y": y,
                "Z": z,
            }
            linear = {
                "MemoryType": kinds.CU_MEMORYTYPE_UNIFIED,
                "Device": array._address(),
                "Pitch": width * texel,
                "Height": height,
            }
            copy = cuda.CUDA_MEMCPY3D()
            copy.WidthInBytes, copy.Height, copy.Depth = width * texel, height, depth
            for side, fields in zip(("src", "dst"), (linear, ours) if inward else (ours, linear), strict=True):
                for name, value in fields.items():
                    setattr(copy, side + name, value)
            check(cuda.cuMemcpy3DAsync(copy, card.stream.handle), "copying a CUDA array")


class MipmappedArray(_Texels):
    """A ``CUmipmappedArray``: CUDA arrays that halve in size from each level to the next, rounding down.

    ``levels`` is by default as many as reach a single texel. The rest is as for ``CudaArray``. Each level starts
    uninitialized: fill it with ``level(n).copy_from``, or through a surface.
    """

    levels: int

    def __init__(
        self,
        shape: int | Sequence[int],
        dtype: DTypeLike = np.float32,
        *,
        levels: int | None = None,
        channels: int = 1,
        layered: bool = False,
        cubemap: bool = False,
        surface: bool = False,
        device: DeviceLike = None,
    ) -> None:
        form = Form.of(shape, dtype, channels, layered, cubemap, surface, False)
        most = max(form.shape[form.stacked :]).bit_length()
        self.levels = most if levels is None else whole_number(levels, "levels", 1)
        if self.levels > most:
            raise ArgumentError(f"a shape of {form.shape} has at most {most} levels, not {levels}")
        form.check_limits(device := Device(device), mipmapped=True)
        self._create(device, "cuMipmappedArrayCreate", "cuMipmappedArrayDestroy", form, self.levels)

    @classmethod
    def wrap(cls, raw: Any, device: DeviceLike = None, owner: object = None) -> Self:
        """Use a ``CUmipmappedArray`` made elsewhere. It is never destroyed here, and ``owner`` is kept alive."""
        context = _ordering.activate(Device(device).ordinal)
        cuda = context.cuda
        handle = cuda.CUmipmappedArray(raw_address(raw, "MipmappedArray"))
        form = Form.read(cuda, check(cuda.cuMipmappedArrayGetLevel(handle, 0), "finding a mipmap's first level"))
        wrapped = cls.__new__(cls)._start(InUse(context, handle, None, owner), form)
        most = max(form.shape).bit_length()
        wrapped.levels = next((n for n in range(1, most) if cuda.cuMipmappedArrayGetLevel(handle, n)[0]), most)
        return wrapped

    def level(self, index: int) -> CudaArray:
        """Return one level, of which 0 is the largest. It keeps the memory of them all alive."""
        if whole_number(index, "a level") >= self.levels:
            raise ArgumentError(f"there is no level {index}: the array has {self.levels}")
        cuda, parent = self._activated().context.cuda, self._in_use()
        handle = check(cuda.cuMipmappedArrayGetLevel(parent.handle, int(index)), f"finding level {index}")
        return CudaArray.__new__(CudaArray)._start(
            InUse(parent.context, handle, None, parent=parent), Form.read(cuda, handle)
        )
