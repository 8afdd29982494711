"""What all calls of NPP share: its names for dtypes, its view of a stream, and its rounding."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from baracuda._array.core import DeviceArray
from baracuda._array.exchange import card_of, check_library
from baracuda._array.primitives import conformed
from baracuda._compiler.layout import Layout
from baracuda._engine.engine import Engine
from baracuda.bindings import npp
from baracuda.dtypes import DType

ALIGNMENT = 256
CODES = {
    np.dtype(name): code
    for name, code in zip(
        ("uint8", "uint16", "int16", "uint32", "int32", "float32", "float64"),
        ("8u", "16u", "16s", "32u", "32s", "32f", "64f"),
        strict=True,
    )
}


def dtypes(codes: str) -> tuple[DType, ...]:
    return tuple(dtype for dtype, code in CODES.items() if code in codes.split())


def require(engine: Engine, symbol: str) -> None:
    """Raise now, and not when the result is read, if this function cannot run on the engine's device."""
    check_library(engine, "NPP")
    if card_of(engine) is not None:
        npp.function(symbol)


def dense_and_aligned(array: DeviceArray, layout: Layout) -> DeviceArray:
    """Return the array with this C-ordered layout, at an address such as an allocation has.

    NPP picks its kernels by alignment. Some of the others are wrong, and a sum's order would vary.
    """
    return conformed(array, layout, ALIGNMENT)


@functools.cache
def _device_facts(ordinal: int) -> tuple[int, ...]:
    from baracuda._driver.device import attribute

    names = "MULTIPROCESSOR_COUNT MAX_THREADS_PER_MULTIPROCESSOR MAX_THREADS_PER_BLOCK MAX_SHARED_MEMORY_PER_BLOCK"
    names += " COMPUTE_CAPABILITY_MAJOR COMPUTE_CAPABILITY_MINOR"
    return ordinal, *[attribute(ordinal, name) for name in names.split()]


def caller(gpu: Any, symbol: str, harmless: tuple[int, ...] = ()) -> Callable[..., None]:
    """Return a function of NPP that takes all but its context, runs on the current stream, and raises if it fails."""
    from baracuda._driver.libraries import runtime_stream

    function = npp.function(symbol)
    context = npp.StreamContext(None, *_device_facts(gpu.ordinal))

    def call(*arguments: Any) -> None:
        context.hStream = stream = runtime_stream(gpu.stream)
        context.nStreamFlags = bool(stream)  # only the default stream may be taken to wait for others
        if (status := function(*arguments, context)) and status not in harmless:
            npp.check(status, symbol)

    return call
