"""Moving entries to other places: transposing, reshaping, resizing and broadcasting."""

import functools
import math
import operator
from typing import Any

from baracuda._compiler.layout import Shape
from baracuda._routines.arguments import as_axes, as_ints, as_order
from baracuda._routines.manipulation import broadcast_to
from baracuda._routines.searching import pick
from baracuda.errors import ArgumentTypeError, ShapeError
from baracuda.sparse._arguments import as_blocksize, as_sparse_shape
from baracuda.sparse._conversion import Conversions, from_entries
from baracuda.sparse._coordinates import Coords, filled, index_dtype, numbers, raveled, typed, unraveled
from baracuda.sparse._pattern import Pattern
from baracuda.sparse._storage import FORMATS


def _shape_argument(arguments: tuple[Any, ...]) -> Shape:
    if not arguments:
        raise ArgumentTypeError("a shape is required")
    return as_ints(arguments[0] if len(arguments) == 1 else arguments)


def _completed(wanted: Shape, old: Shape) -> Shape:
    size, known = math.prod(old), math.prod(n for n in wanted if n >= 0)
    unknown = sum(n < 0 for n in wanted)
    if unknown > 1:
        raise ShapeError(f"can only specify one unknown dimension, not {wanted}")
    if (not known or size % known) if unknown else known != size:
        raise ShapeError(f"cannot reshape array of size {size} into shape {wanted}")
    return as_sparse_shape([size // known if n < 0 else n for n in wanted], "coo")


def _relaid(coords: Coords, old: Shape, new: Shape) -> Coords:
    """Return the places that have the same positions in C order."""
    dtype = index_dtype(max(new), coords[0].dtype)
    if [n for n in old if n != 1] != [n for n in new if n != 1]:
        return unraveled(raveled(coords, old), new, dtype)
    long = (each for each, n in zip(coords, old, strict=True) if n != 1)
    return tuple(filled(coords[0], coords[0].shape) if n == 1 else next(long) for n in new)


class Shapes(Conversions):
    @property
    def T(self) -> Any:
        """The array with its axes reversed. See ``transpose``."""
        return self.transpose()

    def transpose(self, axes: Any = None, copy: bool = False) -> Any:
        """Return the array with its axes reversed, or in the order given. CSR gives CSC over the same arrays."""
        same = tuple(range(self.ndim))
        order = same[::-1] if axes is None else as_axes(axes, self.ndim)
        if len(order) != self.ndim:
            raise ShapeError(f"axes {order} don't match the {self.ndim} dimensions of the array")
        source = self.copy() if copy else self
        if order == same:
            return source
        shape, pattern = tuple([self._shape[axis] for axis in order]), source._pattern()
        if self.format in ("csr", "csc"):
            twin = object.__new__(FORMATS["csc" if self.format == "csr" else "csr"])
            return twin._hold(source._data, source._structure, shape)
        if self.format == "bsr":
            plan = pattern.transposed()
            return self._of(pick(self._stored().transpose(0, 2, 1), plan.order), plan.pattern, shape)
        turned = functools.partial(Pattern, [pattern.coords[axis] for axis in order], shape)
        return self._of(source._stored(), pattern.remember("T", turned) if self.ndim == 2 else turned(), shape)

    def reshape(self, *shape: Any, order: Any = "C", copy: bool = False) -> Any:
        """Return the same elements in another shape, which is a COO array unless the shape is the same."""
        new = _completed(_shape_argument(shape), self._shape)
        way = 1 if as_order(order, "C", "CF") == "C" else -1
        if new == self._shape:
            return self.copy() if copy else self
        coo = self.tocoo(copy)
        pattern = coo._pattern()
        coords = _relaid(pattern.coords[::way], self._shape[::way], new[::way])[::way]
        return from_entries(coo._stored(), coords, new, **(pattern.order_kept() if way == 1 else {}))

    def resize(self, *shape: Any) -> None:
        """Change the shape in place, dropping the entries that fall outside it."""
        new = as_sparse_shape(_shape_argument(shape), self.format)
        blocksize = as_blocksize(self._stored().shape[1:], new) if self.format == "bsr" else None
        coo = self._as("coo")
        if len(new) == self.ndim:
            resized = coo._cropped(new)
        elif self.format == "csr":  # a vector counts as one row
            resized = coo.reshape((1, *self._shape)[-2:])._cropped((1, *new)[-2:]).reshape(new)
        else:
            resized = coo.reshape(-1)._cropped((math.prod(new),)).reshape(new)
        self._become(self._owning(resized._blocked(blocksize) if blocksize else resized._as(self.format)))

    def _cropped(self, shape: Shape) -> Any:
        """Return a COO array with other lengths."""
        pattern, values = self._pattern(), self._stored()
        inside = [each < n for each, n, old in zip(pattern.coords, shape, self._shape, strict=True) if n < old]
        if inside:
            plan = pattern.kept(functools.reduce(operator.and_, inside))
            pattern, values = plan.pattern, plan.apply(values)
        return from_entries(values, pattern.coords, shape, **pattern.order_kept())

    def _broadcast(self, shape: Shape) -> Any:
        """Return a COO array in which each entry is repeated along the axes that grow."""
        coo = self._as("coo").reshape((1,) * (len(shape) - self.ndim) + self._shape)
        grown = [axis for axis, n in enumerate(shape) if n != coo.shape[axis]]
        if not grown:
            return coo
        coords, values = coo._entries()
        lengths = tuple(shape[axis] for axis in grown)
        copies, dtype = math.prod(lengths), index_dtype(max(shape), coords[0].dtype)
        each_copy = numbers(values, values.size * copies).reshape(values.size, copies) % max(copies, 1)
        added = dict(zip(grown, unraveled(each_copy.reshape(-1), lengths, dtype), strict=True))

        def repeated(vector: Any) -> Any:
            return broadcast_to(vector[:, None], (values.size, copies)).flatten()

        places = [added[axis] if axis in added else typed(repeated(each), dtype) for axis, each in enumerate(coords)]
        return from_entries(repeated(values), tuple(places), shape)
