"""``flat`` and the iterators, against NumPy."""

import operator

import numpy as np
import pytest

import baracuda as bc
from tests.compare import cases, compare

A = np.arange(12, dtype=np.int32).reshape(3, 4)
VIEWS = cases(lambda a: a, lambda a: a.T, lambda a: a[::-1, 1::2], lambda a: a[:, ::2])


def keys(xp, a):
    slices = np.s_[:, 1:5, ::-2, 4:2, -1 : 0 : -(10**12), ...]
    arrays = [5, 0, -6, 0], xp.asarray([[1, 2], [3, -1]]), xp.asarray([4], "u1"), [], xp.arange(a.size) % 3 == 1
    return *slices, *arrays, 3, -1, (2,), np.int8(1), xp.asarray(2)


def read_and_write(xp, a):
    results = [a.flat[key] for key in keys(xp, a)]
    for number, key in enumerate(keys(xp, a)):
        a.flat[key] = -number
        if results[number].ndim:
            results.append(a.copy())
            a.flat[key] = xp.asarray([50.5, 60, 70]) + number
            a.flat[key] = []
        results.append(a.copy())
    return results


@pytest.mark.parametrize("view", VIEWS)
def test_flat_reads_and_writes(device, view):
    compare(lambda xp, a: read_and_write(xp, view(a)), A)


@pytest.mark.parametrize("view", VIEWS)
def test_flat_reads_and_writes_when_planned(planned_device, view):
    compare(lambda xp, a: read_and_write(xp, view(a)), A)


def walk(iterator, *names):
    return [(item, *(getattr(iterator, name) for name in names)) for item in iterator]


def numerical_gradient(xp, a):
    a, gradient = a * 1.0, xp.zeros(a.shape)
    it = xp.nditer(a, flags=["multi_index"], op_flags=["readwrite"])
    while not it.finished:
        before = (a * a).sum()
        it[0] += 0.5
        gradient[it.multi_index] = (a * a).sum() - before
        it.iternext()
    return a, gradient


def outer_product(xp, a):
    with xp.nditer([a[0], a[:, 1] / 2, None], ["external_loop"], op_axes=[[0, -1], [-1, 0], None]) as it:
        for x, y, out in it:
            out[...] = x * y
        return it.operands[2], it.dtypes


def row_sums(xp, a):
    flags = ["reduce_ok", "buffered", "delay_bufalloc"]
    with xp.nditer(
        [a, None], flags, [["readonly"], ["readwrite", "allocate"]], ["f8", "f8"], op_axes=[None, [0, -1]]
    ) as it:
        it.operands[1][...] = 0
        it.reset()
        for x, total in it:
            total[...] += x
        return it.operands[1]


def halve_as_floats(xp, a):
    with xp.nditer(a[::-1], [], ["readwrite", "updateifcopy"], "f4", casting="unsafe") as it:
        for x in it:
            x[...] = x / 2


def nest(xp, a):
    outer, inner = xp.nested_iters(a.reshape(2, 3, 2), [[1], [0, 2]], ["multi_index"])
    return [(outer.multi_index, walk(inner, "multi_index")) for _ in outer]


