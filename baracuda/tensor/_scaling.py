"""``alpha * result + beta * out``, with which every operation ends."""

from typing import Any

import numpy as np

from baracuda._array.core import DeviceArray
from baracuda._array.elementwise import check_writable, full
from baracuda._array.operands import PYTHON_SCALARS
from baracuda._array.primitives import accumulator
from baracuda._compiler.layout import Shape
from baracuda._routines.arguments import check_cast, deliver, layout_like, relabel
from baracuda._routines.conversion import cast
from baracuda._routines.data_types import result_type
from baracuda._routines.searching import where
from baracuda.blas._arguments import is_number
from baracuda.dtypes import FACTS, DType, kind
from baracuda.errors import ArgumentError, ArgumentTypeError, ShapeError

# A Python number, or a 0-d array. Only its kind has a say in the dtype of a result.
Factor = Any

_WEAK = {"b": False, "i": 0, "u": 0, "f": 0.0, "c": 0j}


def as_factor(value: Any, name: str) -> Factor:
    if type(value) in PYTHON_SCALARS or (isinstance(value, DeviceArray) and not value.ndim):
        return value
    if isinstance(value, np.generic | np.ndarray) and not value.ndim and value.dtype in FACTS:
        return value.item()
    raise ArgumentTypeError(f"{name} must be a number or a 0-d array, not {type(value).__name__}")


def check_output(out: Any, shape: Shape) -> None:
    check_writable(out)
    if out.shape != shape:
        raise ShapeError(f"the output has shape {out.shape}, but the result has shape {shape}")


def widened(x: DeviceArray) -> DeviceArray:
    wide = accumulator(x.dtype)
    return x if wide == x.dtype else cast(x, wide)


def widened_by(dtype: DType, out: DType) -> DType:
    """A wider output has a say in a sum, as in NumPy, but real terms gain nothing by being made complex."""
    return out if np.can_cast(dtype, out) and (kind(out) != "c" or kind(dtype) == "c") else dtype


def scaled(x: DeviceArray, factor: Factor) -> DeviceArray:
    """As in BLAS, a factor of zero gives zeros, whatever ``x`` holds."""
    if type(factor) is int and factor == 1:
        return x
    x = widened(x)
    if isinstance(factor, DeviceArray):
        product = x * cast(factor, result_type(x.dtype, _WEAK[kind(factor.dtype)]), copy=False)
        return where(factor == 0, product.dtype.type(0), product)
    if factor == 0:
        layout = layout_like(x._layout, result_type(x.dtype, factor), "K")
        return relabel(full(layout, 0), layout)
    return cast(x, result_type(x.dtype, factor), copy=False) if factor == 1 else x * factor


def finish(result: DeviceArray, beta: Factor, out: DeviceArray | None, dtype: DType, exact: bool) -> DeviceArray:
    """Add ``result`` to ``beta * out``; or with no ``out``, round it to ``dtype``.

    Unless ``exact``, ``dtype`` is only that of the operands, and a result that has become another kind stays so.
    """
    if out is not None:
        total = result if is_number(beta, 0) else widened(result) + scaled(out, beta)
        check_kind(total.dtype, out.dtype)
        return deliver(total, out)
    if not is_number(beta, 0):
        raise ArgumentError("beta scales what is in out, so it needs out=")
    if result.dtype == dtype or not (exact or result.dtype == accumulator(dtype)):
        return result
    check_kind(result.dtype, dtype)
    return cast(result, dtype)


def check_kind(source: DType, target: DType) -> None:
    """NumPy's rule "same_kind", to which bfloat16 and float8 are floats like any other."""
    check_cast(accumulator(source), accumulator(target), "same_kind")
