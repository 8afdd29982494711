"""The host forms of ``_procedures``. What ``bc.linalg`` needs runs on NumPy's LAPACK, and the rest on SciPy's."""

from typing import Any

import numpy as np

from baracuda._optional import optional_module
from baracuda.solver._arguments import SAFE_EXPONENTS
from baracuda.solver._methods import STANDARD


def _lapack(name: str, a: np.ndarray) -> Any:
    return optional_module("scipy.linalg").get_lapack_funcs(name, dtype=a.dtype)


def lu(a: np.ndarray, pivots: np.ndarray, info: np.ndarray, method: str) -> None:
    getrf = _lapack("getrf", a)
    for i in np.ndindex(info.shape):
        a[i], pivots[i], info[i] = getrf(a[i], overwrite_a=True)


def substitution(b: np.ndarray, info: np.ndarray, factors: np.ndarray, from_one: np.ndarray, trans: str) -> None:
    getrs = _lapack("getrs", b)
    for i in np.ndindex(info.shape):
        b[i], _ = getrs(factors[i], from_one[i] - 1, b[i], trans="NTC".index(trans), overwrite_b=True)


def row_places(places: np.ndarray, info: np.ndarray, pivots: np.ndarray) -> None:
    places[...] = np.arange(places.shape[-1])
    for k in range(pivots.shape[-1]):
        other = pivots[..., k, None]
        places[...] = np.where(places == k, other, np.where(places == other, k, places))


def cholesky(a: np.ndarray, info: np.ndarray, method: str) -> None:
    a[...] = np.linalg.cholesky(a)


def reflectors(a: np.ndarray, tau: np.ndarray, order: np.ndarray, info: np.ndarray, method: str) -> None:
    if not order.size:
        a.mT[...], tau[...] = np.linalg.qr(a, "raw")
        return
    for i in np.ndindex(info.shape):
        (a[i], tau[i]), _, order[i] = optional_module("scipy.linalg").qr(
            a[i], mode="raw", pivoting=True, check_finite=False
        )


def qr(a: np.ndarray, q: np.ndarray, info: np.ndarray, method: str) -> None:
    columns = q.shape[-1]
    q[...], a[..., :columns, :] = np.linalg.qr(a, "complete" if columns > a.shape[-1] else "reduced")


def reflection(
    b: np.ndarray, info: np.ndarray, factors: np.ndarray, tau: np.ndarray, adjoint: bool, method: str
) -> None:
    name, trans = ("unmqr", "C") if b.dtype.kind == "c" else ("ormqr", "T")
    ormqr = _lapack(name, b)
    for i in np.ndindex(info.shape):
        # LAPACK changes the reflectors while it works, and another thread may be reading them.
        problem = ("L", trans if adjoint else "N", factors[i][:, : tau.shape[-1]].copy("F"), tau[i], b[i])
        length = int(ormqr(*problem, -1)[1][0].real)
        b[i] = ormqr(*problem, max(length, b.shape[-1]), overwrite_c=True)[0]


def svd(a: np.ndarray, u: np.ndarray, s: np.ndarray, v: np.ndarray, info: np.ndarray, method: str) -> None:
    if u.size:
        vh = v if method == STANDARD else v.mT
        u[...], s[...], vh[...] = np.linalg.svd(a, full_matrices=(u.shape[-1], vh.shape[-2]) == a.shape[-2:])
        if method != STANDARD:
            np.conjugate(v, out=v)
    else:
        s[...] = np.linalg.svdvals(a)


def eigh(a: np.ndarray, w: np.ndarray, info: np.ndarray, vectors: bool, lower: bool, method: str) -> None:
    if vectors:
        w[...], a[...] = np.linalg.eigh(a, "L" if lower else "U")
    else:
        w[...] = np.linalg.eigvalsh(a, "L" if lower else "U")


def screened_eigh(a: np.ndarray, w: np.ndarray, doubt: np.ndarray, *settings: Any) -> None:
    peaks, bound = abs(a).max((-2, -1)), 2.0 ** SAFE_EXPONENTS[w.dtype]
    if ((peaks < bound) & ((peaks == 0) | (peaks * bound >= 1))).all():
        eigh(a, w, doubt, *settings)
    else:
        doubt[...] = 1


def eig(a: np.ndarray, w: np.ndarray, v: np.ndarray, info: np.ndarray, method: str) -> None:
    if not v.size:
        w[...] = np.linalg.eigvals(a)
        return
    w[...], vectors = np.linalg.eig(a)
    v[...] = vectors if v.dtype.kind == "c" else np.where(w.imag[..., None, :] < 0, -vectors.imag, vectors.real)
