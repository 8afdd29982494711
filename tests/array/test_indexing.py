"""Reading and writing through every kind of key, against NumPy."""

import math
import operator
import random

import numpy as np
import pytest

import baracuda as bc
from baracuda import config, errors
from baracuda._array import primitives
from baracuda._array.core import SCALAR
from baracuda._array.masks import count_true, nonzero_positions
from baracuda._engine import devices
from baracuda._engine.devices import get_engine
from tests.compare import cases, compare
from tests.conftest import open_device

s = np.s_
ROWS = np.array([True, False, True])
GRID = np.arange(12).reshape(3, 4) % 3 == 0

BASIC = [
    *(1, -3, np.int8(2), (), ..., None, s[1:], s[::-1], s[5:], s[2:0], s[-9:9:2], s[:: 10**30], s[1, 2], s[1, 2, 3]),
    *(s[1, 2, 3, ...], s[..., 1], s[None, ..., None], s[:, None, ::-2], s[1, ..., 2], s[0, 3:0:-2, None, -1]),
    *(s[np.int64(1) :, np.uint8(3)], s[:, 4:, 2]),
]
ADVANCED = [
    *([2, 0], [], [[0, 1], [-1, 0]], s[:, [1, 3]], s[..., [4, 0]], s[[0, 2], [1, 3]], s[[0, 2], :, [1, 3]]),
    *(s[1, :, [0, 4]], s[:, 1, [0, 4]], s[:, [0, 1], ..., [2, 3]], s[:, [0, 1], None, [2, 3]], s[None, [1], ::-1]),
    *(s[[[0], [2]], [1, 3], [[4], [0]]], s[::-1, [[0], [2]], [1, 3]], s[(0, 1),], s[[5], []], s[[1], 2:2]),
    *(np.array([2, 1], np.uint8), np.array([2**64 - 1], np.uint64), np.array(1), s[np.array(1), 2, 3, ...]),
    *(s[np.array(1), 2, 3], s[np.asfortranarray([[0, 1, 2], [2, 1, 0]]), 1, 1]),
    *(ROWS, list(ROWS), GRID, s[GRID, 1], s[GRID, ::2], s[:, GRID[0]], s[ROWS, GRID[0]], s[ROWS, :, [0, 1]]),
    *(s[1, :, np.arange(5) > 2], s[:, np.arange(20).reshape(4, 5) % 3 == 0], np.arange(60).reshape(3, 4, 5) % 7 == 0),
    *(np.zeros(3, bool), np.zeros(0, bool), True, False, np.array(True), s[:, True], s[True, :, [0, 1]], s[1, False]),
]
INVALID = [
    *(3, -4, s[0, 4], s[0, 0, 0, 0], s[:, :, :, :], s[..., ...], 1.0, "a", s[1.5:], s[::0], [3], [-4], [0.5], 2**70),
    *(s[[0, 1], [0, 1, 2]], s[:, [4]], s[3, []], np.array([1.0]), np.ones(4, bool), np.ones((3, 5), bool)),
    *(s[GRID, 0, 0], [[0, 1], [2]], np.array([2**63], np.uint64), (None,) * 64, [slice(None)]),
]


# Older versions of NumPy only warn of this key, and let a write change the index that it is still using.
RECENT = np.lib.NumpyVersion(np.__version__) >= "2.4.0"
INVALID += [s[[3], 2:2]] * RECENT


def on_device(key):
    """Return the key with its arrays and lists of numbers moved to the device."""
    if isinstance(key, tuple):
        return tuple(map(on_device, key))
    if isinstance(key, np.ndarray) or (isinstance(key, list) and key):
        try:
            return bc.asarray(np.asarray(key))
        except (TypeError, ValueError):
            pass
    return key


def steps(array):
    return [stride for stride, n in zip(array.strides, array.shape, strict=True) if n > 1 and array.size]


def check_read(host, array, key, device_key):
    expected, result = host[key], array[device_key]
    assert bool(result._flags & SCALAR) == isinstance(expected, np.generic), key
    assert steps(result) == steps(expected), key
    if expected.size:
        assert (result._buffer is array._buffer) == np.shares_memory(expected, host), key
    np.testing.assert_array_equal(result.get(), expected, strict=True, err_msg=str(key))


def check_write(host, key, device_key, value):
    expected, array = host.copy(), bc.asarray(host)
    expected[key] = value
    array[device_key] = bc.asarray(value) if isinstance(value, np.ndarray) else value
    np.testing.assert_array_equal(array.get(), expected, strict=True, err_msg=str(key))


