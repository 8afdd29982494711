import inspect
import sys

import numpy as np
import pytest

import baracuda as bc
from baracuda import ndimage
from baracuda._engine.devices import get_engine
from baracuda.ndimage import _launching, _passes
from baracuda.ndimage._operands import as_weights, sum_dtype
from baracuda.ndimage._passes import correlate_axes, mean_axes
from baracuda.ndimage._windows import correlate_window
from tests.ndimage.filtering import DTYPES, MODES, agree, random_filter, reference, sample

DISK = np.hypot(*np.ogrid[-3:4, -3:4]) <= 3


@pytest.fixture
def tiles(monkeypatch):
    """Send small arrays to the kernels for large ones."""
    monkeypatch.setattr(_launching, "TILED_FROM", 0)


def test_signatures_are_scipys():
    for name in ndimage.__all__:
        ours, theirs = (inspect.signature(getattr(each, name)).parameters.values() for each in (ndimage, reference))
        described = [(each.name, each.kind, each.default) for each in ours if each.name != "device"]
        assert described[: len(theirs)] == [(each.name, each.kind, each.default) for each in theirs], name


def _check_random_filters(seed, shapes, dtypes, count, longest=7):
    generator = np.random.default_rng(seed)
    for _ in range(count):
        shape, dtype = shapes[generator.integers(len(shapes))], dtypes[generator.integers(len(dtypes))]
        name, arguments, options = random_filter(generator, shape, dtype, longest)
        agree(name, sample(shape, dtype, seed), *arguments, **options)


def test_random_filters_on_the_cpu():
    _check_random_filters(0, [(9,), (1, 5), (6, 7), (4, 2, 5), (3, 3, 1, 4)], DTYPES, 500)


@pytest.mark.gpu
@pytest.mark.parametrize("seed", range(12))
def test_random_filters_on_a_gpu(seed, monkeypatch):
    monkeypatch.setattr("baracuda._engine.devices._default", "cuda:0")
    shapes = [(3, 5), (40001,), (203, 701), (70, 131, 3), (19, 37, 45), (3, 30, 41, 4), (5, 6, 7, 33), (9000, 5)]
    _check_random_filters(seed, shapes, DTYPES, 10, longest=(7, 18)[seed % 2])


# A case for each kernel, and each way of computing in it.
KERNELS = {
    "two passes": ("gaussian_filter", (2, 19, 130, 3), "u1", (1.3,), {"axes": (1, 2), "mode": "constant", "cval": 7.5}),
    "across first": ("sobel", (21, 300), "f4", (), {"mode": ("constant", "mirror"), "cval": 2}),
    "long means": ("uniform_filter", (11, 40), "u1", ((30, 1),), {"origin": (4, 0), "mode": "wrap"}),
    "a signal": ("maximum_filter1d", (5000,), "f8", (301,), {"origin": -100}),
    "any pass": ("convolve1d", (7, 3), "i2", (np.arange(15.0) / 7,), {}),
    "a window": ("convolve", (4, 19, 30), "f4", (sample((2, 11, 3), "f8"),), {"origin": (-1, 2, 0)}),
    "a small window": (
        "correlate",
        (3, 9, 13, 2),
        "u2",
        (DISK[:2, :3, None, None] * [[0.3], [1]],),
        {"mode": "constant"},
    ),
    "any window": ("minimum_filter", (5, 4), "i2", (), {"footprint": DISK, "mode": "mirror"}),
    "heights": ("grey_dilation", (9, 8), "u1", (), {"structure": np.arange(6).reshape(2, 3) * 1.5}),
    "a network": ("median_filter", (3, 11, 70), "f4", ((2, 3, 3),), {"mode": "constant", "cval": -1}),
    "two at once": ("median_filter", (9, 35, 3), "i1", ((3, 4, 1),), {"mode": "constant", "cval": -5}),
    "bisection": ("percentile_filter", (20, 40), "f8", (30, (9, 11)), {"mode": "nearest"}),
    "a histogram": ("median_filter", (70, 30, 3), "i1", ((9, 11, 1),), {"mode": "constant", "cval": -128}),
    "laplace": ("laplace", (3, 11, 20), "f4", (), {"mode": ("constant", "wrap", "constant"), "cval": 0.1}),
    "any rank": ("rank_filter", (6, 5), "u2", (-3,), {"footprint": DISK}),
}


