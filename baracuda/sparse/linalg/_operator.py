"""``LinearOperator``, and the operators that its algebra makes."""

import numbers
import warnings
from collections.abc import Callable
from types import GenericAlias
from typing import Any, overload

import numpy as np

from baracuda._array.core import DeviceArray
from baracuda._array.elementwise import full
from baracuda._compiler.layout import intern
from baracuda._engine.devices import get_engine
from baracuda._engine.engine import Engine
from baracuda._routines.arguments import as_shape
from baracuda._routines.conversion import as_array
from baracuda._routines.joining import hstack
from baracuda.dtypes import as_dtype
from baracuda.errors import ArgumentError, ArgumentTypeError, DeviceError, ShapeError, UnsupportedError
from baracuda.sparse._formats import is_any_sparse
from baracuda.sparse.linalg._arguments import check_square, engine_of

Product = Callable[[DeviceArray], Any]


class LinearOperator:
    """A matrix that is known by its products: ``LinearOperator(shape, matvec, rmatvec, matmat, dtype, rmatmat)``.

    The functions are given DeviceArrays. A subclass defines ``_matvec`` or ``_matmat``, and for the adjoint
    ``_rmatvec``, ``_rmatmat`` or ``_adjoint``. Sums, products, multiples and powers of operators are operators.

    >>> double = LinearOperator((2, 2), matvec=lambda x: 2 * x)
    >>> ((double + double.T.T) @ [1.0, 2.0]).tolist()
    [4.0, 8.0]
    """

    ndim = 2
    __array_ufunc__ = None
    __class_getitem__: Any = classmethod(GenericAlias)
    args: tuple[Any, ...]
    _repeatable = False  # whether every product records the same entries, and does nothing else

    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        if cls is LinearOperator or cls is _Custom:
            return super().__new__(_Custom)
        if cls._matvec is LinearOperator._matvec and cls._matmat is LinearOperator._matmat:
            message = "LinearOperator subclass should implement at least one of _matvec and _matmat."
            warnings.warn(message, RuntimeWarning, stacklevel=2)
        return super().__new__(cls)

    @overload
    def __init__(self, dtype: Any, shape: Any) -> None: ...

    @overload
    def __init__(
        self,
        shape: Any,
        matvec: Product | None,
        rmatvec: Product | None = None,
        matmat: Product | None = None,
        dtype: Any = None,
        rmatmat: Product | None = None,
    ) -> None: ...

    def __init__(self, dtype: Any, shape: Any) -> None:  # type: ignore[misc]  # the second form reaches _Custom
        self.dtype: Any = None if dtype is None else as_dtype(dtype)
        self.shape = as_shape(shape)
        if len(self.shape) != 2:
            raise ShapeError(f"invalid shape {shape!r} (must be 2-d)")

    @property
    def _engine(self) -> Engine | None:
        """Where its own arrays are, if that is known."""
        return None

    def _init_dtype(self) -> None:
        """If the dtype is not set, take that of a product with int8, which promotes to anything."""
        if self.dtype is None:
            try:
                zeros = full(intern(self._engine or get_engine(), np.dtype(np.int8), self.shape[1:]), 0)
                self.dtype = self.matvec(zeros).dtype
            except OverflowError:
                self.dtype = np.dtype(int)
            except DeviceError as error:
                raise DeviceError(f"{error}. Give a dtype to an operator that is not on the default device") from None

    def _defines(self, name: str) -> bool:
        return getattr(getattr(self, name), "__func__", None) is not getattr(LinearOperator, name)

    def _matvec(self, x: DeviceArray) -> Any:
        if not self._defines("_matmat") and not self._defines("matmat"):
            raise UnsupportedError(f"{type(self).__name__} defines neither _matvec nor _matmat")
        return self.matmat(x.reshape(self.shape[1], 1))

    def _rmatvec(self, x: DeviceArray) -> Any:
        if self._defines("_adjoint"):
            return self.H.matvec(x)
        if self._defines("_rmatmat"):
            return self._rmatmat(x.reshape(self.shape[0], 1))
        raise UnsupportedError(f"rmatvec is not defined for {self!r}")

    def _matmat(self, X: DeviceArray) -> Any:
        return self._by_columns(self.matvec, X, self.shape[0])

    def _rmatmat(self, X: DeviceArray) -> Any:
        return self.H.matmat(X) if self._defines("_adjoint") else self._by_columns(self.rmatvec, X, self.shape[1])

    def _by_columns(self, product: Product, X: DeviceArray, rows: int) -> DeviceArray:
        if not X.shape[1]:
            return full(intern(X._layout.engine, np.result_type(self.dtype, X.dtype), (rows, 0)), 0)
        return hstack([product(X[:, j : j + 1]) for j in range(X.shape[1])])

    def _adjoint(self) -> "LinearOperator":
        return _Flipped(self, conjugated=False)

    def _transpose(self) -> "LinearOperator":
        return _Flipped(self, conjugated=True)

    def _operand(self, x: Any) -> DeviceArray:
        if type(x) is DeviceArray:
            return x
        if is_any_sparse(x):
            raise ArgumentTypeError("a LinearOperator cannot multiply a sparse array; wrap that in aslinearoperator")
        return as_array(x, self._engine)

    def _times_vector(self, product: Product, x: Any, rows: int, columns: int) -> DeviceArray:
        x = self._operand(x)
        if x.shape != (columns,) and x.shape != (columns, 1):
            raise ShapeError(f"dimension mismatch: {self!r} was given an array of shape {x.shape}")
        y, shape = as_array(product(x), x._layout.engine), (rows, *x.shape[1:])
        if y.size != rows:
            raise ShapeError(f"{self!r} returned an array of shape {y.shape} in place of {shape}")
        return y if y.shape == shape else y.reshape(shape)

    def _times_matrix(self, product: Product, X: Any, rows: int, columns: int) -> DeviceArray:
        X = self._operand(X)
        if X.ndim != 2 or X.shape[0] != columns:
            raise ShapeError(f"dimension mismatch: {self!r} needs a matrix of {columns} rows, not shape {X.shape}")
        Y = as_array(product(X), X._layout.engine)
        if Y.shape != (rows, X.shape[1]):
            raise ShapeError(f"{self!r} returned an array of shape {Y.shape} in place of {(rows, X.shape[1])}")
        return Y

    def matvec(self, x: Any) -> DeviceArray:
        """Return ``A @ x`` for a vector or a column."""
        return self._times_vector(self._matvec, x, *self.shape)

    def rmatvec(self, x: Any) -> DeviceArray:
        """Return ``A.H @ x`` for a vector or a column."""
        return self._times_vector(self._rmatvec, x, *self.shape[::-1])

    def matmat(self, X: Any) -> DeviceArray:
        """Return ``A @ X`` for a dense matrix."""
        return self._times_matrix(self._matmat, X, *self.shape)

    def rmatmat(self, X: Any) -> DeviceArray:
        """Return ``A.H @ X`` for a dense matrix."""
        return self._times_matrix(self._rmatmat, X, *self.shape[::-1])

    def dot(self, x: Any) -> Any:
        """Return the product with an array, or the operator that is the product with an operator or a number."""
        if isinstance(x, LinearOperator):
            return _Product(self, x)
        if _is_number(x):
            return _Scaled(self, x)
        x = self._operand(x)
        return self.matvec(x) if x.shape[1:] in ((), (1,)) else self.matmat(x)

    def adjoint(self) -> "LinearOperator":
        """Return the conjugate transpose, which ``.H`` gives too."""
        return self._adjoint()

    def transpose(self) -> "LinearOperator":
        """Return the transpose, which ``.T`` gives too."""
        return self._transpose()

    H = property(adjoint)
    T = property(transpose)

    def __call__(self, x: Any) -> Any:
        return self @ x

    def __mul__(self, x: Any) -> Any:
        return self.dot(x)

    def __rmul__(self, x: Any) -> Any:
        return _Scaled(self, x) if _is_number(x) else self.T.dot(self._operand(x).T).T

    def __matmul__(self, x: Any) -> Any:
        return self.__mul__(_not_a_number(x))

    def __rmatmul__(self, x: Any) -> Any:
        return self.__rmul__(_not_a_number(x))

    def __truediv__(self, x: Any) -> "LinearOperator":
        if not _is_number(x):
            raise ArgumentError("a linear operator can be divided only by a scalar")
        return _Scaled(self, 1.0 / x)

    def __pow__(self, p: Any) -> Any:
        return _Power(self, p) if _is_number(p) else NotImplemented

    def __add__(self, x: Any) -> Any:
        return _Sum(self, x) if isinstance(x, LinearOperator) else NotImplemented

    def __sub__(self, x: Any) -> Any:
        return _Sum(self, -x) if isinstance(x, LinearOperator) else NotImplemented

    def __neg__(self) -> "LinearOperator":
        return _Scaled(self, -1)

    def __repr__(self) -> str:
        dtype = getattr(self, "dtype", None)
        kind = "unspecified dtype" if dtype is None else f"dtype={dtype}"
        name = "LinearOperator" if type(self).__module__.startswith("baracuda.") else type(self).__name__
        return f"<{self.shape[0]}x{self.shape[1]} {name} with {kind}>"


