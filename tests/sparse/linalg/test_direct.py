import pickle
import warnings

import numpy as np
import pytest

import baracuda as bc
from baracuda import config, errors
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

FACTORIZATIONS = {
    "cholesky": (linalg.cholesky, lambda dtype: definite(20, dtype)),
    "lu": (linalg.splu, lambda dtype: general(20, 20, dtype)[::-1]),
    "qr": (linalg.qr, lambda dtype: general(20, 20, dtype)[::-1]),
    "tall": (linalg.qr, lambda dtype: general(20, 12, dtype)[::-1]),
    "wide": (linalg.qr, lambda dtype: general(20, 31, dtype)),
}
SQUARE = [linalg.cholesky, linalg.splu, linalg.qr]


def solution(A, b):
    wide = np.linalg.pinv(A.toarray().astype(complex)) @ b
    dtype = np.result_type(A.dtype, b.dtype)
    return (wide if dtype.kind == "c" else wide.real).astype(dtype)


@pytest.mark.parametrize("name", FACTORIZATIONS)
def test_solutions(device, name):
    factorize, make = FACTORIZATIONS[name]
    for dtype, layout in zip(DTYPES, ("csr", "csc", "coo", "bsr"), strict=True):
        if device != "cpu" and name in ("qr", "wide") and dtype is not np.complex128:
            continue  # the tall ones call the same routines, and each dtype takes many compiles
        A = make(dtype)
        factor = factorize(ours(A.asformat(layout)))
        assert (factor.shape, factor.dtype) == (A.shape, dtype)
        for b in normal(20, dtype), normal((3, 20), dtype).T, normal((20, 0), dtype), normal((20, 1), np.complex64):
            given = bc.asarray(b)
            assert_close(factor.solve(given), solution(A, b), 200)
            assert (given.get() == b).all()


@pytest.mark.parametrize("name", FACTORIZATIONS)
def test_new_values(device, name):
    factorize, make = FACTORIZATIONS[name]
    for dtype in (np.float32, np.complex128) if device == "cpu" or name == "lu" else (np.complex128,):
        once = make(dtype).tocoo()
        A = sp.coo_array(
            (np.tile(once.data[::-1] / 2, 2), np.tile(np.array(once.coords)[:, ::-1], 2)), shape=once.shape
        )
        given, b = ours(A), normal(20, dtype)
        factor = factorize(given)
        given.data[...] = 0
        first = factor.solve(b)
        scales = np.linspace(1, 2, 31, dtype=np.float32)
        new = sp.coo_array((A.data * scales[A.row] * scales[A.col], A.coords), shape=A.shape)
        factor.refactor(new.data)
        assert_close(factor.solve(b), solution(new, b), 500)
        assert_close(first, solution(A, b), 500)
        factor.refactor(2 * A.tocsc())
        refused = [
            (errors.SingularError, 0 * A.data),
            (errors.SingularError, A.data * (A.row != 3) * (A.col != 3)),
            (errors.ArgumentError, A.data * np.nan),
            (errors.ArgumentError, A.tocsr()[::-1]),
            (errors.ShapeError, A.data[1:]),
            *[(errors.DTypeError, A * 1j)] * (dtype is np.float32),
        ]
        for error, values in refused:
            with pytest.raises(error):
                factor.refactor(values)
        assert_close(factor.solve(b), solution(2 * A, b), 500)


def test_new_values_may_lack_entries(device):
    diagonal = sp.diags_array(np.arange(1.0, 10))
    for factorize in SQUARE:
        factor = factorize(poisson(3))
        factor.refactor(diagonal)
        assert_close(factor.solve(np.ones(9)), 1 / diagonal.diagonal())


def test_spsolve_is_blind_to_the_scales_of_csr_rows(device):
    A, x = (sp.diags_array(10 ** (5 * normal(60))) @ definite(60)).tocsr(), normal(60, seed=3)
    assert_close(linalg.spsolve(A, A @ x), x, 100)


