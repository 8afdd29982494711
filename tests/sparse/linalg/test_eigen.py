import numpy as np
import pytest

import baracuda as bc
from baracuda import errors
from baracuda.sparse import linalg
from tests.sparse.linalg.support import (
    DTYPES,
    assert_close,
    definite,
    general,
    neumann,
    normal,
    ours,
    poisson,
    sp,
    theirs,
)

WHICH = ["LM", "SM", "LA", "SA", "BE"]


def hermitian(n, dtype=np.float64):
    a = general(n, n, dtype, diagonal=0.2)
    return sp.csr_array(a + a.T.conj())


def check_pairs(found, expected, A, M=None, roundings=1000):
    w, v = found
    eps, M = np.finfo(w.dtype).eps, np.eye(A.shape[0]) if M is None else M
    assert v.dtype == A.dtype and w.dtype == A.real.dtype and v.shape == (A.shape[0], len(expected))
    w, v, bound = w.get(), v.get(), roundings * eps * max(abs(A).max(), 1e-300)
    assert abs(w - expected).max() <= bound
    assert abs(A @ v - M @ v * w).max() <= bound
    assert abs(v.T.conj() @ (M @ v) - np.eye(len(w))).max() <= roundings * eps


def test_each_part_of_the_spectrum(device):
    A = hermitian(26)
    for which in WHICH:
        check_pairs(linalg.eigsh(ours(A), 3, which=which), theirs.eigsh(A, 3, which=which, rng=0)[0], A)
        options = {"which": which, "return_eigenvectors": False, "ncv": 26}
        assert_close(linalg.eigsh(A, 3, **options), theirs.eigsh(A, 3, **options, rng=0))


def test_each_dtype(device):
    for dtype in DTYPES:
        A = hermitian(24, dtype)
        check_pairs(linalg.eigsh(ours(A), 2, which="LA"), np.linalg.eigvalsh(A.toarray())[-2:], A)
    A = hermitian(24, np.float32)
    for scale in 2.0**-90, 2.0**90:  # whose squares are out of range
        assert_close(linalg.eigsh(A * scale, 2)[0], linalg.eigsh(A, 2)[0].get() * scale, 20)
    assert linalg.eigsh(np.diag([1, 2, 3]), 1)[0].dtype == np.float64


def test_repeated_eigenvalues_and_invariant_spaces(device):
    ladder = sp.diags_array(np.r_[9.0, 9, 9, 8, 8, np.linspace(0, 4, 35)]).tocsr()
    check_pairs(linalg.eigsh(ladder, 5, ncv=12, tol=1e-9), [8, 8, 9, 9, 9], ladder, roundings=1e8)
    check_pairs(linalg.eigsh(ladder, 1, v0=np.eye(40)[3], ncv=8), [9], ladder)
    grid = poisson(6)
    check_pairs(linalg.eigsh(grid, 3, which="SA", v0=np.ones(36)), np.linalg.eigvalsh(grid.toarray())[:3], grid)
    for A, expected in (np.eye(30), [1, 1, 1]), (np.zeros((30, 30)), [0, 0, 0]), (np.ones((30, 30)), [0, 0, 30]):
        check_pairs(linalg.eigsh(A, 3, ncv=7), expected, A)
    check_pairs(linalg.eigsh(np.eye(4), 3, which="BE"), [1, 1, 1], np.eye(4))
    turn = np.linalg.qr(normal((21, 21)))[0]
    A = turn * np.resize([1.0, -2.0], 21) @ turn.T
    check_pairs(linalg.eigsh(A, 2, sigma=-1.9998, ncv=7, maxiter=20), [-2, -2], A, roundings=1e5)


def test_shifts_and_mass_matrices(device):
    eigh = pytest.importorskip("scipy.linalg").eigh
    A, M = definite(16), definite(16, seed=4) / 40
    every, sigma = eigh(A.toarray(), M.toarray(), eigvals_only=True), 33.0
    nearest = np.sort(every[np.argsort(abs(every - sigma))[:3]])
    for convert in ours, lambda each: each.toarray():
        check_pairs(linalg.eigsh(convert(A), 3, convert(M)), every[-3:], A, M, 1e4)
        check_pairs(linalg.eigsh(convert(A), 3, convert(M), sigma), nearest, A, M, 1e4)
    inverse = np.linalg.inv((A - sigma * M).toarray())
    check_pairs(linalg.eigsh(linalg.aslinearoperator(A), 3, M, sigma, OPinv=inverse), nearest, A, M, 1e4)
    check_pairs(linalg.eigsh(A, 3, M, Minv=np.linalg.inv(M.toarray())), every[-3:], A, M, 1e4)
    for mode in "buckling", "cayley":
        assert_close(linalg.eigsh(A, 3, M, sigma, mode=mode)[0], theirs.eigsh(A, 3, M, sigma, mode=mode)[0], 1e4)
    A = hermitian(30, np.complex128)
    every = np.linalg.eigvalsh(A.toarray())
    check_pairs(linalg.eigsh(A, 2, sigma=0.5, which="LA"), every[every > 0.5][:2], A)


