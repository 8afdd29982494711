import ml_dtypes
import numpy as np
import pytest

import baracuda as bc
from baracuda._engine import devices
from tests.compare import NUMPY_DTYPES, cases, compare, sample
from tests.conftest import open_device

EXACT = ("nansum", "nanprod", "nanmin", "nanmax", "nancumsum", "nancumprod")
AVERAGES = ("nanmean", "nanvar", "nanstd")


def holed(dtype=np.float64):
    """Row 1 is all NaN, and row 2 has one number."""
    a = sample((4, 5), dtype)
    if a.dtype.kind in "fc":
        a[0, 0] = a[1] = a[2, 1:] = np.nan
    return a


def every_function(xp, a, axes=(None, 0, -1)):
    results = [getattr(xp, name)(a, axis) for name in EXACT + AVERAGES for axis in axes]
    return results, xp.nanargmin(a), xp.nanargmax(a, 0, keepdims=True)


@pytest.mark.parametrize("dtype", NUMPY_DTYPES)
def test_every_dtype(monkeypatch, dtype):
    monkeypatch.setattr(devices, "_default", "cpu")
    compare(every_function, holed(dtype), ulps=2)


@pytest.mark.parametrize("dtype", [np.float32, np.complex128])
def test_on_each_device(device, dtype):
    compare(every_function, np.asfortranarray(holed(dtype)), ulps=2)


def test_planned(planned_device):
    compare(lambda xp, a: every_function(xp, a, (1,)), holed(), ulps=2)


@pytest.mark.parametrize(
    "function",
    cases(
        lambda xp, a: (xp.nanmin(a, 1, initial=1), xp.nanmax(a, 1, initial=np.nan), xp.nanmax(a, (), initial=None)),
        lambda xp, a: (xp.nanmin(a, 1, where=a > 0, initial=np.nan), xp.nanmax(a, where=a < 0, initial=-9)),
        lambda xp, a: (xp.nanmin(a + np.inf, 1), xp.nanmax(a - np.inf, 1), xp.nanmax(a[:0], 1), xp.nanmin(a[0, 0])),
        lambda xp, a: (xp.nansum(a, 1, "f4", initial=2, where=a != 1), xp.nanprod(a, (0, 1), keepdims=True)),
        lambda xp, a: (xp.nansum([]), xp.nansum(np.nan), xp.nancumsum(a[0, 0]), xp.nanmean(a[:0], 0), xp.nanvar(2.0)),
        lambda xp, a: (xp.nanmean(a, 1, where=a > 0), xp.nanmean(a, 0, "f4"), xp.nanmean(a, out=xp.zeros((), "f4"))),
        lambda xp, a: (xp.nanvar(a, 1, ddof=1), xp.nanstd(a, 1, correction=1.5), xp.nanvar(a, 1, ddof=-1)),
        lambda xp, a: (xp.nanvar(a, 1, mean=xp.ones((4, 1))), xp.nanstd(a, 1, where=a < 2, keepdims=True)),
        lambda xp, a: (xp.nanstd(a, 1, out=xp.zeros(4)), xp.nanmax(a, 1, xp.zeros(4, "f4"))),
        lambda xp, a: (xp.nanargmax(a, 0, xp.zeros(5, int)), xp.nanargmin([np.nan, np.inf]), xp.nanargmin(a[:0], 1)),
    ),
)
def test_keywords(device, function):
    compare(function, holed(), ulps=2)


@pytest.mark.parametrize(
    "function",
    cases(
        lambda xp, a: xp.nanargmin(a, 1),
        lambda xp, a: xp.nanargmax(a[1]),
        lambda xp, a: xp.nanargmax(a[:0]),
        lambda xp, a: xp.nanmin(a[:0]),
        lambda xp, a: xp.nanmin(a, where=a > 0),
        lambda xp, a: xp.nanmean(a, dtype=int),
        lambda xp, a: xp.nanvar(a, out=xp.zeros((), int)),
        lambda xp, a: xp.nanvar(a, ddof=1, correction=1),
        lambda xp, a: xp.nanvar(a, mean=xp.ones((2, 4, 5))),
        lambda xp, a: xp.nanmax(a, 2),
    ),
)
def test_errors(device, function):
    compare(function, holed(), raises=True)


def test_an_error_leaves_the_output_alone(device):
    out = bc.full(4, 7)
    with pytest.raises(bc.errors.ArgumentError, match="All-NaN"):
        bc.nanargmin(holed(), 1, out)
    assert out.tolist() == [7] * 4


def test_emptiness_that_the_shape_shows_is_warned_of(device):
    with pytest.warns(RuntimeWarning, match="Mean of empty"):
        bc.nanmean(bc.ones(0))
    with pytest.warns(RuntimeWarning, match="Degrees of freedom"):
        bc.nanstd(bc.ones(2), ddof=2)


@pytest.mark.parametrize("dtype", [ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn])
def test_narrow_floats_skip_nans(device, dtype):
    a = bc.asarray([1, np.nan, 3], dtype)
    results = [function(a) for function in (bc.nansum, bc.nanmax, bc.nanmean, bc.nanvar)]
    assert [float(each) for each in results] == [4, 3, 2, 1]
    assert all(each.dtype == dtype for each in results) and int(bc.nanargmax(a)) == 2


@pytest.mark.parametrize("name", ["nansum", "nanmax", "nanmean", "nanargmax"])
def test_one_pass(name):
    a = bc.asarray(sample(100_000, np.float32), device=open_device("planned"))
    with bc.profile() as profile:
        getattr(bc, name)(a).get()
    assert profile.launches == 1
