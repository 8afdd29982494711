"""An AMD GPU behind the ``Gpu`` protocol."""

import ctypes
import os
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from baracuda import _counters
from baracuda._backends.cuda.gpu import KERNELS_KEPT
from baracuda._backends.hip import compiler
from baracuda._backends.hip.devices import describe_device
from baracuda._backends.hip.memory import Pool
from baracuda._backends.loaded import Loaded
from baracuda._backends.protocol import Block
from baracuda.bindings import hip
from baracuda.errors import UnavailableError, UnsupportedError

# A dispatch gives the size of each axis of its grid in threads, as 32 bits.
MOST_THREADS_ALONG_AN_AXIS = (1 << 32) - 1


class Function:
    """The kernel ``run`` of a code object. Once nothing refers to it, its module goes to ``retired``."""

    def __init__(self, image: bytes, retired: list[Any]) -> None:
        runtime = hip.library()
        module, self.handle = ctypes.c_void_p(), ctypes.c_void_p()
        hip.check(runtime.hipModuleLoadData(ctypes.byref(module), image), "loading a kernel")
        # The runtime may go on reading the image for as long as the module is loaded.
        self._loaded, self._retired = (module, image), retired
        hip.check(runtime.hipModuleGetFunction(ctypes.byref(self.handle), module, b"run"), "finding a kernel")

    def shared_bytes(self) -> int:
        """Return the shared memory that the kernel itself declares."""
        nbytes, attribute = ctypes.c_int(), hip.FunctionAttribute.SHARED_SIZE_BYTES
        hip.check(hip.library().hipFuncGetAttribute(ctypes.byref(nbytes), attribute, self.handle), "sizing a kernel")
        return nbytes.value

    def __del__(self) -> None:
        if hasattr(self, "_retired"):
            self._retired.append(self._loaded)


class AmdCard:
    """See ``Gpu`` for the methods that it declares. All work goes to HIP's default stream."""

    def __init__(self, ordinal: int) -> None:
        self.name, self.ordinal = f"hip:{ordinal}", ordinal
        _, self.arch, self.multiprocessors, self.total_memory, self.shared_bytes = describe_device(ordinal)
        compiler.check_architecture(self.arch)  # now, and not in a later flush
        self.pool = Pool(self.name, self.total_memory)
        self.allocate = self.pool.allocate
        self._runtime = hip.library()
        self._process = os.getpid()
        self._kernels: Loaded[str, Function] = Loaded(KERNELS_KEPT)
        self._retired: list[Any] = []

    def activate(self) -> None:
        if os.getpid() != self._process:
            raise UnavailableError(
                f"{self.name} was opened before this process was forked, which HIP does not survive; start processes "
                "with multiprocessing.get_context('spawn')"
            )
        hip.check(self._runtime.hipSetDevice(self.ordinal), "choosing the device")

    def acquire(self, block: Block) -> None:
        """There is one stream, so there is nothing to wait for."""

    def load(self, image: bytes) -> Function:
        if self._retired:
            self.synchronize()
        return Function(image, self._retired)

    def build(self, sources: Sequence[str]) -> list[Any]:
        return self._kernels.fetch(sources, lambda missing: map(self.load, compiler.compile_many(missing, self.arch)))

    def launcher(self, kernel: Any, blocks: int, threads: int, arguments: ctypes.Array[Any]) -> Callable[..., None]:
        pointer = ctypes.c_void_p(ctypes.addressof(arguments))

        def launch(blocks: int = blocks) -> None:
            if blocks * threads > MOST_THREADS_ALONG_AN_AXIS:
                raise UnsupportedError(
                    f"HIP cannot launch {blocks:,} blocks of {threads} threads, since an axis of its grid holds fewer "
                    "than 2**32 threads; work in smaller pieces"
                )
            self.launch(kernel, (blocks, 1, 1), (threads, 1, 1), ctypes.addressof(pointer))

        launch.keeps_alive = arguments  # type: ignore[attr-defined]
        return launch

    def launch(
        self, kernel: Function, grid: Sequence[int], block: Sequence[int], parameters: int, shared_bytes: int = 0
    ) -> None:
        """Queue a kernel. ``parameters`` is the address of a pointer to its struct, which the runtime copies."""
        pointers, launch = ctypes.c_void_p.from_address(parameters), self._runtime.hipModuleLaunchKernel
        if status := launch(kernel.handle, *grid, *block, shared_bytes, None, ctypes.byref(pointers), None):
            hip.check(status, f"launching {tuple(grid)} blocks of {tuple(block)} threads")
        if _counters.timers:  # a profile times this device by the host's clock
            hip.check(self._runtime.hipDeviceSynchronize(), "waiting for a kernel")

    def clear(self, ptr: int, nbytes: int) -> None:
        if nbytes:
            hip.check(self._runtime.hipMemsetD8Async(ptr, 0, nbytes, None), "clearing memory")

    def upload(self, ptr: int, host: np.ndarray) -> None:
        if host.nbytes:
            hip.check(self._runtime.hipMemcpyHtoD(ptr, host.ctypes.data, host.nbytes), "copying to the device")

    def download(self, host: np.ndarray, ptr: int) -> None:
        if host.nbytes:
            hip.check(self._runtime.hipMemcpyDtoH(host.ctypes.data, ptr, host.nbytes), "copying from the device")

    def synchronize(self) -> None:
        self.activate()
        finished = len(self._retired)  # another thread may retire more meanwhile
        hip.check(self._runtime.hipDeviceSynchronize(), "waiting for the device")
        for _ in range(finished):
            module, _image = self._retired.pop(0)
            hip.check(self._runtime.hipModuleUnload(module), "unloading a kernel")

    def release_memory(self) -> None:
        self.synchronize()
        self.pool.release()
