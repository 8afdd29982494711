import collections

import numpy as np
import pytest

import baracuda as bc
from tests.compare import NUMPY_DTYPES, assert_same, cases, compare, noise, sample

pytestmark = pytest.mark.usefixtures("device")

EXACT = ["sum", "max", "min", "any", "all", "count_nonzero", "ptp", "argmax", "argmin"]
ROUNDED = ["prod", "mean", "var", "std"]


@pytest.mark.parametrize("name", EXACT + ROUNDED)
def test_axes(name):
    axes = [None, 0, -1] if name.startswith("arg") else [None, 0, -1, (2, 0), ()]

    def over_axes(xp, a):
        function = getattr(xp, name)
        return [function(a, axis, keepdims=keep) for axis in axes for keep in (False, True)], function(a.T, 1)

    compare(over_axes, sample((2, 3, 4)) + 0.5, ulps=4 * (name in ROUNDED))


@pytest.mark.parametrize("dtype", NUMPY_DTYPES, ids=str)
def test_dtypes(dtype):
    host = sample((3, 4), dtype)
    compare(lambda xp, a: (a.sum(1), a.max(1), a.argmin(1), a.any(1), a.cumsum(1)), host)
    compare(lambda xp, a: (a.prod(1), a.mean(1), a.std(1)), host, ulps=2)


@pytest.mark.parametrize("name", [*EXACT, *ROUNDED, "cumsum", "cumprod"])
@pytest.mark.parametrize("shape", [(), (0,), (0, 3), (3, 0)], ids=str)
def test_empty_and_zero_dimensional(name, shape):
    for axis in (None, 0, 1):
        compare(lambda xp, a, axis: getattr(xp, name)(a, axis), np.ones(shape), axis, raises=None)


@pytest.mark.parametrize(
    "function",
    cases(
        lambda xp, a, i: (xp.sum([1, 2]), xp.amax([[1.5, 2]], 1), xp.amin(3), xp.sum(i, np.int64(1))),
        lambda xp, a, i: (i.sum(dtype=np.int8), (a / 2).sum(0, int), i.prod(0, np.float32), i.cumsum(1, bool)),
        lambda xp, a, i: (a.sum(initial=5), i.sum(0, initial=2.5), a.prod(1, initial=-1), i.max(0, initial=1)),
        lambda xp, a, i: (a[:0].max(0, initial=3), a[:0].min(initial=np.inf), a.sum(initial=None)),
        lambda xp, a, i: (a.min(initial=i.min()), a[:0].sum(0, keepdims=True, initial=2)),
        lambda xp, a, i: (a.sum(1, where=i > 0), i.prod(where=a > 0), a.min(0, where=i > 0, initial=9)),
        lambda xp, a, i: (a.any(1, where=i > 9), a.all(where=a != 0), a.sum(where=[1, 0, 1, 0]), i.sum(where=False)),
        lambda xp, a, i: (a.mean(1, where=i > -3), a.var(where=i > 0, ddof=1), a.std(0, where=i > 9)),
        lambda xp, a, i: (i.sum(0, out=a[0]), a.max(0, out=i[0]), a.mean(0, out=a[1]), xp.ptp(i, 0, out=a[2])),
        lambda xp, a, i: (a.sum(out=xp.zeros(())), a.any(0, out=a[0]), a.argmax(0, out=xp.zeros(4, int))),
        lambda xp, a, i: (i.var(0, out=a[0]), i.std(1, out=a[:, :1], keepdims=True), a.cumsum(0, out=a)),
        lambda xp, a, i: (a.var(ddof=1), a.std(1, ddof=0.5), a.var(ddof=20), xp.var(a, 0, correction=1)),
        lambda xp, a, i: (a.var(1, mean=a.mean(1, keepdims=True)), i.mean(dtype=np.float32), i.mean(0, dtype=int)),
        lambda xp, a, i: (a.astype("f4").var(0, np.float64), i.std(dtype=np.float32), xp.mean([1, 2])),
        lambda xp, a, i: (a.cumsum(), a.T.cumsum(), a.T.cumsum(1), xp.cumprod(i, 0), xp.cumsum(a[0, ::-1])),
        lambda xp, a, i: (a.T.argmax(), a[::-1].argmin(), xp.count_nonzero(a / 8)),
    ),
)
def test_keywords(function):
    compare(function, sample((3, 4)), sample((3, 4), np.int8, 1), ulps=4)


