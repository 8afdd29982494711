"""Keys with integers that are on the device: NumPy's answers and errors, with no wait where none is needed."""

import operator

import numpy as np
import pytest

import baracuda as bc
from tests.compare import cases, compare, noise


def follow_a_table(xp, scores):
    steps, states = scores.shape[:2]
    came_from, path = xp.zeros((steps, states), dtype=int), xp.full(steps, -1, dtype=np.int32)
    for t in range(steps):
        came_from[t] = scores[t].argmax(axis=0)
    path[-1] = scores[0, 0].argmin()
    for t in range(steps - 1, 0, -1):
        path[t - 1] = came_from[t, path[t]]
    return path


def take_the_greatest(xp, scores):
    row, found = scores[0, 0].copy(), []
    for _ in range(3):
        best = row.argmax()
        found.append(row[best] + scores[1, (best + 1) % len(row), best])
        row[best] = -1
        scores[2, 0, best] += found[-1]
    return xp.stack(found)


def jump_pointers(xp, scores):
    parents = scores[0].argmax(axis=1)
    for _ in range(3):
        parents = parents[parents]
        parents[0] = -2
    return parents


PROGRAMS = cases(follow_a_table, take_the_greatest, jump_pointers)


@pytest.mark.parametrize("program", PROGRAMS)
def test_positions_that_are_certain_need_no_wait(device, program):
    scores = bc.asarray(noise((6, 5, 5)))
    with bc.profile() as profile:
        program(bc, scores)
    assert profile.transfers == 0
    for seed in range(4):
        compare(program, noise((6, 5, 5), seed=seed))


@pytest.mark.parametrize("program", PROGRAMS)
def test_planned_kernels_follow_positions(planned_device, program):
    for seed in range(3):
        compare(program, noise((6, 5, 5), seed=seed))


def test_compiled_kernels_follow_positions(compiled_device):
    for seed in range(3):
        compare(follow_a_table, noise((3, 5, 5), seed=seed))


@pytest.mark.parametrize(
    "spoil",
    cases(
        lambda xp, table: operator.setitem(table, 1, 5),
        lambda xp, table: operator.setitem(table, 1, -6),
        lambda xp, table: operator.setitem(table, 1, 5.0),
        lambda xp, table: operator.setitem(table, 1, xp.arange(6).argmax()),
        lambda xp, table: operator.setitem(table, slice(2), xp.array([0, 5])),
        lambda xp, table: operator.setitem(table, slice(2), xp.full(2, 5.0)),
        lambda xp, table: operator.setitem(table, slice(None), xp.arange(-1, 2).astype(np.uint8)[::-1] + 250),
        lambda xp, table: operator.setitem(table.view(np.int8), 9, 1),
        lambda xp, table: operator.setitem(table, [1], 5),
        lambda xp, table: operator.setitem(table, table == 0, 5),
        lambda xp, table: operator.setitem(table, xp.arange(2).argmax(), 5),
        lambda xp, table: (operator.iadd(table, 5), operator.setitem(table, 0, 1)),
    ),
)
def test_a_position_that_has_left_the_range_raises_at_once(device, spoil):
    def look_up(xp, values, write):
        table = xp.zeros(3, dtype=np.int64)
        table[2] = 4
        spoil(xp, table)
        return operator.setitem(values, table[1], 0) if write else values[table[1]]

    for write in False, True:
        compare(look_up, noise(5), write, raises=True)


def test_an_index_is_read_once_until_it_changes(device):
    rows, index = bc.asarray(np.arange(12).reshape(4, 3)), bc.asarray([2])[0]
    with bc.profile() as profile:
        picked = rows[index], rows[index:], rows[index, 1], rows[index, ::-1]
    assert profile.transfers == 1
    assert [each.tolist() for each in picked] == [[6, 7, 8], [[6, 7, 8], [9, 10, 11]], 7, [8, 7, 6]]
    assert all(each.base is rows for each in picked[:2])

    counters = bc.asarray([1, 3])
    first, second = counters[0, ...], counters[1, ...]
    assert (operator.index(first), operator.index(second)) == (1, 3)
    counters -= 1
    assert (operator.index(second), operator.index(first)) == (2, 0)
