"""Matrices, and comparisons with SciPy."""

import numpy as np
import pytest

import baracuda as bc

sp = pytest.importorskip("scipy.sparse")
theirs = pytest.importorskip("scipy.sparse.linalg")

DTYPES = [np.float32, np.float64, np.complex64, np.complex128]


def normal(shape, dtype=np.float64, seed=0):
    rng = np.random.default_rng(seed)
    values = rng.normal(size=shape)
    return (values + 1j * rng.normal(size=shape) if np.dtype(dtype).kind == "c" else values).astype(dtype)


def poisson(side):
    line = sp.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(side, side))
    return sp.csr_array(sp.kronsum(line, line))


def neumann(side):
    """Singular, with weights that keep rounding from leaving an exact zero pivot."""
    edges = sp.triu(poisson(side), 1).tocsr()
    edges.data = np.random.default_rng(side).uniform(0.5, 2, edges.nnz)
    edges = edges + edges.T
    return sp.csr_array(sp.diags_array(edges.sum(axis=1)) - edges)


def general(m, n=None, dtype=np.float64, seed=1, diagonal=6):
    """Well conditioned, with some four entries in a row."""
    n = n or m
    kept = np.random.default_rng(seed + 100).random((m, n)) < 4 / n
    return sp.csr_array((normal((m, n), dtype, seed) * kept + diagonal * np.eye(m, n)).astype(dtype))


def definite(n, dtype=np.float64, seed=1):
    a = general(n, n, dtype, seed)
    product = a @ a.T.conj()
    return sp.csr_array((product + product.T.conj()) / 2).astype(dtype)


def ours(matrix):
    return getattr(bc.sparse, f"{matrix.format}_array")(matrix)


def assert_close(found, expected, roundings=1000):
    """Compare by the largest element, in roundings of the expected dtype, which the found one must have too."""
    assert isinstance(found, bc.ndarray)
    assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
    bound = roundings * np.finfo(expected.dtype).eps * abs(expected).max(initial=0)
    assert abs(found.get() - expected).max(initial=0) <= bound
