"""What the filters share: the sizes of windows, borders, and windows that differ from image to image."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from baracuda._array import primitives
from baracuda._array.core import DeviceArray
from baracuda._array.elementwise import blank
from baracuda._compiler.layout import intern
from baracuda._routines.arguments import as_ints
from baracuda._routines.conversion import on_host
from baracuda._routines.searching import pick
from baracuda.dtypes import INT64, DType
from baracuda.errors import ArgumentError, ArgumentTypeError, ShapeError
from baracuda.image._layout import Border, Form, as_border
from baracuda.image._parameters import Numbers, as_numbers, as_one_fill, on_device

Size = tuple[int, int]
Key = TypeVar("Key", bound=Hashable)

MOST_TAPS = (1 << 16) - 1  # along one axis
WIDEST_WINDOW = 1023  # of one whose every tap is visited


class Frame(NamedTuple):
    """How a filter sees a batch: in the order of the result's memory, with something beyond its edges."""

    planar: bool
    border: Border
    fill: float

    @property
    def axes(self) -> Size:
        return (2, 3) if self.planar else (1, 2)

    def stored(self, batch: Any) -> Any:
        """View (N, H, W, C) in this order, since the results of ``ndimage`` are C-contiguous."""
        return batch.transpose(0, 3, 1, 2) if self.planar else batch

    def as_batch(self, stored: DeviceArray) -> DeviceArray:
        return stored.transpose(0, 2, 3, 1) if self.planar else stored


def as_frame(batch: DeviceArray, form: Form, border: Any, fill: Any) -> Frame:
    """The constant is a pixel, so it is rounded to the image's dtype."""
    return Frame(form.planar, as_border(border), as_one_fill(fill, batch.dtype, batch.shape[3]).item())


def of_images(values: Any, which: Any) -> Any:
    """Select, as ``grouped`` asks, from what is one for all images or one for each."""
    return values if len(values) == 1 or isinstance(which, slice) else values[which]


def as_pairs(numbers: Numbers, batch: DeviceArray, name: str) -> Numbers:
    """Return as (N or 1, 2) a number, a (vertical, horizontal) pair, or either for each image."""
    shape = (1, 1, *numbers.shape)[-max(2, numbers.ndim) :]
    if len(shape) > 2 or shape[0] not in (1, len(batch)) or shape[1] not in (1, 2):
        raise ShapeError(
            f"{name} must be a number, a (vertical, horizontal) pair, or for each image have shape ({len(batch)}, 1) "
            f"or ({len(batch)}, 2), not {numbers.shape}"
        )
    pairs = numbers.reshape(shape)
    if isinstance(pairs, np.ndarray):
        return np.broadcast_to(pairs, (shape[0], 2))
    return pairs._view(pairs._layout.broadcast((shape[0], 2)))


def as_sizes(value: Any, batch: DeviceArray, name: str, odd: bool = False, most: int = MOST_TAPS) -> list[Size]:
    """Return one (height, width), or one for each image."""
    numbers = on_host(value)
    if numbers.dtype.kind not in "iu":
        raise ArgumentTypeError(f"{name} must be in whole pixels, not {value!r}")
    if ((numbers < 1) | (numbers > most) | (odd & (numbers % 2 == 0))).any():
        raise ArgumentError(f"{name} must be {'odd and ' * odd}from 1 to {most}, not {value!r}")
    return [(height, width) for height, width in as_pairs(numbers, batch, name).tolist()]


def as_anchor(anchor: Any, size: Size) -> Size:
    """Return the (row, column) of a window that lies on the pixel. None or -1 is the middle."""
    places = (-1, -1) if anchor is None else as_ints(anchor)
    if len(places) != 2 or not all(-1 <= place < side for place, side in zip(places, size, strict=True)):
        raise ArgumentError(f"anchor must be a (row, column) within a window of {size}, not {anchor!r}")
    row, column = (side // 2 if place < 0 else place for place, side in zip(places, size, strict=True))
    return row, column


def origins_of(anchor: Any, size: Size) -> Size:
    """Return an anchor as ``ndimage`` takes it."""
    row, column = as_anchor(anchor, size)
    return row - size[0] // 2, column - size[1] // 2


def as_kernels(kernel: Any, batch: DeviceArray, name: str, ndim: int = 2) -> Sequence[Numbers] | Numbers:
    """Return as (N or 1, ...) one array of ``ndim`` axes, or one for each image. Of several sizes, they stay a list."""
    listed = isinstance(kernel, list | tuple) and all(np.ndim(each) == ndim for each in kernel)
    kernels: Any
    if listed and len({np.shape(each) for each in kernel}) > 1:
        kernels = [as_numbers(each, name) for each in kernel]
        shapes = [each.shape for each in kernels]
    else:
        kernels = as_numbers(kernel, name)
        kernels = kernels[None] if kernels.ndim == ndim else kernels
        shapes = [kernels.shape[1:]]
    if any(len(shape) != ndim or 0 in shape for shape in shapes) or len(kernels) not in (1, len(batch)):
        given = f"{len(kernels)} arrays" if isinstance(kernels, list) else f"shape {np.shape(kernel)}"
        raise ShapeError(f"{name} must be a {ndim}-D array that is not empty, or {len(batch)} of them, not {given}")
    return kernels


def grouped(
    batch: DeviceArray,
    frame: Frame,
    keys: Sequence[Key],
    run: Callable[[DeviceArray, Key, Any], DeviceArray],
    dtype: DType | None = None,
) -> DeviceArray:
    """Return ``run(images, key, which)`` of the images that have each key, which is one for all or one for each.

    ``run`` takes and returns the frame's order. ``which`` selects those images along the first axis of an array.
    """
    stored = frame.stored(batch)
    groups: dict[Key, list[int]] = {}
    for number, key in enumerate(keys):
        groups.setdefault(key, []).append(number)
    if len(groups) == 1:
        return frame.as_batch(run(stored, keys[0], slice(None)))
    layout = intern(batch._layout.engine, batch.dtype if dtype is None else dtype, stored.shape)
    result = blank(layout)
    for key, members in groups.items():
        index = on_device(np.array(members), batch, INT64)
        part = run(stored[members[0] : members[0] + 1] if len(members) == 1 else pick(stored, index), key, members)
        target = layout.restride((*part.shape, len(batch)), (0, *layout.strides[1:], layout.strides[0]))
        primitives.scatter(result._view(target), (index.reshape(-1, 1, 1, 1),), part, unique=True)
    return frame.as_batch(result)
