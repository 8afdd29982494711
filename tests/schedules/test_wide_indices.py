"""The CUDA kernels for arrays that 32 bits cannot index."""

import numpy as np
import pytest

import baracuda as bc
from baracuda._backends.cuda import emitter
from baracuda._backends.cuda.backend import CudaBackend
from baracuda._engine import devices
from tests.compare import sample
from tests.emulator import Emulator
from tests.schedules.support import check, fresh_device, set_fusing

FAMILIES = {
    "map": lambda xp, a: xp.roll(a, 3, 1)[::-1] + a[0],
    "tiles": lambda xp, a: a.T.copy(),
    "gather": lambda xp, a: a[a[:, 0]],
    "reduction": lambda xp, a: (a[:, 1:].sum(), a[:, 1:].argmax()),
    "columns": lambda xp, a: a.argmin(axis=0),
    "passes": lambda xp, a: a - a.max(axis=1, keepdims=True),
    "scan": lambda xp, a: xp.cumsum(a),
    "compress": lambda xp, a: a[a > 0],
    "histogram": lambda xp, a: xp.bincount(a.reshape(-1) + 4),
}

on_cuda_kernels = pytest.mark.parametrize(
    "compiled_device", ["emulated", pytest.param("cuda", marks=pytest.mark.gpu)], indirect=True
)


@pytest.fixture
def wide_device(compiled_device, monkeypatch):
    """An engine with no plans yet, on which every kernel has 64-bit indices."""
    monkeypatch.setattr(emitter, "_NARROW_REACH", 0)
    name = fresh_device(monkeypatch, devices.get_engine(compiled_device).backend)
    assert "using Index = i64" in str(bc.explain(bc.asarray([1, 2], device=name) + 1))
    return name


@on_cuda_kernels
@pytest.mark.parametrize("family", FAMILIES)
def test_small_arrays(wide_device, family):
    check(wide_device, FAMILIES[family], sample((601, 67), np.int32))


@on_cuda_kernels
def test_many_axes(wide_device):
    def function(xp, a):
        a = a.transpose(np.random.default_rng(0).permutation(a.ndim).tolist())
        return a[a > 0], a.argmax()

    check(wide_device, function, sample((2,) * 15, np.int8))


def test_few_places_are_written_out_when_each_takes_many_divisions(monkeypatch):
    name = fresh_device(monkeypatch, CudaBackend(Emulator(total_memory=1 << 40), fuse_from=0))
    a = bc.empty((2,) * 32, np.int8, device=name).T
    for result in a.argmax(), a.cumsum(), a.take(a, mode="wrap"):
        assert str(bc.explain(result)).count("divide<") < 300


@on_cuda_kernels
def test_generic_kernels(wide_device, monkeypatch):
    set_fusing(monkeypatch, False)
    check(wide_device, lambda xp, a: (a + a[0]).argmax(axis=0), sample((601, 67), np.int32))


@pytest.mark.gpu
@pytest.mark.parametrize("compiled_device", ["cuda"], indirect=True)
def test_more_than_two_billion_elements(compiled_device):
    n = (1 << 31) + 4099
    if devices.get_engine(compiled_device).backend.total_memory < 6 * n:
        pytest.skip("needs 13 GB of device memory")
    marked = [5, (1 << 31) - 1, 1 << 31, n - 2]
    a = bc.zeros(n, np.int8)
    a[bc.asarray(marked)] = bc.asarray([1, 2, 3, 4], dtype=np.int8)
    b = a[::-1] + 1
    bc.synchronize()
    assert b[bc.asarray([n - 1 - each for each in marked])].get().tolist() == [2, 3, 4, 5]
    assert (int(b.sum()), int(a.argmax()), int(b[1:].max())) == (n + 10, n - 2, 5)
    del b
    running = bc.cumsum(a, dtype=np.int8)
    assert running[bc.asarray([4, *marked, -1])].get().tolist() == [0, 1, 3, 6, 10, 10]
    del running
    assert bc.flatnonzero(a).get().tolist() == marked
    assert a[a > 1].get().tolist() == [2, 3, 4]
    assert a[:-3].reshape(-1, 4096).sum(axis=0)[bc.asarray([0, 5, 4095])].get().tolist() == [3, 1, 2]