@pytest.fixture
def host():
    return np.arange(60, dtype=np.int32).reshape(3, 4, 5)


@pytest.mark.parametrize("key", BASIC + ADVANCED, ids=lambda key: "".join(repr(key).split())[:50])
def test_keys_read_and_write_as_in_numpy(device, host, key):
    shape = host[key].shape
    for device_key in key, on_device(key):
        check_read(host, bc.asarray(host), key, device_key)
        check_write(host, key, device_key, -7)
        check_write(host, key, device_key, -np.arange(math.prod(shape), dtype=np.int32).reshape(shape))


@pytest.mark.parametrize("key", INVALID, ids=lambda key: "".join(repr(key).split())[:50])
def test_an_invalid_key_raises_at_once_and_writes_nothing(device, host, key):
    with pytest.raises((IndexError, TypeError, ValueError)) as expected:
        host[key]
    array = bc.asarray(host)
    for device_key in key, on_device(key):
        with pytest.raises(expected.type) as raised:
            array[device_key]
        assert isinstance(raised.value, bc.Error)
        with pytest.raises(expected.type):
            array[device_key] = 0
    np.testing.assert_array_equal(array.get(), host)


def random_key(rng, shape):
    items, axis = [], 0
    count = rng.choice([(2,), (1,), (2, 1), (2, 2)])
    while axis < len(shape) and rng.random() < 0.9:
        n = shape[axis]
        choice = rng.choice(["int", "slice", "slice", "array", "array", "mask", "new", "dots", "bool"])
        if choice == "new":
            items.append(None)
        elif choice == "bool":
            items.append(rng.random() < 0.8)
        elif choice == "dots":
            items.append(...)
            axis += rng.randrange(2)
        elif choice == "mask":
            part = shape[axis : axis + rng.randint(1, 2)]
            items.append(np.reshape([rng.random() < 0.4 for _ in range(math.prod(part))], part))
            axis += len(part)
        else:
            numbers = [rng.randrange(-n, n) for _ in range(4)]
            piece = slice(rng.choice([None, numbers[0]]), rng.choice([None, numbers[1]]), rng.choice([1, 2, -1]))
            array = np.reshape(numbers[: math.prod(count)], count)
            items.append({"int": numbers[0], "slice": piece, "array": array}[choice])
            axis += 1
    return tuple(items)


def test_random_keys_on_a_strided_view():
    rng = random.Random(1)
    base = np.arange(2 * 6 * 4 * 3).reshape(2, 6, 4, 3)
    for _ in range(100 if config.cpu_jit() == "always" else 1500):  # a new kind of key is then a compile
        host = base.copy()[:, ::-2].transpose(2, 0, 3, 1)
        array = bc.asarray(base, device="cpu")[:, ::-2].transpose(2, 0, 3, 1)
        key = random_key(rng, host.shape)
        moves = rng.random() < 0.6
        device_key = tuple(bc.asarray(k, device="cpu") if moves and isinstance(k, np.ndarray) else k for k in key)
        try:
            shape = host[key].shape
        except IndexError:
            with pytest.raises(errors.IndexingError):
                array[device_key]
            continue
        check_read(host, array, key, device_key)
        shape = tuple(rng.choice([n, n, 1]) for n in shape[rng.randint(0, len(shape)) :])
        value = -np.arange(math.prod(shape)).reshape(shape)
        host[key] = value
        array[device_key] = value
        np.testing.assert_array_equal(array.get(), host, err_msg=f"{key} = {shape}")


def test_views_share_their_elements(device):
    array = bc.zeros((3, 4), np.int32)
    row, cell = array[1], array[1, 2, ...]
    row[::2] = 5
    cell += 1
    assert row.base is array
    assert array.get().tolist() == [[0] * 4, [5, 0, 6, 0], [0] * 4]


@pytest.mark.parametrize("index", [[1, 1, 0, 1, -4], [[3, 3], [0, 3]], [0, 2, 3], [2, 0, -2]])
@pytest.mark.parametrize("ordered", [True, False])
def test_the_last_write_to_a_repeated_index_wins(device, monkeypatch, index, ordered):
    if not ordered:
        monkeypatch.setattr(get_engine().backend, "ordered_scatter", False)
    index = np.array(index)
    for key in index, s[:, index], s[index, index]:
        host = np.zeros((4, 4), np.int32)
        value = np.arange(1, host[key].size + 1, dtype=np.int32).reshape(host[key].shape)
        check_write(host, key, key, value)
        check_write(host, key, on_device(key), value)


