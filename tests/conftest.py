"""Fixtures that run one test on each way that Baracuda can compute.

"cpu" is the default CPU device, which runs small work through NumPy. "cpu-jit" compiles everything. "emulated" runs
the CUDA back end's kernels on the CPU. "cuda" needs a GPU. "planned" and "planned-cpu" plan as those back ends
do, and check and evaluate each kernel with NumPy instead of compiling it.
"""

import functools
import gc
import signal
import sys
import threading

import pytest

from baracuda._array import host_copies
from baracuda._driver.device import unusable_reason
from baracuda._engine import devices, runner
from baracuda._engine.engine import Engine

runner.STRICT = True
# A shell starts a background job with Ctrl-C ignored, which the processes that tests start would inherit too.
if threading.current_thread() is threading.main_thread():
    signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_configure(config):
    config.addinivalue_line("markers", "gpu: needs an NVIDIA GPU")


def pytest_collection_modifyitems(items):
    if (reason := unusable_reason()) is not None:
        for item in items:
            if item.get_closest_marker("gpu"):
                item.add_marker(pytest.mark.skip(reason=f"no GPU: {reason}"))


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    # Nearly all that is made now lives to the end. With ``gc.disable``, Dask would keep the collector off for good.
    thresholds = gc.get_threshold()
    gc.set_threshold(0)
    try:
        return (yield)
    finally:
        gc.set_threshold(*thresholds)


def pytest_runtest_setup(item):
    _freeze_survivors(item.path, len(sys.modules))


@functools.lru_cache(maxsize=1)  # so it runs only for a new file of tests, or after an import
def _freeze_survivors(_file, _modules):
    """Keep full collections, which many tests ask for, from walking every test item, module and cached plan."""
    if len(gc.get_objects()) > 50_000:
        gc.collect()
        gc.freeze()


def open_device(name):
    """Open one of the devices above, or its "/unfused" twin, and return its name."""
    if name in devices._engines:  # asked each time, since a test may have opened it in a table of its own
        return devices._engines[name].name
    kind, _, variant = name.partition("/")
    if kind in ("planned", "planned-cpu"):
        from tests.kernel_interpreter import InterpretingBackend, interpreting_engine

        devices._engines[name] = interpreting_engine(name, InterpretingBackend(kind == "planned-cpu"), not variant)
        return name
    if kind == "cpu-jit":
        from baracuda._backends.cpu.backend import CpuBackend
        from baracuda._backends.cpu.toolchain import find_compiler

        if find_compiler() is None:
            pytest.skip("no C++ compiler")
        backend = CpuBackend("always")
    elif kind == "emulated":
        from baracuda._backends.cuda.backend import CudaBackend
        from tests.emulator import Emulator

        open_device("cpu-jit")
        backend = CudaBackend(Emulator(), fuse_from=0)
    elif not variant:
        return devices.get_engine(kind).name
    else:
        backend = devices.get_engine(kind).backend
    devices._engines[name] = Engine(name, backend, fusion=not variant)
    return name


def _default_device(request, monkeypatch):
    name = open_device(request.param)
    monkeypatch.setattr(devices, "_default", name)
    return name


_CUDA = pytest.param("cuda", marks=pytest.mark.gpu)


@pytest.fixture(params=["cpu", _CUDA])
def device(request, monkeypatch):
    """Make each real device the default in turn, and give its name."""
    return _default_device(request, monkeypatch)


@pytest.fixture(params=["planned", "planned-cpu"])
def planned_device(request, monkeypatch):
    """The same for the devices that test the planner without compiling."""
    return _default_device(request, monkeypatch)


@pytest.fixture(params=["cpu-jit", "emulated", _CUDA])
def compiled_device(request, monkeypatch):
    """The same for each device that compiles. A compile takes a third of a second, so put much in each kernel."""
    return _default_device(request, monkeypatch)


@pytest.fixture
def first_warning(monkeypatch):
    """Forget which functions have already said that they run on the host."""
    monkeypatch.setattr(host_copies, "_warned", set())
