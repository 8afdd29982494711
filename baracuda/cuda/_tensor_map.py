"""Tensor maps: what tells the tensor memory accelerator (TMA) how to copy parts of an array to and from shared memory.

The driver answers every broken rule of ``cuda.h`` with the same status, so each is checked here, by name.
"""

import ctypes
import math
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from baracuda import dtypes
from baracuda._array.core import DeviceArray
from baracuda._driver import features
from baracuda._driver.status import check
from baracuda._rounding import ceil_div, round_up
from baracuda._routines.arguments import whole_number
from baracuda.cuda import _ordering
from baracuda.cuda._backing import device_holding
from baracuda.cuda._device import Device
from baracuda.cuda._handle import choice
from baracuda.cuda._passing import InUse, Opaque, Pin
from baracuda.errors import ArgumentError, ArgumentTypeError, DTypeError, ShapeError


class _Element(NamedTuple):
    name: str  # after CU_TENSOR_MAP_DATA_TYPE_
    bits: int
    dtype: dtypes.DType  # of the arrays that hold it

    @property
    def padded(self) -> bool:
        """Whether sixteen packed values take 16 bytes of shared memory."""
        return self.name.endswith("ALIGN16B")


_SPECIAL_ELEMENTS = {
    **{name: _Element(name.upper(), 32, dtypes.FLOAT32) for name in ("float32_ftz", "tfloat32", "tfloat32_ftz")},
    **{
        name: _Element(name.upper(), int(name[3]), dtypes.UINT8)
        for name in ("16u4_align8b", "16u4_align16b", "16u6_align16b")
    },
}
_NAMED_DTYPES = (dtypes.INT32, dtypes.INT64, dtypes.FLOAT16, dtypes.BFLOAT16, dtypes.FLOAT32, dtypes.FLOAT64)
_INTERLEAVES = {None: "NONE", 16: "16B", 32: "32B"}
_SWIZZLES: dict[int | str | None, str] = {
    None: "NONE",
    **{span: f"{span}B" for span in (32, 64, 128)},
    **{name: name.upper() for name in ("128b_atom_32b", "128b_atom_32b_flip_8b", "128b_atom_64b")},
}
_PADDED_SWIZZLES = {4: ("NONE", "128B", "128B_ATOM_32B"), 6: ("NONE", "128B", "128B_ATOM_32B", "128B_ATOM_64B")}
_PROMOTIONS = {None: "NONE", 64: "L2_64B", 128: "L2_128B", 256: "L2_256B"}
_FILLS = {"zero": "NONE", "nan": "NAN_REQUEST_ZERO_FMA"}
_CORNER_BITS = {3: 16, 4: 8, 5: 5}  # by rank
_MOST_BOX, _MOST_PIXELS, _MOST_STEP = 256, 1024, 8


# The shape of what one copy moves, the swizzle, and whether the map is for im2col.
Form = tuple[tuple[int, ...], int | None, bool]


