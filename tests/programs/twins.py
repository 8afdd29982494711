"""In NumPy, what programs call and NumPy lacks."""

import functools
import types

import numpy as np

import baracuda as bc


def _stored(value, out):
    if out is None:
        return value
    out[...] = value
    return out


def _gemm(alpha, a, b, beta=0, c=None, out=None):
    return _stored(alpha * (a @ b) + (beta * c if beta else 0), out)


def _axpy(alpha, x, y):
    y += alpha * x


def _trsm(alpha, a, b, lower):
    return np.linalg.solve(np.tril(a) if lower else np.triu(a), alpha * b)


_BLAS = types.SimpleNamespace(
    gemm=_gemm,
    gemv=_gemm,
    syrk=lambda alpha, a: np.triu(alpha * (a @ a.T)),
    ger=lambda alpha, x, y, a, out=None: _stored(a + alpha * np.outer(x, y), out),
    dot=np.dot,
    axpy=_axpy,
    trsm=_trsm,
)
_SPARSE = types.SimpleNamespace(csr_array=np.array, csc_array=np.array, coo_array=np.array, matmul=np.matmul)


@functools.lru_cache(64)
def _draw(seed, method, *arguments):
    return getattr(bc.random.default_rng(seed, device="cpu"), method)(*arguments).get()


class _Generator:
    """NumPy has no such stream. These are our own draws, made alone on the CPU, which every device must repeat."""

    def __init__(self, seed):
        self._seed = seed

    def __getattr__(self, method):
        return lambda *arguments: _draw(self._seed, method, *arguments).copy()


MODULES = {"blas": _BLAS, "sparse": _SPARSE, "random": types.SimpleNamespace(default_rng=_Generator)}


def reduce_by(x, y):
    """The twin of ``compiled.reduce_by``."""
    for _ in range(2):
        x = np.where(x > y, x - y, x)
    return x[()]


def add_twice(source, target):
    """The twin of ``compiled.add_twice``."""
    target += 2 * source
