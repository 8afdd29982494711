"""The CUDA schedules that are chosen by shape and alignment: each is reached, and gives NumPy's bits."""

import gc

import numpy as np
import pytest

import baracuda as bc
from baracuda._array import primitives
from baracuda._backends.cuda import emitter
from baracuda._backends.cuda.backend import CudaBackend
from baracuda._backends.cuda.packs import plan_loads, plan_stores
from baracuda._engine import devices
from baracuda._routines import assembly, padding
from tests.compare import assert_same
from tests.schedules.support import check, fresh_device
from tests.schedules.test_nvrtc import Recorder
from tests.schedules.views import check_seed, distinct

on_cuda_schedules = pytest.mark.parametrize(
    "compiled_device", ["emulated", pytest.param("cuda", marks=pytest.mark.gpu)], indirect=True
)


def _add_reversed(xp, a, b):
    a[3:-2] += b[::-1][:-5] + b[1:-4]
    return ()


def _stencil(xp, u):
    return u[2:, 1:-1, 1:-1] + u[1:-1, :-2, 1:-1] - u[1:-1, 1:-1, 2:] + u[:-2, 1:-1, :-2]


def _relax_and_roll(xp, u, v):
    u[1:-1, 2:-1] = u[2:, 2:-1] + u[1:-1, :-3] + u[:-2, 3:]
    return xp.roll(v, -2, 1) + xp.roll(v, (1, 1), (0, 1))


# A function, the shapes and dtype of its inputs, and something that only its schedule's source contains.
SCHEDULES = {
    "unaligned": (_add_reversed, [(9001,), (9001,)], "int8", "load_unaligned"),
    "skewed_rows": (lambda xp, a: a[1:, ::-1] + a[:-1], [(14, 531)], "int16", "load_unaligned"),
    "stencil": (_stencil, [(13, 11, 142)], "float32", "p.stacks_along"),
    "row_ends": (_relax_and_roll, [(21, 131), (21, 131)], "float32", "p.start"),
    "small_squares": (lambda xp, a: a.T.copy(), [(128, 123)], "uint8", "p.stacks_along"),
    "overlapping": (lambda xp, a, b: b + a.T, [(531, 75), (75, 531)], "int8", "write_tile_row"),
    "odd_squares": (lambda xp, a, b: a + b.T, [(123, 127), (127, 123)], "float32", "p.tiles_down"),
    "box": (lambda xp, a: a.transpose(1, 0, 2).copy(), [(67, 45, 3)], "float32", "p.volume"),
    "table": (lambda xp, a, b: xp.stack([a, b, a + b], 1), [(2101,), (2101,)], "int8", "write_span"),
    "channels": (lambda xp, a: a.T.copy(), [(8200, 3)], "uint8", "store_pack"),
    "columns": (lambda xp, a: a[:, xp.arange(60, device=a.device) * 7 % 50], [(126, 50)], "float64", "p.tiles_down"),
}


def sources_of(monkeypatch, function, *hosts):
    recorder = Recorder()
    fresh_device(monkeypatch, CudaBackend(recorder))
    arrays = [bc.asarray(each) for each in hosts]
    _alive = function(bc, *arrays)
    bc.synchronize()
    return list(recorder.sources)


def inputs_of(case):
    _, shapes, dtype, _ = SCHEDULES[case]
    return [distinct(shape, dtype, seed) for seed, shape in enumerate(shapes)]


@pytest.mark.parametrize("case", SCHEDULES)
def test_the_schedule_is_chosen(monkeypatch, case):
    function, _, _, mark = SCHEDULES[case]
    assert any(mark in source for source in sources_of(monkeypatch, function, *inputs_of(case)))


@on_cuda_schedules
@pytest.mark.parametrize("case", SCHEDULES)
def test_the_schedule_is_right(compiled_device, case):
    check(compiled_device, SCHEDULES[case][0], *inputs_of(case))


@pytest.mark.gpu
@pytest.mark.parametrize("compiled_device", ["cuda"], indirect=True)
@pytest.mark.parametrize("first", range(0, 84, 7))
def test_random_views(compiled_device, first):
    for seed in range(first, first + 7):
        check_seed(compiled_device, seed)


@pytest.mark.gpu
@pytest.mark.parametrize("compiled_device", ["cuda"], indirect=True)
@pytest.mark.parametrize("case", SCHEDULES)
def test_the_schedule_is_right_with_wide_indices(compiled_device, monkeypatch, case):
    monkeypatch.setattr(emitter, "_NARROW_REACH", 0)
    device = fresh_device(monkeypatch, devices.get_engine(compiled_device).backend)
    check(device, SCHEDULES[case][0], *inputs_of(case))


