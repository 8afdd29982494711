"""One helper that makes any test a comparison with NumPy: ``compare(lambda xp, a: xp.sum(a), host)``."""

import types
import warnings

import ml_dtypes
import numpy as np
import pytest

import baracuda as bc
from baracuda.dtypes import FACTS, FLOAT8, kind

FLOAT8_DTYPES = list(FLOAT8)
DTYPES = [dtype for dtype in FACTS if dtype not in FLOAT8]
NUMPY_DTYPES = [dtype for dtype in DTYPES if dtype != ml_dtypes.bfloat16]

_COUNTS_ARE_INTS = type(np.count_nonzero([1])) is int  # in older versions of NumPy


def sample(shape, dtype=np.float64, seed=0):
    """Return small whole numbers, on which sums and products are exact in any order."""
    rng = np.random.default_rng(seed)
    letter = kind(np.dtype(dtype))
    values = rng.integers(0 if letter in "bu" else -4, 2 if letter == "b" else 5, shape)
    return np.asarray(values + 1j * rng.integers(-4, 5, shape) if letter == "c" else values).astype(dtype)


def noise(shape, dtype=np.float64, seed=0):
    """Return numbers between 1 and 2 that use every digit."""
    rng = np.random.default_rng(seed)
    values = rng.uniform(1, 2, shape)
    return np.asarray(values + 1j * rng.uniform(1, 2, shape) if np.dtype(dtype).kind == "c" else values).astype(dtype)


def compare(function, *inputs, ulps=0, atol=0, raises=False, layout=True):
    """Call ``function(xp, *inputs)`` with NumPy and with Baracuda, and assert that nothing tells the two apart.

    Each ndarray in ``inputs`` is copied, or uploaded. The results, which may be nested in tuples and lists, and
    the inputs afterwards, must agree in shape, dtype and values. With ``layout``, they must also agree in being
    scalars, contiguous, writable, and views of each input.

    Values are equal down to the sign of zero, unless ``ulps`` or ``atol`` allows a difference. With ``raises``,
    NumPy must raise, and Baracuda must raise an error of its own that is of that class too. With ``raises=None``
    NumPy decides.
    """
    theirs = [each.copy("K") if isinstance(each, np.ndarray) else each for each in inputs]
    ours = [bc.asarray(each) if isinstance(each, np.ndarray) else each for each in theirs]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            wanted = function(np, *theirs)
        except Exception as error:
            if raises is False:
                raise
            _assert_raises(error, function, ours)
            return
        assert not raises, f"NumPy raised nothing, and gave {wanted!r}"
        results = function(bc, *ours)
    arrays = [(mine, other) for mine, other in zip(ours, theirs, strict=True) if isinstance(other, np.ndarray)]
    for got, want in _pairs(results, wanted):
        if _COUNTS_ARE_INTS and type(want) is int and isinstance(got, bc.DeviceArray):
            want = np.intp(want)
        if not isinstance(want, np.ndarray | np.generic):
            assert type(got) is type(want), f"got {got!r}, expected {want!r}"
            assert got == want or (got != got and want != want), f"got {got!r}, expected {want!r}"
            continue
        assert isinstance(got, bc.DeviceArray), f"got {got!r}, expected an array"
        assert_same(got.get(), np.asarray(want), ulps, atol)
        if layout:
            _assert_same_layout(got, want, arrays)
    for got, want in arrays:
        assert_same(got.get(), want, ulps, atol)


def _assert_raises(expected, function, inputs):
    # NumPy's private subclasses are not part of its interface.
    public = next(cls for cls in type(expected).__mro__ if not cls.__module__.startswith("numpy._"))
    try:
        result = function(bc, *inputs)
    except public as error:
        assert isinstance(error, bc.Error), f"{error!r} is not one of Baracuda's errors"
    else:
        raise AssertionError(f"NumPy raised {expected!r}, but the result was {result!r}")


def _pairs(got, want):
    if isinstance(want, tuple | list):
        assert type(got) is type(want) and len(got) == len(want), f"got {got!r}, expected {want!r}"
        for pair in zip(got, want, strict=True):
            yield from _pairs(*pair)
    else:
        yield got, want


def _is_scalar(array):
    try:
        hash(array)
    except TypeError:
        return False
    return True


def _assert_same_layout(got, want, inputs):
    assert _is_scalar(got) == isinstance(want, np.generic), f"NumPy gives a {type(want).__name__}"
    if isinstance(want, np.generic):
        return
    for flag in ("c_contiguous", "f_contiguous", "writeable"):
        assert getattr(got.flags, flag) == getattr(want.flags, flag), f"{flag}: {got.strides}, NumPy's {want.strides}"
    for mine, other in inputs:
        assert bc.shares_memory(got, mine) == np.shares_memory(want, other), "only one result is a view"


def assert_same(got, want, ulps=0, atol=0):
    """Assert that two host arrays agree in shape, dtype and values. NaNs and infinities must match exactly."""
    assert (got.dtype, got.shape) == (want.dtype, want.shape)
    if kind(want.dtype) in "biu":
        np.testing.assert_array_equal(got, want)
        return
    epsilon = float(ml_dtypes.finfo(want.dtype).eps)
    with np.errstate(all="ignore"):
        got, want = got.astype(np.complex128), want.astype(np.complex128)
        agree = np.ones(want.shape, bool)
        for mine, other in (got.real, want.real), (got.imag, want.imag):
            agree &= (mine == other) & (np.signbit(mine) == np.signbit(other)) | np.isnan(mine) & np.isnan(other)
        if ulps or atol:
            agree |= (got == want) | (abs(got - want) <= atol + ulps * epsilon * abs(want)) & np.isfinite(want)
    assert agree.all(), f"{(~agree).sum()} of {agree.size} differ: got {got[~agree][:5]}, expected {want[~agree][:5]}"


def cases(*expressions):
    """Return ``compare``'s functions as pytest parameters, each named by its line."""
    return [pytest.param(each, id=f"line{each.__code__.co_firstlineno}") for each in expressions]


def shared_with_numpy(array):
    """``np.from_dlpack`` of an array that may be written. Older releases of NumPy make all such arrays read-only."""
    shared = np.from_dlpack(array)
    if np.from_dlpack(np.zeros(1)).flags.writeable:
        return shared
    interface = shared.__array_interface__ | {"data": (shared.ctypes.data, False)}
    return np.asarray(types.SimpleNamespace(__array_interface__=interface, owner=shared))
