"""The module as a whole: its signatures, its need of SciPy, and how its work is planned and ordered."""

import inspect
import sys

import numpy as np
import pytest

import baracuda as bc
from tests.conftest import open_device
from tests.linalg.support import assert_near, normal, positive_definite
from tests.solver.support import agree, on_host, scipy_linalg


@pytest.mark.parametrize("name", [each for each in bc.solver.__all__ if each.islower()])
def test_functions_take_scipy_s_arguments(name):
    ours, theirs = (inspect.signature(getattr(each, name)).parameters for each in (bc.solver, scipy_linalg))
    assert theirs.keys() <= ours.keys()

    def described(parameters):
        # SciPy 1.18 put overwrite_b among those of eigvals, and gave lwork a private default.
        others = ("method", "devices", *["overwrite_b"] * (name == "eigvals"))
        shared = [each for each in parameters.values() if each.name not in others]
        return [(each.name, each.kind, None if each.name == "lwork" else each.default) for each in shared]

    assert described(ours) == described(theirs)


def test_linalg_needs_no_scipy_and_what_does_says_so(monkeypatch):
    monkeypatch.setitem(sys.modules, "scipy.linalg", None)
    host = positive_definite((12, 12))
    a = bc.asarray(host, device="cpu")
    for name in "inv", "det", "cholesky", "svdvals", "eigvalsh", "pinv":
        assert_near(getattr(bc.linalg, name)(a).get(), getattr(np.linalg, name)(host), "f8")
    assert_near(bc.linalg.qr(a).Q.get(), np.linalg.qr(host).Q, "f8")
    with pytest.raises(bc.errors.UnavailableError, match="pip install scipy"):
        bc.solver.LU(a)


def test_the_planner_takes_factorizations_in_place(planned_device):
    def function(la, a):
        return (
            la.lu(a + a),
            la.lu_solve(la.lu_factor(a[0] * 2), a[1]),
            la.qr(a[0] * 2, pivoting=True),
            la.eigvalsh(a, a @ a),
        )

    agree(function, positive_definite((2, 9, 9), "c8"))


def everything(a):
    la = bc.solver
    return on_host([la.inv(a * 3), la.cholesky(a * 3), la.qr(a * 3), la.svd(a * 3), la.eigh(a * 3), la.eig(a * 3)])


@pytest.mark.parametrize("shape", [(70, 70), (40, 3, 3), (40, 20, 20)], ids=str)
def test_the_same_bits_unfused_and_again(device, shape):
    host = positive_definite(shape, "f4")
    unfused = open_device(f"{device.partition(':')[0]}/unfused")
    first, *others = (everything(bc.asarray(host, device=each)) for each in (device, device, unfused))
    for other in others:
        for got, want in zip(other, first, strict=True):
            np.testing.assert_array_equal(got, want)


@pytest.mark.gpu
def test_factorizations_follow_the_current_stream():
    host = normal((300, 300)) + 40 * np.eye(300)
    with bc.cuda.Stream() as stream:
        a = bc.asarray(host, device="cuda")
        for _ in range(20):
            a = a @ bc.eye(300, device="cuda")
        inverses = bc.linalg.inv(a), bc.linalg.inv(bc.stack([a[:9, :9]] * 5)), bc.solver.QR(a).inv()
    stream.close()
    np.testing.assert_allclose(inverses[0].get(), np.linalg.inv(host), atol=1e-13)
    np.testing.assert_allclose(inverses[1].get()[-1], np.linalg.inv(host[:9, :9]), atol=1e-13)
    np.testing.assert_allclose(inverses[2].get(), np.linalg.inv(host), atol=1e-13)


@pytest.mark.gpu
@pytest.mark.parametrize("name", ["lu_factor", "qr", "QR", "svd", "eig"])
def test_a_large_matrix_is_refused_by_the_batched_method(name):
    with pytest.raises(bc.errors.ShapeError, match="leave method out"):
        getattr(bc.solver, name)(bc.eye(1025, device="cuda"), method="batched")