def _is_number(x: Any) -> bool:
    return isinstance(x, numbers.Number | np.generic) or (isinstance(x, DeviceArray) and not x.ndim)


def _not_a_number(x: Any) -> Any:
    if _is_number(x):
        raise ArgumentError("Scalar operands are not allowed, use '*' instead")
    return x


class _Custom(LinearOperator):
    def __init__(
        self,
        shape: Any,
        matvec: Product | None,
        rmatvec: Product | None = None,
        matmat: Product | None = None,
        dtype: Any = None,
        rmatmat: Product | None = None,
    ) -> None:
        super().__init__(dtype, shape)
        self.args = ()
        products = {"_matvec": matvec, "_rmatvec": rmatvec, "_matmat": matmat, "_rmatmat": rmatmat}
        for name, product in products.items():
            if callable(product):
                setattr(self, name, product)
            elif product is not None:
                raise ArgumentTypeError(f"{name[1:]} must be a function, not {type(product).__name__}")
        self._init_dtype()


class _Derived(LinearOperator):
    """An operator made from others. One method, ``_apply``, serves for vectors and for matrices."""

    def __init__(self, shape: tuple[int, ...], *args: Any, dtypes: tuple[Any, ...] = ()) -> None:
        parts = [each for each in args if isinstance(each, LinearOperator)]
        super().__init__(np.result_type(*[getattr(each, "dtype", None) for each in parts], *dtypes), shape)
        self.args = args
        self._repeatable = all(each._repeatable for each in parts)
        engine_of(*args)

    @property
    def _engine(self) -> Engine | None:
        return engine_of(*self.args)

    def _apply(self, method: str, x: DeviceArray) -> DeviceArray:
        """``method`` is the name of the public method that was called: one that begins with "r" is the adjoint's."""
        raise NotImplementedError

    def _matvec(self, x: DeviceArray) -> DeviceArray:
        return self._apply("matvec", x)

    def _rmatvec(self, x: DeviceArray) -> DeviceArray:
        return self._apply("rmatvec", x)

    def _matmat(self, X: DeviceArray) -> DeviceArray:
        return self._apply("matmat", X)

    def _rmatmat(self, X: DeviceArray) -> DeviceArray:
        return self._apply("rmatmat", X)


