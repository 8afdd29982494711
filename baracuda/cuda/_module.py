"""Modules of CUDA C++, and launching their kernels."""

import contextlib
import ctypes
import math
from collections.abc import Sequence
from typing import Any

from baracuda import _counters
from baracuda._array.core import DeviceArray
from baracuda._backends.cuda.card import Card
from baracuda._driver import module as driver
from baracuda._driver.status import check
from baracuda.cuda import _arguments, _ordering, _signature
from baracuda.cuda._compile import compile_source
from baracuda.cuda._device import Device, DeviceLike
from baracuda.cuda._handle import Handle, whole_number
from baracuda.cuda._memory import Memory, PinnedMemory
from baracuda.cuda._signature import Parameter
from baracuda.cuda._stream import Stream, resolve
from baracuda.errors import ArgumentError, ArgumentTypeError, DeviceError

Dimensions = int | Sequence[int]


class Module(Handle[driver.Module]):
    """Device code, loaded on one device. ``with module:`` closes it, after which its kernels cannot be launched.

    ``code`` is CUDA C++ as a ``str``, compiled with NVRTC's ``options``; or a cubin, fatbin or PTX as ``bytes``.
    """

    def __init__(self, code: str | bytes, *, options: Sequence[str] = (), device: DeviceLike = None) -> None:
        if not isinstance(code, str | bytes):
            raise ArgumentTypeError(f"code must be source as a str, or an image as bytes, not {type(code).__name__}")
        if isinstance(code, bytes) and options:
            raise ArgumentError("options are for source; an image is already compiled")
        self.device = Device(device)
        image = code if isinstance(code, bytes) else compile_source(code, arch=self.device.arch, options=options)
        self._source = code if isinstance(code, str) else None
        self._options = tuple(options)
        self._parameters: dict[str, list[Parameter] | None] = {}
        self._resource = driver.Module(_ordering.activate(self.device.ordinal), image)

    @property
    def raw(self) -> int:
        """The ``CUmodule``."""
        return int(self._open().handle)

    def kernel(self, name: str) -> "Kernel":
        """Return the kernel that is declared ``extern "C" __global__ void name(...)``."""
        if not isinstance(name, str):
            raise ArgumentTypeError(f"a kernel's name must be a str, not {type(name).__name__}")
        _ordering.activate(self.device.ordinal)
        function = self._open().function(name)
        if name not in self._parameters:
            declared = None
            if self._source is not None:
                declared = _signature.declared_parameters(self._source, name, self.device.arch, self._options)
            self._parameters[name] = _signature.combine(declared, function.parameter_sizes())
        return Kernel(self, function, self._parameters[name])

    def close(self) -> None:
        """Wait for the device, and unload the code."""
        if not self.closed:
            with _ordering.access(self.device.ordinal) as card:  # another thread may be launching from it
                super().close()
                card.activate()

    def __repr__(self) -> str:
        return f"<Module {'closed' if self.closed else hex(self.raw)} on {self.device}>"


