"""Arithmetic and logic, an element at a time, on images and signals of any shape."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from baracuda._array import primitives
from baracuda._array.core import DeviceArray
from baracuda._backends.procedures import Procedure
from baracuda._backends.protocol import Task
from baracuda._compiler.layout import Layout, intern
from baracuda._routines.arguments import as_int, check_fits, relabel
from baracuda._routines.conversion import as_array, as_arrays
from baracuda._routines.searching import where
from baracuda.bindings import npp
from baracuda.dtypes import UINT8, DType
from baracuda.errors import ArgumentError, DTypeError, RangeError, ShapeError, translated
from baracuda.image._layout import check_dtype, saturate_on_host
from baracuda.image.npp._calls import CODES, caller, dense_and_aligned, dtypes, require

_MAX_SCALE = 16
# NPP does these in float32, and below these scale factors it misrounds some 16-bit results.
_LEAST_SCALE = {"divide": -7, "sqrt": -3}
# NPP's kernels count bytes in 32 bits, so long arrays go in pieces. Its image functions see a piece as rows.
_PIECE = 1 << 26
_ROW = 1 << 13


class _Operation(NamedTuple):
    stem: str  # NPP's name
    twin: Callable[..., np.ndarray]
    signals: str  # the types that go to its signal functions
    images: str = ""  # and to its image functions
    exact: bool = False  # whether the twin works in the dtype itself, and not in float64


def _absdiff(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.abs(a - b)


# NPP has most operations twice, and in NPP 13.0 the two differ. Each dtype goes to one that is right: for example, the
# signal functions give 0 for 255 * 255 in uint8, and round quotients in three ways. Neither is right for products,
# quotients or magnitudes of int32.
_OPERATIONS = {
    "add": _Operation("Add", np.add, "8u 16u 16s 32s 32f 64f"),
    "subtract": _Operation("Sub", np.subtract, "8u 16u 16s 32s 32f 64f"),
    "multiply": _Operation("Mul", np.multiply, "32f 64f", "8u 16u 16s"),
    "divide": _Operation("Div", np.divide, "32f 64f", "8u 16u 16s"),
    "absdiff": _Operation("AbsDiff", _absdiff, "", "8u 16u 32f"),
    "absolute": _Operation("Abs", np.abs, "16s 32f 64f"),
    "sqrt": _Operation("Sqrt", np.sqrt, "8u 16u 16s 32f 64f"),
    "bitwise_and": _Operation("And", np.bitwise_and, "8u 16u 32u", "32s", True),
    "bitwise_or": _Operation("Or", np.bitwise_or, "8u 16u 32u", "32s", True),
    "bitwise_xor": _Operation("Xor", np.bitwise_xor, "8u 16u 32u", "32s", True),
    "bitwise_not": _Operation("Not", np.invert, "8u 16u 32u", "", True),
    "left_shift": _Operation("LShift", np.left_shift, "8u 16u 16s 32u 32s", "", True),
    "right_shift": _Operation("RShift", np.right_shift, "8u 16u 16s 32u 32s", "", True),
}


def add(a: Any, b: Any, scale_factor: int = 0) -> DeviceArray:
    """Return ``(a + b) / 2**scale_factor``, rounded to nearest (ties to even) and saturated if the dtype is an integer.

    The arrays have one dtype, and broadcast. Either may be a number, or a list of one for each channel, that the dtype
    holds. Only integers take a ``scale_factor``, from -16 to 16.
    """
    return _binary("add", a, b, scale_factor)


def subtract(a: Any, b: Any, scale_factor: int = 0) -> DeviceArray:
    """As ``add``, for ``a - b``."""
    return _binary("subtract", a, b, scale_factor)


def multiply(a: Any, b: Any, scale_factor: int = 0) -> DeviceArray:
    """As ``add``, for ``a * b``."""
    return _binary("multiply", a, b, scale_factor)


def divide(a: Any, b: Any, scale_factor: int = 0) -> DeviceArray:
    """As ``add``, for ``a / b``. An integer divided by zero saturates, and 0 / 0 is 0.

    For 16-bit integers, ``scale_factor`` is at least -7.
    """
    return _binary("divide", a, b, scale_factor)


def absdiff(a: Any, b: Any) -> DeviceArray:
    """Return ``|a - b|``, which does not wrap round."""
    return _binary("absdiff", a, b)


def absolute(a: Any) -> DeviceArray:
    """Return ``|a|``, saturated."""
    return _record("absolute", [as_array(a)])


def square(a: Any, scale_factor: int = 0) -> DeviceArray:
    """As ``add``, for ``a * a``."""
    return _record("multiply", [as_array(a)] * 2, scale_factor)


def sqrt(a: Any, scale_factor: int = 0) -> DeviceArray:
    """As ``add``, for the square root. That of a negative integer is 0.

    For 16-bit integers, ``scale_factor`` is at least -3.
    """
    return _record("sqrt", [as_array(a)], scale_factor)


def bitwise_and(a: Any, b: Any) -> DeviceArray:
    """Return ``a & b``."""
    return _binary("bitwise_and", a, b)


def bitwise_or(a: Any, b: Any) -> DeviceArray:
    """Return ``a | b``."""
    return _binary("bitwise_or", a, b)


def bitwise_xor(a: Any, b: Any) -> DeviceArray:
    """Return ``a ^ b``."""
    return _binary("bitwise_xor", a, b)


def bitwise_not(a: Any) -> DeviceArray:
    """Return ``~a``."""
    return _record("bitwise_not", [as_array(a)])


def left_shift(a: Any, bits: int) -> DeviceArray:
    """Return ``a << bits``, which drops the bits that leave, and does not saturate."""
    return _shift("left_shift", as_array(a), as_int(bits))


def right_shift(a: Any, bits: int) -> DeviceArray:
    """Return ``a >> bits``, which rounds down."""
    return _shift("right_shift", as_array(a), as_int(bits))


def _check(name: str, dtype: DType) -> None:
    operation = _OPERATIONS[name]
    check_dtype(dtype, dtypes(f"{operation.signals} {operation.images}"), f"the dtype for NPP's {name}")


def _shift(name: str, a: DeviceArray, bits: int) -> DeviceArray:
    _check(name, a.dtype)
    if not 0 <= bits < 8 * a.itemsize:
        raise ArgumentError(f"bits must be from 0 to {8 * a.itemsize - 1} for {a.dtype}, not {bits}")
    return _record(name, [a], 0, a.dtype.type(bits))


def _is_constant(value: Any) -> bool:
    items = value if isinstance(value, list | tuple) else (value,)
    return all(isinstance(each, int | float | np.integer | np.floating) for each in items)


def _constant(value: Any, dtype: DType) -> np.ndarray:
    given = np.asarray(value)
    if dtype.kind != "f":
        limits = np.iinfo(dtype)
        if given.dtype.kind == "f" and (given != np.rint(given)).any():
            raise DTypeError(f"{dtype} cannot hold {value!r}. For a fraction, give a whole number and a scale_factor")
        if (given < limits.min).any() or (given > limits.max).any():
            raise RangeError(f"{value!r} is out of bounds for {dtype}")
    with translated(), np.errstate(over="ignore"):
        return given.astype(dtype)


def _binary(name: str, a: Any, b: Any, scale: int = 0) -> DeviceArray:
    if _is_constant(b):
        a = as_array(a)
        _check(name, a.dtype)
        b = _constant(b, a.dtype)
        # NPP refuses to divide by a constant zero, and its AbsDiffC orders its arguments like nothing else.
        if not b.ndim and name != "absdiff" and (b or name != "divide") and _symbol(name, a.dtype, True):
            return _record(name, [a], scale, b[()])
    elif _is_constant(a):
        b = as_array(b)
        _check(name, b.dtype)
        a = _constant(a, b.dtype)
    a, b = as_arrays(a, b)
    if a.dtype != b.dtype:
        raise DTypeError(
            f"NPP's {name} takes arrays of one dtype, not {a.dtype} and {b.dtype}. Convert one with astype"
        )
    return _record(name, [a, b], scale)


def _record(name: str, arrays: list[DeviceArray], scale: Any = 0, *constant: Any) -> DeviceArray:
    first, scale = arrays[0], as_int(scale)
    engine, dtype = first._layout.engine, first.dtype
    _check(name, dtype)
    if scale and dtype.kind == "f":
        raise ArgumentError(f"only integers take a scale_factor, not {dtype}")
    least = _LEAST_SCALE.get(name, -_MAX_SCALE) if dtype.itemsize == 2 else -_MAX_SCALE
    if not least <= scale <= _MAX_SCALE:
        raise ArgumentError(f"scale_factor must be from {least} to {_MAX_SCALE} for {name} of {dtype}, not {scale}")
    shape = first.shape
    if shape != arrays[-1].shape:
        try:
            shape = np.broadcast_shapes(shape, arrays[-1].shape)
        except ValueError:
            raise ShapeError(f"shapes {shape} and {arrays[-1].shape} do not broadcast together") from None
    require(engine, _symbol(name, dtype, bool(constant)))
    out = check_fits(intern(engine, dtype, shape))
    if name == "divide" and dtype == UINT8 and not constant:  # in that dtype alone, NPP's 0 / 0 is not 0
        arrays = [first, where(first == 0, 1, arrays[1])]
    dense = [dense_and_aligned(each, out) for each in arrays]
    return relabel(primitives.call(_ARITHMETIC, out, dense, name, scale, bool(constant), scalars=constant), out)


@functools.cache
def _symbol(name: str, dtype: DType, constant: bool) -> str:
    """Return the name of NPP's function, or nothing if it has none."""
    operation, code = _OPERATIONS[name], CODES[dtype]
    stem = operation.stem + "C" * constant
    if code in operation.signals.split():
        candidates = f"npps{stem}_{code}_Sfs_Ctx", f"npps{stem}_{code}_Ctx"
    else:
        candidates = f"nppi{stem}_{code}_C1RSfs_Ctx", f"nppi{stem}_{code}_C1R_Ctx"
    return next((each for each in candidates if each in npp.PROTOTYPES), "")


