"""Loops over the elements and the parts of a table: NumPy's answers, and waits that do not grow with the loop."""

import numpy as np
import pytest

import baracuda as bc
from tests.compare import DTYPES, compare, noise, sample, shared_with_numpy
from tests.conftest import open_device


def downloads(function):
    with bc.profile() as profile:
        result = function()
    return result, profile.transfers


def test_elements_come_a_page_at_a_time(device):
    host = noise(1200)
    x = bc.asarray(host)
    found, count = downloads(lambda: [float(each) for each in x[::-3]])
    assert found == host[::-3].tolist() and count == 9


def test_every_dtype_gives_what_a_wait_would(device):
    for dtype in DTYPES:
        host = sample((3, 4), dtype)
        found = [each.item() for row in bc.asarray(host).T for each in row]
        assert list(map(repr, found)) == [repr(each.item()) for each in host.T.flat]


def test_arithmetic_on_bounds_needs_no_wait(device):
    starts, data = bc.asarray(np.arange(0, 400, 4)), bc.arange(1000)
    parts, count = downloads(lambda: [data[2 * starts[i] + 1 : (starts[i + 1] - 1) * 2] for i in range(40)])
    assert count <= 8 and [len(each) for each in parts] == [5] * 40 and int(parts[-1][0]) == 313


@pytest.mark.parametrize("dtype", ["i1", "u1", "i8", "u8"])
def test_arithmetic_wraps_and_divides_by_zero_as_numpys_does(device, dtype):
    limits = np.iinfo(dtype)
    host = np.array([limits.min, limits.min + 1, 0, 1, 7, limits.max - 1, limits.max, limits.max // -2 % 99], dtype)

    def values(xp, x):
        steps = xp.add, xp.subtract, xp.multiply, xp.floor_divide, xp.minimum, xp.maximum
        return [int(step(x[i], x[j]) - 1) for step in steps for i in range(8) for j in (0, 2, 4, 6)]

    with np.errstate(all="ignore"):
        assert values(bc, bc.asarray(host)) == values(np, host)


def test_an_element_keeps_the_value_that_it_had(device):
    def program(xp, x):
        rng, held, found = np.random.default_rng(0), [], []
        for step in range(600):
            i, action = int(rng.integers(len(x))), rng.integers(12)
            if action == 0:
                x[i:] += step
            elif action == 1:
                held.append(x[i] + 1 if step % 2 else x[i])
            elif action == 2 and held:
                found.append(int(held.pop()))
            elif action == 3:
                single = xp.array(x[i])
                single += 1
                found += [int(single), int(x.view("i4")[i]), float(x[i].astype("f4")), int(x[i].view("u8"))]
            else:
                found.append(int(x[i]))
        return found

    assert program(bc, bc.arange(9)) == program(np, np.arange(9))


def test_another_librarys_writes_are_seen():
    x = bc.asarray(np.arange(8), device="cpu")
    assert [int(each) for each in x] == list(range(8))
    theirs = shared_with_numpy(x)
    theirs += 1
    assert [int(each) for each in x] == list(range(1, 9))
    theirs += 1
    del theirs
    assert [int(each) for each in x] == list(range(2, 10))


def rows(xp, table, x):
    return [x[table[start : start + 3]] for start in range(0, 90, 3)]


def batches(xp, table, x):
    return [x[table[batch]] for batch in xp.arange(90).reshape(30, 3)]


@pytest.mark.parametrize("program", [rows, batches])
def test_a_table_of_indices_is_checked_once(device, program):
    table = np.arange(90) % 10
    arrays = bc.asarray(table), bc.ones(10)
    assert downloads(lambda: program(bc, *arrays))[1] == 3
    compare(program, table, noise(10))
    arrays[0][-1] = 10
    with pytest.raises(IndexError, match="index 10 is out of bounds"):
        program(bc, *arrays)


def test_a_bad_index_in_a_part_that_is_not_used_does_no_harm():
    table = bc.asarray(np.r_[np.arange(90) % 10, 1 << 40], device=open_device("planned"))
    found = rows(bc, table, bc.arange(10, device="planned"))
    assert bc.concatenate(found).tolist() == list(range(10)) * 9
