"""The kernels of ``kernels/solver/``, through their launchers, on a GPU and on the emulator."""

import numpy as np
import pytest

import baracuda as bc
from baracuda._driver import nvrtc
from baracuda._engine import devices
from baracuda.bindings import cusolver
from baracuda.dtypes import COMPLEX64, FLOAT32, FLOAT64
from baracuda.solver import _direct, _kernels
from baracuda.solver._cusolver import Stack
from baracuda.solver._kernels import Product
from tests.conftest import open_device
from tests.linalg.support import adjoint, assert_near, assert_orthonormal, normal, positive_definite, regular
from tests.solver.support import assert_eigenpairs, assert_same_set, assert_svd, scipy_linalg

DTYPES = pytest.mark.parametrize("dtype", [FLOAT64, COMPLEX64], ids=str)
# Teams of one thread, of part of a warp, and of a block.
SHAPES = [(130, 1, 1), (9, 2, 2), (35, 5, 3), (3, 9, 9), (2, 37, 12)]


@pytest.fixture(params=["emulated", pytest.param("cuda", marks=pytest.mark.gpu)])
def name(request):
    return open_device(request.param)


@pytest.fixture
def gpu(name):
    gpu = devices.get_engine(name).backend.gpu
    gpu.activate()
    return gpu


def run_on(gpu, launch, *arrays):
    """Give ``launch`` the address of a copy of each array, or of scratch for a number of bytes, and copy them back."""
    arrays = [np.empty(each, np.uint8) if isinstance(each, int) else each for each in arrays]
    blocks = [gpu.allocate(max(each.nbytes, 1)) for each in arrays]
    for block, array in zip(blocks, arrays, strict=True):
        gpu.upload(block.ptr, array)
    launch(*[block.ptr for block in blocks])
    for block, array in zip(blocks, arrays, strict=True):
        gpu.download(array, block.ptr)
    gpu.synchronize()


def awkward(shape, dtype):
    """Return random matrices, followed by deficient and graded ones."""
    m, n = shape[-2:]
    graded = normal((m, n), dtype) * np.logspace(0, -12, n)
    return np.concatenate([normal(shape, dtype), [np.zeros((m, n)), np.ones((m, n)), graded]]).astype(dtype)


def stack_of(a):
    return Stack(*a.shape, a.dtype)


@DTYPES
def test_elimination(gpu, dtype):
    for shape in [*SHAPES, (3, 4, 7)]:
        a = awkward(shape, dtype)
        (count, m, _), k = a.shape, min(shape[1:])
        factors, pivots, info = a.mT.copy(), np.empty((count, k), "i4"), np.empty(count, "i4")
        run_on(gpu, _kernels.elimination(gpu, stack_of(a)), factors, pivots, info)
        places = np.empty((count, m), "i4")
        run_on(gpu, _kernels.row_follower(gpu, m, k, count), places, pivots)
        product = (np.tril(factors.mT[..., :k], -1) + np.eye(m, k)) @ np.triu(factors.mT[:, :k])
        assert_near(np.take_along_axis(product, places[..., None], 1), a, dtype)
        np.testing.assert_array_equal(pivots[0], scipy_linalg.lu_factor(a[0])[1])
        assert info.tolist() == [0] * shape[0] + [1, 2 * (k > 1), 0]


def test_cusolver_s_pivots_are_confined_and_its_nans_restored(gpu):
    matrices = np.array([np.diag([1, 2, last]) for last in (0, np.nan, np.nan, np.inf)] * 50)
    factors = np.array([np.diag([1, 2, last]) for last in (0, 0, 5, np.inf)] * 50)
    info, findings = np.array([3, 3, 0, 0] * 50, "i4"), np.zeros(200, "i4")
    theirs, ours = np.array([[3, 2, 3], [0, 4, -7]] * 100), np.empty((200, 3), "i4")
    run_on(gpu, _kernels.surveyor(gpu, stack_of(matrices)), findings, matrices)
    run_on(gpu, _kernels.mender(gpu, stack_of(matrices)), factors, ours, info, findings, theirs)
    assert info.tolist() == [3, 0, 0, 0] * 50
    assert ours.tolist() == [[2, 1, 2], [0, 1, 2]] * 100
    np.testing.assert_array_equal(factors, matrices)


