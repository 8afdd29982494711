"""Iterating over arrays. Each element is a scalar on the device, so a loop waits only if it looks at a value."""

import math
import operator
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

import numpy as np
from numpy import iterable

from baracuda._array import primitives
from baracuda._array.advanced_indexing import parse
from baracuda._array.core import DeviceArray
from baracuda._array.elementwise import check_writable, copy
from baracuda._array.operands import common_engine
from baracuda._compiler.layout import Shape, broadcast_shapes
from baracuda._routines.arguments import as_shape
from baracuda._routines.conversion import as_array, as_arrays, asarray
from baracuda._routines.flat_access import as_values, fill_cyclically, flat_view, read_flat, write_flat
from baracuda._routines.index_arguments import in_range
from baracuda._routines.manipulation import broadcast_to, flatten, reshape
from baracuda._routines.taking import place
from baracuda.errors import ArgumentTypeError, IndexingError, translated

__all__ = ["broadcast", "flatiter", "iterable", "ndenumerate", "ndindex"]


def _coordinates(position: int, shape: Shape) -> Shape:
    """Return the index at a position in C order. The end is one past the last along the first axis."""
    later = []
    for length in shape[:0:-1]:
        position, index = divmod(position, length or 1)
        later.append(index)
    return (position, *reversed(later)) if shape else ()


def _comparison(compare: Callable[[Any, Any], Any]) -> Callable[["flatiter", Any], Any]:
    return lambda flat, other: compare(flat._elements(), other._elements() if type(other) is flatiter else other)


class flatiter:
    """``x.flat``: the elements of an array in C order, to iterate over, or to read and write as if a vector.

    Reading gives a copy. What is written is repeated or cut to fit.
    """

    __slots__ = ("_base", "_index")
    __module__ = "baracuda"

    def __init__(self, base: DeviceArray, /) -> None:
        self._base = asarray(base)
        self._index = 0

    @property
    def base(self) -> DeviceArray:
        """The array."""
        return self._base

    @property
    def index(self) -> int:
        """The flat position of the next element."""
        return self._index

    @property
    def coords(self) -> Shape:
        """The index of the next element."""
        return _coordinates(self._index, self._base.shape)

    def __len__(self) -> int:
        return self._base.size

    def __iter__(self) -> "flatiter":
        return self

    def __next__(self) -> DeviceArray:
        if self._index >= self._base.size:
            raise StopIteration
        self._index += 1
        return self._base[_coordinates(self._index - 1, self._base.shape)]

    def copy(self) -> DeviceArray:
        """Return a copy of the elements as a vector."""
        return flatten(self._base)

    def _elements(self) -> DeviceArray:
        return reshape(self._base, -1)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return self._elements().__array__(dtype, copy)

    def __getitem__(self, key: Any) -> DeviceArray:
        base, item = self._base, self._parse(key)
        if type(item) is int:
            return base[_coordinates(item, base.shape)]
        if type(item) is slice:
            if (vector := flat_view(base)) is not None:
                return copy(vector[item])
            return flatten(base) if self._is_whole(item) else read_flat(base, self._positions(item))
        if item.dtype.kind == "b":
            return self._elements()[item]
        return read_flat(base, self._positions(item))

    def __setitem__(self, key: Any, value: Any) -> None:
        base = self._base
        check_writable(base)
        item = self._parse(key)
        if type(item) is int:
            base[_coordinates(item, base.shape)] = value
            return
        values = as_values(value._elements() if type(value) is flatiter else value, base)
        if not values.size:
            return
        if type(item) is slice and self._is_whole(item):
            fill_cyclically(base, values)
        elif type(item) is slice and (vector := flat_view(base)) is not None:
            fill_cyclically(vector[item], values)
        elif type(item) is not slice and item.dtype.kind == "b":
            if item.size:
                place(base, item, values)
        elif (positions := self._positions(item)).size:
            write_flat(base, positions, values, unique=type(item) is slice)

    def __delitem__(self, key: Any) -> NoReturn:
        raise ArgumentTypeError("cannot delete the elements of a flat iterator")

    def _parse(self, key: Any) -> Any:
        """Return a position that is in range and not negative, a slice, a mask that fits, or an array of integers."""
        size = self._base.size
        if type(key) is int and -size <= key < size:
            return key % size
        basic, indices, _, _ = parse(key._elements() if type(key) is flatiter else key, (size,))
        if len(basic) > 1 or None in basic:
            raise IndexingError("a flat iterator takes one integer, slice, ellipsis, or array of integers or booleans")
        if indices:
            common_engine((self._base, indices[0].array))
            return indices[0].array
        item = basic[0] if basic else ...
        if type(item) is int:
            return item % size
        with translated():
            (item := slice(None) if item is ... else item).indices(size)
        return item

    def _is_whole(self, item: slice) -> bool:
        return range(self._base.size)[item] == range(self._base.size)

    def _positions(self, item: Any) -> DeviceArray:
        engine, size = self._base._layout.engine, self._base.size
        if type(item) is not slice:
            return in_range(item.astype(np.int64) if item.dtype.kind == "u" else item, size, "raise", engine)
        chosen = range(size)[item]
        return primitives.positions(engine, (len(chosen),)) * (chosen.step if len(chosen) > 1 else 1) + chosen.start

    __lt__ = _comparison(operator.lt)
    __le__ = _comparison(operator.le)
    __gt__ = _comparison(operator.gt)
    __ge__ = _comparison(operator.ge)
    __eq__ = _comparison(operator.eq)
    __ne__ = _comparison(operator.ne)
    __hash__ = None  # type: ignore[assignment]


class ndindex:
    """Iterates over the indices of an array of a shape, in C order. The shape is a tuple, or several arguments."""

    __module__ = "baracuda"

    def __init__(self, *shape: Any) -> None:
        self._indices = np.ndindex(as_shape(shape[0] if len(shape) == 1 else shape))

    def __iter__(self) -> "ndindex":
        return self

    def __next__(self) -> Shape:
        return next(self._indices)


class ndenumerate:
    """Iterates over the index and the value of each element of an array, in C order."""

    __module__ = "baracuda"

    def __init__(self, arr: Any) -> None:
        self.iter = flatiter(as_array(arr))

    def __iter__(self) -> "ndenumerate":
        return self

    def __next__(self) -> tuple[Shape, DeviceArray]:
        return self.iter.coords, next(self.iter)


class broadcast:
    """The ``shape`` that arrays broadcast to, and an iterator over tuples of their elements at each place in it."""

    __module__ = "baracuda"

    iters: tuple[flatiter, ...]

    def __init__(self, *arrays: Any) -> None:
        spread: list[Any] = []
        for each in arrays:
            spread += [flat.base for flat in each.iters] if isinstance(each, broadcast) else [each]
        spread = as_arrays(*spread)
        self.shape = broadcast_shapes([each.shape for each in spread])
        self.size = math.prod(self.shape)
        self.nd = self.ndim = len(self.shape)
        self.numiter = len(spread)
        self.iters = tuple(flatiter(broadcast_to(each, self.shape)) for each in spread)
        self.index = 0

    def __iter__(self) -> Iterator[tuple[DeviceArray, ...]]:
        return self

    def __next__(self) -> tuple[DeviceArray, ...]:
        if self.index >= self.size:
            raise StopIteration
        self.index += 1
        return tuple([next(flat) for flat in self.iters])

    def reset(self) -> None:
        """Go back to the first place."""
        self.index = 0
        for flat in self.iters:
            flat._index = 0