@pytest.mark.parametrize("compiled_device", ["emulated", pytest.param("cuda", marks=pytest.mark.gpu)], indirect=True)
@pytest.mark.parametrize("case", KERNELS)
def test_each_kernel(compiled_device, tiles, case):
    name, shape, dtype, arguments, options = KERNELS[case]
    agree(name, sample(shape, dtype), *arguments, **options)


@pytest.mark.parametrize("mode", MODES)
def test_windows_far_longer_than_the_axis(device, mode):
    x, weights = sample((2, 3), "i4"), np.arange(1.0, 1 + 21 * 27).reshape(21, 27)
    name = {"reflect": "symmetric", "mirror": "reflect", "nearest": "edge", "grid-mirror": "symmetric"}
    padded = np.pad(x, ((10, 10), (13, 13)), name.get(mode, mode.removeprefix("grid-")))
    windows = np.lib.stride_tricks.sliding_window_view(padded, weights.shape)
    assert np.array_equal(ndimage.correlate(x, weights, float, mode).get(), (windows * weights).sum((2, 3)))
    assert np.array_equal(ndimage.median_filter(x, weights.shape, mode=mode).get(), np.median(windows, (2, 3)))
    assert np.array_equal(ndimage.maximum_filter(x, 10**9, mode=mode).get(), windows.max((2, 3)))
    agree("gaussian_filter", x, 9, mode=mode)


@pytest.mark.parametrize("mode", MODES[:5])
def test_very_long_windows(device, mode, monkeypatch):
    monkeypatch.setattr(_passes, "runs_kernels", lambda _: True)
    options = {"mode": mode, "cval": 3, "origin": (0, -700)}
    for dtype in ("u1", "f4"):
        agree("uniform_filter", sample((4, 5000), dtype), (3, 2100), **options)
        agree("minimum_filter", sample((4, 5000), dtype), (3, 2100), **options)
    agree("maximum_filter1d", sample((1500, 3), "i8"), 5000, 0, mode=mode)


def test_a_long_mean_over_a_short_axis_takes_little_memory(device, monkeypatch):
    monkeypatch.setattr(_passes, "runs_kernels", lambda _: True)
    x = sample((4000, 3), "u1")
    with bc.profile() as profile:
        agree("uniform_filter", x, 1025)
    assert profile.peak_bytes < 200 * x.nbytes


def test_large_weights_are_not_kept():
    table = as_weights(np.ones(1 << 14 | 1))
    references = sys.getrefcount(table)
    assert _passes.weighted(0, table, 0, "wrap").symmetry == 1
    assert sum_dtype([np.dtype("u1")], [table], 0.0, False) == np.float64
    assert sys.getrefcount(table) == references


@pytest.mark.parametrize("device", ["emulated", pytest.param("cuda", marks=pytest.mark.gpu)], indirect=True)
def test_a_cval_that_never_wins_leaves_large_integers_exact(device):
    x = np.arange(7) + (1 << 60)
    for cval in (np.inf, np.iinfo(x.dtype).max):
        assert ndimage.minimum_filter(x, 3, mode="constant", cval=cval).tolist() == [x[0], *x[:-1]]


@pytest.mark.gpu
def test_filters_in_a_graph():
    x = bc.zeros((200, 300), "f4", device="cuda")

    def chain(module, x):
        return module.binary_erosion(module.median_filter(module.gaussian_filter(x, 1.234), 3) > 0, DISK)

    graph = bc.cuda.Graph()
    with graph.capture():
        result = chain(ndimage, x)
    for seed in range(2):
        x[...] = sample(x.shape, "f4", seed)
        graph.launch()
        assert np.array_equal(result.get(), chain(reference, x.get()))
    assert np.array_equal(chain(ndimage, x).get(), result.get())


def test_any_layout(device):
    x = sample((8, 9, 10), "f4")
    for view in (lambda x: x.T, lambda x: x[::-1, 1::2, ::3], lambda x: x[2:], lambda x: x[:, 3], lambda x: x[:0]):
        agree("gaussian_filter", x, 1, view=view)
        agree("median_filter", x, 2, view=view)
    agree("correlate", x, 2.5, view=lambda x: x[1, 1, 1, ...])
    agree("uniform_filter", x, view=lambda x: x[1, 1, 1, ...])


