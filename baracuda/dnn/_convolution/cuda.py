"""Convolution on cuDNN: bringing a problem to a form for which it has an engine."""

import functools
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

from baracuda._array.core import DeviceArray
from baracuda._array.elementwise import assign, full
from baracuda._compiler.layout import Layout, Shape, intern
from baracuda.bindings.cudnn import NanPropagation, NumericalNote, PointwiseMode, Status
from baracuda.dnn._convolution.geometry import DIRECTIONS, Geometry, strides_of
from baracuda.dnn._cudnn.execution import Executable, forbidden_notes
from baracuda.dnn._cudnn.operations import OperationGraph, Tensor
from baracuda.dnn._options import Options
from baracuda.dtypes import FLOAT32, FLOAT64, DType
from baracuda.errors import CudnnError, OutOfMemoryError

_PLANS_KEPT = 1024
# These transform whole tiles, which spreads a NaN or a large value's rounding error to outputs that are not its own.
TRANSFORMS = frozenset((NumericalNote.FFT, NumericalNote.WINOGRAD))
_COMPILED_FROM = 1 << 22  # multiplications; with fewer, a kernel that is made for the shapes saves only microseconds
_TENSOR_CORE_CHANNELS = 8
_MOST_PLACES = (1 << 31) - (1 << 24)  # which leaves room for the tiles that overhang


class Method(NamedTuple):
    """An executable, and the geometry that it has in place of the one that was asked for."""

    executable: Executable
    geometry: Geometry
    x_start: Shape | None  # where x starts in the padded or cut one that cuDNN sees; None if it sees x itself

    def run(self, a: DeviceArray, b: DeviceArray, direction: str, x_shape: Shape, *bias: DeviceArray) -> DeviceArray:
        """The result may have any strides."""
        lifted = len(x_shape) < len(self.geometry.x)
        if lifted:
            a, b, x_shape = _lifted(a), _lifted(b), _with_height(x_shape)
        if self.x_start is not None and direction != "input":
            a = moved(a, self.executable.inputs[0], self.x_start)
        (result,) = self.executable((a, b, *[each.reshape(self.executable.inputs[2].shape) for each in bias]))
        if self.x_start is not None and direction == "input":
            like = result._layout
            layout = intern(like.engine, like.dtype, x_shape, strides_of(x_shape, like.strides[1] == 1))
            result = moved(result, layout, tuple(-each for each in self.x_start))
        return result[:, :, 0] if lifted else result


@functools.lru_cache(_PLANS_KEPT)
def method(
    engine: Any, direction: str, geometry: Geometry, dtype: DType, channels_last: bool, tf32: bool, options: Options
) -> Method | None:
    """Return the most direct way in which cuDNN can do this on the device, if it has any."""
    forbidden = forbidden_notes(options, dtype == FLOAT32 and not tf32) | TRANSFORMS
    compiles = math.prod(geometry.y + geometry.w[1:]) >= _COMPILED_FROM
    for form, start in _forms(with_two_axes(geometry)):
        for last in channels_last, not channels_last:
            try:
                graph = convolution_graph(direction, form, dtype, last)
                return Method(Executable(engine, graph, forbidden, options.autotune, compiles), form, start)
            except CudnnError:
                continue
            except OutOfMemoryError:
                if start is None:
                    raise
    return None


