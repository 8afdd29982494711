"""Calls of CUDA C++ functions, which are linked into the kernel as LTO-IR."""

import os
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from baracuda._compiler import ir
from baracuda.dtypes import FACTS, FLOAT32, FLOAT64, DType, as_dtype
from baracuda.errors import ArgumentError, ArgumentTypeError, DTypeError, UnsupportedError
from baracuda.lang._cuda import operands
from baracuda.lang._front import arithmetic, arrays
from baracuda.lang._front.interpreter import Interpreter
from baracuda.lang._front.intrinsics import handles
from baracuda.lang._front.values import Partial, Refusal, Value


class Pointer(NamedTuple):
    """A parameter that takes a contiguous array. The array counts as written, unless it is ``readonly``."""

    dtype: Any
    readonly: bool = False


class Extern:
    """An ``extern "C" __device__`` function that kernels can call. ``result`` is a dtype, or None.

    Each of ``parameters`` is a dtype or a ``Pointer``. ``code`` is CUDA C++, as text or as the path of a ``.cu`` file;
    or what ``bc.cuda.link`` takes, such as LTO-IR; or a list of those.
    """

    def __init__(self, name: str, result: Any, parameters: Sequence[Any], code: Any) -> None:
        from baracuda.cuda._compile import Program
        from baracuda.cuda._image import as_image

        if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name) or name == "run":
            raise ArgumentError(f"a function's name must be an identifier of C, and not 'run'; it is {name!r}")
        if not isinstance(parameters, list | tuple) or isinstance(parameters, Pointer):
            raise ArgumentTypeError(f"parameters must be a list of dtypes and Pointers, not {parameters!r}")
        self.__name__ = name
        self.result = None if result is None else _by_value(result)
        self.parameters = tuple(
            Pointer(as_dtype(each.dtype), bool(each.readonly)) if isinstance(each, Pointer) else _by_value(each)
            for each in parameters
        )
        parts = code if isinstance(code, list | tuple) else [code]
        if not parts:
            raise ArgumentError(f"{name!r} needs some code")
        self._parts = tuple(Program.of(each) if _is_source(each) else as_image(each) for each in parts)
        self._device_function = Partial(_call, (self,))

    def _prototype(self, name: str, pointer: str) -> str:
        """``pointer`` is the C++ type of a Pointer, with a field for the size of an element."""
        listed = ", ".join(
            pointer.format(each.dtype.itemsize) if isinstance(each, Pointer) else f"bc::{FACTS[each].c_name}"
            for each in self.parameters
        )
        result = "void" if self.result is None else f"bc::{FACTS[self.result].c_name}"
        return f"{result} {name}({listed})".replace("bc::bool", "bool")

    def __call__(self, *arguments: Any) -> Any:
        raise UnsupportedError(f"{self.__name__} is CUDA C++, and can only be called in a kernel")

    def __repr__(self) -> str:
        return f"<extern {self.__name__}>"


def _is_source(code: Any) -> bool:
    return isinstance(code, str) or (isinstance(code, os.PathLike) and os.fsdecode(code).endswith(".cu"))


def _by_value(given: Any) -> DType:
    dtype = as_dtype(given)
    if dtype.kind not in "biu" and dtype not in (FLOAT32, FLOAT64):
        raise DTypeError(f"C++ takes and returns bool, integers, float32 and float64, not {dtype}; use a Pointer")
    return dtype


def _argument(t: Interpreter, parameter: DType | Pointer, value: Value, what: str) -> ir.Expression:
    if not isinstance(parameter, Pointer):
        return arithmetic.convert(t, value, parameter)
    array = operands.array_in(t, value, what, "global", "shared", "local", "cluster")
    if array.dtype != parameter.dtype:
        raise Refusal(f"{what} points to {parameter.dtype}, not to {array.dtype}")
    operands.dense_size(t, array, what)
    if not parameter.readonly:
        t.inputs.write_to(array)
    t.builder.headers["lang/addresses.h"] = None
    pointer: ir.Expression = t.builder.call(array.memory.type, "lang::pointer", arrays.element(t.builder, array))
    return pointer


def _call(t: Interpreter, function: Extern, *arguments: Value) -> Value:
    builder, name = t.builder, function.__name__
    builder.require("lto", name)
    if t.request.scalar:
        raise Refusal(f"{name} is CUDA C++, which only a kernel can call")
    if len(arguments) != len(function.parameters):
        raise Refusal(f"{name}() takes {len(function.parameters)} arguments, not {len(arguments)}")
    codes = [
        _argument(t, parameter, value, f"argument {number} of {name}")
        for number, (parameter, value) in enumerate(zip(function.parameters, arguments, strict=True), 1)
    ]
    t.notes.externs.setdefault(function, t.places())
    if function.result is None:
        builder.run(f"lang::linked::{name}", *codes)
        return None
    return builder.scalar(builder.call(function.result, f"lang::linked::{name}", *codes))


handles(_call)(_call)