def _on_host(out: np.ndarray, *arguments: Any) -> None:
    *operands, name, scale, _ = arguments
    operation = _OPERATIONS[name]
    with np.errstate(all="ignore"):
        if operation.exact or out.dtype.kind == "f":
            out[...] = operation.twin(*operands)
        else:  # float64 holds every result that does not saturate
            exact = operation.twin(*[np.asarray(each, np.float64) for each in operands])
            out[...] = saturate_on_host(np.ldexp(exact, -scale), out.dtype)


def _on_cuda(gpu: Any, out: Layout, *arguments: Any) -> Task:
    name, scale, constant = arguments[-3:]
    symbol, size = _symbol(name, out.dtype, constant), out.dtype.itemsize
    call, as_image = caller(gpu, symbol), symbol.startswith("nppi")
    factor = [scale] * ("Sfs" in symbol)
    steps = [_ROW * size] * as_image
    pieces: list[tuple[int, Any]] = []  # where each starts, and its extent
    done = 0
    while left := min(out.size - done, _PIECE):
        width = min(left, _ROW) if as_image else left
        pieces.append((done * size, npp.Size(width, left // width) if as_image else left))
        done += left - left % width

    def run(result: int, *operands: Any) -> None:
        # NPP subtracts its first array from its second, and divides likewise.
        inputs, values = (operands[:1], [operands[1].item()]) if constant else (operands[-2::-1], [])
        for start, extent in pieces:
            sources = [each for address in inputs for each in (address + start, *steps)]
            call(*sources, *values, result + start, *steps, extent, *factor)

    return Task(run, 0, len(pieces))


_ARITHMETIC = Procedure("npp_arithmetic", _on_host, _on_cuda)
