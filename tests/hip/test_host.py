"""Our side of the HIP back end, over a stand-in for the runtime. Nothing here is a test of HIP."""

import gc
import os

import numpy as np
import pytest

import baracuda as bc
from baracuda._cli import doctor
from baracuda._engine.devices import get_engine
from baracuda.bindings import _rocm, hip
from baracuda.errors import (
    DeviceError,
    ExchangeError,
    HipError,
    LaunchError,
    OutOfMemoryError,
    UnavailableError,
    UnsupportedError,
)
from tests.conftest import open_device


@pytest.fixture
def no_runtime(monkeypatch):
    monkeypatch.setattr(hip, "library", hip.library.__wrapped__)
    monkeypatch.setattr(_rocm, "_candidates", lambda *arguments: ["libabsent.so"])


def test_with_no_runtime_the_error_says_what_to_install(no_runtime):
    with pytest.raises(UnavailableError, match=r"The HIP runtime was not found.*hip-runtime-amd"):
        bc.zeros(3, device="hip:7")


def test_devices_have_numbers(stand_in):
    x = bc.asarray(np.arange(6.0))
    assert x.device == "hip:0"
    moved = x.to_device("hip:1")
    assert (moved.device, moved.get().tolist()) == ("hip:1", [0, 1, 2, 3, 4, 5])
    with pytest.raises(DeviceError, match="hip:1"):
        x + moved
    with pytest.raises(DeviceError, match="the last AMD GPU is hip:1"):
        bc.zeros(1, device="hip:2")


def test_arguments_and_results_reach_their_places(stand_in):
    open_device("cpu-jit")
    stand_in.emulates = True
    host = np.arange(40_000, dtype=np.int32).reshape(200, 200)
    x = bc.asarray(host)
    with bc.profile() as counts:
        totals = (x[::-1, 1:] * 3 + 1).sum(axis=1).get()
    assert totals.tolist() == (host[::-1, 1:] * 3 + 1).sum(axis=1).tolist()
    assert (counts.launches, counts.transfers, len(stand_in.launches)) == (1, 1, 1)
    assert stand_in.calls[stand_in.calls.index("hipModuleLaunchKernel") + 1] == "hipDeviceSynchronize"


def test_memory_is_kept_for_the_next_array_until_released(stand_in):
    for size in (1000, 1001, 999):
        bc.asarray(np.ones(size))
    assert stand_in.calls.count("hipMalloc") == 1
    kept = bc.asarray(np.ones(32))
    assert bc.memory_use()[:2] == (256, 8192)
    bc.release_memory("hip")
    assert bc.memory_use()[:2] == (256, 0)
    assert list(stand_in.blocks) == [kept._address()]


def test_a_full_device_gives_up_its_cache_and_its_garbage_first(stand_in):
    stand_in.total_memory = 64 << 20
    allocate = get_engine().backend.allocate
    allocate(14 << 20)
    cycle = [allocate(32 << 20)]
    cycle.append(cycle)
    del cycle
    kept = allocate(60 << 20)
    assert list(stand_in.blocks) == [kept.ptr]
    with pytest.raises(OutOfMemoryError, match=r"8.00 MiB on hip:0: it has 64.00 MiB, and live arrays take 60.00"):
        allocate(8 << 20)
    del kept
    with bc.set_memory_limit("4 MiB"), pytest.raises(OutOfMemoryError, match="set_memory_limit"):
        allocate(8 << 20)


def test_a_kernel_is_unloaded_only_when_dropped_and_done(stand_in, monkeypatch):
    gpu = get_engine().backend.gpu
    monkeypatch.setattr(gpu._kernels, "most", 1)
    held, _ = gpu.build([" run(1)", " run(2)"])
    del _
    gpu.build([" run(3)"])
    gc.collect()
    assert len(stand_in.modules) == 3
    gpu.synchronize()
    assert stand_in.calls[-2:] == ["hipDeviceSynchronize", "hipModuleUnload"]
    assert stand_in.modules[held.handle.value] == " run(1)"
    assert len(stand_in.modules) == 2


