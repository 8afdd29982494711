"""The factorizations that a library or a kernel computes, in the dtype that they are given.

Each function takes stacks that are not empty, and records one procedure. It returns views of what that fills, and
last LAPACK's status word for each matrix, which is zero for success. None of them waits.
"""

from baracuda import blas
from baracuda._array.core import DeviceArray
from baracuda._array.elementwise import copy
from baracuda._array.operands import runs_kernels
from baracuda._array.primitives import conformed
from baracuda._compiler.layout import Layout, intern
from baracuda._driver.memory import ALIGNMENT
from baracuda._optional import optional_module
from baracuda._routines.arguments import check_fits
from baracuda.blas._storage import dense
from baracuda.dtypes import INT32, INT64, DType
from baracuda.errors import ShapeError
from baracuda.solver import _cpu, _methods
from baracuda.solver._arguments import complex_dtype, real_dtype
from baracuda.solver._methods import BATCHED, STANDARD
from baracuda.solver._packing import Packed

EXACTLY = "exactly"  # a method of LU: the kernel of our own, whose factors hold for a singular matrix too
_MOST_BATCHED = 1 << 20

_LU = Packed("lu", _cpu.lu, "_cuda_lu")
_SUBSTITUTION = Packed("substitution", _cpu.substitution, "_cuda_lu")
_ROW_PLACES = Packed("row_places", _cpu.row_places, "_cuda_lu")
_CHOLESKY = Packed("cholesky", _cpu.cholesky, "_cuda_factors")
_REFLECTORS = Packed("reflectors", _cpu.reflectors, "_cuda_factors")
_QR = Packed("qr", _cpu.qr, "_cuda_factors")
_REFLECTION = Packed("reflection", _cpu.reflection, "_cuda_factors")
_SVD = Packed("svd", _cpu.svd, "_cuda_spectra")
_EIGH = Packed("eigh", _cpu.eigh, "_cuda_spectra")
_SCREENED_EIGH = Packed("screened_eigh", _cpu.screened_eigh, "_cuda_spectra")
_EIG = Packed("eig", _cpu.eig, "_cuda_spectra")


def _vectors(a: DeviceArray, dtype: DType, *length: int) -> Layout:
    return intern(a._layout.engine, dtype, a.shape[:-2] + length)


def _matrices(a: DeviceArray, *shape: int, dtype: DType | None = None) -> Layout:
    shape = a.shape[:-2] + (shape or a.shape[-2:])
    return dense(a._layout.engine, a.dtype if dtype is None else dtype, shape, by_columns=True)


def _statuses(a: DeviceArray) -> Layout:
    return _vectors(a, INT32)


def _stored_as(a: DeviceArray, layout: Layout) -> DeviceArray:
    """A library may choose its kernels by alignment, which must not decide a result."""
    return conformed(a, check_fits(layout), ALIGNMENT if runs_kernels(a) else 1)


def _check_size(a: DeviceArray, method: str | None) -> None:
    """One block of threads has a whole matrix, and cannot be stopped in the minutes that a large one takes."""
    if method == BATCHED and a.shape[-2] * a.shape[-1] > _MOST_BATCHED and runs_kernels(a):
        raise ShapeError(
            f"method='batched' takes matrices of up to {_MOST_BATCHED:,} elements, not of shape {a.shape[-2:]}; "
            "leave method out"
        )


def _need_scipy(a: DeviceArray) -> None:
    if not runs_kernels(a):
        optional_module("scipy.linalg")


def lu(a: DeviceArray, method: str | None) -> list[DeviceArray]:
    """Return L and U in one matrix, and the row that each row was swapped with."""
    _check_size(a, method)
    method = method or _methods.for_elimination(a.shape)
    if method == BATCHED and a.shape[-2] == a.shape[-1]:
        return list(blas.getrf(a))
    _need_scipy(a)
    return _LU.update(a, (_matrices(a), _vectors(a, INT32, min(a.shape[-2:])), _statuses(a)), (), method)


def substitution(
    factors: DeviceArray, pivots: DeviceArray, b: DeviceArray, trans: str, method: str | None
) -> DeviceArray:
    """Return the solutions, for stacks of one shape and dtype."""
    if (method or _methods.for_elimination(factors.shape)) == BATCHED:
        return blas.getrs(factors, pivots, b, trans=trans)
    _need_scipy(b)
    operands = (_stored_as(factors, _matrices(factors)), copy(pivots, _vectors(b, INT64, b.shape[-2])) + 1)
    return _SUBSTITUTION.update(b, (_matrices(b), _statuses(b)), operands, trans)[0]


