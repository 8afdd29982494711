"""``eigsh``: its arguments, and the spectral transformations that turn each mode into one Hermitian map."""

import functools
import math
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from baracuda import solver
from baracuda._array.core import DeviceArray
from baracuda._engine.devices import get_engine
from baracuda._engine.engine import Engine
from baracuda._routines.arguments import as_choice
from baracuda._routines.conversion import as_array, cast
from baracuda._routines.matrices import eye as dense_eye
from baracuda.dtypes import DType
from baracuda.errors import ArgumentError, ArgumentTypeError, ConvergenceError, ShapeError, SingularError
from baracuda.rand import default_rng
from baracuda.solver._arguments import real_dtype
from baracuda.sparse._construction import eye_array
from baracuda.sparse._formats import sparray
from baracuda.sparse.linalg._arguments import as_count, as_real, as_vector, check_square, engine_of, working_dtype
from baracuda.sparse.linalg._basis import Map
from baracuda.sparse.linalg._direct import cholesky, splu
from baracuda.sparse.linalg._gmres import gmres
from baracuda.sparse.linalg._iterating import dtype_of, product, read_norm, safe_scale
from baracuda.sparse.linalg._lanczos import SCORES, Lanczos, Problem
from baracuda.sparse.linalg._matrices import MatrixOperator, as_operator, prepared
from baracuda.sparse.linalg._operator import LinearOperator
from baracuda.sparse.linalg._short_recurrences import cg

# From a mode's eigenvalue and the shift, to the problem's.
_UNSHIFTED: dict[str, Callable[[np.ndarray, float], np.ndarray]] = {
    "normal": lambda theta, sigma: sigma + 1 / theta,
    "buckling": lambda theta, sigma: sigma * theta / (theta - 1),
    "cayley": lambda theta, sigma: sigma * (theta + 1) / (theta - 1),
}
_INNER_RESTART = 60


def eigsh(
    A: Any,
    k: int = 6,
    M: Any = None,
    sigma: float | None = None,
    which: str = "LM",
    v0: Any = None,
    ncv: int | None = None,
    maxiter: int | None = None,
    tol: float = 0,
    return_eigenvectors: bool = True,
    Minv: Any = None,
    OPinv: Any = None,
    mode: str = "normal",
    rng: Any = None,
) -> Any:
    """Return ``k`` eigenvalues of a Hermitian ``A``, ascending, and their vectors as columns: ``A @ v = w * M @ v``.

    ``which`` asks for the largest or smallest in magnitude ("LM", "SM") or in value ("LA", "SA"), or for both ends
    ("BE"). With ``sigma`` it applies to ``1 / (w - sigma)``, so "LM" gives the nearest. A repeated eigenvalue comes as
    often as it occurs. After ``maxiter`` restarts, ``ArpackNoConvergence`` holds the pairs that did converge.

    >>> w, v = eigsh(np.diag([1.0, 5.0, 2.0, 5.0]), k=2)
    >>> w.round(9).tolist()
    [5.0, 5.0]
    """
    engine = engine_of(A, M, v0, Minv, OPinv) or get_engine()
    A, M, Minv, OPinv = (None if each is None else as_operator(each, engine) for each in (A, M, Minv, OPinv))
    n = check_square(A.shape)
    for name, each in {"M": M, "Minv": Minv, "OPinv": OPinv}.items():
        if each is not None and tuple(each.shape) != (n, n):
            raise ShapeError(f"{name} must have the shape of A, {(n, n)}, not {each.shape}")
    k, tol = as_count(k, "k", 6), max(0.0, as_real(tol, "tol"))
    as_choice(which, "which", (*SCORES, "BE"))
    sigma = None if sigma is None else as_real(sigma, "sigma")
    _check_mode(mode, sigma, M, Minv, OPinv)
    dtype = working_dtype(*[dtype_of(each) for each in (A, M) if each is not None])
    if k >= n:
        return _all_pairs(A, M, dtype, return_eigenvectors)
    ncv = min(n, as_count(ncv, "ncv", max(2 * k + 1, 20), least=k + 1))
    restarts = as_count(maxiter, "maxiter", 10 * n)
    start = None if v0 is None else _as_start(as_vector(v0, "v0", n, engine), dtype)

    apply, weight = _transform(A, M, sigma, mode, Minv, OPinv, dtype, engine, tol)
    # With no seed, a rerun gives the same bits, as every other function does.
    generator = default_rng(0 if rng is None else rng, device=engine.name)

    def random() -> DeviceArray:
        parts = generator.standard_normal((n, 2) if dtype.kind == "c" else n, real_dtype(dtype))
        return parts.view(dtype).reshape(n)

    probe = apply(random())
    scale = safe_scale(probe, read_norm(probe))
    scaled = apply if scale == 1 else lambda x: apply(x) * scale
    lanczos = Lanczos(
        Problem(engine, dtype, n, scaled, weight, sigma is not None, random), k, which, ncv, tol, restarts
    )
    converged = lanczos.run(start)
    with np.errstate(divide="ignore"):
        values = lanczos.values / scale if sigma is None else _UNSHIFTED[mode](lanczos.values / scale, sigma)
    # Without the vectors, SciPy puts the most wanted last.
    by_score = converged and not return_eigenvectors and sigma is None and which != "BE"
    order = np.argsort(SCORES[which](values) if by_score else values, kind="stable")
    w = as_array(values[order].astype(real_dtype(dtype)), engine)
    if converged and not return_eigenvectors:
        return w
    v = lanczos.basis.combine(np.eye(len(order))[order]).T
    if not converged:
        message = f"only {len(w)} of {k} eigenpairs converged in {restarts} restarts; raise ncv, maxiter or tol"
        raise ConvergenceError(f"{message}, or give sigma for eigenvalues that are close together", w, v)
    return w, v


