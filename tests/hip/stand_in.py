"""Takes the place of the HIP runtime, to test our side of each call. It shows nothing about HIP, or about AMD's GPUs.

Its memory is the host's. A launch is counted, and if ``emulates``, the kernel's source is run on the CPU as CUDA.
"""

import ctypes
import itertools

from baracuda.bindings import hip
from tests.emulator import Emulator

DECLARED_SHARED_BYTES = 1024
_UNKNOWN = 999


class StandInRuntime:
    def __init__(self, total_memory=256 << 20):
        self.total_memory = total_memory
        self.emulates = False
        self.on_launch = None  # is given the struct of arguments
        self.sources = []  # in place of machine code, an image is a place in this list
        self.calls = []  # the names of the functions
        self.launches = []  # the source, the grid, the block and the bytes of shared memory
        self.failing = set()
        self.blocks, self.modules = {}, {}
        self.faults = []
        self._numbers = itertools.count(1)
        self._emulator = Emulator()
        for name, (result, parameters) in hip.PROTOTYPES.items():
            if result is ctypes.c_int:
                setattr(self, name, ctypes.CFUNCTYPE(result, *parameters)(self._entry(name)))

    def _entry(self, name):
        body = getattr(self, f"_{name}", lambda *arguments: 0)

        def call(*arguments):
            self.calls.append(name)
            try:
                return _UNKNOWN if name in self.failing else body(*arguments) or 0
            except Exception as error:  # ctypes would only print it
                self.faults.append(error)
                return _UNKNOWN

        return call

    def check_architecture(self, arch):
        """This and the next stand in for our compiler."""

    def compile_many(self, sources, arch):
        self.sources += sources
        return [b"%d" % self.sources.index(source) for source in sources]

    def hipGetErrorName(self, status):
        return b"hipErrorUnknown"

    def _hipRuntimeGetVersion(self, version):
        version[0] = 60342134

    def _hipGetDeviceCount(self, count):
        count[0] = 2

    def _hipGetDevicePropertiesR0000(self, properties, ordinal):
        found = properties[0]
        found.name, found.gcnArchName = b"Stand-in", b"gfx90a:sramecc+:xnack-"
        found.totalGlobalMem, found.multiProcessorCount = self.total_memory, 2
        found.sharedMemPerBlock = 64 << 10

    def _hipMalloc(self, ptr, nbytes):
        if nbytes + sum(block.nbytes for block in self.blocks.values()) > self.total_memory:
            return hip.Status.OutOfMemory
        block = self._emulator.allocate(nbytes)
        self.blocks[block.ptr], ptr[0] = block, block.ptr

    def _hipFree(self, ptr):
        del self.blocks[ptr]

    def _inside(self, ptr, nbytes):
        assert any(each.ptr <= ptr and ptr + nbytes <= each.ptr + each.nbytes for each in self.blocks.values())
        return ptr

    def _hipMemcpyHtoD(self, ptr, host, nbytes):
        ctypes.memmove(self._inside(ptr, nbytes), host, nbytes)

    def _hipMemcpyDtoH(self, host, ptr, nbytes):
        ctypes.memmove(host, self._inside(ptr, nbytes), nbytes)

    def _hipMemsetD8Async(self, ptr, value, nbytes, stream):
        ctypes.memset(self._inside(ptr, nbytes), value, nbytes)

    def _hipModuleLoadData(self, module, image):
        module[0] = next(self._numbers)
        self.modules[module[0]] = self.sources[int(ctypes.string_at(image))]

    def _hipModuleUnload(self, module):
        del self.modules[module]

    def _hipModuleGetFunction(self, function, module, name):
        assert name == b"run"
        function[0] = module

    def _hipFuncGetAttribute(self, value, attribute, function):
        value[0] = DECLARED_SHARED_BYTES

    def _hipModuleLaunchKernel(self, function, *rest):
        *sizes, shared_bytes, stream, parameters, extra = rest
        assert stream is None
        assert not extra
        source = self.modules[function]
        self.launches.append((source, tuple(sizes[:3]), tuple(sizes[3:]), shared_bytes))
        arguments = (ctypes.c_char * 4096).from_address(parameters[0])  # only the kernel's struct may be read
        if self.on_launch is not None:
            self.on_launch(arguments)
        if self.emulates:
            self._emulator.launcher(self._emulator.build([source])[0], sizes[0], sizes[3], arguments)()