def test_sizes_and_lags_stay_out_of_the_source(monkeypatch):
    def sweep(xp, a):
        for lag in range(3, 40):
            _alive = a[lag:] * a[:-lag], a[: 400 * lag].reshape(-1, 100)[2:] - a[: 400 * lag].reshape(-1, 100)[:-2]
            bc.synchronize()

    assert len(sources_of(monkeypatch, sweep, np.zeros(20_000, np.float32))) <= 8


def test_moves_cover_what_is_wanted_and_are_aligned():
    rng = np.random.default_rng(0)
    for _ in range(300):
        itemsize = int(rng.choice((1, 2, 4, 8)))
        width = int(rng.choice([each for each in (1, 2, 4, 8, 16) if each * itemsize <= 16]))
        phase, offsets = int(rng.integers(width)), sorted(set(rng.integers(-20, 20, rng.integers(1, 40)).tolist()))
        loaded = set()
        for first, count, unit in plan_loads(offsets, width, phase, itemsize):
            # Nothing is loaded beyond the aligned pack that holds a wanted element.
            assert {first, first + count - 1} <= set(offsets) if unit else not (phase + first) % count + width % count
            loaded.update(range(first, first + count))
        assert loaded >= set(offsets)
        stores = list(plan_stores(offsets, width, phase))
        assert [first + lane for first, count in stores for lane in range(count)] == offsets
        assert not any((phase + first) % count or width % count for first, count in stores)


@on_cuda_schedules
def test_scalar_divisors_give_the_quotient(compiled_device):
    for dtype in (np.float32, np.float64):
        limits = np.finfo(dtype)
        top = np.ldexp(dtype(1), limits.maxexp - 1)
        values = np.array([0, -0.0, 1, -3, 0.1, limits.max, limits.tiny * 1.5, limits.smallest_subnormal * 3], dtype)
        divisors = (2, 0.25, 3, -2, 0, np.inf, top, top / 2, limits.tiny, limits.tiny / 2)
        for divisor in map(dtype, divisors):
            check(compiled_device, lambda xp, a, divisor=divisor: a / divisor, values)


@on_cuda_schedules
def test_short_uneven_rows_are_joined(compiled_device, monkeypatch):
    monkeypatch.setattr(assembly, "_BEYOND_CACHE", 0)
    parts = distinct((701, 3), "float32"), distinct((701, 0), "float32"), distinct((701, 4), "int8")
    check(compiled_device, lambda xp, a, b, c: xp.hstack([a, b, c[:, ::-2], a[:, :1]]), *parts)


@on_cuda_schedules
def test_the_last_write_wins_when_indices_come_again(compiled_device, monkeypatch):
    monkeypatch.setattr(primitives, "_REMEMBERED_FROM", 0)
    host, values = np.random.default_rng(0).integers(-40, 40, 50), np.arange(50, dtype=np.float32)
    index, amounts = bc.asarray(host), bc.asarray(values)
    for turn in range(5):
        if turn == 3:
            index[:25] = host[:25] = 7
        target, wanted = bc.asarray(np.full(40, -1, np.float32)), np.full(40, -1, np.float32)
        target[index], wanted[host] = amounts, values
        assert_same(target.get(), wanted)
    gc.collect()
    remembered = len(primitives._last_writes)
    del index
    gc.collect()
    assert len(primitives._last_writes) == remembered - 1


@pytest.mark.gpu
@pytest.mark.parametrize("compiled_device", ["cuda"], indirect=True)
@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int16, np.uint16])
def test_every_pair_of_narrow_integers_divides_as_wide_ones_do(compiled_device, dtype):
    every = bc.arange(np.iinfo(dtype).min, np.iinfo(dtype).max + 1, dtype=np.int32)
    narrow = every.astype(dtype)
    for divide in (bc.floor_divide, bc.remainder):
        for part in range(0, every.size, 4096):
            wanted = divide(every[part : part + 4096, None], every).astype(dtype)
            assert bc.array_equal(divide(narrow[part : part + 4096, None], narrow), wanted)


@pytest.mark.parametrize("mode", ["edge", "wrap", "reflect", "symmetric"])
def test_large_narrow_arrays_are_padded_by_copies(device, monkeypatch, mode):
    monkeypatch.setattr(padding, "_LARGE", 0)
    check(device, lambda xp, a: xp.pad(a, ((2, 1), (0, 3)), mode), distinct((9, 14), "uint8"))
