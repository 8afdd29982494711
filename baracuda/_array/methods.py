"""The methods of ``ndarray``. Most pass to the function of the same name, which has the documentation."""

import enum
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from baracuda._array import late
from baracuda._array.containers import delegate
from baracuda.dtypes import FACTS
from baracuda.errors import ArgumentError, ArgumentTypeError, LaunchError, OutOfMemoryError, translate

if TYPE_CHECKING:
    from baracuda._array.core import DeviceArray
    from baracuda._routines.iteration import flatiter


class _Default(enum.Enum):
    NO_VALUE = enum.auto()

    def __repr__(self) -> str:
        return "<no value>"


NO_VALUE: Any = _Default.NO_VALUE  # the default of an argument for which None has a meaning
_SPELLINGS = frozenset((type, str, *map(type, FACTS)))  # the kinds of dtype argument that can key a cache


def defers(other: Any, reflected: bool = False) -> bool:
    """Whether an operator should give way to its other operand. With ``reflected``, that one has had its turn."""
    cls = type(other)
    if getattr(cls, "__array_ufunc__", True) is None:
        return True
    if not hasattr(other, "__array__"):
        return isinstance(other, str | bytes) or not isinstance(other, Sequence | int | float | complex)
    # A priority is the older way to ask. An array that can be imported, such as PyTorch's, would not know ours.
    asks = not hasattr(cls, "__array_ufunc__") and getattr(other, "__array_priority__", 0) > 0
    return asks and not reflected and not hasattr(cls, "__dlpack__")


