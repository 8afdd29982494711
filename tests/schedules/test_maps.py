"""Elementwise kernels: every way of addressing their operands, at sizes on both sides of each boundary."""

import numpy as np
import pytest

import baracuda as bc
from tests.compare import assert_same, noise, sample
from tests.schedules.support import check, check_tiers, on_cases, on_devices, on_dtypes, run, signed_noise

f32 = np.float32
LENGTHS = (2, 3, 63, 64, 65, 255, 257, 1023, 1024, 1025, 2048, 4097, 8191, 8192, 20011)


def whole(*shapes, dtype=f32):
    return [sample(shape, dtype, seed) for seed, shape in enumerate(shapes)]


def counted(shape, dtype=f32):
    """Every element differs, so that none can stand in for another."""
    return np.arange(np.prod(shape, dtype=int)).reshape(shape).astype(dtype)


@on_dtypes("int8", "float32")
def test_packs_and_tails(compiled_device, dtype):
    for n in LENGTHS:
        check(compiled_device, lambda xp, a, b: (a + b, a == b), *whole(n, n, dtype=dtype))


@on_devices("dtype", ["int16"], ["bool", "int8", "float16", "float32", "float64", "complex64"])
def test_unaligned_operands(compiled_device, dtype):
    for start in (1, 2, 4):
        for n in (5, 4099):

            def shifted(xp, a, b, out, start=start, n=n):
                out[start : start + n] = a[:n] + b[start : start + n]
                return ()

            check(compiled_device, shifted, *whole(n + 9, n + 9, n + 9, dtype=dtype))


def test_mixed_widths(compiled_device):
    def mixed(xp, byte, half, word, double, pair):
        return byte + half, word * double, pair + byte, byte > 0, (half * word).astype(np.int16)

    dtypes = (np.int8, np.float16, np.int32, np.float64, np.complex128)
    for n in (7, 511, 512, 3001):
        check(compiled_device, mixed, *[sample(n, dtype, seed) for seed, dtype in enumerate(dtypes)])


