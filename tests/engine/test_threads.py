"""Threads, signals and fork."""

import contextlib
import gc
import itertools
import multiprocessing
import os
import random
import signal
import sys
import threading
import types
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import baracuda as bc
from baracuda import _interrupts
from baracuda._compiler import liveness
from baracuda._engine import devices
from baracuda.errors import CompileError, LaunchError

posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals and fork")


@pytest.fixture(autouse=True)
def no_late_interrupts(monkeypatch):
    """One that lands in a finalizer is sent again, maybe after its test. ``test_lost_interrupts`` covers that."""
    monkeypatch.setattr(
        _interrupts, "_thread", types.SimpleNamespace(start_new_thread=lambda *_: 0, interrupt_main=None)
    )


@pytest.fixture
def frequent_switches():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(interval)


def run_eight_threads(rounds):
    host = np.arange(48.0)
    shared, total, rows = bc.asarray(host), bc.zeros(48), bc.zeros((8, 48))
    table = shared[:, None] * shared

    def work(number):
        own, row, counter = bc.asarray(host + number), rows[number], total
        for i in range(1, rounds + 1):
            doubled = own * 2
            own = doubled - own + 1
            counter += shared
            row += table[1]
            if (i + number) % 9 == 0:
                assert float((doubled + row).sum()) == (2 * (host + number + i - 1) + i * host).sum()
                seen = total.get()
                np.testing.assert_array_equal(seen, seen[1] * host)
        return own.get()

    with ThreadPoolExecutor(8) as pool:
        for number, own in enumerate(pool.map(work, range(8))):
            np.testing.assert_array_equal(own, host + number + rounds)
    np.testing.assert_array_equal(total.get(), 8 * rounds * host)
    np.testing.assert_array_equal(rows.get(), np.tile(rounds * host, (8, 1)))


def test_eight_threads(device, frequent_switches):
    run_eight_threads(100)


@pytest.mark.parametrize("park_from", [0, liveness.PARK_FROM])
def test_eight_threads_with_every_segment_planned(engine, frequent_switches, monkeypatch, park_from):
    monkeypatch.setattr(liveness, "PARK_FROM", park_from)
    run_eight_threads(30)


@contextlib.contextmanager
def handling(number, handler):
    previous = signal.signal(number, handler)
    try:
        yield
    finally:
        signal.signal(number, previous)


@contextlib.contextmanager
def signal_at(step, number=signal.SIGINT, handler=signal.default_int_handler):
    """Raise a real signal at the start of the ``step``-th call of a function of Baracuda's, if there are that many."""
    package, calls = os.path.dirname(bc.__file__), itertools.count(1)

    def trace(frame, event, argument):
        if frame.f_code.co_filename.startswith(package) and next(calls) == step:
            signal.raise_signal(number)

    previous = sys.gettrace()
    with handling(number, handler):
        sys.settrace(trace)
        try:
            yield
        finally:
            sys.settrace(previous)


def interrupted_updates(interrupt):
    """Run updates under a context that may interrupt them, and check that each was done once or not at all."""
    host = np.arange(40.0)
    a, b, grid = bc.asarray(host), bc.asarray(np.ones(40)), bc.asarray(host)
    table = a[:, None] * b
    float(table.sum())
    done = 0
    with contextlib.suppress(KeyboardInterrupt, TimeoutError), interrupt:
        for _ in range(2):
            a += b
            done += 1
            grid[1:] = grid[:-1]
            bc.sort(a).get()
    count = a.get()[0]
    assert count in (done, done + 1)
    np.testing.assert_array_equal(a.get(), host + count)
    assert any(np.array_equal(grid.get(), np.maximum(host - n, 0)) for n in (done - 1, done) if n >= 0)
    np.testing.assert_array_equal(table.get(), np.tile(host[:, None], 40))


@posix
@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize("fusion", [True, False])
def test_an_interrupt_in_any_call_never_runs_an_update_twice_or_by_half(new_engine, monkeypatch, fusion):
    monkeypatch.setattr(liveness, "PARK_FROM", 0)
    engine = new_engine(fusion=fusion)
    rng = random.Random(0)
    for step in range(1, 330, 2):
        if step % 10 == 1:
            engine.runner.forget_plans()
            step = rng.randrange(3000)  # planning makes most of the calls
        interrupted_updates(signal_at(step))


def time_out(number, frame):
    raise TimeoutError


@posix
@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize("fusion", [True, False])
def test_a_timeout_in_any_call_spoils_no_array(new_engine, lenient, fusion):
    new_engine(fusion=fusion)
    for step in range(1, 330, 5):
        interrupted_updates(signal_at(step, signal.SIGALRM, time_out))


