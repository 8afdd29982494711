"""The exponential, structured matrices, bases and the pseudo-inverse."""

import numpy as np
import pytest

import baracuda as bc
from tests.compare import assert_same, cases
from tests.linalg.support import adjoint, assert_orthonormal, normal
from tests.solver.support import agree, assert_close, scipy_linalg


@pytest.mark.parametrize("dtype", ["f4", "f8", "c16"])
def test_exponentials_of_a_stack_of_unlike_sizes(device, dtype):
    a = (normal((4, 10, 10), dtype) * np.array([0, 1e-3, 1, 6])[:, None, None]).astype(dtype)
    found = bc.solver.expm(a).get()
    for got, want in zip(found, scipy_linalg.expm(a.astype(np.result_type(dtype, "f8"))), strict=True):
        assert_close(got, want.astype(dtype))


HARD = [
    [[1, 1e8], [0, -1]],  # its norm asks for far too many squarings
    [[1, 1e17], [1e-17, -1]],
    [[-1e10, 1], [0, 0.5]],
    [[-49, 24], [-64, 31]],
    [[0, 100], [-100, 0]],
    [[-700, 1], [1, -690]],
    [[0, 1e200], [0, 0]],
    [[1e3, 1e3], [-1e3, -1e3 + 1e-3]],  # its powers cancel
]


def test_exponentials_that_are_known_to_be_hard(device):
    mp = pytest.importorskip("mpmath")
    for got, a in zip(bc.solver.expm(HARD).get(), HARD, strict=True):
        with mp.workprec(200):
            want = np.array(mp.expm(mp.matrix(a)).tolist(), float)
        np.testing.assert_allclose(got, want, rtol=1e-8 if a is HARD[-1] else 2e-12, err_msg=str(a))


def test_exponentials_at_the_edges(device):
    agree(lambda la, a: (la.expm(a), la.expm(a[0, :1]), la.expm(a[:0, :0] * 1.0)), np.array([[1, 2], [3, 4]]))
    found = bc.solver.expm([[[np.nan, 0], [1, 1]], [[np.inf, 1], [1, 1]], [[0, 0], [0, 0]]]).get()
    assert np.isnan(found[:2]).all() and (found[2] == np.eye(2)).all()
    with pytest.raises(bc.linalg.LinAlgError, match="square"):
        bc.solver.expm(bc.ones((2, 3)))


@pytest.mark.parametrize(
    "function",
    cases(
        lambda la, c, r: (la.toeplitz(c), la.toeplitz(c, r), la.toeplitz(r[:1], c), la.toeplitz(r)),
        lambda la, c, r: (la.toeplitz(r[:0]), la.toeplitz(r[0]), la.toeplitz(r[:0], r)),
        lambda la, c, r: (la.hankel(c), la.hankel(r, c), la.hankel(r[::-1], r[:1])),
        lambda la, c, r: (la.circulant(c), la.circulant(r[:1]), la.circulant(c.reshape(2, 2).T)),
        lambda la, c, r: (la.block_diag(c.reshape(2, 2), r, 7), la.block_diag(r[:0], r[:, None]), la.block_diag()),
        lambda la, c, r: la.block_diag(c.reshape(2, 1, 2), r),
    ),
)
def test_structured_matrices_are_scipys(device, function):
    agree(function, normal(4, "c8"), np.arange(3))


def test_a_stack_of_toeplitz_matrices_can_be_written_to(device):
    c, r = normal((3, 2)).T, normal(4)
    found = bc.solver.toeplitz(c, r)
    found[0, 0, 0] = 9
    want = np.stack([scipy_linalg.toeplitz(each, r) for each in c])
    want[0, 0, 0] = 9
    assert_same(found.get(), want)


@pytest.mark.parametrize("dtype", ["f4", "c16"])
def test_bases_and_pseudo_inverses_of_deficient_matrices(device, dtype):
    tall = np.tile(normal((7, 2), dtype), 2)
    for a in tall, adjoint(tall):
        for name in "orth", "null_space":
            found, want = getattr(bc.solver, name)(a).get(), getattr(scipy_linalg, name)(a)
            assert found.shape == want.shape
            assert_orthonormal(found)
            assert_close(found @ adjoint(found), want @ adjoint(want))
        agree(lambda la, a: (la.pinv(a, return_rank=True), la.pinv(a, rtol=0.9), la.pinv(a, atol=100)), a)
    assert bc.solver.null_space(np.eye(3)).shape == (3, 0) and bc.solver.orth(np.zeros((3, 2))).shape == (3, 0)
    with pytest.raises(bc.errors.ShapeError, match=r"ranks \[0, 2\]"):
        bc.solver.orth(np.stack([tall, 0 * tall]))
    with pytest.raises(ValueError, match="negative"):
        bc.solver.pinv(tall, rtol=-1)
