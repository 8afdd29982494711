"""Recording and launching the kernels of ``kernels/image/pixels.h``, on a GPU or on the CPU's cores."""

import ctypes
import functools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from baracuda._array import primitives
from baracuda._array.core import DeviceArray, record
from baracuda._array.elementwise import blank
from baracuda._array.operands import common_engine
from baracuda._array.transfer import upload
from baracuda._backends.launching import divisor, instance
from baracuda._backends.procedures import Procedure
from baracuda._backends.protocol import Task
from baracuda._compiler.layout import Layout, intern
from baracuda._compiler.site import Input, Kind, Site, Source
from baracuda._rounding import ceil_div
from baracuda._routines.arguments import check_fits, relabel
from baracuda.dtypes import FLOAT64, INT32, INT64, DType
from baracuda.image._layout import Form
from baracuda.image._sampling.sources import Images, Listing, each_on_host, is_narrow, is_packed

THREADS, _TILE_WIDTH, _BAND_HEIGHT = 128, 32, 16  # as in pixels.h
_ENOUGH_BLOCKS = 4096
_ADDRESSES = 256  # which, with the rest of a job, fit the 4 KB of a kernel's arguments
_BLOCKS_PER_CORE = 16
# On the CPU, a compile takes as long as NumPy does for some tens of millions of taps, but it is needed only once.
_TAPS_PER_ELEMENT = 16

_ON_GPU = """#include "image/{header}"
using namespace image;
extern "C" __global__ void __launch_bounds__(block_threads) run(const {job} job) {{
    {function}(job, blockIdx.x, threadIdx.x);
}}
"""
_ON_CPU = """#include "image/{header}"
using namespace image;
extern "C" void run(const {job}* given, i64 begin, i64 end) {{
    const {job} job = *given;
    for (i64 block = begin; block < end; ++block)
        for (int thread = 0; thread < block_threads; ++thread) {function}(job, u32(block), thread);
}}
"""


class Call(NamedTuple):
    """A procedure's one setting. Its arrays are the named ones, and then those of the images."""

    names: tuple[str, ...]
    listing: Listing | None
    compiled: bool  # on the CPU
    rule: Any


def launcher(gpu: Any, header: str, job: str, function: str, words: ctypes.Array[Any]) -> Callable[[int], None]:
    """Return what runs some blocks of ``function`` on the struct ``words``. With no ``gpu``, the CPU runs them."""
    if gpu is not None:
        (kernel,) = gpu.build([_ON_GPU.format(header=header, job=job, function=function)])
        return gpu.launcher(kernel, 1, THREADS, words)
    from baracuda._backends.cpu import threads, toolchain

    (library,) = toolchain.build([_ON_CPU.format(header=header, job=job, function=function)])

    def launch(blocks: int) -> None:
        entry = ctypes.cast(library.run, ctypes.c_void_p).value or 0
        threads.parallel_for(entry, ctypes.addressof(words), blocks, _BLOCKS_PER_CORE)

    return launch


