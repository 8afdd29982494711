"""The operators that have names, which are cuTENSOR's."""

from collections.abc import Callable
from typing import Any

from baracuda._array.core import DeviceArray
from baracuda._routines import reductions, ufuncs
from baracuda._routines.arguments import as_choice
from baracuda.errors import ArgumentTypeError, ShapeError
from baracuda.tensor._scaling import widened

Operator = Callable[..., DeviceArray]


def _inexact(x: DeviceArray) -> DeviceArray:
    return x if x.dtype.kind in "fc" else x.astype(float)


def _sigmoid(x: DeviceArray) -> DeviceArray:
    return 1 / (1 + ufuncs.exp(-_inexact(x)))


def _softplus(x: DeviceArray) -> DeviceArray:
    return ufuncs.logaddexp(_inexact(x), 0)


UNARY: dict[str, Operator] = {
    "identity": lambda x: x,
    "conj": DeviceArray.conj,
    "neg": ufuncs.negative,
    "abs": ufuncs.absolute,
    "rcp": lambda x: 1 / x,
    **{name: getattr(ufuncs, name) for name in ("sqrt", "exp", "log", "ceil", "floor")},
    **{name: getattr(ufuncs, name) for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")},
    **{f"a{name}": getattr(ufuncs, f"arc{name}") for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")},
    "relu": lambda x: ufuncs.maximum(x, 0),
    "sigmoid": _sigmoid,
    "swish": lambda x: x * _sigmoid(x),
    "softplus": _softplus,
    "mish": lambda x: x * ufuncs.tanh(_softplus(x)),
    "softsign": lambda x: x / (abs(_inexact(x)) + 1),
}
BINARY: dict[str, Operator] = {"add": ufuncs.add, "mul": ufuncs.multiply, "max": ufuncs.maximum, "min": ufuncs.minimum}
REDUCTIONS: dict[str, Operator] = {
    "sum": reductions.sum,
    "prod": reductions.prod,
    "max": reductions.max,
    "min": reductions.min,
}


def apply_unary(operator: Any, x: DeviceArray) -> DeviceArray:
    if operator is None:
        return x
    result = _apply(UNARY, operator, "unary", widened(x))
    if result.shape != x.shape:
        raise ShapeError(f"unary must work elementwise, but {operator!r} made shape {x.shape} into {result.shape}")
    return result


def apply_binary(operator: Any, a: DeviceArray, b: DeviceArray) -> DeviceArray:
    return _apply(BINARY, operator, "op", a, b)


def _apply(table: dict[str, Operator], operator: Any, name: str, *operands: DeviceArray) -> DeviceArray:
    result = (operator if callable(operator) else table[as_choice(operator, name, table)])(*operands)
    if not isinstance(result, DeviceArray):
        raise ArgumentTypeError(f"{name} must return a DeviceArray, but {operator!r} gave {type(result).__name__}")
    return result
