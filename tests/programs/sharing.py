"""The other library with which programs share memory. On the host it is NumPy, and on a GPU the driver's copies."""

import contextlib
from unittest import mock

import numpy as np

import baracuda as bc
from baracuda._array import dlpack
from baracuda._array.exchange import in_host_memory
from baracuda._driver import status
from baracuda._engine import devices
from tests.compare import shared_with_numpy


class _Foreign:
    """Hides that an array is ours, so that importing it makes a second buffer over the same memory."""

    def __init__(self, array):
        self._array = array

    def __dlpack__(self, **options):
        return self._array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self._array.__dlpack_device__()


class _OnHost:
    def __init__(self, array):
        self.foreign = shared_with_numpy(array)

    def get(self):
        return self.foreign.copy()

    def set(self, value):
        self.foreign[...] = value


class _OnGpu:
    """Works on the legacy stream, as the program does, and so needs no waits of its own."""

    def __init__(self, array, by_interface):
        if by_interface:
            self._owner, self.__cuda_array_interface__ = array, array.__cuda_array_interface__
        else:
            self._owner = memory = dlpack.unpack(array.__dlpack__(stream=1, max_version=(1, 0)))
            self.__cuda_array_interface__ = {
                **{"version": 3, "shape": memory.shape, "strides": memory.strides, "typestr": memory.dtype.str},
                **{"data": (memory.address, False), "stream": 1},
            }

    @property
    def foreign(self):
        return self

    def _fetch(self):
        """Return the address and a copy of all the bytes that the array spans, and the array over that copy."""
        shape, strides, dtype, data = map(self.__cuda_array_interface__.get, ("shape", "strides", "typestr", "data"))
        strides = strides or np.empty(shape, dtype).strides
        reaches = [(n - 1) * stride for n, stride in zip(shape, strides, strict=True)]
        before = -sum(min(reach, 0) for reach in reaches)
        span = np.empty(sum(map(abs, reaches)) + np.dtype(dtype).itemsize, np.uint8)
        status.check(status.driver().cuMemcpyDtoH(span.ctypes.data, data[0] - before, span.size), "reading")
        return data[0] - before, span, np.ndarray(shape, dtype, span, before, strides)

    def get(self):
        return self._fetch()[2]

    def set(self, value):
        address, span, array = self._fetch()
        array[...] = value
        status.check(status.driver().cuMemcpyHtoD(address, span.ctypes.data, span.size), "writing")


class Unshared:
    """Stands in where memory cannot be shared: in the model, and on WebGPU and HIP."""

    def __init__(self, array, by_interface=False):
        self.foreign = array[...]

    def get(self):
        return self.foreign

    def set(self, value):
        self.foreign[...] = value


def _on_gpu():
    return devices.get_engine(None).name.startswith("cuda")


def _can_share():
    return _on_gpu() or in_host_memory(devices.get_engine(None))


def _importing():
    """Return a context in which host memory is imported to the default device."""
    return mock.patch.dict(devices._engines, {} if _on_gpu() else {"cpu": devices.get_engine(None)})


def consume(array, by_interface=False):
    """Export an array. A GPU's goes by the CUDA array interface if asked to, and all others by DLPack."""
    if _on_gpu():
        return _OnGpu(array, by_interface)
    return _OnHost(array) if _can_share() else Unshared(array)


def adopt(consumer):
    """Import what a consumer holds."""
    with _importing():
        return bc.from_dlpack(consumer.foreign) if _can_share() else consumer.foreign[...]


def share(array):
    """Return an alias of ``array`` that has been through DLPack."""
    with _importing():
        return bc.from_dlpack(_Foreign(array)) if _can_share() else array[...]


@contextlib.contextmanager
def borrow(array):
    """The same for ``bc.borrow``."""
    with contextlib.ExitStack() as stack:
        with _importing():
            alias = stack.enter_context(bc.borrow(_Foreign(array))) if _can_share() else array[...]
        yield alias
