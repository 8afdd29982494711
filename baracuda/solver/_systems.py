"""Linear systems, inverses and determinants, for one use."""

from typing import Any

from baracuda import blas
from baracuda._array.core import DeviceArray
from baracuda._array.data_errors import raise_if
from baracuda._routines import reductions
from baracuda._routines.arguments import as_choice, as_flag, relabel
from baracuda._routines.conversion import as_arrays
from baracuda._routines.manipulation import without_axes
from baracuda._routines.matrices import tril, triu
from baracuda.blas._expressions import mirrored, triangular
from baracuda.solver import _elimination, _spreading
from baracuda.solver._arguments import (
    as_columns,
    as_square_matrices,
    double_dtype,
    fresh,
    in_own_dtype,
    own_dtype,
    require_finite,
    with_dtype,
)
from baracuda.solver._cholesky import indefinite_error, solve_with, triangle
from baracuda.solver._factorization import singular_error
from baracuda.solver._methods import as_method
from baracuda.solver._stacks import any_failed, diagonals, hermitian_from, identities

_GENERAL = (None, "gen", "general", "banded")
_BANDS = {"diagonal": 0, "tridiagonal": 1}
_TRIANGULAR = ("lower triangular", "upper triangular")
_SYMMETRIC, _HERMITIAN, _POSITIVE = ("sym", "symmetric"), ("her", "hermitian"), ("pos", "positive definite")
_STRUCTURES = (*_GENERAL, *_BANDS, *_TRIANGULAR, *_SYMMETRIC, *_HERMITIAN, *_POSITIVE)


def as_vectors(x: DeviceArray) -> DeviceArray:
    """Drop the last axis, of length one, from a result that nothing else has seen."""
    return relabel(x, without_axes(x._layout, (x.ndim - 1,)))


def solve(
    a: Any,
    b: Any,
    lower: bool = False,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
    assume_a: str | None = None,
    transposed: bool = False,
    *,
    method: str | None = None,
    devices: Any = None,
) -> DeviceArray:
    """Return the ``x`` for which ``a @ x == b``, where ``b`` is one vector, or matrices that broadcast with ``a``.

    ``assume_a`` names a structure, such as "pos" or "upper triangular", and nothing outside of that is read. For a
    symmetric one, ``lower`` says which triangle is. Waits, to raise LinAlgError if a matrix is singular.
    """
    (a, b), gpus, home = _spreading.place(devices, method, a, b)
    a, dtype = as_square_matrices(a), own_dtype(a, b)
    a, columns = with_dtype(a, dtype), with_dtype(as_columns(b, a.shape), dtype)
    structure, lower = as_choice(assume_a, "assume_a", _STRUCTURES), as_flag(lower, "lower")
    method = as_method(method)
    if structure in _TRIANGULAR:
        x = solve_triangular(
            a, columns, "T" if transposed else "N", structure == _TRIANGULAR[0], False, False, check_finite
        )
    elif structure in _POSITIVE:
        x = _solve_positive(a.mT if transposed else a, columns, lower != bool(transposed), check_finite, method, gpus)
    else:
        if structure in _BANDS:
            a = tril(triu(a, -_BANDS[structure]), _BANDS[structure])
        elif structure not in _GENERAL:
            a = mirrored(a, None, dtype, lower, structure in _HERMITIAN)
        x = _elimination.solve(a.mT if transposed else a, columns, dtype, check_finite, method, gpus)
    return (as_vectors(x) if b.ndim == 1 else x).to_device(home)


def _solve_positive(
    a: DeviceArray, columns: DeviceArray, lower: bool, finite: bool, method: str | None, gpus: Any
) -> DeviceArray:
    if not gpus or not a.size or not columns.size:
        if finite:
            require_finite(columns)
        return fresh(solve_with(triangle(a, lower, a.dtype, finite, method), lower, columns))
    a = hermitian_from(a, lower)
    require_finite(a, columns)
    x, info = _spreading.solve(a, columns, gpus, positive=True)
    if any_failed(info):
        raise indefinite_error()
    return fresh(x)


def solve_triangular(
    a: Any,
    b: Any,
    trans: Any = 0,
    lower: bool = False,
    unit_diagonal: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> DeviceArray:
    """Return the ``x`` for which ``op(a) @ x == b``, reading one triangle of ``a``.

    Waits, to raise LinAlgError for a zero on the diagonal. ``blas.trsm`` does not.
    """
    a, b = as_arrays(a, b)
    a, lower, unit_diagonal = as_square_matrices(a), as_flag(lower, "lower"), as_flag(unit_diagonal, "unit_diagonal")
    x = blas.trsm(1, a, as_columns(b, a.shape), lower=lower, trans=trans, unit_diagonal=unit_diagonal)
    x = fresh(x[..., 0] if b.ndim == 1 else x)
    if check_finite:
        require_finite(triangular(a, None, x.dtype, lower, unit_diagonal), b)
    if a.size and not unit_diagonal:
        raise_if(reductions.any(diagonals(a) == 0), singular_error())
    return x


def inv(
    a: Any,
    overwrite_a: bool = False,
    check_finite: bool = True,
    *,
    assume_a: str | None = None,
    lower: bool = False,
    method: str | None = None,
) -> DeviceArray:
    """Return the inverse of each matrix. See ``solve`` for the structures, and for the wait."""
    a = in_own_dtype(as_square_matrices(a))
    if as_choice(assume_a, "assume_a", _STRUCTURES) in _GENERAL:
        return _elimination.inverse(a, a.dtype, check_finite, as_method(method))
    return solve(a, identities(a.shape, a.dtype, a.device), lower, False, False, check_finite, assume_a, method=method)


def det(a: Any, overwrite_a: bool = False, check_finite: bool = True, *, method: str | None = None) -> DeviceArray:
    """Return the determinant of each matrix. As in SciPy, it has double precision, for the sake of the range."""
    a = in_own_dtype(as_square_matrices(a))
    return _elimination.det(a, a.dtype, double_dtype(a.dtype), check_finite, as_method(method))
