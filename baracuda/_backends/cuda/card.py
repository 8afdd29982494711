"""A real GPU behind the ``Gpu`` protocol."""

import contextlib
import ctypes
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from baracuda._backends.cuda.gpu import KERNELS_KEPT
from baracuda._backends.cuda.transfer import Transfers
from baracuda._backends.loaded import Loaded
from baracuda._backends.protocol import Block
from baracuda._driver import device, nvrtc, status
from baracuda._driver.memory import ForeignBlock
from baracuda._driver.module import Function, Module
from baracuda._driver.status import check, failure
from baracuda._driver.stream import LEGACY, Stream, order
from baracuda._interrupts import guarded_context
from baracuda.errors import ExchangeError


class Card:
    """See ``Gpu`` for the methods that it declares. ``stream`` is what the last ``activate`` returned."""

    def __init__(self, ordinal: int, context: device.Context | None = None) -> None:
        device.require_usable(ordinal)
        self.ordinal = ordinal
        self.arch = device.architecture(ordinal)
        self.multiprocessors = device.attribute(ordinal, "MULTIPROCESSOR_COUNT")
        self.total_memory = device.total_memory(ordinal)
        self.context = context or device.get_context(ordinal)
        self.stream = self.context.activate()
        self._cuda = self.context.cuda
        self.pool = self.context.pool
        self._transfers = Transfers(self.context)
        self.landing = self._transfers.landing
        self._kernels: Loaded[str, Function] = Loaded(KERNELS_KEPT)

    def activate(self) -> Stream:
        self.stream = stream = self.context.activate()
        return stream

    def allocate(self, nbytes: int) -> Block:
        return self.pool.allocate(nbytes, self.stream)

    def wrap(self, ptr: int, nbytes: int, owner: object) -> Block:
        """Return foreign memory as a block. ``owner`` lives until the block is dropped and its work is done."""
        return ForeignBlock(ptr, nbytes, self.context.current.stream, owner)

    def acquire(self, block: Block) -> None:
        if block.stream is not self.stream:
            if self.stream.capture is not None:
                self.stream.capture.use(block)
            else:
                self.stream.wait_stream(block.stream)
                block.stream = self.stream

    @property
    def capture(self) -> Any:
        """The ``Capture`` that takes what is launched now, or None."""
        return self.stream.capture

    def aside(self) -> contextlib.AbstractContextManager[None]:
        """Have the block's work done at once, even if a graph is being captured."""
        capture = self.context.current.get().capture
        return contextlib.nullcontext() if capture is None else self._pausing(capture)

    @guarded_context
    def _pausing(self, capture: Any) -> Iterator[None]:
        try:
            with capture.paused():
                self.activate()
                yield
        finally:
            self.activate()

    def build(self, sources: Sequence[str]) -> list[Any]:
        return self._kernels.fetch(sources, self._load)

    def _load(self, sources: list[str]) -> Iterator[Function]:
        for image in nvrtc.compile_many(sources, self.arch):
            module = Module(self.context, image)
            self.context.lasting.add(module)
            yield module.function("run")

    def launcher(self, kernel: Any, blocks: int, threads: int, arguments: ctypes.Array[Any]) -> Callable[..., None]:
        # The bindings pass a CUfunction, a CUstream and an integer address through without converting them.
        launch_kernel = self._cuda.cuLaunchKernel
        function = kernel.handle
        pointers = (ctypes.c_void_p * 1)(ctypes.addressof(arguments))
        parameters = ctypes.addressof(pointers)

        def launch(blocks: int = blocks) -> None:
            (result,) = launch_kernel(function, blocks, 1, 1, threads, 1, 1, 0, self.stream.handle, parameters, 0)
            if result:
                raise failure(result, f"launching {blocks} blocks of {threads} threads")

        launch.keeps_alive = (kernel, arguments, pointers)  # type: ignore[attr-defined]
        return launch

    def clear(self, ptr: int, nbytes: int) -> None:
        if nbytes:
            check(self._cuda.cuMemsetD8Async(ptr, 0, nbytes, self.stream.handle), "clearing memory")

    def upload(self, ptr: int, host: np.ndarray) -> None:
        if self.stream.capture is None:
            self._transfers.upload(ptr, host, self.stream)
        elif host.nbytes:
            # The graph keeps the values as they are now, and starts from them at each replay.
            with self.aside():
                constant = self.allocate(host.nbytes)
                self.upload(constant.ptr, host)
            self.acquire(constant)
            copied = self._cuda.cuMemcpyDtoDAsync(ptr, constant.ptr, host.nbytes, self.stream.handle)
            check(copied, "capturing a copy")

    def download(self, host: np.ndarray, ptr: int) -> None:
        if self.stream.capture is not None:
            self.stream.synchronize()  # which refuses
        self._transfers.download(host, ptr, self.stream)

    def copy_landed(self, block: Block) -> None:
        """Queue a copy of the start of ``landing`` that fills the block."""
        copied = self._cuda.cuMemcpyHtoDAsync(block.ptr, self.landing.ptr, block.nbytes, self.stream.handle)
        check(copied, "copying to the device")

    def synchronize(self) -> None:
        self.context.activate()
        self.context.synchronize()
        self.context.tidy()  # the owners of dropped foreign blocks can go now

    def release_memory(self) -> None:
        self._transfers.release()
        self.synchronize()
        self.pool.release()

    def stream_handle(self) -> int:
        """Return the raw current stream, with 1 for the legacy one, as DLPack and the CUDA array interface do."""
        return self.context.current.stream.raw

    def wait_for(self, handle: int) -> None:
        """Make the current stream wait for a foreign one: 1 is the legacy stream, 2 the per-thread one."""
        order(self.context, handle or LEGACY, self.context.activate().raw)

    def signal_to(self, handle: int) -> None:
        """Make a foreign stream wait for the current one."""
        order(self.context, self.context.activate().raw, handle or LEGACY)


def ordinal_of(ptr: int) -> int:
    """Return the device that holds an address."""
    cuda = status.driver()
    result = cuda.cuPointerGetAttribute(cuda.CUpointer_attribute.CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, ptr)
    if result[0] == status.INVALID_VALUE:
        raise ExchangeError(f"address {ptr:#x} is not memory that CUDA knows; it may be host memory, or already freed")
    return int(check(result, f"finding the device of address {ptr:#x}"))
