import inspect
import warnings

import numpy as np
import pytest

import baracuda as bc
from baracuda import ndimage
from baracuda._compiler.layout import intern
from baracuda._engine.devices import get_engine
from baracuda.ndimage import _splines_cuda as kernels
from tests.backends.test_cuda_sort import CompilingOnly
from tests.driver.support import needs_nvrtc

scipy = pytest.importorskip("scipy")
reference = pytest.importorskip("scipy.ndimage")

MODES = ("constant", "grid-constant", "nearest", "mirror", "reflect", "wrap", "grid-wrap")
NAMES = "affine_transform geometric_transform map_coordinates rotate shift spline_filter spline_filter1d zoom".split()  # noqa: SIM905
WILD = [np.nan, np.inf, -np.inf, 1e300, -1e19, 2.0**52, 2.0**40 + 0.25, -(2.0**31), 2.5]


def data(*shape, dtype="float64", seed=0):
    values = np.random.default_rng(seed).uniform(-100, 100, (2, *shape))
    if np.dtype(dtype).kind == "c":
        return (values[0] + 1j * values[1]).astype(dtype)
    return (values[0] + 100 * (np.dtype(dtype).kind == "u")).astype(dtype) if dtype != "bool" else values[0] > 0


def agree(name, x, *arguments, **options):
    """Values reach a few hundred, so the tolerance of float32 is its last bit."""
    expected = getattr(reference, name)(x, *arguments, **options)
    result = getattr(ndimage, name)(bc.asarray(x), *arguments, **options).get()
    assert (result.shape, result.dtype) == (expected.shape, expected.dtype)
    if expected.dtype.kind in "fc":
        single = np.finfo(expected.dtype).eps > 1e-10
        tolerance = 3e-5 if single else 1e-12 if options.get("order", 3) < 2 else 2e-10
        np.testing.assert_allclose(result, expected, rtol=0, atol=tolerance)
    else:
        np.testing.assert_array_equal(result, expected)


@pytest.mark.parametrize("name", NAMES)
def test_signatures_are_scipys(name):
    ours, theirs = (inspect.signature(getattr(each, name)).parameters.values() for each in (ndimage, reference))
    assert [(p.name, p.default, p.kind) for p in ours] == [(p.name, p.default, p.kind) for p in theirs]


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("order", range(6))
def test_every_order_and_mode(device, order, mode):
    x = data(21, 24)
    quarters = np.random.default_rng(1).integers(-300, 400, (2, 3000)) / 4  # with ties, and the edges themselves
    near = np.random.default_rng(2).uniform(-3, 26, (2, 3000))
    agree("map_coordinates", x, np.hstack([quarters, near]), order=order, mode=mode, cval=1.5)
    agree("map_coordinates", x[:1, :2], near, order=order, mode=mode, cval=1.5, prefilter=False)


@pytest.mark.parametrize(("order", "mode"), [(0, "constant"), (1, "constant"), (1, "reflect"), (3, "nearest")])
def test_transforms(device, order, mode):
    x, options = data(50, 101), {"order": order, "mode": mode, "cval": -7}
    for angle in (30, 45, -90):
        agree("rotate", x, angle, **options)
    agree("rotate", x, 200, reshape=False, **options)
    agree("shift", x, (0.5, -3.25), **options)
    agree("zoom", x, (2, 1.37), **options)
    agree("affine_transform", x, [0.3, -1.1], (2, 90), (60, 100), **options)
    agree("affine_transform", x, [[0.1, 0.7, 0.3], [0.9, -0.2, 5], [0, 0, 1]], **options)


@pytest.mark.parametrize("order", [0, 1, 3])
def test_other_ranks(device, order):
    x = data(20, 22, 3, dtype="float32")
    agree("zoom", x, (2.5, 1.5, 1), order=order, mode="grid-constant", grid_mode=True, cval=2)
    agree("rotate", x, 17, (0, -2), order=order)
    agree("rotate", data(3, 20, 4, 9), 17, (3, 1), order=order, mode="grid-wrap")
    agree("shift", data(700), 1.3, order=order, mode="mirror")
    agree("affine_transform", x, [[0.5], [0.4], [0.05]], 0.2, (50,), order=order)
    agree("zoom", data(3, 2, 4, 3, 3), 1.4, order=order)


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int16", "uint32", "int64", "complex64"])
def test_dtypes_round_as_scipys(device, dtype):
    x = data(30, 31, dtype=dtype)
    agree("shift", x, 0.5, order=1, cval=1 + 2j if dtype == "complex64" else 300)
    if dtype != "bool":
        agree("rotate", x, 21, output=np.complex128 if dtype == "complex64" else np.int8)


