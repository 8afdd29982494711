"""Long reductions: along rows, down columns, split among blocks, and in several passes."""

import math

import numpy as np
import pytest

import baracuda as bc
from baracuda.dtypes import kind
from tests.compare import assert_same, noise, sample
from tests.schedules.support import (
    assert_all_same,
    check,
    check_tiers,
    on_cases,
    on_devices,
    on_dtypes,
    run,
    scattered,
    signed_noise,
)

f32 = np.float32

# An axis, and shapes on both sides of a pack, a warp, a block, a step and a split.
GEOMETRIES = {
    "full": (None, [(n,) for n in (33, 64, 127, 1024, 4099, 16384, 16385, 32771, 70001, 150000)]),
    "rows": (1, [(37, 33), (300, 47), (9, 515), (5, 4097), (5, 16387), (6, 40001)]),
    "packed_rows": (1, [(37, 48), (300, 64), (9, 528), (5, 4112), (5, 40000)]),
    "columns": (0, [(33, 37), (515, 35), (40, 1031), (2100, 131)]),
    "packed_columns": (0, [(33, 48), (515, 64), (40, 1040), (2100, 144), (4500, 256)]),
    "three_columns": (0, [(33, 3), (1025, 3), (40001, 3)]),
    "four_columns": (0, [(33, 4), (1025, 4), (40001, 4)]),
    "six_columns": (0, [(33, 6), (9001, 6)]),
    "tree_of_columns": (0, [(9001, 64), (70001, 33)]),
    "many_columns": (0, [(33, 1_100_001), (100, 1 << 19)]),
    "small_slabs": (1, [(1001, 33, 3), (301, 40, 5), (301, 37, 12)]),
    "middle": (1, [(5, 70, 36), (37, 600, 44)]),
    "middle_of_pairs": (1, [(5, 70, 2), (37, 4500, 2)]),
    "outer_axes": ((0, 2), [(9, 5, 36), (37, 6, 1100)]),
    "odd_outer_axes": ((0, 2), [(9, 5, 35), (37, 6, 1101), (1001, 7, 37)]),
    "short_lines": ((0, 2), [(7001, 5, 3), (301, 37, 16)]),
    "alternate_axes": ((0, 2), [(9, 5, 11, 37), (41, 3, 35, 39)]),
}


def _summaries(axis):
    def summaries(xp, a):
        results = [xp.sum(a, axis=axis), xp.max(a, axis=axis)]
        return results if isinstance(axis, tuple) else [*results, xp.argmin(a, axis=axis)]

    return summaries


@on_cases(GEOMETRIES, "full", "rows", "columns", "packed_columns", "outer_axes", "odd_outer_axes")
def test_geometries(compiled_device, case):
    axis, shapes = GEOMETRIES[case]
    for shape in shapes:
        values = np.random.default_rng(0).integers(-1000, 1000, shape).astype(f32)
        check(compiled_device, _summaries(axis), values)


# Narrow elements move several at a time even where rows, or the lines of a view, do not hold whole packs.
NARROW = {
    "columns": (lambda xp, a: a.sum(axis=0), [(33, 9), (700, 37), (301, 1001)]),
    "three_columns": (lambda xp, a: a.argmax(axis=0), [(35, 3), (40003, 3)]),
    "seven_columns": (lambda xp, a: a.sum(axis=0), [(35, 7), (40003, 7)]),
    "slabs": (lambda xp, a: a[:, :, ::-1].max(axis=1), [(37, 35, 11), (5, 901, 37)]),
    "inside": (lambda xp, a: a[1:-1, 1:-1].sum(), [(5, 301), (301, 263)]),
    "position_inside": (lambda xp, a: a[1:-1, 1:-1].argmax(), [(5, 301), (301, 263)]),
}


@on_cases(NARROW, "columns", "three_columns", "inside")
def test_narrow_elements(compiled_device, case):
    function, shapes = NARROW[case]
    for shape in shapes:
        check(compiled_device, function, np.random.default_rng(0).integers(-128, 128, shape, np.int8))


