"""The sweep's maps, copies, joins, gathers and scatters. ``sweep.py`` runs them.

Traffic is each input read once and each output written once. Memory moves in sectors of 32 bytes, so a view with a
short step counts all that it spans, and twice if it is written, since the gaps must be read. Gathers and scatters of
single elements at random have no such floor, and are held only to CuPy's time.
"""

import itertools
import math

import numpy as np

from tests.benchmarks.sweep import Array, Case

BYTES = 1 << 27  # in a large array
MID = 1 << 20  # elements in one of middle size
CASES = []


def case(name, run, *inputs, moves=None, rtol=1e-3):
    """``moves`` is the traffic, as a multiple of the first input's size."""
    first = inputs[0]
    label = f"{name}, {first.dtype} {' x '.join(map(str, first.shape))}"
    CASES.append(Case(label, run, inputs, moves and moves * first.nbytes, 1e-2 if first.dtype == "float16" else rtol))


def large(dtype, *shape):
    """Return an input of about ``BYTES``. One length in the shape is -1."""
    rest = -(-BYTES // np.dtype(dtype).itemsize // -math.prod(shape or (-1,)))
    return Array(tuple(rest if n < 0 else n for n in shape or (-1,)), dtype)


def odd(dtype):
    """Return a matrix with rows of an odd length, and an odd number of them."""
    rows, columns = large(dtype, -1, 4099).shape
    return Array((rows | 1, columns), dtype)


def places(count, length):
    return Array((count,), "int64", length)


def add_shifted(xp, a, b):
    a[1:] += b[:-1]
    return a


def fill(xp, a):
    a[3:] = 1
    return a


def set_every_other(xp, a, b):
    a[::2] = b[: a.size // 2]
    return a


def set_transposed(xp, a, b):
    a.T[...] = b
    return a


def add_masked(xp, a, b, mask):
    a[mask] += b[mask]
    return a


def relax(xp, u):
    """Replace each inner element by the mean of its neighbours along every axis."""
    inside = (slice(1, -1),) * u.ndim
    sides = (slice(2, None), slice(None, -2))
    first, *others = (u[(*inside[:axis], side, *inside[axis + 1 :])] for axis in range(u.ndim) for side in sides)
    u[inside] = sum(others, first) * (0.5 / u.ndim)
    return u


def box_sum(xp, u):
    corners = itertools.product(range(3), repeat=u.ndim)
    first, *others = (u[tuple(slice(i, i - 2 or None) for i in corner)] for corner in corners)
    return sum(others, first)


def laplacian_by_rolls(xp, u):
    return sum((xp.roll(u, shift, axis) for axis in range(u.ndim) for shift in (1, -1)), -2 * u.ndim * u)


def set_at(xp, a, index, values):
    a[index] = values
    return a


def set_permuted(xp, a, b):
    """No place is written twice, where CuPy would keep any of the values."""
    key = xp.__name__, len(a)
    if key not in _permutations:
        _permutations[key] = xp.asarray(np.random.default_rng(0).permutation(len(a)))
    return set_at(xp, a, _permutations[key], b)


def add_at(xp, a, index, values):
    xp.add.at(a, index, values)
    return a


def maximum_at(xp, a, index, values):
    xp.maximum.at(a, index, values)
    return a


_permutations = {}

for dtype in ("bool", "float16", "complex128"):
    case("map: a + b", lambda xp, a, b: a + b, large(dtype), large(dtype), moves=3)
for dtype in ("int8", "float16", "float64"):
    case("map: a[1:] + b[:-1]", lambda xp, a, b: a[1:] + b[:-1], large(dtype), large(dtype), moves=3)
for dtype in ("int8", "float32"):
    vector, matrix = large(dtype), odd(dtype)
    case("map: a[1:] += b[:-1]", add_shifted, vector, vector, moves=3)
    case("map: a[3:] = 1", fill, Array((2 * vector.shape[0],), dtype), moves=1)
    case("map: a[::-1] + b", lambda xp, a, b: a[::-1] + b, vector, vector, moves=3)
    case("map: a[::2] = b", set_every_other, vector, vector, moves=2.5)
    case("map: a + column", lambda xp, a, b: a + b, matrix, Array((matrix.shape[0], 1), dtype), moves=2)
    case("map: a[:, 1:] - a[:, :-1]", lambda xp, a: a[:, 1:] - a[:, :-1], large(dtype, -1, 8192), moves=2)
    case("map: a * row", lambda xp, a, b: a * b, large(dtype, -1, 3), Array((3,), dtype), moves=2)
case("map: a[::3] * a[1::3]", lambda xp, a: a[:-2:3] * a[1:-1:3], Array((3 << 24,), "float32"), moves=4 / 3)
case("map: a + column", lambda xp, a, b: a + b, Array((1 << 23, 5)), Array((1 << 23, 1)), moves=2.2)
case("map: a[:, ::-1] + a", lambda xp, a: a[:, ::-1] + a, large("float64", -1, 2), moves=2)
case("map: a + row", lambda xp, a, b: a + b, Array((3, 1 << 24)), Array((1 << 24,)), moves=7 / 3)
case("map: outer product", lambda xp, a, b: a[:, None] * b, Array((8193,)), Array((8195,)), moves=8195)
case("map: sin", lambda xp, a: xp.sin(a), large("float64"), moves=2)
case("map: tanh", lambda xp, a: xp.tanh(a), large("float16"), moves=2)
case("map: a // 7", lambda xp, a: a // 7, large("int16"), moves=2)
case("map: a / b", lambda xp, a, b: a / b, large("complex128"), large("complex128"), moves=3)
case("map: a > b", lambda xp, a, b: a > b, large("float64"), large("float64"), moves=2.125)
case("map: to float32", lambda xp, a: a.astype("float32"), Array((1 << 26,), "int8"), moves=5)
case("map: to float64", lambda xp, a: a.astype("float64"), Array((1 << 25,), "bool"), moves=9)
case("map: to float16", lambda xp, a: a.astype("float16"), Array((1 << 25,), "float64"), moves=1.25)
masked = large("float32"), large("float32"), Array(large("float32").shape, "bool")
case("map: where", lambda xp, a, b, mask: xp.where(mask, a, b), *masked, moves=3.25)
case("map: a[m] += b[m]", add_masked, *masked, moves=3.25)

for matrix in (large("int8", -1, 8192), large("float16", -1, 8192), odd("float32"), odd("complex128")):
    case("copy: transposed", lambda xp, a: a.T.copy(), matrix, moves=2)
for matrix in (large("float32", -1, 3), large("float32", 5, -1), large("float64", -1, 12), large("float32", 40, -1)):
    case("copy: transposed", lambda xp, a: a.T.copy(), matrix, moves=2)
case("copy: a.T[...] = b", set_transposed, odd("float64"), Array(odd("float64").shape[::-1], "float64"), moves=2)
for order in list(itertools.permutations(range(3)))[1:]:
    for block in (Array((255, 259, 257), "float64"), Array((2001, 5593, 3))):
        case(f"copy: axes {order}", lambda xp, a, order=order: a.transpose(order).copy(), block, moves=2)
image = Array((6000, 8000, 3), "uint8")
case("copy: channels first", lambda xp, a: a.transpose(2, 0, 1).copy(), image, moves=2)
case("copy: channels reversed", lambda xp, a: a[..., ::-1].copy(), image, moves=2)
case("copy: a[:, :3]", lambda xp, a: a[:, :3].copy(), Array((5 << 23, 4), "uint8"), moves=1.75)

for grid in (odd("float32"), large("float64", -1, 4096), Array((256, 256, 512)), Array((255, 257, 259), "float64")):
    case("stencil: in place", relax, grid, moves=2)
for grid in (large("uint8", -1, 8192), odd("float32")):
    case("stencil: box of slices", box_sum, grid, moves=2)
for grid in (large("float32", -1, 8192), Array((255, 257, 259), "float64")):
    case("stencil: rolls", laplacian_by_rolls, grid, moves=2)

half = Array(((1 << 24) + 1,))
case("join: concatenate", lambda xp, a, b: xp.concatenate([a, b]), half, half, moves=4)
for first, second in ((3, 2), (50, 1), (1001, 1001)):
    left = large("float32", -1, first)
    right = Array((left.shape[0], second))
    case(f"join: {second} more columns", lambda xp, a, b: xp.hstack([a, b]), left, right, moves=2 + 2 * second / first)
for dtype in ("uint8", "float64"):
    case("join: stack as columns", lambda xp, *each: xp.stack(each, 1), *[large(dtype)] * 3, moves=6)
case("join: pad", lambda xp, a: xp.pad(a, 1), odd("float32"), moves=2)
case("join: pad by reflection", lambda xp, a: xp.pad(a, 2, "reflect"), odd("float64"), moves=2)
case("join: roll", lambda xp, a: xp.roll(a, 1001), large("float16"), moves=2)
case("join: tile", lambda xp, a: xp.tile(a, (2, 2)), Array((2049, 8195)), moves=5)
case("join: repeat", lambda xp, a: xp.repeat(a, 3), Array((1 << 26,), "int8"), moves=4)

for table in (large("float32", -1, 64), large("int8", -1, 1001)):
    case("gather: rows", lambda xp, a, i: a[i], table, places(table.shape[0], table.shape[0]), moves=2)
case("gather: rows", lambda xp, a, i: a[i], Array((1 << 22, 3)), places(1 << 22, 1 << 22))
case("gather: a[:, i]", lambda xp, a, i: a[:, i], Array((4096, 4096)), places(4096, 4096))
case("gather: a[:, i]", lambda xp, a, i: a[:, i], Array((1 << 20, 16), "float64"), places(12, 16))
case("gather: take columns", lambda xp, a, i: xp.take(a, i, axis=1), Array((4096, 4096)), places(4096, 4096))
case("gather: a[i, j]", lambda xp, a, i, j: a[i, j], Array((2048, 2048)), places(1 << 23, 2048), places(1 << 23, 2048))
case("gather: small table", lambda xp, i, a: a[i], Array((1 << 25,), "int32", 256), Array((256,)), moves=2)

many = 1 << 22
case("scatter: elements", set_permuted, Array((many,)), Array((many,)))
case("scatter: rows", set_permuted, Array((1 << 18, 64)), Array((1 << 18, 64)))
case("scatter: a[i] = 1", lambda xp, a, i: set_at(xp, a, i, 1), Array((many,), "int8"), places(many, many))
for length in (8, 1000, many):
    case("scatter: add.at", add_at, Array((length,), "float64"), places(many, length), Array((many,), "float64"))
case("scatter: maximum.at", maximum_at, Array((1000,)), places(many, 1000), Array((many,)))

vector, square = Array((MID + 1,)), Array((1025, 1027))
case("map: a[1:] + b[:-1]", lambda xp, a, b: a[1:] + b[:-1], vector, vector)
case("copy: transposed", lambda xp, a: a.T.copy(), square)
case("stencil: in place", relax, square)
case("join: concatenate", lambda xp, a, b: xp.concatenate([a, b]), vector, vector)
case("gather: elements", lambda xp, a, i: a[i], vector, places(MID, MID))
