"""``x[mask]``: NumPy's answers, with no waiting where the length is not needed."""

import gc
import sys
import threading

import numpy as np
import pytest

import baracuda as bc
from baracuda._array import selection


def variables(xp):
    rng = np.random.default_rng(0)
    x, y = rng.integers(-9, 9, (2, 6, 7)).astype(np.float32)
    values = {
        "x": x,
        "y": y,
        "m": x > 0,
        "none": x > 99,
        "k": y.astype(np.int64),
        "big": y.astype(np.int64) + (1 << 60),
        "rows": x[:, 0] > 0,
    }
    return {"xp": xp, "np": np} | {name: xp.asarray(value) for name, value in values.items()}


def assert_same(ours, theirs):
    for name, expected in theirs.items():
        if isinstance(expected, np.ndarray | np.generic):
            np.testing.assert_array_equal(ours[name].get(), expected, strict=True, err_msg=name)


@pytest.mark.parametrize(
    "program",
    [
        "x[m] += y[m]",
        "x[m] = 2 * y[m] + 1",
        "x[m] = xp.floor(x[m] / 2)",
        "x[m] = xp.maximum(x[m], y[m])",
        "x[m] = xp.where(y[m] > 0, -x[m], abs(y[m]))",
        "x[m] = 3",
        "x[x < 0] *= 2",
        "x[m] = y[m] ** 2 - x[0, 0]",
        "x[m] = y[0, :1] - y[m]",
        "x[m] = y[0, :1]",
        "x[m] = np.float64(2) * y[m]",
        "big[m] = y[m]",
        "k[m] = k[m] ** 2",
        "m[m] = y[m] > 0",
        "x[rows] += y[rows] * y[0]",
        "x[rows] = y[0]",
        "x[:, m[0]] = 0",
        "x[rows, 2] = 0",
        "s = y[m]; y += 1; x[m] = s",
        "s = x[m]; t = s + 1; s *= 3; x[m] = s - t",
        "s = x[m]; xp.add(y[m], 1, out=s); y[m] = s",
        "s = x[m]; assert (s.dtype, s.ndim, s.itemsize, s.base) == (np.float32, 1, 4, None) and s.device",
    ],
)
def test_work_under_one_mask_does_not_wait(device, program):
    ours, theirs = variables(bc), variables(np)
    exec(program, theirs)
    with bc.profile() as profile:
        exec(program, ours)
    assert profile.transfers == 0
    assert_same(ours, theirs)


@pytest.mark.parametrize(
    "program",
    [
        "s = x[m]; x += 1; m[:] = False",
        "s = x[m] + y[m]; y[:] = 0; del x, m",
        "s = y[m]; m[:] = m[::-1]; x[m] = s",
        "s = x[m] + y[m[::-1]]",
        "x.T[m.T] = y[m]",
        "s = x.T[m.T]",
        "s = x[m] * xp.arange(int(m.sum()))",
        "s = xp.arange(int(m.sum())) < x[m]",
        "s = x[m] * y[:2, :1]",
        "s = x[m].sum()",
        "s = x[m]; v = s[1:]; s += 1; v *= 2; x[m] = s",
        "s = x[m]; t = s[s > 3]",
        "s = x[0][k[m] % 7]",
        "s = xp.zeros(int(m.sum())); s += x[m]",
        "s = x[m]; s += xp.arange(len(s))",
        "s = x[none] + 1",
        "s = x[:0][m[:0]]",
        "one = big == big; one[:] = False; one[1, 1] = True; s = x[one] + y[m]; x[m] = y[one]",
        "s = x[rows]; t = x[rows] + x[:, :1][rows]",
        "x[rows] = x[:, :1][rows]",
        "s = xp.broadcast_to(x[0], x.shape)[m]",
        "p = k >= 0; k[p] = 2 ** k[p]",
        "s = k[none] ** -1",
        "s, t = divmod(k[m], 4)",
    ],
)
def test_other_uses_give_numpys_answers(device, program):
    ours, theirs = variables(bc), variables(np)
    exec(program, theirs)
    exec(program, ours)
    assert_same(ours, theirs)


@pytest.mark.parametrize(
    "statement",
    [
        "x[m] + y[~m][:2]",
        "x[m] + y",
        "x[m] = y[none]",
        "x[m] & 1",
        "k[m] += 0.5",
        "k[m] + 2**70",
        "k[m] ** -1",
        "2 ** k[k < 0]",
        "x[rows] + y[0, :2]",
        "x[:, 0][rows] = y[rows]",
        "hash(x[m])",
        "x[m].no_such_attribute",
    ],
)
def test_errors_come_from_the_statement_that_causes_them(device, statement):
    ours, theirs = variables(bc), variables(np)
    with pytest.raises((AttributeError, OverflowError, TypeError, ValueError)) as expected:
        exec(statement, theirs)
    with pytest.raises(next(cls for cls in expected.type.__mro__ if cls.__module__ == "builtins")):
        exec(statement, ours)
    assert_same(ours, theirs)


def test_a_counted_selection_is_an_ordinary_array_that_owns_its_elements(device):
    x = bc.arange(6)
    chosen = x[x > 3]
    assert chosen.shape == (2,)
    assert type(chosen) is bc.DeviceArray
    assert chosen.base is None
    assert chosen[1:].base is chosen


def test_an_unchanged_mask_is_counted_once(device):
    x = bc.arange(6)
    mask = x > 3
    with bc.profile() as profile:
        assert len(x[mask]) == len((x + 1)[mask]) == 2
    assert profile.transfers == 1


def test_synchronize_leaves_no_selection_uncounted(device):
    x = bc.arange(6)
    chosen = x[x > 3]
    bc.synchronize()
    assert type(chosen) is bc.DeviceArray
    assert chosen._buffer.block is not None


def test_only_a_few_selections_stay_deferred(device):
    x = bc.arange(64)
    kept = [x[x > n] for n in range(64)]
    assert sum(type(each) is not bc.DeviceArray for each in kept) <= selection._MAX_DEFERRED
    assert [len(each) for each in kept] == list(range(63, -1, -1))


def test_a_dropped_selection_holds_nothing(device):
    gc.collect()
    before = len(selection._deferred)
    x = bc.arange(6)
    x[x > 2] += 1
    assert len(selection._deferred) == before


def test_a_mask_that_another_library_can_write_is_not_trusted():
    x = bc.arange(4, device="cpu")
    mask = x < 2
    shared = np.from_dlpack(mask)
    chosen = x[mask]
    shared[:] = [False, False, True, True]
    x[mask] = chosen
    assert x.get().tolist() == [0, 1, 0, 1]
    shared[:] = True
    assert len(x[mask]) == 4


def test_threads_may_share_a_selection(device):
    x = bc.arange(50)
    selections = [x[x >= n] for n in range(12)]
    results = []

    def use():
        results.append([((each + 1).get().tolist(), each.dtype, len(each)) for each in selections])

    threads = [threading.Thread(target=use) for _ in range(4)]
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    finally:
        sys.setswitchinterval(interval)
    assert results == [[(list(range(n + 1, 51)), np.int64, 50 - n) for n in range(12)]] * 4
