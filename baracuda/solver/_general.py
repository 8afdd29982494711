"""Eigenvalues and eigenvectors of any square matrices, and of pairs whose second is invertible."""

from typing import Any, NamedTuple

from baracuda._array import primitives
from baracuda._array.core import DeviceArray
from baracuda._array.elementwise import assign, full
from baracuda._routines import reductions, ufuncs
from baracuda._routines.conversion import as_arrays
from baracuda._routines.joining import stack
from baracuda._routines.product_ufuncs import matmul
from baracuda._routines.searching import where
from baracuda._routines.statistics import squared_magnitude
from baracuda.errors import LinAlgError
from baracuda.solver import _elimination, _methods, _procedures
from baracuda.solver._arguments import (
    as_square_matrices,
    check_same_size,
    complex_dtype,
    fresh,
    not_finite_error,
    own_dtype,
    with_dtype,
)
from baracuda.solver._methods import STANDARD, as_method
from baracuda.solver._stacks import adjoint, any_of_each, tame, unfilled


class Spectrum(NamedTuple):
    values: DeviceArray  # complex
    vectors: DeviceArray  # real if the matrices and all of their eigenvalues are; empty unless they were asked for
    all_real: bool


def spectrum(a: DeviceArray, vectors: bool, finite: bool = False, method: str | None = None) -> Spectrum:
    """Waits, to raise LinAlgError for inf or NaN, or with ``finite``, SciPy's error."""
    is_real = a.dtype.kind != "c"
    if not a.size:
        return Spectrum(unfilled(a, a.shape[:-1], complex_dtype(a.dtype)), a, is_real)
    tamed, method = tame(a), method or _methods.for_eig(a.shape)
    w, v, info = _procedures.eig(tamed.matrices, vectors, method)
    not_finite, failed, has_pairs = any_of_each(tamed.not_finite, info, w.imag)
    if not_finite:
        raise not_finite_error() if finite else LinAlgError("Array must not contain infs or NaNs")
    if failed:
        if method == STANDARD:
            raise LinAlgError("Eigenvalues did not converge")
        again = info != 0
        w[again], v[again], _ = spectrum(tamed.matrices[again], vectors, method=STANDARD)
        has_pairs = bool(reductions.any(w.imag))
    if is_real and not has_pairs:
        v = v.real
    elif vectors and v.dtype.kind != "c":
        v = _unpack_pairs(w, v)
    return Spectrum(tamed.values(w), v, is_real and not has_pairs)


def _unpack_pairs(w: DeviceArray, packed: DeviceArray) -> DeviceArray:
    first, second = w.imag[..., None, :] > 0, w.imag[..., None, :] < 0
    before, after = (primitives.roll(packed, (0,) * (packed.ndim - 1) + (shift,)) for shift in (1, -1))
    v = unfilled(w, packed.shape, w.dtype)
    assign(v.real, where(second, before, packed))
    assign(v.imag, where(first, after, where(second, -packed, 0.0)))
    return v


def eig(
    a: Any,
    b: Any = None,
    left: bool = False,
    right: bool = True,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
    homogeneous_eigvals: bool = False,
    *,
    method: str | None = None,
) -> Any:
    """Return the complex eigenvalues ``w`` in no particular order, then left eigenvectors, then right ones, as asked.

    Those are columns of length one. With ``b``, which must be invertible, ``a @ v == w * b @ v``; accuracy falls with
    its condition number. Left eigenvectors come from inverting the right ones, so those must be independent. Waits.
    """
    arrays = as_arrays(*([a] if b is None else [a, b]))
    dtype, method = own_dtype(*arrays), as_method(method)
    a, *others = (with_dtype(as_square_matrices(each), dtype) for each in arrays)
    for each in others:
        check_same_size(a, each)
        try:
            a = _elimination.solve(each, a, dtype, check_finite)
        except LinAlgError:
            raise LinAlgError("b is singular, and eig takes only an invertible one") from None
    w, v, _ = spectrum(a, bool(left or right), check_finite, method)
    results = [fresh(stack([w, full(w._layout, 1)], -2) if homogeneous_eigvals else w)]
    if left:
        results.append(_left_vectors(matmul(others[0], v) if others else v))
    if right:
        results.append(fresh(v))
    return tuple(results) if left or right else results[0]


def _left_vectors(images: DeviceArray) -> DeviceArray:
    try:
        columns = adjoint(_elimination.inverse(images, images.dtype))
    except LinAlgError:
        raise LinAlgError("left eigenvectors need a matrix that is not defective") from None
    columns = columns / reductions.max(abs(columns), -2, keepdims=True, initial=0)
    return fresh(columns / ufuncs.sqrt(reductions.sum(squared_magnitude(columns), -2, keepdims=True)))


def eigvals(
    a: Any,
    b: Any = None,
    overwrite_a: bool = False,
    check_finite: bool = True,
    homogeneous_eigvals: bool = False,
    *,
    overwrite_b: bool = False,
    method: str | None = None,
) -> DeviceArray:
    """Return the eigenvalues that ``eig`` does.

    Name the arguments after ``overwrite_a``: their order is SciPy 1.17's, and 1.18 put ``overwrite_b`` before them.
    """
    return eig(a, b, right=False, check_finite=check_finite, homogeneous_eigvals=homogeneous_eigvals, method=method)