def _check_mode(mode: Any, sigma: float | None, M: Any, Minv: Any, OPinv: Any) -> None:
    as_choice(mode, "mode", tuple(_UNSHIFTED))
    if sigma is None and OPinv is not None:
        raise ArgumentError("OPinv should not be specified with sigma = None")
    if Minv is not None and (M is None or sigma is not None):
        raise ArgumentError("Minv should be specified only with M, and without sigma")
    if sigma is not None and (not math.isfinite(sigma) or (not sigma and mode != "normal")):
        raise ArgumentError(f"sigma cannot be {sigma} in mode {mode!r}")


def _as_start(v0: DeviceArray, dtype: DType) -> DeviceArray:
    start = cast(v0, dtype, "C", "same_kind")
    if not 0 < float(largest := abs(start).max()) < math.inf:
        raise ArgumentError("v0 must be finite, and not all zeros")
    return start / largest


def _all_pairs(A: LinearOperator, M: LinearOperator | None, dtype: DType, vectors: bool) -> Any:
    matrices = [getattr(each, "A", None) if type(each) is MatrixOperator else None for each in (A, M) if each]
    if not all(isinstance(each, DeviceArray) for each in matrices):
        raise ArgumentTypeError(f"k must be under {A.shape[0]} unless the matrices are dense; reduce k, or use eigh")
    warnings.warn("k >= N for an N * N matrix, so eigsh returns all that eigh does", RuntimeWarning, stacklevel=3)
    return solver.eigh(*[as_array(each).astype(dtype) for each in matrices], eigvals_only=not vectors)


def _transform(
    A: LinearOperator,
    M: LinearOperator | None,
    sigma: float | None,
    mode: str,
    Minv: LinearOperator | None,
    OPinv: LinearOperator | None,
    dtype: DType,
    engine: Engine,
    tol: float,
) -> tuple[Map, Map | None]:
    """Return the map whose eigenvectors are the problem's, and the weight of the product in which it is Hermitian."""

    def times(operator: LinearOperator) -> Map:
        return functools.partial(product, prepared(operator, dtype))

    weight = None if M is None else times(M)
    if sigma is None:
        by_A = times(A)
        if M is None:
            return by_A, None
        by_inverse = _inverse(M, dtype, tol, definite=True) if Minv is None else times(Minv)
        return lambda x: by_inverse(by_A(x)), weight
    solve = _inverse(_shifted(A, M, sigma, dtype, engine), dtype, tol) if OPinv is None else times(OPinv)
    by_M = weight or (lambda x: x)
    if mode == "normal":
        return lambda x: solve(by_M(x)), weight
    by_A = times(A)
    if mode == "buckling":
        return lambda x: solve(by_A(x)), by_A
    return lambda x: solve(by_A(x) + sigma * by_M(x)), weight


def _shifted(A: LinearOperator, M: LinearOperator | None, sigma: float, dtype: DType, engine: Engine) -> LinearOperator:
    n = A.shape[0]
    if not sigma:
        return A
    if type(A) is not MatrixOperator or (M is not None and type(M) is not MatrixOperator):
        return A - sigma * (M or LinearOperator((n, n), lambda x: x, dtype=dtype))
    identity = eye_array if isinstance(A.A, sparray) else dense_eye
    other = identity(n, dtype=dtype, device=engine.name) if M is None else M.A.astype(dtype)
    return MatrixOperator(A.A.astype(dtype) - other * sigma)


def _inverse(operator: LinearOperator, dtype: DType, tol: float, definite: bool = False) -> Map:
    """A matrix is factorized. It may be all but singular, as it is for a shift that is near an eigenvalue."""
    if type(operator) is not MatrixOperator:
        rtol = max(tol, 100 * math.sqrt(operator.shape[0]) * float(np.finfo(dtype).eps))
        return functools.partial(_solve_iteratively, operator, definite, rtol)
    matrix = operator.A.astype(dtype, copy=False)
    if isinstance(matrix, sparray):
        return (cholesky(matrix) if definite else splu(matrix, check=False)).solve
    if definite:
        return functools.partial(solver.cho_solve, solver.cho_factor(matrix), check_finite=False)
    with warnings.catch_warnings(action="ignore"):
        factors = solver.lu_factor(matrix)
    if not factors[0].diagonal().all():
        raise SingularError("sigma is exactly an eigenvalue, so the shifted matrix is singular; move it a little")
    return functools.partial(solver.lu_solve, factors, check_finite=False)


def _solve_iteratively(operator: LinearOperator, definite: bool, rtol: float, b: DeviceArray) -> DeviceArray:
    x, info = (
        cg(operator, b, rtol=rtol)
        if definite
        else gmres(operator, b, rtol=rtol, restart=_INNER_RESTART, maxiter=b.size)
    )
    if info:
        raise ConvergenceError(
            f"an operator could not be inverted by iteration; pass {'Minv' if definite else 'OPinv'}"
        )
    return x
