import itertools

import numpy as np
import pytest

import baracuda as bc
from tests.compare import cases, compare, sample

pytestmark = pytest.mark.usefixtures("device")

VIEWS = cases(
    lambda a: a,
    lambda a: a.T,
    lambda a: a.transpose(1, 0, 2),
    lambda a: a[::-1],
    lambda a: a[:, :, ::2],
    lambda a: a[:, 1:, None],
    lambda a: a[::-1, ::-1, ::-1],
    lambda a: a[:1, :, 1:2],
    lambda a: a[:, :0],
    lambda a: a[1, 1, 1, ...],
)


@pytest.mark.parametrize("view", VIEWS)
def test_reshape_is_a_view_exactly_when_numpys_is(view):
    host = np.arange(24).reshape(2, 3, 4)
    shapes = [s for rank in range(4) for s in itertools.product((0, 1, 2, 3, 4, 6, 8, 12, 24), repeat=rank)]
    array = bc.asarray(host)
    for shape, order in itertools.product([s for s in shapes if np.prod(s) == view(host).size], "CFA"):
        want, got = view(host).reshape(shape, order=order), view(array).reshape(shape, order=order)
        assert bc.shares_memory(got, array) == np.shares_memory(want, host)
        if want.size:
            assert all(n == 1 or s == t for n, s, t in zip(shape, got.strides, want.strides, strict=True))
    compare(lambda xp, a: [xp.reshape(view(a), (-1, 1), order=order) for order in "CFA"], host)


@pytest.mark.parametrize("view", VIEWS)
def test_orders(view):
    def each_order(xp, a):
        a = view(a)
        return [(a.ravel(order), a.flatten(order), a.copy(order), a.tobytes(order)) for order in "CFAK"]

    compare(each_order, np.arange(24).reshape(2, 3, 4))


@pytest.mark.parametrize(
    "function",
    cases(
        lambda xp, a: (a.reshape(4, -1), a.reshape([24]), a.reshape(6, 4, copy=True), a[0, 0, 0].reshape(1, 1)),
        lambda xp, a: (a.T, a.mT, a.transpose(), a.transpose(2, 0, 1), a.transpose([-1, 1, 0]), a[0, 0, 0].T),
        lambda xp, a: (xp.swapaxes(a, 0, -1), xp.moveaxis(a, 0, -1), xp.moveaxis(a, (0, 1), (2, 0))),
        lambda xp, a: (xp.expand_dims(a, 1), xp.expand_dims(a.T, (0, -1)), xp.expand_dims(3, 0)),
        lambda xp, a: (xp.squeeze(a[:1, :, :1]), a[:1, :, :1].squeeze(-1), a[:1, :1, :1].squeeze()),
        lambda xp, a: (xp.flip(a), xp.flip(a, 1), xp.flip(a.T, (0, -1)), xp.flip(a[:0]), xp.flip(a[0, 0, 0])),
        lambda xp, a: (xp.fliplr(a), xp.flipud(a), xp.flipud([1, 2]), xp.roll(a, 2.0), xp.roll(a, a[0, 0, :2], 1)),
        lambda xp, a: [xp.rot90(a, k, axes) for k in range(-1, 5) for axes in ((0, 1), (-1, 0))],
        lambda xp, a: [xp.rollaxis(a, axis, start) for axis in (0, 1, -1) for start in range(-3, 4)],
        lambda xp, a: (xp.roll(a, 5), xp.roll(a, -1, 1), xp.roll(a.T, (1, 7), (0, 2)), xp.roll(a, (1, 2), -1)),
        lambda xp, a: (xp.roll(a, 1, (0, 1)), xp.roll(a, 0, 0), xp.roll(a[:0], 1, 0), xp.roll(a[0, 0, 0], 1)),
        lambda xp, a: (xp.broadcast_to(a[:, :1], (5, 2, 3, 4)), xp.broadcast_to(1, 3), xp.broadcast_to(a.sum(), ())),
        lambda xp, a: [each + 0 for each in xp.broadcast_arrays(a, a[0, 0], 2)],
        lambda xp, a: (xp.broadcast_shapes((2, 1), 3), xp.shape(a), xp.ndim([[1]]), xp.size(a), xp.size(a, -1)),
        lambda xp, a: (xp.atleast_1d(1, a), xp.atleast_2d(a[0, 0]), xp.atleast_3d(1, a[0, 0], a[0], a)),
        lambda xp, a: [xp.concatenate([a, a[::-1], a * 0.5], axis) for axis in (0, 1, -1, None)],
        lambda xp, a: (xp.concatenate([a.T, a.T]), xp.concatenate([a.T, a.T.copy()]), xp.concatenate(a)),
        lambda xp, a: (xp.concatenate([a[0, 0], [1.5], np.ones(2, "f4"), []]), xp.concatenate([a[:0], a])),
        lambda xp, a: (xp.concatenate([a, a], dtype="f4"), xp.concatenate([a[1:] + 1, a[:1] + 1], out=a)),
        lambda xp, a: (xp.stack([a, a + 1]), xp.stack([a[0], a[1]], -1), xp.stack([a.sum(), 2]), xp.stack(a, 1)),
        lambda xp, a: (xp.hstack([a, a]), xp.hstack([1, a[0, 0]]), xp.vstack([a[0], a[0, 0]]), xp.dstack([a[0], a[1]])),
        lambda xp, a: (xp.column_stack([a[0, :, 0], a[0]]), xp.column_stack([1, 2])),
        lambda xp, a: (xp.split(a, 2, -1), xp.split(a, [1, -1, 9], 2), xp.array_split(a, 3, 2), xp.array_split(a, 4)),
        lambda xp, a: (xp.hsplit(a, 3), xp.hsplit(a[0, 0], xp.asarray([1])), xp.vsplit(a, 2), xp.dsplit(a, [3])),
        lambda xp, a: (xp.tile(a, 2), xp.tile(a[0, 0], (2, 1, 2)), xp.tile(a.T, 1), xp.tile(a, (0, 2)), xp.tile(1, 3)),
        lambda xp, a: (xp.copyto(a, a[::-1]), xp.copyto(a[0], 7, where=a[1] > 0), xp.copyto(a[1], [1, 2, 3, 4])),
        lambda xp, a: xp.copyto(a, a * 1.5, "unsafe", [True, False, False, True]),
        lambda xp, a: (xp.take(a, 5), xp.take(a, [[1, -1]], 1), a.T.take([3, 0]), a.take(1, -1), a.take([], 0)),
        lambda xp, a: (a.take([-5, 9], 2, mode="wrap"), a.take([-5, 9], 2, mode="clip"), a.take([1, 0], 0, a)),
        lambda xp, a: (a.take(xp.asarray([1, 0], np.uint8), 0), a.take(np.array([True, False])), xp.take(3, [0, 0])),
        lambda xp, a: [xp.shares_memory(a[..., ::2], b) for b in (a[..., 1::2], a[1], a + 1, a[0, 0, 0])],
        lambda xp, a: [xp.may_share_memory(a[0, :, ::2], b) for b in (a[0, :, 1::2], a[1], [1])],
    ),
)
def test_functions(function):
    compare(function, sample((2, 3, 4), np.int64))


