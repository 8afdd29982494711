"""The supported dtypes, and the facts about each that the rest of the package needs.

As ``bc.dtypes``, it also stands for ``numpy.dtypes``, and has that module's classes.
"""

import struct
from collections.abc import Callable
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np
from numpy.dtypes import *  # noqa: F403

from baracuda.errors import DTypeError, translate

__all__ = np.dtypes.__all__

DType = np.dtype[Any]

BOOL = np.dtype(np.bool_)
UINT8 = np.dtype(np.uint8)
INT32 = np.dtype(np.int32)
UINT32 = np.dtype(np.uint32)
INT64 = np.dtype(np.int64)
UINT64 = np.dtype(np.uint64)
FLOAT16 = np.dtype(np.float16)
BFLOAT16 = np.dtype(ml_dtypes.bfloat16)
FLOAT32 = np.dtype(np.float32)
FLOAT64 = np.dtype(np.float64)
COMPLEX64 = np.dtype(np.complex64)
COMPLEX128 = np.dtype(np.complex128)
# In the order of their DLPack codes.
FLOAT8 = tuple(
    np.dtype(getattr(ml_dtypes, f"float8_{name}"))
    for name in ("e3m4", "e4m3", "e4m3b11fnuz", "e4m3fn", "e4m3fnuz", "e5m2", "e5m2fnuz", "e8m0fnu")
)


class Facts(NamedTuple):
    dtype: DType
    kind: str  # NumPy's letter, except that bfloat16 and float8 are "f"
    c_name: str  # in namespace bc of kernels/prelude.h, or of kernels/float8.h
    code: str  # how the struct module packs a scalar; "s" codes take the value's bytes


FACTS: dict[DType, Facts] = {
    facts.dtype: facts
    for facts in (
        Facts(BOOL, "b", "bool", "?"),
        Facts(np.dtype(np.int8), "i", "i8", "b"),
        Facts(np.dtype(np.int16), "i", "i16", "h"),
        Facts(INT32, "i", "i32", "i"),
        Facts(INT64, "i", "i64", "q"),
        Facts(UINT8, "u", "u8", "B"),
        Facts(np.dtype(np.uint16), "u", "u16", "H"),
        Facts(UINT32, "u", "u32", "I"),
        Facts(UINT64, "u", "u64", "Q"),
        Facts(FLOAT16, "f", "f16", "2s"),
        Facts(BFLOAT16, "f", "bf16", "2s"),
        Facts(FLOAT32, "f", "f32", "f"),
        Facts(FLOAT64, "f", "f64", "d"),
        Facts(COMPLEX64, "c", "c64", "8s"),
        Facts(COMPLEX128, "c", "c128", "16s"),
        *(Facts(dtype, "f", dtype.name, "1s") for dtype in FLOAT8),
    )
}


def as_dtype(spelling: Any) -> DType:
    """Return the supported, native-endian dtype that ``spelling`` names."""
    try:
        dtype = np.dtype(spelling)
    except (TypeError, ValueError) as error:
        raise translate(error) from None
    facts = FACTS.get(dtype if dtype.isnative else dtype.newbyteorder("="))
    if facts is None:
        raise DTypeError(
            f"dtype {dtype} is not supported: arrays hold bool, integers, float8, float16, bfloat16, float32, "
            "float64, complex64 or complex128. Convert the data, or keep it in NumPy"
        )
    return facts.dtype


def kind(dtype: DType) -> str:
    """Return one of "b", "i", "u", "f" and "c"."""
    return FACTS[dtype].kind


def _converters(facts: Facts) -> dict[type, Callable[[Any], Any]]:
    """Return, by type, what converts a number exactly as NumPy does, or else raises. NumPy takes ten times as long."""
    own, reals = facts.dtype.type, (bool, int, float, np.float32, np.float64)
    packer = struct.Struct("=" + facts.code)
    pack, unpack = packer.pack, packer.unpack
    if facts.kind == "c":
        pack = struct.Struct("=ff" if facts.dtype == COMPLEX64 else "=dd").pack
        return dict.fromkeys((*reals, complex, own), lambda value: pack(value.real, value.imag))
    if facts.code[-1] == "s":
        return {own: own.tobytes}
    if facts.dtype == FLOAT64:
        return dict.fromkeys((*reals, np.int32, np.int64), float)
    return dict.fromkeys(reals if facts.kind == "f" else (bool, int, own), lambda value: unpack(pack(value))[0])


_CONVERTERS = {(each, dtype): how for dtype, facts in FACTS.items() for each, how in _converters(facts).items()}


def to_argument(value: Any, dtype: DType) -> Any:
    """Convert a number to ``dtype`` as NumPy would, in the form that the dtype's ``code`` packs."""
    if (convert := _CONVERTERS.get((type(value), dtype))) is not None:
        try:
            return convert(value)
        except (OverflowError, struct.error):
            pass  # NumPy says whether that is infinity or an error
    try:
        with np.errstate(all="ignore"):
            converted = np.asarray(value, dtype)
    except (OverflowError, TypeError, ValueError) as error:
        raise translate(error) from None
    return converted.tobytes() if FACTS[dtype].code[-1] == "s" else converted.item()


def from_argument(argument: Any, dtype: DType) -> np.generic:
    """Undo ``to_argument``."""
    return np.frombuffer(argument, dtype)[0] if type(argument) is bytes else dtype.type(argument)