def test_lu_has_what_scipy_gives(device):
    A, b = general(15, 15, np.complex128)[::-1].tocsc(), normal((15, 2), complex)
    for options in {}, {"permc_spec": "NATURAL", "diag_pivot_thresh": 0.5}:
        found, expected = linalg.splu(A, **options), theirs.splu(A, **options)
        for scale in 1, 2:
            assert_close(found.L.toarray(), expected.L.toarray())
            assert_close(found.U.toarray(), scale * expected.U.toarray())
            assert found.perm_r.tolist() == expected.perm_r.tolist()
            assert found.perm_c.tolist() == expected.perm_c.tolist()
            for trans in "NTH":
                assert_close(found.solve(b, trans), expected.solve(b, trans) / scale)
            found.refactor(2 * A)
    solve = linalg.factorized(A)
    solve.refactor(-A.data)
    assert_close(solve(b), -expected.solve(b))


def test_lu_finds_new_pivots_and_new_fill(device):
    arrow = sp.csr_array([[4.0, 1, 1], [1, 4, 0], [1, 0, 4]])
    b, first = normal(3), arrow.copy()
    first.data[1:3] = 0
    for start, values in (arrow, [1e-17, 1, 1, 1, 4, 1, 4]), (arrow, [0, 1, 1, 1, 4, 1, 4]), (first, arrow.data):
        factor = linalg.splu(start, "NATURAL")
        factor.refactor(values)
        assert_close(factor.solve(b), solution(sp.csr_array((np.array(values, float), arrow.indices, arrow.indptr)), b))


def test_singular_matrices_are_refused(device):
    exact = [np.ones((2, 2)), np.zeros((3, 3)), np.diag([1.0, 0]), [[1.0, 1, 1], [1, 0, 0], [1, 0, 0]]]
    for factorize in *SQUARE, lambda A: linalg.spsolve(A, np.ones(np.shape(A)[0], np.float32)):
        for A in *exact, neumann(3), neumann(8), neumann(5).astype(np.float32):
            with pytest.raises(errors.SingularError):
                factorize(A)
    tall = normal((9, 3)) @ normal((3, 4), seed=2)
    for A in tall, tall.T, tall.astype(np.float32), np.c_[tall[:, :3], np.zeros(9)], np.c_[tall[:, :3], np.zeros(9)].T:
        with pytest.raises(errors.SingularError):
            linalg.qr(A)
    for A in [[1.0, 2], [2, 1]], -np.eye(2), [[2.0, 1], [0, 2]], [[2, 1j], [1j, 2]], poisson(5) - sp.eye_array(25):
        for check in True, False:
            with pytest.raises(errors.SingularError):
                linalg.cholesky(A, check=check)
    assert issubclass(errors.SingularError, np.linalg.LinAlgError) and issubclass(errors.SingularError, RuntimeError)


def test_bad_scaling_and_poor_conditioning_are_not_singular(device):
    scales, x = 10.0 ** np.linspace(-12, 12, 9), normal(9)
    A = sp.csr_array(poisson(3).toarray() * scales * scales[:, None])
    for factorize in linalg.cholesky, linalg.splu:
        assert_close(factorize(A).solve(A @ (x / scales)) * scales, x, 1e5)
    left, _, right = np.linalg.svd(normal((12, 9)), full_matrices=False)
    tall = left * np.logspace(0, -10, 9) @ right
    assert_close(linalg.qr(tall).solve(tall @ x), x, 1e11)


def test_spsolve(device):
    for A in definite(12), general(12)[::-1], general(12, 12, np.complex64), poisson(4)[:12, :12].astype(np.int64):
        for b in normal(12), normal((12, 1), np.float32), normal((12, 2), complex):
            assert_close(linalg.spsolve(ours(A), b), theirs.spsolve(A, b), 200)
    A, B = general(12), general(12, 3).tocsc()
    assert_close(linalg.spsolve(A, B).toarray(), theirs.spsolve(A.tocsc(), B).toarray())
    assert linalg.spsolve(A, B[:, :1]).shape == (12,)


