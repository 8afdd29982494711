import numpy as np
import pytest

import baracuda as bc
from baracuda._backends.cuda.backend import CudaBackend
from baracuda._driver import nvrtc
from baracuda._ops.reductions import ASSOCIATIVE
from tests.compare import NUMPY_DTYPES, assert_same, cases, compare, noise, sample
from tests.driver.support import needs_nvrtc
from tests.schedules.support import fresh_device
from tests.schedules.test_nvrtc import Recorder

BINARY = [
    name
    for name, each in vars(np).items()
    if isinstance(each, np.ufunc) and each.__name__ == name and (each.nin, each.nout, each.signature) == (2, 1, None)
]
REPEATED = [2, 0, 2, -1, 2, 0]


def integers(low, high, shape, seed=0):
    return np.random.default_rng(seed).integers(low, high, shape)


def _sweep(name, dtypes):
    methods = (
        lambda ufunc, a, b: ufunc.reduce(a, 1),
        lambda ufunc, a, b: ufunc.reduce(a, where=b > 0, initial=1),
        lambda ufunc, a, b: ufunc.accumulate(a),
        lambda ufunc, a, b: ufunc.reduceat(a, [0, 2, 1]),
        lambda ufunc, a, b: ufunc.at(a, (REPEATED, 1), b.ravel()[:6]),
    )
    for dtype in dtypes:
        inputs = sample((4, 3), dtype), sample((4, 3), dtype, 1)
        for method in methods:
            compare(lambda xp, a, b, m=method: m(getattr(xp, name), a, b), *inputs, ulps=4, raises=None)


@pytest.mark.parametrize("device", ["cpu"], indirect=True)
@pytest.mark.parametrize("name", BINARY)
def test_every_ufunc_and_dtype(device, name):
    _sweep(name, NUMPY_DTYPES)


@pytest.mark.parametrize("planned_device", ["planned"], indirect=True)
@pytest.mark.parametrize("name", [*ASSOCIATIVE, "subtract", "power"])
def test_as_a_gpu_plans_them(planned_device, name):
    _sweep(name, [bool, np.int8, np.uint32, np.float16, np.float64, np.complex64])


