"""Any transform as calls of the procedures. The padding, casts, reordering and scaling around them are maps."""

import enum
import math
from collections.abc import Mapping, Sequence
from typing import Any

from baracuda._array import primitives
from baracuda._array.core import DeviceArray
from baracuda._array.elementwise import full
from baracuda._array.exchange import card_of, in_host_memory
from baracuda._array.tracing import traced
from baracuda._compiler.layout import Shape, dense_strides, intern
from baracuda._routines.arguments import axes_in_order, check_fits, relabel, with_length
from baracuda._routines.searching import where
from baracuda._routines.ufuncs import conjugate, minimum
from baracuda.dtypes import DType, kind
from baracuda.fft._calls import Call, complex_calls, order_of, real_call
from baracuda.fft._procedure import FFT, TO_REAL, prepare
from baracuda.fft._terms import COMPLEX, converted, counting, gathered, laid_out, parts, precision_of, resized, scaled

Passes = tuple[tuple[int, int], ...]  # the axis and length of each one-dimensional transform, in order
Lengths = Mapping[int, int]  # the same for passes over distinct axes, which commute

# From this size, the complex transform of real data is faster as a real one whose other half is then filled in.
_HALVE_FROM = 1 << 16


class Form(enum.IntEnum):  # an int hashes faster, in the key of every call
    COMPLEX = enum.auto()
    FROM_REAL = enum.auto()  # the first pass takes real data, and gives the non-negative frequencies
    TO_REAL = enum.auto()  # the last pass takes those, and gives real data


def result_shape(shape: Shape, form: Form, passes: Passes) -> Shape:
    lengths = list(shape)
    for number, (axis, n) in enumerate(passes):
        lengths[axis] = n // 2 + 1 if form is Form.FROM_REAL and not number else n
    return tuple(lengths)


@traced
def transform(a: DeviceArray, _: None, form: Form, passes: Passes, inverse: bool, scale: float) -> DeviceArray:
    """Return a new array of the transform times ``scale``, whose axes lie in memory as ``a``'s do.

    The exponent's sign is positive if ``inverse``, whatever the form.
    """
    precision = precision_of(a.dtype)
    dtype = COMPLEX[precision]
    if form is Form.TO_REAL:
        dtype = a.dtype if kind(a.dtype) == "f" and len(passes) == 1 else precision
    out = a._layout
    for done in range(len(passes)):  # NumPy lays out the result of each pass like its input
        shape = result_shape(a.shape, form, passes[: done + 1])
        out = intern(out.engine, dtype, shape, dense_strides(shape, axes_in_order(out, "K")))
    check_fits(out)
    if not a.size:
        return full(out, 0)

    x = a
    stages = _stages(passes)
    for lengths in stages:
        if form is Form.TO_REAL and lengths is stages[-1]:
            x = to_real(x, lengths, passes[-1][0], precision, scale, inverse)
            scale = 1.0
        elif form is Form.FROM_REAL and lengths is stages[0]:
            x = from_real(resized(x, lengths), list(lengths), passes[0][0], precision, inverse)
        elif (
            inverse and kind(x.dtype) == "c" and in_host_memory(out.engine) and scale == 1 / math.prod(lengths.values())
        ):
            x, scale = to_complex(resized(x, lengths), list(lengths), precision, inverse, averaged=True), 1.0
        else:
            x = to_complex(resized(x, lengths), list(lengths), precision, inverse)
    return laid_out(x if scale == 1 else scaled(converted(x, dtype), scale), out, a)


def _stages(passes: Passes) -> list[dict[int, int]]:
    stages: list[dict[int, int]] = [{}]
    for axis, n in passes:
        if axis in stages[-1]:
            stages.append({})
        stages[-1][axis] = n
    return stages


def to_complex(
    x: DeviceArray, axes: Sequence[int], precision: DType, inverse: bool, averaged: bool = False
) -> DeviceArray:
    """Transform along distinct axes. If each has length one, return ``x``. See ``FFT`` for ``averaged``."""
    order = order_of(x._layout)
    axes = [axis for axis in axes if axis in order]
    if axes and kind(x.dtype) != "c" and x.size >= _HALVE_FROM and (halved := order[-1]) in axes:
        call = real_call(order, axes, halved, x.shape, precision)
        if not inverse and not call.others(axes) and card_of(x._layout.engine) is not None:
            return _record(call, x, precision, x.shape, COMPLEX[precision], False)
        return _whole(from_real(x, axes, halved, precision, False), axes, halved, x.shape[halved], inverse)
    dtype = COMPLEX[precision]
    for call in complex_calls(order, axes, x.shape, dtype):
        x = _record(call, x, dtype, x.shape, dtype, inverse, *[True] * averaged)
    return x


def from_real(x: DeviceArray, axes: Sequence[int], halved: int, precision: DType, inverse: bool) -> DeviceArray:
    """As ``to_complex``, keeping the non-negative frequencies along ``halved``."""
    if x.shape[halved] > 1:
        call = real_call(order_of(x._layout), axes, halved, x.shape, precision)
        shape = with_length(x.shape, halved, x.shape[halved] // 2 + 1)
        x = _record(call, x, precision, shape, COMPLEX[precision], False)
        axes = call.others(axes)
        if inverse:
            x = conjugate(x)
    return to_complex(x, axes, precision, inverse)


def to_real(
    x: DeviceArray, lengths: Lengths, halved: int, precision: DType, scale: float, inverse: bool
) -> DeviceArray:
    n, axes = lengths[halved], list(lengths)
    x = resized(x, {**lengths, halved: n // 2 + 1})
    if n == 1:
        return parts(to_complex(x, axes, precision, inverse), precision)[0] * scale
    shape = with_length(x.shape, halved, n)
    call = real_call(order_of(x._layout), axes, halved, shape, precision)
    x = to_complex(x, call.others(axes), precision, inverse)
    return _record(call, x, COMPLEX[precision], shape, precision, scale, not inverse)


def _whole(half: DeviceArray, axes: Sequence[int], halved: int, n: int, conjugated: bool) -> DeviceArray:
    """Return the whole spectrum of real data, or its conjugate, from its half."""
    frequency = counting(half, halved, n)
    beyond = frequency > n // 2
    indices = {halved: minimum(frequency, n - frequency)}
    for axis in axes:
        if axis != halved:
            own = counting(half, axis, half.shape[axis])
            indices[axis] = where(beyond, where(own == 0, 0, half.shape[axis] - own), own)
    terms = gathered(half, indices)
    return where(~beyond if conjugated else beyond, conjugate(terms), terms)


def _record(call: Call, x: DeviceArray, source: DType, shape: Shape, target: DType, *settings: Any) -> DeviceArray:
    """Record a procedure that takes ``x`` as ``source``, and gives an array of this shape as ``target``."""
    engine = x._layout.engine
    packed, result = call.packed(engine, source, x.shape), call.packed(engine, target, shape)
    values, out = call.folded(engine, source, x.shape), call.folded(engine, target, shape)
    prepare(out, values)
    x = primitives.conformed(x, packed)
    procedure = FFT if kind(target) == "c" else TO_REAL
    return relabel(primitives.call(procedure, out, (x._view(values),), *settings), result)
