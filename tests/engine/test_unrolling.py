"""An unrolled plan runs just the segments that have its key, and runs them as any other replay does."""

import itertools
import random
import signal

import numpy as np
import pytest

import baracuda as bc
from baracuda._compiler import liveness
from baracuda._compiler.segment import window_of
from baracuda._engine import runner, unrolling
from baracuda._engine.signature import Signature
from baracuda.errors import DriverError, LaunchError, OutOfMemoryError
from tests.compare import shared_with_numpy
from tests.engine.test_failures import run_and_compare, sabotage
from tests.engine.test_threads import interrupted_updates, no_late_interrupts, posix, signal_at, time_out  # noqa: F401
from tests.kernel_interpreter import InterpretingBackend
from tests.programs.generator import generate
from tests.programs.harness import Strain, find_fault, report


def without_windows(segment):
    existing = tuple(each._replace(windowed=False) for each in segment.existing)
    return segment._replace(offsets=(), existing=existing)


@pytest.fixture(params=["by entries", "by columns"])
def hits(request, monkeypatch):
    """Unroll each plan as soon as can be. Give the list of segments so run, each checked against its own key."""
    accepted, unroll = [], runner.unroll

    def checked_unroll(replay, segment, context):
        run, tape = unroll(replay, segment, context), context["tape"]

        def checked(replay, wanted):
            found = Signature(tape[: len(segment.sites)], tape, wanted, segment.demand).segment()
            if not run(replay, wanted):
                return False
            # A window's plan serves any place, and the key of the first place in a buffer has no offsets.
            if found.offsets and not any(map(window_of, segment.offsets)):
                assert found == segment
            else:
                assert without_windows(found) == without_windows(segment)
            accepted.append(segment)
            return True

        return checked

    monkeypatch.setattr(runner, "_UNROLL_FROM", 2)
    monkeypatch.setattr(runner, "_MAX_LIKELY", 64)
    monkeypatch.setattr(unrolling, "_BY_COLUMNS_FROM", 0 if request.param == "by columns" else 1 << 30)
    monkeypatch.setattr(runner, "unroll", checked_unroll)
    return accepted


def near_misses(xp, rng):
    """Yield results of segments that have the same sites, and differ in each other part of a key."""
    grids = [xp.asarray(np.arange(36.0).reshape(4, 9) + n) for n in range(3)]
    tall, shared = xp.asarray(np.arange(45.0).reshape(5, 9)), xp.asarray(np.ones((4, 9)))
    alias = shared_with_numpy(shared)
    for _ in range(400):
        a, b = (rng.choice([*grids, grids[0], tall, shared])[rng.choice([0, 0, 0, 1, 2])] for _ in range(2))
        total = a + b
        mixed = rng.choice([total, a]) * rng.choice([0.5, 2.0])
        result = mixed - rng.choice([total, b])
        if rng.random() < 0.8:
            total = mixed = None
        yield np.array(rng.choice([result, result, result, tall]))
        yield np.array([] if total is None else total)
        alias += 1


def test_segments_that_differ_in_any_way_are_told_apart(engine, hits):
    for ours, theirs in zip(near_misses(bc, random.Random(0)), near_misses(np, random.Random(0)), strict=True):
        np.testing.assert_array_equal(ours, theirs)
    assert len(set(hits)) > 10


def test_a_long_segment_is_written_out_in_full_only_after_many_runs(engine, monkeypatch):
    monkeypatch.setattr(unrolling, "_BY_ENTRIES_AFTER", 3)
    x, lengths = bc.asarray(np.arange(5)), []
    for _ in range(8):
        for step in range(40):
            x += step
        bc.synchronize()
        lengths += [len(replay.unrolled.__code__.co_code) for (replay,) in engine.runner._likely.values()]
    assert x.tolist() == [8 * 780 + each for each in range(5)]
    assert lengths == [lengths[0]] * 3 + [lengths[-1]] * 3
    assert 2 * lengths[0] < lengths[-1]


def test_a_plan_with_very_many_operands_is_unrolled_late(engine, monkeypatch):
    monkeypatch.setattr(runner, "_UNROLL_MANY_FROM", 5)
    parts, unrolled = [bc.asarray([k]) for k in range(70)], []
    for _ in range(6):
        assert sum(parts).tolist() == [2415]
        unrolled.append(bool(engine.runner._likely))
    assert unrolled == [False] * 4 + [True] * 2


