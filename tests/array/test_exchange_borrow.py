"""``bc.borrow`` on host memory, where what the owner sees can be checked at any moment."""

import threading

import numpy as np
import pytest

import baracuda as bc
from baracuda._engine import devices
from baracuda.errors import ArgumentError, ArgumentTypeError, ExchangeError
from tests.array.test_exchange import grid
from tests.array.test_exchange_import import misaligned
from tests.conftest import open_device


@pytest.fixture(params=["cpu", "cpu-jit", "emulated"])
def host(request, monkeypatch):
    """Send imports of host memory to each engine that computes there."""
    engine = devices.get_engine(open_device(request.param))
    monkeypatch.setitem(devices._engines, "cpu", engine)
    yield engine
    assert engine.borrowed == 0


def test_one_argument_may_be_unpacked_or_not():
    row = np.zeros((1, 3))
    with bc.borrow(row) as x:
        assert x.shape == (1, 3)
    with bc.borrow(row) as (x,):
        assert x.shape == (1, 3)
    with bc.borrow() as nothing:
        assert nothing == ()


@pytest.mark.parametrize("host", ["cpu-jit", "emulated"], indirect=True)
def test_work_fuses_and_is_written_in_place(host):
    a, b = grid(), grid() + 1
    with bc.profile() as profile, bc.borrow(a, b) as (x, y):
        x[...] = (x * y + 1) * 2 - y
        del x, y
    assert (profile.launches, profile.transfers) == (1, 0)
    np.testing.assert_array_equal(a, (grid() * b + 1) * 2 - b)


def test_a_stencil_reaches_the_owner_and_leaves_gaps_alone(host):
    a, expected = grid(), grid()
    with bc.borrow(a[:, ::2]) as x:
        x[1:] = x[:-1] + 1
    expected[1:, ::2] = expected[:-1, ::2] + 1
    np.testing.assert_array_equal(a, expected)


def test_named_results_do_not_change_when_the_owner_writes_later(host):
    a = grid()
    with bc.borrow(a) as x:
        doubled = x * 2
        assert float(doubled.sum()) == 132
    a[...] = 0
    np.testing.assert_array_equal(doubled.get(), grid() * 2)


def test_arrays_are_eager_after_the_block_even_if_it_raised(host):
    a = grid()
    with pytest.raises(KeyError), bc.borrow(a) as x:
        x += 1
        raise KeyError
    np.testing.assert_array_equal(a, grid() + 1)
    x += 1
    np.testing.assert_array_equal(a, grid() + 2)


def test_overlapping_arguments_are_views_of_one_buffer(host):
    a, expected = np.arange(64.0), np.arange(64.0)
    with bc.borrow(a[8:], a[:-8]) as (x, y):
        assert x._buffer is y._buffer
        x += y
        after = y + 0
    expected[8:] += expected[:-8]
    np.testing.assert_array_equal(a, expected)
    np.testing.assert_array_equal(after.get(), expected[:-8])


def test_an_update_of_shared_memory_by_a_borrowed_part_of_it(host):
    for _ in range(2):  # the second time takes the operator's short path
        a = np.ones(64)
        later = bc.from_dlpack(a[1:])
        with bc.borrow(a[:-1]) as earlier:
            later += earlier
        assert a.tolist() == [1] + [2] * 63


def test_overlapping_arguments_of_different_dtypes(host):
    a = np.zeros(8)
    with bc.borrow(a, a.view(np.int64)) as (x, bits):
        x += 1
        seen = bits + 0
    np.testing.assert_array_equal(seen.get(), np.ones(8).view(np.int64))


def test_nested_blocks_over_the_same_memory(host):
    a = np.arange(64.0)
    with bc.borrow(a) as x:
        x += 1
        before = x + 0
        with bc.borrow(a[::-1]) as y:
            y += 1
            x += 1
        x += 1
    np.testing.assert_array_equal(before.get(), np.arange(64.0) + 1)
    np.testing.assert_array_equal(a, np.arange(64.0) + 4)


def test_borrowed_memory_that_is_also_imported(host):
    a = grid()
    imported = bc.from_dlpack(a)
    with bc.borrow(a) as x:
        doubled = x * 2
        assert float(doubled.sum()) == 132
        x += 1
        named = x * 2
        imported += 1
    np.testing.assert_array_equal(doubled.get(), grid() * 2)
    np.testing.assert_array_equal(named.get(), (grid() + 1) * 2)
    np.testing.assert_array_equal(a, grid() + 2)


def test_an_export_inside_the_block(host):
    a = grid()
    with bc.borrow(a) as x:
        x += 1
        theirs = np.from_dlpack(x)
        x += 1
        np.testing.assert_array_equal(theirs, grid() + 2)
    del theirs
    assert x._buffer.shared == 1


def test_threads_borrow_interleaved_columns():
    a = np.zeros((50, 4))

    def count(column):
        for _ in range(50):
            with bc.borrow(a[:, column]) as x:
                x += 1

    threads = [threading.Thread(target=count, args=(column,)) for column in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert (a == 50).all()


def test_our_own_and_empty_arrays_pass_through():
    ours = bc.asarray(grid(), device="cpu")
    with bc.borrow(ours, np.zeros((0, 2)), np.zeros(0)) as (x, first, second):
        x += 1
    assert (first.shape, second.shape) == ((0, 2), (0,))
    np.testing.assert_array_equal(ours.get(), grid() + 1)


def test_refusals_leave_nothing_borrowed():
    with pytest.raises(ExchangeError, match="not aligned"), bc.borrow(grid(), misaligned(grid(), by=1)):
        pass
    with pytest.raises(ArgumentTypeError), bc.borrow(grid(), [1, 2]):
        pass
    block = bc.borrow(grid())
    with block, pytest.raises(ArgumentError, match="already open"), block:
        pass
    assert devices.get_engine("cpu").borrowed == 0


def test_pytorch_tensors(host):
    torch = pytest.importorskip("torch")
    weight, gradient = torch.ones(3, 4), torch.full((4,), 2.0)
    with bc.borrow(weight, gradient) as (w, g):
        w -= 0.25 * g
    assert (weight == 0.5).all()