@pytest.mark.parametrize("name", ["gaussian_filter", "median_filter", "maximum_filter", "gaussian_laplace"])
def test_an_output_array_may_be_strided_or_the_input(device, name):
    x, function = sample((9, 10), "f4"), getattr(ndimage, name)
    expected, own = getattr(reference, name)(x, 3), bc.asarray(x)
    earlier, wide = own + 0, bc.zeros((9, 20), "f4")
    for output in (bc.empty_like(own), wide[:, ::2], own):
        assert function(own, 3, output=output) is output
        assert np.array_equal(output.get(), expected)
    assert np.array_equal(earlier.get(), x) and not wide[:, 1::2].any()


def test_weights_that_change_later_do_not_change_a_result(device):
    x, weights, footprint = sample((9, 10), "f4"), np.ones((3, 3)), bc.asarray(DISK)
    results = [ndimage.correlate(x, weights), ndimage.minimum_filter(x, footprint=footprint)]
    weights[0], footprint[:3] = 5, False
    assert np.array_equal(results[0].get(), reference.correlate(x, np.ones((3, 3))))
    assert np.array_equal(results[1].get(), reference.minimum_filter(x, footprint=DISK))
    agree("correlate", x, weights)
    agree("minimum_filter", x, None, footprint)


def test_calls_that_come_again(device):
    """The third is replayed from the second, whose arrays it must not use."""
    for seed in range(4):
        x, weights = sample((40, 50), "f4", seed), sample((4, 3), "f4", seed)
        agree("convolve", x, bc.asarray(weights))
        agree("convolve1d", x, bc.asarray(weights)[seed])
        agree("correlate", x, bc.asarray(weights).T)
        agree("correlate", x, weights)
        agree("gaussian_gradient_magnitude", x, 1)
        agree("median_filter", x, None, bc.asarray(weights > -60))
        agree("grey_closing", x, 3)


def test_complex_inputs_and_weights(device):
    weights = sample((3, 4), "c16", 1)
    for dtype, cval in ("c8", 1 + 2j), ("f8", 3):
        x = sample((6, 7), dtype)
        for name in ("correlate", "convolve"):
            agree(name, x, weights, mode="constant", cval=cval)
            agree(f"{name}1d", x, bc.asarray(weights[0]), mode="constant", cval=cval)
        agree("gaussian_filter", x, 1, mode="constant", cval=cval)
        agree("uniform_filter", x, 3)
    with pytest.warns(UserWarning, match="promoting"):
        assert ndimage.correlate(x, weights, np.float32).dtype == np.complex64


def test_a_constant_that_the_dtype_does_not_hold(device):
    x = sample((6, 7), "u1")
    for cval in (-1, 300.5, 7.5):
        agree("minimum_filter", x, 3, mode="constant", cval=cval)
        agree("uniform_filter", x, 4, mode="constant", cval=cval)
        agree("median_filter", x, 3, mode="constant", cval=cval)
    agree("minimum_filter", x, 3, mode="constant", cval=np.inf)
    agree("maximum_filter", x.astype("f4"), 3, mode="constant", cval=-np.inf)


def test_bools_and_half_precision(device):
    x = sample((6, 7), "?")
    agree("maximum_filter", x, 2)
    agree("median_filter", x, 3)
    agree("white_tophat", x, 2)
    agree("black_tophat", x, structure=np.ones((3, 3)))
    agree("uniform_filter", x, 2, output=float)
    assert np.array_equal(ndimage.convolve(x, np.ones((2, 2))).get(), reference.convolve(x, np.ones((2, 2)), int) > 0)
    half = sample((6, 7), "f2")
    assert np.array_equal(ndimage.median_filter(half, 3).get(), reference.median_filter(half.astype("f4"), 3))
    expected = reference.gaussian_filter1d(half.astype("f8"), 1).astype("f2")
    np.testing.assert_array_equal(ndimage.gaussian_filter1d(half, 1).get(), expected, strict=True)


