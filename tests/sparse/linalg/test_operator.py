import copy

import numpy as np
import pytest

import baracuda as bc
from baracuda import errors
from baracuda.sparse.linalg import LinearOperator, aslinearoperator, jacobi
from tests.sparse.linalg.support import assert_close, general, normal, ours, theirs

DENSE = general(5, 3, np.complex128).toarray()


def check_products(operator, dense):
    m, n = dense.shape
    assert (operator.shape, operator.ndim) == ((m, n), 2)
    for shape in (n,), (n, 1), (n, 2), (n, 0):
        x = normal(shape, np.complex128)
        assert_close(operator @ x, dense @ x)
        assert_close(x.T @ operator.T, x.T @ dense.T)
    y, Y = normal(m, np.complex128), normal((m, 2), np.complex128)
    assert_close(operator.rmatvec(y), dense.T.conj() @ y)
    assert_close(operator.rmatmat(bc.asarray(Y)), dense.T.conj() @ Y)
    assert_close(operator.H(y), dense.T.conj() @ y)
    assert_close(bc.asarray(y) @ operator, y @ dense)


def test_every_kind_of_matrix(device):
    sparse, on_device = general(5, 3, np.complex128), bc.asarray(DENSE)

    class Duck:
        shape = DENSE.shape
        matvec = staticmethod(lambda x: on_device @ x)
        rmatvec = staticmethod(lambda x: on_device.T.conj() @ x)

    kinds = [DENSE, on_device, sparse, ours(sparse), ours(sparse.tocsc()), ours(sparse.tocoo()), ours(sparse.tobsr())]
    for each in (*kinds, Duck(), theirs.aslinearoperator(sparse)):
        operator = aslinearoperator(each)
        assert operator.dtype == np.complex128 and aslinearoperator(operator) is operator
        check_products(operator, DENSE)
    assert aslinearoperator(np.ones(3)).shape == (1, 3)


def test_subclasses_define_whichever_products_they_like(device):
    a = bc.asarray(DENSE)

    class ByVectors(LinearOperator):
        def _matvec(self, x):
            return a @ x

        def _rmatvec(self, x):
            return a.T.conj() @ x

    class ByMatrices(LinearOperator):
        def _matmat(self, X):
            return a @ X

        def _rmatmat(self, X):
            return a.T.conj() @ X

    class WithAdjoint(LinearOperator):
        _matvec = ByVectors._matvec

        def _adjoint(self):
            return aslinearoperator(a.T.conj())

    for kind in ByVectors, ByMatrices, WithAdjoint:
        check_products(kind(a.dtype, a.shape), DENSE)
    assert repr(ByVectors(None, (5, 3))) == "<5x3 ByVectors with unspecified dtype>"
    with pytest.warns(RuntimeWarning, match="at least one"):
        empty = type("Empty", (LinearOperator,), {})(float, (2, 2))
    with pytest.raises(errors.UnsupportedError):
        empty @ np.ones(2)


def test_algebra(device):
    other, square = normal((5, 3)), normal((3, 3), np.complex128)
    A, B, S = map(aslinearoperator, (DENSE, other, square))
    cases = [
        (A + B, DENSE + other),
        (A - B / 2, DENSE - other / 2),
        (-A @ S, -DENSE @ square),
        (2j * A * S**2, 2j * DENSE @ square @ square),
        (S**0, np.eye(3)),
        (A.H * bc.asarray(1j), DENSE.T.conj() * 1j),
        (np.float64(3) * A.T.H, 3 * DENSE.conj()),
    ]
    for operator, dense in cases:
        assert operator.dtype == np.complex128
        check_products(copy.deepcopy(operator), dense)


def test_a_dtype_is_inferred(device):
    for function, dtype in (lambda x: x, np.int8), (lambda x: x * 0.5, float), (lambda x: x * 1000, int):
        assert LinearOperator((2, 2), function).dtype == dtype
    assert LinearOperator((2, 2), None, matmat=lambda X: X * 1j).dtype == complex
    assert (2.0 * aslinearoperator(np.eye(2, dtype=np.float32))).dtype == np.float32


def test_bad_operands(device):
    A = aslinearoperator(DENSE)
    forward = LinearOperator((5, 3), A.matvec)
    refused = {
        errors.ShapeError: [
            lambda: A @ np.ones(5),
            lambda: A @ np.ones((3, 2, 2)),
            lambda: A.matvec(np.ones((3, 2))),
            lambda: A + A.T,
            lambda: A @ A,
            lambda: A**2,
            lambda: LinearOperator((2,), abs),
            lambda: LinearOperator((2, 3), abs),
            lambda: aslinearoperator(np.ones((2, 2, 2))),
        ],
        errors.ArgumentError: [lambda: A @ 2, lambda: 2 @ A, lambda: A / A, lambda: (A.H @ A) ** -1],
        errors.ArgumentTypeError: [lambda: aslinearoperator("A"), lambda: A @ general(3), lambda: jacobi(A)],
        errors.UnsupportedError: [lambda: forward.rmatvec(np.ones(5)), lambda: forward.T @ np.ones((5, 2))],
    }
    for error, calls in refused.items():
        for call in calls:
            with pytest.raises(error):
                call()


def test_jacobi(device):
    a = general(4, 4, np.complex128)
    for each in a, ours(a.tocoo()), a.toarray():
        check_products(jacobi(each), np.diag(1 / a.diagonal()))
    with pytest.raises(errors.SingularError, match="row 1"):
        jacobi(np.array([[1, 1], [1, 0]]))