class Tensor:
    """An array as TMA sees it, with the options that both kinds of map have. Lists are in NumPy's order."""

    def __init__(
        self, array: DeviceArray, steps: Any, interleave: Any, swizzle: Any, l2_promotion: Any, fill: Any, element: Any
    ) -> None:
        if not isinstance(array, DeviceArray):
            raise ArgumentTypeError(f"a tensor map is of an array on the device, not of {type(array).__name__}")
        self.array, self.element = array, _element(array.dtype, element)
        self.interleave = choice(interleave, "interleave", _INTERLEAVES)
        self.swizzle = choice(swizzle, "swizzle", _SWIZZLES)
        self.promotion = choice(l2_promotion, "l2_promotion", _PROMOTIONS)
        self.fill = choice(fill, "fill", _FILLS)
        self.alignment = 32 if interleave == 32 or self.element.padded else 16
        self.cell_bytes = int(interleave or 0)  # an interleaved map counts cells, which are the array's last axis
        self.rank = array.ndim - bool(interleave)
        if not (3 if interleave else 1) <= self.rank <= 5:
            least = "with interleave has, apart from its cells, 3" if interleave else "has 1"
            raise ShapeError(f"a tensor map {least} to 5 dimensions (tensorRank), not {self.rank}")
        if interleave and (array.shape[-1] * array.itemsize != interleave or self.element.bits < 8):
            raise ShapeError(
                f"with interleave={interleave} the last axis is a cell of that many bytes of unpacked elements, as in "
                f"(N, C / c, H, W, c), but the shape is {array.shape}"
            )
        self.shape, self.strides = self._shape(), self._strides()
        self.steps = _sizes(
            [1] * self.rank if steps is None else steps, self.rank, _MOST_STEP, "steps (elementStrides)"
        )
        if self.steps[-1] != 1 and not interleave:  # the driver would ignore it
            raise ArgumentError("the last of steps (elementStrides) must be 1, unless there is an interleave")
        if fill == "nan" and "FLOAT" not in self.element.name:
            raise DTypeError(f'fill="nan" (oobFill) is for floats of 16 bits or more, not {element or array.dtype}')
        if interleave == 32 and swizzle != 32:
            raise ArgumentError("interleave=32 needs swizzle=32")
        if self.element.padded and self.swizzle not in _PADDED_SWIZZLES[self.element.bits]:
            raise ArgumentError(f"elements of {element!r} cannot have swizzle={swizzle!r}")

    def _shape(self) -> list[int]:
        shape, bits = list(self.array.shape[: self.rank]), self.element.bits
        if bits < 8:
            shape[-1], rest = divmod(shape[-1] * 8, bits)
            if rest or (self.element.padded and shape[-1] % 128):
                raise ShapeError(f"each row must hold a multiple of 128 packed values (globalDim), not {shape[-1]}")
        if not all(0 < length <= 1 << 32 for length in shape):
            raise ShapeError(f"a tensor map's lengths (globalDim) are from 1 to 2**32, but the shape is {tuple(shape)}")
        return shape

    def _strides(self) -> list[int]:
        array = self.array
        inner = array.itemsize
        axes = list(zip(array.shape, array.strides, strict=True))
        for length, stride in reversed(axes[self.rank - 1 :]):
            if length > 1 and stride != inner:
                raise ArgumentError(f"a tensor map's rows must be contiguous, but the strides are {array.strides}")
            inner *= length
        strides: list[int] = []
        for length, stride in reversed(axes[: self.rank - 1]):
            stride = stride if length > 1 else round_up(inner, self.alignment)  # any will do for a length of one
            if stride % self.alignment or not 0 <= stride < 1 << 40:
                raise ArgumentError(
                    f"a tensor map's strides (globalStrides) must be multiples of {self.alignment} bytes from 0 to "
                    f"2**40, apart from the last, but they are {array.strides}; pad the rows, and pass a slice"
                )
            strides.insert(0, stride)
            inner = stride * length
        return strides

    def check_row(self, length: int, what: str) -> None:
        """Check the number of elements that are copied along the last axis."""
        if self.element.padded and length != 128:
            raise ArgumentError(f"{what} must be 128 for these packed elements, not {length}")
        bits = length * (8 if self.element.padded else self.element.bits)
        if bits % 128:  # the driver asks this of a number of cells too, though the header does not
            step = 128 * length // bits
            raise ArgumentError(f"{what} must be a multiple of {step}, which is 16 bytes of elements, not {length}")
        if self.swizzle != "NONE" and not self.cell_bytes and bits // 8 > (span := int(self.swizzle.partition("B")[0])):
            raise ArgumentError(f"{what} spans {bits // 8} bytes, which is more than the swizzle's {span}")

    def form(self, moved: tuple[int, ...], im2col: bool) -> Form | None:
        """Describe copies, if they fill shared memory as an array of the same dtype would, but for a plain swizzle."""
        span = {"NONE": None, "32B": 32, "64B": 64, "128B": 128}.get(self.swizzle, 0)
        plain = not self.cell_bytes and self.element.bits >= 8 and span in (None, self.nbytes(moved[-1]))
        return (moved, span, im2col) if plain else None

    def nbytes(self, count: int) -> int:
        """Return the bytes of that many elements, or cells."""
        return count * self.cell_bytes or count * self.element.bits // 8


