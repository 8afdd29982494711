import copy
import ctypes
import functools
import sys
import threading

import numpy as np
import pytest
from scipy import stats

import baracuda as bc
from baracuda.bindings import curand
from baracuda.errors import (
    ArgumentError,
    ArgumentTypeError,
    ClosedError,
    DTypeError,
    OutOfMemoryError,
    UnavailableError,
)
from baracuda.rand.curand import Generator, Sobol, _generator

ALGORITHMS = ["xorwow", "mrg32k3a", "mtgp32", "mt19937", "philox4_32_10"]
QUICK = ["xorwow", "mtgp32", "philox4_32_10"]  # on the host, seeding the other two takes seconds
UNLIKELY = 1e-4


@pytest.fixture(autouse=True)
def library():
    try:
        return curand.library()
    except UnavailableError:
        pytest.skip("cuRAND is not installed")


def draws(generator):
    return [
        generator.random_raw(5),
        generator.uniform(size=(3, 3), dtype="f4"),
        generator.normal(1, 2, 7),
        generator.poisson(3.5, 5),
        generator.lognormal(size=20001, dtype="f4"),
        generator.uniform(size=3),
        generator.normal(dtype="f4"),
        generator.random_raw(40000),
    ]


def assert_all_equal(got, want):
    for mine, other in zip(got, want, strict=True):
        np.testing.assert_array_equal(mine.get(), other.get(), strict=True)


def poisson_fit(counts, lam):
    edges = np.unique(stats.poisson.ppf(np.linspace(0.002, 0.998, 40), lam))
    expected = np.diff([0, *stats.poisson.cdf(edges, lam), 1]) * counts.size
    return stats.chisquare(np.bincount(np.searchsorted(edges, counts), minlength=len(expected)), expected).pvalue


