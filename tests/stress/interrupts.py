"""Press Ctrl-C wherever in the workloads Python could deliver it: ``python -m tests.stress.interrupts cpu``.

Python runs a signal's handler as a function starts, as a loop turns, and after a call into C. A handler that sends its
own signal again is therefore run at just those places, one after another. At a place that is new to it, it raises a
real SIGINT, which the product may hold back. The statement must then have happened once or not at all.
"""

import _thread
import collections
import contextlib
import functools
import gc
import os
import random
import re
import signal
import sys
import time

import numpy as np

import baracuda as bc
from tests.stress import harness, workloads
from tests.stress.workloads import read_all

_PACKAGE = os.path.dirname(bc.__file__)
_TESTS = os.path.dirname(os.path.dirname(__file__))
# What these do has no effect until it is complete, so it matters little who calls them.
_PURE = tuple(os.path.join(_PACKAGE, each) for each in ("_compiler", "_ops", "_backends/cuda/emitter"))
# Others' code that an interrupt can leave in a bad state, whoever calls it.
_FRAGILE = re.compile("importlib|arrayprint")
_STEP = getattr(signal, "SIGUSR2", None)
_IDLE_RUNS = 6  # a workload is finished when this many runs in a row have met no new place


class _Again:
    # After a call, Python would run the handler inside itself. After an operator, it does not look for signals.
    __neg__ = staticmethod(functools.partial(_thread.interrupt_main, _STEP))


class Interrupter:
    def __init__(self, rng, number, files):
        self._files = functools.cache(re.compile(files).search)
        self.tried = set()
        self.label = None  # places count as new under each label
        self.chance = 1.0
        self.passed = 0  # new places at which it did not interrupt
        self.place = None  # of the last interrupt
        self.completed = False  # whether that came only after the statement's end
        self._rng, self._number, self._again, self._armed = rng, number, _Again(), False

    def run(self, statement, names):
        """Run a statement, and return the interrupt that ended it, with its frames still alive, or None."""
        self.place, self.completed = None, False
        try:
            try:
                self._armed = True
                -self._again  # noqa: B018
                statement.run(names)
                self.completed = True
            finally:
                self._armed = False
            if self.place is not None:  # it landed in a finalizer, and is on its way again
                for _ in range(5000):
                    time.sleep(0.001)
                raise AssertionError("the interrupt was lost")
        except (KeyboardInterrupt, TimeoutError) as interrupt:
            return interrupt
        return None

    def step(self, number, frame):
        if not self._armed:
            return
        if (key := self._key(frame)) is not None and key not in self.tried:
            if self._rng.random() >= self.chance:
                self.passed += 1
            elif not _in_test_code(frame):
                self.tried.add(key)
                self.place, self._armed = _describe(frame), False
                del frame  # a real handler would not keep it
                signal.raise_signal(self._number)
                return
            else:
                self.tried.add(key)
        -self._again  # noqa: B018

    def _key(self, frame):
        code, caller = frame.f_code, frame.f_back
        if code.co_filename.startswith(_TESTS) or caller is None:
            return None
        if not (self._files(code.co_filename) or self._files(caller.f_code.co_filename)):
            return None
        place = code.co_filename, code.co_firstlineno, len(code.co_names), frame.f_lasti
        if code.co_filename.startswith(_PURE):
            return place
        return *place, caller.f_code.co_name, caller.f_lasti, self.label


def _in_test_code(frame):
    """A test's back end stands for C code, which is never cut short."""
    while frame.f_code.co_filename != workloads.STATEMENT:
        name = frame.f_code.co_filename
        if (name.startswith(_TESTS) and name != workloads.__file__) or _FRAGILE.search(name) or frame.f_back is None:
            return True
        frame = frame.f_back
    return False


def _describe(frame):
    places = []
    while frame is not None and len(places) < 4:
        places.append(f"{os.path.basename(frame.f_code.co_filename)}:{frame.f_lineno} {frame.f_code.co_name}")
        frame = frame.f_back
    return " < ".join(places)