def test_half_precision_is_rounded_once(device):
    x = data(9, 9, dtype="float16")
    expected = reference.zoom(x.astype(float), 2, order=1).astype(np.float16)
    np.testing.assert_array_equal(ndimage.zoom(x, 2, order=1).get(), expected, strict=True)


@pytest.mark.parametrize("mode", ["mirror", "reflect", "grid-wrap"])
@pytest.mark.parametrize("order", [2, 3, 4, 5])
def test_prefilters(device, order, mode):
    for shape in ((5000,), (40, 70), (23, 300, 3), (1, 2, 33)):
        if mode == "reflect" and min(shape) < 20 and np.lib.NumpyVersion(scipy.__version__) < "1.18.0":
            continue  # its sum overwrites one of its own terms, which shows in short lines
        agree("spline_filter", data(*shape), order=order, mode=mode)


def test_a_nan_spoils_its_line(device):
    x = data(40, 300, dtype="float32")
    x[7, 150] = np.nan
    for axis in (0, 1):
        agree("spline_filter1d", x, axis=axis, output=np.float32)
    agree("shift", x, (0, 0.5), order=1, cval=np.nan)


@pytest.mark.parametrize("mode", MODES)
def test_wild_places_give_cval(device, mode):
    places = np.array(np.meshgrid(WILD, WILD))
    lost = (np.isnan(places) if mode == "nearest" else ~(abs(places) < 2.0**52)).any(0)
    expected = np.where(
        lost,
        9,
        reference.map_coordinates(np.ones((5, 6)), np.where(lost, 0, places).clip(-1e13, 1e13), None, 1, mode, 9),
    )
    framed = bc.asarray(np.pad(np.ones((5, 6)), 8, constant_values=np.nan))
    for order in (0, 3):
        result = ndimage.map_coordinates(framed[8:-8, 8:-8], places, np.int16, order, mode, 9, prefilter=False)
        np.testing.assert_array_equal(result.get(), expected)
    assert (ndimage.shift(np.ones((5, 6)), (np.nan, 0), order=0, mode=mode, cval=9) == 9).all()
    assert (ndimage.affine_transform(np.ones((5, 6)), [1, 1], 1e30, order=0, mode=mode) == (mode == "nearest")).all()


def test_outputs_views_and_empty_arrays(device):
    host = data(12, 14)
    x = bc.asarray(host)
    expected = reference.shift(host.T[::-1], 1.5, order=1)
    assert ndimage.shift(x.T[::-1], bc.asarray([1.5, 1.5]), x.T, order=1).base is x
    np.testing.assert_array_equal(x.get().T, expected)
    assert ndimage.zoom(x, (0, 2)).shape == (0, 28)
    agree("zoom", host[:5], np.float32(0.7), order=1)
    assert ndimage.map_coordinates(x[:0], [[0.0], [1.0]], cval=3).tolist() == [3]
    assert ndimage.affine_transform(x, [0, 1], (2, 0), order=1).tolist() == [x[2].tolist()] * 12
    agree("geometric_transform", host, lambda at, by: (at[0] / by, 3.5), (9,), order=1, extra_arguments=(2,))


def test_a_warning_comes_once_and_at_the_call(device):
    with pytest.warns(UserWarning, match="grid-constant") as caught:
        result = ndimage.zoom(data(4), 2, order=1, grid_mode=True)
    assert [each.filename for each in caught] == [__file__]
    with warnings.catch_warnings(action="error"):
        result.get()


def test_a_new_angle_needs_no_new_compile(compiled_device):
    x = data(50, 100, dtype="uint8")
    agree("rotate", x, 10, reshape=False, mode="mirror")
    with bc.profile() as profile:
        agree("rotate", x, 20, reshape=False, mode="mirror")
    assert profile.compiles == 0


