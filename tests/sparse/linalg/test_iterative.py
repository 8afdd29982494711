import functools
import warnings

import numpy as np
import pytest

import baracuda as bc
from baracuda import errors
from baracuda.sparse import linalg
from tests.sparse.linalg.support import DTYPES, assert_close, definite, general, normal, ours, poisson, sp, theirs

SOLVERS = {"cg": definite, "bicgstab": general, "gmres": general}


def both(name, A, b, **options):
    """Compare the answer, the code, and the number of callbacks with SciPy's."""
    found, expected = [], []
    more = {"callback_type": "pr_norm", "restart": 5} if name == "gmres" else {}
    options = more | options
    with np.errstate(all="ignore"):
        x, info = getattr(theirs, name)(A, b, callback=expected.append, **options)
    for callback in found.append, None:
        mine, code = getattr(linalg, name)(ours(A), b, callback=callback, **options)
        assert type(code) is int and code == info
        assert_close(mine, x)
    assert len(found) == len(expected)
    return info


@pytest.mark.parametrize("name", SOLVERS)
def test_steps_are_those_of_scipy(device, name):
    for dtype in DTYPES if device == "cpu" else DTYPES[1:3]:  # each takes a GPU many compiles
        A, b = SOLVERS[name](30, dtype=dtype), normal(30, dtype)
        if name == "cg":  # unshifted, SciPy's own steps move by hundreds of roundings with the order of its sums
            A += 50 * sp.eye_array(30, dtype=dtype)
        M = sp.diags_array(1 / A.diagonal()).tocsr()
        assert both(name, A, b, rtol=1e-3) == 0
        assert both(name, A, b[:, None], x0=normal(30, dtype, 5) / 100, M=M, rtol=0, atol=1e-2) == 0
    assert both(name, A, b, x0="Mb", M=M, maxiter=2, rtol=1e-14) == 2
    A, short = SOLVERS[name](12), {"restart": 2} if name == "gmres" else {}
    assert {both(name, A, normal(12), rtol=1e-3, maxiter=limit, **short) for limit in range(1, 12)} > {0}
    both(name, A, normal(12, np.complex64))
    both(name, (A * 10).astype(np.int32) if name != "cg" else poisson(4).astype(np.int32)[:12, :12], np.arange(12))


@pytest.mark.parametrize("name", SOLVERS)
def test_every_kind_of_operand(device, name):
    A, b = SOLVERS[name](12), normal(12)
    dense, kept = bc.asarray(A.toarray()), bc.empty(12)
    reusing = linalg.LinearOperator(A.shape, lambda x: bc.matmul(dense, x, out=kept), dtype=float)
    operators = [reusing, theirs.aslinearoperator(A), 2 * linalg.aslinearoperator(A / 2)]
    for each in A, A.toarray(), dense, ours(A.tocoo()), ours(A.tocsc()), ours(A.tobsr((2, 2))), *operators:
        given, start = bc.asarray(b), bc.ones(12)
        x, info = getattr(linalg, name)(each, given, start, rtol=1e-13, M=linalg.jacobi(A))
        assert info == 0 and (given.get() == b).all() and (start == 1).all()
        assert_close(x, np.linalg.solve(A.toarray(), b), 10_000)


@pytest.mark.parametrize("name", [*SOLVERS, "lsqr", "lsmr"])
def test_the_answer_does_not_depend_on_when_the_host_looks(device, name, looking):
    solve = getattr(linalg, name)
    for A in ours(poisson(6)), ours(sp.eye_array(36, format="csr") * 2), ours(definite(36, np.complex64)):
        results = []
        for always in True, False:
            looking(always)
            results.append(solve(A, normal(36, A.dtype))[:3])
        assert results[0][1:] == results[1][1:]
        if name not in SOLVERS:  # the scalars are NumPy's or the device's, whose hypot may differ in the last bit
            assert_close(results[0][0].astype(A.dtype), results[1][0].get().astype(A.dtype), 100)
        else:
            assert (results[0][0] == results[1][0]).all()


@pytest.mark.parametrize("name", SOLVERS)
def test_degenerate_systems(device, name, looking):
    looking(False)
    solve, A = getattr(linalg, name), SOLVERS[name](6)
    b = bc.zeros(6)
    x, info = solve(A, b, np.ones(6))
    assert x is not b and not x.any() and info == 0
    assert solve(np.eye(0), np.ones(0))[0].shape == (0,)
    x, info = solve(2 * np.eye(4), np.ones(4), rtol=0)
    assert x.tolist() == [0.5] * 4 and info == 0
    x, info = solve(A, A @ np.ones(6), np.ones(6), callback=None if name == "gmres" else pytest.fail)
    assert (x == 1).all() and info == 0
    # A NaN ends it at once, with the code that SciPy gives after all those steps.
    assert solve(A, np.full(6, np.nan), maxiter=10**9)[1] == 10**9
    assert solve(A * np.nan, np.ones(6), maxiter=10**9)[1] == 10**9
    assert solve(np.zeros((3, 3)), np.ones(3))[1] != 0


@pytest.mark.parametrize("name", [*SOLVERS, "lsqr", "lsmr"])
def test_a_right_side_whose_square_is_out_of_range(device, name):
    A, b = definite(6, np.float32), normal(6, np.float32)
    expected = getattr(linalg, name)(A, b)[0].get()
    for scale in 2.0**-80, 2.0**80:
        assert_close(getattr(linalg, name)(A, b * scale, x0=0 * b)[0], expected * scale, 10)


