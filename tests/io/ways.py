"""What the tests of files share: each way to a device, and streams that are awkward in some way."""

import io
import os
import tempfile
from pathlib import Path

import numpy as np
import pytest

from baracuda._array import file_transfer
from baracuda._engine import devices
from baracuda.bindings import cufile
from baracuda.errors import UnavailableError
from tests.conftest import open_device

MIB = 1 << 20

_ON_GPU = [pytest.param(each, marks=pytest.mark.gpu) for each in ("staging", "cufile")]


@pytest.fixture
def tmp_path(request, tmp_path):
    """For a test of cuFile, a folder that it takes. It refuses a disk that udev does not know, as in a container."""
    if "cufile" not in getattr(getattr(request.node, "callspec", None), "params", {}).values():
        yield tmp_path
        return
    try:
        version = cufile.version()
    except UnavailableError:
        pytest.skip("cuFile is not installed")
    disk = tmp_path.stat().st_dev
    if os.path.exists(f"/run/udev/data/b{os.major(disk)}:{os.minor(disk)}"):
        yield tmp_path
    elif version < (1, 20):
        pytest.skip("udev does not know the disk, and this cuFile is too old to take a folder in memory")
    else:
        with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
            yield Path(folder)


def _chosen(request, monkeypatch):
    on_gpu = request.param in file_transfer.METHODS
    monkeypatch.setattr(devices, "_default", open_device("cuda" if on_gpu else request.param))
    return request.param if on_gpu else "auto"


@pytest.fixture(params=["cpu", *_ON_GPU])
def method(request, monkeypatch):
    """Make each real device the default in turn, and give each ``method=`` that it has."""
    return _chosen(request, monkeypatch)


@pytest.fixture(params=["cpu", "planned", *_ON_GPU])
def any_method(request, monkeypatch):
    """The same, and a device whose arrays pass through the host, as WebGPU's and HIP's do."""
    return _chosen(request, monkeypatch)


@pytest.fixture(params=_ON_GPU)
def gpu_method(request, monkeypatch):
    return _chosen(request, monkeypatch)


def random_bytes(count, seed=0):
    return np.random.PCG64(seed).random_raw(count // 8 + 1).view(np.uint8)[:count]


def same_bytes(array, host):
    return (array.dtype, array.shape) == (host.dtype, host.shape) and array.get().tobytes() == host.tobytes()


class Trickle(io.RawIOBase):
    """Like a socket: it cannot seek, and takes or gives only a little at a time."""

    def __init__(self, content=b""):
        self.inner = io.BytesIO(content)

    def readable(self):
        return True

    writable = readable

    def readinto(self, view):
        return self.inner.readinto(memoryview(view)[:7001])

    def write(self, content):
        return self.inner.write(content[:7001])