@pytest.mark.parametrize(
    "function",
    cases(
        lambda xp, a: (walk(a.T.flat, "index", "coords"), list(a[:0].flat), list(a[1, 1].flat), len(a.flat)),
        lambda xp, a: (a.T.flat.copy(), a.flat.base is a, isinstance(a.flat, xp.flatiter), a.flat[a[0]]),
        lambda xp, a: (
            a.T.flat == 4,
            a.flat < a.T.flat,
            (np.ones(12) + a.flat).tolist(),
            a.flat >= a.ravel()[::-1],
            np.asarray(a.T.flat).tolist(),
        ),
        lambda xp, a: (xp.sum(a.T.flat), xp.add(a.T.flat, 1), a.ravel() + a.T.flat, xp.asarray(a.T.flat) * 2),
        lambda xp, a: (setattr(a.T, "flat", [1, 2, 3, 4, 5]), setattr(a[0], "flat", 9.5), setattr(a, "flat", [])),
        lambda xp, a: (setattr(a[:2], "flat", a[2].flat), setattr(a[0, 0, ...], "flat", [7, 8])),
        lambda xp, a: (list(xp.ndindex(2, 3)), list(xp.ndindex(a.shape)), list(xp.ndindex()), list(xp.ndindex(2, 0))),
        lambda xp, a: (list(xp.ndenumerate(a.T)), list(xp.ndenumerate([1.5])), list(xp.ndenumerate(a[0, 1]))),
        lambda xp, a: (xp.iterable(a), xp.iterable(a[0, 0]), xp.iterable(a.flat), xp.iterable(3), xp.iterable([])),
        lambda xp, a: walk(xp.broadcast(a[:, :1], [1.5, 2], True), "index", "shape", "size", "nd", "ndim", "numiter"),
        lambda xp, a: (list(b := xp.broadcast(xp.broadcast(a[0], 1), 2)), b.reset(), [list(each) for each in b.iters]),
        lambda xp, a: (list(xp.nditer(a.T[::-1])), walk(xp.nditer(a.T, ["f_index"], order="C"), "index", "iterindex")),
        lambda xp, a: (list(xp.nditer(a[:, 1:], ["external_loop"], order="F")), list(xp.nditer([a[:2], a[0], 1.5]))),
        lambda xp, a: (list(xp.nditer(a[:0], ["zerosize_ok"])), xp.nditer(a.T).itviews, xp.nditer(a).copy().value),
        lambda xp, a: [x.copy() for x, _ in xp.nditer([a[0], 1j], ["buffered", "common_dtype"])],
        numerical_gradient,
        outer_product,
        row_sums,
        halve_as_floats,
        nest,
    ),
)
def test_as_in_numpy(device, function):
    compare(function, A)


@pytest.mark.parametrize(
    "function",
    cases(
        lambda xp, a: a.flat[12],
        lambda xp, a: a.flat[[-13]],
        lambda xp, a: a.T.flat[a + 1],
        lambda xp, a: a.flat[1, 2],
        lambda xp, a: a.flat[None],
        lambda xp, a: a.flat[a * 1.0],
        lambda xp, a: a.flat[::0],
        lambda xp, a: operator.setitem(a.flat, 0, [1, 2]),
        lambda xp, a: operator.setitem(a.T.flat, [12], 1),
        lambda xp, a: operator.setitem(xp.broadcast_to(a, (2, 3, 4)).flat, 0, 1),
        lambda xp, a: operator.delitem(a.flat, 0),
        lambda xp, a: xp.ndindex(-1),
        lambda xp, a: xp.ndindex(1.5),
        lambda xp, a: xp.broadcast(a, a.T),
        lambda xp, a: xp.nditer([a, a.T]),
        lambda xp, a: xp.nditer(a[:0]),
        lambda xp, a: xp.nditer(a, ["sideways"]),
        lambda xp, a: xp.nditer(a, op_dtypes="f8"),
        lambda xp, a: xp.nditer(a, ["buffered"], op_dtypes="i1"),
        lambda xp, a: xp.nditer([[1]], op_flags=["readwrite"]),
        lambda xp, a: xp.nditer(a).multi_index,
        lambda xp, a: xp.nditer(a)[1],
        lambda xp, a: next(xp.nditer(a)).fill(0),
    ),
)
def test_errors(device, function):
    compare(function, A, raises=True)


def test_flat_stays_on_the_device(device):
    a = bc.asarray(A)
    with bc.profile() as profile:
        a.T.flat[1::5] = a.flat[2]
        a.T.flat[a.flat > 3] = a[0].flat
        a[0] = (a.ravel() + a.T.flat).max() + bc.sum(a.flat) + bc.add(a[1].flat, 1)
        a[1] = a[2].flat
        total = sum(a.T.flat) + sum(bc.nditer(a))
    assert profile.transfers == 0
    assert total == 2 * a.sum()
