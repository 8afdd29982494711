"""Recording an operator again from an earlier call, since its Python takes longer than one image's kernels do.

This is ``tracing.py`` for functions of any signature, which may also read small tables that they uploaded.
"""

import functools
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, ParamSpec, Self

import numpy as np

from baracuda._array.core import DeviceArray
from baracuda._array.tracing import Trace, is_new, replay_result, summarize, thrifty
from baracuda._engine.buffer import TapeEntry
from baracuda._engine.engine import MAX_ENTRIES

_Parameters = ParamSpec("_Parameters")
_Operator = Callable[_Parameters, DeviceArray]

_MOST_CALLS = 128  # that each operator remembers
_MOST_NUMBERS = 1024  # in one argument
_MOST_TABLE_BYTES = 1 << 16
_MOST_LAUNCHED = 8  # entries whose memory a trace may hold on to while it is taken
_EXACT = (int, bool, str, type(None), type)


class _Recording(NamedTuple):
    trace: Trace
    tables: list[DeviceArray]


class _Entries(list[TapeEntry]):
    """Collects an operator's entries, and drops them all rather than keep the memory of many that have run."""

    def __init__(self, tape: list[TapeEntry]) -> None:
        self._tape = tape
        self.whole = True

    def append(self, entry: TapeEntry) -> None:
        if len(self) >= _MOST_LAUNCHED and not len(self) <= len(self._tape) < MAX_ENTRIES - 1:
            self.whole = False
            self.clear()
        if self.whole:
            super().append(entry)

    def __iadd__(self, entries: Iterable[TapeEntry]) -> Self:  # type: ignore[override, misc]
        for entry in entries:
            self.append(entry)
        return self


class _NoKey(Exception):
    """An argument is too large, or its value is not known on the host."""


def _key(value: Any, room: int = _MOST_NUMBERS) -> object:
    """Return what is equal only for arguments that nothing tells apart, as 1 and 1.0, or the two zeros."""
    cls = type(value)
    if cls is float:
        return value.hex()
    if cls in _EXACT or isinstance(value, np.dtype):
        return cls, value
    if cls in (tuple, list) and (share := room // max(len(value), 2)):
        return cls, *[_key(each, share) for each in value]
    if (cls is np.ndarray or isinstance(value, np.generic)) and value.size <= room and value.dtype.kind in "biuf":
        return cls, value.dtype, value.shape, value.tobytes()
    raise _NoKey


def _call_key(images: list[DeviceArray], arguments: tuple[Any, ...], keywords: dict[str, Any]) -> object:
    """Return None if no recording can serve the call."""
    count = len(images)
    if not count or images[-1] is not arguments[count - 1] or len({each._buffer for each in images}) < count:
        return None
    # What is uploaded during a capture belongs to the graph, and a complex image may have to warn of a promotion.
    if images[0]._layout.engine.capture is not None or images[0]._layout.dtype.kind == "c":
        return None
    try:
        settings = map(_key, (*arguments[count:], *keywords.values()))
        return *[(each._layout, each._flags) for each in images], *keywords, None, *settings
    except _NoKey:
        return None


def _recording(entries: list[TapeEntry], images: list[DeviceArray], result: DeviceArray) -> _Recording | None:
    known = {entry[1] for entry in entries} | {each._buffer for each in images}
    # A table that no array holds may have been overwritten since.
    tables = [buffer() for buffer in dict.fromkeys(each for entry in entries for each in entry[2] if each not in known)]
    kept = [each for each in tables if isinstance(each, DeviceArray) and each.nbytes <= _MOST_TABLE_BYTES]
    trace = summarize(entries, images + kept, result)
    return None if trace is None else _Recording(thrifty(trace, len(images + kept)), kept)


def repeatable(images: int = 1) -> Callable[[_Operator[_Parameters]], _Operator[_Parameters]]:
    """Speed up an operator whose first arguments are this many images, whose pixels it does not read on the host.

    Any but the first may instead be a small array of the host's, which then counts as a setting.
    """

    def decorate(operator: _Operator[_Parameters]) -> _Operator[_Parameters]:
        calls: dict[object, _Recording | None] = {}

        @functools.wraps(operator)
        def run(*arguments: _Parameters.args, **keywords: _Parameters.kwargs) -> DeviceArray:
            given = [each for each in arguments[:images] if type(each) is DeviceArray and each._layout.size]
            if (key := _call_key(given, arguments, keywords)) is None:
                return operator(*arguments, **keywords)
            if (recording := calls.get(key)) is not None:
                return replay_result(recording.trace, given + recording.tables)
            engine = given[0]._layout.engine
            if is_new(calls, key, _MOST_CALLS) or engine.replays:  # a caller's own trace needs every entry
                return operator(*arguments, **keywords)
            with engine.tracing(entries := _Entries(engine.tape)):
                result = operator(*arguments, **keywords)
            calls[key] = _recording(entries, given, result) if entries.whole else None
            return result

        return run

    return decorate
