"""Arrays on WebGPU. A shader takes a twentieth of a second or more to compile, so each test puts much in few."""

import gc
import sys

import numpy as np
import pytest

import baracuda as bc
from baracuda._backends.wgpu import adapter, schedules
from baracuda._cli.main import main
from baracuda._engine import devices
from baracuda._engine.engine import Engine
from baracuda.errors import DTypeError, ExchangeError, OutOfMemoryError, UnavailableError, UnsupportedError
from tests.backends.webgpu import default_to, flushes_subnormals, open_webgpu
from tests.compare import DTYPES, FLOAT8_DTYPES, assert_same, compare, noise, sample

wgpu, small, plain = (default_to(f"wgpu/{name}") for name in ("eager", "small", "plain"))


def test_copies_keep_every_byte(wgpu):
    for dtype in DTYPES:
        host = sample(7, dtype)
        array = bc.asarray(host, device="cpu").to_device("wgpu")
        assert array.device == "wgpu"
        for part in (slice(None), slice(1, 6), slice(3, 4), slice(2, 2)):
            assert_same(array[part].to_device("cpu").get(), host[part])


def test_a_chain_is_one_launch_and_compiles_once(wgpu):
    host = noise(1000, np.float32)
    x = bc.asarray(host)
    for scale, compiles in ((2.0, 1), (3.0, 0)):
        with bc.profile() as profile:
            got = (bc.sqrt(x * scale + 1) / x - x).get()
        assert (profile.launches, profile.compiles) == (1, compiles)
        assert_same(got, np.sqrt(host * scale + 1) / host - host)
    assert "@compute" in str(bc.explain(x * 2))


def test_the_compiler_may_not_simplify(wgpu):
    def traps(xp, a, b):
        cancelled = a - a, a / a, xp.where(abs(a) < 1, a, 0).astype(np.int32).astype(np.float32)
        return (
            *cancelled,
            (a + b) - a,
            a * b + a,
            a * 0,
            a + 0,
            a != a,
            ~(a < b),
            xp.where(a < b, a, b),
            a * 3 * 0.1,
            a / 3,
        )

    values = np.array([0.0, -0.0, np.nan, np.inf, 1e30, 1 + 2**-23, -1 / 3, 1e-45], np.float32)
    values = values[:-1] if flushes_subnormals() else values
    compare(traps, *map(np.ravel, np.meshgrid(values, values)))