@pytest.mark.parametrize(
    "function",
    cases(
        lambda xp, a: a.reshape(5, -1),
        lambda xp, a: a.reshape(-1, -1),
        lambda xp, a: a.reshape(25),
        lambda xp, a: a.reshape(6.0, 4),
        lambda xp, a: a.reshape(24, order="K"),
        lambda xp, a: a[:0].reshape(0, -1),
        lambda xp, a: a.T.reshape(-1, copy=False),
        lambda xp, a: a.transpose(0, 1),
        lambda xp, a: a.transpose(0, 1, 1),
        lambda xp, a: a.transpose(0, 1, 3),
        lambda xp, a: a[0, 0].mT,
        lambda xp, a: xp.swapaxes(a, 0, 3),
        lambda xp, a: xp.moveaxis(a, (0, 1), 0),
        lambda xp, a: xp.expand_dims(a, 4),
        lambda xp, a: xp.squeeze(a, 0),
        lambda xp, a: xp.flip(a, (0, 0)),
        lambda xp, a: xp.fliplr(a[0, 0]),
        lambda xp, a: xp.flipud(1),
        lambda xp, a: xp.rot90(a[0, 0]),
        lambda xp, a: xp.rot90(a, 1, (0, -3)),
        lambda xp, a: xp.rot90(a, 1, (0, 1, 2)),
        lambda xp, a: xp.rollaxis(a, 0, 4),
        lambda xp, a: xp.roll(a, [[1]], 0),
        lambda xp, a: xp.roll(a, (1, 2), (0, 1, 2)),
        lambda xp, a: xp.broadcast_to(a, (3, 4)),
        lambda xp, a: xp.broadcast_to(a, (-1, 2, 3, 4)),
        lambda xp, a: xp.broadcast_arrays(a, a.T),
        lambda xp, a: xp.concatenate([]),
        lambda xp, a: xp.concatenate([1, 2]),
        lambda xp, a: xp.concatenate([a, a[0]]),
        lambda xp, a: xp.concatenate([a, a[:, :1]]),
        lambda xp, a: xp.concatenate([a, a], 3),
        lambda xp, a: xp.concatenate([a, a], out=a),
        lambda xp, a: xp.concatenate([a * 0.5], dtype=int),
        lambda xp, a: xp.concatenate(each for each in a),
        lambda xp, a: xp.stack([a, a[0]]),
        lambda xp, a: xp.split(a, 2, 1),
        lambda xp, a: xp.split(a, 0),
        lambda xp, a: xp.array_split(a, 0),
        lambda xp, a: xp.vsplit(a[0, 0], 2),
        lambda xp, a: xp.tile(a, -1),
        lambda xp, a: xp.copyto(a, 1.5),
        lambda xp, a: xp.copyto(a, a * 0.5),
        lambda xp, a: xp.copyto(a[0], a),
        lambda xp, a: xp.copyto(a[0], 1, where=a > 0),
        lambda xp, a: a.take(24),
        lambda xp, a: a.take(xp.asarray([-3]), 0),
        lambda xp, a: a.take(np.array([0.5])),
        lambda xp, a: a[:0].take([0], 0, mode="wrap"),
        lambda xp, a: a.take([0], mode="bounce"),
    ),
)
def test_errors(function):
    compare(function, sample((2, 3, 4), np.int64), raises=True)


def test_copyto_takes_a_python_bool_for_a_bool():
    for xp in (np, bc):
        a = xp.zeros(2, np.int8)
        with pytest.raises(TypeError):
            xp.copyto(a, True, "no")
        xp.copyto(a, True, "safe")
        assert a.tolist() == [1, 1]


def test_a_roll_of_a_broadcast_array_lies_in_memory_as_numpys_does():
    compare(lambda xp, a: xp.roll(xp.broadcast_to(a, (2, 3, 4)), 1, 2), np.arange(8).reshape(2, 1, 4))
