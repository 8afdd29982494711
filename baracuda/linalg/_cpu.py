"""The host forms of the procedures, on NumPy's LAPACK. Each takes its results, its status words, then its operands.

The status words start at zero. A ``LinAlgError`` sets them all.
"""

import numpy as np


def solve(x: np.ndarray, info: np.ndarray, a: np.ndarray, b: np.ndarray) -> None:
    try:
        x[...] = np.linalg.solve(a, b)
    except np.linalg.LinAlgError:
        singular = np.linalg.slogdet(a).sign == 0
        info[...] = singular
        x[...] = np.linalg.solve(np.where(singular[..., None, None], np.eye(a.shape[-1]), a), b)


def slogdet(sign: np.ndarray, logarithm: np.ndarray, info: np.ndarray, a: np.ndarray) -> None:
    sign[...], logarithm[...] = np.linalg.slogdet(a)


def cholesky(factor: np.ndarray, info: np.ndarray, a: np.ndarray) -> None:
    factor[...] = np.linalg.cholesky(a)


def reflectors(factors: np.ndarray, tau: np.ndarray, info: np.ndarray, a: np.ndarray) -> None:
    factors.mT[...], tau[...] = np.linalg.qr(a, "raw")


def qr(q: np.ndarray, factors: np.ndarray, info: np.ndarray, a: np.ndarray) -> None:
    columns = q.shape[-1]
    q[...], factors[..., :columns, :] = np.linalg.qr(a, "complete" if columns > a.shape[-1] else "reduced")


def svd(u: np.ndarray, s: np.ndarray, vh: np.ndarray, info: np.ndarray, a: np.ndarray) -> None:
    if u.size:
        u[...], s[...], vh[...] = np.linalg.svd(a, full_matrices=(u.shape[-1], vh.shape[-2]) == a.shape[-2:])
    else:
        s[...] = np.linalg.svdvals(a)


def small_svd(u: np.ndarray, s: np.ndarray, v: np.ndarray, info: np.ndarray, a: np.ndarray) -> None:
    svd(u, s, v.mT, info, a)
    np.conjugate(v, out=v)


def eigh(w: np.ndarray, v: np.ndarray, info: np.ndarray, a: np.ndarray, upper: bool) -> None:
    if v.size:
        w[...], v[...] = np.linalg.eigh(a, "U" if upper else "L")
    else:
        w[...] = np.linalg.eigvalsh(a, "U" if upper else "L")


def eig(w: np.ndarray, v: np.ndarray, info: np.ndarray, a: np.ndarray) -> None:
    if not v.size:
        w[...] = np.linalg.eigvals(a)
        return
    w[...], vectors = np.linalg.eig(a)
    v[...] = vectors if v.dtype.kind == "c" else np.where(w.imag[..., None, :] < 0, -vectors.imag, vectors.real)
