"""``dask.array`` and xarray over our chunks give NumPy's answers, and copy nothing to the host on the way."""

import functools
import pickle

import numpy as np
import pytest

import baracuda as bc
from baracuda import config
from tests.compare import shared_with_numpy

dask = pytest.importorskip("dask")
da = pytest.importorskip("dask.array")
tokenize = dask.base.tokenize

HOST = np.random.default_rng(0).normal(size=(12, 8)).round(1)
GAPS = np.where(HOST > 1, np.nan, HOST)
SQUARE = HOST.T @ HOST + 8 * np.eye(8)


@pytest.fixture(autouse=True)
def on_the_device(device):
    with config.set_host_copies("error"), dask.config.set(scheduler="sync"):
        yield


def ours(host, chunks=(6, 4)):
    return da.from_array(bc.asarray(host), chunks=chunks)


def check(lazy, expected):
    assert isinstance(lazy, da.Array)
    result = lazy.compute()
    assert isinstance(result, bc.DeviceArray) and isinstance(lazy._meta, bc.DeviceArray)
    np.testing.assert_allclose(result.get(), expected, rtol=1e-9, atol=1e-12, strict=True)


def assigned(x, key, value):
    x = x.copy()
    x[key] = value
    return x


# Each runs on NumPy's arrays too: ``x`` is HOST, and ``g`` is GAPS.
ALIKE = {
    "moments": lambda x, g: x.mean(0) + x.var() + x.std(0, ddof=1) + x.sum() + x.max(0),
    "nan": lambda x, g: np.nanmean(g, 1) + np.nanstd(g) + np.nanmin(g, 1) + np.nanvar(g, 1),
    "arg": lambda x, g: x.argmax(0) + x.argmin() + np.nanargmax(g, 0),
    "cumulative": lambda x, g: x.cumsum(0) + np.nancumsum(g, 1) + x.cumprod(1),
    "quantiles": lambda x, g: np.nanquantile(g, [0.2, 0.5], axis=1) + np.median(x, axis=1),
    "products": lambda x, g: x.T @ x + np.tensordot(x, x, (0, 0)) + np.einsum("ij,ik->jk", x, x),
    "slices": lambda x, g: x[::-2, [7, 0, -3]] + x[3, 1],
    "mask": lambda x, g: x[x[:, 0] > 0].sum(0) + x[x > 0].sum(),
    "assign": lambda x, g: assigned(assigned(x, x > 0, 2), np.s_[2:9, ::3], x[:7, :3]),
    "assign to a scalar": lambda x, g: assigned(x.sum() if isinstance(x, da.Array) else np.array(0.0), ..., 3),
    "positions": lambda x, g: np.argwhere(x > 0),
    "join": lambda x, g: np.concatenate([x, np.stack([x[0], x[1]]), x[:0]]),
    "pad": lambda x, g: np.pad(x, 2, "reflect") + np.pad(x, 2),
    "histogram": lambda x, g: np.histogram(x, 5, (-2, 2), weights=x)[0],
    "histogram2d": lambda x, g: np.histogram2d(x[:, 0], x[:, 1], 3, ((-2, 2), (-2, 2)))[0],
    "beside NumPy": lambda x, g: HOST - x + (x * HOST[0]) + np.where(HOST > 0, x, HOST),
}


@pytest.mark.parametrize("name", ALIKE)
def test_as_numpy(name):
    check(ALIKE[name](ours(HOST), ours(GAPS)), ALIKE[name](HOST, GAPS))


@pytest.mark.parametrize("operation", [np.subtract, lambda a, b: a - b, lambda a, b: a > b, lambda a, b: a @ b])
def test_mixing_stays_lazy_in_either_order(operation):
    here, other = bc.asarray(SQUARE), HOST[:8]
    for lazy in (ours(other, 4), da.from_array(other, chunks=4)):
        check(operation(here, lazy), operation(SQUARE, other))
        check(operation(lazy, here), operation(other, SQUARE))


def test_keys_on_the_device():
    x, rows = ours(HOST), np.array([-1, 3, -12, 7])
    key = bc.asarray(rows)
    check(x[key], HOST[rows])
    check(x[key[0], bc.asarray(HOST[0] > 0)], HOST[-1, HOST[0] > 0])
    check(da.from_array(HOST, chunks=6)[ours(rows, 2)], HOST[rows])
    check(x.vindex[key, key % 8], HOST[rows, rows % 8])
    check(assigned(x, key, bc.arange(8.0)), assigned(HOST, rows, np.arange(8.0)))


