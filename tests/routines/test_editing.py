import numpy as np
import pytest

import baracuda as bc
from tests.compare import DTYPES, cases, compare, sample
from tests.conftest import open_device

# For these NumPy's result has the edited axis outermost in memory, and ours keeps the order of the input.
SCATTERED_DELETIONS = cases(
    lambda xp, a: (xp.delete(a, [0, -1, 0], 2), xp.delete(a.T, xp.asarray([[1], [2]], np.uint8), 0)),
    lambda xp, a: (xp.delete(a, [True, False, True], 1), xp.delete(a, a[0, 0] > 0, -1), xp.delete(a, [], 1)),
    lambda xp, a: (xp.delete(a, [1, 0], 0), xp.delete(a[:0], [1, 2], 1), xp.delete(a, xp.asarray(1), 1)),
)
EDITS = cases(
    lambda xp, a: (xp.repeat(a, 2), xp.repeat(a.T, 3, 1), xp.repeat(a, 0, -1), xp.repeat(a, [1], 0), xp.repeat(3, 2)),
    lambda xp, a: (xp.repeat(a, [2, 0, 3], 1), xp.repeat(a.T, xp.asarray([0, 0, 1, 0], np.uint8), 0)),
    lambda xp, a: (xp.repeat(a, abs(a).ravel()), xp.repeat(a, [0, 0], 0), xp.repeat(a[0, 0], a[0, 0] > 0)),
    lambda xp, a: (xp.repeat(a[:0], [1, 2, 3], 1), xp.repeat(a[:0], [], 0), xp.repeat(a.sum(), 2, 0)),
    lambda xp, a: (xp.repeat(a, a.max(), 0), xp.repeat(a, 2.9, 0), xp.repeat([1, 2], xp.asarray([2, 1]))),
    lambda xp, a: (xp.append(a, 1.5), xp.append(a.T, a), xp.append(a, a[:1], 0), xp.append([], a), xp.append(1, 2)),
    lambda xp, a: (xp.append(a.astype(np.int8), 1), xp.append(a.astype(np.float32), 1.0)),
    lambda xp, a: [xp.resize(a.T, shape) for shape in (5, (4, 6), (7, 9), (), (0, 2))] + [xp.resize(a[:0], (2, 2))],
    lambda xp, a: (xp.delete(a, 5), xp.delete(a, -1, 1), xp.delete(a.T, [2], 0), xp.delete(a, [3, 7, -21])),
    lambda xp, a: [xp.delete(a.T, each, 0) for each in (np.s_[1:3], np.s_[::2], np.s_[::-3], np.s_[3:1], np.s_[:])],
    lambda xp, a: (
        xp.delete(a, np.s_[3:20:4]),
        xp.delete(a, a.ravel() > 0),
        xp.delete(a, xp.arange(3)),
        xp.delete(1, 0),
    ),
    lambda xp, a: (xp.insert(a, 3, 9.7), xp.insert(a, -1, [7, 8]), xp.insert(a, 24, a[0, 0]), xp.insert(a.T, 1, 9, 1)),
    lambda xp, a: (xp.insert(a[0], 1, [7, 8, 9], 1), xp.insert(a[0], [1], [[7], [8], [9]], 1)),
    lambda xp, a: (xp.insert(a[0], [1], [7, 8, 9], 1), xp.insert(a, xp.asarray(-2), a.sum(), 2)),
    lambda xp, a: (xp.insert(a, [3, 0, 3, -1, 24], [5, 6, 7, 8, 9]), xp.insert(a.T, xp.asarray([2, 0]), a.T[:, :2], 1)),
    lambda xp, a: (xp.insert(a, np.s_[::-2], 9, 2), xp.insert(a, [], 9, 1), xp.insert(a[:0], [0, 0], a, 0)),
    lambda xp, a: (xp.insert(a, [0, 1], np.ones((1, 1, 1, 1)), 0), xp.insert(a, np.s_[1::100], 9, 2)),
    lambda xp, a: [xp.trim_zeros(xp.asarray([0, -0.0, np.nan, 0, 2, 0]), trim) for trim in ("fb", "F", "b")],
    lambda xp, a: [xp.trim_zeros(each) for each in (a[0, 0], a[0, 0] * 0, a[0, 0, :0], [0, 1, 0], (0, 0))],
)


@pytest.mark.parametrize("function", EDITS)
def test_edits(device, function):
    compare(function, sample((2, 3, 4), np.int64))


@pytest.mark.parametrize("function", SCATTERED_DELETIONS)
def test_scattered_deletions(device, function):
    compare(function, sample((2, 3, 4), np.int64), layout=False)