CALLS = cases(
    lambda xp, a, i: (xp.add.reduce(i, None), xp.add.reduce([1, 2]), xp.add.reduce(3), xp.add.reduce(a * -0.0, ())),
    lambda xp, a, i: (xp.fmax.reduce(a, (0, 1), keepdims=True), xp.logical_xor.reduce(a), xp.gcd.reduce(i, ())),
    lambda xp, a, i: (xp.bitwise_and.reduce(i[:0].astype("u1")), xp.logaddexp.reduce(a[:0]), xp.lcm.reduce(i[:1])),
    lambda xp, a, i: (xp.hypot.reduce(a[:1], initial=None), xp.gcd.reduce(i, 1, where=i > 3, initial=-6)),
    lambda xp, a, i: (xp.subtract.reduce(a.T, 1), xp.divide.reduce(i, initial=8), xp.subtract.reduce(a, (), initial=5)),
    lambda xp, a, i: (xp.subtract.reduce(i, 1, keepdims=True), xp.subtract.reduce(a[:0], initial=a[0, 0])),
    lambda xp, a, i: (xp.subtract.reduce(a[0]), xp.subtract.reduce(a, dtype=int), xp.subtract.reduce(i, out=a[0])),
    lambda xp, a, i: (xp.power.reduce(i, where=i >= 0, initial=2), xp.ldexp.reduce(i, dtype=float)),
    lambda xp, a, i: (xp.maximum.accumulate(a.T, 1), xp.gcd.accumulate(i), xp.subtract.accumulate(a[::-1].T)),
    lambda xp, a, i: (xp.add.accumulate(i[0], None), xp.divide.accumulate(a[:0]), xp.add.accumulate(i, 0, None, a)),
    lambda xp, a, i: (xp.add.reduceat(i, xp.asarray([0, 3, 1]), 1), xp.add.reduceat(a, []), xp.add.reduceat(a.T, [1])),
    lambda xp, a, i: (xp.power.reduceat(xp.asarray([-2, 3, -1, 2]), [0, 2]), xp.add.reduceat(a, [0, 1], out=i[:2])),
    lambda xp, a, i: (xp.subtract.outer(a, i[0]), xp.add.outer(i, 1), xp.add.outer(1, 2), xp.divmod.outer(i[0], [3])),
    lambda xp, a, i: xp.add.outer(a[:, 0], i[0], out=a, where=i > 0),
    lambda xp, a, i: (xp.add.at(a, REPEATED, i[0]), xp.add.at(i, (slice(None), REPEATED), 100), xp.add.at(a, [], 1)),
    lambda xp, a, i: (xp.subtract.at(a, (xp.asarray([[0], [0]]), [1, 1, 3]), 0.5), xp.multiply.at(i, REPEATED, 1.5)),
    lambda xp, a, i: (xp.add.at(a, a > 0, 1), xp.add.at(i, (1, 2), 1), xp.maximum.at(a, ..., i), xp.add.at(a, 0, a[1])),
    lambda xp, a, i: (xp.negative.at(a, REPEATED), xp.square.at(i, ([0, 0], slice(1, 3))), xp.negative.at(a, 1)),
    lambda xp, a, i: (
        xp.maximum.at(i, [0, 0], 3),
        xp.minimum.at(i, [1, 1], [[-1], [-200]]),
        xp.add.at(a, [1, 1], a[:2]),
    ),
    lambda xp, a, i: (xp.logical_or.at(a, [0, 0], 1.5), xp.less.at(i, [0, 0], 0.5), xp.ldexp.at(a, [1, 1], 2)),
    lambda xp, a, i: (xp.cumulative_sum(i[0]), xp.cumulative_prod(i, axis=1, dtype=float), xp.cumulative_sum(1.0)),
    lambda xp, a, i: [f(a.T, axis=0, include_initial=True) for f in (xp.cumulative_sum, xp.cumulative_prod)],
    lambda xp, a, i: [xp.cumulative_sum(x, include_initial=True, out=a[0, : x.size + 1]) for x in (i[1, 1:], i[0, :0])],
    lambda xp, a, i: (xp.add(i, i, signature="ff->f"), xp.less(i, 1.5, signature=("f", "f", None))),
    lambda xp, a, i: (xp.add(a, 1, signature=(None, None, "i"), casting="unsafe"), xp.modf(i, signature="d->dd")),
)


@pytest.mark.parametrize("function", CALLS)
def test_keywords(device, function):
    compare(function, sample((3, 4)), sample((3, 4), np.int8, 1))


@pytest.mark.parametrize("function", CALLS)
def test_keywords_as_planned(planned_device, function):
    compare(function, sample((3, 4)), sample((3, 4), np.int8, 1))


