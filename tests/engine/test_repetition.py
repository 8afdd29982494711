import numpy as np

import baracuda as bc
from baracuda._engine.repetition import repeat


def test_a_step_is_recorded_only_until_it_has_a_plan(planned_device):
    calls = []

    def step(u, total):
        calls.append(None)
        u[1:-1] = (u[2:] + u[:-2]) / 2  # which moves to new memory each time
        total += u.sum()

    expected = np.arange(9.0) ** 2, np.zeros(())
    found = [bc.asarray(each) for each in expected]
    before = found[0] + 1
    repeat(before._layout.engine, lambda: step(*found), 40)
    assert len(calls) <= 3
    for _ in range(40):
        step(*expected)
    np.testing.assert_array_equal(found[0].get(), expected[0])
    np.testing.assert_allclose(found[1].get(), expected[1], rtol=1e-14)
    np.testing.assert_array_equal(before.get(), np.arange(9.0) ** 2 + 1)


def test_a_step_that_cannot_be_replayed_is_called_each_time(planned_device):
    x, kept = bc.asarray([0.0]), []

    def keeping():
        x[...] += 1
        kept.append(x * 1)

    def reading():
        x[...] += 1
        kept.append(x.get())

    for step in keeping, reading:
        repeat(x._layout.engine, step, 5)
    assert [float(each[0]) for each in kept] == list(range(1, 11))
