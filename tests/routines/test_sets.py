import numpy as np
import pytest

import baracuda as bc
from tests.compare import NUMPY_DTYPES, cases, compare, noise, sample

pytestmark = pytest.mark.usefixtures("device")

EVERYTHING = {"return_index": True, "return_inverse": True, "return_counts": True}
NAN = np.nan


@pytest.mark.parametrize("dtype", [bool, np.uint8, np.int64, np.float32, np.complex64])
def test_unique_of_each_kind(dtype):
    compare(lambda xp, a: (xp.unique(a, return_counts=True), xp.unique(a, **EVERYTHING)), sample((6, 7), dtype))


@pytest.mark.parametrize("axis", [0, 1, -1])
def test_unique_slices(axis):
    compare(lambda xp, a: xp.unique(a, axis=axis, **EVERYTHING), sample((9, 2, 2), bool).astype(int), layout=False)


@pytest.mark.parametrize("equal_nan", [True, False])
def test_unique_nans(equal_nan):
    host = np.array([np.nan, 2, np.inf, np.nan, 2, -1, np.nan])
    compare(lambda xp, a: xp.unique(a, equal_nan=equal_nan, **EVERYTHING), host)
    compare(lambda xp, a: xp.unique(a[:1], equal_nan=equal_nan), host)


@pytest.mark.parametrize(("dtype", "scale"), [(np.int8, 31), (np.uint64, 9), (np.uint64, 2**61), (np.int32, 10**6)])
def test_unique_of_many_integers(dtype, scale):
    host = sample(70_000, dtype) * dtype(scale)
    compare(lambda xp, a: (xp.unique(a), xp.unique(a, return_counts=True)), host)


def test_unique_long_slices_take_few_sorts():
    host = np.tile(noise((6, 300)) < 1.01, (2, 1))
    compare(lambda xp, a: xp.unique(a, axis=0, **EVERYTHING), host, layout=False)
    with bc.profile() as profile:
        bc.unique(host, axis=0).get()
    assert profile.launches < 150


@pytest.mark.parametrize("name", ["unique_all", "unique_counts", "unique_inverse"])
def test_named_results(name):
    host = np.array([[2, NAN, 1], [2, 1, 2]])
    compare(lambda xp, a: (tuple(getattr(xp, name)(a)), getattr(xp, name)(a)._fields), host)


def test_unique_values_keeps_every_nan():
    compare(lambda xp, a: xp.sort(xp.unique_values(a)), np.array([[2, NAN, 1], [NAN, 1, 2]]))


def operations(xp, a, b, **keywords):
    found = xp.intersect1d(a, b, **keywords), xp.intersect1d(a, b, return_indices=True, **keywords)
    return found, xp.union1d(a, b), xp.setdiff1d(a, b, **keywords), xp.setxor1d(a, b, **keywords)


@pytest.mark.parametrize(("first", "second"), [("?", "?"), ("i4", "i4"), ("u1", "f4"), ("c8", "i4")])
def test_operations(first, second):
    compare(operations, sample((3, 2), first).T, sample(20, second, seed=1)[sample(20) > 0])


@pytest.mark.parametrize("assume_unique", [False, True])
def test_operations_on_nans_and_nothing(assume_unique):
    a, b = np.array([3, NAN, 1, np.inf, NAN]), np.array([NAN, np.inf, 2, 3])
    for pair in (a, b), (a[:0], b), (a, b[:0]), (a[:0], b[:0]), (a, [1.0]):
        compare(lambda xp, a, b: operations(xp, a, b, assume_unique=assume_unique), *pair)


@pytest.mark.parametrize("kind", [None, "sort", "table"])
@pytest.mark.parametrize("members", [0, 3, 40])
def test_isin_by_each_method(kind, members):
    host = np.arange(members) * 2 - 3

    def look(xp, a, b):
        return xp.isin(a.T, b, kind=kind), xp.isin(a, host, invert=True, kind=kind), xp.isin(3, b, kind=kind)

    compare(look, sample((4, 5), np.int32) * 9, host)


def test_isin_between_dtypes(device):
    for dtype in NUMPY_DTYPES if device == "cpu" else [bool, np.int8, np.float16, np.complex64]:
        for other in dtype, np.uint8, np.int64:
            compare(lambda xp, a, b: xp.isin(a, b), sample(9, dtype), sample(40, other, seed=1)[sample(40) > -2] * 3)


def test_isin_never_finds_nan():
    compare(lambda xp, a: (xp.isin(a, a), xp.isin(a, xp.tile(-a, 9))), np.array([NAN, 0.0, 1, np.inf]))


@pytest.mark.parametrize("on_host", [False, True])
def test_isin_compares_large_integers_exactly(on_host):
    unsigned, signed = np.array([2**64 - 1, 2**62, 2**62 + 1], np.uint64), np.array([-1, 2**62 + 1] * 9)
    move = np.asarray if on_host else bc.asarray
    assert bc.isin(unsigned, move(signed)).tolist() == [False, False, True]
    assert bc.isin(signed[:2], move(unsigned.repeat(9))).tolist() == [False, True]
    assert bc.isin(unsigned, move(unsigned[:1].repeat(20))).tolist() == [True, False, False]
    assert bc.isin(signed[:2], move(unsigned[:1].repeat(20))).tolist() == [False, False]


def test_many_values_are_looked_up_among_members_on_the_device(device):
    values, members = np.arange(70_000) % 1009 - 300, np.arange(-40, 50, 3) ** 3 % 700 - 200
    found = bc.isin(bc.asarray(values), bc.asarray(members))
    np.testing.assert_array_equal(found.get(), np.isin(values, members))


def test_waits():
    a, b = bc.asarray(sample(50, int)), bc.asarray(sample(40, int, seed=1) * 2)
    for function, waits in (bc.isin, 0), (bc.intersect1d, 1), (bc.setdiff1d, 1), (bc.setxor1d, 1), (bc.union1d, 1):
        with bc.profile() as profile:
            function(a, b)
        assert profile.transfers == waits, function


def test_small_and_empty_inputs():
    def distinct(xp, a):
        flat = xp.unique(a[:0], **EVERYTHING), xp.unique(3, **EVERYTHING), xp.unique(a[0], axis=0)
        return flat, xp.unique(a[:0], axis=0), xp.unique(a[:, :0], axis=0, return_counts=True)

    compare(distinct, sample((4, 5), np.int32), layout=False)


@pytest.mark.parametrize(
    "function",
    cases(
        lambda xp, a: xp.unique(a, axis=2),
        lambda xp, a: xp.isin(a, a, kind="hash"),
        lambda xp, a: xp.isin(a, [0.5], kind="table"),
        lambda xp, a: xp.isin(a, np.int8([-100, 100]), kind="table"),
        lambda xp, a: xp.union1d(a, [[1], [1, 2]]),
    ),
)
def test_errors(function):
    compare(function, sample((4, 5), np.int32), raises=True)


def test_a_python_number_in_a_union_is_weakly_typed(device):
    compare(lambda xp, a: (xp.union1d(a, 9), xp.union1d(2.5, a), xp.union1d(a, [9])), sample((2, 3), np.float32))


def test_many_close_integers_give_their_inverse_without_a_sort(device):
    keys = 3 * np.random.default_rng(0).integers(-500, 500, (300, 250)).astype(np.int16)
    for counts in False, True:
        ours, theirs = (xp.unique(xp.asarray(keys), return_inverse=True, return_counts=counts) for xp in (bc, np))
        for mine, other in zip(ours, theirs, strict=True):
            np.testing.assert_array_equal(mine.get(), other, strict=True)
