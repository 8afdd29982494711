"""The methods that reinterpret or rearrange an array's memory, against NumPy."""

import typing

import numpy as np
import pytest

import baracuda as bc
from tests.compare import NUMPY_DTYPES, cases, compare, noise

A = np.arange(12, dtype=np.int32).reshape(3, 4) * 65539
FLAGS = ["FNC", "B", "CARRAY", "FORTRAN", "X"]


def resized(a, *shape):
    a = a.copy("K")
    before = a + 1
    a.resize(*shape, refcheck=False)
    a += 1
    return a, before, a.flags.owndata


def reshaped(a, shape):
    view = a[...]
    view.shape = shape
    return view


METHODS = cases(
    lambda xp, a: (resized(a, 2, 3), resized(a, (5, 4)), resized(a.T, 3, 5), resized(a, 12), resized(a)),
    lambda xp, a: (resized(a, 0), resized(a[:0], 2), resized(a, 1, 1), resized(a[1, 1, ...], 3), a[1:].resize(4, 2)),
    lambda xp, a: (reshaped(a, -1), reshaped(a, (2, 2, 3)), reshaped(a.T, (2, 2, 3)), reshaped(a[:1, :1], ())),
    lambda xp, a: (a.byteswap(), a.T.byteswap(), a[::2].byteswap(), a[1, 1].byteswap(), a[1, 1, ...].byteswap()),
    lambda xp, a: (a.T[1:].byteswap(True), a[:0].byteswap(), (a > 9).byteswap(), (a + 1).astype("i8").byteswap()),
    lambda xp, a: (a.getfield("u2", 2), a.T.getfield("i1", 3), a[1, 1].getfield("u1"), (a * 1j).getfield("f8", 8)),
    lambda xp, a: (a.setfield(7, "u1", 1), a.T[::2].setfield([1, 2, 3], np.int16, offset=2), a + 1),
    lambda xp, a: (xp.ndarray((2,), "i4", a, 8), xp.ndarray((2, 2), "u2", a.T, 20, (-8, 2)), xp.ndarray(0, buffer=a)),
    lambda xp, a: [(b.shape, b.dtype, b.strides) for b in (xp.ndarray(3), xp.ndarray((2, 3), "f4", order="F"))],
    lambda xp, a: [[b.flags[name] for name in FLAGS] for b in (a, a.T, a[0], xp.broadcast_to(a, a.shape))],
    lambda xp, a: (a.flags.fortran, a.T.flags.farray, a.flags.behaved, repr(a.T.flags)),
    lambda xp, a: (a.repeat(2, 0), a.trace(1), a[0].searchsorted(70000), a[:, ::-1].argpartition(0)[:, 0].tolist()),
    lambda xp, a: a[:, 1::-1].partition(1),
)


@pytest.mark.parametrize("function", METHODS)
def test_as_in_numpy(device, function):
    compare(function, A)


@pytest.mark.parametrize("function", METHODS)
def test_as_in_numpy_when_planned(planned_device, function):
    compare(function, A)


@pytest.mark.parametrize("dtype", NUMPY_DTYPES, ids=str)
def test_byteswap_keeps_every_bit(device, dtype):
    host = noise((2, 3), dtype)
    assert bc.asarray(host).byteswap().tobytes() == host.byteswap().tobytes()


@pytest.mark.parametrize(
    "function",
    cases(
        lambda xp, a: a[1:].resize(20, refcheck=False),
        lambda xp, a: a[:, ::2].resize(6),
        lambda xp, a: a.resize(-1),
        lambda xp, a: reshaped(a.T, 12),
        lambda xp, a: reshaped(a, 5),
        lambda xp, a: setattr(a[0, 0], "shape", 1),
        lambda xp, a: a[0, 0].byteswap(True),
        lambda xp, a: xp.broadcast_to(a, a.shape).byteswap(True),
        lambda xp, a: a.getfield("i8"),
        lambda xp, a: a.getfield("i2", 3),
        lambda xp, a: a.setfield(1, "i2", -2),
        lambda xp, a: xp.ndarray(-1),
        lambda xp, a: xp.ndarray(13, "i4", a),
        lambda xp, a: xp.ndarray(2, "i4", a, 0, (-4,)),
        lambda xp, a: xp.ndarray(2, "i4", strides=(8,)),
        lambda xp, a: xp.ndarray(2, "i4", a[:, ::2]),
        lambda xp, a: xp.ndarray[int, int, int],
        lambda xp, a: a.partition(0, None),
    ),
)
def test_errors(device, function):
    compare(function, A, raises=True)


def test_views_outlive_a_resize(device):
    a = bc.arange(4) * 2
    view = a[1:]
    a.resize(2)
    a[:] = -1
    assert (view.tolist(), a.tolist()) == ([2, 4, 6], [-1, -1])


def test_what_would_be_unsafe_is_refused(device):
    a = bc.asarray(A)
    with pytest.raises(bc.Error, match="multiple of 2"):
        a.getfield("i2", 1)
    with pytest.raises(bc.errors.OutOfMemoryError):
        a.resize(10**17)
    capsule = a.__dlpack__()
    with pytest.raises(bc.Error, match="shares"):
        a.resize(2, refcheck=False)
    del capsule
    assert not hasattr(a, "data") and not hasattr(a, "ctypes")


def test_the_class_can_be_subscripted_in_annotations():
    assert typing.get_origin(bc.ndarray[typing.Any, np.dtype[np.float32]]) is bc.ndarray


def test_bytes_gives_the_memory(device):
    compare(lambda xp, a: (bytes(a), bytes(a.T), bytes(a * 0.5), bytes(a[1, 0])), np.arange(6).reshape(2, 3))


def test_flags_compare_by_value(device):
    compare(lambda xp, a: (a.flags == (a + 1).flags, a.flags == a.T.flags, a.flags != a.flags), noise((2, 3)))


@pytest.mark.parametrize(
    "function",
    cases(
        lambda a, dtype: a.view(dtype),
        lambda a, dtype: a.getfield(dtype),
        lambda a, dtype: a.astype(dtype),
        lambda a, dtype: bc.astype(a, dtype),
        lambda a, dtype: bc.ndarray(2, dtype, a),
    ),
)
def test_another_byte_order_is_not_ignored(device, function):
    with pytest.raises(bc.errors.DTypeError, match="byteswap"):
        function(bc.arange(4), np.dtype(np.int32).newbyteorder())
