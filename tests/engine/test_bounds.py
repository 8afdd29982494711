"""Nothing grows without bound: the tape, what it keeps alive, the caches, or the time spent compiling."""

import contextlib
import gc
import types

import numpy as np
import pytest

import baracuda as bc
from baracuda._compiler import by_size, layout, liveness
from baracuda._compiler.site import Site
from baracuda._engine import engine as engine_module
from baracuda._engine import runner, tiers
from baracuda._engine.buffer import Buffer


def count_alive(kind):
    gc.collect()
    return sum(type(each) is kind for each in gc.get_objects())


def watch_memory(backend):
    """Return a list whose one item is the most bytes that have been in use."""
    peak, allocate = [0], backend.allocate

    def watched(nbytes):
        block = allocate(nbytes)
        peak[0] = max(peak[0], backend.bytes_in_use())
        return block

    backend.allocate = watched
    return peak


def test_a_chain_of_100_000_operations(device):
    x = bc.zeros(4)
    tape = x._layout.engine.tape
    for _ in range(100_000):
        x = x + 1
        assert len(tape) <= engine_module.MAX_ENTRIES + 1
    assert x.get().tolist() == [100_000] * 4


@pytest.mark.parametrize("size", [4, liveness.PARK_FROM])
def test_a_long_chain_needs_few_plans_and_little_memory(engine, size):
    peak = watch_memory(engine.backend)
    x = bc.zeros(size, "f4")
    for _ in range(5000):
        x = x * 1 + 1
    assert (x.get() == 5000).all()
    assert engine.backend.compiled <= 12
    assert peak[0] <= 3 * x.nbytes


def test_a_chain_that_is_flushed_at_every_step_does_not_grow_its_recipe(engine):
    x = bc.zeros(liveness.PARK_FROM, "f4")
    for _ in range(100):
        x = x + 1
        engine.flush()
        assert len(getattr(x._buffer.note, "steps", ())) <= 32
    assert (x.get() == 100).all()


@pytest.mark.parametrize("start", [lambda n: bc.asarray(np.zeros(n)), bc.zeros], ids=["stored", "pending"])
@pytest.mark.parametrize("history", [False, True])
def test_a_loop_that_reads_each_round_does_not_recompute_from_its_start(engine, monkeypatch, start, history):
    monkeypatch.setattr(liveness, "PARK_FROM", 0)
    x = start(40)
    names = [x]
    for i in range(1, 60):
        x = x * 1 + 1
        names += [x] * history
        assert float(x.max()) == i
    assert engine.backend.compiled <= 8


def test_the_history_of_a_loop_is_stored(engine, monkeypatch):
    monkeypatch.setattr(liveness, "PARK_FROM", 0)
    history = [bc.asarray(np.zeros(40))]
    for _ in range(30):
        history.append(history[-1] * 1 + 1)
    assert [float(each.max()) for each in reversed(history)] == list(range(30, -1, -1))
    assert engine.backend.compiled <= 3


def test_a_value_made_from_no_memory_is_stored_if_it_is_costly_and_used_often(engine, monkeypatch):
    monkeypatch.setattr(liveness, "PARK_FROM", 0)
    ramp = bc.arange(9.0)
    wave = bc.exp(bc.sin(ramp))
    for _ in range(5):
        float((wave * ramp).sum())
    assert wave._buffer.block is not None
    assert ramp._buffer.block is None


@pytest.mark.parametrize("profiled", [False, True])
def test_a_loop_with_changing_shapes_keeps_every_cache_bounded(engine, monkeypatch, profiled):
    for module, name in (by_size, "MAX_CACHED"), (runner, "_MAX_PLANS"):
        monkeypatch.setattr(module, name, 16)
    monkeypatch.setattr(liveness, "PARK_FROM", 0)
    x = bc.asarray(np.ones(400))

    def run(sizes):
        for n in sizes:
            table = x[:n, None] + x[:9]
            scaled = table * 2
            assert float(scaled.sum()) == 36 * n

    run(range(2, 40))
    sites, buffers = count_alive(Site), count_alive(Buffer)
    with bc.profile() if profiled else contextlib.nullcontext():
        run(range(40, 240))
        assert not engine.runner.lines
    assert count_alive(Site) <= sites + 100
    assert count_alive(Buffer) <= buffers
    assert len(engine.runner._plans) + len(engine.runner._older) <= 16
    assert len(engine.runner._untried) <= 16
    assert len(layout._interned) <= 17
    assert len(engine.recipes._heavy) <= 32
    assert not list(engine.recipes.outstanding())
    assert engine.backend.bytes_in_use() == x.nbytes


