"""``x[mask]``: NumPy's answers, with no waiting where the length is not needed."""

import gc
import sys
import threading

import numpy as np
import pytest

import baracuda as bc
from baracuda._array import selection
from baracuda._engine import devices
from tests.compare import shared_with_numpy
from tests.conftest import open_device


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
        "cube": rng.integers(-9, 9, (6, 7, 3)).astype(np.float32),
        "wide": rng.integers(-9, 9, (6, 40)).astype(np.float32),
    }
    return {"xp": xp, "np": np} | {name: xp.asarray(value) for name, value in values.items()}


def assert_same(ours, theirs):
    for name, expected in theirs.items():
        if isinstance(expected, np.ndarray | np.generic):
            np.testing.assert_array_equal(ours[name].get(), expected, strict=True, err_msg=name)
            if expected.size and min(expected.shape, default=0) > 1:
                assert ours[name].strides == expected.strides, name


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
        "x[rows, 2] = -x[rows, 2]",
        "x[rows, 1:3] *= y[rows, :1]",
        "x[rows, :] = y[rows, 0, None]",
        "x[:, m[0]] += y[:, m[0]] * y[:, :1]",
        "x[1, m[0]] = y[2, m[0]]",
        "x[..., m[0]] = y[0][m[0]]",
        "x[x < 0] = 2 - x[x < 0]",
        "x[~m] = y[~m] * x[~m]",
        "x[abs(y - 1) > 3] = y[abs(y - 1) > 3]",
        "x.T[m.T] = y.T[m.T]",
        "cube[m] = cube[m][:, ::-1] + x[m][:, None]",
        "cube[0, :, cube[0, 0] > 0] -= cube[1, :, cube[0, 0] > 0]",
        "cube[rows] += cube[rows].max(axis=1, keepdims=True)",
        "wide[rows] *= wide[rows][:, :1]",
        "x[m] = xp.linalg.norm(cube[m], 1, axis=1)",
        "s = x[rows]; s[:, 0] *= 2; v = s[:, 1]; v += s[:, 2]; s[:, 3] = 7; x[rows] = s",
        "s = x[m]; s[s > 4] = 0; s[s < 2] += y[m][s < 2]; x[m] = s",
        "t = k[m].sum(), (y[m] > 0).any(), k[none].prod(), xp.count_nonzero(x[m]); a, b, c, d = t",
        "s = k[rows].sum(axis=0); t = k[:, m[0]].sum(axis=1, keepdims=True)",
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
        "s = x[rows]; v = s[:, 1]; w = v[:, None]; assert w.shape[1] == 1; v += 1; s *= 2; assert w.base is s",
        "v = x[rows][:, 1:]; v *= 2",
        "cube[m, :] = cube[m, :][:, [1, 2, 0]]",
        "s = wide[rows]; wide += 1; t = wide[rows]; t[:, 0] = 0; u = wide[::-1][rows]",
        "s = x[rows][1:, 2]; t = x[rows][0]; u = x[rows][None][..., 2]",
        "s = x[:, m[0]]; t = s + 1; u = x.T[m[0]]; v = cube[:, m[0], 1:]; w = cube[m][:, [2, 0]]",
        "s = wide[rows]; t = wide.T[:, rows] * 2; u = wide[rows][:, ::-1]",
        "s = x[m] + y[m.copy()]; t = x[m].max(); u = k[rows].min(axis=0); v = (-abs(x))[m].max()",
        "s = y[x > 0]; x *= -1; t = y[x > 0]; u = s.sum() + t.sum()",
        "s = y[xp.signbit(x * 0.0)]; t = y[xp.signbit(x * -0.0)]; u = s[:3] + t[:3]",
        "m[...] = False; m[0, :2] = True; s = y[m]; m[...] = m[::-1].copy(); t = s + y[m]",
        "j = k.copy(); j[~m] = 99; s = wide[0][j[m]]; t = cube[0][j[m] % 7]",
        "s = x[m]; n = len(s); assert s.size == n == int(m.sum()) and len(x[:, m[0]]) == 6",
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
        "x[none].max()",
        "x[rows].sum(axis=2)",
        "x[rows][:, 0] = y[rows]",
        "x[x > 0] = y[x > 1]",
        "x[:, m[0]] = y[rows]",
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


def test_a_sum_has_the_same_bits_whether_or_not_the_length_was_asked_for(device):
    x = bc.asarray(np.random.default_rng(0).standard_normal((3000, 3), np.float32))
    for reduce in bc.sum, bc.mean, lambda a: a.mean(axis=0), lambda a: a.sum(axis=1), bc.std:
        counted = x[x[:, 0] > 0]
        len(counted)
        assert reduce(x[x[:, 0] > 0]).get().tobytes() == reduce(counted).get().tobytes()


@pytest.mark.parametrize("name", ["cpu", "emulated", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_so_has_the_sum_of_each_selected_row(name):
    rng = np.random.default_rng(0)
    cases = [((8, 1), 1), ((3, 3), (1, 2))] if name == "cpu" else [((3, 2, 4), (1, 3))]
    for row, axis in cases:
        x = bc.asarray(rng.standard_normal((40_000, *row), np.float32), device=open_device(name))
        mask = bc.asarray(rng.random(len(x)) < 0.01, device=x.device)
        counted = x[mask]
        assert len(counted)
        np.testing.assert_array_equal(x[mask].sum(axis).get(), counted.sum(axis).get())


@pytest.mark.parametrize("share", [0.01, 0.9])
def test_so_has_work_that_numpy_and_compiled_code_round_differently(share):
    rng = np.random.default_rng(0)
    x, y = bc.asarray(rng.standard_normal((2, 100_000), np.float32), device="cpu")
    mask = bc.asarray(rng.random(len(x)) < share, device="cpu")
    row = bc.asarray(rng.standard_normal(40, np.float32), device="cpu")

    def results(select):
        z = select(x + 1j * y, mask)
        z *= z / 3
        wide = bc.hypot(select(x[:2000, None], mask[:2000]), row)  # only the result is large
        return bc.exp(select(x, mask)), z, wide

    def counted(array, mask):
        len(chosen := array[mask])
        return chosen

    for early, late in zip(results(counted), results(lambda array, mask: array[mask]), strict=True):
        np.testing.assert_array_equal(late.get(), early.get())


def test_a_complex_product_has_the_same_bits_in_place_and_alone():
    z = bc.asarray(np.random.default_rng(0).standard_normal(40).view(complex), device="cpu")
    together = (z * z).get()
    for k in range(len(z)):
        z[k : k + 1] *= z[k : k + 1]
    np.testing.assert_array_equal(z.get(), together)


def test_exact_work_on_a_large_selection_is_not_counted():
    x = bc.asarray(np.arange(100_000.0), device="cpu")
    chosen = bc.sqrt(x[x > 5] ** 2 / 3) + 1
    assert selection.deferred(chosen).mask._count is None


def test_a_loop_over_masks_of_many_lengths_needs_few_plans(monkeypatch):
    monkeypatch.setattr(devices, "_default", open_device("planned"))
    backend, host = devices.get_engine().backend, np.arange(20_000.0)
    x = bc.asarray(host)
    before = backend.compiled
    for length in range(9_000, 9_020):
        assert (x * 2)[x < length].shape == (length,)
    assert backend.compiled - before <= 4
    np.testing.assert_array_equal((x * 2)[x < 9_001].get(), 2 * host[:9_001])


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
    shared = shared_with_numpy(mask)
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