@pytest.mark.parametrize("function", EDITS + SCATTERED_DELETIONS)
def test_planned(planned_device, function):
    compare(function, sample((2, 3, 4), np.int64), layout=False)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_each_dtype(monkeypatch, dtype):
    monkeypatch.setattr("baracuda._engine.devices._default", "cpu")
    compare(
        lambda xp, a: (xp.repeat(a, [2, 0, 1]), xp.insert(a, [2, 0], 1), xp.delete(a, [0, 2]), xp.resize(a, 7)),
        sample(3, dtype),
    )


@pytest.mark.skipif(np.lib.NumpyVersion(np.__version__) < "2.4.0", reason="NumPy took these up one by one")
def test_masks_to_insert_by_and_axes_to_trim(device):
    def edit(xp, a):
        framed = xp.pad(a, ((1, 0), (2, 3)))
        trimmed = [xp.trim_zeros(framed, axis=axis) for axis in (None, 0, -1, (1, 0), ())]
        inserted = xp.insert(a, a[0] > 1, 9, 1), xp.insert(a, np.array([False, True]), 9, 0)
        return trimmed, inserted, xp.trim_zeros(framed * 0, "b", 1), xp.trim_zeros(a[0, 0, ...])

    compare(edit, np.arange(1, 7).reshape(2, 3))


@pytest.mark.parametrize(
    "function",
    cases(
        lambda xp, a: xp.repeat(a, -1),
        lambda xp, a: xp.repeat(a, xp.asarray([3, -1]), 0),
        lambda xp, a: xp.repeat(a, [1, 2], 1),
        lambda xp, a: xp.repeat(a, [[1, 2]], 0),
        lambda xp, a: xp.repeat(a, xp.ones(2), 0),
        lambda xp, a: xp.repeat(a, 1, 2),
        lambda xp, a: xp.repeat(a, 1 << 50),
        lambda xp, a: xp.append(a, [1], 0),
        lambda xp, a: xp.resize(a, -1),
        lambda xp, a: xp.delete(a, 6),
        lambda xp, a: xp.delete(a, xp.asarray([0, -3]), 0),
        lambda xp, a: xp.delete(a, [0.0, 1.0]),
        lambda xp, a: xp.delete(a, [True], 0),
        lambda xp, a: xp.delete(a, np.s_[::0]),
        lambda xp, a: xp.delete(a.sum(), 0, 0),
        lambda xp, a: xp.insert(a, 7, 0),
        lambda xp, a: xp.insert(a, xp.asarray([0, 3]), 0, 0),
        lambda xp, a: xp.insert(a, [[0, 1]], 0),
        lambda xp, a: xp.insert(a, 1.0, 0),
        lambda xp, a: xp.insert(a, [0.0, 1.0], 0),
        lambda xp, a: xp.insert(a, [0, 1], [1, 2, 3]),
        lambda xp, a: xp.insert(a, 0, [1, 2], 0),
        lambda xp, a: xp.insert(a.astype(np.uint8), 0, 300),
    ),
)
def test_errors(device, function):
    compare(function, sample((2, 3)), raises=True)


def test_counts_whose_sum_wraps_round_are_refused(device):
    for counts in [1 << 62] * 4, bc.full(4, 1 << 62):
        with pytest.raises(bc.errors.ShapeError, match="too big"):
            bc.repeat(bc.ones(4), counts)


def test_skewed_counts(compiled_device):
    counts = np.zeros(5000, np.int64)
    counts[[7, 8, 4000]] = 1, 30_000, 3
    compare(lambda xp, a, counts: xp.repeat(a, counts), np.arange(5000, dtype=np.float32), counts)


@pytest.mark.parametrize(
    ("function", "transfers"),
    [
        (lambda a, i: (bc.repeat(a, 3), bc.resize(a, 9), bc.delete(a, 1), bc.delete(a, np.s_[::2])), 0),
        (lambda a, i: (bc.insert(a, 1, 5), bc.append(a, a), bc.append(a, 1)), 0),
        (lambda a, i: bc.repeat(a, i), 1),
        (lambda a, i: bc.trim_zeros(a), 1),
        # These only upload.
        (lambda a, i: bc.repeat(a, [1, 0, 2, 2]), 1),
        (lambda a, i: bc.delete(a, [1, 1, 2]), 1),
        (lambda a, i: bc.insert(a, [1, 1, 2], 5), 1),
    ],
)
def test_transfers(device, function, transfers):
    a, indices = bc.arange(4.0), bc.arange(4)
    with bc.profile() as profile:
        function(a, indices)
    assert profile.transfers == transfers


def test_host_arguments_go_to_the_device_of_the_others():
    a = bc.arange(3, device=open_device("planned"))
    results = bc.repeat([1, 2, 3], a), bc.insert(a, [0, 1], [5, 6]), bc.insert([1], 0, a), bc.delete([1, 2, 3], a)
    assert {each.device for each in (*results, bc.append([1], a), bc.delete(a, [0, 1]))} == {"planned"}
