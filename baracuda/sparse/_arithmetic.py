"""Elementwise operations. Results have the formats and dtypes that SciPy's have."""

import functools
import importlib
import math
import operator
from collections.abc import Callable
from typing import Any, Self

import numpy as np

from baracuda._array.core import DeviceArray
from baracuda._array.operands import common_engine
from baracuda._compiler.layout import Shape, broadcast_shapes
from baracuda._routines import ufuncs
from baracuda._routines.arguments import ZeroStepError
from baracuda._routines.conversion import as_array, asarray
from baracuda._routines.manipulation import broadcast_to
from baracuda._routines.searching import pick, where
from baracuda.dtypes import BOOL, FLOAT32, FLOAT64, kind
from baracuda.errors import ArgumentTypeError, ShapeError, UnsupportedError
from baracuda.sparse._arguments import as_value_dtype, is_scalar, is_scipy_sparse, warn_of_cost
from baracuda.sparse._conversion import from_dense, from_entries
from baracuda.sparse._coordinates import Coords, elements_at, filled, joined, spread, suits_host, typed
from baracuda.sparse._locating import locate
from baracuda.sparse._scipy import has_scipy
from baracuda.sparse._shapes import Shapes
from baracuda.sparse._storage import FORMATS

Binary = Callable[[Any, Any], Any]

# For real numbers, SciPy gives the same entries as we do.
_SCIPY_MERGES = (operator.add, operator.sub, operator.mul)


def _zero_preserving(function: Any) -> Callable[[Any], Any]:
    def method(self: Any) -> Any:
        return self._mapped(function)

    method.__name__, method.__doc__ = function.__name__, f"Return the {function.__name__} of each element."
    return method


def _comparison(compare: Binary) -> Callable[[Any, Any], Any]:
    return lambda self, other: self._compared(other, compare)


@functools.cache
def _products() -> Any:
    """Return the module of matrix products, which itself needs the classes."""
    return importlib.import_module("baracuda.sparse._products")


def _on_host(scalar: Any) -> Any:
    return scalar.get()[()] if isinstance(scalar, DeviceArray) else scalar


def _fills(function: Binary, scalar: Any) -> bool:
    """Whether the zeros of a sparse array do not stay zero."""
    with np.errstate(all="ignore"):
        return bool(function(np.int64(0), _on_host(scalar)))


