import numpy as np
import pytest

import baracuda as bc
from tests.compare import cases
from tests.linalg.support import (
    DTYPES,
    SINGULAR,
    agree,
    assert_alike,
    assert_near,
    assert_orthonormal,
    normal,
    positive_definite,
)

pytestmark = pytest.mark.usefixtures("device")


@pytest.mark.parametrize("dtype", DTYPES[:3])
@pytest.mark.parametrize("shape", [(1, 1), (5, 5), (7, 3, 3), (2, 70, 70), (0, 0), (0, 2, 2)], ids=str)
def test_cholesky_reads_one_triangle(shape, dtype):
    a = positive_definite(shape, dtype)
    ignored = np.triu(np.full(shape[-2:], np.nan), 1).astype(dtype)
    agree(lambda la, a, b: (la.cholesky(a), la.cholesky(b, upper=True)), a + ignored, a + ignored.T)


def test_cholesky_of_more_matrices_than_one_batch():
    agree(lambda la, a: la.cholesky(a), positive_definite((20_000, 2, 2)) + np.eye(2))


@pytest.mark.parametrize("count", [1, 3])
def test_cholesky_passes_nan_on(count):
    a = positive_definite((count, 4, 4))
    clean = np.linalg.cholesky(a)
    a[0, 2, 1] = np.nan
    try:
        np.linalg.cholesky(a)
    except np.linalg.LinAlgError:
        pytest.skip("this LAPACK takes NaN for a failure")
    factor = bc.linalg.cholesky(a).get()
    assert np.isnan(factor[0, 2:, 2]).all()
    assert_near(factor[0, :2], clean[0, :2], "f8")
    assert_near(factor[1:], clean[1:], "f8")
    a[-1, 1, 1] = -1
    agree(lambda la, a: la.cholesky(a), a, raises=True)


QR_SHAPES = [(1, 1), (4, 4), (60, 3), (3, 6), (2, 5, 3), (0, 3), (3, 0), (0, 3, 2)]


@pytest.mark.parametrize("dtype", DTYPES[:3])
@pytest.mark.parametrize("shape", QR_SHAPES, ids=str)
def test_qr(shape, dtype):
    a = normal(shape, dtype)
    for mode in ("reduced", "complete"):
        q, r = assert_alike(bc.linalg.qr(a, mode), np.linalg.qr(a, mode))
        assert_orthonormal(q)
        assert_near(q @ r, a, dtype)
        assert not np.tril(r, -1).any()
    # The sign of a row is the library's choice, where its reflection has nothing to eliminate.
    agree(lambda la, a: abs(la.qr(a, "r")), a)


@pytest.mark.parametrize(
    "function",
    cases(
        lambda la, a: la.qr(a),
        lambda la, a: la.qr(a, "raw"),
        lambda la, a: la.qr(a[0, ::-1, ::2], "complete"),
        lambda la, a: la.qr(a.mT.copy().mT, mode="r"),
        lambda la, a: la.qr(a[:, :, :0], "raw"),
        lambda la, a: la.qr([[1, 2], [3, 4], [5, 7]]),
        lambda la, a: la.cholesky([[4, 2], [2, 3]]),
    ),
)
def test_operands_and_keywords(function):
    agree(function, normal((2, 5, 3)))


def test_deprecated_modes():
    a = normal((4, 3))
    with pytest.warns(DeprecationWarning, match="full"):
        assert_near(bc.linalg.qr(a, "full").Q.get(), np.linalg.qr(a).Q, "f8")
    with pytest.warns(DeprecationWarning, match="economic"):
        assert_near(bc.linalg.qr(a, "economic").get(), np.linalg.qr(a, "raw")[0].T, "f8")


@pytest.mark.parametrize(
    "function",
    cases(
        lambda la, a: la.cholesky(-a),
        lambda la, a: la.cholesky(SINGULAR),
        lambda la, a: la.cholesky(np.stack([np.eye(2), SINGULAR, np.eye(2)]), upper=True),
        lambda la, a: la.cholesky(a[:2]),
        lambda la, a: la.cholesky(a.astype("f2")),
        lambda la, a: la.qr(a[0]),
        lambda la, a: la.qr(a, "thin"),
    ),
)
def test_errors(function):
    agree(function, positive_definite((3, 3)), raises=True)
