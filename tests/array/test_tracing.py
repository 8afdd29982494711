"""A routine recorded again from its trace gives what running its Python gives."""

import numpy as np
import pytest

import baracuda as bc
from baracuda._array import tracing
from tests.compare import cases, compare, sample

_ROUNDS = 4  # seen, traced, and replayed twice


@pytest.mark.parametrize(
    "routine",
    cases(
        lambda xp, a, b: xp.sum(a),
        lambda xp, a, b: xp.max(a, axis=1, keepdims=True),
        lambda xp, a, b: xp.argmin(a, axis=0),
        lambda xp, a, b: xp.mean(a[:4], axis=0),
        lambda xp, a, b: xp.var(a[:4, :2], axis=1),
        lambda xp, a, b: a.astype("f4"),
        lambda xp, a, b: a[0, 0].astype("i1"),
        lambda xp, a, b: a @ b[0],
        lambda xp, a, b: a.T @ b,
        lambda xp, a, b: a @ a.T,
    ),
)
def test_a_replay_follows_its_operands_offsets_and_values(device, routine):
    for start in range(_ROUNDS):

        def shifted(xp, a, b, start=start):
            return routine(xp, a[start : start + 5], b[_ROUNDS - start :][:5])

        compare(shifted, sample((12, 3), seed=start) + 5, sample((12, 3), seed=start + 9) + 5)


def test_a_trace_of_two_arrays_serves_one_array_twice_and_back(device):
    for seed in range(_ROUNDS):
        compare(lambda xp, a, b: (a @ b, a @ a, b @ a), sample(6, seed=seed) + 5, sample(6, seed=seed + 9) + 5)


def test_an_axis_that_only_equals_an_integer_is_still_refused(device):
    for _ in range(_ROUNDS):
        compare(lambda xp, a: xp.sum(a, axis=1), sample((2, 3)))
    compare(lambda xp, a: xp.sum(a, axis=True), sample((2, 3)), raises=True)
    compare(lambda xp, a: xp.sum(a, axis=1.0), sample((2, 3)), raises=True)


def test_an_empty_mean_warns_every_time(device):
    for _ in range(_ROUNDS):
        with pytest.warns(RuntimeWarning, match="empty"):
            assert np.isnan(float(bc.mean(bc.zeros(0))))


def test_python_runs_twice_for_each_layout_and_traces_are_bounded(device, monkeypatch):
    monkeypatch.setattr(tracing, "_MAX_TRACES", 4)
    calls = []

    @tracing.traced
    def double(a, _):
        calls.append(a.size)
        return a + a

    for size in (*[1] * _ROUNDS, 2, 3, 4, 5, 1):
        assert double(bc.ones(size), None).tolist() == [2] * size
    assert calls == [1, 1, 2, 3, 4, 5, 1]


def test_two_views_of_one_array_are_traced_by_their_distance(device):
    host = np.arange(96.0).reshape(6, 4, 4) % 7
    x = bc.asarray(host)
    for i, j in [(0, 0), (1, 1), (2, 2), (0, 1), (1, 2), (2, 3), (3, 1), (0, 0), (4, 5)]:
        np.testing.assert_array_equal((x[i] @ x[j]).get(), host[i] @ host[j])
        np.testing.assert_array_equal((x[i] @ x.copy()[j]).get(), host[i] @ host[j])


def test_steps_are_told_apart_when_the_operands_share_a_buffer(device):
    routine = tracing.traced(lambda a, b: (a + 1) * (b + 2) - a)
    x = bc.arange(4)
    for _ in range(_ROUNDS):
        assert routine(x[:2], x[2:]).tolist() == [4, 9]


@pytest.mark.parametrize(
    "routine",
    cases(
        lambda xp, a, b, turn: (xp.eye(3), xp.eye(3, 2, turn % 2, "i1"), xp.eye(2, 3, order="F")),
        lambda xp, a, b, turn: (xp.tril(a), xp.triu(a, turn % 2), xp.trace(b)),
        lambda xp, a, b, turn: xp.isclose(a, b, atol=turn % 2 * 2.0),
        lambda xp, a, b, turn: xp.nan_to_num(xp.where(a > b, np.nan, a), nan=(-0.0, 0.0)[turn % 2]),
        lambda xp, a, b, turn: xp.nanmax(xp.where(a > b, np.nan, a), axis=turn % 2),
        lambda xp, a, b, turn: xp.interp(a, xp.arange(0.0, 6.0, 2), b[turn % 3], left=turn % 2),
        lambda xp, a, b, turn: xp.cross(a, b[turn % 3]),
        lambda xp, a, b, turn: (a[[turn % 3, -1]], a[:, [1, 1, turn % 3]], b[[0, 1], np.array([turn % 3, 0])]),
        lambda xp, a, b, turn: a.__setitem__([turn % 3, 0, -1], b[:3]),
        lambda xp, a, b, turn: [xp.stack([a[0] + i for i in range(n)], turn % 2) for n in (2, 9, 33)],
        lambda xp, a, b, turn: (xp.array([a.sum() + i for i in range(33)]), xp.array([a, b], "f4")),
        lambda xp, a, b, turn: (xp.vstack([a[:, 0], b[:, 1]]), xp.column_stack([a[0], b[1]])),
    ),
)
def test_a_repeated_call_follows_its_arguments(device, routine):
    for turn in range(2 * _ROUNDS):
        compare(routine, sample((4, 3), seed=turn), sample((4, 3), seed=turn + 9), turn)


def test_a_repeated_power_follows_its_exponent(device):
    for exponent in (1.7, 1.7, 0.3, 1.7, 2.0, 0.0, -0.0):
        compare(lambda xp, a, p: a**p, sample(5) + 5, exponent, ulps=4)


@pytest.mark.parametrize(
    ("known", "bad"),
    [(np.s_[:2], np.s_[:2.0]), (np.s_[1:, :2], np.s_[1.0:, :2]), (np.s_[1, 1:], np.s_[1, 1.0:]), ([0, 1], [0, 4])],
)
def test_a_key_like_a_known_one_is_still_checked(device, known, bad):
    for _ in range(2):
        compare(lambda xp, a: a[known], sample((4, 3)))
    compare(lambda xp, a: a[bad], sample((4, 3)), raises=True)
