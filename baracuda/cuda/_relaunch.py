"""Launching a kernel again with arguments of kinds that were checked before, at little more than the driver takes."""

import struct
from collections.abc import Sequence
from typing import Any, cast

import numpy as np

from baracuda import dtypes
from baracuda._array.core import DeviceArray
from baracuda._array.exchange import card_of
from baracuda._backends.cuda.card import Card
from baracuda._driver.status import failure
from baracuda._engine.engine import Engine
from baracuda.cuda._launch import Launch, Packed
from baracuda.cuda._passing import Opaque
from baracuda.cuda._signature import Parameter


def kinds_of(arguments: Sequence[Any]) -> tuple[Any, ...]:
    """Return all that the checks of these arguments depend on, apart from the ranges of numbers."""
    return tuple([(each._layout, each._flags) if type(each) is DeviceArray else type(each) for each in arguments])


class Relaunch:
    """Packs arrays, numbers, None, textures, surfaces and tensor maps of the kinds that it was made for."""

    def __init__(self, launch: Launch, engine: Engine, arguments: Sequence[Any], codes: Sequence[str]) -> None:
        self._name, self._function, self._engine = launch.kernel.name, launch.function, engine
        self._card = cast(Card, card_of(engine))
        self._launch_kernel = self._card.context.cuda.cuLaunchKernel
        sizes = [struct.calcsize(f"={code}") for code in codes]
        self._packed = packed = Packed(sizes)
        ends = [0, *(offset + size for offset, size in zip(packed.offsets, sizes, strict=True))]
        gaps = [offset - end for offset, end in zip(packed.offsets, ends, strict=False)]
        self._pack = struct.Struct("=" + "".join(map("{}x{}".format, gaps, codes))).pack_into
        self._nulls = [index for index, each in enumerate(arguments) if each is None or _is_empty(each)]
        self._arrays = [index for index, each in enumerate(arguments) if type(each) is DeviceArray and each.size]
        self._handles = [index for index, each in enumerate(arguments) if isinstance(each, Opaque)]

    @classmethod
    def after(
        cls, launch: Launch, engine: Engine, arguments: Sequence[Any], parameters: Sequence[Parameter]
    ) -> "Relaunch | None":
        """Return a way to repeat a launch that passed its checks, if its arguments are of kinds that have one."""
        codes = [_code(argument, parameter) for argument, parameter in zip(arguments, parameters, strict=True)]
        return cls(launch, engine, arguments, codes) if all(codes) else None

    def run(self, sizes: tuple[int, ...], arguments: Sequence[Any], module: Any) -> bool:
        """Launch, or return False to leave it to the full checks. ``sizes`` are the grid, block and shared memory."""
        engine, card, packed = self._engine, self._card, self._packed
        values = list(arguments)
        with engine.lock:
            stream = card.activate()
            if module._resource is None or stream.capture is not None:
                return False
            buffers = [arguments[index]._buffer for index in self._arrays]
            if module._variables:
                buffers += [array._buffer for array in module._variables.values()]
            for index in self._handles:
                value = arguments[index]._value()
                if value.context is not card.context:
                    return False
                values[index] = value.data
                buffers += value.buffers
                for block in value.blocks:
                    card.acquire(block)
            if engine.tape or engine.recipes.used:
                engine.expose(buffers)
            else:
                for buffer in buffers:
                    if buffer.note is not None or buffer.block.stream is not stream:
                        engine.expose(buffers)
                        break
                    buffer.version += 1
            for index in self._arrays:
                array = arguments[index]
                values[index] = array._buffer.block.ptr + array._offset
            for index in self._nulls:
                values[index] = 0
            try:
                self._pack(packed.data, 0, *values)
            except (struct.error, OverflowError):
                return False
            (result,) = self._launch_kernel(self._function, *sizes, stream.handle, packed.address, 0)
        if result:
            raise failure(result, f"launching {self._name!r}")
        return True


def _is_empty(argument: Any) -> bool:
    return type(argument) is DeviceArray and not argument.size


def _code(argument: Any, parameter: Parameter) -> str:
    """Return how the struct module packs arguments like this one, or "" if it cannot."""
    if argument is None or type(argument) is DeviceArray:
        return "Q"
    if isinstance(argument, Opaque):
        return f"{argument._nbytes}s"
    if not isinstance(argument, int | float | np.number | np.bool_):
        return ""
    dtype: Any = (
        parameter.dtype if parameter.dtype is not None and not parameter.pointer else getattr(argument, "dtype", None)
    )
    facts = dtypes.FACTS.get(dtype)
    return "" if facts is None or facts.code.endswith("s") else facts.code
