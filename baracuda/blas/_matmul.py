"""Products in narrow dtypes, with scales, a bias and an activation."""

import functools
import math
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from baracuda._array import primitives
from baracuda._array.core import DeviceArray
from baracuda._array.elementwise import copy, full
from baracuda._array.primitives import accumulator
from baracuda._array.replaying import replayed
from baracuda._compiler.layout import Layout, Shape, intern
from baracuda._routines import ufuncs
from baracuda._routines.arguments import CACHE_SIZE, as_choice, as_flag, deliver
from baracuda._routines.conversion import cast, host_data
from baracuda.blas._arguments import (
    as_operands,
    as_scalar,
    check_aligned,
    check_holds,
    checked_output,
    converted,
    is_complex,
    matrix_shape,
    promoted,
    result_layout,
)
from baracuda.blas._gemm import multiply
from baracuda.blas._storage import on_gpu, stacked, unrepeated
from baracuda.dtypes import BFLOAT16, COMPLEX64, FLOAT8, FLOAT16, FLOAT32, FLOAT64, INT32, INT64, DType, as_dtype, kind
from baracuda.errors import DTypeError, ShapeError

if TYPE_CHECKING:
    from baracuda.blas._lt import Chooser

_INT8 = np.dtype(np.int8)
_E4M3, _E5M2, _E8M0 = (np.dtype(f"float8_{name}") for name in ("e4m3fn", "e5m2", "e8m0fnu"))
_NATIVE_FLOAT8 = {(_E4M3, _E4M3), (_E4M3, _E5M2), (_E5M2, _E4M3)}
_HALVES = (FLOAT16, BFLOAT16)


def _gelu(x: DeviceArray) -> DeviceArray:
    return 0.5 * x * (1 + ufuncs.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x)))


_ACTIVATIONS: dict[str, Callable[[DeviceArray], DeviceArray]] = {"relu": lambda x: ufuncs.maximum(x, 0), "gelu": _gelu}


class _Types(NamedTuple):
    result: DType
    sums: DType
    epilogue: DType


class Job(NamedTuple):
    """Checked arguments."""

    a: DeviceArray
    b: DeviceArray
    alpha: Any  # the product of the scales that are numbers
    scales: list[DeviceArray]
    bias: DeviceArray | None
    activation: str | None
    tf32: bool
    types: _Types
    result: Layout


@replayed
def matmul(
    a: Any,
    b: Any,
    *,
    scale_a: Any = None,
    scale_b: Any = None,
    bias: Any = None,
    activation: str | None = None,
    dtype: Any = None,
    tf32: bool = False,
    out: Any = None,
) -> DeviceArray:
    """Return ``activation(scale_a * (a @ b) * scale_b + bias)`` for matrices or stacks of them.

    Floats of 8 or 16 bits are summed in float32, and int8 in int32. By default the result of 16-bit operands has their
    dtype, and that of 8-bit ones is float32, or for int8 with nothing else to do, int32.

    A scale is a number, or has one for each row of ``a``, with shape ``(m, 1)``, or for each column of ``b``. The bias
    broadcasts to the result. The activation is "relu", or "gelu" in its tanh form. See ``gemm`` for ``tf32``.

    On a GPU, a 16-bit result may be rounded before a bias of its own dtype is added, as well as at the end, and tensor
    cores keep fewer bits than float32's in short runs of a float8 sum.
    """
    job = checked(a, b, scale_a, scale_b, bias, activation, dtype, tf32, out)
    out = checked_output(out, job.result)
    return deliver(compute(job, None), out)


def checked(
    a: Any, b: Any, scale_a: Any, scale_b: Any, bias: Any, activation: Any, dtype: Any, tf32: Any, out: Any
) -> Job:
    a, b, bias = as_operands(a, b, bias, out=out)
    (m, k), (inner, n) = matrix_shape(a, "a"), matrix_shape(b, "b")
    check_aligned(a, k, b, inner)
    as_choice(activation, "activation", (None, *_ACTIVATIONS))
    plain = scale_a is scale_b is bias is activation is None
    types = _types(a.dtype, b.dtype, plain, None if dtype is None else as_dtype(dtype))
    if activation is not None and kind(types.result) == "c":
        raise DTypeError(f"{activation} is for real numbers, and the result has dtype {types.result}")
    result = result_layout(types.result, (m, n), (a, 2), (b, 2))
    if bias is not None:
        _check_term(bias, "bias", result.shape, types.epilogue)

    alpha, scales = 1, []
    for name, scale, core in ("scale_a", scale_a, (m, 1)), ("scale_b", scale_b, (1, n)):
        if scale is None:
            continue
        if (host := host_data(scale)) is not None and not host.ndim:
            number = as_scalar(scale, name, a)
            check_holds(types.epilogue, COMPLEX64 if is_complex(number) else FLOAT32)
            alpha *= number
        else:
            scales.append(as_operands(a, scale)[1])
            _check_term(scales[-1], name, result.shape[:-2] + core, types.epilogue)
    alpha = converted(alpha, types.epilogue)
    return Job(a, b, alpha, scales, bias, activation, as_flag(tf32, "tf32"), types, result)


