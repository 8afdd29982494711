"""A statement that has run before takes a shorter way to the tape, and must give the same results and errors."""

import struct
import warnings

import numpy as np
import pytest

from baracuda import dtypes
from tests.compare import cases, compare, sample

_ROUNDS = 4


def rows(xp, i):
    return xp.asarray([i, -1, 2, i])


def assigned(a, key, value):
    a[key] = value
    return a


@pytest.mark.parametrize(
    "statement",
    cases(
        lambda xp, a, i: xp.where(a > 0, a, i),
        lambda xp, a, i: xp.where(a[i] > 0, 0.5 * i, a[0]),
        lambda xp, a, i: xp.clip(a, -i, 0.1 * i),
        lambda xp, a, i: (a * (1j * i), 2.0**a > 1.7, abs(a) ** (0.3 * i) > 1.1),
        lambda xp, a, i: xp.add(a[:3], a[3 - i :][:3], out=a[i:][:3]),
        lambda xp, a, i: xp.negative(a[3 - i :][:3], out=a[:3]),
        lambda xp, a, i: a.__iadd__(a if i % 2 else a[::-1]),
        lambda xp, a, i: a[0].__isub__(a[i]),
        lambda xp, a, i: assigned(a, slice(i, i + 3), a[2:5]),
        lambda xp, a, i: assigned(a, (slice(None), i), a[0, 1]),
        lambda xp, a, i: assigned(a, (np.int64(i), ...), np.float64(i)),
        lambda xp, a, i: a[i, i].__add__(1) + a[-1 - i, 0],
        lambda xp, a, i: (a[i:4], a[4:i], a[i::-2, None], a[..., i], a[np.int32(i), i : i + 1]),
        lambda xp, a, i: (
            a[rows(xp, i)],
            a[i : i + 2, rows(xp, i)],
            a[rows(xp, i), i],
            a[..., None, rows(xp, i)[::-1]],
        ),
        lambda xp, a, i: (a[rows(xp, i)[:, None], rows(xp, 1)], a[None, i, rows(xp, i)], a[i, None, rows(xp, i)]),
        lambda xp, a, i: assigned(a, (slice(i, i + 2), rows(xp, i)), a[2:4, :4]),
        lambda xp, a, i: (assigned(a, rows(xp, i), i), assigned(a, (i, rows(xp, i)), [1, 2, 3, 4])),
        lambda xp, a, i: a.astype("i1") < 100 * i,
        lambda xp, a, i: (xp.roll(a, (1, 2), (0, 1)), xp.roll(a[i], 1), xp.roll(a[::-1, i], np.int64(-1), 0)),
        lambda xp, a, i: (xp.diff(a[i]), xp.linalg.norm(a[i]), xp.linalg.norm(a, 1, 0), xp.einsum("i,i", a[i], a[0])),
        lambda xp, a, i: ((a > i).any(), (a > -i).all(axis=(0, 1)), (a > 0).sum(0, "i2")),
        lambda xp, a, i: (xp.zeros_like(a.T), xp.arange(7, -9 - i, -3), xp.arange(i, 9)),
        lambda xp, a, i: (np.add(a, i), np.sum(a, axis=0), np.cumsum(a, 0, None, a)),
    ),
)
def test_each_round_gives_numpys_result(device, statement):
    for i in range(_ROUNDS):
        compare(lambda xp, a, i=i: statement(xp, a, i), sample((7, 5), seed=i))


@pytest.mark.parametrize(
    ("good", "bad"),
    [
        (lambda xp, a: a[1:], lambda xp, a: a[1.0:]),
        (lambda xp, a: a[np.int64(1)], lambda xp, a: a[np.int64(3)]),
        (lambda xp, a: xp.add(a, 1, out=a), lambda xp, a: xp.add(a, 1000, out=a)),
        (lambda xp, a: xp.add(a, a, out=a), lambda xp, a: xp.add(a, a, out=xp.broadcast_to(a, a.shape))),
        (lambda xp, a: xp.power(a, 3), lambda xp, a: xp.power(a, -3)),
        (lambda xp, a: xp.sum(a, axis=(0, 1)), lambda xp, a: xp.sum(a, axis=(0, 1.0))),
        (lambda xp, a: xp.argmax(a, axis=0), lambda xp, a: xp.argmax(a, axis=(0,))),
        (lambda xp, a: a[xp.asarray([2]), :1], lambda xp, a: a[xp.asarray([3]), :1]),
        (lambda xp, a: assigned(a, xp.asarray([2]), 5), lambda xp, a: assigned(a, xp.asarray([-4]), 5)),
        (lambda xp, a: assigned(a, xp.asarray([2]), a[0]), lambda xp, a: assigned(a, xp.asarray([2]), a[:, 0])),
        (lambda xp, a: a.astype("f4"), lambda xp, a: a.astype("i1", casting="sure")),
        (lambda xp, a: a.fill(1), lambda xp, a: a.fill(1000)),
    ],
)
def test_a_bad_call_that_resembles_good_ones_is_refused(device, good, bad):
    host = np.ones((3, 2), "i1")
    for _ in range(_ROUNDS):
        compare(good, host)
    compare(bad, host, raises=True)


def test_quick_conversions_of_scalars_are_numpys(monkeypatch):
    numbers = [0, -1, 256, 2**24 + 1, 2**53 + 1, 2**60 + 2**36 + 1, 2**63, 2**64, -(2**63), 10**400, True, False]
    numbers += [-0.0, 0.1, 1e-40, 1e-46, 3.4028235e38, 3.4028236e38, 1e300, np.inf, np.nan, complex(-0.0, 1e300), 0.1j]
    numbers += [dtype.type(number) for dtype in dtypes.FACTS for number in (1, 100.3)] + [np.int64(2**53 + 1)]

    def outcome(number, dtype):
        try:
            argument = dtypes.to_argument(number, dtype)
        except Exception as error:
            return type(error)
        return type(argument), struct.pack("d", argument) if type(argument) is float else argument

    def outcomes():
        with warnings.catch_warnings(action="ignore"):
            return [outcome(number, dtype) for number in numbers for dtype in dtypes.FACTS]

    quick = outcomes()
    monkeypatch.setattr(dtypes, "_CONVERTERS", {})
    assert quick == outcomes()