def row_places(factors: DeviceArray, pivots: DeviceArray) -> DeviceArray:
    """Return the row of the factors' product that each row of the matrix is."""
    parts = (_vectors(factors, INT32, factors.shape[-2]), _statuses(factors))
    return _ROW_PLACES.fill(parts, [_stored_as(pivots, _vectors(factors, INT32, pivots.shape[-1]))])[0]


def cholesky(a: DeviceArray, method: str | None) -> list[DeviceArray]:
    """Return matrices with the factor of each lower triangle in its place. A status counts the rows to a bad pivot."""
    return _CHOLESKY.update(a, (_matrices(a), _statuses(a)), (), method or _methods.for_elimination(a.shape))


def reflectors(a: DeviceArray, method: str | None, pivoting: bool = False) -> list[DeviceArray]:
    """Return R above Householder vectors, those vectors' scales, and the order of the columns if they are pivoted."""
    _check_size(a, method)
    if pivoting:
        _need_scipy(a)
    m, n = a.shape[-2:]
    parts = (_matrices(a), _vectors(a, a.dtype, min(m, n)), _vectors(a, INT32, n * pivoting), _statuses(a))
    return _REFLECTORS.update(a, parts, (), BATCHED if pivoting else method or _methods.for_qr(a.shape))


def qr(a: DeviceArray, columns: int, method: str | None) -> list[DeviceArray]:
    """Return R as ``reflectors`` does, and Q with this many columns: as ``a`` has rows, or as its shorter side."""
    _check_size(a, method)
    parts = (_matrices(a), _matrices(a, a.shape[-2], columns), _statuses(a))
    return _QR.update(a, parts, (), method or _methods.for_qr(a.shape))


def reflection(
    factors: DeviceArray, tau: DeviceArray, b: DeviceArray, adjoint: bool, method: str | None
) -> DeviceArray:
    """Return ``b`` multiplied by the square Q, or by its adjoint, for stacks of one shape and dtype."""
    _need_scipy(b)
    operands = (_stored_as(factors, _matrices(factors)), _stored_as(tau, _vectors(b, b.dtype, tau.shape[-1])))
    method = method or _methods.for_qr(factors.shape)
    return _REFLECTION.update(b, (_matrices(b), _statuses(b)), operands, adjoint, method)[0]


def svd(a: DeviceArray, left: int, right: int, method: str) -> list[DeviceArray]:
    """Return U, S, and V's adjoint by the standard method or else V, with this many vectors on each side.

    That is none, one for each value, or all. A GPU takes no wide matrices.
    """
    _check_size(a, method)
    m, n = a.shape[-2:]
    v = _matrices(a, right, n) if method == STANDARD else _matrices(a, n, right)
    parts = (_matrices(a), _matrices(a, m, left), _vectors(a, real_dtype(a.dtype), min(m, n)), v, _statuses(a))
    return _SVD.update(a, parts, (), method)[1:]


def eigh(a: DeviceArray, vectors: bool, lower: bool, method: str) -> list[DeviceArray]:
    """Return the eigenvectors of Hermitian matrices, or garbage, and their ascending eigenvalues.

    Both triangles are filled. On the CPU, the signs of the vectors depend on which one is said to be read.
    """
    parts = (_matrices(a), _vectors(a, real_dtype(a.dtype), a.shape[-1]), _statuses(a))
    return _EIGH.update(a, parts, (), vectors, lower, method)


def screened_eigh(a: DeviceArray, vectors: bool, lower: bool, method: str) -> list[DeviceArray]:
    """As ``eigh``, for matrices that have not been tamed. One status word says whether any needed that, or failed."""
    parts = (_matrices(a), _vectors(a, real_dtype(a.dtype), a.shape[-1]), intern(a._layout.engine, INT32, ()))
    return _SCREENED_EIGH.update(a, parts, (), vectors, lower, method)


def eig(a: DeviceArray, vectors: bool, method: str) -> list[DeviceArray]:
    """Return complex eigenvalues, and all right eigenvectors or none.

    By the standard method those of a real matrix are real: the columns of a conjugate pair hold the real and the
    imaginary part of the first one's vector.
    """
    _check_size(a, method)
    n, dtype = a.shape[-1], complex_dtype(a.dtype)
    v = _matrices(a, n, n * vectors, dtype=a.dtype if method == STANDARD else dtype)
    return _EIG.update(a, (_matrices(a), _vectors(a, dtype, n), v, _statuses(a)), (), method)[1:]
