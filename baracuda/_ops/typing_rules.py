"""Which loop an operation runs for given operands. NumPy is asked wherever it can answer."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from baracuda._ops.table import FIXED_POWERS, Op
from baracuda.dtypes import BOOL, COMPLEX64, FLOAT64, INT64, DType, as_dtype, kind
from baracuda.errors import DTypeError, translate

# A Python type stands for a weak scalar, whose precision yields to an array's (NEP 50).
Operand = DType | type
Loop = tuple[DType, ...]

# The ufunc behind np.clip has no public name.
_CLIP: np.ufunc = np._core.umath.clip  # type: ignore[attr-defined]
# Before NumPy 2.6, a ufunc's ``outer`` and ``at`` gave a Python scalar its default dtype, unlike a call.
METHODS_KEEP_SCALARS_WEAK = np.add.outer(np.zeros(1, np.int8), 1).dtype == np.int8


def resolve(op: Op, operands: Sequence[Operand], dtype: DType | None = None, casting: Any = "same_kind") -> Loop:
    """Return the dtypes that the inputs must be cast to, then that of the output.

    ``dtype`` and ``casting`` are the ufunc arguments of those names.
    """
    operands = tuple(BOOL if operand is bool else operand for operand in operands)
    try:
        if hasattr(op.twin, "resolve_dtypes"):
            return _ufunc_loop(op.twin, operands, dtype, casting)
        loop = _RULES[op.name](operands, dtype)
        _check_casts(op, operands, loop, casting)
    except (TypeError, ValueError) as error:
        raise translate(error) from None
    return loop


def _ufunc_loop(ufunc: Any, operands: Sequence[Operand], dtype: DType | None, casting: Any = "unsafe") -> Loop:
    if all(operand is int for operand in operands) and dtype in (None, BOOL):
        # NumPy compares two Python integers as objects.
        operands = (INT64,) * len(operands)
    outputs = (None,) * ufunc.nout
    options: dict[str, Any] = {"casting": casting}
    if casting == "equiv":
        # resolve_dtypes crashes on a weak scalar under "equiv", which differs from "no" only in byte order.
        options["casting"] = "no"
    if dtype is not None:
        options["signature"] = (None,) * ufunc.nin + (dtype,) + outputs[1:]
    loop = ufunc.resolve_dtypes((*operands, *outputs), **options)
    return tuple(as_dtype(member) for member in loop)


def _common(operands: Sequence[Operand]) -> DType:
    return as_dtype(np.result_type(*(operand() if isinstance(operand, type) else operand for operand in operands)))


def _check_casts(op: Op, operands: Sequence[Operand], loop: Loop, casting: Any) -> None:
    for position, (operand, wanted) in enumerate(zip(operands, loop, strict=False)):
        if op.name == "where" and position == 0:
            continue
        given = _common((operand, wanted)) if isinstance(operand, type) else operand
        if not np.can_cast(given, wanted, casting):
            raise DTypeError(
                f"Cannot cast {op.name!r} input {position} from {given!r} to {wanted!r} with casting rule {casting!r}"
            )


def _chosen(operands: Sequence[Operand], dtype: DType | None) -> DType:
    return _common(operands) if dtype is None else as_dtype(dtype)


def _same(operands: Sequence[Operand], dtype: DType | None) -> Loop:
    return (_chosen(operands, dtype),) * 2


def _where(operands: Sequence[Operand], dtype: DType | None) -> Loop:
    # With bfloat16 and a Python float, np.where's answer depends on their order, unlike np.result_type's.
    chosen, otherwise = (each() if isinstance(each, type) else np.zeros((), each) for each in operands[1:])
    common = as_dtype(np.where(True, chosen, otherwise).dtype if dtype is None else dtype)
    return BOOL, common, common, common


def _clip(operands: Sequence[Operand], dtype: DType | None) -> Loop:
    return _ufunc_loop(_CLIP, operands, dtype)


def _component(operands: Sequence[Operand], dtype: DType | None) -> Loop:
    whole = _common(operands)
    return whole, as_dtype(np.finfo(whole).dtype) if kind(whole) == "c" else whole


def _make_complex(operands: Sequence[Operand], dtype: DType | None) -> Loop:
    whole = _chosen((_common(operands), COMPLEX64), dtype)
    if kind(whole) != "c":
        raise DTypeError(f"a complex number cannot have dtype {whole}: use complex64 or complex128")
    part = _component((whole,), None)[1]
    return part, part, whole


def _real_function(operands: Sequence[Operand], dtype: DType | None) -> Loop:
    argument = _chosen(operands, dtype)
    if kind(argument) == "c":
        raise DTypeError(f"i0 is not supported for complex values, and the argument is {argument}")
    return (argument if kind(argument) == "f" else FLOAT64,) * 2


_Rule = Callable[[Sequence[Operand], DType | None], Loop]


def _one_output(ufunc: np.ufunc, position: int) -> _Rule:
    def rule(operands: Sequence[Operand], dtype: DType | None) -> Loop:
        argument, *outputs = _ufunc_loop(ufunc, operands, dtype)
        return argument, outputs[position]

    return rule


def _fixed_power(exponent: float) -> _Rule:
    def rule(operands: Sequence[Operand], dtype: DType | None) -> Loop:
        base = _chosen(operands, dtype)
        whole = isinstance(exponent, int) and exponent >= 0
        if kind(base) not in ("iuf" if whole else "f"):
            raise DTypeError(f"the power {exponent} has no special form for {base}: use the general power")
        return base, base

    return rule


_RULES: dict[str, _Rule] = {
    "copy": _same,
    "where": _where,
    "clip": _clip,
    "real": _component,
    "imag": _component,
    "make_complex": _make_complex,
    "i0": _real_function,
    "modf_fraction": _one_output(np.modf, 0),
    "modf_whole": _one_output(np.modf, 1),
    "frexp_mantissa": _one_output(np.frexp, 0),
    "frexp_exponent": _one_output(np.frexp, 1),
    **{op.name: _fixed_power(exponent) for exponent, op in FIXED_POWERS.items()},
}
