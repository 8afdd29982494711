"""Running totals, and compressing by a mask."""

import numpy as np

from baracuda.dtypes import kind
from tests.compare import sample
from tests.schedules.support import check, check_tiers, on_cases, on_dtypes, scattered, signed_noise

f32 = np.float32

# Tiles hold from 1,024 to 8,192 elements. A look-back has three levels from 1,024 tiles, or 64 of 32 columns.
GEOMETRIES = {
    "long": (0, [(n,) for n in (1, 2, 5, 65, 511, 8191, 8192, 8193, 31 * 1024, 32 * 1024 + 1, 66 * 1024 + 7)]),
    "short_rows": (1, [(300, 3), (1030, 37), (5, 63), (2001, 2), (70, 32)]),
    "rows": (1, [(37, 67), (5, 1001), (3, 9001), (2, 33 * 1024 + 1)]),
    "packed_rows": (1, [(37, 80), (5, 1008), (3, 9008), (1024, 4112)]),
    "columns": (0, [(2, 37), (9, 35), (300, 41), (301, 290), (17, 2200), (2200, 32)]),
    "few_columns": (0, [(5, 3), (100, 2), (9001, 3), (4200, 9)]),
    "middle": (1, [(5, 70, 36), (37, 9, 44), (3, 5000, 2), (300, 5, 3)]),
    "full_tiles": (0, [(4_200_001,), (8_400_001,), (1_400_001, 3), (4200, 1001), (3, 1_400_001)]),
    "full_tiles_of_rows": (1, [(1_400_001, 3), (42_001, 100), (513, 8193), (42_001, 33, 3)]),
}


@on_cases(GEOMETRIES, "long", "short_rows", "rows", "columns", "middle")
def test_geometries(compiled_device, case):
    axis, shapes = GEOMETRIES[case]
    for shape in shapes:
        check(compiled_device, lambda xp, a: xp.cumsum(a, axis=axis), sample(shape, f32))


def _check_types(device, dtype, shapes):
    letter = kind(np.dtype(dtype))
    narrow = letter == "f" and np.dtype(dtype).itemsize == 2

    def scans(xp, a, factors):
        # NumPy rounds half precision at each step, where we accumulate in float32.
        wide = f32 if narrow and xp is np else dtype
        sums, products = xp.cumsum(a, axis=0, dtype=wide), xp.cumprod(factors, axis=0, dtype=wide)
        # The sign of a complex product's zero part depends on the order.
        return sums.astype(dtype), products.astype(dtype) + 0 if letter == "c" else products.astype(dtype)

    for shape in shapes:
        rare = {"b": [0], "u": [3], "i": [-1, 3], "f": [-1, 2], "c": [1j, -1]}[letter]
        values = scattered(shape, dtype, [1], 2 / shape[0], rest=0) if letter == "b" else sample(shape, dtype)
        check(device, scans, values, scattered(shape, dtype, rare, 4 / shape[0]))


@on_dtypes("bool", "complex64")
def test_types(compiled_device, dtype):
    _check_types(compiled_device, dtype, [(100,), (9001,)])


@on_dtypes()
def test_types_down_columns(compiled_device, dtype):
    _check_types(compiled_device, dtype, [(301, 37)])


def test_special_values(compiled_device):
    for n in (40, 9001):
        for values in (np.full(n, -0.0, f32), scattered(n, f32, [np.inf, -np.inf, np.nan], 3 / n)):
            check(compiled_device, lambda xp, a: xp.cumsum(a), values)


def _in_place(xp, a):
    xp.cumsum(a, axis=1, out=a)
    return ()


PRODUCERS = {
    "fused": lambda xp, a: xp.cumsum(a[::-1, ::-1] * a[0] > 0, axis=1),
    "flattened": lambda xp, a: xp.cumsum(a.T),
    "unaligned": lambda xp, a: xp.cumsum(a.reshape(-1)[1:]),
    "broadcast": lambda xp, a: xp.cumsum(xp.broadcast_to(a[:, :1], a.shape), axis=1),
    "broadcast_across": lambda xp, a: xp.cumsum(xp.broadcast_to(a[:, :1], a.shape), axis=0),
    "of_a_fold": lambda xp, a: xp.cumsum(a[:, :5].sum(axis=1)),
    "of_a_roll": lambda xp, a: xp.cumsum(xp.roll(a, 2, 0), axis=0),
    "in_place": _in_place,
}


@on_cases(PRODUCERS, "fused")
def test_producers(compiled_device, case):
    for shape in ((70, 67), (131, 201)):
        check(compiled_device, PRODUCERS[case], sample(shape, f32))


@on_cases(GEOMETRIES, "long")
def test_tiers_give_the_same_bits(compiled_device, case):
    axis, shapes = GEOMETRIES[case]
    for shape in shapes:
        check_tiers(compiled_device, lambda xp, a: xp.cumsum(a * a[::-1], axis=axis), signed_noise(shape))


@on_dtypes("float32")
def test_compress(compiled_device, dtype):
    for n in (1, 2, 63, 8192, 8193, 34 * 8192 + 5):
        values = np.arange(n).astype(dtype) if np.dtype(dtype).itemsize > 2 else sample(n, dtype)
        for share in (0, 0.02, 0.5, 1):
            check(compiled_device, lambda xp, a, mask: a[mask], values, scattered(n, bool, [1], share, rest=0))


SELECTIONS = {
    "transposed": lambda xp, a: (a + 1).T[a.T > 0],
    "padded": lambda xp, a: a[:, 16:][a[:, :-16] > 0],
    "positions": lambda xp, a: xp.flatnonzero(a),
    "nonzero": lambda xp, a: xp.nonzero(a > 2),
    "rows": lambda xp, a: a[a[:, 0] > 0],
    "constant": lambda xp, a: xp.broadcast_to(a[0, 0], a.shape)[a > 0],
}


@on_cases(SELECTIONS, "transposed", "positions")
def test_selections(compiled_device, case):
    for shape in ((37, 51), (131, 208)):
        check(compiled_device, SELECTIONS[case], sample(shape, np.int16))