def test_an_augmented_assignment_counts_a_repeated_index_once(device):
    array = bc.zeros(3, np.int32)
    array[[1, 1, 2]] += 1
    assert array.get().tolist() == [0, 1, 1]


@pytest.mark.parametrize(
    "statement",
    [
        "a[1:] = a[:-1]",
        "a[:-1] = a[1:]",
        "a[::-1] = a",
        "a[1:] += a[:-1]",
        "a[a] = a[::-1]" if RECENT else "a[a + 0] = a[::-1] + 0",
        "a[[1, 2, 3]] = a[:3]",
        "a[a > 2] = a[:3]",
        "a[a > 2] = a[3, ...]",
        "a[a[0]] = a[1]",
        "a[a[1] : a[0]] = 9",
        "a[:] = [1.9, 2, 3, 4, 5, 6]",
        "a[:2] = a[None, None, 4:]",
        "a[[0, 1]] = a[None, None, 4:]",
        "a[:] = a[::-1] * 1.5",
        "a[:2] = a[1], a[0]",
        "a[[a[0], a[1]]] = range(2)",
    ],
)
def test_assignments_that_read_their_target(device, statement):
    host = np.array([4, 2, 0, 5, 1, 3])
    array = bc.asarray(host)
    exec(statement, {"a": host})
    exec(statement, {"a": array})
    np.testing.assert_array_equal(array.get(), host, strict=True)


@pytest.mark.parametrize(
    "statement",
    [
        "a[0] = 300",
        "a[:] = np.int64(300)",
        "a[[0]] = 300",
        "a[a > 0] = 300",
        "a[:] = [1, 2, 300]",
        "a[0] = float('nan')",
        "a[0] = 1j",
        "a[0] = None",
        "a[0] = a[:2]",
        "a[0] = [1]",
        "a[:] = [[1, 2, 3]]",
        "a[0, ...] = (1,)",
        "a[2**63] = 1",
        "a[:2] = a",
        "a[:0] = a",
        "a[[0, 1]] = a",
        "a[a > 1] = a",
        "a[a > 5] = a",
        "a[a > 0] = a[None]",
        "xp.broadcast_to(a, (2, 3))[0] = 1",
        "xp.broadcast_to(a, (2, 3))[[0]] = 1",
        "a[0][...] = 1",
        "a[0][0]",
        "a[: a[0] * 1.0]",
    ],
)
def test_a_bad_value_raises_numpys_error_and_writes_nothing(device, statement):
    host = np.array([1, 2, 3], np.int8)
    array = bc.asarray(host)
    with pytest.raises((IndexError, OverflowError, TypeError, ValueError)) as expected:
        exec(statement, {"a": host, "np": np, "xp": np})
    with pytest.raises(expected.type) as raised:
        exec(statement, {"a": array, "np": np, "xp": bc})
    assert isinstance(raised.value, bc.Error)
    assert array.get().tolist() == [1, 2, 3]


@pytest.mark.parametrize("dtype", [np.int8, np.int64, np.uint64])
def test_a_vector_indexed_by_a_vector(device, dtype):
    host, index = np.arange(10)[::-2], np.array([4, 9, 0, 9, -5, 9, 4]).astype(dtype)
    check_read(host, bc.arange(10)[::-2], index[::2], bc.asarray(index)[::2])


def test_an_index_is_checked_again_after_it_changes(device):
    array, index = bc.arange(4), bc.asarray([0, 1])
    assert array[index].get().tolist() == [0, 1]
    index[1:] += 3
    with pytest.raises(errors.IndexingError, match="index 4 is out of bounds for axis 0 with size 4"):
        array[index]


def test_what_is_known_of_one_view_of_an_index_is_not_taken_for_another(device):
    array, index = bc.arange(4), bc.asarray([[0, 9], [-4, 256]], np.int16)
    assert array[index[:, 0]].tolist() == [0, 0]
    assert bc.arange(300)[index].shape == (2, 2)
    for view in index[:, 1], index, index[:, :1].view(np.uint8):
        with pytest.raises(errors.IndexingError):
            array[view]


