"""Python kernels on CUDA: compiled by NVRTC, with a log in pinned memory that the host reads without a copy."""

import operator
import weakref
from collections.abc import Callable, Generator, Sequence
from typing import Any, TypeVar

import numpy as np

from baracuda._array.core import DeviceArray
from baracuda._array.exchange import card_of, fences_of
from baracuda._backends.cuda.card import Card
from baracuda._driver import nvrtc
from baracuda._driver.capture import capture_of
from baracuda._driver.capturing import refusal
from baracuda._driver.event import Event
from baracuda._driver.module import Function, Module
from baracuda._driver.pinned import PinnedBlock
from baracuda._driver.status import failure
from baracuda._driver.watcher import watch
from baracuda._engine.engine import Engine
from baracuda.cuda._device import Device
from baracuda.cuda._geometry import Geometry
from baracuda.cuda._stream import Stream, resolve
from baracuda.lang import _log
from baracuda.lang._targets import cuda_building
from baracuda.lang._targets.packing import Arguments
from baracuda.lang._targets.protocol import Dialect, Shape, Translation

Result = TypeVar("Result")

_SHAPES_KEPT = 256
_OF_STREAMS = ("__cuda_stream__", "cuda_stream")
_FEATURES = frozenset({"warps", "pointers", "tiles", "async copies", "clusters", "tma", "warpgroups", "ptx", "lto"})


class CudaCompiler:
    def __init__(self, arch: str) -> None:
        self.arch = arch
        self.dialect = Dialect("CUDA", _FEATURES, capability=nvrtc.capability_of(arch))

    def source(self, translation: Translation) -> str:
        return cuda_building.source_of(translation)

    def compile(self, translation: Translation, source: str) -> bytes:
        return cuda_building.build(translation, source, self.arch)


class CudaTarget(CudaCompiler):
    def __init__(self, engine: Engine, card: Card) -> None:
        super().__init__(card.arch)
        self._engine = engine
        self._card = card
        self._modules: weakref.WeakValueDictionary[bytes, Module] = weakref.WeakValueDictionary()
        self._log_address = 0

    def load(self, translation: Translation, image: bytes) -> "CudaProgram":
        card = self._card
        card.activate()
        if translation.logs and not self._log_address:
            self._open_log()
        if (module := self._modules.get(image)) is None:
            module = self._modules[image] = Module(card.context, image)
            card.context.lasting.add(module)
        function = module.function("run")
        function.name = translation.name
        return CudaProgram(card, function, Arguments(translation, self._log_address))

    def _open_log(self) -> None:
        engine, card = self._engine, self._card
        with card.aside():
            block = PinnedBlock(card.context, 4 * _log.WORDS)
        words = np.asarray(block).view(np.uint32)
        words[:] = 0
        first_two = words[:2].view(np.uint64).data

        def after_wait() -> None:
            if first_two[0]:
                with engine.lock:
                    if engine.capture is None:
                        card.synchronize()  # a kernel on another stream may be in the middle of a message
                        _log.deliver(words)

        engine.after_wait = after_wait
        self._log_address = block.ptr


class CudaProgram:
    def __init__(self, card: Card, function: Function, arguments: Arguments) -> None:
        self.function = function
        self._card = card
        self._cuda = card.context.cuda
        self._arguments = arguments
        self._geometry = Geometry(function, Device(card.ordinal))
        self._blocks: set[tuple[Any, ...]] = set()  # sizes of blocks, with bytes of shared memory, that are allowed
        self._configurations: dict[Shape, Any] = {}
        self._shape: Shape | None = None  # the latest
        self._sizes: Any = None  # the driver's seven numbers for it, or its CUlaunchConfig

    def launch(self, shape: Shape, arrays: Sequence[DeviceArray], scalars: Sequence[Any]) -> None:
        if shape is not self._shape:
            self._sizes, self._shape = self._checked(shape), shape
        arguments, handle, stream, sizes = self._arguments, self.function.handle, self._card.stream.handle, self._sizes
        arguments.fill(arrays, scalars)
        if type(sizes) is tuple:
            x, y, z, width, height, depth, shared = sizes
            (result,) = self._cuda.cuLaunchKernel(
                handle, x, y, z, width, height, depth, shared, stream, arguments.parameters, 0
            )
        else:
            sizes.hStream = stream
            (result,) = self._cuda.cuLaunchKernelEx(sizes, handle, arguments.parameters, 0)
        if result:
            raise failure(result, f"launching {self.function.name!r}")

    def _checked(self, shape: Shape) -> Any:
        grid, block, shared, cooperative, cluster = shape
        geometry = self._geometry
        if len(self._configurations) + len(self._blocks) >= _SHAPES_KEPT:
            self._configurations.clear()
            self._blocks.clear()
        if cooperative or cluster is not None or geometry.clustered:
            if shape not in self._configurations:
                self._configurations[shape] = geometry.configure(self.function, *shape).native(self._cuda)
            return self._configurations[shape]
        if (block, shared) not in self._blocks or any(map(operator.gt, grid, geometry.max_grid)):
            geometry.configure(self.function, *shape)
            self._blocks.add((block, shared))
        return (*grid, *block, shared)


def open_target(engine: Engine) -> CudaTarget:
    card = card_of(engine)
    assert card is not None
    return CudaTarget(engine, card)


def compiler_for(arch: str) -> CudaCompiler:
    return CudaCompiler(arch)


def stream_of(given: Any) -> Stream:
    """Check a ``stream=`` argument, which may be PyTorch's or CuPy's."""
    if not isinstance(given, Stream) and any(hasattr(given, name) for name in _OF_STREAMS):
        return Stream.wrap(given, getattr(given, "device_index", None))
    return resolve(given, getattr(given, "device", None))  # type: ignore[arg-type]


def on_stream(stream: Stream, work: Callable[..., Result], *arguments: Any) -> Result:
    """Call a function with a stream current."""
    target = stream._open()
    current = target.context.current
    if (previous := current.get()) is target:
        return work(*arguments)
    try:
        current.stream = stream._issued()
        return work(*arguments)
    finally:
        current.stream = previous


def hand_over(engine: Engine) -> None:
    """Have whatever other libraries queue next, on any stream, wait for what has been launched."""
    if (card := card_of(engine)) is not None and capture_of(card.stream) is None:
        fences_of(card).hand_over()


def finished(stream: Any) -> Generator[Any, None, None]:
    """Wait for what is queued on one of the driver's streams, without holding up the event loop."""
    import asyncio

    if stream.capture is not None or stream.context.activate().capture is not None:
        raise refusal("waiting for a kernel")
    event = Event(stream.context)
    event.record(stream)
    if not event.query():
        yield from asyncio.wrap_future(watch(event)).__await__()
