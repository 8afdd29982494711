"""The small operands of a filter, weights and footprints, and the recording of the filter itself."""

import functools
import weakref
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from baracuda._array import primitives
from baracuda._array.core import DeviceArray
from baracuda._array.elementwise import copy
from baracuda._array.operands import common_engine, overlaps, runs_kernels, stamp
from baracuda._array.transfer import upload
from baracuda._backends.procedures import Procedure
from baracuda._compiler.layout import Layout, Shape, intern
from baracuda._engine.buffer import Buffer
from baracuda._engine.engine import Engine
from baracuda._routines.arguments import check_fits
from baracuda._routines.conversion import on_host
from baracuda.dtypes import BOOL, FLOAT32, FLOAT64, INT32, DType, kind
from baracuda.ndimage._arguments import Output, scipy_ndimage

EPSILON = float(np.finfo(np.float64).eps)  # SciPy takes weights that differ by no more to be equal
_KEPT_BYTES = 1 << 16
_MOST_INTEGER_WEIGHT = 1 << 14  # in all, so that a sum of 16-bit elements fits an int32
_fetched: weakref.WeakKeyDictionary[Buffer, tuple[Any, np.ndarray]] = weakref.WeakKeyDictionary()
_Result = TypeVar("_Result")


class Table(NamedTuple):
    """A small host array that can key a cache."""

    dtype: DType
    shape: Shape
    data: bytes

    @classmethod
    def of(cls, array: np.ndarray) -> "Table":
        return cls(array.dtype, array.shape, array.tobytes())

    @property
    def array(self) -> np.ndarray:
        return np.frombuffer(self.data, self.dtype).reshape(self.shape)


Weights = Table | DeviceArray


def cached_if_small(function: Callable[[Table], _Result]) -> Callable[[Table], _Result]:
    """A cache keeps its keys alive, and a table may be as large as an image."""
    cached = functools.lru_cache(256)(function)
    return lambda table: (cached if len(table.data) <= _KEPT_BYTES else function)(table)


def as_weights(weights: np.ndarray | DeviceArray) -> Weights:
    return weights if isinstance(weights, DeviceArray) else Table.of(np.asarray(weights, FLOAT64))


def as_footprint(value: Any, x: DeviceArray | None = None) -> np.ndarray:
    """Return which elements are not zero. An array on a device is waited for, unless it has come before unchanged."""
    if type(value) is np.ndarray and value.dtype == BOOL:
        return value
    if not isinstance(value, DeviceArray):
        return np.asarray(on_host(value) != 0)
    common_engine((x, value))
    state, known = stamp(value), _fetched.get(value._buffer)
    if known is not None and known[0] == state:
        return known[1]
    footprint = np.asarray(on_host(value) != 0)
    remember(value, footprint)
    return footprint


def remember(array: DeviceArray, footprint: np.ndarray) -> DeviceArray:
    """Note what ``as_footprint`` gives for an array, for as long as that is unchanged."""
    if (state := stamp(array)) and array.size <= _KEPT_BYTES:
        _fetched[array._buffer] = state, footprint
    return array


def dense(array: DeviceArray, dtype: DType | None = None) -> DeviceArray:
    """Return the array, or a copy, that is C-contiguous and has this dtype."""
    layout = array._layout
    if layout.c_contiguous and (dtype is None or dtype == layout.dtype):
        return array
    return copy(array, check_fits(intern(layout.engine, dtype or layout.dtype, layout.shape)))


def on_device(weights: Weights, dtype: DType, engine: Engine) -> DeviceArray:
    if isinstance(weights, DeviceArray):
        return dense(weights, dtype)
    # What is uploaded during a capture belongs to the graph.
    keeps = engine.capture is None and len(weights.data) <= _KEPT_BYTES
    return (_uploaded if keeps else _uploaded.__wrapped__)(weights, dtype, engine)


def step_through(layout: Layout) -> int | None:
    """Return 1 for elements that lie in C order, and -1 for those in its reverse, as a convolution's weights do."""
    if layout.c_contiguous:
        return 1
    return -1 if layout.restride(layout.shape, tuple([-each for each in layout.strides])).c_contiguous else None


def weights_on_device(weights: Weights, dtype: DType, engine: Engine) -> DeviceArray:
    """As ``on_device``, but with no copy of weights that a kernel can convert and step through itself."""
    if isinstance(weights, DeviceArray) and runs_kernels(weights) and step_through(weights._layout):
        return weights
    return on_device(weights, dtype, engine)


@functools.lru_cache(256)
def _uploaded(table: Table, dtype: DType, engine: Engine) -> DeviceArray:
    return upload(table.array.astype(dtype), engine)


@cached_if_small
def _are_small_integers(table: Table) -> bool:
    values = table.array
    return bool((values == np.rint(values)).all() and np.abs(values).sum() < _MOST_INTEGER_WEIGHT)


def _is_short(dtype: DType) -> bool:
    return dtype.itemsize <= 2 and kind(dtype) != "f"


def sum_dtype(read: Sequence[DType], weights: Sequence[Weights | int], cval: float, rounded: bool) -> DType:
    """Return the type in which to sum. An integer among ``weights`` stands for so many ones.

    SciPy sums in float64. Small integers give the same results in int32, which every GPU is fast at.
    """
    if rounded:
        return FLOAT32 if all(each.itemsize <= 2 or each == FLOAT32 for each in read) else FLOAT64
    if not (all(map(_is_short, read)) and abs(cval) < 1 << 16 and cval.is_integer()):
        return FLOAT64
    for each in weights:
        if isinstance(each, DeviceArray):
            return FLOAT64
        if not (each < _MOST_INTEGER_WEIGHT if isinstance(each, int) else _are_small_integers(each)):
            return FLOAT64
    return INT32


def held_as(cval: float, dtype: DType) -> float:
    """Return what C's cast makes of a number."""
    if dtype == BOOL:
        return float(held_as(cval, np.dtype(np.uint8)) != 0)
    with np.errstate(all="ignore"):
        return float(np.array(cval).astype(dtype))


def record_filter(
    procedure: Procedure, output: Output, x: DeviceArray, tables: Sequence[DeviceArray], cval: float, *settings: Any
) -> DeviceArray:
    """Record a procedure that fills a C-contiguous array of the shape of ``x``: the caller's own, if that suits."""
    if runs_kernels(x):
        x = dense(x)
    else:
        scipy_ndimage()
    operands, scalars, target = (x, *tables), (np.float64(cval),), output.array
    if target is not None and target._layout.c_contiguous and not any(overlaps(target, each) for each in operands):
        primitives.call_into(procedure, target, operands, *settings, scalars=scalars)
        return target
    layout = check_fits(intern(x._layout.engine, output.dtype, x.shape))
    return output.deliver(primitives.call(procedure, layout, operands, *settings, scalars=scalars))
