import datetime

import numpy as np
import pytest

import baracuda as bc
from baracuda.errors import ArgumentError, DTypeError, ShapeError
from tests.compare import cases, compare, sample

pytestmark = pytest.mark.usefixtures("device")


@pytest.mark.parametrize(
    "function",
    cases(
        lambda xp, a: (xp.asanyarray(a), xp.asanyarray(a, "f4", "F"), xp.asanyarray([1]), xp.asanyarray(a, copy=True)),
        lambda xp, a: [xp.array(a.transpose(1, 0, 2), dtype, order="A") for dtype in (None, "f4")],
        lambda xp, a: (xp.asarray_chkfinite(a), xp.asarray_chkfinite([1, 2], "f4"), xp.asarray_chkfinite(a[:0])),
        lambda xp, a: [
            xp.require(a.T, None, each) for each in (None, "C", "f", "AE", "O", ["OWNDATA", "C_CONTIGUOUS"])
        ],
        lambda xp, a: (
            xp.require(xp.broadcast_to(a, a.shape), None, "W"),
            xp.require(a, int),
            xp.require(a, None, "WO"),
        ),
    ),
)
def test_conversions(function):
    compare(function, sample((2, 3, 4)))


@pytest.mark.parametrize(
    "function",
    cases(
        lambda xp, a: xp.asarray_chkfinite(a / 0),
        lambda xp, a: xp.asarray_chkfinite([1, complex(0, np.nan)]),
        lambda xp, a: xp.asarray_chkfinite([1e300], np.float32),
        lambda xp, a: xp.require(a, None, "CF"),
        lambda xp, a: xp.require(a, None, "Z"),
        lambda xp, a: xp.array(a, ndmin=1 << 20),
        lambda xp, a: xp.array(a, copy="never"),
    ),
)
def test_errors(function):
    compare(function, sample(3), raises=True)


def test_ndmax_limits_the_nesting_of_lists():
    assert bc.array([[1]], ndmax=2).shape == bc.array(bc.ones((1, 1)), ndmax=1).shape == (1, 1)
    for keywords in {"ndmax": 1}, {"ndmax": -1}, {"ndmax": 2, "ndmin": 3}:
        with pytest.raises(ShapeError, match="ndmax"):
            bc.array([[1]], **keywords)


@pytest.mark.parametrize(
    ("data", "named"),
    [
        ("text", "strings"),
        ([b"a", b"b"], "strings"),
        ([1, None], "objects"),
        (1 << 70, "objects"),
        (datetime.date(2000, 1, 1), "objects"),
        (np.array(["2000-01-01"], "datetime64[D]"), "dates"),
        (np.timedelta64(1, "s"), "time differences"),
    ],
)
def test_what_is_not_a_number_is_named(data, named):
    for convert in bc.asarray, bc.array, lambda each: bc.hstack([bc.ones(1), each]):
        with pytest.raises(DTypeError, match=named):
            convert(data)


def test_what_is_not_a_number_can_be_converted_on_request():
    compare(lambda xp: (xp.asarray(["1.5"], float), xp.asarray([1, 1 << 70], float)))


@pytest.mark.parametrize(
    ("source", "kept", "changed", "target"),
    [
        ("f8", [0.5, np.nan, -np.inf], [0.1, 1e300], "f4"),
        ("f8", [-(2.0**63), 7], [0.5, np.nan, 2.0**63], "i8"),
        ("i8", [2**53, -(2**63)], [2**53 + 1, 2**63 - 1], "f8"),
        ("i8", [0, 2**63 - 1], [-1], "u8"),
        ("c16", [2], [1j], "f8"),
    ],
)
def test_casts_that_must_keep_each_value(source, kept, changed, target):
    got = bc.asarray(kept, source).astype(target, casting="same_value")
    np.testing.assert_array_equal(got.get(), np.array(kept, target), strict=True)
    for value in changed:
        with pytest.raises(ArgumentError, match="same_value"):
            bc.asarray([0, value], source).astype(target, casting="same_value")


def test_host_data_is_inspected_on_the_host():
    with bc.profile() as profile:
        assert (bc.shape([[1, 2]]), bc.ndim(["text"])) == ((1, 2), 1)
        bc.asarray_chkfinite([1.0, 2.0])
    assert profile.transfers == 1