@functools.lru_cache(_PLANS_KEPT)
def fused_method(
    engine: Any, geometry: Geometry, dtype: DType, relu: bool, tf32: bool, options: Options
) -> Method | None:
    """Return a way to go forward with channels last that adds a bias, and may apply ReLU, in no more time.

    Only cuDNN's ready-made kernels for tensor cores do that. Its others are slower than a pass of our own.
    """
    on_tensor_cores = dtype.itemsize == 2 or (dtype == FLOAT32 and tf32)
    whole_tiles = geometry.groups == 1 and not any(n % _TENSOR_CORE_CHANNELS for n in geometry.w[:2])
    if not (on_tensor_cores and whole_tiles and pads_evenly(geometry) and is_countable(geometry)):
        return None
    geometry = with_two_axes(geometry)
    graph = OperationGraph()
    x, w = (_tensor(graph, "input", dtype, shape) for shape in geometry[:2])
    bias = _tensor(graph, "input", dtype, (1, geometry.y[1], *[1] * len(geometry.stride)))
    product, result = _tensor(graph, "virtual", FLOAT32, geometry.y), _tensor(graph, "output", dtype, geometry.y)
    add_convolution(graph, "forward", geometry, x, w, product)
    total = _tensor(graph, "virtual", FLOAT32, geometry.y) if relu else result
    graph.pointwise(total, PointwiseMode.ADD, product, bias)
    if relu:
        graph.pointwise(result, PointwiseMode.RELU_FWD, total, nan_propagation=NanPropagation.PROPAGATE_NAN)
    try:
        executable = Executable(engine, graph, forbidden_notes(options) | TRANSFORMS, options.autotune, False)
    except CudnnError:
        return None
    return Method(executable, geometry, None) if NumericalNote.TENSOR_CORE in executable.plan.notes else None


def _forms(geometry: Geometry) -> Iterator[tuple[Geometry, Shape | None]]:
    """Yield the geometry, if cuDNN may be given it, and then the same with ``x`` padded or cut beforehand."""
    if pads_evenly(geometry):
        yield geometry, None
    lengths = map(sum, zip(geometry.before, geometry.x[2:], geometry.after, strict=True))
    padded = geometry._replace(x=(*geometry.x[:2], *lengths), before=(0,) * len(geometry.before))
    if padded != geometry:
        yield padded, geometry.before


def pads_evenly(geometry: Geometry) -> bool:
    """Whether equal padding on both sides gives ``y`` its shape.

    cuDNN 9.19 accepts unequal padding, but some of its engines then give a wrong gradient of the weight.
    """
    axes = zip(geometry.before, geometry.after, geometry.stride, strict=True)
    return all(least <= before < least + stride for before, least, stride in axes)


def is_countable(geometry: Geometry) -> bool:
    """cuDNN takes arrays of any size, but accepts lengths that its kernels then count in 32 bits."""
    padded = map(sum, zip(geometry.before, geometry.x[2:], geometry.before, strict=True))
    return max(*geometry.x[:2], geometry.y[1], math.prod(padded), math.prod(geometry.y[2:])) <= _MOST_PLACES


def convolution_graph(direction: str, geometry: Geometry, dtype: DType, channels_last: bool) -> OperationGraph:
    graph = OperationGraph(FLOAT64 if dtype == FLOAT64 else FLOAT32)
    tensors = [
        _tensor(graph, "output" if name == direction else "input", dtype, shape, channels_last)
        for name, shape in zip(DIRECTIONS, geometry, strict=False)
    ]
    add_convolution(graph, direction, geometry, *tensors)
    return graph


def add_convolution(graph: OperationGraph, direction: str, geometry: Geometry, *tensors: Tensor) -> None:
    """The tensors are x, w and y."""
    if not pads_evenly(geometry):
        raise CudnnError("cuDNN is not reliable with more padding on one side than on the other", Status.NOT_SUPPORTED)
    if not is_countable(geometry):
        raise CudnnError("cuDNN faults on a batch or a channel with 2**31 places", Status.NOT_SUPPORTED)
    x, w, y = tensors
    graph.convolution(direction, x, w, y, geometry.stride, geometry.dilation, geometry.before)


def _tensor(graph: OperationGraph, role: str, dtype: DType, shape: Shape, channels_last: bool = True) -> Tensor:
    return graph.tensor(role, dtype, shape, strides_of(shape, channels_last))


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


def moved(source: DeviceArray, layout: Layout, start: Shape) -> DeviceArray:
    """Return zeros with this layout, and over them what fits of ``source``, whose spatial axes begin at ``start``."""
    target = full(layout, 0)
    spans = [
        (max(at, 0), max(min(at + length, room), at, 0), at)
        for at, length, room in zip(start, source.shape[2:], layout.shape[2:], strict=True)
    ]
    into = target[(..., *[slice(first, end) for first, end, _ in spans])]
    assign(into, source[(..., *[slice(first - at, end - at) for first, end, at in spans])])
    return target