def test_kernels(compiled_device, monkeypatch):
    monkeypatch.setattr(kernels, "_ENOUGH_THREADS", 1)
    x = data(50, 60, 3)
    agree("zoom", x, (1.2, 0.7, 1), order=0, mode="grid-constant", grid_mode=True)
    x[3, 4, 1] = np.nan
    agree("spline_filter1d", x, 5, 1, mode="reflect")
    places = np.random.default_rng(1).integers(-100, 100, (3, 700)) / 4
    agree("map_coordinates", data(4, 1, 7), places, order=1, mode="reflect")


@pytest.mark.gpu
def test_an_array_past_32_bits():
    x = bc.zeros((3, 1 << 30), np.uint8)
    x[2, -1] = 200
    assert ndimage.shift(x, (0, -0.5), order=1)[2, -3:].tolist() == [0, 100, 0]
    assert ndimage.spline_filter1d(x, axis=1, output=np.float16)[2, -1].item() == np.float16(200 * 3**0.5)


@needs_nvrtc
def test_nvrtc_compiles_the_kernels():
    gpu, x = CompilingOnly("sm_75"), intern(get_engine("cpu"), np.dtype(np.float16), (60, 99, 3))
    kernels._plan_prefilter(gpu, x, x, 1, 5, "reflect")
    kernels._plan_interpolation(gpu, x, x, kernels.Rule("Scaled", 3, "reflect", 0, (2,)))
    kernels._plan_interpolation(gpu, x, x, kernels.Rule("Affine", 1, "grid-constant", 0, ()))
    assert len(gpu.images) == 4 and all(gpu.images)


@pytest.mark.parametrize(
    "call",
    [
        lambda nd, x: nd.zoom(x, 2, order=6),
        lambda nd, x: nd.zoom(x, (1, 2, 3)),
        lambda nd, x: nd.zoom(x, -1),
        lambda nd, x: nd.shift(x, 1, mode="edge"),
        lambda nd, x: nd.shift(x[0, 0], 1),
        lambda nd, x: nd.shift(x, 1, cval=1j),
        lambda nd, x: nd.shift(x, 1, output=x[1:]),
        lambda nd, x: nd.spline_filter(x, 1),
        lambda nd, x: nd.spline_filter1d(x, axis=2),
        lambda nd, x: nd.map_coordinates(x, [[1.0]]),
        lambda nd, x: nd.map_coordinates(x, [1.0, 1.0]),
        lambda nd, x: nd.map_coordinates(x, [[1j], [1j]]),
        lambda nd, x: nd.affine_transform(x, np.ones((3, 3))),
        lambda nd, x: nd.affine_transform(x, np.ones((2, 1))),
        lambda nd, x: nd.affine_transform(x, 2),
        lambda nd, x: nd.rotate(x[0], 5),
        lambda nd, x: nd.rotate(x, 5, (0, 2)),
    ],
)
def test_errors_are_of_scipys_classes(call):
    with pytest.raises((RuntimeError, ValueError, TypeError)) as expected:
        call(reference, data(4, 5))
    with pytest.raises(expected.type) as found:
        call(ndimage, bc.asarray(data(4, 5)))
    assert isinstance(found.value, bc.Error)


@pytest.mark.parametrize("dtype", ["uint8", "float32"])
@pytest.mark.parametrize("mode", ["constant", "mirror", "nearest"])
def test_a_pictures_channels_and_last_samples(device, dtype, mode):
    for seed in range(3):  # the third call is a replay
        x = data(40, 45, 3, dtype=dtype, seed=seed)
        if dtype == "float32":
            x[-2, 9, 1] = np.nan
        agree("zoom", x, (2, 1.5, 1), order=1, mode=mode)


@pytest.mark.gpu
@pytest.mark.parametrize("order", [0, 1, 3])
def test_threads_with_many_turns(order, monkeypatch):
    monkeypatch.setattr(kernels, "_ENOUGH_THREADS", 1)
    agree("zoom", data(130, 151, 3, dtype="uint8"), (0.5, 0.5, 1), order=order)
    x = data(131, 143, dtype="float32")
    agree("zoom", x, (3, 2.5) if order < 3 else 1.5, order=order)
    agree("rotate", x, 40, order=order, mode="grid-constant", cval=3)
    agree("shift", x.ravel(), 0.3, order=order)
