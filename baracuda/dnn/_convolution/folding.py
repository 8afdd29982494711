"""Convolutions of few channels, such as a network's first, with the kernel's last axis folded into the channels.

Tensor cores take channels eight at a time, so cuDNN would pad three to eight, and spend most of its time on zeros.
"""

import math

from baracuda._array import primitives
from baracuda._array.core import DeviceArray
from baracuda._array.elementwise import copy, full
from baracuda._compiler.layout import intern
from baracuda._routines.searching import where
from baracuda.dnn._convolution.cuda import moved
from baracuda.dnn._convolution.geometry import Geometry, strides_of
from baracuda.dtypes import DType

_WIDTH = 32  # the channels after folding; with 24, ResNet's first layer is a quarter slower on an H100
_FEWEST_TAPS = 6  # with 3, the copy costs more than it saves
_FEWEST_OUTPUTS = 1 << 22  # with fewer, the extra launches cost more than is gained


def folded_geometry(geometry: Geometry, dtype: DType) -> Geometry | None:
    """Return the geometry in which each window's row is one position's channels, if that is likely to be faster."""
    (batch, channels, *lengths, _), (filters, _, *kernel, taps), y, stride, dilation, before = geometry
    if dtype.itemsize > 2 or geometry.groups > 1 or dilation[-1] > 1 or math.prod(y) < _FEWEST_OUTPUTS:
        return None
    if taps < max(_FEWEST_TAPS, stride[-1]) or not channels * taps <= _WIDTH <= filters:
        return None
    x, w = (batch, _WIDTH, *lengths, y[-1]), (filters, _WIDTH, *kernel, 1)
    return Geometry(x, w, y, (*stride[:-1], 1), dilation, (*before[:-1], 0))


def fold_input(x: DeviceArray, geometry: Geometry, folded: Geometry) -> DeviceArray:
    """With channels last, a window's row is a run of memory. Zeros replace what follows it, which may not be finite."""
    engine, channels, step = x._layout.engine, geometry.x[1], geometry.stride[-1]
    shape = (*x.shape[:-1], (folded.x[-1] - 1) * step + math.ceil(_WIDTH / channels))
    strides = strides_of(shape, True)
    padded = moved(x, intern(engine, x.dtype, shape, strides), (*[0] * (x.ndim - 3), geometry.before[-1]))
    rows = padded._view(padded._layout.restride(folded.x, (*strides[:-1], step * channels)))
    wanted = primitives.positions(engine, (_WIDTH, *[1] * (x.ndim - 2))) < channels * geometry.w[-1]
    return copy(where(wanted, rows, 0), intern(engine, x.dtype, folded.x, strides_of(folded.x, True)))


def fold_weight(w: DeviceArray, folded: Geometry) -> DeviceArray:
    result = full(intern(w._layout.engine, w.dtype, folded.w, strides_of(folded.w, True)), 0)
    unfolded_weight(result, w.shape)[...] = w
    return result


def unfolded_weight(w: DeviceArray, shape: tuple[int, ...]) -> DeviceArray:
    """Return a view, with its own shape, of a weight that is folded."""
    filters, channels, *kernel, _ = w._layout.strides
    return w._view(w._layout.restride(shape, (filters, channels, *kernel, channels * shape[1])))
