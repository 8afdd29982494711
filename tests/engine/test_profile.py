"""``bc.profile`` and ``bc.explain``."""

import numpy as np
import pytest

import baracuda as bc
from baracuda import _counters
from baracuda._compiler import liveness


def rows_of(profile):
    return {line.source: (line.launches, line.compiles, line.transfers) for line in profile.lines}


def test_counts(device):
    host = np.arange(1000, dtype="f4")
    with bc.profile() as p:
        (bc.asarray(host) + 1).get()
    assert (p.launches, p.transfers, p.transferred_bytes) == (1, 2, 8000)
    assert 4000 <= p.peak_bytes < 20_000


def test_the_table_gives_a_fused_kernel_to_its_last_line(engine):
    with bc.profile() as p:
        x = bc.asarray(np.arange(100.0))
        y = x * 2
        y = y + 1
        z = bc.sort(y)
        z.get()
    assert rows_of(p) == {
        "x = bc.asarray(np.arange(100.0))": (0, 0, 1),
        "y = y + 1": (1, 0, 0),
        "z = bc.sort(y)": (1, 0, 0),
        "z.get()": (0, 0, 1),
    }
    assert (p.launches, p.compiles, p.transfers, p.peak_bytes) == (2, 0, 2, 2400)
    assert "y = x * 2  (fused into line" in str(p)
    assert str(p).endswith("peak 2,400 bytes")


@pytest.mark.parametrize("size", [10, liveness.PARK_FROM])
def test_work_pending_at_the_end_counts_and_work_pending_at_the_start_does_not(engine, size):
    before = bc.ones(size + 1) * 2
    with bc.profile() as p:
        inside = bc.ones(size) * 3
    assert p.launches == 1
    assert p.peak_bytes == inside.nbytes
    assert float(before[0]) == 2


def test_a_named_intermediate_is_not_stored_for_a_profile(engine):
    x = bc.asarray(np.arange(200.0))
    with bc.profile() as p:
        table = x[:, None] - x
        totals = abs(table).sum(axis=1)
    assert (p.launches, p.peak_bytes) == (1, totals.nbytes)


def test_profiles_nest(engine):
    x = bc.asarray(np.zeros(10))
    with bc.profile() as outer:
        x += 1
        with bc.profile() as inner:
            x += 1
        x += 1
    assert (outer.launches, inner.launches) == (3, 1)
    assert engine.limit > 0


def test_an_exception_closes_a_profile_and_loses_no_work(engine):
    x = bc.asarray(np.zeros(10))
    with pytest.raises(KeyError), bc.profile() as p:
        x += 1
        raise KeyError
    assert not _counters.listeners
    assert engine.limit > 0
    assert x.get().tolist() == [1] * 10
    assert p.launches == 0
    assert not engine.runner.lines


def test_explain_changes_nothing_and_foretells_the_launches(engine):
    x = bc.asarray(np.arange(200.0))
    table = x[:, None] - x
    float(table.sum())
    recipe = table._buffer.note
    with bc.profile() as p:
        result = bc.sort(table.max(axis=0) + 1)
        x += 1
        tape = list(engine.tape)
        explanation = bc.explain(result)
        assert (p.launches, engine.tape, table._buffer.note) == (0, tape, recipe)
        assert result.get().tolist() == list(range(1, 201))
    assert len(explanation.launches) == p.launches
    assert repr(bc.explain(result)) == f"nothing is pending on {engine.name}"


def stencil(x):
    x[1:] = x[:-1] * 2
    return x


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (lambda x: x - x.sum(), "sum"),
        (lambda x: bc.sort(x + 1), "sort runs by itself"),
        (lambda x: bc.cumsum(x) + 1, "scan"),
        (lambda x: bc.exp(bc.sin(x[:300]))[:, None] * x[:300], "recomputing it costs more"),
        (stencil, "the edges"),
    ],
)
def test_explain_says_why_each_fusion_stopped(engine, function, reason):
    explanation = bc.explain(function(bc.asarray(np.zeros(100_000))))
    first, *others = explanation.launches
    assert not first.reason
    assert others
    assert all(each.reason for each in others)
    assert reason in repr(explanation)
    assert all(each.source in str(explanation) for each in explanation.launches)


def test_explain_takes_only_arrays():
    with pytest.raises(TypeError, match="DeviceArray, not list"):
        bc.explain([1])
