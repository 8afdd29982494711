"""WebGPU devices for tests: the adapter as it is, and lesser ones that it can be asked for."""

import functools

import numpy as np
import pytest

import baracuda as bc
from baracuda._backends.wgpu.adapter import Adapter, unusable_reason
from baracuda._backends.wgpu.backend import WgpuBackend
from baracuda._engine import devices
from baracuda._engine.engine import Engine

_SMALL = {
    "max-storage-buffer-binding-size": 1 << 12,
    "max-storage-buffers-per-shader-stage": 8,
    "max-compute-workgroups-per-dimension": 5,
    "max-buffer-size": 1 << 22,
}
_ADAPTERS = {
    "wgpu/eager": {},
    "wgpu/small": {"limits": _SMALL},
    "wgpu/plain": {"without": ("shader-f64", "shader-int64", "shader-int64-atomic-all-ops")},
}


@functools.cache
def open_webgpu(name):
    """Open one of the devices above, which fuse at first sight, and return its name."""
    if (reason := unusable_reason()) is not None:
        pytest.skip(reason)
    devices._engines[name] = Engine(name, WgpuBackend(Adapter(**_ADAPTERS[name]), fuse_from=0))
    return name


@functools.cache
def flushes_subnormals():
    """Whether the driver takes float32's subnormals for zero, as WGSL allows."""
    x = bc.asarray(np.array([1e-40, 1.5e-38], np.float32), device=open_webgpu("wgpu/eager"))
    return not (x * 0.5).get().all()


def default_to(name):
    """Return a fixture that makes one of them the default."""

    @pytest.fixture
    def fixture(monkeypatch):
        monkeypatch.setattr(devices, "_default", open_webgpu(name))
        return name

    return fixture