class TensorMap(Opaque):
    """A ``CUtensorMap``, from ``tiled`` or ``im2col``. A kernel takes it as a ``const __grid_constant__`` parameter.

    It keeps ``array`` alive and in place. Shapes here are in NumPy's order, so a kernel gives its coordinates the other
    way round. ``box_bytes`` is what one copy moves, which the kernel's barrier expects. ``raw`` is the address of the
    map on the host, and ``bytes(map)`` its content.
    """

    _nbytes = 128
    _c_type = "a CUtensorMap of 128 bytes, by value"

    box_bytes: int | None
    _content: bytes
    _form: Form | None = None  # if Python kernels can use it

    def __init__(self) -> None:
        raise ArgumentTypeError("make a TensorMap with TensorMap.tiled or TensorMap.im2col")

    @classmethod
    def tiled(
        cls,
        array: DeviceArray,
        box: int | Sequence[int],
        *,
        steps: Sequence[int] | None = None,
        interleave: int | None = None,
        swizzle: int | str | None = None,
        l2_promotion: int | None = None,
        fill: str = "zero",
        element: str | None = None,
    ) -> Self:
        """Return a map whose copies each move a tile of shape ``box``, taking every ``steps``-th element of it.

        ``interleave`` (16 or 32), ``swizzle`` (32, 64 or 128) and ``l2_promotion`` (64, 128 or 256) are in bytes.
        Elements outside the array are loaded as ``fill``: "zero" or "nan". ``element`` names a type of CUDA's that no
        dtype does, such as "tfloat32".

        With ``interleave`` the array is (N, C / c, ..., W, c), where c channels take that many bytes. ``box``,
        ``steps`` and coordinates leave out that last axis, and a copy takes one slice of c channels.
        """
        tensor = Tensor(array, steps, interleave, swizzle, l2_promotion, fill, element)
        sizes = _sizes(box, tensor.rank, _MOST_BOX, "box (boxDim)")
        if interleave and sizes[1] != 1:  # the device would ignore it
            raise ArgumentError(
                f"with interleave a copy takes one slice of channels, so box[1] must be 1, not {sizes[1]}"
            )
        tensor.check_row(sizes[-1], "the box's last axis (boxDim)")
        moved = tuple(map(ceil_div, sizes, tensor.steps))
        nbytes = tensor.nbytes(math.prod(moved))
        made = cls._encode(tensor, nbytes, "cuTensorMapEncodeTiled", lambda u32: [[u32(n) for n in sizes[::-1]]])
        made._form = tensor.form(moved, False)
        return made

    @classmethod
    def im2col(
        cls,
        array: DeviceArray,
        *,
        channels: int,
        pixels: int,
        lower: int | Sequence[int] = 0,
        upper: int | Sequence[int] = 0,
        steps: Sequence[int] | None = None,
        interleave: int | None = None,
        swizzle: int | str | None = None,
        l2_promotion: int | None = None,
        fill: str = "zero",
        element: str | None = None,
    ) -> Self:
        """Return a map of images in NWC, NHWC or NDHWC order, whose copies each move ``pixels`` by ``channels``.

        A copy walks through the positions of a filter's corner. On each spatial axis these run from ``lower`` up to the
        length plus ``upper``: with padding p and a filter of size k, that is ``lower=-p, upper=p - (k - 1)``. The rest
        is as for ``tiled``.
        """
        tensor = Tensor(array, steps, interleave, swizzle, l2_promotion, fill, element)
        if tensor.rank not in _CORNER_BITS:
            raise ShapeError(f"an im2col map has 3, 4 or 5 dimensions (tensorRank), not {tensor.rank}")
        (channels,) = _sizes(channels, 1, _MOST_BOX, "channels (channelsPerPixel)")
        (pixels,) = _sizes(pixels, 1, _MOST_PIXELS, "pixels (pixelsPerColumn)")
        tensor.check_row(channels, "channels (channelsPerPixel)")
        if interleave and channels != array.shape[-1]:
            raise ArgumentError(f"with interleave a copy takes one slice of {array.shape[-1]} channels, not {channels}")
        image = array.shape[2 if interleave else 1 : -1]
        reach = 1 << _CORNER_BITS[tensor.rank] - 1
        low, high = (
            _sizes(each if isinstance(each, Sequence) else [each] * len(image), len(image), reach - 1, what, -reach)
            for each, what in ((lower, "lower (pixelBoxLowerCorner)"), (upper, "upper (pixelBoxUpperCorner)"))
        )
        if any(length + b <= a for length, a, b in zip(image, low, high, strict=True)):
            raise ArgumentError(f"lower={lower} and upper={upper} leave no pixel of images of shape {image}")
        more = [low[::-1], high[::-1], channels, pixels]
        nbytes = tensor.nbytes(pixels if interleave else pixels * channels)
        made = cls._encode(tensor, nbytes, "cuTensorMapEncodeIm2col", lambda u32: more)
        made._form = tensor.form((pixels, channels), True)
        return made

    @classmethod
    def wrap(cls, content: Any, array: DeviceArray) -> Self:
        """Use a map of ``array`` that was encoded elsewhere: its 128 bytes, or a ``CUtensorMap`` of cuda.bindings."""
        if hasattr(content, "getPtr"):
            content = ctypes.string_at(content.getPtr(), cls._nbytes)
        if not isinstance(content, bytes | bytearray | memoryview) or len(bytes(content)) != cls._nbytes:
            raise ArgumentTypeError(f"a tensor map is {cls._nbytes} bytes, or a CUtensorMap")
        return cls._of(bytes(content), Pin(array), None)

    @classmethod
    def _encode(cls, tensor: Tensor, box_bytes: int, function: str, particular: Any) -> Self:
        device = device_holding(tensor.array)
        features.require("a tensor map", ordinal=device.ordinal, capability=(9, 0))
        if tensor.element.bits < 8 or "ATOM" in tensor.swizzle:
            feature = "a tensor map with packed elements, or with a swizzle in atoms,"
            features.require(feature, cuda=(12, 8), ordinal=device.ordinal, capability=(10, 0))
        if box_bytes > (most := device.attribute("max_shared_memory_per_multiprocessor")):
            raise ArgumentError(f"one copy would move {box_bytes} bytes, but {device} has {most} of shared memory")
        pin = Pin(tensor.array)
        if pin.address % tensor.alignment:
            raise ArgumentError(
                f"a tensor map's array (globalAddress) must begin at a multiple of {tensor.alignment} bytes, and this "
                "view does not; map the whole array, and offset the coordinates"
            )
        cuda = _ordering.activate(device.ordinal).cuda
        result = getattr(cuda, function)(
            getattr(cuda.CUtensorMapDataType, f"CU_TENSOR_MAP_DATA_TYPE_{tensor.element.name}"),
            len(tensor.shape),
            pin.address,
            [cuda.cuuint64_t(length) for length in tensor.shape[::-1]],
            [cuda.cuuint64_t(stride) for stride in tensor.strides[::-1] or [0]],  # the driver refuses a null list
            *particular(cuda.cuuint32_t),
            [cuda.cuuint32_t(step) for step in tensor.steps[::-1]],
            getattr(cuda.CUtensorMapInterleave, f"CU_TENSOR_MAP_INTERLEAVE_{tensor.interleave}"),
            getattr(cuda.CUtensorMapSwizzle, f"CU_TENSOR_MAP_SWIZZLE_{tensor.swizzle}"),
            getattr(cuda.CUtensorMapL2promotion, f"CU_TENSOR_MAP_L2_PROMOTION_{tensor.promotion}"),
            getattr(cuda.CUtensorMapFloatOOBfill, f"CU_TENSOR_MAP_FLOAT_OOB_FILL_{tensor.fill}"),
        )
        return cls._of(ctypes.string_at(check(result, "encoding a tensor map").getPtr(), cls._nbytes), pin, box_bytes)

    @classmethod
    def _of(cls, content: bytes, pin: Pin, box_bytes: int | None) -> Self:
        made = cls.__new__(cls)
        made.device, made.box_bytes, made._content = Device(pin.array.device), box_bytes, content
        room = ctypes.create_string_buffer(2 * cls._nbytes)
        address = round_up(ctypes.addressof(room), cls._nbytes)
        ctypes.memmove(address, content, cls._nbytes)
        made._resource = InUse(_ordering.activate(made.device.ordinal), address, None, room, pin=pin)
        return made

    @property
    def _array(self) -> DeviceArray:
        pin = self._in_use().pin
        assert pin is not None
        return pin.array

    def _data(self) -> bytes:
        return self._content

    def __bytes__(self) -> bytes:
        self._open()
        return self._content


def _element(dtype: dtypes.DType, name: str | None) -> _Element:
    if name is not None:
        element: _Element = choice(name, "element", _SPECIAL_ELEMENTS)
        if dtype != element.dtype:
            raise DTypeError(f"elements of {name!r} are held in an array of {element.dtype}, not {dtype}")
        return element
    if dtype.itemsize > 8:
        raise DTypeError(f"a tensor map's elements have at most 8 bytes, unlike {dtype}; view the array as float64")
    moved = dtype if dtype in _NAMED_DTYPES else np.dtype(f"u{dtype.itemsize}")  # a copy needs only the size
    return _Element(moved.name.upper(), 8 * dtype.itemsize, dtype)


def _sizes(given: Any, count: int, most: int, what: str, least: int = 1) -> list[int]:
    sizes = [whole_number(size, what, least) for size in (given if isinstance(given, Sequence) else [given])]
    if len(sizes) != count or max(sizes) > most:
        raise ArgumentError(
            f"{what} must be {count} {'integers' if count > 1 else 'integer'} from {least} to {most}, not {given!r}"
        )
    return sizes
