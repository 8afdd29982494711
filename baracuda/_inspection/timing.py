"""``bc.timeit``: the time of work that is deferred and asynchronous, up to the moment that it is really done."""

import contextlib
import gc
import math
import statistics
import time
import weakref
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from baracuda import _counters
from baracuda._array.core import DeviceArray
from baracuda._compiler.segment import Demand
from baracuda._engine.buffer import Buffer
from baracuda._engine.devices import open_engines
from baracuda._engine.engine import Engine
from baracuda._engine.recipes import Recipe
from baracuda._inspection.display import counted, duration
from baracuda._inspection.profiling import Profile
from baracuda._interrupts import guarded_context
from baracuda._routines.arguments import whole_number
from baracuda.errors import OutOfMemoryError

# A batch of calls lasts about this long, so that the one wait at its end is a small part of it.
_BATCH_SECONDS = 0.05
_MAX_NUMBER = 100_000
_REPEAT, _REPEAT_IF_SLOW = 7, 3
_SLOW_SECONDS = 0.5
# Small work is fused only when it comes again, and a value is stored once it has been recomputed three times.
_WARM_UPS = 4


class Timing(NamedTuple):
    """What ``timeit`` measured. All times are in seconds, for one call.

    Attributes:
        times: The mean of each batch of ``number`` calls.
        first: The first call, which is not in ``times``.
        compiles: The kernels compiled by the first call, and by the untimed ones that follow it.
        launches: The launches of one call, once it is warm.
        late_compiles: The kernels compiled during the batches, whose time is in ``times``.
    """

    times: tuple[float, ...]
    number: int
    first: float
    compiles: int
    launches: int
    late_compiles: int

    @property
    def median(self) -> float:
        """The median of ``times``."""
        return statistics.median(self.times)

    @property
    def best(self) -> float:
        """The least of ``times``."""
        return min(self.times)

    @property
    def worst(self) -> float:
        """The greatest of ``times``."""
        return max(self.times)

    def __repr__(self) -> str:
        spread = f"{duration(self.best)} to {duration(self.worst)}"
        lines = [
            f"{duration(self.median)} per call, {counted(self.launches, 'launch')} "
            f"(median of {counted(len(self.times), 'batch')} of {self.number:,}; {spread})",
            f"first call {duration(self.first)}; {counted(self.compiles, 'kernel')} compiled before timing",
        ]
        if self.late_compiles:
            lines.append(f"the times include compiling {counted(self.late_compiles, 'more kernel')}")
        return "\n".join(lines)


def measure(
    call: Callable[[], Any],
    inputs: Iterable[Any],
    number: int | None,
    repeat: int | None,
    first_call: Callable[[], Any] | None = None,
) -> Timing:
    """Time ``call``. ``inputs`` are what it is known to use; ``first_call`` stands in for it the first time."""
    number = None if number is None else whole_number(number, "number", 1)
    repeat = None if repeat is None else whole_number(repeat, "repeat", 1)
    bench = _Bench(inputs)
    compiled = _counters.compiles
    with _thoroughly():
        first = bench.time(first_call or call, 1)
    bench.store_used()

    with _thoroughly():
        for _ in range(_WARM_UPS):
            before = _counters.compiles
            with Profile() as counts:
                seconds = bench.time(call, 1)
            if seconds > _BATCH_SECONDS and _counters.compiles == before:
                break
        if number is None:
            if seconds < _BATCH_SECONDS:  # again, without the cost of the profile
                seconds = min(seconds, bench.time(call, 4))
            number = min(_MAX_NUMBER, math.ceil(_BATCH_SECONDS / max(seconds, 1e-9)))
        repeat = repeat or (_REPEAT_IF_SLOW if seconds * number > _SLOW_SECONDS else _REPEAT)
        warm = _counters.compiles
        times = tuple(bench.time(call, number) for _ in range(repeat))
    return Timing(times, number, first, warm - compiled, counts.launches, _counters.compiles - warm)


