"""Eight threads on one device, each on streams of its own: ``python -m tests.stress.threads cuda``.

In each round they update the same arrays, hand values to each other with no wait, and run workloads of their own on the
one tape. They give way to each other at random calls. The main thread meanwhile gets Ctrl-C in its own.
"""

import contextlib
import functools
import itertools
import queue
import random
import sys
import threading
import time
from unittest import mock

import numpy as np

import baracuda as bc
from baracuda._array.masks import count_true
from baracuda._engine import devices
from baracuda._engine.devices import get_engine
from tests.stress import harness, interrupts, workloads
from tests.stress.workloads import read_all

THREADS = 8
_SIZES = (48, 48, 20_000, 70_000)
_GPU_SIZES = (1 << 22, 1 << 24)  # kernels on these outlast their launches, so a missing wait shows
# These change or depend on what all threads share.
_SOLITARY = ("limits", "graphs", "large transfers")


class Shared:
    """Every update adds a whole multiple of ``base``, so each value in between is one too."""

    def __init__(self, size):
        self.host = np.arange(size) % 7 + 1.0
        self.base = bc.asarray(self.host)
        self.total, self.rows = bc.zeros(size), bc.zeros((THREADS, size))
        self.table = self.base[:200, None] * self.base[:200]  # which stays pending
        self.selection = self.base[self.base > 3]  # and this uncounted
        self.mask = self.base > 0
        self.sent = queue.SimpleQueue()
        self.added = [0] * THREADS
        self.last_bound = 0

    def check_multiple(self, array, factor=None):
        seen = array[:: len(array) // 997 + 1].get()
        expected = self.host[:: len(array) // 997 + 1] * (seen[0] if factor is None else factor)
        assert np.array_equal(seen, expected), f"{seen[:9]} is not {expected[:9]}"

    def check_final(self):
        self.check_multiple(self.total, sum(self.added))
        for number, count in enumerate(self.added):
            self.check_multiple(self.rows[number], count)
        # What was learned of the mask while it was being written must not outlive that.
        assert len(self.base[self.mask]) == (self.host > self.last_bound).sum()


def add(shared, number, rng):
    total, row = shared.total, shared.rows[number]
    total += shared.base
    row += shared.base * 2 - shared.base
    shared.added[number] += 1


def read(shared, number, rng):
    shared.check_multiple(shared.total + 0)
    shared.check_multiple(shared.rows[number], shared.added[number])


def send(shared, number, rng):
    factor = rng.randrange(1, 99)
    value = shared.base * factor
    if rng.random() < 0.5:
        value = bc.cumsum(value) - bc.cumsum(value) + value
    if rng.random() < 0.7:
        get_engine().issue()
    shared.sent.put((factor, value))


def receive(shared, number, rng):
    with contextlib.suppress(queue.Empty):
        factor, value = shared.sent.get_nowait()
        value += shared.base
        assert float(value.sum()) == shared.host.sum() * (factor + 1)


def use_pending(shared, number, rng):
    assert float((shared.table + number).max()) == 49 + number
    assert float((shared.selection * 2).sum()) == 2 * shared.host[shared.host > 3].sum()
    if rng.random() < 0.3:
        shared.selection = shared.base[shared.base > 3]


def rewrite_or_count(shared, number, rng):
    if number == 0:
        shared.last_bound = rng.randrange(7)
        shared.mask[...] = shared.base > shared.last_bound
    else:
        assert count_true(shared.mask) in {(shared.host > bound).sum() for bound in range(7)}


def export(shared, number, rng):
    if harness.is_real():
        theirs = bc.from_dlpack(workloads.Foreign(shared.base * number))
        theirs += shared.base
        shared.check_multiple(theirs, number + 1)


def tidy(shared, number, rng):
    if rng.random() < 0.1:
        rng.choice([bc.synchronize, bc.release_memory, workloads.forget_history])()


_STEPS = (add, add, add, read, send, receive, use_pending, rewrite_or_count, export, tidy)


def streams(rng):
    """Return the contexts that a thread moves between."""
    if not get_engine().name.startswith("cuda"):
        return [contextlib.nullcontext]
    own = bc.cuda.Stream()
    return [contextlib.nullcontext, lambda: own, lambda: own, bc.cuda.Stream, bc.cuda.Stream.per_thread]


def work(shared, script, number, rng, steps):
    names, statements, contexts = script.start(), enumerate(script.statements), streams(rng)
    done = 0
    for _ in range(steps // 5):
        with rng.choice(contexts)():
            for _ in range(5):
                rng.choice(_STEPS)(shared, number, rng)
                for place, statement in itertools.islice(statements, 1):
                    statement.run(names)
                    script.check_read(names, place)
                    done += 1
    script.find_state(read_all(names), done)


@contextlib.contextmanager
def checking_the_lock():
    """A card has one current stream, which a thread that lacks the lock would change under another's launches."""
    engine = get_engine()

    def checked(activate):
        assert engine.lock._is_owned(), "the device was activated without its lock"
        return activate()

    with contextlib.ExitStack() as stack:
        # Other tests leave an unfused twin open, with this back end and another lock, which `synchronize` would reach.
        for name, other in list(devices._engines.items()):
            if other is not engine and other.backend is engine.backend:
                stack.callback(devices._engines.update, {name: devices._engines.pop(name)})
        for owner in {engine.backend, getattr(engine.backend, "gpu", engine.backend)}:
            stack.enter_context(mock.patch.object(owner, "activate", functools.partial(checked, owner.activate)))
        yield


def giving_way(rng, chance):
    def profile(frame, event, argument):
        if event in ("call", "c_return") and rng.random() < chance:
            time.sleep(0)

    return profile if chance else None


def run_round(scripts, rng, sizes, steps, interrupter):
    shared, faults = Shared(rng.choice(sizes)), []

    def run(number, script, seed):
        own = random.Random(seed)
        sys.setprofile(giving_way(own, own.choice([0, 0.002, 0.05])))
        try:
            work(shared, script, number, own, steps)
        except Exception as error:
            faults.append(f"thread {number}, with {script.name}: {harness.describe(error)}")

    threads = [
        threading.Thread(target=run, args=(number, rng.choice(scripts), rng.random()), name=harness.WORKER)
        for number in range(THREADS)
    ]
    for thread in threads:
        thread.start()
    log = []
    try:
        while any(thread.is_alive() for thread in threads):
            script = rng.choice(scripts)
            interrupter.label, interrupter.chance = script.name, 0.01
            with np.errstate():
                interrupts.run_script(script, interrupter, rng, log)
    except Exception as error:
        faults.append(f"the main thread, after {log[-1:]}: {harness.describe(error)}")
    for thread in threads:
        thread.join()
    try:
        shared.check_final()
    except Exception as error:
        faults.append(f"at the end: {harness.describe(error)}")
    return len(log), faults


def stress(names, seed, seconds, most_rounds=sys.maxsize, sizes=_SIZES, steps=40):
    """Return the numbers of rounds and of interrupts, and the faults."""
    rng, deadline = random.Random(seed), time.monotonic() + seconds
    rounds, count, faults = 0, 0, []
    scripts = harness.prepare([name for name in names if name not in _SOLITARY], faults)
    if get_engine().name.startswith("cuda") and sizes is _SIZES:
        sizes += _GPU_SIZES
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with interrupts.interrupting(rng) as interrupter, checking_the_lock():
            while rounds < most_rounds and time.monotonic() < deadline:
                interrupted, found = run_round(scripts, rng, sizes, steps, interrupter)
                rounds, count = rounds + 1, count + interrupted
                for each in found:
                    faults.append(each)
                    harness.report(faults)
    finally:
        sys.setswitchinterval(interval)
    return rounds, count, faults


if __name__ == "__main__":
    options = harness.parse(__doc__, workloads.WORKLOADS)
    rounds, count, faults = stress(options.names or harness.suitable_workloads(), options.seed, options.seconds)
    print(f"{rounds} rounds of {THREADS} threads, {count} interrupts, {len(faults)} faults")
    sys.exit(bool(faults))