def test_a_loop_of_many_segments_with_the_same_ends_needs_no_keys(engine, monkeypatch):
    x = bc.asarray(np.zeros(5))

    def sweep():
        for middle in bc.add, bc.subtract, bc.multiply, bc.minimum, bc.maximum, bc.fmin, bc.fmax:
            assert (-middle(x + 1, x)).get().shape == (5,)

    for _ in range(4):
        sweep()
    monkeypatch.setattr(runner, "Signature", None)
    sweep()


def test_views_that_move_apart(engine, hits):
    def walk(xp):
        grid, line = xp.asarray(np.arange(200.0).reshape(40, 5)), xp.asarray(np.arange(300.0))
        for i in [*range(40), *range(39, -1, -1)]:
            grid[i] = grid[20] - grid[-i] + line[7 * i : 7 * i + 5]
            doubled = line * 2
            yield float(grid[i, 1] + doubled[i] - line[150] + line[3 * i])
        yield grid.tolist()

    assert list(walk(bc)) == list(walk(np))
    assert sum(any(map(window_of, each.offsets)) for each in hits) > 10


def test_views_that_have_moved_apart_may_meet_beside_a_reduction(engine):
    def walk(xp):
        rows, weights = xp.asarray(np.arange(160).reshape(20, 8)), xp.asarray(np.arange(2400).reshape(8, 300))
        for i, j in [(0, 3), (5, 1), (2, 9), (7, 4), (11, 3), (6, 15), (4, 4), (9, 9)]:
            xp.add(rows[j], weights.sum(1), out=rows[i])
            yield (weights * rows[i][:, None]).max(1).tolist()

    assert list(walk(bc)) == list(walk(np))


@pytest.mark.parametrize("device", ["planned", "planned-cpu"])
def test_random_programs(device, hits):
    for seed in range(8):
        rng = random.Random(seed)
        program = generate([rng.getrandbits(32) for _ in range(12)], exact=True)
        strain = Strain(parking=seed % 2 == 0, tape=7 if seed % 3 == 0 else None)
        fault = find_fault(program, device, strain, runs=3)
        assert fault is None, report(program, fault, device, strain, runs=3)
    assert len(hits) > 10


def test_a_loop_makes_no_key_once_it_is_warm_and_a_profile_still_sees_it(device, monkeypatch):
    x = bc.asarray(np.ones(1 << 16))

    def loop():
        return [float((x * scale).sum()) for scale in range(5)]

    loop()
    with monkeypatch.context() as patch:
        patch.setattr(runner, "Signature", None)
        assert loop() == [scale << 16 for scale in range(5)]
    with bc.profile() as p:
        loop()
    assert p.launches >= 5


@pytest.mark.parametrize(("method", "error"), [("allocate", OutOfMemoryError), ("launch", DriverError)])
def test_after_a_failure_at_any_point_each_array_is_right_or_raises(
    new_engine, hits, lenient, monkeypatch, method, error
):
    monkeypatch.setattr(liveness, "PARK_FROM", 0)
    backend = new_engine().backend
    for first in itertools.count():
        for _ in range(2):
            assert list(run_and_compare()) == [None, 0]
        steps = run_and_compare()
        next(steps)
        calls = sabotage(backend, method, first, 1, error)
        lost = next(steps)
        delattr(backend, method)
        if next(calls) <= first:
            break
        assert not lost or method == "launch"
    assert first > 3
    assert hits


def test_a_failed_launch_spares_the_steps_around_it(engine, hits, lenient):
    # Shorter arrays would share a launch.
    x, before, after = bc.asarray(np.arange(9000.0)), bc.asarray(np.zeros(5)), bc.asarray(np.zeros(7))
    for turn in range(3):
        before += 1
        failed = bc.sin(x)
        after += 1
        if turn == 2:
            sabotage(engine.backend, "launch", 1, 1, DriverError)
        bc.synchronize()
    assert len(hits) == 1
    assert (before.tolist(), after.tolist()) == ([3] * 5, [3] * 7)
    with pytest.raises(LaunchError, match="injected"):
        failed.get()