@DTYPES
def test_screening(gpu, dtype):
    faint = np.finfo(dtype).smallest_normal

    def doubted(last, status=0, value=1, vector=1):
        a = np.concatenate([normal((70, 2, 2), dtype), [last]], dtype=dtype)
        contents, doubt, info = np.zeros(71, "i4"), np.zeros(1, "i4"), np.array([0] * 70 + [status], "i4")
        run_on(gpu, _kernels.screener(gpu, stack_of(a)), a, contents)
        assert (abs(a) < 10).all()
        w = np.ones((71, 2), a.real.dtype)
        w[-1, -1], a.view(w.dtype)[-1, -1, -1] = value, vector
        run_on(gpu, _kernels.judge(gpu, stack_of(a), True), doubt, contents, info, w, a)
        return bool(doubt[0])

    assert not any(map(doubted, [np.eye(2), np.zeros((2, 2)), np.diag([1, faint])]))
    assert all(doubted(np.diag([0, each])) for each in (np.nan, -np.inf, np.finfo(dtype).max, faint))
    assert all(doubted(np.eye(2), **fault) for fault in ({"status": 2}, {"value": np.nan}, {"vector": np.nan}))


def reflect(gpu, a, pivoting):
    count, m, n = a.shape
    factors, tau, order = a.mT.copy(), np.empty((count, min(m, n)), a.dtype), np.empty((count, n), "i4")
    run_on(gpu, _kernels.reflector_finder(gpu, stack_of(a), pivoting), factors, tau, order, a.nbytes)
    q = np.empty((count, m, m), a.dtype)
    run_on(gpu, _kernels.reflector_applier(gpu, stack_of(a), m, Product.Q_ITSELF), q, factors, tau)
    return factors, tau, order, q.mT


@DTYPES
def test_reflectors(gpu, dtype):
    for shape in [*SHAPES, (3, 4, 7)]:
        a = awkward(shape, dtype)
        factors, tau, _, q = reflect(gpu, a, False)
        assert_orthonormal(q)
        assert_near(q @ np.triu(factors.mT), a, dtype)
        for got, want in zip((factors[0], tau[0]), np.linalg.qr(a[0], "raw"), strict=True):
            assert_near(got, want, dtype)
        for product, matrices in (Product.BY_Q, q), (Product.BY_ADJOINT, adjoint(q)):
            x = a.mT.copy()
            run_on(gpu, _kernels.reflector_applier(gpu, stack_of(a), shape[-1], product), x, factors, tau)
            assert_near(x.mT, matrices @ a, dtype)

        factors, _, order, q = reflect(gpu, a, True)
        assert_near(q @ np.triu(factors.mT), np.take_along_axis(a, order[:, None], 2), dtype)
        np.testing.assert_array_equal(order[0], scipy_linalg.qr(a[0], pivoting=True)[2])


@DTYPES
def test_reflectors_of_extreme_matrices(gpu, dtype):
    a, limits = normal((1, 5, 4), dtype), np.finfo(dtype)
    for scale in limits.max / 64, limits.smallest_normal:
        factors, _, _, q = reflect(gpu, a * scale, False)
        assert_orthonormal(q)
        assert_near(q @ (np.triu(factors.mT) / scale), a, dtype)


@DTYPES
def test_singular_values(gpu, dtype):
    for shape in SHAPES:
        a = awkward(shape, dtype)
        count, m, n = a.shape
        for columns in 0, n, m:
            u, v = np.empty((count, columns, m), dtype), np.empty((count, n * bool(columns), n), dtype)
            s, info = np.empty((count, n), a.real.dtype), np.ones(count, "i4")
            launch, scratch = _kernels.singular_value_finder(gpu, stack_of(a), columns)
            run_on(gpu, launch, a.mT.copy(), u, s, v, info, *scratch)
            assert not info.any()
            assert_near(s, np.linalg.svdvals(a), dtype)
            if columns:
                assert_svd(a, u.mT, s, v.conj())


def eigenpairs(gpu, a, vectors=True):
    count, n, _ = a.shape
    w = np.empty((count, n), np.promote_types(a.dtype, "c8"))
    v, info = np.empty((count, n * vectors, n), w.dtype), np.ones(count, "i4")
    run_on(gpu, _kernels.eigenvalue_finder(gpu, stack_of(a), vectors), a.mT.copy(), w, v, info, v.nbytes, v.nbytes)
    assert not info.any()
    return w, v.mT


