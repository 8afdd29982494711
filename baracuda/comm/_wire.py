"""Reductions in any dtype, in terms of those that NCCL computes as NumPy does. The conversions fuse like any others."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from baracuda._array.core import DeviceArray
from baracuda._routines.searching import where
from baracuda.dtypes import FLOAT32, FLOAT64, INT32, UINT8, DType, kind
from baracuda.errors import ArgumentError

Convert = Callable[[DeviceArray], DeviceArray]

_OPS = {"sum": "sum", "prod": "prod", "min": "min", "max": "max", "mean": "mean", "avg": "mean"}


class Wire(NamedTuple):
    """How values travel. With no ``op`` they are only moved, and ``decode`` gets every rank's along a first axis."""

    op: str | None
    dtype: DType  # as which the bytes are taken
    encode: Convert | None = None
    decode: Convert | None = None


def as_op(op: Any) -> str:
    if not isinstance(op, str) or op.lower() not in _OPS:
        raise ArgumentError(f"op must be 'sum', 'prod', 'min', 'max' or 'mean', not {op!r}")
    return _OPS[op.lower()]


def result_dtype(op: str, dtype: DType) -> DType:
    return FLOAT64 if op == "mean" and kind(dtype) in "biu" else dtype


@functools.lru_cache(1024)
def wire_for(op: str, dtype: DType, size: int) -> Wire:
    letter, result = kind(dtype), result_dtype(op, dtype)
    if letter == "c":
        if op not in ("sum", "mean"):
            return Wire(None, UINT8, None, lambda stack: getattr(stack, op)(axis=0))
        return Wire("sum", np.finfo(dtype).dtype, None, (lambda total: total / size) if op == "mean" else None)
    # Narrow floats are combined in float32 and rounded once, as in ``sum``.
    wide = FLOAT32 if letter == "f" and dtype.itemsize < 4 else result
    if op == "mean":
        return Wire("sum", wide, _caster(dtype, wide), lambda total: (total / size).astype(result, copy=False))
    if letter == "b":
        return Wire("max" if op in ("sum", "max") else "min", UINT8)
    if letter == "f" and op in ("min", "max"):
        return _by_keys(op, dtype, wide)
    if letter != "f" and dtype.itemsize == 2:
        wide = INT32  # whose low bits wrap as those of 16 do
    return Wire(op, wide, _caster(dtype, wide), _caster(wide, dtype))


def _caster(source: DType, target: DType) -> Convert | None:
    return None if source == target else lambda x: x.astype(target, order="C")


def _by_keys(op: str, dtype: DType, wide: DType) -> Wire:
    """NCCL's minimum and maximum drop NaN. So compare integers in the floats' order, with NaN as the winning one."""
    keys = np.dtype(f"i{wide.itemsize}")
    limits = np.iinfo(keys)

    def flip_negatives(bits: DeviceArray) -> DeviceArray:
        return bits ^ ((bits >> (limits.bits - 1)) & limits.max)

    def encode(x: DeviceArray) -> DeviceArray:
        x = x.astype(wide, copy=False)
        return where(x != x, limits.max if op == "max" else limits.min, flip_negatives(x.view(keys)))

    return Wire(op, keys, encode, lambda best: flip_negatives(best).view(wide).astype(dtype, copy=False))