def assert_kinds_are_independent(generator, rounds=400):
    uniform, normal = (
        functools.partial(generator.uniform, size=2),
        functools.partial(generator.normal, size=6, dtype="f4"),
    )
    for first, second in (uniform, normal), (lambda: generator.poisson(3, 3), lambda: generator.poisson(2000, 2)):
        drawn = [each() for _ in range(rounds) for each in (first, second)]
        table = np.concatenate([each.get() for each in drawn]).reshape(rounds // 2, -1)
        width = table.shape[1]
        correlations = np.corrcoef(np.hstack([table, abs(table - table.mean(0))]).T)
        assert abs(correlations[~np.tile(np.eye(width, dtype=bool), (2, 2))]).max() < 5 / np.sqrt(len(table))


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_distributions_fit(device, algorithm):
    try:
        generator, n = Generator(algorithm, 1), 50001
    except UnavailableError as error:
        assert (device, algorithm) == ("cpu", "mt19937")
        pytest.skip(str(error))
    words = generator.random_raw(n).get()
    if algorithm == "mt19937":
        assert words[0] == np.random.RandomState(1).randint(2**32, dtype=np.uint32)
    assert words.dtype == np.uint32
    assert stats.chisquare(np.bincount(words >> 26)).pvalue > UNLIKELY
    for dtype in np.float32, np.float64:
        for sample, law in (
            (generator.uniform(size=n, dtype=dtype), stats.uniform()),
            (generator.uniform(-2, 3, n, dtype), stats.uniform(-2, 5)),
            (generator.normal(-1, 3, n, dtype), stats.norm(-1, 3)),
            (generator.lognormal(0.5, 0.25, n, dtype), stats.lognorm(0.25, scale=np.exp(0.5))),
        ):
            assert (sample.dtype, sample.shape, sample.device) == (dtype, (n,), device)
            assert stats.kstest(sample.get(), law.cdf).pvalue > UNLIKELY
    for lam in 0.3, 12, 1500, 400_000:
        counts = generator.poisson(lam, n).get()
        assert counts.dtype == np.int64
        assert poisson_fit(counts, lam) > UNLIKELY

    assert_kinds_are_independent(generator)


@pytest.mark.parametrize("algorithm", QUICK)
def test_the_numbers_are_those_of_the_host_api(device, algorithm, library):
    handle, want = ctypes.c_void_p(), np.empty(10000, np.uint32)
    assert not library.curandCreateGeneratorHost(ctypes.byref(handle), curand.RngType[f"PSEUDO_{algorithm.upper()}"])
    assert not library.curandSetPseudoRandomGeneratorSeed(handle, 2**63 + 5)
    assert not library.curandGenerate(handle, want.ctypes.data, want.size)
    assert not library.curandDestroyGenerator(handle)
    generator = Generator(algorithm, 2**63 + 5)
    np.testing.assert_array_equal(np.concatenate([generator.random_raw(n).get() for n in (1, 0, 4998, 5001)]), want)


@pytest.mark.gpu
@pytest.mark.parametrize("algorithm", [*QUICK, "mrg32k3a"])
def test_devices_agree(algorithm):
    on_gpu, on_cpu = (draws(Generator(algorithm, 3, device=name)) for name in ("cuda", "cpu"))
    for mine, other in zip(on_gpu, on_cpu, strict=True):
        if mine.dtype.kind == "f":
            # On the host, cuRAND's MTGP32 works in single precision even for float64.
            single = mine.itemsize == 4 or algorithm == "mtgp32"
            np.testing.assert_allclose(mine.get(), other.get(), rtol=2e-5 if single else 1e-12)
        else:
            np.testing.assert_array_equal(mine.get(), other.get())


@pytest.mark.parametrize("algorithm", ["xorwow", "mrg32k3a", "philox4_32_10"])
def test_an_offset_skips(device, algorithm):
    whole, later = (Generator(algorithm, 9, offset=offset, ordering="legacy") for offset in (0, 4099))
    assert_all_equal([later.random_raw(100)], [whole.random_raw(4199)[4099:]])


def test_settings(device):
    generator = Generator("XORWOW", ordering="seeded")
    assert (generator.algorithm, generator.ordering, generator.offset, generator.device) == (
        "xorwow",
        "seeded",
        0,
        device,
    )
    assert generator.seed != Generator().seed
    first = generator.random_raw(8)
    assert_all_equal([eval(repr(generator)).random_raw(8)], [first])
    assert (Generator("xorwow", generator.seed).random_raw(8) != first).any()


@pytest.mark.gpu
def test_the_dynamic_ordering_is_for_a_gpu():
    sample = Generator("philox4_32_10", 1, ordering="dynamic", device="cuda").uniform(size=50000).get()
    assert stats.kstest(sample, "uniform").pvalue > UNLIKELY
    with pytest.raises(ArgumentError, match="no ordering 'dynamic' on cpu"):
        Generator("philox4_32_10", ordering="dynamic", device="cpu")


def test_sizes(device):
    generator = Generator(seed=0)
    for method in generator.uniform, generator.normal, generator.lognormal, generator.poisson, generator.random_raw:
        for size, shape in (None, ()), (0, (0,)), (1, (1,)), ((3, 0), (3, 0)), ([3, 5], (3, 5)):
            assert method(size=size).get().shape == shape
        hash(method())
    assert generator.poisson(0, 3).tolist() == [0, 0, 0]
    assert generator.normal(np.float32(2), bc.asarray(0), 3).tolist() == [2, 2, 2]
    assert_all_equal([Generator(seed=1).normal(size=7)], [Generator(seed=1).normal(size=8)[:7]])


@pytest.mark.parametrize("algorithm", QUICK)
def test_a_draw_in_pieces_is_the_same(device, algorithm, monkeypatch):
    want = draws(Generator(algorithm, 2))
    monkeypatch.setattr(_generator, "_PIECE", 1 << 13)
    assert_all_equal(draws(Generator(algorithm, 2)), want)


def test_deferral_changes_no_value(device):
    eager, lazy = Generator(seed=4), Generator(seed=4)
    want = [[each.get() for each in draws(eager)] for _ in range(3)]
    got = [draws(lazy)[1::2] for _ in range(3)]  # half are dropped unread
    for row, expected in zip(got[::-1], want[::-1], strict=True):
        for mine, other in zip(row[::-1], expected[::-2], strict=True):
            np.testing.assert_array_equal((mine + 0).get(), other)
    totals = [float((lazy.uniform(size=100) * 2).sum()) for _ in range(8)]
    assert len(set(totals)) == 8


def test_a_draw_does_not_flush(device):
    generator = Generator(seed=0)
    bc.synchronize()
    with bc.profile() as profile:
        pending = bc.arange(10) + 1
        generator.normal(size=10)
        assert (profile.launches, profile.transfers) == (0, 0)
    assert int(pending.sum()) == 55


def test_threads_share_out_one_sequence(device):
    generator, parts = Generator(seed=5), []

    def work():
        parts.extend([generator.random_raw(1000).get() for _ in range(10)])

    threads = [threading.Thread(target=work) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert sorted(each.tolist() for each in parts) == sorted(Generator(seed=5).random_raw((40, 1000)).tolist())


@pytest.mark.gpu
@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_streams_change_no_value(algorithm):
    def steps(generator):
        long = functools.partial(generator.normal, size=1 << 25)
        return [
            long,
            generator.random_raw,
            long,
            functools.partial(generator.poisson, 700, 999),
            long,
            generator.normal,
        ]

    want = [step() for step in steps(Generator(algorithm, 6, device="cuda"))]
    streams, got = [bc.cuda.Stream() for _ in range(2)], []
    with streams[1]:
        generator = Generator(algorithm, 6, device="cuda")
    for number, step in enumerate(steps(generator)):
        with streams[number % 2]:
            got.append(step())
    for stream in streams:
        stream.close()
    assert all(bool((mine == other).all()) for mine, other in zip(got, want, strict=True))
    assert 0 < float(generator.uniform()) <= 1


def test_closing(device):
    with Generator(seed=7) as generator:
        drawn = generator.uniform(size=5)
    assert_all_equal([drawn], [Generator(seed=7).uniform(size=5)])
    for call in generator.normal, functools.partial(generator.poisson, 0):
        with pytest.raises(ClosedError):
            call()


def test_a_refused_draw_loses_nothing(device):
    generator = Generator(seed=8)
    for error, call in (
        (ArgumentError, lambda: generator.normal(0, -1)),
        (ArgumentError, lambda: generator.normal(np.nan)),
        (ArgumentError, lambda: generator.normal(1e39, dtype="f4")),
        (ArgumentError, lambda: generator.normal(10**400)),
        (ArgumentError, lambda: generator.uniform(1, 0)),
        (ArgumentError, lambda: generator.uniform(-1e308, 1e308)),
        (ArgumentError, lambda: generator.poisson(-1)),
        (ArgumentError, lambda: generator.poisson(400_001)),
        (ArgumentError, lambda: generator.random_raw(-1)),
        (ArgumentTypeError, lambda: generator.random_raw(1.5)),
        (ArgumentTypeError, lambda: generator.lognormal([0, 1])),
        (ArgumentTypeError, lambda: generator.normal(1j)),
        (ArgumentTypeError, lambda: copy.copy(generator)),
        (DTypeError, lambda: generator.uniform(dtype="f2")),
        (OutOfMemoryError, lambda: generator.uniform(size=1 << 50)),
        (ArgumentError, lambda: Generator("sobol32")),
        (ArgumentError, lambda: Generator(5)),
        (ArgumentError, lambda: Generator(seed=-1)),
        (ArgumentError, lambda: Generator(seed=2**64)),
        (ArgumentError, lambda: Generator(ordering="random")),
        (ArgumentError, lambda: Generator("mtgp32", offset=1)),
        (ArgumentError, lambda: Generator("mt19937", offset=1)),
        (ArgumentError, lambda: Generator("mtgp32", ordering="seeded")),
    ):
        with pytest.raises(error):
            call()
    assert_all_equal(draws(generator), draws(Generator(seed=8)))


def test_without_the_library(monkeypatch):
    monkeypatch.setattr(curand, "library", curand.library.__wrapped__)
    monkeypatch.setitem(sys.modules, "cuda.pathfinder", None)
    with pytest.raises(UnavailableError, match=r"pip install.*baracuda\.random"):
        Generator(device="cpu")
    assert Sobol(2, scramble=False, device="cpu").random(3).tolist() == [[0, 0], [0.5, 0.5], [0.75, 0.25]]
    monkeypatch.setitem(sys.modules, "scipy.stats.qmc", None)
    with pytest.raises(UnavailableError, match="pip install scipy"):
        Sobol(2, device="cpu")
