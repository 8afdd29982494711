"""Launching a kernel again with arguments of kinds that were checked before, at little more than the driver takes.

Loops over the arguments would cost as much as the launch, so each list of kinds gets a function with none.
"""

import struct
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from baracuda import dtypes
from baracuda._array.core import DeviceArray
from baracuda._array.exchange import card_of
from baracuda._driver.status import failure
from baracuda._engine.devices import get_engine
from baracuda.cuda._arguments import is_aligned
from baracuda.cuda._launch import Packed, buffers_of, bytes_of
from baracuda.cuda._signature import Parameter

if TYPE_CHECKING:
    from baracuda.cuda._kernel import Kernel

# Takes the kernel, what ``Geometry.known`` returned, and the arguments. False leaves the launch to the full checks.
Relaunch: TypeAlias = Callable[["Kernel", Any, Sequence[Any]], bool]

_NUMBERS = (int, float, np.number, np.bool_)
_FUNCTION = """
def relaunch(kernel, shape, arguments):
    if len(arguments) != {count}:
        return False
    [{names}] = arguments
    if not ({guards}):
        return False
    {checks}
    module = kernel.module
    with lock:
        stream = activate()
        if module._resource is None or stream.capture is not None:
            return False
        busy = engine.tape or engine.recipes.used or engine.doubts or landing.tenant
        if busy or module._variables or {unready}:
            engine.expose([{buffers} *[each._buffer for each in module._variables.values()]])
        else:
            {writes}
        try:
            pack(data, 0, {values})
        except (struct.error, OverflowError):
            return False
        if type(shape) is tuple:
            x, y, z, width, height, depth, shared = shape
            (result,) = launch(function, x, y, z, width, height, depth, shared, stream.handle, address, 0)
        else:
            shape.hStream = stream.handle
            (result,) = launch_configured(shape, function, address, 0)
    if result:
        raise failure(result, "launching " + repr(kernel.name))
    return True
"""


def never(kernel: "Kernel", shape: Any, arguments: Sequence[Any]) -> bool:
    return False


def kinds_of(arguments: Sequence[Any]) -> tuple[Any, ...]:
    """Return what tells one relaunch of a kernel from another."""
    return tuple([(each.dtype, each._flags) if type(each) is DeviceArray else type(each) for each in arguments])


def make(kernel: "Kernel", arguments: Sequence[Any], parameters: Sequence[Parameter]) -> Relaunch:
    """Return a way to repeat a launch whose arguments passed their checks. It does not keep the kernel alive."""
    engine = get_engine(kernel.device)
    card: Any = card_of(engine)
    scope: dict[str, Any] = {}
    guards, checks, unready, buffers, writes, values, codes = ([] for _ in range(7))
    for index, (argument, parameter) in enumerate(zip(arguments, parameters, strict=True)):
        a, kind = f"a{index}", f"kind{index}"
        scope[kind] = type(argument)
        guards.append(f"type({a}) is {kind}")
        if type(argument) is DeviceArray:
            scope[f"dtype{index}"] = argument.dtype
            guards += [
                f"(layout := {a}._layout).dtype is dtype{index} and {a}._flags == {argument._flags:d}",
                "layout.engine is engine and layout.size and (layout.c_contiguous or layout.f_contiguous)",
            ]
            if parameter.alignment > 1:
                guards.append(f"is_aligned({a}, {parameter.alignment})")
            checks.append(f"b{index} = {a}._buffer")
            unready.append(f"b{index}.note is not None or b{index}.block.stream is not stream")
            buffers.append(f"b{index},")
            writes.append(f"b{index}.version += 1")
            value, code = f"b{index}.block.ptr + {a}._offset", "Q"
        elif argument is None:
            value, code = "0", "Q"
        elif code := _number_code(argument, parameter):
            value = a
        else:  # whether it suits depends on more than its type, so it is checked each time
            scope[f"parameter{index}"] = parameter
            checks.append(f"parts{index} = kernel._check({index}, {a}, parameter{index})")
            checks.append(f"b{index} = buffers_of(parts{index})")
            unready.append(f"b{index}")
            buffers.append(f"*b{index},")
            value, code = f"bytes_of(parts{index}, card)", f"{parameter.nbytes}s"
        values.append(value)
        codes.append(code)

    sizes = [struct.calcsize(f"={code}") for code in codes]
    packed = Packed(sizes)
    scope.update(
        engine=engine,
        card=card,
        lock=engine.lock,
        landing=engine.runner.landing,
        activate=card.activate,
        function=kernel._facts.handle,
        launch=card.context.cuda.cuLaunchKernel,
        launch_configured=card.context.cuda.cuLaunchKernelEx,
        pack=struct.Struct("=" + "".join(map("{}{}x".format, codes, map(Packed.padding, sizes)))).pack_into,
        packed=packed,
        data=packed.data,
        address=packed.address,
        struct=struct,
        failure=failure,
        is_aligned=is_aligned,
        bytes_of=bytes_of,
        buffers_of=buffers_of,
    )
    source = _FUNCTION.format(
        count=len(arguments),
        names=", ".join(f"a{index}" for index in range(len(arguments))),
        guards=" and ".join(guards) or "True",
        checks="; ".join(checks),
        unready=" or ".join(unready) or "False",
        buffers=" ".join(buffers),
        writes="; ".join(writes) or "pass",
        values=", ".join(values),
    )
    exec(compile(source, "<relaunch>", "exec"), scope)
    relaunch: Relaunch = scope.pop("relaunch")
    return relaunch


def _number_code(argument: Any, parameter: Parameter) -> str:
    """Return how the struct module packs numbers like this one, or "" if it cannot."""
    if not isinstance(argument, _NUMBERS):
        return ""
    converted = parameter.dtype is not None and not parameter.pointer
    facts = dtypes.FACTS.get(parameter.dtype if converted else getattr(argument, "dtype", None))  # type: ignore[arg-type]
    return "" if facts is None or facts.code.endswith("s") else facts.code
