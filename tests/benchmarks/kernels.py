"""Kernels written in Python: their speed beside CUDA C++, and the cost of compiling and launching beside Numba."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import baracuda as bc
from baracuda._driver.nvrtc import EXACT_OPTIONS
from docs.examples import gallery, tensor_cores
from tests.benchmarks.rows import Row, despite_failures, show

HERE = Path(__file__).parent
BLOCK, TILE, SQUARE = gallery.BLOCK, gallery.TILE, gallery.SQUARE
STRIDING_BLOCKS = 1024


def _normal(*shape):
    return bc.random.default_rng(sum(shape)).standard_normal(shape, np.float32)


def _blocks(size, block=BLOCK):
    return -(-size // block)


# Each case takes a size and returns its output, and its launches. A launch is a kernel of the gallery, the grid, the
# block, the arguments in Python, and those in C++.


def _add(n):
    a, b, out = _normal(n), _normal(n + 1)[:n], bc.empty(n, np.float32)
    return out, [(gallery.add_kernel, _blocks(n), BLOCK, (a, b, out), (a, b, out, n))]


def _map(n):
    x, out = _normal(n), bc.empty(n, np.float32)
    return out, [(gallery.map_kernel, _blocks(n), BLOCK, (gallery.line(0.3, 7.0), x, out), (x, out, 0.3, 7.0, n))]


def _reduction(n):
    x, sums = _normal(n), bc.empty(STRIDING_BLOCKS, np.float32)
    return sums, [(gallery.sum_kernel, STRIDING_BLOCKS, BLOCK, (x, sums), (x, sums, n))]


def _scan(n):
    """One level, which is all but a 256th of the work."""
    x, out, totals = (_normal(n) * 9).astype(np.int32), bc.empty(n, np.int32), bc.empty(_blocks(n), np.int32)
    return out, [
        (gallery.scan_kernel, _blocks(n), BLOCK, (x, out, totals), (x, out, totals, n)),
        (gallery.offset_kernel, _blocks(n), BLOCK, (out, totals), (out, totals, n)),
    ]


def _histogram(n):
    pixels, counts = (_normal(n) * 40 + 128).clip(0, 255).astype(np.uint8), bc.empty(256, np.int32)
    return counts, [(gallery.histogram_kernel, STRIDING_BLOCKS, BLOCK, (pixels, counts), (pixels, counts, n))]


def _transpose(n):
    a, out = _normal(n, n), bc.empty((n, n), np.float32)
    return out, [(gallery.transpose_kernel, (_blocks(n, SQUARE),) * 2, (SQUARE, 8), (a, out), (a, out, n, n))]


def _matmul(n):
    a, out = _normal(n, n), bc.empty((n, n), np.float32)
    b = a + 1
    return out, [(gallery.matmul_kernel, (_blocks(n, TILE),) * 2, (TILE, TILE), (a, b, out), (a, b, out, n, n, n))]


def _n_body(n):
    bodies, out = abs(_normal(n, 4)), bc.empty((n, 3), np.float32)
    return out, [(gallery.gravity_kernel, _blocks(n), BLOCK, (bodies, 0.01, out), (bodies, out, 0.01, n))]


def _mandelbrot(n):
    axes, out = (
        (bc.linspace(-2, 1, n, dtype=np.float32), bc.linspace(-1, 1, n, dtype=np.float32)),
        bc.empty((n, n), np.int32),
    )
    launch = gallery.mandelbrot_kernel, (_blocks(n, 16),) * 2, (16, 16), (*axes, 500, out), (*axes, out, 500, n, n)
    return out, [launch]


CASES = {
    "vector add": (_add, 1 << 27),
    "map with a closure": (_map, 1 << 27),
    "reduction": (_reduction, 1 << 28),
    "scan": (_scan, 1 << 27),
    "histogram": (_histogram, 1 << 28),
    "transpose": (_transpose, 12_000),
    "tiled matmul": (_matmul, 2048),
    "n-body": (_n_body, 1 << 16),
    "Mandelbrot": (_mandelbrot, 4096),
}


def cuda_module():
    return bc.cuda.Module(HERE / "gallery.cu", options=[each for each in EXACT_OPTIONS if "std" not in each])


def pair(name, module, small=False):
    """Return functions that run a case in Python and in C++, having seen that they give the same bits."""
    case, size = CASES[name]
    out, launches = case(333 if small else size)
    ours = [(bc.kernel(k.__wrapped__, boundscheck=False)[grid, block], given) for k, grid, block, given, _ in launches]
    theirs = [(module.kernel(k.__name__).launch, (grid, block, *given)) for k, grid, block, _, given in launches]
    runs = [lambda calls=calls: [function(*arguments) for function, arguments in calls] for calls in (ours, theirs)]
    results = []
    for run in runs:
        out[...] = 0
        run()
        results.append(out.copy())
    assert results[0].any() and bc.array_equal(*results), f"{name} differs from CUDA C++"
    return runs


def milliseconds(runs, repeats=4, turns=7):
    """Time the GPU's work. The functions take turns, since its clock drifts."""
    start, end = bc.cuda.Event(), bc.cuda.Event()

    def timed(run):
        run()  # so that the GPU is busy while the host queues the rest
        start.record()
        for _ in range(repeats):
            run()
        end.record().synchronize()
        return start.elapsed_time(end) / repeats

    return np.median([[timed(run) for run in runs] for _ in range(turns)], axis=0).tolist()