def test_a_failed_launch_is_raised_by_what_depends_on_it(stand_in):
    stand_in.failing.add("hipModuleLaunchKernel")
    x = bc.asarray(np.ones(5)) + 1
    with pytest.raises((HipError, LaunchError), match=r"launching .* failed with hipErrorUnknown"):
        x.get()
    with pytest.raises(LaunchError):
        (x * 2).get()


def test_a_grid_that_would_wrap_is_refused(stand_in):
    gpu = get_engine().backend.gpu
    launch = gpu.launcher(gpu.build([" run()"])[0], 1 << 24, 256, np.ctypeslib.as_ctypes(np.zeros(1)))
    with pytest.raises(UnsupportedError, match="16,777,216 blocks of 256 threads"):
        launch()
    launch((1 << 24) - 1)
    assert [each[1:3] for each in stand_in.launches] == [(((1 << 24) - 1, 1, 1), (256, 1, 1))]


def test_a_forked_child_is_told_to_spawn(stand_in, monkeypatch):
    x = bc.asarray(np.ones(5))
    with monkeypatch.context() as child, pytest.raises(UnavailableError, match="spawn"):
        child.setattr(os, "getpid", lambda: 0)
        x.get()


def test_other_libraries_get_only_copies(stand_in):
    x = bc.asarray(np.arange(4.0))
    assert x.__dlpack_device__() == (10, 0)
    assert not hasattr(x, "__cuda_array_interface__")
    with pytest.raises(ExchangeError, match="on hip:0 cannot be shared"):
        x.__dlpack__()
    with pytest.raises(ExchangeError, match="copy=False"):
        np.from_dlpack(x, device="cpu", copy=False)
    assert np.from_dlpack(x, device="cpu").tolist() == np.asarray(x).tolist() == [0, 1, 2, 3]
    assert bc.from_dlpack(np.ones(2), device="hip").device == "hip:0"


def test_doctor_lists_the_gpus(stand_in, monkeypatch, capsys):
    monkeypatch.setattr(doctor, "hip_compiler", stand_in)
    doctor._check_hip(doctor._Findings())
    first, _, last = (" ".join(line.split()) for line in capsys.readouterr().out.splitlines())
    assert first == "HIP 6.3 this back end has never run on AMD hardware"
    assert last == "hip:1 gfx90a:sramecc+:xnack- Stand-in, 256.00 MiB"


@pytest.mark.parametrize("has_driver", [False, True])
def test_doctor_advises_only_where_there_is_amds_driver(no_runtime, monkeypatch, tmp_path, capsys, has_driver):
    monkeypatch.setattr(doctor, "_AMD_DRIVER", tmp_path if has_driver else tmp_path / "absent")
    findings = doctor._Findings()
    doctor._check_hip(findings)
    assert capsys.readouterr().out.split() == ["HIP", "not", "installed"]
    assert not findings.problems
    assert ["hip-runtime-amd" in cure for _, cure in findings.options] == [True] * has_driver


NEEDING_A_LIBRARY = {
    "'fft'": lambda a: bc.fft.fft(a + 0j),
    "'irfft'": lambda a: bc.fft.irfft(a + 0j),
    "'gemm'": lambda a: bc.blas.gemm(2.0, a, a),
    "'trsm'": lambda a: bc.blas.trsm(1.0, a, a),
    "cuSOLVER": lambda a: bc.linalg.solve(a, a),
    "cuTENSOR": lambda a: bc.tensor.contract("ab,bc->ac", a, a, backend="cutensor"),
    "library of NVIDIA's": lambda a: bc.solver.cholesky(a, devices=["hip:0", "hip:1"]),
    "cuRAND": lambda a: bc.rand.curand.Generator(),
}


@pytest.mark.parametrize("name", NEEDING_A_LIBRARY)
def test_what_needs_a_library_is_refused_by_its_statement(stand_in, name):
    a = bc.asarray(np.eye(70))
    with pytest.raises(UnsupportedError, match=name):
        NEEDING_A_LIBRARY[name](a)
    bc.synchronize()
    assert a.get().trace() == 70
