"""Any transform as calls of the one procedure. The padding, casts, reordering and scaling around them are maps."""

import enum
import itertools
import math
from collections.abc import Mapping, Sequence

from baracuda._array import primitives
from baracuda._array.core import DeviceArray
from baracuda._array.elementwise import apply, copy, full
from baracuda._array.tracing import traced
from baracuda._compiler.layout import Layout, Shape, dense_strides, intern
from baracuda._ops.table import OPS
from baracuda._routines.arguments import axes_in_order, check_fits, relabel, with_length
from baracuda._routines.manipulation import flip, narrow, transpose
from baracuda._routines.searching import where
from baracuda._routines.ufuncs import conjugate, minimum
from baracuda.dtypes import COMPLEX64, COMPLEX128, FLOAT32, FLOAT64, DType, kind
from baracuda.fft._procedure import FFT, MAX_RANK

Passes = tuple[tuple[int, int], ...]  # the axis and length of each one-dimensional transform, in order
Lengths = Mapping[int, int]  # the same for passes over distinct axes, which commute

# From this size, the complex transform of real data is faster as a real one whose other half is then filled in.
_HALVE_FROM = 1 << 16
_COMPLEX: dict[DType, DType] = {FLOAT32: COMPLEX64, FLOAT64: COMPLEX128}


class Form(enum.Enum):
    COMPLEX = enum.auto()
    FROM_REAL = enum.auto()  # the first pass takes real data, and gives the non-negative frequencies
    TO_REAL = enum.auto()  # the last pass takes those, and gives real data


def precision_of(dtype: DType) -> DType:
    """Return the real dtype in which data is transformed."""
    return FLOAT32 if dtype == COMPLEX64 or (kind(dtype) == "f" and dtype != FLOAT64) else FLOAT64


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
    dtype = _COMPLEX[precision]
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
            x = _to_real(x, lengths, passes[-1][0], precision, scale, inverse)
            scale = 1.0
        elif form is Form.FROM_REAL and lengths is stages[0]:
            x = _from_real(_resized(x, lengths), list(lengths), passes[0][0], precision, inverse)
        else:
            x = _complex(_resized(x, lengths), list(lengths), precision, inverse)
    if scale != 1:
        x = _joined(*(part * scale for part in _parts(x, precision)))
    fresh = x is not a and x._base is None
    return relabel(x, out) if fresh and x.dtype == dtype and x._layout.same_elements(out) else copy(x, out)


def _stages(passes: Passes) -> list[dict[int, int]]:
    stages: list[dict[int, int]] = [{}]
    for axis, n in passes:
        if axis in stages[-1]:
            stages.append({})
        stages[-1][axis] = n
    return stages


def _complex(x: DeviceArray, axes: Sequence[int], precision: DType, inverse: bool) -> DeviceArray:
    """Transform along distinct axes. If each has length one, return ``x``."""
    axes = [axis for axis in axes if x.shape[axis] > 1]
    if axes and kind(x.dtype) != "c" and x.size >= _HALVE_FROM and (halved := _order(x)[-1]) in axes:
        return _whole(_from_real(x, axes, halved, precision, False), axes, halved, x.shape[halved], inverse)
    dtype = _COMPLEX[precision]
    while axes:
        order, group = _next_call(x, axes)
        x = _call(x, dtype, order, group, x.shape, dtype, inverse)
        axes = [axis for axis in axes if axis not in group]
    return x


