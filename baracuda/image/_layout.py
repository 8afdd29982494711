"""What every image function shares: the forms that an image takes, its dtypes, rounding, and the names of borders."""

import enum
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np

from baracuda._array.core import DeviceArray
from baracuda._compiler.layout import Layout, Shape, dense_strides, intern
from baracuda._routines import ufuncs as u
from baracuda._routines.arguments import as_choice, as_ints
from baracuda._routines.conversion import as_array, cast, where_it_is
from baracuda._routines.searching import where
from baracuda.dtypes import FLOAT16, FLOAT32, FLOAT64, UINT8, DType, kind
from baracuda.errors import ArgumentError, ArgumentTypeError, DTypeError, ShapeError

DTYPES = (UINT8, np.dtype(np.uint16), np.dtype(np.int16), FLOAT16, FLOAT32, FLOAT64)
# So that a position, a few times over, fits in 32 bits.
MAX_SIDE = 1 << 28


class Border(NamedTuple):
    """What lies outside an image, by our name (which is OpenCV's) and by those of ``np.pad`` and ``scipy.ndimage``."""

    name: str
    numpy: str
    scipy: str


CONSTANT = Border("constant", "constant", "constant")  # kkk|abcd|kkk
REPLICATE = Border("replicate", "edge", "nearest")  # aaa|abcd|ddd
REFLECT = Border("reflect", "symmetric", "reflect")  # cba|abcd|dcb
REFLECT101 = Border("reflect101", "reflect", "mirror")  # dcb|abcd|cba
WRAP = Border("wrap", "wrap", "grid-wrap")  # bcd|abcd|abc

# "reflect" is the one name that the peers disagree on. Here it repeats the edge, as in OpenCV, CV-CUDA and SciPy.
# What NumPy and PyTorch call "reflect" is "reflect101", which is also the default of OpenCV's filters.
BORDERS = {
    "constant": CONSTANT,
    **dict.fromkeys(("replicate", "edge", "nearest"), REPLICATE),
    **dict.fromkeys(("reflect", "symmetric"), REFLECT),
    **dict.fromkeys(("reflect101", "reflect_101", "mirror"), REFLECT101),
    "wrap": WRAP,
}


def as_option(value: Any, name: str, choices: Collection[str]) -> str:
    """Return one of ``choices``, given it in any case, or as a member of another library's enum."""
    if isinstance(value, enum.Enum):
        value = value.name
    return as_choice(value.lower() if isinstance(value, str) else value, name, choices)


def as_border(border: Any) -> Border:
    return BORDERS[as_option(border, "border", BORDERS)]


def is_planar(layout: Any) -> bool:
    """Check a ``layout=`` argument, and return whether channels come before rows."""
    return as_option(layout, "layout", ("hwc", "chw", "nhwc", "nchw")).endswith("chw")


def as_size(size: Any, name: str = "size") -> tuple[int, int]:
    """Return a positive ``(height, width)``, given that or one number for both."""
    try:
        sides = as_ints(size)
    except ArgumentTypeError:
        raise ArgumentTypeError(f"{name} must be (height, width) in whole pixels, not {size!r}") from None
    if len(sides) not in (1, 2) or min(sides) < 1 or max(sides) > MAX_SIDE:
        raise ArgumentError(f"{name} must be (height, width), each from 1 to {MAX_SIDE}, not {size!r}")
    return sides[0], sides[-1]


class Form(NamedTuple):
    """How the caller gave an image: with how many axes, and whether as (..., C, H, W)."""

    ndim: int
    planar: bool

    def dense(self, engine: Any, dtype: DType, shape: Shape) -> Layout:
        """Return the layout of a new (N, H, W, C) batch that ``restore`` turns into a C-contiguous array."""
        return intern(engine, dtype, shape, dense_strides(shape, (0, 3, 1, 2)) if self.planar else None)

    def shortest(self) -> "Form":
        """Return the form of a result with new channels: one grey image is (H, W), or if planar (1, H, W)."""
        return self if self.ndim == 4 or self.planar else Form(2, False)

    def restore(self, batch: DeviceArray) -> DeviceArray:
        """View an (N, H, W, C) result in this form. An (H, W) image gains an axis if it now has several channels."""
        layout = batch._layout
        axes: Shape = (0, 3, 1, 2) if self.planar else (0, 1, 2, 3)
        if self.ndim < 4:
            axes = (1, 2) if self.ndim == 2 and layout.shape[3] == 1 else axes[1:]
        elif not self.planar:
            return batch
        shape, strides = layout.shape, layout.strides
        return batch._view(layout.restride(tuple([shape[i] for i in axes]), tuple([strides[i] for i in axes])))