@posix
@pytest.mark.parametrize("name", ["SIGALRM", "SIGTERM"])
@pytest.mark.parametrize("stage", ["compile", "launch"])
def test_a_handlers_exception_is_not_taken_for_a_failure(engine, lenient, monkeypatch, name, stage):
    number, proceed = getattr(signal, name), getattr(engine.backend, stage)
    doubled = bc.asarray(np.ones(5)) * 2
    with monkeypatch.context() as patch, handling(number, time_out):
        patch.setattr(engine.backend, stage, lambda *arguments: signal.raise_signal(number) or proceed(*arguments))
        with pytest.raises(TimeoutError):
            doubled.get()
    assert doubled.get().tolist() == [2] * 5


def test_the_finalizer_of_a_cycle_sees_its_arrays_values(engine, monkeypatch):
    monkeypatch.setattr(liveness, "PARK_FROM", 0)
    seen = []

    class Model:
        def __del__(self):
            seen.extend(float(each.sum()) for each in self.arrays)

    model, row = Model(), bc.asarray(np.ones(9))
    model.cycle, model.arrays = model, [bc.asarray(np.zeros(3)), bc.asarray(np.zeros(3)), row[:, None] + row]
    float(model.arrays[2].sum())
    model.arrays[0] += 1
    model.arrays[1] += 2
    del model
    gc.collect()
    assert seen == [3, 6, 162]


@posix
@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
def test_interrupts_at_random_times(device):
    rng = random.Random(0)
    armed = False

    def interrupt(number, frame):
        if armed:
            raise KeyboardInterrupt

    a, b = bc.zeros(100), bc.ones(100)
    count = 0
    with (
        handling(signal.SIGINT, interrupt),
        handling(signal.SIGALRM, lambda *_: os.kill(os.getpid(), signal.SIGINT)),
    ):
        for _ in range(150):
            try:
                armed = True
                signal.setitimer(signal.ITIMER_REAL, rng.uniform(1e-5, 2e-3))
                for i in range(1000):
                    a += b
                    count += 1
                    if i % 50 == 7:
                        a.get()
                armed = False
            except KeyboardInterrupt:
                armed = False
            signal.setitimer(signal.ITIMER_REAL, 0)
            assert a.get().tolist() in ([count] * 100, [count + 1] * 100)
            count = int(a[0])


@posix
def test_an_interrupt_that_stops_the_compiler_fails_nothing(new_engine, lenient, monkeypatch):
    backend = new_engine(fusion=False).backend

    def stopped(kernels):
        signal.raise_signal(signal.SIGINT)
        raise CompileError("the compiler was killed")

    a = bc.asarray(np.zeros(5))
    with monkeypatch.context() as patch, handling(signal.SIGINT, signal.default_int_handler):
        patch.setattr(backend, "compile", stopped)
        with pytest.raises(KeyboardInterrupt):
            a += 1
    assert a.get().tolist() == [1] * 5


@posix
def test_a_signal_handler_cannot_run_the_work_that_it_interrupts(engine, monkeypatch):
    a = bc.asarray(np.zeros(5))
    compile_kernels, errors = engine.backend.compile, []

    def handler(number, frame):
        monkeypatch.setattr(engine.backend, "compile", compile_kernels)
        with pytest.raises(LaunchError, match="signal handler") as caught:
            a.get()
        errors.append(caught.value)

    def signalled(kernels):
        signal.raise_signal(signal.SIGUSR1)
        return compile_kernels(kernels)

    monkeypatch.setattr(engine.backend, "compile", signalled)
    with handling(signal.SIGUSR1, handler):
        a += 1
        assert a.get().tolist() == [1] * 5
    assert len(errors) == 1


@posix
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_computes_what_was_pending_while_another_thread_works(monkeypatch):
    monkeypatch.setattr(devices, "_default", "cpu")
    large = bc.ones(1 << 20)
    assert float((large + 1).sum()) == 2 << 20  # starts the threads of the pool
    stop = threading.Event()

    def busy():
        while not stop.is_set():
            float(bc.ones(1000).sum())

    def child():
        assert float((large + 1).sum()) == expected << 20
        with ThreadPoolExecutor(1) as pool:
            assert pool.submit(lambda: float(large[0])).result() == expected - 1

    thread = threading.Thread(target=busy)
    thread.start()
    try:
        for expected in range(3, 7):
            large += 1
            process = multiprocessing.get_context("fork").Process(target=child)
            process.start()
            process.join(60)
            process.kill()
            assert process.exitcode == 0
            assert float(large[0]) == expected - 1
    finally:
        stop.set()
        thread.join()