def test_a_widened_integer_keeps_its_sign(wgpu):
    compare(lambda xp, a: (abs(a.astype(np.int64)), a.astype(np.int64) // 3), sample(9, np.int32))


@pytest.mark.parametrize("dtype", ["bool", "int8", "float16", "complex128"])
def test_assigning_to_views_leaves_their_neighbours(wgpu, dtype):
    def assign(xp, a, b):
        a[1::2, 1:-1:3] = b[::-2, :-2:3][:4]
        a[:, 1:] += a[:, :-1]
        return a.T.copy(), xp.roll(a, 2, 1)

    compare(assign, sample((9, 71), dtype), sample((9, 71), dtype, 1), layout=False)


def test_one_buffer_as_several_dtypes(wgpu):
    def mix(xp, a):
        a.view(np.uint8)[1:9] += a.view(np.int16)[20:28].astype(np.uint8)
        a[2:10].view(np.complex64)[...] *= 2

    compare(mix, sample(16, np.float32) + 0.5)  # a zero with its low byte changed would be subnormal


@pytest.mark.parametrize(("shape", "axis"), [((70_001,), 0), ((300, 5), 0), ((3, 40, 7), (1, 2)), ((50, 9), 1)])
def test_reductions(wgpu, shape, axis):
    def reduce(xp, a, b):
        return a.sum(axis), (a * b).max(axis), (b > 3).any(axis), b.sum(axis), xp.bitwise_xor.reduce(b, axis)

    compare(reduce, sample(shape, np.float32), sample(shape, np.int8, 1))


def test_positions_are_of_the_first_extreme_or_nan(wgpu):
    values = sample((4, 5000), np.float64)
    values[1, [4100, 4700]], values[2] = np.nan, -np.inf
    compare(lambda xp, a: (a.argmax(1), a.argmin(1), a.min(1), a[:, :9].argmax(1)), values)


def test_sums_are_pairwise_and_the_same_unfused(wgpu):
    host = noise(1 << 20, np.float32)
    name = f"{wgpu}/unfused"
    devices._engines.setdefault(name, Engine(name, devices.get_engine().backend, fusion=False))
    # The remainder has a loop, so a thread of the fused kernel takes fewer levels of the tree.
    fused, unfused = (((bc.asarray(host, device=each) % 3 % 4) * 0.1).sum().get() for each in (wgpu, name))
    assert fused == unfused
    assert abs(fused / (host * np.float32(0.1)).sum(dtype=np.float64) - 1) < 4 * np.finfo(np.float32).eps


def test_scans_and_masks(wgpu):
    def scan(xp, a, b):
        return a.cumsum(), xp.maximum.accumulate(b, 0), a[a > 1], xp.nonzero(b)

    compare(scan, sample(5000, np.int16), sample((70, 3), np.float32), layout=False)


def test_gathers_and_scatters(wgpu):
    def index(xp, a, small, i):
        gathered = a[i]
        small[i] = i.astype(np.int8)
        xp.add.at(a, i, 0.5)
        return gathered, xp.bincount(i % 7)

    compare(index, sample(9, np.float32), sample(9, np.int8), sample(3000, np.int64))


def test_products(wgpu):
    a, b = sample((33, 300), np.float32), sample((300, 17), np.float32)
    compare(lambda xp, a, b: (a @ b, xp.convolve(a[0], b[:40, 0], "same"), xp.convolve(a.ravel(), b.ravel())), a, b)


def test_sorting_and_searching(wgpu):
    values = sample((3, 77), np.float32) + 5
    values[0, [3, 50]] = np.nan

    def order(xp, a):
        ordered = xp.sort(a)
        places = [xp.searchsorted(ordered[0], a[1], side) for side in ("left", "right")]
        return ordered, xp.argsort(a, kind="stable"), places, xp.median(a[1:], 1), xp.sort(a[:, :1])

    compare(order, values, layout=False)


def test_folds_in_order(wgpu):
    def fold(xp, a, b, i):
        xp.multiply.at(b, i, -1)
        rows = xp.subtract.reduce(a, initial=3, where=a > -2), xp.subtract.accumulate(a)
        return *rows, xp.add.reduceat(a, [5, 2, 40, 30_000]), xp.subtract.reduceat(a, [0, 31_000])

    compare(fold, sample(31_007, np.float32), sample((9, 2), np.int8), sample(99, np.int64))


def test_joining_many(wgpu):
    compare(lambda xp, *parts: xp.stack(parts, 1), *[sample((2, 3), np.int16, seed) for seed in range(70)])


def test_random_numbers_are_the_cpus(wgpu, monkeypatch):
    def draw():
        rng = bc.random.default_rng(3)
        arrays = [rng.random(99), rng.standard_normal(99, np.float32), rng.standard_normal(99), rng.integers(-9, 9, 99)]
        return [each.get() for each in (*arrays, rng.integers(0, 2**62 + 9, 99), rng.permutation(99))]

    ours = draw()
    monkeypatch.setattr(devices, "_default", "cpu")
    for got, want in zip(ours, draw(), strict=True):
        assert_same(got, want)


def test_64_bit_indices(wgpu, monkeypatch):
    monkeypatch.setattr(schedules, "NARROW_REACH", 0)
    compare(
        lambda xp, a: (a[::-1].sum(), a.argmin(0), a.cumsum(1), a[a > 0]), sample((40, 70), np.float32), layout=False
    )


def test_work_is_split_at_the_limits(small):
    def split(xp, a, b, i):
        b[1:] += b[:-1]
        xp.add.at(a, i, 1)
        return a[::-1] * 2, a.sum(), b.cumsum(dtype=np.int8)

    compare(split, sample(1000, np.float64), sample(9000, np.int8), sample(500, np.int16), layout=False)


def test_more_arrays_than_bindings(small):
    def many(xp, *arrays):
        total = sum(arrays[1:], arrays[0])
        for each in arrays:
            each += total
        return total

    compare(many, *[sample(50, np.int16, seed) for seed in range(12)])


def test_what_passes_the_limits_is_refused(small):
    with pytest.raises(OutOfMemoryError, match=r"one array may take 4\.00 MiB"):
        bc.asarray(np.zeros(1 << 20))
    with pytest.raises(UnsupportedError, match="at most 7 pieces of memory"):
        (bc.asarray(np.zeros(1 << 13)) + 1).get()


def test_an_adapter_with_no_64_bit_types(plain):
    compare(lambda xp, a, b: ((a * b).sum(1), b.sum(dtype=np.int32)), sample((3, 99), "f4"), sample(99, "i1"))
    x = bc.ones(3, np.float32)
    for statement, words in (
        (lambda: bc.asarray([1.0]), "no float64.*shader-f64"),
        (lambda: x.argmax(), "no int64.*shader-int64"),
    ):
        with pytest.raises(DTypeError, match=words):
            statement()
    with pytest.raises(UnsupportedError, match="no exp of complex64"):
        bc.exp(x * 1j)


def test_a_refusal_names_the_lack_and_loses_nothing(wgpu):
    x = bc.asarray(np.eye(40))
    x += 1
    pending = x * 2
    for statement, error, words in (
        (lambda: x.astype(FLOAT8_DTYPES[0]), DTypeError, "wgpu has no float8_e3m4"),
        (lambda: bc.asarray(np.zeros(2, FLOAT8_DTYPES[0])), DTypeError, "wgpu has no float8_e3m4"),
        (lambda: bc.special.j0(x, out=x), UnsupportedError, "wgpu has no j0"),
        (lambda: bc.linalg.inv(x), UnsupportedError, "wgpu"),
        (lambda: bc.fft.fft(x), UnsupportedError, "wgpu"),
        (lambda: np.from_dlpack(x.to_device("wgpu")), ExchangeError, "wgpu"),
        (lambda: x.__cuda_array_interface__, AttributeError, "wgpu"),
    ):
        with pytest.raises(error, match=words):
            statement()
    assert_same(pending.get(), 2 * np.eye(40) + 2)
    assert_same(x.get(), np.eye(40) + 1)


def test_memory_of_an_array_in_a_cycle_is_used_again(wgpu):
    pool = devices.get_engine().backend.pool
    gc.collect()
    before = pool.used_bytes()
    cycle = [bc.asarray(np.zeros(12_345))]
    cycle.append(cycle)
    assert pool.used_bytes() >= before + 8 * 12_345
    del cycle
    gc.collect()
    assert pool.used_bytes() == before
    assert_same(bc.asarray(np.ones(12_345)).get(), np.ones(12_345))


def test_a_missing_package_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "wgpu", None)
    with pytest.raises(UnavailableError, match="pip install wgpu"):
        adapter._request.__wrapped__()


def test_a_forked_process_is_refused(monkeypatch):
    engine = devices.get_engine(open_webgpu("wgpu/eager"))
    monkeypatch.setattr(engine.backend.queue, "_process", -1)
    with pytest.raises(UnavailableError, match="forked"):
        bc.asarray([1], device=engine.name)


def test_the_doctor_names_the_adapter(wgpu, capsys):
    main(["doctor"])
    (row,) = [line for line in capsys.readouterr().out.splitlines() if line.startswith("WebGPU")]
    assert devices.get_engine().backend.adapter.name in row
