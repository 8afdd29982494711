"""The little that CUDA kernels need of a machine. A card provides it, and so does the emulator used in tests."""

import ctypes
from collections.abc import Callable, Sequence
from typing import Any, Protocol

import numpy as np

from baracuda._backends.protocol import Block, Pool

KERNELS_KEPT = 2048


class Gpu(Protocol):
    """All work is queued on the calling thread's current stream for this device.

    The engine calls ``activate`` before a run of other calls, and holds the device's lock throughout.
    """

    multiprocessors: int
    total_memory: int

    @property
    def pool(self) -> Pool: ...

    def activate(self) -> Any:
        """Make the device's context current on this thread, and return the current stream."""

    def allocate(self, nbytes: int) -> Block:
        """Return pooled memory aligned to 256 bytes, usable on the current stream, or raise OutOfMemoryError."""

    def acquire(self, block: Block) -> None:
        """Make the current stream wait for the one that last used ``block``, and become its stream."""

    def build(self, sources: Sequence[str]) -> list[Any]:
        """Compile and load each source, in parallel and through the caches, and return the kernels.

        A source may include files of ``kernels/``. It defines ``extern "C" __global__ void run(Arguments)``,
        whose one parameter is a struct passed by value, and whose shared memory is static.
        """

    def launcher(self, kernel: Any, blocks: int, threads: int, arguments: ctypes.Array[Any]) -> Callable[..., None]:
        """Return a function that launches a 1-D grid with whatever the struct ``arguments`` holds at that moment.

        It may be given another number of blocks.
        """

    def clear(self, ptr: int, nbytes: int) -> None:
        """Queue the zeroing of memory."""

    def upload(self, ptr: int, host: np.ndarray) -> None:
        """Copy a C-contiguous host array to the device. The array may be changed as soon as this returns."""

    def download(self, host: np.ndarray, ptr: int) -> None:
        """Fill a C-contiguous host array from the device, and wait for it."""

    def synchronize(self) -> None:
        """Wait for all of the device's work."""

    def release_memory(self) -> None:
        """Give cached memory back to the system."""
