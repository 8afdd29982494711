"""Runs CUDA source on the CPU, through ``kernels/cuda_on_cpu.h``, behind the interface of a card.

It checks a kernel's logic: indexing, barriers, alignment and stray writes. Blocks never run at the same time, so it
says nothing about memory ordering between them.
"""

import ctypes
import mmap
import threading
import weakref

import numpy as np

from baracuda import _counters
from baracuda._backends.cpu import toolchain
from baracuda.errors import OutOfMemoryError

_ALIGNMENT = 256
_GUARD_BYTES = 1024
_GUARD = b"\xa5" * _GUARD_BYTES
_GARBAGE = 0xCD
_MAX_THREADS = 1024
_STACK_BYTES = (256 << 10) + 320  # not a power of two, or all stacks would share a few cache sets

_ENTRY = """
template <class Arguments>
static Arguments parameter_of(void (*)(Arguments));

extern "C" const char* emulate(const char* packed, unsigned long long size, unsigned blocks, int threads, char* stacks,
                               unsigned long long stack_bytes, unsigned* where) {
    using Parameter = decltype(parameter_of(run));
    if (size + alignof(Parameter) <= sizeof(Parameter)) return "the arguments are shorter than the kernel's parameter";
    alignas(Parameter) char copy[sizeof(Parameter)];
    __builtin_memcpy(copy, packed, size < sizeof copy ? size : sizeof copy);
    const auto body = [](const void* arguments) { run(*static_cast<const Parameter*>(arguments)); };
    const char* failure = cuda_on_cpu::launch(body, copy, blocks, threads, stacks, stack_bytes);
    where[0] = blockIdx.x;
    where[1] = threadIdx.x;
    return failure;
}
"""

# Kernels keep their state in static variables, and all share these stacks.
_launch_lock = threading.Lock()
_stacks = mmap.mmap(-1, _MAX_THREADS * _STACK_BYTES, access=mmap.ACCESS_COPY)
_stacks_address = ctypes.addressof(ctypes.c_char.from_buffer(_stacks))


class KernelFault(AssertionError):
    """A kernel did something that would fault, hang or corrupt memory on a GPU."""


def _check_grid(blocks, threads):
    if not (0 < blocks < 2**31 and 0 < threads <= _MAX_THREADS):
        raise KernelFault(f"a GPU cannot launch {blocks} blocks of {threads} threads")


class EmulatedBlock:
    __slots__ = ("__weakref__", "nbytes", "ptr", "stream")

    def __init__(self, ptr, nbytes):
        self.ptr = ptr
        self.nbytes = nbytes
        self.stream = None


class Emulator:
    """A ``Gpu`` whose memory is the host's. Work is done by the time that a call returns."""

    def __init__(self, multiprocessors=2, total_memory=4 << 30, flags=()):
        self.multiprocessors = multiprocessors
        self.total_memory = total_memory
        self._flags = tuple(flags)
        self._live = {}  # address: (size, the array that owns the memory)
        self._faults = []

    def activate(self):
        return None

    def allocate(self, nbytes):
        if nbytes > self.total_memory:
            raise OutOfMemoryError(f"cannot allocate {nbytes:,} bytes on an emulated GPU of {self.total_memory:,}")
        storage = np.full(nbytes + 2 * _GUARD_BYTES + _ALIGNMENT, _GARBAGE, np.uint8)
        ptr = storage.ctypes.data + _GUARD_BYTES
        ptr += -ptr % _ALIGNMENT
        ctypes.memmove(ptr - _GUARD_BYTES, _GUARD, _GUARD_BYTES)
        ctypes.memmove(ptr + nbytes, _GUARD, _GUARD_BYTES)
        self._live[ptr] = (nbytes, storage)
        block = EmulatedBlock(ptr, nbytes)
        weakref.finalize(block, self._free, ptr).atexit = False
        _counters.report("memory", nbytes)
        return block

    def acquire(self, block):
        """There are no streams, so there is nothing to wait for."""

    def build(self, sources):
        flags = ["-Og", *self._flags]  # most of these kernels take longer to compile than to run
        compiler = toolchain.find_compiler()
        if compiler and "-nodefaultlibs" in compiler.flags:  # otherwise the sanitizer's own library is linked
            flags += ["-fsanitize=alignment", "-DBC_CHECK_ALIGNMENT"]
        whole = [f'#include "cuda_on_cpu.h"\n#line 1\n{source}\n{_ENTRY}' for source in sources]
        kernels = [library.emulate for library in toolchain.build(whole, flags)]
        address, size = ctypes.c_void_p, ctypes.c_ulonglong
        for kernel in kernels:
            kernel.argtypes = (address, size, ctypes.c_uint, ctypes.c_int, address, size, address)
            kernel.restype = ctypes.c_char_p
        return kernels

    def launcher(self, kernel, blocks, threads, arguments):
        _check_grid(blocks, threads)

        def launch(blocks=blocks):
            _check_grid(blocks, threads)
            where = (ctypes.c_uint * 2)()
            size = ctypes.sizeof(arguments)
            with _launch_lock:
                failure = kernel(ctypes.byref(arguments), size, blocks, threads, _stacks_address, _STACK_BYTES, where)
            if failure:
                raise KernelFault(f"{failure.decode()} (block {where[0]}, thread {where[1]})")

        return launch

    def clear(self, ptr, nbytes):
        ctypes.memset(ptr, 0, nbytes)

    def upload(self, ptr, host):
        assert host.flags.c_contiguous
        ctypes.memmove(ptr, host.ctypes.data, host.nbytes)

    def download(self, host, ptr):
        assert host.flags.c_contiguous
        self._raise_faults()
        ctypes.memmove(host.ctypes.data, ptr, host.nbytes)

    def synchronize(self):
        for ptr, (nbytes, _storage) in self._live.copy().items():
            self._check_guards(ptr, nbytes)
        self._raise_faults()

    def release_memory(self):
        """Nothing is cached."""

    def _free(self, ptr):
        nbytes, _storage = self._live.pop(ptr)
        self._check_guards(ptr, nbytes)
        ctypes.memset(ptr, _GARBAGE, nbytes)  # so that a use after this does not find the old values
        _counters.report("memory", -nbytes)

    def _check_guards(self, ptr, nbytes):
        for side, guard in (("before", ptr - _GUARD_BYTES), ("after", ptr + nbytes)):
            if ctypes.string_at(guard, _GUARD_BYTES) != _GUARD:
                self._faults.append(f"something wrote {side} a block of {nbytes} bytes")
                ctypes.memmove(guard, _GUARD, _GUARD_BYTES)

    def _raise_faults(self):
        if self._faults:
            faults, self._faults = self._faults, []
            raise KernelFault("; ".join(faults))