def test_small_and_bad_arguments(device):
    for factorize in SQUARE:
        assert factorize(sp.csr_array((0, 0))).solve(np.ones(0)).shape == (0,)
        factor = factorize([[4]])
        assert factor.solve([2]).tolist() == [0.5]
        for b in np.ones(2), 1.0, np.ones((1, 1, 1)):
            with pytest.raises(errors.ShapeError):
                factor.solve(b)
        with pytest.raises(errors.ArgumentTypeError):
            pickle.dumps(factor)
        with pytest.raises(errors.ArgumentTypeError):
            factorize(linalg.aslinearoperator(np.eye(2)))
        with pytest.raises(errors.ArgumentError):
            factorize([[np.inf]])
    for call in lambda: linalg.cholesky(np.ones((2, 3))), lambda: linalg.spsolve(np.eye(2), np.ones(3)):
        with pytest.raises(errors.ShapeError):
            call()
    with pytest.raises(errors.ArgumentError):
        linalg.splu(np.eye(2), "AMD")


def test_steps_on_the_host_are_announced(device, first_warning):
    A = ours(poisson(4))
    for factorize in SQUARE:
        with warnings.catch_warnings(record=True, action="always") as caught:
            factorize(A)
            factor = factorize(A)
        assert ["runs on the host" in str(each.message) for each in caught] == [True] * (device != "cpu")
        with config.set_host_copies("error"):
            factor.refactor(2 * A)
            assert_close(factor.solve(A @ bc.ones(16)), np.full(16, 0.5))
            if device != "cpu":
                with pytest.raises(errors.ExchangeError):
                    factorize(A)


@pytest.mark.gpu
def test_a_factorization_outlives_the_stream_that_it_ran_on():
    A, raws = bc.sparse.csr_array(poisson(8), device="cuda"), set()
    for factorize in SQUARE * 3:
        factor, stream = factorize(A), bc.cuda.Stream()
        with stream:
            factor.refactor(2 * A)
            found = factor.solve(A @ bc.ones((64, 2), device="cuda"))
        raws.add(stream.raw)
        stream.close()
        del factor
        assert_close(found, np.full((64, 2), 0.5), 1e4)
    assert len(raws) == 1  # the libraries may still name it, so it is kept, and serves again


@pytest.mark.gpu
def test_a_larger_system_on_a_stream():
    host = poisson(60) + sp.diags_array([0.3], offsets=[1], shape=(3600, 3600))
    for factorize, matrix in zip(SQUARE, (poisson(60), host, host), strict=True):
        A = bc.sparse.csr_array(matrix, device="cuda")
        x = bc.asarray(normal((3600, 4)), device="cuda")
        factor = factorize(A)
        with bc.cuda.Stream():
            factor.refactor(2 * A)
            found = factor.solve(2 * (A @ x))
        assert_close(found, x.get(), 1e4)


@pytest.mark.parametrize("dtype", [np.float64, np.complex64])
def test_incomplete_factors_are_scipys_and_precondition(device, dtype):
    A, b = (poisson(12) + general(144, dtype=dtype, diagonal=1) / 8).astype(dtype).tocsc(), normal(144, dtype)
    found, expected = linalg.spilu(ours(A), drop_tol=0.02), theirs.spilu(A, drop_tol=0.02)
    for trans in "NH":
        assert_close(found.solve(b, trans), expected.solve(b, trans))
    assert abs(A @ found.solve(b).get() - b).max() > 1e-3
    x, info = linalg.gmres(ours(A), b, M=linalg.LinearOperator(A.shape, found.solve, dtype=dtype), rtol=1e-4, maxiter=3)
    assert info == 0 and abs(A @ x.get() - b).max() < 1e-2
    found.refactor(2 * A.data)
    assert_close(found.solve(b), theirs.spilu(2 * A, drop_tol=0.02).solve(b))
    for options in {"drop_tol": -1}, {"fill_factor": 0}, {"fill_factor": np.nan}, {"drop_rule": "some"}:
        with pytest.raises(bc.errors.ArgumentError):
            linalg.spilu(ours(A), **options)