class Tiles:
    """The launches of a kernel whose job is a ``Target``, then ``fields``, then ``Sources``.

    ``function`` is a template's name, and its parameters after the ``Format``. It is ``wide`` if its fields need
    offsets of 64 bits. Before ``run``, the caller may change ``words`` from ``FIELDS`` on.
    """

    FIELDS = 19

    def __init__(
        self,
        gpu: Any,
        header: str,
        job: str,
        function: Sequence[Any],
        fields: Sequence[int],
        out: Layout,
        image: Layout,
        listing: Listing | None,
        moves: bool,
        wide: bool = False,
    ) -> None:
        self._count, height, width, channels = out.shape
        group = min(channels, 4)
        across, bands, groups = ceil_div(width, _TILE_WIDTH), ceil_div(height, _BAND_HEIGHT), ceil_div(channels, group)
        # More bands in a tile spread the cost of setting a thread up.
        most = min(max(self._count * across * bands * groups // _ENOUGH_BLOCKS, 1), 8)
        counts = across, ceil_div(bands, most), groups
        tile_height = ceil_div(bands, counts[1]) * _BAND_HEIGHT
        self._blocks = math.prod(counts)
        self._apart = listing is not None and not listing.shared
        self._most = min(_ADDRESSES if self._apart else self._count, ((1 << 31) - 1) // self._blocks)
        if listing is None:
            capacity, packed, narrow = 0, is_packed(image), is_narrow(image)
            shape = image.strides[0], *image.shape[1:3], *image.strides[1:]
        else:
            capacity, packed, narrow = _ADDRESSES if self._apart else 1, listing.packed, listing.narrow
            shape = (0,) * 6
        # Pixels that are only moved need one compile for each size.
        dtypes = [np.dtype(f"u{each.dtype.itemsize}") if moves else each.dtype for each in (image, out)]
        index = INT32 if narrow and is_narrow(out) and not wide else INT64
        target = 0, 0, tile_height, *out.shape[1:], *out.strides, *[word for n in counts for word in divisor(n)]
        self._sources = len(target) + len(fields)
        self.words = (ctypes.c_int64 * (self._sources + 8 + max(capacity, 1)))(*target, *fields, 0, 0, *shape)
        name, *parameters = function
        spelled = instance(name, instance("Format", *dtypes, group, index, packed, is_packed(out)), *parameters)
        self._launch = launcher(gpu, header, instance(job, capacity), spelled, self.words)
        self.launches = ceil_div(self._count, self._most)

    def run(self, out: int, named: Mapping[str, int], images: Sequence[int]) -> None:
        words, sources = self.words, self._sources
        words[0], words[sources], words[sources + 1] = out, named.get("table", 0), named.get("indices", 0)
        for first in range(0, self._count, self._most):
            count = min(self._most, self._count - first)
            addresses = images[first : first + count] if self._apart else images
            words[1] = first
            words[sources + 8 : sources + 8 + len(addresses)] = list(addresses)
            self._launch(count * self._blocks)


def procedure(name: str, plan: Callable[..., Task], in_numpy: Callable[..., None]) -> Procedure:
    """Return a procedure for ``resampled``.

    ``plan(gpu, out, named, image, listing, rule)`` takes layouts, of which ``image`` is the batch unless there is a
    listing. Its task runs as ``run(out, named, images, scalars, scratch)``. ``in_numpy(out, named, images, scalars,
    rule)`` takes ndarrays, and the images as a batch or a list.
    """

    def planned(gpu: Any, out: Layout, layouts: Sequence[Layout], call: Call) -> Task:
        names, count = call.names, len(layouts)
        task = plan(gpu, out, dict(zip(names, layouts, strict=False)), layouts[len(names)], call.listing, call.rule)

        def run(out: int, *rest: Any) -> None:
            task.run(out, dict(zip(names, rest, strict=False)), rest[len(names) : count], rest[count:-1], rest[-1])

        return task._replace(run=run)

    def on_host(out: np.ndarray, *rest: Any) -> None:
        call: Call = rest[-1]
        arrays = [each for each in rest if isinstance(each, np.ndarray)]
        scalars = rest[len(arrays) : -1]
        if call.compiled and all(each.flags.aligned for each in arrays):
            task = planned(None, _layout_of(out), [_layout_of(each) for each in arrays], call)
            scratch = np.empty(task.scratch // 8 + 1)
            task.run(*[each.ctypes.data for each in (out, *arrays)], *scalars, scratch.ctypes.data)
            return
        named, given = dict(zip(call.names, arrays, strict=False)), arrays[len(call.names) :]
        if call.listing is not None:
            images: Any = each_on_host(given, named["table"], out.shape[3], call.listing.shared)
        else:
            images = [given[0][i] for i in named["indices"].tolist()] if "indices" in named else given[0]
        in_numpy(out, named, images, scalars, call.rule)

    return Procedure(name, on_host, lambda gpu, out, *rest: planned(gpu, out, rest[:-1], rest[-1]))


def _layout_of(array: np.ndarray) -> Layout:
    return Layout(None, array.dtype, array.shape, tuple([stride // array.itemsize for stride in array.strides]))


def resampled(
    how: Procedure,
    images: Images,
    size: tuple[int, int],
    dtype: DType,
    named: dict[str, DeviceArray],
    rule: Any,
    taps: int,
    scalars: Sequence[float] = (),
) -> DeviceArray:
    """Return the result in the caller's form. Each of its elements takes about ``taps`` loads."""
    engine = images.engine
    out, given = _results(engine, dtype, (images.length, *size, images.channels), images.form)
    if not out.size:
        return blank(given)
    common_engine((images.arrays[0], *named.values()))
    if images.table is not None:
        named = {**named, "table": upload(images.table, engine)}
    compiles = getattr(engine.backend, "_compiles", None)
    call = Call(tuple(named), images.listing, bool(compiles and compiles(out.size * taps // _TAPS_PER_ELEMENT)), rule)
    arrays = (*named.values(), *images.arrays)
    if images.listing is None:
        return relabel(primitives.call(how, out, arrays, call, scalars=[np.float64(each) for each in scalars]), given)
    # A list's sizes seldom come again. Launched by itself, it does not make the work that follows need a new plan.
    site = _list_site(how, out, tuple([each._layout for each in arrays]), len(scalars), call)
    offsets = (0, *[each._offset for each in arrays])
    result = record(site, tuple([each._buffer for each in arrays]), offsets, tuple(scalars))
    engine.flush((result._buffer,))
    return relabel(result, given)


@functools.lru_cache(1024)
def _results(engine: Any, dtype: DType, shape: tuple[int, ...], form: Form) -> tuple[Layout, Layout]:
    """Return the layout of a result as a batch, and as the caller gets it."""
    out = check_fits(form.dense(engine, dtype, shape))
    return out, intern(engine, dtype, form.restore(blank(out)).shape)


@functools.lru_cache(16)  # few, since each holds the layouts of a whole list
def _list_site(how: Procedure, out: Layout, layouts: tuple[Layout, ...], scalars: int, call: Call) -> Site:
    named = [Input(Source.ARRAY, each.dtype) for each in layouts[: len(call.names)]]
    images = [Input(Source.ARRAY, layouts[-1].dtype)] * (len(layouts) - len(named))
    inputs = (*named, *images, *[Input(Source.SCALAR, FLOAT64)] * scalars)
    return Site(Kind.CALL, how, out, inputs, layouts, detail=(call,))