@pytest.mark.parametrize(
    "function",
    cases(
        lambda xp, a: a.sum(2),
        lambda xp, a: a.sum((0, 0)),
        lambda xp, a: a.sum(1.0),
        lambda xp, a: a.sum([0, 1]),
        lambda xp, a: a.sum(True),
        lambda xp, a: a.sum(0, out=a),
        lambda xp, a: a.sum(0, out=[0]),
        lambda xp, a: a.sum(initial=[1, 2]),
        lambda xp, a: a[:0].sum(initial=None),
        lambda xp, a: a.sum(where=a),
        lambda xp, a: a[0].sum(where=a > 0),
        lambda xp, a: a.max(where=a > 0),
        lambda xp, a: a.argmax((0, 1)),
        lambda xp, a: a.argmax(0, out=a[0]),
        lambda xp, a: a.mean(-3),
        lambda xp, a: xp.var(a, ddof=1, correction=1),
        lambda xp, a: a.cumsum(2),
        lambda xp, a: xp.ptp(a > 0),
    ),
)
def test_errors(function):
    compare(function, sample((3, 4)), raises=True)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.complex64])
def test_a_mean_rounds_its_quotient_as_numpy_does(dtype):
    compare(lambda xp, a: (a.mean(1), a.mean()), sample((40, 7), dtype))


def test_a_mean_divides_by_a_count_that_float32_cannot_hold():
    def mean_of_one_element(xp):
        x = xp.zeros(2**24 + 1, np.float32)
        x[5] = 3
        return x.mean()

    compare(mean_of_one_element)


def test_var_records_the_same_work_for_its_mean_as_mean_does():
    x = bc.asarray(noise((5, 3), np.float32))
    tape = x._layout.engine.tape

    def sites(function):
        bc.synchronize()
        function(x, axis=0)
        return [entry[0] for entry in tape]

    of_mean = sites(bc.mean)
    assert len(of_mean) == 2
    assert sites(bc.var)[:2] == of_mean


def test_variance_survives_a_large_mean():
    compare(lambda xp, a: a.var(), noise(1000) + 1e8, atol=1e-12)


def test_bfloat16_accumulates_in_float32():
    x = bc.ones(1000, bc.bfloat16)
    for got, want in (x.sum(), 1000), (x.mean(), 1), (x.var(), 0), (x.cumsum()[-1], 1000):
        assert_same(got.get(), np.asarray(want, bc.bfloat16))


def test_too_few_elements_warn():
    with pytest.warns(RuntimeWarning, match="empty slice"):
        bc.mean(bc.ones(0))
    with pytest.warns(RuntimeWarning, match="Degrees of freedom"):
        bc.var(bc.ones(1), ddof=1)


def test_a_named_tuple_names_axes(device):
    compare(lambda xp, a: a.sum(collections.namedtuple("Axes", "y x")(0, 2)), sample((2, 3, 4)))


def test_minmax(device):
    host = noise((4, 5))
    a = bc.asarray(host)
    assert [float(each) for each in bc.minmax(a)] == [host.min(), host.max()]
    least, greatest = bc.minmax(a, 1, keepdims=True, initial=(9, -9), where=a > 0)
    assert_same(least.get(), host.min(1, keepdims=True, initial=9, where=host > 0))
    assert_same(greatest.get(), host.max(1, keepdims=True, initial=-9, where=host > 0))
    out = a[0], a[1]
    assert all(found is given for found, given in zip(bc.minmax(a, 0, out), out, strict=True))
    assert_same(a[:2].get(), np.stack([host.min(0), host.max(0)]))
    with pytest.raises(TypeError, match="tuple of two"):
        bc.minmax(a, 0, a[0])
    with pytest.raises(ValueError, match="two entries"):
        bc.minmax(a, initial=(1,))
