import copy

import numpy as np
import pytest

import baracuda as bc
from tests.compare import cases, compare, sample

pytestmark = pytest.mark.usefixtures("device")

FLAGS = ["C", "F_CONTIGUOUS", "OWNDATA", "W", "ALIGNED", "FORC"]


@pytest.mark.parametrize(
    "function",
    cases(
        lambda xp, a: (a.item(5), a.item(-1), a.item(1, 2), a.item((2, -1)), a.T.item(1), a[:1, :1].item()),
        lambda xp, a: (a.tolist(), a[0, 0].tolist(), a.T.tolist(), a[:0].tolist(), (a > 0).tolist()),
        lambda xp, a: (list(a), list(a[0]), list(reversed(a)), list(a[:0]), 1 in a, 99 in a, None in a, a[1] in a),
        lambda xp, a: (round(a[0, 1] + 0.5), round(a[0, 1] / 3, 2), round(a.argmax()), round(a.argmax(), -1)),
        lambda xp, a: (a[0].fill(2.5), a[1].fill(a[2, 2]), a[:, ::2].fill(True)),
        lambda xp, a: (copy.copy(a.T), copy.deepcopy([a])[0], copy.copy(a[0, 0]), a[0, 0].copy(), a[0, 0, ...].copy()),
        lambda xp, a: (a.astype(int), a.T.astype("f2"), a.T.astype(bool, "C"), a[0, 0].astype(complex)),
        lambda xp, a: (a.astype("f4", copy=False), a.astype("f4"), a.astype("f4", "F", copy=False), a.astype(None)),
        lambda xp, a: (xp.astype(a, int), xp.astype(a, a.dtype, copy=False), a.astype("f8", casting="safe")),
        lambda xp, a: (a[a > 0].astype(int), a[a > 0].copy(), a[a > 0].sum(), a[a > 0].T, xp.sort(a[a > 0])),
        lambda xp, a: (a.view(), a.view(np.int32), a.T.view("u4"), a.view("u1"), a.view("c8"), a[1:, 2:].view("i8")),
        lambda xp, a: (a[0, 0].view("i4"), a[:0].view("i8"), a.view(xp.ndarray), (a + 1).view("i4") >> 23),
        lambda xp, a: (a.view("u4").__ior__(1 << 31), a * 2),
        lambda xp, a: ((a > 0).view("u1") + 1, (a > 0).view("i1").view(bool) & True),
        lambda xp, a: [[b.flags[name] for name in FLAGS] for b in (a, a.T, a[:, 1:], a + 1, a.flatten(), a[:1])],
        lambda xp, a: (a.setflags(write=False), a[0], a.T.flags.writeable, a.copy(), a.setflags(True), a[0]),
    ),
)
def test_methods(function):
    compare(function, sample((3, 4), np.float32))


@pytest.mark.parametrize(
    "function",
    cases(
        lambda xp, a: a.item(),
        lambda xp, a: a.item(12),
        lambda xp, a: a.item(0, 4),
        lambda xp, a: a.item(0, 0, 0),
        lambda xp, a: iter(a[0, 0, ...]),
        lambda xp, a: a.__delitem__(0),
        lambda xp, a: a.fill([1, 2, 3, 4]),
        lambda xp, a: a.astype(np.uint8).fill(-1),
        lambda xp, a: a.astype(int, casting="safe"),
        lambda xp, a: a.astype(int, casting="sometimes"),
        lambda xp, a: a.copy("Z"),
        lambda xp, a: a.reshape(),
        lambda xp, a: a.T.view("u1"),
        lambda xp, a: a[:, :3].view("f8"),
        lambda xp, a: a[0, 0, ...].view("u1"),
        lambda xp, a: a.flags["X?"],
        lambda xp, a: (a.flags.__setitem__("W", False), a.fill(0)),
        lambda xp, a: (a.setflags(write=False), a[0].setflags(write=True)),
    ),
)
def test_errors(function):
    compare(function, sample((3, 4), np.float32), raises=True)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda a: a[0, 1:3].view(np.int64), "multiple of 8"),
        (lambda a: a.ravel()[:6].reshape(2, 3)[:, :2].view(np.int64), "strides"),
        (lambda a: a.astype(np.uint8).view(bool), "astype"),
        (lambda a: (a > 0).view(np.uint8).fill(2), "read-only"),
        (lambda a: (a > 0).view(np.uint8).setflags(write=True), "booleans"),
        (lambda a: bc.broadcast_to(a, (2, 3, 4)).setflags(write=True), "broadcast"),
        (lambda a: a.view(np.ndarray), "get"),
        (lambda a: a.astype(object), "not supported"),
        (lambda a: round(a), "round method"),
    ],
)
def test_what_a_device_array_cannot_do_is_refused(function, message):
    with pytest.raises(bc.Error, match=message):
        function(bc.ones((3, 4), np.float32))


def test_the_sorting_methods_can_descend():
    a = bc.asarray([1, 3, 2])
    assert a.argsort(descending=True).tolist() == [1, 2, 0]
    a.sort(descending=True)
    assert a.tolist() == [3, 2, 1]
