"""A failed allocation, compile or launch spoils what it should have computed, and nothing else."""

import gc
import itertools

import numpy as np
import pytest

import baracuda as bc
from baracuda._compiler import liveness
from baracuda._compiler.kernel import Role
from baracuda.errors import CompileError, DriverError, LaunchError, OutOfMemoryError
from tests.programs.model import data

pytestmark = pytest.mark.usefixtures("lenient")
ways = pytest.mark.parametrize("way", [{}, {"like_cpu": True}, {"tiers": True}, {"fusion": False}], ids=str)


def mixed_work(xp, arrays):
    """Each statement leaves the arrays as NumPy would have them, even if it is the last."""
    grid, row = arrays["grid"], arrays["row"]
    arrays["outer"] = outer = row[:, None] * row
    yield
    arrays["centred"] = grid - grid.max(axis=1, keepdims=True)
    yield
    grid[1:-1] = grid[:-2] + grid[2:]
    yield
    arrays["sorted"] = xp.sort(grid + outer[:12], axis=0)
    yield
    np.asarray(arrays["sorted"][0, 0])
    row += 1
    yield
    arrays["running"] = xp.cumsum(arrays["centred"], axis=1)
    yield
    grid[[0, 3]] = arrays["running"][:2]
    yield
    grid += outer.sum(axis=0)
    yield


def start(xp):
    return {"grid": xp.asarray(data(0, (12, 40), "f4")), "row": xp.asarray(data(1, (40,), "f4"))}


def run_and_compare():
    """Return how many arrays raise. All others must be right."""
    ours, theirs = start(bc), start(np)
    yield
    model = mixed_work(np, theirs)
    try:
        for _ in mixed_work(bc, ours):
            next(model)
    except (OutOfMemoryError, LaunchError):
        pass
    lost = 0
    for name in theirs:
        try:
            np.testing.assert_array_equal(ours[name].get(), theirs[name], name)
        except (OutOfMemoryError, LaunchError):
            lost += 1
    yield lost


def sabotage(backend, method, first, count, error):
    """Make ``count`` calls of a method fail, from call number ``first`` on. Return the counter of calls."""
    calls, original = itertools.count(), getattr(backend, method)

    def replacement(*arguments):
        if first <= next(calls) < first + count:
            raise error("injected")
        return original(*arguments)

    setattr(backend, method, replacement)
    return calls


@ways
@pytest.mark.parametrize("parking", [False, True])
@pytest.mark.parametrize(
    ("method", "count", "error"),
    [
        ("allocate", 1, OutOfMemoryError),
        ("allocate", 3, OutOfMemoryError),
        ("allocate", 10**9, OutOfMemoryError),
        ("launch", 1, DriverError),
        ("compile", 2, CompileError),
    ],
)
def test_after_a_failure_at_any_point_each_array_is_right_or_raises(
    new_engine, monkeypatch, way, parking, method, count, error
):
    if parking:
        monkeypatch.setattr(liveness, "PARK_FROM", 0)
    for first in itertools.count():
        engine = new_engine(**way)
        steps = run_and_compare()
        next(steps)
        calls = sabotage(engine.backend, method, first, count, error)
        lost = next(steps)
        assert not engine.tape
        if method == "allocate" and count == 1:
            assert not lost
        if next(calls) <= first:
            assert first > 0
            assert not lost
            break


@pytest.mark.parametrize("use", ["nothing", "write", "read", "overwrite its input", "sort"])
@pytest.mark.parametrize("tiers", [False, True])
def test_a_value_too_large_for_the_device_harms_no_other(new_engine, use, tiers):
    engine = new_engine(memory=200_000, tiers=tiers)
    host = data(0, (300,), "f8")
    x, y = bc.asarray(host), bc.asarray(host)
    before = (y[:, None] * y).sum(axis=1)  # fits only if it is fused
    huge = x[:, None] - x
    if use == "write":
        huge[0] = 1
    elif use == "overwrite its input":
        x += 1
    elif use == "sort":
        huge = bc.sort(huge)
    after = (y[:, None] + y).max(axis=0)
    y += 1
    if use == "read":
        with pytest.raises(OutOfMemoryError):
            huge.get()
    np.testing.assert_array_equal(before.get(), (host[:, None] * host).sum(axis=1))
    np.testing.assert_array_equal(after.get(), (host[:, None] + host).max(axis=0))
    np.testing.assert_array_equal(x.get(), host + (use == "overwrite its input"))
    np.testing.assert_array_equal(y.get(), host + 1)
    with pytest.raises(OutOfMemoryError, match="720,000"):
        huge.get()
    if use in ("nothing", "read"):
        assert float(huge.max()) == np.ptp(host)
    assert not engine.tape


def test_results_that_fit_only_one_after_another_are_computed(new_engine):
    new_engine(memory=100_000)
    arrays = [bc.asarray(np.arange(2000.0) + i) for i in range(4)]
    arrays = [bc.sort(-each) for each in arrays]
    assert [float(each[0]) for each in arrays] == [-1999, -2000, -2001, -2002]


def refuse(backend, method, name, error):
    """Make a method fail for every kernel that applies the named operation."""
    original = getattr(backend, method)

    def replacement(kernels, *rest):
        nodes = [node for each in (kernels if method == "compile" else [kernels]) for node in each.structure.nodes]
        if any(node.role is Role.APPLY and node.detail.name == name for node in nodes):
            raise error("injected")
        return original(kernels, *rest)

    setattr(backend, method, replacement)


@pytest.mark.parametrize(("method", "error"), [("launch", DriverError), ("compile", CompileError)])
@pytest.mark.parametrize("fusion", [True, False])
def test_a_failure_reaches_only_what_depends_on_it(new_engine, method, error, fusion):
    engine = new_engine(fusion=fusion)
    refuse(engine.backend, method, "sin", error)
    x, counter, target = bc.asarray(np.arange(50.0)), bc.asarray(np.zeros(7)), bc.asarray(np.zeros(60))
    counter += 1
    failed = bc.sin(x)
    dependent = bc.sort(failed)
    target[:50] = dependent
    unrelated = bc.cumsum(x)
    counter += unrelated[1]
    bc.synchronize()
    for each in failed, dependent, target, dependent.sum(), failed[:3] + 1:
        with pytest.raises(LaunchError, match="injected") as caught:
            each.get()
        assert isinstance(caught.value.__cause__, error)
    assert counter.get().tolist() == [2] * 7
    np.testing.assert_array_equal(unrelated.get(), np.cumsum(x.get()))


def test_a_pending_value_fails_with_its_input(engine):
    refuse(engine.backend, "launch", "sin", DriverError)
    row = bc.sort(bc.sin(bc.asarray(np.arange(200.0))))
    table = row[:, None] * row
    engine.flush()
    assert table._buffer.block is None
    with pytest.raises(LaunchError):
        table.get()


def test_a_failure_keeps_no_memory_alive(new_engine):
    engine = new_engine(memory=200_000)
    x = bc.asarray(np.arange(300.0))
    huge = x[:, None] - x
    huge[0] = 1
    bc.synchronize()
    del x
    gc.collect()
    assert engine.backend.bytes_in_use() == 0
    with pytest.raises(OutOfMemoryError):
        huge.get()
