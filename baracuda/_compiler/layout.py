"""Where the elements of a view lie in its buffer."""

import math
from collections.abc import Sequence
from typing import Any

from baracuda.dtypes import DType
from baracuda.errors import ShapeError

Shape = tuple[int, ...]

MAX_DIMENSIONS = 64
_MAX_INTERNED = 16384


class Layout:
    """A device, dtype, shape and strides (in elements). Get one from ``intern``.

    Layouts hash by identity, which makes them cheap cache keys. The table that interns them is bounded, so
    two equal layouts may be distinct objects: that costs a cache miss, and must never change a result.
    """

    __slots__ = ("c_contiguous", "dense", "dtype", "engine", "high", "low", "nbytes", "shape", "size", "strides")

    def __init__(self, engine: Any, dtype: DType, shape: Shape, strides: Shape) -> None:
        self.engine = engine
        self.dtype = dtype
        self.shape = shape
        self.strides = strides
        self.size = math.prod(shape)
        self.nbytes = self.size * dtype.itemsize
        if len(shape) > MAX_DIMENSIONS:
            raise ShapeError(f"an array has at most {MAX_DIMENSIONS} dimensions, not {len(shape)}")
        if not 0 < self.nbytes < 1 << 63 and _too_big(shape, strides, dtype.itemsize):
            raise ShapeError(f"array is too big: shape {shape} of {dtype} is past the largest possible size")
        axes = [(stride, n) for stride, n in zip(strides, shape, strict=True) if n > 1] if self.size else []
        # The bytes that the view spans are [offset + low, offset + high).
        self.low = sum((n - 1) * stride for stride, n in axes if stride < 0) * dtype.itemsize
        self.high = (sum((n - 1) * stride for stride, n in axes if stride > 0) + bool(self.size)) * dtype.itemsize
        self.c_contiguous = _packed(axes[::-1])
        self.dense = self.c_contiguous or _packed(sorted(axes))  # contiguous in some order of the axes

    @property
    def f_contiguous(self) -> bool:
        return not self.size or _packed([(s, n) for s, n in zip(self.strides, self.shape, strict=True) if n > 1])

    def restride(self, shape: Shape, strides: Shape) -> "Layout":
        """Return the layout of another view of the same elements."""
        return intern(self.engine, self.dtype, shape, strides)

    def broadcast(self, shape: Shape) -> "Layout":
        """Return this layout stretched to ``shape``, by NumPy's rule."""
        if shape == self.shape:
            return self
        extra = len(shape) - len(self.shape)
        if extra < 0 or any(n not in (1, m) for n, m in zip(self.shape, shape[extra:], strict=True)):
            raise ShapeError(f"could not broadcast input array from shape {self.shape} into shape {shape}")
        strides = (0 if n == 1 else stride for n, stride in zip(self.shape, self.strides, strict=True))
        return self.restride(shape, (0,) * extra + tuple(strides))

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
    return max(stepped, math.prod(n or 1 for n in shape) // stepped) * itemsize >= 1 << 63


def _packed(axes: Sequence[tuple[int, int]]) -> bool:
    expected = 1
    for stride, n in axes:
        if stride != expected:
            return False
        expected *= n
    return True


_interned: dict[tuple[Any, DType, Shape, Shape | None], Layout] = {}


def intern(engine: Any, dtype: DType, shape: Shape, strides: Shape | None = None) -> Layout:
    """Return the layout with these parts. Without ``strides`` it is C-contiguous."""
    key = (engine, dtype, shape, strides)
    layout = _interned.get(key)
    if layout is None:
        if len(_interned) >= _MAX_INTERNED:
            _interned.clear()
        if strides is None:
            layout = intern(engine, dtype, shape, dense_strides(shape, range(len(shape))))
        else:
            layout = Layout(engine, dtype, shape, strides)
        _interned[key] = layout
    return layout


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


def broadcast_shapes(shapes: Sequence[Shape]) -> Shape:
    """Return the shape that all of ``shapes`` broadcast to."""
    result = [1] * max(map(len, shapes), default=0)
    for shape in shapes:
        for axis, n in enumerate(shape, len(result) - len(shape)):
            if result[axis] == 1:
                result[axis] = n
            elif n not in (1, result[axis]):
                listed = " ".join(map(str, shapes))
                raise ShapeError(f"operands could not be broadcast together with shapes {listed}")
    return tuple(result)


def may_overlap(a: Layout, a_offset: int, b: Layout, b_offset: int) -> bool:
    """Whether two views of one buffer might share a byte. False is certain; true is not."""
    a_start, b_start = a_offset + a.low, b_offset + b.low
    if a_start >= b_offset + b.high or b_start >= a_offset + a.high:
        return False
    # Interleaved views, such as two columns, keep to separate parts of some period.
    a_steps, b_steps = _byte_steps(a), _byte_steps(b)
    for period in {step for step, _ in a_steps + b_steps}:
        a_width = a.dtype.itemsize + sum(step * (n - 1) for step, n in a_steps if step % period)
        b_width = b.dtype.itemsize + sum(step * (n - 1) for step, n in b_steps if step % period)
        if a_width <= (b_start - a_start) % period <= period - b_width:
            return False
    return True


def _byte_steps(layout: Layout) -> list[tuple[int, int]]:
    pairs = zip(layout.strides, layout.shape, strict=True)
    return [(abs(stride) * layout.dtype.itemsize, n) for stride, n in pairs if stride and n > 1]
