"""Where the elements of a view lie in its buffer."""

import math
from collections.abc import Sequence
from typing import Any

from baracuda._compiler.by_size import new_layouts, remember
from baracuda.dtypes import DType
from baracuda.errors import ShapeError

Shape = tuple[int, ...]

MAX_DIMENSIONS = 64
_MAX_BYTES = 1 << 63
_new = object.__new__


class TooBigError(ShapeError, MemoryError):
    """No address space could hold the array. Which class NumPy raises depends on what it tries to make first."""


class Layout:
    """A device, dtype, shape and strides (in elements). Get one from ``intern``.

    Layouts hash by identity, which makes them cheap cache keys. The table that interns them is bounded, so
    two equal layouts may be distinct objects: that costs a cache miss, and must never change a result.
    """

    __slots__ = (
        *("engine", "dtype", "shape", "strides", "size", "nbytes"),
        *("low", "high", "c_contiguous", "dense", "down", "along"),
    )

    engine: Any
    dtype: DType
    shape: Shape
    strides: Shape
    size: int
    nbytes: int
    low: int  # the bytes that the view spans are [offset + low, offset + high)
    high: int
    c_contiguous: bool
    dense: bool  # in some order of the axes
    down: int  # the strides of the last two axes as broadcasting sees them: 0 if the axis is missing or has length one
    along: int

    def __init__(self, engine: Any, dtype: DType, shape: Shape, strides: Shape) -> None:
        self.engine, self.dtype, self.shape, self.strides = engine, dtype, shape, strides
        size = high = 1
        low = 0
        packed = True
        axis = len(shape)
        if axis > MAX_DIMENSIONS:
            raise ShapeError(f"an array has at most {MAX_DIMENSIONS} dimensions, not {axis}")
        while axis:
            axis -= 1
            n = shape[axis]
            if n != 1:
                stride = strides[axis]
                if stride != size:
                    packed = False
                if stride < 0:
                    low += (n - 1) * stride
                else:
                    high += (n - 1) * stride
                size *= n
        itemsize = dtype.itemsize
        self.size = size
        self.nbytes = nbytes = size * itemsize
        if not 0 < nbytes < _MAX_BYTES:
            if _too_big(shape, strides, itemsize):
                raise TooBigError(f"array is too big: shape {shape} of {dtype} is past the largest possible size")
            if not size:
                low, high, packed = 0, 0, True
        self.low = low * itemsize
        self.high = high * itemsize
        self.c_contiguous = packed
        self.dense = packed or (high == size and _packed(sorted(self._steps())))
        self.down = strides[-2] if len(shape) > 1 and shape[-2] != 1 else 0
        self.along = strides[-1] if shape and shape[-1] != 1 else 0

    def _steps(self) -> list[tuple[int, int]]:
        return [(stride, n) for stride, n in zip(self.strides, self.shape, strict=True) if n > 1]

    @property
    def f_contiguous(self) -> bool:
        return not self.size or _packed(self._steps())

    def restride(self, shape: Shape, strides: Shape) -> "Layout":
        """Return the layout of another view of the same elements."""
        return intern(self.engine, self.dtype, shape, strides)

    def broadcast(self, shape: Shape) -> "Layout":
        """Return this layout stretched to ``shape``, by NumPy's rule."""
        if shape == self.shape:
            return self
        if not self.shape:
            return intern(self.engine, self.dtype, shape, (0,) * len(shape))
        axis = len(shape) - len(self.shape)
        strides = [0] * axis
        for n, stride in zip(self.shape, self.strides):  # noqa: B905
            if axis < 0 or (n != 1 and n != shape[axis]):
                raise ShapeError(f"could not broadcast input array from shape {self.shape} into shape {shape}")
            strides.append(0 if n == 1 else stride)
            axis += 1
        return intern(self.engine, self.dtype, shape, tuple(strides))

    def equals(self, other: "Layout") -> bool:
        """Whether it is this layout of one device, perhaps made again after it was forgotten."""
        return self.strides == other.strides and self.shape == other.shape and self.dtype is other.dtype

    def same_elements(self, other: "Layout") -> bool:
        """Whether both put every index at the same bytes, given the same offset."""
        return self is other or (
            self.shape == other.shape
            and self.dtype.itemsize == other.dtype.itemsize
            and all(n == 1 or s == t for n, s, t in zip(self.shape, self.strides, other.strides, strict=True))
        )

    @property
    def distinct(self) -> int:
        """The number of elements, not counting the repeats that broadcasting makes."""
        return math.prod(n for n, stride in zip(self.shape, self.strides, strict=True) if stride)

    def __repr__(self) -> str:
        return f"Layout({self.dtype}, {self.shape}, {self.strides})"