class Kernel:
    """A ``__global__`` function, from ``Module.kernel``. It keeps its module alive, and ends when that is closed."""

    def __init__(self, module: Module, function: driver.Function, parameters: list[Parameter] | None) -> None:
        self.module = module
        self.name = function.name
        self.max_threads_per_block = function.attribute("MAX_THREADS_PER_BLOCK")
        self._handle = function.handle  # not the Function, which would keep a closed module loaded
        self._parameters = parameters
        device = module.device
        self._max_grid = [device.attribute(f"max_grid_dim_{axis}") for axis in "xyz"]
        self._max_block = [device.attribute(f"max_block_dim_{axis}") for axis in "xyz"]
        static = function.attribute("SHARED_SIZE_BYTES")
        self._max_shared = device.attribute("max_shared_memory_per_block_optin") - static
        self._default_shared = device.attribute("max_shared_memory_per_block") - static

    @property
    def raw(self) -> int:
        """The ``CUfunction``."""
        self.module._open()
        return int(self._handle)

    def launch(
        self, grid: Dimensions, block: Dimensions, *arguments: Any, stream: Stream | None = None, shared_memory: int = 0
    ) -> None:
        """Queue ``grid`` blocks of ``block`` threads on ``stream``, by default the current one. Does not wait.

        A pointer parameter takes a contiguous array, ``Memory``, ``PinnedMemory`` or None. Any other takes a number or
        a NumPy scalar. ``shared_memory`` is each block's bytes of ``extern __shared__`` memory. An empty grid does
        nothing.
        """
        self.module._open()
        device = self.module.device
        grid = _dimensions(grid, "grid", 0, self._max_grid)
        block = _dimensions(block, "block", 1, self._max_block)
        shared_memory = whole_number(shared_memory, "shared_memory")
        self._check_resources(block, shared_memory)
        values = self._check_arguments(arguments)
        stream = resolve(stream, device)
        if 0 in grid:
            return

        buffers = [value._buffer for value in values if isinstance(value, DeviceArray) and value.size]
        switch = contextlib.nullcontext() if stream is Stream.current(device) else stream
        with switch, _ordering.access(device.ordinal, list({id(each): each for each in buffers}.values())) as card:
            module = self.module._open()
            if shared_memory > self._default_shared:
                function = driver.Function(module, self.name, self._handle)
                function.set_attribute("MAX_DYNAMIC_SHARED_SIZE_BYTES", self._max_shared)
            packed = [ctypes.create_string_buffer(_to_bytes(value, card)) for value in values]
            pointers = (ctypes.c_void_p * len(packed))(*map(ctypes.addressof, packed))
            parameters = ctypes.addressof(pointers) if packed else 0
            with _counters.timed("kernel", self.name, stream=card.stream):
                result = module.context.cuda.cuLaunchKernel(
                    self._handle, *grid, *block, shared_memory, card.stream.handle, parameters, 0
                )
            check(result, f"launching {self.name!r}")
        _counters.report("launches")

    def _check_resources(self, block: Sequence[int], shared_memory: int) -> None:
        if math.prod(block) > self.max_threads_per_block:
            raise ArgumentError(
                f"a block of {tuple(block)} has {math.prod(block)} threads, but {self.name!r} can have at most "
                f"{self.max_threads_per_block}; use more, smaller blocks"
            )
        if shared_memory > self._max_shared:
            raise ArgumentError(
                f"{self.name!r} can have {self._max_shared} bytes of shared_memory, not {shared_memory}"
            )

    def _check_arguments(self, arguments: Sequence[Any]) -> list[Any]:
        """Return each scalar as its bytes, and each pointer as it was given."""
        parameters = [Parameter()] * len(arguments) if self._parameters is None else self._parameters
        if len(arguments) != len(parameters):
            raise ArgumentTypeError(f"{self.name!r} takes {len(parameters)} arguments, but got {len(arguments)}")
        values: list[Any] = []
        for index, (argument, parameter) in enumerate(zip(arguments, parameters, strict=True)):
            where = f"argument {index + 1} of {self.name!r}"
            if argument is None or isinstance(argument, DeviceArray | Memory | PinnedMemory):
                _arguments.check_pointer(argument, parameter, where)
                self._check_device(argument, where)
                values.append(argument)
            else:
                values.append(_arguments.scalar_bytes(argument, parameter, where))
        return values

    def _check_device(self, argument: object, where: str) -> None:
        if isinstance(argument, DeviceArray | Memory):
            home = argument._layout.engine.name if isinstance(argument, DeviceArray) else str(argument.device)
            if home != str(self.module.device):
                raise DeviceError(f"{where} is on {home}, but the kernel is on {self.module.device}; move it there")

    def __repr__(self) -> str:
        return f"<Kernel {self.name!r} on {self.module.device}>"


def _dimensions(given: Dimensions, name: str, least: int, limits: Sequence[int]) -> list[int]:
    sizes = [
        whole_number(size, f"a {name} size", least) for size in (given if isinstance(given, Sequence) else [given])
    ]
    if not 1 <= len(sizes) <= 3:
        raise ArgumentError(f"a {name} has one to three dimensions, not {given!r}")
    if any(size > limit for size, limit in zip(sizes, limits, strict=False)):
        raise ArgumentError(f"a {name} of {given!r} is beyond the device's limit of {tuple(limits)}")
    return sizes + [1] * (3 - len(sizes))


def _to_bytes(value: bytes | DeviceArray | Memory | PinnedMemory | None, card: Card) -> bytes:
    if isinstance(value, bytes):
        return value
    if isinstance(value, DeviceArray):
        address = value._address() if value.size else 0
    else:
        address = 0 if value is None else value.raw
    if isinstance(value, Memory):
        card.acquire(value._open())
    return bytes(ctypes.c_void_p(address))
