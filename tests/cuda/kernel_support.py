"""What the tests of users' kernels share."""

import pytest

import baracuda as bc
from baracuda._driver import linker
from baracuda.bindings import nvfatbin
from baracuda.errors import UnavailableError


def _needs(load, name):
    try:
        load()
    except UnavailableError:
        return pytest.mark.skip(reason=f"{name} is not installed")
    return lambda test: test


needs_nvjitlink = _needs(linker.version, "nvJitLink")
needs_nvfatbin = _needs(nvfatbin.library, "nvFatbin")
needs_hopper = pytest.mark.skipif(
    bc.cuda.is_available() and bc.cuda.Device().compute_capability < (9, 0), reason="needs compute capability 9.0"
)


def on_gpu(host):
    return bc.asarray(host, device="cuda:0")
