"""Saving results that hold only while the arrays that they came from keep their values."""

import weakref
from collections.abc import Sequence
from typing import Any

from baracuda._array.core import DeviceArray
from baracuda.dnn._saved import Saved, contents

Arrays = Sequence[DeviceArray | None]


def _stamps(arrays: Arrays) -> list[Any]:
    """Equal stamps mean equal values, unless another library wrote to the memory. They keep no memory alive."""
    return [(weakref.ref(x._buffer), x._buffer.version, x._offset, x._layout.strides) for x in arrays if x is not None]


def _signature(settings: tuple[Any, ...], arrays: Arrays) -> tuple[Any, ...]:
    return *settings, *[None if x is None else (x.shape, x.dtype, x._layout.engine) for x in arrays]


def save_pass(
    settings: tuple[Any, ...], arrays: Arrays, key: DeviceArray | None, known: Any, results: Arrays = ()
) -> Saved:
    """``settings`` begin with the function's name. ``results`` are the parts of ``known`` that users can write to."""
    return Saved(_signature(settings, arrays), key, known, results, _stamps((*arrays, *results)))


def recall_pass(saved: Any, settings: tuple[Any, ...], arrays: Arrays) -> tuple[DeviceArray | None, Any]:
    """Return dropout's key, and what is known; or None for that if any array is another now, or has been written to."""
    key, known, results, stamps = contents(saved, _signature(settings, arrays))
    return key, known if stamps == _stamps((*arrays, *results)) else None