def test_a_footprint_with_gaps_on_a_vector(device):
    x, footprint = sample(20, "f8"), np.array([1, 0, 0, 1, 1])
    expected = reference.median_filter(x[None], footprint=footprint[None])[0]
    assert np.array_equal(ndimage.median_filter(x, footprint=footprint).get(), expected)


def test_zero_weights_pass_over_nan(device):
    x = sample((9, 9), "f8")
    x[4, 4], x[7, 1] = np.nan, np.inf
    agree("correlate", x, DISK * 0.5)
    agree("correlate1d", x, [1, 0, 1])


@pytest.mark.gpu
def test_nan_on_a_gpu(tiles):
    x = sample((20, 50), "f4")
    x[4, 4], x[7, 20], x[9, 30] = np.nan, -np.nan, np.inf
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(x, 1, "symmetric"), (3, 3)).reshape(20, 50, 9)
    x = bc.asarray(x, device="cuda")
    np.testing.assert_array_equal(ndimage.rank_filter(x, 7, 3).get(), np.sort(windows)[..., 7])
    np.testing.assert_array_equal(ndimage.maximum_filter(x, 3).get(), np.nanmax(windows, -1))
    np.testing.assert_array_equal(np.isfinite(ndimage.uniform_filter(x, 3).get()), np.isfinite(windows).all(-1))


def test_rounded_sums_with_weights_for_each_image(device, tiles):
    x = sample((2, 12, 20, 3), "u1")
    vectors, squares = np.array([[0.25, 1.5, -0.5], [0.5, 0.25, 0.25]]), np.arange(-9, 9).reshape(2, 3, 3, 1) / 16

    def check(result, filter_one):
        expected = np.stack([filter_one(image.astype(float), index) for index, image in enumerate(x)])
        np.testing.assert_array_equal(result.get(), np.rint(expected).clip(0, 255).astype("u1"), strict=True)

    check(
        correlate_axes(bc.asarray(x), [(1, vectors), (2, bc.asarray(vectors))], x.dtype, "mirror", 0),
        lambda image, k: reference.correlate(image, np.outer(vectors[k], vectors[k])[..., None], mode="mirror"),
    )
    check(
        correlate_axes(bc.asarray(x), [(1, bc.asarray(vectors[0])), (2, vectors)], x.dtype, "mirror", 0),
        lambda image, k: reference.correlate(image, np.outer(vectors[0], vectors[k])[..., None], mode="mirror"),
    )
    check(
        correlate_window(bc.asarray(x), squares, x.dtype, "constant", 9, sets=True),
        lambda image, k: reference.correlate(image, squares[k], mode="constant", cval=9),
    )
    check(
        mean_axes(bc.asarray(x), [(1, 2), (2, 4)], x.dtype, "wrap", 0),
        lambda image, _: reference.uniform_filter(image, (2, 4, 1), mode="wrap"),
    )


def test_a_generic_derivative_gets_its_extra_arguments(device):
    def derivative(input, axis, output, mode, cval, scale, shift):
        return input * scale * (axis + 1) + shift

    x = bc.asarray(sample((4, 5), "f8"))
    options = {"extra_arguments": (2,), "extra_keywords": {"shift": 1}}
    assert bc.allclose(ndimage.generic_laplace(x, derivative, **options), 6 * x + 2)
    assert bc.allclose(ndimage.generic_gradient_magnitude(x, derivative, **options), bc.hypot(2 * x + 1, 4 * x + 1))
    assert not bc.shares_memory(ndimage.generic_laplace(x, lambda input, *_: input, axes=0), x)


