import operator

import numpy as np
import pytest

import baracuda as bc
from tests.compare import DTYPES, cases, compare, sample

pytestmark = pytest.mark.usefixtures("device")

# The products are of small whole numbers, and so exact; but the sign of a zero sum is the library's choice.
EXACT = {"atol": 1e-300}

SHAPES = [
    ((3,), (3,)),
    ((2, 3), (3,)),
    ((3,), (3, 4)),
    ((2, 3), (3, 4)),
    ((5, 2, 3), (3, 4)),
    ((5, 2, 3), (3,)),
    ((3,), (5, 3, 4)),
    ((2, 3), (5, 3, 4)),
    ((2, 1, 2, 3), (5, 3, 4)),
    ((1, 1), (1, 1)),
    ((2, 0), (0, 4)),
    ((0, 2, 3), (3, 4)),
    ((0,), (0,)),
]


@pytest.mark.parametrize("dtype", [np.float32, np.int32])
@pytest.mark.parametrize(("left", "right"), SHAPES, ids=str)
def test_shapes(left, right, dtype):
    compare(lambda xp, a, b: (a @ b, xp.dot(a, b)), sample(left, dtype), sample(right, dtype, 1), **EXACT)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_dtypes(dtype):
    compare(lambda xp, a, b: (a @ b, xp.vdot(a, b.T)), sample((2, 3), dtype), sample((3, 2), dtype, 1), **EXACT)


@pytest.mark.parametrize(
    "function",
    cases(
        lambda xp, a, b: (a.T @ a, a @ a.T, a[::-1] @ b[:, ::2], a[:, 0] @ a, b.T @ a[0, ::-1]),
        lambda xp, a, b: (a @ b.astype(np.int8), a.astype("f4") @ (b * 1j), a @ [1, 2, 3, 4], [1, 2, 3] @ a),
        lambda xp, a, b: (np.ones((2, 3)) @ a, a @ np.ones(4), xp.matmul([1, 2], [3, 4])),
        lambda xp, a, b: (xp.stack([a, a + 1])[:, 1:] @ b, xp.broadcast_to(a[0], (2, 4)) @ b),
        lambda xp, a, b: (xp.matmul(a, b, dtype="f4"), xp.matmul(a, b, order="F"), xp.matmul(a, b, out=a)),
        lambda xp, a, b: (xp.matmul(a, b, xp.zeros((2, 3, 4), "f4")), xp.matmul(a[0], a[1], out=xp.zeros(()))),
        lambda xp, a, b: (operator.imatmul(a, b) is a, operator.imatmul(b, b), operator.imatmul(a[0], b)),
        lambda xp, a, b: (xp.dot(a, 2), xp.dot(2, 3), xp.dot(a.astype("f4"), 2.0), a.dot(b, out=a)),
        lambda xp, a, b: (xp.inner(a, b), xp.inner(a[0], b[0]), xp.inner(a, 2), xp.inner(a.reshape(3, 2, 2), b[:, :2])),
        lambda xp, a, b: (xp.outer(a, b[0]), xp.outer(2, a[0]), xp.outer(a[0], a[1], b), xp.vdot(a, a.T)),
    ),
)
def test_operands_and_keywords(function):
    compare(function, sample((3, 4)), sample((4, 4), seed=1), **EXACT)


@pytest.mark.parametrize(
    "function",
    cases(
        lambda xp, a: a @ a,
        lambda xp, a: a @ 2,
        lambda xp, a: a[0] @ a[:, 0],
        lambda xp, a: xp.ones((2, 3, 3)) @ xp.ones((3, 3, 3)),
        lambda xp, a: xp.matmul(a, a.T, out=a),
        lambda xp, a: xp.matmul(a, a.T, out=xp.zeros((3, 3), int)),
        lambda xp, a: xp.matmul(a, a.T, dtype=int),
        lambda xp, a: operator.imatmul(a, a.T),
        lambda xp, a: operator.imatmul(a[0], a[0]),
        lambda xp, a: xp.dot(a, a),
        lambda xp, a: xp.dot(a, a.T, out=xp.zeros((3, 3), "f4")),
        lambda xp, a: xp.inner(a, a.T),
        lambda xp, a: xp.vdot(a, a[0]),
    ),
)
def test_errors(function):
    compare(function, sample((3, 4)), raises=True)


def test_a_transposed_operand_is_not_copied():
    host = sample((96, 80), np.float32)
    a = bc.asarray(host)
    with bc.profile() as profile:
        products = a.T @ a, a @ a.T, bc.dot(a.T, a), bc.inner(a, a)
    assert profile.launches <= len(products)
    np.testing.assert_array_equal(products[0].get(), host.T @ host)