def read_and_keep(xp, rounds):
    """Read small results, some of which are then used, written, read again or exported."""
    x, kept = xp.asarray(np.arange(24.0).reshape(8, 3)), []
    for i in range(rounds):
        yield float((x * i).sum())
        total = (x + i).sum(axis=0)
        yield total.tolist()
        if i % 4 == 1:
            total += 1
        elif i % 4 == 2:
            yield float((x * total).max())
        elif i % 4 == 3:
            yield float(xp.from_dlpack(total)[1])
        kept.append(total)
        peak = x.max()
        yield float(peak), float(peak)
        doubled = peak * 2
        del peak
        yield float(doubled)
    yield [each.tolist() for each in kept]


def test_results_that_land_on_the_host_stay_right(device):
    assert list(read_and_keep(bc, 12)) == list(read_and_keep(np, 12))


@pytest.fixture
def landing(new_engine, monkeypatch):
    """Make the default device one that has a landing. Give its block, and the list of the sizes copied from it."""
    block = new_engine().backend.allocate(256)
    copies = []

    def copy_landed(backend, own):
        copies.append(own.nbytes)
        own.array[:], own.written[:] = block.array[: own.nbytes], True

    monkeypatch.setattr(InterpretingBackend, "landing", block, raising=False)
    monkeypatch.setattr(InterpretingBackend, "copy_landed", copy_landed, raising=False)
    new_engine().backend._blocks[block.ptr] = block
    return block, copies


def test_the_landing_is_lent_only_to_what_is_read_and_only_until_the_next_flush(landing):
    block, copies = landing
    x = bc.asarray(np.arange(9.0))
    assert [float((x * i).sum()) for i in range(8)] == [36 * i for i in range(8)]
    assert not copies
    total = (x * 8).sum()
    assert float(total) == 288
    assert total._buffer.block is block
    other = (x * 9).sum()
    with x._layout.engine.access([other._buffer]):
        assert block not in (total._buffer.block, other._buffer.block)
    assert (copies, float(total)) == ([8], 288)
    assert list(read_and_keep(bc, 12)) == list(read_and_keep(np, 12))
    assert set(copies) == {8, 24}


def test_a_result_that_cannot_leave_the_landing_keeps_its_address(landing):
    x = bc.asarray(np.arange(24.0).reshape(8, 3))
    for i in range(6):
        total = None
        total = (x + i).sum(axis=0)
        total.get()
    assert total._buffer.block is landing[0]
    backend = x._layout.engine.backend
    sabotage(backend, "allocate", 0, 99, OutOfMemoryError)
    alias = np.from_dlpack(total)
    del backend.allocate
    assert [float((x * i).sum()) for i in range(6)] == [276 * i for i in range(6)]
    total += 1
    assert alias.tolist() == total.tolist() == [125, 133, 141]


@posix
@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
def test_an_interrupt_in_any_call_never_runs_an_update_twice_or_by_half(engine, lenient, monkeypatch):
    monkeypatch.setattr(runner, "_UNROLL_FROM", 2)
    for step in range(1, 200, 2):
        interrupted_updates(signal_at(step) if step % 4 == 1 else signal_at(step, signal.SIGALRM, time_out))
    assert engine.runner._likely


def test_views_that_only_move_keep_one_plan_however_often_they_come(engine):
    rows, scale = bc.asarray(np.arange(24.0).reshape(3, 8)), bc.asarray(np.arange(24.0).reshape(3, 8))

    def plans_after(rounds):
        for _ in range(rounds):
            assert [float((rows * scale[i] + scale).sum()) for i in range(3)] == [1368, 3576, 5784]
        return len(engine.runner._plans) + len(engine.runner._untried)

    assert plans_after(3) == plans_after(20)


def test_a_place_whose_own_plan_must_wait_stays_fused(engine, monkeypatch):
    rows = bc.asarray(np.ones((4, 8)))

    def launches(rounds):
        with bc.profile() as profile:
            for _ in range(rounds):
                for i in range(1, 4):
                    rows[i] = 2 * rows[0] + 1 - rows[i]
                    bc.synchronize()
        return profile.launches / rounds

    launches(4)
    before = launches(1)
    monkeypatch.setattr(engine.runner._tiers, "should_fuse", lambda *question: False)
    assert launches(20) == before
    assert rows[:, 0].tolist() == [1, 2, 2, 2]