@on_cases(NARROW)
def test_narrow_elements_give_the_same_bits_in_every_tier(compiled_device, case):
    function, shapes = NARROW[case]
    for shape in shapes:
        check_tiers(compiled_device, function, signed_noise(shape, np.float16))


def _check_every_reduction(device, dtype, axis, shapes):
    letter = kind(np.dtype(dtype))
    narrow = letter == "f" and np.dtype(dtype).itemsize == 2

    def reductions(xp, a, factors):
        # NumPy rounds half precision at each step down a column, where we accumulate in float32.
        total = a.astype(f32).sum(axis=axis).astype(dtype) if narrow and xp is np else a.sum(axis=axis)
        extremes = [each(a, axis=axis) for each in (xp.max, xp.min, xp.argmax, xp.argmin, xp.any, xp.all)]
        # The sign of a complex product's zero part depends on the order.
        return total, factors.prod(axis=axis) + np.zeros((), dtype), *extremes

    for shape in shapes:
        share = 1.5 / (math.prod(shape) if axis is None else shape[axis])
        rare = {"b": [0], "u": [0, 2, 3], "i": [0, -1, 3], "f": [0, -1, 2], "c": [0, 1j, 1 + 1j, 1 - 1j]}[letter]
        factors = scattered(shape, dtype, rare, share, 1)
        inputs = [sample(shape, dtype), scattered(shape, dtype, rare, share), scattered(shape, dtype, [1], share, 0, 0)]
        if letter in "iu":
            limits = np.iinfo(dtype)
            inputs += [np.full(shape, limits.min, dtype), np.full(shape, limits.max, dtype)]
        if letter in "fc":
            special = [np.nan, np.inf, -np.inf]
            inputs += [scattered(shape, dtype, special, share), np.full(shape, -np.inf, dtype)]
            inputs += [np.full(shape, np.inf, dtype), np.full(shape, np.nan, dtype), np.full(shape, -0.0, dtype)]
        for values in inputs:
            check(device, reductions, values, factors)


@on_dtypes("bool", "int8", "float16", "complex128")
def test_every_reduction_along_rows(compiled_device, dtype):
    _check_every_reduction(compiled_device, dtype, 1, [(37, 45), (5, 33001)])


@on_dtypes("float32")
def test_every_reduction_down_columns(compiled_device, dtype):
    _check_every_reduction(compiled_device, dtype, 0, [(45, 48), (1100, 48)])


@on_dtypes()
def test_every_reduction_of_everything(compiled_device, dtype):
    _check_every_reduction(compiled_device, dtype, None, [(45,), (70001,)])


def test_zeros_of_either_sign_tie(compiled_device):
    for n in (100, 40001):
        values = scattered(n, f32, [0.0, -0.0], 0.1, rest=-1)
        check(compiled_device, lambda xp, a: (a.argmax(), (-a).argmin()), values)


