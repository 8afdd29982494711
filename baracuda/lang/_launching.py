"""Launching a kernel: its shape, the choice among its translations, and its place among array operations."""

from collections.abc import Callable, Generator, Sequence
from types import ModuleType
from typing import TYPE_CHECKING, Any

from baracuda import _counters
from baracuda._engine.devices import get_engine
from baracuda._engine.engine import Engine
from baracuda._engine.scopes import here, running
from baracuda._routines.arguments import whole_number
from baracuda.errors import ArgumentError, DeviceError
from baracuda.lang._front.translate import Translated
from baracuda.lang._targets import back_end
from baracuda.lang._targets.protocol import Program, Shape, Triple

if TYPE_CHECKING:
    from baracuda.lang._kernel import Kernel

Dimensions = int | Sequence[int]


def triple(given: Any, name: str, least: int) -> Triple:
    if type(given) is int and given >= least:
        return given, 1, 1
    sizes = given if isinstance(given, tuple | list) else (given,)
    if not 1 <= len(sizes) <= 3:
        raise ArgumentError(f"a {name} has one to three dimensions, not {given!r}")
    x, y, z = (*sizes, 1, 1)[:3]
    if type(x) is type(y) is type(z) is int and x >= least and y >= least and z >= least:
        return x, y, z
    x, y, z = (whole_number(size, f"a {name} size", least) for size in (x, y, z))
    return x, y, z


def _cuda() -> ModuleType:
    return back_end("cuda")


def _readiness(written: Sequence[bool]) -> Callable[[Sequence[Any], Any], bool]:
    """Return a test of whether arrays can be used on a stream as they are. If so, it counts the writes.

    It is written out, since a loop would take a fifth of a launch's time.
    """
    lines = ["def is_ready(arrays, stream):"]
    for n in range(len(written)):
        lines += [
            f"b{n} = arrays[{n}]._buffer",
            f"if b{n}.note is not None or b{n}.block.stream is not stream: return False",
        ]
    lines += [f"b{n}.version += 1" for n, writes in enumerate(written) if writes]
    scope: dict[str, Any] = {}
    exec("\n    ".join([*lines, "return True"]), scope)
    return scope.pop("is_ready")


class Variant:
    """One translation of a kernel, loaded on one device."""

    def __init__(self, translated: Translated, source: str, program: Program, engine: Engine) -> None:
        self.bind, self.placed = translated.bind, translated.placed
        self.source = source
        self.program = program
        self.engine = engine
        self.name = translated.translation.name
        self._sites = translated.sites
        self._written = translated.translation.written
        self._logs = translated.translation.logs
        self._is_ready = _readiness(self._written)
        self._launched = Launch(engine, None)
        self._hands_over = translated.foreign and engine.name.startswith("cuda")

    def run(self, shape: Shape, arrays: Sequence[Any], scalars: Sequence[Any]) -> "Launch":
        """Launch after the pending work that touches the arrays."""
        engine = self.engine
        if 0 in shape[0]:
            return Launch(engine, None)
        with engine.lock:
            engine.check_open()
            if self._hands_over and engine.after_wait is not None:
                engine.after_wait()  # a program that has only other libraries' arrays may never wait for us
            stream = engine.backend.activate()
            busy = engine.tape or engine.recipes.used or engine.capture or engine.runner.landing.tenant
            if busy or engine.doubts or not self._is_ready(arrays, stream):
                self._expose(arrays)
            if _counters.listeners:
                with _counters.timed("kernel", self.name, stream=stream):
                    self.program.launch(shape, arrays, scalars)
                _counters.report("launches")
            else:
                self.program.launch(shape, arrays, scalars)
            if self._hands_over:
                _cuda().hand_over(engine)
            if running and self._logs and here.scope is not None:
                self._take_errors()
            if self._launched._stream is not stream:
                self._launched = Launch(engine, stream)
            return self._launched

    def _take_errors(self) -> None:
        """Wait for a task's kernel, or its error would go to whichever task waited next."""
        if self.engine.after_wait is not None and self.engine.capture is None:
            self.engine.backend.synchronize()
            self.engine.after_wait()

    def _expose(self, arrays: Sequence[Any]) -> None:
        """Run what writes the arrays, and what reads those that the kernel writes. Other values can stay pending."""
        pairs = list(zip(arrays, self._written, strict=True))
        self.engine.expose([array._buffer for array, _ in pairs], writes=False)
        if written := [array._buffer for array, writes in pairs if writes]:
            self.engine.expose(written)


class Launch:
    """What a launch returns. ``await`` it to wait for the kernel, and for its errors, in an event loop."""

    __slots__ = ("_engine", "_stream")

    def __init__(self, engine: Engine, stream: Any) -> None:
        self._engine = engine
        self._stream = stream

    def __await__(self) -> Generator[Any, None, None]:
        import asyncio

        engine = self._engine
        if engine.name.startswith("cuda") and self._stream is not None:
            yield from _cuda().finished(self._stream)
            if engine.after_wait is not None:
                engine.after_wait()
        elif not engine.name.startswith("cpu"):
            yield from asyncio.to_thread(engine.synchronize).__await__()

    def _ipython_display_(self) -> None:
        """A cell that ends with a launch shows nothing."""

    def __repr__(self) -> str:
        return f"<launch on {self._engine.name}>"


class Launcher:
    """A kernel with the shape of a launch. Call it with the kernel's arguments, any number of times."""

    __slots__ = ("_engine", "_kernel", "_shape", "_stream")

    def __init__(self, kernel: "Kernel", shape: Shape, stream: Any = None, device: Any = None) -> None:
        self._kernel = kernel
        self._shape = shape
        self._stream = self._engine = None
        if device is not None:
            self._engine = get_engine(device)
        if stream is not None and not (type(stream) is int and stream == 0):
            self._stream = _cuda().stream_of(stream)
            engine = get_engine(self._stream.device)
            if self._engine not in (None, engine):
                raise DeviceError(f"the stream is on {engine.name}, but the launch is for {device}")
            self._engine = engine

    def __call__(self, /, *arguments: Any, **keywords: Any) -> Launch:
        kernel, shape, wanted = self._kernel, self._shape, self._engine
        if keywords or len(arguments) != kernel._arity:
            arguments = kernel._arrange(arguments, keywords)
        if self._stream is not None:
            launch: Launch = _cuda().on_stream(self._stream, kernel._launch, arguments, shape, wanted)
            return launch
        variant = kernel._latest
        if variant is not None and wanted is None and (bound := variant.bind(arguments, shape)) is not None:
            return variant.run(shape, bound[0], bound[1])
        return kernel._launch(arguments, shape, wanted)
