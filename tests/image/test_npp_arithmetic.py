"""NPP's arithmetic against Python's exact fractions, and its statistics against NumPy in float64."""

import math
import operator
from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import baracuda as bc
from baracuda.errors import ArgumentError, DTypeError, RangeError, ShapeError
from baracuda.image import npp

INTEGERS = ("uint8", "uint16", "int16", "int32")
FLOATS = ("float32", "float64")
FOUR = {"add": operator.add, "subtract": operator.sub, "multiply": operator.mul, "divide": operator.truediv}
INTEGER_CASES = [
    (name, dtype) for name in FOUR for dtype in INTEGERS if dtype != "int32" or name in ("add", "subtract")
]


def samples(dtype, count=12):
    limits, rng = np.iinfo(dtype), np.random.default_rng(0)
    chosen = [limits.min, limits.min + 1, -5, -2, -1, 0, 1, 2, 3, 5, 6, 10, limits.max - 1, limits.max]
    drawn = rng.integers(limits.min, limits.max, count) >> rng.integers(0, limits.bits - 3, count)
    return np.array([each for each in (*chosen, *drawn) if each >= limits.min], dtype)


def exactly(name, a, b, scale, dtype):
    limits = np.iinfo(dtype)

    def one(x, y):
        if name == "divide" and not y:
            return 0 if not x else limits.max if x > 0 else limits.min
        return min(max(round(FOUR[name](Fraction(x), y) / Fraction(2) ** scale), limits.min), limits.max)

    return np.frompyfunc(one, 2, 1)(np.asarray(a).astype(object), np.asarray(b).astype(object)).astype(dtype)


def assert_same(result, expected):
    assert_array_equal(result.get(), expected, strict=True)


@pytest.mark.parametrize(("name", "dtype"), INTEGER_CASES)
def test_integers_are_scaled_rounded_and_saturated(device, name, dtype):
    a, function = samples(dtype), getattr(npp, name)
    for scale in (0, 1, 7, 16, -2):
        assert_same(function(a[:, None], a, scale), exactly(name, a[:, None], a, scale, dtype))
        for constant in (0, 2, 7, int(a.max())):
            assert_same(function(a, constant, scale_factor=scale), exactly(name, a, constant, scale, dtype))
    assert_same(function(100, a), exactly(name, 100, a, 0, dtype))


@pytest.mark.parametrize("dtype", FLOATS)
def test_floats_are_numpys(device, dtype):
    a = np.array([*np.random.default_rng(1).normal(0, 9, 40), 0, -0.0, np.inf, -np.inf, np.nan, 1e-40, 3e38], dtype)
    with np.errstate(all="ignore"):
        for name, twin in FOUR.items():
            assert_same(getattr(npp, name)(a[:, None], a), twin(a[:, None], a))
            for constant in (0, 0.3):
                assert_same(getattr(npp, name)(a, constant), twin(a, constant))
        for name in ("absolute", "square", "sqrt"):
            assert_same(getattr(npp, name)(a), getattr(np, name)(a))


@pytest.mark.parametrize("dtype", ["uint8", "uint16", "int16"])
def test_squares_and_roots_of_integers(device, dtype):
    a = samples(dtype, 200)
    for scale in (0, 1, 8, -3):
        assert_same(npp.square(a, scale), exactly("multiply", a, a, scale, dtype))
        roots = [min(round(math.sqrt(max(each, 0)) / 2**scale), np.iinfo(dtype).max) for each in a.tolist()]
        assert_same(npp.sqrt(a, scale), np.array(roots, dtype))


def test_magnitudes_do_not_wrap(device):
    a = samples("int16")
    assert_same(npp.absolute(a), np.minimum(np.abs(a.astype("int64")), a.max()).astype("int16"))
    for dtype in ("uint8", "uint16", "float32"):
        a = samples("uint16").astype(dtype)
        assert_same(npp.absdiff(a[:, None], a), np.abs(a[:, None].astype("float64") - a).astype(dtype))
        assert_same(npp.absdiff(a, 9), np.abs(a.astype("float64") - 9).astype(dtype))


@pytest.mark.parametrize("dtype", ["uint8", "uint16", "uint32", "int16", "int32"])
def test_logic(device, dtype):
    a = samples(dtype)
    for name in ("bitwise_and", "bitwise_or", "bitwise_xor") if dtype != "int16" else ():
        assert_same(getattr(npp, name)(a[:, None], a), getattr(np, name)(a[:, None], a))
        assert_same(getattr(npp, name)(a, 0x5A), getattr(np, name)(a, 0x5A))
    if a.dtype.kind == "u":
        assert_same(npp.bitwise_not(a), ~a)
    for bits in (0, 3, 8 * a.itemsize - 1):
        assert_same(npp.left_shift(a, bits), a << bits)
        assert_same(npp.right_shift(a, bits), a >> bits)


@pytest.mark.parametrize("name", ["add", "absdiff"])
def test_any_shape_and_view(device, name):
    host = np.random.default_rng(2).integers(0, 256, (2, 3, 77, 61, 3), "uint8")
    a, b = bc.asarray(host)
    function = getattr(npp, name)
    twin = {"add": lambda x, y: np.minimum(x + y, 255), "absdiff": lambda x, y: abs(x - y)}[name]
    for key in (..., 1, np.s_[:, ::-1, 3:], np.s_[..., 1], np.s_[2, 5, 7, 1], np.s_[1, 3, 1:], np.s_[:0]):
        assert_same(function(a[key], b[key]), np.asarray(twin(*[each[key].astype(int) for each in host]), "uint8"))
    assert_same(function(a, (1, 20, 200)), twin(host[0].astype(int), np.array([1, 20, 200])).astype("uint8"))