def test_assigning_by_a_lazy_key():
    check(assigned(ours(HOST), (ours(np.array([1, 9, 4]), 2), 2), [5, 6, 7]), assigned(HOST, ([1, 9, 4], 2), [5, 6, 7]))
    with pytest.raises(TypeError, match="no mask"):
        assigned(ours(HOST), 0, np.ma.masked)


def test_blocks_and_overlaps():
    x = ours(HOST)
    stencil = x.map_overlap(lambda b: np.roll(b, 1, 0) - np.roll(b, -1, 1), depth=1, boundary="periodic")
    check(stencil, np.roll(HOST, 1, 0) - np.roll(HOST, -1, 1))
    check(da.fft.rfft(x.rechunk((5, -1))), np.fft.rfft(HOST))
    check(x.map_blocks(bc.sin), np.sin(HOST))
    check(x.map_blocks(lambda a, b: a + b, dask.delayed(2), dtype=float), HOST + 2)
    flat = da.from_array(HOST.ravel(), chunks=48)
    check(da.percentile(ours(HOST.ravel(), 48), [10, 50]), da.percentile(flat, [10, 50]).compute())


def test_isnull():
    pytest.importorskip("pandas")
    check(da.isnull(ours(GAPS)), np.isnan(GAPS))


def test_unique():
    for host, lazy in ((GAPS, ours(GAPS)), (HOST[HOST > 0], ours(HOST)[ours(HOST) > 0])):
        check(da.unique(lazy), np.unique(host))
        for found, expected in zip(da.unique(lazy, True, True, True), np.unique(host, True, True, True), strict=True):
            check(found, expected)


def test_linear_algebra():
    pytest.importorskip("scipy")
    tall, square = ours(HOST[:, :3], (4, 3)), ours(SQUARE, 4)
    u, s, v = da.linalg.svd(tall)
    check(s, np.linalg.svd(HOST[:, :3]).S)
    check(u * s @ v, HOST[:, :3])
    check(da.matmul(*da.linalg.qr(tall)), HOST[:, :3])
    check(da.linalg.lstsq(tall, ours(HOST[:, 5], 4))[0], np.linalg.lstsq(HOST[:, :3], HOST[:, 5])[0])
    check(da.linalg.cholesky(square, lower=True), np.linalg.cholesky(SQUARE))
    check(da.linalg.inv(square), np.linalg.inv(SQUARE))
    check(functools.reduce(da.matmul, da.linalg.lu(square)), SQUARE)


def test_conversions():
    there = da.from_array(HOST, chunks=5).to_backend("baracuda")
    check(there, HOST)
    assert there.to_backend("baracuda") is there
    back = there.to_backend("numpy")
    assert type(back._meta) is type(back.compute()) is np.ndarray
    np.testing.assert_array_equal(bc.asnumpy(there), HOST)
    np.testing.assert_array_equal((bc.asarray(there) + bc.max(there)).get(), HOST + HOST.max())
    with pytest.raises(TypeError, match="no mask"):
        da.ma.masked_less(da.from_array(HOST), 0).to_backend("baracuda")


def test_inputs_and_results_are_independent():
    source = bc.asarray(HOST)
    x = da.from_array(source, chunks=-1)
    source[...] = 0
    x.compute()[...] = 0
    check(x, HOST)


def test_storing_to_equal_targets():
    x, targets = ours(HOST), [bc.zeros(HOST.shape) for _ in range(3)]
    da.store([x, x], targets[:2], scheduler="threads")
    check(x.store(targets[2], return_stored=True), HOST)
    np.testing.assert_array_equal(bc.asnumpy(targets), [HOST] * 3)


def test_the_back_end_creates():
    theirs = da.arange(2, 20, 3, chunks=4)
    with dask.config.set({"array.backend": "baracuda"}):
        made = [da.ones((3, 4), chunks=2), da.zeros(5, dtype="i2"), da.full((), 2.5), da.arange(2, 20, 3, chunks=4)]
        blank, dates = da.empty((0, 3), dtype="f4"), da.zeros(2, dtype="M8[s]")
    for each, expected in zip(made, [np.ones((3, 4)), np.zeros(5, "i2"), 2.5, np.arange(2, 20, 3)], strict=True):
        check(each, expected)
    check(blank, np.empty((0, 3), "f4"))
    assert type(dates.compute()) is np.ndarray
    assert list(map(type, dask.compute(made[-1], theirs))) == [bc.DeviceArray, np.ndarray]


