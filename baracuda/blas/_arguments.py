"""Checking what the routines share: dtypes, scalars, options, shapes and ``out``."""

import functools
from typing import Any

import numpy as np

from baracuda._array.core import DeviceArray
from baracuda._array.operands import PYTHON_SCALARS, common_engine
from baracuda._array.primitives import accumulator
from baracuda._compiler.layout import Layout, Shape, broadcast_shapes, intern
from baracuda._routines.arguments import CACHE_SIZE, as_choice, as_output, check_fits
from baracuda._routines.conversion import as_arrays, cast, check_numeric, where_it_is
from baracuda.dtypes import COMPLEX64, FLOAT64, DType, as_dtype, from_argument, kind, to_argument
from baracuda.errors import ArgumentError, DeviceError, DTypeError, ShapeError

# A number on the host, or an array with no axes, whose value is not known without a wait.
Scalar = Any

_ORDER_OF_KINDS = {"b": 0, "u": 0, "i": 1, "f": 2, "c": 3}
_TRANS = {"N": "N", "T": "T", "C": "C", "n": "N", "t": "T", "c": "C", 0: "N", 1: "T", 2: "C"}


def as_operands(*values: Any, out: Any = None) -> list[Any]:
    """Return the arguments as arrays on one device, which is that of ``out``. After the first, None stays None."""
    target = [out] if isinstance(out, DeviceArray) else []
    if all(type(each) is DeviceArray or each is None for each in values[1:]) and type(values[0]) is DeviceArray:
        common_engine((*values, *target))
        return list(values)
    arrays = iter(as_arrays(values[0], *[each for each in values[1:] if each is not None], *target))
    return [next(arrays), *[None if each is None else next(arrays) for each in values[1:]]]


def as_scalar(value: Any, name: str, beside: DeviceArray) -> Scalar:
    if type(value) in PYTHON_SCALARS:
        return value
    value = where_it_is(value)
    check_numeric(value.dtype)
    if value.ndim:
        raise ShapeError(f"{name} must be a number or an array with no axes, and has shape {value.shape}")
    common_engine((beside, value))
    return value if isinstance(value, DeviceArray) else value.item()


def on_host(*scalars: Scalar) -> bool:
    return not any(isinstance(each, DeviceArray) for each in scalars)


def is_number(scalar: Scalar, number: int) -> bool:
    """Whether a scalar is known, with no wait, to be this number."""
    return not isinstance(scalar, DeviceArray) and scalar == number


def is_complex(scalar: Scalar) -> bool:
    return kind(scalar.dtype) == "c" if isinstance(scalar, DeviceArray) else isinstance(scalar, complex)


def converted(scalar: Scalar, dtype: DType) -> Scalar:
    if isinstance(scalar, DeviceArray):
        return cast(scalar, dtype, copy=False)
    return from_argument(to_argument(scalar, dtype), dtype)


def working_dtype(arrays: tuple[DeviceArray | None, ...], *scalars: Scalar) -> DType:
    """Return the one of BLAS's four dtypes that holds these arrays. A scalar decides only whether it is complex."""
    return promoted(tuple([each.dtype for each in arrays if each is not None]), any(map(is_complex, scalars)))


@functools.lru_cache(CACHE_SIZE)
def promoted(dtypes: tuple[DType, ...], to_complex: bool = False) -> DType:
    dtype = as_dtype(np.result_type(*map(accumulator, dtypes)))
    dtype = dtype if kind(dtype) in "fc" else FLOAT64
    return as_dtype(np.result_type(dtype, COMPLEX64)) if to_complex else dtype


def check_real(scalar: Scalar, name: str) -> None:
    if is_complex(scalar):
        raise DTypeError(f"{name} must be real, and is complex")


def check_addend(beta: Scalar, addend: DeviceArray | None, name: str) -> None:
    if addend is None and not is_number(beta, 0):
        raise ArgumentError(
            f"beta scales {name}, which was not given. To update an array, pass it as {name} and as out"
        )


def as_trans(value: Any, dtype: DType, name: str = "trans") -> str:
    """Return "N", "T" or, only for a complex dtype, "C". SciPy's 0, 1 and 2 stand for them."""
    trans = _TRANS.get(value) if isinstance(value, str | int | np.integer) else None
    if trans is None:
        raise ArgumentError(f"{name} must be 'N', 'T' (transposed) or 'C' (conjugated and transposed), not {value!r}")
    return "T" if trans == "C" and kind(dtype) != "c" else trans


def is_right(side: Any) -> bool:
    return as_choice(side, "side", ("left", "right")) == "right"


def vector_length(x: DeviceArray, name: str, wanted: int | None = None) -> int:
    if x is None or not x.ndim:
        raise ShapeError(f"{name} must be a vector or a stack of them, and has no axes")
    if wanted is not None and x.shape[-1] != wanted:
        raise ShapeError(f"the vectors in {name} must have length {wanted}, and its shape is {x.shape}")
    return x.shape[-1]


def matrix_shape(a: DeviceArray, name: str, trans: str = "N") -> tuple[int, int]:
    """Return the rows and columns of each matrix, once ``trans`` is applied."""
    if a is None or a.ndim < 2:
        raise ShapeError(f"{name} must be a matrix or a stack of them, and has shape {np.shape(a)}")
    rows, columns = a.shape[-2:]
    return (rows, columns) if trans == "N" else (columns, rows)


def square_size(a: DeviceArray, name: str) -> int:
    rows, columns = matrix_shape(a, name)
    if rows != columns:
        raise ShapeError(f"the matrices in {name} must be square, and its shape is {a.shape}")
    return rows


def check_aligned(a: DeviceArray, a_length: int, b: DeviceArray, b_length: int) -> None:
    if a_length != b_length:
        raise ShapeError(
            f"shapes {a.shape} and {b.shape} are not aligned: the axes to be summed over have lengths {a_length} and "
            f"{b_length}"
        )


def result_layout(
    dtype: DType, core: Shape, *operands: tuple[DeviceArray, int], addend: DeviceArray | None = None
) -> Layout:
    """Return the C-ordered layout of a result. Each operand comes with the number of its axes that are not a batch."""
    batches = [array.shape[:-rank] for array, rank in operands]
    if addend is not None:
        if addend.shape[-len(core) :] != core:
            raise ShapeError(f"the array to be added has shape {addend.shape}, and must end in {core}")
        batches.append(addend.shape[: -len(core)])
    batch = broadcast_shapes(batches) if any(batches) else ()
    return check_fits(intern(operands[0][0]._layout.engine, dtype, batch + core))


def checked_output(out: Any, result: Layout) -> DeviceArray | None:
    """Return ``out`` once it is known that a result can be written to it, so that a failed call changes nothing."""
    if out is None:
        return None
    out = as_output(out)
    if out.shape != result.shape:
        raise ShapeError(f"the output has shape {out.shape}, but the result has shape {result.shape}")
    check_holds(out.dtype, result.dtype)
    if out._layout.engine is not result.engine:
        raise DeviceError(f"the operands are on {result.engine.name}, and the output is on {out.device}")
    return out


def check_holds(target: DType, source: DType) -> None:
    """As NumPy's rule "same_kind", which does not know that bfloat16 and float8 are floats."""
    if _ORDER_OF_KINDS[kind(target)] < _ORDER_OF_KINDS[kind(source)]:
        raise DTypeError(f"a value of dtype {source} cannot be stored as {target}")
