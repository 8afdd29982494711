"""What a capture does to buffers. There is no graph here: the launches are carried out, which is like one replay."""

import contextlib
from types import SimpleNamespace

import numpy as np
import pytest

import baracuda as bc
from baracuda._engine.devices import get_engine
from baracuda._engine.section import UNLAUNCHED, Section
from baracuda.cuda._graphs.rebinding import Anchors, Bindings, names_of_function
from baracuda.errors import CaptureError


class Immediate:
    paused = contextlib.nullcontext

    def is_current(self):
        return True

    def owns(self, block):
        return True


@contextlib.contextmanager
def section(names=None):
    engine = get_engine()
    bindings, current, succeeded = Bindings(names), Section(engine, Immediate()), False
    current.begin()
    try:
        yield current
        bindings.check(current)
        current.settle()
        succeeded = True
    finally:
        current.end(succeeded)


def launched(array):
    assert array._buffer.note is UNLAUNCHED
    array._buffer.note = None
    return array.tolist()


def test_an_input_keeps_its_memory_for_as_long_as_the_graph_lives(planned_device):
    def smooth(u):
        u[1:-1] = u[:-2] + u[2:]
        return u

    u = bc.asarray(np.arange(1 << 15))
    block = u._buffer.block
    with section() as first:
        smooth(u)
    with section() as second:
        smooth(u)
    del first
    assert np.array_equal(smooth(u).get(), smooth(smooth(smooth(np.arange(1 << 15)))))
    assert u._buffer.block is block
    with pytest.raises(ValueError, match="resize"):
        u.resize(3, refcheck=False)
    del second
    assert u._buffer.note is None


def test_values_that_were_left_pending_are_no_part_of_it(planned_device):
    column = bc.asarray(np.arange(200.0))[:, None]
    table = column + column.T
    float(table.sum())
    bc.synchronize()
    assert table._buffer.block is None
    with section() as current:
        column += 1
        y = column[:2, 0] * 2
    assert list(current.footprint.buffers) == [column._buffer, y._buffer]
    with pytest.raises(CaptureError, match="not been launched"):
        y.get()
    assert (launched(y), float(table[0, 1])) == ([2, 4], 1)


def test_what_is_known_outside_is_not_trusted(planned_device):
    x, mask = bc.arange(4), bc.asarray([True, False, True, False])
    assert len(x[mask]) == 2
    for need in x.get, lambda: len(x[mask]), lambda: x[mask], lambda: bc.bincount(x):
        with pytest.raises(CaptureError), section():
            _kept = need()
    with section():
        x[mask] += 10
    assert x.tolist() == [10, 1, 12, 3]


def test_bad_indices_are_noted_and_harmless(planned_device):
    x, good, bad = bc.arange(1, 5), bc.asarray([3, -4]), bc.asarray([1, 1 << 40, -5])
    with section() as current:
        before = x[good]
        y = x[bad]
        x[bad] = bc.asarray([20, 30, 40])
    footprint = current.footprint
    assert (launched(before), launched(y), x.tolist()) == ([4, 1], [2, 1, 1], [1, 20, 3, 4])
    assert (len(footprint.errors), footprint.word.item()) == (3, 2)
    assert isinstance(footprint.errors[1], IndexError)
    assert __file__ in footprint.errors[1].__notes__[0]


def test_a_loop_of_small_reductions_is_not_one_huge_kernel(planned_device):
    host = np.arange(1.0, 101)
    x = bc.asarray(host)
    with bc.profile() as profile, section():
        for _ in range(16):
            x /= x.max()
            x += 1
    for _ in range(16):
        host = host / host.max() + 1
    assert x.tolist() == host.tolist()
    assert 4 <= profile.launches <= 32


def test_rebinding_an_input_is_refused(planned_device):
    kept = bc.zeros(2)
    names = {"x": kept, "state": {"w": kept}, "result": bc.zeros(2)}
    with section(lambda: names):
        names["result"] = kept + 1
    others = [kept, bc.ones(2)]
    with section(lambda: names):
        for names["x"] in others:
            names["x"] *= 2
    with pytest.raises(CaptureError, match=r"state\['w'\]"), section(lambda: names):
        names["state"]["w"] = names["state"]["w"] + 1
    x = bc.zeros(2)
    with pytest.raises(CaptureError, match="replaces it"), section():
        x = x + 1
    assert kept.tolist() == [0, 0]


def test_a_function_that_would_find_other_arrays_is_noticed():
    table, unused = bc.zeros((2, 2), device="cpu"), bc.zeros(2, device="cpu")
    for change, holds in [
        ("w = table[0]; rows[1] = None; alias = None; model.spare = None", True),
        ("w = table[1]", False),
        ("del w", False),
        ("rows.reverse()", False),
        ("rows.clear()", False),
        ("rows = 3", False),
        ("model.w = model.spare", False),
    ]:
        model = SimpleNamespace(w=table[1], spare=unused)
        names = {"table": table, "w": table[0], "alias": table, "rows": [table[1], unused], "model": model}
        function = eval("lambda model: [w + rows[0] + model.w for _ in range(2)]", names)
        anchors = Anchors(names_of_function(function, [model], mentioned=True), {table._buffer})
        exec(change, names)
        assert anchors.hold() == holds, change