@pytest.mark.parametrize("make", [da.random.default_rng, da.random.RandomState])
def test_the_back_end_draws(make):
    def draw():
        with dask.config.set({"array.backend": "baracuda"}):
            rng = make(1)
            return (
                rng.normal(np.array([0, 10]), 2, size=(2000, 2), chunks=(500, 2)),
                rng.choice(3, size=90, p=[0.5, 0, 0.5], chunks=30),
                rng.permutation(9),
            )

    normal, chosen, shuffled = (each.get() for each in dask.compute(*draw()))
    np.testing.assert_allclose([normal.mean(0), normal.std(0)], [[0, 10], [2, 2]], atol=0.2)
    assert len(np.unique(normal)) == normal.size
    assert set(chosen) == {0, 2} and sorted(shuffled) == list(range(9))
    check(draw()[0], normal)
    for each in [draw()[1]] * 2:
        check(each, chosen)
    assert draw()[0].name != make(1).normal(np.array([0, 10]), 2, size=(2000, 2), chunks=(500, 2)).name


def test_chunks_follow_an_argument_on_the_device():
    check(da.full(3, bc.asarray(HOST)[0, 1]), np.full(3, HOST[0, 1]))
    check(da.diagonal(ours(HOST), 20), np.empty(0))
    both = dask.compute(da.arange(3, like=bc.empty(0)), da.arange(3))
    assert list(map(type, both)) == [bc.DeviceArray, np.ndarray]


def test_parameters_on_the_device():
    rng = da.random.default_rng(bc.random.default_rng(0))
    check(rng.normal(bc.arange(6.0), 0, chunks=3), np.arange(6.0))


def test_a_generator_of_ours_needs_no_configuration():
    for source in (bc.random.default_rng(0), bc.random.PCG64(0)):
        assert type(da.random.default_rng(source).random(4, chunks=2).compute()) is bc.DeviceArray


def test_tokens_follow_the_elements():
    x = bc.arange(600).reshape(2, 300)
    first = tokenize(x)
    with bc.profile() as p:
        assert tokenize(x) == first
    assert p.launches == p.transfers == 0
    assert tokenize(pickle.loads(pickle.dumps(x))) == tokenize(x.copy()) == first
    others = [x[::-1], x.reshape(3, 200), x.view("u8"), x + 1, x[0], x[1], x[0, :2], x[0, 1:3], x[:0], x > 0, x > 1]
    others.append(x.copy("F"))
    assert len({first, *map(tokenize, others)}) == len(others) + 1
    x[1, 7:8] += 1
    assert tokenize(x) != first
    assert tokenize(x[x > 1]) == tokenize(x.ravel()[2:])


def test_tokens_see_a_write_by_another_library():
    x = bc.zeros(300, device="cpu")
    shared = shared_with_numpy(x)
    first = tokenize(x)
    shared[5] = -0.0
    assert tokenize(x) != first


def test_a_token_downloads_only_its_hash(monkeypatch):
    x, sizes = bc.ones(1000, np.complex128), []
    engine = x._layout.engine
    download = engine.download
    monkeypatch.setattr(engine, "download", lambda host, *where: sizes.append(host.nbytes) or download(host, *where))
    da.from_array(x)
    assert sizes == [16]


LABELLED = {
    "group by": lambda x: x.groupby("time.month").mean(),
    "anomaly": lambda x: x.groupby("time.month") - x.groupby("time.month").max(),
    "rolling": lambda x: x.rolling(time=3, min_periods=1).mean(),
    "resample": lambda x: x.resample(time="MS").sum(),
    "weighted": lambda x: x.fillna(0).weighted(x.time.dt.day).mean("time") + x.shift(time=1).std(),
}


@pytest.mark.parametrize("name", LABELLED)
def test_xarray(name):
    xr = pytest.importorskip("xarray")
    times = np.datetime64("2020-01-01", "ns") + np.arange(12) * np.timedelta64(7, "D")
    lazy, eager = (xr.DataArray(each, dims=("time", "x"), coords={"time": times}) for each in (ours(GAPS), GAPS))
    check(LABELLED[name](lazy).data, LABELLED[name](eager).data)
