"""Captured array code follows new values, and what is cached about its results does not outlive a replay."""

import numpy as np
import pytest

import baracuda as bc
from baracuda import errors
from baracuda._array.exchange import _stand_in
from baracuda._engine import devices
from tests.replaying import Replayed, replaying_device


@pytest.fixture(autouse=True)
def _default(monkeypatch):
    monkeypatch.setattr(devices, "_default", replaying_device())


def test_hot_plans_and_selections_replay_on_new_values():
    def step(u):
        u[1:-1] = 0.5 * (u[:-2] + u[2:])
        u[u > 0.9] *= 0.5
        return (u * 2).max()

    host = np.random.default_rng(0).random(200)
    u = bc.asarray(host)
    for _ in range(6):  # a plan is unrolled at its fourth use
        assert float(step(u)) == step(host)
    for _ in range(6):
        graph = Replayed(lambda: step(u))
        assert u.tolist() == host.tolist()
        for _ in range(2):
            graph.launch()
            assert float(graph.result) == step(host)
            assert float(step(u)) == step(host)


@pytest.mark.parametrize(
    ("function", "good", "bad"),
    [
        (lambda xp, a: xp.choose(a, xp.arange(6).reshape(2, 3)), [1, 0, 1], [1, 2, -9]),
        (lambda xp, a: xp.arange(6)[xp.ravel_multi_index((a, [0, 1, 2]), (2, 3))], [1, 0, 1], [0, 99, 0]),
        (lambda xp, a: xp.arange(2)[xp.unravel_index(a, (2, 3))[0]], [5, 0, 3], [0, 1, 99]),
        (lambda xp, a: xp.searchsorted(xp.asarray([5, 1, 3]), [2, 4], sorter=a), [1, 2, 0], [1, 2, 3]),
        (lambda xp, a: xp.average(xp.arange(3), weights=a), [1, 0, 3], [1, 0, -1]),
        (lambda xp, a: xp.nanargmax(a), [np.nan, 2, 1], [np.nan] * 3),
        (lambda xp, a: xp.asarray_chkfinite(a) + 1, [1.0, 2, 3], [1, np.inf, 3]),
    ],
    ids=["choose", "ravel_multi_index", "unravel_index", "sorter", "average", "nanargmax", "asarray_chkfinite"],
)
def test_errors_in_values_are_found_at_the_replay(function, good, bad):
    with pytest.raises((ValueError, ZeroDivisionError)) as expected:
        function(np, np.array(bad))
    a = bc.asarray(bad)
    graph = Replayed(lambda: function(bc, a))
    assert isinstance(graph.launch(), expected.type)
    a[...] = good
    assert graph.launch() is None
    assert graph.result.tolist() == function(np, np.array(good)).tolist()


def test_a_captured_factorization_solves_with_each_replays_factors():
    a, b = bc.eye(3), bc.ones(3)
    factorizing = Replayed(lambda: bc.solver.QR(a, pivoting=True))
    factorizing.launch()
    solving = Replayed(lambda: factorizing.result.solve(b))
    for diagonal in [1.0, 2, 4], [2.0, 4, 1]:
        a[...] = np.diag(diagonal)
        factorizing.launch()
        solving.launch()
        assert factorizing.result.solve(b).tolist() == solving.result.tolist() == [1 / each for each in diagonal]
    a[1, 1] = 0
    factorizing.launch()
    with pytest.raises(np.linalg.LinAlgError):
        factorizing.result.solve(b)


def test_the_exported_copy_of_a_scalar_follows_the_replays():
    x = bc.ones(4)
    graph = Replayed(x.sum)
    for expected in 4, 8:
        graph.launch()
        assert float(_stand_in(graph.result)) == expected
        x += 1


def test_a_failed_capture_leaves_a_sparse_arrays_indices_readable():
    matrix = bc.sparse.csr_array(np.eye(2))
    with pytest.raises(errors.CaptureError):
        Replayed(lambda: int(matrix.indices.max()))
    assert matrix.indices.tolist() == [0, 1]