def _beside_cuda():
    module = cuda_module()

    def row(name):
        ours, theirs = milliseconds(pair(name, module))
        yield Row(f"unchecked {name}", "ms", {"baracuda": ours, "CUDA C++": theirs}, 1.05 * theirs)

    return despite_failures(row, CASES)


def _beside_cublas(n=4096):
    a, b, c = _normal(n, n).astype(bc.bfloat16), _normal(n, n).T.astype(bc.bfloat16, "C"), bc.empty((n, n), bc.bfloat16)
    products, marker = [None], bc.cuda.Event(timing=False)

    def cublas():
        products[0] = bc.blas.matmul(a, b)  # `@` would widen to float32, as NumPy does
        marker.record()  # which launches it

    ways = {"warps": tensor_cores.multiplier(a, b, c, warpgroups=False, boundscheck=False)}
    if bc.cuda.Device().compute_capability == (9, 0):
        ways["warpgroups"] = tensor_cores.multiplier(a, b, c, warpgroups=True, boundscheck=False)
    for way, multiply in ways.items():
        c[...] = 0
        ours, theirs = milliseconds([multiply, cublas])
        # Both round float32 sums to bfloat16, whose last place is up to 2**-7 of a number.
        assert bc.allclose(c.astype(np.float32), products[0].astype(np.float32), rtol=2**-7, atol=1e-2)
        yield Row(
            f"unchecked bfloat16 matmul of {n} cubed, by {way}",
            "ms",
            {"baracuda": ours, "cuBLAS": theirs},
            theirs / 0.4,
        )


def _on_the_host(library):
    """Measure in a new process, with nothing in our cache or in CUDA's."""
    with tempfile.TemporaryDirectory() as folder:
        environment = os.environ | {"BARACUDA_CACHE_DIR": folder, "CUDA_CACHE_DISABLE": "1"}
        command = [sys.executable, "-m", "tests.benchmarks.kernel_hosts", library]
        printed = subprocess.run(command, cwd=HERE.parents[1], env=environment, check=True, stdout=subprocess.PIPE)
    return json.loads(printed.stdout.splitlines()[-1])


def _beside_numba():
    ours, theirs = _on_the_host("baracuda"), _on_the_host("numba")
    for key, name, unit, share in [
        ("launch", "launch saxpy", "µs", 1 / 3),
        ("first", "compile and run saxpy, first in a process", "ms", 1),
        ("second", "compile and run a tiled matmul next", "ms", 1),
    ]:
        yield Row(name, unit, {"baracuda": ours[key], "numba": theirs[key]}, share * theirs[key])


def rows():
    return despite_failures(lambda part: part(), [_beside_cuda, _beside_cublas, _beside_numba])


if __name__ == "__main__":
    show(rows())