@DTYPES
def test_eigenvalues(gpu, dtype):
    for count, n in (130, 1), (70, 2), (35, 3), (9, 6), (1, 35):
        jordan, cycle = np.eye(n, k=-1) + 2 * np.eye(n), np.roll(np.eye(n), 1, 0)
        a = np.concatenate([awkward((count, n, n), dtype), [jordan, cycle]]).astype(dtype)
        w, v = eigenpairs(gpu, a)
        assert_eigenpairs(a, w, v)
        for values in w, eigenpairs(gpu, a, vectors=False)[0]:
            assert_same_set(values, np.linalg.eigvals(a), dtype)
        if dtype.kind != "c":
            np.testing.assert_array_equal(np.sort(w), np.sort(w.conj()))
            assert not v.mT[w.imag == 0].imag.any()


def test_eigenvalues_of_a_badly_scaled_matrix(gpu):
    a, scales = normal((4, 6, 6)), np.logspace(-30, 30, 6)
    assert_same_set(eigenpairs(gpu, a * scales / scales[:, None])[0], np.linalg.eigvals(a), "f8")


@pytest.mark.parametrize(("n", "dtype", "working"), [(5, FLOAT32, FLOAT64), (3, COMPLEX64, COMPLEX64)], ids=str)
def test_tiny_matrices(name, n, dtype, working):
    def check(outcome, want, faults=0):
        assert_near(outcome[0].get(), want, dtype)
        assert int(outcome[1]) == faults

    a, b, spd = regular((130, n, n), dtype), normal((130, n, 19), dtype), positive_definite((130, n, n), dtype)
    there = bc.asarray(a, device=name)
    check(_direct.solve(there.mT, bc.asarray(b, device=name)[::-1], working), np.linalg.solve(a.mT, b[::-1]))
    check(_direct.solve(there[0], bc.asarray(b, device=name), working), np.linalg.solve(a[0], b))
    check(_direct.inverse(there, working), np.linalg.inv(a))
    check(_direct.determinant(there, working, dtype, False), np.linalg.det(a))
    for lower in True, False:
        check(_direct.cholesky(bc.asarray(spd, device=name), working, lower), np.linalg.cholesky(spd, upper=not lower))
    assert int(_direct.cholesky(there, working, True)[1]) == _direct.BAD_PIVOT

    a[7, :, 1] = 0
    check(_direct.determinant(bc.asarray(a, device=name), working, dtype, False), np.linalg.det(a), _direct.BAD_PIVOT)
    a[9, 1, 1] = np.inf
    assert int(_direct.inverse(bc.asarray(a, device=name), working)[1]) == _direct.BAD_PIVOT | _direct.NOT_FINITE


def test_small_whole_matrices_that_are_singular(name):
    a = np.array([np.arange(1, 10), np.arange(9), [3, 6, 1, 1, 2, 5, 2, 4, 7]], float).reshape(3, 3, 3)
    assert not _direct.determinant(bc.asarray(a, device=name), FLOAT64, FLOAT64, True)[0][0].get().any()


def test_determinants_whose_partial_products_leave_the_range(name):
    a = np.array([np.diag(each) for each in ([1e200, -1e200, 1e-300], [1e-200, 1e-200, 1e300], [1e200] * 3, [2, 3, 0])])
    signs, logarithms = _direct.determinant(bc.asarray(a, device=name), FLOAT64, FLOAT64, True)[0].get()
    np.testing.assert_allclose((signs, logarithms), np.linalg.slogdet(a), 1e-14)


def test_every_kernel_compiles_with_nvrtc():
    class Collector:
        def build(self, new):
            sources.extend(new)
            return new

        def launcher(self, *arguments):
            return None

    try:
        nvrtc.version()
    except bc.errors.UnavailableError:
        pytest.skip("NVRTC is not installed")
    sources, gpu, a = [], Collector(), Stack(2, 4, 4, FLOAT32)
    for make in _kernels.elimination, _kernels.mender, _kernels.surveyor, _kernels.screener:
        make(gpu, a)
    for make in _kernels.singular_value_finder, _kernels.eigenvalue_finder:
        make(gpu, a, 4)
    _kernels.launcher(gpu, "tiny", "Tiny", "solve<c128, c64, 2, true>", 4, (), 1)
    assert all(nvrtc.compile_many(sources, "sm_90"))


def test_a_missing_library_is_an_error_at_the_call(monkeypatch):
    def missing():
        return cusolver.load("absent", "cuSOLVER", {})

    a = bc.ones((20, 20), device=open_device("emulated"))
    monkeypatch.setattr(cusolver, "library", missing)
    with pytest.raises(bc.errors.UnavailableError, match=r"cuSOLVER was not found; .*run `pip install"):
        bc.linalg.det(a)