@pytest.mark.parametrize(
    "function",
    cases(
        lambda xp, a: xp.sin.reduce(a),
        lambda xp, a: xp.divmod.accumulate(a),
        lambda xp, a: xp.less.reduce(a),
        lambda xp, a: xp.subtract.reduce(a, None),
        lambda xp, a: xp.subtract.reduce(a[:0]),
        lambda xp, a: xp.subtract.reduce(a, where=a > 0),
        lambda xp, a: xp.power.reduce([2, -1]),
        lambda xp, a: xp.power.accumulate([2, -1]),
        lambda xp, a: xp.power.reduceat([2, -1], [0]),
        lambda xp, a: xp.power.at(a.astype(int), [0], -1),
        lambda xp, a: xp.add.accumulate(a[0, 0]),
        lambda xp, a: xp.add.accumulate(a, None),
        lambda xp, a: xp.add.accumulate(a, 2),
        lambda xp, a: xp.add.accumulate(a, out=a[:2]),
        lambda xp, a: xp.add.reduceat(a, [3]),
        lambda xp, a: xp.add.reduceat(a, xp.asarray([-1])),
        lambda xp, a: xp.add.reduceat(a, [[0]]),
        lambda xp, a: xp.add.reduceat(a, a[0]),
        lambda xp, a: xp.sin.outer(a, a),
        lambda xp, a: xp.add.at(a, [0]),
        lambda xp, a: xp.sin.at(a, [0], 1),
        lambda xp, a: xp.modf.at(a, [0]),
        lambda xp, a: xp.add.at(a, [3], 1),
        lambda xp, a: xp.add.at(a, [0, 1], [1, 2, 3]),
        lambda xp, a: xp.add.at([1], [0], 1),
        lambda xp, a: xp.bitwise_or.at(a, [0], 1),
        lambda xp, a: xp.matmul.reduce(a),
        lambda xp, a: xp.matmul.outer(a, a),
        lambda xp, a: xp.add(a, a, signature="ii->i"),
        lambda xp, a: xp.add(a, a, signature="dd->d", dtype=float),
        lambda xp, a: xp.add(a, a, signature=3),
        lambda xp, a: xp.add(a, a, out=(...,)),
        lambda xp, a: xp.add(a, a, subok=1),
        lambda xp, a: xp.add.resolve_dtypes((a.dtype, None)),
        lambda xp, a: xp.cumulative_sum(a),
    ),
)
def test_errors(device, function):
    compare(function, sample((3, 4)), raises=True)


def test_attributes():
    assert isinstance(bc.add, bc.ufunc) and bc.add.signature is None and bc.sin.__doc__.startswith("sin(x, /")
    assert "ff->f" in bc.add.types and "OO->O" not in bc.add.types and bc.add.ntypes == len(bc.add.types)
    dtypes = np.dtype("i1"), float, None
    assert bc.add.resolve_dtypes(dtypes) == np.add.resolve_dtypes(dtypes)
    assert bc.add.resolve_dtypes((None, dtypes[0], None), reduction=True) == (np.int64,) * 3


def test_an_ellipsis_asks_for_arrays_and_not_scalars(device):
    for result in bc.add(1, 2, out=...), *bc.divmod(7, 2, out=...), bc.subtract.reduce([3, 1], out=...):
        result[...] = 5
        assert result.shape == () and int(result) == 5


def test_adding_wider_values_rounds_once(device):
    compare(lambda xp, a, b: xp.add.at(a, [2, 0, 1], -b), noise(3, np.float32), noise(3)[[2, 0, 1]])


def test_float16_rounds_where_numpy_does(device):
    compare(lambda xp, a: (xp.subtract.reduce(a, 0), xp.subtract.reduce(a, 1)), noise((40, 50), np.float16))
    compare(lambda xp, a: xp.add.at(a, np.zeros(2100, int), np.float16(1)), np.zeros(2, np.float16))


@pytest.mark.parametrize("name", ["add", "subtract", "maximum", "minimum"])
def test_the_common_updates_are_one_kernel(planned_device, name):
    target, indices, values = bc.zeros(50) + 1, integers(0, 50, 999), bc.asarray(noise(999))
    target.get()
    with bc.profile() as profile:
        getattr(bc, name).at(target, indices, values)
    assert (profile.launches, profile.transfers) == (1, 1)


def test_associative_reductions_compile(compiled_device):
    whole, real = integers(-40, 40, 9001) * 6, noise(9001) * sample(9001)
    real[:700] = real[5000] = np.nan

    def reduce(xp, whole, real):
        exact = [each.reduce(whole) for each in (xp.bitwise_and, xp.bitwise_or, xp.bitwise_xor, xp.gcd)]
        return exact, xp.lcm.reduce(whole % 11 + 1), xp.fmax.reduce(real), xp.fmin.reduce(real)

    compare(reduce, whole, real)
    compare(lambda xp, a: [each.reduce(a) for each in (xp.hypot, xp.logaddexp, xp.logaddexp2)], real[5001:], ulps=64)
    compare(lambda xp, a, b: (xp.fmax.accumulate(a), xp.minimum.accumulate(b)), real, whole)


