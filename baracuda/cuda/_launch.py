"""A launch that has been checked, for a stream or for a graph's node."""

import ctypes
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from baracuda import _counters
from baracuda._backends.cuda.card import Card
from baracuda._driver.status import check
from baracuda.cuda import _ordering
from baracuda.cuda._passing import Value, word

if TYPE_CHECKING:
    from baracuda.cuda._kernel import Kernel

Triple = tuple[int, int, int]

_STEP = 16


class Configuration(NamedTuple):
    grid: Triple
    block: Triple
    shared_memory: int = 0
    cooperative: bool = False
    cluster: Triple | None = None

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
            self.offsets.append(self.offsets[-1] + size + -size % _STEP)
        self.data = ctypes.create_string_buffer(self.offsets.pop() + 1)
        start = ctypes.addressof(self.data)
        self._pointers = (ctypes.c_void_p * len(sizes))(*[start + offset for offset in self.offsets])
        self.address = ctypes.addressof(self._pointers) if sizes else 0

    def write(self, offset: int, data: bytes) -> None:
        self.data[offset : offset + len(data)] = data  # type: ignore[call-overload]


class Launch:
    """Each of ``arguments`` is a list of values at offsets, the first of which spans the whole argument.

    ``buffers`` are those that the kernel may touch, and ``held`` must live for as long as it can be launched.
    """

    def __init__(
        self, kernel: "Kernel", configuration: Configuration, arguments: Sequence[Sequence[tuple[int, Value]]]
    ) -> None:
        self.kernel = kernel
        self.function = kernel._handle
        self.configuration = configuration
        self.grid, self.block, self.shared_memory, self.cooperative, self.cluster = configuration
        self.empty = 0 in self.grid
        self._arguments = arguments
        values = [value for parts in arguments for _, value in parts]
        arrays = [array for value in values for _, array in value.arrays if array.size]
        arrays += kernel.module._variables.values()
        buffers = [*(array._buffer for array in arrays), *(buffer for value in values for buffer in value.buffers)]
        self.buffers = list(dict.fromkeys(buffers))
        self.held = [kernel.module._open(), *arrays, *(each for value in values for each in value.held)]

    def pack(self, card: Card) -> Packed:
        """Lay out the arguments. The buffers must be exposed; other memory is ordered on the card's stream here."""
        packed = Packed([len(parts[0][1].data) for parts in self._arguments])
        for start, parts in zip(packed.offsets, self._arguments, strict=True):
            for offset, value in parts:
                packed.write(start + offset, value.data)
                for place, array in value.arrays:
                    packed.write(start + offset + place, word(array._address() if array.size else 0))
                for block in value.blocks:
                    card.acquire(block)
        return packed

    def submit(self) -> None:
        """Queue the kernel on the current stream."""
        name = self.kernel.name
        with _ordering.access(self.kernel.device.ordinal, self.buffers) as card:
            cuda = self.kernel.module._open().context.cuda
            packed = self.pack(card)
            with _counters.timed("kernel", name, stream=card.stream):
                if self.cooperative or self.cluster is not None:
                    config = self.configuration.native(cuda)
                    config.hStream = card.stream.handle
                    result = cuda.cuLaunchKernelEx(config, self.function, packed.address, 0)
                else:
                    sizes = (*self.grid, *self.block, self.shared_memory)
                    result = cuda.cuLaunchKernel(self.function, *sizes, card.stream.handle, packed.address, 0)
            check(result, f"launching {name!r}")
            if card.capture is not None:
                card.capture.keep(*self.held)
        _counters.report("launches")
