"""``bc.timeit`` and its magics. The clock here is made of the work done, so every time is exact."""

import gc
import re
import subprocess
import sys
import time

import numpy as np
import pytest

import baracuda as bc
from baracuda import _counters
from baracuda._engine.engine import Engine
from baracuda._engine.recipes import Recipe
from tests.test_package import ROOT

N = 1 << 14  # the least that may stay pending


@pytest.fixture
def clock(engine, monkeypatch):
    """A kernel takes a second for each array that it binds, which passes only once the device is waited for."""
    state = {"now": 0.0, "queued": 0.0}
    launch = engine.backend.launch

    def queue(kernel, values):
        state["queued"] += len(kernel.structure.bindings)
        launch(kernel, values)

    def wait():
        state["now"] += state.pop("queued")
        state["queued"] = 0.0

    monkeypatch.setattr(engine.backend, "launch", queue)
    monkeypatch.setattr(engine.backend, "synchronize", wait)
    monkeypatch.setattr(time, "perf_counter", lambda: state["now"])
    return state


def discards(x):
    x + 1


def discards_before_a_read(x):
    x + 1
    float(x[0])


def names_before_a_read(x):
    table = x[:128, None] - x[:128]
    float(x[0])
    return table.shape


def updates_and_discards(x):
    y = x * 2
    y += 1


def updates_a_selection(x):
    x[x > 0] += 1


def returns_an_intermediate(x):
    table = x[:128, None] - x[:128]
    return {"table": [table], "total": table.sum()}


@pytest.mark.parametrize(
    ("work", "seconds"),
    [
        (lambda x: x + 1, 2),
        (lambda x: (x + 1, x * 2), 3),
        (lambda x: bc.ones(N), 1),
        (discards, 2),
        (discards_before_a_read, 4),
        (updates_and_discards, 2),
        (names_before_a_read, 4),
        (returns_an_intermediate, 3),
        (lambda x: x[::2], 0),
        (updates_a_selection, 2),
    ],
)
def test_results_are_computed_and_waited_for(clock, work, seconds):
    timing = bc.timeit(work, bc.asarray(np.ones(N)), number=2, repeat=2)
    assert (timing.first, timing.times, timing.number) == (seconds, (seconds, seconds), 2)


def test_a_selection_costs_what_it_does_in_a_program(engine):
    x = bc.asarray(np.arange(float(N)))
    with bc.profile() as p:
        chosen = x[x > 5]
        len(chosen)
    with bc.profile() as timed:
        timing = bc.timeit(lambda: x[x > 5], number=1, repeat=1)
    assert timing.launches == p.launches
    assert timed.peak_bytes == p.peak_bytes


def test_a_value_that_is_only_named_is_computed(clock):
    names = {"x": bc.asarray(np.ones(128))}
    timing = bc.timeit("table = x[:, None] - x\nfloat(x.sum())", globals=names, number=2, repeat=1)
    assert timing.best == timing.first == 4
    assert names["table"]._buffer.block is not None


def test_earlier_work_is_not_charged(clock):
    row = bc.asarray(np.ones(128))
    unrelated = row[:, None] * row
    queued = bc.sin(row)
    used = row[:, None] + row
    timing = bc.timeit(lambda: used.sum(axis=0), number=1, repeat=1)
    assert timing.first == timing.best == 2
    assert type(unrelated._buffer.note) is Recipe
    assert queued._buffer.block is not None


def test_an_input_that_is_reached_indirectly_is_read_from_memory(clock):
    class Holder:
        ones = bc.ones(N)

    assert bc.timeit(lambda: Holder.ones.sum(), number=1, repeat=1).best == 2


def test_discarded_values_need_not_fit_in_memory_together(new_engine):
    engine = new_engine(memory=8 * N * 20)
    x = bc.asarray(np.ones(N))

    def work():
        for step in range(30):
            x + step

    with bc.profile() as p:
        timing = bc.timeit(work, number=1, repeat=1)
    assert timing.launches == 15
    assert p.kernel_bytes % (45 * x.nbytes) == 0
    assert not engine.tape


def test_compiles_are_reported_apart(clock):
    calls = []

    def work():
        if len(calls) in (0, 1, 4):
            _counters.report("compiles")
            clock["now"] += 100
        calls.append(None)
        clock["now"] += 1

    timing = bc.timeit(work)
    assert timing == ((1, 101, 1), 1, 101, 2, 0, 1)
    assert (timing.best, timing.median, timing.worst) == (1, 1, 101)
    assert repr(timing).splitlines() == [
        "1.00 s per call, 0 launches (median of 3 batches of 1; 1.00 s to 101 s)",
        "first call 101 s; 2 kernels compiled before timing",
        "the times include compiling 1 more kernel",
    ]


def test_quick_calls_are_batched(clock):
    timing = bc.timeit(lambda: clock.update(now=clock["now"] + 2**-10))
    assert (timing.number, len(timing.times)) == (52, 7)


def test_source_sees_the_callers_variables_and_leaves_them(device):
    x = bc.asarray([1.0])
    assert bc.timeit("  x = x + 1", number=3, repeat=1).launches == 1
    assert x.get().tolist() == [1]


def test_errors_leave_nothing_changed(engine):
    def fails_later(calls=[]):  # noqa: B006
        calls.append(None)
        assert len(calls) < 8

    with pytest.raises(AssertionError):
        bc.timeit(fails_later, number=20)
    assert gc.isenabled() and not Engine.thorough and not _counters.listeners
    for arguments, options, message in [
        ((bc.ones(1),), {}, "lambda"),
        (("1", 2), {}, "no arguments"),
        (("1",), {"globals": []}, "must be a dict"),
        ((print,), {"globals": {}}, "has its own"),
        ((print,), {"number": 0}, "at least 1"),
        ((print,), {"repeat": 1.5}, "must be an integer"),
    ]:
        with pytest.raises(bc.Error, match=message):
            bc.timeit(*arguments, **options)


IN_IPYTHON = r"""
from IPython.core.error import UsageError
from IPython.core.interactiveshell import InteractiveShell

shell = InteractiveShell.instance()
def run(cell):
    result = shell.run_cell(cell, store_history=True)
    result.raise_error()
    return result.result

run("import baracuda as bc\nx = bc.asarray([1.0])")
timing = run("%bctime -n 3 -r2 -oq -x * {1: 2}[1]")
assert (timing.number, len(timing.times), timing.launches) == (3, 2, 2), timing
run("%%bctime -n1 -r1 step = 5\nx = x + step\n")
assert shell.user_ns["x"].get().tolist() == [6]
assert isinstance(shell.run_cell("%bctime -n 2").error_in_exec, UsageError)
assert run("def f(y):\n    t = %bctime -n1 -r1 -oq y + 1\n    return t.launches\nf(x)") == 1
p = run("with bc.profile() as p:\n    x.get()\np")
print(p)
assert "text/html" in shell.display_formatter.format(shell.user_ns["x"])[0]
"""


def test_importing_in_ipython_adds_the_magics(tmp_path, monkeypatch):
    pytest.importorskip("IPython")
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    monkeypatch.setenv("BARACUDA_DEVICE", "cpu")
    done = subprocess.run([sys.executable, "-c", IN_IPYTHON], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert done.stdout.count("first call") == 2  # one printed, and one as a cell's value
    assert re.search(r"^In\[5\]:2 .* x\.get\(\)$", done.stdout, re.MULTILINE)
