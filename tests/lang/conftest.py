"""``kernel_device`` makes each device that runs Python kernels the default in turn."""

import pytest

from baracuda._backends.cpu.toolchain import find_compiler
from baracuda._backends.wgpu import adapter
from baracuda._engine import devices

DEVICES = ["cpu", "wgpu", pytest.param("cuda", marks=pytest.mark.gpu)]


def _use(name, monkeypatch):
    if name == "cpu" and find_compiler() is None:
        pytest.skip("no C++ compiler")
    if name == "wgpu" and (reason := adapter.unusable_reason()) is not None:
        pytest.skip(reason)
    name = devices.get_engine(name).name
    monkeypatch.setattr(devices, "_default", name)
    return name


@pytest.fixture(params=DEVICES)
def kernel_device(request, monkeypatch):
    return _use(request.param, monkeypatch)


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def full_device(request, monkeypatch):
    """The same for those that have every dtype and every portable feature."""
    return _use(request.param, monkeypatch)


@pytest.fixture
def on_cpu(monkeypatch):
    return _use("cpu", monkeypatch)
