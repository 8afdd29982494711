"""Nine classic kernels in Python. The same source runs on CUDA, the CPU and WebGPU, and compiles for HIP.

    python gallery.py                         # run each on the default device, and compare it with NumPy
    BARACUDA_DEVICE=wgpu python gallery.py
    compute-sanitizer python gallery.py

Each is a kernel, a function that launches it, and a check at a size that is not a multiple of the block.
"""

import numpy as np

import baracuda as bc
from baracuda import lang

BLOCK = 256
random = np.random.default_rng(0)


def normal(*shape):
    return random.standard_normal(shape, np.float32)


# Vector add: one thread to an element. The last block has threads to spare, so each tests its index.


@bc.kernel
def add_kernel(a, b, out):
    i = lang.global_index()
    if i < out.size:
        out[i] = a[i] + b[i]


def add(a, b):
    out = bc.empty_like(a)
    add_kernel.launch(out.size)(a, b, out)
    return out


def check_add():
    a, b = normal(2, 10_007)
    np.testing.assert_array_equal(add(bc.asarray(a), bc.asarray(b)).get(), a + b)


# A map with a closure: the function is inlined, and what it captures is passed at each launch.


@bc.kernel
def map_kernel(function, x, out):
    i = lang.global_index()
    if i < out.size:
        out[i] = function(x[i])


def apply(function, x):
    out = bc.empty_like(x)
    map_kernel.launch(out.size)(function, x, out)
    return out


def line(slope, intercept):
    return lambda value: slope * value + intercept


def check_map():
    x = normal(10_007)
    for function in line(2.0, 1.0), line(-0.3, 7.0):  # the second compiles nothing
        np.testing.assert_array_equal(apply(function, bc.asarray(x)).get(), function(x))


# Reduction: each thread adds many elements, each warp its threads' sums, and the first warp those of the warps.


@bc.kernel
def sum_kernel(x, sums):
    of_warps = lang.shared_array(32, x.dtype)
    lane, warp = lang.thread_index() % 32, lang.thread_index() // 32
    total = x.dtype.type(0)
    for i in range(lang.global_index(), x.size, lang.global_size()):
        total += x[i]
    for distance in (16, 8, 4, 2, 1):
        total += lang.shuffle_down(total, distance)
    if lane == 0:
        of_warps[warp] = total
    lang.barrier()
    if warp == 0:
        total = of_warps[lane] if lane < lang.block_size() // 32 else x.dtype.type(0)
        for distance in (16, 8, 4, 2, 1):
            total += lang.shuffle_down(total, distance)
        if lane == 0:
            sums[lang.block_index()] = total


