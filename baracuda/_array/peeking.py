"""Downloading a few elements of an array, without storing the rest of it if it is pending."""

import numpy as np

from baracuda._array.core import READ_ONLY, DeviceArray
from baracuda._array.elementwise import copy
from baracuda._compiler.layout import Layout, intern
from baracuda._compiler.site import Kind
from baracuda._engine.buffer import Buffer
from baracuda._engine.recipes import Recipe
from baracuda._rounding import ceil_div

# A smaller array costs less to store than a kernel for some of its elements does to compile.
_LEAVE_FROM = 1 << 22


def corners_of(layout: Layout, edge: int, long: list[bool]) -> Layout:
    """Return a view of the first and last ``edge`` items along each long axis, which becomes two axes."""
    shape: list[int] = []
    strides: list[int] = []
    for n, stride, is_long in zip(layout.shape, layout.strides, long, strict=True):
        if n > 1:  # the others would only bring it nearer to the limit on axes
            shape += (2, edge) if is_long else (n,)
            strides += ((n - edge) * stride, stride) if is_long else (stride,)
    return layout.restride(tuple(shape), tuple(strides))


def peek(array: DeviceArray, parts: list[tuple[Layout, int]]) -> list[np.ndarray]:
    """Return some small views of the array on the host. Each part is a layout, and a byte offset into the buffer."""
    buffer, engine = array._buffer, array._layout.engine
    if not array.size or buffer.layout.size < _LEAVE_FROM or not _may_stay_pending(buffer):
        copies = [_gathered(array, layout, offset) for layout, offset in parts]
        return [each.get() for each in copies]

    from baracuda._backends.cpu.backend import COMPILE_FROM

    with engine.lock:
        source = _stand_in(array)
        # On the CPU a short loop is NumPy's, which would need all of the array in memory. So this one repeats itself.
        repeated = [layout.broadcast((ceil_div(COMPILE_FROM, layout.size), *layout.shape)) for layout, _ in parts]
        copies = [_gathered(source, layout, offset) for layout, (_, offset) in zip(repeated, parts, strict=True)]
        del source
    return [each[0, ...].get() for each in copies]


def _may_stay_pending(buffer: Buffer) -> bool:
    writers = [site for site, out, *_ in buffer.layout.engine.tape[:] if out is buffer]
    return buffer.block is None and all(site.fresh and site.kind in (Kind.MAP, Kind.REDUCE) for site in writers)


def _gathered(array: DeviceArray, layout: Layout, offset: int) -> DeviceArray:
    view = array._view(layout, offset, READ_ONLY)
    if layout.c_contiguous and array._buffer.block is not None:
        return view
    return copy(view, intern(layout.engine, layout.dtype, layout.shape))


def _stand_in(array: DeviceArray) -> DeviceArray:
    """Return an array whose buffer has the same elements. Unlike other uses, looking must not lead to storing."""
    buffer, engine = array._buffer, array._layout.engine
    if type(buffer.note) is not Recipe or any(entry[1] is buffer for entry in engine.tape[:]):
        return array
    twin = DeviceArray._over(buffer.layout)
    *earlier, (site, _, *operands) = engine.recipes.entries(buffer)
    # At the front, like any recipe that is needed again: what is on the tape may overwrite its inputs.
    engine.tape[:0] = [*earlier, (site, twin._buffer, *operands)]
    return twin