LAYOUTS = {
    "row_and_column": lambda xp, a, b: a * b[0] + b[:, :1],
    "outer_product": lambda xp, a, b: a[:, :1] - b[:1],
    "reversed_and_stepped": lambda xp, a, b: a[::-1, ::-1][:, : a.shape[1] // 2] + b[:, 1::2],
    "padded_rows": lambda xp, a, b: a[:, 4:] + b[:, :-4],
    "element": lambda xp, a, b: a + b[1, 2],
    "short_rows": lambda xp, a, b: a[:, :3] + b[:, 1:4],
    "one_column": lambda xp, a, b: a[:, 1] + b[::-1, 2],
    "diagonal": lambda xp, a, b: xp.diagonal(a) + xp.diagonal(b[::-1]),
    "rolls": lambda xp, a, b: xp.roll(a + 1, (2, -3), (0, 1)) - xp.roll(b, 5, 1),
    "flat_roll": lambda xp, a, b: xp.roll(a + b[0], 7),
    "reshaped_pending": lambda xp, a, b: (a + b[0]).reshape(a.shape[::-1])[1:] * 2,
    "positions": lambda xp, a, b: xp.triu(a, 1) + xp.arange(a.shape[1], dtype=np.int16, device=a.device),
    "joined": lambda xp, a, b: xp.concatenate([a + 1, b * 2], axis=1),
}


@on_cases(LAYOUTS, "row_and_column", "reversed_and_stepped", "short_rows", "rolls", "reshaped_pending", "positions")
def test_layouts(compiled_device, case):
    for shape in ((35, 36), (37, 1100), (300, 41)):
        check(compiled_device, LAYOUTS[case], counted(shape), sample(shape, f32))


@on_dtypes("float16")
def test_several_plain_copies_in_one_loop(compiled_device, dtype):
    """GCC's loop distribution once stored one of these before it had loaded it."""
    check(compiled_device, lambda xp, a, b: xp.stack([a, b, a], axis=1), *whole((70, 45), (70, 45), dtype=dtype))


def test_zero_dimensions(compiled_device):
    check(compiled_device, lambda xp, a, b: (a * b + 1, a < b), np.array(3, f32), np.array(4, np.int8))


@on_devices("rank", [6], [3, 4, 5, 7, 9])
def test_high_rank(compiled_device, rank):
    shape = (3, 2, 4, 2, 5, 3, 2, 2, 3)[:rank]
    check_tiers(compiled_device, lambda xp, a, b: a + b.T, counted(shape), counted(shape[::-1]), tiers=["generic"])
    check(compiled_device, lambda xp, a, b: a + b.T, counted(shape), counted(shape[::-1]))


def _rolled_every_way(xp, a):
    shifted = sum(xp.roll(a, shift, 1) for shift in (1, -1, 64, 700)) + xp.roll(xp.roll(a, 5, 1)[:, ::-1], 130, 1)
    return shifted, (xp.roll(a, 77, 1)[:, ::3] * xp.roll(a[:, ::3], -2, 1)).sum(axis=1)


@pytest.mark.parametrize("compiled_device", ["cpu-jit"], indirect=True)
def test_rolls_wrap_anywhere_in_a_block(compiled_device):
    check(compiled_device, _rolled_every_way, counted((3, 1201)) % 17)


def test_a_long_chain_of_rolls(compiled_device):
    def drift(xp, a):
        for step in range(24):
            a = xp.roll(a, 1 + step % 2, step % 2) + 1
        return a

    check(compiled_device, drift, counted((37, 41)))


GATHERS = {
    "flat": lambda xp, a, i: a.reshape(-1)[i] + 1,
    "rows": lambda xp, a, i: a[i] * 2,
    "columns": lambda xp, a, i: a[:, i] * 2,
    "pairs": lambda xp, a, i: a[i, i[::-1]] + a[i, 0],
    "pending_source": lambda xp, a, i: (a + 1).T[i],
    "pending_index": lambda xp, a, i: a[i[i] // 2, 3],
}


@on_cases(GATHERS, "rows", "pairs")
def test_gathers(compiled_device, case):
    for n in (40, 1500):
        index = np.random.default_rng(n).integers(-36, 36, n).astype(np.int16)
        check(compiled_device, GATHERS[case], counted((37, 44)), index)


@on_dtypes("float32")
def test_tiles_with_ragged_edges(compiled_device, dtype):
    for rows, columns in ((33, 35), (64, 96), (95, 33), (257, 321)):
        check(compiled_device, lambda xp, a, b: a + b.T, *whole((rows, columns), (columns, rows), dtype=dtype))


def _add_in_place(xp, a, b, c):
    a += b.T
    return ()


def _update_both_orders(xp, a, b, c):
    b += 1
    a -= b.T
    return ()


def _more_than_fit(xp, a, b, c):
    return a + b.T + c.T + b[::-1].T + c[:, ::-1].T + b[::-1, ::-1].T


TILES = {
    "in_place": _add_in_place,
    "update_both_orders": _update_both_orders,
    "more_than_fit": _more_than_fit,
    "copy": lambda xp, a, b, c: b.T.copy(),
    "stepped": lambda xp, a, b, c: a[::2] + b[:, ::2].T,
    "two_outputs": lambda xp, a, b, c: (a + b.T, a * c.T),
    "with_broadcasts": lambda xp, a, b, c: a + b.T * c[0][:, None] + c[:, 0],
    "batched": lambda xp, a, b, c: xp.ascontiguousarray(xp.stack([b, c, b]).transpose(0, 2, 1)) + a,
    "outermost": lambda xp, a, b, c: xp.ascontiguousarray(xp.stack([b, c, b], axis=1).T),
}


@on_cases(TILES, "update_both_orders", "more_than_fit", "outermost")
def test_tiles(compiled_device, case):
    for shape in ((45, 70), (97, 34)):
        check(compiled_device, TILES[case], *whole(shape, shape[::-1], shape[::-1], dtype=np.complex128))


def _swap(xp, a, b):
    a[:], b[:] = a + b, a - b


def _shift(xp, a, b):
    a[1:] += a[:-1]


def _reverse(xp, a, b):
    a[:] = a[::-1]


def _interleave(xp, a, b):
    a[1::2] = a[:-1:2] * b[1::2]


def _masked(xp, a, b):
    chosen = b > 0
    a[chosen] += b[chosen]


UPDATES = {"swap": _swap, "shift": _shift, "reverse": _reverse, "interleave": _interleave, "masked": _masked}


@on_cases(UPDATES, "swap", "shift", "masked")
def test_in_place(compiled_device, case):
    for n in (70, 2049, 9001):
        check(compiled_device, lambda *arguments: UPDATES[case](*arguments) or (), counted(n), sample(n, f32))


@on_devices("rank", [2], [1, 3])
def test_stencil_keeps_its_border(compiled_device, rank):
    def relax(xp, u):
        inside = (slice(1, -1),) * rank
        for _ in range(2):
            u[inside] = u[(slice(2, None),) * rank] + u[(slice(None, -2),) * rank] * 2
        return ()

    for shape in ((41, 37, 35), (35, 301, 37), (1031, 35, 4)):
        check(compiled_device, relax, counted(shape[:rank], np.int32))


@on_devices("dtype", ["float64"], ["int8", "float32"])
def test_stencil_in_rows_that_would_leave_threads_idle(compiled_device, dtype):
    def relax(xp, u):
        return u[2:, 1:-1, 1:-1] + u[:-2, 1:-1, 1:-1] + u[1:-1, 2:, 1:-1] + u[1:-1, :-2, 2:]

    for width in (37, 71, 133, 523):
        check(compiled_device, relax, counted((13, 11, width), dtype))


@on_dtypes("float32", kinds="fc")
def test_tiers_give_the_same_bits(compiled_device, dtype):
    def chain(xp, a, b):
        return xp.exp(a * b + a) * b

    for n in (3, 2051):
        check_tiers(compiled_device, chain, signed_noise(n, dtype), signed_noise(n, dtype, 1))


@pytest.mark.parametrize("compiled_device", ["cpu-jit"], indirect=True)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_vector_math_does_not_depend_on_position(compiled_device, dtype):
    def functions(xp, x):
        return xp.exp(x), xp.log(x), xp.sin(x), xp.cos(x), xp.tanh(x), xp.arctan2(x, x * x), x**x, xp.cbrt(x)

    values = noise(67, dtype) * np.resize(np.array([1, 1e-3, 9], dtype), 67)
    long = np.array(run(compiled_device, functions, np.resize(values, 67 * 65)))
    assert_same(long, np.tile(long[:, :67], 65))
    alone = [run(compiled_device, functions, np.array(value)) for value in values]
    assert_same(np.array(alone).T, long[:, :67])
    # Extreme neighbours send a vector down its slow path.
    values[::3] = np.resize(np.array([np.nan, np.inf, 1e30, -1], dtype), 23)
    beside = np.array(run(compiled_device, functions, values))
    assert_same(beside[:, 1::3], long[:, 1:67:3])


@on_devices("dtype", ["float32"], ["float16", "bfloat16", "float64", "complex64", "complex128"])
def test_many_long_functions_give_the_bits_of_a_few(compiled_device, dtype):
    def iterate(xp, x):
        y = x
        for _ in range(9):
            y = xp.sin(y) ** x
        return y

    check_tiers(compiled_device, iterate, np.linspace(0.5, 1.5, 20_000).astype(dtype), tiers=["generic"])


def test_scalars_of_every_width_reach_the_kernel(compiled_device):
    values = [np.int8(-3), np.complex128(2 - 1j), np.float16(1.5), np.int64(1 << 40), np.bool_(True), np.complex64(3j)]
    arrays = [sample(100, value.dtype) for value in values]
    results = [bc.asarray(array) + value for array, value in zip(arrays, values, strict=True)]
    bc.synchronize()
    for result, array, value in zip(results, arrays, values, strict=True):
        assert_same(result.get(), array + value)
