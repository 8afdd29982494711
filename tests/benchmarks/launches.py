"""What it costs the host to launch a user's kernel, beside CuPy's RawKernel."""

import time

import numpy as np

import baracuda as bc
from tests.benchmarks.rows import Row, show

SOURCE = """
extern "C" __global__ void nothing() {}
extern "C" __global__ void axpy(float* y, const float* x, float a, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] += a * x[i];
}
extern "C" __global__ void wide(float* a, float* b, float* c, float* d, float* e, float* f,
                                int g, int h, int i, int j) {}
"""
LAUNCHES = 500  # fewer than the driver queues before it makes the host wait


def cases():
    import cupy

    module = bc.cuda.Module(SOURCE)
    ours = [bc.zeros(1024, np.float32) for _ in range(6)]
    theirs = [cupy.zeros(1024, np.float32) for _ in range(6)]
    for name, title, grid, block, arrays, numbers in [
        ("nothing", "no arguments", 1, 32, 0, []),
        ("axpy", "2 arrays, 2 numbers", 4, 256, 2, [np.float32(2), np.int32(1024)]),
        ("wide", "6 arrays, 4 numbers, 2-D grid", (2, 2), (16, 16), 6, [np.int32(1)] * 4),
    ]:
        sizes = [size if isinstance(size, tuple) else (size,) for size in (grid, block)]
        calls = {
            "baracuda": (module.kernel(name).launch, (grid, block, *ours[:arrays], *numbers)),
            "cupy": (cupy.RawKernel(SOURCE, name), (*sizes, (*theirs[:arrays], *numbers))),
        }
        for function, arguments in calls.values():
            function(*arguments)
        yield f"launch a user's kernel: {title}", calls


def microseconds(function, arguments):
    bc.synchronize()
    start = time.perf_counter()
    for _ in range(LAUNCHES):
        function(*arguments)
    return (time.perf_counter() - start) / LAUNCHES * 1e6


def rows(prepared=None):
    for name, calls in prepared or cases():
        # The libraries take turns, since the host's speed drifts.
        times = np.median([[microseconds(*call) for call in calls.values()] for _ in range(21)], axis=0)
        yield Row(name, "µs", dict(zip(calls, times.tolist(), strict=True)))


if __name__ == "__main__":
    show(rows())
