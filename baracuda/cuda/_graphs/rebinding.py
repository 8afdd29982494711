"""Refusing ``x = x + 1`` in a capture, and noticing when a graphed function's names have new arrays.

Python rebinds the name once, while the code is captured. Each replay would read the old ``x`` again, and so a loop of
replays would not be the loop that was written.
"""

import contextlib
import functools
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from types import CodeType, FrameType
from typing import Any, NamedTuple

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


def names_of_function(function: Any, arguments: Sequence[Any] = (), mentioned: bool = False) -> Names:
    """Return what gives a function's outer variables, its arguments, and the object whose method it is.

    With ``mentioned``, it leaves out the globals that the function's own code does not name.
    """
    while isinstance(function, functools.partial):
        function, arguments = function.func, (*function.args, *arguments, *function.keywords.values())
    outer = getattr(function, "__globals__", {})
    wanted = set(_names_in(getattr(function, "__code__", None))).intersection(outer) if mentioned else None

    def names() -> dict[str, Any]:
        found = dict(outer) if wanted is None else {name: outer.get(name) for name in wanted}
        for name, cell in zip(_free_variables(function), getattr(function, "__closure__", None) or (), strict=False):
            with contextlib.suppress(ValueError):  # it is not bound yet
                found[name] = cell.cell_contents
        found |= {f"(argument {number})": each for number, each in enumerate(arguments, 1)}
        return found | {"self": getattr(function, "__self__", function)}

    return names


def _names_in(code: Any) -> Iterator[str]:
    if isinstance(code, CodeType):
        yield from code.co_names
        for constant in code.co_consts:
            yield from _names_in(constant)


def _free_variables(function: Any) -> tuple[str, ...]:
    return tuple(getattr(getattr(function, "__code__", None), "co_freevars", ()))


class Bindings:
    """Which buffer each variable names at the start of a capture. It keeps no array alive."""

    def __init__(self, names: Names | None) -> None:
        self._names = names
        self._before = self._now()

    def _now(self) -> dict["_Place", Buffer]:
        names = self._names() if self._names else {}
        return {place: array._buffer for place, array in _arrays(names)}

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
            # Another library's array is imported just for a launch, and lives on.
            if buffer() is None and not (buffer.shared and buffer not in before.values()):
                raise CaptureError(
                    f"the captured code reads an array of shape {buffer.layout.shape} and then drops or replaces it, "
                    f"as `x = x + 1` does, {_ADVICE}"
                )


class Anchors:
    """Which of some buffers' views the variables name now. It keeps no array alive."""

    def __init__(self, names: Names, buffers: Container[Buffer]) -> None:
        self._names = names
        self._views = [(place, _view(array)) for place, array in _arrays(names()) if array._buffer in buffers]

    def hold(self) -> bool:
        """Tell whether each still names the same elements."""
        if not self._views:
            return True
        names = self._names()
        return all(_view(place.find(names)) == view for place, view in self._views)


def _view(array: Any) -> tuple[Any, ...] | None:
    return (array._buffer, array._layout, array._offset) if type(array) is DeviceArray else None


class _Place(NamedTuple):
    """A variable, or an item or an attribute of one."""

    name: str
    step: str = ""  # "[" or "."
    key: Any = None

    def find(self, names: Mapping[str, Any]) -> Any:
        value = names.get(self.name)
        if self.step == ".":
            return _attributes(value).get(self.key)
        if self.step == "[":
            try:
                return value[self.key] if type(value) in (list, tuple, dict) else None  # type: ignore[index]
            except (LookupError, TypeError):
                return None
        return value

    def __str__(self) -> str:
        return {"[": f"{self.name}[{self.key!r}]", ".": f"{self.name}.{self.key}"}.get(self.step, self.name)


def _attributes(value: Any) -> Mapping[str, Any]:
    try:
        return object.__getattribute__(value, "__dict__")  # which runs none of its class's code
    except (AttributeError, TypeError):
        return {}


def _arrays(names: dict[str, Any]) -> Iterator[tuple[_Place, DeviceArray]]:
    """Give the arrays that variables name, and those one step inside their lists, dictionaries and objects."""
    for name, value in names.items():
        kind = type(value)
        if kind is DeviceArray:
            yield _Place(name), value
        elif kind in (list, tuple, dict) and len(value) <= _MAX_ITEMS:
            items: list[Any] = list(value.items() if kind is dict else enumerate(value))
            yield from ((_Place(name, "[", key), each) for key, each in items if type(each) is DeviceArray)
        elif kind.__dictoffset__ and not kind.__module__.startswith(("builtins", "baracuda")):
            items = list(_attributes(value).items())[:_MAX_ITEMS]
            yield from ((_Place(name, ".", key), each) for key, each in items if type(each) is DeviceArray)