class ArrayMethods:
    __slots__ = ()

    # Indexing and iteration

    def __getitem__(self: Any, key: Any) -> "DeviceArray":
        return late.indexing.getitem(self, key)

    def __setitem__(self: Any, key: Any, value: Any) -> None:
        late.indexing.setitem(self, key, value)

    def __delitem__(self, key: Any) -> NoReturn:
        raise ArgumentError("cannot delete array elements")

    def __iter__(self: Any) -> "Iterator[DeviceArray]":
        if not self.shape:
            raise ArgumentTypeError("iteration over a 0-d array")
        return map(self.__getitem__, range(self.shape[0]))

    def __contains__(self: Any, value: Any) -> bool:
        equal = self == value
        return equal if type(equal) is bool else bool(equal.any())

    @property
    def flat(self: Any) -> "flatiter":
        """The elements in C order, to iterate over or to index as a vector. Assigning repeats the values to fit."""
        return late.iteration.flatiter(self)

    @flat.setter
    def flat(self: Any, values: Any) -> None:
        late.elementwise.check_writable(self)
        self.flat[...] = values

    def take(self, indices: Any, axis: Any = None, out: Any = None, mode: Any = "raise") -> "DeviceArray":
        return late.searching.take(self, indices, axis, out, mode)

    def put(self: Any, indices: Any, values: Any, mode: Any = "raise") -> None:
        late.taking.put(self, indices, values, mode)

    def choose(self, *choices: Any, out: Any = None, mode: Any = "raise") -> "DeviceArray":
        """As ``choose``. The choices are one sequence, or several arguments."""
        return late.taking.choose(self, choices[0] if len(choices) == 1 else choices, out, mode)

    def compress(self, condition: Any, axis: Any = None, out: Any = None) -> "DeviceArray":
        return late.taking.compress(condition, self, axis, out)

    def repeat(self, repeats: Any, axis: Any = None) -> "DeviceArray":
        return late.editing.repeat(self, repeats, axis)

    def nonzero(self) -> "tuple[DeviceArray, ...]":
        return late.searching.nonzero(self)

    def diagonal(self, offset: int = 0, axis1: int = 0, axis2: int = 1) -> "DeviceArray":
        return late.matrices.diagonal(self, offset, axis1, axis2)

    def trace(
        self, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: Any = None, out: Any = None
    ) -> "DeviceArray":
        return late.matrices.trace(self, offset, axis1, axis2, dtype, out)

    def fill(self: Any, value: Any) -> None:
        """Set every element to a scalar."""
        if type(value) is float or type(value) is int or (type(value) is type(self) and not value.ndim):
            self[...] = value
            return
        (value, _) = late.conversion.as_operands(value, self)
        if np.ndim(value):
            raise ArgumentError(f"fill takes a scalar, not an array of shape {value.shape}; use x[...] = value")
        late.elementwise.assign(self, value)

    # Reading on the host

    def __repr__(self: Any) -> str:
        return late.printing.array_repr(self)

    def __str__(self: Any) -> str:
        return late.printing.array_str(self)

    def _repr_html_(self: Any) -> str | None:
        try:
            return late.array_view.as_html(self)
        except (LaunchError, OutOfMemoryError):
            return None  # a notebook asks for the text too, and would show the error twice

    def __format__(self: Any, spec: str) -> str:
        return late.printing.array_format(self, spec)

    def item(self: Any, *args: Any) -> Any:
        """Return one element as a Python number: the only one, or that at a flat position or an index."""
        if len(args) == 1 and type(args[0]) is tuple:
            args = args[0]
        if not args:
            if self.size != 1:
                raise ArgumentError(f"can only convert an array of size 1 to a Python scalar, not of size {self.size}")
            return late.transfer.read_item(self)
        try:
            # NumPy checks the index, against an array that has this shape and no memory.
            np.broadcast_to(0, self.shape).item(*args)
        except (TypeError, ValueError, IndexError) as error:
            raise translate(error) from None
        index = np.unravel_index(int(args[0]) % self.size, self.shape) if len(args) == 1 else args
        return self[(*map(int, index), ...)].get().item()

    def tolist(self: Any) -> Any:
        """Return the elements as nested lists of Python numbers."""
        return self.get().tolist()

    def tobytes(self: Any, order: Any = "C") -> bytes:
        """Return the elements' bytes."""
        return self.ravel("C" if order == "K" else order).get().tobytes()

    def __bytes__(self: Any) -> bytes:
        """Without this, ``bytes`` would take each element for one byte. An integer is a length, as in NumPy."""
        return bytes(int(self)) if not self.shape and self.dtype.kind in "iu" else self.tobytes()

    def tofile(self: Any, fid: Any, /, sep: str = "", format: str = "%s") -> None:
        """Write the elements to a file in C order: as bytes, or with ``sep`` as text."""
        late.files.tofile(self, fid, sep, format)

    def dump(self: Any, file: Any) -> None:
        """Write a pickle of the array to a file."""
        late.files.dump(self, file)

    def dumps(self: Any) -> bytes:
        """Return a pickle of the array."""
        return late.files.dumps(self)

    def __array_namespace__(self, /, *, api_version: str | None = None) -> Any:
        """Return ``baracuda``, which implements the Array API standard."""
        return late.array_api.namespace(api_version)

    # Copies and casts

    def astype(
        self: Any, dtype: Any, order: Any = "K", casting: str = "unsafe", subok: bool = True, copy: bool = True
    ) -> "DeviceArray":
        """Return a copy cast to ``dtype``; or with ``copy=False``, this array if it will do."""
        usual = copy is True and order == "K" and casting == "unsafe"
        if usual and type(dtype) in _SPELLINGS and type(self) is late.core.DeviceArray:
            return late.conversion.cast_as_spelled(self, None, dtype)
        return late.conversion.cast(self, late.arguments.as_native_dtype(dtype), order, casting, copy)

    def copy(self: Any, order: Any = "C") -> "DeviceArray":
        """Return a copy, by default in C order."""
        if order == "C" and type(self) is late.core.DeviceArray:
            return late.conversion.converted(self, None, self._layout.dtype, "C")
        return late.conversion.cast(self, self.dtype, "C" if order is None else order)

    def __copy__(self) -> "DeviceArray":
        return self.copy("K")

    def __deepcopy__(self, memo: Any) -> "DeviceArray":
        return self.copy("K")

    def __reduce_ex__(self: Any, protocol: Any) -> Any:
        return late.pickling.reduce(self)

    # Shape

    @property
    def T(self) -> "DeviceArray":
        """A view with the axes reversed."""
        return late.manipulation.transpose(self)

    @property
    def mT(self) -> "DeviceArray":
        """A view with the last two axes swapped."""
        return late.manipulation.matrix_transpose(self)

    def transpose(self, *axes: Any) -> "DeviceArray":
        return late.manipulation.transpose(self, axes[0] if len(axes) == 1 else axes or None)

    def swapaxes(self, axis1: int, axis2: int, /) -> "DeviceArray":
        return late.manipulation.swapaxes(self, axis1, axis2)

    def reshape(self, *shape: Any, order: Any = "C", copy: bool | None = None) -> "DeviceArray":
        if not shape:
            raise ArgumentTypeError("reshape() takes a shape; for no axes, pass ()")
        return late.manipulation.reshape(self, shape[0] if len(shape) == 1 else shape, order, copy=copy)

    def ravel(self, order: Any = "C") -> "DeviceArray":
        return late.manipulation.ravel(self, order)

    def flatten(self: Any, order: Any = "C") -> "DeviceArray":
        """Return a copy with one axis."""
        return late.manipulation.flatten(self, order)

    def squeeze(self, axis: Any = None) -> "DeviceArray":
        return late.manipulation.squeeze(self, axis)

    # Arithmetic

    @property
    def real(self) -> "DeviceArray":
        """The real part, as a view."""
        return late.mathematical.real(self)

    @real.setter
    def real(self: Any, value: Any) -> None:
        late.mathematical.set_component(self, "real", value)

    @property
    def imag(self) -> "DeviceArray":
        """The imaginary part: a view of a complex array, and otherwise read-only zeros."""
        return late.mathematical.imag(self)

    @imag.setter
    def imag(self: Any, value: Any) -> None:
        late.mathematical.set_component(self, "imag", value)

    def conjugate(self: Any, out: Any = None, /) -> "DeviceArray":
        """Return the complex conjugate. That of a real array is the array itself."""
        if self.dtype.kind == "c":
            return late.ufuncs.conjugate(self, out)
        return self if out is None else late.arguments.deliver(self, out)

    conj = conjugate

    def clip(self, min: Any = None, max: Any = None, out: Any = None, **options: Any) -> "DeviceArray":
        return late.mathematical.clip(self, min, max, out, **options)

    def round(self, decimals: int = 0, out: Any = None) -> "DeviceArray":
        return late.mathematical.round(self, decimals, out)

    def dot(self, other: Any, /, out: Any = None) -> "DeviceArray":
        return late.products.dot(self, other, out)

    def __matmul__(self: Any, other: Any) -> "DeviceArray":
        if type(other) is type(self) is late.core.DeviceArray:
            return late.product_ufuncs.matrix_product(self, other, False)
        if type(other) is not type(self):
            if defers(other):
                return NotImplemented
            if (theirs := delegate(np.matmul, self, other)) is not NotImplemented:
                return theirs
        return late.product_ufuncs.matmul(self, other)

    def __rmatmul__(self, other: Any) -> "DeviceArray":
        return NotImplemented if defers(other, reflected=True) else late.product_ufuncs.matmul(other, self)

    def __imatmul__(self: Any, other: Any) -> "DeviceArray":
        return NotImplemented if defers(other) else late.product_ufuncs.matmul_in_place(self, other)

    # Sorting

    def sort(
        self: Any, axis: int = -1, kind: Any = None, order: Any = None, *, stable: Any = None, descending: Any = None
    ) -> None:
        """Sort along ``axis``, in place."""
        late.sorting.sort_in_place(self, axis, kind, order, stable, descending)

    def argsort(
        self, axis: Any = -1, kind: Any = None, order: Any = None, *, stable: Any = None, descending: Any = None
    ) -> "DeviceArray":
        return late.sorting.argsort(self, axis, kind, order, stable=stable, descending=descending)

    def partition(
        self: Any, kth: Any, axis: int = -1, kind: Any = "introselect", order: Any = None, descending: Any = None
    ) -> None:
        """Partition along ``axis``, in place."""
        late.elementwise.check_writable(self)
        axis = late.arguments.as_axis(axis, self.ndim)
        late.elementwise.assign(self, late.sorting.partition(self, kth, axis, kind, order, descending))

    def argpartition(
        self, kth: Any, axis: Any = -1, kind: Any = "introselect", order: Any = None, descending: Any = None
    ) -> "DeviceArray":
        return late.sorting.argpartition(self, kth, axis, kind, order, descending)

    def searchsorted(self, v: Any, side: str = "left", sorter: Any = None) -> "DeviceArray":
        return late.sorting.searchsorted(self, v, side, sorter)

    # Reductions

    def sum(
        self,
        axis: Any = None,
        dtype: Any = None,
        out: Any = None,
        keepdims: bool = False,
        initial: Any = NO_VALUE,
        where: Any = True,
    ) -> "DeviceArray":
        return late.reductions.sum(self, axis, dtype, out, keepdims, initial, where)

    def prod(
        self,
        axis: Any = None,
        dtype: Any = None,
        out: Any = None,
        keepdims: bool = False,
        initial: Any = NO_VALUE,
        where: Any = True,
    ) -> "DeviceArray":
        return late.reductions.prod(self, axis, dtype, out, keepdims, initial, where)

    def max(
        self, axis: Any = None, out: Any = None, keepdims: bool = False, initial: Any = NO_VALUE, where: Any = True
    ) -> "DeviceArray":
        return late.reductions.max(self, axis, out, keepdims, initial, where)

    def min(
        self, axis: Any = None, out: Any = None, keepdims: bool = False, initial: Any = NO_VALUE, where: Any = True
    ) -> "DeviceArray":
        return late.reductions.min(self, axis, out, keepdims, initial, where)

    def any(self, axis: Any = None, out: Any = None, keepdims: bool = False, *, where: Any = True) -> "DeviceArray":
        return late.reductions.any(self, axis, out, keepdims, where=where)

    def all(self, axis: Any = None, out: Any = None, keepdims: bool = False, *, where: Any = True) -> "DeviceArray":
        return late.reductions.all(self, axis, out, keepdims, where=where)

    def argmax(self, axis: Any = None, out: Any = None, *, keepdims: bool = False) -> "DeviceArray":
        return late.reductions.argmax(self, axis, out, keepdims=keepdims)

    def argmin(self, axis: Any = None, out: Any = None, *, keepdims: bool = False) -> "DeviceArray":
        return late.reductions.argmin(self, axis, out, keepdims=keepdims)

    def cumsum(self, axis: Any = None, dtype: Any = None, out: Any = None) -> "DeviceArray":
        return late.reductions.cumsum(self, axis, dtype, out)

    def cumprod(self, axis: Any = None, dtype: Any = None, out: Any = None) -> "DeviceArray":
        return late.reductions.cumprod(self, axis, dtype, out)

    def mean(
        self, axis: Any = None, dtype: Any = None, out: Any = None, keepdims: bool = False, *, where: Any = True
    ) -> "DeviceArray":
        return late.statistics.mean(self, axis, dtype, out, keepdims, where=where)

    def var(
        self,
        axis: Any = None,
        dtype: Any = None,
        out: Any = None,
        ddof: Any = 0,
        keepdims: bool = False,
        *,
        where: Any = True,
        mean: Any = None,
    ) -> "DeviceArray":
        return late.statistics.var(self, axis, dtype, out, ddof, keepdims, where=where, mean=mean)

    def std(
        self,
        axis: Any = None,
        dtype: Any = None,
        out: Any = None,
        ddof: Any = 0,
        keepdims: bool = False,
        *,
        where: Any = True,
        mean: Any = None,
    ) -> "DeviceArray":
        return late.statistics.std(self, axis, dtype, out, ddof, keepdims, where=where, mean=mean)