def test_the_tape_does_not_keep_every_upload_alive(new_engine):
    engine = new_engine(memory=16 * 40_000)
    peak = watch_memory(engine.backend)
    total = bc.zeros(1000)
    for _ in range(150):
        total += bc.asarray(np.ones(1000))
    assert (total.get() == 150).all()
    assert peak[0] <= 40_000 + 3 * total.nbytes


def test_pending_values_do_not_keep_large_inputs_alive(engine, monkeypatch):
    monkeypatch.setattr(liveness, "PARK_FROM", 0)
    kept = []
    for i in range(60):
        large = bc.asarray(np.full((100, 100), float(i)))
        kept.append(large[0] + 1)
        assert float(kept[-1].sum()) == 100 * (i + 1)
    assert engine.backend.bytes_in_use() <= 3 * large.nbytes
    assert [float(each[0]) for each in kept] == list(range(1, 61))


@pytest.mark.parametrize("columns", [64, 33])
def test_a_loop_over_rows_replays_its_plan(engine, columns):
    host = np.arange(40.0 * columns).reshape(40, columns)
    grid = bc.asarray(host)
    for array in host, grid:
        for i in range(1, 40):
            array[i] -= array[i - 1] * 0.5
            float(array[i].sum())
    np.testing.assert_array_equal(grid.get(), host)
    # Rows that are not a multiple of 16 bytes alternate between two alignments.
    assert len(engine.runner._plans) == (1 if columns == 64 else 2)


@pytest.fixture
def plans(monkeypatch):
    """The length of each segment that is planned."""
    lengths, plan = [], runner.plan_segment
    monkeypatch.setattr(runner, "plan_segment", lambda *each: lengths.append(len(each[0].sites)) or plan(*each))
    return lengths


def _shrinking_reads(xp, x, steps):
    return xp.asarray([float((x[:-k] * x[k:]).sum()) for k in range(1, steps)])


def _shrinking_updates(xp, x, steps):
    for k in range(1, 4 * steps):
        x[k:] = xp.maximum(x[k:], x[:-k] - 1) % 7
    return x


def _moving_windows(xp, x, steps):
    for k in range(4 * steps):
        x = xp.minimum(x, x[k] + x[-k] + 1) + x[k : k + 1] % 2
    return x


def _changing_selections(xp, x, steps):
    for k in range(steps):
        chosen = xp.flatnonzero(xp.arange(x.size) < x.size - k)
        x[chosen] = xp.cumsum(x[chosen[::-1]]) % 5
    return x


@pytest.mark.parametrize("loop", [_shrinking_reads, _shrinking_updates, _moving_windows, _changing_selections])
def test_a_loop_that_never_repeats_a_segment_stops_planning(new_engine, monkeypatch, plans, loop):
    monkeypatch.setattr(tiers, "_MAX_WASTED_SECONDS", 0.02)
    new_engine(tiers=True)
    host = np.arange(300) % 11
    np.testing.assert_array_equal(loop(bc, bc.asarray(host), 60).get(), loop(np, host, 60))
    assert len(plans) <= 20
    assert sum(plans) <= 4 * engine_module.MAX_ENTRIES  # the first, the last, and windows at two alignments


def test_drifting_work_is_still_fused_if_it_is_huge_or_comes_often(clock):
    choice = tiers.Tiers(1e-11)
    for _ in range(3):
        choice.charge(0, [1 << 15] * 192, 0)
    choice.refund(0, 192)
    assert choice.should_fuse(1, 0, [1 << 26] * 192, True)
    assert choice.should_fuse(2, 1, [1 << 15] * 192, True)
    assert [choice.should_fuse(3, 0, [1 << 15] * 192, True) for _ in range(3)] == [False, False, True]
    rounds = [[choice.should_fuse(key, 0, [1 << 15] * 192, True) for key in range(10, 30)] for _ in range(50)]
    assert list(map(any, rounds)).index(True) in range(30, 50)


