"""Matrices for the tests of ``linalg``, and a comparison that allows for another library's rounding."""

import numpy as np

from tests.compare import compare
from tests.schedules.support import signed_noise

DTYPES = ["f8", "c16", "f4", "c8"]
NUMPY = np.lib.NumpyVersion(np.__version__)
SINGULAR = np.array([[1.0, 2], [2, 4]])

# For numbers near one, computed in double precision from matrices with a modest condition number.
CLOSE = {"ulps": 16, "atol": 1e-11}


def normal(shape, dtype="f8", seed=0):
    return signed_noise(shape, dtype, seed)


def regular(shape, dtype="f8"):
    """Return well-conditioned matrices whose rows must be swapped to factorize them."""
    n = shape[-1]
    return (normal(shape, dtype) / (4 * max(n, 1) ** 0.5) + np.roll(np.eye(n), 1, 0)).astype(dtype)


def adjoint(a):
    return a.conj().swapaxes(-1, -2)


def positive_definite(shape, dtype="f8"):
    a = regular(shape, dtype)
    return a @ adjoint(a)


def agree(function, *inputs, **options):
    """As ``compare``, for ``function(xp.linalg, *inputs)``, whose named tuples are each library's own."""

    def call(xp, *arrays):
        result = function(xp.linalg, *arrays)
        return tuple(result) if isinstance(result, tuple) else result

    compare(call, *inputs, **CLOSE | options)


def assert_near(got, want, dtype):
    """Assert that a product of factors, each rounded to ``dtype``, is what it should be."""
    size = np.abs(want).max(initial=1)
    np.testing.assert_allclose(got, np.broadcast_to(want, got.shape), 0, 1000 * size * np.finfo(dtype).eps)


def assert_orthonormal(columns):
    assert_near(adjoint(columns) @ columns, np.eye(columns.shape[-1]), columns.dtype)


def assert_alike(results, wanted):
    """Assert that NumPy's results have the same names, shapes and dtypes, and return ours on the host."""
    assert results._fields == wanted._fields
    assert [(each.shape, each.dtype) for each in results] == [(each.shape, each.dtype) for each in wanted]
    return [each.get() for each in results]
