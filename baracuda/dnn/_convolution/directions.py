"""One direction of a convolution on any device, between arguments that have been checked."""

from typing import Any

from baracuda._array import primitives
from baracuda._array.core import DeviceArray
from baracuda._array.elementwise import copy, full
from baracuda._array.primitives import accumulator
from baracuda._backends.cpu.backend import CpuBackend
from baracuda._backends.procedures import Procedure
from baracuda._compiler.layout import Layout, Shape, intern
from baracuda._routines.arguments import check_fits
from baracuda.dnn._arguments import widen
from baracuda.dnn._convolution import cpu, cuda, folding, taps
from baracuda.dnn._convolution.geometry import Geometry, strides_of
from baracuda.dnn._cudnn.execution import has_cudnn
from baracuda.dnn._options import get_options
from baracuda.dtypes import DType

_ON_CPU = Procedure("convolution", cpu.convolve, NotImplemented)


def convolve(
    direction: str, a: DeviceArray, b: DeviceArray, geometry: Geometry, channels_last: bool, tf32: bool
) -> DeviceArray:
    """Return the result in the operands' dtype or a wider one. It has the order asked for, where that is free."""
    engine, dtype, shape = a._layout.engine, a.dtype, geometry.result(direction)
    if not (a.size and b.size and all(shape)):
        return full(dense(engine, dtype, shape, channels_last), 0)
    if has_cudnn(engine):
        if direction != "input" and (folded := folding.folded_geometry(geometry, dtype)) is not None:
            return convolve_folded(direction, a, b, geometry, folded)
        method = cuda.method(engine, direction, geometry, dtype, channels_last, tf32, get_options())
        if method is not None:
            return method.run(a, b, direction, geometry.x)
    wide = dense(engine, accumulator(dtype), shape, channels_last)
    if not isinstance(engine.backend, CpuBackend):
        return taps.convolve(wide, a, b, direction, geometry)
    return primitives.call(_ON_CPU, wide, (widen(a), widen(b)), direction, geometry)


def convolve_folded(
    direction: str, x: DeviceArray, b: DeviceArray, geometry: Geometry, folded: Geometry
) -> DeviceArray:
    x = folding.fold_input(x, geometry, folded)
    if direction == "forward":
        return convolve(direction, x, folding.fold_weight(b, folded), folded, True, False)
    return copy(folding.unfolded_weight(convolve(direction, x, b, folded, True, False), geometry.w))


def dense(engine: Any, dtype: DType, shape: Shape, channels_last: bool) -> Layout:
    return check_fits(intern(engine, dtype, shape, strides_of(shape, channels_last)))
