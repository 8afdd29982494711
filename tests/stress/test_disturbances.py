"""Short, seeded runs of the drivers that disturb the engine, or make it run for long."""

import contextlib
import math
import signal
import threading

import pytest

import baracuda as bc
from baracuda import _interrupts
from baracuda._compiler import by_size
from tests.engine.conftest import lenient, new_engine  # noqa: F401
from tests.stress import chains, endurance, interrupts, shortages, threads

pytestmark = pytest.mark.usefixtures("lenient")
posix = pytest.mark.skipif(not hasattr(signal, "SIGUSR2"), reason="needs POSIX signals")


@posix
@pytest.mark.parametrize(
    ("workload", "files"),
    [
        ("views of selections", "/selection.py"),
        ("masks", "/compressing.py"),
        ("limits", "/memory_use.py|/profiling.py|_driver/memory.py"),
        ("methods in place", "_routines/(memory|ufunc).py"),
        ("blas", "/_level1.py"),
    ],
)
def test_an_interrupt_at_each_place_in_some_files(device, workload, files):
    count, _, faults = interrupts.stress([workload], 0, math.inf, most_runs=8, files=files)
    assert count > 20 and not faults


@posix
def test_interrupts_around_shared_memory(device):
    names = ["exports", "loans"] if device == "cpu" else ["exports to a GPU", "streams"]
    files = "/(foreign|exchange|dlpack|engine|_stream|device).py"
    count, _, faults = interrupts.stress(names, 0, math.inf, most_runs=10, files=files)
    assert count > 50 and not faults


@posix
@pytest.mark.parametrize("name", ["SIGINT", "SIGALRM"])
def test_interrupts_while_planning_and_replaying(new_engine, name):  # noqa: F811
    new_engine(tiers=True)
    count, _, faults = interrupts.stress(["small reads"], 0, math.inf, 4, signal.Signals[name], "_engine/")
    assert count > 20 and not faults


def test_shortages(device):
    names = ["updates", "masks", "exports" if device == "cpu" else "exports to a GPU"]
    runs, losses, _, faults = shortages.stress(names, 0, math.inf, most_runs=45)
    assert 0 < losses < runs and not faults


@posix
def test_eight_threads_and_interrupts(device):
    rounds, _, faults = threads.stress(["updates", "masks"], 0, math.inf, most_rounds=1, sizes=[48], steps=15)
    assert rounds == 1 and not faults


@pytest.mark.parametrize("name", chains.CHAINS)
def test_a_long_chain_needs_no_deep_stack(device, name):
    chains.check_with_little_stack(name, 300)


@pytest.mark.parametrize("name", ["slices", "masks"])
def test_no_cache_follows_the_steps_of_a_loop(device, monkeypatch, name):
    monkeypatch.setattr(by_size, "MAX_CACHED", 64)
    steps, measures = endurance.run(endurance.LOOPS[name], 1200, samples=3)
    before, _, after = measures
    assert steps == 1200
    # The engine's own records of past segments have larger bounds, which only a long run reaches.
    watched = [key for key in after if key.startswith(("buffers", "baracuda._array", "baracuda._compiler.layout"))]
    grown = [key for key in watched if after[key] - before.get(key, 0) > 400]
    assert not grown and after["pool"] <= before["pool"] + (4 << 20)


def test_a_guarded_context_can_be_driven_by_hand():
    seen = []

    @_interrupts.guarded_context
    def noting():
        try:
            yield len(seen)
        except KeyError:
            seen.append("failed")
            raise
        seen.append("ended")

    with pytest.raises(KeyError), contextlib.ExitStack() as stack:
        assert stack.enter_context(noting()) == 0
        raise KeyError
    try:
        raise KeyError
    except KeyError:
        with noting():  # an error that is being handled is not the block's
            pass
    assert seen == ["failed", "ended"]

    limit = bc.set_memory_limit("1 GiB", "cpu")
    assert hasattr(limit, "__exit__") and bc.memory_use("cpu").limit == 1 << 30
    limit.__exit__()
    assert bc.memory_use("cpu").limit is None


def test_a_lock_is_not_kept_if_its_block_cannot_begin():
    lock = threading.RLock()
    with pytest.raises(ZeroDivisionError), _interrupts.locked(lock, lambda: 1 / 0):
        pass
    with _interrupts.locked(lock, lock._is_owned) as held:
        assert held and lock._is_owned()
    assert not lock._is_owned()