@pytest.mark.parametrize("name", ["maximum", "minimum"])
def test_extremes_by_atomics_handle_every_kind_of_float(compiled_device, name):
    special = np.array([-np.inf, -2, -1e-40, 0, 1e-40, 3, np.inf, np.nan, -np.nan], np.float32)
    before, first, second = (each.ravel() for each in np.meshgrid(special, special, special))
    places = np.tile(np.arange(before.size), 2)
    compare(lambda xp, a, b: getattr(xp, name).at(a, places, b), before, np.concatenate([first, second]))


@pytest.mark.parametrize("compiled_device", ["emulated", pytest.param("cuda", marks=pytest.mark.gpu)], indirect=True)
class TestFolds:
    def test_rows(self, compiled_device):
        def fold(xp, a, axis):
            masked = xp.subtract.reduce(a, axis, where=a > 1.3, initial=0.1)
            return xp.subtract.reduce(a, axis), masked, xp.divide.accumulate(a, axis)

        for axis in range(3):
            compare(fold, noise((2, 47, 131)), axis)

    def test_segments(self, compiled_device):
        for shape in (20011,), (3, 1500, 5):
            length = shape[len(shape) // 2]
            short, long = np.sort(integers(0, length, length // 3)), integers(0, length, 60)
            for starts in short, long, np.array([0]), np.array([15, 48, 16, 49, length - 1]):
                compare(lambda xp, a, i: xp.add.reduceat(a, i, a.ndim // 2), integers(-99, 99, shape), starts)
        compare(lambda xp, a: xp.subtract.reduceat(a, [0, 5, 700, 3]), noise(999))

    def test_a_long_segment_is_summed_accurately(self, compiled_device):
        host = noise(1 << 18, np.float32)
        assert_same(bc.add.reduceat(host, [0]).get(), host.sum(keepdims=True), ulps=4)

    def test_runs(self, compiled_device):
        places = np.concatenate([integers(-30, 30, 300), np.full(77, 29)])
        compare(lambda xp, a, b: xp.divide.at(a, places, b), noise((30, 3), np.float32), noise((377, 3)))
        compare(lambda xp, a, b: xp.bitwise_xor.at(a, places, b), integers(0, 99, 30), integers(0, 99, 377))


@needs_nvrtc
def test_nvrtc_takes_the_folds_and_atomics(monkeypatch):
    oldest = max(75, nvrtc.architectures()[0])
    recorder = Recorder()
    fresh_device(monkeypatch, CudaBackend(recorder))
    real, whole, waves = (bc.asarray(np.ones(600, dtype)) for dtype in (np.float64, np.int64, np.complex64))
    _alive = bc.power.accumulate(waves), bc.nextafter.reduce(real, where=real > 0, initial=0), bc.fmin.reduce(waves)
    _more = bc.maximum.reduceat(real.astype(np.float16), [0])
    for ufunc, target in (bc.minimum, real), (bc.minimum, whole), (bc.bitwise_and, whole), (bc.multiply, real):
        ufunc.at(target, [0, 0], target[:2])
    bc.synchronize()
    sources = [each for each in recorder.sources if any(word in each for word in ("fold.", "atomics.", "Number"))]
    assert len(sources) >= 9
    assert all(image.startswith(b"\x7fELF") for image in nvrtc.compile_many(sources, f"sm_{oldest}"))


def test_python_scalars_are_as_weak_as_this_numpy_has_them(device):
    weak = np.lib.NumpyVersion(np.__version__) >= "2.6.0"
    compare(lambda xp, i: xp.add.at(i, [0, 0], 300), sample(4, np.int8), raises=weak)
    compare(lambda xp, a: (xp.add.at(a, [0], 2**-24 + 2**-50), xp.add.outer(2.0, a)), np.ones(2, np.float32))
