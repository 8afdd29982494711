"""Direct convolution of two vectors. The kernels are ``kernels/convolve.cuh``."""

import ctypes

from baracuda._backends.cuda.gpu import Gpu
from baracuda._backends.protocol import Task
from baracuda._compiler.layout import Layout
from baracuda._rounding import ceil_div
from baracuda.dtypes import FACTS, DType

_THREADS = 128
_ITEMS = {8: 9, 16: 5}  # outputs of each thread, by the size of an element; limited by registers
_NARROW_ITEMS = 15
_CHUNK = 256
# Weights are sliced until there are this many blocks. It is no card's own number, as it decides the order of a sum.
_BLOCKS = 1024
# Up to this many taps, memory is the limit, and products are rounded as in NumPy's loop for short kernels.
_UNFUSED_TAPS = 16


def plan_convolve(gpu: Gpu, out: Layout, signal: Layout, weights: Layout, mode: str) -> Task:
    """Plan ``numpy.convolve``, by ``run(out, signal, weights, scratch)``. The signal is the longer vector."""
    dtype, outputs, taps = out.dtype, out.size, weights.size
    items = 1 if outputs <= 2 * _THREADS else _ITEMS.get(dtype.itemsize, _NARROW_ITEMS)
    tiles = ceil_div(outputs, _THREADS * items)
    chunks = ceil_div(taps, _CHUNK)
    taps_per_slice = ceil_div(chunks, max(1, _BLOCKS // tiles)) * _CHUNK
    slices = ceil_div(taps, taps_per_slice)
    lead = {"full": taps - 1, "same": taps // 2, "valid": 0}[mode]

    fused = "true" if taps > _UNFUSED_TAPS else "false"
    steps = [(f"convolve<T, {fused}, {_THREADS}, {items}, {_CHUNK}>", tiles * slices)]
    if slices > 1:
        steps.append((f"add_slices<T, {_THREADS}>", ceil_div(outputs, _THREADS)))
    kernels = gpu.build([_source(dtype, function) for function, _ in steps])
    (signal_stride,), (weights_stride,) = signal.strides, weights.strides
    sizes = (signal.size, taps, lead, outputs, tiles, slices, taps_per_slice)
    arguments = (ctypes.c_int64 * 13)(0, 0, 0, 0, signal_stride, -weights_stride, *sizes)
    launches = [
        gpu.launcher(each, blocks, _THREADS, arguments) for each, (_, blocks) in zip(kernels, steps, strict=True)
    ]
    to_last_weight = (taps - 1) * weights_stride * dtype.itemsize  # the kernel reads them backwards

    def run(out: int, signal: int, weights: int, scratch: int) -> None:
        arguments[:4] = [out, scratch if slices > 1 else out, signal, weights + to_last_weight]
        for launch in launches:
            launch()

    return Task(run, slices * out.nbytes if slices > 1 else 0, len(launches))


def _source(dtype: DType, function: str) -> str:
    facts = FACTS[dtype]
    return (
        f'#include "{"complex.h" if facts.kind == "c" else "prelude.h"}"\n'
        '#include "convolve.cuh"\n'
        "using namespace convolving;\n"
        f"using T = {facts.c_name};\n"
        f'extern "C" __global__ void __launch_bounds__({_THREADS}) run(Job job) {{ {function}(job); }}\n'
    )
