"""Convolution on cuDNN: bringing a problem to a form for which it has an engine."""

import functools
from collections.abc import Iterator
from typing import Any, NamedTuple

from baracuda._array.core import DeviceArray
from baracuda._array.elementwise import assign, full
from baracuda._compiler.layout import Shape, intern
from baracuda.bindings.cudnn import NumericalNote
from baracuda.dnn._convolution.geometry import DIRECTIONS, Geometry, strides_of
from baracuda.dnn._cudnn.execution import Executable, forbidden_notes
from baracuda.dnn._cudnn.operations import OperationGraph
from baracuda.dnn._options import Options
from baracuda.dtypes import FLOAT32, FLOAT64, DType
from baracuda.errors import CudnnError, OutOfMemoryError

_PLANS_KEPT = 1024
# These transform whole tiles, which spreads a NaN or a large value's rounding error to outputs that are not its own.
TRANSFORMS = frozenset((NumericalNote.FFT, NumericalNote.WINOGRAD))


class Method(NamedTuple):
    """An executable, and the geometry that it has in place of the one that was asked for."""

    executable: Executable
    geometry: Geometry
    x_start: (
        Shape | None
    )  # where x starts in the one that cuDNN sees, which has more or fewer elements; None if it is x

    def run(self, a: DeviceArray, b: DeviceArray, direction: str, x_shape: Shape) -> DeviceArray:
        """The result may have any strides."""
        lifted = len(x_shape) < len(self.geometry.x)
        if lifted:
            a, b, x_shape = _lifted(a), _lifted(b), _with_height(x_shape)
        if self.x_start is not None and direction != "input":
            a = _moved(a, self.executable.inputs[0], self.x_start)
        (result,) = self.executable((a, b))
        if self.x_start is not None and direction == "input":
            like = result._layout
            layout = intern(like.engine, like.dtype, x_shape, strides_of(x_shape, like.strides[1] == 1))
            result = _moved(result, layout, tuple(-each for each in self.x_start))
        return result[:, :, 0] if lifted else result


@functools.lru_cache(_PLANS_KEPT)
def method(
    engine: Any, direction: str, geometry: Geometry, dtype: DType, channels_last: bool, tf32: bool, options: Options
) -> Method | None:
    """Return the most direct way in which cuDNN can do this on the device, if it has any."""
    forbidden = forbidden_notes(options, dtype == FLOAT32 and not tf32) | TRANSFORMS
    for form, start in _forms(with_two_axes(geometry)):
        for last in channels_last, not channels_last:
            try:
                graph = convolution_graph(direction, form, dtype, last)
                return Method(Executable(engine, graph, forbidden, options.autotune), form, start)
            except CudnnError:
                continue
            except OutOfMemoryError:
                if start is None:
                    raise
    return None


def _forms(geometry: Geometry) -> Iterator[tuple[Geometry, Shape | None]]:
    """Yield the geometry, unless ``x`` has more windows than ``y``, and then the same with ``x`` padded or cut."""
    if all(least + stride > 0 for least, stride in zip(geometry.after, geometry.stride, strict=True)):
        yield geometry, None
    lengths = map(sum, zip(geometry.before, geometry.x[2:], geometry.after, strict=True))
    padded = geometry._replace(x=(*geometry.x[:2], *lengths), before=(0,) * len(geometry.before))
    if padded != geometry:
        yield padded, geometry.before


def padding_after(geometry: Geometry) -> Shape:
    """Return padding that gives ``y`` its shape. Most engines need it to equal that before, so it does where it can."""
    axes = zip(geometry.before, geometry.after, geometry.stride, strict=True)
    return tuple(before if least <= before < least + stride else max(least, 0) for before, least, stride in axes)


def convolution_graph(direction: str, geometry: Geometry, dtype: DType, channels_last: bool) -> OperationGraph:
    graph = OperationGraph(FLOAT64 if dtype == FLOAT64 else FLOAT32)
    x, w, y = (
        graph.tensor("output" if name == direction else "input", dtype, shape, strides_of(shape, channels_last))
        for name, shape in zip(DIRECTIONS, geometry, strict=False)
    )
    graph.convolution(direction, x, w, y, geometry.stride, geometry.dilation, geometry.before, padding_after(geometry))
    return graph


def with_two_axes(geometry: Geometry) -> Geometry:
    """cuDNN has two or three spatial axes, so give a height of 1 to a geometry that has only one."""
    x, w, y, stride, dilation, before = geometry
    if len(stride) > 1:
        return geometry
    return Geometry(_with_height(x), _with_height(w), _with_height(y), (1, *stride), (1, *dilation), (0, *before))


def _with_height(shape: Shape, height: int = 1) -> Shape:
    return (*shape[:2], height, *shape[2:])


def _lifted(array: DeviceArray) -> DeviceArray:
    layout = array._layout
    return array._view(layout.restride(_with_height(layout.shape), _with_height(layout.strides, 0)))


def _moved(source: DeviceArray, layout: Any, start: Shape) -> DeviceArray:
    """Return zeros with this layout, and over them what fits of ``source``, whose spatial axes begin at ``start``."""
    target = full(layout, 0)
    spans = [
        (max(at, 0), max(min(at + length, room), at, 0), at)
        for at, length, room in zip(start, source.shape[2:], layout.shape[2:], strict=True)
    ]
    into = target[(..., *[slice(first, end) for first, end, _ in spans])]
    assign(into, source[(..., *[slice(first - at, end - at) for first, end, at in spans])])
    return target
