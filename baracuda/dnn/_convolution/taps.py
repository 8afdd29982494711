"""Convolution in array code, with a matrix product for each tap: for a GPU on which cuDNN has no engine for it."""

from baracuda._array import primitives
from baracuda._array.core import DeviceArray
from baracuda._array.elementwise import full
from baracuda._compiler.layout import Layout
from baracuda.dnn._convolution.geometry import Geometry


def convolve(layout: Layout, a: DeviceArray, b: DeviceArray, direction: str, geometry: Geometry) -> DeviceArray:
    """Return the result with this layout, in whose dtype it is also summed."""
    out = full(layout, 0)
    x, w, y = {"forward": (a, b, out), "input": (out, a, b), "weight": (a, out, b)}[direction]
    groups, rank = geometry.groups, len(geometry.stride)
    # Splitting an axis never copies. x and y become (group, channel, N, ...), and w (group, filter, channel, ...).
    order = (1, 2, 0, *range(3, rank + 3))
    x, y = (each.reshape(len(each), groups, -1, *each.shape[2:]).transpose(order) for each in (x, y))
    w = w.reshape(groups, -1, *w.shape[1:])
    for tap, in_y, in_x in geometry.taps():
        inputs, filters, outputs = x[(..., *in_x)], w[(..., *tap)], y[(..., *in_y)]
        if direction == "forward":
            target, left, right = outputs, filters, _matrices(inputs)
        elif direction == "input":
            target, left, right = inputs, filters.mT, _matrices(outputs)
        else:
            target, left, right = filters, _matrices(outputs), _matrices(inputs).mT
        target += primitives.matmul(left, right, layout.dtype).reshape(target.shape)
    return out


def _matrices(part: DeviceArray) -> DeviceArray:
    return part.reshape(*part.shape[:2], -1)
