"""The fixture ``place``: the CPU, a GPU, and "kernels", which is all of the GPU's path but nvCOMP."""

import pytest

from baracuda._engine import devices
from baracuda.bindings import nvcomp
from baracuda.errors import UnavailableError
from tests.conftest import open_device


def _enter(request, monkeypatch):
    if request.param == "kernels":
        from tests.compress.around_nvcomp import use_kernels

        use_kernels(monkeypatch)
        return request.param
    if request.param == "cuda":
        try:
            nvcomp.library()
        except UnavailableError:
            pytest.skip("nvCOMP is not installed")
    monkeypatch.setattr(devices, "_default", open_device(request.param))
    return request.param


_CUDA = pytest.param("cuda", marks=pytest.mark.gpu)


@pytest.fixture(params=["cpu", "kernels", _CUDA])
def place(request, monkeypatch):
    return _enter(request, monkeypatch)


@pytest.fixture(params=["kernels", _CUDA])
def gpu_place(request, monkeypatch):
    return _enter(request, monkeypatch)


@pytest.fixture(params=[_CUDA])
def gpu(request, monkeypatch):
    return _enter(request, monkeypatch)