class Arithmetic(Shapes):
    # Makes NumPy's arrays and scalars give way to our reflected operators, as they do to SciPy's.
    __array_priority__ = 10.2
    __hash__ = None  # type: ignore[assignment]

    def _operand(self, other: Any) -> Any:
        """Return a scalar, or a dense or sparse array on this one's device; or None for what is none of these."""
        engine = self._data._layout.engine
        if is_scipy_sparse(other):
            return FORMATS.get(other.format, FORMATS["csr"])(other, device=engine.name)
        if not isinstance(other, Arithmetic | DeviceArray):
            if is_scalar(other):
                return other[()] if isinstance(other, np.ndarray) else other
            if not isinstance(other, list | tuple | range) and not hasattr(other, "__array__"):
                return None
            other = as_array(other, engine)
        common_engine((self._data, other._data if isinstance(other, Arithmetic) else other))
        return other

    def _compressed(self, keep: tuple[str, ...] = ("csr", "csc")) -> Any:
        """Return the array in the format of a result: its own if that is one of these, and else CSR if it can be."""
        return self if self.format in keep or self.ndim > 2 else self._as("csr")

    def _mapped(self, function: Callable[[DeviceArray], DeviceArray]) -> Self:
        """Apply a function that leaves zero as it is."""
        canonical = self._canonical()
        return canonical._with_data(function(canonical._stored()))

    def _combined(self, other: Any, function: Binary) -> Any:
        """Apply a function of two arrays that leaves two zeros zero. The result has this one's format."""
        if other.shape != self._shape:
            raise ShapeError(f"inconsistent shapes {self._shape} and {other.shape}")
        other = other._blocked(self._stored().shape[1:]) if self.format == "bsr" else other._as(self.format)
        a, b = self._canonical(), other._canonical()
        pattern, left, right = a._pattern(), a._stored(), b._stored()
        if pattern is not b._pattern():
            if function in _SCIPY_MERGES and a._suits_scipy() and b._suits_scipy():
                return a._by_scipy(function, b)
            # A product has no entry where the left has none, unless that zero meets an inf or a NaN.
            if function is operator.mul and self.format != "bsr" and b.nnz and ufuncs.isfinite(right).all():
                places, found = locate(b._pattern(), pattern.coords)
                return a._with_data(left * where(found, pick(right, places), b.dtype.type(0)))._without_zeros()
            pattern, *slots = pattern.merged(b._pattern())
            shape = (pattern.nnz, *left.shape[1:])
            left, right = spread(left, slots[:1], shape), spread(right, slots[1:], shape)
        return self._of(function(left, right), pattern, self._shape)._without_zeros()

    def _suits_scipy(self) -> bool:
        real = self.dtype in (FLOAT32, FLOAT64) or kind(self.dtype) in "iu"
        return real and self.format in ("csr", "csc") and suits_host(self._data, self.nnz) and has_scipy()

    def _by_scipy(self, function: Binary, other: Any) -> Self:
        """Merge canonical arrays in one pass, which on the CPU is several times quicker than searching."""
        result = function(self.get(), other.get())
        data, *arrays = (asarray(each, device="cpu") for each in (result.data, result.indices, result.indptr))
        return self._trusted(data, arrays, self._shape, canonical=True)

    def _sample(self, coords: Coords) -> DeviceArray:
        """Return the elements at these places."""
        canonical = self._compressed(("csr", "csc", "coo"))._canonical()
        places, found = canonical._find(coords)
        if not canonical.nnz:
            return filled(self._data, places.shape)
        return where(found, pick(canonical._stored(), places), self.dtype.type(0))

    def _find(self, coords: Coords) -> tuple[DeviceArray, DeviceArray]:
        """Return which entry of a canonical array is at each of these places, and whether any is."""
        return locate(self._pattern(), self._in_pattern_order(coords))

    # Sums

    def _added(self, other: Any, function: Binary) -> Any:
        other = self._operand(other)
        if other is None:
            return NotImplemented
        if isinstance(other, Arithmetic):
            if function is not operator.add and self.dtype == other.dtype == BOOL:
                function = operator.ne
            return self._compressed(("csr", "csc", "bsr"))._combined(other, function)
        if not is_scalar(other):
            return function(self.toarray(), broadcast_to(other, self._shape))
        if _on_host(other) != 0:
            raise UnsupportedError("adding or subtracting a nonzero scalar would fill a sparse array; use toarray()")
        return self.copy()

    def __add__(self, other: Any) -> Any:
        return self._added(other, operator.add)

    __radd__ = __add__

    def __sub__(self, other: Any) -> Any:
        return self._added(other, operator.sub)

    def __rsub__(self, other: Any) -> Any:
        other = self._operand(other)
        if isinstance(other, Arithmetic):
            return other - self
        return -(self - other) if is_scalar(other) else self._added(other, lambda mine, theirs: theirs - mine)

    def __neg__(self) -> Self:
        if self.dtype == BOOL:
            raise UnsupportedError("negating a boolean sparse array is not supported")
        return self._with_data(-self._stored())

    # Products

    def _scaled(self, scalar: Any) -> Self:
        return self._with_data(self._stored() * scalar)

    def multiply(self, other: Any) -> Any:
        """Return the elementwise product with a scalar, a dense array or a sparse one, which may broadcast."""
        other = self._operand(other)
        if other is None:
            return NotImplemented
        if is_scalar(other):
            return self._scaled(other)
        shape = broadcast_shapes([self._shape, other.shape])
        if isinstance(other, Arithmetic):
            return self._times_sparse(other, shape)
        if other.ndim > max(self.ndim, 2) or (math.prod(self._shape) == 1 and other.size != 1):
            return self.toarray() * other
        if other.size == 1:
            return self._compressed(("csr", "csc", "bsr"))._scaled(other.reshape(())).reshape(shape)
        coo = self._broadcast(shape)
        return coo._with_data(coo._stored() * elements_at(other, coo._pattern().coords))

    def __mul__(self, other: Any) -> Any:
        return self.multiply(other)

    __rmul__ = __mul__

    def _times_sparse(self, other: Any, shape: Shape) -> Any:
        mine = self._compressed(("csr", "csc", "bsr"))
        if other.shape == self._shape:
            return mine._combined(other, operator.mul)
        for whole, part in (mine, other), (other, mine):
            if math.prod(part.shape) == 1:
                return whole._scaled(part.toarray().reshape(())).reshape(shape)
        a, b = (each._canonical().reshape((1,) * (len(shape) - each.ndim) + each.shape) for each in (mine, other))
        whole, part = (a, b) if a.shape == shape else (b, a)
        if whole.shape == shape:
            coords, values = whole._entries()
            factors = part._sample(
                tuple(each * 0 if n == 1 else each for each, n in zip(coords, part.shape, strict=True))
            )
            product = from_entries(values * factors, coords, shape)
        else:
            product = _outer_product(a, b, shape)
        product = product._without_zeros()
        return product if len(shape) > 2 else product._as("csc" if self.format == "csc" else "csr")

    def __truediv__(self, other: Any) -> Any:
        other = self._operand(other)
        if other is None:
            return NotImplemented
        if isinstance(other, DeviceArray) and other.ndim:
            return self.multiply(1 / other)
        # SciPy divides every real dtype in float64.
        mine = self if kind(self.dtype) == "c" else self.astype(FLOAT64, copy=False)
        if is_scalar(other):
            return mine._scaled(_reciprocal(other))
        if other.shape != self._shape:
            raise ShapeError(f"inconsistent shapes {self._shape} and {other.shape}")
        return mine.toarray() / other.toarray()

    def __imul__(self, other: Any) -> Any:
        if not is_scalar(other):
            return NotImplemented
        self._data *= other
        return self

    def __itruediv__(self, other: Any) -> Any:
        return self.__imul__(_reciprocal(other)) if is_scalar(other) else NotImplemented

    def power(self, n: Any, dtype: Any = None) -> Self:
        """Raise each stored value to a scalar power, which must not be zero."""
        if not is_scalar(n):
            raise UnsupportedError("the power of a sparse array must be a scalar")
        if not n:
            raise UnsupportedError("zero power is not supported, since it would fill the array; use ones(A.shape)")
        dtype = self.dtype if dtype is None else as_value_dtype(dtype)
        return self._mapped(lambda values: typed(values, dtype) ** n)

    __pow__ = power

    def __matmul__(self, other: Any) -> Any:
        return _products().operator(self, other)

    def __rmatmul__(self, other: Any) -> Any:
        return _products().operator(other, self)

    def dot(self, other: Any) -> Any:
        """Return the matrix product, or for a scalar the ordinary one."""
        return self * other if is_scalar(other) else self @ other

    # Comparisons

    def _applied(self, other: Any, function: Binary) -> Any:
        """Apply a function that may not leave zeros zero. The result is dense only if ``other`` is."""
        if isinstance(other, DeviceArray) and other.ndim:
            return function(self.toarray(), other)
        mine, sparse = self._compressed(), isinstance(other, Arithmetic)
        if not _fills(function, 0 if sparse else other):
            if sparse:
                return mine._combined(other, function)
            return mine._mapped(lambda values: function(values, other))._without_zeros()
        if sparse and other.shape != self._shape:
            raise ShapeError(f"inconsistent shapes {self._shape} and {other.shape}")
        warn_of_cost(f"'{function.__name__}' of these operands is not zero where the array is, so it fills the result")
        dense = function(self.toarray(), other.toarray() if sparse else other)
        return from_dense(dense)._as(mine.format if dense.dtype == BOOL else self.format)

    def _compared(self, other: Any, compare: Binary) -> Any:
        other = self._operand(other)
        if other is None:
            return NotImplemented
        if isinstance(other, Arithmetic) and other.shape != self._shape and compare in (operator.eq, operator.ne):
            return compare is operator.ne
        return self._applied(other, compare)

    __eq__ = _comparison(operator.eq)
    __ne__ = _comparison(operator.ne)
    __lt__ = _comparison(operator.lt)
    __le__ = _comparison(operator.le)
    __gt__ = _comparison(operator.gt)
    __ge__ = _comparison(operator.ge)

    def _extreme(self, other: Any, function: Binary) -> Any:
        if (operand := self._operand(other)) is None:
            raise ArgumentTypeError(f"{function.__name__} takes a number or an array, not {type(other).__name__}")
        return self._applied(operand, function)

    def maximum(self, other: Any) -> Any:
        """Return the greater of each pair of elements."""
        return self._extreme(other, np.maximum)

    def minimum(self, other: Any) -> Any:
        """Return the lesser of each pair of elements."""
        return self._extreme(other, np.minimum)

    # Functions that leave zero as it is

    def __round__(self, ndigits: int = 0) -> Self:
        return self._mapped(lambda values: values.round(ndigits).copy())

    __abs__ = _zero_preserving(ufuncs.absolute)
    arcsin = _zero_preserving(ufuncs.arcsin)
    arcsinh = _zero_preserving(ufuncs.arcsinh)
    arctan = _zero_preserving(ufuncs.arctan)
    arctanh = _zero_preserving(ufuncs.arctanh)
    ceil = _zero_preserving(ufuncs.ceil)
    deg2rad = _zero_preserving(ufuncs.deg2rad)
    expm1 = _zero_preserving(ufuncs.expm1)
    floor = _zero_preserving(ufuncs.floor)
    log1p = _zero_preserving(ufuncs.log1p)
    rad2deg = _zero_preserving(ufuncs.rad2deg)
    rint = _zero_preserving(ufuncs.rint)
    sign = _zero_preserving(ufuncs.sign)
    sin = _zero_preserving(ufuncs.sin)
    sinh = _zero_preserving(ufuncs.sinh)
    sqrt = _zero_preserving(ufuncs.sqrt)
    tan = _zero_preserving(ufuncs.tan)
    tanh = _zero_preserving(ufuncs.tanh)
    trunc = _zero_preserving(ufuncs.trunc)


def _reciprocal(scalar: Any) -> Any:
    if type(scalar) in (bool, int, float, complex) and not scalar:
        raise ZeroStepError("division of a sparse array by zero")
    with np.errstate(all="ignore"):
        return 1 / scalar


def _outer_product(a: Any, b: Any, shape: Shape) -> Any:
    """Multiply arrays that each grow along some axis: every two entries that agree along the others give one."""
    (left, x), (right, y) = a._entries(), b._entries()
    shared = [axis for axis in range(len(shape)) if a.shape[axis] == b.shape[axis]]
    keys = [(filled(each[0], each[0].shape), *[each[axis] for axis in shared]) for each in (left, right)]
    _, i, j = joined(keys[0], keys[1], (1, *[shape[axis] for axis in shared]))
    coords = tuple(pick(left[axis], i) if n == a.shape[axis] else pick(right[axis], j) for axis, n in enumerate(shape))
    return from_entries(pick(x, i) * pick(y, j), coords, shape)