def test_operators_are_inverted_by_iteration(device):
    A, M = np.diag([1.0, 2, 3, 4]), np.diag([1.0, 1, 1, 2])
    operators = linalg.aslinearoperator(A), 1, linalg.aslinearoperator(M)
    check_pairs(linalg.eigsh(*operators), [3], A, M)
    check_pairs(linalg.eigsh(*operators[:2], sigma=2.1), [2], A)


def test_a_shift_on_top_of_an_eigenvalue_spoils_no_other(device):
    for A in neumann(8), sp.block_diag([neumann(8), 3 * neumann(8)], format="csr"):
        check_pairs(linalg.eigsh(A, 3, sigma=1e-14), np.linalg.eigvalsh(A.toarray())[:3], A)
    for exact in np.diag([1.0, 2, 3]), sp.diags_array([1.0, 2, 3]):
        with pytest.raises(errors.SingularError):
            linalg.eigsh(exact, 1, sigma=2)


def test_a_singular_mass_matrix(device):
    A, M = poisson(6), sp.diags_array(np.arange(36) % 3 * 1.0).tocsr()
    expected = np.sort(1 / np.sort(np.linalg.eigvals(np.linalg.solve(A.toarray(), M.toarray())).real)[-3:])
    for ncv in 10, 30:
        check_pairs(linalg.eigsh(A, 3, M, sigma=0, ncv=ncv), expected, A, M, 1e4)


def test_failure_holds_the_pairs_that_converged(device):
    A = sp.diags_array(np.r_[1e4, np.linspace(0, 1, 99)]).tocsr()
    with pytest.raises(linalg.ArpackNoConvergence, match="only 1 of 3") as caught:
        linalg.eigsh(A, 3, ncv=8, maxiter=2)
    assert isinstance(caught.value, RuntimeError)
    check_pairs((caught.value.eigenvalues, caught.value.eigenvectors), [1e4], A)
    with pytest.raises(linalg.ArpackNoConvergence, match="only 0 of 1") as caught:
        linalg.eigsh(A, 1, which="SA", ncv=4, maxiter=1)
    assert caught.value.eigenvectors.shape == (100, 0)


def test_a_rerun_gives_the_same_bits(device):
    first, second, other = (
        linalg.eigsh(hermitian(10), 2, rng=rng)[1] for rng in (None, None, np.random.default_rng(1))
    )
    assert (first == second).all() and (first != other).any()


def test_bad_arguments(device):
    A = hermitian(8)
    refused = [
        *[{"k": 0}, {"which": "LR"}, {"ncv": 2}, {"maxiter": 0}, {"v0": np.zeros(8)}, {"v0": np.ones(7)}],
        *[{"M": np.eye(7)}, {"Minv": A}, {"OPinv": A}, {"sigma": np.inf}, {"sigma": 0, "mode": "cayley"}],
        *[{"A": normal((8, 8))}, {"A": A * np.nan}, {"A": A[:7]}],
    ]
    for options in refused:
        with pytest.raises(errors.ArgumentError):
            linalg.eigsh(**{"A": A, "k": 2} | options)
    for options in {"M": A}, {"M": -sp.eye_array(8), "sigma": 1}:
        with pytest.raises(errors.SingularError):
            linalg.eigsh(A, 2, **options)
    with pytest.raises(errors.ArgumentTypeError):
        linalg.eigsh(A, 8)
    with pytest.warns(RuntimeWarning):
        assert_close(linalg.eigsh(bc.asarray(A.toarray()), 8)[0], np.linalg.eigvalsh(A.toarray()))


def test_norms(device):
    entries = general(5, 7, np.complex128).tocoo()
    twice = sp.coo_array((np.r_[entries.data, -2 * entries.data], np.tile(entries.coords, 2)), shape=entries.shape)
    others = (general(6, 4) * 3).astype(np.int32).tocsc(), general(4, 4, np.float32).tobsr((2, 2))
    for A in (twice, *others) if device == "cpu" else (twice,):
        cases = [(order, axis) for order in (None, "fro", 1, -1, 2, np.inf, -np.inf) for axis in (None, (1, 0))]
        cases += [(order, axis) for order in (None, 0, 1, 3, 0.5, np.inf, -np.inf) for axis in (0, -1)]
        for order, axis in cases:
            found = linalg.norm(ours(A), order, axis)
            np.testing.assert_allclose(found.get(), np.linalg.norm(A.toarray(), order, axis), rtol=1e-5)
    assert linalg.norm(sp.csr_array((3, 3)), 2) == 0
    assert linalg.norm(sp.coo_array([3.0, 0, -4]), 1) == 7
    for error, arguments in (TypeError, (np.eye(2),)), (NotImplementedError, (A, -2)), (ValueError, (A, 3)):
        with pytest.raises(error) as caught:
            linalg.norm(*arguments)
        assert isinstance(caught.value, bc.Error)