def test_segments_that_come_just_three_times_soon_stop_being_planned(clock):
    choice, planned = tiers.Tiers(1e-11), 0
    for key in range(300):
        if choice.should_fuse(key // 3, 0, [1 << 15] * 192, True):
            choice.charge(0, [1 << 15] * 192, 0)
            planned += 1
    assert planned <= 14


def test_many_sizes_do_not_drift_if_each_comes_again(new_engine, monkeypatch, plans):
    monkeypatch.setattr(tiers, "_MAX_WASTED_SECONDS", 0.005)
    new_engine(tiers=True)
    x = bc.asarray(np.ones(99))
    for n in range(50, 62):
        assert [float((x[:n] * 2).sum()) for _ in range(15)] == [2 * n] * 15
    assert len(plans) == 12


def test_a_loop_whose_body_outruns_the_tape_repeats_its_segments(engine, plans):
    steps = np.random.default_rng(0).choice(["add", "subtract", "maximum", "bitwise_xor"], 251)
    results = []
    for xp in np, bc:
        x = xp.arange(4)
        for name in list(steps) * 12:
            x = getattr(xp, name)(x, 3)
        results.append(x.tolist())
    assert results[0] == results[1]
    assert len(plans) <= 6


def test_an_array_that_grows_in_a_loop_reuses_its_memory(engine):
    peak = watch_memory(engine.backend)
    part = whole = bc.asarray(np.ones(50))
    for i in range(40):
        whole = bc.concatenate([whole, part * i])
    assert whole.get()[::50].tolist() == [1, *range(40)]
    assert peak[0] <= 3 * whole.nbytes


def test_without_fusion_each_operation_is_one_launch_at_once(monkeypatch, new_engine):
    monkeypatch.setenv("BARACUDA_FUSION", "0")
    engine = new_engine(fusion=None, tiers=True)
    x = bc.asarray(np.arange(float(liveness.PARK_FROM)))
    steps = [lambda: x + 1, lambda: x.sum(), lambda: x.__iadd__(2), lambda: bc.cumsum(x), lambda: bc.ones(x.size)]
    with bc.profile() as p:
        for count, step in enumerate(steps * 3, 1):
            result = step()
            assert p.launches == count
            assert result._buffer.block is not None
    x + 1
    assert not engine.tape


@pytest.fixture
def clock(monkeypatch):
    now = types.SimpleNamespace(seconds=0.0)
    monkeypatch.setattr(tiers, "time", types.SimpleNamespace(monotonic=lambda: now.seconds))
    return now


def test_small_work_is_fused_the_second_time_and_large_work_at_once(clock):
    choice = tiers.Tiers(1e-11)
    assert [choice.should_fuse(1, 1, [10], False) for _ in range(2)] == [False, True]
    assert choice.should_fuse(2, 2, [1 << 15], True)


@pytest.mark.parametrize("work", [1 << 15, 1 << 21])
def test_compiling_takes_a_bounded_share_of_a_long_run(clock, work):
    choice, compiling = tiers.Tiers(1e-11), 0.0
    for key in range(50_000):
        if choice.should_fuse(key, key, [work], True):
            choice.charge(key, [work], 0.3)
            compiling += 0.3
            clock.seconds += 0.3
        clock.seconds += 0.02
    assert 100 < compiling <= 31 + 0.25 * clock.seconds
    assert len(choice._seen) <= 4096
    assert len(choice._wasted) <= 4096


def test_with_no_allowance_left_huge_and_often_repeated_work_is_still_fused(clock):
    choice = tiers.Tiers(1e-11)
    choice.charge(0, [100], 1000)
    assert not choice.should_fuse(1, 1, [1 << 15], True)
    assert choice.should_fuse(2, 2, [1 << 20], True)
    assert [choice.should_fuse(3, 3, [100] * 100, False) for _ in range(110)].index(True) in range(90, 110)


@pytest.mark.parametrize(
    ("grid", "stored"),
    [(lambda row: row + row[:, None], False), (lambda row: bc.exp(bc.sin(bc.tan(bc.tanh(row * row[:, None])))), True)],
)
def test_a_long_loop_stores_a_pending_value_only_if_that_is_quicker(engine, monkeypatch, grid, stored):
    monkeypatch.setattr(liveness, "PARK_FROM", 0)
    monkeypatch.setattr(engine_module, "_WORTH_SAVING", 0)
    monkeypatch.setattr(engine_module, "MAX_ENTRIES", 24)
    monkeypatch.setattr(engine_module, "_ENTRIES_PER_REVIVAL", 8)
    engine.update_limit()
    row = bc.asarray(np.zeros(40))
    value, total = grid(row) + row[:, None], bc.asarray(np.zeros((40, 40)))
    for _ in range(150):
        total += value
    assert (value._buffer.block is not None) == stored
    assert (total.get() == 150 * stored).all()