def batch_layout(given: Layout, planar: bool, name: str = "image") -> Layout:
    """Return the layout of the same pixels as (N, H, W, C)."""
    shape, strides = given.shape, given.strides
    if not 2 <= len(shape) <= 4:
        forms = "(C, H, W) or (N, C, H, W)" if planar else "(H, W, C) or (N, H, W, C)"
        raise ShapeError(f"{name} must have shape (H, W), {forms}, not {shape}")
    if len(shape) == 2:
        shape, strides = (*shape, 1), (*strides, 1)
    elif planar:
        shape, strides = (*shape[:-3], *shape[-2:], shape[-3]), (*strides[:-3], *strides[-2:], strides[-3])
    if len(shape) == 3:
        shape, strides = (1, *shape), (given.size, *strides)
    if 0 in shape[1:] or max(shape[1:]) > MAX_SIDE:
        raise ShapeError(f"{name} must have from 1 to {MAX_SIDE} rows, columns and channels, not shape {given.shape}")
    return given.restride(shape, strides)


def check_dtype(dtype: DType, dtypes: Collection[DType] | None = DTYPES, name: str = "image") -> None:
    if dtypes is not None and dtype not in dtypes:
        raise DTypeError(f"{name} must be one of {', '.join(map(str, dtypes))}, not {dtype}. Convert it with astype")


def is_list(images: Any) -> bool:
    """Whether this is a sequence of images, and not one image spelled as nested lists of numbers or of rows."""
    if not isinstance(images, list | tuple):
        return False
    return not images or len(getattr(images[0], "shape", ())) > 1 or hasattr(images[0], "getbands")


def check_list(images: Sequence[Any]) -> None:
    """Check what every function asks of a list of arrays."""
    if not images:
        raise ShapeError("the list of images is empty, so the result's dtype and channels are unknown")
    for place, each in enumerate(images):
        if each.ndim not in (2, 3):
            raise ShapeError(f"each image of a list must have two or three axes, not shape {each.shape}")
        if each.dtype != images[0].dtype:
            raise DTypeError(
                f"image 0 is {images[0].dtype}, but image {place} is {each.dtype}. Convert one with astype"
            )


def stacked(images: Any, layout: Any) -> Any:
    """Return a list of images as a batch, where it is, and anything else unchanged.

    ``asarray`` would make (N, H, W) of grey ones, which reads as one image with W channels.
    """
    if not is_list(images):
        return images
    arrays = [where_it_is(each) for each in images]
    check_list(arrays)
    if len(shapes := dict.fromkeys(each.shape for each in arrays)) > 1:
        first, other, *_ = shapes
        raise ShapeError(f"the images differ in shape, as {first} and {other}, so use resize or pad_and_stack first")
    batch = where_it_is(arrays)
    return batch if batch.ndim == 4 else batch[:, None] if is_planar(layout) else batch[..., None]


def as_batch(
    image: Any, layout: Any = "hwc", name: str = "image", dtypes: Collection[DType] | None = DTYPES
) -> tuple[DeviceArray, Form]:
    """Return a view of an image, a batch or a list as (N, H, W, C), with any strides, and the form that it came in.

    N may be zero, and the other axes may not. With ``dtypes=None``, every dtype is taken.
    """
    planar = is_planar(layout)
    array = as_array(stacked(image, layout))
    given = array._layout
    viewed = batch_layout(given, planar, name)
    check_dtype(given.dtype, dtypes, name)
    return array if viewed is given else array._view(viewed), Form(len(given.shape), planar)


def compute_dtype(dtype: DType) -> DType:
    """Return the dtype in which pixels of this one are weighed and added."""
    return FLOAT64 if dtype == FLOAT64 or (kind(dtype) in "iu" and dtype.itemsize > 2) else FLOAT32


def saturate(values: DeviceArray, dtype: DType) -> DeviceArray:
    """Convert to ``dtype``. For integers: round to nearest (ties to even), clamp to the range, and make NaN zero."""
    if values.dtype == dtype:
        return values
    if kind(dtype) not in "iu" or np.can_cast(values.dtype, dtype):
        return cast(values, dtype)
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    if kind(values.dtype) == "f":
        wide = cast(values, FLOAT64 if values.dtype == FLOAT64 else compute_dtype(dtype), copy=False)
        values = u.rint(where(u.isnan(wide), 0, wide) if low else wide)  # fmax makes a NaN the lowest value
        high = min(high, int(np.nextafter(float(high + 1), 0)))  # float64 cannot hold the greatest 64-bit integers
    else:
        low, high = max(low, np.iinfo(values.dtype).min), min(high, np.iinfo(values.dtype).max)
    return cast(u.fmin(u.fmax(values, low), high), dtype)


def saturate_on_host(values: np.ndarray, dtype: DType) -> np.ndarray:
    """As ``saturate``, where the integers that floats become have at most 32 bits."""
    if values.dtype != dtype and kind(dtype) in "iu" and not np.can_cast(values.dtype, dtype):
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        if kind(values.dtype) == "f":
            values = np.rint(np.nan_to_num(values.astype(np.promote_types(values.dtype, compute_dtype(dtype)))))
        values = np.clip(values, low, high)
    with np.errstate(over="ignore"):
        return values.astype(dtype, copy=False)