def _too_big(shape: Shape, strides: Shape, itemsize: int) -> bool:
    """Broadcast axes count apart from the others, since a gather's source has one for each axis of its loop."""
    stepped = math.prod(n or 1 for n, stride in zip(shape, strides, strict=True) if stride)
    return max(stepped, math.prod(n or 1 for n in shape) // stepped) * itemsize >= _MAX_BYTES


def _packed(axes: Sequence[tuple[int, int]]) -> bool:
    expected = 1
    for stride, n in axes:
        if stride != expected:
            return False
        expected *= n
    return True


_interned: dict[tuple[int, DType, Shape, Shape], Layout] = {}


def intern(engine: Any, dtype: DType, shape: Shape, strides: Shape | None = None) -> Layout:
    """Return the layout with these parts. Without ``strides`` it is C-contiguous."""
    if strides is None:
        rank = len(shape)
        strides = (1,) if rank == 1 else (shape[1] or 1, 1) if rank == 2 else dense_strides(shape, range(rank))
    key = (id(engine), dtype, shape, strides)  # with no container in it, the garbage collector need not visit it
    layout = _interned.get(key)
    if layout is not None:
        return layout
    # Vectors and matrices that run forwards are made here, in half the time.
    layout = _new(Layout)
    itemsize = dtype.itemsize
    if len(shape) == 1:
        (size,), (along,) = shape, strides
        if size == 1:
            along = 0
        down = 0
        last = (size - 1) * along
        layout.c_contiguous = layout.dense = along == 1 or size == 1
    elif len(shape) == 2:
        (rows, columns), (down, along) = shape, strides
        if rows == 1:
            down = 0
        if columns == 1:
            along = 0
        size = rows * columns
        last = (rows - 1) * down + (columns - 1) * along
        layout.c_contiguous = packed = (down == columns or rows == 1) and (along == 1 or columns == 1)
        layout.dense = packed or (down == 1 and along == rows)
    else:
        size = 0
    layout.nbytes = nbytes = size * itemsize
    if 0 < nbytes < _MAX_BYTES and down >= 0 and along >= 0:
        layout.engine = engine
        layout.dtype = dtype
        layout.shape = shape
        layout.strides = strides
        layout.size = size
        layout.low = 0
        layout.high = (last + 1) * itemsize
        layout.down = down
        layout.along = along
    else:
        layout = Layout(engine, dtype, shape, strides)
    new_layouts.append(key)
    return remember(_interned, key, layout)


def dense_like(engine: Any, dtype: DType, shape: Shape, layouts: Sequence[Layout]) -> Layout:
    """Return the dense layout whose axes lie in the ``memory_order`` of these, which broadcast to the shape."""
    if len(shape) < 2:
        return intern(engine, dtype, shape)
    if len(shape) > 2:
        order = memory_order(shape, [each.broadcast(shape) for each in layouts])
        return intern(engine, dtype, shape, dense_strides(shape, order))
    by_columns = False
    for each in layouts:
        if each.down and each.along:
            by_columns = abs(each.down) < abs(each.along)
            if not by_columns:
                break
    return intern(engine, dtype, shape, (1, shape[0] or 1) if by_columns else (shape[1] or 1, 1))


def dense_strides(shape: Shape, order: Sequence[int]) -> Shape:
    """Return gapless strides for ``shape``, whose axes vary from slowest to fastest in ``order``."""
    strides = [0] * len(shape)
    step = 1
    for axis in reversed(order):
        strides[axis] = step
        step *= shape[axis] or 1
    return tuple(strides)


def memory_order(shape: Shape, layouts: Sequence[Layout]) -> list[int]:
    """Return the axes from slowest to fastest as NumPy's order "K" has them, for operands of this ``shape``.

    An axis moves inside another only if every operand that steps along both agrees; C order wins conflicts.
    """
    order: list[int] = []
    for axis in reversed(range(len(shape))):
        place = 0
        for position, other in enumerate(order):
            if shape[axis] == 1 or shape[other] == 1:
                continue
            pairs = [(abs(each.strides[axis]), abs(each.strides[other])) for each in layouts]
            votes = [mine < theirs for mine, theirs in pairs if mine and theirs]
            if votes and not all(votes):
                break
            if votes:
                place = position + 1
        order.insert(place, axis)
    return order


def broadcast_pair(a: Shape, b: Shape) -> Shape | None:
    """Return the shape that a matrix and a matrix or vector broadcast to. For any other two, return None."""
    if len(a) < len(b):
        a, b = b, a
    if len(a) != 2 or not b:
        return None
    m, n = a
    p, q = b if len(b) == 2 else (1, b[0])
    if (m == p or m == 1 or p == 1) and (n == q or n == 1 or q == 1):
        return p if m == 1 else m, q if n == 1 else n
    return None


def broadcast_shapes(shapes: Sequence[Shape]) -> Shape:
    """Return the shape that all of ``shapes`` broadcast to."""
    found: Shape = ()
    for shape in shapes:
        if shape and shape != found:
            if found:
                break
            found = shape
    else:
        return tuple(found)
    result = [1] * max(map(len, shapes))
    for shape in shapes:
        for axis, n in enumerate(shape, len(result) - len(shape)):
            if result[axis] == 1:
                result[axis] = n
            elif n not in (1, result[axis]):
                listed = " ".join(map(str, shapes))
                raise ShapeError(f"operands could not be broadcast together with shapes {listed}")
    return tuple(result)


def overlaps_itself(layout: Layout) -> bool:
    """Whether two indices might name one element. False is certain, and holds for any slice of a dense array."""
    span = 1
    for stride, n in sorted((abs(stride), n) for stride, n in zip(layout.strides, layout.shape, strict=True) if n > 1):
        if stride < span:
            return True
        span += stride * (n - 1)
    return False


def may_overlap(a: Layout, a_offset: int, b: Layout, b_offset: int) -> bool:
    """Whether two views of one buffer might share a byte. False is certain; true is not."""
    a_start, b_start = a_offset + a.low, b_offset + b.low
    if a_start >= b_offset + b.high or b_start >= a_offset + a.high:
        return False
    # Interleaved views, such as two columns, keep to separate parts of some period.
    for each in a, b:
        for stride in each.strides:
            period = abs(stride) * each.dtype.itemsize
            if period > a.dtype.itemsize:
                distance = (b_start - a_start) % period
                if _width(a, period) <= distance <= period - _width(b, period):
                    return False
    return True


def _width(layout: Layout, period: int) -> int:
    """Return the bytes of each period that a view keeps within."""
    width = itemsize = layout.dtype.itemsize
    axis = 0
    for stride in layout.strides:
        if stride * itemsize % period:
            width += abs(stride) * itemsize * (layout.shape[axis] - 1)
        axis += 1  # noqa: SIM113
    return width