class _Flipped(_Derived):
    """The adjoint, or with conjugation on both sides the transpose."""

    def __init__(self, A: LinearOperator, conjugated: bool) -> None:
        super().__init__(A.shape[::-1], A)
        self.A, self._conjugated = A, conjugated

    def _apply(self, method: str, x: DeviceArray) -> DeviceArray:
        opposite = getattr(self.A, method[1:] if method[0] == "r" else f"r{method}")
        return opposite(x.conj()).conj() if self._conjugated else opposite(x)


class _Sum(_Derived):
    def __init__(self, A: LinearOperator, B: LinearOperator) -> None:
        if tuple(A.shape) != tuple(B.shape):
            raise ShapeError(f"cannot add {A} and {B}: shape mismatch")
        super().__init__(A.shape, A, B)

    def _apply(self, method: str, x: DeviceArray) -> DeviceArray:
        A, B = self.args
        return getattr(A, method)(x) + getattr(B, method)(x)


class _Product(_Derived):
    def __init__(self, A: LinearOperator, B: LinearOperator) -> None:
        if A.shape[1] != B.shape[0]:
            raise ShapeError(f"cannot multiply {A} and {B}: shape mismatch")
        super().__init__((A.shape[0], B.shape[1]), A, B)

    def _apply(self, method: str, x: DeviceArray) -> DeviceArray:
        first, second = self.args if method[0] == "r" else self.args[::-1]
        return getattr(second, method)(getattr(first, method)(x))


class _Scaled(_Derived):
    def __init__(self, A: LinearOperator, alpha: Any) -> None:
        if isinstance(alpha, DeviceArray):
            alpha = alpha.copy()  # a later write to the caller's must not change the operator
        super().__init__(A.shape, A, alpha, dtypes=(getattr(alpha, "dtype", alpha),))

    def _apply(self, method: str, x: DeviceArray) -> DeviceArray:
        A, alpha = self.args
        return getattr(A, method)(x) * (alpha.conjugate() if method[0] == "r" else alpha)


class _Power(_Derived):
    def __init__(self, A: LinearOperator, p: Any) -> None:
        check_square(A.shape)
        if not hasattr(p, "__index__") or p < 0:
            raise ArgumentError(f"an operator's power must be an integer that is not negative, not {p!r}")
        super().__init__(A.shape, A, int(p))

    def _apply(self, method: str, x: DeviceArray) -> DeviceArray:
        A, p = self.args
        x = x.copy()
        for _ in range(p):
            x = getattr(A, method)(x)
        return x