@pytest.mark.parametrize(
    "function",
    cases(
        lambda xp, a: operator.setitem(a, (a[:, 0] > 9, 0), xp.zeros((3, 1, 0))),
        lambda xp, a: operator.setitem(a[0, 0, ...], True, xp.ones((1, 1))),
        lambda xp, a: operator.setitem(a, [9], xp.ones(7)),
        lambda xp, a: operator.setitem(a, [0], [[[1]]]),
        lambda xp, a: (operator.setitem(b := a > 1, (0, 0), [0]), operator.setitem(b, (0, 1), a[1, :1]), b),
    ),
)
def test_values_with_too_many_axes(device, function):
    compare(function, np.arange(6).reshape(2, 3), raises=None)


def test_a_host_index_needs_no_download(device):
    array = bc.arange(100)
    with bc.profile() as profile:
        array[[5, 3]] = array[:2]
    assert profile.transfers == 1


@pytest.mark.parametrize(
    "positions",
    cases(
        lambda xp, a: xp.arange(7),
        lambda xp, a: xp.arange(-7, 0, 2),
        lambda xp, a: xp.arange(6, -3, -1),
        lambda xp, a: a.argmax(1),
        lambda xp, a: a.T.argmin(0, keepdims=True),
        lambda xp, a: a.argsort()[:, ::-1],
        lambda xp, a: a.T.argsort(0),
        lambda xp, a: a[1].argpartition(6)[6:],
        lambda xp, a: xp.lexsort(a),
    ),
)
def test_positions_that_are_in_range_by_their_making_need_no_wait(device, positions):
    host = np.array([[0, -1, -2, -3, -4, -5, -9], [3, 0, 1, 2, 4, 5, 6]])
    a, values = bc.asarray(host), bc.asarray(np.arange(7) * 2)
    index = positions(bc, a)
    with bc.profile() as profile:
        picked = values[index]
    assert profile.transfers == 0
    assert picked.tolist() == (np.arange(7) * 2)[positions(np, host)].tolist()
    index += 14
    with pytest.raises(IndexError):
        values[index]
    compare(lambda xp, a: xp.arange(6)[positions(xp, a)], host, raises=None)


def test_lists_of_device_scalars_stay_on_the_device(device):
    array = bc.arange(4)
    with bc.profile() as profile:
        array[:2] = array[3], array[2]
    assert profile.transfers == 0
    with bc.profile() as profile:
        picked = array[[[array[0]], [array[1]]]]
    assert profile.transfers == 1
    assert (picked.tolist(), array[[array[0], 0]].tolist()) == ([[3], [2]], [3, 3])


def test_operands_on_another_device_are_refused(device):
    array, other = bc.arange(3), bc.asarray([0, 1, 2], device=open_device("cpu/unfused"))
    for statement in "a[b]", "a[b > 0]", "a[:] = b", "a[b] = 0", "a[b > 0] = 0", "a[[0, 1, 2]] = b":
        with pytest.raises(errors.DeviceError):
            exec(statement, {"a": array, "b": other})


def test_counting_and_locating_what_is_true(device):
    mask = bc.asarray(GRID).T
    assert count_true(mask) == 4
    np.testing.assert_array_equal(nonzero_positions(mask).get(), np.flatnonzero(GRID.T), strict=True)
    mask[1] = True
    assert count_true(mask) == 6
    assert count_true(mask[:0]) == 0
    assert nonzero_positions(mask[:0]).shape == (0,)
    assert nonzero_positions(mask[1, 0]).get().tolist() == [0]


@pytest.mark.parametrize("where", ["planned", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_a_few_repeated_writes_to_a_large_array_need_no_table(where, monkeypatch):
    monkeypatch.setattr(devices, "_default", open_device(where))
    monkeypatch.setattr(primitives, "_MAX_IDLE_TABLE", 0)

    def write(xp, a, rows, columns, values):
        a[rows, columns] = values
        a[:3, columns] = values + xp.arange(3)[:, None]
        a[rows[:, None], rows[::-1] * 2] = xp.arange(25).reshape(5, 5)
        a[rows] = values[:, None] + a[0]
        a[columns[:1] * rows[:2] * 0, 0] = values[:2]

    inputs = np.array([3, -97, 5, 3, 5], "i1") // 2, np.array([7, 7, 1, -293, 1]), np.arange(1, 6)
    compare(write, np.zeros((100, 300), int), *inputs)
    a, (rows, columns, values) = bc.asarray(np.zeros((100, 300), "i1")), map(bc.asarray, inputs)
    with bc.profile() as profile:
        a[rows, columns] = values
    assert profile.peak_bytes < a.nbytes
