"""Checking the arguments that SciPy's functions share: axes, values for each axis, edge modes and ``output``."""

import functools
import operator
import warnings
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from baracuda._array.core import DeviceArray
from baracuda._array.elementwise import assign, blank, check_writable
from baracuda._array.operands import common_engine
from baracuda._compiler.layout import Shape, intern
from baracuda._optional import optional_module
from baracuda._routines.arguments import as_int, as_ints, never_scalar
from baracuda._routines.conversion import as_array, cast
from baracuda.dtypes import COMPLEX64, DType, as_dtype, kind
from baracuda.errors import ArgumentError, ArgumentTypeError, AxisError, DTypeError

# In the order of ``Mode`` in kernels/ndimage/edges.cuh.
MODES = ("reflect", "mirror", "wrap", "nearest", "constant")
_SPELLINGS = dict(zip(MODES, MODES, strict=True), **{"grid-mirror": "reflect"})
_SPELLINGS.update({"grid-wrap": "wrap", "grid-constant": "constant"})
_MOST_TAPS = (1 << 30) - 1


class UsageError(ArgumentError, RuntimeError):
    """An unusable argument, for which SciPy raises a RuntimeError."""


@functools.cache
def scipy_ndimage() -> Any:
    return optional_module("scipy.ndimage", "baracuda.ndimage on the CPU")


def as_real(input: Any) -> DeviceArray:
    x = as_array(input)
    if x.dtype.kind == "c":
        raise DTypeError(f"Complex type not supported: this function orders or tests values, and was given {x.dtype}")
    return x


def chosen_axes(axes: Any, ndim: int) -> Shape:
    if axes is None:
        return tuple(range(ndim))
    if not isinstance(axes, Iterable) and not np.isscalar(axes):
        raise ArgumentError(f"axes must be an integer, iterable of integers, or None, not {axes!r}")
    chosen = as_ints(tuple(axes) if isinstance(axes, Iterable) and not hasattr(axes, "ndim") else axes)
    if not all(-ndim <= axis < ndim for axis in chosen):
        raise AxisError(f"an axis is out of range for an array of {ndim} dimensions: axes are {chosen}")
    if len({axis % ndim for axis in chosen}) < len(chosen):
        raise ArgumentError(f"axes must be unique, and are {chosen}")
    return tuple([axis % ndim for axis in chosen])


def is_sequence(value: Any) -> bool:
    return not isinstance(value, str | int | float) and value is not None and np.iterable(value)


def per_axis(value: Any, count: int, name: str = "one") -> list[Any]:
    """Return a value for each of ``count`` axes, from one for all or a sequence."""
    if isinstance(value, DeviceArray):
        value = value.tolist()
    if not is_sequence(value):
        return [value] * count
    values = list(value)
    if len(values) != count:
        raise UsageError(
            f"a sequence argument must have length equal to input rank, or to the number of axes, which is {count}; "
            f"{name} has {len(values)} values"
        )
    return values


def spread(values: Sequence[Any], axes: Shape, ndim: int, rest: Any) -> tuple[Any, ...]:
    """Return a value for every axis, from those of ``axes``."""
    every = [rest] * ndim
    for axis, value in zip(axes, values, strict=True):
        every[axis] = value
    return tuple(every)


def as_mode(mode: Any) -> str:
    """Return one of ``MODES``. To a filter, the "grid-" modes are other names for those."""
    if is_sequence(mode):
        raise UsageError(f"A sequence of modes is not supported by a filter that is not separable; got {mode!r}")
    if not isinstance(mode, str) or mode not in _SPELLINGS:
        raise UsageError(f"boundary mode not supported: {mode!r} is not one of {', '.join(_SPELLINGS)}")
    return _SPELLINGS[mode]


def as_number(value: Any, name: str) -> float:
    if not isinstance(value, str | bytes | complex):
        try:
            return float(value)
        except (TypeError, ValueError, OverflowError):
            pass
    raise ArgumentTypeError(f"{name} must be a real number, not {value!r}")


def as_size(size: Any) -> int:
    """Return the length of a window."""
    size = as_int(size)
    if not 0 < size <= _MOST_TAPS:
        raise UsageError(f"incorrect filter size: it must be from 1 to {_MOST_TAPS:,}, and is {size}")
    return size


def lead_of(taps: int, origin: Any) -> int:
    """Return how many of a window's elements lie before the one that it is for."""
    lead = taps // 2 + as_int(origin)
    if not 0 <= lead < taps:
        raise ArgumentError(
            f"invalid origin: for a window of {taps} it must be from {-(taps // 2)} to {(taps - 1) // 2}, "
            f"and is {operator.index(origin)}"
        )
    return lead


class Output(NamedTuple):
    """What a caller asked for: a new array of some dtype, or that one of theirs be filled."""

    dtype: DType
    array: DeviceArray | None = None

    def deliver(self, result: DeviceArray) -> DeviceArray:
        """Cast a result that nothing else refers to, unless it is the caller's array itself."""
        if self.array is None:
            return never_scalar(result if result.dtype == self.dtype else cast(result, self.dtype, "C"))
        if result is not self.array:
            assign(self.array, result)
        return self.array

    def joined(self, real: DeviceArray, imaginary: DeviceArray) -> DeviceArray:
        """Deliver a complex result from its parts."""
        result = blank(intern(real._layout.engine, self.dtype, real.shape)) if self.array is None else self.array
        assign(result.real, real)
        assign(result.imag, imaginary)
        return result

    def copy_of(self, x: DeviceArray) -> DeviceArray:
        return self.deliver(cast(x, self.dtype, "C") if self.array is None else x)


def as_output(output: Any, x: DeviceArray, shape: Shape | None = None, complex_result: bool = False) -> Output:
    """Interpret ``output``, which is None, a dtype or an array. The result has the shape of ``x`` unless told."""
    if output is None:
        return Output(np.promote_types(x.dtype, COMPLEX64) if complex_result else x.dtype)
    if isinstance(output, DeviceArray | np.ndarray):
        check_writable(output)
        assert isinstance(output, DeviceArray)
        common_engine((x, output))
        if output.shape != (shape := x.shape if shape is None else shape):
            raise UsageError(f"output shape not correct: it is {output.shape}, and the result's is {shape}")
        found = Output(output.dtype, output)
    else:
        found = Output(as_dtype(output))
    if not complex_result or kind(found.dtype) == "c":
        return found
    if found.array is not None or isinstance(output, str):
        raise UsageError(f"output must have complex dtype, as the input or the weights do, and has {found.dtype}")
    warnings.warn("promoting specified output dtype to complex", stacklevel=4)
    return Output(np.promote_types(found.dtype, COMPLEX64))
