"""Finding and replacing the arrays in a task's result, which may be nested in tuples, lists and dicts."""

from collections.abc import Callable
from typing import Any

_MAX_DEPTH = 16  # which also ends a cycle


def _is_container(kind: type) -> bool:
    """Other subclasses than named tuples cannot be rebuilt from their items."""
    return kind in (tuple, list, dict) or (issubclass(kind, tuple) and hasattr(kind, "_make"))


def find(value: Any, wanted: type | tuple[type, ...]) -> list[Any]:
    """Return the instances of ``wanted`` in a value, each once. A value that holds itself counts as having none."""
    found: dict[int, Any] = {}
    try:
        _collect(value, wanted, found, 0)
    except RecursionError:
        return []
    return list(found.values())


def _collect(value: Any, wanted: type | tuple[type, ...], found: dict[int, Any], depth: int) -> None:
    if isinstance(value, wanted):
        found[id(value)] = value
    elif _is_container(type(value)):
        if depth == _MAX_DEPTH:
            raise RecursionError
        items = value.values() if type(value) is dict else value
        # A bag's partition is a long list of plain objects, which this rules out at the speed of C.
        if any(issubclass(kind, wanted) or _is_container(kind) for kind in set(map(type, items))):
            for item in items:
                _collect(item, wanted, found, depth + 1)


def replace(value: Any, old: list[Any], convert: Callable[[Any], Any]) -> Any:
    """Return a value with each of ``old``, which ``find`` gave, converted."""
    return _rebuild(value, {id(each): convert(each) for each in old}) if old else value


def _rebuild(value: Any, new: dict[int, Any]) -> Any:
    if id(value) in new:
        return new[id(value)]
    kind = type(value)
    if kind is dict:
        return {key: _rebuild(item, new) for key, item in value.items()}
    if _is_container(kind):
        return getattr(kind, "_make", kind)([_rebuild(item, new) for item in value])
    return value
