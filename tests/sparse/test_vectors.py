import numpy as np
import pytest

import baracuda as bc
from baracuda import sparse
from baracuda.errors import ArgumentTypeError, DTypeError, ReadOnlyError, ShapeError
from tests.sparse.factors import assert_same

PLACES = [1, 4, 5]
X = np.array([0, 2, 0, 0, 5, 0, 0.0])
Y = np.arange(1.0, 8)


@pytest.fixture(params=["coo", "csr"])
def x(request, device):
    """``X``, unsorted, with a duplicate and a stored zero."""
    data, indices = [2.0, 2, 0, 3], [4, 1, 5, 4]
    if request.param == "csr":
        return sparse.csr_array((data, indices, [0, 4]), shape=(7,))
    return sparse.coo_array((data, (indices,)), shape=(7,))


def test_dot(x):
    assert_same(sparse.dot(x, np.where(np.arange(7) == 0, np.nan, Y)), X @ Y)
    assert_same(sparse.dot(x * 1j, Y), 1j * X @ Y)
    assert_same(sparse.dot(x * 1j, Y, conjugate=True), -1j * X @ Y)


def test_gather_and_scatter(x):
    gathered = sparse.gather(Y.astype(int), x)
    assert gathered.format == x.format
    assert_same(gathered.data, Y.astype(int)[PLACES])
    y = bc.asarray(np.stack([Y, Y], 1))
    sparse.scatter(x, y[:, 1])
    assert y.T.tolist() == [list(Y), [1, 2, 3, 4, 5, 0, 7]]
    assert x.nnz == 4


def test_axpby(x):
    for alpha, beta in ((2, 1), (0.5, -3), (bc.asarray(2.0), bc.asarray(3.0)), (1, 0), (0, 2)):
        y = bc.asarray(Y)
        assert sparse.axpby(alpha, x, beta, y) is y
        assert_same(y, float(alpha) * X + float(beta) * Y)
    assert_same(sparse.axpby(2, x, 0, bc.full(7, np.nan)), 2 * X)
    assert_same(sparse.axpby(2, x.astype("int8"), 3, bc.ones(7, "int32")), (2 * X + 3).astype("int32"))
    assert_same(sparse.axpby(2, sparse.coo_array((7,)), 3, bc.asarray(Y)), 3 * Y)


def test_rot(x):
    y, expected = bc.asarray(Y), Y.copy()
    sparse.rot(x, y, 0.5, 0.25)
    expected[PLACES] = (0.5 * Y - 0.25 * X)[PLACES]
    assert_same(y, expected)
    assert_same(x.data, (0.5 * X + 0.25 * Y)[PLACES])


def test_a_refusal_changes_nothing(x):
    y = bc.asarray(Y)
    for error, call in (
        (ShapeError, lambda: sparse.axpby(1, x, 2, y[1:])),
        (ShapeError, lambda: sparse.dot(sparse.csr_array((1, 7)), y)),
        (DTypeError, lambda: sparse.axpby(1j, x, 2, y)),
        (DTypeError, lambda: sparse.scatter(x * 1j, y)),
        (DTypeError, lambda: sparse.rot(x, y, 1, 1j)),
        (ReadOnlyError, lambda: sparse.scatter(x, bc.broadcast_to(y[0], 7))),
        (ArgumentTypeError, lambda: sparse.scatter(x, Y)),
        (ArgumentTypeError, lambda: sparse.gather(y, X)),
        (ArgumentTypeError, lambda: sparse.rot(y, y, 1, 0)),
    ):
        with pytest.raises(error):
            call()
    assert_same(y, Y)
    assert x.data.tolist() == [2, 2, 0, 3]
