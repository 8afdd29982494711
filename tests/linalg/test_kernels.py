"""The kernels that stand between the vendor's routines, and what happens where those routines cannot run."""

import numpy as np
import pytest

import baracuda as bc
from baracuda._engine import devices
from baracuda.bindings import cusolver
from baracuda.dtypes import COMPLEX128, FLOAT64, INT32, INT64
from baracuda.linalg import _kernels
from tests.conftest import open_device
from tests.linalg.support import normal

COUNT = 130  # more than a block


@pytest.fixture(params=["emulated", pytest.param("cuda", marks=pytest.mark.gpu)])
def gpu(request):
    gpu = devices.get_engine(open_device(request.param)).backend.gpu
    gpu.activate()
    return gpu


def run_on(gpu, launch, *arrays):
    """Give ``launch`` the address of a copy of each array, and copy them back."""
    blocks = [gpu.allocate(each.nbytes) for each in arrays]
    for block, array in zip(blocks, arrays, strict=True):
        gpu.upload(block.ptr, array)
    launch(*[block.ptr for block in blocks])
    for block, array in zip(blocks, arrays, strict=True):
        gpu.download(array, block.ptr)
    gpu.synchronize()


def test_addresses(gpu):
    addresses = np.zeros(COUNT, np.uint64)
    lister = _kernels.address_lister(gpu, 1 << 33, COUNT)
    run_on(gpu, lambda out: lister(out, 256), addresses)
    assert addresses.tolist() == [256 + (i << 33) for i in range(COUNT)]


@pytest.mark.parametrize("dtype", [INT32, INT64], ids=str)
def test_pivots_are_confined_to_their_matrix(gpu, dtype):
    pivots = np.array([[3, 2, 3], [0, 4, -7]] * COUNT, dtype)
    run_on(gpu, _kernels.pivot_confiner(gpu, dtype, 3, len(pivots)), pivots)
    assert pivots.tolist() == [[3, 2, 3], [1, 2, 3]] * COUNT


@pytest.mark.parametrize("dtype", [FLOAT64, COMPLEX128], ids=str)
def test_nans_are_restored(gpu, dtype):
    matrices = np.array([np.diag([1, 2, last]) for last in (0, np.nan, np.nan, np.inf)] * COUNT, dtype)
    factors = np.array([np.diag([1, 2, last]) for last in (0, 0, 5, np.inf)] * COUNT, dtype)
    info = np.array([3, 3, 0, 0] * COUNT, np.int32)
    run_on(gpu, _kernels.nan_restorer(gpu, dtype, 3, len(info)), info, factors, matrices)
    assert info.tolist() == [3, 0, 0, 0] * COUNT
    np.testing.assert_array_equal(factors, matrices)


@pytest.mark.parametrize(("dtype", "pivot_dtype"), [(FLOAT64, INT32), (COMPLEX128, INT64)], ids=str)
def test_determinants(gpu, dtype, pivot_dtype):
    factors = normal((COUNT, 3, 3), dtype)
    pivots = np.random.default_rng(0).integers([1, 2, 3], 4, (COUNT, 3)).astype(pivot_dtype)
    wanted = factors.diagonal(0, 1, 2).prod(1) * (-1) ** (pivots != [1, 2, 3]).sum(1)
    signs, logarithms, info = np.ones(COUNT, dtype), np.ones(COUNT), np.zeros(COUNT, np.int32)
    factors[5], info[5], wanted[5] = np.nan, 1, 0
    run_on(
        gpu, _kernels.determinant_reader(gpu, dtype, pivot_dtype, 3, COUNT), signs, logarithms, info, factors, pivots
    )
    np.testing.assert_allclose(signs * np.exp(logarithms), wanted, 1e-14)
    assert (signs[5], logarithms[5]) == (0, -np.inf)


def test_a_missing_library_is_an_error_at_the_call(monkeypatch):
    def missing():
        return cusolver.load("absent", "cuSOLVER", {})

    a = bc.ones((2, 2), device=open_device("emulated"))
    monkeypatch.setattr(cusolver, "library", missing)
    with pytest.raises(bc.errors.UnavailableError, match=r"cuSOLVER was not found; run `pip install"):
        bc.linalg.det(a)


@pytest.mark.gpu
def test_factorizations_follow_the_current_stream():
    host = normal((300, 300)) + 40 * np.eye(300)
    with bc.cuda.Stream() as stream:
        a = bc.asarray(host, device="cuda")
        for _ in range(20):
            a = a @ bc.eye(300, device="cuda")
        inverses = bc.linalg.inv(a), bc.linalg.inv(bc.stack([a[:9, :9]] * 5))
    stream.close()
    np.testing.assert_allclose(inverses[0].get(), np.linalg.inv(host), atol=1e-13)
    np.testing.assert_allclose(inverses[1].get()[-1], np.linalg.inv(host[:9, :9]), atol=1e-13)
