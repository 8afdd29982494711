"""Questions about dtypes. NumPy answers them, once arrays are replaced by their dtypes."""

from typing import Any

import numpy as np
from numpy import (
    False_,
    ScalarType,
    True_,
    bytes_,
    character,
    clongdouble,
    datetime64,
    exceptions,
    flexible,
    little_endian,
    longdouble,
    mintypecode,
    object_,
    sctypeDict,
    str_,
    timedelta64,
    typecodes,
    typing,
    void,
)

from baracuda._array.core import DeviceArray
from baracuda.dtypes import DType
from baracuda.errors import translate, translated

__all__ = ["can_cast", "common_type", "isdtype", "min_scalar_type", "result_type"]
# Arrays cannot hold most of these types, but programs name them in their checks.
__all__ += [
    "False_",
    "ScalarType",
    "True_",
    "bytes_",
    "character",
    "clongdouble",
    "datetime64",
    "exceptions",
    "flexible",
    "little_endian",
    "longdouble",
    "mintypecode",
    "object_",
    "sctypeDict",
    "str_",
    "timedelta64",
    "typecodes",
    "typing",
    "void",
]


def _described(value: Any) -> Any:
    return value.dtype if isinstance(value, DeviceArray) else value


def result_type(*arrays_and_dtypes: Any) -> DType:
    """Return the dtype that NumPy's promotion rules give. Python scalars are weakly typed."""
    try:
        return np.result_type(*map(_described, arrays_and_dtypes))
    except (TypeError, ValueError) as error:
        raise translate(error) from None


def can_cast(from_: Any, to: Any, casting: Any = "safe") -> bool:
    """Return whether the rule ``casting`` allows a cast from an array or dtype to another dtype."""
    with translated():
        return np.can_cast(_described(from_), to, casting)


def isdtype(dtype: Any, kind: Any) -> bool:
    """Return whether a dtype is another, or is of a kind such as "integral" or "real floating", or any of a tuple."""
    kinds = kind if isinstance(kind, tuple) else (kind,)
    if not _unknown_to_numpy(dtype):
        kinds = tuple(each for each in kinds if not _unknown_to_numpy(each))
    elif any(not isinstance(each, str) and np.dtype(dtype) == each for each in kinds):
        return True
    else:
        dtype, kinds = np.float32, tuple(each for each in kinds if isinstance(each, str))
    with translated():
        return np.isdtype(dtype, kinds)


def _unknown_to_numpy(dtype: Any) -> bool:
    """Whether this is bfloat16 or a float8, as a dtype or a scalar type."""
    scalar_type = dtype.type if isinstance(dtype, np.dtype) else dtype
    return isinstance(scalar_type, type) and scalar_type.__module__ == "ml_dtypes"


def common_type(*arrays: Any) -> type:
    """Return the inexact scalar type that all of the arrays cast to. Integers count as float64."""
    with translated():
        return np.common_type(*(np.empty(0, each.dtype) if isinstance(each, DeviceArray) else each for each in arrays))


def min_scalar_type(a: Any, /) -> DType:
    """Return the smallest dtype that holds a scalar, which it waits for; or an array's own."""
    if isinstance(a, DeviceArray):
        return a.dtype if a.ndim else np.min_scalar_type(a.get())
    return np.min_scalar_type(a)
