"""The ufuncs that multiply whole vectors and matrices: ``matmul``, ``vecdot``, ``matvec`` and ``vecmat``."""

import functools
import inspect
import math
from typing import Any, NamedTuple

import numpy as np

from baracuda._array import primitives
from baracuda._array.core import DeviceArray
from baracuda._array.elementwise import assign, check_writable
from baracuda._array.host_copies import copy_back, stand_in
from baracuda._array.methods import NO_VALUE
from baracuda._array.sparse_operands import Sparse
from baracuda._array.tracing import traced
from baracuda._array.vector_products import vector_product
from baracuda._compiler.layout import Layout, Shape, broadcast_shapes, dense_strides, intern, memory_order
from baracuda._routines.arguments import (
    CACHE_SIZE,
    as_axes,
    as_int,
    as_order,
    as_output,
    check_cast,
    check_fits,
    never_scalar,
    relabel,
)
from baracuda._routines.conversion import as_arrays, cast
from baracuda._routines.gram import gram, halves_the_work
from baracuda._routines.manipulation import expand_dims, moveaxis, view_strides
from baracuda._routines.pairwise import Labels, contract
from baracuda._routines.ufunc import Ufunc
from baracuda._routines.ufuncs import conjugate
from baracuda.dtypes import DType, as_dtype, kind
from baracuda.errors import ArgumentError, ArgumentTypeError, AxisError, ShapeError

__all__ = ["matmul", "matvec", "vecdot", "vecmat"]

_ROW, _INNER, _COLUMN = -3, -2, -1  # the labels of core axes; the others count from zero


class _Product(NamedTuple):
    """Two operands as stacks of matrices with equal leading axes, and the layout that their product is given."""

    a: Layout
    b: Layout
    out: Layout


class ProductUfunc(Ufunc):
    """A product over the core axes of two operands, which are their last unless ``axes`` or ``axis`` names others.

    A vector on the left is conjugated.
    """

    def __init__(self, name: str, signature: str, cores: tuple[Labels, Labels], doc: str) -> None:
        super().__init__(getattr(np, name, np.matmul))  # NumPy 2.1 lacks two of them, and all have the same loops
        self.__name__ = self.__qualname__ = name
        self.__doc__ = doc
        self.signature = signature
        self._cores = cores

    @property
    def __signature__(self) -> inspect.Signature:
        """List the keywords, which ``__call__`` only gathers so that a plain call stays quick."""
        call, options = (inspect.signature(each).parameters.values() for each in (self.__call__, self._with_options))
        keywords = [each for each in options if each.kind is each.KEYWORD_ONLY]
        keywords = [each.replace(default=False) if each.name == "keepdims" else each for each in keywords]
        return inspect.Signature([*(each for each in call if each.kind is not each.VAR_KEYWORD), *keywords])

    def __call__(self, x1: Any, x2: Any, /, out: Any = None, **options: Any) -> DeviceArray:  # type: ignore[override]
        if out is None and not options:
            if type(x1) is not DeviceArray or type(x2) is not DeviceArray:
                x1, x2 = as_arrays(x1, x2)
            return self._multiply(x1, x2, False)
        if out is ...:
            return never_scalar(self._with_options(x1, x2, None, **options))
        if type(out) is tuple:
            if len(out) != 1:
                raise ArgumentError(f"the 'out' tuple of {self.__name__} must have one entry, not {len(out)}")
            (out,) = out
        if isinstance(out, np.ndarray):
            x1, x2 = as_arrays(x1, x2)
            return copy_back(out, self._with_options(x1, x2, stand_in(out, x1._layout.engine), **options))
        return self._with_options(x1, x2, out, **options)

    def _multiply(self, x1: DeviceArray, x2: DeviceArray, keep_dtype: bool) -> DeviceArray:
        """Return the product over the last axes. With ``keep_dtype``, the operands have the dtype of the loop."""
        return _labelled_product(x1, x2, self, keep_dtype)

    def _core_ranks(self, x1: DeviceArray, x2: DeviceArray) -> tuple[int, int]:
        ranks = len(self._cores[0]), len(self._cores[1])
        _check_ranks(self.__name__, x1._layout, x2._layout, ranks)
        return ranks

    def _with_options(
        self,
        x1: Any,
        x2: Any,
        out: Any,
        /,
        *,
        axes: Any = NO_VALUE,
        axis: Any = NO_VALUE,
        keepdims: Any = NO_VALUE,
        casting: str = "same_kind",
        order: Any = "K",
        dtype: Any = None,
        subok: bool = True,
        signature: Any = None,
        **unknown: Any,
    ) -> DeviceArray:
        if unknown:
            raise ArgumentTypeError(f"{self.__name__}() does not take the keyword {next(iter(unknown))!r}")
        x1, x2 = as_arrays(x1, x2) if out is None else as_arrays(x1, x2, as_output(out))[:2]
        order = as_order(order, "K")
        if order == "A":
            order = "F" if x1._layout.f_contiguous and x2._layout.f_contiguous else "C"
        dtype = self._loop(x1.dtype, x2.dtype, dtype, signature, casting)
        first, second, last = self._core_axes(self._core_ranks(x1, x2), axes, axis, keepdims)
        x1, x2 = (cast(_to_end(x, core), dtype, copy=False) for x, core in ((x1, first), (x2, second)))
        result = self._multiply(x1, x2, True)
        if keepdims is True:
            result = expand_dims(result, -1)
        if out is None:
            result = cast(result, dtype, order, copy=False)
            return moveaxis(result, range(-len(last), 0), last) if last != tuple(range(-len(last), 0)) else result

        core = result.shape[result.ndim - len(last) :]
        target = _to_end(out, last) if out.ndim >= len(last) else None
        if target is None or target.shape[target.ndim - len(last) :] != core:
            raise ShapeError(f"{self.__name__}: the output of shape {out.shape} must have core axes of lengths {core}")
        check_cast(dtype, out.dtype, casting)
        assign(target, result)
        return out

    def _loop(self, a: DType, b: DType, dtype: Any, signature: Any, casting: str) -> DType:
        if dtype is None:
            return as_dtype(self.resolve_dtypes((a, b, None), signature=signature, casting=casting)[2])
        if signature is not None:
            raise ArgumentTypeError("cannot specify both 'signature' and 'dtype'")
        dtype = as_dtype(dtype)
        check_cast(a, dtype, casting)
        check_cast(b, dtype, casting)
        return dtype

    def _core_axes(self, ranks: tuple[int, int], axes: Any, axis: Any, keepdims: Any) -> list[Shape]:
        """Return where the core axes of each operand and of the result are."""
        name, to_scalar = self.__name__, self._cores[0] == self._cores[1]
        if not to_scalar and (axis is not NO_VALUE or keepdims is not NO_VALUE):
            raise ArgumentTypeError(f"{name} takes neither axis nor keepdims, as its signature is {self.signature}")
        if keepdims is not NO_VALUE and type(keepdims) is not bool:
            raise ArgumentTypeError(f"keepdims must be a boolean, not {keepdims!r}")
        counts = (*ranks, 1 if keepdims is True else sum(ranks) - 2)
        if axis is not NO_VALUE:
            if axes is not NO_VALUE:
                raise ArgumentTypeError("cannot specify both 'axis' and 'axes'")
            return [(as_int(axis),) * count for count in counts]
        usual = [tuple(range(-count, 0)) for count in counts]
        if axes is NO_VALUE:
            return usual
        if not isinstance(axes, list):
            raise ArgumentTypeError(f"axes must be a list, not {type(axes).__name__}")
        if len(axes) != 3 and not (to_scalar and len(axes) == 2):
            raise ArgumentError(f"axes needs an entry for each operand of {name} and for its result, not {len(axes)}")
        given = [tuple(map(as_int, entry)) if isinstance(entry, tuple) else (as_int(entry),) for entry in axes]
        for number, (entry, count) in enumerate(zip(given, counts, strict=False)):
            if len(entry) != count:
                raise AxisError(f"{name}: operand {number} has {count} core dimensions, but axes gives it {entry}")
        return given + usual[len(given) :]


