import numpy as np
import pytest

import baracuda as bc
from tests.compare import DTYPES, cases, sample
from tests.linalg.support import NUMPY, SINGULAR, agree, normal, regular

pytestmark = pytest.mark.usefixtures("device")

VECTOR_ORDERS = [None, 0, 1, -1, 2, 3, 0.5, -2.5, np.inf, -np.inf]
MATRIX_ORDERS = [None, "fro", "nuc", 1, -1, 2, -2, np.inf, -np.inf]


@pytest.mark.parametrize("dtype", ["f4", "c16"])
@pytest.mark.parametrize("order", VECTOR_ORDERS)
def test_vectors(order, dtype):
    def function(la, a):
        whole = la.norm(a[0, 0], order), la.vector_norm(a, ord=order)
        return *whole, la.norm(a, order, 1), la.vector_norm(a, axis=(2, 0), keepdims=True, ord=order)

    agree(function, normal((2, 3, 4), dtype))


@pytest.mark.parametrize("dtype", ["f4", "c16"])
@pytest.mark.parametrize("order", MATRIX_ORDERS)
def test_matrices(order, dtype):
    def function(la, a):
        return la.norm(a[0], order), la.norm(a, order, (2, 0), True), la.matrix_norm(a, ord=order)

    agree(function, normal((2, 3, 4), dtype))


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_dtypes(dtype):
    agree(lambda la, a: (la.norm(a), la.norm(a, 1)), sample((3, 4), dtype), ulps=2, atol=0)


@pytest.mark.parametrize("order", VECTOR_ORDERS)
def test_special_values(order):
    a = np.array([[0, 0], [0, 1], [np.inf, 1], [np.nan, 1], [1e200, 1e200], [1e-200, -0.0]])
    agree(lambda la, a: la.norm(a, order, -1), a, atol=0)


@pytest.mark.parametrize(
    "function",
    cases(
        lambda la, a: (la.norm(a), la.norm(a, keepdims=True), la.norm(a.T[::2]), la.norm(a[0], "f")),
        lambda la, a: (la.norm(-3), la.norm(a[0, 0, 0], keepdims=True), la.vector_norm(-3.0), la.norm([[3, 4]])),
        lambda la, a: (la.norm(a[:0]), la.norm(a[:, :0], 1, 1), la.norm(a[:0], 2, (1, 2)), la.norm(a[0, :0], "nuc")),
        lambda la, a: (
            la.norm(a, np.float32(3), np.int8(1)),
            la.norm(a, np.array(2), (0,)),
            la.vector_norm(a, axis=()),
        ),
    ),
)
def test_operands_and_keywords(function):
    agree(function, normal((2, 3, 4)))


@pytest.mark.skipif(NUMPY < "2.3.0", reason="this NumPy raises")
def test_the_greatest_of_nothing_is_zero():
    agree(lambda la, a: (la.norm(a, 2), la.norm(a, 1), la.norm(a.T, np.inf), la.norm(a[0], np.inf)), np.ones((3, 0)))


@pytest.mark.parametrize("order", MATRIX_ORDERS)
def test_cond(order):
    single = "c8" if NUMPY >= "2.4.0" else "f4"  # older versions give a complex number
    agree(
        lambda la, a: (la.cond(a, order), la.cond(a[0].astype(single), order), la.cond(a[:0], order)),
        regular((3, 4, 4)),
    )


@pytest.mark.parametrize("order", [None, -2, "nuc"])
def test_cond_by_singular_values_takes_inf_and_nan(order):
    # Older versions of NumPy raise for these.
    a = np.stack([np.zeros((2, 2)), np.diag([1, np.inf]), np.diag([1, np.nan]), np.eye(2)])
    np.testing.assert_allclose(
        bc.linalg.cond(a, order).get(), [np.inf, np.inf, np.nan, 4 if order == "nuc" else 1], 1e-15
    )


@pytest.mark.parametrize("order", [1, -1, "fro", np.inf])
def test_cond_of_singular_matrices_and_nan(order):
    a = np.stack([SINGULAR, np.eye(2), np.zeros((2, 2)), np.full((2, 2), np.nan)])
    agree(lambda la, a: (la.cond(a, order), la.cond(a[0], order), la.cond(a[1:3])), a)


@pytest.mark.parametrize("dtype", ["bfloat16", "float8_e4m3fn", "float8_e5m2"])
def test_floats_that_numpy_does_not_know_are_widened(dtype):
    agree(lambda la, a: (la.norm(a), la.norm(a, axis=0), la.vector_norm(a)), np.array([1, 2, 3, 7]).astype(dtype))


@pytest.mark.parametrize(
    "function",
    cases(
        lambda la, a: la.norm(a, 2),
        lambda la, a: la.norm(3.0, 2),
        lambda la, a: la.norm(a, axis=(0, 1, 2)),
        lambda la, a: la.norm(a, axis=3),
        lambda la, a: la.norm(a, axis=(1, -2)),
        lambda la, a: la.norm(a, axis=[0, 1]),
        lambda la, a: la.norm(a, "fro", 0),
        lambda la, a: la.norm(a[0], 3),
        lambda la, a: la.norm(a[0], "max"),
        lambda la, a: la.norm(a[0, 0, :0], -np.inf),
        lambda la, a: la.matrix_norm(a[0, 0]),
        lambda la, a: la.vector_norm(a, axis=(0, 0)),
        lambda la, a: la.cond(a, 1),
        lambda la, a: la.cond(a[0, 0]),
        lambda la, a: la.cond(a[:, :0]),
    ),
)
def test_errors(function):
    agree(function, normal((2, 3, 4)), raises=True)
