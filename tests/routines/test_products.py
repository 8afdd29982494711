import operator

import numpy as np
import pytest

import baracuda as bc
from tests.compare import DTYPES, assert_same, cases, compare, noise, sample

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
        lambda xp, a, b: (xp.dot(a.T, 2), xp.inner(2, a.T.astype(int)), xp.vdot(a * 1j, a[::-1]), xp.vdot(2, [3])),
        lambda xp, a, b: (xp.dot(a.reshape(2, 3, 2).T, b.reshape(4, 2, 2).T), xp.dot(a.reshape(2, 3, 2).T, b[:2])),
        lambda xp, a, b: (xp.tensordot(a, b, 1), xp.tensordot(b, b.T), xp.tensordot(a, b, 0), xp.tensordot(2, 3, 0)),
        lambda xp, a, b: (xp.tensordot(a, b, (1, -1)), xp.tensordot(a, a.T, ([1, 0], [0, 1])), xp.tensordot(a, b, -1)),
        lambda xp, a, b: (xp.tensordot(a[:, :0], b[:0], 1), xp.tensordot(a > 0, [1, 2, 3], np.array([[0], [0]]))),
        lambda xp, a, b: (xp.kron(a, b), xp.kron(a.T, b[0]), xp.kron(a[0], b.T), xp.kron(a[:0], b)),
        lambda xp, a, b: (xp.kron(2, a), xp.kron(a, 2j), xp.kron(2, 3), xp.kron([1, 2], [[True], [False]])),
        lambda xp, a, b: (xp.cross(a.T, b[:, :3]), xp.cross(a, b[1:], axis=0), xp.cross([1, 2, 3], a.T.astype("f4"))),
        lambda xp, a, b: (
            xp.cross(a, b[:, None, :3], 0, -1, 1),
            xp.cross(a[:, 0], b[0, 1:]),
            xp.cross(a.T[:0], a.T[0]),
        ),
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
        lambda xp, a: xp.tensordot(a, a, 1),
        lambda xp, a: xp.tensordot(a, a[:1]),
        lambda xp, a: xp.tensordot(a, a, 3),
        lambda xp, a: xp.tensordot(a, a, 1.0),
        lambda xp, a: xp.tensordot(a, a, ([0, 1], [0])),
        lambda xp, a: xp.tensordot(a, a, ([0, 0], [0, 0])),
        lambda xp, a: xp.tensordot(a, a, (0, 0, 0)),
        lambda xp, a: xp.cross(a, a),
        lambda xp, a: xp.cross(a.T, 1),
        lambda xp, a: xp.cross(a.T, a.T[:2]),
        lambda xp, a: xp.cross(a.T, a.T, axisc=2),
        lambda xp, a: xp.cross(a.T > 0, a.T > 1),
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


@pytest.mark.parametrize("axes", [1, (1, 0), ([0, 2], [1, 0]), ([2, 1], [0, 1])], ids=str)
def test_tensordot_as_a_matrix_product(axes):
    a, b = sample((9, 9, 9), np.float32), sample((9, 9, 9), np.float32, 1)
    compare(lambda xp, a, b: (xp.tensordot(a, b, axes), xp.tensordot(a.T, b[::-1], axes)), a, b, **EXACT)


def test_an_absurd_count_of_axes_is_refused_at_once():
    with pytest.raises(bc.errors.AxisError):
        bc.tensordot([1], [1], 10**12)


def test_cross_rounds_as_numpy_does():
    compare(lambda xp, a, b: (xp.cross(a, b), xp.cross(a, a)), noise((50, 3), "f4"), noise((50, 3), "f4", 1))


def test_cross_of_two_components_is_deprecated():
    """The expected values are spelled out, as newer versions of NumPy refuse these."""
    flat, full = bc.asarray([np.inf, 2]), bc.asarray([3.0, 5, 7])
    with pytest.warns(DeprecationWarning):
        results = bc.cross(flat, full), bc.cross(full, flat), bc.cross(full[:2], [1, 4])
    for result, wanted in zip(results, ([14, -np.inf, np.inf], [-14, np.inf, -np.inf], 7), strict=True):
        assert_same(result.get(), np.array(wanted, float))
