import numpy as np
import pytest

import baracuda as bc
from tests.compare import cases
from tests.linalg.support import DTYPES, agree, normal, regular

pytestmark = pytest.mark.usefixtures("device")

SHAPES = [(1, 1), (4, 4), (5, 3), (3, 5), (50, 3), (3, 50), (0, 3), (3, 0), (0, 0)]
DEFICIENT = np.outer([1, 2, 3, 4, 5], [1, 0, 2]) + np.outer([1, 0, 1, 0, 1], [0, 1, 1.0])


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_lstsq(shape, dtype):
    a, b = normal(shape, dtype), normal((shape[0], 2), dtype, 1)
    agree(lambda la, a, b: (*la.lstsq(a, b), *la.lstsq(a, b[:, 1]), *la.lstsq(a, b[:, :0])), a, b)


def test_a_long_fit():
    x = np.linspace(-1, 1, 200_000)
    agree(lambda la, a, b: la.lstsq(a, b), np.vander(x, 4), np.cos(3 * x), atol=1e-8)


@pytest.mark.parametrize("rcond", [None, -1, 0, 1, 1e-4, 0.5, np.float32(0.5), np.nan], ids=repr)
def test_rcond(rcond):
    a = np.diag([1, 1e-3, 2e-16, 1e-17])
    agree(lambda la, a, b: la.lstsq(a, b, rcond), a, a.diagonal())


@pytest.mark.parametrize(
    "function",
    cases(
        lambda la, a, b: la.lstsq(DEFICIENT, b),
        lambda la, a, b: la.lstsq(a * 0, b),
        lambda la, a, b: la.lstsq(a[::-1, ::2], b * 1j),
        lambda la, a, b: la.lstsq(a * 1j, b.astype("f4")),
        lambda la, a, b: la.lstsq([[1, 0], [1, 1], [1, 2]], [1, 3, 4]),
        lambda la, a, b: la.lstsq(a * 1e200, b * 1e200)[0],
        lambda la, a, b: la.lstsq(a, b * np.array([np.nan, 1])),
        lambda la, a, b: (la.pinv(DEFICIENT, 1e-10), la.pinv(a * 0), la.pinv(a.T, rtol=None), la.pinv(a, rtol=0.7)),
        lambda la, a, b: (la.pinv([[1, 2]]), la.pinv(a[:0]), la.pinv(a[:3] * 1j + a[2:], hermitian=True)),
        lambda la, a, b: (la.matrix_rank(DEFICIENT), la.matrix_rank(a * 0), la.matrix_rank(a, 1.5)),
        lambda la, a, b: (la.matrix_rank(a, rtol=0.7), la.matrix_rank(a[:3], hermitian=True)),
        lambda la, a, b: (la.matrix_rank(a[0]), la.matrix_rank(a[0] * 0), la.matrix_rank(3)),
    ),
)
def test_operands_and_keywords(function):
    agree(function, normal((5, 3)), normal((5, 2), seed=1))


@pytest.mark.parametrize("dtype", DTYPES)
def test_stacks_with_a_tolerance_for_each(dtype):
    def function(la, a, limits):
        return (
            la.pinv(a),
            la.pinv(a, limits),
            la.matrix_rank(a),
            la.matrix_rank(a, limits),
            la.matrix_rank(a, rtol=limits),
        )

    agree(function, regular((3, 5, 5), dtype)[..., :4], np.array([0, 0.8, 2]), atol=32 * np.finfo(dtype).eps)


@pytest.mark.parametrize(
    "function",
    cases(
        lambda la, a: la.lstsq(a, a[0]),
        lambda la, a: la.lstsq(a[0], a[0]),
        lambda la, a: la.lstsq(a[None], a),
        lambda la, a: la.lstsq(a, a[None]),
        lambda la, a: la.lstsq(a, a, 1j),
        lambda la, a: la.lstsq(a, a.astype("f2")),
        lambda la, a: la.pinv(a[0]),
        lambda la, a: la.pinv(a, 0.1, rtol=0.1),
        lambda la, a: la.pinv(a, [0.1, 0.2]),
        lambda la, a: la.matrix_rank(a, 0.1, rtol=0.1),
    ),
)
def test_errors(function):
    agree(function, normal((5, 3)), raises=True)


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_lstsq_refuses_a_matrix_that_is_not_finite(value):
    # NumPy is not asked: its LAPACK prints complaints, and can hang.
    with pytest.raises(np.linalg.LinAlgError, match="inf or NaN"):
        bc.linalg.lstsq([[1, 2], [3, value], [5, 6]], [1, 2, 3])


def test_lstsq_waits_once():
    a = bc.asarray(normal((9, 3)))
    with bc.profile() as profile:
        _kept = bc.linalg.lstsq(a, a[:, 0])
    assert profile.transfers == 1


@pytest.mark.parametrize("dtype", ["f8", "c16"])
@pytest.mark.parametrize(("a_scale", "b_scale"), [(1e308, 1e300), (1e-310, 1e-310)])
def test_lstsq_at_the_ends_of_the_range(dtype, a_scale, b_scale):
    a, x = np.array([[1, 1], [1, -1], [1, 1], [1, -1]], dtype), np.array([1, 2], dtype)
    got = bc.linalg.lstsq(a * a_scale, a @ x * b_scale)[0]
    np.testing.assert_allclose(got.get(), x * (b_scale / a_scale), 1e-12)


def test_integers_take_the_tolerance_of_float64(device):
    a = np.array([[1, 2], [2, 4], [3, 6]])
    np.testing.assert_allclose(bc.linalg.pinv(a, rtol=None).get(), np.linalg.pinv(a.astype(float), rtol=None))