@pytest.mark.parametrize(
    ("name", "arguments", "options", "error"),
    [
        ("correlate", (np.ones(3),), {}, RuntimeError),
        ("correlate", (np.ones((0, 3)),), {}, RuntimeError),
        ("correlate", (np.ones((3, 3)),), {"origin": 2}, ValueError),
        ("correlate", (np.ones((3, 3)),), {"mode": ["wrap", "wrap"]}, RuntimeError),
        ("correlate", (np.ones((3, 3)) * 1j,), {"cval": 1j}, ValueError),
        ("correlate1d", ([],), {}, RuntimeError),
        ("correlate1d", ([1],), {"axis": 2}, np.exceptions.AxisError),
        ("correlate1d", (["a"],), {}, TypeError),
        ("gaussian_filter", ((1, 2, 3),), {}, RuntimeError),
        ("gaussian_filter", (1,), {"order": -1}, ValueError),
        ("gaussian_filter", (1,), {"radius": 1.5}, ValueError),
        ("gaussian_filter", (np.inf,), {}, ValueError),
        ("gaussian_filter", (1e12,), {}, ValueError),
        ("gaussian_filter", (1,), {"axes": (0, 0)}, ValueError),
        ("gaussian_filter", (1,), {"mode": "edge"}, RuntimeError),
        ("gaussian_filter", (1,), {"cval": "1"}, TypeError),
        ("gaussian_filter", (1,), {"output": np.empty((4, 5))}, TypeError),
        ("gaussian_filter1d", (0,), {}, ZeroDivisionError),
        ("uniform_filter1d", (0,), {}, RuntimeError),
        ("minimum_filter", (), {}, RuntimeError),
        ("minimum_filter", (), {"footprint": np.zeros((2, 2))}, ValueError),
        ("minimum_filter", (3,), {"output": complex}, RuntimeError),
        ("grey_erosion", (), {}, ValueError),
        ("grey_erosion", (), {"footprint": DISK, "structure": np.ones((2, 2))}, RuntimeError),
        ("median_filter", (10**6,), {}, RuntimeError),
        ("rank_filter", (9, 3), {}, RuntimeError),
        ("rank_filter", (1.0, 3), {}, TypeError),
        ("percentile_filter", (101, 3), {}, RuntimeError),
    ],
)
def test_bad_arguments_are_refused_at_once(name, arguments, options, error):
    with pytest.raises(error) as caught:
        getattr(ndimage, name)(bc.ones((4, 5), device="cpu"), *arguments, **options)
    assert isinstance(caught.value, bc.Error)


def test_bad_arrays_are_refused_at_once(device):
    x = bc.ones((4, 5))
    with pytest.raises(RuntimeError, match="output shape"):
        ndimage.sobel(x, output=x.T)
    with pytest.raises(ValueError, match="read-only"):
        ndimage.sobel(x, output=bc.broadcast_to(x[0], x.shape))
    with pytest.raises(TypeError, match="Complex"):
        ndimage.median_filter(x * 1j, 3)
    with pytest.warns(UserWarning, match="ignoring size") as caught:
        ndimage.median_filter(x, 3, DISK), ndimage.grey_opening(x, 3, DISK)
    assert [each.filename for each in caught] == [__file__] * 2


@pytest.mark.gpu
def test_an_image_takes_one_launch_and_no_copy():
    x = bc.asarray(sample((300, 400), "f4"), device="cuda")
    filters = [
        lambda: ndimage.gaussian_filter(x, 2),
        lambda: ndimage.sobel(x),
        lambda: ndimage.median_filter(x, 5),
        lambda: ndimage.convolve(x, DISK),
        lambda: ndimage.convolve(x, x[0, :9].reshape(3, 3)),
        lambda: ndimage.laplace(x),
        lambda: ndimage.grey_erosion(x, footprint=cross),
    ]
    cross = ndimage.generate_binary_structure(2, 1, device="cuda")
    for function in filters:
        function().get()
        with bc.profile() as profile:
            result = function()
            bc.synchronize()
        assert (profile.launches, profile.transfers, profile.compiles) == (1, 0, 0)
        del result


@pytest.mark.gpu
def test_more_than_two_billion_elements():
    if get_engine("cuda").backend.total_memory < 16 << 30:
        pytest.skip("needs 16 GiB")
    x, corner = bc.zeros((33000, 66000), "u1", device="cuda"), sample((40, 50), "u1")
    x[-40:, -50:] = bc.asarray(corner, device="cuda")
    for name, argument in ("gaussian_filter", 1), ("median_filter", 3), ("correlate", DISK / 29):
        result = getattr(ndimage, name)(x, argument)[-30:, -40:].get()
        assert np.array_equal(result, getattr(reference, name)(corner, argument)[-30:, -40:]), name
    flat = ndimage.maximum_filter1d(x.reshape(-1), 3)[-40:].get()
    assert np.array_equal(flat, reference.maximum_filter1d(corner[-1], 3)[-40:])
