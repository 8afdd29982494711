"""Fail each allocation of the workloads in turn: ``python -m tests.stress.shortages cpu``.

Memory is gone for one request, for a few, or until a statement raises. Other runs have a real limit. Each array must
then hold its right value or raise OutOfMemoryError, and the work goes on if none was lost.
"""

import contextlib
import gc
import itertools
import random
import sys
import time
from unittest import mock

import baracuda as bc
from baracuda._engine.devices import get_engine
from baracuda.errors import OutOfMemoryError
from tests.stress import harness, workloads
from tests.stress.workloads import read_all

_LENGTHS = (1, 2, 3, 6, sys.maxsize)


class Shortage:
    """Makes ``length`` requests fail, from number ``first`` on."""

    def __init__(self, first=0, length=0):
        self.requests = 0
        self._failing = range(first, min(first + length, sys.maxsize))

    @contextlib.contextmanager
    def __call__(self):
        backend = get_engine().backend
        gpu = getattr(backend, "gpu", None)
        owners = [gpu.pool] if hasattr(gpu, "context") else [each for each in (backend, gpu) if each is not None]
        with contextlib.ExitStack() as stack:
            for owner in owners:
                stack.enter_context(mock.patch.object(owner, "allocate", self._failing_form(owner.allocate)))
            yield

    def _failing_form(self, allocate):
        def fail_or_allocate(*arguments):
            self.requests += 1
            if self.requests - 1 in self._failing:
                raise OutOfMemoryError("injected")
            return allocate(*arguments)

        return fail_or_allocate


def limited(rng):
    """Return a shortage that the pool itself meets."""

    def limit():
        bc.release_memory()
        use = bc.memory_use()
        return bc.set_memory_limit(use.used + use.cached + int(2 ** rng.uniform(6, 23)))

    return limit


def run_script(script, shortage):
    """Return whether any array was lost."""
    names, before = script.start(), harness.settings()
    place, raised = 0, False
    try:
        with shortage():
            for statement in script.statements:
                statement.run(names)
                script.check_read(names, place)
                place += 1
    except OutOfMemoryError:
        raised = True
    harness.check_settings(before)
    state = read_all(names, [OutOfMemoryError])
    place = script.find_state(state, place, place + raised)
    if not state.keys() >= script.states[place].keys():
        return True
    for statement in script.statements[place:]:
        statement.run(names)
    script.find_state(read_all(names), len(script.statements))
    return False


def trials(script, rng):
    """Yield a description and a shortage for each request of each length, in a random order."""
    workloads.forget_history()
    run_script(script, counted := Shortage())
    cases = list(itertools.product(range(counted.requests), _LENGTHS))
    rng.shuffle(cases)
    for first, length in cases:
        yield f"{length} from request {first} on", Shortage(first, length)
        if harness.is_real() and rng.random() < 0.05:
            yield "a limit", limited(rng)


def stress(names, seed, seconds, most_runs=sys.maxsize):
    """Return the number of runs, how many lost an array, the workloads that were not finished, and the faults."""
    rng, deadline = random.Random(seed), time.monotonic() + seconds
    runs, losses, faults = 0, 0, []
    waiting = [(script, trials(script, rng)) for script in harness.prepare(names, faults)]
    gc.freeze()
    check_leaks = harness.LeakCheck()
    while waiting and runs < most_runs and time.monotonic() < deadline:
        script, cases = waiting.pop(0)
        if (case := next(cases, None)) is None:
            continue
        waiting.append((script, cases))
        if rng.random() < 0.5:
            workloads.forget_history()
        runs += 1
        try:
            losses += run_script(script, case[1])
            harness.check_still_works()
            check_leaks()
        except Exception as error:
            faults.append(f"{script.name}, with {case[0]}: {harness.describe(error)}")
            harness.report(faults)
    return runs, losses, [script.name for script, _ in waiting], faults


if __name__ == "__main__":
    options = harness.parse(__doc__, workloads.WORKLOADS)
    runs, losses, unfinished, faults = stress(
        options.names or harness.suitable_workloads(), options.seed, options.seconds
    )
    print(f"{runs} runs, of which {losses} lost an array; {len(faults)} faults; cases are left in: {unfinished}")
    sys.exit(bool(faults))