@guarded_context
def _thoroughly() -> Iterator[None]:
    timing = object()
    try:
        Engine.thorough.add(timing)
        yield
    finally:
        Engine.thorough.discard(timing)
        for engine in open_engines():
            engine.spared.clear()


class _Bench:
    """Runs calls to their end, on devices that have finished all earlier work."""

    def __init__(self, inputs: Iterable[Any]) -> None:
        for engine in open_engines():
            with engine.lock:
                if engine.finish_deferred is not None:
                    engine.finish_deferred(engine)
                engine.flush()
        _store(_buffers_in(list(inputs)))
        # Other pending values are left so. One may be too large for any device.
        self._earlier: weakref.WeakKeyDictionary[Buffer, Recipe] = weakref.WeakKeyDictionary(
            {buffer: buffer.note for engine in open_engines() for buffer in engine.recipes.pending()}
        )

    def store_used(self) -> None:
        """Store the earlier values that the calls so far have recomputed."""
        _store([buffer for buffer, recipe in self._earlier.items() if buffer.note is not recipe])

    def time(self, call: Callable[[], Any], number: int) -> float:
        """Return the mean seconds of some calls. Each is launched by itself, so none fuses with the next."""
        _wait()
        collecting = gc.isenabled()
        start = time.perf_counter()
        try:
            if number > 1:  # as in Python's timeit. A slow call may need its garbage collected
                gc.disable()
            for _ in range(number):
                self._launch(call())
            _wait()
            return (time.perf_counter() - start) / number
        finally:
            if collecting:
                gc.enable()

    def _launch(self, result: Any) -> None:
        """Do what ``synchronize`` would but wait, and compute all of the result besides."""
        engines = open_engines()
        for engine in engines:
            if engine.finish_deferred is not None:
                with engine.lock:
                    engine.finish_deferred(engine)
        returned = _buffers_in(result)
        for engine in engines:
            wanted = [each for each in returned if each.layout.engine is engine]
            if engine.recipes.used:
                named = (each for each in engine.recipes.outstanding() if each() is not None)
                wanted += [each for each in named if each not in self._earlier]
            if wanted or engine.tape:
                engine.flush(wanted, Demand.ALL)
            if engine.spared:  # a read in the middle of the call left these pending, and nothing has used them since
                with engine.lock:
                    engine.flush([each for each in engine.recipes.unread() if each not in self._earlier], Demand.ALL)
                    engine.spared.clear()


def _wait() -> None:
    for engine in open_engines():
        with engine.lock:
            engine.backend.activate()
            engine.backend.synchronize()


def _store(buffers: list[Buffer]) -> None:
    for buffer in buffers:
        engine = buffer.layout.engine
        # What would crowd the device stays pending, as it would in a program.
        if (
            type(buffer.note) is Recipe
            and buffer() is not None
            and buffer.layout.nbytes < engine.backend.total_memory // 4
        ):
            with contextlib.suppress(OutOfMemoryError):
                engine.flush((buffer,))


def _buffers_in(value: Any, depth: int = 3) -> list[Buffer]:
    """Return the buffers of an array, or of the arrays in some tuples, lists and dictionaries."""
    if _stands_in(value):
        value = value._storage.whole
    if isinstance(value, DeviceArray):
        return [value._buffer]
    if isinstance(value, dict):
        value = list(value.values())
    if not depth or not isinstance(value, tuple | list):
        return []
    holders = (DeviceArray, tuple, list, dict)
    if value and not isinstance(value[0], holders) and len(value) > 64:
        return []  # plain data, such as ``tolist`` gives, which is not worth timing a search of
    held = (each for each in value if isinstance(each, holders) or _stands_in(each))
    return [buffer for each in held for buffer in _buffers_in(each, depth - 1)]


def _stands_in(value: Any) -> bool:
    """Whether this is an array of ``baracuda run`` or of the notebook extension, which are in a later layer."""
    return type(value).__module__ == "baracuda._standin.array"
