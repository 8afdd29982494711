"""Taking and putting by index or by mask, against NumPy."""

import numpy as np
import pytest

import baracuda as bc
from tests.compare import DTYPES, cases, compare, sample
from tests.conftest import open_device

A = np.arange(12, dtype=np.int32).reshape(3, 4)
INDEX = np.array([[3, 0, 0], [-1, 1, 2], [2, 2, -4]])

TAKING = cases(
    lambda xp, a, i: (xp.take_along_axis(a, i, 1), xp.take_along_axis(a.T, i.T, 0), xp.take_along_axis(a, i[:1], -1)),
    lambda xp, a, i: (xp.take_along_axis(a[:1], i, 1), xp.take_along_axis(a.T, i[0], None)),
    lambda xp, a, i: (xp.take_along_axis(a, i[:, :0], 1), xp.take_along_axis(a[:0], i[:1] + 9, 1)),
    lambda xp, a, i: xp.take_along_axis(a, np.array([[3, 0]], np.uint8), 1),
    lambda xp, a, i: (xp.take(a, i), a.take(i, 1), a.take(-1), a.take([]), a.take([1.5]), a.take(i[0, 0], axis=1)),
    lambda xp, a, i: (a.take(i * 7, 0, mode="wrap"), a.T.take(i * 7, mode="clip"), a.take([50], mode=1)),
    lambda xp, a, i: (a[:0].take([9], 1), a[:0, :0].take([9], 0, mode="clip"), a[0, 0].take([0, 0])),
    lambda xp, a, i: (a.take(i > 0), xp.take([5, 6, 7, 8], i), a.take([1, 0, 2], out=i[0].astype(a.dtype))),
    lambda xp, a, i: (xp.compress([1, 0, 1], a, 0), a.compress(i[1] > 0, 1), a.T.compress(i[0]), a.compress([], 1)),
    lambda xp, a, i: (a.compress(a[0] == 1, 0), a[0].compress(a.ravel() < 2), xp.compress([1], a[0, 0], 0)),
    lambda xp, a, i: (a[0].compress(i[1] > 0, out=a[2, :2]), a.compress([0, 1], 0, a[:1])),
    lambda xp, a, i: (xp.extract(a % 3, a), xp.extract(a.T > 4, a), xp.extract(True, a), xp.extract(i, a.T)),
    lambda xp, a, i: (xp.choose(a % 3, a), (a.T % 2).choose([a.T, 0.5]), (a > 3).choose(7, a), xp.choose(1, [4, 5])),
    lambda xp, a, i: (
        xp.choose(i, [1, 2, 3], mode="wrap"),
        i.choose(a.T[:, :1], mode="clip"),
        xp.choose(a * 0, [a[0]]),
    ),
    lambda xp, a, i: (xp.choose(a[:0] + 9, [1, 2]), xp.choose([0, 1, 1], [2.5, -i[1]], out=i[0])),
    lambda xp, a, i: (xp.select([a < 3, a < 7], [a, -a], 99), xp.select([a.T > 5], [0.5]), xp.select([True], [1], 2)),
    lambda xp, a, i: (xp.select([a[0] > 1, False], [a.astype("f4"), 2.0], a[:, :1] > 0), xp.select(a % 5 == 0, a)),
    lambda xp, a, i: (xp.nonzero(a % 3), xp.nonzero(a.T[None]), xp.nonzero(a[0]), xp.nonzero(a[:0]), xp.nonzero(a < 0)),
    lambda xp, a, i: (xp.argwhere(a % 3), xp.argwhere(a[0]), xp.argwhere(a[:0]), xp.argwhere(a[0, 1]), a[xp.where(i)]),
)
PUTTING = cases(
    lambda xp, a, i: (xp.put_along_axis(a, i, i + xp.arange(3) * 100, 1), xp.put_along_axis(a.T, i[:1] // 2, -7, 0)),
    lambda xp, a, i: (xp.put_along_axis(a, i[:, :1], a[::-1, :1], -1), xp.put_along_axis(a, i[0], [7, 8, 9], None)),
    lambda xp, a, i: (xp.put_along_axis(a[:1], i[:, 1:2] // 2, i[:, :1], 1), xp.put_along_axis(a, i[:, :0], 1, 1)),
    lambda xp, a, i: (xp.put(a, i, [50, 60]), a.T.put([1, -1], a[1] * 1.5), a[:, ::3].put(4, -1), a.put([99], [])),
    lambda xp, a, i: (a.put(i * 5, i, mode="wrap"), a.T.put(i * 5, -i, mode="clip"), a[0, 1, ...].put([0, 0], [1, 2])),
    lambda xp, a, i: (xp.putmask(a, a % 2 == 0, [50, 60, 70, 80, 90]), xp.putmask(a.T, a > 70, -1)),
    lambda xp, a, i: (xp.putmask(a, a % 3, a[::-1] * 2), xp.putmask(a, a > 0, []), xp.putmask(a[0], a[1], i[0, 0] / 2)),
    lambda xp, a, i: (xp.place(a, a % 3 != 1, [50, 60, 70]), xp.place(a.T, a < 9, -1), xp.place(a, a > 99, [])),
    lambda xp, a, i: (xp.place(a.T, a.T % 2, a), xp.place(a[:0], [], [1, 2]), xp.place(a[0, 0, ...], True, [5, 6])),
    lambda xp, a, i: (xp.fill_diagonal(a, [50, 60]), xp.fill_diagonal(i.T[::-1], a), xp.fill_diagonal(a[:0], 1)),
    lambda xp, a, i: (xp.fill_diagonal(a.reshape(6, 2), i, wrap=True), xp.fill_diagonal(a.T[:, :1], -2.5, True)),
    lambda xp, a, i: (xp.fill_diagonal(a[:2].reshape(2, 2, 2), [-1, -2]), xp.fill_diagonal(i, [])),
)


@pytest.mark.parametrize("function", TAKING + PUTTING)
def test_as_in_numpy(device, function):
    compare(function, A, INDEX)


@pytest.mark.parametrize("function", TAKING + PUTTING)
def test_as_in_numpy_when_planned(planned_device, function):
    compare(function, A, INDEX)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_dtype(monkeypatch, dtype):
    def run(xp, a, i):
        taken = xp.take_along_axis(a, i, 1), xp.choose(i[:, :1] % 2, [a, a[::-1]]), xp.select([i[:, :1] > 0], [a], a[0])
        return taken, a.put(i, a[1]), xp.place(a, a[::-1], a[0]), xp.putmask(a, a, a[2, :3]), xp.fill_diagonal(a, 1)

    monkeypatch.setattr(bc._engine.devices, "_default", "cpu")
    compare(run, sample((3, 4), dtype), INDEX)


@pytest.mark.parametrize(
    "function",
    cases(
        lambda xp, a, i: xp.take_along_axis(a, i + 1, 1),
        lambda xp, a, i: xp.take_along_axis(a, i - 1, 1),
        lambda xp, a, i: xp.take_along_axis(a, i, 0),
        lambda xp, a, i: xp.take_along_axis(a, i, 2),
        lambda xp, a, i: xp.take_along_axis(a, i[0], 1),
        lambda xp, a, i: xp.take_along_axis(a, i, None),
        lambda xp, a, i: xp.take_along_axis(a, i > 0, 1),
        lambda xp, a, i: xp.put_along_axis(a, i, [1, 2], 1),
        lambda xp, a, i: xp.put_along_axis(a, i, 2**40, 1),
        lambda xp, a, i: a.take(12),
        lambda xp, a, i: a.take(2**63),
        lambda xp, a, i: a.take(i * 1.0),
        lambda xp, a, i: a.take(i, mode="nearest"),
        lambda xp, a, i: a[:0].take([0], 0, mode="clip"),
        lambda xp, a, i: a.take([0], out=a[0]),
        lambda xp, a, i: a.put(i * 4, 1),
        lambda xp, a, i: a.put(i * 1.0, 1),
        lambda xp, a, i: a[:0].put(0, 1, mode="wrap"),
        lambda xp, a, i: xp.put([1], 0, 1),
        lambda xp, a, i: xp.broadcast_to(a, (2, 3, 4)).put(0, 1),
        lambda xp, a, i: xp.putmask(a, i, 1),
        lambda xp, a, i: xp.putmask(a, a, a * 1.0),
        lambda xp, a, i: xp.place(a, a, i),
        lambda xp, a, i: xp.place(a, a, []),
        lambda xp, a, i: xp.fill_diagonal(a[0], 1),
        lambda xp, a, i: xp.fill_diagonal(a[None], 1),
        lambda xp, a, i: a.compress(a[0], 0),
        lambda xp, a, i: a.compress([0, 0, 0, 1], 0),
        lambda xp, a, i: a.compress(a),
        lambda xp, a, i: xp.extract(a, i),
        lambda xp, a, i: xp.choose(i, [1, 2, 3, 4]),
        lambda xp, a, i: xp.choose([2], [1, 2]),
        lambda xp, a, i: xp.choose(a * 0.0, [1]),
        lambda xp, a, i: xp.choose(0, []),
        lambda xp, a, i: xp.choose(0, 5),
        lambda xp, a, i: xp.choose(a * 0, [i]),
        lambda xp, a, i: xp.choose(a * 0, [1], out=i),
        lambda xp, a, i: xp.select([], []),
        lambda xp, a, i: xp.select([a > 0], [1, 2]),
        lambda xp, a, i: xp.select([a], [1]),
        lambda xp, a, i: xp.select([a > 0], [i]),
        lambda xp, a, i: xp.where(a, a, 2**70),
    ),
)
def test_errors(device, function):
    compare(function, A, INDEX, raises=True)


@pytest.mark.parametrize(("dtype", "number"), [(np.int8, 300), (np.uint8, -1), (np.int64, 2**63)])
def test_where_treats_an_int_out_of_range_as_the_installed_numpy_does(device, dtype, number):
    compare(lambda xp, a: (xp.where(a, a, number), xp.where(a, number, 1)), sample(5, dtype), raises=None)


def test_put_along_a_flattened_array_writes_to_it_whatever_its_layout(device):
    a = bc.zeros((2, 3), np.int32)
    bc.put_along_axis(a.T, bc.asarray([1]), 7, None)
    assert a.tolist() == [[0, 0, 0], [7, 0, 0]]


@pytest.mark.parametrize(
    ("function", "transfers"),
    [
        (lambda a, i: (a.take(i, mode="clip"), a.put(i, 1, mode="wrap"), bc.choose(i, [1, 2], mode="clip")), 0),
        (lambda a, i: (bc.place(a, a > 1, a[0]), bc.putmask(a, a > 1, a[0]), bc.fill_diagonal(a, 0)), 0),
        (lambda a, i: (bc.select([a > 1], [a], 3), a.take(2), a[bc.triu_indices(3)], a[bc.diag_indices(3)]), 0),
        (lambda a, i: (bc.take_along_axis(a, i, 1), bc.put_along_axis(a, i, 0, 1), a.take(i[1:])), 1),
        (lambda a, i: [a[i[:, 1], i[:, 2]] for _ in range(3)], 1),
        (lambda a, i: a[bc.nonzero(a > 3)], 1),
        (lambda a, i: a.compress(a[0] > 1, 1), 1),
    ],
)
def test_only_what_depends_on_the_data_waits(device, function, transfers):
    a, i = bc.asarray(A), bc.asarray(INDEX)
    with bc.profile() as profile:
        function(a, i)
    assert profile.transfers == transfers


def test_host_arguments_follow_the_array_to_its_device(device):
    other = open_device("cpu/unfused")
    a, i = bc.asarray(A, device=other), bc.asarray(INDEX, device=other)
    a.put([1], [2, 3])
    bc.place(a, A > 3, [1, 2])
    results = (
        *(bc.take(A, i), bc.take_along_axis(A, i, 1), bc.take_along_axis(a, INDEX, 1), bc.compress(i[0], A, 0)),
        *(bc.choose(i % 2, [[1], 2]), bc.choose([0], [a, A]), bc.select([A > 0, True], [1, a]), bc.extract(A, a)),
    )
    assert {each.device for each in results} == {other}
    with pytest.raises(bc.errors.DeviceError):
        bc.take_along_axis(a, bc.asarray(INDEX), 1)


@pytest.mark.parametrize(
    "change",
    cases(
        lambda xp, host, a: xp.fill_diagonal(host, a),
        lambda xp, host, a: xp.put(host, [3, 0], a),
        lambda xp, host, a: xp.put(ind=[3, 0], v=a, a=host),
        lambda xp, host, a: xp.putmask(host, host > 2, a),
        lambda xp, host, a: xp.place(host, host > 1, a),
        lambda xp, host, a: xp.put_along_axis(host, xp.array([[1, 0]]), a, 0),
        lambda xp, host, a: xp.copyto(host[::-1], a, where=[[True], [False]]),
        lambda xp, host, a: xp.add.at(host, [0, 0], a),
    ),
)
def test_what_a_scalar_type_makes_of_a_list_can_be_changed(device, change):
    def changed(xp, a):
        host = xp.float32([[1, 2], [3, 4]])
        change(xp, host, a)
        return host.tolist()

    compare(changed, np.float32([7, 8]))