def test_breakdowns_of_bicgstab(device, looking):
    looking(False)
    assert both("bicgstab", sp.csr_array([[0.0, 1], [-1, 0]]), np.array([1.0, 0])) == -11
    assert both("bicgstab", general(5), np.full(5, 1e-20)) == -10
    assert both("bicgstab", sp.csr_array([[1.0, 0, 1], [1, 1, 0], [0, 1, 1]]), np.array([1.0, 0, 0])) == -10


def test_callbacks_of_gmres(device):
    A, b = general(30), normal(30)
    for kind, limit in ("pr_norm", None), ("x", None), ("legacy", 6), (None, 8):
        seen = {}
        for module in theirs, linalg:
            calls = seen[module] = []
            with warnings.catch_warnings(record=True, action="always") as caught:
                record = functools.partial(lambda calls, each: calls.append(np.array(bc.asnumpy(each))), calls)
                _, info = module.gmres(A, b, restart=4, maxiter=limit, callback=record, callback_type=kind)
            assert [each.category for each in caught] == [DeprecationWarning] * (kind is None)
            assert info == (limit or 0)
        np.testing.assert_allclose(seen[linalg], seen[theirs], rtol=1e-7)


def test_bad_arguments(device):
    A, b = np.eye(3), np.ones(3)
    for solve in linalg.cg, linalg.bicgstab, linalg.gmres:
        for arguments, options in [((A[:2], b), {}), ((A, b[:2]), {}), ((A, b, A), {}), ((A, b), {"M": np.eye(2)})]:
            with pytest.raises(errors.ShapeError):
                solve(*arguments, **options)
        for options in {"atol": -1}, {"atol": None}, {"rtol": np.nan}, {"maxiter": -1}, {"x0": "b"}:
            with pytest.raises(errors.ArgumentError):
                solve(A, b, **options)
        with pytest.raises(errors.DTypeError):
            solve(A, b, M=1j * A)
    with pytest.raises(errors.ArgumentError):
        linalg.gmres(A, b, callback_type="norm")
    with pytest.raises(errors.ArgumentError):
        linalg.gmres(A, b, maxiter=0)


@pytest.mark.parametrize("always", [True, False])
def test_lsqr_returns_what_scipy_does(device, always, looking):
    looking(always)
    square, b = general(12), normal(12)
    deficient = sp.hstack([general(12, 4)] * 2).tocsr()
    cases = [
        (1, square, b, {"atol": 1e-4, "btol": 1e-4}),
        (2, general(12, 8), b, {"calc_var": True, "atol": 1e-2}),
        (2, deficient, b, {}),
        (2, general(12, 20, np.complex128), normal(12, complex), {"damp": 2, "x0": normal(20, complex), "atol": 1e-3}),
        (3, square, b, {"conlim": 3}),
        (7, square, b, {"iter_lim": 3}),
        (0, square, 0 * b, {}),
        (1, sp.eye_array(12, format="csr"), b, {}),
    ]
    for istop, A, b, options in cases:
        found, expected = linalg.lsqr(ours(A), b, **options), theirs.lsqr(A, b, **options)
        assert found[1:3] == expected[1:3] and found[1] == istop
        assert_close(found[0], expected[0], 1e5)
        assert_close(found[-1], expected[-1], 1e5)
        np.testing.assert_allclose(found[3:-1], expected[3:-1], rtol=1e-7, atol=1e-10)
    A = general(12, 8, np.float32)
    x = linalg.lsqr(A, b.astype(np.float32))[0]
    assert_close(x, np.linalg.lstsq(A.toarray(), b)[0], 1e11)
    assert abs(linalg.lsqr(square, 0 * b, x0=b)[0]).max() < 1e-4
    assert linalg.lsqr(A, b * np.nan, iter_lim=10**9)[1:3] == (7, 10**9)


def test_lsqr_shows_its_steps(device, capsys):
    A = linalg.LinearOperator((2, 2), lambda x: 2 * x, lambda x: 2 * x, dtype=float)
    assert linalg.lsqr(A, [2.0, 0.0], show=True)[0].tolist() == [1.0, 0.0]
    lines = capsys.readouterr().out.splitlines()
    assert len(lines) == 4 and lines[2].split()[0] == "1" and "istop=1" in lines[3]


@pytest.mark.parametrize("always", [True, False])
def test_lsmr_returns_what_scipy_does(device, always, looking):
    looking(always)
    square, b = general(12), normal(12)
    cases = [
        (1, square, b, {"atol": 1e-3, "btol": 1e-3}),
        (2, sp.hstack([general(12, 4)] * 2).tocsr(), b, {}),
        (2, general(12, 20, np.complex128), normal(12, complex), {"damp": 2, "x0": normal(20, complex), "atol": 1e-3}),
        (3, square, b, {"conlim": 1.1}),
        (7, square, b, {"maxiter": 3}),
        (0, square, 0 * b, {}),
        (1, sp.eye_array(12, format="csr") * 2, b, {}),
    ]
    for istop, A, b, options in cases:
        found, expected = linalg.lsmr(ours(A), b, **options), theirs.lsmr(A, b, **options)
        assert found[1:3] == expected[1:3] and found[1] == istop
        assert_close(found[0], expected[0], 1e5)
        np.testing.assert_allclose(found[3:], expected[3:], rtol=1e-7, atol=1e-10)
    assert_close(
        linalg.lsmr(ours(square * 1e-12), b, maxiter=40, atol=0, btol=1e-13)[0], theirs.spsolve(square, b) * 1e12, 1e5
    )
