"""Refusing ``x = x + 1`` in a capture.

Python rebinds the name once, while the code is captured. Each replay would read the old ``x`` again, and so a loop of
replays would not be the loop that was written.
"""

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from types import FrameType
from typing import Any

from baracuda._array.core import DeviceArray
from baracuda._engine.buffer import Buffer
from baracuda._engine.section import Section
from baracuda.errors import CaptureError

_ADVICE = (
    "so every replay would start from the same old values. Update the array in place, as in `x += 1` or "
    "`x[...] = x + 1`; or pass it through a function that has `@baracuda.cuda.graphed`"
)
_MAX_ITEMS = 256

Names = Callable[[], dict[str, Any]]


def names_of_frame(frame: FrameType) -> Names:
    return lambda: {**frame.f_globals, **frame.f_locals}


def names_of_function(function: Any, arguments: Sequence[Any] = ()) -> Names:
    """Return what gives a function's outer variables, its arguments, and the object whose method it is."""
    while isinstance(function, functools.partial):
        function = function.func

    def names() -> dict[str, Any]:
        found = dict(getattr(function, "__globals__", {}))
        for name, cell in zip(_free_variables(function), getattr(function, "__closure__", None) or (), strict=False):
            with contextlib.suppress(ValueError):  # it is not bound yet
                found[name] = cell.cell_contents
        found |= {f"(argument {number})": each for number, each in enumerate(arguments, 1)}
        return found | {"self": getattr(function, "__self__", function)}

    return names


def _free_variables(function: Any) -> tuple[str, ...]:
    return tuple(getattr(getattr(function, "__code__", None), "co_freevars", ()))


class Bindings:
    """Which buffer each variable names at the start of a capture. It keeps no array alive."""

    def __init__(self, names: Names | None) -> None:
        self._names = names
        self._before = self._now()

    def _now(self) -> dict[str, Buffer]:
        names = self._names() if self._names else {}
        return {name: array._buffer for name, array in _arrays(names)}

    def check(self, section: Section) -> None:
        """Raise if something that the section reads has lost its name."""
        before = self._before
        rebound = {name: buffer for name, buffer in self._now().items() if before.get(name, buffer) is not buffer}
        unnamed = {before[name] for name in rebound}
        for name, buffer in rebound.items():
            # A loop's variable may end at another array from outside, which is neither a result nor a swap.
            if before[name] in section.inputs and (buffer in section.made or buffer in unnamed):
                raise CaptureError(f"the captured code reads `{name}` and binds that name to another array, {_ADVICE}")
        for buffer in section.inputs:
            if buffer() is None:
                raise CaptureError(
                    f"the captured code reads an array of shape {buffer.layout.shape} and then drops or replaces it, "
                    f"as `x = x + 1` does, {_ADVICE}"
                )


def _arrays(names: dict[str, Any]) -> Iterator[tuple[str, DeviceArray]]:
    """Give the arrays that variables name, and those one step inside their lists, dictionaries and objects."""
    for name, value in names.items():
        kind = type(value)
        if kind is DeviceArray:
            yield name, value
        elif kind in (list, tuple) and len(value) <= _MAX_ITEMS:
            yield from ((f"{name}[{i}]", each) for i, each in enumerate(value) if type(each) is DeviceArray)
        elif kind is dict and len(value) <= _MAX_ITEMS:
            yield from ((f"{name}[{key!r}]", each) for key, each in list(value.items()) if type(each) is DeviceArray)
        elif kind.__dictoffset__ and not kind.__module__.startswith(("builtins", "baracuda")):
            with contextlib.suppress(AttributeError, TypeError):
                attributes = list(object.__getattribute__(value, "__dict__").items())[:_MAX_ITEMS]
                yield from ((f"{name}.{key}", each) for key, each in attributes if type(each) is DeviceArray)
