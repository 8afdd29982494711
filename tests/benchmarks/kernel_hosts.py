"""What compiling and launching a Python kernel costs the host. ``kernels.py`` runs this once for each library.

Both compile the same functions, with their default options and their own arrays. Importing the library and opening the
GPU are not timed.
"""

import json
import os
import statistics
import sys
import time
from types import SimpleNamespace

import numpy as np

LAUNCHES = 500  # fewer than the driver queues before it makes the host wait
TILE = 16


def open_baracuda():
    import baracuda as bc

    like_numba = SimpleNamespace(shared=SimpleNamespace(array=bc.lang.shared_array))
    return bc.lang, bc.kernel, like_numba, bc.asarray, bc.asnumpy, bc.synchronize


def open_numba():
    os.environ["NUMBA_CUDA_LOW_OCCUPANCY_WARNINGS"] = "0"
    vars(np).setdefault("row_stack", np.vstack)  # numba-cuda 0.30 needs what NumPy 2.5 removed
    from numba import cuda

    return cuda, cuda.jit, cuda, cuda.to_device, lambda x: x.copy_to_host(), cuda.synchronize


def functions(gpu, memory):
    def saxpy(a, x, y):
        i = gpu.grid(1)
        if i < x.size:
            y[i] += a * x[i]

    def matmul(a, b, out):
        of_a = memory.shared.array((TILE, TILE), np.float32)
        of_b = memory.shared.array((TILE, TILE), np.float32)
        x, y = gpu.threadIdx.x, gpu.threadIdx.y
        column, row = gpu.grid(2)
        total = np.float32(0)
        for start in range(0, a.shape[1], TILE):
            of_a[y, x] = a[row, start + x]
            of_b[y, x] = b[start + y, column]
            gpu.syncthreads()
            for k in range(TILE):
                total += of_a[y, k] * of_b[k, x]
            gpu.syncthreads()
        out[row, column] = total

    return saxpy, matmul


def measure(library):
    gpu, jit, memory, upload, download, wait = {"baracuda": open_baracuda, "numba": open_numba}[library]()
    saxpy, matmul = functions(gpu, memory)
    x, y, a, out = (upload(np.ones(shape, np.float32)) for shape in (1024, 1024, (32, 32), (32, 32)))
    wait()

    def compiled(function, grid, block, *arguments):
        start = time.perf_counter()
        kernel = jit(function)
        kernel[grid, block](*arguments)
        wait()
        return kernel, (time.perf_counter() - start) * 1e3

    kernel, first = compiled(saxpy, 4, 256, 2.0, x, y)
    _, second = compiled(matmul, (2, 2), (TILE, TILE), a, a, out)
    assert (download(y) == 3).all() and (download(out) == 32).all()
    times = []
    for _ in range(11):
        start = time.perf_counter()
        for _ in range(LAUNCHES):
            kernel[4, 256](2.0, x, y)
        times.append((time.perf_counter() - start) / LAUNCHES * 1e6)
        wait()
    return {"first": first, "second": second, "launch": statistics.median(times)}


if __name__ == "__main__":
    print(json.dumps(measure(sys.argv[1])))