def test_positions_in_rows_that_rise_and_tie_beside_other_work(compiled_device):
    def positions(xp, a):
        found = a.argmax(axis=1), a[:, ::-1].argmin(axis=1), a.max(axis=1)
        a *= -1
        return found

    for n in (40, 1024, 2051):
        steps = np.random.default_rng(n).integers(1, n, (9, 1))
        check(compiled_device, positions, (np.arange(n) // steps).astype(f32))


def test_a_position_in_a_large_transposed_array_counts_in_c_order(device):
    for values in ([3], [np.nan]):
        matrix = scattered((1031, 1033), f32, values, 1e-5)
        check(device, lambda xp, a: (a.T.argmax(), (-a).T[::-1].argmin(), a[:, None, 1:].T.argmax()), matrix)


VIEWS = {
    "transposed": lambda xp, a: (a.T.sum(), a.T.argmax()),
    "reversed": lambda xp, a: (a[::-1, ::-1].sum(axis=1), a[::-1, ::-1].argmax(axis=1)),
    "stepped": lambda xp, a: (a[:, ::2].sum(axis=0), a[:, ::2].argmax(axis=0)),
    "inside": lambda xp, a: (a[1:-1, 1:-1].sum(), a[1:-1, 1:-1].argmin()),
    "broadcast_along": lambda xp, a: xp.broadcast_to(a[:, :1], a.shape).sum(axis=1),
    "broadcast_across": lambda xp, a: xp.broadcast_to(a[0], a.shape).sum(axis=1),
    "broadcast_all": lambda xp, a: xp.broadcast_to(a[0, 0], a.shape).argmax(axis=0),
    "rolled": lambda xp, a: (xp.roll(a, 3, 1) * a).sum(axis=1),
    "times_vector": lambda xp, a: (a @ a[0], a[:, 0] @ a),
    "pairs": lambda xp, a: (a[:, None, :3] - a[None, :, :3]).max(axis=1),
    "gathered": lambda xp, a: a[a[:, 0] % 7].sum(axis=0),
    "positions": lambda xp, a: xp.tril(a).sum(axis=1),
    "both_axes": lambda xp, a: (a.sum(axis=0), a.sum(axis=1), a.sum()),
    "with_an_epilogue": lambda xp, a: a.sum(axis=0) * a[0] + a.min(axis=0),
}


@on_cases(VIEWS, "transposed", "broadcast_across", "pairs", "with_an_epilogue")
def test_views(compiled_device, case):
    for shape in ((37, 45), (601, 71)):
        check(compiled_device, VIEWS[case], np.random.default_rng(0).integers(-999, 999, shape).astype(np.int32))


def test_elements_a_sector_apart(compiled_device):
    for shape in ((37, 300), (3, 5000), (1, 80_001)):
        values = np.random.default_rng(0).integers(-999, 999, shape).astype(f32)
        check(compiled_device, lambda xp, a: (a[:, ::-8].sum(axis=1), a[:, ::-8].argmax(axis=1)), values)
    check_tiers(compiled_device, lambda xp, a: (a * 2)[:, ::9].sum(axis=1), signed_noise((37, 3000), f32))


def _centre_in_place(xp, a):
    a -= a.max(axis=1, keepdims=True)
    return a.sum(axis=1)


def _three_passes(xp, a):
    below = a - a.max(axis=1, keepdims=True)
    total = below.sum(axis=1, keepdims=True)
    return below * 2 - total, total


def _heavy(xp, a):
    for step in range(12):
        a = (a * 3 + step) % 7
    return a - a.sum(axis=1, keepdims=True)


def _store_while_reducing(xp, a):
    a += 1
    return a.sum(axis=1)


PASSES = {
    "three": _three_passes,
    "in_place": _centre_in_place,
    "rolled": _heavy,
    "one_with_a_store": _store_while_reducing,
    "no_store": lambda xp, a: (a == a.max(axis=1, keepdims=True)).sum(axis=1),
    "position": lambda xp, a: a + a.argmax(axis=1, keepdims=True),
}


@on_cases(PASSES, "three", "in_place", "rolled")
def test_passes_along_rows(compiled_device, case):
    # In registers, in a loop, and too long for one block.
    for shape in ((37, 45), (7, 1001), (5, 9001), (5, 33001)):
        check(compiled_device, PASSES[case], sample(shape, np.int32))


@on_devices("case", ["three"], PASSES)
def test_passes_along_packed_rows(compiled_device, case):
    for shape in ((37, 48), (5, 8000)):
        check(compiled_device, PASSES[case], sample(shape, np.int32))


@on_cases(PASSES, "in_place")
def test_passes_down_columns(compiled_device, case):
    for shape in ((5, 45, 36), (5, 300, 3), (5, 1100, 36)):
        check(compiled_device, PASSES[case], sample(shape, np.int32))


@on_cases(GEOMETRIES, "full", "packed_columns")
def test_tiers_give_the_same_bits(compiled_device, case):
    axis, shapes = GEOMETRIES[case]
    for shape in shapes:
        check_tiers(compiled_device, lambda xp, a: (a * a[::-1]).sum(axis=axis), signed_noise(shape))


def test_a_long_expression_is_written_out_once_and_gives_the_same_bits(compiled_device):
    def inertia(xp, points, centres):
        return ((points[:, None] - centres) ** 2).sum(axis=2).min(axis=1).sum()

    hosts = signed_noise((5003, 16)), signed_noise((16, 16), seed=1)
    check_tiers(compiled_device, inertia, *hosts, tiers=["unfused"])
    assert str(bc.explain(inertia(bc, *map(bc.asarray, hosts)))).count("\n") < 1000


@on_dtypes("float32", kinds="fc")
def test_passes_give_the_same_bits(compiled_device, dtype):
    def normalize(xp, a):
        squares = a * a
        return squares * squares.sum(axis=1, keepdims=True)

    for shape in ((37, 45), (5, 5001)):
        check_tiers(compiled_device, normalize, signed_noise(shape, dtype))


@on_dtypes("float32", kinds="fc")
def test_alignment_changes_no_bit(compiled_device, dtype):
    for n in (100, 70001):
        values = signed_noise(n, dtype)
        aligned = run(compiled_device, lambda xp, a: a.sum(), values)[0]
        for shift in (1, 2):
            padded = np.concatenate([values[:shift], values])
            assert_same(run(compiled_device, lambda xp, a, shift=shift: a[shift:].sum(), padded)[0], aligned)


def test_an_extreme_is_of_the_elements_before_an_update_in_its_kernel(compiled_device):
    def brighten(xp, a):
        greatest = a.max()
        a += 100
        return greatest

    for n in (1000, 70003):
        check(compiled_device, brighten, (np.arange(n) % 9).astype(np.int8))


@pytest.mark.parametrize("part", [..., slice(1, None)], ids=["whole", "part"])
def test_indices_are_overwritten_beside_a_reduction_of_what_they_gather(compiled_device, part):
    def relabel(xp, labels, table):
        new = table[labels[part]]
        total = new.sum()
        labels[part] = new
        return total

    check(compiled_device, relabel, np.arange(9003) % 9, np.arange(9) << 26)


@on_devices("dtype", ["int8"], ["uint8", "bool"])
def test_an_extreme_of_bytes_is_found_in_every_place_of_a_pack(compiled_device, dtype):
    def extremes(xp, a):
        return [f(a, axis=axis) for f in (xp.max, xp.min) for axis in (0, 1)]

    for n in (64, 67):
        values = np.where(np.eye(n), np.arange(n) * 4 + 1, 0) + np.where(np.eye(n, k=3), -np.arange(n), 0)
        check(compiled_device, extremes, values.astype(dtype))


def test_reruns_give_the_same_bits(compiled_device):
    """The counters that find the last block to finish must be left as they were found."""
    values = signed_noise(200_001)
    first = run(compiled_device, lambda xp, a: a.sum(), values)
    for _ in range(3):
        assert_all_same(run(compiled_device, lambda xp, a: a.sum(), values), first, "rerun")


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("shape", [(1 << 21,), (1 << 17, 16)], ids=["full", "columns"])
def test_sums_are_as_accurate_as_pairwise(compiled_device, dtype, shape):
    # Equal terms are the hard case, since their rounding errors do not cancel.
    for values in (noise(shape, dtype), np.full(shape, 0.1, dtype)):
        columns = np.ascontiguousarray(values.reshape(len(values), -1).T)[:2]
        exact = np.array([math.fsum(column.tolist()) for column in columns])
        total = run(compiled_device, lambda xp, a: a.sum(axis=0), values)[0].reshape(-1)[:2]
        # Pairwise summation's bound is one rounding, of half an epsilon, for each level of its tree.
        bound = math.log2(len(values)) * np.finfo(dtype).eps / 2
        assert (abs(total - exact) <= bound * exact).all()
