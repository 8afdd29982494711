"""NumPy's own functions on device arrays, and the copies to the host that a program does not spell out."""

import numpy as np
import pytest

import baracuda as bc
from baracuda._routines import dispatch
from baracuda.errors import ArgumentError, DTypeError, ExchangeError, ReadOnlyError
from tests.compare import assert_same, cases, compare, noise, sample
from tests.conftest import open_device

pytestmark = pytest.mark.usefixtures("first_warning", "device")


@pytest.fixture
def lacking(monkeypatch):
    """Give a function that takes names out of Baracuda."""
    monkeypatch.setattr(dispatch, "_functions", {})
    monkeypatch.setattr(dispatch, "_ufuncs", {})
    return lambda *names: [monkeypatch.delattr(bc, name) for name in names]


@pytest.mark.parametrize(
    "function",
    cases(
        lambda xp, a: (np.sqrt(a), np.add(a, 1, dtype=np.float32), np.divmod(a, 0.5), np.maximum(a, [1.5])),
        lambda xp, a: (np.float64(2) * a, np.int8(2) - a, np.float32(1.5) < a, np.ones(3) + a, np.eye(3) @ a),
        lambda xp, a: (np.add(a, a, out=a) is a, np.negative(a, a, where=a > 3) is a, np.modf(a, out=(a, None))),
        lambda xp, a: (np.add.reduce(a), np.maximum.accumulate(a, 1), np.add.reduceat(a, [0, 2], axis=1)),
        lambda xp, a: (np.multiply.outer(a[0], a[1]), np.add.at(a, [0, 0], 1), np.ones(3).clip(a, 1.5)),
        lambda xp, a: (np.concatenate([a, np.ones((1, 3))]), np.where(a > 1.5, a, 0), np.reshape(a, -1)),
        lambda xp, a: (np.sum(a, 0), np.sum(a, keepdims=np._NoValue), np.mean(a, axis=1, out=a[0]), np.sort(a)),
        lambda xp, a: (np.shape(a), np.ndim(a), np.result_type(a, 1), np.zeros_like(a), np.copyto(a, 2)),
        lambda xp, a: (np.linalg.norm(a, axis=0), np.fft.rfft(a)[:, 0], np.emath.sqrt(-a)),
        lambda xp, a: np.lib.stride_tricks.sliding_window_view(a, 2, axis=0),
        lambda xp, a: (np.ones(2, like=a), np.arange(3, like=a), np.asarray([1, 2], like=a), np.eye(2, like=a)),
        lambda xp, a: (np.exp(a[a > 1.5]), np.apply_along_axis(lambda row: row - row[0], 1, a)),
    ),
)
def test_numpys_functions_stay_on_the_device(function):
    with bc.config.set_host_copies("error"):
        compare(function, noise((3, 3)), ulps=4)


def test_scipys_ufuncs_stay_on_the_device():
    special = pytest.importorskip("scipy.special")
    with bc.config.set_host_copies("error"):
        compare(lambda xp, a: (special.erf(a), special.digamma(a + 2), special.xlogy(2, a, out=a)), noise(5), ulps=8)
        compare(lambda xp, a: special.xlogy.at(a, [4, 0, 4, 1], [2.0, 3, 4, 5]), noise(5), ulps=8)


def test_like_chooses_the_device():
    other = open_device("planned")
    assert np.zeros(2, like=bc.ones(1, device=other)).device == other


def test_a_numpy_scalar_costs_no_transfer():
    x = bc.ones(4)
    with bc.profile() as profile:
        _alive = np.float64(2) * x, np.int32(2) + x, np.float32(2) < x
    assert profile.transfers == 0


def test_an_ndarray_as_output_is_written():
    x, host = bc.asarray([1.0, 2, 3]), np.ones(3)
    alias = host
    host += x
    assert host is alias and host.tolist() == [2, 3, 4]
    with bc.profile() as profile:
        assert np.add(x, 1, out=host) is host
    assert (profile.transfers, profile.transferred_bytes) == (1, 24)
    assert bc.negative(x, out=host[::-1], where=x > 1).base is host and host.tolist() == [-3, -2, 4]
    whole = np.zeros(3, np.float32)
    assert bc.modf(x / 2, out=(host, whole))[1] is whole
    assert (host.tolist(), whole.tolist()) == ([0.5, 0, 0.5], [0, 1, 1])


@pytest.mark.parametrize(
    "write",
    cases(
        lambda host, a: np.add.reduce(a, out=host),
        lambda host, a: np.subtract.accumulate(a[0], out=host),
        lambda host, a: np.add.at(host, (a[0] > 0) * 1, a[1]),
        lambda host, a: np.matmul(a, a[0], out=host),
        lambda host, a: np.mean(a, 0, None, host),
        lambda host, a: np.concatenate([a[0, :1], a[1, 1:]], out=host),
        lambda host, a: np.copyto(host, a[0], where=a[1] > 0),
        lambda host, a: np.put(host, [2, 0], a[0, :2]),
        lambda host, a: a.sum(0, out=host),
    ),
)
def test_functions_write_to_an_ndarray(write):
    values, wanted, got = sample((3, 3)), np.ones(3), np.ones(3)
    assert (write(got, bc.asarray(values)) is got) == (write(wanted, values) is wanted)
    assert_same(got, wanted)