class _Matmul(ProductUfunc):
    """Nothing is conjugated, and a vector stands for a matrix of one row or column."""

    def __call__(self, x1: Any, x2: Any, /, out: Any = None, **options: Any) -> DeviceArray:  # type: ignore[override]
        if type(x1) is DeviceArray and type(x2) is DeviceArray and out is None and not options:
            return matrix_product(x1, x2, False)
        if (isinstance(x1, Sparse) or isinstance(x2, Sparse)) and out is None and not options:
            return x1 @ x2
        return super().__call__(x1, x2, out, **options)

    def _multiply(self, x1: DeviceArray, x2: DeviceArray, keep_dtype: bool) -> DeviceArray:
        return matrix_product(x1, x2, keep_dtype)

    def _core_ranks(self, x1: DeviceArray, x2: DeviceArray) -> tuple[int, int]:
        _check_ranks(self.__name__, x1._layout, x2._layout, (1, 1))
        return min(x1.ndim, 2), min(x2.ndim, 2)


matmul = _Matmul(
    "matmul",
    "(n?,k),(k,m?)->(n?,m?)",
    ((_ROW, _INNER), (_INNER, _COLUMN)),
    "Return the matrix product. Leading axes broadcast, and a vector is a row on the left or a column on the right.",
)
vecdot = ProductUfunc(
    "vecdot",
    "(n),(n)->()",
    ((_INNER,), (_INNER,)),
    "Return the dot products of the vectors along ``axis``, with the first conjugated. The other axes broadcast.",
)
matvec = ProductUfunc(
    "matvec",
    "(m,n),(n)->(m)",
    ((_ROW, _INNER), (_INNER,)),
    "Return the product of each matrix with a vector. Leading axes broadcast.",
)
vecmat = ProductUfunc(
    "vecmat",
    "(n),(n,m)->(m)",
    ((_INNER,), (_INNER, _COLUMN)),
    "Return the product of each vector, conjugated, with a matrix. Leading axes broadcast.",
)