def add_up(x):
    blocks = min(x.size // (8 * BLOCK) + 1, 1024)
    sums, total = bc.empty_like(x, shape=blocks), bc.empty_like(x, shape=1)
    sum_kernel[blocks, BLOCK](x, sums)
    sum_kernel[1, BLOCK](sums, total)
    return total[0]


def check_reduction():
    x = abs(normal(100_003))
    np.testing.assert_allclose(add_up(bc.asarray(x)).get(), x.sum(dtype=np.float64), rtol=1e-6)


# Scan: each block makes its own running sums. The blocks' totals are scanned in the same way, and added back.


@bc.kernel
def scan_kernel(x, out, totals):
    of_warps = lang.shared_array(32, x.dtype)
    lane, warp = lang.thread_index() % 32, lang.thread_index() // 32
    i = lang.global_index()
    total = x[i] if i < x.size else x.dtype.type(0)
    for distance in (1, 2, 4, 8, 16):
        before = lang.shuffle_up(total, distance)
        if lane >= distance:
            total += before
    if lane == 31:
        of_warps[warp] = total
    lang.barrier()
    for earlier in range(warp):
        total += of_warps[earlier]
    if i < x.size:
        out[i] = total
    if lang.thread_index() == lang.block_size() - 1:
        totals[lang.block_index()] = total


@bc.kernel
def offset_kernel(out, totals):
    i, block = lang.global_index(), lang.block_index()
    if block > 0 and i < out.size:
        out[i] += totals[block - 1]


def running_sums(x):
    blocks = -(-x.size // BLOCK)
    out, totals = bc.empty_like(x), bc.empty_like(x, shape=blocks)
    scan_kernel[blocks, BLOCK](x, out, totals)
    if blocks > 1:
        offset_kernel[blocks, BLOCK](out, running_sums(totals))
    return out


def check_scan():
    x = random.integers(-100, 100, 70_001, np.int32)  # enough for three levels
    np.testing.assert_array_equal(running_sums(bc.asarray(x)).get(), x.cumsum())


# Histogram: each block counts in shared memory, where atomics are quick, and then adds its counts to the whole.


@bc.kernel
def histogram_kernel(pixels, counts):
    own = lang.shared_array(256, np.int32)
    for level in range(lang.thread_index(), 256, lang.block_size()):
        own[level] = 0
    lang.barrier()
    for i in range(lang.global_index(), pixels.size, lang.global_size()):
        lang.atomic_add(own, pixels[i], 1)
    lang.barrier()
    for level in range(lang.thread_index(), 256, lang.block_size()):
        lang.atomic_add(counts, level, own[level])


def histogram(pixels):
    counts = bc.zeros_like(pixels, np.int32, shape=256)
    histogram_kernel[min(pixels.size // (8 * BLOCK) + 1, 1024), BLOCK](pixels, counts)
    return counts


def check_histogram():
    pixels = random.integers(0, 256, 100_003, np.uint8)
    np.testing.assert_array_equal(histogram(bc.asarray(pixels)).get(), np.bincount(pixels, minlength=256))


# Transpose: a square passes through shared memory, so that both the reads and the writes run along rows.

SQUARE = 32


@bc.kernel
def transpose_kernel(a, out):
    square = lang.shared_array((SQUARE, SQUARE + 1), a.dtype)  # the odd width puts a column in many banks
    x, y = lang.thread_index(0), lang.thread_index(1)
    left, top = lang.block_index(0) * SQUARE, lang.block_index(1) * SQUARE
    rows, columns = a.shape
    for k in range(0, SQUARE, 8):
        if top + y + k < rows and left + x < columns:
            square[y + k, x] = a[top + y + k, left + x]
    lang.barrier()
    for k in range(0, SQUARE, 8):
        if left + y + k < columns and top + x < rows:
            out[left + y + k, top + x] = square[x, y + k]


def transpose(a):
    rows, columns = a.shape
    out = bc.empty_like(a, shape=(columns, rows), order="C")
    transpose_kernel[(-(-columns // SQUARE), -(-rows // SQUARE)), (SQUARE, 8)](a, out)
    return out


def check_transpose():
    a = normal(75, 133)
    np.testing.assert_array_equal(transpose(bc.asarray(a)).get(), a.T)


# Tiled matmul: a block loads a tile of each matrix, and every element of those is then used by sixteen threads.

TILE = 16


@bc.kernel
def matmul_kernel(a, b, out):
    of_a = lang.shared_array((TILE, TILE), a.dtype)
    of_b = lang.shared_array((TILE, TILE), b.dtype)
    x, y = lang.thread_index(0), lang.thread_index(1)
    column, row = lang.grid(2)
    (rows, depth), columns = a.shape, b.shape[1]
    total = out.dtype.type(0)
    for start in range(0, depth, TILE):
        of_a[y, x] = a[row, start + x] if row < rows and start + x < depth else 0
        of_b[y, x] = b[start + y, column] if start + y < depth and column < columns else 0
        lang.barrier()
        for k in range(TILE):
            total += of_a[y, k] * of_b[k, x]
        lang.barrier()
    if row < rows and column < columns:
        out[row, column] = total


def matmul(a, b):
    out = bc.empty_like(a, shape=(a.shape[0], b.shape[1]), order="C")
    matmul_kernel.launch(out.shape[::-1], block=(TILE, TILE))(a, b, out)
    return out


def check_matmul():
    a, b = normal(45, 70), normal(70, 37)
    np.testing.assert_allclose(matmul(bc.asarray(a), bc.asarray(b)).get(), a.astype(float) @ b, atol=2e-5)


# N-body: a thread sums the pulls on its body, from a block's worth of the others at a time. A body is (x, y, z, mass).


@bc.kernel
def gravity_kernel(bodies, softening, accelerations):
    others = lang.shared_array((BLOCK, 4), bodies.dtype)
    i, thread, count = lang.global_index(), lang.thread_index(), len(bodies)
    x, y, z, _ = bodies[min(i, count - 1)]
    ax = ay = az = bodies.dtype.type(0)
    for start in range(0, count, BLOCK):
        for field in range(4):
            others[thread, field] = bodies[start + thread, field] if start + thread < count else 0
        lang.barrier()
        for other_x, other_y, other_z, mass in others:
            dx, dy, dz = other_x - x, other_y - y, other_z - z
            squared = dx * dx + dy * dy + dz * dz + softening
            pull = mass / (squared * np.sqrt(squared))
            ax, ay, az = ax + pull * dx, ay + pull * dy, az + pull * dz
        lang.barrier()
    if i < count:
        accelerations[i] = ax, ay, az


def gravity(bodies, softening=0.01):
    accelerations = bc.empty_like(bodies, shape=(len(bodies), 3), order="C")
    gravity_kernel.launch(len(bodies), block=BLOCK)(bodies, softening, accelerations)
    return accelerations


def check_n_body():
    bodies = np.column_stack([normal(300, 3), abs(normal(300))])
    apart = bodies[:, :3].astype(float) - bodies[:, None, :3]
    pulls = bodies[:, 3] / ((apart**2).sum(axis=2) + 0.01) ** 1.5
    np.testing.assert_allclose(gravity(bc.asarray(bodies)).get(), (pulls[..., None] * apart).sum(axis=1), atol=1e-3)


# Mandelbrot: each thread leaves its loop when it pleases. Arithmetic is NumPy's, so the counts are exactly NumPy's too.


def escape_time(real, imaginary, limit):
    x = y = real * 0
    for count in range(limit):
        if x * x + y * y > 4:
            return count
        x, y = x * x - y * y + real, 2 * x * y + imaginary
    return limit


@bc.kernel
def mandelbrot_kernel(reals, imaginaries, limit, counts):
    column, row = lang.grid(2)
    if row < counts.shape[0] and column < counts.shape[1]:
        counts[row, column] = escape_time(reals[column], imaginaries[row], limit)


def mandelbrot(reals, imaginaries, limit=100):
    counts = bc.empty_like(reals, np.int32, shape=(imaginaries.size, reals.size))
    mandelbrot_kernel.launch(counts.shape[::-1])(reals, imaginaries, limit, counts)
    return counts


def check_mandelbrot():
    reals, imaginaries = np.linspace(-2, 1, 91, dtype=np.float32), np.linspace(-1, 1, 61, dtype=np.float32)
    x = y = np.zeros((61, 91), np.float32)
    counts = np.zeros(x.shape, np.int32)
    for _ in range(100):
        inside = x * x + y * y <= 4
        counts += inside
        x, y = np.where(inside, [x * x - y * y + reals, 2 * x * y + imaginaries[:, None]], [x, y])
    np.testing.assert_array_equal(mandelbrot(bc.asarray(reals), bc.asarray(imaginaries)).get(), counts)


CHECKS = {
    "vector add": check_add,
    "map": check_map,
    "reduction": check_reduction,
    "scan": check_scan,
    "histogram": check_histogram,
    "transpose": check_transpose,
    "matmul": check_matmul,
    "n-body": check_n_body,
    "Mandelbrot": check_mandelbrot,
}

if __name__ == "__main__":
    for name, check in CHECKS.items():
        check()
        print(f"{name} matches NumPy on {bc.empty(0).device}", flush=True)
