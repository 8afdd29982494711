"""Kernels for the tests of streams and graphs, among them one that holds a stream until the host lets it go."""

import contextlib
import functools
import gc

import numpy as np

from baracuda import cuda

SOURCE = r"""
extern "C" __global__ void gate(volatile int* open) {
    for (long long start = clock64(); !*open && clock64() - start < 10000000000LL;) {}
}
extern "C" __global__ void scale(float* x, float factor, int count) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < count) x[i] *= factor;
}
"""


@functools.cache
def kernel(name):
    return cuda.Module(SOURCE).kernel(name)


@contextlib.contextmanager
def held(stream):
    """Keep a stream busy for the block, or for five seconds. Nothing in the block may load code or free memory."""
    flag = cuda.PinnedMemory(4)
    view = flag.view(np.int32)
    view[0] = 0
    gc.collect()  # what earlier tests left may have memory to free
    cuda.Device().synchronize()
    kernel("gate").launch(1, 1, flag, stream=stream)
    try:
        yield
    finally:
        view[0] = 1


def pinned(values):
    values = np.asarray(values)
    host = cuda.pinned_empty(values.shape, values.dtype)
    host[...] = values
    return host
