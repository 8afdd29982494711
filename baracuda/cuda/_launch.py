"""Packing a kernel's checked arguments, and launching it."""

import ctypes
import itertools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from baracuda import _counters
from baracuda._backends.cuda.card import Card
from baracuda._driver.status import check
from baracuda._engine.buffer import Buffer
from baracuda.cuda import _ordering
from baracuda.cuda._passing import Value, word

if TYPE_CHECKING:
    from baracuda.cuda._kernel import Kernel

Triple = tuple[int, int, int]
Parts = Sequence[tuple[int, Value]]  # of one argument, at offsets. The first spans all of it

_STEP = 16


class Configuration(NamedTuple):
    grid: Triple
    block: Triple
    shared_memory: int = 0
    cooperative: bool = False
    cluster: Triple | None = None

    def for_driver(self, cuda: Any) -> Any:
        """Return the seven sizes that ``cuLaunchKernel`` takes, or if they do not say it all, the ``native`` form."""
        return self.native(cuda) if self.cooperative or self.cluster else (*self.grid, *self.block, self.shared_memory)

    def native(self, cuda: Any) -> Any:
        """Return the ``CUlaunchConfig``, with no stream."""
        config = cuda.CUlaunchConfig()
        config.gridDimX, config.gridDimY, config.gridDimZ = self.grid
        config.blockDimX, config.blockDimY, config.blockDimZ = self.block
        config.sharedMemBytes = self.shared_memory
        attributes = []
        if self.cooperative:
            attributes.append(attribute := cuda.CUlaunchAttribute())
            attribute.id = cuda.CUlaunchAttributeID.CU_LAUNCH_ATTRIBUTE_COOPERATIVE
            attribute.value.cooperative = 1
        if self.cluster is not None:
            attributes.append(attribute := cuda.CUlaunchAttribute())
            attribute.id = cuda.CUlaunchAttributeID.CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION
            size = attribute.value.clusterDim
            size.x, size.y, size.z = self.cluster
        config.attrs, config.numAttrs = attributes, len(attributes)
        return config


class Packed:
    """Room for arguments of the given sizes. ``address`` is the driver's ``kernelParams``, while this lives."""

    def __init__(self, sizes: Sequence[int]) -> None:
        self.offsets = [0]
        for size in sizes:
            self.offsets.append(self.offsets[-1] + size + self.padding(size))
        self.data = ctypes.create_string_buffer(self.offsets.pop() + 1)
        start = ctypes.addressof(self.data)
        self._pointers = (ctypes.c_void_p * len(sizes))(*[start + offset for offset in self.offsets])
        self.address = ctypes.addressof(self._pointers) if sizes else 0

    @classmethod
    def of(cls, contents: Sequence[bytearray]) -> "Packed":
        packed = cls([len(content) for content in contents])
        packed.data.raw = b"".join(content + bytes(cls.padding(len(content))) for content in contents)
        return packed

    @staticmethod
    def padding(size: int) -> int:
        return -size % _STEP


def buffers_of(parts: Parts) -> list[Buffer]:
    """Return the arrays' memory that a kernel reaches through one argument."""
    buffers = []
    for _, value in parts:
        buffers += [array._buffer for _, array in value.arrays if array.size]
        buffers += value.buffers
    return buffers


def bytes_of(parts: Parts, card: Card) -> bytearray:
    """Lay out one argument. Its buffers must be exposed; other memory is ordered on the card's stream here."""
    data = bytearray()
    for offset, value in parts:
        data[offset : offset + len(value.data)] = value.data
        for place, array in value.arrays:
            data[offset + place : offset + place + 8] = word(array._address() if array.size else 0)
        for block in value.blocks:
            card.acquire(block)
    return data


def submit(kernel: "Kernel", configuration: Configuration, arguments: Sequence[Parts]) -> None:
    """Queue a kernel on the current stream."""
    variables = list(kernel.module._variables.values())
    buffers = [buffer for parts in arguments for buffer in buffers_of(parts)] + [each._buffer for each in variables]
    with _ordering.access(kernel.device.ordinal, list(dict.fromkeys(buffers))) as card:
        module = kernel.module._open()
        cuda, function, stream = module.context.cuda, kernel._facts.handle, card.stream
        packed = Packed.of([bytes_of(parts, card) for parts in arguments])
        with _counters.timed("kernel", kernel.name, stream=stream):
            shape = configuration.for_driver(cuda)
            if type(shape) is tuple:
                result = cuda.cuLaunchKernel(function, *shape, stream.handle, packed.address, 0)
            else:
                shape.hStream = stream.handle
                result = cuda.cuLaunchKernelEx(shape, function, packed.address, 0)
        check(result, f"launching {kernel.name!r}")
        if card.capture is not None:
            card.capture.keep(module, *variables)
            for _, value in itertools.chain(*arguments):
                card.capture.keep(*[array for _, array in value.arrays], *value.held)
    _counters.report("launches")
