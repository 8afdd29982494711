"""What a forward pass leaves for its backward pass. It holds only while the arguments keep their values."""

import weakref
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from baracuda._array.core import DeviceArray
from baracuda._array.operands import stamp
from baracuda.errors import ArgumentError, ArgumentTypeError

Settings = tuple[Any, ...]  # the function's name, and then whatever must be the same in both passes
Arrays = Sequence[Any]  # those that the saved work depends on. After the first, they may be None or on the host


class Kept(NamedTuple):
    work: tuple[Any, ...] = ()  # what the backward pass can also compute
    drawn: Any = None  # what it cannot: which elements dropout dropped


class Saved:
    """What ``f(..., save=True)`` returns last, to be given to ``f_backward(..., saved=...)``. It is opaque."""

    __module__ = "baracuda.dnn"
    __slots__ = ("_kept", "_results", "_signature", "_stamps")

    def __init__(
        self, settings: Settings, arrays: Arrays, work: Sequence[Any] = (), drawn: Any = None, results: Arrays = ()
    ) -> None:
        """``results`` are the parts of ``work`` that users can write to."""
        self._signature, self._kept = _signature(settings, arrays), Kept(tuple(work), drawn)
        self._results, self._stamps = results, _stamps((*arrays, *results)) if work else None

    def __repr__(self) -> str:
        return f"<saved by {self._signature[0]}>"

    def __reduce__(self) -> Any:
        raise ArgumentTypeError("what a forward pass saved cannot be pickled or copied; keep its arguments instead")


def recall(saved: Any, settings: Settings, arrays: Arrays) -> Kept:
    """Return what was saved, if anything, but none of the work if an array is another now, or may have changed."""
    if saved is None:
        return Kept()
    if not isinstance(saved, Saved):
        raise ArgumentTypeError(
            f"saved must be the last result of {settings[0]}(..., save=True), not {type(saved).__name__}"
        )
    if saved._signature != _signature(settings, arrays):
        raise ArgumentError(
            f"saved is from another call, of {saved._signature[0]}: give {settings[0]}_backward the arguments of "
            "the forward pass that returned it"
        )
    holds = saved._stamps is not None and saved._stamps == _stamps((*arrays, *saved._results))
    return saved._kept if holds else Kept((), saved._kept.drawn)


def _signature(settings: Settings, arrays: Arrays) -> tuple[Any, ...]:
    first = arrays[0]._layout
    return *settings, first.engine, first.dtype, *[None if x is None else x.shape for x in arrays]


def _stamps(arrays: Arrays) -> list[Any] | None:
    """Equal stamps mean equal values. They keep no memory alive. There are none if another library can write."""
    stamps: list[Any] = []
    for x in arrays:
        if isinstance(x, DeviceArray):
            if (own := stamp(x)) is None:
                return None
            stamps.append((weakref.ref(x._buffer), own))
        elif isinstance(x, np.ndarray):
            stamps.append((x.dtype, x.tobytes()))
    return stamps