def time_out(number, frame):
    raise TimeoutError


@contextlib.contextmanager
def interrupting(rng, number=signal.SIGINT, files=""):
    interrupter = Interrupter(rng, number, files)
    handlers = {_STEP: interrupter.step, number: signal.default_int_handler if number == signal.SIGINT else time_out}
    previous = {each: signal.signal(each, handler) for each, handler in handlers.items()}
    try:
        yield interrupter
    finally:
        for each, handler in previous.items():
            signal.signal(each, handler)


def run_script(script, interrupter, rng, log):
    """Run it with a few interrupts, each of which is added to ``log``."""
    names, before = script.start(), harness.settings()
    first = rng.choice([0, rng.randrange(len(script.statements))])
    left = rng.choice([1, 8, 40, 200])
    place = 0
    while place < len(script.statements):
        statement = script.statements[place]
        interrupt, bound = None, id(names.get(statement.binds))
        if left and place >= first:
            try:
                interrupt = interrupter.run(statement, names)
            finally:
                if interrupter.place is not None:
                    log.append(f"`{statement.text}` in round {statement.round} at {interrupter.place}")
        else:
            statement.run(names)
        if interrupt is None:
            script.check_read(names, place)
            place += 1
            continue
        left -= 1
        harness.check_settings(before)  # as at a prompt, which keeps the last error
        del interrupt
        # Reading every array could mend what the interrupt broke, so that is done only if nothing else will tell.
        if interrupter.completed or (statement.text.startswith("_ =") and rng.random() < 0.5):
            names.pop("_", None)
            place += 1
        elif not statement.binds or id(names.get(statement.binds)) != bound:
            place = script.find_state(read_all(names), place, place + 1)
    script.find_state(read_all(names), place)


def stress(names, seed, seconds, most_runs=sys.maxsize, number=signal.SIGINT, files=""):
    """Return the number of interrupts, the workloads in which some place was not reached, and the faults."""
    rng, deadline = random.Random(seed), time.monotonic() + seconds
    count, faults = 0, []
    scripts, idle = collections.deque(harness.prepare(names, faults)), collections.Counter()
    gc.freeze()
    check_leaks = harness.LeakCheck()
    with interrupting(rng, number, files) as interrupter:
        for _ in range(most_runs):
            if not scripts or time.monotonic() > deadline:
                break
            script, log = scripts.popleft(), []
            if rng.random() < 0.5:
                workloads.forget_history()
            interrupter.label, interrupter.passed = script.name, 0
            interrupter.chance = 1 if files else rng.choice([1, 1, 0.1, 0.01])
            try:
                with np.errstate():  # NumPy's own context is left open by an interrupt at its edge
                    run_script(script, interrupter, rng, log)
                harness.check_still_works()
                check_leaks()
            except Exception as error:
                faults.append(f"{script.name}: {harness.describe(error)}, after {len(log)} interrupts, the last in")
                faults[-1] += "".join(f"\n    {each}" for each in log[-2:])
                harness.report(faults)
            count += len(log)
            idle[script.name] = 0 if log or interrupter.passed else idle[script.name] + 1
            if idle[script.name] < _IDLE_RUNS:
                scripts.append(script)
    return count, [script.name for script in scripts], faults


if __name__ == "__main__":
    options = harness.parse(
        __doc__,
        workloads.WORKLOADS,
        ("--signal", "SIGINT", "or SIGALRM, as for a timeout"),
        ("--files", "", "interrupt only in, or in a call from, the files whose paths match this pattern"),
    )
    number = signal.Signals[options.signal]
    chosen = options.names or harness.suitable_workloads()
    count, unfinished, faults = stress(chosen, options.seed, options.seconds, number=number, files=options.files)
    print(f"{count} interrupts in {len(chosen)} workloads, {len(faults)} faults; places are left in: {unfinished}")
    sys.exit(bool(faults))
