"""Inline PTX."""

import re
from typing import Any

import numpy as np

from baracuda._compiler import ir
from baracuda.dtypes import BOOL, FLOAT32, FLOAT64, INT64, UINT32, UINT64, DType
from baracuda.lang._cuda import operands as checks
from baracuda.lang._front import arithmetic
from baracuda.lang._front.attributes import dtype_of
from baracuda.lang._front.interpreter import Interpreter
from baracuda.lang._front.intrinsics import intrinsic
from baracuda.lang._front.values import Array, Refusal, Value, constant, describe, is_weak, kind_of, letter

_PERCENT = re.compile(r"%(%|\d+)?")


def _register(dtype: DType) -> tuple[str, DType]:
    """Return the constraint for a dtype, and the dtype that C++ wants with it."""
    if dtype in (FLOAT32, FLOAT64):
        return "f" if dtype == FLOAT32 else "d", dtype
    if dtype == BOOL:
        return "r", UINT32
    if letter(dtype) == "c" or dtype.itemsize == 1:
        raise Refusal(f"PTX has no register for {dtype}; use real numbers of 16, 32 or 64 bits")
    return {2: "h", 4: "r", 8: "l"}[dtype.itemsize], np.dtype(f"u{dtype.itemsize}")


def _as(t: Interpreter, code: ir.Expression, dtype: DType) -> ir.Expression:
    if code.type == dtype or BOOL in (code.type, dtype):
        return t.builder.cast(code, dtype)
    bits: ir.Expression = t.builder.call(dtype, "lang::bit_cast", code, generics=(dtype,))
    return bits


def _operand(t: Interpreter, value: Value, readonly: bool) -> tuple[str, ir.Expression]:
    if isinstance(value := arithmetic.present(t, value), Array):
        if not readonly:
            t.inputs.write_to(value)
        shared = value.space in ("shared", "cluster")
        return "r" if shared else "l", checks.address(t, value, in_window=shared)
    if type(value) is int:
        return "n", t.builder.literal(value, INT64 if value < 1 << 63 else UINT64)
    kind = kind_of(value := arithmetic.single(t, value))
    if is_weak(kind) and kind is not bool:
        raise Refusal(
            f"an operand of PTX needs a dtype, which a Python {describe(value)} lacks; write np.int32(n), say"
        )
    constraint, held = _register(dtype := t.builder.storage(kind))
    return constraint, _as(t, t.builder.convert(value, dtype), held)


@intrinsic("ptx")
def ptx(t: Interpreter, text: str, results: Any = None, *operands: Any, readonly: bool = False) -> Any:
    """Run PTX, in which ``%0``, ``%1``, ... are the results and then the operands.

    ``results`` is a dtype, a tuple of them, or None, and the same is returned of numbers. An operand is a number that
    has a dtype; a constant int; or an array, for its address. Arrays count as written, unless ``readonly``.
    """
    builder, text = t.builder, constant(text, "the text of PTX")
    if not isinstance(text, str) or not text.isascii() or "\0" in text:
        raise Refusal("PTX is a string of ASCII, with no NUL")
    dtypes = [dtype_of(each) for each in (results if isinstance(results, tuple) else [results] * (results is not None))]
    given = [_operand(t, each, constant(readonly, "readonly")) for each in operands]
    outputs = [(f"={kind}", checks.variable(t, builder.literal(0, held))) for kind, held in map(_register, dtypes)]

    def escaped(match: re.Match[str]) -> str:
        if match[1] not in (None, "%") and int(match[1]) >= len(outputs) + len(given):
            raise Refusal(f"the PTX has {match[0]}, but there are {len(outputs)} results and {len(given)} operands")
        return match[0] if match[1] else "%%"  # as in %laneid

    text = _PERCENT.sub(escaped, text)
    checks.assemble(t, text, [*outputs, *given])
    t.notes.ptx.setdefault(text, t.places())
    t.notes.exact_architecture = True
    values = tuple(builder.scalar(_as(t, local, dtype)) for (_, local), dtype in zip(outputs, dtypes, strict=True))
    return values if isinstance(results, tuple) else values[0] if values else None