def _from_real(x: DeviceArray, axes: Sequence[int], halved: int, precision: DType, inverse: bool) -> DeviceArray:
    if x.shape[halved] > 1:
        order, group = _next_call(x, axes, halved)
        shape = with_length(x.shape, halved, x.shape[halved] // 2 + 1)
        x = _call(x, precision, order, group, shape, _COMPLEX[precision], False)
        axes = [axis for axis in axes if axis not in group]
        if inverse:
            x = conjugate(x)
    return _complex(x, axes, precision, inverse)


def _to_real(
    x: DeviceArray, lengths: Lengths, halved: int, precision: DType, scale: float, inverse: bool
) -> DeviceArray:
    n = lengths[halved]
    x = _resized(x, {**lengths, halved: n // 2 + 1})
    order, group = _next_call(x, list(lengths), halved) if n > 1 else ([], [])
    x = _complex(x, [axis for axis in lengths if axis not in group], precision, inverse)
    real, imag = _parts(x, precision)
    # The spectrum takes a pass to be made Hermitian. Scaling it then saves a pass over the result.
    real, imag = real * scale, imag * (scale if inverse else -scale)
    if n == 1:
        return real
    spectrum = hermitian(real, imag, group[:-1], halved, n)
    return _call(spectrum, spectrum.dtype, order, group, with_length(x.shape, halved, n), precision, True)


def hermitian(real: DeviceArray, imag: DeviceArray, others: Sequence[int], halved: int, n: int) -> DeviceArray:
    """Return the nearest half spectrum that real data could have, which is all that NumPy's inverse looks at.

    Only the terms of frequency zero and ``n / 2`` along ``halved`` have their mirror images in the same half.
    """
    frequency = _counting(real, halved, real.shape[halved])
    for edge in (0,) if n % 2 else (0, n // 2):
        at_edge = frequency == edge
        if others:
            even, odd = (narrow(part, halved, edge, edge + 1) * 0.5 for part in (real, imag))
            real = where(at_edge, even + _mirrored(even, others), real)
            imag = where(at_edge, odd - _mirrored(odd, others), imag)
        else:
            imag = where(at_edge, 0.0, imag)
    return _joined(real, imag)


def _mirrored(x: DeviceArray, axes: Sequence[int]) -> DeviceArray:
    """Return the terms of the negated frequencies."""
    return primitives.roll(flip(x, axes), tuple([int(axis in axes) for axis in range(x.ndim)]))


def _whole(half: DeviceArray, axes: Sequence[int], halved: int, n: int, conjugated: bool) -> DeviceArray:
    """Return the whole spectrum of real data, or its conjugate, from its half."""
    frequency = _counting(half, halved, n)
    beyond = frequency > n // 2
    indices = {halved: minimum(frequency, n - frequency)}
    for axis in axes:
        if axis != halved:
            own = _counting(half, axis, half.shape[axis])
            indices[axis] = where(beyond, where(own == 0, 0, half.shape[axis] - own), own)
    terms = _gathered(half, indices)
    return where(~beyond if conjugated else beyond, conjugate(terms), terms)


def _parts(x: DeviceArray, precision: DType) -> tuple[DeviceArray, DeviceArray]:
    """Return the real and imaginary parts. Scaled as a complex number, an infinite part would spoil the other."""
    if x.dtype != _COMPLEX[precision]:
        x = apply(OPS["copy"], (x,), None, _COMPLEX[precision], "unsafe")
    return apply(OPS["real"], (x,)), apply(OPS["imag"], (x,))


def _joined(real: DeviceArray, imag: DeviceArray) -> DeviceArray:
    return apply(OPS["make_complex"], (real, imag))


def _resized(x: DeviceArray, lengths: Lengths) -> DeviceArray:
    """Cut the end off each axis that is too long, and pad each that is too short with zeros."""
    for axis, n in lengths.items():
        if n < x.shape[axis]:
            x = narrow(x, axis, 0, n)
    places = {axis: _counting(x, axis, n) for axis, n in lengths.items() if n > x.shape[axis]}
    if not places:
        return x
    check_fits(intern(x._layout.engine, x.dtype, tuple([lengths.get(axis, n) for axis, n in enumerate(x.shape)])))
    padded = _gathered(x, {axis: minimum(place, x.shape[axis] - 1) for axis, place in places.items()})
    for axis, place in places.items():
        padded = where(place < x.shape[axis], padded, x.dtype.type(0))
    return padded


def _counting(x: DeviceArray, axis: int, n: int) -> DeviceArray:
    """Return 0 to ``n - 1`` along one axis, to broadcast against ``x``."""
    return primitives.positions(x._layout.engine, with_length((1,) * x.ndim, axis, n))


def _gathered(x: DeviceArray, indices: Mapping[int, DeviceArray]) -> DeviceArray:
    """Return ``x`` read at these indices along some axes, with its axes in the same order in memory."""
    layout, order = x._layout, axes_in_order(x._layout, "K")
    shape = tuple([indices[axis].shape[axis] if axis in indices else n for axis, n in enumerate(x.shape)])
    source = layout.restride(
        (*[shape[axis] for axis in order], *[x.shape[axis] for axis in indices]),
        (*[0 if axis in indices else layout.strides[axis] for axis in order], *[layout.strides[a] for a in indices]),
    )
    result = primitives.gather(x._view(source), [transpose(index, order) for index in indices.values()])
    return relabel(result, layout.restride(shape, dense_strides(shape, order)))


def _order(x: DeviceArray) -> list[int]:
    """Return the axes longer than one, from slowest to fastest."""
    return [axis for axis in axes_in_order(x._layout, "K") if x.shape[axis] > 1]


def _next_call(x: DeviceArray, axes: Sequence[int], halved: int | None = None) -> tuple[list[int], list[int]]:
    """Return the order in memory for the next call, ``x``'s own if that will do, and the axes that it takes."""
    order = _order(x)
    if halved is None and order[-1] not in axes and order[0] in axes:
        return order, list(itertools.takewhile(axes.__contains__, order[:MAX_RANK]))
    if order[-1] not in (axes if halved is None else (halved,)):
        order.sort(key=lambda axis: (axis in axes, axis == halved))
    return order, list(itertools.takewhile(axes.__contains__, order[::-1][:MAX_RANK]))[::-1]


def _call(
    x: DeviceArray, source: DType, order: list[int], group: list[int], shape: Shape, target: DType, inverse: bool
) -> DeviceArray:
    """Record the procedure on ``x`` as ``source`` and in ``order``, over the axes ``group``, which are at one end."""
    engine = x._layout.engine
    start = order.index(group[0])
    everything = [axis for axis in range(x.ndim) if axis not in order] + order

    def layouts(dtype: DType, lengths: Shape) -> tuple[Layout, Layout]:
        outer, inner = (math.prod(lengths[a] for a in part) for part in (order[:start], order[start + len(group) :]))
        folded = intern(engine, dtype, (outer, *[lengths[axis] for axis in group], inner))
        return check_fits(intern(engine, dtype, lengths, dense_strides(lengths, everything))), folded

    packed, values = layouts(source, x.shape)
    result, out = layouts(target, shape)
    if x.dtype != source or not x._layout.same_elements(packed):
        x = copy(x, packed)
    return relabel(primitives.call(FFT, out, (x._view(values),), inverse), result)