def matmul_in_place(a: DeviceArray, b: Any) -> DeviceArray:
    check_writable(a)
    a, b = as_arrays(a, b)
    if b.ndim < 2:
        raise ShapeError(f"in-place matrix multiplication needs a second operand of 2 or more dimensions, not {b.ndim}")
    return matmul(a, b, a)


def _to_end(x: DeviceArray, axes: Shape) -> DeviceArray:
    end = tuple(range(x.ndim - len(axes), x.ndim))
    return x if as_axes(axes, x.ndim) == end else moveaxis(x, axes, end)


def _check_ranks(name: str, a: Layout, b: Layout, ranks: tuple[int, int]) -> None:
    if len(a.shape) < ranks[0] or len(b.shape) < ranks[1]:
        raise ShapeError(
            f"{name}: the operands need at least {ranks[0]} and {ranks[1]} dimensions, "
            f"and have shapes {a.shape} and {b.shape}"
        )


def _check_aligned(a: Layout, b: Layout, b_rank: int) -> None:
    if a.shape[-1] != b.shape[-b_rank]:
        raise ShapeError(f"shapes {a.shape} and {b.shape} are not aligned: the dimensions to be summed over differ")


def _batch(a: Layout, b: Layout, ranks: tuple[int, int]) -> tuple[Shape, list[int]]:
    """Return the shape that the leading axes broadcast to, and their order in the result's memory, slowest first."""
    leading = [
        each.restride(each.shape[:-rank], each.strides[:-rank]) for each, rank in zip((a, b), ranks, strict=True)
    ]
    shape = broadcast_shapes([each.shape for each in leading])
    return shape, memory_order(shape, [each.broadcast(shape) for each in leading])


@traced
def _labelled_product(x1: DeviceArray, x2: DeviceArray, ufunc: ProductUfunc, keep_dtype: bool) -> DeviceArray:
    ranks = ufunc._core_ranks(x1, x2)
    _check_aligned(x1._layout, x2._layout, ranks[1])
    dtype = x1.dtype if keep_dtype else ufunc._loop(x1.dtype, x2.dtype, None, None, "same_kind")
    batch, order = _batch(x1._layout, x2._layout, ranks)
    left, right = (
        (*range(len(batch) + len(core) - x.ndim, len(batch)), *core)
        for x, core in zip((x1, x2), ufunc._cores, strict=True)
    )
    kept = [label for core in ufunc._cores for label in core if label != _INNER]
    if ranks[0] == 1 and kind(x1.dtype) == "c":
        x1 = conjugate(x1)
    return contract(x1, x2, left, right, (*range(len(batch)), *kept), dtype, (*order, *kept))


def matrix_product(x1: DeviceArray, x2: DeviceArray, keep_dtype: bool) -> DeviceArray:
    """Return ``x1 @ x2``. For operands of one dtype, ``keep_dtype`` skips the rule that takes bfloat16 to float32."""
    result = vector_product(x1, x2)
    return _general_product(x1, x2, keep_dtype) if result is None else result


@traced
def _general_product(x1: DeviceArray, x2: DeviceArray, keep_dtype: bool) -> DeviceArray:
    a, b, result = _plan(x1._layout, x2._layout, keep_dtype)
    if x1._buffer is x2._buffer and halves_the_work(x1, x2):
        return gram(x1, x2)
    left = x1 if a is x1._layout else x1._view(a)
    right = x2 if b is x2._layout else x2._view(b)
    return relabel(primitives.matmul(left, right, result.dtype), result)


@functools.lru_cache(CACHE_SIZE)
def _plan(a: Layout, b: Layout, keep_dtype: bool) -> _Product:
    _check_ranks("matmul", a, b, (1, 1))
    dtype = a.dtype if keep_dtype else matmul._loop(a.dtype, b.dtype, None, None, "same_kind")
    rows, columns = a.shape[-2:-1], b.shape[-1:] if len(b.shape) > 1 else ()
    _check_aligned(a, b, 1 + len(columns))
    if not rows:
        a = a.restride((1, *a.shape), (a.size * a.strides[0], *a.strides))
    if not columns:
        b = b.restride((*b.shape, 1), (*b.strides, 1))
    batch, order = _batch(a, b, (2, 2))
    shape = batch + rows + columns
    out = check_fits(intern(a.engine, dtype, shape, dense_strides(shape, [*order, *range(len(batch), len(shape))])))

    def stacked(x: Layout) -> Layout:
        x, axes = x.broadcast(batch + x.shape[-2:]), (*order, -2, -1)
        return x.restride(tuple([x.shape[axis] for axis in axes]), tuple([x.strides[axis] for axis in axes]))

    a = stacked(a)
    if batch and len(b.shape) == 2 and a.size:
        # A stack times one matrix is one tall product, which is faster than many short ones.
        tall = (math.prod(a.shape[:-1]), a.shape[-1])
        if (strides := view_strides(a.shape, a.strides, tall)) is not None:
            return _Product(a.restride(tall, strides), b, out)
    return _Product(a, stacked(b), out)