def test_calls_are_ordered_with_pending_work(device):
    a = bc.full(5000, 7, "uint8")
    total = npp.add(a * 2, a)
    a += 100
    assert_same(npp.subtract(a, total) + 1, np.full(5000, 87, "uint8"))


def test_bad_arguments(device):
    a = bc.ones(4, "uint8")
    with pytest.raises(DTypeError, match="one dtype, not uint8 and int16"):
        npp.add(a, a.astype("int16"))
    with pytest.raises(DTypeError, match="float32, float64, not uint8"):
        npp.absolute(a)
    with pytest.raises(DTypeError, match="not complex64"):
        npp.add(a.astype("complex64"), 1)
    with pytest.raises(DTypeError, match="scale_factor"):
        npp.multiply(a, 0.5)
    for constant in (256, -1, 10**30, math.inf, (1, 2, 3, 400)):
        with pytest.raises(RangeError):
            npp.add(a, constant)
    with pytest.raises(ShapeError, match="broadcast"):
        npp.add(a, a[:3])
    with pytest.raises(ArgumentError, match="from -16 to 16"):
        npp.add(a, a, 17)
    with pytest.raises(ArgumentError, match="from -7 to 16 for divide of int16"):
        npp.divide(a.astype("int16"), 3, -8)
    with pytest.raises(ArgumentError, match="from -3 to 16 for sqrt of uint16"):
        npp.sqrt(a.astype("uint16"), -4)
    with pytest.raises(ArgumentError, match="only integers"):
        npp.add(a.astype("float32"), 1, 1)
    with pytest.raises(ArgumentError, match="from 0 to 7"):
        npp.left_shift(a, 8)
    with pytest.raises(ShapeError, match="at least one element"):
        npp.sum(bc.ones(0))
    with pytest.raises(ShapeError, match="under 2 GiB"):
        npp.sum(bc.broadcast_to(bc.ones(1), (1 << 28,)))
    with pytest.raises(ShapeError, match="one shape"):
        npp.dot(bc.ones(3), bc.ones(4))
    with pytest.raises(ArgumentError, match="ddof"):
        npp.std(bc.ones(1), 1)
    with pytest.raises(ArgumentError, match="1, 2 or inf"):
        npp.norm(bc.ones(3), 3)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("length", [1, 2, 1000, 100_003])
def test_statistics(device, dtype, length):
    host = np.random.default_rng(length).normal(1, 3, (2, length + 1)).astype(dtype)
    (a, b), (x, y) = bc.asarray(host)[:, 1:], host[:, 1:].astype("float64")
    pairs = [(npp.sum(a), x.sum()), (npp.mean(a), x.mean()), (npp.std(a), x.std()), (npp.dot(a, b), x @ y)]
    pairs += [(npp.std(a, ddof=1), x.std(ddof=1))] if length > 1 else []
    for result, expected in pairs + [(npp.norm(a, ord), np.linalg.norm(x, ord)) for ord in (1, 2, np.inf)]:
        assert (result.shape, result.dtype) == ((), dtype)
        assert_allclose(result.get(), expected, 64 * np.finfo(dtype).eps)


@pytest.mark.parametrize("dtype", ["int16", "int32", *FLOATS])
def test_extremes_are_the_first(device, dtype):
    for shape, low in (((1,), 3), ((70, 9), 3), ((300, 301), -60)):
        host = np.random.default_rng(3).integers(low, low + 50, shape).astype(dtype).T
        assert_same(npp.min(host), host.min())
        assert_same(npp.max(host), host.max())
        assert_same(npp.argmin(host), np.int32(host.argmin()))
        assert_same(npp.argmax(host), np.int32(host.argmax()))


@pytest.mark.parametrize("dtype", ["int16", "int32", *FLOATS])
def test_extremes_at_the_ends_of_the_range(device, dtype):
    limits = np.finfo(dtype) if dtype in FLOATS else np.iinfo(dtype)
    for end in (limits.min, limits.max):
        a = np.full(700, end, dtype)
        assert [f(a).item() for f in (npp.min, npp.max, npp.argmin, npp.argmax)] == [end, end, 0, 0]
    assert 0 <= int(npp.argmin(np.full(3, np.inf))) < 3


@pytest.mark.gpu
@pytest.mark.parametrize(("name", "dtype"), INTEGER_CASES)
def test_every_scale_on_many_pairs(name, dtype):
    """All pairs of bytes, and each 16-bit value with a thousand others."""
    limits, function = np.iinfo(dtype), getattr(npp, name)
    every = samples(dtype, 1 << 16) if dtype == "int32" else np.arange(limits.min, limits.max + 1).astype(dtype)
    a, b = (bc.asarray(each, device="cuda") for each in (every, every if dtype == "uint8" else samples(dtype, 1000)))

    def wrong(result, x, y, scale):
        exact = bc.rint(FOUR[name](x.astype("float64"), y) * 2.0**-scale)
        return int((result != bc.where(bc.isnan(exact), 0, exact).clip(limits.min, limits.max)).sum())

    counts = {}
    for scale in range(-7 if name == "divide" and dtype != "uint8" else -16, 17):
        counts[scale] = wrong(function(a, b[:, None], scale), a, b[:, None], scale)
        for constant in samples(dtype, 4).tolist():
            counts[scale, constant] = wrong(function(a, constant, scale), a, constant, scale)
    assert not {key: count for key, count in counts.items() if count}


@pytest.mark.gpu
def test_more_elements_than_32_bits_count():
    a = (bc.arange((1 << 31) + 12345, device="cuda") % 251).astype("uint8")
    assert bool((npp.add(a, 100) == bc.minimum(a, 155) + 100).all())
    assert bool((npp.absdiff(a, a // 2) == a - a // 2).all())