def test_a_host_output_is_checked():
    x = bc.ones(3)
    with pytest.raises(ReadOnlyError):
        np.add(x, 1, out=np.broadcast_to(0.0, 3))
    with pytest.raises(DTypeError):
        np.add(x, 1, out=np.zeros(3, int))
    with pytest.raises(bc.errors.ShapeError):
        np.add(x, 1, out=np.zeros(2))


def test_what_we_lack_runs_on_the_host_and_warns_once(lacking):
    lacking("cumsum", "square")
    x = bc.arange(4)
    with pytest.warns(UserWarning, match="runs on the host") as caught, bc.profile() as profile:
        results = np.cumsum(x), np.cumsum(x), np.square(x)
    assert [(type(each), each[-1]) for each in results] == [(np.ndarray, 6), (np.ndarray, 6), (np.ndarray, 9)]
    assert [each.filename for each in caught] == [__file__] * 2
    assert profile.transfers == 3


@pytest.mark.filterwarnings("ignore:.*runs on the host")
def test_what_we_lack_still_writes_to_the_device(lacking):
    lacking("cumsum", "square", "copyto", "add", "ones")
    compare(lambda xp, a: [np.cumsum(a, 0, None, a) is a, np.square(a, out=a) is a], sample(4))
    compare(lambda xp, a: [np.copyto(a[1:], 7), np.add.at(a, [0, 0], 1), np.ones(2, like=a)], sample(4))


@pytest.mark.filterwarnings("ignore:.*runs on the host")
def test_data_that_no_device_holds_is_left_to_numpy():
    x = bc.arange(2)
    assert np.where(x > 0, "yes", "no").tolist() == ["no", "yes"]
    assert np.zeros_like(x, dtype=object).dtype == object
    assert (np.array([0, 0], "M8[D]") + x).tolist() == np.array([0, 1], "M8[D]").tolist()
    assert np.add(x, np.ma.array([1, 2], mask=[True, False])).tolist() == [None, 3]
    with pytest.raises(DTypeError):
        np.add(x, "text")
    with pytest.raises(DTypeError):
        np.invert(x / 2)


def test_another_librarys_array_gets_its_turn():
    class Other:
        def __array_ufunc__(self, *args, **kwargs):
            return "ufunc"

        def __array_function__(self, *args):
            return "function"

    assert (np.add(bc.ones(2), Other()), np.concatenate([bc.ones(2), Other()])) == ("ufunc", "function")


def test_converting_is_counted():
    x = bc.ones(4)
    with bc.profile() as profile:
        assert np.asarray(x).tolist() == [1] * 4
    assert (profile.transfers, profile.transferred_bytes) == (1, 32)


def test_implicit_copies_can_be_errors(lacking):
    lacking("cumsum")
    x, host = bc.ones(2), np.zeros(2)
    with bc.config.set_host_copies("error"):
        for copy in np.asarray, np.cumsum, host.__iadd__, lambda x: host.__setitem__(..., x):
            with pytest.raises(ExchangeError, match=r"\.get\(\)"):
                copy(x)
        assert x.get().tolist() == bc.asnumpy(x).tolist() == x.tolist() == [1, 1]
        assert (str(x), float(x[0]), bool(x.any())) == ("[1. 1.]", 1, True)
    assert np.asarray(x).tolist() == [1, 1] and not host.any()


def test_downloading_a_list_is_explicit(device):
    x = bc.arange(2, dtype="f4")
    with bc.config.set_host_copies("error"):
        rows, mixed = bc.asnumpy([x, x + 2]), bc.asnumpy([(x[1], 7), np.ones(2, "i1")])
        with pytest.raises(ArgumentError, match="inhomogeneous"):
            bc.asnumpy([x, x[:1]])
    assert (rows.dtype, rows.tolist()) == ("f4", [[0, 1], [2, 3]])
    assert (mixed.dtype, mixed.tolist()) == ("f8", [[1, 7], [1, 1]])


def test_the_setting_comes_from_the_environment_unless_python_sets_it(monkeypatch):
    monkeypatch.setenv("BARACUDA_HOST_COPIES", "warn")
    with pytest.warns(UserWarning, match="copies data to the host"):
        np.asarray(bc.ones(2))
    with bc.config.set_host_copies("allow"):
        assert bc.config.host_copies() == "allow"
    assert bc.config.host_copies() == "warn"
    with pytest.raises(ArgumentError, match="never"):
        bc.config.set_host_copies("never")