def _check_term(x: DeviceArray, name: str, shape: Shape, dtype: DType) -> None:
    check_holds(dtype, x.dtype)
    if x.ndim > len(shape) or any(n not in (1, wanted) for n, wanted in zip(x.shape[::-1], shape[::-1], strict=False)):
        raise ShapeError(f"{name} must broadcast to shape {shape}, and has shape {x.shape}")


@functools.lru_cache(CACHE_SIZE)
def _types(a: DType, b: DType, plain: bool, wanted: DType | None) -> _Types:
    if a == b == _INT8:
        result = wanted if wanted is not None else INT32 if plain else FLOAT32
        if kind(result) not in "fc" and not (plain and result in (INT32, INT64)):
            raise DTypeError(
                f"a product of int8 is a float, or with no scale, bias or activation an int32, not {result}"
            )
        return _Types(result, INT32, promoted((FLOAT32, result)) if kind(result) in "fc" else INT32)
    usual = a if a == b and a in _HALVES else promoted((a, b))
    result = usual if wanted is None else wanted
    check_holds(result, usual)
    sums = promoted((accumulator(usual), result))
    return _Types(result, sums, sums)


def compute(job: Job, choose: "Chooser | None") -> DeviceArray:
    a, b, alpha, scales, bias, activation, tf32, types, result = job
    wide = intern(result.engine, types.sums, result.shape)
    if not result.size or not a.shape[-1]:
        return _epilogue(full(wide, 0), job)
    if on_gpu(result.engine):
        from baracuda.blas import _lt

        for dtypes in _operand_dtypes(a.dtype, b.dtype, types.sums):
            left, right = (
                stacked(x if x.dtype == dtype else cast(unrepeated(x), dtype), result.shape[:-2])
                for x, dtype in zip((a, b), dtypes, strict=True)
            )
            if _fuses(job, left.dtype):
                factors = [cast(each, FLOAT32, copy=False) for each in scales]
                scale = functools.reduce(ufuncs.multiply, factors) if factors else None
                request = _lt.Request(result.dtype, activation, tf32)
                if (whole := _lt.multiply(left, right, alpha, scale, bias, request, choose)) is not None:
                    return whole
            product = _lt.multiply(left, right, 1, None, None, _lt.Request(types.sums, None, tf32), choose)
            if product is not None:
                return _epilogue(product, job)
    if types.sums == INT32:
        # Doubles hold these sums exactly, and have a fast product everywhere.
        exact = primitives.matmul(stacked(a, result.shape[:-2]), stacked(b, result.shape[:-2]), FLOAT64)
        return _epilogue(cast(cast(exact, INT64), INT32), job)
    a, b = (cast(unrepeated(x), types.sums, copy=False) for x in (a, b))
    return _epilogue(multiply(1, (a, False), (b, False), 0, None, wide, None, tf32), job)


def _operand_dtypes(a: DType, b: DType, sums: DType) -> Iterator[tuple[DType, DType]]:
    """Yield the dtypes in which cuBLASLt might read the operands, fastest first. Each holds them exactly."""
    if sums == INT32:
        yield a, b
        return
    if sums == FLOAT32:
        if (a, b) in _NATIVE_FLOAT8:
            yield a, b
        for half in _HALVES:
            if all(each in (half, _INT8) or (each in FLOAT8 and each != _E8M0) for each in (a, b)):
                yield half, half
    yield sums, sums


def _fuses(job: Job, operands: DType) -> bool:
    """Whether to ask the library for the epilogue too. It takes only some, and no scale or bias may be narrowed."""
    dtype, bias, is_float8 = job.result.dtype, job.bias, operands in FLOAT8
    if dtype not in ((FLOAT32, *_HALVES) if is_float8 else (operands, job.types.sums)) or operands == _INT8:
        return False
    if job.alpha == 0 or (job.scales and not (is_float8 and all(each.size == 1 for each in job.scales))):
        return False
    if bias is None and job.activation is None:
        return True
    # Its GELU has been seen to be 30 float32 roundings off.
    if job.types.sums != FLOAT32 or (job.activation == "gelu" and dtype == FLOAT32):
        return False
    if bias is None:
        return True
    is_row = bias.shape == job.result.shape[-1:]
    # Beside a float32 result of float8 operands, the library would read the row as bfloat16.
    fits = not (is_float8 and dtype == FLOAT32) if is_row else bias.shape == job.result.shape
    return fits and (bias.dtype == dtype or dtype == FLOAT32)


def _epilogue(x: DeviceArray, job: Job) -> DeviceArray:
    dtype = job.types.epilogue
    x = cast(x, dtype, copy=False)
    if job.alpha != 1:
        x = x * job.alpha
    for scale in job.scales:
        x = x * cast(scale, dtype, copy=False)
    if job.bias is not None:
        x = x + cast(job.bias, dtype, copy=False)
    if job.activation is not None:
        x = _ACTIVATIONS[job.activation](x)
    return x if x.dtype == job.result.dtype and x._layout.c_contiguous else copy(x, job.result)
